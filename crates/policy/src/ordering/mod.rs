//! The ordering policies. Each turns an app or a queue into a [`Rank`], by which leaves and the tree keep
//! their members sorted as usage changes.

pub mod capacity;
pub mod fair;

use self::capacity::SiblingQueue;
use self::fair::Schedulable;
use crate::app::SchedulerApp;
use crate::config::{Amount, Entitlement};
use crate::context::ClusterContext;
use crate::rank::Rank;
use crate::spec::QueueSpec;
use crate::{Partition, Resources};

/// FIFO's only order, and the others' last resort.
#[inline]
pub(crate) fn by_submission(app: &SchedulerApp) -> Rank {
    Rank { start: app.id.cluster_timestamp, tie: app.id.number.into(), ..Rank::default() }
}

#[inline]
pub(crate) fn rank_app(app: &SchedulerApp, leaf: &QueueSpec, cluster: &ClusterContext) -> Rank {
    match leaf {
        QueueSpec::Fifo(_) => by_submission(app),
        QueueSpec::Capacity(spec) => capacity::of_app(app, spec, cluster),
        QueueSpec::Fair(spec) => fair::of_app(app, spec.policy, cluster),
    }
}

/// What the policies read of a queue, on one partition.
pub(crate) struct QueueFigures<'a> {
    pub spec: &'a QueueSpec,
    pub partition: Partition,
    /// The partition is only lent to it, so it needs no access to the label.
    pub borrowing: bool,
    pub used: &'a Resources,
    pub entitlement: &'a Entitlement,
    pub demand: &'a Resources,
    /// Among its siblings.
    pub position: u64,
}

/// `None` if the queue may not use the partition.
#[inline]
pub(crate) fn rank_queue(
    queue: QueueFigures<'_>,
    parent: &QueueSpec,
    cluster: &ClusterContext,
) -> Option<Rank> {
    let QueueFigures { spec, partition, borrowing, used, entitlement, demand, position } = queue;
    match (spec, parent) {
        (QueueSpec::Capacity(spec), QueueSpec::Capacity(parent)) => {
            let label = &cluster.on(partition).label;
            let has_access = spec.labels.allows(label);
            let written = spec.absolute.then(|| spec.capacities.get(label)).flatten();
            let written = written
                .and_then(|on| if let Amount::Absolute(sum) = &on.capacity { Some(sum) } else { None });
            let sibling =
                SiblingQueue { used, entitlement, written, priority: spec.priority, has_access, position };
            let (smallest, on) = (cluster.config.min_allocation, cluster.scale_on(partition));
            (has_access || borrowing)
                .then(|| capacity::of_queue(&sibling, parent.queue_ordering, smallest, on))
        }
        (QueueSpec::Fair(spec), QueueSpec::Fair(parent)) => {
            let (minimum, weight, tie) = (&spec.min_resources, spec.weight, position);
            Some(fair::rank(
                &Schedulable { used, demand, minimum, weight, start: 0, tie },
                parent.policy,
                cluster,
            ))
        }
        _ => Some(Rank::default()),
    }
}
