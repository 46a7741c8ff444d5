//! What passes between the allocator and a leaf queue: an offer one way, an answer and effects back.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use crate::config::{SchedulerConfig, SchedulerKind};
use crate::container::{Container, Generation, Locality, NodeInfo, Reservation};
use crate::leaf::App;
use crate::tree::Tree;
use crate::usage::{Column, Tally};
use crate::{AppId, Name, Partition, QueueId, Resources};

/// A node as it stands when it is offered.
#[derive(Clone, Debug)]
pub struct NodeOffer {
    pub info: Arc<NodeInfo>,
    pub partition: Partition,
    pub total: Resources,
    /// Less whatever preemption holds for someone else.
    pub free: Resources,
    pub nodes_in_rack: usize,
    /// The apps for which containers here were preempted. They do not reserve it too.
    pub claimants: Vec<AppId>,
}

/// "Try this node, within these limits."
#[derive(Clone, Debug)]
pub struct Offer {
    pub node: NodeOffer,
    /// The node's partition is being lent to asks that carry no label.
    pub borrowing: bool,
    /// What the maximums of the leaf and all its ancestors still allow.
    pub room: Resources,
    /// Capacity: the limit that the parent hands down. Fair: what is free in the cluster.
    pub bound: Resources,
    pub bars: Option<Box<Bars>>,
}

impl Offer {
    #[inline]
    pub(crate) fn is_closed_to(&self, app: &App) -> bool {
        self.bars.as_ref().is_some_and(|bars| bars.stop(app))
    }
}

/// Who gets nothing, because something is held for a claim or a gang.
#[derive(Clone, Debug, Default)]
pub struct Bars {
    /// Capacity: the users under whose limit room is being made.
    pub users: Vec<Name>,
    /// Apps that wait for their AM's container.
    pub masters: bool,
    /// Everyone but these, and the gangs that have lost a member.
    pub only: Option<Arc<FxHashSet<AppId>>>,
}

impl Bars {
    pub(crate) fn stop(&self, app: &App) -> bool {
        self.users.contains(&app.user)
            || (self.masters && !app.am_is_placed)
            || self
                .only
                .as_ref()
                .is_some_and(|guests| !guests.contains(&app.id) && !app.is_short_of_its_gang())
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Answer {
    Granted {
        locality: Locality,
        size: Resources,
    },
    /// Nothing more happens on the node: it is reserved, or a choice failed its last check.
    Closed,
    Declined(Declined),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Declined {
    pub floor: Floor,
    /// Capacity: the leaf was within its limit, so its apps were looked at.
    pub entered: bool,
    /// Capacity: a request is too large for the leaf's headroom, which its siblings must leave free.
    pub withholds: bool,
}

/// The least that a node must have for an offer of it to change anything. It is learnt from an offer
/// that was declined, and forgotten when the queue changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Floor {
    /// In free space, to be given a container.
    pub free: Resources,
    /// In total size, to be reserved or to count as a missed chance.
    pub total: Resources,
}

impl Floor {
    /// Any node may matter.
    pub const ANY: Self = Self { free: Resources::LOWEST, total: Resources::LOWEST };
    /// No node matters.
    pub const NEVER: Self = Self { free: Resources::UNLIMITED, total: Resources::UNLIMITED };

    #[inline]
    pub fn lower_to(&mut self, other: &Self) {
        *self = Self { free: self.free.min_each(other.free), total: self.total.min_each(other.total) };
    }

    #[inline]
    pub fn is_met_by(&self, node: &NodeOffer, room: &Resources) -> bool {
        let reaches = |floor: &Resources, has| floor.fits_in(has) && floor.fits_in(room);
        reaches(&self.free, &node.free) || reaches(&self.total, &node.total)
    }

    /// The floor of a queue that may grow by `room` and no more.
    pub fn within(self, room: &Resources) -> Self {
        let possible = |floor: Resources| if floor.fits_in(room) { floor } else { Resources::UNLIMITED };
        Self { free: possible(self.free), total: possible(self.total) }
    }
}

impl Declined {
    pub fn with(floor: Floor) -> Self {
        Self { floor, entered: true, withholds: false }
    }
}

/// A change in a leaf that the allocator's books must follow.
#[derive(Clone, Debug)]
pub enum Effect {
    Count { column: Column, partition: Partition, change: Tally },
    Granted(Arc<Container>),
    Adopted(Arc<Container>),
    Freed(Arc<Container>),
    Resized { old: Arc<Container>, new: Arc<Container> },
    Reserved(Box<Reservation>),
    Unreserved(Generation),
}

/// One depth-first search of the tree for a leaf that takes a node.
pub trait Descent {
    /// The next leaf to try, and the offer to make it. Unboxed, it would be copied at each step of its way there.
    fn next(&mut self, tree: &mut Tree) -> Option<(QueueId, Box<Offer>)>;

    fn declined(&mut self, tree: &mut Tree, leaf: QueueId, why: &Declined);
}

/// How much one heartbeat may still be given.
#[derive(Clone, Copy, Debug)]
pub struct Quota {
    containers: u32,
    off_switch: u32,
    amount: Resources,
}

impl Quota {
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
    pub fn goes_on_after(&mut self, answer: &Answer) -> bool {
        let Answer::Granted { locality, size } = *answer else { return false };
        self.containers = self.containers.saturating_sub(1);
        self.off_switch = self.off_switch.saturating_sub(u32::from(locality == Locality::Any));
        self.amount -= size;
        self.containers > 0 && self.off_switch > 0 && Resources::NONE.fits_in(&self.amount)
    }
}
