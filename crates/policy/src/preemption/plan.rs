//! What the preemption actor proposes to the allocator.

use super::record::Victim;
use crate::container::{Generation, Reservation};
use crate::request::AskKey;
use crate::{AppId, AttemptId, ContainerId, Resources};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ClaimId {
    pub node: Generation,
    pub number: u64,
}

/// Space on a node that an attempt is offered before anyone else.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Claim {
    pub id: ClaimId,
    pub attempt: AttemptId,
    pub size: Resources,
    /// With the guard: the claim is for one container of this key, and nobody else may take its space.
    /// Without: the attempt goes first with any key until `size` is used up, and nothing is held back.
    pub held_for: Option<AskKey>,
    pub lifted: Lifted,
}

/// The limits under which victims make way for a held claim. That headroom is held too, on every node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Lifted {
    /// Of the claimant's leaf or an ancestor.
    pub maximum: bool,
    pub user_limit: bool,
}

/// Victims whose warning has run out.
#[derive(Clone, Debug, PartialEq)]
pub struct Strike {
    pub victims: Vec<Victim>,
    /// The victims are spared unless this claim still stands and its request still waits.
    pub claim: Option<ClaimId>,
    /// Kill only when the claim's node next offers itself.
    pub lazy: bool,
}

/// Applied in the order of its fields.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    pub unreserve: Vec<Reservation>,
    pub withdraw: Vec<ClaimId>,
    pub claims: Vec<Claim>,
    pub strikes: Vec<Strike>,
    /// Each list replaces the app's earlier one.
    pub warnings: Vec<(AppId, Vec<ContainerId>)>,
}
