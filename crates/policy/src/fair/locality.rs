//! Delay scheduling: a key starts at its hosts, and widens a level at a time as it waits.

use crate::Millis;
use crate::asks::OfferHistory;
use crate::config::FairConfig;
use crate::container::Locality;
use crate::context::ClusterContext;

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
    pub(crate) fn of(config: &FairConfig, cluster: &ClusterContext) -> Option<Self> {
        if cluster.config.place_on_ask {
            return Some(Self::Time([config.locality_delay_node?, config.locality_delay_rack?]));
        }
        let parts = [config.locality_threshold_node, config.locality_threshold_rack];
        let offers = || parts.map(|part| cluster.nodes as f64 * f64::from(part.min(1.0)));
        parts.iter().all(|part| *part >= 0.0).then(|| Self::Offers(offers()))
    }

    /// Counts an offer, and returns the widest level that the key now accepts.
    pub(crate) fn count_offer(self, history: &mut OfferHistory, now: Millis) -> Locality {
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
pub(crate) fn narrow(history: &mut OfferHistory, granted: Locality) {
    history.level = history.level.map(|(level, since)| (level.min(granted), since));
}
