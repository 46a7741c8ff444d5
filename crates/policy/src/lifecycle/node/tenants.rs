//! The containers on one node, and the applications that have left files there.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::NodeWorld;
use crate::container::Container;
use crate::{AppId, ContainerId, Resources};

#[derive(Debug)]
struct Tenant {
    container: Arc<Container>,
    /// The last roll call that it answered, or 0 if it has not been launched.
    listed_at: u64,
}

#[derive(Debug, Default)]
pub struct Tenants {
    by_id: FxHashMap<ContainerId, Tenant>,
    used: Resources,
    launched: usize,
    roll_calls: u64,
}

/// How a node's list of running containers differs from the books.
#[derive(Debug, Default)]
pub struct RollCall {
    pub launched: Vec<AppId>,
    pub strangers: Vec<ContainerId>,
    /// Listed before, and not now.
    pub missing: Vec<ContainerId>,
}

impl Tenants {
    pub fn used(&self) -> Resources {
        self.used
    }

    pub fn count(&self) -> usize {
        self.by_id.len()
    }

    pub fn get(&self, id: ContainerId) -> Option<&Arc<Container>> {
        self.by_id.get(&id).map(|tenant| &tenant.container)
    }

    pub fn is_unlaunched(&self, id: ContainerId) -> bool {
        self.by_id.get(&id).is_some_and(|tenant| tenant.listed_at == 0)
    }

    /// In order of id.
    pub fn all(&self) -> Vec<Arc<Container>> {
        let mut all: Vec<_> = self.by_id.values().map(|tenant| tenant.container.clone()).collect();
        all.sort_unstable_by_key(|container| container.id);
        all
    }

    pub fn admit(&mut self, granted: &[Arc<Container>]) {
        self.by_id.reserve(granted.len());
        for container in granted {
            self.used += container.size;
            self.by_id.insert(container.id, Tenant { container: container.clone(), listed_at: 0 });
        }
    }

    /// Returns the earlier version.
    pub fn replace(&mut self, container: &Arc<Container>) -> Option<Arc<Container>> {
        let earlier = std::mem::replace(&mut self.by_id.get_mut(&container.id)?.container, container.clone());
        self.used += container.size - earlier.size;
        Some(earlier)
    }

    pub fn remove(&mut self, id: ContainerId) -> Option<Arc<Container>> {
        let tenant = self.by_id.remove(&id)?;
        self.used -= tenant.container.size;
        self.launched -= usize::from(tenant.listed_at != 0);
        Some(tenant.container)
    }

    pub fn roll_call(&mut self, running: &[ContainerId]) -> RollCall {
        self.roll_calls += 1;
        let mut found = RollCall::default();
        let mut present = 0;
        for id in running {
            let Some(tenant) = self.by_id.get_mut(id) else {
                found.strangers.push(*id);
                continue;
            };
            if tenant.listed_at == 0 {
                self.launched += 1;
                found.launched.push(id.app());
            }
            present += usize::from(tenant.listed_at != self.roll_calls);
            tenant.listed_at = self.roll_calls;
        }
        if present < self.launched {
            let absent =
                self.by_id.iter().filter(|(_, tenant)| (1..self.roll_calls).contains(&tenant.listed_at));
            found.missing = absent.map(|(id, _)| *id).collect();
        }
        found
    }
}

/// The live applications that have run on a node. Their files there may still be needed.
///
/// A busy node meets nearly every application, so each is a bit, in an entry that it shares with its neighbours.
#[derive(Debug, Default)]
pub struct Visitors(FxHashMap<AppId, u64>);

/// An application's entry in [`Visitors`], and its bit there.
fn place_of(app: AppId) -> (AppId, u64) {
    (AppId { number: app.number & !63, ..app }, 1 << (app.number & 63))
}

impl Visitors {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// An application that is already over goes straight to `clean_up`.
    pub fn note(&mut self, app: AppId, world: &impl NodeWorld, clean_up: &mut Vec<AppId>) {
        let (first, bit) = place_of(app);
        if self.0.get(&first).is_some_and(|bits| bits & bit != 0) {
            return;
        }
        if world.is_over(app) {
            clean_up.push(app);
        } else {
            *self.0.entry(first).or_default() |= bit;
        }
    }

    /// Moves the applications that are now over to `clean_up`.
    pub fn review(&mut self, world: &mut impl NodeWorld, clean_up: &mut Vec<AppId>) {
        let over =
            world.newly_over().unwrap_or_else(|| self.all().filter(|&app| world.is_over(app)).collect());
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
