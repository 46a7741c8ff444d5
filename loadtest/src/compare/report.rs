//! Both results side by side, as JSON or as a table.

use std::fmt;

use serde::Serialize;

use super::{Mode, Options};
use crate::Report;
use crate::options::{Scheduler, Workload};
use crate::report::Cost;

#[derive(Debug, Serialize)]
pub struct Comparison {
    /// Heddle's `measure` over Hadoop's.
    pub ratio: f64,
    pub measure: &'static str,
    /// Whether Heddle passed every check, and Hadoop had no fault. Its figures lag while it is behind the load.
    pub passed: bool,
    pub workload: Workload,
    pub scheduler: Scheduler,
    /// In its faster mode.
    pub hadoop: Run,
    pub heddle: Run,
    pub hadoop_slower_mode: Option<Run>,
    /// In the idle workload.
    pub echo: Option<Echo>,
}

#[derive(Debug, Serialize)]
pub struct Run {
    /// Hadoop's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
    /// From starting the process until every port took a connection.
    pub launch_ms: f64,
    #[serde(flatten)]
    pub report: Report,
}

#[derive(Debug, Serialize)]
pub struct Echo {
    pub messages_per_cpu_second: f64,
    /// Heddle's `measure` over that.
    pub ratio: f64,
}

fn rate(workload: Workload, cost: Cost) -> f64 {
    if workload == Workload::Idle { cost.heartbeats_per_cpu_second } else { cost.allocations_per_cpu_second }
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
    pub(super) fn new(options: &Options, mut hadoop: Vec<Run>, heddle: Run, echo: Option<f64>) -> Self {
        let workload = options.workload();
        hadoop.sort_by(|one, other| one.rate(workload).total_cmp(&other.rate(workload)));
        let (faster, ours) =
            (hadoop.pop().expect("Hadoop is run in at least one mode"), heddle.rate(workload));
        Self {
            ratio: ours / faster.rate(workload),
            measure: match workload {
                Workload::Idle => "heartbeats_per_cpu_second",
                _ => "allocations_per_cpu_second",
            },
            passed: faster.report.faults.is_empty() && heddle.report.passed,
            workload,
            scheduler: options.scheduler,
            hadoop: faster,
            heddle,
            hadoop_slower_mode: hadoop.pop(),
            echo: echo.map(|rate| Echo { messages_per_cpu_second: rate, ratio: ours / rate }),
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
        let unit = if workload == Workload::Idle { "Heartbeats" } else { "Allocations" };
        writeln!(f, "{:38}{:>10}{:>10}{:>9}", "", "Hadoop", "Heddle", "ratio")?;
        self.write_row(f, (&format!("{unit} per server CPU-second"), 0), |run| Some(run.rate(workload)))?;
        self.write_row(f, ("  in the slowest window", 0), |run| run.window_rates(workload).reduce(f64::min))?;
        self.write_row(f, ("  in the fastest window", 0), |run| run.window_rates(workload).reduce(f64::max))?;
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
        for run in [&self.hadoop].into_iter().chain(&self.hadoop_slower_mode) {
            let mode = run.mode.map_or("", Mode::name);
            writeln!(f, "      Hadoop, {mode}: {:.0} per CPU-second", run.rate(workload))?;
        }
        if let Some(Echo { messages_per_cpu_second: rate, ratio }) = self.echo {
            writeln!(
                f,
                "      A bare TCP echo: {rate:.0} per CPU-second, of which Heddle has {:.0}%",
                100.0 * ratio
            )?;
        }
        [("Hadoop", &self.hadoop), ("Heddle", &self.heddle)].iter().try_for_each(|(name, run)| {
            writeln!(f, "\n{name}")?;
            run.report.write_checks(f)
        })
    }
}
