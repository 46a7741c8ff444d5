//! Capacity's way down the tree: the least served child first, each within the limit handed to it.

use super::queue_limit;
use crate::offer::{Declined, Descent, Floor, NodeOffer, Offer};
use crate::tree::{Lane, Tree};
use crate::{Partition, QueueId, Resources};

/// A parent whose children are being tried.
#[derive(Clone, Copy, Debug)]
struct Frame {
    queue: QueueId,
    next_child: usize,
    /// Its limit, less what it uses.
    left: Resources,
    /// Headroom that children tried earlier are saving for a large request.
    withheld: Resources,
    room: Resources,
}

#[derive(Debug)]
pub struct CapacityDescent<'a> {
    node: &'a NodeOffer,
    lane: Lane,
    frames: Vec<Frame>,
    /// The limit handed to the leaf that is being tried.
    handed_down: Resources,
    node_mattered: bool,
}

impl<'a> CapacityDescent<'a> {
    /// It finds nothing on a node without room for the smallest container, or when `borrowing` an
    /// exclusive partition.
    pub fn new(tree: &mut Tree, node: &'a NodeOffer, borrowing: bool) -> Self {
        let lane = Lane { partition: node.partition, borrowing };
        let mut descent =
            Self { node, lane, frames: Vec::new(), handed_down: Resources::NONE, node_mattered: true };
        let cluster = tree.cluster();
        let has_room = cluster.config.calculator().fits_once(&cluster.config.min_allocation, &node.free);
        if has_room && !(borrowing && cluster.on(node.partition).exclusive) && tree.begin_descent(lane) {
            let whole = tree.cluster().on(lane.wanted()).total;
            descent.node_mattered = false;
            if descent.may_enter(tree, QueueId::ROOT, whole) {
                descent.enter(tree, QueueId::ROOT, whole, tree.room(QueueId::ROOT, lane));
            }
        }
        descent
    }

    #[inline]
    fn limit(&self, tree: &Tree, id: QueueId, handed_down: Resources) -> Resources {
        let Lane { partition, borrowing } = self.lane;
        let maximum = tree[id].entitlements[partition].maximum;
        queue_limit::in_force(tree.cluster(), maximum, handed_down, borrowing.then_some(partition))
    }

    #[inline]
    fn may_enter(&self, tree: &Tree, id: QueueId, handed_down: Resources) -> bool {
        let usage = &tree[id].usage[self.lane.partition];
        let releasable = queue_limit::releasable(tree.cluster(), usage.reserved.amount);
        queue_limit::may_enter(tree.cluster(), &self.limit(tree, id, handed_down), usage.held(), releasable)
    }

    #[inline]
    fn enter(&mut self, tree: &Tree, queue: QueueId, handed_down: Resources, room: Resources) {
        let left = left_for_children(tree, queue, self.lane.partition, handed_down);
        self.frames.push(Frame { queue, next_child: 0, left, withheld: Resources::NONE, room });
    }

    fn withhold(&mut self, amount: Resources) {
        if let Some(frame) = self.frames.last_mut() {
            frame.withheld += amount;
        }
    }
}

impl Descent for CapacityDescent<'_> {
    fn next(&mut self, tree: &mut Tree) -> Option<(QueueId, Box<Offer>)> {
        let lane = self.lane;
        while let Some(frame) = self.frames.last_mut() {
            let Some(child) = tree[frame.queue].line(lane).get(frame.next_child) else {
                let withheld = frame.withheld;
                self.frames.pop();
                self.withhold(withheld);
                continue;
            };
            frame.next_child += 1;
            let Frame { left, withheld, room, .. } = *frame;
            let used = tree[child].usage[lane.partition].held();
            let handed_down = queue_limit::for_child(tree.cluster(), left - withheld, used);
            tree[child].lane_mut(lane).withheld = withheld;
            if !self.may_enter(tree, child, handed_down) {
                continue;
            }
            let room = room.min_each(tree.room(child, lane));
            if !tree[child].is_leaf {
                self.enter(tree, child, handed_down, room);
                continue;
            }
            let limit = self.limit(tree, child, handed_down);
            let is_below_limit = queue_limit::may_enter(tree.cluster(), &limit, used, Resources::NONE);
            if is_below_limit {
                tree.remember_limit(child, handed_down);
            }
            if !(is_below_limit && tree.floor(child, lane) == Some(&Floor::NEVER)) {
                self.handed_down = handed_down;
                let offer = Offer {
                    node: self.node.clone(),
                    borrowing: lane.borrowing,
                    room,
                    bound: handed_down,
                    bars: None,
                };
                return Some((child, Box::new(offer)));
            }
        }
        if !self.node_mattered {
            tree.fall_quiet(lane);
        }
        None
    }

    fn declined(&mut self, tree: &mut Tree, leaf: QueueId, why: &Declined) {
        self.node_mattered |= why.floor != Floor::NEVER;
        if why.entered {
            tree.remember_limit(leaf, self.handed_down);
        }
        if why.withholds {
            let headroom =
                self.limit(tree, leaf, self.handed_down) - tree[leaf].usage[self.lane.partition].held();
            self.withhold(tree.cluster().scale().max(headroom, Resources::NONE));
        } else {
            tree[leaf].lane_mut(self.lane).floor = Some(why.floor);
        }
    }
}

#[inline]
fn left_for_children(
    tree: &Tree,
    parent: QueueId,
    partition: Partition,
    handed_down: Resources,
) -> Resources {
    let parent = &tree[parent];
    let limit = tree.cluster().scale().min(handed_down, parent.entitlements[partition].maximum);
    limit - parent.usage[partition].held()
}

/// The limit that a descent would hand a queue now. It may leave out what siblings last withheld.
pub(crate) fn handed_down(tree: &Tree, id: QueueId, partition: Partition, less_withheld: bool) -> Resources {
    let queue = &tree[id];
    let Some(parent) = queue.parent else { return tree.cluster().on(partition).total };
    let mut left =
        left_for_children(tree, parent, partition, handed_down(tree, parent, partition, less_withheld));
    if less_withheld {
        left -= queue.lane(Lane::own(partition)).withheld;
    }
    queue_limit::for_child(tree.cluster(), left, queue.usage[partition].held())
}
