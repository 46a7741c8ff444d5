//! The one handle through which every edge reaches the actors.
//!
//! Reads come from snapshots and records, and never queue behind the allocator. A client's or an
//! administrator's write returns once those show it. Nodes and AMs do not wait for a snapshot.

mod admin;
mod apps;
mod attention;
mod audit;
mod bounds;
mod events;
mod feed;
pub(crate) mod memory;
mod nodes;
mod recovery;
pub(crate) mod shared;
mod start;
mod storing;
mod tally;
mod time;

use std::sync::Arc;

use actix::ArbiterHandle;
pub use events::Event;
use heddle_policy::config::SchedulerConfig;
pub use heddle_policy::lifecycle::app::*;
pub use heddle_policy::lifecycle::exit::{self, Exit};
pub use heddle_policy::lifecycle::hosts::{Departure, HostLists};
pub use heddle_policy::lifecycle::labels::Labels;
pub use heddle_policy::lifecycle::node::*;
pub use heddle_policy::lifecycle::{ByteLimits, CallError, ErrorKind, LifeSettings, NEVER};
use heddle_policy::preemption::record::Record;
use heddle_policy::view::SchedulerView;
use heddle_policy::{Millis, Resources};
use parking_lot::RwLock;
use shared::Shared;
pub use start::{ClusterSetup, Threads};
pub use tally::AppTally;
use tokio::sync::{broadcast, oneshot};

use crate::allocator::Command;
use crate::clock::Clock;
use crate::mail::Backlogs;
use crate::rehearsal::Fork;
use crate::tap::Tap;

pub type CallResult<T> = Result<T, CallError>;
pub(crate) type Reply<T> = oneshot::Sender<CallResult<T>>;

#[derive(Clone)]
pub struct Cluster(Arc<Shared>);

/// Sends a message that carries a reply channel at once, and awaits the reply.
pub(crate) fn call<T, S: FnOnce(oneshot::Sender<T>)>(
    send: S,
) -> impl Future<Output = CallResult<T>> + use<T, S> {
    let (reply, answer) = oneshot::channel();
    send(reply);
    async { answer.await.map_err(|_| ErrorKind::Stopping.because("The scheduler is shutting down.")) }
}

impl Cluster {
    /// When the cluster started. It is part of every application id.
    pub fn timestamp(&self) -> u64 {
        self.0.timestamp
    }

    pub fn clock(&self) -> &Clock {
        &self.0.clock
    }

    /// On the steady clock, as are the times in snapshots and containers.
    pub fn now(&self) -> Millis {
        self.0.clock.now()
    }

    /// On the wall clock, as are the times in the records of applications and nodes.
    pub fn wall(&self) -> Millis {
        self.0.clock.wall()
    }

    /// Until when a container that is handed out now may be started. Its node goes by the wall clock.
    pub fn launch_deadline(&self) -> Millis {
        self.wall().saturating_add(self.0.settings.container_expiry)
    }

    pub fn settings(&self) -> &LifeSettings {
        &self.0.settings
    }

    /// The latest snapshot of the scheduler.
    pub fn view(&self) -> Arc<SchedulerView> {
        self.0.allocator.view.load_full()
    }

    pub fn config(&self) -> Arc<SchedulerConfig> {
        self.0.allocator.view.load().config.clone()
    }

    /// A snapshot that shows everything the allocator has been told so far. This does wait for it.
    pub async fn fresh_view(&self) -> CallResult<Arc<SchedulerView>> {
        call(|reply| self.0.allocator.mailbox.send(Command::Publish(reply))).await
    }

    /// A copy of the scheduler as it stands, to try a change on.
    pub async fn fork(&self) -> CallResult<Fork> {
        call(|reply| self.0.allocator.mailbox.send(Command::Fork(reply))).await
    }

    /// Every ask, grant and end from now on.
    pub async fn tap(&self) -> CallResult<Arc<Tap>> {
        call(|reply| self.0.allocator.mailbox.send(Command::Tap(reply))).await
    }

    /// Whether a node with this much free would offer itself at a heartbeat that reports nothing.
    pub fn wants_offer(&self, free: &Resources) -> bool {
        self.0.allocator.gate.wants(free)
    }

    /// What preemption has done. Hold the lock only while copying out.
    pub fn preemptions(&self) -> &RwLock<Record> {
        &self.0.preemption.record
    }

    pub fn backlogs(&self) -> &Backlogs {
        &self.0.backlogs
    }

    /// Events from now on. A reader that falls too far behind is told how many it missed.
    pub fn events(&self) -> broadcast::Receiver<Event> {
        self.0.events.subscribe()
    }

    /// The threads of node and app actors, on which connections are best served.
    pub fn shards(&self) -> Vec<ArbiterHandle> {
        self.0.shards.iter().map(|shard| shard.arbiter.clone()).collect()
    }

    /// Returns when no actor has mail or news.
    pub async fn settle(&self) {
        while !self.0.backlogs.is_idle() || self.0.deliver_news() {
            tokio::task::yield_now().await;
        }
    }
}
