//! Capacity's order of sibling queues, and of the apps in a leaf.

use std::f64::consts::LN_2;

use super::fair;
use crate::Resources;
use crate::app::SchedulerApp;
use crate::calculator::Scale;
use crate::config::{AppOrdering, CapacityQueueSpec, Entitlement, QueueOrdering};
use crate::context::ClusterContext;
use crate::rank::{Rank, ascending, descending};

/// What a queue uses, as a fraction of its guarantee.
#[inline]
pub fn used_capacity(used: &Resources, guaranteed: Resources, smallest: Resources, on: Scale<'_>) -> f32 {
    if on.cluster.is_none() { 0.0 } else { on.divide(used, &on.max(guaranteed, smallest)) }
}

/// What a queue uses, as a fraction of the partition.
#[inline]
pub fn abs_used_capacity(used: &Resources, on: Scale<'_>) -> f32 {
    if on.cluster.is_none() { 0.0 } else { on.divide(used, on.cluster) }
}

/// A queue among its siblings, on one partition.
#[derive(Clone, Copy, Debug)]
pub struct SiblingQueue<'a> {
    pub used: &'a Resources,
    pub entitlement: &'a Entitlement,
    /// Its capacity, where that is written as an amount.
    pub written: Option<&'a Resources>,
    pub priority: i32,
    pub has_access: bool,
    pub position: u64,
}

#[inline]
pub fn of_queue(
    queue: &SiblingQueue<'_>,
    ordering: QueueOrdering,
    smallest: Resources,
    on: Scale<'_>,
) -> Rank {
    let has_guarantee = queue.entitlement.abs_capacity > 0.0;
    let used = if has_guarantee {
        used_capacity(queue.used, queue.entitlement.guaranteed, smallest, on)
    } else {
        abs_used_capacity(queue.used, on)
    };
    // Priority decides only between queues on the same side of their guarantees.
    let priority = if ordering == QueueOrdering::PriorityUtilization { queue.priority } else { 0 };
    let class = u8::from(!queue.has_access) << 2 | u8::from(!has_guarantee) << 1 | u8::from(used >= 1.0);
    let (size, second_size) = match queue.written.filter(|amount| !amount.is_none()) {
        Some(amount) => (descending(amount.mb()), descending(amount.vcores())),
        None => (u64::MAX, !ascending(queue.entitlement.abs_capacity.into())),
    };
    let figures = [descending(priority.into()), ascending(used.into()), size, second_size];
    Rank { class, figures, start: 0, tie: queue.position }
}

/// Higher priority, then lower id. Pending apps are activated in this order whatever the leaf's policy.
#[inline]
pub(crate) fn by_priority(app: &SchedulerApp) -> Rank {
    Rank { figures: [descending(app.priority.into()), 0, 0, 0], ..super::by_submission(app) }
}

#[inline]
pub(crate) fn of_app(app: &SchedulerApp, leaf: &CapacityQueueSpec, cluster: &ClusterContext) -> Rank {
    let by_use = |figures| {
        let start = app.attempt.map_or(0, |attempt| attempt.arrival);
        Rank { class: 0, figures, start, tie: app.id.number.into() }
    };
    match leaf.app_ordering {
        AppOrdering::Fifo | AppOrdering::FifoWithPartitions | AppOrdering::FifoForPendingApps => {
            by_priority(app)
        }
        AppOrdering::Fair => {
            let used = app.allocated().mb() as f64;
            let size = || (used + app.pending().mb() as f64).ln_1p() / LN_2;
            by_use([ascending(if leaf.size_based_weight { used / size() } else { used }), 0, 0, 0])
        }
        AppOrdering::Drf => {
            let kinds = cluster.config.types.count();
            by_use(fair::dominant_first(&app.allocated(), &cluster.total, kinds, |_, share| share))
        }
    }
}
