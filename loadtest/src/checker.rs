//! The tester's own record of which containers run where, against which the server is checked.

use std::time::Instant;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::epochs::Epochs;
use crate::protocol::{ContainerId, Size};

/// The most faults of one kind that a report spells out.
const FAULTS_KEPT: usize = 10;

struct LiveContainer {
    node: usize,
    queue: usize,
    size: Size,
}

#[derive(Default)]
struct NodeUsage {
    used: Size,
    containers: Vec<ContainerId>,
    /// The containers that it held whenever they came to more than it has.
    overcommits: Vec<Vec<(ContainerId, Size)>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct QueueCounts {
    pub containers: i64,
    pub mb: i64,
    /// Since the test began.
    pub received: i64,
    pub preempted: i64,
}

/// A container counts from when its master receives it until just before the server is told that it has
/// ended, so the server must have counted it all that time. The exception is a container that the server
/// killed, of which the tester hears late: it is taken out of any overcommit that it was part of.
pub struct AllocationChecker {
    pub node_size: Size,
    nodes: Vec<NodeUsage>,
    pub queues: Vec<QueueCounts>,
    /// Over all nodes.
    pub held: Size,
    /// The memory held, summed over time, and until when.
    mb_seconds: (f64, Instant),
    live: FxHashMap<ContainerId, LiveContainer>,
    /// A bit for every id ever received, 64 to an entry.
    seen: FxHashMap<ContainerId, u64>,
    /// The nodes that have overcommits.
    overcommitted_nodes: Vec<usize>,
    pub epochs: Epochs,
    /// Containers whose masters have yet to hear that they ended. It is kept only to test restarts.
    unreported: Option<FxHashSet<ContainerId>>,
    faults: Vec<String>,
}

/// A container's entry in [`AllocationChecker::seen`], and its bit there.
fn bit_of(id: ContainerId) -> (ContainerId, u64) {
    (ContainerId { number: id.number / 64, ..id }, 1 << (id.number % 64))
}

fn total(containers: &[(ContainerId, Size)]) -> Size {
    let mut total = Size::default();
    containers.iter().for_each(|&(_, size)| total += size);
    total
}

impl AllocationChecker {
    pub fn new(nodes: usize, node_size: Size) -> Self {
        Self {
            node_size,
            nodes: (0..nodes).map(|_| NodeUsage::default()).collect(),
            queues: Vec::new(),
            held: Size::default(),
            mb_seconds: (0.0, Instant::now()),
            live: FxHashMap::default(),
            seen: FxHashMap::default(),
            overcommitted_nodes: Vec::new(),
            epochs: Epochs::default(),
            unreported: None,
            faults: Vec::new(),
        }
    }

    pub fn expecting_every_end_reported(self) -> Self {
        Self { unreported: Some(FxHashSet::default()), ..self }
    }

    /// For a scheduler that places containers by their memory alone.
    pub fn ignore_vcores(&mut self) {
        self.node_size.vcores = i64::MAX;
    }

    /// The container's master has been told of its end.
    pub fn note_end_reported(&mut self, id: ContainerId) {
        self.unreported.as_mut().map(|unreported| unreported.remove(&id));
    }

    pub fn is_every_end_reported(&self) -> bool {
        self.unreported.as_ref().is_none_or(|unreported| unreported.is_empty())
    }

    /// Since the test began.
    pub fn count_mb_seconds(&mut self) -> f64 {
        let ((sum, until), now) = (self.mb_seconds, Instant::now());
        self.mb_seconds = (sum + self.held.mb as f64 * (now - until).as_secs_f64(), now);
        self.mb_seconds.0
    }

    pub fn fault(&mut self, fault: String) {
        if self.faults.len() < FAULTS_KEPT {
            self.faults.push(fault);
        }
    }

    /// Returns false if the id has been received before.
    pub fn receive(&mut self, id: ContainerId, node: usize, queue: usize, size: Size) -> bool {
        let (entry, bit) = bit_of(id);
        let seen = self.seen.entry(entry).or_default();
        if *seen & bit != 0 {
            self.fault(format!("{id} was handed out twice"));
            return false;
        }
        *seen |= bit;
        if !self.epochs.note_grant(id.epoch()) {
            self.fault(format!("{id} was granted after a later leader had begun to grant"));
        }
        self.live.insert(id, LiveContainer { node, queue, size });
        let queue = &mut self.queues[queue];
        queue.received += 1;
        queue.containers += 1;
        queue.mb += size.mb;
        self.count_mb_seconds();
        self.held += size;

        let counts = &mut self.nodes[node];
        counts.used += size;
        counts.containers.push(id);
        if !counts.used.fits_in(self.node_size) && counts.overcommits.len() < FAULTS_KEPT {
            if counts.overcommits.is_empty() {
                self.overcommitted_nodes.push(node);
            }
            counts.overcommits.push(counts.containers.iter().map(|id| (*id, self.live[id].size)).collect());
        }
        true
    }

    /// The container's node is about to report its end.
    pub fn finish(&mut self, id: ContainerId) {
        let Some(LiveContainer { node, queue, size }) = self.live.remove(&id) else { return };
        self.unreported.as_mut().map(|unreported| unreported.insert(id));
        self.count_mb_seconds();
        self.held -= size;
        self.nodes[node].used -= size;
        self.nodes[node].containers.retain(|&other| other != id);
        self.queues[queue].containers -= 1;
        self.queues[queue].mb -= size.mb;
    }

    fn was_received(&self, id: ContainerId) -> bool {
        let (entry, bit) = bit_of(id);
        self.seen.get(&entry).is_some_and(|seen| seen & bit != 0)
    }

    /// Only a test of restarts may lose a reply.
    pub fn was_lost_with_its_reply(&self, id: ContainerId) -> bool {
        self.unreported.is_some() && !self.was_received(id)
    }

    /// A master of `queue` has heard that the server preempted the container.
    pub fn preempt(&mut self, id: ContainerId, queue: usize) {
        if self.was_received(id) {
            self.queues[queue].preempted += 1;
        }
        let node = self.live.get(&id).map(|live| live.node);
        self.finish(id);
        let mut clear = |node: usize| {
            self.nodes[node].overcommits.retain_mut(|held| {
                held.retain(|&(other, _)| other != id);
                !total(held).fits_in(self.node_size)
            });
            self.nodes[node].overcommits.is_empty()
        };
        match node {
            Some(node) if clear(node) => self.overcommitted_nodes.retain(|&other| other != node),
            Some(_) => {}
            None => self.overcommitted_nodes.retain(|&other| !clear(other)),
        }
    }

    /// Final once every master has heard of its kills.
    pub fn faults(&self, name: impl Fn(usize) -> String) -> Vec<String> {
        let overcommitted = self.overcommitted_nodes.iter().take(FAULTS_KEPT).map(|&node| {
            let (held, has) = (total(&self.nodes[node].overcommits[0]), self.node_size);
            let amounts = |size: Size| match has.vcores {
                i64::MAX => format!("{} MB", size.mb),
                _ => format!("{} MB and {} vcores", size.mb, size.vcores),
            };
            format!("node {} was overcommitted: it held {} of {}", name(node), amounts(held), amounts(has))
        });
        let unreported = self.unreported.iter().flatten().take(FAULTS_KEPT);
        let unreported =
            unreported.map(|id| format!("{id} ended or was stopped, and its master was never told"));
        self.faults.iter().cloned().chain(overcommitted).chain(unreported).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HALF: Size = Size { mb: 1024, vcores: 1 };

    fn id(number: u64) -> ContainerId {
        ContainerId { cluster_timestamp: 1, app: 1, attempt: 1, number }
    }

    fn full_node() -> AllocationChecker {
        let mut checker = AllocationChecker::new(1, Size { mb: 2048, vcores: 8 });
        checker.queues.push(QueueCounts::default());
        assert!(checker.receive(id(1), 0, 0, HALF) && checker.receive(id(2), 0, 0, HALF));
        checker
    }

    fn faults(checker: &AllocationChecker) -> Vec<String> {
        checker.faults(|node| format!("n{node}"))
    }

    #[test]
    fn space_may_be_granted_again_once_its_container_has_finished() {
        let mut checker = full_node();
        checker.finish(id(1));
        checker.receive(id(3), 0, 0, HALF);
        assert!(faults(&checker).is_empty());
        assert_eq!(checker.queues[0], QueueCounts { containers: 2, mb: 2048, received: 3, preempted: 0 });
    }

    #[test]
    fn an_overcommit_is_remembered_after_it_has_passed() {
        let mut checker = full_node();
        checker.receive(id(3), 0, 0, HALF);
        checker.finish(id(1));
        assert_eq!(
            faults(&checker),
            ["node n0 was overcommitted: it held 3072 MB and 3 vcores of 2048 MB and 8 vcores"]
        );
    }

    #[test]
    fn late_news_of_a_kill_excuses_only_the_space_that_it_freed() {
        let mut checker = full_node();
        checker.receive(id(3), 0, 0, HALF);
        checker.receive(id(4), 0, 0, HALF);
        checker.preempt(id(1), 0);
        assert_eq!(faults(&checker).len(), 1);
        checker.finish(id(2));
        checker.preempt(id(2), 0);
        assert!(faults(&checker).is_empty());
    }

    #[test]
    fn a_deposed_leaders_grant_and_an_end_that_nobody_hears_of_are_faults() {
        let mut checker = full_node().expecting_every_end_reported();
        checker.finish(id(1));
        checker.finish(id(2));
        checker.note_end_reported(id(2));
        checker.receive(id((1 << 40) + 1), 0, 0, HALF);
        checker.receive(id(3), 0, 0, HALF);
        assert_eq!(
            faults(&checker),
            [
                "container_1_0001_01_000003 was granted after a later leader had begun to grant",
                "container_1_0001_01_000001 ended or was stopped, and its master was never told"
            ]
        );
    }

    #[test]
    fn an_id_may_not_come_back_even_after_its_container_has_finished() {
        let mut checker = full_node();
        checker.finish(id(1));
        assert!(!checker.receive(id(1), 0, 0, HALF));
        assert_eq!(faults(&checker), ["container_1_0001_01_000001 was handed out twice"]);
    }
}
