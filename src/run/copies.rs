//! Which copies wait, run and have ended, and what each end means.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use heddle_policy::ContainerId;
use heddle_policy::lifecycle::exit;

use super::error::{NOT_RUN, SIGNALLED};

/// How often one copy may be run again because of a node. Preemption has no such limit.
const MAX_NODE_FAULT_RETRIES: u32 = 3;
const SIGKILL: u8 = 9;

pub struct Copies {
    count: u32,
    waiting: BTreeSet<u32>,
    running: HashMap<ContainerId, u32>,
    node_faults: HashMap<u32, u32>,
    failures: BTreeMap<u32, u8>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum CopyResult {
    Succeeded,
    Failed,
    RunAgain,
}

impl Copies {
    pub fn new(count: u32) -> Self {
        let (running, node_faults, failures) = Default::default();
        Self { count, waiting: (0..count).collect(), running, node_faults, failures }
    }

    pub fn waiting(&self) -> usize {
        self.waiting.len()
    }

    pub fn failed(&self) -> usize {
        self.failures.len()
    }

    pub fn progress(&self) -> f32 {
        1.0 - (self.waiting.len() + self.running.len()) as f32 / self.count as f32
    }

    /// The copy that is to run in `container`, unless none waits.
    pub fn place(&mut self, container: ContainerId) -> Option<u32> {
        let copy = self.waiting.pop_first()?;
        self.running.insert(container, copy);
        Some(copy)
    }

    /// Takes back a copy that `container` never started. That is no try of the copy's.
    pub fn put_back(&mut self, container: ContainerId) {
        self.waiting.extend(self.running.remove(&container));
    }

    /// `None` if no copy ran in `container`.
    pub fn end(&mut self, container: ContainerId, status: i32) -> Option<CopyResult> {
        let copy = self.running.remove(&container)?;
        let may_retry = match status {
            exit::SUCCESS => return Some(CopyResult::Succeeded),
            exit::PREEMPTED => true,
            exit::ABORTED | exit::DISKS_FAILED | exit::KILLED_BY_RM => {
                let faults = self.node_faults.entry(copy).or_default();
                *faults += 1;
                *faults <= MAX_NODE_FAULT_RETRIES
            }
            _ => false,
        };
        if may_retry {
            self.waiting.insert(copy);
            return Some(CopyResult::RunAgain);
        }
        let status = match status {
            exit::OVER_PHYSICAL_MEMORY | exit::OVER_VIRTUAL_MEMORY => SIGNALLED + SIGKILL,
            status => status.try_into().unwrap_or(NOT_RUN),
        };
        self.failures.insert(copy, status);
        Some(CopyResult::Failed)
    }

    /// Once all have ended: zero, or the status of the lowest-numbered copy that failed.
    pub fn result(&self) -> Option<u8> {
        let is_over = self.waiting.is_empty() && self.running.is_empty();
        is_over.then(|| self.failures.values().next().copied().unwrap_or(0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn container(number: u64) -> ContainerId {
        heddle_policy::AppId { cluster_timestamp: 1, number: 1 }.attempt(1).container(0, number)
    }

    #[test]
    fn the_result_is_that_of_the_first_copy_that_failed_whichever_ends_first() {
        let mut copies = Copies::new(3);
        assert_eq!(
            [1, 2, 3, 4].map(|number| copies.place(container(number))),
            [Some(0), Some(1), Some(2), None]
        );
        assert_eq!(copies.end(container(4), exit::ABORTED), None);
        copies.end(container(3), 9);
        copies.end(container(2), exit::OVER_PHYSICAL_MEMORY);
        assert_eq!(copies.result(), None);
        copies.end(container(1), 0);
        assert_eq!(copies.result(), Some(137));
    }

    #[test]
    fn preemption_is_always_forgiven_and_a_lost_node_three_times() {
        let mut copies = Copies::new(1);
        for status in [[exit::PREEMPTED; 10].as_slice(), &[exit::ABORTED; 3]].concat() {
            copies.place(container(1));
            assert_eq!(copies.end(container(1), status), Some(CopyResult::RunAgain));
        }
        copies.place(container(1));
        assert_eq!(copies.end(container(1), exit::ABORTED), Some(CopyResult::Failed));
        assert_eq!(copies.result(), Some(125));
    }
}
