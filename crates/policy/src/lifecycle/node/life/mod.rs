//! One node, from registration until it leaves: what runs on it, and its heartbeats.

mod recovery;
mod silence;
mod standing;

use std::mem;
use std::sync::Arc;

use recovery::Absence;

use super::tenants::{Tenants, Visitors};
use super::unconfirmed::Unconfirmed;
use super::{
    AmLaunch, Booking, Heartbeat, HeartbeatReply, LaunchBy, LaunchOrder, NodeEffect, NodeOrders, NodeRecord,
    NodeRegistered, NodeRegistration, NodeReport, NodeState, NodeWorld, Resized, Signal,
};
use crate::container::{Container, Generation};
use crate::lifecycle::app::News;
use crate::lifecycle::exit::{self, Exit};
use crate::lifecycle::sequence::Sequence;
use crate::lifecycle::{CallError, clip};
use crate::{ContainerId, Millis, Name, NodeId};

const NOT_LISTED: &str = "The node no longer lists the container as running.";

#[derive(Debug)]
pub struct Node {
    record: NodeRecord,
    address: Option<Name>,
    launch_by: LaunchBy,
    takes_work_on_ask: bool,
    /// Set while the scheduler counts the node.
    generation: Option<Generation>,
    tenants: Tenants,
    visitors: Visitors,
    unconfirmed: Unconfirmed,
    /// The server's lapses at the last heartbeat.
    lapsed: Millis,
    /// Set while it is awaited after a restart of the server.
    absence: Option<Box<Absence>>,
    has_registered: bool,
    sequence: Sequence<HeartbeatReply>,
    /// For the next reply.
    orders: NodeOrders,
    offer: Offer,
    reserved: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Offer {
    None,
    InFlight,
    /// Room was freed behind the offer in flight, so another follows its answer.
    Overtaken,
}

/// What the node itself says.
impl Node {
    /// A node that has yet to [register](Self::register).
    pub fn new(id: NodeId) -> Self {
        Self {
            record: NodeRecord::new(id),
            address: None,
            launch_by: LaunchBy::Heartbeat,
            takes_work_on_ask: false,
            generation: None,
            tenants: Tenants::default(),
            visitors: Visitors::default(),
            unconfirmed: Unconfirmed::default(),
            lapsed: 0,
            absence: None,
            has_registered: false,
            sequence: Sequence::default(),
            orders: NodeOrders::NONE,
            offer: Offer::None,
            reserved: false,
        }
    }

    pub fn record(&self) -> &NodeRecord {
        &self.record
    }

    pub fn containers(&self) -> Vec<Arc<Container>> {
        self.tenants.all()
    }

    pub fn register(
        &mut self,
        node: NodeRegistration,
        world: &mut impl NodeWorld,
    ) -> Result<NodeRegistered, CallError> {
        let is_admitted = world.host_lists().admits(&node.id.host, node.address.as_deref());
        let is_leaving =
            self.record.state == NodeState::Decommissioning || !is_admitted && self.resume_draining(world);
        if !is_leaving && !is_admitted {
            if self.absence.is_some() {
                self.enter(NodeState::Decommissioned, world);
            }
            return Err(CallError::barred_node(&node.id));
        }
        // Containers carry the rack and the port, so a node that changes them is another node.
        let has_moved = (&node.rack, node.http_port) != (&self.record.rack, self.record.http_port);
        // So is a NodeManager that has given way to an agent.
        if has_moved || node.takes_work_on_ask != self.takes_work_on_ask {
            self.leave_scheduler(world);
        }
        self.takes_work_on_ask = node.takes_work_on_ask;
        // With no heartbeat since the last, this may be the same registration, sent again.
        let has_restarted = self.sequence.has_begun();
        (self.record.rack, self.record.http_port, self.record.version) =
            (node.rack, node.http_port, node.version);
        (self.address, self.launch_by, self.sequence) = (node.address, node.launch_by, Sequence::default());
        self.orders.total = None;
        self.set_total(node.total, world);
        self.review_label(world);
        let label_refusal = self.take_own_label(node.report.label.as_ref(), world);
        for app in node.apps {
            self.visitors.note(app, world, &mut self.orders.clean_up);
        }

        let state = if is_leaving { NodeState::Decommissioning } else { by_health(&node.report) };
        if !mem::replace(&mut self.has_registered, true) {
            self.take_survivors(node.survivors, &node.report, state, world);
        }
        let mut finished = self.take_report(node.report, world);
        if has_restarted {
            finished.extend(self.lose_forgotten_masters(world));
        }
        self.orders.drop_repeats();
        self.report(finished, false, world);
        self.enter(state, world);
        Ok(NodeRegistered { heartbeat_interval: world.heartbeat_interval(), label_refusal })
    }

    pub fn heartbeat(
        &mut self,
        beat: Heartbeat,
        world: &mut impl NodeWorld,
    ) -> Result<HeartbeatReply, CallError> {
        self.require_active()?;
        if let Some(reply) = self.sequence.repeated(beat.response_id)? {
            self.hear(world);
            return Ok(reply);
        }
        let state = by_health(&beat.report);
        self.orders.label_refusal = self.take_own_label(beat.report.label.as_ref(), world);
        let finished = self.take_report(beat.report, world);
        if self.record.state != NodeState::Decommissioning && self.record.state != state {
            self.enter(state, world);
        }
        self.report(finished, !beat.withhold_offer, world);
        self.finish_draining(world);
        self.require_active()?;

        let (orders, heartbeat_interval) = (self.take_orders(world), world.heartbeat_interval());
        Ok(self.sequence.answer(|response_id| HeartbeatReply { response_id, heartbeat_interval, orders }))
    }

    pub fn unregister(&mut self, world: &mut impl NodeWorld) {
        match self.record.state {
            NodeState::Decommissioning => self.enter(NodeState::Decommissioned, world),
            state if state.is_active() => self.enter(NodeState::Shutdown, world),
            _ => {}
        }
    }

    fn require_active(&self) -> Result<(), CallError> {
        match self.record.state {
            state if state.is_active() => Ok(()),
            NodeState::Decommissioned => Err(CallError::barred_node(&self.record.id)),
            _ => Err(CallError::unknown_node(&self.record.id)),
        }
    }

    /// Returns the containers that the report shows to be gone.
    fn take_report(&mut self, report: NodeReport, world: &mut impl NodeWorld) -> Vec<ContainerId> {
        let limit = world.settings().diagnostics_limit;
        self.hear(world);
        self.record.health_checked =
            report.health_checked.unwrap_or_else(|| world.now().saturating_add_signed(world.wall_offset()));
        self.record.utilisation = report.utilisation.map(|figures| *figures);
        let health = report.health_report.filter(|text| !text.is_empty()).map(|text| clip(text, limit));
        if health != self.record.health_report {
            self.record.health_report = health;
            self.announce(world);
        }

        self.visitors.review(world, &mut self.orders.clean_up);
        let mut exits = report.finished;
        for exit in &mut exits {
            exit.diagnostics = exit.diagnostics.take().map(|text| clip(text, limit));
            self.visitors.note(exit.container.app(), world, &mut self.orders.clean_up);
        }
        let remembered = exits.iter().filter(|_| self.launch_by == LaunchBy::Call);
        let remembered = remembered.map(|exit| exit.container).collect();
        let mut gone = self.end(exits, world);
        self.unconfirmed.review(remembered, world, &mut self.orders.forget);

        let roll = self.tenants.roll_call(&report.running);
        for app in roll.launched.into_iter().chain(roll.strangers.iter().map(ContainerId::app)) {
            self.visitors.note(app, world, &mut self.orders.clean_up);
        }
        // Whatever runs and is not in the books has been released, preempted or killed.
        self.orders.stop = roll.strangers;
        if !roll.missing.is_empty() {
            gone.extend(self.end(Exit::all(roll.missing, exit::ABORTED, NOT_LISTED.into()), world));
        }
        gone
    }

    /// Nobody will start an AM a second time, so one that a reconnecting node does not list is lost.
    fn lose_forgotten_masters(&mut self, world: &mut impl NodeWorld) -> Vec<ContainerId> {
        let is_due = |id| self.orders.launch.iter().any(|launch| launch.container.id == id);
        let masters = self.tenants.all().into_iter().filter(|container| container.is_am).map(|am| am.id);
        let forgotten: Vec<_> = masters.filter(|&id| self.tenants.is_unlaunched(id) && !is_due(id)).collect();
        self.end(Exit::all(forgotten, exit::ABORTED, NOT_LISTED.into()), world)
    }

    /// Tells the scheduler what has finished and offers it the node, unless neither could change anything.
    fn report(&mut self, finished: Vec<ContainerId>, may_offer: bool, world: &mut impl NodeWorld) {
        let Some(generation) = self.generation else { return };
        let has_freed = !finished.is_empty();
        let is_open = self.record.state == NodeState::Running;
        // What has finished may lift a limit, which the gate cannot know yet.
        let is_worth_it =
            may_offer && (self.reserved || is_open && (has_freed || world.wants(&self.record.free())));
        let offer = is_worth_it && self.offer == Offer::None;
        if offer {
            self.offer = Offer::InFlight;
        } else if is_worth_it && has_freed {
            self.offer = Offer::Overtaken;
        }
        if offer || has_freed {
            world.emit(NodeEffect::Book(generation, Booking::Report { finished, offer }));
        }
    }

    fn take_orders(&mut self, world: &mut impl NodeWorld) -> Option<Arc<NodeOrders>> {
        if self.orders == NodeOrders::NONE {
            return None;
        }
        let mut orders = mem::take(&mut self.orders);
        let is_live = |id| self.tenants.get(id).is_some();
        orders.launch.retain(|launch| is_live(launch.container.id));
        orders.resize.retain(|resized| is_live(resized.container.id));
        orders.drop_repeats();
        for launch in &orders.launch {
            world.emit(NodeEffect::Launched(launch.container.id.attempt));
        }
        Some(Arc::new(orders))
    }
}

fn by_health(report: &NodeReport) -> NodeState {
    if report.unhealthy { NodeState::Unhealthy } else { NodeState::Running }
}

/// What the scheduler and applications say.
impl Node {
    pub fn offer_answered(
        &mut self,
        granted: Vec<Arc<Container>>,
        reserved: bool,
        world: &mut impl NodeWorld,
    ) {
        self.commit(granted, reserved, world);
        if mem::replace(&mut self.offer, Offer::None) == Offer::Overtaken {
            self.report(Vec::new(), true, world);
        }
    }

    /// Makes grants final.
    pub fn commit(&mut self, mut granted: Vec<Arc<Container>>, reserved: bool, world: &mut impl NodeWorld) {
        self.reserved = reserved;
        let is_late = |grant: &mut Arc<Container>| Some(grant.node.generation) != self.generation;
        let late: Vec<_> = granted.extract_if(.., is_late).collect();
        if !late.is_empty() {
            world.emit(NodeEffect::HandBack(late));
        }
        if !granted.is_empty() {
            self.tenants.admit(&granted);
            self.count_tenants();
            world.emit(NodeEffect::News(granted.into_iter().map(News::Granted).collect()));
        }
    }

    /// The scheduler has freed these. The node is told to stop them when it next lists them.
    pub fn evict(&mut self, exits: Vec<Exit>, world: &mut impl NodeWorld) {
        if self.launch_by == LaunchBy::Call {
            let containers = exits.iter().filter_map(|exit| self.tenants.get(exit.container));
            for master in containers.filter(|container| container.is_am) {
                world.emit(NodeEffect::Order(LaunchOrder::Stop(master.clone())));
            }
        }
        self.end(exits, world);
    }

    pub fn resize_container(&mut self, container: Arc<Container>, world: &mut impl NodeWorld) {
        let Some(earlier) = self.tenants.replace(&container) else { return };
        let resized = Resized { grew: !container.size.fits_in(&earlier.size), container };
        self.count_tenants();
        self.orders.resize.retain(|older| older.container.id != earlier.id);
        self.orders.resize.push(resized.clone());
        world.emit(NodeEffect::News(vec![News::Resized(resized)]));
    }

    pub fn launch(&mut self, master: AmLaunch, world: &mut impl NodeWorld) {
        match self.launch_by {
            _ if self.tenants.get(master.container.id).is_none() => {}
            _ if self.record.is_silent => world.emit(NodeEffect::Expire(master.container.id)),
            LaunchBy::Heartbeat => self.orders.launch.push(master),
            LaunchBy::Call => world.emit(NodeEffect::Order(LaunchOrder::Start(master))),
        }
    }

    pub fn expire_unless_launched(&self, container: ContainerId, world: &mut impl NodeWorld) {
        if self.tenants.is_unlaunched(container) {
            world.emit(NodeEffect::Expire(container));
        }
    }

    pub fn signal(&mut self, container: ContainerId, signal: Signal) -> Result<(), CallError> {
        self.tenants.get(container).ok_or_else(|| CallError::unknown_container(container))?;
        if !self.orders.signal.contains(&(container, signal)) {
            self.orders.signal.push((container, signal));
        }
        Ok(())
    }

    /// Removes those that are here, tells their applications, and returns their ids.
    fn end(&mut self, exits: Vec<Exit>, world: &mut impl NodeWorld) -> Vec<ContainerId> {
        let (mut ids, mut news) = (Vec::with_capacity(exits.len()), Vec::with_capacity(exits.len()));
        for exit in exits {
            if let Some(container) = self.tenants.remove(exit.container) {
                ids.push(exit.container);
                news.push(News::Ended(container, exit));
            }
        }
        if !news.is_empty() {
            self.count_tenants();
            world.emit(NodeEffect::News(news));
        }
        ids
    }

    fn count_tenants(&mut self) {
        (self.record.used, self.record.containers) = (self.tenants.used(), self.tenants.count());
    }
}
