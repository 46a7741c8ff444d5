//! A node across a restart of the server: it is awaited, and says what it still runs.

use std::mem;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::NOT_LISTED;
use super::state::NODE_LOST;
use crate::container::{Container, Locality, Origin};
use crate::lifecycle::app::RmContainerEvent;
use crate::lifecycle::exit::{self, Exit};
use crate::lifecycle::node::{
    NodeChange, NodeContext, NodeEffect, NodeReport, NodeState, RecoveredContainer, RmNode, SavedNode,
};
use crate::lifecycle::{NEVER, clip};
use crate::{ContainerId, Millis};

#[derive(Debug)]
pub(super) struct AwaitedState {
    /// The containers of live attempts that were placed here.
    ams: Vec<ContainerId>,
    tasks: Vec<ContainerId>,
    draining_ends: Option<Millis>,
}

impl RmNode {
    /// A node that an earlier run of the server knew. It is lost unless it registers in time.
    pub fn awaited(saved: SavedNode, ams: Vec<ContainerId>, tasks: Vec<ContainerId>, now: Millis) -> Self {
        let mut node = Self::new(saved.id);
        (node.record.rack, node.record.http_port, node.record.last_heartbeat) =
            (saved.rack, saved.http_port, now);
        node.awaited = Some(Box::new(AwaitedState { ams, tasks, draining_ends: saved.draining_ends }));
        node
    }

    /// Whether it was decommissioning before the restart. It then has the rest of its time.
    pub(super) fn resume_draining(&mut self, context: &impl NodeContext) -> bool {
        let Some(ends) = self.awaited.as_ref().and_then(|awaited| awaited.draining_ends) else {
            return false;
        };
        let wall = context.now().saturating_add_signed(context.wall_offset());
        self.record.decommission_timeout = (ends != NEVER).then(|| ends.saturating_sub(wall));
        true
    }

    /// Takes in the containers of earlier epochs that still run, and tells applications of those that do not.
    pub(super) fn recover_containers(
        &mut self,
        mut recovered: Vec<RecoveredContainer>,
        report: &NodeReport,
        state: NodeState,
        context: &mut impl NodeContext,
    ) {
        let (epoch, limit) = (context.epoch(), context.settings().diagnostics_limit);
        let expected = self.awaited.as_mut().map(|it| (mem::take(&mut it.ams), mem::take(&mut it.tasks)));
        let (ams, tasks) = expected.unwrap_or_default();
        let mut seen = FxHashSet::default();
        let mut is_new = |id: ContainerId| id.epoch() < epoch && seen.insert(id);
        let finished = report.finished.iter().filter(|exit| is_new(exit.container)).cloned();
        let clipped =
            |exit: Exit| Exit { diagnostics: exit.diagnostics.map(|text| clip(text, limit)), ..exit };
        let mut exits: Vec<_> = finished.map(clipped).collect();
        recovered.retain(|container| is_new(container.id));

        let info = (state.is_scheduled() && !recovered.is_empty()).then(|| self.join_scheduler(context));
        if let Some(node) = info.flatten() {
            let adopted = |RecoveredContainer { id, size, key, version, granted_at, is_labelled }| {
                let (node, is_am) = (node.clone(), ams.contains(&id));
                let granted_at =
                    Millis::saturating_add_signed(granted_at, -context.wall_offset()).min(context.now());
                let (locality, origin) = (Locality::Any, Origin::UNKNOWN);
                (
                    Arc::new(Container { id, node, size, key, locality, is_am, granted_at, version, origin }),
                    is_labelled,
                )
            };
            let recorded: Vec<_> = recovered.into_iter().map(adopted).collect();
            let containers: Vec<_> = recorded.iter().map(|(container, _)| container.clone()).collect();
            self.containers.admit(&containers);
            self.update_record();
            // The scheduler hears first, since an application may give a container straight back.
            self.tell_scheduler(NodeChange::Adopt(recorded), context);
            context.emit(NodeEffect::ContainerEvents(
                containers.into_iter().map(RmContainerEvent::Adopted).collect(),
            ));
        } else {
            exits.extend(Exit::all(recovered.iter().map(|it| it.id), exit::ABORTED, NODE_LOST.into()));
        }
        let expected = tasks.iter().chain(&ams).chain(&report.running).copied();
        exits.extend(Exit::all(expected.filter(|&id| is_new(id)), exit::ABORTED, NOT_LISTED.into()));
        self.tell_of_missed(exits, context);
    }

    pub(super) fn stop_awaiting(&mut self, context: &mut impl NodeContext) {
        if let Some(awaited) = self.awaited.take() {
            let lost = awaited.tasks.into_iter().chain(awaited.ams);
            self.tell_of_missed(Exit::all(lost, exit::ABORTED, NODE_LOST.into()), context);
            context.emit(NodeEffect::AccountedFor);
        }
    }

    fn tell_of_missed(&self, exits: Vec<Exit>, context: &mut impl NodeContext) {
        if !exits.is_empty() {
            let node = self.info();
            context.emit(NodeEffect::ContainerEvents(
                exits.into_iter().map(|exit| RmContainerEvent::Missed(node.clone(), exit)).collect(),
            ));
        }
    }
}
