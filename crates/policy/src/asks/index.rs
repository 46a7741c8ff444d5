//! An app's many keys, grouped so that an offer visits only those that its node could matter to.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};
use std::hash::BuildHasher;
use std::ops::Bound::{self, Excluded, Included, Unbounded};

use rustc_hash::{FxBuildHasher, FxHashMap};
use slab::Slab;

use super::{Demand, SchedulerKey};
use crate::container::NodeInfo;
use crate::{Name, Partition, Resources, visits};

/// A key is indexed anew after each grant, which would be slow with more hosts and racks than this.
const MOST_INDEXED_PLACES: usize = 64;

/// What the keys of a group have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct KeyTraits {
    pub partition: Partition,
    /// The size asked for on any node.
    pub size: Resources,
    pub has_places: bool,
    /// Set if the keys run only on the hosts and racks that they name, and are indexed by those.
    pub strict: Option<StrictTraits>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct StrictTraits {
    /// No host or rack is asked for less.
    pub least: Resources,
    /// Offers seen. Capacity counts none for such a key until it takes one.
    pub missed: u32,
}

impl KeyTraits {
    fn of(key: SchedulerKey, demand: &Demand) -> Self {
        let Demand { any, places, partition, history, .. } = demand;
        let is_strict = !any.relax
            && key.grows.is_none()
            && history.reserved_nodes == 0
            && places.len() <= MOST_INDEXED_PLACES;
        let least = || places.values().fold(Resources::UNLIMITED, |least, ask| least.min_each(*ask.size));
        let strict = is_strict.then(|| StrictTraits { least: least(), missed: history.missed });
        Self { partition: *partition, size: any.size, has_places: !places.is_empty(), strict }
    }

    /// Whether offers that pass the keys unseen still count towards borrowing a partition.
    pub(super) fn may_miss_unseen(&self) -> bool {
        self.strict.is_some() && self.partition == Partition::DEFAULT
    }
}

/// The keys of a group that an offer visits. Keys that are not strict are visited all or not at all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Visit {
    NoKey,
    /// Those that name the node's host and its rack.
    OnHost,
    /// Also those that accept any host of its rack.
    OnRack,
    EveryKey,
}

/// A name's hash. A collision costs one needless visit.
type Place = u64;

fn place(name: &Name) -> Place {
    FxBuildHasher.hash_one(name)
}

#[derive(Clone, Debug)]
struct Group {
    traits: KeyTraits,
    keys: BTreeSet<SchedulerKey>,
    /// Strict keys, by each host or rack that they want a container on.
    named: BTreeSet<(Place, SchedulerKey)>,
    /// The same, where `relaxLocality` is true.
    relaxed: BTreeSet<(Place, SchedulerKey)>,
}

fn first_at(
    keys: &BTreeSet<(Place, SchedulerKey)>,
    place: Place,
    from: Bound<SchedulerKey>,
) -> Option<SchedulerKey> {
    visits::count();
    let from = if from == Unbounded { Included(SchedulerKey::FIRST) } else { from };
    let found = keys.range((from.map(|key| (place, key)), Unbounded)).next();
    found.filter(|(at, _)| *at == place).map(|(_, key)| *key)
}

impl Group {
    fn first(
        &self,
        visit: Visit,
        from: Bound<SchedulerKey>,
        [host, rack]: [Place; 2],
    ) -> Option<SchedulerKey> {
        if visit == Visit::NoKey {
            return None;
        } else if visit == Visit::EveryKey || self.traits.strict.is_none() {
            return self.keys.range((from, Unbounded)).next().copied();
        }
        let on_rack = (visit == Visit::OnRack).then(|| first_at(&self.relaxed, rack, from)).flatten();
        self.first_naming_both(from, host, rack).into_iter().chain(on_rack).min()
    }

    fn first_naming_both(
        &self,
        mut from: Bound<SchedulerKey>,
        host: Place,
        rack: Place,
    ) -> Option<SchedulerKey> {
        loop {
            let on_host = first_at(&self.named, host, from)?;
            let on_rack = first_at(&self.named, rack, Included(on_host))?;
            if on_rack == on_host {
                return Some(on_host);
            }
            from = Included(on_rack);
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct KeyIndex {
    groups: Slab<Group>,
    by_traits: FxHashMap<KeyTraits, usize>,
    by_key: FxHashMap<SchedulerKey, usize>,
}

impl KeyIndex {
    pub(super) fn traits(&self) -> impl Iterator<Item = &KeyTraits> {
        self.groups.iter().map(|(_, group)| &group.traits)
    }

    pub(super) fn contains(&self, key: &SchedulerKey) -> bool {
        self.by_key.contains_key(key)
    }

    /// The demand's asks must stay as they are until it is removed.
    pub(super) fn insert(&mut self, key: SchedulerKey, demand: &Demand) -> KeyTraits {
        let traits = KeyTraits::of(key, demand);
        let id = *self.by_traits.entry(traits).or_insert_with(|| {
            let (keys, named, relaxed) = Default::default();
            self.groups.insert(Group { traits, keys, named, relaxed })
        });
        self.by_key.insert(key, id);
        let group = &mut self.groups[id];
        group.keys.insert(key);
        if traits.strict.is_some() {
            for (name, ask) in demand.places.iter().filter(|(_, ask)| ask.count > 0) {
                group.named.insert((place(name), key));
                group.relaxed.extend(ask.relax.then(|| (place(name), key)));
            }
        }
        traits
    }

    /// Says whether the key was there.
    pub(super) fn remove(&mut self, key: SchedulerKey, demand: &Demand) -> bool {
        let Some(id) = self.by_key.remove(&key) else { return false };
        let group = &mut self.groups[id];
        group.keys.remove(&key);
        if group.keys.is_empty() {
            self.by_traits.remove(&self.groups.remove(id).traits);
        } else if group.traits.strict.is_some() {
            for name in demand.places.keys() {
                group.named.remove(&(place(name), key));
                group.relaxed.remove(&(place(name), key));
            }
        }
        true
    }

    /// The keys to visit, in the order of service. From `all_from` on, none misses an offer unseen.
    pub(super) fn keys(
        &self,
        node: &NodeInfo,
        mut visit: impl FnMut(&KeyTraits) -> Visit,
        all_from: Option<SchedulerKey>,
    ) -> impl Iterator<Item = SchedulerKey> {
        let places = [place(&node.id.host), place(&node.rack)];
        let first = move |id: usize, visit: Visit, after: Option<SchedulerKey>| {
            let (group, from) = (&self.groups[id], after.map_or(Unbounded, Excluded));
            let regardless = all_from.filter(|_| group.traits.may_miss_unseen()).and_then(|start| {
                group.first(Visit::EveryKey, if after < Some(start) { Included(start) } else { from }, places)
            });
            Some(Reverse((group.first(visit, from, places).into_iter().chain(regardless).min()?, id, visit)))
        };
        let mut ahead: BinaryHeap<_> =
            self.groups.iter().filter_map(|(id, group)| first(id, visit(&group.traits), None)).collect();
        std::iter::from_fn(move || {
            let Reverse((key, id, visit)) = ahead.pop()?;
            ahead.extend(first(id, visit, Some(key)));
            Some(key)
        })
    }
}
