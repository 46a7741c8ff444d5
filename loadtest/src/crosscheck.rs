//! Holds the server's own figures against what the tester saw.

use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::Error;
use crate::books::QueueAccount;
use crate::http::{Counters, QueueFigures, Rest};
use crate::world::World;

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
    fn hold(&mut self, subject: &str, figure: &str, said: Option<i64>, seen: i64) {
        self.figures += 1;
        if said != Some(seen) {
            let said = said.map_or("nothing".into(), |said| said.to_string());
            self.disagreements
                .push(format!("{subject}, {figure}: the server says {said}, the tester saw {seen}"));
        }
    }
}

type Seen<'a> = [(&'a str, QueueAccount)];

pub async fn compare(rest: &Rest, world: &World, before: Option<&Counters>) -> Result<Agreement, Error> {
    rest.find_leader(world.options.patience).await;
    let (queues, counters) = (rest.queues().await?, rest.counters().await?);
    let (tally, books) = (world.tally.borrow(), world.books.borrow());
    let seen: Vec<_> =
        tally.queues.iter().map(|queue| &*queue.path).zip(books.queues.iter().copied()).collect();
    let after = counters.unwrap_or_default();
    // A server that restarts counts from zero again.
    let counts_on = !world.has_resynchronised.get();
    let metrics =
        before.map(|before| compare_metrics(counts_on.then_some(before), &after, &seen, world.options.nodes));
    Ok(Agreement { scheduler: compare_scheduler(&queues, &seen), metrics })
}

fn compare_scheduler(queues: &[QueueFigures], seen: &Seen) -> Comparison {
    let mut comparison = Comparison::default();
    let by_path: FxHashMap<_, _> = queues.iter().map(|queue| (&*queue.path, queue)).collect();
    for &(path, account) in seen {
        let said = by_path.get(path);
        comparison.hold(path, "containers", said.and_then(|queue| queue.containers), account.containers);
        comparison.hold(path, "MB in use", said.and_then(|queue| queue.mb), account.mb);
    }
    comparison
}

fn compare_metrics(before: Option<&Counters>, after: &Counters, seen: &Seen, nodes: u32) -> Comparison {
    let mut comparison = Comparison::default();
    comparison.hold("cluster", "running nodes", after.running_nodes, nodes.into());
    for &(path, account) in seen {
        let said = after.queues.get(path);
        comparison.hold(path, "containers", said.map(|queue| queue.containers), account.containers);
        comparison.hold(path, "MB in use", said.map(|queue| queue.mb), account.mb);
        let Some(earlier) = before.map(|before| before.queues.get(path).copied().unwrap_or_default()) else {
            continue;
        };
        let granted = said.map(|queue| queue.received - earlier.received);
        let preempted = said.map(|queue| queue.preempted - earlier.preempted);
        // No master hears of a kill that comes before it collects the container, or just as that ends.
        let unheard = preempted.map_or(0, |preempted| (preempted - account.preempted).max(0));
        comparison.hold(
            path,
            "containers preempted",
            preempted.map(|count| count - unheard),
            account.preempted,
        );
        let uncollected = |granted: i64| (granted - account.received).clamp(0, unheard);
        comparison.hold(
            path,
            "containers granted",
            granted.map(|count| count - uncollected(count)),
            account.received,
        );
    }
    comparison
}

#[cfg(test)]
mod tests {
    use super::*;

    const SEEN: QueueAccount = QueueAccount { containers: 2, mb: 4096, received: 10, preempted: 1 };

    #[test]
    fn a_wrong_figure_and_a_missing_queue_both_disagree() {
        let said =
            QueueFigures { path: "root.a".into(), takes_apps: true, containers: Some(3), mb: Some(4096) };
        let comparison = compare_scheduler(&[said], &[("root.a", SEEN), ("root.b", SEEN)]);
        assert_eq!(comparison.disagreements[0], "root.a, containers: the server says 3, the tester saw 2");
        assert_eq!((comparison.figures, comparison.disagreements.len()), (4, 3));
    }

    #[test]
    fn counters_are_read_from_where_they_stood_before_the_test() {
        let at = |received| Counters {
            running_nodes: Some(5),
            queues: [("root.a".into(), QueueAccount { received, preempted: received / 100, ..SEEN })].into(),
        };
        assert!(compare_metrics(Some(&at(95)), &at(105), &[("root.a", SEEN)], 5).disagreements.is_empty());
        assert_eq!(compare_metrics(Some(&at(95)), &at(106), &[("root.a", SEEN)], 5).disagreements.len(), 1);
    }
}
