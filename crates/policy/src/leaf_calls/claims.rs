//! Handing a request the space that preemption holds for it.

use crate::asks::Demand;
use crate::claim::Claim;
use crate::constraints::{CandidateNode, check_node};
use crate::container::Locality;
use crate::dispatch;
use crate::leaf::{Choice, LeafQueue};
use crate::offer::{Assignment, Offer};
use crate::view::Stage;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ClaimOutcome {
    Served(Assignment),
    /// Its victims are still there, or a limit is in the way.
    Waits,
    /// The request has been met or changed, or its attempt is over.
    Lapsed,
}

impl LeafQueue {
    fn claimed(&self, claim: &Claim) -> Option<(usize, &Demand)> {
        let slot = *self.slots.get(&claim.attempt.app)?;
        let app =
            Some(&self.apps[slot]).filter(|app| app.stage == Stage::Active && app.runs(claim.attempt))?;
        Some((slot, app.asks.unmet.get(&claim.held_for?.into())?))
    }

    /// Whether the request behind a held claim still waits.
    pub fn is_claim_pending(&mut self, claim: Claim) -> bool {
        self.claimed(&claim).is_some_and(|(_, demand)| demand.any.size == claim.size)
    }

    /// Places one container of a held claim's key. It has waited long enough, so no locality delay applies.
    pub fn serve_claim(&mut self, offer: Offer, claim: Claim) -> ClaimOutcome {
        let node = &offer.node;
        let choice = self.claimed(&claim).zip(claim.held_for).and_then(|((slot, demand), key)| {
            let candidate = CandidateNode::new(&node.info, node.partition);
            let levels = check_node(demand, self.apps[slot].avoided(), candidate).ok()?;
            let (locality, size) = levels.nearest(Locality::Any)?;
            (size == claim.size).then_some(Choice { slot, key: key.into(), locality, size })
        });
        let Some(choice) = choice else { return ClaimOutcome::Lapsed };
        // The members of a gang start together, in a review.
        let fits = self.context.cluster.config.calculator().fits_once(&choice.size, &node.free)
            && !self.apps[choice.slot].is_gathering;
        let Some(given_up) = fits.then(|| dispatch::check_claim(self, &choice, &offer)).flatten() else {
            return ClaimOutcome::Waits;
        };
        given_up.into_iter().for_each(|reserved| self.unreserve(choice.slot, reserved));
        ClaimOutcome::Served(self.grant(&choice, node))
    }
}
