//! Where an application's containers ran, so that their logs can be found after they have ended.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::container::NodeInfo;
use crate::{AppId, ContainerId};

/// The ended containers that one application remembers.
const KEPT: usize = 50_000;

#[derive(Clone, Debug, PartialEq)]
pub struct ContainerRun {
    pub container: ContainerId,
    pub node: Arc<NodeInfo>,
    pub is_am: bool,
    /// `None` while it runs.
    pub exit_status: Option<i32>,
}

#[derive(Clone, Debug, Default)]
pub struct ContainerHistory {
    /// Those that ended, in that order, then those that run.
    pub runs: Vec<ContainerRun>,
    /// How many have been dropped to save memory.
    pub forgotten: u64,
}

/// A run, less what its application knows anyway. A busy server holds a million.
#[derive(Debug)]
struct EndedContainer {
    node: Arc<NodeInfo>,
    number: u64,
    attempt: u32,
    exit_status: i32,
}

/// One application's containers that have ended, oldest first.
#[derive(Debug, Default)]
pub(super) struct EndedContainers {
    runs: VecDeque<EndedContainer>,
    pub forgotten: u64,
}

impl EndedContainers {
    pub(crate) fn count(&self) -> usize {
        self.runs.len()
    }

    pub(crate) fn note(&mut self, id: ContainerId, node: &Arc<NodeInfo>, exit_status: i32) {
        if self.runs.len() == KEPT {
            self.runs.pop_front();
            self.forgotten += 1;
        } else if self.runs.len() == self.runs.capacity() {
            // Doubling would leave up to half of the memory unused.
            self.runs.reserve_exact(4 + self.runs.len() / 4);
        }
        let (number, attempt) = (id.number, id.attempt.number);
        self.runs.push_back(EndedContainer { node: node.clone(), number, attempt, exit_status });
    }

    /// Each with its node and exit status.
    pub(crate) fn of(&self, app: AppId) -> impl Iterator<Item = (ContainerId, &Arc<NodeInfo>, i32)> {
        self.runs.iter().map(move |run| {
            let id = ContainerId { attempt: app.attempt(run.attempt), number: run.number };
            (id, &run.node, run.exit_status)
        })
    }

    /// Keeps the latest.
    pub(crate) fn trim(&mut self, kept: usize) {
        let excess = self.runs.len().saturating_sub(kept);
        self.runs.drain(..excess);
        self.forgotten += excess as u64;
        // A history that is trimmed every second keeps its room for the next.
        self.runs.shrink_to(kept + kept / 2);
    }

    pub(crate) fn close(&mut self) {
        self.runs.shrink_to_fit();
    }
}

/// The length to which the longest histories must be cut for all to fit `budget`, or `None` if they do.
pub fn longest_history(lengths: impl Iterator<Item = usize> + Clone, mut budget: usize) -> Option<usize> {
    if lengths.clone().sum::<usize>() <= budget {
        return None;
    }
    let mut lengths: Vec<_> = lengths.collect();
    lengths.sort_unstable();
    for (shorter, &length) in lengths.iter().enumerate() {
        let share = budget / (lengths.len() - shorter);
        if length > share {
            return Some(share);
        }
        budget -= length;
    }
    None
}

/// Bounds what all the applications that have ended remember together.
#[derive(Debug, Default)]
pub struct HistoryBudget {
    /// Oldest first, each with the length of its history.
    apps: VecDeque<(AppId, usize)>,
    total: usize,
}

impl HistoryBudget {
    const MAX_RUNS: usize = 2_000_000;

    /// Takes in an application that has ended, and returns those that must forget their histories.
    pub fn add(&mut self, app: AppId, runs: usize, apps_kept: usize) -> Vec<AppId> {
        self.apps.push_back((app, runs));
        self.total += runs;
        let mut over = Vec::new();
        while (self.total > Self::MAX_RUNS || self.apps.len() > apps_kept)
            && let Some((oldest, runs)) = self.apps.pop_front()
        {
            self.total -= runs;
            over.push(oldest);
        }
        over
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::NodeId;
    use crate::container::Generation;

    fn app(number: u32) -> AppId {
        AppId { cluster_timestamp: 1, number }
    }

    #[test]
    fn a_long_history_drops_its_oldest_and_counts_them() {
        let id = NodeId { host: "n".into(), port: 1 };
        let node = Arc::new(NodeInfo {
            id,
            generation: Generation(1),
            rack: "/r".into(),
            http_port: 2,
            takes_work_on_ask: false,
        });
        let (mut history, attempt) = (EndedContainers::default(), app(1).attempt(2));
        (1..=KEPT as u64 + 3).for_each(|number| history.note(attempt.container(1, number), &node, -7));
        assert_eq!((history.count(), history.forgotten), (KEPT, 3));
        assert_eq!(history.of(app(1)).next(), Some((attempt.container(1, 4), &node, -7)));
        history.trim(0);
        assert_eq!((history.runs.capacity(), history.forgotten), (0, KEPT as u64 + 3));
    }

    #[test]
    fn the_longest_live_histories_share_what_the_short_ones_leave() {
        let lengths = [900, 10, 500, 90].into_iter();
        assert_eq!(longest_history(lengths.clone(), 1500), None);
        assert_eq!(longest_history(lengths.clone(), 1499), Some(899));
        assert_eq!(longest_history(lengths, 500), Some(200));
    }

    #[test]
    fn the_oldest_ended_applications_give_way() {
        let mut budget = HistoryBudget::default();
        let fitting = (HistoryBudget::MAX_RUNS / KEPT) as u32;
        assert!((1..=fitting).all(|number| budget.add(app(number), KEPT, 1000).is_empty()));
        assert_eq!(budget.add(app(fitting + 1), 1, 1000), [app(1)]);
    }
}
