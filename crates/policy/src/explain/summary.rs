//! What the nodes have room for, summed up once for all the waits in a snapshot.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::container::NodeInfo;
use crate::context::ClusterContext;
use crate::gang::Gangs;
use crate::node::SchedulerNode;
use crate::usage::PerPartition;
use crate::{AppId, Calculator, Partition, Resources};

/// The amounts that no other amount exceeds in every resource. Real clusters have few.
#[derive(Clone, Debug, Default)]
struct Frontier(Vec<Resources>);

impl Frontier {
    fn add(&mut self, amount: Resources) {
        if !self.0.iter().any(|known| amount.fits_in(known)) {
            self.0.retain(|known| !known.fits_in(&amount));
            self.0.push(amount);
        }
    }
}

#[derive(Clone, Debug, Default)]
struct PartitionSummary {
    sizes: Frontier,
    /// Free space that anyone may have.
    open: Frontier,
    /// Free space, counting what is reserved or held.
    free: Frontier,
    /// Free space that a request keeps being given and cannot keep.
    stalled: Frontier,
    /// Free space of which gangs hold some.
    gathered: Frontier,
    has_reservations: bool,
    open_nodes: Vec<(Arc<NodeInfo>, Resources)>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct NodeSummary {
    calculator: Calculator,
    partitions: PerPartition<PartitionSummary>,
    /// By app, the nodes reserved or held for it that now have room.
    ready: FxHashMap<AppId, Vec<Arc<NodeInfo>>>,
}

impl NodeSummary {
    pub(crate) fn of<'a>(
        nodes: impl Iterator<Item = &'a SchedulerNode>,
        gangs: &Gangs,
        cluster: &ClusterContext,
    ) -> Self {
        let calculator = cluster.config.calculator();
        let mut summary = Self { calculator, ..Self::default() };
        for node in nodes.filter(|node| !node.is_draining) {
            let (partition, free) = (summary.partitions.entry(node.partition), node.free());
            partition.sizes.add(node.size);
            partition.free.add(free);
            partition.has_reservations |= node.is_reserved_or_claimed();
            let reserved = node.reservation.iter().map(|held| (held.id.app(), &held.size));
            let promised = reserved.chain(node.claims.iter().map(|claim| (claim.attempt.app, &claim.size)));
            for (app, _) in promised.filter(|(_, size)| calculator.fits_once(size, &free)) {
                summary.ready.entry(app).or_default().push(node.info.clone());
            }
            let mut open = node.unheld();
            if let Some(held) = gangs.held_on(node.info.generation) {
                partition.gathered.add(open);
                open -= held;
            }
            if node.is_stalled {
                partition.stalled.add(open);
            } else if node.reservation.is_none()
                && calculator.fits_once(&cluster.config.min_allocation, &open)
            {
                partition.open.add(open);
                partition.open_nodes.push((node.info.clone(), open));
            }
        }
        summary
    }

    fn covers(&self, on: Partition, frontier: fn(&PartitionSummary) -> &Frontier, size: &Resources) -> bool {
        let amounts = self.partitions.get(on).map(frontier).into_iter().flat_map(|frontier| &frontier.0);
        amounts.into_iter().any(|amount| self.calculator.fits_once(size, amount))
    }

    /// By memory.
    pub(super) fn largest_node(&self, on: Partition) -> Option<Resources> {
        self.partitions.get(on)?.sizes.0.iter().copied().max_by_key(Resources::mb)
    }

    pub(super) fn has_node_for(&self, on: Partition, size: &Resources) -> bool {
        self.covers(on, |summary| &summary.sizes, size)
    }

    /// Whether there would be room but for reservations and holds. Capacity counts reservations as
    /// used, so they can fill a partition that still has open nodes.
    pub(super) fn is_reserved_against(&self, on: Partition, size: &Resources) -> bool {
        self.partitions.get(on).is_some_and(|summary| summary.has_reservations)
            && self.covers(on, |summary| &summary.free, size)
    }

    pub(super) fn is_held_for_gangs(&self, on: Partition, size: &Resources) -> bool {
        self.covers(on, |summary| &summary.gathered, size)
    }

    pub(super) fn has_stalled_room(&self, on: Partition, size: &Resources) -> bool {
        self.covers(on, |summary| &summary.stalled, size)
    }

    pub(super) fn open_nodes(
        &self,
        on: Partition,
        size: &Resources,
    ) -> impl Iterator<Item = (&NodeInfo, &Resources)> {
        let summary = self.partitions.get(on).filter(|_| self.covers(on, |summary| &summary.open, size));
        let nodes = summary.into_iter().flat_map(|summary| &summary.open_nodes);
        nodes.filter(|(_, free)| self.calculator.fits_once(size, free)).map(|(info, free)| (&**info, free))
    }

    pub(super) fn ready_for(&self, app: AppId) -> impl Iterator<Item = &NodeInfo> {
        self.ready.get(&app).into_iter().flatten().map(|node| &**node)
    }
}
