//! The Capacity scheduler's proportional preemption policy.

mod between;
mod declined;
mod ideal;
mod intra_queue_plan;
mod reserved;
mod within;

use rustc_hash::FxHashSet;

pub(crate) use self::declined::obstacles;
use self::ideal::{SelectionPass, TempQueues, is_protected, temp_queues};
use super::eviction::{Eviction, KillLimits};
use super::guard::{PreemptionRound, VictimPolicy};
use super::projection::{Projection, VictimCandidate};
use super::record::Rule;
use crate::config::CapacityPreemption;
use crate::container::Reservation;
use crate::resources::MEMORY;
use crate::view::SchedulerView;
use crate::{AppId, Calculator, Millis, Partition, Resources};

/// A lazy kill waits for a request that can use the space, which is the guard's own rule.
pub(crate) fn is_guarded(view: &SchedulerView, settings: &CapacityPreemption) -> bool {
    view.config.preemption_guard || settings.lazy
}

fn budget(view: &SchedulerView, settings: &CapacityPreemption) -> Resources {
    view.total.scaled(settings.total_preemption_per_round.into())
}

pub(crate) fn kill_limits(view: &SchedulerView, settings: &CapacityPreemption) -> KillLimits {
    KillLimits {
        budget: budget(view, settings),
        calculator: view.config.calculator(),
        memory: settings.max_wait_before_kill.saturating_mul(2),
        lapses_while_chosen: !is_guarded(view, settings) && settings.max_wait_before_kill > 0,
        lazy: settings.lazy,
    }
}

fn passes(settings: &CapacityPreemption) -> impl Iterator<Item = SelectionPass> {
    let reservations = settings.select_based_on_reserved_containers.then_some(SelectionPass::Reservations);
    let balance = settings.balance_after_satisfied.then_some(SelectionPass::Balance);
    [reservations, Some(SelectionPass::Guarantees), balance].into_iter().flatten()
}

/// Whether a round would look for victims. This needs no full view.
pub(crate) fn has_targets(view: &SchedulerView, settings: &CapacityPreemption) -> bool {
    let (calculator, budget) = (view.config.calculator(), budget(view, settings));
    settings.enabled
        && passes(settings).any(|pass| {
            let temp_queues = temp_queues(view, settings, pass, budget);
            temp_queues.iter().flatten().any(|queue| calculator.any_positive(&queue.target))
                || within::has_targets(view, settings, &temp_queues, budget)
        })
}

/// Something that an earlier pass of this round took, or that an earlier round began to.
#[derive(Clone, Copy)]
struct Taken {
    app: AppId,
    leaf: usize,
    partition: Partition,
    size: Resources,
}

/// What the passes of one round share.
struct Selection<'r, 'a> {
    round: &'r mut PreemptionRound<'a>,
    view: &'a SchedulerView,
    settings: &'r CapacityPreemption,
    preempted_apps: &'r FxHashSet<AppId>,
    budget: Resources,
    taken: Vec<Taken>,
    unreserve: Vec<Reservation>,
}

impl Selection<'_, '_> {
    fn note(&mut self, victim: VictimCandidate) {
        let size = victim.container.size;
        self.budget -= size;
        self.taken.push(Taken { app: victim.app.id, leaf: victim.leaf, partition: victim.partition, size });
    }

    /// Whether a container fits the budget and brings a target nearer. It may overshoot the target.
    fn serves(&self, target: &Resources, size: &Resources, conservative: bool) -> bool {
        let calculator = self.view.config.calculator();
        let nearer = if conservative {
            is_all_positive(self.view, target)
        } else {
            calculator.any_positive(&target.min_each(*size))
        };
        nearer && calculator.fits(size, &self.budget)
    }

    /// Counts something already taken toward a target. Hadoop does so only while some target is left.
    fn deduct(&self, target: &mut Resources, size: Resources) {
        if self.round.guarded || self.view.config.calculator().on(&self.view.total).greater(target, &size) {
            *target -= size;
        }
    }
}

fn is_all_positive(view: &SchedulerView, amount: &Resources) -> bool {
    match view.config.calculator() {
        Calculator::Memory => amount[MEMORY] > 0,
        Calculator::Dominant => (0..view.config.types.count()).all(|kind| amount[kind] > 0),
    }
}

/// An eviction that has cost a container is finished as long as its request waits.
struct FinishBegun;

impl VictimPolicy for FinishBegun {
    fn is_owed(&self, _: &Projection, _: usize) -> bool {
        true
    }

    fn may_take(&self, projection: &Projection, victim: VictimCandidate, request: usize) -> bool {
        victim.leaf == projection.requests[request].leaf
            || !is_protected(&projection.view.queues[victim.leaf])
    }

    fn rule(&self, _: &Projection, _: VictimCandidate, _: Option<usize>) -> Rule {
        Rule::Guarantee
    }

    fn wait(&self) -> Millis {
        0
    }
}

/// Chooses this round's victims, and returns the reservations to drop at once.
pub(crate) fn choose(
    round: &mut PreemptionRound,
    settings: &CapacityPreemption,
    in_progress: &[Eviction],
    preempted_apps: &FxHashSet<AppId>,
) -> Vec<Reservation> {
    if !settings.enabled {
        return Vec::new();
    }
    let view = round.projection.view;
    let has_begun = |eviction: &&Eviction| {
        eviction.begun
            || eviction.victims.iter().any(|victim| round.projection.live(&victim.container).is_none())
    };
    let mut begun: Vec<Eviction> = in_progress.iter().filter(has_begun).cloned().collect();
    // A claim on what a large victim leaves over goes with that victim.
    let nodes: FxHashSet<_> = begun.iter().filter_map(|eviction| Some(eviction.hold?.node)).collect();
    let follows = |eviction: &&Eviction| {
        !eviction.begun
            && eviction.victims.is_empty()
            && eviction.hold.is_some_and(|hold| nodes.contains(&hold.node))
    };
    begun.extend(in_progress.iter().filter(follows).cloned());
    let carried = if round.guarded { round.review(&FinishBegun, &begun) } else { Vec::new() };

    let budget = budget(view, settings);
    let mut selection =
        Selection { round, view, settings, preempted_apps, budget, taken: Vec::new(), unreserve: Vec::new() };
    carried.into_iter().for_each(|victim| selection.note(victim));

    let mut last = TempQueues::new();
    for pass in passes(settings) {
        let mut current = temp_queues(view, settings, pass, selection.budget.max_each(Resources::NONE));
        for taken in &selection.taken {
            selection.deduct(&mut current[taken.partition.index()][taken.leaf].target, taken.size);
        }
        for (now, before) in current.iter_mut().flatten().zip(last.iter().flatten()) {
            now.underserved |= before.underserved;
        }
        match pass {
            SelectionPass::Reservations => reserved::choose(&mut selection, &current),
            SelectionPass::Guarantees | SelectionPass::Balance => {
                between::choose(&mut selection, &current, pass)
            }
        }
        last = current;
    }
    within::choose(&mut selection, &last);
    selection.unreserve
}
