//! An application's live containers, and which of them its AM knows of.

use std::collections::hash_map::Entry;
use std::mem;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::container::Container;
use crate::lifecycle::NEVER;
use crate::{ContainerId, Millis};

#[derive(Debug)]
pub(crate) struct LiveContainer {
    pub container: Arc<Container>,
    /// When the AM fetched it. It becomes [`NEVER`] once its node has been asked whether it was launched.
    fetched: Option<Millis>,
}

impl LiveContainer {
    pub(crate) fn is_fetched(&self) -> bool {
        self.fetched.is_some()
    }
}

#[derive(Debug)]
pub(crate) struct LiveContainers {
    by_id: FxHashMap<ContainerId, LiveContainer>,
    /// In order of arrival. Some may have ended since.
    unfetched: Vec<ContainerId>,
    /// No container that may still expire was fetched before this. One figure stands in for a timer each.
    earliest_fetch: Millis,
}

impl Default for LiveContainers {
    fn default() -> Self {
        Self { by_id: FxHashMap::default(), unfetched: Vec::new(), earliest_fetch: NEVER }
    }
}

impl LiveContainers {
    pub(crate) fn get(&self, id: ContainerId) -> Option<&LiveContainer> {
        self.by_id.get(&id)
    }

    pub(crate) fn count(&self) -> usize {
        self.by_id.len()
    }

    /// Those that `wanted` picks, oldest first.
    pub(crate) fn select(&self, wanted: impl Fn(&LiveContainer) -> bool) -> Vec<Arc<Container>> {
        let mut found: Vec<_> =
            self.by_id.values().filter(|held| wanted(held)).map(|held| held.container.clone()).collect();
        found.sort_unstable_by_key(|container| container.id);
        found
    }

    /// Nobody fetches an AM's own container, so its time to launch runs from now.
    pub(crate) fn add(&mut self, container: Arc<Container>, now: Millis) {
        let fetched = container.is_am.then_some(now);
        match fetched {
            Some(now) => self.earliest_fetch = self.earliest_fetch.min(now),
            None => self.unfetched.push(container.id),
        }
        self.by_id.insert(container.id, LiveContainer { container, fetched });
    }

    /// Its AM has had it, and it has been launched.
    pub(crate) fn adopt(&mut self, container: Arc<Container>) {
        self.by_id.insert(container.id, LiveContainer { container, fetched: Some(NEVER) });
    }

    /// Returns the earlier version.
    pub(crate) fn replace(&mut self, container: &Arc<Container>) -> Option<Arc<Container>> {
        Some(mem::replace(&mut self.by_id.get_mut(&container.id)?.container, container.clone()))
    }

    pub(crate) fn remove(&mut self, id: ContainerId) -> Option<LiveContainer> {
        self.by_id.remove(&id)
    }

    pub(crate) fn remove_if(
        &mut self,
        id: ContainerId,
        is_meant: impl FnOnce(&LiveContainer) -> bool,
    ) -> Option<LiveContainer> {
        match self.by_id.entry(id) {
            Entry::Occupied(held) if is_meant(held.get()) => Some(held.remove()),
            _ => None,
        }
    }

    pub(crate) fn unfetched(&self) -> impl Iterator<Item = ContainerId> {
        self.unfetched.iter().copied().filter(|id| self.by_id.contains_key(id))
    }

    /// The containers that are new to the AM, except those that must `wait`.
    pub(crate) fn fetch(&mut self, now: Millis, wait: impl Fn(ContainerId) -> bool) -> Vec<Arc<Container>> {
        let mut fetched = Vec::with_capacity(self.unfetched.len());
        for id in mem::take(&mut self.unfetched) {
            let Some(held) = self.by_id.get_mut(&id) else { continue };
            if wait(id) {
                self.unfetched.push(id);
            } else {
                held.fetched = Some(now);
                fetched.push(held.container.clone());
                self.earliest_fetch = self.earliest_fetch.min(now);
            }
        }
        fetched
    }

    pub(crate) fn deadline(&self, expiry: Millis) -> Millis {
        self.earliest_fetch.saturating_add(expiry)
    }

    /// The containers whose time to launch has run out. Each is returned once.
    pub(crate) fn take_overdue(&mut self, expiry: Millis, now: Millis) -> Vec<Arc<Container>> {
        let mut overdue = Vec::new();
        if now < self.deadline(expiry) {
            return overdue;
        }
        self.earliest_fetch = NEVER;
        for held in self.by_id.values_mut() {
            let Some(fetched) = &mut held.fetched else { continue };
            if now >= fetched.saturating_add(expiry) {
                *fetched = NEVER;
                overdue.push(held.container.clone());
            }
            self.earliest_fetch = self.earliest_fetch.min(*fetched);
        }
        overdue
    }
}
