//! The keys that want a container, in the order of service.

use std::collections::BTreeMap;

use super::asks::{Demand, DemandKey};

/// An ordered map that holds its first entry in place. Most apps have one key at a time, and a tree node
/// for each of thousands of apps would not stay in the processor's caches.
#[derive(Clone, Debug, Default)]
pub struct Unmet {
    first: Option<(DemandKey, Demand)>,
    rest: BTreeMap<DemandKey, Demand>,
}

impl Unmet {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.first.is_none()
    }

    pub fn len(&self) -> usize {
        usize::from(self.first.is_some()) + self.rest.len()
    }

    #[inline]
    pub fn get(&self, key: &DemandKey) -> Option<&Demand> {
        let (first, demand) = self.first.as_ref()?;
        if first == key { Some(demand) } else { self.rest.get(key) }
    }

    #[inline]
    pub fn get_mut(&mut self, key: &DemandKey) -> Option<&mut Demand> {
        let (first, demand) = self.first.as_mut()?;
        if first == key { Some(demand) } else { self.rest.get_mut(key) }
    }

    #[inline]
    pub fn contains_key(&self, key: &DemandKey) -> bool {
        self.get(key).is_some()
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (&DemandKey, &Demand)> {
        self.first.iter().map(|(key, demand)| (key, demand)).chain(&self.rest)
    }

    #[inline]
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&DemandKey, &mut Demand)> {
        self.first.iter_mut().map(|(key, demand)| (&*key, demand)).chain(&mut self.rest)
    }

    pub fn values(&self) -> impl Iterator<Item = &Demand> {
        self.iter().map(|(_, demand)| demand)
    }

    /// The key must not be present.
    pub(super) fn insert(&mut self, key: DemandKey, demand: Demand) {
        if self.first.as_ref().is_some_and(|(first, _)| *first < key) {
            self.rest.insert(key, demand);
        } else {
            self.rest.extend(self.first.replace((key, demand)));
        }
    }

    pub(super) fn remove(&mut self, key: &DemandKey) -> Option<Demand> {
        if self.first.as_ref()?.0 != *key {
            return self.rest.remove(key);
        }
        std::mem::replace(&mut self.first, self.rest.pop_first()).map(|(_, demand)| demand)
    }
}
