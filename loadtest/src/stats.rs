//! Counts and timings over the measured part of a run.

use std::collections::VecDeque;
use std::ops::AddAssign;
use std::time::Duration;

use hdrhistogram::Histogram;
use rustc_hash::FxHashMap;
use serde::Serialize;
use tokio::time::Instant;

/// Durations, to three significant figures.
pub struct Timings(Histogram<u64>);

/// Milliseconds.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Percentiles {
    pub p50: f64,
    pub p90: f64,
    pub p99: f64,
    pub p999: f64,
    pub max: f64,
    pub mean: f64,
}

impl Default for Timings {
    fn default() -> Self {
        Self(Histogram::new(3).expect("three figures are within the histogram's range"))
    }
}

impl Timings {
    /// To two figures, in an eighth of the memory.
    fn coarse() -> Self {
        Self(Histogram::new(2).expect("two figures are within the histogram's range"))
    }

    pub fn record(&mut self, time: Duration, times: u32) {
        self.0.record_n(time.as_micros() as u64, times.into()).expect("the histogram grows as needed");
    }

    pub fn count(&self) -> u64 {
        self.0.len()
    }

    /// `None` if nothing was recorded.
    pub fn percentiles(&self) -> Option<Percentiles> {
        let at = |quantile| self.0.value_at_quantile(quantile) as f64 / 1000.0;
        (!self.0.is_empty()).then(|| Percentiles {
            p50: at(0.5),
            p90: at(0.9),
            p99: at(0.99),
            p999: at(0.999),
            max: at(1.0),
            mean: self.0.mean() / 1000.0,
        })
    }
}

pub struct QueueStats {
    pub path: String,
    /// The report lists queues in the order in which the users were given them.
    pub first_user: usize,
    pub apps: u32,
    pub received: u64,
    pub preempted: u64,
    pub waits: Timings,
    /// The greatest age at which a request was seen still unmet. A queue that gets nothing has only this.
    pub longest_unmet: Duration,
}

impl QueueStats {
    fn new(path: String) -> Self {
        Self {
            path,
            first_user: usize::MAX,
            apps: 0,
            received: 0,
            preempted: 0,
            waits: Timings::coarse(),
            longest_unmet: Duration::ZERO,
        }
    }
}

/// The calls of some stretch of time.
#[derive(Default)]
pub struct Calls {
    pub heartbeats: Timings,
    pub allocates: Timings,
    pub waits: Timings,
    pub received: u64,
}

impl AddAssign<&Self> for Calls {
    fn add_assign(&mut self, other: &Self) {
        self.heartbeats.0 += &other.heartbeats.0;
        self.allocates.0 += &other.allocates.0;
        self.waits.0 += &other.waits.0;
        self.received += other.received;
    }
}

/// One part of the measured time.
pub struct Window {
    pub time: Duration,
    pub calls: Calls,
    /// By how much the server's queues of events that it had yet to handle grew.
    pub backlog_growth: i64,
    pub cpu_seconds: Option<f64>,
    /// For how long the tester's busiest thread had work.
    pub tester_busy: Duration,
}

/// About a second of the measured time.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Sample {
    /// When it ended, since measuring began.
    pub seconds: f64,
    pub heartbeats_per_second: f64,
    pub allocations_per_second: f64,
    pub percent_full: f64,
    pub heartbeat_latency_ms: Option<Percentiles>,
    pub allocate_latency_ms: Option<Percentiles>,
}

#[derive(Default)]
pub struct Stats {
    /// Since the last sample.
    pub latest: Calls,
    pub queues: Vec<QueueStats>,
    queue_indexes: FxHashMap<String, usize>,
    pub timeline: Vec<Sample>,
    pub windows: Vec<Window>,
    /// The server's, when the cluster had first filled and when measuring ended.
    pub filled_resident_mib: Option<f64>,
    pub resident_mib: Option<f64>,
    /// While measuring.
    pub apps_started: u64,
    pub scrapes: u64,
}

impl Stats {
    pub fn queue_index(&mut self, path: &str) -> usize {
        *self.queue_indexes.entry(path.into()).or_insert_with(|| {
            self.queues.push(QueueStats::new(path.into()));
            self.queues.len() - 1
        })
    }
}

impl Sample {
    pub fn new(calls: &Calls, length: Duration, earlier: Option<&Self>, percent_full: f64) -> Self {
        let seconds = length.as_secs_f64();
        Self {
            seconds: earlier.map_or(0.0, |earlier| earlier.seconds) + seconds,
            heartbeats_per_second: calls.heartbeats.count() as f64 / seconds,
            allocations_per_second: calls.received as f64 / seconds,
            percent_full,
            heartbeat_latency_ms: calls.heartbeats.percentiles(),
            allocate_latency_ms: calls.allocates.percentiles(),
        }
    }
}

/// One master's unmet requests, oldest first, in batches by when they were made.
#[derive(Default)]
pub struct PendingRequests {
    batches: VecDeque<(Instant, u32)>,
    count: u32,
}

impl PendingRequests {
    /// Adds requests made `at`, or withdraws the newest, until there are `count`.
    pub fn set(&mut self, count: u32, at: Instant) {
        if count > self.count {
            self.batches.push_back((at, count - self.count));
        }
        let mut surplus = self.count.saturating_sub(count);
        while surplus > 0
            && let Some((at, size)) = self.batches.pop_back()
        {
            if size > surplus {
                self.batches.push_back((at, size - surplus));
            }
            surplus = surplus.saturating_sub(size);
        }
        self.count = count;
    }

    /// Meets the oldest requests, and tells `met` when each batch of them was made.
    pub fn meet(&mut self, mut count: u32, mut met: impl FnMut(Instant, u32)) {
        while count > 0
            && let Some((at, size)) = self.batches.pop_front()
        {
            let part = size.min(count);
            if size > part {
                self.batches.push_front((at, size - part));
            }
            met(at, part);
            count -= part;
            self.count -= part;
        }
    }

    pub fn oldest(&self) -> Option<Instant> {
        self.batches.front().map(|&(at, _)| at)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn grants_meet_the_oldest_requests_and_a_lower_count_withdraws_the_newest() {
        let (mut requests, early) = (PendingRequests::default(), Instant::now());
        let late = early + Duration::from_secs(1);
        requests.set(3, early);
        requests.set(8, late);
        requests.set(5, late);
        let mut met = Vec::new();
        requests.meet(9, |at, count| met.push((at, count)));
        assert_eq!(met, [(early, 3), (late, 2)]);
        assert_eq!(requests.oldest(), None);
    }
}
