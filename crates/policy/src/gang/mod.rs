//! Gangs: sets of containers that start all together or not at all.
//!
//! A gang that waits is offered no node. Each [`GangReview`] goes through the gangs, oldest first, starts those
//! that fit, and decides what is held for the others until the next review. The oldest chooses from all
//! that is free, whatever younger ones held before, so no two can wait for each other.

mod holds;
mod leaf;
mod limits;
mod plan;
mod review;

pub use holds::{GangPass, Gangs};
pub use review::GangReview;

use crate::asks::{Demand, SchedulerKey};
use crate::offer::NodeOffer;
use crate::reason::{Blocked, Reason};
use crate::request::Blacklist;
use crate::{Name, Partition, Resources};

/// What a leaf says of an app that asked for a gang.
#[derive(Debug)]
pub enum GangStatus {
    /// It wants none any more.
    Gone,
    /// A limit on starting apps holds it back.
    NotStarted,
    /// It has asked for fewer containers than the gang has members.
    Incomplete,
    Ready(GangDemand),
}

#[derive(Debug)]
pub struct GangDemand {
    /// The hardest to place come first.
    pub(crate) groups: Vec<MemberGroup>,
    pub(crate) portions: Vec<PartitionDemand>,
    pub(crate) blacklist: Blacklist,
}

/// Members that any of the same nodes would suit.
#[derive(Clone, Debug)]
pub(crate) struct MemberGroup {
    pub demand: Demand,
    pub keys: Vec<(SchedulerKey, u32)>,
}

/// All the members on one partition.
#[derive(Debug)]
pub(crate) struct PartitionDemand {
    pub partition: Partition,
    pub total: Resources,
    /// Capacity only.
    pub user: Option<UserDemand>,
}

/// The user's limit as it would stand when the last member is placed. As for any app, that one is not counted.
#[derive(Debug)]
pub(crate) struct UserDemand {
    pub limit: Resources,
    pub is_ceiling: bool,
    pub used: Resources,
    pub all_but_last: Resources,
}

/// One member's place.
#[derive(Debug)]
pub struct MemberPlacement {
    pub(crate) key: SchedulerKey,
    pub(crate) node: NodeOffer,
}

/// Why a gang waits, as of the last review.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct GangWait {
    pub blocked: Blocked,
    pub blocked_by: BlockedBy,
}

/// What has too little room for it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum BlockedBy {
    Nodes,
    Queue(Name, Partition),
    User { is_ceiling: bool },
}

impl From<Reason> for GangWait {
    fn from(reason: Reason) -> Self {
        Self { blocked: reason.into(), blocked_by: BlockedBy::Nodes }
    }
}
