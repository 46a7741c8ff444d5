//! How much of a leaf one user may hold.

use crate::calculator::Scale;
use crate::config::{CapacityQueueSpec, Entitlement, SchedulerConfig};
use crate::context::ClusterContext;
use crate::leaf::LeafQueue;
use crate::leaf::users::User;
use crate::reason::{Blocked, Reason};
use crate::{Partition, Resources};

/// Whom the queue is shared among.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum UserSet {
    Asking,
    /// The same users, on a partition that they only borrow.
    Borrowing,
    /// Idle users too. Preemption goes by this.
    All,
}

/// A leaf's users on one partition.
#[derive(Clone, Copy, Debug)]
pub(crate) struct UserTotals {
    /// The sum of their shares of the partition.
    pub ratio: f32,
    pub asking_used: Resources,
    /// Of those whom the queue is shared among.
    pub weight: f32,
}

impl UserTotals {
    #[inline]
    fn of(leaf: &LeafQueue, partition: Partition, among: UserSet) -> Self {
        let users = &leaf.users;
        Self {
            ratio: users.ratio[partition],
            asking_used: users.asking_used[partition],
            weight: if among == UserSet::All { users.all_weight as f32 } else { users.asking_weight as f32 },
        }
    }
}

/// The limit of a user of weight 1.
#[derive(Clone, Copy, Debug)]
pub(crate) struct UserLimit {
    amount: Resources,
    /// Whether `user-limit-factor` sets it, and not `minimum-user-limit-percent`.
    pub is_ceiling: bool,
}

impl UserLimit {
    #[inline]
    pub(crate) fn new(
        leaf: &LeafQueue,
        spec: &CapacityQueueSpec,
        partition: Partition,
        among: UserSet,
    ) -> Self {
        Self::in_leaf(UserTotals::of(leaf, partition, among), among, leaf, spec, partition)
    }

    /// The limit as it would be if `user` were asking, and had been given `more`.
    pub(crate) fn after_granting(
        leaf: &LeafQueue,
        spec: &CapacityQueueSpec,
        partition: Partition,
        user: &User,
        more: Resources,
    ) -> Self {
        let (mut totals, scale) =
            (UserTotals::of(leaf, partition, UserSet::Asking), leaf.context.cluster.scale_on(partition));
        totals.ratio += scale.calculator.ratio(&more, scale.cluster).min(1.0);
        totals.asking_used += more;
        if !user.is_asking() {
            totals.asking_used += user.usage[partition].held();
            totals.weight += user.weight;
        }
        Self::in_leaf(totals, UserSet::Asking, leaf, spec, partition)
    }

    #[inline]
    fn in_leaf(
        totals: UserTotals,
        among: UserSet,
        leaf: &LeafQueue,
        spec: &CapacityQueueSpec,
        partition: Partition,
    ) -> Self {
        let (cluster, entitlement) = (&leaf.context.cluster, &leaf.context.entitlements[partition]);
        Self::within(
            totals,
            among,
            spec,
            entitlement,
            cluster.scale_on(partition),
            cluster.config.min_allocation,
        )
    }

    #[inline]
    pub(crate) fn within(
        totals: UserTotals,
        among: UserSet,
        spec: &CapacityQueueSpec,
        entitlement: &Entitlement,
        scale: Scale,
        smallest: Resources,
    ) -> Self {
        let calculator = scale.calculator;
        let base = scale.max(entitlement.guaranteed, smallest);
        let consumed = calculator.mul_up(*scale.cluster, totals.ratio, &smallest);
        let current = if scale.less(&consumed, &base) { base } else { consumed + smallest };
        let divided = if among == UserSet::All { current } else { totals.asking_used + smallest };
        let equal_part = calculator.div_ceil(divided, totals.weight);
        let shared = scale.max(equal_part, calculator.fraction_up(current, spec.min_user_limit_percent, 100));
        let ceiling = if among == UserSet::Borrowing {
            *scale.cluster
        } else if spec.user_limit_factor == -1.0 || entitlement.guaranteed.is_none() {
            calculator.round_down(entitlement.maximum, &smallest)
        } else {
            base.scaled(spec.user_limit_factor.into())
        };
        let amount = calculator.round_up(scale.min(shared, ceiling), &smallest);
        Self { amount, is_ceiling: !scale.less(&shared, &ceiling) }
    }

    #[inline]
    pub(crate) fn of(&self, user: &User, cluster: &ClusterContext) -> Resources {
        self.for_weight(user.weight, &cluster.config)
    }

    #[inline]
    pub(crate) fn for_weight(&self, weight: f32, config: &SchedulerConfig) -> Resources {
        config.calculator().mul_down(self.amount, weight, &config.min_allocation)
    }
}

/// The new container is not counted, so a user can end up one container over.
#[inline]
pub(crate) fn check(cluster: &ClusterContext, limit: Resources, used: Resources) -> Result<(), Blocked> {
    if cluster.scale().greater(&used, &limit) {
        Err(Blocked::amounts(Reason::UserLimit, limit, used))
    } else {
        Ok(())
    }
}

/// How much an app must give up in reservations before its user may have more.
#[inline]
pub(crate) fn excess(
    cluster: &ClusterContext,
    limit: Resources,
    used: Resources,
    releasable: impl FnOnce() -> Resources,
) -> Result<Resources, Blocked> {
    match check(cluster, limit, used) {
        Ok(()) => Ok(Resources::NONE),
        Err(blocked) => check(cluster, limit, used - releasable()).map(|()| used - limit).or(Err(blocked)),
    }
}

/// The part of an AM's headroom that its user's and its queue's limits set.
pub(crate) fn headroom(
    leaf: &LeafQueue,
    spec: &CapacityQueueSpec,
    user: &User,
    partition: Partition,
) -> Resources {
    let cluster = &leaf.context.cluster;
    let user_limit = UserLimit::new(leaf, spec, partition, UserSet::Asking).of(user, cluster);
    let is_labelled = partition != Partition::DEFAULT;
    let queue_limit =
        if is_labelled { leaf.context.entitlements[partition].maximum } else { leaf.call_context.limit };
    let left = user_limit.beyond(user.usage[partition].held());
    let left = left.min_each(queue_limit.beyond(leaf.usage[partition].held()));
    cluster.config.calculator().round_down(left, &cluster.config.min_allocation)
}
