//! The result of a run.

use serde::Serialize;

use crate::Options;
use crate::crosscheck::Agreement;
use crate::epochs::Epoch;
use crate::process_usage::ONE_TICK;
use crate::stats::{Calls, Percentiles, Sample, Stats, Window};

/// A thread that is this busy sends calls late, and reads their answers late.
const BOTTLENECK_PERCENT: f64 = 90.0;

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
    /// How much of the cluster masters held, on average.
    pub percent_full: f64,
    /// What masters held, from the start until they finished.
    pub mb_seconds: f64,
    /// In the ordinary workload: the applications that arrived, and the readings of the server's metrics.
    pub apps_started: u64,
    pub scrapes: u64,
    pub heartbeat_latency_ms: Option<Percentiles>,
    pub allocate_latency_ms: Option<Percentiles>,
    /// From asking for a container to receiving it, over all queues.
    pub wait_ms: Option<Percentiles>,
    /// With `--server-pid`.
    pub server: Option<ServerReport>,
    pub tester: TesterReport,
    pub windows: Vec<WindowReport>,
    pub timeline: Vec<Sample>,
    pub queues: Vec<QueueReport>,
    /// One for each run of a leader that granted anything.
    pub epochs: Vec<Epoch>,
    /// Overcommitted nodes, containers handed out twice, and the like.
    pub faults: Vec<String>,
    pub agreement: Agreement,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct TesterReport {
    pub threads: u32,
    /// The part of the time in which its busiest thread was running or waiting for a core.
    pub percent_busy: f64,
    pub is_bottleneck: bool,
}

impl TesterReport {
    /// What a reader must know before believing the latencies.
    pub(crate) fn warning(&self) -> Option<String> {
        self.is_bottleneck.then(|| {
            format!(
                "The tester was itself a bottleneck: a thread had work for {:.0}% of the time, so the server may do \
                 better than this. Give the tester more --threads, or cores of its own.",
                self.percent_busy
            )
        })
    }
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
    /// The events that the server queued and did not handle.
    pub backlog_growth: i64,
    /// Less those that the server answered and left in its queues.
    pub heartbeats_per_cpu_second: f64,
    pub allocations_per_cpu_second: f64,
}

impl Cost {
    fn of(windows: &[Window]) -> Option<Self> {
        let cpu_seconds = windows.iter().map(|window| window.cpu_seconds).sum::<Option<f64>>()?;
        let total = |count: fn(&Window) -> i64| windows.iter().map(count).sum::<i64>().max(0) as f64;
        let backlog_growth = total(|window| window.backlog_growth);
        let handled = total(|window| window.calls.heartbeats.count() as i64) - backlog_growth;
        let charged = cpu_seconds.max(ONE_TICK);
        Some(Self {
            cpu_seconds,
            backlog_growth: backlog_growth as i64,
            heartbeats_per_cpu_second: handled.max(0.0) / charged,
            allocations_per_cpu_second: total(|window| window.calls.received as i64) / charged,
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
        let (seconds, calls) = (window.time.as_secs_f64(), &window.calls);
        Self {
            heartbeats_per_second: calls.heartbeats.count() as f64 / seconds,
            allocations_per_second: calls.received as f64 / seconds,
            heartbeat_latency_ms: calls.heartbeats.percentiles(),
            allocate_latency_ms: calls.allocates.percentiles(),
            wait_ms: calls.waits.percentiles(),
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
        let mut all = Calls::default();
        windows.iter().for_each(|window| all += &window.calls);
        let (Calls { heartbeats, allocates, waits, received }, timeline) = (all, stats.timeline.clone());
        let percent_busy =
            100.0 * windows.iter().map(|window| window.tester_busy.as_secs_f64()).sum::<f64>() / seconds;
        let server = Cost::of(windows).zip(stats.resident_mib).map(|(cost, resident_mib)| ServerReport {
            cost,
            filled_resident_mib: stats.filled_resident_mib,
            resident_mib,
        });
        let mut queues = Vec::from_iter(&stats.queues);
        queues.sort_by_key(|queue| queue.first_user);
        let queues = queues.into_iter().map(|queue| QueueReport {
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
            allocations: received,
            allocations_per_second: received as f64 / seconds,
            preempted: stats.queues.iter().map(|queue| queue.preempted).sum(),
            percent_full: timeline.iter().map(|it| it.percent_full).sum::<f64>() / timeline.len() as f64,
            mb_seconds: 0.0,
            apps_started: stats.apps_started,
            scrapes: stats.scrapes,
            heartbeat_latency_ms: heartbeats.percentiles(),
            allocate_latency_ms: allocates.percentiles(),
            wait_ms: waits.percentiles(),
            server,
            tester: TesterReport {
                threads: options.threads,
                percent_busy,
                is_bottleneck: percent_busy >= BOTTLENECK_PERCENT,
            },
            windows: windows.iter().map(WindowReport::of).collect(),
            timeline,
            queues: queues.collect(),
            epochs,
            faults,
            agreement,
        }
    }
}
