//! The allocator's side of preemption: figures out, shares and plans in, and claims served.

use heddle_policy::claim::{Claim, ClaimId};
use heddle_policy::container::Generation;
use heddle_policy::dispatch::HeartbeatQuota;
use heddle_policy::leaf_calls::ClaimOutcome;
use heddle_policy::offer::Assignment;
use heddle_policy::preemption::plan::{DueKill, Plan};
use heddle_policy::preemption::record::{Kill, Victim};
use heddle_policy::view::{FullView, Shares};
use heddle_policy::{ContainerId, QueueId};

use super::state::AllocatorState;
use crate::event_stream::SchedulerEvent;
use crate::messages::{Cause, PreemptionCommand, ToApp, ToPreemption};
use crate::queue;

impl AllocatorState {
    pub(crate) async fn on_preemption(&mut self, command: PreemptionCommand) {
        self.recompute().await;
        let reply = match command {
            PreemptionCommand::Demand => return self.refresh_demand().await,
            PreemptionCommand::Totals => {
                self.refresh_demand().await;
                self.publish_for_round().await.map_or(ToPreemption::RoundSkipped, ToPreemption::Totals)
            }
            PreemptionCommand::Shares(shares) => return self.set_shares(shares).await,
            PreemptionCommand::FullView => ToPreemption::FullView(self.full_view().await),
            PreemptionCommand::Commit(plan) => ToPreemption::Committed(self.commit(plan).await),
        };
        self.preemption.send(reply);
    }

    async fn refresh_demand(&mut self) {
        if !self.scheduler.config().features().has_fair_shares {
            return;
        }
        let mut demands = Vec::new();
        for leaf in self.running_leaves() {
            demands.push((leaf, self.change(leaf, queue::RefreshDemand {}).await));
        }
        self.scheduler.tree.set_demands(&demands);
    }

    async fn set_shares(&mut self, shares: Shares) {
        self.scheduler.tree.set_shares(&shares);
        self.publisher.changed();
        for share in shares.queues {
            let tree = &self.scheduler.tree;
            if let Some(leaf) = tree.find(&share.path).filter(|&id| tree[id].is_leaf && tree[id].apps > 0) {
                self.change(leaf, queue::SetShares { own: share.fair_share, apps: share.apps }).await;
            }
        }
    }

    pub(crate) async fn full_view(&mut self) -> FullView {
        let view = match self.publisher.unchanged_at(self.now) {
            Some(view) => view,
            None => self.publish().await,
        };
        let mut full_view =
            FullView { view, nodes: self.scheduler.full_node_views(), apps: Default::default() };
        for leaf in self.running_leaves() {
            full_view.apps.extend(self.call(leaf, queue::TakeFullView {}).await);
        }
        full_view
    }

    /// The full view is a little old by now, so each step checks that what it names is still there.
    async fn commit(&mut self, plan: Plan) -> Vec<Kill> {
        for reservation in plan.unreserve {
            let node = reservation.node.generation;
            if self
                .scheduler
                .nodes
                .get(node)
                .is_some_and(|node| node.reservation.as_deref() == Some(&reservation))
            {
                self.cancel_reservation(node).await;
            }
        }
        plan.withdraw.into_iter().for_each(|id| self.scheduler.withdraw_claim(id));
        for claim in plan.claims {
            if self.scheduler.add_claim(claim) {
                self.tell_granted(claim.id.node, Vec::new(), true);
            }
        }
        self.killable.clear();
        let mut kills = Vec::new();
        for DueKill { victims, claim, lazy } in plan.due_kills {
            match claim {
                Some(id) if !self.is_claim_pending(id).await => {}
                Some(id) if lazy => drop(self.killable.insert(id, victims)),
                _ => kills.extend(self.kill(victims).await),
            }
        }
        let strict = self.scheduler.config().features().warns_strictly;
        for (app, containers) in plan.warnings {
            self.tell_app(app, ToApp::Warned { containers, strict });
        }
        self.publisher.changed();
        kills
    }

    async fn is_claim_pending(&mut self, id: ClaimId) -> bool {
        let Some(claim) = self.scheduler.claim(id) else { return false };
        let Some(leaf) = self.scheduler.leaf_of(claim.attempt.app) else { return false };
        self.call(leaf, queue::IsClaimPending { claim }).await
    }

    async fn kill(&mut self, victims: Vec<Victim>) -> Vec<Kill> {
        let mut kills = Vec::new();
        for victim in victims {
            let Some(leaf) = self.scheduler.leaf_of_victim(&victim.container, &victim.queue) else {
                continue;
            };
            self.preempt(victim.container.id, &victim.diagnostics()).await;
            self.scheduler.tree.update_counters(leaf, |counters| counters.preempted += 1);
            kills.push(Kill { victim, at: self.now });
        }
        kills
    }

    pub(crate) async fn preempt(&mut self, container: ContainerId, diagnostics: &str) {
        self.event_streams.note(self.now, || SchedulerEvent::Preempted(container));
        self.free(container).await;
        self.announce_freed(&Cause::Preempted { diagnostics: diagnostics.into() });
    }

    /// Offers a node to those who have a claim on it, and says whether the offer goes on.
    pub(crate) async fn serve_claims(
        &mut self,
        generation: Generation,
        quota: &mut Option<HeartbeatQuota>,
    ) -> bool {
        let Some(node) = self.scheduler.nodes.get(generation) else { return false };
        let config = self.scheduler.config();
        *quota =
            config.features().claims_use_quota.then(|| HeartbeatQuota::for_heartbeat(config, node.free()));
        for claim in node.claims.clone() {
            let Some(leaf) = self.scheduler.leaf_of(claim.attempt.app) else {
                self.scheduler.withdraw_claim(claim.id);
                continue;
            };
            if claim.held_for.is_none() {
                self.let_go_first(leaf, claim).await;
                continue;
            }
            let outcome = self.serve_claim(leaf, claim).await;
            if outcome != ClaimOutcome::Waits {
                self.scheduler.withdraw_claim(claim.id);
            }
            if let (ClaimOutcome::Served(answer), Some(quota)) = (outcome, quota.as_mut())
                && !quota.goes_on_after(&answer)
            {
                return false;
            }
        }
        true
    }

    async fn serve_claim(&mut self, leaf: QueueId, claim: Claim) -> ClaimOutcome {
        loop {
            let Some(offer) = self.scheduler.offer_to_claim(leaf, claim.id) else {
                return ClaimOutcome::Lapsed;
            };
            let outcome = self.change(leaf, queue::ServeClaim { offer, claim }).await;
            let killable = self.killable.remove(&claim.id).filter(|_| outcome == ClaimOutcome::Waits);
            let Some(victims) = killable else { return outcome };
            let kills = self.kill(victims).await;
            self.preemption.send(ToPreemption::Killed(kills));
        }
    }

    async fn let_go_first(&mut self, leaf: QueueId, Claim { id, attempt, .. }: Claim) {
        while self.scheduler.claim(id).is_some()
            && let Some(node) = self.scheduler.nodes.offer(id.node)
        {
            let offer = self.scheduler.offer_for(leaf, node);
            let answer =
                self.call(leaf, queue::TryNode { offer: Box::new(offer), only: Some(attempt.app) }).await;
            let Assignment::Granted { size, .. } = answer else { return };
            self.scheduler.draw_on_claims(id.node, attempt, size);
        }
    }
}
