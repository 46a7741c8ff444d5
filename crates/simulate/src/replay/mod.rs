//! Replays a workload through the real actors, on one thread and a virtual clock.
//!
//! The replay stands in for the nodes, the clients and the ApplicationMasters. It moves from one moment that
//! matters to the next, and sends no heartbeat or call that could change nothing.

mod clients;
mod masters;
mod nodes;
mod stats;
mod ticks;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use heddle_actors::cluster::{
    CallError, CallResult, Cluster, ClusterSetup, ErrorKind, LifecycleSettings, NEVER,
};
use heddle_actors::event_stream::{EventStream, MAX_UNREAD, SchedulerEvent};
use heddle_conf::Loaded;
use heddle_policy::acl::Acl;
use heddle_policy::config::{SchedulerConfig, SchedulerKind};
use heddle_policy::{AppId, ContainerId, Millis, Name};
use indicatif::ProgressBar;
use masters::ReplayAm;
use nodes::SimulatedNodes;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use stats::Stats;
pub use stats::{Figures, Outcome, Sample, Timing};
use ticks::{TickSchedule, TickWork};

use crate::workload::{NodeSpec, Workload};

/// A cluster in which nothing has been granted or has ended for this long is left alone until something does.
const STALLED: Millis = 3_600_000;

/// One configuration on one cluster.
pub struct ReplaySetup {
    pub name: String,
    pub loaded: Loaded,
    pub nodes: Vec<NodeSpec>,
    /// Queues of the workload that go by another name here.
    pub renamed: BTreeMap<Name, Name>,
    /// Whether the outcome has each job's own times.
    pub keeps_timings: bool,
}

/// The replay of this name could not be finished.
#[derive(Debug, thiserror::Error)]
#[error("{name}: {cause}")]
pub struct ReplayError {
    name: String,
    cause: CallError,
}

/// What falls due at the same time happens in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    /// At this node's heartbeat.
    End(usize, ContainerId),
    Submit(usize),
    Call(AppId),
}

struct Replay<'a> {
    workload: &'a Workload,
    setup: &'a ReplaySetup,
    cluster: Cluster,
    event_stream: Arc<EventStream>,
    nodes: SimulatedNodes,
    masters: FxHashMap<AppId, ReplayAm<'a>>,
    events: BinaryHeap<Reverse<(Millis, Event)>>,
    ticks: TickSchedule,
    stats: Stats,
    progress: &'a ProgressBar,
    /// The containers that have been asked for and not granted, AMs included.
    wanted: usize,
    last_change: Millis,
}

/// One outcome for each setup. As many run at once as there are cores.
pub fn replay(
    workload: &Workload,
    setups: &[ReplaySetup],
    progress: &ProgressBar,
) -> Result<Vec<Outcome>, ReplayError> {
    let (next, outcomes) = (AtomicUsize::new(0), Mutex::new(BTreeMap::new()));
    let work = || {
        while let at = next.fetch_add(1, Ordering::Relaxed)
            && let Some(setup) = setups.get(at)
        {
            let run = async { Replay::start(workload, setup, progress).await?.run().await };
            let outcome = crate::offline::offline_system().block_on(run);
            outcomes
                .lock()
                .insert(at, outcome.map_err(|cause| ReplayError { name: setup.name.clone(), cause }));
        }
    };
    let threads = thread::available_parallelism().map_or(1, usize::from).min(setups.len());
    thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
    outcomes.into_inner().into_values().collect()
}

/// The jobs were let in once, and their users' groups may be unknown.
fn without_acls(config: &SchedulerConfig) -> SchedulerConfig {
    let mut config = SchedulerConfig { acls_enabled: false, ..config.clone() };
    if let SchedulerKind::Fair(fair) = &mut config.kind {
        fair.root.submit_acl = Acl::everybody();
    }
    config
}

impl<'a> Replay<'a> {
    async fn start(
        workload: &'a Workload,
        setup: &'a ReplaySetup,
        progress: &'a ProgressBar,
    ) -> CallResult<Self> {
        let config = Arc::new(without_acls(&setup.loaded.scheduler));
        let life = setup.loaded.server.lifecycle.clone().without_expiry();
        let settings = LifecycleSettings { max_completed_apps: 1, nodes_label_themselves: true, ..life };
        let cluster =
            Cluster::start(ClusterSetup { settings, ..ClusterSetup::simulated(config.clone()) }).await?;
        // The event stream reports each AM's container.
        drop(cluster.take_launch_orders());
        let event_stream = cluster.event_stream().await?;
        let nodes = SimulatedNodes::register(&cluster, &setup.nodes, &workload.labels).await?;
        let span = workload.jobs.last().map_or(0, |job| job.submitted);
        let mut replay = Self {
            workload,
            setup,
            ticks: TickSchedule::new(&config, span, setup.nodes.len()),
            stats: Stats::new(if setup.keeps_timings { workload.jobs.len() } else { 0 }),
            events: [Reverse((0, Event::Submit(0)))].into(),
            masters: FxHashMap::default(),
            cluster,
            event_stream,
            nodes,
            progress,
            wanted: 0,
            last_change: 0,
        };
        replay.cluster.advance(0).await;
        replay.cluster.fresh_view().await?;
        replay.cluster.skip_snapshots_after_writes();
        replay.drain_events().await?;
        Ok(replay)
    }

    async fn run(mut self) -> CallResult<Outcome> {
        loop {
            let now = self.cluster.now();
            let is_stalled = now > self.last_change + STALLED;
            let event = self.events.peek().map_or(NEVER, |Reverse((at, _))| *at);
            let tick = if self.masters.is_empty() || is_stalled { NEVER } else { self.ticks.next_tick(now) };
            let until = event.min(tick);
            if until == NEVER {
                return self.finish().await;
            }
            let is_wanted = self.wanted > 0 && !is_stalled;
            let heartbeat = is_wanted
                .then(|| self.nodes.next_heartbeat(&self.cluster, now..until, self.ticks.max_backoff(now)))
                .flatten();
            self.cluster.clock().advance(heartbeat.map_or(until, |(at, _)| at) - now);
            if let Some((_, node)) = heartbeat {
                self.heartbeat(node).await?;
            } else if tick <= event {
                self.tick().await?;
            } else if let Some(Reverse((_, due))) = self.events.pop() {
                self.handle(due).await?;
            }
        }
    }

    async fn handle(&mut self, due: Event) -> CallResult<()> {
        match due {
            Event::Submit(job) => {
                let next = self.workload.jobs.get(job + 1);
                self.events.extend(next.map(|next| Reverse((next.submitted, Event::Submit(job + 1)))));
                self.submit(job).await
            }
            Event::Call(app) => self.call(app).await,
            Event::End(node, container) => {
                self.end(node, container);
                let now = self.cluster.now();
                match self.events.peek() {
                    Some(&Reverse((at, Event::End(next, _)))) if (at, next) == (now, node) => Ok(()),
                    _ => self.heartbeat(node).await,
                }
            }
        }
    }

    async fn heartbeat(&mut self, node: usize) -> CallResult<()> {
        self.nodes.heartbeat(&self.cluster, node, self.ticks.max_backoff(self.cluster.now())).await?;
        self.drain_events().await
    }

    async fn tick(&mut self) -> CallResult<()> {
        let now = self.cluster.now();
        let work = self.ticks.tick(now);
        match work {
            TickWork::Demand => self.cluster.refresh_demand(),
            TickWork::Update | TickWork::Sample => self.cluster.advance(0).await,
        }
        self.ticks.is_preempting = !self.cluster.preemptions().read().warnings.is_empty();
        let has_waits = work == TickWork::Sample && self.stats.sample(now, self.wanted);
        let view = self.cluster.view();
        // The time below guarantee is counted at each snapshot.
        if has_waits && view.at < now && !matches!(view.config.kind, SchedulerKind::Fifo(_)) {
            self.cluster.fresh_view().await?;
        }
        self.drain_events().await
    }

    /// Lets the actors finish, and follows what they did.
    async fn drain_events(&mut self) -> CallResult<()> {
        self.cluster.backlogs().drained().await;
        let overrun =
            || ErrorKind::Invalid.because(format!("Over {MAX_UNREAD} things happened in one moment."));
        for (now, event) in self.event_stream.take().ok_or_else(overrun)? {
            self.nodes.note(&event);
            match event {
                SchedulerEvent::Granted(container) => self.granted(&container, now),
                SchedulerEvent::Freed(container) => self.freed(&container, now),
                SchedulerEvent::AppGone(app) => self.gone(app),
                _ => continue,
            }
            self.last_change = now;
        }
        Ok(())
    }

    async fn finish(mut self) -> CallResult<Outcome> {
        let view = self.cluster.fresh_view().await?;
        let mut stuck: Vec<_> = self.masters.iter().collect();
        stuck.sort_by_key(|(app, _)| **app);
        for (&app, master) in stuck {
            let wait = view.app(app).and_then(|(_, app)| app.waits.first());
            let why = wait.map_or("NONE", |wait| wait.blocked.reason.code());
            self.stats.note(format!("left waiting for ever, for the reason {why}"), master.job);
        }
        let mut outcome = self.stats.outcome(self.setup, &view, self.last_change);
        outcome.notes.extend(self.ticks.note(self.last_change));
        Ok(outcome)
    }
}
