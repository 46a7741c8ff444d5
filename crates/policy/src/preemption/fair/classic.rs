//! The classic rules: each victim comes from the queue that is furthest over its share.

use super::{Debts, calculator, claimant, is_surplus, usage};
use crate::preemption::eviction::Eviction;
use crate::preemption::guard::{Round, Terms};
use crate::preemption::ledger::{Candidate, Ledger};
use crate::preemption::matcher::Matcher;
use crate::view::{QueueView, Stage};
use crate::{AppId, Resources};

/// Without the guard: a warned container counts toward the debt, and is spared once that is gone.
pub fn carry_on(round: &mut Round, debts: &Debts, standing: &[Eviction]) {
    for eviction in standing {
        let ledger = &mut round.ledger;
        let want = claimant(eviction).and_then(|app| ledger.wants_of(app).next());
        let victim = eviction.victims.first().and_then(|victim| ledger.live(&victim.container));
        if let Some((want, victim)) = want.zip(victim).filter(|&(want, _)| debts.is_owed(ledger, want)) {
            ledger.take(victim);
            ledger.credit(want, victim.container.size);
            round.evictions.push(eviction.clone());
        }
    }
}

pub fn choose(round: &mut Round, debts: Debts, starved: &[AppId]) {
    let ledger = &round.ledger;
    let mut order = furthest_over_first(ledger.view.leaves().map(|leaf| {
        let of_apps = leaf.apps.iter().filter(|app| app.stage == Stage::Active).map(|app| {
            let over = usage(app) - app.fair.fair_share;
            with_excess(ledger, leaf, over, surplus_of(ledger, app.id))
        });
        with_excess(ledger, leaf, leaf.used() - leaf.fair.fair_share, furthest_over_first(of_apps))
    }));
    order.sort_by_key(|victim| victim.container.is_am);

    let wants: Vec<usize> = starved.iter().flat_map(|&app| ledger.wants_of(app)).collect();
    let mut matcher = Matcher::new(round, debts, wants, &order);
    for victim in order {
        if !matcher.is_anyone_waiting() {
            break;
        }
        if !round.ledger.is_taken(victim) && is_surplus(&round.ledger, victim) {
            matcher.offer(round, victim);
        }
    }
}

fn surplus_of<'a>(ledger: &Ledger<'a>, app: AppId) -> Vec<Candidate<'a>> {
    let mut containers = ledger.of_app(app);
    containers.retain(|&container| is_surplus(ledger, container));
    containers
}

/// Pairs each container with how far over its share the owner is when its turn comes.
fn with_excess<'a>(
    ledger: &Ledger,
    leaf: &QueueView,
    mut over: Resources,
    containers: Vec<Candidate<'a>>,
) -> Vec<(f32, Candidate<'a>)> {
    let calculator = leaf.spec.fair().map(calculator).unwrap_or_default();
    let pair = |victim: Candidate<'a>| {
        let excess = calculator.ratio(&over, &ledger.view.total);
        over -= victim.container.size;
        (excess, victim)
    };
    containers.into_iter().map(pair).collect()
}

fn furthest_over_first<'a>(owners: impl Iterator<Item = Vec<(f32, Candidate<'a>)>>) -> Vec<Candidate<'a>> {
    let mut all: Vec<_> = owners.flatten().collect();
    all.sort_by(|left, right| right.0.total_cmp(&left.0));
    all.into_iter().map(|(_, victim)| victim).collect()
}
