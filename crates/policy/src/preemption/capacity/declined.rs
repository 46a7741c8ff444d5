//! Why a round does nothing for an app that has a call on others' containers.

use rustc_hash::FxHashMap;

use super::ideal::{Pass, Standing, is_protected, standings};
use super::{budget, within};
use crate::config::{CapacityPreemption, IntraQueueOrder};
use crate::preemption::guard::Round;
use crate::preemption::record::Obstacle;
use crate::reason::Reason;
use crate::view::{AppView, QueueView, SchedulerView, Stage};
use crate::{AppId, Partition};

/// `round` is `None` when no queue had anything to give.
pub fn obstacles(
    view: &SchedulerView,
    settings: &CapacityPreemption,
    round: Option<&Round>,
) -> FxHashMap<AppId, Obstacle> {
    let mut obstacles = FxHashMap::default();
    if !settings.enabled {
        return obstacles;
    }
    let standings = standings(view, settings, Pass::Guarantees, budget(view, settings));
    for (partition, queues) in (0..).map(Partition).zip(&standings) {
        let scale = view.config.calculator().on(&view.partitions[partition.index()].total);
        let among_queues = among_queues(view, queues);
        for (leaf, standing) in view.queues.iter().zip(queues) {
            let holders = leaf.apps.iter().filter(|app| app.usage[partition].allocated.containers > 0);
            let lowest_priority = holders.map(|app| app.priority).min();
            let is_short = scale.less(&leaf.usage[partition].allocated.amount, &standing.guaranteed);
            for app in leaf.apps.iter().filter(|app| is_held_up(app, partition)) {
                let outranks = lowest_priority.is_some_and(|lowest| lowest < app.priority);
                let likely =
                    if app.stage != Stage::Active || (is_short && !outranks && standing.pending.is_none()) {
                        Obstacle::AtLimit
                    } else if is_short {
                        among_queues
                    } else {
                        within_queue(settings, leaf, partition)
                    };
                let is_helped = round.is_some_and(|round| !round.ledger.gained_by(app.id).is_none());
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

fn among_queues(view: &SchedulerView, queues: &[Standing]) -> Obstacle {
    let calculator = view.config.calculator();
    let open = || view.queues.iter().zip(queues).filter(|(queue, _)| queue.is_leaf && !is_protected(queue));
    if open().any(|(_, standing)| calculator.any_positive(&standing.target)) {
        Obstacle::RoundLimit
    } else if open().any(|(_, standing)| calculator.any_positive(&standing.excess)) {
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
