//! The classic rules: each victim comes from the queue that is furthest over its share.

use super::{Debts, calculator, claimant, is_surplus, usage};
use crate::preemption::eviction::Eviction;
use crate::preemption::guard::{PreemptionRound, VictimPolicy};
use crate::preemption::matcher::VictimMatcher;
use crate::preemption::projection::{Projection, VictimCandidate};
use crate::view::{QueueView, Stage};
use crate::{AppId, Resources};

/// Without the guard: a warned container counts toward the debt, and is spared once that is gone.
pub(crate) fn carry_on(round: &mut PreemptionRound, debts: &Debts, in_progress: &[Eviction]) {
    for eviction in in_progress {
        let projection = &mut round.projection;
        let request = claimant(eviction).and_then(|app| projection.requests_of(app).next());
        let victim = eviction.victims.first().and_then(|victim| projection.live(&victim.container));
        if let Some((request, victim)) =
            request.zip(victim).filter(|&(request, _)| debts.is_owed(projection, request))
        {
            projection.take(victim);
            projection.credit(request, victim.container.size);
            round.evictions.push(eviction.clone());
        }
    }
}

pub(crate) fn choose(round: &mut PreemptionRound, debts: Debts, starved: &[AppId]) {
    let projection = &round.projection;
    let mut order = furthest_over_first(projection.view.leaves().map(|leaf| {
        let of_apps = leaf.apps.iter().filter(|app| app.stage == Stage::Active).map(|app| {
            let over = usage(app) - app.fair.fair_share;
            with_excess(projection, leaf, over, surplus_of(projection, app.id))
        });
        with_excess(projection, leaf, leaf.used() - leaf.fair.fair_share, furthest_over_first(of_apps))
    }));
    order.sort_by_key(|victim| victim.container.is_am);

    let requests: Vec<usize> = starved.iter().flat_map(|&app| projection.requests_of(app)).collect();
    let mut matcher = VictimMatcher::new(round, debts, requests, &order);
    for victim in order {
        if !matcher.is_anyone_waiting() {
            break;
        }
        if !round.projection.is_taken(victim) && is_surplus(&round.projection, victim) {
            matcher.offer(round, victim);
        }
    }
}

fn surplus_of<'a>(projection: &Projection<'a>, app: AppId) -> Vec<VictimCandidate<'a>> {
    let mut containers = projection.of_app(app);
    containers.retain(|&container| is_surplus(projection, container));
    containers
}

/// Pairs each container with how far over its share the owner is when its turn comes.
fn with_excess<'a>(
    projection: &Projection,
    leaf: &QueueView,
    mut over: Resources,
    containers: Vec<VictimCandidate<'a>>,
) -> Vec<(f32, VictimCandidate<'a>)> {
    let calculator = leaf.spec.fair().map(calculator).unwrap_or_default();
    let pair = |victim: VictimCandidate<'a>| {
        let excess = calculator.ratio(&over, &projection.view.total);
        over -= victim.container.size;
        (excess, victim)
    };
    containers.into_iter().map(pair).collect()
}

fn furthest_over_first<'a>(
    owners: impl Iterator<Item = Vec<(f32, VictimCandidate<'a>)>>,
) -> Vec<VictimCandidate<'a>> {
    let mut all: Vec<_> = owners.flatten().collect();
    all.sort_by(|left, right| right.0.total_cmp(&left.0));
    all.into_iter().map(|(_, victim)| victim).collect()
}
