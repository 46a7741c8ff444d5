//! Replays a workload through the real actors, on one thread and a virtual clock.
//!
//! The replay stands in for the nodes, the clients and the ApplicationMasters. It moves from one moment that
//! matters to the next, and sends no heartbeat or call that could change nothing.

mod clients;
mod fleet;
mod masters;
mod pace;
mod tally;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use fleet::Fleet;
use heddle_actors::cluster::{CallResult, Cluster, ClusterSetup, ErrorKind, LifecycleSettings, NEVER};
use heddle_actors::event_stream::{EventStream, MAX_UNREAD, SchedulerEvent};
use heddle_conf::Loaded;
use heddle_policy::acl::Acl;
use heddle_policy::config::{SchedulerConfig, SchedulerKind};
use heddle_policy::{AppId, ContainerId, Millis, Name};
use indicatif::ProgressBar;
use masters::Master;
use pace::{Chore, Pace};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use tally::Tally;
pub use tally::{Figures, Outcome, Sample};

use crate::workload::{Machine, Workload};

/// A cluster in which nothing has been granted or has ended for this long is left alone until something does.
const STALLED: Millis = 3_600_000;

/// One configuration on one cluster.
pub struct Setting {
    pub name: String,
    pub loaded: Loaded,
    pub nodes: Vec<Machine>,
    /// Queues of the workload that go by another name here.
    pub renamed: BTreeMap<Name, Name>,
}

/// What falls due at the same time happens in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Due {
    /// At this node's heartbeat.
    End(usize, ContainerId),
    Submit(usize),
    Call(AppId),
}

struct Replay<'a> {
    workload: &'a Workload,
    setting: &'a Setting,
    cluster: Cluster,
    event_stream: Arc<EventStream>,
    fleet: Fleet,
    masters: FxHashMap<AppId, Master<'a>>,
    agenda: BinaryHeap<Reverse<(Millis, Due)>>,
    pace: Pace,
    tally: Tally,
    progress: &'a ProgressBar,
    /// The containers that have been asked for and not granted, AMs included.
    wanted: usize,
    last_change: Millis,
}

/// One outcome for each setting. As many run at once as there are cores.
pub fn replay(
    workload: &Workload,
    settings: &[Setting],
    progress: &ProgressBar,
) -> Result<Vec<Outcome>, String> {
    let (next, outcomes) = (AtomicUsize::new(0), Mutex::new(BTreeMap::new()));
    let work = || {
        while let at = next.fetch_add(1, Ordering::Relaxed)
            && let Some(setting) = settings.get(at)
        {
            let run = async { Replay::start(workload, setting, progress).await?.run().await };
            let outcome = crate::offline_system().block_on(run);
            outcomes.lock().insert(at, outcome.map_err(|why| format!("{}: {why}", setting.name)));
        }
    };
    let threads = thread::available_parallelism().map_or(1, usize::from).min(settings.len());
    thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
    outcomes.into_inner().into_values().collect()
}

/// The jobs were let in once, and their users' groups may be unknown.
fn open_to_all(config: &SchedulerConfig) -> SchedulerConfig {
    let mut config = SchedulerConfig { acls_enabled: false, ..config.clone() };
    if let SchedulerKind::Fair(fair) = &mut config.kind {
        fair.root.submit_acl = Acl::everybody();
    }
    config
}

impl<'a> Replay<'a> {
    async fn start(
        workload: &'a Workload,
        setting: &'a Setting,
        progress: &'a ProgressBar,
    ) -> CallResult<Self> {
        let config = Arc::new(open_to_all(&setting.loaded.scheduler));
        let life = setting.loaded.server.life.clone().without_expiry();
        let settings = LifecycleSettings { max_completed_apps: 1, nodes_label_themselves: true, ..life };
        let cluster =
            Cluster::start(ClusterSetup { settings, ..ClusterSetup::simulated(config.clone()) }).await?;
        // The tap tells of each AM's container.
        drop(cluster.take_launch_orders());
        let event_stream = cluster.event_stream().await?;
        let fleet = Fleet::register(&cluster, &setting.nodes, &workload.labels).await?;
        let span = workload.jobs.last().map_or(0, |job| job.submitted);
        let mut replay = Self {
            workload,
            setting,
            pace: Pace::new(&config, span, setting.nodes.len()),
            tally: Tally::default(),
            agenda: [Reverse((0, Due::Submit(0)))].into(),
            masters: FxHashMap::default(),
            cluster,
            event_stream,
            fleet,
            progress,
            wanted: 0,
            last_change: 0,
        };
        replay.cluster.advance(0).await;
        replay.cluster.fresh_view().await?;
        replay.cluster.skip_snapshots_after_writes();
        replay.listen().await?;
        Ok(replay)
    }

    async fn run(mut self) -> CallResult<Outcome> {
        loop {
            let now = self.cluster.now();
            let is_stalled = now > self.last_change + STALLED;
            let event = self.agenda.peek().map_or(NEVER, |Reverse((at, _))| *at);
            let tick = if self.masters.is_empty() || is_stalled { NEVER } else { self.pace.next_tick(now) };
            let until = event.min(tick);
            if until == NEVER {
                return self.finish().await;
            }
            let is_wanted = self.wanted > 0 && !is_stalled;
            let beat = is_wanted
                .then(|| self.fleet.next_beat(&self.cluster, now..until, self.pace.longest_rest(now)))
                .flatten();
            self.cluster.clock().advance(beat.map_or(until, |(at, _)| at) - now);
            if let Some((_, node)) = beat {
                self.beat(node).await?;
            } else if tick <= event {
                self.tick().await?;
            } else if let Some(Reverse((_, due))) = self.agenda.pop() {
                self.obey(due).await?;
            }
        }
    }

    async fn obey(&mut self, due: Due) -> CallResult<()> {
        match due {
            Due::Submit(job) => {
                let next = self.workload.jobs.get(job + 1);
                self.agenda.extend(next.map(|next| Reverse((next.submitted, Due::Submit(job + 1)))));
                self.submit(job).await
            }
            Due::Call(app) => self.call(app).await,
            Due::End(node, container) => {
                self.end(node, container);
                let now = self.cluster.now();
                match self.agenda.peek() {
                    Some(&Reverse((at, Due::End(next, _)))) if (at, next) == (now, node) => Ok(()),
                    _ => self.beat(node).await,
                }
            }
        }
    }

    async fn beat(&mut self, node: usize) -> CallResult<()> {
        self.fleet.beat(&self.cluster, node, self.pace.longest_rest(self.cluster.now())).await?;
        self.listen().await
    }

    async fn tick(&mut self) -> CallResult<()> {
        let now = self.cluster.now();
        let chore = self.pace.tick(now);
        match chore {
            Chore::Demand => self.cluster.refresh_demand(),
            Chore::Update | Chore::Sample => self.cluster.advance(0).await,
        }
        self.pace.is_preempting = !self.cluster.preemptions().read().warnings.is_empty();
        let has_waits = chore == Chore::Sample && self.tally.sample(now, self.wanted);
        let view = self.cluster.view();
        // The time below guarantee is counted at each snapshot.
        if has_waits && view.at < now && !matches!(view.config.kind, SchedulerKind::Fifo(_)) {
            self.cluster.fresh_view().await?;
        }
        self.listen().await
    }

    /// Lets the actors finish, and follows what they did.
    async fn listen(&mut self) -> CallResult<()> {
        self.cluster.backlogs().drained().await;
        let overrun =
            || ErrorKind::Invalid.because(format!("Over {MAX_UNREAD} things happened in one moment."));
        for (now, event) in self.event_stream.take().ok_or_else(overrun)? {
            self.fleet.note(&event);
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
            self.tally.note(format!("left waiting for ever, for the reason {why}"), master.job);
        }
        let mut outcome = self.tally.outcome(self.setting, &view, self.last_change);
        outcome.notes.extend(self.pace.note(self.last_change));
        Ok(outcome)
    }
}
