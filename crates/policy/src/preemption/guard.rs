//! The guard: a container is taken only as part of making room for a waiting request.

use rustc_hash::FxHashMap;

use super::eviction::{Eviction, PlannedClaim};
use super::projection::{Projection, VictimCandidate};
use super::record::{Beneficiary, Obstacle, Rule, Victim};
use crate::claim::ClaimId;
use crate::{AppId, Millis};

/// One scheduler's answers to who is owed and who must pay.
pub(crate) trait VictimPolicy {
    /// Whether one more container may be cleared for the request.
    fn is_owed(&self, projection: &Projection, request: usize) -> bool;
    fn may_take<'a>(&self, projection: &Projection<'a>, victim: VictimCandidate<'a>, request: usize) -> bool;
    fn rule(&self, projection: &Projection, victim: VictimCandidate, request: Option<usize>) -> Rule;
    /// The time from warning to kill.
    fn wait(&self) -> Millis;
    /// Requests are helped lowest first, and on a tie in the order given.
    fn rank(&self, _ledger: &Projection, _want: usize) -> (f32, i64) {
        (0.0, 0)
    }
}

/// One round's choices.
pub(crate) struct PreemptionRound<'a> {
    pub projection: Projection<'a>,
    pub guarded: bool,
    pub evictions: Vec<Eviction>,
    pub obstacles: FxHashMap<AppId, Obstacle>,
}

impl<'a> PreemptionRound<'a> {
    pub(crate) fn new(projection: Projection<'a>, guarded: bool) -> Self {
        Self { projection, guarded, evictions: Vec::new(), obstacles: FxHashMap::default() }
    }

    pub(crate) fn can_place(&self, request: usize, node: usize) -> bool {
        self.projection.has_room(node, &self.projection.requests[request].size)
            && self.projection.limit(request).is_none()
    }

    pub(crate) fn is_eligible(&self, policy: &impl VictimPolicy, request: usize) -> bool {
        let waiting = &self.projection.requests[request];
        waiting.left() > 0 && !waiting.is_blocked() && policy.is_owed(&self.projection, request)
    }

    /// Takes from `pool`, in its order, until the request fits the node and its limits. A victim that a
    /// later one makes needless is spared again. If the pool is not enough, nothing is taken.
    pub(crate) fn make_room(
        &mut self,
        policy: &impl VictimPolicy,
        (request, node): (usize, usize),
        pool: impl IntoIterator<Item = VictimCandidate<'a>>,
    ) -> Option<Vec<VictimCandidate<'a>>> {
        self.projection.locality(request, node)?;
        let size = self.projection.requests[request].size;
        let mut victims = Vec::new();
        let mut limit = self.projection.limit(request);
        for victim in pool {
            let projection = &mut self.projection;
            let helps = if projection.has_room(node, &size) {
                let Some(limit) = limit else { break };
                projection.counts_against(victim, limit, request)
            } else {
                projection.is_in_the_way(victim, node, &size)
                    || limit.is_some_and(|limit| {
                        victim.node == node && projection.counts_against(victim, limit, request)
                    })
            };
            if helps && !projection.is_taken(victim) && policy.may_take(projection, victim, request) {
                projection.take(victim);
                victims.push(victim);
                limit = limit.and_then(|_| projection.limit(request));
            }
        }
        if !self.can_place(request, node) {
            self.spare_all(&victims);
            return None;
        }
        for at in (0..victims.len().saturating_sub(1)).rev() {
            self.projection.spare(victims[at]);
            if self.can_place(request, node) {
                victims.remove(at);
            } else {
                self.projection.take(victims[at]);
            }
        }
        Some(victims)
    }

    pub(crate) fn spare_all(&mut self, victims: &[VictimCandidate<'a>]) {
        victims.iter().for_each(|&victim| self.projection.spare(victim));
    }

    pub(crate) fn describe(&self, victim: VictimCandidate, rule: Rule, request: Option<usize>) -> Victim {
        let path = |leaf: usize| self.projection.view.queues[leaf].path.clone();
        let request = request.map(|request| &self.projection.requests[request]);
        let beneficiary =
            request.map(|request| Beneficiary { app: request.app.id, queue: path(request.leaf) });
        Victim { container: victim.container.clone(), queue: path(victim.leaf), rule, beneficiary }
    }

    /// Holds the node for one container of the request, at the cost of victims already taken.
    pub(crate) fn hold(
        &mut self,
        policy: &impl VictimPolicy,
        (request, node): (usize, usize),
        victims: &[VictimCandidate],
    ) {
        let describe = |&victim| {
            self.describe(victim, policy.rule(&self.projection, victim, Some(request)), Some(request))
        };
        let waiting = &self.projection.requests[request];
        let hold = PlannedClaim {
            node: self.projection.full_view.nodes[node].info.generation,
            number: None,
            attempt: waiting.attempt,
            size: waiting.size,
            key: Some(waiting.key),
            lifted: self.projection.lifted(request, victims),
        };
        self.evictions.push(Eviction::new(victims.iter().map(describe).collect(), Some(hold), policy.wait()));
        self.projection.promise(request, node);
    }

    /// Notes why no room could be made for a request, though there were victims to be had.
    pub(crate) fn give_up(&mut self, request: usize) {
        let waiting = &self.projection.requests[request];
        let at_limit = waiting.is_blocked() || self.projection.limit(request).is_some();
        let obstacle = if at_limit { Obstacle::AtLimit } else { Obstacle::SpaceUnusable };
        self.obstacles.insert(waiting.app.id, obstacle);
    }

    /// The second look. Keeps each earlier eviction whose request still waits and can still be served,
    /// with those of its victims that are still needed. Returns the victims that were kept.
    pub(crate) fn review(
        &mut self,
        policy: &impl VictimPolicy,
        in_progress: &[Eviction],
    ) -> Vec<VictimCandidate<'a>> {
        let live = |eviction: &Eviction| -> Vec<VictimCandidate<'a>> {
            eviction.victims.iter().filter_map(|victim| self.projection.live(&victim.container)).collect()
        };
        let own: Vec<_> = in_progress.iter().map(live).collect();
        let by_node = by_node(own.iter().flatten().copied());
        let earlier = in_progress.iter().flat_map(|eviction| &eviction.victims);
        let rules: FxHashMap<_, _> = earlier.map(|victim| (victim.container.id, victim.rule)).collect();

        // One claim may have been served with the headroom that another's victims freed.
        let is_served =
            |eviction: &Eviction| eviction.hold.and_then(|hold| self.node_with_claim(hold.id()?)).is_none();
        let orphans = in_progress.iter().zip(&own).filter(|(eviction, _)| is_served(eviction));
        let orphans: Vec<_> = orphans.flat_map(|(_, own)| own).collect();

        let mut kept = Vec::new();
        for (eviction, own) in in_progress.iter().zip(&own) {
            let Some((request, node)) = self.still_waiting(eviction) else { continue };
            // Space that has been paid for is handed over whatever the debt is now.
            if !self.can_place(request, node) && !policy.is_owed(&self.projection, request) {
                continue;
            }
            let elsewhere = if self.projection.limit(request).is_some() { &orphans[..] } else { &[] };
            let pool = own
                .iter()
                .chain(by_node.get(&node).into_iter().flatten())
                .chain(elsewhere.iter().copied())
                .copied();
            let Some(victims) = self.make_room(policy, (request, node), pool) else { continue };
            self.hold(policy, (request, node), &victims);
            let renewed = self.evictions.last_mut().expect("hold adds an eviction");
            renewed.victims.iter_mut().for_each(|victim| victim.rule = rules[&victim.container.id]);
            *renewed =
                Eviction { victims: std::mem::take(&mut renewed.victims), begun: true, ..eviction.clone() };
            kept.extend(victims);
        }
        kept
    }

    fn still_waiting(&self, eviction: &Eviction) -> Option<(usize, usize)> {
        let hold = eviction.hold?;
        let node = self.node_with_claim(hold.id()?)?;
        let request = self.projection.request(hold.attempt.app, hold.key?)?;
        let waiting = &self.projection.requests[request];
        let same = waiting.attempt == hold.attempt && waiting.size == hold.size;
        (same && waiting.left() > 0 && !waiting.is_blocked()).then_some((request, node))
    }

    /// `None` once the claim has been served.
    pub(crate) fn node_with_claim(&self, id: ClaimId) -> Option<usize> {
        let node = self.projection.node(id.node)?;
        self.projection.full_view.nodes[node].claims.iter().any(|claim| claim.id == id).then_some(node)
    }
}

pub(crate) fn by_node<'a>(
    candidates: impl Iterator<Item = VictimCandidate<'a>>,
) -> FxHashMap<usize, Vec<VictimCandidate<'a>>> {
    let mut by_node = FxHashMap::<usize, Vec<_>>::default();
    candidates.for_each(|candidate| by_node.entry(candidate.node).or_default().push(candidate));
    by_node
}
