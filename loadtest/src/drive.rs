//! One run: set up, load, let the figures come to rest, compare them, and clean up.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use indicatif::{ProgressBar, ProgressStyle};
use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, sleep};

use crate::applications::{Connections, User, choose_queues, hogs};
use crate::cluster::{Phase, SimulatedCluster, host_of};
use crate::crosscheck::{self, Agreement};
use crate::http::{Counters, Rest};
use crate::master::Role;
use crate::measure::Meter;
use crate::options::{Transport, Workload};
use crate::protocol::Protocol;
use crate::report::Report;
use crate::runtime::{Workers, interrupted, on_this_thread};
use crate::timing::{CallSchedule, with_timeout};
use crate::{Error, Options, churn, http, node, own_server, rpc};

/// A server answers submissions in batches, so few at once are slow. Hadoop's listen queue holds 256.
const REGISTRATIONS_AT_ONCE: usize = 250;
const POLL: Duration = Duration::from_millis(100);
/// How long the server may make no headway, and its figures take to agree, beyond a few calls.
const STALL_TIMEOUT: Duration = Duration::from_secs(30);

struct Run<P> {
    workers: Workers<Connections<P>>,
    rest: Rest,
    cluster: Arc<SimulatedCluster>,
    /// Each node and master keeps a receiver until it has left the server.
    stop_nodes: watch::Sender<bool>,
    stop_masters: watch::Sender<bool>,
    progress: ProgressBar,
}

/// Runs the whole test, with `--serve` on a server of its own.
pub fn run(options: &Options) -> Result<Report, Error> {
    options.check()?;
    if options.serve {
        return own_server::with_heddle(options, run);
    }
    let json_api = |options: &Options| Ok(http::JsonApi::new(http::Client::new(options.server()?, None)));
    match options.protocol {
        Transport::Http => on_this_thread(drive(json_api, options)),
        Transport::Rpc => on_this_thread(drive(rpc::HadoopRpc::new, options)),
    }
}

async fn drive<P: Protocol>(
    protocol: fn(&Options) -> Result<P, Error>,
    options: &Options,
) -> Result<Report, Error> {
    let (rest, cluster) = (Rest::new(options)?, Arc::new(SimulatedCluster::new(options)));
    let shared = cluster.clone();
    let connect =
        move || Ok(Connections { protocol: protocol(&shared.options)?, rest: Rest::new(&shared.options)? });
    let workers = Workers::start(options.threads, connect).await?;
    let progress = if options.json { ProgressBar::hidden() } else { ProgressBar::new(0) };
    let style = ProgressStyle::with_template("{prefix:12} {bar:30} {percent:>3}% {msg}");
    progress.set_style(style.expect("the template is valid"));
    let (stop_nodes, stop_masters) = Default::default();
    let run = Run { workers, rest, cluster, stop_nodes, stop_masters, progress };
    let outcome = tokio::select! {
        biased;
        error = interrupted() => Err(error),
        outcome = run.test() => outcome,
    };
    let stop = async |tasks: &watch::Sender<bool>| {
        if !options.abandons_server {
            run.show_step("Cleaning up", 0);
            tasks.send_replace(true);
            tasks.closed().await;
        }
    };
    stop(&run.stop_masters).await;
    let mb_seconds = run.cluster.containers.lock().checker.count_mb_seconds();
    stop(&run.stop_nodes).await;
    run.progress.finish_and_clear();
    let report = Report { mb_seconds, ..outcome? };
    run.cluster.take_failure().map(|()| report)
}

impl<P: Protocol> Run<P> {
    async fn test(&self) -> Result<Report, Error> {
        let (cluster, options) = (&*self.cluster, &self.cluster.options);
        let (leaves, before) = with_timeout("reading the server's state", self.read_initial_state()).await?;
        self.add_nodes().await?;
        let hogged = self.add_apps(&leaves).await?;
        self.fill(hogged).await?;
        let meter =
            Meter { cluster, rest: &self.rest, threads: &self.workers.thread_ids, progress: &self.progress };
        meter.measure(self.round_trip(), before.is_some()).await?;
        let agreement = self.settle(before.as_ref()).await?;
        let checker = &cluster.containers.lock().checker;
        let (faults, epochs) = (checker.faults(host_of), checker.epochs.all().to_vec());
        Ok(Report::new(options, &cluster.stats.lock(), epochs, faults, agreement))
    }

    fn show_step(&self, name: &'static str, steps: u64) {
        crate::measure::show_step(&self.progress, name, steps);
    }

    /// The queues to use, and the server's counters before the test.
    async fn read_initial_state(&self) -> Result<(Vec<String>, Option<Counters>), Error> {
        self.rest.find_leader(self.cluster.options.patience).await;
        self.rest.require_idle().await?;
        let queues = self.rest.queues().await?;
        let open = queues.into_iter().filter(|queue| queue.takes_apps).map(|queue| queue.path).collect();
        Ok((choose_queues(&self.cluster.options, open)?, self.rest.counters().await?))
    }

    /// Starts `count` nodes or users, a few at a time. Each says when it has registered, or records its failure.
    async fn start_each(
        &self,
        step: &'static str,
        count: u32,
        start: impl Fn(usize, oneshot::Sender<()>),
    ) -> Result<(), Error> {
        self.show_step(step, count.into());
        let numbers = (0..count as usize).take_while(|_| !self.cluster.has_failed());
        let registrations = numbers.map(|number| {
            let (registered, registration) = oneshot::channel();
            start(number, registered);
            registration
        });
        let mut answers = stream::iter(registrations).buffered(REGISTRATIONS_AT_ONCE);
        while answers.next().await.is_some() {
            self.progress.inc(1);
        }
        self.cluster.take_failure()
    }

    async fn add_nodes(&self) -> Result<(), Error> {
        let options = &self.cluster.options;
        let start = |node, registered: oneshot::Sender<()>| {
            let (cluster, stop) = (self.cluster.clone(), self.stop_nodes.subscribe());
            self.workers.spawn(node, async move |connections: Rc<Connections<P>>| {
                let (options, spec) = (&cluster.options, cluster.node_spec::<P>(node));
                let client =
                    Box::pin(with_timeout("registering", connections.protocol.register_node(&spec))).await;
                let Some(client) = cluster.record_failure(client) else { return };
                let _ = registered.send(());
                let schedule =
                    CallSchedule::new(options.time_between_heartbeats(), (node, options.nodes), stop.clone());
                node::run(&cluster, node, client, schedule).await;
            });
        };
        self.start_each("Nodes", options.nodes, start).await?;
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
    async fn add_apps(&self, leaves: &[String]) -> Result<u32, Error> {
        let (hogs, each) = hogs(&self.cluster.options, leaves.len());
        let start = |number: usize, started| {
            let role =
                if hogs > 0 && number.is_multiple_of(leaves.len()) { Role::Hog(each) } else { Role::Worker };
            let (cluster, queue) = (self.cluster.clone(), leaves[number % leaves.len()].clone());
            let stop = self.stop_masters.subscribe();
            self.workers.spawn(number, async move |connections| {
                User { cluster, connections, number, queue, role }.run(started, stop).await
            });
        };
        self.start_each("Applications", self.cluster.options.apps, start).await?;
        Ok(hogs.saturating_mul(each))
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
            sleep(POLL).await;
            self.cluster.take_failure()?;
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
            Workload::Churn | Workload::Plain | Workload::Ordinary => {
                cluster.enter(Phase::Fill);
                let threshold =
                    churn::fill_threshold(options.nodes as usize, options.containers_per_node() as usize);
                (
                    threshold,
                    "this workload must fill 80% of the cluster, so raise --apps or --pending, or the queues' limits",
                )
            }
        };
        let received = async || match options.workload {
            // Its containers differ in size.
            Workload::Ordinary => Ok((cluster.percent_full() / 100.0
                * f64::from(options.nodes)
                * f64::from(options.containers_per_node())) as i64),
            _ => Ok(cluster.containers.lock().checker.queues.iter().map(|queue| queue.received).sum()),
        };
        if let Some(held) = self.wait_for("Filling", target as i64, received).await? {
            let who = if hogged > 0 { "the first queue" } else { "the applications" };
            return Err(Error::Usage(format!("{who} got only {held} of {target} containers: {advice}")));
        }
        if hogged == 0 {
            let usage = options.server_pid.map(crate::process_usage::read).transpose()?;
            cluster.stats.lock().filled_resident_mib = usage.map(|it| it.resident_mib);
        }
        Ok(())
    }

    /// Compares until the figures agree, or have had time enough to.
    async fn settle(&self, before: Option<&Counters>) -> Result<Agreement, Error> {
        self.show_step("Settling", 0);
        self.cluster.enter(Phase::Settle);
        sleep(self.round_trip()).await;
        let deadline = Instant::now() + STALL_TIMEOUT;
        loop {
            self.cluster.take_failure()?;
            let comparison = crosscheck::compare(&self.rest, &self.cluster, before);
            let agreement = with_timeout("reading the server's figures", comparison).await?;
            let is_quiet = self.cluster.containers.lock().checker.is_every_end_reported();
            if agreement.holds() && is_quiet || Instant::now() > deadline {
                return Ok(agreement);
            }
            sleep(5 * POLL).await;
        }
    }
}
