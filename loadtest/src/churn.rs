//! The churn workload's rule for when containers end.

use std::collections::VecDeque;

const FILL_PERCENT: usize = 80;

/// While masters hold more than the threshold, nodes are emptied in the order in which they became full.
pub struct Churn {
    per_node: usize,
    fill_threshold: usize,
    /// Containers that masters have received, on nodes that have not been chosen since.
    held: Vec<usize>,
    total: usize,
    full: VecDeque<usize>,
}

/// The number of containers above which a cluster counts as filled.
pub fn fill_threshold(nodes: usize, per_node: usize) -> usize {
    nodes * per_node * FILL_PERCENT / 100
}

impl Churn {
    pub fn new(nodes: usize, per_node: usize) -> Self {
        Self {
            per_node,
            fill_threshold: fill_threshold(nodes, per_node),
            held: vec![0; nodes],
            total: 0,
            full: VecDeque::new(),
        }
    }

    pub fn note_start(&mut self, node: usize) {
        self.total += 1;
        self.held[node] += 1;
        if self.held[node] == self.per_node {
            self.full.push_back(node);
        }
    }

    /// The server took a container back before its node was chosen.
    pub fn note_stop(&mut self, node: usize) {
        self.total -= 1;
        self.held[node] -= 1;
        self.full.retain(|&full| full != node);
    }

    /// A node that must now finish all that it runs.
    pub fn next_to_empty(&mut self) -> Option<usize> {
        let node = self.full.pop_front_if(|_| self.total > self.fill_threshold)?;
        self.total -= std::mem::take(&mut self.held[node]);
        Some(node)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_node_that_has_been_full_longest_is_emptied_once_over_four_fifths_are_held() {
        let mut churn = Churn::new(5, 2);
        [3, 1, 1, 3, 0, 0, 2, 2].into_iter().for_each(|node| churn.note_start(node));
        assert_eq!(churn.next_to_empty(), None);
        churn.note_start(4);
        assert_eq!([churn.next_to_empty(), churn.next_to_empty()], [Some(1), None]);

        churn.note_stop(3);
        [1, 1, 4].into_iter().for_each(|node| churn.note_start(node));
        assert_eq!(churn.next_to_empty(), Some(0));
    }
}
