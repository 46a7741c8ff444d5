//! Why a round does nothing for an app that has a call on others' containers.

use rustc_hash::FxHashMap;

use super::ideal::{SelectionPass, TempQueue, is_protected, temp_queues};
use super::{budget, within};
use crate::config::{CapacityPreemption, IntraQueueOrder};
use crate::preemption::guard::PreemptionRound;
use crate::preemption::record::Obstacle;
use crate::reason::Reason;
use crate::view::{AppView, QueueView, SchedulerView, Stage};
use crate::{AppId, Partition};

/// `round` is `None` when no queue had anything to give.
pub(crate) fn obstacles(
    view: &SchedulerView,
    settings: &CapacityPreemption,
    round: Option<&PreemptionRound>,
) -> FxHashMap<AppId, Obstacle> {
    let mut obstacles = FxHashMap::default();
    if !settings.enabled {
        return obstacles;
    }
    let temp_queues = temp_queues(view, settings, SelectionPass::Guarantees, budget(view, settings));
    for (partition, queues) in (0..).map(Partition).zip(&temp_queues) {
        let scale = view.config.calculator().on(&view.partitions[partition.index()].total);
        let among_queues = among_queues(view, queues);
        for (leaf, temp_queue) in view.queues.iter().zip(queues) {
            let holders = leaf.apps.iter().filter(|app| app.usage[partition].allocated.containers > 0);
            let lowest_priority = holders.map(|app| app.priority).min();
            let is_short = scale.less(&leaf.usage[partition].allocated.amount, &temp_queue.guaranteed);
            for app in leaf.apps.iter().filter(|app| is_held_up(app, partition)) {
                let outranks = lowest_priority.is_some_and(|lowest| lowest < app.priority);
                let likely = if app.stage != Stage::Active
                    || (is_short && !outranks && temp_queue.pending.is_none())
                {
                    Obstacle::AtLimit
                } else if is_short {
                    among_queues
                } else {
                    within_queue(settings, leaf, partition)
                };
                let is_helped = round.is_some_and(|round| !round.projection.gained_by(app.id).is_none());
                let found = round.and_then(|round| round.obstacles.get(&app.id)).copied();
                if is_helped && settings.observe_only {
                    obstacles.insert(app.id, Obstacle::ObserveOnly);
                } else if !is_helped && (is_short || outranks || found.is_some()) {
                    obstacles.insert(app.id, found.unwrap_or(likely));
                }
            }
        }
    }
    obstacles
}

/// Whether the app asks for something that the next heartbeats will not bring.
fn is_held_up(app: &AppView, partition: Partition) -> bool {
    let is_passing = |reason| matches!(reason, Reason::NextHeartbeat | Reason::LocalityDelay);
    app.usage[partition].is_asking() && app.waits.iter().any(|wait| !is_passing(wait.blocked.reason))
}

fn among_queues(view: &SchedulerView, queues: &[TempQueue]) -> Obstacle {
    let calculator = view.config.calculator();
    let open = || view.queues.iter().zip(queues).filter(|(queue, _)| queue.is_leaf && !is_protected(queue));
    if open().any(|(_, temp_queue)| calculator.any_positive(&temp_queue.target)) {
        Obstacle::RoundLimit
    } else if open().any(|(_, temp_queue)| calculator.any_positive(&temp_queue.excess)) {
        Obstacle::WithinTolerance
    } else {
        Obstacle::NoVictims
    }
}

fn within_queue(settings: &CapacityPreemption, leaf: &QueueView, partition: Partition) -> Obstacle {
    within::closed(settings, leaf, partition).unwrap_or(match settings.intra_queue.order {
        IntraQueueOrder::UserLimitFirst => Obstacle::UserLimitFirst,
        IntraQueueOrder::PriorityFirst => Obstacle::RoundLimit,
    })
}
