//! Space that preemption has cleared, or is clearing, for one attempt.

use crate::container::Generation;
use crate::request::AskKey;
use crate::{AttemptId, Calculator, Resources};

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
    pub lifted: LiftedLimits,
}

/// The limits under which victims make way for a held claim. That headroom is held too, on every node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LiftedLimits {
    /// Of the claimant's leaf or an ancestor.
    pub maximum: bool,
    pub user_limit: bool,
}

/// A maximum of the whole partition does not bind a claim. Only reservations could fill it while the
/// claim's node has room, and they must not take what was cleared for someone else.
pub(crate) fn binds_claims(calculator: Calculator, maximum: &Resources, partition: &Resources) -> bool {
    !calculator.fits(partition, maximum)
}
