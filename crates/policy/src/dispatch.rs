//! Chooses among FIFO, Capacity and Fair wherever their rules for placing containers differ.

use smallvec::{SmallVec, smallvec};

use crate::app::SchedulerApp;
use crate::capacity::activation::{am_limit, user_am_limit};
use crate::capacity::descent::{handed_down, reset_limits};
use crate::capacity::user_limit::{UserLimit, UserSet};
use crate::config::{SchedulerConfig, SchedulerKind};
use crate::container::{Generation, Locality};
use crate::leaf::users::User;
use crate::leaf::{Choice, LeafQueue, OrderedApp};
use crate::offer::{Assignment, MinUseful, Offer};
use crate::rank::RankedList;
use crate::spec::QueueSpec;
use crate::tree::{QueueTree, SchedulingMode};
use crate::usage::PerPartition;
use crate::{Partition, QueueId, Resources, capacity, fair, fifo};

/// Offers a node to a leaf's apps in their order, or to `only` some of them.
#[inline]
pub(crate) fn offer(leaf: &mut LeafQueue, offer: &Offer, only: Option<RankedList<OrderedApp>>) -> Assignment {
    match leaf.context.spec {
        QueueSpec::Fifo(_) => fifo::serve(leaf, offer),
        QueueSpec::Capacity(_) => capacity::serve::offer(leaf, offer, only),
        QueueSpec::Fair(_) => fair::serve::offer(leaf, offer, only),
    }
}

/// Offers a node to the app that has reserved it.
pub(crate) fn offer_reserved(leaf: &mut LeafQueue, offer: &Offer, slot: usize) -> Assignment {
    match leaf.context.spec {
        QueueSpec::Fifo(_) => Assignment::Closed,
        QueueSpec::Capacity(_) => capacity::serve::reserved(leaf, offer, slot),
        QueueSpec::Fair(_) => fair::serve::reserved(leaf, offer, slot),
    }
}

/// The app's reservations that must go for a claimed container to be within its limits. `None` if it cannot be.
pub(crate) fn check_claim(leaf: &LeafQueue, choice: &Choice, offer: &Offer) -> Option<Vec<Generation>> {
    match &leaf.context.spec {
        QueueSpec::Fifo(_) => None,
        QueueSpec::Capacity(spec) => capacity::claim::reservations_to_release(leaf, spec, choice, offer),
        QueueSpec::Fair(spec) => {
            let within_share =
                fair::limits::check_am_share(leaf, spec, &leaf.apps[choice.slot], offer.bound).is_ok();
            (within_share && choice.size.fits_in(&offer.room)).then(Vec::new)
        }
    }
}

/// The [`Offer::bound`] that a descent would give a leaf now.
pub(crate) fn offer_bound(tree: &QueueTree, leaf: QueueId, partition: Partition) -> Resources {
    match tree[leaf].spec {
        QueueSpec::Capacity(_) => handed_down(tree, leaf, partition, false),
        QueueSpec::Fifo(_) | QueueSpec::Fair(_) => tree.free(partition),
    }
}

/// Follows a change of the queues' entitlements.
pub(crate) fn update_limits(tree: &mut QueueTree) {
    if let SchedulerKind::Capacity(_) = tree.cluster().config.kind {
        reset_limits(tree);
    }
}

/// The least free space with which a node that holds no reservation is worth offering.
pub fn least_useful_room(tree: &QueueTree) -> Resources {
    let (root, cluster, mode) =
        (&tree[QueueId::ROOT], tree.cluster(), SchedulingMode::own(Partition::DEFAULT));
    let wants_no_node = tree.is_exhausted(mode) && cluster.on(mode.partition).nodes == cluster.nodes;
    let min_useful = tree.min_useful(QueueId::ROOT, mode).unwrap_or(&MinUseful::ANY);
    let smallest = cluster.config.calculator().counted(cluster.config.min_allocation);
    match root.spec {
        _ if !cluster.shortcuts => Resources::LOWEST,
        _ if wants_no_node || !root.is_asking() => Resources::UNLIMITED,
        QueueSpec::Capacity(_) => smallest,
        QueueSpec::Fifo(_) => smallest.max_each(min_useful.free),
        QueueSpec::Fair(_) if min_useful.total == Resources::UNLIMITED => min_useful.free,
        QueueSpec::Fair(_) => Resources::LOWEST,
    }
}

/// The part of an AM's headroom that its queue and its user set, on each partition that it asks on.
pub(crate) fn queue_headroom(leaf: &LeafQueue, app: &SchedulerApp) -> SmallVec<[(Partition, Resources); 1]> {
    match &leaf.context.spec {
        QueueSpec::Fifo(_) => smallvec![(Partition::DEFAULT, Resources::UNLIMITED)],
        QueueSpec::Fair(spec) => smallvec![(Partition::DEFAULT, fair::limits::headroom(leaf, spec))],
        QueueSpec::Capacity(spec) => {
            let partitions = if app.asked_on.is_empty() { &[Partition::DEFAULT] } else { &app.asked_on[..] };
            let user = leaf.user_of(app);
            partitions.iter().map(|&on| (on, capacity::user_limit::headroom(leaf, spec, user, on))).collect()
        }
    }
}

/// An AM's headroom on a partition where its queue and its user allow it `allowed`.
pub(crate) fn cluster_headroom(
    tree: &QueueTree,
    partition: Partition,
    allowed: Resources,
    free_on_blacklisted: impl FnOnce() -> Resources,
) -> Resources {
    let (cluster, free) = (tree.cluster(), tree.free(partition));
    match cluster.config.kind {
        SchedulerKind::Fifo(_) => free,
        SchedulerKind::Capacity(_) => cluster.scale_on(partition).min(free, allowed),
        SchedulerKind::Fair(_) => allowed.min_each(free - free_on_blacklisted()),
    }
}

/// The limit that a user would have after being given `more`, if the scheduler limits users.
pub(crate) fn user_limit_after(
    leaf: &LeafQueue,
    user: &User,
    partition: Partition,
    more: Resources,
) -> Option<UserLimit> {
    Some(UserLimit::after_granting(leaf, leaf.context.spec.capacity()?, partition, user, more))
}

/// A leaf's AM limit, and that of a user of weight 1. `free` is what the unlabelled nodes have free.
pub(crate) fn am_limits(
    leaf: &LeafQueue,
    free: Resources,
) -> (PerPartition<Resources>, PerPartition<Resources>) {
    match &leaf.context.spec {
        QueueSpec::Fifo(_) => Default::default(),
        QueueSpec::Capacity(spec) => (
            on_each_partition(leaf, |partition| am_limit(leaf, spec, partition)),
            on_each_partition(leaf, |partition| user_am_limit(leaf, spec, partition, 1.0)),
        ),
        QueueSpec::Fair(spec) => {
            let (mut limit, available) = (PerPartition::default(), fair::limits::available(leaf, free));
            limit[Partition::DEFAULT] = fair::limits::am_limit(spec, leaf.fair_share, available);
            (limit, PerPartition::default())
        }
    }
}

/// Blank if the scheduler does not limit users.
#[derive(Default)]
pub(crate) struct UserLimits {
    pub am_limit: PerPartition<Resources>,
    pub limit: PerPartition<Resources>,
    pub limit_among_all: PerPartition<Resources>,
}

pub(crate) fn user_limits(leaf: &LeafQueue, user: &User) -> UserLimits {
    let Some(spec) = leaf.context.spec.capacity() else { return UserLimits::default() };
    let limit = |among| {
        on_each_partition(leaf, |on| UserLimit::new(leaf, spec, on, among).of(user, &leaf.context.cluster))
    };
    UserLimits {
        am_limit: on_each_partition(leaf, |partition| user_am_limit(leaf, spec, partition, user.weight)),
        limit: limit(UserSet::Asking),
        limit_among_all: limit(UserSet::All),
    }
}

fn on_each_partition(leaf: &LeafQueue, figure: impl Fn(Partition) -> Resources) -> PerPartition<Resources> {
    let mut figures = PerPartition::default();
    leaf.context.cluster.all_partitions().for_each(|partition| figures[partition] = figure(partition));
    figures
}

/// How much one heartbeat may still be given.
#[derive(Clone, Copy, Debug)]
pub struct HeartbeatQuota {
    containers: u32,
    off_switch: u32,
    amount: Resources,
}

impl HeartbeatQuota {
    pub fn for_heartbeat(config: &SchedulerConfig, free: Resources) -> Self {
        let any = Self { containers: u32::MAX, off_switch: u32::MAX, amount: Resources::UNLIMITED };
        match &config.kind {
            SchedulerKind::Capacity(capacity) if capacity.multiple_assignments => Self {
                containers: capacity.max_assignments.unwrap_or(u32::MAX),
                off_switch: capacity.max_offswitch_assignments,
                ..any
            },
            SchedulerKind::Fair(fair) if fair.assign_multiple && fair.dynamic_max_assign => {
                Self { amount: free.scaled(0.5), ..any }
            }
            SchedulerKind::Fair(fair) if fair.assign_multiple => {
                Self { containers: fair.max_assign.unwrap_or(u32::MAX), ..any }
            }
            // FIFO's one answer already fills the node.
            _ => Self { containers: 1, ..any },
        }
    }

    /// Counts an answer, and says whether the node is offered again.
    pub fn goes_on_after(&mut self, answer: &Assignment) -> bool {
        let Assignment::Granted { locality, size } = *answer else { return false };
        self.containers = self.containers.saturating_sub(1);
        self.off_switch = self.off_switch.saturating_sub(u32::from(locality == Locality::Any));
        self.amount -= size;
        self.containers > 0 && self.off_switch > 0 && Resources::NONE.fits_in(&self.amount)
    }
}
