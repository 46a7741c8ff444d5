//! Finds a use for victims that a policy chooses without regard to nodes.

use rustc_hash::{FxHashMap, FxHashSet};

use super::eviction::Eviction;
use super::guard::{Round, Terms, by_node};
use super::ledger::Candidate;

pub struct Matcher<'a, T> {
    pub terms: T,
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

impl<'a, T: Terms> Matcher<'a, T> {
    pub fn new(
        round: &mut Round<'a>,
        terms: T,
        wants: impl IntoIterator<Item = usize>,
        pool: &[Candidate<'a>],
    ) -> Self {
        let mut ranked = Vec::new();
        for want in wants {
            if round.is_eligible(&terms, want) {
                ranked.push((want, terms.rank(&round.ledger, want)));
            } else if round.ledger.wants[want].is_barred() {
                round.give_up(want);
            }
        }
        let pool: Vec<_> = pool.iter().copied().filter(|victim| !victim.container.is_am).collect();
        let mut matcher = Self {
            terms,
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

    pub fn is_anyone_waiting(&self) -> bool {
        !self.wants.is_empty()
    }

    /// After a queue has gained: drops its requests that are settled, and moves the others down the line.
    fn reconsider(&mut self, round: &Round, leaf: usize) {
        self.wants.retain_mut(|(want, rank)| {
            round.ledger.wants[*want].leaf != leaf || {
                *rank = self.terms.rank(&round.ledger, *want);
                round.is_eligible(&self.terms, *want)
            }
        });
        self.sort();
    }

    /// Takes the policy's choice, with whatever else must go for a request to use its space. Returns
    /// what was taken: nothing if the guard finds no use for it.
    pub fn offer(&mut self, round: &mut Round<'a>, chosen: Candidate<'a>) -> Vec<Candidate<'a>> {
        if !round.guarded {
            return self.take_blindly(round, chosen);
        }
        if self.dead_ends.contains(&(chosen.node, chosen.leaf)) && !chosen.container.is_am {
            return Vec::new();
        }
        self.hand_out_room(round, chosen.node);
        for at in 0..self.wants.len() {
            let want = self.wants[at].0;
            if self.hopeless.contains(&want) || !self.terms.may_take(&round.ledger, chosen, want) {
                continue;
            }
            let Some((node, victims)) = self.use_for(round, chosen, want) else {
                round.give_up(want);
                continue;
            };
            round.hold(&self.terms, (want, node), &victims);
            self.reconsider(round, round.ledger.wants[want].leaf);
            self.hand_out_room(round, node);
            return victims;
        }
        self.dead_ends.insert((chosen.node, chosen.leaf));
        Vec::new()
    }

    fn take_blindly(&mut self, round: &mut Round<'a>, chosen: Candidate<'a>) -> Vec<Candidate<'a>> {
        let mut wants = self.wants.iter().map(|&(want, _)| want);
        let want = wants.find(|&want| round.ledger.wants[want].partition == chosen.partition);
        let victim = round.describe(chosen, self.terms.rule(&round.ledger, chosen, want), want);
        round.evictions.push(Eviction::new(vec![victim], None, self.terms.wait()));
        round.ledger.take(chosen);
        if let Some(want) = want {
            round.ledger.credit(want, chosen.container.size);
            self.reconsider(round, round.ledger.wants[want].leaf);
        }
        vec![chosen]
    }

    /// Where only a limit is in the way, any node with room will do. Otherwise the victim's own is cleared.
    fn use_for(
        &mut self,
        round: &mut Round<'a>,
        chosen: Candidate<'a>,
        want: usize,
    ) -> Option<(usize, Vec<Candidate<'a>>)> {
        let ledger = &round.ledger;
        let neighbours = self.pool_by_node.get(&chosen.node).into_iter().flatten().copied();
        let nearby = std::iter::once(chosen).chain(neighbours);
        let lifts_limit = ledger.limit(want).is_some_and(|limit| ledger.counts_against(chosen, limit, want));
        let size = ledger.wants[want].size;
        let is_roomy = |&node: &usize| ledger.has_room(node, &size) && ledger.locality(want, node).is_some();
        let mut nodes = std::iter::once(chosen.node).chain(0..ledger.census.nodes.len());
        let Some(roomy) = lifts_limit.then(|| nodes.find(is_roomy)).flatten() else {
            return Some((chosen.node, round.make_room(&self.terms, (want, chosen.node), nearby)?));
        };
        let pool = std::iter::once(chosen).chain(self.pool.iter().copied());
        let victims = round.make_room(&self.terms, (want, roomy), pool);
        if victims.is_none() {
            self.hopeless.insert(want);
        }
        Some((roomy, victims?))
    }

    /// Promises room that costs no victim, such as what a large victim leaves over.
    fn hand_out_room(&mut self, round: &mut Round<'a>, node: usize) {
        let smallest = round.ledger.view.config.min_allocation;
        while round.ledger.has_room(node, &smallest) {
            let fits =
                |&want: &usize| round.can_place(want, node) && round.ledger.locality(want, node).is_some();
            let Some(want) = self.wants.iter().map(|&(want, _)| want).find(fits) else { return };
            round.hold(&self.terms, (want, node), &[]);
            self.reconsider(round, round.ledger.wants[want].leaf);
        }
    }
}
