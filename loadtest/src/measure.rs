//! The warm-up and the measured part of a run.

use std::convert::Infallible;
use std::mem::take;
use std::sync::atomic::Ordering;
use std::time::Duration;

use indicatif::ProgressBar;
use tokio::time::{Instant, interval, sleep_until};

use crate::Error;
use crate::cluster::{Phase, SimulatedCluster};
use crate::http::Rest;
use crate::options::Workload;
use crate::process_usage::{self, ProcessUsage};
use crate::stats::{Calls, Sample, Window};
use crate::timing::with_timeout;

const POLL: Duration = Duration::from_millis(100);
const SHORTEST_SAMPLE: Duration = Duration::from_secs(1);
const MOST_SAMPLES: u32 = 600;
const SCRAPE_INTERVAL: Duration = Duration::from_secs(15);

pub fn show_step(progress: &ProgressBar, name: &'static str, steps: u64) {
    progress.set_prefix(name);
    progress.set_message("");
    progress.set_length(steps);
    progress.set_position(0);
}

pub struct Meter<'a> {
    pub cluster: &'a SimulatedCluster,
    pub rest: &'a Rest,
    /// The tester's own.
    pub threads: &'a [i32],
    pub progress: &'a ProgressBar,
}

impl Meter<'_> {
    /// A later step of the plain workload warms up for `round_trip`.
    pub async fn measure(&self, round_trip: Duration, is_heddle: bool) -> Result<(), Error> {
        let is_scraped = self.cluster.options.workload == Workload::Ordinary;
        tokio::select! {
            outcome = self.measure_each_step(round_trip) => outcome,
            Err(error) = self.scrape(is_heddle), if is_scraped => Err(error),
        }
    }

    async fn scrape(&self, is_heddle: bool) -> Result<Infallible, Error> {
        let mut turns = interval(SCRAPE_INTERVAL);
        loop {
            turns.tick().await;
            self.rest.find_leader(self.cluster.options.patience).await;
            with_timeout("scraping the server's metrics", self.rest.scrape(is_heddle)).await?;
            self.cluster.stats.lock().scrapes += u64::from(self.cluster.is_measuring());
        }
    }

    async fn measure_each_step(&self, round_trip: Duration) -> Result<(), Error> {
        let (cluster, options) = (self.cluster, &self.cluster.options);
        let steps = if options.workload == Workload::Plain { &options.finish[..] } else { &[0] };
        let time = options.duration / options.windows / steps.len() as u32;
        for (step, &finishing) in steps.iter().enumerate() {
            cluster.finishing.store(finishing, Ordering::Relaxed);
            cluster.enter(Phase::WarmUp);
            let warm_up = if step == 0 { options.warm_up } else { round_trip };
            show_step(self.progress, "Warming up", warm_up.as_millis() as u64);
            self.load(Instant::now(), warm_up).await?;
            for _ in 0..options.windows {
                self.measure_window(time).await?;
            }
        }
        cluster.stats.lock().resident_mib = self.server_usage()?.map(|it| it.resident_mib);
        Ok(())
    }

    /// Lets the load run until `time` after `began`.
    async fn load(&self, began: Instant, time: Duration) -> Result<(), Error> {
        while began.elapsed() < time {
            sleep_until((Instant::now() + POLL).min(began + time)).await;
            self.progress.set_position(began.elapsed().as_millis() as u64);
            self.cluster.take_failure()?;
        }
        Ok(())
    }

    fn server_usage(&self) -> Result<Option<ProcessUsage>, Error> {
        self.cluster.options.server_pid.map(process_usage::read).transpose()
    }

    fn busy_times(&self) -> Result<Vec<Duration>, Error> {
        self.threads.iter().map(|&thread| process_usage::busy_time(thread)).collect()
    }

    /// Only a server that is being metered need answer REST just now.
    async fn backlog(&self) -> Result<i64, Error> {
        match self.cluster.options.server_pid {
            Some(_) => with_timeout("reading the server's backlog", self.rest.backlog()).await,
            None => Ok(0),
        }
    }

    async fn measure_window(&self, time: Duration) -> Result<(), Error> {
        let cluster = self.cluster;
        show_step(self.progress, "Measuring", time.as_millis() as u64);
        let backlog_before = self.backlog().await?;
        let (used_before, busy_before) = (self.server_usage()?, self.busy_times()?);
        let samples = time.div_duration_f64(SHORTEST_SAMPLE.max(cluster.options.duration / MOST_SAMPLES));
        let (samples, began) = ((samples as u32).max(1), Instant::now());
        let (mut calls, mut sampled) = (Calls::default(), Duration::ZERO);
        cluster.enter(Phase::Measure);
        for sample in 1..=samples {
            self.load(began, time * sample / samples).await?;
            if sample == samples {
                cluster.enter(Phase::WarmUp);
            }
            let length = began.elapsed() - sampled;
            calls += &self.take_sample(length);
            sampled += length;
        }
        let (used, busy) = (self.server_usage()?.zip(used_before), self.busy_times()?);
        let window = Window {
            time: sampled,
            calls,
            backlog_growth: self.backlog().await? - backlog_before,
            cpu_seconds: used.map(|(after, before)| after.cpu_seconds - before.cpu_seconds),
            tester_busy: busy
                .iter()
                .zip(busy_before)
                .map(|(after, before)| *after - before)
                .max()
                .unwrap_or_default(),
        };
        cluster.stats.lock().windows.push(window);
        Ok(())
    }

    fn take_sample(&self, length: Duration) -> Calls {
        let stats = || self.cluster.stats.lock();
        let calls = take(&mut stats().latest);
        let earlier = stats().timeline.last().copied();
        let sample = Sample::new(&calls, length, earlier.as_ref(), self.cluster.percent_full());
        let Sample { heartbeats_per_second: beats, allocations_per_second: grants, .. } = sample;
        self.progress.set_message(format!("{beats:.0} heartbeats/s, {grants:.0} allocations/s"));
        stats().timeline.push(sample);
        calls
    }
}
