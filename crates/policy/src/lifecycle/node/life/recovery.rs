//! A node across a restart of the server: it is awaited, and says what it still runs.

use std::mem;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::standing::NODE_LOST;
use super::{NOT_LISTED, Node};
use crate::container::{Container, Locality, Origin};
use crate::lifecycle::app::News;
use crate::lifecycle::exit::{self, Exit};
use crate::lifecycle::node::{Booking, NodeEffect, NodeReport, NodeState, NodeWorld, SavedNode, Survivor};
use crate::lifecycle::{NEVER, clip};
use crate::{ContainerId, Millis};

#[derive(Debug)]
pub(super) struct Absence {
    /// The containers of live attempts that were placed here.
    masters: Vec<ContainerId>,
    tasks: Vec<ContainerId>,
    draining_ends: Option<Millis>,
}

impl Node {
    /// A node that an earlier run of the server knew. It is lost unless it registers in time.
    pub fn awaited(
        saved: SavedNode,
        masters: Vec<ContainerId>,
        tasks: Vec<ContainerId>,
        now: Millis,
    ) -> Self {
        let mut node = Self::new(saved.id);
        (node.record.rack, node.record.http_port, node.record.last_heartbeat) =
            (saved.rack, saved.http_port, now);
        node.absence = Some(Box::new(Absence { masters, tasks, draining_ends: saved.draining_ends }));
        node
    }

    /// Whether it was decommissioning before the restart. It then has the rest of its time.
    pub(super) fn resume_draining(&mut self, world: &impl NodeWorld) -> bool {
        let Some(ends) = self.absence.as_ref().and_then(|absence| absence.draining_ends) else {
            return false;
        };
        let wall = world.now().saturating_add_signed(world.wall_offset());
        self.record.decommission_timeout = (ends != NEVER).then(|| ends.saturating_sub(wall));
        true
    }

    /// Takes in the containers of earlier epochs that still run, and tells applications of those that do not.
    pub(super) fn take_survivors(
        &mut self,
        mut survivors: Vec<Survivor>,
        report: &NodeReport,
        state: NodeState,
        world: &mut impl NodeWorld,
    ) {
        let (epoch, limit) = (world.epoch(), world.settings().diagnostics_limit);
        let expected = self.absence.as_mut().map(|it| (mem::take(&mut it.masters), mem::take(&mut it.tasks)));
        let (masters, tasks) = expected.unwrap_or_default();
        let mut seen = FxHashSet::default();
        let mut is_news = |id: ContainerId| id.epoch() < epoch && seen.insert(id);
        let finished = report.finished.iter().filter(|exit| is_news(exit.container)).cloned();
        let clipped =
            |exit: Exit| Exit { diagnostics: exit.diagnostics.map(|text| clip(text, limit)), ..exit };
        let mut exits: Vec<_> = finished.map(clipped).collect();
        survivors.retain(|survivor| is_news(survivor.id));

        let info = (state.is_scheduled() && !survivors.is_empty()).then(|| self.join_scheduler(world));
        if let Some(node) = info.flatten() {
            let adopted = |Survivor { id, size, key, version, granted_at, is_labelled }| {
                let (node, is_am) = (node.clone(), masters.contains(&id));
                let granted_at =
                    Millis::saturating_add_signed(granted_at, -world.wall_offset()).min(world.now());
                let (locality, origin) = (Locality::Any, Origin::UNKNOWN);
                (
                    Arc::new(Container { id, node, size, key, locality, is_am, granted_at, version, origin }),
                    is_labelled,
                )
            };
            let booked: Vec<_> = survivors.into_iter().map(adopted).collect();
            let containers: Vec<_> = booked.iter().map(|(container, _)| container.clone()).collect();
            self.tenants.admit(&containers);
            self.count_tenants();
            // The scheduler hears first, since an application may give a container straight back.
            self.book(Booking::Adopt(booked), world);
            world.emit(NodeEffect::News(containers.into_iter().map(News::Adopted).collect()));
        } else {
            exits.extend(Exit::all(survivors.iter().map(|it| it.id), exit::ABORTED, NODE_LOST.into()));
        }
        let expected = tasks.iter().chain(&masters).chain(&report.running).copied();
        exits.extend(Exit::all(expected.filter(|&id| is_news(id)), exit::ABORTED, NOT_LISTED.into()));
        self.tell_of_missed(exits, world);
    }

    pub(super) fn end_absence(&mut self, world: &mut impl NodeWorld) {
        if let Some(absence) = self.absence.take() {
            let lost = absence.tasks.into_iter().chain(absence.masters);
            self.tell_of_missed(Exit::all(lost, exit::ABORTED, NODE_LOST.into()), world);
            world.emit(NodeEffect::AccountedFor);
        }
    }

    fn tell_of_missed(&self, exits: Vec<Exit>, world: &mut impl NodeWorld) {
        if !exits.is_empty() {
            let node = self.info();
            world.emit(NodeEffect::News(
                exits.into_iter().map(|exit| News::Missed(node.clone(), exit)).collect(),
            ));
        }
    }
}
