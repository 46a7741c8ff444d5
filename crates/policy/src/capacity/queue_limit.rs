//! How far a queue may grow on one offer.

use crate::context::ClusterContext;
use crate::reason::{Blocked, Reason};
use crate::{Partition, Resources};

/// The limit that a parent hands down: what it has left, plus what the child already uses.
#[inline]
pub(crate) fn for_child(cluster: &ClusterContext, left: Resources, child_used: Resources) -> Resources {
    cluster.config.calculator().round_down(left + child_used, &cluster.config.min_allocation)
}

/// The limit in force.
#[inline]
pub(crate) fn in_force(
    cluster: &ClusterContext,
    maximum: Resources,
    handed_down: Resources,
    borrowed: Option<Partition>,
) -> Resources {
    borrowed.map_or_else(|| cluster.scale().min(maximum, handed_down), |lender| on_lent(cluster, lender))
}

/// A queue that borrows a partition is bound only by the partition.
#[inline]
pub(crate) fn on_lent(cluster: &ClusterContext, lender: Partition) -> Resources {
    cluster.on(lender).total
}

/// The limit that a leaf's AM limit and headroom follow until the next one is handed down.
pub(crate) fn remembered(cluster: &ClusterContext, maximum: Resources, handed_down: Resources) -> Resources {
    let whole_containers = cluster.config.calculator().round_down(maximum, &cluster.config.min_allocation);
    cluster.scale().min(whole_containers, handed_down)
}

/// The reservations that may be given up to make way for a container.
#[inline]
pub(crate) fn releasable(cluster: &ClusterContext, reserved: Resources) -> Resources {
    let continues = cluster.config.as_capacity().is_some_and(|config| config.reservations_continue_looking);
    if continues { reserved } else { Resources::NONE }
}

/// A queue is entered while it is below its limit, or would be without the `releasable` reservations.
#[inline]
pub(crate) fn may_enter(
    cluster: &ClusterContext,
    limit: &Resources,
    used: Resources,
    releasable: Resources,
) -> bool {
    cluster.scale().less(&used, limit) || cluster.scale().less(&(used - releasable), limit)
}

#[inline]
pub(crate) fn check_headroom(
    cluster: &ClusterContext,
    size: &Resources,
    limit: Resources,
    used: Resources,
    releasable: Resources,
) -> Result<(), Blocked> {
    if cluster.config.calculator().fits(size, &(limit - used + releasable)) {
        return Ok(());
    }
    Err(Blocked::amounts(Reason::QueueMaximum, limit, used))
}
