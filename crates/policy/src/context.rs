//! What a leaf queue is told of the cluster. It changes only with nodes and configuration.

use std::sync::Arc;

use crate::calculator::Scale;
use crate::config::{Entitlement, SchedulerConfig};
use crate::spec::QueueSpec;
use crate::usage::{Blank, PerPartition};
use crate::view::PartitionView;
use crate::{Millis, Name, Partition, Resources};

#[derive(Clone, Debug)]
pub struct ClusterContext {
    pub config: Arc<SchedulerConfig>,
    /// Goes into container ids.
    pub epoch: u32,
    /// False sorts and visits everything on every offer.
    pub shortcuts: bool,
    pub started: Millis,
    /// Nothing is placed until the nodes have said what outlasted a restart.
    pub is_recovering: bool,
    /// All partitions together.
    pub total: Resources,
    pub nodes: usize,
    /// Whether any node takes work as it is asked for, whatever the configuration says of the rest.
    pub places_on_ask: bool,
    /// The largest amount of each resource on any node.
    pub largest_node: Option<Resources>,
    pub partitions: Vec<PartitionView>,
}

#[derive(Clone, Debug)]
pub struct QueueContext {
    pub cluster: Arc<ClusterContext>,
    pub path: Name,
    pub spec: QueueSpec,
    pub entitlements: PerPartition<Entitlement>,
}

impl Blank for Entitlement {
    const BLANK: &'static Self = &Self {
        capacity: 0.0,
        max_capacity: 0.0,
        abs_capacity: 0.0,
        abs_max_capacity: 0.0,
        guaranteed: Resources::NONE,
        maximum: Resources::NONE,
    };
}

impl ClusterContext {
    /// The largest node caps the configured maximum only once the nodes have had time to register.
    pub fn max_allocation(&self, now: Millis) -> Resources {
        let has_waited = now.saturating_sub(self.started) > self.config.scheduling_wait;
        let cap = self.largest_node.filter(|_| has_waited).unwrap_or(Resources::UNLIMITED);
        self.config.max_allocation.min_each(cap)
    }

    pub(crate) fn max_allocation_in(&self, queue: &QueueSpec, now: Millis) -> Resources {
        self.max_allocation(now).min_each(queue.max_allocation().unwrap_or(Resources::UNLIMITED))
    }

    #[inline]
    pub fn on(&self, partition: Partition) -> &PartitionView {
        &self.partitions[partition.index()]
    }

    pub(crate) fn all_partitions(&self) -> impl Iterator<Item = Partition> + use<> {
        (0..self.partitions.len() as u16).map(Partition)
    }

    /// The partitions whose idle nodes are lent to asks that carry no label.
    pub(crate) fn lenders(&self) -> impl Iterator<Item = Partition> {
        self.all_partitions().skip(1).filter(|&partition| !self.on(partition).exclusive)
    }

    /// Compares amounts as shares of the whole cluster.
    #[inline]
    pub(crate) fn scale(&self) -> Scale<'_> {
        self.config.calculator().on(&self.total)
    }

    #[inline]
    pub(crate) fn scale_on(&self, partition: Partition) -> Scale<'_> {
        self.config.calculator().on(&self.on(partition).total)
    }
}
