//! The node actor: a mailbox and a clock around one [`RmNode`].

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread;

use actix::{Actor, AsyncContext, Context, Handler, WeakAddr};
use heddle_policy::container::Generation;
use heddle_policy::lifecycle::LifecycleSettings;
use heddle_policy::lifecycle::app::RmContainerEvent;
use heddle_policy::lifecycle::exit::{self, Exit};
use heddle_policy::lifecycle::hosts::HostLists;
use heddle_policy::lifecycle::labels::Labels;
use heddle_policy::lifecycle::node::{
    NodeChange, NodeContext, NodeEffect, NodeRecord, NodeReport, NodeState, Resized, RmNode, SavedNode,
};
use heddle_policy::{AppId, ContainerId, Millis, NodeId, Resources};

use crate::context::{NodeHandle, NodeStatus, RmContext};
use crate::journal::Change;
use crate::mail::{Mail, Mailbox};
use crate::messages::{
    AppCall, AppCommand, CallResult, Cause, Command, Event, NodeCall, NodeCommand, Reply, ToNode,
};
use crate::spans;

/// Starts a node's actor on its shard. `stored` is what the store holds of it.
pub(crate) fn start(shared: &Arc<RmContext>, node: RmNode, stored: Option<SavedNode>) -> NodeHandle {
    // Its first tick posts its deadline.
    let status = Arc::new(NodeStatus::default());
    let (own_status, own_shared) = (status.clone(), shared.clone());
    let shard = shared.directory.shard(&node.record().id);
    let address = NodeActor::start_in_arbiter(&shard.arbiter, move |actix_context| {
        let (address, apps_read) = (actix_context.address().downgrade(), own_shared.completed_apps.end());
        NodeActor {
            node,
            context: NodeActorContext {
                shared: own_shared,
                status: own_status,
                address,
                apps_read,
                stored,
                now: 0,
            },
        }
    });
    NodeHandle {
        mailbox: Mailbox::new(address.recipient(), &shared.backlogs.nodes).on(shard.thread.clone()),
        status,
    }
}

struct NodeActor {
    node: RmNode,
    context: NodeActorContext,
}

impl Actor for NodeActor {
    type Context = Context<Self>;
}

impl NodeActor {
    /// Runs one step of the node, and posts what it left behind.
    fn step<T>(&mut self, step: impl FnOnce(&mut RmNode, &mut NodeActorContext) -> T) -> T {
        let _span = spans::node(&self.node.record().id).entered();
        self.context.now = self.context.shared.clock.now();
        let outcome = step(&mut self.node, &mut self.context);
        self.context.status.post_figures(self.node.record(), self.node.deadline(&self.context));
        outcome
    }

    fn answer<T>(
        &mut self,
        reply: Reply<T>,
        step: impl FnOnce(&mut RmNode, &mut NodeActorContext) -> CallResult<T>,
    ) {
        // The caller may have hung up.
        let _ = reply.send(self.step(step));
    }

    fn confirm(&mut self, reply: Reply<()>, step: impl FnOnce(&mut RmNode, &mut NodeActorContext)) {
        self.step(step);
        let _ = reply.send(Ok(()));
    }
}

impl Handler<Mail<NodeCall>> for NodeActor {
    type Result = ();

    fn handle(&mut self, mail: Mail<NodeCall>, _: &mut Context<Self>) {
        match mail.body {
            NodeCall::Register(it, reply) => {
                self.answer(reply, |node, context| node.register(*it, context));
                self.context.status.registration_handled();
            }
            NodeCall::Heartbeat(beat, reply) => self.answer(reply, |node, context| {
                let NodeReport { running, finished, .. } = &beat.report;
                tracing::trace!(running = running.len(), finished = finished.len(), "heartbeat");
                node.heartbeat(beat, context)
            }),
            NodeCall::Unregister(reply) => self.confirm(reply, RmNode::unregister),
            NodeCall::Launch(am) => self.step(|node, context| node.launch(am, context)),
            NodeCall::ExpireUnlessLaunched(id) => {
                self.step(|node, context| node.expire_unless_launched(id, context))
            }
            NodeCall::Signal(id, signal, reply) => self.answer(reply, |node, _| node.signal(id, signal)),
            NodeCall::Resize(total, reply) => self.answer(reply, |node, context| node.resize(total, context)),
            NodeCall::SaveDraining(lists, reply) => self.confirm(reply, |node, context| {
                let draining =
                    lists.and_then(|(lists, given)| node.saved_as_draining(&lists, given, context));
                // A node that is awaited after a restart keeps what is stored of it.
                if let Some(saved) = draining.or_else(|| node.record().saved(context.wall_offset())) {
                    context.save(&node.record().id, Some(saved));
                }
            }),
            NodeCall::HungUp => self.step(RmNode::hung_up),
            NodeCall::ReviewLists(how, reply) => {
                self.confirm(reply, |node, context| node.review_lists(how, context))
            }
            NodeCall::ReviewLabel(reply) => self.confirm(reply, RmNode::review_label),
            NodeCall::Containers(reply) => self.answer(reply, |node, _| Ok(node.containers())),
            NodeCall::Free(reply) => self.answer(reply, |node, _| Ok(node.free())),
            NodeCall::Tick => self.step(RmNode::tick),
        }
    }
}

impl Handler<Mail<ToNode>> for NodeActor {
    type Result = ();

    fn handle(&mut self, mail: Mail<ToNode>, _: &mut Context<Self>) {
        let Mail { body, ticket: _ticket } = mail;
        self.step(|node, context| match body {
            ToNode::Offered { granted, reserved, calculator } => {
                node.offer_answered(granted, reserved, calculator, context)
            }
            ToNode::Granted { granted, reserved, calculator } => {
                node.commit(granted, reserved, calculator, context)
            }
            ToNode::Ended { containers, cause } => node.evict(exits(containers, cause), context),
            ToNode::Resized(container, calculator) => node.resize_container(container, calculator, context),
        });
    }
}

fn exits(containers: Vec<ContainerId>, cause: Cause) -> Vec<Exit> {
    let (status, why) = match cause {
        Cause::Released => (exit::ABORTED, "Container released by application".into()),
        Cause::Expired => (exit::ABORTED, "Container expired since it was unused".into()),
        Cause::AttemptEnded => (exit::ABORTED, "Container of a completed application".into()),
        Cause::Preempted { diagnostics } => (exit::PREEMPTED, diagnostics),
        Cause::Killed { diagnostics } => (exit::KILLED_BY_RM, diagnostics),
    };
    Exit::all(containers, status, why)
}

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
struct NodeActorContext {
    shared: Arc<RmContext>,
    status: Arc<NodeStatus>,
    /// Weak, so that the actor ends once its node is forgotten.
    address: WeakAddr<NodeActor>,
    /// Its place in [`RmContext::completed_apps`].
    apps_read: u64,
    stored: Option<SavedNode>,
    now: Millis,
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
            NodeChange::Drain(drains) => NodeCommand::Drain(drains),
            NodeChange::Silent(is_silent) => NodeCommand::Silent(is_silent),
        };
        self.shared.allocator.mailbox.send(Command::Node(generation, command));
    }

    fn save(&mut self, id: &NodeId, saved: Option<SavedNode>) {
        if self.stored != saved {
            self.stored.clone_from(&saved);
            self.shared.save(saved.map_or_else(|| Change::ForgetNode(id.clone()), Change::Node));
        }
    }

    fn post(&mut self, was: Option<NodeState>, record: &NodeRecord) {
        self.status.post_record(record);
        self.save(&record.id, record.saved(self.wall_offset()));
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
