//! Where each app is, and the limits on running apps, which span queues.

mod held;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use self::held::{HeldApps, Limit};
use crate::container::Container;
use crate::reason::{Blocked, Reason};
use crate::tree::QueueTree;
use crate::{AppId, AttemptId, Millis, Name, QueueId, visits};

#[derive(Clone, Debug)]
pub struct AppRow {
    pub leaf: QueueId,
    pub user: Name,
    pub attempt: Option<AttemptId>,
    started: Millis,
    pub is_runnable: bool,
    /// Its AM's container.
    pub am: Option<Arc<Container>>,
    /// When its lifetime runs out.
    expires: Option<Millis>,
}

impl AppRow {
    fn is_held(&self) -> bool {
        self.attempt.is_some() && !self.is_runnable
    }

    fn owner(&self) -> (QueueId, Name) {
        (self.leaf, self.user.clone())
    }

    /// Its user's, its leaf's and every ancestor's.
    fn limits(&self, tree: &QueueTree) -> impl Iterator<Item = Limit> {
        std::iter::once(Limit::User(self.user.clone())).chain(tree.lineage(self.leaf).map(Limit::Queue))
    }
}

#[derive(Clone, Debug, Default)]
pub struct AppTable {
    entries: FxHashMap<AppId, AppRow>,
    runnable_by_user: FxHashMap<Name, u32>,
    /// Without the apps that are held back.
    by_leaf_and_user: FxHashMap<(QueueId, Name), u32>,
    held: HeldApps,
}

/// Whether a queue may run one more app.
pub(crate) fn check_queue(tree: &QueueTree, id: QueueId) -> Result<(), Blocked> {
    check(Reason::QueueRunningApps, tree[id].spec.max_running_apps(), tree[id].runnable)
}

fn check(reason: Reason, limit: Option<u32>, running: u32) -> Result<(), Blocked> {
    match limit {
        Some(limit) if running >= limit => Err(Blocked::apps(reason, limit.into(), running.into())),
        _ => Ok(()),
    }
}

fn adjust<K: Clone + Eq + std::hash::Hash>(counts: &mut FxHashMap<K, u32>, key: K, by: i32) {
    let count = counts.entry(key.clone()).or_default();
    *count = count.saturating_add_signed(by);
    if *count == 0 {
        counts.remove(&key);
    }
}

impl AppTable {
    #[inline]
    pub fn get(&self, app: AppId) -> Option<&AppRow> {
        self.entries.get(&app)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&AppId, &AppRow)> {
        self.entries.iter()
    }

    pub(crate) fn apps_of(&self, leaf: QueueId, user: &Name) -> u32 {
        self.by_leaf_and_user.get(&(leaf, user.clone())).copied().unwrap_or(0)
    }

    fn check_limit(&self, tree: &QueueTree, limit: &Limit) -> Result<(), Blocked> {
        match limit {
            Limit::User(user) => {
                let running = self.runnable_by_user.get(user).copied().unwrap_or(0);
                check(Reason::UserRunningApps, tree.cluster().config.max_running_apps_of(user), running)
            }
            &Limit::Queue(id) => check_queue(tree, id),
        }
    }

    /// All of an app's limits must have room. A refusal names the first that has none.
    fn check_runnable(&self, tree: &QueueTree, entry: &AppRow) -> Result<(), (Blocked, Limit)> {
        visits::count();
        entry.limits(tree).try_for_each(|limit| self.check_limit(tree, &limit).map_err(|why| (why, limit)))
    }

    /// Each app that is held back, with the limit that holds it and that limit's queue.
    pub(crate) fn held_back(
        &self,
        tree: &QueueTree,
    ) -> impl Iterator<Item = (AppId, &AppRow, Blocked, QueueId)> {
        self.held.all().filter_map(|(_, app)| {
            let entry = &self.entries[&app];
            let (blocked, limit) = self.check_runnable(tree, entry).err()?;
            Some((app, entry, blocked, if let Limit::Queue(queue) = limit { queue } else { entry.leaf }))
        })
    }

    fn count(&mut self, tree: &mut QueueTree, app: AppId, entry: &AppRow, by: i32) {
        tree.upward(entry.leaf, |queue| {
            queue.apps = queue.apps.saturating_add_signed(by);
            queue.runnable = queue.runnable.saturating_add_signed(by * i32::from(entry.is_runnable));
        });
        if entry.is_runnable {
            adjust(&mut self.runnable_by_user, entry.user.clone(), by);
        }
        if entry.is_runnable && by < 0 {
            self.held.ease(entry.limits(tree));
        }
        if !entry.is_held() {
            adjust(&mut self.by_leaf_and_user, entry.owner(), by);
        } else if by < 0 {
            self.held.release(entry.owner(), (entry.started, app));
        } else if let Err((_, limit)) = self.check_runnable(tree, entry) {
            self.held.hold(entry.owner(), (entry.started, app), limit);
        }
    }

    fn put(&mut self, tree: &mut QueueTree, app: AppId, entry: AppRow) {
        self.count(tree, app, &entry, 1);
        self.entries.insert(app, entry);
    }

    pub(crate) fn add(&mut self, tree: &mut QueueTree, app: AppId, leaf: QueueId, user: Name) {
        let (attempt, am, expires) = (None, None, None);
        self.put(tree, app, AppRow { leaf, user, attempt, started: 0, is_runnable: false, am, expires });
    }

    pub(crate) fn set_am(&mut self, app: AppId, container: Option<Arc<Container>>) {
        self.entries.entry(app).and_modify(|entry| entry.am = container);
    }

    pub fn set_expiry(&mut self, app: AppId, expires: Millis) {
        self.entries.entry(app).and_modify(|entry| entry.expires = Some(expires));
    }

    /// The apps whose lifetime runs out by `horizon`, and when.
    pub(crate) fn ending_by(&self, horizon: Millis) -> impl Iterator<Item = (AppId, Millis)> {
        self.entries.iter().filter_map(move |(&app, it)| Some((app, it.expires.filter(|&at| at <= horizon)?)))
    }

    pub(crate) fn remove(&mut self, tree: &mut QueueTree, app: AppId) -> Option<AppRow> {
        let entry = self.entries.remove(&app)?;
        self.count(tree, app, &entry, -1);
        Some(entry)
    }

    /// Changes an app's entry, and lets it run if it has an attempt and the limits allow.
    fn change(&mut self, tree: &mut QueueTree, app: AppId, edit: impl FnOnce(&mut AppRow)) -> bool {
        let Some(mut entry) = self.remove(tree, app) else { return false };
        edit(&mut entry);
        entry.is_runnable =
            entry.attempt.is_some() && (entry.is_runnable || self.check_runnable(tree, &entry).is_ok());
        let is_runnable = entry.is_runnable;
        self.put(tree, app, entry);
        is_runnable
    }

    /// Says whether the new attempt may run. `None` ends the current one.
    pub fn set_attempt(
        &mut self,
        tree: &mut QueueTree,
        app: AppId,
        attempt: Option<AttemptId>,
        now: Millis,
    ) -> bool {
        self.change(tree, app, |entry| (entry.attempt, entry.started) = (attempt, now))
    }

    /// An attempt whose AM ran before a restart goes on, whatever the limits now are.
    pub fn resume_attempt(&mut self, tree: &mut QueueTree, attempt: AttemptId, started: Millis) -> bool {
        let resume = |entry: &mut AppRow| {
            (entry.attempt, entry.started, entry.is_runnable) = (Some(attempt), started, true)
        };
        self.change(tree, attempt.app, resume)
    }

    /// Says whether the app may run in its new leaf. One that is running goes on.
    pub fn relocate(&mut self, tree: &mut QueueTree, app: AppId, leaf: QueueId) -> bool {
        self.change(tree, app, |entry| entry.leaf = leaf)
    }

    /// Follows a change of the configuration, which may have raised any limit.
    pub(crate) fn review_limits(&mut self) {
        self.held.ease_all();
    }

    /// Lets in, earliest first, the apps that the limits now allow.
    pub fn promote(&mut self, tree: &mut QueueTree) -> Vec<(AppId, QueueId)> {
        let first = |held: &HeldApps, limit: Limit| Some(Reverse((held.first(&limit)?, Some(limit))));
        let eased = self.held.take_eased().into_iter();
        let mut ahead: BinaryHeap<_> = match tree.cluster().shortcuts {
            true => eased.filter_map(|limit| first(&self.held, limit)).collect(),
            false => self.held.all().map(|held| Reverse((held, None))).collect(),
        };
        let mut promoted = Vec::new();
        while let Some(Reverse(((_, app), awaited))) = ahead.pop() {
            if awaited.as_ref().is_some_and(|limit| self.check_limit(tree, limit).is_err()) {
                continue;
            }
            // If another limit holds it, it waits for that one from now on.
            if self.change(tree, app, |_| {}) {
                promoted.push((app, self.entries[&app].leaf));
            }
            ahead.extend(awaited.and_then(|limit| first(&self.held, limit)));
        }
        promoted
    }
}
