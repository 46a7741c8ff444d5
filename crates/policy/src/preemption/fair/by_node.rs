//! Hadoop 3's search for victims: for each starved container, the first node that can be cleared.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::{Debts, Starvation, is_surplus};
use crate::claim::LiftedLimits;
use crate::preemption::eviction::{Eviction, PlannedClaim};
use crate::preemption::guard::PreemptionRound;
use crate::preemption::projection::VictimCandidate;
use crate::preemption::record::Obstacle;
use crate::request::{ANY, Ask};
use crate::view::DemandView;
use crate::{AppId, Resources};

/// What the guard did not choose gets no second look: a victim stays marked for as long as it runs.
pub(crate) fn carry_on(round: &mut PreemptionRound, in_progress: &[Eviction], starvation: &Starvation) {
    for mut eviction in in_progress.iter().filter(|eviction| eviction.guarding_claim().is_none()).cloned() {
        eviction.victims.retain(|victim| {
            round.projection.live(&victim.container).map(|live| round.projection.take(live)).is_some()
        });
        eviction.hold = eviction.hold.filter(|hold| {
            starvation.keeps_claims(hold.attempt)
                && hold.id().and_then(|id| round.node_with_claim(id)).is_some()
        });
        round.evictions.push(eviction);
    }
}

pub(crate) fn choose(round: &mut PreemptionRound, debts: &Debts, starved: &[AppId]) {
    let mut search = Search::new(round, debts);
    for &app in starved {
        let debt = debts.owed[&app].total();
        let mut left =
            if search.round.guarded { debt.beyond(search.round.projection.gained_by(app)) } else { debt };
        let (before, mut any_fits) = (left, false);
        for request in search.round.projection.requests_of(app) {
            any_fits |= if search.round.guarded {
                search.serve(request, &mut left)
            } else {
                search.serve_blindly(request, &mut left)
            };
        }
        if !any_fits && before == debt {
            search.round.obstacles.insert(app, Obstacle::RequestExceedsDebt);
        }
    }
}

/// Takes as many whole containers off a debt as its memory covers.
fn draw(debt: &mut Resources, size: &Resources, wanted: u32) -> u32 {
    let count = ((debt.mb() as f32 / size.mb() as f32).floor() as u32).min(wanted);
    *debt = debt.beyond(size.times(count.into()));
    count
}

struct Search<'r, 'a> {
    round: &'r mut PreemptionRound<'a>,
    debts: &'r Debts,
    /// Each node's containers, newest first and AMs last. With the guard, those that are spent drop out.
    containers: Vec<Vec<VictimCandidate<'a>>>,
    has_surplus: Vec<bool>,
    /// Without the guard: what each node's reservation and claims lay hold of.
    reserved_or_claimed: Vec<Resources>,
}

type Clearing<'a> = (usize, Vec<VictimCandidate<'a>>);

fn ams(clearing: &Clearing) -> usize {
    clearing.1.iter().filter(|victim| victim.container.is_am).count()
}

impl<'r, 'a> Search<'r, 'a> {
    fn new(round: &'r mut PreemptionRound<'a>, debts: &'r Debts) -> Self {
        let projection = &round.projection;
        let in_order = |node| {
            let mut containers = projection.on_node(node);
            containers.sort_by_key(|found| {
                (found.container.is_am, Reverse((found.container.granted_at, found.container.id)))
            });
            containers
        };
        let containers: Vec<_> = (0..projection.full_view.nodes.len()).map(in_order).collect();
        let has_surplus =
            containers.iter().map(|all| all.iter().any(|&one| is_surplus(projection, one))).collect();
        let reserved_or_claimed = projection.full_view.nodes.iter().map(|node| {
            let reserved = node.reservation.iter().map(|reservation| reservation.size);
            reserved.chain(node.claims.iter().map(|claim| claim.size)).sum()
        });
        Self { containers, has_surplus, reserved_or_claimed: reserved_or_claimed.collect(), round, debts }
    }

    /// The first node that costs no AM, else the first that costs fewest. A node that cannot be cleared
    /// leaves the list, since victims only grow scarcer. Nothing is taken yet.
    fn best(
        &mut self,
        nodes: &mut VecDeque<usize>,
        clear: impl Fn(&mut Self, usize) -> Option<Vec<VictimCandidate<'a>>>,
    ) -> Option<Clearing<'a>> {
        let mut best: Option<Clearing> = None;
        let mut at = 0;
        while at < nodes.len() && best.as_ref().is_none_or(|best| ams(best) > 0) {
            let Some(victims) = clear(self, nodes[at]) else {
                nodes.remove(at);
                continue;
            };
            self.round.spare_all(&victims);
            let found = (nodes[at], victims);
            if best.as_ref().is_none_or(|best| ams(&found) < ams(best)) {
                best = Some(found);
            }
            at += 1;
        }
        best
    }

    /// With the guard. Free space is used before any victim. Returns whether the debt covers a container.
    fn serve(&mut self, request: usize, debt: &mut Resources) -> bool {
        let projection = &self.round.projection;
        let waiting = &projection.requests[request];
        if waiting.is_blocked() {
            self.round.give_up(request);
            return true;
        }
        let size = waiting.size;
        let count = draw(debt, &size, waiting.left());
        let mut allowed: Vec<_> = (0..self.containers.len())
            .filter_map(|node| Some((projection.locality(request, node)?, node)))
            .collect();
        allowed.sort_unstable();
        let allowed = allowed.into_iter().map(|(_, node)| node);
        let mut roomy: VecDeque<_> =
            allowed.clone().filter(|&node| projection.has_room(node, &size)).collect();
        let may_clear = |&node: &usize| self.has_surplus[node] && !self.containers[node].is_empty();
        let mut clearable: VecDeque<_> = allowed.filter(may_clear).collect();

        for served in 0..count {
            let free = self
                .best(&mut roomy, |search, node| search.round.make_room(search.debts, (request, node), []));
            let found =
                free.or_else(|| self.best(&mut clearable, |search, node| search.clear(request, node)));
            let Some((node, victims)) = found else {
                // What cannot be cleared for this key is left to the app's next.
                *debt += size.times((count - served).into());
                if served == 0 && self.has_surplus.contains(&true) {
                    self.round.give_up(request);
                }
                break;
            };
            victims.iter().for_each(|&victim| self.round.projection.take(victim));
            self.containers[node]
                .retain(|one| !victims.iter().any(|it| Arc::ptr_eq(it.container, one.container)));
            self.round.hold(self.debts, (request, node), &victims);
            // As in Hadoop, the app also goes first for whatever else its victims held.
            let freed: Resources = victims.iter().map(|victim| victim.container.size).sum();
            let rest = self.soft_claim(request, node, freed.beyond(size));
            self.round.evictions.extend(rest.map(|rest| Eviction::new(Vec::new(), Some(rest), 0)));
        }
        count > 0
    }

    /// A node that fails drops the containers that nobody may take, so that no later request reads them.
    fn clear(&mut self, request: usize, node: usize) -> Option<Vec<VictimCandidate<'a>>> {
        let victims =
            self.round.make_room(self.debts, (request, node), self.containers[node].iter().copied());
        if victims.is_none() {
            let projection = &self.round.projection;
            self.containers[node].retain(|&one| !projection.is_taken(one) && is_surplus(projection, one));
        }
        victims
    }

    /// As Hadoop does it, with no regard for blacklists and limits.
    fn serve_blindly(&mut self, request: usize, debt: &mut Resources) -> bool {
        let (full_view, waiting) =
            (self.round.projection.full_view, &self.round.projection.requests[request]);
        let demands = &full_view.apps[&waiting.app.id].demands;
        let Some(demand) = demands.iter().find(|demand| demand.key == waiting.key) else { return false };
        let mut any_fits = false;
        for ask in self.narrowest_asks(demand) {
            let is_named = |&node: &usize| {
                let info = &full_view.nodes[node].info;
                &*ask.location == ANY || ask.location == info.id.host || ask.location == info.rack
            };
            let (mut named, mut others): (VecDeque<_>, VecDeque<_>) =
                (0..full_view.nodes.len()).partition(is_named);
            let clear = |search: &mut Self, node| search.clear_blindly(node, &ask.size);
            for _ in 0..draw(debt, &ask.size, ask.count) {
                any_fits = true;
                let Some(mut best) = self.best(&mut named, clear) else { break };
                if ask.relax && ams(&best) > 0 {
                    let spare = self.best(&mut others, clear);
                    best = spare.filter(|spare| ams(spare) < ams(&best)).unwrap_or(best);
                }
                self.evict_blindly(request, best);
            }
        }
        any_fits
    }

    /// A key's hosts, the racks in which it names no host, or failing both its ask for any node.
    fn narrowest_asks(&self, demand: &'a DemandView) -> Vec<&'a Ask> {
        let places = || demand.places.iter().filter(|ask| ask.count > 0);
        let named: FxHashSet<&str> = places().map(|ask| &*ask.location).collect();
        let nodes = || {
            self.round.projection.full_view.nodes.iter().map(|node| (&*node.info.id.host, &*node.info.rack))
        };
        let (mut chosen, covered): (FxHashSet<_>, FxHashSet<_>) =
            nodes().filter(|(host, _)| named.contains(host)).unzip();
        chosen.extend(nodes().map(|(_, rack)| rack).filter(|rack| !covered.contains(rack)));
        let asks: Vec<_> = places().filter(|ask| chosen.contains(&*ask.location)).collect();
        if asks.is_empty() { vec![&demand.anywhere] } else { asks }
    }

    /// Hadoop looks for a fit only after each container, so it may take one that it does not need.
    fn clear_blindly(&mut self, node: usize, size: &Resources) -> Option<Vec<VictimCandidate<'a>>> {
        let projection = &mut self.round.projection;
        let mut room = projection.full_view.nodes[node].free.beyond(self.reserved_or_claimed[node]);
        if !self.has_surplus[node] && !size.fits_in(&room) {
            return None;
        }
        let mut victims = Vec::new();
        for &candidate in &self.containers[node] {
            if projection.is_taken(candidate) {
                continue;
            }
            if is_surplus(projection, candidate) {
                projection.take(candidate);
                victims.push(candidate);
                room += candidate.container.size;
            }
            if size.fits_in(&room) {
                return Some(victims);
            }
        }
        self.round.spare_all(&victims);
        None
    }

    /// A claim that holds nothing back.
    fn soft_claim(&self, request: usize, node: usize, size: Resources) -> Option<PlannedClaim> {
        let projection = &self.round.projection;
        let (node, attempt) =
            (projection.full_view.nodes[node].info.generation, projection.requests[request].attempt);
        (!size.is_none()).then(|| PlannedClaim {
            node,
            number: None,
            attempt,
            size,
            key: None,
            lifted: LiftedLimits::default(),
        })
    }

    fn evict_blindly(&mut self, request: usize, (node, victims): Clearing<'a>) {
        let freed = victims.iter().map(|victim| victim.container.size).sum();
        let hold = self.soft_claim(request, node, freed);
        self.reserved_or_claimed[node] += freed;
        let round = &mut *self.round;
        let rule = self.debts.rule_for(&round.projection, round.projection.requests[request].app.id);
        round.projection.credit(request, round.projection.requests[request].size);
        victims.iter().for_each(|&victim| round.projection.take(victim));
        let victims = victims.iter().map(|&victim| round.describe(victim, rule, Some(request))).collect();
        round.evictions.push(Eviction::new(victims, hold, self.debts.wait));
    }
}
