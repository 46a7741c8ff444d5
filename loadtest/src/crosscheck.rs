//! Compares the server's own figures with what the tester saw.

use std::sync::atomic::Ordering;

use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::Error;
use crate::checker::QueueCounts;
use crate::cluster::SimulatedCluster;
use crate::http::{Counters, ReportedQueue, Rest};

#[derive(Debug, Default, Serialize)]
pub struct Comparison {
    pub figures: usize,
    pub disagreements: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Agreement {
    /// `/ws/v1/cluster/scheduler`.
    pub scheduler: Comparison,
    /// `/metrics`. `None` for a server that is not Heddle.
    pub metrics: Option<Comparison>,
}

impl Agreement {
    pub fn holds(&self) -> bool {
        self.scheduler.disagreements.is_empty()
            && self.metrics.iter().all(|metrics| metrics.disagreements.is_empty())
    }
}

impl Comparison {
    fn compare(&mut self, subject: &str, figure: &str, reported: Option<i64>, seen: i64) {
        self.figures += 1;
        if reported != Some(seen) {
            let reported = reported.map_or("nothing".into(), |reported| reported.to_string());
            self.disagreements
                .push(format!("{subject}, {figure}: the server says {reported}, the tester saw {seen}"));
        }
    }
}

type Seen<'a> = [(&'a str, QueueCounts)];

pub async fn compare(
    rest: &Rest,
    cluster: &SimulatedCluster,
    before: Option<&Counters>,
) -> Result<Agreement, Error> {
    rest.find_leader(cluster.options.patience).await;
    let (queues, counters) = (rest.queues().await?, rest.counters().await?);
    let (containers, stats) = (cluster.containers.lock(), cluster.stats.lock());
    let seen: Vec<_> = stats
        .queues
        .iter()
        .map(|queue| &*queue.path)
        .zip(containers.checker.queues.iter().copied())
        .collect();
    let after = counters.unwrap_or_default();
    // A server that restarts counts from zero again.
    let counts_on = !cluster.has_resynchronised.load(Ordering::Relaxed);
    let metrics = before
        .map(|before| compare_metrics(counts_on.then_some(before), &after, &seen, cluster.options.nodes));
    Ok(Agreement { scheduler: compare_scheduler(&queues, &seen), metrics })
}

fn compare_scheduler(queues: &[ReportedQueue], seen: &Seen) -> Comparison {
    let mut comparison = Comparison::default();
    let by_path: FxHashMap<_, _> = queues.iter().map(|queue| (&*queue.path, queue)).collect();
    for &(path, counts) in seen {
        let reported = by_path.get(path);
        comparison.compare(
            path,
            "containers",
            reported.and_then(|queue| queue.containers),
            counts.containers,
        );
        comparison.compare(path, "MB in use", reported.and_then(|queue| queue.mb), counts.mb);
    }
    comparison
}

fn compare_metrics(before: Option<&Counters>, after: &Counters, seen: &Seen, nodes: u32) -> Comparison {
    let mut comparison = Comparison::default();
    comparison.compare("cluster", "running nodes", after.running_nodes, nodes.into());
    for &(path, counts) in seen {
        let reported = after.queues.get(path);
        comparison.compare(path, "containers", reported.map(|queue| queue.containers), counts.containers);
        comparison.compare(path, "MB in use", reported.map(|queue| queue.mb), counts.mb);
        let Some(earlier) = before.map(|before| before.queues.get(path).copied().unwrap_or_default()) else {
            continue;
        };
        let granted = reported.map(|queue| queue.received - earlier.received);
        let preempted = reported.map(|queue| queue.preempted - earlier.preempted);
        // No master hears of a kill that comes before it collects the container, or just as that ends.
        let unreported = preempted.map_or(0, |preempted| (preempted - counts.preempted).max(0));
        comparison.compare(
            path,
            "containers preempted",
            preempted.map(|count| count - unreported),
            counts.preempted,
        );
        let uncollected = |granted: i64| (granted - counts.received).clamp(0, unreported);
        comparison.compare(
            path,
            "containers granted",
            granted.map(|count| count - uncollected(count)),
            counts.received,
        );
    }
    comparison
}

#[cfg(test)]
mod tests {
    use super::*;

    const SEEN: QueueCounts = QueueCounts { containers: 2, mb: 4096, received: 10, preempted: 1 };

    #[test]
    fn a_wrong_figure_and_a_missing_queue_both_disagree() {
        let reported =
            ReportedQueue { path: "root.a".into(), takes_apps: true, containers: Some(3), mb: Some(4096) };
        let comparison = compare_scheduler(&[reported], &[("root.a", SEEN), ("root.b", SEEN)]);
        assert_eq!(comparison.disagreements[0], "root.a, containers: the server says 3, the tester saw 2");
        assert_eq!((comparison.figures, comparison.disagreements.len()), (4, 3));
    }

    #[test]
    fn counters_are_read_from_where_they_stood_before_the_test() {
        let at = |received| Counters {
            running_nodes: Some(5),
            queues: [("root.a".into(), QueueCounts { received, preempted: received / 100, ..SEEN })].into(),
        };
        assert!(compare_metrics(Some(&at(95)), &at(105), &[("root.a", SEEN)], 5).disagreements.is_empty());
        assert_eq!(compare_metrics(Some(&at(95)), &at(106), &[("root.a", SEEN)], 5).disagreements.len(), 1);
    }
}
