//! One offer in a Fair leaf: the first app in order that takes or reserves something.

use super::limits::{check_am_share, may_reserve};
use super::locality::{self, Delay};
use crate::app::SchedulerApp;
use crate::asks::{Demand, OfferHistory, SchedulerKey};
use crate::constraints::{CandidateNode, Levels, NodeRefusal, check_node};
use crate::container::Locality;
use crate::leaf::{Choice, LeafQueue, OrderedApp};
use crate::offer::{Assignment, Declined, MinUseful, Offer};
use crate::rank::RankedList;
use crate::request::Blacklist;
use crate::{Millis, Partition, Resources};

/// Whether a key could ever be served on a node of this size, and within the maximums as they stand.
#[inline]
fn could_fit(demand: &Demand, offer: &Offer) -> bool {
    demand.any.size.fits_in(&offer.node.total) && demand.any.size.fits_in(&offer.room)
}

/// Counts the offer in a key's `history`, and returns what the key would take.
#[inline]
fn consider(
    levels: Levels<'_>,
    history: &mut OfferHistory,
    offer: &Offer,
    delay: Option<Delay>,
    now: Millis,
) -> Option<(Locality, Resources)> {
    let widest = delay.map_or(Locality::Any, |delay| delay.count_offer(history, now));
    let (level, size) = levels.nearest(widest)?;
    if size.fits_in(&offer.node.free) && size.fits_in(&offer.room) {
        locality::narrow(history, level);
    }
    size.fits_in(&offer.room).then_some((level, size))
}

/// An app's first key that accepts the node, with what it would take.
#[inline]
fn first_key(
    app: &mut SchedulerApp,
    offer: &Offer,
    delay: Option<Delay>,
    now: Millis,
) -> Option<(SchedulerKey, (Locality, Resources))> {
    let (unmet, blacklist, _) = app.split_for_offer();
    for (&key, demand) in unmet.iter_mut().filter(|(_, demand)| could_fit(demand, offer)) {
        let levels =
            match check_node(demand, blacklist, CandidateNode::new(&offer.node.info, offer.node.partition)) {
                Ok(levels) => levels,
                Err(NodeRefusal::Blacklisted) => return None,
                Err(_) => continue,
            };
        let mut history = demand.history;
        let taken = consider(levels, &mut history, offer, delay, now);
        demand.history = history;
        if let Some(taken) = taken {
            return Some((key, taken));
        }
    }
    None
}

pub(crate) fn offer(leaf: &mut LeafQueue, offer: &Offer, only: Option<RankedList<OrderedApp>>) -> Assignment {
    match choose(leaf, offer, only.as_ref()) {
        Some(choice) if choice.size.fits_in(&offer.node.free) => leaf.grant(&choice, &offer.node),
        Some(choice) => leaf.reserve(&choice, &offer.node),
        None => Assignment::Declined(Declined::with(min_useful(leaf).unwrap_or(MinUseful::ANY))),
    }
}

/// An app's first key that accepts the node is its only try, even if it neither fits nor may reserve.
fn choose(leaf: &mut LeafQueue, offer: &Offer, only: Option<&RankedList<OrderedApp>>) -> Option<Choice> {
    let (cluster, node, now) = (&*leaf.context.cluster, &offer.node, leaf.call_context.now);
    let (config, spec) = (cluster.config.as_fair()?, leaf.context.spec.fair()?);
    let delay = Delay::of(config, cluster);
    for OrderedApp { app: slot, .. } in only.or(leaf.orders.get(Partition::DEFAULT))?.iter() {
        if offer.is_closed_to(&leaf.apps[slot])
            || check_am_share(leaf, spec, &leaf.apps[slot], offer.bound).is_err()
        {
            continue;
        }
        let app = &mut leaf.apps[slot];
        let Some((key, (locality, size))) = first_key(app, offer, delay, now) else { continue };
        let reserves = || {
            !node.claimants.contains(&app.id)
                && may_reserve(app, &size, Some((locality, node)), spec.policy, config, cluster)
        };
        if size.fits_in(&node.free) || reserves() {
            return Some(Choice { slot, key, locality, size });
        }
    }
    None
}

/// It holds whatever the ancestors' maximums allow and whatever is free elsewhere in the cluster.
fn min_useful(leaf: &LeafQueue) -> Option<MinUseful> {
    let cluster = &*leaf.context.cluster;
    let (config, spec) = (cluster.config.as_fair()?, leaf.context.spec.fair()?);
    let has_delay = Delay::of(config, cluster).is_some();
    let apps = leaf.orders.get(Partition::DEFAULT)?.iter().map(|member| &leaf.apps[member.app]);
    let mut min_useful = MinUseful::NEVER;
    for app in apps.filter(|app| check_am_share(leaf, spec, app, Resources::UNLIMITED).is_ok()) {
        for Demand { any, places, .. } in app.asks.unmet.values() {
            let on_any_node = has_delay
                || !places.is_empty()
                || may_reserve(app, &any.size, None, spec.policy, config, cluster);
            min_useful.lower_to(&MinUseful {
                free: any.size,
                total: if on_any_node { any.size } else { Resources::UNLIMITED },
            });
        }
    }
    Some(min_useful)
}

/// A reservation that is still wanted keeps the node, filled or not. Any other is dropped.
pub(crate) fn reserved(leaf: &mut LeafQueue, offer: &Offer, slot: usize) -> Assignment {
    let (cluster, node, app) = (&*leaf.context.cluster, &offer.node, &leaf.apps[slot]);
    let (Some(config), Some(spec), Some((key, held))) =
        (cluster.config.as_fair(), leaf.context.spec.fair(), app.reservations.get(&node.info.generation))
    else {
        return Assignment::Closed;
    };
    let (key, has_room) = (*key, held.size.fits_in(&node.free));
    let within_am_share = check_am_share(leaf, spec, app, offer.bound).is_ok();
    let demand =
        leaf.apps[slot].asks.unmet.get_mut(&key).filter(|demand| within_am_share && could_fit(demand, offer));
    // As in Hadoop, a reservation is filled even if its node has been blacklisted since.
    let (candidate, blacklist) = (CandidateNode::new(&node.info, node.partition), Blacklist::default());
    let (delay, now) = (Delay::of(config, cluster), leaf.call_context.now);
    let wanted = demand.and_then(|demand| {
        let (levels, mut history) = (check_node(demand, &blacklist, candidate).ok()?, demand.history);
        let taken = has_room.then(|| consider(levels, &mut history, offer, delay, now)).flatten();
        demand.history = history;
        Some(taken)
    });
    let Some(taken) = wanted else {
        leaf.unreserve(slot, node.info.generation);
        return Assignment::Declined(Declined::with(MinUseful::ANY));
    };
    if let Some((locality, size)) = taken
        && size.fits_in(&node.free)
    {
        leaf.grant(&Choice { slot, key, locality, size }, node);
    }
    Assignment::Closed
}
