//! The containers on one node, and the applications that have left files there.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::NodeContext;
use crate::container::Container;
use crate::{AppId, ContainerId, Resources};

#[derive(Debug)]
struct NodeContainer {
    container: Arc<Container>,
    /// The last report that listed it, or 0 if it has not been launched.
    listed_at: u64,
}

#[derive(Debug, Default)]
pub(crate) struct NodeContainers {
    by_id: FxHashMap<ContainerId, NodeContainer>,
    used: Resources,
    launched: usize,
    reports: u64,
    /// Of the last report, if the same list would change nothing.
    agreed_digest: Option<u64>,
}

/// How a node's list of running containers differs from what was granted there.
#[derive(Debug, Default)]
pub(crate) struct ContainerDiff {
    pub launched: Vec<AppId>,
    pub unknown: Vec<ContainerId>,
    /// Listed before, and not now.
    pub missing: Vec<ContainerId>,
}

impl NodeContainers {
    pub(crate) fn used(&self) -> Resources {
        self.used
    }

    pub(crate) fn count(&self) -> usize {
        self.by_id.len()
    }

    pub(crate) fn get(&self, id: ContainerId) -> Option<&Arc<Container>> {
        self.by_id.get(&id).map(|held| &held.container)
    }

    pub(crate) fn is_unlaunched(&self, id: ContainerId) -> bool {
        self.by_id.get(&id).is_some_and(|held| held.listed_at == 0)
    }

    /// In order of id.
    pub(crate) fn all(&self) -> Vec<Arc<Container>> {
        let mut all: Vec<_> = self.by_id.values().map(|held| held.container.clone()).collect();
        all.sort_unstable_by_key(|container| container.id);
        all
    }

    pub(crate) fn admit(&mut self, granted: &[Arc<Container>]) {
        self.by_id.reserve(granted.len());
        for container in granted {
            self.used += container.size;
            self.by_id.insert(container.id, NodeContainer { container: container.clone(), listed_at: 0 });
        }
    }

    /// Takes a new version of a container.
    pub(crate) fn replace(&mut self, container: &Arc<Container>) {
        if let Some(held) = self.by_id.get_mut(&container.id) {
            self.used += container.size - held.container.size;
            held.container = container.clone();
        }
    }

    pub(crate) fn remove(&mut self, id: ContainerId) -> Option<Arc<Container>> {
        let held = self.by_id.remove(&id)?;
        self.agreed_digest = None;
        self.used -= held.container.size;
        self.launched -= usize::from(held.listed_at != 0);
        Some(held.container)
    }

    pub(crate) fn reconcile(&mut self, running: &[ContainerId]) -> ContainerDiff {
        // Most heartbeats list what the last one did, and on a large cluster `by_id` is not in the processor's cache.
        let (mut found, digest) = (ContainerDiff::default(), digest_of(running));
        if self.agreed_digest == Some(digest) {
            return found;
        }
        self.reports += 1;
        let mut present = 0;
        for id in running {
            let Some(held) = self.by_id.get_mut(id) else {
                found.unknown.push(*id);
                continue;
            };
            if held.listed_at == 0 {
                self.launched += 1;
                found.launched.push(id.app());
            }
            present += usize::from(held.listed_at != self.reports);
            held.listed_at = self.reports;
        }
        if present < self.launched {
            let absent = self.by_id.iter().filter(|(_, held)| (1..self.reports).contains(&held.listed_at));
            found.missing = absent.map(|(id, _)| *id).collect();
        }
        self.agreed_digest = (found.unknown.is_empty() && found.missing.is_empty()).then_some(digest);
        found
    }
}

/// Each step folds a product of 128 bits, so that lists with a regular difference do not cancel out.
fn digest_of(running: &[ContainerId]) -> u64 {
    let fold = |digest: u64, word: u64| {
        let product = u128::from(digest ^ word) * 0x9E37_79B9_7F4A_7C15;
        (product >> 64) as u64 ^ product as u64
    };
    let words = |id: &ContainerId| {
        [
            id.app().cluster_timestamp,
            u64::from(id.app().number) << 32 | u64::from(id.attempt.number),
            id.number,
        ]
    };
    running.iter().flat_map(words).fold(running.len() as u64, fold)
}

/// The live applications that have run on a node. Their files there may still be needed.
///
/// A busy node meets nearly every application, so each is a bit, in an entry that it shares with its neighbours.
#[derive(Debug, Default)]
pub(crate) struct RunningApps(FxHashMap<AppId, u64>);

/// An application's entry in [`RunningApps`], and its bit there.
fn place_of(app: AppId) -> (AppId, u64) {
    (AppId { number: app.number & !63, ..app }, 1 << (app.number & 63))
}

impl RunningApps {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// An application that is already over goes straight to `clean_up`.
    pub(crate) fn note(&mut self, app: AppId, context: &impl NodeContext, clean_up: &mut Vec<AppId>) {
        let (first, bit) = place_of(app);
        if self.0.get(&first).is_some_and(|bits| bits & bit != 0) {
            return;
        }
        if context.is_over(app) {
            clean_up.push(app);
        } else {
            *self.0.entry(first).or_default() |= bit;
        }
    }

    /// Moves the applications that are now over to `clean_up`.
    pub(crate) fn review(&mut self, context: &mut impl NodeContext, clean_up: &mut Vec<AppId>) {
        let over =
            context.newly_over().unwrap_or_else(|| self.all().filter(|&app| context.is_over(app)).collect());
        clean_up.extend(over.into_iter().filter(|&app| self.remove(app)));
    }

    fn all(&self) -> impl Iterator<Item = AppId> {
        self.0.iter().flat_map(|(&first, &bits)| {
            let offsets = (0..64).filter(move |offset| bits >> offset & 1 == 1);
            offsets.map(move |offset| AppId { number: first.number + offset, ..first })
        })
    }

    fn remove(&mut self, app: AppId) -> bool {
        let (first, bit) = place_of(app);
        let Some(bits) = self.0.get_mut(&first) else { return false };
        let was_here = std::mem::replace(bits, *bits & !bit) & bit != 0;
        if *bits == 0 {
            self.0.remove(&first);
        }
        was_here
    }
}
