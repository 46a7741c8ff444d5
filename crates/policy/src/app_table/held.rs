//! The apps that a limit on running apps holds back, kept by that limit so that an app's end visits few.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{AppId, Millis, Name, QueueId};

/// Whose limit on running apps it is.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Limit {
    User(Name),
    Queue(QueueId),
}

/// Held apps are let in by the start of their attempts.
pub(super) type HeldApp = (Millis, AppId);

/// One user's apps in one leaf, which all face the same limits.
#[derive(Clone, Debug)]
struct Group {
    /// One that was reached when the group was last checked.
    limit: Limit,
    apps: BTreeSet<HeldApp>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct HeldApps {
    groups: FxHashMap<(QueueId, Name), Group>,
    /// The first app of each group that waits for a limit.
    firsts: FxHashMap<Limit, BTreeSet<HeldApp>>,
    /// The limits that are waited for, and may have room again.
    eased: FxHashSet<Limit>,
}

impl HeldApps {
    /// Adds an app unless it is there, and makes its whole group wait for a `limit` that is reached.
    pub(super) fn hold(&mut self, owner: (QueueId, Name), app: HeldApp, limit: Limit) {
        let mut apps = self.take(&owner).map(|group| group.apps).unwrap_or_default();
        apps.insert(app);
        self.put(owner, Group { limit, apps });
    }

    pub(super) fn release(&mut self, owner: (QueueId, Name), app: HeldApp) {
        if let Some(mut group) = self.take(&owner) {
            group.apps.remove(&app);
            self.put(owner, group);
        }
    }

    fn take(&mut self, owner: &(QueueId, Name)) -> Option<Group> {
        let group = self.groups.remove(owner)?;
        let firsts = self.firsts.get_mut(&group.limit)?;
        firsts.remove(group.apps.first()?);
        if firsts.is_empty() {
            self.firsts.remove(&group.limit);
        }
        Some(group)
    }

    fn put(&mut self, owner: (QueueId, Name), group: Group) {
        if let Some(&first) = group.apps.first() {
            self.firsts.entry(group.limit.clone()).or_default().insert(first);
            self.groups.insert(owner, group);
        }
    }

    pub(super) fn ease(&mut self, limits: impl Iterator<Item = Limit>) {
        self.eased.extend(limits.filter(|limit| self.firsts.contains_key(limit)));
    }

    pub(super) fn ease_all(&mut self) {
        self.eased.extend(self.firsts.keys().cloned());
    }

    pub(super) fn take_eased(&mut self) -> FxHashSet<Limit> {
        std::mem::take(&mut self.eased)
    }

    /// The earliest app that waits for a limit.
    pub(super) fn first(&self, limit: &Limit) -> Option<HeldApp> {
        self.firsts.get(limit)?.first().copied()
    }

    /// In no particular order.
    pub(super) fn all(&self) -> impl Iterator<Item = HeldApp> {
        self.groups.values().flat_map(|group| &group.apps).copied()
    }
}
