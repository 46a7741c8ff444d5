//! The live queue tree: each queue's totals and limits, and the order of its children.

mod entitle;
mod queue;
mod shape;

use std::ops::{Index, IndexMut};
use std::sync::Arc;

pub use queue::{Lane, LaneState, Queue};
use rustc_hash::FxHashMap;
use slab::Slab;

use crate::capacity::rank::Sibling;
use crate::config::{Amount, short_name};
use crate::fair::rank::Contender;
use crate::offer::Floor;
use crate::order::Rank;
use crate::placement::{QueueFacts, QueueLookup};
use crate::spec::QueueSpec;
use crate::terms::{ClusterTerms, Terms};
use crate::usage::{Column, Tally};
use crate::view::Counters;
use crate::{Name, Partition, QueueId, Resources, capacity, fair};

#[derive(Clone, Debug)]
pub struct Tree {
    cluster: Arc<ClusterTerms>,
    queues: Slab<Queue>,
    by_path: FxHashMap<Name, QueueId>,
    by_name: FxHashMap<Name, Vec<Name>>,
    /// The last descent, if it was fruitless on grounds that hold for every node and nothing has changed.
    quiet: Option<Lane>,
    /// A queue of the allocation file cannot be made until one of the other kind has emptied.
    awaits_reshape: bool,
}

impl Tree {
    #[inline]
    pub fn cluster(&self) -> &ClusterTerms {
        &self.cluster
    }

    pub fn find(&self, path: &str) -> Option<QueueId> {
        self.by_path.get(path).copied()
    }

    /// A queue, then its ancestors.
    pub fn lineage(&self, id: QueueId) -> impl Iterator<Item = QueueId> {
        std::iter::successors(Some(id), |&id| self[id].parent)
    }

    /// A queue and all below it, each parent before its children.
    pub fn below(&self, top: QueueId) -> Vec<QueueId> {
        let (mut found, mut ahead) = (Vec::new(), vec![top]);
        while let Some(id) = ahead.pop() {
            found.push(id);
            ahead.extend(self[id].children.iter().rev());
        }
        found
    }

    pub fn busy_leaves(&self) -> Vec<QueueId> {
        let busy = self.queues.iter().filter(|(_, queue)| queue.is_leaf && queue.apps > 0);
        busy.map(|(slot, _)| QueueId(slot as u32)).collect()
    }

    pub fn terms(&self, leaf: QueueId) -> Terms {
        let Queue { path, spec, entitlements, .. } = &self[leaf];
        let cluster = self.cluster.clone();
        Terms { cluster, path: path.clone(), spec: spec.clone(), entitlements: entitlements.clone() }
    }

    #[inline]
    pub fn is_asking(&self) -> bool {
        self[QueueId::ROOT].is_asking()
    }

    #[inline]
    pub fn free(&self, partition: Partition) -> Resources {
        self.cluster.on(partition).total - self[QueueId::ROOT].used(partition)
    }

    /// How much a queue's own maximum still allows it.
    #[inline]
    pub fn room(&self, id: QueueId, lane: Lane) -> Resources {
        let queue = &self[id];
        let own = &queue.entitlements[lane.partition].maximum;
        *(if lane.borrowing { &self.cluster.on(lane.partition).total } else { own })
            - queue.used(lane.partition)
    }

    /// Applies a change to a queue and each of its ancestors.
    #[inline]
    pub(crate) fn upward(&mut self, from: QueueId, mut change: impl FnMut(&mut Queue)) {
        let mut next = Some(from);
        while let Some(id) = next {
            change(&mut self[id]);
            next = self[id].parent;
        }
    }

    /// [`Self::reseat`] must follow before the next descent.
    #[inline]
    pub(crate) fn count(&mut self, leaf: QueueId, column: Column, partition: Partition, change: Tally) {
        self.upward(leaf, |queue| *queue.usage[partition].column(column) += change);
    }

    #[inline]
    pub fn tally(&mut self, leaf: QueueId, count: impl Fn(&mut Counters)) {
        self.upward(leaf, |queue| count(&mut queue.counters));
    }

    /// Forgets what fruitless offers taught about a leaf, since it may now want more.
    #[inline]
    pub fn stir(&mut self, leaf: QueueId) {
        self.quiet = None;
        self.upward(leaf, |queue| queue.lanes.values_mut().flatten().for_each(|lane| lane.floor = None));
    }

    /// Moves a leaf and its ancestors to their places, after a change of its usage on a partition.
    #[inline]
    pub(crate) fn reseat(&mut self, leaf: QueueId, changed: Partition) {
        self.quiet = None;
        self.reseat_in(leaf, Lane::own(changed));
        for partition in self.cluster.all_partitions().skip(1) {
            if !self.cluster.on(partition).exclusive
                && (changed == partition || changed == Partition::DEFAULT)
            {
                self.reseat_in(leaf, Lane { partition, borrowing: true });
            }
        }
    }

    #[inline]
    fn reseat_in(&mut self, mut id: QueueId, lane: Lane) {
        while let Some(parent) = self[id].parent {
            let (rank, mut seat) = (self.rank(id, parent, lane), self[id].lane(lane).seat);
            self[parent].lane_mut(lane).line.reseat(id, &mut seat, rank);
            self[id].lane_mut(lane).seat = seat;
            id = parent;
        }
    }

    /// A queue's rank among its siblings, if it wants anything in this lane.
    #[inline]
    fn rank(&self, id: QueueId, parent: QueueId, lane: Lane) -> Option<Rank> {
        let (queue, partition) = (&self[id], lane.partition);
        if !queue.usage[lane.wanted()].is_asking() {
            return None;
        }
        let (used, entitlement) = (&queue.used(partition), &queue.entitlements[partition]);
        match (&queue.spec, &self[parent].spec) {
            (QueueSpec::Capacity(spec), QueueSpec::Capacity(parent)) => {
                let label = &self.cluster.on(partition).label;
                let has_access = spec.labels.allows(label);
                let written = spec.absolute.then(|| spec.capacities.get(label)).flatten();
                let written = written
                    .and_then(|on| if let Amount::Absolute(sum) = &on.capacity { Some(sum) } else { None });
                let (priority, position) = (spec.priority, queue.position);
                let sibling = Sibling { used, entitlement, written, priority, has_access, position };
                let (smallest, on) = (self.cluster.config.min_allocation, self.cluster.scale_on(partition));
                (has_access || lane.borrowing)
                    .then(|| capacity::rank::of_queue(&sibling, parent.queue_ordering, smallest, on))
            }
            (QueueSpec::Fair(spec), QueueSpec::Fair(parent)) => {
                let (demand, minimum) = (&queue.fair.demand, &spec.min_resources);
                let member = Contender {
                    used,
                    demand,
                    minimum,
                    weight: spec.weight,
                    start: 0,
                    tie: queue.position.into(),
                };
                Some(fair::rank::rank(&member, parent.policy, &self.cluster))
            }
            _ => Some(Rank::default()),
        }
    }

    /// Builds every order from nothing.
    fn sort_afresh(&mut self) {
        self.quiet = None;
        let lent = self.cluster.lenders().map(|partition| Lane { partition, borrowing: true });
        let lanes: Vec<Lane> = self.cluster.all_partitions().map(Lane::own).chain(lent).collect();
        for parent in self.below(QueueId::ROOT) {
            for &lane in &lanes {
                let mut ranked = Vec::new();
                for position in 0..self[parent].children.len() {
                    let child = self[parent].children[position];
                    let rank = self.rank(child, parent, lane);
                    self[child].lane_mut(lane).seat = rank;
                    ranked.extend(rank.map(|rank| (rank, child)));
                }
                let state = self[parent].lane_mut(lane);
                (state.line, state.floor) = (ranked.into_iter().collect(), None);
            }
        }
    }

    /// Whether a descent in this lane could change anything.
    #[inline]
    pub(crate) fn begin_descent(&mut self, lane: Lane) -> bool {
        if !self.cluster.shortcuts {
            self.sort_afresh();
        }
        let goes = self.quiet != Some(lane) && self[QueueId::ROOT].usage[lane.wanted()].is_asking();
        if goes {
            self.quiet = None;
        }
        goes
    }

    pub(crate) fn fall_quiet(&mut self, lane: Lane) {
        self.quiet = Some(lane);
    }

    #[inline]
    pub(crate) fn floor(&self, id: QueueId, lane: Lane) -> Option<&Floor> {
        self[id].lane(lane).floor.as_ref()
    }

    /// The least free space with which a node that holds no reservation is worth offering.
    pub fn least_useful_room(&self) -> Resources {
        let (root, config, lane) =
            (&self[QueueId::ROOT], &self.cluster.config, Lane::own(Partition::DEFAULT));
        let is_settled =
            self.quiet == Some(lane) && self.cluster.on(lane.partition).nodes == self.cluster.nodes;
        let floor = self.floor(QueueId::ROOT, lane).unwrap_or(&Floor::ANY);
        let smallest = config.calculator().counted(config.min_allocation);
        match root.spec {
            _ if !self.cluster.shortcuts => Resources::LOWEST,
            _ if is_settled || !root.is_asking() => Resources::UNLIMITED,
            QueueSpec::Capacity(_) => smallest,
            QueueSpec::Fifo(_) => smallest.max_each(floor.free),
            QueueSpec::Fair(_) if floor.total == Resources::UNLIMITED => floor.free,
            QueueSpec::Fair(_) => Resources::LOWEST,
        }
    }

    /// Notes the limit handed to a Capacity leaf that has apps to serve.
    #[inline]
    pub(crate) fn remember_limit(&mut self, leaf: QueueId, handed_down: Resources) {
        if self[leaf].runnable > 0 {
            self[leaf].limit = self.limit_to_remember(leaf, handed_down);
        }
    }

    #[inline]
    fn limit_to_remember(&self, leaf: QueueId, handed_down: Resources) -> Resources {
        let maximum = self[leaf].entitlements[Partition::DEFAULT].maximum;
        capacity::queue_limit::remembered(&self.cluster, maximum, handed_down)
    }
}

impl Index<QueueId> for Tree {
    type Output = Queue;

    #[inline]
    fn index(&self, id: QueueId) -> &Queue {
        &self.queues[id.index()]
    }
}

impl IndexMut<QueueId> for Tree {
    #[inline]
    fn index_mut(&mut self, id: QueueId) -> &mut Queue {
        &mut self.queues[id.index()]
    }
}

impl QueueLookup for Tree {
    fn queue(&self, path: &str) -> Option<QueueFacts<'_>> {
        let queue = &self[self.find(path)?];
        Some(QueueFacts { is_leaf: queue.is_leaf, is_dynamic: queue.is_dynamic, spec: queue.spec.capacity() })
    }

    fn paths_named(&self, name: &str) -> Vec<Name> {
        self.by_name.get(short_name(name)).filter(|_| !name.contains('.')).cloned().unwrap_or_default()
    }
}
