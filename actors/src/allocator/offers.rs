//! One offer of a node, from its claims and reservation to the last container that it may take.

use std::sync::Arc;
use std::time::Instant;

use heddle_policy::QueueId;
use heddle_policy::capacity::descent::CapacityDescent;
use heddle_policy::config::SchedulerKind;
use heddle_policy::container::{Container, Generation};
use heddle_policy::dispatch::HeartbeatQuota;
use heddle_policy::fair::descent::FairDescent;
use heddle_policy::gang::GangPass;
use heddle_policy::offer::{Assignment, Declined, MinUseful, NodeOffer};
use heddle_policy::tree::Descent;

use super::state::AllocatorState;
use crate::queue;

impl AllocatorState {
    pub(crate) async fn offer(&mut self, generation: Generation) {
        let Some(node) = self.scheduler.nodes.get(generation) else { return };
        let (has_claims, is_reserved) = (!node.claims.is_empty(), node.reservation.is_some());
        if !(has_claims || is_reserved || self.scheduler.tree.is_asking()) || self.scheduler.is_recovering() {
            return;
        }
        self.recompute().await;
        let mut quota = None;
        if has_claims && !Box::pin(self.serve_claims(generation, &mut quota)).await {
            return;
        }
        if is_reserved && self.serve_reservation(generation).await == Some(Assignment::Closed) {
            return;
        }
        let Some(node) = self.scheduler.nodes.offer(generation) else { return };
        let mut quota =
            quota.unwrap_or_else(|| HeartbeatQuota::for_heartbeat(self.scheduler.config(), node.free));
        let last = match self.gangs.bear_on(generation) {
            true => Box::pin(self.fill_around_gangs(generation, &mut quota)).await,
            false => self.fill(node, &mut quota, GangPass::Free).await,
        };
        if self.scheduler.nodes.note_end_of_offer(generation, last) {
            self.publisher.changed();
        }
    }

    /// Places containers for as long as the quota allows. `None` if it ended because nobody wanted the node.
    #[inline]
    pub(crate) async fn fill(
        &mut self,
        mut node: NodeOffer,
        quota: &mut HeartbeatQuota,
        pass: GangPass,
    ) -> Option<Assignment> {
        loop {
            let answer = self.place_one(&node, pass).await?;
            let (Assignment::Granted { size, .. }, true) = (answer, quota.goes_on_after(&answer)) else {
                return Some(answer);
            };
            node.free -= size;
            if pass != GangPass::Free {
                node = self.gangs.offer_in(&self.scheduler, pass, node.info.generation)?;
            }
        }
    }

    /// The containers that an offer made, and whether the node's next offer matters even if it is full.
    pub(crate) fn outcome(&mut self, generation: Generation) -> (Vec<Arc<Container>>, bool) {
        let is_reserved_or_claimed =
            self.scheduler.nodes.get(generation).is_some_and(|node| node.is_reserved_or_claimed());
        (self.granted.drain(..).collect(), is_reserved_or_claimed)
    }

    async fn serve_reservation(&mut self, generation: Generation) -> Option<Assignment> {
        let app = self.scheduler.nodes.get(generation)?.reservation.as_ref()?.id.app();
        let leaf = self.scheduler.leaf_of(app)?;
        let offer = self.scheduler.offer_for(leaf, self.scheduler.nodes.offer(generation)?);
        Some(self.call(leaf, queue::TryReservation { offer, app }).await)
    }

    /// A partition is lent only when its own demand has got nothing.
    #[inline]
    async fn place_one(&mut self, node: &NodeOffer, pass: GangPass) -> Option<Assignment> {
        // FIFO's one queue is reached as Fair's are.
        if !matches!(self.scheduler.config().kind, SchedulerKind::Capacity(_)) {
            let descent = FairDescent::new(&mut self.scheduler.tree, node);
            return self.descend(descent, pass).await;
        }
        for borrowing in [false, true] {
            let descent = CapacityDescent::new(&mut self.scheduler.tree, node, borrowing);
            if let Some(answer) = self.descend(descent, pass).await {
                return Some(answer);
            }
        }
        None
    }

    /// The answer of the first leaf that does not decline.
    #[inline]
    async fn descend(&mut self, mut descent: impl Descent, pass: GangPass) -> Option<Assignment> {
        while let Some((leaf, mut offer)) = descent.next(&mut self.scheduler.tree) {
            self.scheduler.less_held_headroom(leaf, &mut offer);
            if pass != GangPass::Free {
                self.gangs.less_held_for_gangs(&self.scheduler, pass, leaf, &mut offer);
            }
            match self.call(leaf, queue::TryNode { offer, only: None }).await {
                // What a leaf declines while something is held says nothing of the next offer.
                Assignment::Declined(why) if pass != GangPass::Free => descent.declined(
                    &mut self.scheduler.tree,
                    leaf,
                    &Declined { min_useful: MinUseful::ANY, ..why },
                ),
                Assignment::Declined(why) => descent.declined(&mut self.scheduler.tree, leaf, &why),
                answer => return Some(answer),
            }
        }
        None
    }

    fn takes_work_on_ask(&self, generation: Generation) -> bool {
        self.scheduler.nodes.get(generation).is_some_and(|node| node.info.takes_work_on_ask)
    }

    /// A heartbeat's offer. A node that takes work on ask is offered again for as long as that places more.
    pub(crate) async fn offer_at_heartbeat(&mut self, generation: Generation) {
        loop {
            let before = self.granted.len();
            self.offer(generation).await;
            let has_placed = self.granted.len() > before;
            if !(has_placed
                && self.takes_work_on_ask(generation)
                && self.scheduler.is_worth_offering_unasked(generation))
            {
                return;
            }
        }
    }

    /// Offers the nodes that take work on ask in turn, until a whole lap places nothing. Under asynchronous
    /// or continuous scheduling, every node does.
    pub(crate) async fn place_waiting(&mut self, asking: QueueId) {
        let all_do = self.scheduler.config().place_on_ask;
        if !all_do && !self.scheduler.nodes.any_takes_work_on_ask() || self.scheduler.is_recovering() {
            return;
        }
        let (nodes, mut fruitless) = (self.scheduler.nodes.in_order().len(), 0);
        while fruitless < nodes && self.scheduler.tree[asking].is_asking() {
            self.next_node = (self.next_node + 1) % nodes;
            let generation = self.scheduler.nodes.in_order()[self.next_node];
            fruitless += 1;
            if !((all_do || self.takes_work_on_ask(generation))
                && self.scheduler.is_worth_offering_unasked(generation))
            {
                continue;
            }
            self.offer(generation).await;
            let (granted, reserved) = self.outcome(generation);
            if !granted.is_empty() {
                fruitless = 0;
            }
            if reserved || !granted.is_empty() {
                self.tell_granted(generation, granted, reserved);
            }
        }
    }
}

/// Times one offer in 64, which keeps the clock off most heartbeats.
pub(super) struct OfferTimer {
    offers: u8,
    durations: metrics::Histogram,
}

impl OfferTimer {
    pub(crate) fn new() -> Self {
        Self { offers: 0, durations: metrics::histogram!("heddle_offer_duration_seconds") }
    }

    #[inline]
    pub(crate) fn start(&mut self) -> Option<Instant> {
        self.offers = (self.offers + 1) % 64;
        (self.offers == 1).then(Instant::now)
    }

    #[inline]
    pub(crate) fn stop(&self, started: Option<Instant>) {
        if let Some(started) = started {
            self.durations.record(started.elapsed());
        }
    }
}
