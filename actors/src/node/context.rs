//! What a node's state machine reads of the cluster, and where its effects go.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread;

use actix::WeakAddr;
use heddle_policy::container::Generation;
use heddle_policy::lifecycle::LifecycleSettings;
use heddle_policy::lifecycle::app::RmContainerEvent;
use heddle_policy::lifecycle::hosts::HostLists;
use heddle_policy::lifecycle::labels::Labels;
use heddle_policy::lifecycle::node::{
    NodeChange, NodeContext, NodeEffect, NodeRecord, NodeState, Resized, SavedNode,
};
use heddle_policy::unhealthy::Unhealthy;
use heddle_policy::{AppId, Millis, NodeId, Resources};

use super::NodeActor;
use crate::context::{NodeStatus, RmContext};
use crate::journal::Change;
use crate::mail::Mailbox;
use crate::messages::{AppCall, AppCommand, Cause, Command, Event, NodeCommand};
use crate::spans;

#[inline]
fn log_container(event: &RmContainerEvent) {
    match event {
        RmContainerEvent::Granted(it) => {
            tracing::debug!(container = %it.id, size = ?it.size, "container granted")
        }
        RmContainerEvent::Adopted(it) => {
            tracing::debug!(container = %it.id, size = ?it.size, "container recovered")
        }
        RmContainerEvent::Resized(Resized { container, .. }) => {
            tracing::debug!(container = %container.id, size = ?container.size, "container resized")
        }
        RmContainerEvent::Ended(_, exit) | RmContainerEvent::Missed(_, exit) => {
            tracing::debug!(container = %exit.container, status = exit.status, "container ended")
        }
    }
}

/// The rest of the cluster, as one node sees it.
pub(super) struct NodeActorContext {
    pub shared: Arc<RmContext>,
    pub status: Arc<NodeStatus>,
    /// Weak, so that the actor ends once its node is forgotten.
    pub address: WeakAddr<NodeActor>,
    /// Its place in [`RmContext::completed_apps`].
    pub apps_read: u64,
    pub stored: Option<SavedNode>,
    pub now: Millis,
}

impl NodeActorContext {
    fn tell_scheduler(&self, generation: Generation, change: NodeChange) {
        let command = match change {
            NodeChange::Add { info, total, label } => {
                let Some(address) = self.address.upgrade() else { return };
                let inbox =
                    Mailbox::new(address.recipient(), &self.shared.backlogs.nodes).on(thread::current());
                NodeCommand::Add { info, total, label, inbox }
            }
            NodeChange::Adopt(recovered) => NodeCommand::Adopt(recovered),
            NodeChange::Report { finished, offer } => NodeCommand::Report { finished, offer },
            NodeChange::Remove => NodeCommand::Remove,
            NodeChange::Resize(total) => NodeCommand::Resize(total),
            NodeChange::Relabel(label) => NodeCommand::Relabel(label),
            NodeChange::HttpPort(port) => NodeCommand::HttpPort(port),
            NodeChange::Drain(drains) => NodeCommand::Drain(drains),
            NodeChange::Silent(is_silent) => NodeCommand::Silent(is_silent),
        };
        self.shared.allocator.mailbox.send(Command::Node(generation, command));
    }

    pub(super) fn save(&mut self, id: &NodeId, saved: Option<SavedNode>) {
        if self.stored != saved {
            self.stored.clone_from(&saved);
            self.shared.save(saved.map_or_else(|| Change::ForgetNode(id.clone()), Change::Node));
        }
    }

    fn post(&mut self, was: Option<NodeState>, record: &NodeRecord) {
        self.status.post_record(record);
        self.save(&record.id, record.saved(self.wall_offset()));
        if [was, Some(record.state)].contains(&Some(NodeState::Unhealthy)) {
            let state = (record.state == NodeState::Unhealthy)
                .then(|| Unhealthy { label: record.label.clone(), report: record.health_report.clone() });
            self.shared.allocator.mailbox.send(Command::Health(Box::new((record.id.clone(), state))));
        }
        if was == Some(record.state) {
            tracing::debug!(total = ?record.total, label = ?record.label, record.is_silent, "node updated");
            return;
        }
        let record = Arc::new(record.clone().on_wall_clock(self.wall_offset()));
        if was.is_some() || !record.state.is_active() {
            tracing::info!(node = %record.id, state = %record.state, "node changed state");
            self.shared.node_updates.push(record.clone());
        } else {
            tracing::debug!(node = %record.id, rack = %record.rack, total = ?record.total, "node registered");
        }
        self.shared.announce(Event::Node(record));
    }
}

impl NodeContext for NodeActorContext {
    fn now(&self) -> Millis {
        self.now
    }

    fn wall_offset(&self) -> i64 {
        self.shared.clock.wall_offset()
    }

    fn settings(&self) -> &LifecycleSettings {
        &self.shared.settings
    }

    fn paused(&self) -> Millis {
        self.shared.pause_monitor.paused()
    }

    fn epoch(&self) -> u32 {
        self.shared.epoch
    }

    fn heartbeat_interval(&self) -> Millis {
        self.shared.heartbeat_interval()
    }

    fn host_lists(&self) -> Arc<HostLists> {
        self.shared.hosts.lists()
    }

    fn labels(&self) -> Arc<Labels> {
        self.shared.labels.get()
    }

    fn new_generation(&mut self) -> Generation {
        Generation(self.shared.last_generation.fetch_add(1, Ordering::Relaxed) + 1)
    }

    fn wants(&self, free: &Resources) -> bool {
        self.shared.allocator.offer_filter.wants(free)
    }

    fn is_over(&self, app: AppId) -> bool {
        self.shared.directory.shard(&app).apps.get(&app).is_none_or(|app| app.status.is_over())
    }

    fn newly_over(&mut self) -> Option<Vec<AppId>> {
        self.shared.completed_apps.since(&mut self.apps_read)
    }

    fn replies_to(&self, app: AppId) -> Option<u64> {
        self.shared.journal.as_ref()?;
        self.shared.directory.shard(&app).apps.get(&app)?.status.replies()
    }

    fn emit(&mut self, effect: NodeEffect<'_>) {
        let allocator = &self.shared.allocator.mailbox;
        match effect {
            NodeEffect::TellScheduler(generation, change) => self.tell_scheduler(generation, change),
            NodeEffect::HandBack(grants) => {
                for grant in &grants {
                    spans::app(grant.id.app())
                        .in_scope(|| tracing::debug!(container = %grant.id, "grant handed back"));
                }
                allocator.send(Command::HandBack(grants));
            }
            NodeEffect::HandBackGrowth { grown, earlier } => {
                spans::app(grown.id.app())
                    .in_scope(|| tracing::debug!(container = %grown.id, "growth handed back"));
                allocator.send(Command::HandBackGrowth { grown, earlier });
            }
            NodeEffect::Expire(id) => {
                let free = AppCommand::Free { containers: vec![id], cause: Cause::Expired };
                allocator.send(Command::App(id.app(), free));
            }
            NodeEffect::ContainerEvents(all) => {
                for event in all {
                    spans::app(event.app()).in_scope(|| log_container(&event));
                    self.shared.directory.post_event(self.now, event);
                }
            }
            NodeEffect::Launched(attempt) => {
                self.shared.directory.tell_app(attempt.app, AppCall::Launched(attempt))
            }
            NodeEffect::Order(order) => drop(self.shared.launch_orders.send(order)),
            NodeEffect::AccountedFor => self.shared.node_is_accounted_for(),
            NodeEffect::Changed { was, record } => self.post(was, record),
        }
    }
}
