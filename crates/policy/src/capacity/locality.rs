//! Delay scheduling: how near its data a key insists on being, after the offers it has missed.

use crate::Resources;
use crate::asks::Demand;
use crate::config::CapacityConfig;
use crate::constraints::Levels;
use crate::container::Locality;

/// The levels that a key has waited long enough for. `missed` counts this offer. A key that has reserved the
/// node does not wait for a nearer one.
#[inline]
pub(crate) fn after_delay<'a>(
    levels: Levels<'a>,
    demand: &Demand,
    missed: u32,
    has_reserved: bool,
    config: &CapacityConfig,
    nodes: usize,
) -> Levels<'a> {
    let takes_rack = takes_rack(missed, config, nodes);
    let (missed, nodes) = (i64::from(missed), nodes as i64);
    let rack_delay = i64::from(config.node_locality_delay);
    let off_switch = || match config.rack_locality_additional_delay {
        _ if has_reserved || !levels.has_preference => true,
        more @ 0.. => missed > nodes.min(rack_delay + i64::from(more)),
        _ => {
            let spread = (demand.places.len() as f32 / nodes as f32).min(1.0);
            missed as f32 > (nodes as f32).min(demand.any.count as f32 * spread)
        }
    };
    levels.close_unless(Locality::Rack, || takes_rack).close_unless(Locality::Any, off_switch)
}

/// Whether a key has waited long enough for another host of a rack that it names. `missed` counts this offer.
#[inline]
pub(crate) fn takes_rack(missed: u32, config: &CapacityConfig, nodes: usize) -> bool {
    i64::from(missed) > (nodes as i64).min(config.node_locality_delay.into())
}

/// The level at which a key takes a node where it has reserved `size`.
#[inline]
pub(crate) fn reserved_level(
    levels: Levels<'_>,
    demand: &Demand,
    size: Resources,
    missed: u32,
    config: &CapacityConfig,
    nodes: usize,
) -> Option<Locality> {
    let levels = after_delay(levels, demand, missed, true, config, nodes);
    levels.open().find(|(_, asked)| **asked == size).map(|(locality, _)| locality)
}

/// Whether a grant or a reservation at this level starts the wait again.
pub(crate) fn restarts_wait(locality: Locality, config: &CapacityConfig) -> bool {
    locality == Locality::Node || (locality == Locality::Rack && config.rack_locality_full_reset)
}
