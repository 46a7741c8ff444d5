//! The result of a run, as tables for a terminal.

use std::fmt;

use crate::crosscheck::Comparison;
use crate::epochs::Epoch;
use crate::report::{QueueReport, Report, ServerReport, WindowReport};
use crate::stats::Percentiles;

/// The most disagreements that the table spells out for one source.
const DISAGREEMENTS_SHOWN: usize = 10;

impl Report {
    fn write_windows(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.windows.len() < 2 {
            return Ok(());
        }
        writeln!(f, "\n{:TITLE_WIDTH$}{}  heartbeats/s  allocations/s", "Heartbeat, ms", Columns::TITLES)?;
        self.windows.iter().zip(1..).try_for_each(|(window, number)| {
            let WindowReport { heartbeats_per_second, allocations_per_second, .. } = window;
            let (title, latency) = (format!("Window {number}"), Columns(window.heartbeat_latency_ms, 1));
            writeln!(
                f,
                "{title:TITLE_WIDTH$}{latency}{heartbeats_per_second:14.0}{allocations_per_second:15.0}"
            )
        })
    }

    fn write_queues(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width =
            self.queues.iter().map(|queue| queue.queue.chars().count()).max().unwrap_or(0).max(TITLE_WIDTH);
        writeln!(
            f,
            "\n{:width$}{}  longest unmet   apps  allocations  preempted",
            "Waiting time, ms",
            Columns::TITLES
        )?;
        for QueueReport { queue, apps, allocations, preempted, wait_ms, longest_unmet_ms } in &self.queues {
            let waits = Columns(*wait_ms, 0);
            writeln!(f, "{queue:width$}{waits}{longest_unmet_ms:15}{apps:7}{allocations:13}{preempted:11}")?;
        }
        Ok(())
    }
}

const TITLE_WIDTH: usize = 16;

/// Percentiles, and the number of decimals to show.
struct Columns(Option<Percentiles>, usize);

impl Columns {
    const TITLES: &str = "       p50       p90       p99     p99.9       max";
}

impl fmt::Display for Columns {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(Percentiles { p50, p90, p99, p999, max, .. }) = self.0 else {
            return f.write_str(&format!("{:>10}", "-").repeat(5));
        };
        [p50, p90, p99, p999, max].iter().try_for_each(|value| write!(f, "{value:10.*}", self.1))
    }
}

fn write_comparison(f: &mut fmt::Formatter<'_>, source: &str, comparison: &Comparison) -> fmt::Result {
    let Comparison { figures, disagreements } = comparison;
    if disagreements.is_empty() {
        return writeln!(f, "ok    {source} agrees on all {figures} figures");
    }
    writeln!(f, "FAIL  {source} disagrees on {} of {figures} figures", disagreements.len())?;
    disagreements.iter().take(DISAGREEMENTS_SHOWN).try_for_each(|line| writeln!(f, "      {line}"))
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { nodes, apps, seconds, .. } = self;
        writeln!(f, "{nodes} nodes, {apps} applications, {seconds:.1} s, queues: {}\n", self.queues.len())?;
        writeln!(f, "{:TITLE_WIDTH$}{:>10}{:>10}", "", "total", "a second")?;
        for (name, total) in [
            ("Heartbeats", self.heartbeats),
            ("Allocations", self.allocations),
            ("Preempted", self.preempted),
        ] {
            writeln!(f, "{name:TITLE_WIDTH$}{total:10}{:10.0}", total as f64 / seconds)?;
        }
        writeln!(f, "\n{:TITLE_WIDTH$}{}", "Latency, ms", Columns::TITLES)?;
        writeln!(f, "{:TITLE_WIDTH$}{}", "Heartbeat", Columns(self.heartbeat_latency_ms, 1))?;
        writeln!(f, "{:TITLE_WIDTH$}{}", "Allocate", Columns(self.allocate_latency_ms, 1))?;
        writeln!(f, "{:TITLE_WIDTH$}{}", "Ask to grant", Columns(self.wait_ms, 1))?;
        if let Some(ServerReport { cost, resident_mib, .. }) = &self.server {
            writeln!(
                f,
                "\nThe server took {:.2} CPU-seconds and {resident_mib:.0} MiB: {:.0} heartbeats and {:.0} allocations per CPU-second",
                cost.cpu_seconds, cost.heartbeats_per_cpu_second, cost.allocations_per_cpu_second
            )?;
        }
        self.tester.warning().iter().try_for_each(|warning| writeln!(f, "\n{warning}"))?;
        self.write_windows(f)?;
        self.write_queues(f)?;

        writeln!(f)?;
        self.write_checks(f)
    }
}

impl Report {
    pub(crate) fn write_checks(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Epoch { epoch, outage_ms, .. } in &self.epochs {
            outage_ms
                .iter()
                .try_for_each(|ms| writeln!(f, "      no container came for {ms} ms before epoch {epoch}"))?;
        }
        if self.faults.is_empty() {
            writeln!(f, "ok    no node was overcommitted, and no container was handed out twice")?;
        }
        self.faults.iter().try_for_each(|fault| writeln!(f, "FAIL  {fault}"))?;
        write_comparison(f, "/ws/v1/cluster/scheduler", &self.agreement.scheduler)?;
        match &self.agreement.metrics {
            Some(metrics) => write_comparison(f, "/metrics", metrics),
            None => writeln!(f, "      /metrics was not compared: it has none of Heddle's series"),
        }
    }
}
