//! What passes between the allocator and a leaf queue: an offer one way, an answer and effects back.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use crate::app::SchedulerApp;
use crate::container::{Container, Generation, Locality, NodeInfo, Reservation};
use crate::usage::{ResourceCount, UsageKind};
use crate::{AppId, Name, Partition, Resources};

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
    pub exclusions: Option<Box<Exclusions>>,
}

impl Offer {
    #[inline]
    pub(crate) fn is_closed_to(&self, app: &SchedulerApp) -> bool {
        self.exclusions.as_ref().is_some_and(|exclusions| exclusions.stop(app))
    }
}

/// Who gets nothing, because something is held for a claim or a gang.
#[derive(Clone, Debug, Default)]
pub struct Exclusions {
    /// Capacity: the users under whose limit room is being made.
    pub users: Vec<Name>,
    /// Apps that wait for their AM's container.
    pub ams: bool,
    /// Everyone but these, and the gangs that have lost a member.
    pub only: Option<Arc<FxHashSet<AppId>>>,
}

impl Exclusions {
    pub(crate) fn stop(&self, app: &SchedulerApp) -> bool {
        self.users.contains(&app.user)
            || (self.ams && !app.am_is_placed)
            || self
                .only
                .as_ref()
                .is_some_and(|backfill_apps| !backfill_apps.contains(&app.id) && !app.is_short_of_its_gang())
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Assignment {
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
    pub min_useful: MinUseful,
    /// Capacity: the leaf was within its limit, so its apps were looked at.
    pub entered: bool,
    /// Capacity: a request is too large for the leaf's headroom, which its siblings must leave free.
    pub withholds: bool,
}

/// The least that a node must have for an offer of it to change anything. It is learnt from an offer
/// that was declined, and forgotten when the queue changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MinUseful {
    /// In free space, to be given a container.
    pub free: Resources,
    /// In total size, to be reserved or to count as a missed chance.
    pub total: Resources,
}

impl MinUseful {
    /// Any node may matter.
    pub const ANY: Self = Self { free: Resources::LOWEST, total: Resources::LOWEST };
    /// No node matters.
    pub const NEVER: Self = Self { free: Resources::UNLIMITED, total: Resources::UNLIMITED };

    #[inline]
    pub(crate) fn lower_to(&mut self, other: &Self) {
        *self = Self { free: self.free.min_each(other.free), total: self.total.min_each(other.total) };
    }

    #[inline]
    pub fn is_met_by(&self, node: &NodeOffer, room: &Resources) -> bool {
        let reaches = |min_useful: &Resources, has| min_useful.fits_in(has) && min_useful.fits_in(room);
        reaches(&self.free, &node.free) || reaches(&self.total, &node.total)
    }

    /// The least useful resources of a queue that may grow by `room` and no more.
    pub fn within(self, room: &Resources) -> Self {
        let possible =
            |min_useful: Resources| if min_useful.fits_in(room) { min_useful } else { Resources::UNLIMITED };
        Self { free: possible(self.free), total: possible(self.total) }
    }
}

impl Declined {
    pub fn with(min_useful: MinUseful) -> Self {
        Self { min_useful, entered: true, withholds: false }
    }
}

/// A change in a leaf that the scheduler's state must follow.
#[derive(Clone, Debug)]
pub enum QueueEffect {
    Count { column: UsageKind, partition: Partition, change: ResourceCount },
    Granted(Arc<Container>),
    Adopted(Arc<Container>),
    Freed(Arc<Container>),
    Resized { old: Arc<Container>, new: Arc<Container> },
    Reserved(Box<Reservation>),
    Unreserved(Generation),
}
