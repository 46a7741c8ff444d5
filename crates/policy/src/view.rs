//! A snapshot of the scheduler, for everyone who reads and for the preemption actor.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::acl::Identity;
use crate::claim::Claim;
use crate::config::{
    AppLimits, Entitlement, LiveQueue, QueueState, RefreshFault, SchedulerConfig, SchedulerKind,
    check_refresh, short_name,
};
use crate::container::{Container, NodeInfo, Reservation};
use crate::reason::Wait;
use crate::request::{Ask, AskKey, Blacklist};
use crate::spec::{QueueSpec, Right, granted};
use crate::usage::{PerPartition, Usage};
use crate::{AppId, AttemptId, Millis, Name, Partition, QueueId, Resources};

#[derive(Clone, Debug)]
pub struct SchedulerView {
    pub at: Millis,
    pub config: Arc<SchedulerConfig>,
    /// All partitions together.
    pub total: Resources,
    pub nodes: usize,
    /// The configured maximum, capped by the largest node once start-up is over.
    pub max_allocation: Resources,
    /// By [`Partition`]; the first is the unlabelled one.
    pub partitions: Vec<PartitionView>,
    /// Root first, and each parent before its children.
    pub queues: Vec<QueueView>,
    pub reservations: Vec<Reservation>,
    pub queue_positions: FxHashMap<Name, usize>,
    /// The position of each app's queue, and of the app in that queue.
    pub app_positions: FxHashMap<AppId, (usize, usize)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PartitionView {
    pub label: Name,
    pub exclusive: bool,
    /// False once the label is removed from the cluster.
    pub declared: bool,
    pub total: Resources,
    pub nodes: usize,
}

#[derive(Clone, Debug)]
pub struct QueueView {
    pub id: QueueId,
    pub path: Name,
    /// Positions in [`SchedulerView::queues`].
    pub parent: Option<usize>,
    pub children: Vec<usize>,
    pub is_leaf: bool,
    /// Made on demand, or no longer in the file.
    pub is_dynamic: bool,
    pub state: QueueState,
    pub spec: QueueSpec,
    /// The largest container, with the cluster's cap applied.
    pub max_allocation: Resources,
    /// Descendants included.
    pub usage: PerPartition<Usage>,
    /// By [`Partition`]. Under Fair, `guaranteed` and `maximum` are the queue's minimum and maximum.
    pub partitions: Vec<QueuePartitionView>,
    pub fair: FairFigures,
    /// Capacity leaves only.
    pub app_limits: Option<AppLimits>,
    /// Descendants included.
    pub app_counts: AppCounts,
    /// Descendants included.
    pub counters: Counters,
    /// Since when it has been asking for more while holding less than its guarantee.
    pub below_guarantee_since: Option<Millis>,
    /// Leaves only.
    pub users: Vec<UserView>,
    /// Leaves only: active apps in the order of service, then the others in their order of waiting.
    pub apps: Vec<AppView>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct QueuePartitionView {
    pub entitlement: Entitlement,
    /// Fractions of the guarantee, and of the partition.
    pub used_capacity: f32,
    pub abs_used_capacity: f32,
    /// Leaves only. Under Fair the limit is the one that `maxAMShare` gives.
    pub am_used: Resources,
    pub am_limit: Resources,
    /// For a user of weight 1.
    pub user_am_limit: Resources,
}

/// Zero unless the scheduler is Fair.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct FairFigures {
    /// As of the last update.
    pub demand: Resources,
    pub fair_share: Resources,
    pub steady_share: Resources,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct AppCounts {
    pub active: u32,
    /// Held back by an AM limit.
    pub pending: u32,
    /// Held back by a limit on running apps.
    pub non_runnable: u32,
}

/// Totals since the queue was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    pub apps_submitted: u64,
    /// By `Locality`: node, rack, any.
    pub allocated: [u64; 3],
    pub released: u64,
    pub preempted: u64,
    pub millis_below_guarantee: Millis,
}

#[derive(Clone, Debug)]
pub struct UserView {
    pub name: Name,
    pub weight: f32,
    /// Whether Capacity counts the user among those who share the queue now.
    pub is_asking: bool,
    pub app_counts: AppCounts,
    pub usage: PerPartition<Usage>,
    pub am_used: PerPartition<Resources>,
    /// Capacity only.
    pub am_limit: PerPartition<Resources>,
    /// Capacity only: the limit among asking users, and among all the queue's users.
    pub limit: PerPartition<Resources>,
    pub limit_among_all: PerPartition<Resources>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// May be given containers.
    Active,
    /// Held back by Capacity's AM limits.
    Pending,
    /// Held back by a limit on running apps.
    NonRunnable,
    /// Between attempts.
    Idle,
}

#[derive(Clone, Debug)]
pub struct AppView {
    pub id: AppId,
    pub attempt: Option<AttemptId>,
    pub user: Name,
    pub priority: i32,
    /// When the attempt reached the scheduler.
    pub started: Millis,
    pub stage: Stage,
    pub usage: PerPartition<Usage>,
    /// What the AM counts for against the AM limits, and where.
    pub am_size: Resources,
    pub am_partition: Partition,
    /// True once the AM has its container, and for an unmanaged AM.
    pub am_placed: bool,
    /// `steady_share` stays zero.
    pub fair: FairFigures,
    /// Since when it has had unmet asks, or been held back, without being granted anything.
    pub waiting_since: Option<Millis>,
    /// One for each unmet key in the order of service, up to [`MAX_WAITS`]. Empty if nothing waits.
    pub waits: Vec<Wait>,
    /// The latest size whose vcores or other resources the memory-only calculator dropped.
    pub uncounted: Option<Uncounted>,
}

/// The most unmet keys that a snapshot explains for one app.
pub const MAX_WAITS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Uncounted {
    pub requested: Resources,
    pub scheduled: Resources,
}

/// A snapshot with every container and node, taken when preemption needs victims.
#[derive(Clone, Debug)]
pub struct FullView {
    pub view: Arc<SchedulerView>,
    /// In order of registration.
    pub nodes: Vec<FullNodeView>,
    pub apps: FxHashMap<AppId, FullAppView>,
}

#[derive(Clone, Debug)]
pub struct FullNodeView {
    pub info: Arc<NodeInfo>,
    pub partition: Partition,
    pub total: Resources,
    pub free: Resources,
    pub takes_work: bool,
    pub containers: Vec<Arc<Container>>,
    pub reservation: Option<Reservation>,
    /// Those not yet served, oldest first.
    pub claims: Vec<Claim>,
}

#[derive(Clone, Debug, Default)]
pub struct FullAppView {
    /// Oldest first, each with its node's partition.
    pub containers: Vec<(Arc<Container>, Partition)>,
    /// Unmet keys in the order of service.
    pub demands: Vec<DemandView>,
    /// The hosts and racks that it will not run on now.
    pub blacklist: Blacklist,
}

#[derive(Clone, Debug)]
pub struct DemandView {
    pub key: AskKey,
    pub partition: Partition,
    pub anywhere: Ask,
    /// Hosts and racks.
    pub places: Vec<Ask>,
}

impl std::ops::AddAssign for AppCounts {
    fn add_assign(&mut self, other: Self) {
        self.active += other.active;
        self.pending += other.pending;
        self.non_runnable += other.non_runnable;
    }
}

impl AppCounts {
    pub(crate) fn restage(&mut self, from: Stage, to: Stage) {
        for (stage, change) in [(from, -1), (to, 1)] {
            let count = match stage {
                Stage::Active => &mut self.active,
                Stage::Pending => &mut self.pending,
                Stage::NonRunnable => &mut self.non_runnable,
                Stage::Idle => continue,
            };
            *count = count.saturating_add_signed(change);
        }
    }

    pub fn total(&self) -> u32 {
        self.active + self.pending + self.non_runnable
    }

    pub fn runnable(&self) -> u32 {
        self.active + self.pending
    }
}

impl QueueView {
    pub fn name(&self) -> &str {
        short_name(&self.path)
    }

    /// Over all partitions. Capacity counts reservations, and the others do not.
    pub fn used(&self) -> Resources {
        self.usage.total(|usage| self.spec.used(usage))
    }
}

impl SchedulerView {
    pub fn root(&self) -> &QueueView {
        &self.queues[0]
    }

    pub fn queue(&self, path: &str) -> Option<&QueueView> {
        self.queue_positions.get(path).map(|&position| &self.queues[position])
    }

    /// Every reason for which the scheduler, as of this snapshot, would refuse `new`.
    pub fn check_refresh(&self, new: &SchedulerConfig) -> Vec<RefreshFault> {
        let live = self.queues.iter().map(|queue| LiveQueue {
            path: &queue.path,
            is_leaf: queue.is_leaf,
            is_dynamic: queue.is_dynamic,
            state: queue.state,
            has_apps: queue.app_counts.total() > 0,
            spec: queue.spec.capacity(),
        });
        check_refresh(&live.collect::<Vec<_>>(), &self.config, new)
    }

    /// A queue by full path, by path without `root.`, or by a short name that only it has.
    pub fn queue_called(&self, name: &str) -> Option<&QueueView> {
        self.queue(name).or_else(|| self.queue(&format!("root.{name}"))).or_else(|| {
            let mut named = self.queues.iter().filter(|queue| queue.name() == name);
            named.next().filter(|_| named.next().is_none())
        })
    }

    pub fn app(&self, id: AppId) -> Option<(&QueueView, &AppView)> {
        let &(queue, app) = self.app_positions.get(&id)?;
        Some((&self.queues[queue], &self.queues[queue].apps[app]))
    }

    pub fn leaves(&self) -> impl Iterator<Item = &QueueView> {
        self.queues.iter().filter(|queue| queue.is_leaf)
    }

    pub fn children<'a>(&'a self, queue: &'a QueueView) -> impl Iterator<Item = &'a QueueView> {
        queue.children.iter().map(|&position| &self.queues[position])
    }

    /// A queue, then its ancestors.
    pub fn lineage<'a>(&'a self, queue: &'a QueueView) -> impl Iterator<Item = &'a QueueView> {
        std::iter::successors(Some(queue), |queue| queue.parent.map(|position| &self.queues[position]))
    }

    /// Whether the queue's containers may be preempted for another queue, and for an app of its own.
    pub fn preemptable(&self, queue: &QueueView) -> (bool, bool) {
        match (&self.config.kind, queue.spec.capacity(), queue.spec.fair()) {
            (SchedulerKind::Capacity(config), Some(spec), _) => {
                let between = config.preemption.enabled && !spec.preemption_disabled;
                (
                    between,
                    between && config.preemption.intra_queue.enabled && !spec.intra_queue_preemption_disabled,
                )
            }
            (SchedulerKind::Fair(config), _, Some(spec)) => {
                let allowed = config.preemption.enabled && spec.preemptable;
                (allowed, allowed)
            }
            _ => (false, false),
        }
    }

    /// What the queue's use is measured against: its guarantee under Capacity, its fair share under Fair, and the
    /// whole cluster under FIFO.
    pub fn share(&self, queue: &QueueView) -> Resources {
        match queue.spec {
            QueueSpec::Fifo(_) => self.total,
            QueueSpec::Capacity(_) => {
                queue.partitions.first().map_or(self.total, |it| it.entitlement.guaranteed)
            }
            QueueSpec::Fair(_) => queue.fair.fair_share,
        }
    }

    /// What the queue ACLs say, whether or not `yarn.acl.enable` has them checked.
    pub fn grants(&self, queue: &QueueView, who: &Identity, right: Right) -> bool {
        granted(self.lineage(queue).map(|queue| &queue.spec), who, right)
    }

    pub fn partition(&self, label: &str) -> Option<Partition> {
        self.partitions.iter().position(|partition| &*partition.label == label).map(|at| Partition(at as u16))
    }
}

/// The outcome of one Fair update, on its way from the preemption actor to the queues.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Shares {
    pub queues: Vec<QueueShares>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct QueueShares {
    pub path: Name,
    pub fair_share: Resources,
    pub steady_share: Resources,
    pub apps: Vec<AppShare>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AppShare {
    pub app: AppId,
    pub fair_share: Resources,
    /// Whether it is owed some of its queue's minimum share, which lets it reserve nodes.
    pub below_min_share: bool,
}
