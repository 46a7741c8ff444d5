//! The result of a run, as JSON or as a table.

use std::fmt;

use serde::Serialize;

use crate::Options;
use crate::crosscheck::{Agreement, Comparison};
use crate::epochs::Epoch;
use crate::stats::{Percentiles, Stats, Timings, Window};

/// The most disagreements that the table spells out for one source.
const DISAGREEMENTS_SHOWN: usize = 10;

/// Counts and times cover the measured part of the run. The checks cover all of it.
#[derive(Debug, Serialize)]
pub struct Report {
    pub passed: bool,
    pub nodes: u32,
    pub apps: u32,
    pub seconds: f64,
    pub heartbeats: u64,
    pub heartbeats_per_second: f64,
    /// Containers that masters received.
    pub allocations: u64,
    pub allocations_per_second: f64,
    pub preempted: u64,
    pub heartbeat_latency_ms: Option<Percentiles>,
    pub allocate_latency_ms: Option<Percentiles>,
    /// From asking for a container to receiving it, over all queues.
    pub wait_ms: Option<Percentiles>,
    /// With `--server-pid`.
    pub server: Option<ServerReport>,
    pub windows: Vec<WindowReport>,
    pub queues: Vec<QueueReport>,
    /// One for each run of a leader that granted anything.
    pub epochs: Vec<Epoch>,
    /// Overcommitted nodes, containers handed out twice, and the like.
    pub faults: Vec<String>,
    pub agreement: Agreement,
}

#[derive(Debug, Serialize)]
pub struct ServerReport {
    #[serde(flatten)]
    pub cost: Cost,
    /// When masters first held over 80% of the cluster, in the workloads that wait for that.
    pub filled_resident_mib: Option<f64>,
    /// When measuring ended.
    pub resident_mib: f64,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Cost {
    pub cpu_seconds: f64,
    /// Less those that the server answered and left in its queues.
    pub heartbeats_per_cpu_second: f64,
    pub allocations_per_cpu_second: f64,
}

impl Cost {
    fn of(windows: &[Window]) -> Option<Self> {
        let cpu_seconds = windows.iter().map(|window| window.cpu_seconds).sum::<Option<f64>>()?;
        let total = |count: fn(&Window) -> i64| windows.iter().map(count).sum::<i64>().max(0) as f64;
        let handled =
            total(|window| window.heartbeats.count() as i64) - total(|window| window.backlog_growth);
        // A server that is nearly idle may not have been charged one tick.
        let charged = cpu_seconds.max(0.01);
        Some(Self {
            cpu_seconds,
            heartbeats_per_cpu_second: handled.max(0.0) / charged,
            allocations_per_cpu_second: total(|window| window.received as i64) / charged,
        })
    }
}

#[derive(Debug, Serialize)]
pub struct WindowReport {
    pub heartbeats_per_second: f64,
    pub allocations_per_second: f64,
    pub heartbeat_latency_ms: Option<Percentiles>,
    pub allocate_latency_ms: Option<Percentiles>,
    pub wait_ms: Option<Percentiles>,
    pub server: Option<Cost>,
}

impl WindowReport {
    fn of(window: &Window) -> Self {
        let seconds = window.time.as_secs_f64();
        Self {
            heartbeats_per_second: window.heartbeats.count() as f64 / seconds,
            allocations_per_second: window.received as f64 / seconds,
            heartbeat_latency_ms: window.heartbeats.percentiles(),
            allocate_latency_ms: window.allocates.percentiles(),
            wait_ms: window.waits.percentiles(),
            server: Cost::of(std::slice::from_ref(window)),
        }
    }
}

#[derive(Debug, Serialize)]
pub struct QueueReport {
    pub queue: String,
    pub apps: u32,
    pub allocations: u64,
    pub preempted: u64,
    /// From asking for a container to receiving it.
    pub wait_ms: Option<Percentiles>,
    pub longest_unmet_ms: u64,
}

impl Report {
    pub(crate) fn new(
        options: &Options,
        stats: &Stats,
        epochs: Vec<Epoch>,
        faults: Vec<String>,
        agreement: Agreement,
    ) -> Self {
        let windows = &stats.windows;
        let seconds = windows.iter().map(|window| window.time.as_secs_f64()).sum();
        let heartbeats: Timings = windows.iter().map(|window| &window.heartbeats).sum();
        let allocates: Timings = windows.iter().map(|window| &window.allocates).sum();
        let waits: Timings = windows.iter().map(|window| &window.waits).sum();
        let server = Cost::of(windows).zip(stats.resident_mib).map(|(cost, resident_mib)| ServerReport {
            cost,
            filled_resident_mib: stats.filled_resident_mib,
            resident_mib,
        });
        let queues = stats.queues.iter().map(|queue| QueueReport {
            queue: queue.path.clone(),
            apps: queue.apps,
            allocations: queue.received,
            preempted: queue.preempted,
            wait_ms: queue.waits.percentiles(),
            longest_unmet_ms: queue.longest_unmet.as_millis() as u64,
        });
        Self {
            passed: faults.is_empty() && agreement.holds(),
            nodes: options.nodes,
            apps: options.apps,
            seconds,
            heartbeats: heartbeats.count(),
            heartbeats_per_second: heartbeats.count() as f64 / seconds,
            allocations: stats.received(),
            allocations_per_second: stats.received() as f64 / seconds,
            preempted: stats.queues.iter().map(|queue| queue.preempted).sum(),
            heartbeat_latency_ms: heartbeats.percentiles(),
            allocate_latency_ms: allocates.percentiles(),
            wait_ms: waits.percentiles(),
            server,
            windows: windows.iter().map(WindowReport::of).collect(),
            queues: queues.collect(),
            epochs,
            faults,
            agreement,
        }
    }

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
        writeln!(f, "{nodes} nodes, {apps} applications in {} queues, {seconds:.1} s\n", self.queues.len())?;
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
                "\nThe server took {:.1} CPU-seconds and {resident_mib:.0} MiB: {:.0} heartbeats and {:.0} allocations per CPU-second",
                cost.cpu_seconds, cost.heartbeats_per_cpu_second, cost.allocations_per_cpu_second
            )?;
        }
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
