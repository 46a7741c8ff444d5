//! The FIFO scheduler's rules: apps in order of submission, each taking all that fits by memory.

use crate::container::{Locality, NodeInfo};
use crate::leaf::asks::{Demand, DemandKey};
use crate::leaf::{App, Choice, Leaf};
use crate::offer::{Answer, Declined, Floor, NodeOffer, Offer};
use crate::order::Rank;
use crate::resources::MEMORY;
use crate::{Calculator, Partition, Resources};

pub(crate) fn rank(app: &App) -> Rank {
    Rank { start: app.id.cluster_timestamp, tie: app.id.number.into(), ..Rank::default() }
}

/// The nearest level at which a key wants a container that fits. `relaxLocality` plays no part.
fn nearest_fit(demand: &Demand, node: &NodeInfo, free: &Resources) -> Option<(Locality, Resources)> {
    let (host, rack) = demand.near(node);
    let sizes = [rack.and(host), rack].map(|want| want.map(|want| *want.size));
    let sizes = sizes.into_iter().chain([demand.only_on.is_none().then_some(demand.any.size)]);
    let levels = [Locality::Node, Locality::Rack, Locality::Any].into_iter().zip(sizes);
    let mut wanted = levels.filter_map(|(locality, size)| Some((locality, size?)));
    wanted.find(|(_, size)| Calculator::Memory.fits(size, free))
}

/// Fills the node. The answer is that of the last grant.
pub(crate) fn serve(leaf: &mut Leaf, offer: &Offer) -> Answer {
    let smallest = leaf.terms.cluster.config.min_allocation;
    let (mut node, mut position, mut answer) = (offer.node.clone(), 0, None);
    while Calculator::Memory.fits(&smallest, &node.free)
        && let Some(member) = leaf.lines.entry(Partition::DEFAULT).get(position)
    {
        if !leaf.apps[member.app].avoids(&node.info) {
            answer = serve_app(leaf, member.app, offer, &mut node).or(answer);
        }
        // An app that got all it wanted has left the line, and the next has taken its place.
        position += usize::from(leaf.lines.entry(Partition::DEFAULT).get(position) == Some(member));
    }
    answer.unwrap_or_else(|| Answer::Declined(Declined::with(floor(leaf))))
}

/// A key that gets nothing ends the app's turn.
fn serve_app(leaf: &mut Leaf, slot: usize, offer: &Offer, node: &mut NodeOffer) -> Option<Answer> {
    let (mut answer, mut after) = (None, None);
    while let Some(key) = next_key(&leaf.apps[slot], after, &node.info) {
        let mut served = false;
        while !offer.is_closed_to(&leaf.apps[slot])
            && let Some(demand) = leaf.apps[slot].asks.unmet.get(&key)
            && let Some((locality, size)) = nearest_fit(demand, &node.info, &node.free)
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

fn next_key(app: &App, after: Option<DemandKey>, node: &NodeInfo) -> Option<DemandKey> {
    let mut later = app.asks.unmet.iter().skip_while(|(key, _)| Some(**key) <= after);
    later.find(|(_, demand)| !demand.is_bound_elsewhere(node)).map(|(key, _)| *key)
}

fn floor(leaf: &mut Leaf) -> Floor {
    let apps = leaf.lines.entry(Partition::DEFAULT).iter().map(|member| &leaf.apps[member.app]);
    let demands = apps.flat_map(|app| app.asks.unmet.values());
    let sizes = demands.map(|demand| if demand.places.is_empty() { demand.any.size.mb() } else { 0 });
    Floor { free: Resources::LOWEST.with(MEMORY, sizes.min().unwrap_or(i64::MAX)), ..Floor::NEVER }
}
