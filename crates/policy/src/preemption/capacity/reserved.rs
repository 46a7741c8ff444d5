//! `select_based_on_reserved_containers`: clearing a node for the request that has reserved it.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::Selection;
use super::between::InterQueuePolicy;
use super::ideal::{SelectionPass, TempQueues};
use crate::preemption::eviction::Eviction;
use crate::preemption::guard::VictimPolicy;
use crate::preemption::projection::VictimCandidate;
use crate::preemption::record::Rule;
use crate::{Partition, Resources};

/// What each leaf has given of its target so far.
type Given = FxHashMap<(usize, Partition), Resources>;

/// Serves the reservations that cost least, for their size, first.
pub(crate) fn choose(selection: &mut Selection, temp_queues: &TempQueues) {
    let policy = InterQueuePolicy {
        temp_queues,
        settings: selection.settings,
        preempted_apps: selection.preempted_apps,
        pass: SelectionPass::Reservations,
    };
    let nodes = &selection.round.projection.full_view.nodes;
    let calculator = selection.view.config.calculator();
    let mut given = Given::default();
    let priced = nodes.iter().enumerate().filter_map(|(node, counted)| {
        let reservation = counted.reservation.as_ref()?;
        let victims = clear(selection, temp_queues, &given, node, &reservation.size)?;
        let cost: Resources = victims.iter().map(|victim| victim.container.size).sum();
        Some((calculator.ratio(&cost, &reservation.size), node, reservation))
    });
    let mut priced: Vec<_> = priced.collect();
    priced.sort_by(|left, right| left.0.total_cmp(&right.0));

    for (_, node, reservation) in priced {
        let Some(mut victims) = clear(selection, temp_queues, &given, node, &reservation.size) else {
            continue;
        };
        let round = &mut *selection.round;
        let request = round.projection.request(reservation.id.app(), reservation.key);
        if round.guarded {
            let Some(request) = request.filter(|&request| round.is_eligible(&policy, request)) else {
                continue;
            };
            let Some(needed) = round.make_room(&policy, (request, node), victims) else { continue };
            round.hold(&policy, (request, node), &needed);
            victims = needed;
        } else {
            for &victim in &victims {
                round.projection.take(victim);
                let described = round.describe(victim, Rule::Reservation, request);
                round.evictions.push(Eviction::new(vec![described], None, policy.wait()));
            }
        }
        for victim in victims {
            *given.entry((victim.leaf, victim.partition)).or_default() += victim.container.size;
            selection.note(victim);
        }
    }
}

/// The node's newest tasks that make room, each wholly within its queue's target and the budget.
fn clear<'a>(
    selection: &Selection<'_, 'a>,
    temp_queues: &TempQueues,
    given: &Given,
    node: usize,
    size: &Resources,
) -> Option<Vec<VictimCandidate<'a>>> {
    let (projection, calculator) = (&selection.round.projection, selection.view.config.calculator());
    let mut room = projection.full_view.nodes[node].free;
    if calculator.fits(size, &room) {
        return None;
    }
    let mut tasks = projection.on_node(node);
    tasks.retain(|&task| !task.container.is_am && !projection.is_taken(task));
    tasks.sort_by_key(|task| Reverse(task.container.id));

    let (mut victims, mut budget) = (Vec::<VictimCandidate>::new(), selection.budget);
    for task in tasks {
        let earlier = given.get(&(task.leaf, task.partition)).copied().unwrap_or_default();
        let here = victims
            .iter()
            .filter(|victim| victim.leaf == task.leaf)
            .map(|victim| victim.container.size)
            .sum();
        let target = temp_queues[task.partition.index()][task.leaf].target - earlier - here;
        if calculator.fits(&task.container.size, &target.min_each(budget)) {
            budget -= task.container.size;
            room += task.container.size;
            victims.push(task);
            if calculator.fits(size, &room) {
                return Some(victims);
            }
        }
    }
    None
}
