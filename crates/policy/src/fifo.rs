//! The FIFO scheduler's rules: apps in order of submission, each taking all that fits by memory.

use crate::app::SchedulerApp;
use crate::asks::{Demand, SchedulerKey};
use crate::constraints::{CandidateNode, Levels, NodeRefusal, check_node};
use crate::container::Locality;
use crate::leaf::{Choice, LeafQueue};
use crate::offer::{Assignment, Declined, MinUseful, NodeOffer, Offer};
use crate::resources::MEMORY;
use crate::{Calculator, Partition, Resources};

/// Fills the node. The answer is that of the last grant.
pub(crate) fn serve(leaf: &mut LeafQueue, offer: &Offer) -> Assignment {
    let smallest = leaf.context.cluster.config.min_allocation;
    let (mut node, mut position, mut answer) = (offer.node.clone(), 0, None);
    while Calculator::Memory.fits(&smallest, &node.free)
        && let Some(member) = leaf.orders.entry(Partition::DEFAULT).get(position)
    {
        answer = serve_app(leaf, member.app, offer, &mut node).or(answer);
        // An app that got all it wanted has left the order, and the next has taken its place.
        position += usize::from(leaf.orders.entry(Partition::DEFAULT).get(position) == Some(member));
    }
    answer.unwrap_or_else(|| Assignment::Declined(Declined::with(min_useful(leaf))))
}

/// A key that gets nothing ends the app's turn, unless it grows a container on another node.
fn serve_app(leaf: &mut LeafQueue, slot: usize, offer: &Offer, node: &mut NodeOffer) -> Option<Assignment> {
    let (mut answer, mut after) = (None, None);
    while let Some(key) = next_key(&leaf.apps[slot], after, node) {
        let mut served = false;
        while !offer.is_closed_to(&leaf.apps[slot])
            && let Some(demand) = leaf.apps[slot].asks.unmet.get(&key)
            && let Ok(levels) = check(&leaf.apps[slot], demand, node)
            && let Some((locality, size)) = nearest_fit(levels, &node.free)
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
fn nearest_fit(levels: Levels<'_>, free: &Resources) -> Option<(Locality, Resources)> {
    levels
        .open()
        .find(|(_, size)| Calculator::Memory.fits(size, free))
        .map(|(locality, &size)| (locality, size))
}

fn next_key(app: &SchedulerApp, after: Option<SchedulerKey>, node: &NodeOffer) -> Option<SchedulerKey> {
    let mut later = app.asks.unmet.iter().skip_while(|(key, _)| Some(**key) <= after);
    later
        .find(|(_, demand)| !matches!(check(app, demand, node), Err(NodeRefusal::OtherNode { .. })))
        .map(|(key, _)| *key)
}

fn min_useful(leaf: &mut LeafQueue) -> MinUseful {
    let apps = leaf.orders.entry(Partition::DEFAULT).iter().map(|member| &leaf.apps[member.app]);
    let demands = apps.flat_map(|app| app.asks.unmet.values());
    let sizes = demands.map(|demand| if demand.places.is_empty() { demand.any.size.mb() } else { 0 });
    MinUseful { free: Resources::LOWEST.with(MEMORY, sizes.min().unwrap_or(i64::MAX)), ..MinUseful::NEVER }
}
