//! The allocator's books: the queue tree, the nodes, and where each app is.

mod admission;
mod audit;
pub(crate) mod claims;
mod headroom;
mod nodes;
mod roster;
mod snapshot;

use std::sync::Arc;

pub(crate) use audit::Findings;
pub use nodes::{Node, Nodes};
pub use roster::{Entry, Roster};
pub use snapshot::Outlooks;

use crate::capacity::descent::handed_down;
use crate::config::{NO_LABEL, RefreshFault, SchedulerConfig, check_refresh};
use crate::container::{Container, Generation, NodeInfo};
use crate::gang::Gangs;
use crate::leaf::Allowance;
use crate::offer::{Effect, NodeOffer, Offer};
use crate::terms::ClusterTerms;
use crate::tree::{Lane, Tree};
use crate::view::PartitionView;
use crate::{AppId, Millis, Name, Partition, QueueId, Resources};

#[derive(Clone, Debug)]
pub struct Books {
    pub tree: Tree,
    pub nodes: Nodes,
    pub roster: Roster,
    pub gangs: Gangs,
    held: headroom::HeldHeadroom,
    /// Their totals are filled in by [`Self::settle`].
    partitions: Vec<PartitionView>,
    is_recovering: bool,
    /// Nodes or queues have changed since the tree's figures were derived.
    is_stale: bool,
    /// The same, since Fair's steady shares were computed.
    steady_shares_are_due: bool,
}

fn partition(label: &str, exclusive: bool) -> PartitionView {
    PartitionView { label: label.into(), exclusive, declared: true, total: Resources::NONE, nodes: 0 }
}

impl Books {
    pub fn new(config: Arc<SchedulerConfig>, epoch: u32, shortcuts: bool, now: Millis) -> Self {
        let partitions = vec![partition(NO_LABEL, true)];
        let tree = Tree::new(ClusterTerms {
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
        let (nodes, roster) = (Nodes::default(), Roster::default());
        let mut books = Self {
            tree,
            nodes,
            roster,
            gangs: Gangs::default(),
            held: Default::default(),
            partitions,
            is_recovering: false,
            is_stale: true,
            steady_shares_are_due: true,
        };
        books.settle();
        books
    }

    #[inline]
    pub fn config(&self) -> &SchedulerConfig {
        &self.tree.cluster().config
    }

    #[inline]
    pub fn leaf_of(&self, app: AppId) -> Option<QueueId> {
        self.roster.get(app).map(|entry| entry.leaf)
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

    /// Derives the tree's figures once for any number of changes. The leaves then need new terms.
    pub fn settle(&mut self) {
        let mut partitions = self.partitions.clone();
        for node in self.nodes.iter() {
            let partition = &mut partitions[node.partition.index()];
            (partition.total, partition.nodes) = (partition.total + node.total(), partition.nodes + 1);
        }
        self.tree.entitle(ClusterTerms {
            total: partitions.iter().map(|partition| partition.total).sum(),
            nodes: self.nodes.iter().len(),
            places_on_ask: self.nodes.any_takes_work_on_ask(),
            largest_node: self.nodes.iter().map(|node| node.size).reduce(Resources::max_each),
            partitions,
            is_recovering: self.is_recovering,
            ..self.tree.cluster().clone()
        });
        (self.is_stale, self.steady_shares_are_due) = (false, true);
    }

    pub fn label_of(&self, partition: Partition) -> &Name {
        &self.partitions[partition.index()].label
    }

    /// Only Capacity tells partitions apart.
    pub fn partition_for(&mut self, label: &str) -> Partition {
        if self.config().as_capacity().is_none() { Partition::DEFAULT } else { self.slot_for(label) }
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

    /// For a change to a node's size, partition or draining.
    pub fn change_node(&mut self, generation: Generation, edit: impl FnOnce(&mut Node)) {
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
        self.roster.remove(&mut self.tree, app);
        self.gangs.forget(app);
    }

    /// Follows the changes that one call made in a leaf.
    #[inline]
    pub fn apply(&mut self, leaf: QueueId, effects: &[Effect]) {
        let mut unseated = None;
        for effect in effects {
            match effect {
                &Effect::Count { column, partition, change } => {
                    if let Some(earlier) = unseated.replace(partition).filter(|&earlier| earlier != partition)
                    {
                        self.tree.reseat(leaf, earlier);
                    }
                    self.tree.count(leaf, column, partition, change);
                }
                Effect::Granted(container) => {
                    self.tree.tally(leaf, |counters| counters.allocated[container.locality as usize] += 1);
                    self.place(container);
                    // A user who stops asking on one partition raises the others' limits on all of them.
                    if self.partitions.len() > 1 {
                        self.tree.stir(leaf);
                    }
                }
                Effect::Adopted(container) => self.place(container),
                Effect::Freed(container) => {
                    self.tree.tally(leaf, |counters| counters.released += 1);
                    self.displace(container);
                }
                Effect::Resized { old, new } => {
                    self.displace(old);
                    self.place(new);
                }
                Effect::Reserved(reservation) => {
                    let node = self.nodes.get_mut(reservation.node.generation);
                    node.into_iter().for_each(|node| node.reservation = Some(reservation.clone()));
                }
                &Effect::Unreserved(generation) => {
                    self.nodes.get_mut(generation).into_iter().for_each(|node| node.reservation = None);
                    self.tree.stir(leaf);
                }
            }
        }
        if let Some(partition) = unseated {
            self.tree.reseat(leaf, partition);
        }
    }

    #[inline]
    fn place(&mut self, container: &Arc<Container>) {
        if container.is_am {
            self.roster.set_master(container.id.app(), Some(container.clone()));
        }
        if let Some(node) = self.nodes.get_mut(container.node.generation) {
            node.used += container.size;
            node.containers.push(container.clone());
        }
    }

    #[inline]
    fn displace(&mut self, container: &Arc<Container>) {
        if container.is_am {
            self.roster.set_master(container.id.app(), None);
        }
        let Some(node) = self.nodes.get_mut(container.node.generation) else { return };
        if let Some(position) = node.containers.iter().position(|held| Arc::ptr_eq(held, container)) {
            node.containers.remove(position);
            node.used -= container.size;
            self.is_stale |= node.is_draining;
        }
    }

    /// Whether to offer a node that has not sent a heartbeat. One that is full or spoken for waits for its own.
    pub fn is_worth_offering_unasked(&self, generation: Generation) -> bool {
        let least = self
            .tree
            .least_useful_room()
            .max_each(self.config().calculator().counted(self.config().min_allocation));
        self.nodes
            .get(generation)
            .is_some_and(|node| node.takes_work() && !node.is_spoken_for() && least.fits_in(&node.free()))
    }

    /// An offer for one leaf, within the limits that a descent would hand it.
    pub fn offer_for(&self, leaf: QueueId, node: NodeOffer) -> Offer {
        let (tree, partition) = (&self.tree, node.partition);
        let rooms = tree.lineage(leaf).map(|id| tree.room(id, Lane::own(partition)));
        let is_capacity = self.config().as_capacity().is_some();
        let bound =
            if is_capacity { handed_down(tree, leaf, partition, false) } else { tree.free(partition) };
        Offer {
            node,
            borrowing: false,
            room: rooms.fold(Resources::UNLIMITED, Resources::min_each),
            bound,
            bars: None,
        }
    }

    /// What an AM is told that it could still get.
    pub fn headroom(&self, allowance: &Allowance) -> Resources {
        let cluster = self.tree.cluster();
        let parts = allowance.by_partition.iter().map(|&(partition, allowed)| {
            let free = self.tree.free(partition);
            match (cluster.config.as_capacity(), cluster.config.as_fair()) {
                (Some(_), _) => cluster.scale_on(partition).min(free, allowed),
                (_, Some(_)) => allowed.min_each(free - self.free_on_blacklisted(allowance)),
                _ => free,
            }
        });
        parts.sum::<Resources>().max_each(Resources::NONE)
    }

    fn free_on_blacklisted(&self, allowance: &Allowance) -> Resources {
        let listed = &allowance.blacklist;
        let once = listed.places().flat_map(|place| {
            self.nodes
                .at(place)
                .filter(move |node| node.info.rack == *place || !listed.lists(&node.info.rack))
        });
        once.map(Node::free).sum()
    }
}
