//! Headroom that preemption has freed under a limit. Holding a node is not enough for it, since any
//! other node with room could use it up.

use rustc_hash::FxHashMap;

use super::SchedulerState;
use crate::claim::{Claim, ClaimId, binds_claims};
use crate::offer::Offer;
use crate::tree::SchedulingMode;
use crate::{Name, Partition, QueueId, Resources};

#[derive(Clone, Debug)]
struct ClaimHeadroom {
    leaf: QueueId,
    partition: Partition,
    size: Resources,
    queues: Vec<QueueId>,
    user: Option<Name>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct HeldHeadroom {
    holds: FxHashMap<ClaimId, ClaimHeadroom>,
    by_queue: FxHashMap<(QueueId, Partition), Resources>,
    /// How many claims wait on each user's limit.
    by_user: FxHashMap<(QueueId, Partition, Name), usize>,
}

impl SchedulerState {
    /// The queues from `leaf` up whose maximum a claim must stay within.
    pub(crate) fn bounds_of_claims(
        &self,
        leaf: QueueId,
        partition: Partition,
    ) -> impl Iterator<Item = QueueId> {
        let (calculator, total) = (self.config().calculator(), &self.tree.cluster().on(partition).total);
        let maximum = move |queue: QueueId| &self.tree[queue].entitlements[partition].maximum;
        self.tree.lineage(leaf).filter(move |&queue| binds_claims(calculator, maximum(queue), total))
    }

    pub(super) fn hold_headroom(&mut self, claim: &Claim, partition: Partition) {
        let lifts_any = claim.lifted.maximum || claim.lifted.user_limit;
        let Some(entry) = self.app_table.get(claim.attempt.app).filter(|_| lifts_any) else { return };
        let (leaf, user) = (entry.leaf, claim.lifted.user_limit.then(|| entry.user.clone()));
        let queues: Vec<_> =
            self.bounds_of_claims(leaf, partition).filter(|_| claim.lifted.maximum).collect();
        for &queue in &queues {
            *self.held.by_queue.entry((queue, partition)).or_default() += claim.size;
        }
        if let Some(user) = &user {
            *self.held.by_user.entry((leaf, partition, user.clone())).or_default() += 1;
        }
        self.held.holds.insert(claim.id, ClaimHeadroom { leaf, partition, size: claim.size, queues, user });
    }

    pub(super) fn release_headroom(&mut self, id: ClaimId) {
        let Some(ClaimHeadroom { leaf, partition, size, queues, user }) = self.held.holds.remove(&id) else {
            return;
        };
        for &queue in &queues {
            *self.held.by_queue.entry((queue, partition)).or_default() -= size;
        }
        if let Some(user) = user {
            *self.held.by_user.entry((leaf, partition, user)).or_default() -= 1;
        }
        self.held.by_queue.retain(|_, held| !held.is_none());
        self.held.by_user.retain(|_, claims| *claims > 0);
        // The leaves that were refused for this hold may now want a node.
        let top = queues.last().copied().unwrap_or(leaf);
        for busy in self.tree.busy_leaves() {
            if self.tree.lineage(busy).any(|queue| queue == top) {
                self.tree.forget_declines(busy);
            }
        }
    }

    /// Takes what is held for claims out of an ordinary offer.
    #[inline]
    pub fn less_held_headroom(&self, leaf: QueueId, offer: &mut Offer) {
        if self.held.holds.is_empty() || offer.borrowing {
            return;
        }
        let partition = offer.node.partition;
        for queue in self.tree.lineage(leaf) {
            let Some(&held) = self.held.by_queue.get(&(queue, partition)) else { continue };
            self.lower_room(leaf, offer, self.tree.room(queue, SchedulingMode::own(partition)) - held);
        }
        let here = self.held.by_user.keys().filter(|&&(queue, on, _)| (queue, on) == (leaf, partition));
        offer.exclusions.get_or_insert_default().users.extend(here.map(|(_, _, user)| user.clone()));
    }

    /// A partition that is only borrowed has no maximums.
    pub(crate) fn lower_room(&self, leaf: QueueId, offer: &mut Offer, room: Resources) {
        if offer.borrowing || room == Resources::UNLIMITED {
            return;
        }
        offer.room = offer.room.min_each(room);
        if self.config().features().hands_down_limits {
            offer.bound = offer.bound.min_each(self.tree[leaf].used(offer.node.partition) + room);
        }
    }
}
