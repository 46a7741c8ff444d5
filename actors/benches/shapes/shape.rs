//! How each shape differs from the plain case.

use heddle_policy::Resources;
use heddle_policy::config::{
    Amount, CapacityQueueSpec, FairAmount, FairQueueSpec, NO_LABEL, SchedulerConfig, SchedulerKind,
};

use crate::common::{CONTAINER, NODES, configuration, leaf_path};

pub(crate) const LEAVES: usize = 100;
pub(crate) const LABEL: &str = "other";
/// Twice a node. It may be asked for because one node, which never heartbeats, is as large.
pub(crate) const LARGE: Resources = Resources::new(131_072, 1);
/// The part of the cluster that a queue or a user at its limit holds.
const LIMIT_PERCENT: f32 = 0.1;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Shape {
    /// 500 apps in 100 leaves always want more, and each heartbeat finishes up to eight containers.
    Plain,
    /// Every leaf but the first is at its maximum.
    QueueLimits,
    /// The users of every leaf but the first are at their limit.
    UserLimits,
    /// Each container is wanted on one of three hosts.
    Hosts,
    /// A thousand apps, all in one leaf.
    Crowd,
    /// Half of the leaves ask only for more than any node has.
    LargeAsks,
    /// Half of the nodes are in an exclusive partition that nobody asks for.
    Partitions,
    /// The first leaf holds the whole cluster when the others arrive, and none of its containers ends.
    Preemption,
    /// The queues are refreshed every second.
    Refresh,
    /// All nodes register at once while apps wait. A registration counts as a heartbeat.
    Registration,
}

pub(crate) const SHAPES: [(&str, Shape); 10] = [
    ("plain", Shape::Plain),
    ("queue-limits", Shape::QueueLimits),
    ("user-limits", Shape::UserLimits),
    ("hosts", Shape::Hosts),
    ("crowd", Shape::Crowd),
    ("large-asks", Shape::LargeAsks),
    ("partitions", Shape::Partitions),
    ("preemption", Shape::Preemption),
    ("refresh", Shape::Refresh),
    ("registration", Shape::Registration),
];

impl Shape {
    pub(crate) fn exists_under_fair(self) -> bool {
        !matches!(self, Self::UserLimits | Self::Partitions)
    }

    /// Each app's leaf.
    pub(crate) fn leaves_of_apps(self) -> Vec<usize> {
        if self == Self::Crowd { vec![0; 1000] } else { (0..500).map(|app| app % LEAVES).collect() }
    }

    /// The size and number of containers that an app of this leaf keeps asking for.
    pub(crate) fn wants(self, leaf: usize) -> (Resources, u32) {
        match self {
            Self::LargeAsks if leaf >= LEAVES / 2 => (LARGE, 320),
            Self::QueueLimits | Self::UserLimits | Self::Preemption if leaf == 0 => (CONTAINER, 32_000),
            _ => (CONTAINER, 320),
        }
    }

    pub(crate) fn configuration(self, scheduler: &str) -> SchedulerConfig {
        let mut config = configuration(scheduler, LEAVES);
        (config.max_allocation, config.labels_enabled) = (LARGE.with(1, 32), self == Self::Partitions);
        match &mut config.kind {
            SchedulerKind::Capacity(capacity) => {
                capacity.max_apps = 1_000_000;
                let preemption = &mut capacity.preemption;
                preemption.enabled = self == Self::Preemption;
                (preemption.monitoring_interval, preemption.max_wait_before_kill) = (1000, 2000);
                let leaves = capacity.root.children.iter_mut().flat_map(|parent| &mut parent.children);
                leaves.for_each(|leaf| self.fit_capacity_leaf(leaf));
            }
            SchedulerKind::Fair(fair) => {
                let preemption = &mut fair.preemption;
                preemption.enabled = self == Self::Preemption;
                (preemption.wait_before_kill, preemption.wait_before_next_starvation_check) = (2000, 1000);
                let leaves = fair.root.children.iter_mut().flat_map(|parent| &mut parent.children);
                leaves.for_each(|leaf| self.fit_fair_leaf(leaf));
            }
            SchedulerKind::Fifo(_) => {}
        }
        config
    }

    fn fit_capacity_leaf(self, leaf: &mut CapacityQueueSpec) {
        (leaf.user_limit_factor, leaf.max_am_percent) = (-1.0, 1.0);
        match self {
            _ if *leaf.path == leaf_path(0) => {}
            Self::QueueLimits => {
                // Of its parent's maximum, which is the whole cluster.
                leaf.capacities.entry(NO_LABEL.into()).or_default().maximum = Amount::Percent(LIMIT_PERCENT);
            }
            // Of its guarantee, which is a hundredth of the cluster.
            Self::UserLimits => leaf.user_limit_factor = LIMIT_PERCENT,
            _ => {}
        }
    }

    fn fit_fair_leaf(self, leaf: &mut FairQueueSpec) {
        (leaf.fair_share_timeout, leaf.fair_share_threshold) = (Some(1000), 1.0);
        if self == Self::QueueLimits && *leaf.path != leaf_path(0) {
            let containers = (32 * NODES) as f32 * LIMIT_PERCENT / 100.0;
            leaf.max_resources = FairAmount::Fixed(CONTAINER.times(containers as i64));
        }
    }
}
