//! One application's unmet asks, by key and location.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::unmet::Unmet;
use crate::container::{Generation, Locality, NodeInfo};
use crate::request::{Ask, AskKey};
use crate::usage::Tally;
use crate::{ContainerId, Millis, Name, Partition, Resources};

/// Frameworks that use a new request id for each container would otherwise leave counters for ever.
const MAX_REMEMBERED_KEYS: usize = 1024;

/// A container's id within its application.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Serial {
    attempt: u32,
    number: u64,
}

impl From<ContainerId> for Serial {
    fn from(id: ContainerId) -> Self {
        Self { attempt: id.attempt.number, number: id.number }
    }
}

/// Wishes to grow a container are served after those for new ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DemandKey {
    pub grows: Option<Serial>,
    pub ask: AskKey,
}

impl From<AskKey> for DemandKey {
    fn from(ask: AskKey) -> Self {
        Self { grows: None, ask }
    }
}

/// What is wanted at one location.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Want<Size = Resources> {
    pub size: Size,
    pub count: u32,
    pub relax: bool,
}

/// An app may name thousands of hosts, nearly always at one size, which they share.
pub type WantNear = Want<Arc<Resources>>;

impl<Size: From<Resources>> From<&Ask> for Want<Size> {
    fn from(ask: &Ask) -> Self {
        Self { size: ask.size.into(), count: ask.count, relax: ask.relax }
    }
}

/// What the scheduler remembers of a key, even while nothing is wanted under it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct History {
    /// Offers seen, for delay scheduling.
    pub missed: u32,
    /// Offers seen since it last got an unlabelled node, before it may borrow a partition.
    pub missed_unlabelled: u32,
    pub reserved_nodes: u32,
    /// Heartbeats on which a reservation stayed unfilled.
    pub re_reservations: u32,
    /// Fair: the widest level allowed, and since when.
    pub level: Option<(Locality, Millis)>,
}

#[derive(Clone, Debug, Default)]
pub struct Demand {
    /// The real demand.
    pub any: Want,
    /// Hosts and racks.
    pub places: FxHashMap<Name, WantNear>,
    pub partition: Partition,
    /// The one node on which a container can grow.
    pub only_on: Option<Generation>,
    pub history: History,
}

impl Demand {
    /// The asks for a node's host and rack, where something is wanted there.
    #[inline]
    pub fn near(&self, node: &NodeInfo) -> (Option<&WantNear>, Option<&WantNear>) {
        if self.places.is_empty() {
            return (None, None);
        }
        let wanted = |place: &Name| self.places.get(place).filter(|want| want.count > 0);
        (wanted(&node.id.host), wanted(&node.rack))
    }

    #[inline]
    pub fn is_bound_elsewhere(&self, node: &NodeInfo) -> bool {
        self.only_on.is_some_and(|generation| generation != node.generation)
    }

    /// The hosts and racks whose counts a grant at this level lowers.
    pub fn places_of(locality: Locality, node: &NodeInfo) -> impl Iterator<Item = &Name> {
        [&node.id.host, &node.rack].into_iter().skip(locality as usize)
    }

    pub fn take_one(&mut self, locality: Locality, node: &NodeInfo) {
        for place in Self::places_of(locality, node) {
            match self.places.get_mut(place) {
                Some(want) if want.count > 1 => want.count -= 1,
                _ => drop(self.places.remove(place)),
            }
        }
        self.any.count -= 1;
    }

    fn pending(&self) -> (Partition, Tally) {
        (self.partition, Tally::of(self.any.size, self.any.count.into()))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Asks {
    pub unmet: Unmet,
    /// Keys that want none, but have hosts, racks or a history.
    dormant: FxHashMap<DemandKey, Demand>,
}

/// What a key had pending, and where, around a change.
pub struct Change {
    pub before: (Partition, Tally),
    pub after: (Partition, Tally),
}

impl Asks {
    #[inline]
    pub fn change(&mut self, key: DemandKey, edit: impl FnOnce(&mut Demand)) -> Change {
        let edited = |demand: &mut Demand| {
            let before = demand.pending();
            edit(demand);
            Change { before, after: demand.pending() }
        };
        if let Some(demand) = self.unmet.get_mut(&key) {
            let change = edited(demand);
            if demand.any.count == 0
                && let Some(demand) = self.unmet.remove(&key)
            {
                self.shelve(key, demand);
            }
            return change;
        }
        let mut demand = self.dormant.remove(&key).unwrap_or_default();
        let change = edited(&mut demand);
        if demand.any.count > 0 {
            self.unmet.insert(key, demand);
        } else {
            self.shelve(key, demand);
        }
        change
    }

    /// What is wanted on a host or a rack leaves the key's real demand as it is.
    pub fn set_place(&mut self, key: DemandKey, place: Name, want: WantNear) {
        let demand = self.unmet.get_mut(&key).unwrap_or_else(|| self.dormant.entry(key).or_default());
        demand.places.insert(place, want);
    }

    fn shelve(&mut self, key: DemandKey, demand: Demand) {
        let is_needed = !demand.places.is_empty() || demand.history.reserved_nodes > 0;
        let is_worth_keeping = key.grows.is_none() && demand.history != History::default();
        if is_needed || (is_worth_keeping && self.dormant.len() < MAX_REMEMBERED_KEYS) {
            self.dormant.insert(key, demand);
        }
    }

    /// Keys and locations together.
    pub fn entries(&self) -> usize {
        self.unmet.values().chain(self.dormant.values()).map(|demand| demand.places.len() + 1).sum()
    }
}
