//! Finds a use for victims that a policy chooses without regard to nodes.

use rustc_hash::{FxHashMap, FxHashSet};

use super::eviction::Eviction;
use super::guard::{PreemptionRound, VictimPolicy, by_node};
use super::projection::Candidate;

pub(crate) struct VictimMatcher<'a, T> {
    pub policy: T,
    /// With their ranks, lowest first.
    wants: Vec<(usize, (f32, i64))>,
    /// The containers that may go along with a chosen one, in the policy's order.
    pool: Vec<Candidate<'a>>,
    pool_by_node: FxHashMap<usize, Vec<Candidate<'a>>>,
    /// Nodes, each with a victim's queue, on which no request could be helped.
    dead_ends: FxHashSet<(usize, usize)>,
    /// Requests whose limits the whole pool could not lift.
    hopeless: FxHashSet<usize>,
}

impl<'a, T: VictimPolicy> VictimMatcher<'a, T> {
    pub(crate) fn new(
        round: &mut PreemptionRound<'a>,
        policy: T,
        wants: impl IntoIterator<Item = usize>,
        pool: &[Candidate<'a>],
    ) -> Self {
        let mut ranked = Vec::new();
        for want in wants {
            if round.is_eligible(&policy, want) {
                ranked.push((want, policy.rank(&round.projection, want)));
            } else if round.projection.wants[want].is_blocked() {
                round.give_up(want);
            }
        }
        let pool: Vec<_> = pool.iter().copied().filter(|victim| !victim.container.is_am).collect();
        let mut matcher = Self {
            policy,
            wants: ranked,
            pool_by_node: by_node(pool.iter().copied()),
            pool,
            dead_ends: FxHashSet::default(),
            hopeless: FxHashSet::default(),
        };
        matcher.sort();
        matcher
    }

    fn sort(&mut self) {
        self.wants.sort_by(|(_, left), (_, right)| left.0.total_cmp(&right.0).then(left.1.cmp(&right.1)));
    }

    pub(crate) fn is_anyone_waiting(&self) -> bool {
        !self.wants.is_empty()
    }

    /// After a queue has gained: drops its requests that are met, and ranks the others again.
    fn reconsider(&mut self, round: &PreemptionRound, leaf: usize) {
        self.wants.retain_mut(|(want, rank)| {
            round.projection.wants[*want].leaf != leaf || {
                *rank = self.policy.rank(&round.projection, *want);
                round.is_eligible(&self.policy, *want)
            }
        });
        self.sort();
    }

    /// Takes the policy's choice, with whatever else must go for a request to use its space. Returns
    /// what was taken: nothing if the guard finds no use for it.
    pub(crate) fn offer(
        &mut self,
        round: &mut PreemptionRound<'a>,
        chosen: Candidate<'a>,
    ) -> Vec<Candidate<'a>> {
        if !round.guarded {
            return self.take_blindly(round, chosen);
        }
        if self.dead_ends.contains(&(chosen.node, chosen.leaf)) && !chosen.container.is_am {
            return Vec::new();
        }
        self.hand_out_room(round, chosen.node);
        for at in 0..self.wants.len() {
            let want = self.wants[at].0;
            if self.hopeless.contains(&want) || !self.policy.may_take(&round.projection, chosen, want) {
                continue;
            }
            let Some((node, victims)) = self.use_for(round, chosen, want) else {
                round.give_up(want);
                continue;
            };
            round.hold(&self.policy, (want, node), &victims);
            self.reconsider(round, round.projection.wants[want].leaf);
            self.hand_out_room(round, node);
            return victims;
        }
        self.dead_ends.insert((chosen.node, chosen.leaf));
        Vec::new()
    }

    fn take_blindly(&mut self, round: &mut PreemptionRound<'a>, chosen: Candidate<'a>) -> Vec<Candidate<'a>> {
        let mut wants = self.wants.iter().map(|&(want, _)| want);
        let want = wants.find(|&want| round.projection.wants[want].partition == chosen.partition);
        let victim = round.describe(chosen, self.policy.rule(&round.projection, chosen, want), want);
        round.evictions.push(Eviction::new(vec![victim], None, self.policy.wait()));
        round.projection.take(chosen);
        if let Some(want) = want {
            round.projection.credit(want, chosen.container.size);
            self.reconsider(round, round.projection.wants[want].leaf);
        }
        vec![chosen]
    }

    /// Where only a limit is in the way, any node with room will do. Otherwise the victim's own is cleared.
    fn use_for(
        &mut self,
        round: &mut PreemptionRound<'a>,
        chosen: Candidate<'a>,
        want: usize,
    ) -> Option<(usize, Vec<Candidate<'a>>)> {
        let projection = &round.projection;
        let neighbours = self.pool_by_node.get(&chosen.node).into_iter().flatten().copied();
        let nearby = std::iter::once(chosen).chain(neighbours);
        let lifts_limit =
            projection.limit(want).is_some_and(|limit| projection.counts_against(chosen, limit, want));
        let size = projection.wants[want].size;
        let is_roomy =
            |&node: &usize| projection.has_room(node, &size) && projection.locality(want, node).is_some();
        let mut nodes = std::iter::once(chosen.node).chain(0..projection.full_view.nodes.len());
        let Some(roomy) = lifts_limit.then(|| nodes.find(is_roomy)).flatten() else {
            return Some((chosen.node, round.make_room(&self.policy, (want, chosen.node), nearby)?));
        };
        let pool = std::iter::once(chosen).chain(self.pool.iter().copied());
        let victims = round.make_room(&self.policy, (want, roomy), pool);
        if victims.is_none() {
            self.hopeless.insert(want);
        }
        Some((roomy, victims?))
    }

    /// Promises room that costs no victim, such as what a large victim leaves over.
    fn hand_out_room(&mut self, round: &mut PreemptionRound<'a>, node: usize) {
        let smallest = round.projection.view.config.min_allocation;
        while round.projection.has_room(node, &smallest) {
            let fits = |&want: &usize| {
                round.can_place(want, node) && round.projection.locality(want, node).is_some()
            };
            let Some(want) = self.wants.iter().map(|&(want, _)| want).find(fits) else { return };
            round.hold(&self.policy, (want, node), &[]);
            self.reconsider(round, round.projection.wants[want].leaf);
        }
    }
}
