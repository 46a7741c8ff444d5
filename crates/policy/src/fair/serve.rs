//! One offer in a Fair leaf: the first app in order that takes or reserves something.

use super::limits::{check_am_share, may_reserve};
use super::locality::{self, Delay};
use crate::container::Locality;
use crate::leaf::asks::Demand;
use crate::leaf::{Choice, Leaf, Member};
use crate::offer::{Answer, Declined, Floor, Offer};
use crate::order::Line;
use crate::{Millis, Partition, Resources};

/// Whether a key could ever be served on this node, and within the maximums as they stand.
#[inline]
fn suits(demand: &Demand, offer: &Offer) -> bool {
    let size = &demand.any.size;
    locality::permits(demand, &offer.node.info)
        && size.fits_in(&offer.node.total)
        && size.fits_in(&offer.room)
}

/// Counts the offer against a key, and returns what the key would take.
#[inline]
fn consider(
    demand: &mut Demand,
    offer: &Offer,
    delay: Option<Delay>,
    now: Millis,
) -> Option<(Locality, Resources)> {
    let widest = delay.map_or(Locality::Any, |delay| delay.count_offer(&mut demand.history, now));
    let (level, size) = locality::nearest(demand, &offer.node.info, widest)?;
    if size.fits_in(&offer.node.free) && size.fits_in(&offer.room) {
        locality::narrow(&mut demand.history, level);
    }
    size.fits_in(&offer.room).then_some((level, size))
}

pub(crate) fn offer(leaf: &mut Leaf, offer: &Offer, only: Option<Line<Member>>) -> Answer {
    match choose(leaf, offer, only.as_ref()) {
        Some(choice) if choice.size.fits_in(&offer.node.free) => leaf.grant(&choice, &offer.node),
        Some(choice) => leaf.reserve(&choice, &offer.node),
        None => Answer::Declined(Declined::with(floor(leaf).unwrap_or(Floor::ANY))),
    }
}

/// An app's first key that accepts the node is its only try, even if it neither fits nor may reserve.
fn choose(leaf: &mut Leaf, offer: &Offer, only: Option<&Line<Member>>) -> Option<Choice> {
    let (cluster, node, now) = (&*leaf.terms.cluster, &offer.node, leaf.moment.now);
    let (config, spec) = (cluster.config.as_fair()?, leaf.terms.spec.fair()?);
    let delay = Delay::of(config, cluster);
    for Member { app: slot, .. } in only.or(leaf.lines.get(Partition::DEFAULT))?.iter() {
        if leaf.apps[slot].avoids(&node.info)
            || offer.is_closed_to(&leaf.apps[slot])
            || check_am_share(leaf, spec, &leaf.apps[slot], offer.bound).is_err()
        {
            continue;
        }
        let app = &mut leaf.apps[slot];
        let first = app
            .asks
            .unmet
            .iter_mut()
            .filter(|(_, demand)| suits(demand, offer))
            .find_map(|(&key, demand)| Some((key, consider(demand, offer, delay, now)?)));
        let Some((key, (locality, size))) = first else { continue };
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
fn floor(leaf: &Leaf) -> Option<Floor> {
    let cluster = &*leaf.terms.cluster;
    let (config, spec) = (cluster.config.as_fair()?, leaf.terms.spec.fair()?);
    let has_delay = Delay::of(config, cluster).is_some();
    let apps = leaf.lines.get(Partition::DEFAULT)?.iter().map(|member| &leaf.apps[member.app]);
    let mut floor = Floor::NEVER;
    for app in apps.filter(|app| check_am_share(leaf, spec, app, Resources::UNLIMITED).is_ok()) {
        for Demand { any, places, .. } in app.asks.unmet.values() {
            let on_any_node = has_delay
                || !places.is_empty()
                || may_reserve(app, &any.size, None, spec.policy, config, cluster);
            floor.lower_to(&Floor {
                free: any.size,
                total: if on_any_node { any.size } else { Resources::UNLIMITED },
            });
        }
    }
    Some(floor)
}

/// A reservation that is still wanted keeps the node, filled or not. Any other is dropped.
pub(crate) fn reserved(leaf: &mut Leaf, offer: &Offer, slot: usize) -> Answer {
    let (cluster, node, app) = (&*leaf.terms.cluster, &offer.node, &leaf.apps[slot]);
    let (Some(config), Some(spec), Some((key, held))) =
        (cluster.config.as_fair(), leaf.terms.spec.fair(), app.reservations.get(&node.info.generation))
    else {
        return Answer::Closed;
    };
    let (key, has_room) = (*key, held.size.fits_in(&node.free));
    let within_am_share = check_am_share(leaf, spec, app, offer.bound).is_ok();
    let Some(demand) =
        leaf.apps[slot].asks.unmet.get_mut(&key).filter(|demand| within_am_share && suits(demand, offer))
    else {
        leaf.unreserve(slot, node.info.generation);
        return Answer::Declined(Declined::with(Floor::ANY));
    };
    if has_room
        && let Some((locality, size)) = consider(demand, offer, Delay::of(config, cluster), leaf.moment.now)
        && size.fits_in(&node.free)
    {
        leaf.grant(&Choice { slot, key, locality, size }, node);
    }
    Answer::Closed
}
