//! Delay scheduling: how near its data a key insists on being, after the offers it has missed.

use crate::Resources;
use crate::config::CapacityConfig;
use crate::container::{Locality, NodeInfo};
use crate::leaf::asks::Demand;

/// The levels at which a key accepts a node.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Levels<'a> {
    /// By [`Locality`]: the size asked for at each level that is open.
    sizes: [Option<&'a Resources>; 3],
    /// `relaxLocality=false` closes the wider levels, however long the key waits.
    pub is_strict: bool,
}

impl<'a> Levels<'a> {
    /// `missed` counts this offer. A key that has reserved the node does not wait for a nearer one.
    #[inline]
    pub fn of(
        demand: &'a Demand,
        node: &NodeInfo,
        missed: u32,
        has_reserved: bool,
        config: &CapacityConfig,
        nodes: usize,
    ) -> Self {
        let (host, rack) = demand.near(node);
        let (missed, nodes) = (i64::from(missed), nodes as i64);
        let rack_delay = i64::from(config.node_locality_delay);
        let is_strict = rack.is_some_and(|rack| !rack.relax) || !demand.any.relax;
        let off_switch = || match config.rack_locality_additional_delay {
            _ if has_reserved || demand.places.is_empty() => true,
            more @ 0.. => missed > nodes.min(rack_delay + i64::from(more)),
            _ => {
                let spread = (demand.places.len() as f32 / nodes as f32).min(1.0);
                missed as f32 > (nodes as f32).min(demand.any.count as f32 * spread)
            }
        };
        let sizes = [
            rack.and(host).map(|host| &*host.size),
            rack.filter(|rack| rack.relax && missed > nodes.min(rack_delay)).map(|rack| &*rack.size),
            (!is_strict && off_switch()).then_some(&demand.any.size),
        ];
        Self { sizes, is_strict }
    }

    /// Nearest first.
    #[inline]
    pub fn open(&self) -> impl Iterator<Item = (Locality, &'a Resources)> {
        let levels = [Locality::Node, Locality::Rack, Locality::Any].into_iter().zip(self.sizes);
        levels.filter_map(|(locality, size)| Some((locality, size?)))
    }
}

/// The level at which a key takes a node where it has reserved `size`.
#[inline]
pub(crate) fn reserved_level(
    demand: &Demand,
    node: &NodeInfo,
    size: Resources,
    missed: u32,
    config: &CapacityConfig,
    nodes: usize,
) -> Option<Locality> {
    let levels = Levels::of(demand, node, missed, true, config, nodes);
    levels.open().find(|(_, asked)| **asked == size).map(|(locality, _)| locality)
}

/// Whether a grant or a reservation at this level starts the wait again.
pub(crate) fn restarts_wait(locality: Locality, config: &CapacityConfig) -> bool {
    locality == Locality::Node || (locality == Locality::Rack && config.rack_locality_full_reset)
}
