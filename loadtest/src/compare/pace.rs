//! Whether both servers kept up with the ordinary workload. Only then have they done the same work.

use crate::Report;

const LEAST_HEARTBEATS: f64 = 0.98;
const LONGEST_LATENCY_MS: f64 = 1000.0;
const LEAST_PERCENT_FULL: f64 = 90.0;
const LEAST_ALLOCATIONS: f64 = 0.9;

/// What one server got done.
#[derive(Clone, Copy)]
pub struct Pace {
    heartbeats_due: f64,
    heartbeats_handled: f64,
    /// The 99th percentile of heartbeats or of allocate calls, whichever is longer.
    latency_ms: f64,
    percent_full: f64,
    allocations: f64,
}

impl Pace {
    pub fn of(run: &Report) -> Self {
        let backlog = run.server.as_ref().map_or(0, |server| server.cost.backlog_growth);
        let latencies = [run.heartbeat_latency_ms, run.allocate_latency_ms].into_iter().flatten();
        Self {
            heartbeats_due: f64::from(run.nodes) * run.seconds,
            heartbeats_handled: run.heartbeats as f64 - backlog as f64,
            latency_ms: latencies.map(|it| it.p99).fold(0.0, f64::max),
            percent_full: run.percent_full,
            allocations: run.allocations as f64,
        }
    }

    /// How it fell behind the load, or behind the `other` server.
    pub fn shortfalls(self, name: &str, other: Self) -> impl Iterator<Item = String> {
        let Self { heartbeats_due: due, heartbeats_handled: handled, latency_ms, percent_full, allocations } =
            self;
        [
            (handled < LEAST_HEARTBEATS * due)
                .then(|| format!("{name} handled {handled:.0} of {due:.0} heartbeats")),
            (latency_ms > LONGEST_LATENCY_MS)
                .then(|| format!("{name} took {latency_ms:.0} ms or more over 1% of its calls")),
            (percent_full < LEAST_PERCENT_FULL)
                .then(|| format!("{name} kept the nodes only {percent_full:.0}% full")),
            (allocations < LEAST_ALLOCATIONS * other.allocations).then(|| {
                format!(
                    "{name} allocated {allocations} containers, and the other server {}",
                    other.allocations
                )
            }),
        ]
        .into_iter()
        .flatten()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_of_falling_behind_is_named() {
        let fine = Pace {
            heartbeats_due: 1000.0,
            heartbeats_handled: 995.0,
            latency_ms: 50.0,
            percent_full: 97.0,
            allocations: 1000.0,
        };
        let shortfalls = |pace: Pace| pace.shortfalls("It", fine).collect::<Vec<_>>();
        assert!(shortfalls(Pace { allocations: 950.0, ..fine }).is_empty());
        assert_eq!(
            shortfalls(Pace {
                heartbeats_handled: 950.0,
                latency_ms: 2000.0,
                percent_full: 80.0,
                allocations: 800.0,
                ..fine
            }),
            [
                "It handled 950 of 1000 heartbeats",
                "It took 2000 ms or more over 1% of its calls",
                "It kept the nodes only 80% full",
                "It allocated 800 containers, and the other server 1000"
            ]
        );
    }
}
