//! Reviews of the gangs that wait, and offers of nodes on which something is held for them.

use heddle_policy::container::Generation;
use heddle_policy::dispatch::HeartbeatQuota;
use heddle_policy::gang::{GangPass, GangReview};
use heddle_policy::offer::Assignment;

use super::state::AllocatorState;
use crate::queue;

const MAKING_WAY: &str = "Container preempted, as an older gang cannot start while this AM runs.";

impl AllocatorState {
    pub(crate) async fn review_gangs(&mut self) {
        if !self.gangs.any_wait() || self.scheduler.is_recovering() {
            return;
        }
        self.recompute().await;
        self.publisher.changed();
        loop {
            let mut review = GangReview::begin(&self.scheduler, &self.gangs, self.now);
            for app in self.gangs.in_order() {
                let Some(leaf) = self.scheduler.leaf_of(app) else { continue };
                let status = self.call(leaf, queue::GetGangStatus { app }).await;
                if let Some(seats) = review.consider(&self.scheduler, &self.gangs, app, status) {
                    self.change(leaf, queue::StartGang { app, seats }).await;
                    self.gangs.note_start(app);
                    self.announce_granted();
                }
            }
            let Some(am) = review.end(&self.scheduler, &mut self.gangs) else { return };
            self.preempt(am.id, MAKING_WAY).await;
        }
    }

    fn announce_granted(&mut self) {
        let mut granted = std::mem::take(&mut self.granted);
        granted.sort_by_key(|container| container.node.generation);
        for on_one in granted.chunk_by(|one, next| one.node.generation == next.node.generation) {
            let generation = on_one[0].node.generation;
            let reserved =
                self.scheduler.nodes.get(generation).is_some_and(|node| node.is_reserved_or_claimed());
            self.tell_granted(generation, on_one.to_vec(), reserved);
        }
    }

    /// Everyone is offered what is not held, and then the rest goes to those who may use it meanwhile.
    pub(crate) async fn fill_around_gangs(
        &mut self,
        generation: Generation,
        quota: &mut HeartbeatQuota,
    ) -> Option<Assignment> {
        for pass in [GangPass::Unheld, GangPass::Backfill] {
            if let Some(last) =
                self.fill(self.gangs.offer_in(&self.scheduler, pass, generation)?, quota, pass).await
            {
                return Some(last);
            }
        }
        None
    }
}
