//! Delay scheduling: a key starts at its hosts, and widens a level at a time as it waits.

use crate::config::FairConfig;
use crate::container::{Locality, NodeInfo};
use crate::leaf::asks::{Demand, History};
use crate::terms::ClusterTerms;
use crate::{Millis, Resources};

/// The wait before a key widens to racks, and the further wait before it takes any node.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Delay {
    Offers([f64; 2]),
    /// Continuous scheduling makes too many offers to count them.
    Time([Millis; 2]),
}

impl Delay {
    /// There is none unless both waits are set.
    #[inline]
    pub fn of(config: &FairConfig, cluster: &ClusterTerms) -> Option<Self> {
        if cluster.config.place_on_ask {
            return Some(Self::Time([config.locality_delay_node?, config.locality_delay_rack?]));
        }
        let parts = [config.locality_threshold_node, config.locality_threshold_rack];
        let offers = || parts.map(|part| cluster.nodes as f64 * f64::from(part.min(1.0)));
        parts.iter().all(|part| *part >= 0.0).then(|| Self::Offers(offers()))
    }

    /// Counts an offer, and returns the widest level that the key now accepts.
    pub fn count_offer(self, history: &mut History, now: Millis) -> Locality {
        history.missed = history.missed.saturating_add(1);
        let Some((level, since)) = history.level else {
            history.level = Some((Locality::Node, now));
            return Locality::Node;
        };
        let has_waited = match self {
            _ if level == Locality::Any => false,
            Self::Offers(waits) => f64::from(history.missed) > waits[level as usize],
            Self::Time(waits) => now.saturating_sub(since) > waits[level as usize],
        };
        if !has_waited {
            return level;
        }
        let wider = if level == Locality::Node { Locality::Rack } else { Locality::Any };
        (history.level, history.missed) = (Some((wider, now)), 0);
        wider
    }
}

/// A nearer grant narrows the level again, but does not restart the wait.
pub(crate) fn narrow(history: &mut History, granted: Locality) {
    history.level = history.level.map(|(level, since)| (level.min(granted), since));
}

/// Whether `relaxLocality` leaves the key any way onto this node.
#[inline]
pub(crate) fn permits(demand: &Demand, node: &NodeInfo) -> bool {
    let (host, rack) = demand.near(node);
    !demand.is_bound_elsewhere(node) && rack.map_or(demand.any.relax, |rack| rack.relax || host.is_some())
}

/// The nearest level at which the key takes this node, when it accepts levels up to `widest`.
#[inline]
pub(crate) fn nearest(demand: &Demand, node: &NodeInfo, widest: Locality) -> Option<(Locality, Resources)> {
    match demand.near(node) {
        (Some(host), Some(_)) => Some((Locality::Node, *host.size)),
        _ if demand.places.is_empty() => demand.any.relax.then_some((Locality::Any, demand.any.size)),
        _ if demand.places.get(&node.rack).is_some_and(|rack| !rack.relax) => None,
        (_, Some(rack)) if widest >= Locality::Rack => Some((Locality::Rack, *rack.size)),
        _ => (demand.any.relax && widest == Locality::Any).then_some((Locality::Any, demand.any.size)),
    }
}
