//! What the preemption actor proposes to the allocator.

use super::record::Victim;
use crate::claim::{Claim, ClaimId};
use crate::container::Reservation;
use crate::{AppId, ContainerId};

/// Victims whose warning has run out.
#[derive(Clone, Debug, PartialEq)]
pub struct DueKill {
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
    pub due_kills: Vec<DueKill>,
    /// Each list replaces the app's earlier one.
    pub warnings: Vec<(AppId, Vec<ContainerId>)>,
}
