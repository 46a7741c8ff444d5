//! Starting and stopping the actors.

use std::sync::Arc;

use actix::{Arbiter, ArbiterHandle};
use heddle_policy::config::SchedulerConfig;
use heddle_policy::lifecycle::LifecycleSettings;
use heddle_policy::lifecycle::hosts::HostLists;
use parking_lot::Mutex;
use tokio::sync::{broadcast, mpsc};

use super::time::SWEEP_INTERVAL;
use super::{Cluster, HandleState};
use crate::activity::ActivityQueue;
use crate::allocator::{self, AllocatorSetup};
use crate::clock::Clock;
use crate::context::{
    CompletedApps, Directory, HostListManager, LabelManager, MemoryLimit, PauseMonitor, QueueAppCounts,
    RecoveryWait, RmContext,
};
use crate::journal::Recovery;
use crate::mail::Backlogs;
use crate::messages::{BUFFERED_EVENTS, CallResult, call};
use crate::preemption;
use crate::threads::runtime;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Threads {
    /// Every actor runs on the caller's thread, so that a run can be replayed.
    Caller,
    /// One for the allocator, one for preemption, and this many for nodes and applications.
    Own { shards: usize },
}

pub struct ClusterSetup {
    pub config: Arc<SchedulerConfig>,
    pub settings: LifecycleSettings,
    pub hosts: HostLists,
    /// A manual clock moves with [`Cluster::advance`].
    pub clock: Clock,
    pub threads: Threads,
    /// False sorts and visits everything on every offer. Tests hold the two against each other.
    pub shortcuts: bool,
    /// `None` stores nothing.
    pub recovery: Option<Recovery>,
    /// `None` keeps no history.
    pub activity: Option<Arc<ActivityQueue>>,
}

impl ClusterSetup {
    /// On the caller's thread, with a manual clock at zero.
    pub fn simulated(config: Arc<SchedulerConfig>) -> Self {
        Self {
            config,
            settings: LifecycleSettings::default(),
            hosts: HostLists::default(),
            clock: Clock::manual(0),
            threads: Threads::Caller,
            shortcuts: true,
            recovery: None,
            activity: None,
        }
    }
}

async fn run_on<T: Send + 'static>(
    thread: &ArbiterHandle,
    job: impl FnOnce() -> T + Send + 'static,
) -> CallResult<T> {
    call(|reply| {
        thread.spawn_fn(move || drop(reply.send(job())));
    })
    .await
}

impl Cluster {
    /// Call it inside an actix `System`.
    pub async fn start(setup: ClusterSetup) -> CallResult<Self> {
        let ClusterSetup { config, settings, hosts, clock, threads, shortcuts, recovery, activity } = setup;
        let started = clock.now();
        let knows_every_node = recovery.as_ref().is_none_or(|it| it.knows_every_node);
        let (journal, (epoch, timestamp), (apps, nodes, labels)) = match recovery {
            Some(it) => (Some(it.journal), (it.epoch, it.timestamp), (it.apps, it.nodes, it.labels)),
            None => (None, (0, started), Default::default()),
        };
        let mut own_threads = Vec::new();
        let mut thread = || match threads {
            Threads::Caller => Arbiter::current(),
            Threads::Own { .. } => {
                let thread = Arbiter::with_tokio_rt(runtime).handle();
                own_threads.push(thread.clone());
                thread
            }
        };
        let backlogs = Backlogs::default();
        let heartbeat_interval = config.heartbeat_interval;

        let start = (clock.clone(), backlogs.clone());
        let preemption = run_on(&thread(), move || preemption::start(start.0, &start.1)).await?;
        let start = AllocatorSetup {
            config,
            clock: clock.clone(),
            backlogs: backlogs.clone(),
            epoch,
            preemption: preemption.mailbox.clone(),
            shortcuts,
        };
        let allocator = run_on(&thread(), move || allocator::start(start)).await?;
        let labels = LabelManager::new(labels, allocator.mailbox.clone());
        let shards = if let Threads::Own { shards } = threads { shards.max(1) } else { 1 };
        let mut shard_threads = Vec::new();
        for arbiter in (0..shards).map(|_| thread()) {
            shard_threads.push((arbiter.clone(), run_on(&arbiter, std::thread::current).await?));
        }
        let directory = Directory::new(shard_threads.into_iter());
        let (launch_orders, launch_reader) = mpsc::unbounded_channel();
        let own = HandleState {
            timestamp,
            threads: own_threads,
            last_app_number: 0.into(),
            next_sweep: (clock.now() + SWEEP_INTERVAL).into(),
            wall_offset_at_tick: clock.wall_offset().into(),
            writes_await_snapshot: true.into(),
            admin_turn: Arc::default(),
            launch_reader: Mutex::new(Some(launch_reader)),
            heartbeat_seconds: metrics::histogram!("heddle_heartbeat_duration_seconds"),
            allocate_seconds: metrics::histogram!("heddle_allocate_duration_seconds"),
        };
        let shared = RmContext {
            labels,
            hosts: HostListManager::new(hosts),
            completed_apps: CompletedApps::new(settings.max_completed_apps),
            app_counts: QueueAppCounts::default(),
            recovery: RecoveryWait::new(started),
            pause_monitor: PauseMonitor::new(started),
            submission_memory: MemoryLimit::new(
                settings.submission_bytes,
                "submissions",
                "heddle.submissions",
            ),
            ask_memory: MemoryLimit::new(settings.ask_bytes, "asks and blacklists", "heddle.asks"),
            clock,
            epoch,
            settings,
            journal,
            activity,
            backlogs,
            allocator,
            preemption,
            directory,
            last_generation: 0.into(),
            heartbeat_interval: heartbeat_interval.into(),
            node_updates: Default::default(),
            events: broadcast::Sender::new(BUFFERED_EVENTS),
            launch_orders,
        };
        let cluster = Self { shared: Arc::new(shared), own: Arc::new(own) };
        cluster.recover(apps, nodes, knows_every_node);
        if !cluster.clock().is_manual() {
            for shard in cluster.shared.directory.shards() {
                let cluster = cluster.clone();
                shard.arbiter.spawn_fn(move || cluster.watch_this_thread());
            }
            cluster.shared.directory.shards()[0].arbiter.spawn(cluster.clone().tick_for_ever());
        }
        Ok(cluster)
    }

    /// Stops the cluster's own threads. Later calls fail with [`super::ErrorKind::Stopping`].
    pub fn stop(&self) {
        for thread in &self.own.threads {
            thread.stop();
        }
    }
}
