//! Fair's way down the tree, which FIFO's one queue shares: children in order, within every maximum.

use crate::offer::{Declined, Descent, Floor, NodeOffer, Offer};
use crate::tree::{Lane, Tree};
use crate::{Partition, QueueId, Resources};

const LANE: Lane = Lane::own(Partition::DEFAULT);

/// A parent whose children are being tried.
#[derive(Clone, Copy, Debug)]
struct Frame {
    queue: QueueId,
    next_child: usize,
    room: Resources,
    /// Of the children tried so far.
    floor: Floor,
}

#[derive(Debug)]
pub struct FairDescent<'a> {
    node: &'a NodeOffer,
    frames: Vec<Frame>,
}

impl<'a> FairDescent<'a> {
    pub fn new(tree: &mut Tree, node: &'a NodeOffer) -> Self {
        let mut descent = Self { node, frames: Vec::new() };
        let room = tree.room(QueueId::ROOT, LANE);
        if tree.begin_descent(LANE) && descent.is_worth_trying(tree, QueueId::ROOT, &room) {
            descent.enter(QueueId::ROOT, room);
        }
        descent
    }

    #[inline]
    fn is_worth_trying(&mut self, tree: &Tree, id: QueueId, room: &Resources) -> bool {
        let out_of_reach = tree.floor(id, LANE).filter(|floor| !floor.is_met_by(self.node, room));
        out_of_reach.inspect(|floor| self.tell_parent(floor)).is_none()
    }

    #[inline]
    fn enter(&mut self, queue: QueueId, room: Resources) {
        self.frames.push(Frame { queue, next_child: 0, room, floor: Floor::NEVER });
    }

    fn learn(&mut self, tree: &mut Tree, id: QueueId, floor: Floor) {
        let floor = floor.within(&tree.room(id, LANE));
        tree[id].lane_mut(LANE).floor = Some(floor);
        self.tell_parent(&floor);
    }

    #[inline]
    fn tell_parent(&mut self, floor: &Floor) {
        if let Some(parent) = self.frames.last_mut() {
            parent.floor.lower_to(floor);
        }
    }
}

impl Descent for FairDescent<'_> {
    fn next(&mut self, tree: &mut Tree) -> Option<(QueueId, Box<Offer>)> {
        while let Some(frame) = self.frames.last_mut() {
            let Some(child) = tree[frame.queue].line(LANE).get(frame.next_child) else {
                let Frame { queue, floor, .. } = *frame;
                self.frames.pop();
                self.learn(tree, queue, floor);
                continue;
            };
            frame.next_child += 1;
            let room = frame.room.min_each(tree.room(child, LANE));
            if !self.is_worth_trying(tree, child, &room) {
                continue;
            }
            if tree[child].is_leaf {
                let bound = tree.free(Partition::DEFAULT);
                let offer = Offer { node: self.node.clone(), borrowing: false, room, bound, bars: None };
                return Some((child, Box::new(offer)));
            }
            self.enter(child, room);
        }
        None
    }

    fn declined(&mut self, tree: &mut Tree, leaf: QueueId, why: &Declined) {
        self.learn(tree, leaf, why.floor);
    }
}
