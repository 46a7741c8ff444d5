//! The time after a start in which nothing is placed or preempted, since nodes have yet to say what they run.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use heddle_policy::Millis;

use super::RmContext;
use crate::messages::Command;

pub(crate) struct RecoveryWait {
    pub started: Millis,
    is_over: AtomicBool,
    awaited_nodes: AtomicUsize,
    /// Otherwise only the time ends the wait.
    knows_every_node: AtomicBool,
}

impl RecoveryWait {
    pub(crate) fn new(started: Millis) -> Self {
        Self { started, is_over: false.into(), awaited_nodes: 0.into(), knows_every_node: true.into() }
    }

    pub(crate) fn is_over(&self) -> bool {
        self.is_over.load(Ordering::SeqCst)
    }

    pub(crate) fn awaited_nodes(&self) -> usize {
        self.awaited_nodes.load(Ordering::SeqCst)
    }

    pub(crate) fn await_nodes(&self, count: usize, knows_every_node: bool) {
        self.knows_every_node.store(knows_every_node, Ordering::SeqCst);
        self.awaited_nodes.store(count, Ordering::SeqCst);
    }
}

impl RmContext {
    pub(crate) fn node_is_accounted_for(&self) {
        let was_last = self.recovery.awaited_nodes.fetch_sub(1, Ordering::SeqCst) == 1;
        if was_last && self.recovery.knows_every_node.load(Ordering::SeqCst) {
            self.resume();
        }
    }

    pub(crate) fn resume(&self) {
        if !self.recovery.is_over.swap(true, Ordering::SeqCst) {
            let missing_nodes = self.recovery.awaited_nodes();
            let millis = self.clock.now().saturating_sub(self.recovery.started);
            tracing::debug!(millis, missing_nodes, "scheduling begins");
            self.allocator.mailbox.send(Command::Recovering(false));
            self.preemption.connect(&self.allocator);
        }
    }
}
