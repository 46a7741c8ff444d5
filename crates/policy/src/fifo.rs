//! The FIFO scheduler's rules: apps in order of submission, each taking all that fits by memory.

use crate::app::{AmRequest, SchedulerApp};
use crate::asks::{Demand, SchedulerKey};
use crate::constraints::{CandidateNode, Levels, NodeRefusal, check_node};
use crate::container::Locality;
use crate::leaf::{Choice, LeafQueue, OrderedApp};
use crate::offer::{Assignment, Declined, MinUseful, NodeOffer, Offer};
use crate::rank::{Rank, RankedList, merged};
use crate::resources::MEMORY;
use crate::{Calculator, Partition, Resources};

/// Fills the node. The answer is that of the last grant.
pub(crate) fn serve(leaf: &mut LeafQueue, offer: &Offer) -> Assignment {
    let smallest = leaf.context.cluster.config.min_allocation;
    let (mut node, mut last, mut answer) = (offer.node.clone(), None, None);
    while Calculator::Memory.fits(&smallest, &node.free)
        && let Some(next @ (_, member)) = next_app(leaf, last.as_ref(), &node)
    {
        answer = serve_app(leaf, member.app, offer, &mut node).or(answer);
        last = Some(next);
    }
    answer.unwrap_or_else(|| Assignment::Declined(Declined::with(min_useful(leaf))))
}

/// The next app behind `last` whose first key fits the node.
fn next_app(
    leaf: &LeafQueue,
    last: Option<&(Rank, OrderedApp)>,
    node: &NodeOffer,
) -> Option<(Rank, OrderedApp)> {
    let may_fit = |am: &AmRequest| !am.is_plain || Calculator::Memory.fits(&am.size, &node.free);
    let groups = leaf.awaiting_am.groups().filter(|(am, _)| may_fit(am)).map(|(_, order)| order);
    let mut apps = merged(leaf.orders.get(Partition::DEFAULT)?, groups.collect(), last).copied();
    apps.find(|(_, member)| {
        let app = &leaf.apps[member.app];
        next_key(app, None, node).and_then(|key| nearest_fit(app, key, node)).is_some()
    })
}

/// A key that gets nothing ends the app's turn, unless it grows a container on another node.
fn serve_app(leaf: &mut LeafQueue, slot: usize, offer: &Offer, node: &mut NodeOffer) -> Option<Assignment> {
    let (mut answer, mut after) = (None, None);
    while let Some(key) = next_key(&leaf.apps[slot], after, node) {
        let mut served = false;
        while !offer.is_closed_to(&leaf.apps[slot])
            && let Some((locality, size)) = nearest_fit(&leaf.apps[slot], key, node)
        {
            answer = Some(leaf.grant(&Choice { slot, key, locality, size }, node));
            node.free -= size;
            served = true;
        }
        if !served {
            break;
        }
        after = Some(key);
    }
    answer
}

#[inline]
fn check<'a>(app: &SchedulerApp, demand: &'a Demand, node: &NodeOffer) -> Result<Levels<'a>, NodeRefusal> {
    check_node(
        demand,
        app.avoided(),
        CandidateNode::new(&node.info, node.partition).ignoring_relax_locality(),
    )
}

#[inline]
fn nearest_fit(app: &SchedulerApp, key: SchedulerKey, node: &NodeOffer) -> Option<(Locality, Resources)> {
    let levels = check(app, app.asks.unmet.get(&key)?, node).ok()?;
    levels
        .open()
        .find(|(_, size)| Calculator::Memory.fits(size, &node.free))
        .map(|(locality, &size)| (locality, size))
}

fn next_key(app: &SchedulerApp, after: Option<SchedulerKey>, node: &NodeOffer) -> Option<SchedulerKey> {
    let mut later = app.asks.unmet.iter().skip_while(|(key, _)| Some(**key) <= after);
    later
        .find(|(_, demand)| !matches!(check(app, demand, node), Err(NodeRefusal::OtherNode { .. })))
        .map(|(key, _)| *key)
}

fn min_useful(leaf: &LeafQueue) -> MinUseful {
    let groups = |is_plain| leaf.awaiting_am.groups().filter(move |(am, _)| am.is_plain == is_plain);
    let orders = leaf.orders.get(Partition::DEFAULT).into_iter().chain(groups(false).map(|(_, order)| order));
    let apps = orders.flat_map(RankedList::iter).map(|member| &leaf.apps[member.app]);
    let sizes = apps.flat_map(|app| app.asks.unmet.sizes());
    let sizes = sizes.map(|(size, has_places)| if has_places { 0 } else { size.mb() });
    let least = sizes.chain(groups(true).map(|(am, _)| am.size.mb())).min().unwrap_or(i64::MAX);
    MinUseful { free: Resources::LOWEST.with(MEMORY, least), ..MinUseful::NEVER }
}
