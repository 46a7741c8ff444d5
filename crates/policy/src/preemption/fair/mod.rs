//! The Fair scheduler's preemption: starved apps take from apps above their fair share.

mod by_node;
mod classic;
mod starvation;

use rustc_hash::FxHashMap;

use self::starvation::Debt;
pub(crate) use self::starvation::Starvation;
use super::eviction::{Eviction, KillLimits};
use super::guard::{PreemptionRound, VictimPolicy};
use super::projection::{Projection, VictimCandidate};
use super::record::{Obstacle, Rule};
use crate::config::{FairPolicy, FairPreemption, FairQueueSpec, Rules};
use crate::view::{AppView, SchedulerView};
use crate::{AppId, Calculator, Millis, Resources};

/// Fair has no budget, and a withdrawn warning is forgotten.
pub(crate) const KILL_LIMITS: KillLimits = KillLimits {
    budget: Resources::UNLIMITED,
    calculator: Calculator::Dominant,
    memory: 0,
    lapses_while_chosen: false,
    lazy: false,
};

fn calculator(spec: &FairQueueSpec) -> Calculator {
    if spec.policy == FairPolicy::Drf { Calculator::Dominant } else { Calculator::Memory }
}

fn is_below(view: &SchedulerView, spec: &FairQueueSpec, used: &Resources, share: &Resources) -> bool {
    calculator(spec).on(&view.total).compare_largest(used, share).is_lt()
}

fn usage(app: &AppView) -> Resources {
    app.usage.sum().allocated.amount
}

/// Whether the container's queue allows it, and its app would still hold its own fair share.
fn is_surplus(projection: &Projection, victim: VictimCandidate) -> bool {
    let Some(spec) = projection.view.queues[victim.leaf].spec.fair() else { return false };
    let left = usage(victim.app) - projection.lost_by(victim.app.id) - victim.container.size;
    spec.preemptable
        && (spec.am_preemptable || !victim.container.is_am)
        && !is_below(projection.view, spec, &left, &victim.app.fair.fair_share)
}

struct Debts {
    owed: FxHashMap<AppId, Debt>,
    wait: Millis,
}

impl Debts {
    fn rule_for(&self, projection: &Projection, app: AppId) -> Rule {
        let fair_share = self.owed.get(&app).map_or(0, |debt| debt.fair_share.mb());
        if projection.gained_by(app).mb() < fair_share { Rule::FairShare } else { Rule::MinShare }
    }
}

impl VictimPolicy for Debts {
    fn is_owed(&self, projection: &Projection, request: usize) -> bool {
        let app = projection.requests[request].app.id;
        self.owed.get(&app).is_some_and(|debt| projection.gained_by(app).mb() < debt.total().mb())
    }

    /// A queue's minimum is not served from the queue itself or from another's minimum: the two would
    /// trade containers for ever.
    fn may_take(&self, projection: &Projection, victim: VictimCandidate, request: usize) -> bool {
        let request = &projection.requests[request];
        let keeps_minimum = |spec: &FairQueueSpec| {
            let left = projection.allocated(victim.leaf, victim.partition) - victim.container.size;
            victim.leaf != request.leaf && !is_below(projection.view, spec, &left, &spec.min_resources)
        };
        victim.app.id != request.app.id
            && is_surplus(projection, victim)
            && (self.rule_for(projection, request.app.id) == Rule::FairShare
                || projection.view.queues[victim.leaf].spec.fair().is_some_and(keeps_minimum))
    }

    fn rule(&self, projection: &Projection, _: VictimCandidate, request: Option<usize>) -> Rule {
        request
            .map_or(Rule::FairShare, |request| self.rule_for(projection, projection.requests[request].app.id))
    }

    fn wait(&self) -> Millis {
        self.wait
    }
}

/// Carries on the evictions in progress, and finds victims for the apps that have begun to starve.
pub(crate) fn choose(
    round: &mut PreemptionRound,
    settings: &FairPreemption,
    in_progress: &[Eviction],
    starvation: &mut Starvation,
) {
    if !settings.enabled {
        return;
    }
    let view = round.projection.view;
    let wait = settings.wait_before_kill;
    let claimants = in_progress.iter().filter_map(claimant).filter_map(|app| view.app(app));
    let owed = claimants.map(|(leaf, app)| (app.id, Debt::at_most(view, leaf, app))).collect();
    let classic = view.config.rules == Rules::Classic;
    let earlier = Debts { owed, wait };
    if round.guarded {
        round.review(&earlier, in_progress);
    } else if classic {
        classic::carry_on(round, &earlier, in_progress);
    }
    if !classic {
        by_node::carry_on(round, in_progress, starvation);
    }

    let pause = wait.saturating_add(settings.wait_before_next_starvation_check);
    let starved = starvation.take_starved(if classic { view.at } else { view.at.saturating_add(pause) });
    if starved.is_empty() {
        return;
    }
    let debts = Debts { owed: starved.iter().copied().collect(), wait };
    let apps: Vec<AppId> = starved.iter().map(|&(app, _)| app).collect();
    if classic {
        classic::choose(round, debts, &apps);
    } else {
        by_node::choose(round, &debts, &apps);
    }
    for app in apps {
        let unhelped = round.projection.gained_by(app).is_none().then_some(Obstacle::NoVictims);
        starvation.set_obstacle(app, round.obstacles.get(&app).copied().or(unhelped));
    }
}

fn claimant(eviction: &Eviction) -> Option<AppId> {
    let named = || Some(eviction.victims.first()?.beneficiary.as_ref()?.app);
    eviction.hold.map(|hold| hold.attempt.app).or_else(named)
}
