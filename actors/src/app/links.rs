//! The rest of the cluster as one application sees it, and what it posts for readers.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};

use arc_swap::ArcSwapOption;
use heddle_policy::lifecycle::app::{App, AppEffect, AppRecord, AppWorld};
use heddle_policy::lifecycle::node::{AmLaunch, NodeRecord};
use heddle_policy::lifecycle::{LifeSettings, NEVER};
use heddle_policy::view::SchedulerView;
use heddle_policy::{AppId, Millis, Name};

use super::AppCall;
use super::asks::AskMemory;
use super::tray::Tray;
use crate::allocator::{AppCommand, Cause, Command};
use crate::cluster::Event;
use crate::cluster::memory::Charge;
use crate::cluster::shared::Shared;
use crate::journal::Change;
use crate::node::NodeCall;

/// What the actor posts for others to read without a message.
pub struct AppBoard {
    /// Empty until the application is admitted.
    pub record: ArcSwapOption<AppRecord>,
    pub tray: Tray,
    deadline: AtomicU64,
    over: AtomicBool,
    stays: AtomicUsize,
    replies: AtomicU64,
}

impl AppBoard {
    pub fn deadline(&self) -> Millis {
        self.deadline.load(Ordering::Relaxed)
    }

    /// How many ended containers it remembers.
    pub fn stays(&self) -> usize {
        self.stays.load(Ordering::Relaxed)
    }

    /// How many allocate calls it has answered, unless it is over.
    pub fn replies(&self) -> Option<u64> {
        (!self.is_over()).then(|| self.replies.load(Ordering::SeqCst))
    }

    /// Whether it has ended and given up its last container.
    pub fn is_over(&self) -> bool {
        self.over.load(Ordering::Acquire)
    }
}

pub struct Links {
    pub id: AppId,
    pub shared: Arc<Shared>,
    pub board: Arc<AppBoard>,
    pub submission_memory: Charge,
    pub ask_memory: AskMemory,
    /// Its place in [`Shared::node_updates`].
    nodes_read: u64,
    now: Millis,
    wall_offset: i64,
    /// What must follow the saving of the step in progress.
    launch: Option<AmLaunch>,
    has_left: bool,
}

impl Links {
    pub fn new(shared: Arc<Shared>, id: AppId, user: &Name) -> Self {
        let board = Arc::new(AppBoard {
            record: ArcSwapOption::empty(),
            tray: Tray::default(),
            deadline: NEVER.into(),
            over: false.into(),
            stays: 0.into(),
            replies: 0.into(),
        });
        let (nodes_read, now) = (shared.node_updates.end(), shared.clock.now());
        Self {
            id,
            board,
            submission_memory: shared.submission_memory.charge(user),
            ask_memory: AskMemory::new(shared.ask_memory.charge(user)),
            nodes_read,
            now,
            wall_offset: shared.clock.wall_offset(),
            shared,
            launch: None,
            has_left: false,
        }
    }

    pub fn read_clock(&mut self) {
        self.now = self.shared.clock.now();
    }

    pub fn follow_wall_clock(&mut self, app: &mut App) {
        self.wall_offset = self.shared.clock.wall_offset();
        app.follow_wall_clock(self);
    }

    /// The actor gets the store's answer for all that has been saved so far.
    pub fn ask_for_receipt(&self) {
        let (shared, id) = (self.shared.clone(), self.id);
        if let Some(journal) = &self.shared.journal {
            journal.sync(Box::new(move |outcome| shared.tell_app(id, AppCall::Saved(outcome))));
        }
    }

    /// The application hears each item as of the time when its node sent it.
    pub fn read_news(&mut self, app: &mut App) {
        for (at, news) in self.board.tray.take() {
            self.now = at;
            app.hear(news, self);
        }
    }

    pub fn tell_allocator(&self, command: AppCommand) {
        self.shared.allocator.mailbox.send(Command::App(self.id, command));
    }

    pub fn count_reply(&self) {
        self.board.replies.fetch_add(1, Ordering::SeqCst);
    }

    /// It holds nothing any more.
    pub fn leave(&mut self) {
        self.board.over.store(true, Ordering::Release);
        self.has_left = true;
        self.submission_memory.set(0);
        self.ask_memory.settle(Some(0));
    }

    pub fn post(&mut self, app: &mut App) {
        if let Some(saved) = app.take_unsaved(self) {
            self.shared.save(Change::App(Box::new(saved)));
        }
        let events = app.take_container_events();
        if !events.is_empty() {
            self.shared.save(Change::Containers(self.id, events));
        }
        if let Some(record) = app.take_change() {
            self.post_record(Arc::new(record.clone()));
        }
        self.board.deadline.store(app.deadline(self), Ordering::Relaxed);
        self.board.stays.store(app.stays(), Ordering::Relaxed);
        if let Some(master) = self.launch.take() {
            let (shared, node) = (self.shared.clone(), master.container.node.clone());
            self.shared.once_saved(move || shared.tell_node(&node.id, NodeCall::Launch(master)));
        }
        if std::mem::take(&mut self.has_left) {
            self.shared.retire(self.id, app.stays());
        }
    }

    fn post_record(&self, record: Arc<AppRecord>) {
        let before = self.board.record.swap(Some(record.clone()));
        let standing = |record: &AppRecord| (record.state, record.queue.clone(), record.attempt().id);
        if before.as_deref().map(standing) == Some(standing(&record)) {
            return;
        }
        self.shared.tallies.lock().replace(before.as_deref(), &record);
        tracing::info!(
            attempt = %record.attempt().id, state = %record.state, queue = ?record.queue, user = ?record.user(),
            "application changed"
        );
        self.shared.announce(Event::App(record));
    }
}

impl AppWorld for Links {
    fn now(&self) -> Millis {
        self.now
    }

    fn wall_offset(&self) -> i64 {
        self.wall_offset
    }

    fn has_store(&self) -> bool {
        self.shared.journal.is_some()
    }

    fn settings(&self) -> &LifeSettings {
        &self.shared.settings
    }

    fn lapsed(&self) -> Millis {
        self.shared.attention.lapsed()
    }

    fn view(&self) -> Arc<SchedulerView> {
        self.shared.allocator.view.load_full()
    }

    fn updated_nodes(&mut self) -> Vec<Arc<NodeRecord>> {
        let (mut updates, _) = self.shared.node_updates.read_on(&mut self.nodes_read);
        // Only the latest word on each node.
        updates.reverse();
        updates.sort_by(|a, b| a.id.cmp(&b.id));
        updates.dedup_by(|a, b| a.id == b.id);
        updates
    }

    fn emit(&mut self, effect: AppEffect) {
        match effect {
            AppEffect::StartAttempt { attempt, avoid } => {
                self.tell_allocator(AppCommand::StartAttempt { attempt, avoid })
            }
            AppEffect::EndAttempt { attempt, keep } => {
                self.ask_memory.settle(Some(0));
                self.tell_allocator(AppCommand::EndAttempt { attempt, keep })
            }
            AppEffect::Expires(at) => self.tell_allocator(AppCommand::Expires(at)),
            AppEffect::Leave => {
                self.tell_allocator(AppCommand::Remove);
                self.leave();
            }
            AppEffect::Free(container) => {
                self.tell_allocator(AppCommand::Free { containers: vec![container], cause: Cause::Released })
            }
            AppEffect::HandBack(container) => {
                self.shared.allocator.mailbox.send(Command::HandBack(vec![container]))
            }
            AppEffect::Launch(master) => self.launch = Some(master),
            AppEffect::ExpireUnlessLaunched(container) => {
                self.shared.tell_node(&container.node.id, NodeCall::ExpireUnlessLaunched(container.id));
            }
            AppEffect::Preempted(container) => {
                if let Some(record) = &*self.board.record.load() {
                    self.shared.announce(Event::Preempted {
                        at: self.wall(),
                        container,
                        queue: record.queue.clone(),
                    });
                }
            }
        }
    }
}
