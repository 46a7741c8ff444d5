//! Gangs: sets of containers that start all together or not at all.
//!
//! A gang that waits stands in no line. Each [`Review`] goes through the gangs, oldest first, starts those
//! that fit, and decides what is held for the others until the next review. The oldest chooses from all
//! that is free, whatever younger ones held before, so no two can wait for each other.

mod ask;
mod holds;
mod limits;
mod review;
mod seating;

pub use ask::{GangAsk, GangConfig, MAX_MEMBERS};
pub use holds::{Gangs, Pass};
pub use review::Review;

use crate::leaf::Blacklist;
use crate::leaf::asks::{Demand, DemandKey};
use crate::reason::{Blocked, Reason};
use crate::{Name, Partition, Resources};

/// The scheduler's part of an ask for a gang.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GangWish {
    /// Place nothing until this many containers fit at once. `None` is all that is asked for now.
    Gather(Option<u32>),
    /// It runs already with this many, and may replace those that it loses.
    Keep(u32),
}

/// How an app will know the members of its gang.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Muster {
    pub members: u32,
    /// Their numbers are above this one.
    pub after: u64,
}

/// What a leaf says of an app that asked for a gang.
#[derive(Debug)]
pub enum Candidate {
    /// It wants none any more.
    Gone,
    /// A limit on starting apps holds it back.
    NotStarted,
    /// It has asked for fewer containers than the gang has members.
    Incomplete,
    Ready(Need),
}

#[derive(Debug)]
pub struct Need {
    /// The hardest to place come first.
    pub(crate) parts: Vec<Part>,
    pub(crate) shares: Vec<Share>,
    pub(crate) blacklist: Blacklist,
}

/// Members that any of the same seats would suit.
#[derive(Clone, Debug)]
pub(crate) struct Part {
    pub demand: Demand,
    pub keys: Vec<(DemandKey, u32)>,
}

/// All the members on one partition.
#[derive(Debug)]
pub(crate) struct Share {
    pub partition: Partition,
    pub total: Resources,
    /// Capacity only.
    pub user: Option<UserShare>,
}

/// The user's limit as it would stand when the last member is placed. As for any app, that one is not counted.
#[derive(Debug)]
pub(crate) struct UserShare {
    pub limit: Resources,
    pub is_ceiling: bool,
    pub used: Resources,
    pub all_but_last: Resources,
}

/// One member's place.
#[derive(Debug)]
pub struct Seat {
    pub(crate) key: DemandKey,
    pub(crate) node: crate::offer::NodeOffer,
}

/// Why a gang waits, as of the last review.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Stand {
    pub blocked: Blocked,
    pub bound: Bound,
}

/// What has too little room for it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Bound {
    Nodes,
    Queue(Name, Partition),
    User { is_ceiling: bool },
}

impl From<Reason> for Stand {
    fn from(reason: Reason) -> Self {
        Self { blocked: reason.into(), bound: Bound::Nodes }
    }
}
