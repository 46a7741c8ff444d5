//! Keys with their demands, in the order of service.

use std::collections::BTreeMap;

use super::{Demand, SchedulerKey};

/// An ordered map that holds its first entry in place. Most apps have one key at a time, and a tree node
/// for each of thousands of apps would not stay in the processor's caches.
#[derive(Clone, Debug, Default)]
pub(crate) struct OrderedKeys {
    first: Option<(SchedulerKey, Demand)>,
    rest: BTreeMap<SchedulerKey, Demand>,
}

impl OrderedKeys {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.first.is_none()
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        usize::from(self.first.is_some()) + self.rest.len()
    }

    #[inline]
    pub(crate) fn get(&self, key: &SchedulerKey) -> Option<&Demand> {
        let (first, demand) = self.first.as_ref()?;
        if first == key { Some(demand) } else { self.rest.get(key) }
    }

    #[inline]
    pub(super) fn get_mut(&mut self, key: &SchedulerKey) -> Option<&mut Demand> {
        let (first, demand) = self.first.as_mut()?;
        if first == key { Some(demand) } else { self.rest.get_mut(key) }
    }

    #[inline]
    pub(crate) fn contains_key(&self, key: &SchedulerKey) -> bool {
        self.get(key).is_some()
    }

    #[inline]
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&SchedulerKey, &Demand)> {
        self.first.iter().map(|(key, demand)| (key, demand)).chain(&self.rest)
    }

    #[inline]
    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = (&SchedulerKey, &mut Demand)> {
        self.first.iter_mut().map(|(key, demand)| (&*key, demand)).chain(&mut self.rest)
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = &Demand> {
        self.iter().map(|(_, demand)| demand)
    }

    pub(super) fn last_before(&self, key: SchedulerKey) -> Option<SchedulerKey> {
        let first = self.first.as_ref().map(|(first, _)| first).filter(|first| **first < key);
        self.rest.range(..key).next_back().map(|(last, _)| last).or(first).copied()
    }

    /// The key must not be present.
    pub(super) fn insert(&mut self, key: SchedulerKey, demand: Demand) {
        if self.first.as_ref().is_some_and(|(first, _)| *first < key) {
            self.rest.insert(key, demand);
        } else {
            self.rest.extend(self.first.replace((key, demand)));
        }
    }

    pub(super) fn remove(&mut self, key: &SchedulerKey) -> Option<Demand> {
        if self.first.as_ref()?.0 != *key {
            return self.rest.remove(key);
        }
        std::mem::replace(&mut self.first, self.rest.pop_first()).map(|(_, demand)| demand)
    }
}
