//! Both results side by side, as JSON or as a table.

use std::convert::identity;
use std::fmt;

use serde::Serialize;

use super::echo::EchoCost;
use super::pace::Pace;
use super::{Mode, Options};
use crate::Report;
use crate::options::{Scheduler, Workload};
use crate::process_usage::ONE_TICK;
use crate::report::Cost;

#[derive(Debug, Serialize)]
pub struct Comparison {
    /// Heddle's `measure` over Hadoop's. In the ordinary workload, Hadoop's over Heddle's.
    pub ratio: f64,
    /// The same for Heddle's worst window and Hadoop's best.
    pub least_favourable_ratio: f64,
    pub measure: &'static str,
    /// Whether Heddle passed every check, and Hadoop had no fault. Its figures lag while it is behind the load.
    pub passed: bool,
    /// In the ordinary workload: how either server failed to keep up. Any of these fails the comparison.
    pub shortfalls: Vec<String>,
    pub workload: Workload,
    pub scheduler: Scheduler,
    /// In its faster mode.
    pub hadoop: Run,
    pub heddle: Run,
    pub hadoop_slower_mode: Option<Run>,
    /// In the idle and ordinary workloads.
    pub echo: Option<Echo>,
}

#[derive(Debug, Serialize)]
pub struct Run {
    /// Hadoop's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
    /// From starting the process until every port took a connection.
    pub launch_ms: f64,
    /// Hadoop's, after a full collection at the end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub live_heap_mib: Option<f64>,
    #[serde(flatten)]
    pub report: Report,
}

#[derive(Debug, Serialize)]
pub struct Echo {
    pub messages_per_cpu_second: f64,
    pub cpu_seconds: f64,
    /// Heddle against the echo, as the comparison's `ratio` is Heddle against Hadoop.
    pub ratio: f64,
    /// The comparison's `ratio` for a server that did nothing but echo.
    pub limit: f64,
}

/// Work per CPU-second.
fn rate(workload: Workload, cost: Cost) -> f64 {
    match workload {
        Workload::Idle => cost.heartbeats_per_cpu_second,
        // Both servers do the same work.
        Workload::Ordinary => cost.cpu_seconds.max(ONE_TICK).recip(),
        _ => cost.allocations_per_cpu_second,
    }
}

impl Run {
    fn rate(&self, workload: Workload) -> f64 {
        self.report.server.as_ref().map_or(0.0, |server| rate(workload, server.cost))
    }

    fn window_rates(&self, workload: Workload) -> impl Iterator<Item = f64> {
        self.report.windows.iter().filter_map(move |window| Some(rate(workload, window.server?)))
    }
}

impl Comparison {
    pub(super) fn new(options: &Options, mut hadoop: Vec<Run>, heddle: Run, echo: Option<EchoCost>) -> Self {
        let workload = options.workload();
        hadoop.sort_by(|one, other| one.rate(workload).total_cmp(&other.rate(workload)));
        let (faster, ours) =
            (hadoop.pop().expect("Hadoop is run in at least one mode"), heddle.rate(workload));
        let theirs = faster.rate(workload);
        let mut shortfalls = Vec::new();
        if workload == Workload::Ordinary {
            let (hadoop, heddle) = (Pace::of(&faster.report), Pace::of(&heddle.report));
            shortfalls.extend(hadoop.shortfalls("Hadoop", heddle).chain(heddle.shortfalls("Heddle", hadoop)));
        }
        let echo = echo.map(|EchoCost { messages, cpu_seconds }| {
            let messages_per_cpu_second = messages as f64 / cpu_seconds;
            let rate = if workload == Workload::Idle { messages_per_cpu_second } else { cpu_seconds.recip() };
            Echo { messages_per_cpu_second, cpu_seconds, ratio: ours / rate, limit: rate / theirs }
        });
        Self {
            ratio: ours / theirs,
            least_favourable_ratio: heddle.window_rates(workload).fold(f64::INFINITY, f64::min)
                / faster.window_rates(workload).fold(0.0, f64::max),
            measure: match workload {
                Workload::Idle => "heartbeats_per_cpu_second",
                Workload::Ordinary => "cpu_seconds",
                _ => "allocations_per_cpu_second",
            },
            passed: faster.report.faults.is_empty() && heddle.report.passed && shortfalls.is_empty(),
            shortfalls,
            workload,
            scheduler: options.scheduler,
            hadoop: faster,
            heddle,
            hadoop_slower_mode: hadoop.pop(),
            echo,
        }
    }

    /// Left out unless both have the figure.
    fn write_row(
        &self,
        f: &mut fmt::Formatter<'_>,
        (title, decimals): (&str, usize),
        figure: impl Fn(&Run) -> Option<f64>,
    ) -> fmt::Result {
        match (figure(&self.hadoop), figure(&self.heddle)) {
            (Some(hadoop), Some(heddle)) if hadoop > 0.0 => {
                writeln!(f, "{title:38}{hadoop:10.decimals$}{heddle:10.decimals$}{:9.3}", heddle / hadoop)
            }
            _ => Ok(()),
        }
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let workload = self.workload;
        writeln!(f, "{:38}{:>10}{:>10}{:>9}", "", "Hadoop", "Heddle", "ratio")?;
        let (title, shown): (_, fn(f64) -> f64) = match workload {
            Workload::Ordinary => (("Server CPU-seconds", 2), f64::recip),
            Workload::Idle => (("Heartbeats per server CPU-second", 0), identity),
            _ => (("Allocations per server CPU-second", 0), identity),
        };
        self.write_row(f, title, |run| Some(shown(run.rate(workload))))?;
        self.write_row(f, ("  in the slowest window", title.1), |run| {
            run.window_rates(workload).reduce(f64::min).map(shown)
        })?;
        self.write_row(f, ("  in the fastest window", title.1), |run| {
            run.window_rates(workload).reduce(f64::max).map(shown)
        })?;
        self.write_row(f, ("Percent of the cluster in use", 1), |run| Some(run.report.percent_full))?;
        self.write_row(f, ("Allocations a second", 0), |run| Some(run.report.allocations_per_second))?;
        self.write_row(f, ("Heartbeats a second", 0), |run| Some(run.report.heartbeats_per_second))?;
        self.write_row(f, ("Heartbeat, 99th percentile ms", 1), |run| {
            Some(run.report.heartbeat_latency_ms?.p99)
        })?;
        self.write_row(f, ("Allocate, 99th percentile ms", 1), |run| {
            Some(run.report.allocate_latency_ms?.p99)
        })?;
        self.write_row(f, ("Resident MiB, once filled", 0), |run| {
            run.report.server.as_ref()?.filled_resident_mib
        })?;
        self.write_row(f, ("Resident MiB, at the end", 0), |run| {
            Some(run.report.server.as_ref()?.resident_mib)
        })?;
        self.write_row(f, ("Launch until the ports answer, ms", 0), |run| Some(run.launch_ms))?;
        writeln!(f)?;
        let Self { ratio, least_favourable_ratio: least, .. } = self;
        writeln!(
            f,
            "      Heddle does {ratio:.1} times Hadoop's work in a CPU-second, and {least:.1} times at worst"
        )?;
        for run in self.hadoop_slower_mode.iter().flat_map(|slower| [&self.hadoop, slower]) {
            writeln!(
                f,
                "      Hadoop, {}: {:.0} per CPU-second",
                run.mode.map_or("", Mode::name),
                run.rate(workload)
            )?;
        }
        if let Some(mib) = self.hadoop.live_heap_mib {
            writeln!(f, "      Hadoop's live heap is {mib:.0} MiB")?;
        }
        if let Some(Echo { cpu_seconds, ratio, limit, .. }) = self.echo {
            let share = 100.0 * ratio;
            writeln!(
                f,
                "      A bare TCP echo takes {cpu_seconds:.2} CPU-seconds and does {limit:.1} times; Heddle reaches {share:.0}% of that"
            )?;
        }
        self.shortfalls.iter().try_for_each(|shortfall| writeln!(f, "FAIL  {shortfall}"))?;
        [("Hadoop", &self.hadoop), ("Heddle", &self.heddle)].iter().try_for_each(|(name, run)| {
            writeln!(f, "\n{name}")?;
            run.report.tester.warning().iter().try_for_each(|warning| writeln!(f, "      {warning}"))?;
            run.report.write_checks(f)
        })
    }
}
