//! How others reach a node actor, and what they can read of it without a message.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use heddle_policy::Millis;
use heddle_policy::lifecycle::node::{NodeRecord, NodeRegistered, NodeRegistration, NodeState};
use parking_lot::Mutex;

use crate::mail::Mailbox;
use crate::messages::{NodeCall, Reply};

pub(crate) struct NodeHandle {
    pub mailbox: Mailbox<NodeCall>,
    pub status: Arc<NodeStatus>,
}

impl NodeHandle {
    /// The caller holds the entry, which therefore cannot be forgotten before the node is back.
    pub(crate) fn register(&self, registration: NodeRegistration, reply: Reply<NodeRegistered>) {
        self.status.arriving.fetch_add(1, Ordering::SeqCst);
        self.mailbox.send(NodeCall::Register(Box::new(registration), reply));
    }
}

/// What the actor posts for others to read without a message.
#[derive(Default)]
pub(crate) struct NodeStatus {
    record: Mutex<Option<NodeRecord>>,
    deadline: AtomicU64,
    /// Registrations in its mailbox.
    arriving: AtomicU32,
}

impl NodeStatus {
    pub(crate) fn post_record(&self, record: &NodeRecord) {
        *self.record.lock() = Some(record.clone());
    }

    /// What moves with every heartbeat.
    #[inline]
    pub(crate) fn post_figures(&self, latest: &NodeRecord, deadline: Millis) {
        if let Some(posted) = &mut *self.record.lock() {
            posted.copy_figures(latest);
        }
        self.deadline.store(deadline, Ordering::Relaxed);
    }

    pub(crate) fn registration_handled(&self) {
        self.arriving.fetch_sub(1, Ordering::SeqCst);
    }

    pub(crate) fn record(&self) -> Option<NodeRecord> {
        self.record.lock().clone()
    }

    pub(crate) fn state(&self) -> Option<NodeState> {
        self.record.lock().as_ref().map(|record| record.state)
    }

    /// When it left the cluster, unless it is on its way back.
    pub(crate) fn gone_since(&self) -> Option<Millis> {
        if self.arriving.load(Ordering::SeqCst) > 0 {
            return None;
        }
        let record = self.record.lock();
        record.as_ref().filter(|record| !record.state.is_active()).map(|record| record.state_since)
    }

    pub(crate) fn deadline(&self) -> Millis {
        self.deadline.load(Ordering::Relaxed)
    }
}
