//! What a gang must fit in: each queue's maximum, its user's limit, and the nodes.

use std::sync::Arc;

use super::{BlockedBy, GangDemand, GangWait, PartitionDemand};
use crate::capacity::user_limit;
use crate::container::Container;
use crate::reason::{Blocked, Reason};
use crate::scheduler::SchedulerState;
use crate::{Name, Partition, QueueId, Resources};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum LimitScope {
    Queue(QueueId, Partition),
    User(QueueId, Partition, Name),
}

/// An AM that has its container.
#[derive(Debug)]
pub(super) struct RunningAm {
    pub container: Arc<Container>,
    pub leaf: QueueId,
    pub user: Name,
    pub partition: Partition,
    /// Its node's position among the review's nodes.
    pub gang_node: usize,
}

impl LimitScope {
    pub(crate) fn place(&self) -> (QueueId, Partition) {
        let (Self::Queue(queue, partition) | Self::User(queue, partition, _)) = self;
        (*queue, *partition)
    }

    pub(crate) fn counts(&self, state: &SchedulerState, am: &RunningAm) -> bool {
        self.place().1 == am.partition
            && match self {
                Self::Queue(queue, _) => state.tree.lineage(am.leaf).any(|id| id == *queue),
                Self::User(leaf, _, user) => (am.leaf, &am.user) == (*leaf, user),
            }
    }
}

/// One limit, and the part of the gang that counts against it.
#[derive(Debug)]
pub(super) struct GangLimit<'a> {
    pub scope: LimitScope,
    pub portion: &'a PartitionDemand,
}

impl<'a> GangLimit<'a> {
    pub(crate) fn all(
        state: &SchedulerState,
        gang_demand: &'a GangDemand,
        leaf: QueueId,
        user: &Name,
    ) -> Vec<Self> {
        let mut limits = Vec::new();
        for portion in &gang_demand.portions {
            let queues = state.bounds_of_claims(leaf, portion.partition);
            let scopes = queues.map(|queue| LimitScope::Queue(queue, portion.partition));
            let own = portion.user.as_ref().map(|_| LimitScope::User(leaf, portion.partition, user.clone()));
            limits.extend(scopes.chain(own).map(|scope| Self { scope, portion }));
        }
        limits
    }

    pub(crate) fn used(&self, state: &SchedulerState) -> Resources {
        match (&self.scope, &self.portion.user) {
            (LimitScope::User(..), Some(user)) => user.used,
            _ => state.tree[self.scope.place().0].used(self.portion.partition),
        }
    }

    /// Whether the gang is within the limit while `others` count against it too.
    pub(crate) fn check(&self, state: &SchedulerState, others: Resources) -> Result<(), GangWait> {
        if let (LimitScope::User(..), Some(user)) = (&self.scope, &self.portion.user) {
            let outcome = user_limit::check(state.tree.cluster(), user.limit, others + user.all_but_last);
            return outcome.map_err(|_| GangWait {
                blocked: Blocked::amounts(Reason::UserLimit, user.limit, user.used),
                blocked_by: BlockedBy::User { is_ceiling: user.is_ceiling },
            });
        }
        let (queue, partition) = (&state.tree[self.scope.place().0], self.portion.partition);
        let maximum = queue.entitlements[partition].maximum;
        if state.config().calculator().fits(&(others + self.portion.total), &maximum) {
            return Ok(());
        }
        let blocked = Blocked::amounts(Reason::QueueMaximum, maximum, queue.used(partition));
        Err(GangWait { blocked, blocked_by: BlockedBy::Queue(queue.path.clone(), partition) })
    }
}
