//! What the handle and the node and app actors share: settings, and where to find each other.

use std::collections::VecDeque;
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU32, AtomicU64, Ordering};

use actix::ArbiterHandle;
use arc_swap::ArcSwap;
use dashmap::DashMap;
use heddle_policy::lifecycle::LifeSettings;
use heddle_policy::lifecycle::app::{News, RollBudget};
use heddle_policy::lifecycle::hosts::HostLists;
use heddle_policy::lifecycle::labels::Labels;
use heddle_policy::lifecycle::node::{LaunchOrder, NodeRecord};
use heddle_policy::{AppId, Millis, NodeId};
use parking_lot::{Mutex, RwLock};
use rustc_hash::FxBuildHasher;
use tokio::sync::{broadcast, mpsc};

use super::Event;
use super::attention::Attention;
use super::feed::Feed;
use super::memory::MemoryLimit;
use super::recovery::Pause;
use super::tally::Tallies;
use crate::allocator::AllocatorHandle;
use crate::app::{AppCall, AppEntry, Wake};
use crate::clock::Clock;
use crate::journal::{Change, Journal};
use crate::mail::Backlogs;
use crate::node::{NodeCall, NodeEntry};
use crate::preemption::PreemptionHandle;

pub struct Shared {
    pub clock: Clock,
    pub started: Millis,
    pub timestamp: u64,
    pub epoch: u32,
    /// `None` if nothing is stored.
    pub journal: Option<Arc<dyn Journal>>,
    pub pause: Pause,
    pub attention: Attention,
    pub settings: LifeSettings,
    pub backlogs: Backlogs,
    pub allocator: AllocatorHandle,
    pub preemption: PreemptionHandle,
    pub shards: Vec<Shard>,
    /// The allocator's and the preemption actor's threads, and the shards', unless they are the caller's.
    pub own_threads: Vec<ArbiterHandle>,
    pub last_app_number: AtomicU32,
    pub last_generation: AtomicU64,
    pub next_sweep: AtomicU64,
    pub wall_offset_at_tick: AtomicI64,
    pub writes_await_snapshot: AtomicBool,
    /// Copied from the configuration, so that a heartbeat need not load a snapshot.
    pub heartbeat_interval: AtomicU64,
    pub submission_memory: Arc<MemoryLimit>,
    pub ask_memory: Arc<MemoryLimit>,
    /// Held from the check of an administrator's change until it is stored and applied.
    pub admin_turn: Arc<tokio::sync::Mutex<()>>,
    pub hosts: ArcSwap<HostLists>,
    pub labels: RwLock<Arc<Labels>>,
    /// Nodes that changed state, for AMs.
    pub node_updates: Feed<Arc<NodeRecord>>,
    /// Applications that have given up everything, for nodes.
    pub apps_over: Feed<AppId>,
    /// Applications that have not been woken for the news in their trays.
    pub unread_news: Mutex<Vec<AppId>>,
    pub tallies: Mutex<Tallies>,
    /// Oldest first.
    pub ended_apps: Mutex<VecDeque<AppId>>,
    pub rolls: Mutex<RollBudget>,
    pub events: broadcast::Sender<Event>,
    pub launch_orders: mpsc::UnboundedSender<LaunchOrder>,
    pub launch_reader: Mutex<Option<mpsc::UnboundedReceiver<LaunchOrder>>>,
    pub heartbeat_seconds: metrics::Histogram,
    pub allocate_seconds: metrics::Histogram,
}

/// One thread, and the actors on it. An actor ends when its entry is removed.
pub struct Shard {
    pub arbiter: ArbiterHandle,
    pub nodes: DashMap<NodeId, NodeEntry, FxBuildHasher>,
    pub apps: DashMap<AppId, AppEntry, FxBuildHasher>,
}

impl Shared {
    pub fn shard_index(&self, id: &impl Hash) -> usize {
        // The maps inside a shard use the lowest and highest bits of the same hash.
        (FxBuildHasher.hash_one(id) >> 24) as usize % self.shards.len()
    }

    pub fn shard(&self, id: &impl Hash) -> &Shard {
        &self.shards[self.shard_index(id)]
    }

    /// The call is dropped if the node is unknown.
    pub fn tell_node(&self, id: &NodeId, call: NodeCall) {
        if let Some(node) = self.shard(id).nodes.get(id) {
            node.mailbox.send(call);
        }
    }

    /// The call is dropped if the app is unknown.
    pub fn tell_app(&self, id: AppId, call: AppCall) {
        if let Some(app) = self.shard(&id).apps.get(&id) {
            app.mailbox.send(call);
        }
    }

    /// The news is dropped if the app is unknown.
    pub fn post_news(&self, at: Millis, news: News) {
        let id = news.app();
        let Some(app) = self.shard(&id).apps.get(&id) else { return };
        match app.board.tray.put(at, news) {
            Wake::Now => app.mailbox.send(AppCall::News),
            Wake::Soon => self.unread_news.lock().push(id),
            Wake::AlreadyDue => {}
        }
    }

    /// Wakes the applications that have news waiting, and says whether there were any.
    pub fn deliver_news(&self) -> bool {
        let mut due = std::mem::take(&mut *self.unread_news.lock());
        due.sort_unstable();
        due.dedup();
        due.iter().for_each(|&app| self.tell_app(app, AppCall::News));
        !due.is_empty()
    }

    pub fn save(&self, change: Change) {
        if let Some(journal) = &self.journal {
            journal.write(change);
        }
    }

    pub fn once_saved(&self, then: impl FnOnce() + Send + 'static) {
        match &self.journal {
            Some(journal) => journal.once_saved(Box::new(then)),
            None => then(),
        }
    }

    pub fn announce(&self, event: Event) {
        // Nobody need be listening.
        let _ = self.events.send(event);
    }

    pub fn heartbeat_interval(&self) -> u64 {
        self.heartbeat_interval.load(Ordering::Relaxed)
    }

    /// Keeps the record of an app that has ended, and forgets the oldest beyond the cap.
    pub fn retire(&self, app: AppId, stays: usize) {
        self.apps_over.push(app);
        for oldest in self.rolls.lock().add(app, stays, self.settings.max_completed_apps) {
            self.tell_app(oldest, AppCall::TrimRoll(0));
        }
        let mut ended = self.ended_apps.lock();
        ended.push_back(app);
        let excess = ended.len().saturating_sub(self.settings.max_completed_apps);
        for oldest in ended.drain(..excess) {
            self.shard(&oldest).apps.remove(&oldest);
            self.save(Change::ForgetApp(oldest));
        }
    }
}
