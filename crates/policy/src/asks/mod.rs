//! One application's unmet asks, by key and location.

mod index;
mod ordered;
mod unmet;
mod unseen;

use std::sync::Arc;

pub(crate) use index::{KeyTraits, Visit};
use rustc_hash::FxHashMap;
pub(crate) use unmet::{Counting, Unmet};

use crate::container::{Generation, Locality, NodeInfo};
use crate::request::{Ask, AskKey};
use crate::usage::ResourceCount;
use crate::{ContainerId, Millis, Name, Partition, Resources};

/// Frameworks that use a new request id for each container would otherwise leave counters for ever.
const MAX_REMEMBERED_KEYS: usize = 1024;

/// A container's id within its application.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ContainerSerial {
    attempt: u32,
    number: u64,
}

impl From<ContainerId> for ContainerSerial {
    fn from(id: ContainerId) -> Self {
        Self { attempt: id.attempt.number, number: id.number }
    }
}

/// Requests to grow a container are served after those for new ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct SchedulerKey {
    pub grows: Option<ContainerSerial>,
    pub ask: AskKey,
}

impl SchedulerKey {
    const FIRST: Self = Self { grows: None, ask: AskKey { priority: i32::MIN, request_id: i64::MIN } };
    /// Behind every real key.
    const LAST: Self =
        Self { grows: Some(ContainerSerial { attempt: u32::MAX, number: u64::MAX }), ..Self::FIRST };
}

impl From<AskKey> for SchedulerKey {
    fn from(ask: AskKey) -> Self {
        Self { grows: None, ask }
    }
}

/// What is wanted at one location.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct PendingAsk<Size = Resources> {
    pub size: Size,
    pub count: u32,
    pub relax: bool,
}

/// An app may name thousands of hosts, nearly always at one size, which they share.
pub(crate) type LocalAsk = PendingAsk<Arc<Resources>>;

impl<Size: From<Resources>> From<&Ask> for PendingAsk<Size> {
    fn from(ask: &Ask) -> Self {
        Self { size: ask.size.into(), count: ask.count, relax: ask.relax }
    }
}

/// What the scheduler remembers of a key, even while nothing is wanted under it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct OfferHistory {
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
pub(crate) struct Demand {
    /// The real demand.
    pub any: PendingAsk,
    /// Hosts and racks.
    pub places: FxHashMap<Name, LocalAsk>,
    pub partition: Partition,
    /// The one node on which a container can grow.
    pub only_on: Option<Generation>,
    pub history: OfferHistory,
}

impl Demand {
    /// The asks for a node's host and rack, where something is wanted there.
    #[inline]
    pub(crate) fn near(&self, node: &NodeInfo) -> (Option<&LocalAsk>, Option<&LocalAsk>) {
        if self.places.is_empty() {
            return (None, None);
        }
        let wanted = |place: &Name| self.places.get(place).filter(|pending_ask| pending_ask.count > 0);
        (wanted(&node.id.host), wanted(&node.rack))
    }

    /// The hosts and racks whose counts a grant at this level lowers.
    pub(crate) fn places_of(locality: Locality, node: &NodeInfo) -> impl Iterator<Item = &Name> {
        [&node.id.host, &node.rack].into_iter().skip(locality as usize)
    }

    pub(crate) fn take_one(&mut self, locality: Locality, node: &NodeInfo) {
        for place in Self::places_of(locality, node) {
            match self.places.get_mut(place) {
                Some(pending_ask) if pending_ask.count > 1 => pending_ask.count -= 1,
                _ => drop(self.places.remove(place)),
            }
        }
        self.any.count -= 1;
    }

    fn pending(&self) -> (Partition, ResourceCount) {
        (self.partition, ResourceCount::of(self.any.size, self.any.count.into()))
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Asks {
    pub unmet: Unmet,
    /// Keys that want none, but have hosts, racks or a history.
    dormant: FxHashMap<SchedulerKey, Demand>,
    /// The hosts and racks of all keys.
    places: usize,
}

/// What a key had pending, and where, around a change.
pub(crate) struct PendingChange {
    pub before: (Partition, ResourceCount),
    pub after: (Partition, ResourceCount),
}

impl Asks {
    #[inline]
    pub(crate) fn change(&mut self, key: SchedulerKey, edit: impl FnOnce(&mut Demand)) -> PendingChange {
        let edited = |demand: &mut Demand| {
            let (before, places) = (demand.pending(), demand.places.len());
            edit(demand);
            self.places = self.places + demand.places.len() - places;
            PendingChange { before, after: demand.pending() }
        };
        if let Some(demand) = self.unmet.edit(key) {
            let change = edited(demand);
            if demand.any.count == 0
                && let Some(demand) = self.unmet.remove(key)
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
    pub(crate) fn set_place(&mut self, key: SchedulerKey, place: Name, pending_ask: LocalAsk) {
        let demand = self.unmet.edit(key).unwrap_or_else(|| self.dormant.entry(key).or_default());
        self.places += usize::from(demand.places.insert(place, pending_ask).is_none());
    }

    fn shelve(&mut self, key: SchedulerKey, demand: Demand) {
        let is_needed = !demand.places.is_empty() || demand.history.reserved_nodes > 0;
        let is_worth_keeping = key.grows.is_none() && demand.history != OfferHistory::default();
        if is_needed || (is_worth_keeping && self.dormant.len() < MAX_REMEMBERED_KEYS) {
            self.dormant.insert(key, demand);
        }
    }

    /// Keys and locations together.
    pub(crate) fn entries(&self) -> usize {
        self.unmet.len() + self.dormant.len() + self.places
    }

    /// The same, added up afresh.
    pub(crate) fn count_entries(&self) -> usize {
        self.unmet.values().chain(self.dormant.values()).map(|demand| demand.places.len() + 1).sum()
    }
}
