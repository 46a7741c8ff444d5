//! A node's standing in the cluster: its state, size and label, as administrators and time change them.

use std::mem;
use std::sync::Arc;

use super::Node;
use crate::container::{Generation, NodeInfo};
use crate::lifecycle::exit::{self, Exit};
use crate::lifecycle::hosts::{Departure, HostLists};
use crate::lifecycle::node::record::on_wall_clock;
use crate::lifecycle::node::{Booking, NodeEffect, NodeRecord, NodeState, NodeWorld, SavedNode};
use crate::lifecycle::{CallError, NEVER};
use crate::{Millis, Name, Resources};

pub(super) const NODE_LOST: &str = "Container released on a *lost* node";

impl Node {
    /// When [`Self::tick`] next has something to do.
    pub fn deadline(&self, world: &impl NodeWorld) -> Millis {
        self.silence_deadline(world).min(self.record.draining_ends())
    }

    pub fn tick(&mut self, world: &mut impl NodeWorld) {
        self.finish_draining(world);
        self.review_silence(world);
    }

    pub fn review_lists(&mut self, departure: Departure, world: &mut impl NodeWorld) {
        let (lists, host, address) = (world.host_lists(), &self.record.id.host, self.address.as_deref());
        match (self.record.state, lists.admits(host, address), departure) {
            (NodeState::Decommissioning, true, _) => self.enter(NodeState::Running, world),
            (state, admitted, _) if admitted || !state.is_active() => {}
            (state, _, Departure::Graceful(given)) if state.is_scheduled() => {
                self.record.decommission_timeout = self.time_to_drain(&lists, given, world);
                self.enter(NodeState::Decommissioning, world);
            }
            _ => self.enter(NodeState::Decommissioned, world),
        }
    }

    fn time_to_drain(
        &self,
        lists: &HostLists,
        given: Option<Millis>,
        world: &impl NodeWorld,
    ) -> Option<Millis> {
        let own = lists.timeout(&self.record.id.host, self.address.as_deref());
        own.or(given).or(world.settings().decommission_timeout).filter(|&timeout| timeout != NEVER)
    }

    /// What to store before `lists` take effect gracefully, if they would have this node drain.
    pub fn saved_as_draining(
        &self,
        lists: &HostLists,
        given: Option<Millis>,
        world: &impl NodeWorld,
    ) -> Option<SavedNode> {
        let NodeRecord { id, state, state_since, .. } = &self.record;
        let drains = state.is_scheduled() && !lists.admits(&id.host, self.address.as_deref());
        let saved = self.record.saved(world.wall_offset()).filter(|_| drains)?;
        let since = if *state == NodeState::Decommissioning { *state_since } else { world.now() };
        let ends = since.saturating_add(self.time_to_drain(lists, given, world).unwrap_or(NEVER));
        Some(SavedNode { draining_ends: Some(on_wall_clock(ends, world.wall_offset())), ..saved })
    }

    pub fn resize(&mut self, total: Resources, world: &mut impl NodeWorld) -> Result<(), CallError> {
        self.require_active().map_err(|_| CallError::unknown_node(&self.record.id))?;
        self.set_total(total, world);
        self.orders.total = Some(total);
        self.announce(world);
        Ok(())
    }

    /// Takes up a change in the cluster's labels.
    pub fn review_label(&mut self, world: &mut impl NodeWorld) {
        let labels = world.labels();
        let label = match world.settings().nodes_label_themselves {
            true => Some(&self.record.label).filter(|own| labels.require(own).is_ok()),
            false => labels.of(&self.record.id),
        };
        self.set_label(label.cloned().unwrap_or_default(), world);
    }

    /// Returns why the label was not taken.
    pub(super) fn take_own_label(
        &mut self,
        label: Option<&Name>,
        world: &mut impl NodeWorld,
    ) -> Option<String> {
        let label = label.filter(|_| world.settings().nodes_label_themselves)?;
        let refusal = world.labels().require(label).err();
        if refusal.is_none() {
            self.set_label(label.clone(), world);
        }
        refusal.map(|refusal| refusal.message)
    }

    fn set_label(&mut self, label: Name, world: &mut impl NodeWorld) {
        if label != self.record.label {
            self.record.label = label.clone();
            self.book(Booking::Relabel(label), world);
            self.announce(world);
        }
    }

    pub(super) fn set_total(&mut self, total: Resources, world: &mut impl NodeWorld) {
        if mem::replace(&mut self.record.total, total) != total {
            self.book(Booking::Resize(total), world);
        }
    }

    pub(super) fn finish_draining(&mut self, world: &mut impl NodeWorld) {
        if self.record.state != NodeState::Decommissioning {
            return;
        }
        let is_idle = self.tenants.count() == 0 && self.visitors.is_empty();
        if is_idle || world.now() >= self.record.draining_ends() {
            self.enter(NodeState::Decommissioned, world);
        }
    }

    pub(super) fn enter(&mut self, state: NodeState, world: &mut impl NodeWorld) {
        let was = mem::replace(&mut self.record.state, state);
        if was != state {
            self.record.state_since = world.now();
        }
        let drains = state == NodeState::Decommissioning;
        if !drains {
            self.record.decommission_timeout = None;
        }
        let drained = was == NodeState::Decommissioning && self.generation.is_some();
        if state.is_scheduled() {
            self.join_scheduler(world);
        } else {
            self.leave_scheduler(world);
        }
        if drains != drained {
            self.book(Booking::Drain(drains), world);
        }
        if !state.is_active() {
            (self.orders, self.tenants, self.visitors, self.unconfirmed) = Default::default();
        }
        self.end_absence(world);
        let was = Some(was).filter(|&was| was != NodeState::New);
        world.emit(NodeEffect::Changed { was, record: &self.record });
    }

    /// Returns what its containers know of it, unless the scheduler counts it already.
    pub(super) fn join_scheduler(&mut self, world: &mut impl NodeWorld) -> Option<Arc<NodeInfo>> {
        self.generation.is_none().then(|| {
            self.generation = Some(world.new_generation());
            let (info, total, label) = (self.info(), self.record.total, self.record.label.clone());
            self.book(Booking::Add { info: info.clone(), total, label }, world);
            info
        })
    }

    pub(super) fn info(&self) -> Arc<NodeInfo> {
        let NodeRecord { id, rack, http_port, .. } = &self.record;
        Arc::new(NodeInfo {
            id: id.clone(),
            generation: self.generation.unwrap_or(Generation::NONE),
            rack: rack.clone(),
            http_port: *http_port,
            takes_work_on_ask: self.takes_work_on_ask,
        })
    }

    pub(super) fn leave_scheduler(&mut self, world: &mut impl NodeWorld) {
        self.book(Booking::Remove, world);
        (self.generation, self.reserved) = (None, false);
        let ids = self.tenants.all().into_iter().map(|container| container.id);
        self.end(Exit::all(ids, exit::ABORTED, NODE_LOST.into()), world);
    }

    pub(super) fn book(&self, booking: Booking, world: &mut impl NodeWorld) {
        if let Some(generation) = self.generation {
            world.emit(NodeEffect::Book(generation, booking));
        }
    }

    pub(super) fn announce(&self, world: &mut impl NodeWorld) {
        if self.record.state != NodeState::New {
            world.emit(NodeEffect::Changed { was: Some(self.record.state), record: &self.record });
        }
    }
}
