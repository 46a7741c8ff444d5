//! One run: set up, load, let the figures come to rest, compare them, and clean up.

use std::future::Future;
use std::mem::take;
use std::rc::Rc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use indicatif::{ProgressBar, ProgressStyle};
use rustc_hash::FxHashMap;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use crate::checker::QueueCounts;
use crate::cluster::{Phase, SimulatedCluster, host_of};
use crate::crosscheck::{self, Agreement};
use crate::http::{Counters, Rest};
use crate::master::{Role, SimulatedAm};
use crate::options::{Transport, Workload};
use crate::protocol::{AmClient, Protocol};
use crate::report::Report;
use crate::runtime::on_this_thread;
use crate::stats::{QueueStats, Window};
use crate::timing::{CallSchedule, with_timeout};
use crate::{Error, Options, churn, http, node, process_usage, rpc};

/// A server answers submissions in batches, so few at once are slow. Hadoop's listen queue holds 256.
const REGISTRATIONS_AT_ONCE: usize = 250;
const POLL: Duration = Duration::from_millis(100);
/// How long the server may make no headway, and its figures take to agree, beyond a few calls.
const STALL_TIMEOUT: Duration = Duration::from_secs(30);

/// Tasks that stop together.
struct TaskGroup {
    tasks: JoinSet<()>,
    stop: watch::Sender<bool>,
}

impl TaskGroup {
    fn new() -> Self {
        Self { tasks: JoinSet::new(), stop: watch::Sender::new(false) }
    }

    async fn shut_down(self) {
        self.stop.send_replace(true);
        self.tasks.join_all().await;
    }
}

struct Run<P> {
    protocol: P,
    rest: Rest,
    cluster: Rc<SimulatedCluster>,
    nodes: TaskGroup,
    masters: TaskGroup,
    progress: ProgressBar,
}

/// Runs the whole test on the calling thread, which leaves the other cores to the server.
pub fn run(options: &Options) -> Result<Report, Error> {
    options.check()?;
    let clients: Vec<_> = options.servers_at(None)?.into_iter().map(http::Client::new).collect();
    let client = clients[0].clone();
    let rest = http::Rest::new(clients);
    match options.protocol {
        Transport::Http => on_this_thread(drive(http::JsonApi::new(client), rest, options)),
        Transport::Rpc => on_this_thread(drive(rpc::HadoopRpc::new(options)?, rest, options)),
    }
}

async fn drive(protocol: impl Protocol, rest: Rest, options: &Options) -> Result<Report, Error> {
    let progress = if options.json { ProgressBar::hidden() } else { ProgressBar::new(0) };
    let style = ProgressStyle::with_template("{prefix:12} {bar:30} {percent:>3}% {msg}");
    progress.set_style(style.expect("the template is valid"));
    let cluster = Rc::new(SimulatedCluster::new(options));
    let mut run = Run {
        protocol,
        rest,
        cluster: cluster.clone(),
        nodes: TaskGroup::new(),
        masters: TaskGroup::new(),
        progress,
    };
    let outcome = tokio::select! {
        outcome = run.test() => outcome,
        Ok(()) = tokio::signal::ctrl_c() => Err(Error::Interrupted),
    };
    if !options.abandons_server {
        run.show_step("Cleaning up", 0);
        run.masters.shut_down().await;
        run.nodes.shut_down().await;
    }
    run.progress.finish_and_clear();
    let report = outcome?;
    cluster.failure.take().map_or(Ok(report), Err)
}

impl<P: Protocol> Run<P> {
    async fn test(&mut self) -> Result<Report, Error> {
        let options = &self.cluster.options.clone();
        let (leaves, before) = with_timeout("reading the server's state", self.read_initial_state()).await?;
        self.add_nodes().await?;
        let hogged = self.add_apps(&leaves).await?;
        self.fill(hogged).await?;
        self.measure().await?;
        let agreement = self.settle(before.as_ref()).await?;
        let faults = self.cluster.checker.borrow().faults(host_of);
        let epochs = self.cluster.checker.borrow().epochs.all().to_vec();
        Ok(Report::new(options, &self.cluster.stats.borrow(), epochs, faults, agreement))
    }

    fn show_step(&self, name: &'static str, steps: u64) {
        self.progress.set_prefix(name);
        self.progress.set_message("");
        self.progress.set_length(steps);
        self.progress.set_position(0);
    }

    /// The queues to use, and the server's counters before the test.
    async fn read_initial_state(&self) -> Result<(Vec<String>, Option<Counters>), Error> {
        self.rest.find_leader(self.cluster.options.patience).await;
        self.rest.require_idle().await?;
        let queues = self.rest.queues().await?;
        let open = queues.into_iter().filter(|queue| queue.takes_apps).map(|queue| queue.path).collect();
        Ok((choose_queues(&self.cluster.options, open)?, self.rest.counters().await?))
    }

    /// Registers `count` things, a few at a time, and gives each to `start`. After an error those already
    /// on their way are still started, so that they are cleaned up.
    async fn register<T, F: Future<Output = Result<T, Error>>>(
        (cluster, progress): (&SimulatedCluster, &ProgressBar),
        count: u32,
        register: impl Fn(usize) -> F,
        mut start: impl FnMut(usize, T),
    ) -> Result<(), Error> {
        let numbers = (0..count as usize).take_while(|_| cluster.failure.borrow().is_none());
        let register = &register;
        let calls = numbers
            .map(|number| async move { (number, with_timeout("registering", register(number)).await) });
        let mut answers = stream::iter(calls).buffered(REGISTRATIONS_AT_ONCE);
        while let Some((number, answer)) = answers.next().await {
            cluster.record_failure(answer.map(|registered| start(number, registered)));
            progress.inc(1);
        }
        cluster.failure.take().map_or(Ok(()), Err)
    }

    async fn add_nodes(&mut self) -> Result<(), Error> {
        let (cluster, options) = (&self.cluster, &self.cluster.options);
        self.show_step("Nodes", options.nodes.into());
        let protocol = &self.protocol;
        let register = |node| async move { protocol.register_node(&cluster.node_spec(node)).await };
        let start = |node, client| {
            let schedule = CallSchedule::new(
                options.time_between_heartbeats(),
                (node, options.nodes),
                self.nodes.stop.subscribe(),
            );
            let cluster = cluster.clone();
            self.nodes.tasks.spawn_local(async move { node::run(&cluster, node, client, schedule).await });
        };
        Self::register((cluster, &self.progress), options.nodes, register, start).await?;
        // Hadoop answers a registration long before its scheduler has the node.
        let all_mb = i64::from(options.nodes) * i64::from(options.node_mb);
        let taken_in = async || with_timeout("counting the nodes", self.rest.total_mb()).await;
        match self.wait_for("Joining", all_mb, taken_in).await? {
            None => Ok(()),
            Some(mb) => {
                Err(Error::Usage(format!("the scheduler took in only {mb} of the nodes' {all_mb} MB")))
            }
        }
    }

    /// Returns the number of containers that the hog will hold.
    async fn add_apps(&mut self, leaves: &[String]) -> Result<u32, Error> {
        let (cluster, options) = (&self.cluster, &self.cluster.options);
        self.show_step("Applications", options.apps.into());
        let (hogs, each) = hogs(options, leaves.len());
        let (protocol, rest) = (&self.protocol, &self.rest);
        let register = |number: usize| async move {
            let client = protocol.start_app(&format!("user{number}"), &leaves[number % leaves.len()]).await?;
            // Placement rules may have put it elsewhere.
            Ok((rest.queue_of(client.app()).await?, client))
        };
        let mut queue_indexes = FxHashMap::default();
        let start = |number: usize, (path, client): (String, P::AmClient)| {
            let queue = *queue_indexes.entry(path).or_insert_with_key(|path| add_queue(cluster, path));
            cluster.stats.borrow_mut().queues[queue].apps += 1;
            let role =
                if hogs > 0 && number.is_multiple_of(leaves.len()) { Role::Hog(each) } else { Role::Worker };
            let schedule = CallSchedule::new(
                options.allocate_interval,
                (number, options.apps),
                self.masters.stop.subscribe(),
            );
            let cluster = cluster.clone();
            self.masters.tasks.spawn_local(async move {
                SimulatedAm::new(&cluster, number, queue, role).run(client, schedule).await
            });
        };
        Self::register((cluster, &self.progress), options.apps, register, start).await?;
        Ok(hogs.saturating_mul(each))
    }

    async fn pause(&self) -> Result<(), Error> {
        sleep(POLL).await;
        self.cluster.failure.take().map_or(Ok(()), Err)
    }

    /// The time in which a change goes from a master to a node and back.
    fn round_trip(&self) -> Duration {
        self.cluster.options.time_between_heartbeats() + 2 * self.cluster.options.allocate_interval
    }

    /// Waits for a figure to reach `target`. If it stops rising first, returns where it stopped.
    async fn wait_for(
        &self,
        show_step: &'static str,
        target: i64,
        figure: impl AsyncFn() -> Result<i64, Error>,
    ) -> Result<Option<i64>, Error> {
        self.show_step(show_step, target as u64);
        let (mut most, mut last_gain) = (0, Instant::now());
        loop {
            match figure().await? {
                now if now >= target => return Ok(None),
                now if now > most => (most, last_gain) = (now, Instant::now()),
                _ if last_gain.elapsed() > STALL_TIMEOUT + self.round_trip() => return Ok(Some(most)),
                _ => {}
            }
            self.progress.set_position(most as u64);
            self.pause().await?;
        }
    }

    /// Brings the cluster to where the workload begins.
    async fn fill(&self, hogged: u32) -> Result<(), Error> {
        let (cluster, options) = (&self.cluster, &self.cluster.options);
        let (target, advice) = match options.workload {
            Workload::Steady | Workload::Idle => return Ok(()),
            Workload::Starved => {
                (hogged as usize, "lower --hog-percent, or raise the queue's maximum and user limit")
            }
            Workload::Churn | Workload::Plain => {
                cluster.phase.set(Phase::WarmUp);
                let threshold =
                    churn::fill_threshold(options.nodes as usize, options.containers_per_node() as usize);
                (threshold, "this workload needs applications and queues that can fill 80% of the cluster")
            }
        };
        let received = async || Ok(cluster.checker.borrow().queues.iter().map(|queue| queue.received).sum());
        if let Some(held) = self.wait_for("Filling", target as i64, received).await? {
            let who = if hogged > 0 { "the first queue" } else { "the applications" };
            return Err(Error::Usage(format!("{who} got only {held} of {target} containers: {advice}")));
        }
        if hogged == 0 {
            cluster.stats.borrow_mut().filled_resident_mib =
                self.read_server_usage()?.map(|it| it.resident_mib);
        }
        Ok(())
    }

    fn read_server_usage(&self) -> Result<Option<process_usage::ProcessUsage>, Error> {
        self.cluster.options.server_pid.map(process_usage::read).transpose()
    }

    async fn measure(&self) -> Result<(), Error> {
        let (cluster, options) = (&self.cluster, &self.cluster.options);
        let steps = if options.workload == Workload::Plain { &options.finish[..] } else { &[0] };
        let time = options.duration / options.windows / steps.len() as u32;
        for (step, &finishing) in steps.iter().enumerate() {
            cluster.finishing.set(finishing);
            let warm_up = if step == 0 { options.warm_up } else { self.round_trip() };
            self.load(Phase::WarmUp, "Warming up", warm_up).await?;
            for _ in 0..options.windows {
                self.measure_window(time).await?;
            }
        }
        cluster.stats.borrow_mut().resident_mib = self.read_server_usage()?.map(|it| it.resident_mib);
        Ok(())
    }

    async fn measure_window(&self, time: Duration) -> Result<(), Error> {
        // Only a server that is being metered need answer REST just now.
        let backlog = async || match self.cluster.options.server_pid {
            Some(_) => with_timeout("reading the server's backlog", self.rest.backlog()).await,
            None => Ok(0),
        };
        let backlog_before = backlog().await?;
        let (before, received_before) = (self.read_server_usage()?, self.cluster.stats.borrow().received());
        let began = Instant::now();
        self.load(Phase::Measure, "Measuring", time).await?;
        let backlog_growth = backlog().await? - backlog_before;
        self.cluster.phase.set(Phase::WarmUp);
        let used = self.read_server_usage()?.zip(before);
        let stats = &mut *self.cluster.stats.borrow_mut();
        let received = stats.received() - received_before;
        stats.windows.push(Window {
            time: began.elapsed(),
            heartbeats: take(&mut stats.heartbeats),
            allocates: take(&mut stats.allocates),
            waits: take(&mut stats.waits),
            received,
            backlog_growth,
            cpu_seconds: used.map(|(after, before)| after.cpu_seconds - before.cpu_seconds),
        });
        Ok(())
    }

    async fn load(&self, phase: Phase, name: &'static str, duration: Duration) -> Result<(), Error> {
        self.show_step(name, duration.as_millis() as u64);
        self.cluster.phase.set(phase);
        let (began, received_before) = (Instant::now(), self.cluster.stats.borrow().received());
        while began.elapsed() < duration {
            self.pause().await?;
            self.progress.set_position(began.elapsed().as_millis() as u64);
            if phase == Phase::Measure {
                let (stats, seconds) = (self.cluster.stats.borrow(), began.elapsed().as_secs_f64());
                let beats = stats.heartbeats.count() as f64 / seconds;
                let grants = (stats.received() - received_before) as f64 / seconds;
                self.progress.set_message(format!("{beats:.0} heartbeats/s, {grants:.0} allocations/s"));
            }
        }
        Ok(())
    }

    /// Compares until the figures agree, or have had time enough to.
    async fn settle(&self, before: Option<&Counters>) -> Result<Agreement, Error> {
        self.load(Phase::Settle, "Settling", self.round_trip()).await?;
        let deadline = Instant::now() + STALL_TIMEOUT;
        loop {
            let agreement = with_timeout(
                "reading the server's figures",
                crosscheck::compare(&self.rest, &self.cluster, before),
            )
            .await?;
            let is_quiet = self.cluster.checker.borrow().is_every_end_reported();
            if agreement.holds() && is_quiet || Instant::now() > deadline {
                return Ok(agreement);
            }
            self.load(Phase::Settle, "Settling", 5 * POLL).await?;
        }
    }
}

fn choose_queues(options: &Options, mut open: Vec<String>) -> Result<Vec<String>, Error> {
    if let Some(unknown) = options.queue.iter().find(|path| !open.contains(path)) {
        let example = open.first().map(|path| format!(", such as {path}")).unwrap_or_default();
        return Err(Error::Usage(format!(
            "--queue {unknown}: give the full path of a running leaf queue{example}"
        )));
    }
    if !options.queue.is_empty() {
        open.clone_from(&options.queue);
    }
    let wanted = options.queues.as_ref().map_or(open.len().max(1), |tree| tree.leaves());
    if wanted > open.len() {
        return Err(Error::Usage(format!(
            "the server has {} running leaf queues and the test needs {wanted}: see --queues and --write-config",
            open.len()
        )));
    }
    open.truncate(wanted);
    if options.workload == Workload::Starved && wanted.min(options.apps as usize) < 2 {
        return Err(Error::Usage("--workload starved needs two queues, with an application in each".into()));
    }
    Ok(open)
}

/// The number of applications that hog, and the containers that each holds.
fn hogs(options: &Options, leaves: usize) -> (u32, u32) {
    if options.workload != Workload::Starved {
        return (0, 0);
    }
    let per_node = options.containers_per_node();
    let containers = u64::from(per_node) * u64::from(options.nodes) * u64::from(options.hog_percent) / 100;
    let apps = options.apps.div_ceil(leaves as u32);
    (apps, u32::try_from(containers / u64::from(apps)).unwrap_or(u32::MAX))
}

/// Returns the queue's index in the checker and the statistics.
fn add_queue(cluster: &SimulatedCluster, path: &str) -> usize {
    cluster.checker.borrow_mut().queues.push(QueueCounts::default());
    let queues = &mut cluster.stats.borrow_mut().queues;
    queues.push(QueueStats::new(path.into()));
    queues.len() - 1
}
