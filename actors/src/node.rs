//! The node actor: a mailbox and a clock around one [`Node`].

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use actix::{Actor, AsyncContext, Context, Handler, WeakAddr};
use heddle_policy::container::{Container, Generation};
use heddle_policy::lifecycle::LifeSettings;
use heddle_policy::lifecycle::exit::{self, Exit};
use heddle_policy::lifecycle::hosts::{Departure, HostLists};
use heddle_policy::lifecycle::labels::Labels;
use heddle_policy::lifecycle::node::{
    AmLaunch, Booking, Heartbeat, HeartbeatReply, Node, NodeEffect, NodeRecord, NodeRegistered,
    NodeRegistration, NodeState, NodeWorld, SavedNode, Signal,
};

use heddle_policy::{AppId, ContainerId, Millis, NodeId, Resources};
use parking_lot::Mutex;

use crate::allocator::{AppCommand, Cause, Command, NodeCommand, ToNode};
use crate::app::AppCall;
use crate::cluster::shared::Shared;
use crate::cluster::{CallResult, Event, Reply};
use crate::journal::Change;
use crate::mail::{Mail, Mailbox};

pub enum NodeCall {
    Register(Box<NodeRegistration>, Reply<NodeRegistered>),
    Heartbeat(Heartbeat, Reply<HeartbeatReply>),
    Unregister(Reply<()>),
    Launch(AmLaunch),
    ExpireUnlessLaunched(ContainerId),
    Signal(ContainerId, Signal, Reply<()>),
    Resize(Resources, Reply<()>),
    /// Stores how it would drain under these lists. `None` takes that back.
    SaveDraining(Option<(Arc<HostLists>, Option<Millis>)>, Reply<()>),
    HungUp,
    ReviewLists(Departure, Reply<()>),
    ReviewLabel(Reply<()>),
    Containers(Reply<Vec<Arc<Container>>>),
    Tick,
}

pub struct NodeEntry {
    pub mailbox: Mailbox<NodeCall>,
    pub board: Arc<NodeBoard>,
}

/// What the actor posts for others to read without a message.
pub struct NodeBoard {
    record: Mutex<Option<NodeRecord>>,
    deadline: AtomicU64,
    /// Registrations in its mailbox.
    arriving: AtomicU32,
}

impl NodeBoard {
    pub fn record(&self) -> Option<NodeRecord> {
        self.record.lock().clone()
    }

    pub fn state(&self) -> Option<NodeState> {
        self.record.lock().as_ref().map(|record| record.state)
    }

    /// When it left the cluster, unless it is on its way back.
    pub fn gone_since(&self) -> Option<Millis> {
        if self.arriving.load(Ordering::SeqCst) > 0 {
            return None;
        }
        let record = self.record.lock();
        record.as_ref().filter(|record| !record.state.is_active()).map(|record| record.state_since)
    }

    pub fn deadline(&self) -> Millis {
        self.deadline.load(Ordering::Relaxed)
    }
}

impl NodeEntry {
    /// `stored` is what the store holds of it.
    pub fn start(shared: &Arc<Shared>, node: Node, stored: Option<SavedNode>) -> Self {
        // Its first tick posts its deadline.
        let board = Arc::new(NodeBoard { record: Mutex::new(None), deadline: 0.into(), arriving: 0.into() });
        let (own_board, own_shared) = (board.clone(), shared.clone());
        let address = NodeActor::start_in_arbiter(&shared.shard(&node.record().id).arbiter, move |context| {
            let (address, apps_read) = (context.address().downgrade(), own_shared.apps_over.end());
            NodeActor {
                node,
                links: Links { shared: own_shared, board: own_board, address, apps_read, stored, now: 0 },
            }
        });
        Self { mailbox: Mailbox::new(address.recipient(), &shared.backlogs.nodes), board }
    }

    /// The caller holds the entry, which therefore cannot be forgotten before the node is back.
    pub fn register(&self, registration: NodeRegistration, reply: Reply<NodeRegistered>) {
        self.board.arriving.fetch_add(1, Ordering::SeqCst);
        self.mailbox.send(NodeCall::Register(Box::new(registration), reply));
    }
}

struct NodeActor {
    node: Node,
    links: Links,
}

impl Actor for NodeActor {
    type Context = Context<Self>;
}

impl NodeActor {
    /// Runs one step of the node, and posts what it left behind.
    fn step<T>(&mut self, step: impl FnOnce(&mut Node, &mut Links) -> T) -> T {
        self.links.now = self.links.shared.clock.now();
        let outcome = step(&mut self.node, &mut self.links);
        let board = &self.links.board;
        if let Some(posted) = &mut *board.record.lock() {
            posted.copy_figures(self.node.record());
        }
        board.deadline.store(self.node.deadline(&self.links), Ordering::Relaxed);
        outcome
    }

    fn answer<T>(&mut self, reply: Reply<T>, step: impl FnOnce(&mut Node, &mut Links) -> CallResult<T>) {
        // The caller may have hung up.
        let _ = reply.send(self.step(step));
    }

    fn confirm(&mut self, reply: Reply<()>, step: impl FnOnce(&mut Node, &mut Links)) {
        self.step(step);
        let _ = reply.send(Ok(()));
    }
}

impl Handler<Mail<NodeCall>> for NodeActor {
    type Result = ();

    fn handle(&mut self, mail: Mail<NodeCall>, _: &mut Context<Self>) {
        match mail.body {
            NodeCall::Register(it, reply) => {
                self.answer(reply, |node, links| node.register(*it, links));
                self.links.board.arriving.fetch_sub(1, Ordering::SeqCst);
            }
            NodeCall::Heartbeat(beat, reply) => self.answer(reply, |node, links| node.heartbeat(beat, links)),
            NodeCall::Unregister(reply) => self.confirm(reply, Node::unregister),
            NodeCall::Launch(master) => self.step(|node, links| node.launch(master, links)),
            NodeCall::ExpireUnlessLaunched(id) => {
                self.step(|node, links| node.expire_unless_launched(id, links))
            }
            NodeCall::Signal(id, signal, reply) => self.answer(reply, |node, _| node.signal(id, signal)),
            NodeCall::Resize(total, reply) => self.answer(reply, |node, links| node.resize(total, links)),
            NodeCall::SaveDraining(lists, reply) => self.confirm(reply, |node, links| {
                let draining = lists.and_then(|(lists, given)| node.saved_as_draining(&lists, given, links));
                // A node that is awaited after a restart keeps what is stored of it.
                if let Some(saved) = draining.or_else(|| node.record().saved(links.wall_offset())) {
                    links.save(&node.record().id, Some(saved));
                }
            }),
            NodeCall::HungUp => self.step(Node::hung_up),
            NodeCall::ReviewLists(how, reply) => {
                self.confirm(reply, |node, links| node.review_lists(how, links))
            }
            NodeCall::ReviewLabel(reply) => self.confirm(reply, Node::review_label),
            NodeCall::Containers(reply) => self.answer(reply, |node, _| Ok(node.containers())),
            NodeCall::Tick => self.step(Node::tick),
        }
    }
}

impl Handler<Mail<ToNode>> for NodeActor {
    type Result = ();

    fn handle(&mut self, mail: Mail<ToNode>, _: &mut Context<Self>) {
        let Mail { body, ticket: _ticket } = mail;
        self.step(|node, links| match body {
            ToNode::Offered { granted, reserved } => node.offer_answered(granted, reserved, links),
            ToNode::Granted { granted, reserved } => node.commit(granted, reserved, links),
            ToNode::Ended { containers, cause } => node.evict(exits(containers, cause), links),
            ToNode::Resized(container) => node.resize_container(container, links),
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

/// The rest of the cluster, as one node sees it.
struct Links {
    shared: Arc<Shared>,
    board: Arc<NodeBoard>,
    /// Weak, so that the actor ends once its node is forgotten.
    address: WeakAddr<NodeActor>,
    /// Its place in [`Shared::apps_over`].
    apps_read: u64,
    stored: Option<SavedNode>,
    now: Millis,
}

impl Links {
    fn book(&self, generation: Generation, booking: Booking) {
        let command = match booking {
            Booking::Add { info, total, label } => {
                let Some(address) = self.address.upgrade() else { return };
                let inbox = Mailbox::new(address.recipient(), &self.shared.backlogs.nodes);
                NodeCommand::Add { info, total, label, inbox }
            }
            Booking::Adopt(survivors) => NodeCommand::Adopt(survivors),
            Booking::Report { finished, offer } => NodeCommand::Report { finished, offer },
            Booking::Remove => NodeCommand::Remove,
            Booking::Resize(total) => NodeCommand::Resize(total),
            Booking::Relabel(label) => NodeCommand::Relabel(label),
            Booking::Drain(drains) => NodeCommand::Drain(drains),
            Booking::Silent(is_silent) => NodeCommand::Silent(is_silent),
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
        *self.board.record.lock() = Some(record.clone());
        self.save(&record.id, record.saved(self.wall_offset()));
        if was == Some(record.state) {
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

impl NodeWorld for Links {
    fn now(&self) -> Millis {
        self.now
    }

    fn wall_offset(&self) -> i64 {
        self.shared.clock.wall_offset()
    }

    fn settings(&self) -> &LifeSettings {
        &self.shared.settings
    }

    fn lapsed(&self) -> Millis {
        self.shared.attention.lapsed()
    }

    fn epoch(&self) -> u32 {
        self.shared.epoch
    }

    fn heartbeat_interval(&self) -> Millis {
        self.shared.heartbeat_interval()
    }

    fn host_lists(&self) -> Arc<HostLists> {
        self.shared.hosts.load_full()
    }

    fn labels(&self) -> Arc<Labels> {
        self.shared.labels.read().clone()
    }

    fn new_generation(&mut self) -> Generation {
        Generation(self.shared.last_generation.fetch_add(1, Ordering::Relaxed) + 1)
    }

    fn wants(&self, free: &Resources) -> bool {
        self.shared.allocator.gate.wants(free)
    }

    fn is_over(&self, app: AppId) -> bool {
        self.shared.shard(&app).apps.get(&app).is_none_or(|app| app.board.is_over())
    }

    fn newly_over(&mut self) -> Option<Vec<AppId>> {
        let (apps, is_complete) = self.shared.apps_over.read_on(&mut self.apps_read);
        is_complete.then_some(apps)
    }

    fn replies_to(&self, app: AppId) -> Option<u64> {
        self.shared.journal.as_ref()?;
        self.shared.shard(&app).apps.get(&app)?.board.replies()
    }

    fn emit(&mut self, effect: NodeEffect<'_>) {
        let allocator = &self.shared.allocator.mailbox;
        match effect {
            NodeEffect::Book(generation, booking) => self.book(generation, booking),
            NodeEffect::HandBack(grants) => allocator.send(Command::HandBack(grants)),
            NodeEffect::Expire(id) => {
                let free = AppCommand::Free { containers: vec![id], cause: Cause::Expired };
                allocator.send(Command::App(id.app(), free));
            }
            NodeEffect::News(news) => news.into_iter().for_each(|news| self.shared.post_news(self.now, news)),
            NodeEffect::Launched(attempt) => self.shared.tell_app(attempt.app, AppCall::Launched(attempt)),
            NodeEffect::Order(order) => drop(self.shared.launch_orders.send(order)),
            NodeEffect::AccountedFor => self.shared.node_is_accounted_for(),
            NodeEffect::Changed { was, record } => self.post(was, record),
        }
    }
}
