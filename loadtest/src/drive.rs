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

use crate::books::QueueAccount;
use crate::crosscheck::{self, Agreement};
use crate::http::{Counters, Rest};
use crate::master::{Master, Role};
use crate::options::Workload;
use crate::protocol::{MasterLink, Protocol};
use crate::report::Report;
use crate::tally::{QueueTally, Window};
use crate::world::{Phase, Timetable, World, host_of, patiently};
use crate::{Error, Options, meter, node, turnover};

/// A server answers submissions in batches, so few at once are slow. Hadoop's listen queue holds 256.
const REGISTRATIONS_AT_ONCE: usize = 250;
const POLL: Duration = Duration::from_millis(100);
/// How long the server may make no headway, and its figures take to agree, beyond a few calls.
const PATIENCE: Duration = Duration::from_secs(30);

/// Tasks that stop together.
struct Crew {
    tasks: JoinSet<()>,
    stop: watch::Sender<bool>,
}

impl Crew {
    fn new() -> Self {
        Self { tasks: JoinSet::new(), stop: watch::Sender::new(false) }
    }

    async fn dismiss(self) {
        self.stop.send_replace(true);
        self.tasks.join_all().await;
    }
}

struct Run<P> {
    protocol: P,
    rest: Rest,
    world: Rc<World>,
    nodes: Crew,
    masters: Crew,
    progress: ProgressBar,
}

pub async fn drive(protocol: impl Protocol, rest: Rest, options: &Options) -> Result<Report, Error> {
    let progress = if options.json { ProgressBar::hidden() } else { ProgressBar::new(0) };
    let style = ProgressStyle::with_template("{prefix:12} {bar:30} {percent:>3}% {msg}");
    progress.set_style(style.expect("the template is valid"));
    let world = Rc::new(World::new(options));
    let mut run =
        Run { protocol, rest, world: world.clone(), nodes: Crew::new(), masters: Crew::new(), progress };
    let outcome = tokio::select! {
        outcome = run.test() => outcome,
        Ok(()) = tokio::signal::ctrl_c() => Err(Error::Interrupted),
    };
    if !options.abandons_server {
        run.stage("Cleaning up", 0);
        run.masters.dismiss().await;
        run.nodes.dismiss().await;
    }
    run.progress.finish_and_clear();
    let report = outcome?;
    world.failure.take().map_or(Ok(report), Err)
}

impl<P: Protocol> Run<P> {
    async fn test(&mut self) -> Result<Report, Error> {
        let options = &self.world.options.clone();
        let (leaves, before) = patiently("reading the server's state", self.look_around()).await?;
        self.add_nodes().await?;
        let hogged = self.add_apps(&leaves).await?;
        self.fill(hogged).await?;
        self.measure().await?;
        let agreement = self.settle(before.as_ref()).await?;
        let faults = self.world.books.borrow().faults(host_of);
        let epochs = self.world.books.borrow().epochs.all().to_vec();
        Ok(Report::new(options, &self.world.tally.borrow(), epochs, faults, agreement))
    }

    fn stage(&self, name: &'static str, steps: u64) {
        self.progress.set_prefix(name);
        self.progress.set_message("");
        self.progress.set_length(steps);
        self.progress.set_position(0);
    }

    /// The queues to use, and the server's counters before the test.
    async fn look_around(&self) -> Result<(Vec<String>, Option<Counters>), Error> {
        self.rest.find_leader(self.world.options.patience).await;
        self.rest.require_idle().await?;
        let queues = self.rest.queues().await?;
        let open = queues.into_iter().filter(|queue| queue.takes_apps).map(|queue| queue.path).collect();
        Ok((choose_queues(&self.world.options, open)?, self.rest.counters().await?))
    }

    /// Registers `count` things, a few at a time, and gives each to `start`. After an error those already
    /// on their way are still started, so that they are cleaned up.
    async fn register<T, F: Future<Output = Result<T, Error>>>(
        (world, progress): (&World, &ProgressBar),
        count: u32,
        register: impl Fn(usize) -> F,
        mut start: impl FnMut(usize, T),
    ) -> Result<(), Error> {
        let numbers = (0..count as usize).take_while(|_| world.failure.borrow().is_none());
        let register = &register;
        let calls =
            numbers.map(|number| async move { (number, patiently("registering", register(number)).await) });
        let mut answers = stream::iter(calls).buffered(REGISTRATIONS_AT_ONCE);
        while let Some((number, answer)) = answers.next().await {
            world.note(answer.map(|registered| start(number, registered)));
            progress.inc(1);
        }
        world.failure.take().map_or(Ok(()), Err)
    }

    async fn add_nodes(&mut self) -> Result<(), Error> {
        let (world, options) = (&self.world, &self.world.options);
        self.stage("Nodes", options.nodes.into());
        let protocol = &self.protocol;
        let register = |node| async move { protocol.register_node(&world.node_spec(node)).await };
        let start = |node, link| {
            let timetable = Timetable::new(
                options.time_between_heartbeats(),
                (node, options.nodes),
                self.nodes.stop.subscribe(),
            );
            let world = world.clone();
            self.nodes.tasks.spawn_local(async move { node::run(&world, node, link, timetable).await });
        };
        Self::register((world, &self.progress), options.nodes, register, start).await?;
        // Hadoop answers a registration long before its scheduler has the node.
        let all_mb = i64::from(options.nodes) * i64::from(options.node_mb);
        let taken_in = async || patiently("counting the nodes", self.rest.total_mb()).await;
        match self.wait_for("Joining", all_mb, taken_in).await? {
            None => Ok(()),
            Some(mb) => {
                Err(Error::Usage(format!("the scheduler took in only {mb} of the nodes' {all_mb} MB")))
            }
        }
    }

    /// Returns the number of containers that the hog will hold.
    async fn add_apps(&mut self, leaves: &[String]) -> Result<u32, Error> {
        let (world, options) = (&self.world, &self.world.options);
        self.stage("Applications", options.apps.into());
        let (hogs, each) = hogs(options, leaves.len());
        let (protocol, rest) = (&self.protocol, &self.rest);
        let register = |number: usize| async move {
            let link = protocol.start_app(&format!("user{number}"), &leaves[number % leaves.len()]).await?;
            // Placement rules may have put it elsewhere.
            Ok((rest.queue_of(link.app()).await?, link))
        };
        let mut accounts = FxHashMap::default();
        let start = |number: usize, (path, link): (String, P::Master)| {
            let queue = *accounts.entry(path).or_insert_with_key(|path| open_account(world, path));
            world.tally.borrow_mut().queues[queue].apps += 1;
            let role =
                if hogs > 0 && number.is_multiple_of(leaves.len()) { Role::Hog(each) } else { Role::Worker };
            let timetable = Timetable::new(
                options.allocate_interval,
                (number, options.apps),
                self.masters.stop.subscribe(),
            );
            let world = world.clone();
            self.masters.tasks.spawn_local(async move {
                Master::new(&world, number, queue, role).run(link, timetable).await
            });
        };
        Self::register((world, &self.progress), options.apps, register, start).await?;
        Ok(hogs.saturating_mul(each))
    }

    async fn pause(&self) -> Result<(), Error> {
        sleep(POLL).await;
        self.world.failure.take().map_or(Ok(()), Err)
    }

    /// The time in which news goes from a master to a node and back.
    fn round_trip(&self) -> Duration {
        self.world.options.time_between_heartbeats() + 2 * self.world.options.allocate_interval
    }

    /// Waits for a figure to reach `target`. If it stops rising first, returns where it stopped.
    async fn wait_for(
        &self,
        stage: &'static str,
        target: i64,
        figure: impl AsyncFn() -> Result<i64, Error>,
    ) -> Result<Option<i64>, Error> {
        self.stage(stage, target as u64);
        let (mut most, mut last_gain) = (0, Instant::now());
        loop {
            match figure().await? {
                now if now >= target => return Ok(None),
                now if now > most => (most, last_gain) = (now, Instant::now()),
                _ if last_gain.elapsed() > PATIENCE + self.round_trip() => return Ok(Some(most)),
                _ => {}
            }
            self.progress.set_position(most as u64);
            self.pause().await?;
        }
    }

    /// Brings the cluster to where the workload begins.
    async fn fill(&self, hogged: u32) -> Result<(), Error> {
        let (world, options) = (&self.world, &self.world.options);
        let (target, advice) = match options.workload {
            Workload::Steady | Workload::Idle => return Ok(()),
            Workload::Starved => {
                (hogged as usize, "lower --hog-percent, or raise the queue's maximum and user limit")
            }
            Workload::Churn | Workload::Plain => {
                world.phase.set(Phase::WarmUp);
                let mark = turnover::mark(options.nodes as usize, options.containers_per_node() as usize);
                (mark, "this workload needs applications and queues that can fill 80% of the cluster")
            }
        };
        let received = async || Ok(world.books.borrow().queues.iter().map(|queue| queue.received).sum());
        if let Some(held) = self.wait_for("Filling", target as i64, received).await? {
            let who = if hogged > 0 { "the first queue" } else { "the applications" };
            return Err(Error::Usage(format!("{who} got only {held} of {target} containers: {advice}")));
        }
        if hogged == 0 {
            world.tally.borrow_mut().filled_resident_mib = self.read_meter()?.map(|it| it.resident_mib);
        }
        Ok(())
    }

    fn read_meter(&self) -> Result<Option<meter::Reading>, Error> {
        self.world.options.server_pid.map(meter::read).transpose()
    }

    async fn measure(&self) -> Result<(), Error> {
        let (world, options) = (&self.world, &self.world.options);
        let steps = if options.workload == Workload::Plain { &options.finish[..] } else { &[0] };
        let time = options.duration / options.windows / steps.len() as u32;
        for (step, &finishing) in steps.iter().enumerate() {
            world.finishing.set(finishing);
            let warm_up = if step == 0 { options.warm_up } else { self.round_trip() };
            self.load(Phase::WarmUp, "Warming up", warm_up).await?;
            for _ in 0..options.windows {
                self.measure_window(time).await?;
            }
        }
        world.tally.borrow_mut().resident_mib = self.read_meter()?.map(|it| it.resident_mib);
        Ok(())
    }

    async fn measure_window(&self, time: Duration) -> Result<(), Error> {
        // Only a server that is being metered need answer REST just now.
        let backlog = async || match self.world.options.server_pid {
            Some(_) => patiently("reading the server's backlog", self.rest.backlog()).await,
            None => Ok(0),
        };
        let backlog_before = backlog().await?;
        let (before, received_before) = (self.read_meter()?, self.world.tally.borrow().received());
        let began = Instant::now();
        self.load(Phase::Measure, "Measuring", time).await?;
        let backlog_growth = backlog().await? - backlog_before;
        self.world.phase.set(Phase::WarmUp);
        let used = self.read_meter()?.zip(before);
        let tally = &mut *self.world.tally.borrow_mut();
        let received = tally.received() - received_before;
        tally.windows.push(Window {
            time: began.elapsed(),
            heartbeats: take(&mut tally.heartbeats),
            allocates: take(&mut tally.allocates),
            waits: take(&mut tally.waits),
            received,
            backlog_growth,
            cpu_seconds: used.map(|(after, before)| after.cpu_seconds - before.cpu_seconds),
        });
        Ok(())
    }

    async fn load(&self, phase: Phase, name: &'static str, duration: Duration) -> Result<(), Error> {
        self.stage(name, duration.as_millis() as u64);
        self.world.phase.set(phase);
        let (began, received_before) = (Instant::now(), self.world.tally.borrow().received());
        while began.elapsed() < duration {
            self.pause().await?;
            self.progress.set_position(began.elapsed().as_millis() as u64);
            if phase == Phase::Measure {
                let (tally, seconds) = (self.world.tally.borrow(), began.elapsed().as_secs_f64());
                let beats = tally.heartbeats.count() as f64 / seconds;
                let grants = (tally.received() - received_before) as f64 / seconds;
                self.progress.set_message(format!("{beats:.0} heartbeats/s, {grants:.0} allocations/s"));
            }
        }
        Ok(())
    }

    /// Compares until the figures agree, or have had time enough to.
    async fn settle(&self, before: Option<&Counters>) -> Result<Agreement, Error> {
        self.load(Phase::Freeze, "Settling", self.round_trip()).await?;
        let deadline = Instant::now() + PATIENCE;
        loop {
            let agreement = patiently(
                "reading the server's figures",
                crosscheck::compare(&self.rest, &self.world, before),
            )
            .await?;
            let is_quiet = self.world.books.borrow().has_heard_every_end();
            if agreement.holds() && is_quiet || Instant::now() > deadline {
                return Ok(agreement);
            }
            self.load(Phase::Freeze, "Settling", 5 * POLL).await?;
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

/// Returns the queue's position in the books and the tally.
fn open_account(world: &World, path: &str) -> usize {
    world.books.borrow_mut().queues.push(QueueAccount::default());
    let queues = &mut world.tally.borrow_mut().queues;
    queues.push(QueueTally::new(path.into()));
    queues.len() - 1
}
