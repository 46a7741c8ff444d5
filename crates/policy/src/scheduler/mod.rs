//! The scheduler's state, which the allocator owns: the queue tree, the nodes, and where each app is.

mod admission;
mod audit;
mod claims;
mod headroom;

use crate::unhealthy::UnhealthyNodes;
use std::sync::Arc;

use crate::app_table::AppTable;
use crate::config::{NO_LABEL, RefreshFault, SchedulerConfig, check_refresh};
use crate::constraints::is_blacklisted;
use crate::container::{Container, Generation, NodeInfo};
use crate::context::ClusterContext;
use crate::leaf::{CallContext, LeafQueue};
use crate::leaf_calls::AllocateOutcome;
use crate::node::{NodeTracker, SchedulerNode};
use crate::offer::{NodeOffer, Offer, QueueEffect};
use crate::tree::{QueueTree, SchedulingMode};
use crate::view::PartitionView;
use crate::{AppId, Millis, Name, Partition, QueueId, Resources, dispatch};

#[derive(Clone, Debug)]
pub struct SchedulerState {
    pub tree: QueueTree,
    pub nodes: NodeTracker,
    pub app_table: AppTable,
    pub unhealthy: UnhealthyNodes,
    held: headroom::HeldHeadroom,
    /// Their totals are filled in by [`Self::recompute`].
    partitions: Vec<PartitionView>,
    is_recovering: bool,
    /// Nodes or queues have changed since the tree's figures were derived.
    is_stale: bool,
    /// The same, since Fair's steady shares were computed.
    pub(crate) steady_shares_are_due: bool,
}

fn partition(label: &str, exclusive: bool) -> PartitionView {
    PartitionView { label: label.into(), exclusive, declared: true, total: Resources::NONE, nodes: 0 }
}

impl SchedulerState {
    pub fn new(config: Arc<SchedulerConfig>, epoch: u32, shortcuts: bool, now: Millis) -> Self {
        let partitions = vec![partition(NO_LABEL, true)];
        let tree = QueueTree::new(ClusterContext {
            config,
            epoch,
            shortcuts,
            started: now,
            is_recovering: false,
            total: Resources::NONE,
            nodes: 0,
            places_on_ask: false,
            largest_node: None,
            partitions: partitions.clone(),
        });
        let (nodes, app_table) = (NodeTracker::default(), AppTable::default());
        let mut state = Self {
            tree,
            nodes,
            app_table,
            unhealthy: UnhealthyNodes::default(),
            held: Default::default(),
            partitions,
            is_recovering: false,
            is_stale: true,
            steady_shares_are_due: true,
        };
        state.recompute();
        state
    }

    #[inline]
    pub fn config(&self) -> &SchedulerConfig {
        &self.tree.cluster().config
    }

    #[inline]
    pub fn leaf_of(&self, app: AppId) -> Option<QueueId> {
        self.app_table.get(app).map(|entry| entry.leaf)
    }

    #[inline]
    pub fn is_stale(&self) -> bool {
        self.is_stale
    }

    #[inline]
    pub fn is_recovering(&self) -> bool {
        self.is_recovering
    }

    pub fn set_recovering(&mut self, is_recovering: bool) {
        (self.is_recovering, self.is_stale) = (is_recovering, true);
    }

    /// Derives the tree's figures once for any number of changes. The leaves then need a new context.
    pub fn recompute(&mut self) {
        let mut partitions = self.partitions.clone();
        for node in self.nodes.iter() {
            let partition = &mut partitions[node.partition.index()];
            (partition.total, partition.nodes) = (partition.total + node.total(), partition.nodes + 1);
        }
        self.tree.entitle(ClusterContext {
            total: partitions.iter().map(|partition| partition.total).sum(),
            nodes: self.nodes.iter().len(),
            places_on_ask: self.nodes.any_takes_work_on_ask(),
            largest_node: self.nodes.iter().map(|node| node.size).reduce(Resources::max_each),
            partitions,
            is_recovering: self.is_recovering,
            ..self.tree.cluster().clone()
        });
        dispatch::update_limits(&mut self.tree);
        self.app_table.review_limits();
        (self.is_stale, self.steady_shares_are_due) = (false, true);
    }

    pub fn label_of(&self, partition: Partition) -> &Name {
        &self.partitions[partition.index()].label
    }

    /// Only Capacity tells partitions apart.
    pub fn partition_for(&mut self, label: &str) -> Partition {
        if self.config().features().has_partitions { self.slot_for(label) } else { Partition::DEFAULT }
    }

    /// The slot of a label that has left the cluster is used again once nothing refers to it.
    fn slot_for(&mut self, label: &str) -> Partition {
        if let Some(known) = self.partitions.iter().position(|partition| &*partition.label == label) {
            return Partition(known as u16);
        }
        let is_unused = |slot: Partition| {
            !self.partitions[slot.index()].declared
                && self.tree[QueueId::ROOT].usage[slot] == Default::default()
                && self.nodes.iter().all(|node| node.partition != slot)
        };
        let next = Partition(self.partitions.len() as u16);
        let slot = (0..next.0).map(Partition).find(|&slot| is_unused(slot)).unwrap_or(next);
        self.partitions.resize(self.partitions.len().max(slot.index() + 1), partition(label, true));
        self.partitions[slot.index()] = partition(label, true);
        self.is_stale = true;
        slot
    }

    pub fn declare_labels(&mut self, labels: &[(Name, bool)]) {
        for known in &mut self.partitions[1..] {
            known.declared = labels.iter().any(|(label, _)| *label == known.label);
        }
        for (label, exclusive) in labels {
            let slot = self.partition_for(label);
            if slot != Partition::DEFAULT {
                self.partitions[slot.index()] = partition(label, *exclusive);
            }
        }
        self.is_stale = true;
    }

    pub fn add_node(&mut self, info: Arc<NodeInfo>, size: Resources, label: &str) {
        let partition = self.partition_for(label);
        self.nodes.add(info, size, partition);
        self.is_stale = true;
    }

    /// Its containers and reservation must be gone already.
    pub fn remove_node(&mut self, generation: Generation) {
        self.nodes.remove(generation);
        self.is_stale = true;
    }

    /// For a change to a node's size, partition, HTTP port or draining.
    pub fn change_node(&mut self, generation: Generation, edit: impl FnOnce(&mut SchedulerNode)) {
        self.nodes.get_mut(generation).map(edit);
        self.is_stale = true;
    }

    pub fn refresh(&mut self, config: Arc<SchedulerConfig>, now: Millis) -> Result<(), Vec<RefreshFault>> {
        let faults = check_refresh(&self.tree.live_queues(), self.config(), &config);
        if !faults.is_empty() {
            return Err(faults);
        }
        self.tree.reshape(config, now);
        self.is_stale = true;
        Ok(())
    }

    pub fn sweep(&mut self, now: Millis) {
        self.is_stale |= self.tree.sweep(now);
    }

    /// Notes that an app has left a leaf, which may have been waiting for that to go.
    pub fn vacate(&mut self, leaf: QueueId, now: Millis) {
        self.tree.upward(leaf, |queue| queue.last_busy = now);
        self.is_stale |= self.tree.drop_if_drained(leaf);
    }

    pub fn forget(&mut self, app: AppId) {
        self.app_table.remove(&mut self.tree, app);
    }

    /// Follows the changes that one call made in a leaf.
    #[inline]
    pub fn apply(&mut self, leaf: QueueId, effects: &[QueueEffect]) {
        let mut to_reorder = None;
        for effect in effects {
            match effect {
                &QueueEffect::Count { column, partition, change } => {
                    if let Some(earlier) =
                        to_reorder.replace(partition).filter(|&earlier| earlier != partition)
                    {
                        self.tree.reorder(leaf, earlier);
                    }
                    self.tree.count(leaf, column, partition, change);
                }
                QueueEffect::Granted(container) => {
                    self.tree.update_counters(leaf, |counters| {
                        counters.allocated[container.locality as usize] += 1
                    });
                    self.place(container);
                    // A user who stops asking on one partition raises the others' limits on all of them.
                    if self.partitions.len() > 1 {
                        self.tree.forget_declines(leaf);
                    }
                }
                QueueEffect::Adopted(container) => self.place(container),
                QueueEffect::Freed(container) => {
                    self.tree.update_counters(leaf, |counters| counters.released += 1);
                    self.displace(container);
                }
                QueueEffect::Resized { old, new } => {
                    self.displace(old);
                    self.place(new);
                }
                QueueEffect::Reserved(reservation) => {
                    let node = self.nodes.get_mut(reservation.node.generation);
                    node.into_iter().for_each(|node| node.reservation = Some(reservation.clone()));
                    // A user at their limit on one partition may give up a reservation on another.
                    if self.partitions.len() > 1 {
                        self.tree.forget_declines(leaf);
                    }
                }
                &QueueEffect::Unreserved(generation) => {
                    self.nodes.get_mut(generation).into_iter().for_each(|node| node.reservation = None);
                    self.tree.forget_declines(leaf);
                }
            }
        }
        if let Some(partition) = to_reorder {
            self.tree.reorder(leaf, partition);
        }
    }

    #[inline]
    fn place(&mut self, container: &Arc<Container>) {
        if container.is_am {
            self.app_table.set_am(container.id.app(), Some(container.clone()));
        }
        if let Some(node) = self.nodes.get_mut(container.node.generation) {
            node.used += container.size;
            node.containers.push(container.clone());
        }
    }

    #[inline]
    fn displace(&mut self, container: &Arc<Container>) {
        if container.is_am {
            self.app_table.set_am(container.id.app(), None);
        }
        let Some(node) = self.nodes.get_mut(container.node.generation) else { return };
        if let Some(position) = node.containers.iter().position(|held| Arc::ptr_eq(held, container)) {
            node.containers.remove(position);
            node.used -= container.size;
            self.is_stale |= node.is_draining;
        }
    }

    /// Whether to offer a node that has not sent a heartbeat. One that is full, reserved or claimed waits for its own.
    pub fn is_worth_offering_unasked(&self, generation: Generation) -> bool {
        let least = dispatch::least_useful_room(&self.tree)
            .max_each(self.config().calculator().counted(self.config().min_allocation));
        self.nodes.get(generation).is_some_and(|node| {
            node.takes_work() && !node.is_reserved_or_claimed() && least.fits_in(&node.free())
        })
    }

    /// An offer for one leaf, within the limits that a descent would hand it.
    pub fn offer_for(&self, leaf: QueueId, node: NodeOffer) -> Offer {
        let (tree, partition) = (&self.tree, node.partition);
        let rooms = tree.lineage(leaf).map(|id| tree.room(id, SchedulingMode::own(partition)));
        let bound = dispatch::offer_bound(tree, leaf, partition);
        Offer {
            node,
            borrowing: false,
            room: rooms.fold(Resources::UNLIMITED, Resources::min_each),
            bound,
            exclusions: None,
        }
    }

    /// What an AM is told that it could still get.
    pub fn headroom(&self, outcome: &AllocateOutcome) -> Resources {
        let parts = outcome.by_partition.iter().map(|&(partition, allowed)| {
            dispatch::cluster_headroom(&self.tree, partition, allowed, || self.free_on_blacklisted(outcome))
        });
        parts.sum::<Resources>().max_each(Resources::NONE)
    }

    #[inline]
    pub fn call_context(&self, leaf: QueueId, now: Millis) -> CallContext {
        CallContext { now, limit: self.tree[leaf].limit }
    }

    /// A leaf that has no apps.
    pub fn empty_leaf(&self, leaf: QueueId) -> LeafQueue {
        LeafQueue::new(self.tree.context(leaf), self.tree[leaf].fair.fair_share)
    }

    fn free_on_blacklisted(&self, outcome: &AllocateOutcome) -> Resources {
        let listed = &outcome.blacklist;
        if listed.size() > self.nodes.iter().len() {
            return self
                .nodes
                .iter()
                .filter(|node| is_blacklisted(listed, &node.info))
                .map(SchedulerNode::free)
                .sum();
        }
        let once = listed.places().flat_map(|place| {
            self.nodes
                .at(place)
                .filter(move |node| node.info.rack == *place || !listed.lists(&node.info.rack))
        });
        once.map(SchedulerNode::free).sum()
    }
}
