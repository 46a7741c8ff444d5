//! Whether both servers kept up with the ordinary workload. Only then have they done the same work.

use crate::Report;

const LEAST_HEARTBEATS: f64 = 0.98;
const LONGEST_LATENCY_MS: f64 = 1000.0;
const LEAST_PERCENT_FULL: f64 = 90.0;
const LEAST_ALLOCATIONS: f64 = 0.9;

/// How a server fell behind the load, or behind the `other`.
pub fn shortfalls(name: &str, run: &Report, other: &Report) -> Vec<String> {
    let backlog = run.server.as_ref().map_or(0, |server| server.cost.backlog_growth);
    let (handled, due) = (run.heartbeats as f64 - backlog as f64, f64::from(run.nodes) * run.seconds);
    let slowest = [run.heartbeat_latency_ms, run.allocate_latency_ms].into_iter().flatten().map(|it| it.p99);
    let slowest = slowest.fold(0.0, f64::max);
    [
        (handled < LEAST_HEARTBEATS * due, format!("handled {handled:.0} of {due:.0} heartbeats")),
        (slowest > LONGEST_LATENCY_MS, format!("answered 1% of some calls after {slowest:.0} ms or more")),
        (run.percent_full < LEAST_PERCENT_FULL, format!("kept the nodes only {:.0}% full", run.percent_full)),
        (
            (run.allocations as f64) < LEAST_ALLOCATIONS * other.allocations as f64,
            format!("allocated {} containers, and the other server {}", run.allocations, other.allocations),
        ),
    ]
    .into_iter()
    .filter(|(holds, _)| *holds)
    .map(|(_, how)| format!("{name} {how}"))
    .collect()
}
