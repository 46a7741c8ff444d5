//! The one handle through which every edge reaches the actors.
//!
//! Reads come from snapshots and records, and never queue behind the allocator. A client's or an
//! administrator's write returns once those show it. Nodes and AMs do not wait for a snapshot, and nor does
//! a client once snapshots are large.

mod admin;
mod apps;
mod audit;
mod bounds;
mod nodes;
mod recovery;
mod start;
mod storing;
#[cfg(test)]
mod tests;
mod time;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU32, AtomicU64};

use actix::ArbiterHandle;
use heddle_policy::config::SchedulerConfig;
pub use heddle_policy::lifecycle::app::*;
pub use heddle_policy::lifecycle::exit::{self, Exit};
pub use heddle_policy::lifecycle::hosts::{DecommissionType, HostLists};
pub use heddle_policy::lifecycle::labels::Labels;
pub use heddle_policy::lifecycle::node::*;
pub use heddle_policy::lifecycle::{ByteLimits, CallError, ErrorKind, LifecycleSettings, NEVER};
use heddle_policy::preemption::record::Record;
use heddle_policy::view::SchedulerView;
use heddle_policy::{Millis, Resources};
use parking_lot::{Mutex, RwLock};
pub use start::{ClusterSetup, Threads};
use tokio::sync::{broadcast, mpsc};

use crate::clock::Clock;
pub use crate::context::AppStateCounts;
use crate::context::RmContext;
use crate::event_stream::EventStream;
use crate::mail::Backlogs;
pub use crate::messages::{CallResult, Event};
use crate::messages::{Command, SchedulerCopy, call};

#[derive(Clone)]
pub struct Cluster {
    shared: Arc<RmContext>,
    own: Arc<HandleState>,
}

/// What only the handle uses.
struct HandleState {
    timestamp: u64,
    /// The allocator's and the preemption actor's threads, and the shards', unless they are the caller's.
    threads: Vec<ArbiterHandle>,
    last_app_number: AtomicU32,
    next_sweep: AtomicU64,
    wall_offset_at_tick: AtomicI64,
    writes_await_snapshot: AtomicBool,
    /// Held from the check of an administrator's change until it is stored and applied.
    admin_turn: Arc<tokio::sync::Mutex<()>>,
    launch_reader: Mutex<Option<mpsc::UnboundedReceiver<LaunchOrder>>>,
    heartbeat_seconds: metrics::Histogram,
    allocate_seconds: metrics::Histogram,
}

impl Cluster {
    /// When the cluster started. It is part of every application id.
    pub fn timestamp(&self) -> u64 {
        self.own.timestamp
    }

    pub fn clock(&self) -> &Clock {
        &self.shared.clock
    }

    /// On the steady clock, as are the times in snapshots and containers.
    pub fn now(&self) -> Millis {
        self.shared.clock.now()
    }

    /// On the wall clock, as are the times in the records of applications and nodes.
    pub fn wall(&self) -> Millis {
        self.shared.clock.wall()
    }

    /// Until when a container that is handed out now may be started. Its node goes by the wall clock.
    pub fn launch_deadline(&self) -> Millis {
        self.wall().saturating_add(self.shared.settings.container_expiry)
    }

    pub fn settings(&self) -> &LifecycleSettings {
        &self.shared.settings
    }

    /// The latest snapshot of the scheduler.
    pub fn view(&self) -> Arc<SchedulerView> {
        self.shared.allocator.view.load_full()
    }

    pub fn config(&self) -> Arc<SchedulerConfig> {
        self.shared.allocator.view.load().config.clone()
    }

    /// A snapshot that shows everything the allocator has been told so far. This does wait for it.
    pub async fn fresh_view(&self) -> CallResult<Arc<SchedulerView>> {
        call(|reply| self.shared.allocator.mailbox.send(Command::Publish(reply))).await
    }

    /// A copy of the scheduler as it stands, to try a change on.
    pub async fn copy_scheduler(&self) -> CallResult<SchedulerCopy> {
        call(|reply| self.shared.allocator.mailbox.send(Command::SchedulerCopy(reply))).await
    }

    /// Every ask, grant and end from now on.
    pub async fn event_stream(&self) -> CallResult<Arc<EventStream>> {
        call(|reply| self.shared.allocator.mailbox.send(Command::EventStream(reply))).await
    }

    /// Whether a node with this much free would offer itself at a heartbeat that reports nothing.
    pub fn wants_offer(&self, free: &Resources) -> bool {
        self.shared.allocator.offer_filter.wants(free)
    }

    /// What preemption has done. Hold the lock only while copying out.
    pub fn preemptions(&self) -> &RwLock<Record> {
        &self.shared.preemption.record
    }

    pub fn backlogs(&self) -> &Backlogs {
        &self.shared.backlogs
    }

    /// Events from now on. A reader that falls too far behind is told how many it missed.
    pub fn events(&self) -> broadcast::Receiver<Event> {
        self.shared.events.subscribe()
    }

    /// The threads of node and app actors, on which connections are best served.
    pub fn shards(&self) -> Vec<ArbiterHandle> {
        self.shared.directory.shards().iter().map(|shard| shard.arbiter.clone()).collect()
    }

    /// Returns when no actor has mail or unread events.
    pub async fn settle(&self) {
        while !self.shared.backlogs.is_idle() || self.shared.directory.deliver_events() {
            tokio::task::yield_now().await;
        }
    }
}
