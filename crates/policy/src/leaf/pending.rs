//! The apps that wait for Capacity to activate them, grouped so that one refusal stands for many.

use std::collections::BTreeSet;
use std::ops::Bound::{Excluded, Unbounded};

use rustc_hash::FxHashMap;

use super::OrderedApp;
use crate::rank::Rank;
use crate::usage::PerPartition;
use crate::{Partition, Resources};

/// What an AM counts for against the limits, and where.
pub(crate) type AmSize = (Partition, Resources);
/// An app with its place in the order of activation.
pub(crate) type PendingApp = (Rank, OrderedApp);

/// The limits for one walk of the pending apps.
#[derive(Clone, Debug, Default)]
pub(crate) struct AmLimits {
    pub queue: PerPartition<Option<Resources>>,
    /// As in Hadoop, the first user to get this far sets the limit for all.
    pub user: PerPartition<Option<Resources>>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct PendingApps {
    by_size: FxHashMap<AmSize, SameSize>,
    /// Those of the last walk, which explain why the apps are still here.
    pub limits: Option<Box<AmLimits>>,
}

#[derive(Clone, Debug, Default)]
struct SameSize {
    by_user: BTreeSet<(usize, PendingApp)>,
    /// Each user's first app.
    firsts: BTreeSet<PendingApp>,
}

impl SameSize {
    fn first_of(&self, user: usize) -> Option<PendingApp> {
        let lowest = (user, (Rank::default(), OrderedApp { app: 0, user }));
        self.by_user.range(lowest..).next().filter(|(owner, _)| *owner == user).map(|(_, app)| *app)
    }
}

impl PendingApps {
    pub(crate) fn is_empty(&self) -> bool {
        self.by_size.is_empty()
    }

    /// Moves an app from one rank to another, where `None` is not pending.
    pub(super) fn reorder(&mut self, member: OrderedApp, size: AmSize, from: Option<Rank>, to: Option<Rank>) {
        let (alike, user) = (self.by_size.entry(size).or_default(), member.user);
        if let Some(first) = alike.first_of(user) {
            alike.firsts.remove(&first);
        }
        if let Some(rank) = from {
            alike.by_user.remove(&(user, (rank, member)));
        }
        alike.by_user.extend(to.map(|rank| (user, (rank, member))));
        alike.firsts.extend(alike.first_of(user));
        if alike.firsts.is_empty() {
            self.by_size.remove(&size);
        }
    }

    /// The first app of each size.
    pub(crate) fn firsts(&self) -> impl Iterator<Item = PendingApp> {
        self.by_size.values().filter_map(|alike| alike.firsts.first().copied())
    }

    /// The next app of this size that is its user's first.
    pub(crate) fn after(&self, size: &AmSize, app: PendingApp) -> Option<PendingApp> {
        self.by_size.get(size)?.firsts.range((Excluded(app), Unbounded)).next().copied()
    }

    /// In no particular order.
    pub(crate) fn all(&self) -> impl Iterator<Item = PendingApp> {
        self.by_size.values().flat_map(|alike| &alike.by_user).map(|(_, app)| *app)
    }
}
