//! Finds a use for victims that a policy chooses without regard to nodes.

use rustc_hash::{FxHashMap, FxHashSet};

use super::eviction::Eviction;
use super::guard::{PreemptionRound, VictimPolicy, by_node};
use super::projection::VictimCandidate;

pub(crate) struct VictimMatcher<'a, T> {
    pub policy: T,
    /// With their ranks, lowest first.
    requests: Vec<(usize, (f32, i64))>,
    /// The containers that may go along with a chosen one, in the policy's order.
    pool: Vec<VictimCandidate<'a>>,
    pool_by_node: FxHashMap<usize, Vec<VictimCandidate<'a>>>,
    /// Nodes, each with a victim's queue, on which no request could be helped.
    dead_ends: FxHashSet<(usize, usize)>,
    /// Requests whose limits the whole pool could not lift.
    hopeless: FxHashSet<usize>,
}

impl<'a, T: VictimPolicy> VictimMatcher<'a, T> {
    pub(crate) fn new(
        round: &mut PreemptionRound<'a>,
        policy: T,
        requests: impl IntoIterator<Item = usize>,
        pool: &[VictimCandidate<'a>],
    ) -> Self {
        let mut ranked = Vec::new();
        for request in requests {
            if round.is_eligible(&policy, request) {
                ranked.push((request, policy.rank(&round.projection, request)));
            } else if round.projection.requests[request].is_blocked() {
                round.give_up(request);
            }
        }
        let pool: Vec<_> = pool.iter().copied().filter(|victim| !victim.container.is_am).collect();
        let mut matcher = Self {
            policy,
            requests: ranked,
            pool_by_node: by_node(pool.iter().copied()),
            pool,
            dead_ends: FxHashSet::default(),
            hopeless: FxHashSet::default(),
        };
        matcher.sort();
        matcher
    }

    fn sort(&mut self) {
        self.requests.sort_by(|(_, left), (_, right)| left.0.total_cmp(&right.0).then(left.1.cmp(&right.1)));
    }

    pub(crate) fn is_anyone_waiting(&self) -> bool {
        !self.requests.is_empty()
    }

    /// After a queue has gained: drops its requests that are met, and ranks the others again.
    fn reconsider(&mut self, round: &PreemptionRound, leaf: usize) {
        self.requests.retain_mut(|(request, rank)| {
            round.projection.requests[*request].leaf != leaf || {
                *rank = self.policy.rank(&round.projection, *request);
                round.is_eligible(&self.policy, *request)
            }
        });
        self.sort();
    }

    /// Takes the policy's choice, with whatever else must go for a request to use its space. Returns
    /// what was taken: nothing if the guard finds no use for it.
    pub(crate) fn offer(
        &mut self,
        round: &mut PreemptionRound<'a>,
        chosen: VictimCandidate<'a>,
    ) -> Vec<VictimCandidate<'a>> {
        if !round.guarded {
            return self.take_blindly(round, chosen);
        }
        if self.dead_ends.contains(&(chosen.node, chosen.leaf)) && !chosen.container.is_am {
            return Vec::new();
        }
        self.hand_out_room(round, chosen.node);
        for at in 0..self.requests.len() {
            let request = self.requests[at].0;
            if self.hopeless.contains(&request) || !self.policy.may_take(&round.projection, chosen, request) {
                continue;
            }
            let Some((node, victims)) = self.use_for(round, chosen, request) else {
                round.give_up(request);
                continue;
            };
            round.hold(&self.policy, (request, node), &victims);
            self.reconsider(round, round.projection.requests[request].leaf);
            self.hand_out_room(round, node);
            return victims;
        }
        self.dead_ends.insert((chosen.node, chosen.leaf));
        Vec::new()
    }

    fn take_blindly(
        &mut self,
        round: &mut PreemptionRound<'a>,
        chosen: VictimCandidate<'a>,
    ) -> Vec<VictimCandidate<'a>> {
        let mut requests = self.requests.iter().map(|&(request, _)| request);
        let request =
            requests.find(|&request| round.projection.requests[request].partition == chosen.partition);
        let victim = round.describe(chosen, self.policy.rule(&round.projection, chosen, request), request);
        round.evictions.push(Eviction::new(vec![victim], None, self.policy.wait()));
        round.projection.take(chosen);
        if let Some(request) = request {
            round.projection.credit(request, chosen.container.size);
            self.reconsider(round, round.projection.requests[request].leaf);
        }
        vec![chosen]
    }

    /// Where only a limit is in the way, any node with room will do. Otherwise the victim's own is cleared.
    fn use_for(
        &mut self,
        round: &mut PreemptionRound<'a>,
        chosen: VictimCandidate<'a>,
        request: usize,
    ) -> Option<(usize, Vec<VictimCandidate<'a>>)> {
        let projection = &round.projection;
        let neighbours = self.pool_by_node.get(&chosen.node).into_iter().flatten().copied();
        let nearby = std::iter::once(chosen).chain(neighbours);
        let lifts_limit =
            projection.limit(request).is_some_and(|limit| projection.counts_against(chosen, limit, request));
        let size = projection.requests[request].size;
        let is_roomy =
            |&node: &usize| projection.has_room(node, &size) && projection.locality(request, node).is_some();
        let mut nodes = std::iter::once(chosen.node).chain(0..projection.full_view.nodes.len());
        let Some(roomy) = lifts_limit.then(|| nodes.find(is_roomy)).flatten() else {
            return Some((chosen.node, round.make_room(&self.policy, (request, chosen.node), nearby)?));
        };
        let pool = std::iter::once(chosen).chain(self.pool.iter().copied());
        let victims = round.make_room(&self.policy, (request, roomy), pool);
        if victims.is_none() {
            self.hopeless.insert(request);
        }
        Some((roomy, victims?))
    }

    /// Promises room that costs no victim, such as what a large victim leaves over.
    fn hand_out_room(&mut self, round: &mut PreemptionRound<'a>, node: usize) {
        let smallest = round.projection.view.config.min_allocation;
        while round.projection.has_room(node, &smallest) {
            let fits = |&request: &usize| {
                round.can_place(request, node) && round.projection.locality(request, node).is_some()
            };
            let Some(request) = self.requests.iter().map(|&(request, _)| request).find(fits) else { return };
            round.hold(&self.policy, (request, node), &[]);
            self.reconsider(round, round.projection.requests[request].leaf);
        }
    }
}
