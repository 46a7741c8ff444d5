//! Handing a request the space that preemption holds for it.

use super::asks::Demand;
use super::{Choice, Leaf};
use crate::Resources;
use crate::capacity::user_limit::{self, Among, UserLimit};
use crate::container::{Generation, Locality};
use crate::fair::limits::check_am_share;
use crate::fair::locality;
use crate::offer::{Answer, Offer};
use crate::preemption::plan::Claim;
use crate::view::Stage;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Redemption {
    Served(Answer),
    /// Its victims are still there, or a limit is in the way.
    Waits,
    /// The request has been met or changed, or its attempt is over.
    Lapsed,
}

impl Leaf {
    fn claimed(&self, claim: &Claim) -> Option<(usize, &Demand)> {
        let slot = *self.slots.get(&claim.attempt.app)?;
        let app =
            Some(&self.apps[slot]).filter(|app| app.stage == Stage::Active && app.runs(claim.attempt))?;
        Some((slot, app.asks.unmet.get(&claim.held_for?.into())?))
    }

    /// Whether the request behind a held claim still waits.
    pub fn honours(&mut self, claim: Claim) -> bool {
        self.claimed(&claim).is_some_and(|(_, demand)| demand.any.size == claim.size)
    }

    /// Places one container of a held claim's key. It has waited long enough, so no locality delay applies.
    pub fn redeem(&mut self, offer: Offer, claim: Claim) -> Redemption {
        let node = &offer.node;
        let choice = self.claimed(&claim).zip(claim.held_for).and_then(|((slot, demand), key)| {
            let (locality, size) = locality::nearest(demand, &node.info, Locality::Any)?;
            let suits = size == claim.size && demand.partition == node.partition;
            (suits && !self.apps[slot].avoids(&node.info)).then_some(Choice {
                slot,
                key: key.into(),
                locality,
                size,
            })
        });
        let Some(choice) = choice else { return Redemption::Lapsed };
        // The members of a gang start together, in a review.
        let fits = self.terms.cluster.config.calculator().fits_once(&choice.size, &node.free)
            && !self.apps[choice.slot].is_gathering;
        let Some(given_up) = fits.then(|| self.price_of(&choice, &offer)).flatten() else {
            return Redemption::Waits;
        };
        given_up.into_iter().for_each(|reserved| self.unreserve(choice.slot, reserved));
        Redemption::Served(self.grant(&choice, node))
    }

    /// The app's reservations that must go for the container to be within its limits. `None` if even all
    /// of them are not enough.
    fn price_of(&self, choice: &Choice, offer: &Offer) -> Option<Vec<Generation>> {
        let (cluster, app, partition) = (&*self.terms.cluster, &self.apps[choice.slot], offer.node.partition);
        let Some(spec) = self.terms.spec.capacity() else {
            let within_share = check_am_share(self, self.terms.spec.fair()?, app, offer.bound).is_ok();
            return (within_share && choice.size.fits_in(&offer.room)).then(Vec::new);
        };
        let user = self.user_of(app);
        let limit = UserLimit::new(self, spec, partition, Among::Asking).of(user, cluster);
        let is_within = |released: Resources| {
            user_limit::check(cluster, limit, user.usage[partition].held() - released).is_ok()
                && cluster.config.calculator().fits(&(choice.size - released), &offer.room)
        };
        let mut own: Vec<_> =
            app.reservations.iter().filter(|(_, (_, held))| held.partition == partition).collect();
        own.sort_by_key(|&(&node, (key, _))| (*key == choice.key, node == offer.node.info.generation));
        let (mut given_up, mut released) = (Vec::new(), Resources::NONE);
        while !is_within(released) {
            let (&node, (_, held)) = own.pop()?;
            given_up.push(node);
            released += held.size;
        }
        Some(given_up)
    }
}
