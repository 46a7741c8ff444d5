//! What each user holds in one leaf, and the sums that Capacity's user limit needs.

use std::ops::{Index, IndexMut};

use rustc_hash::FxHashMap;
use slab::Slab;

use crate::calculator::Scale;
use crate::usage::{PerPartition, ResourceCount, Usage, UsageKind};
use crate::view::{AppCounts, Stage};
use crate::{Name, Partition, Resources};

#[derive(Clone, Debug, Default)]
pub(crate) struct User {
    pub name: Name,
    pub weight: f32,
    pub counts: AppCounts,
    /// Kept under Capacity only, since no other scheduler's rule reads it.
    pub usage: PerPartition<Usage>,
    pub am_used: PerPartition<Resources>,
    /// At any stage.
    apps: u32,
    asking_apps: u32,
    ratio: PerPartition<f32>,
}

impl User {
    pub(crate) fn is_asking(&self) -> bool {
        self.asking_apps > 0
    }

    fn has_only_pending_apps(&self) -> bool {
        self.counts.pending > 0 && self.counts.active == 0
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Users {
    all: Slab<User>,
    slots: FxHashMap<Name, usize>,
    /// The sum of the users' shares of each partition.
    pub ratio: PerPartition<f32>,
    pub all_weight: f64,
    pub asking_weight: f64,
    pub asking_used: PerPartition<Resources>,
    asking: u32,
    only_pending: u32,
    /// Hadoop recounts the users with only pending apps just when it recomputes a user limit.
    only_pending_counted: u32,
    recount_is_due: bool,
}

impl Users {
    pub(crate) fn iter(&self) -> impl Iterator<Item = &User> {
        self.all.iter().map(|(_, user)| user)
    }

    /// Counts one more app of a user, and returns the user's slot.
    pub(crate) fn join(&mut self, name: &Name, weight: f32) -> usize {
        let slot = *self.slots.entry(name.clone()).or_insert_with(|| {
            self.all_weight += f64::from(weight);
            self.recount_is_due = true;
            self.all.insert(User { name: name.clone(), weight, ..User::default() })
        });
        self.all[slot].apps += 1;
        slot
    }

    pub(crate) fn leave(&mut self, slot: usize) {
        self.all[slot].apps -= 1;
        if self.all[slot].apps == 0 {
            let user = self.all.remove(slot);
            self.slots.remove(&user.name);
            self.all_weight -= f64::from(user.weight);
            self.recount_is_due = true;
        }
    }

    pub(crate) fn restage(&mut self, slot: usize, from: Stage, to: Stage) {
        let user = &mut self.all[slot];
        self.only_pending -= u32::from(user.has_only_pending_apps());
        user.counts.restage(from, to);
        self.only_pending += u32::from(user.has_only_pending_apps());
    }

    /// One of a user's apps starts or stops asking.
    pub(crate) fn set_asking(&mut self, slot: usize, starts: bool) {
        let user = &mut self.all[slot];
        let sign = if starts { 1 } else { -1 };
        user.asking_apps = user.asking_apps.saturating_add_signed(sign);
        if user.asking_apps != u32::from(starts) {
            return;
        }
        self.asking = self.asking.saturating_add_signed(sign);
        self.asking_weight += f64::from(sign) * f64::from(user.weight);
        for (partition, usage) in user.usage.iter() {
            self.asking_used[partition] += usage.held().times(sign.into());
        }
        self.recount_is_due = true;
    }

    #[inline]
    pub(crate) fn count(
        &mut self,
        slot: usize,
        column: UsageKind,
        partition: Partition,
        change: ResourceCount,
    ) {
        let user = &mut self.all[slot];
        *user.usage[partition].column(column) += change;
        if column != UsageKind::Pending && user.is_asking() {
            self.asking_used[partition] += change.amount;
        }
    }

    /// Follows a change in what a user holds. Hadoop adds up 32-bit differences, and so must this.
    #[inline]
    pub(crate) fn reweigh(&mut self, slot: usize, partition: Partition, scale: Scale<'_>) {
        let user = &mut self.all[slot];
        let ratio = share_of(user, partition, scale);
        self.ratio[partition] += ratio - std::mem::replace(&mut user.ratio[partition], ratio);
        self.recount_is_due = true;
        self.limit_was_used();
    }

    /// Starts the sums afresh, after a change of nodes or configuration.
    pub(crate) fn rebuild<'a>(
        &mut self,
        weight: impl Fn(&str) -> f32,
        scale: impl Fn(Partition) -> Scale<'a>,
    ) {
        (self.all_weight, self.asking_weight, self.ratio) = (0.0, 0.0, PerPartition::default());
        for (_, user) in &mut self.all {
            user.weight = weight(&user.name);
            self.all_weight += f64::from(user.weight);
            self.asking_weight += if user.is_asking() { f64::from(user.weight) } else { 0.0 };
            for partition in user.usage.partitions() {
                user.ratio[partition] = share_of(user, partition, scale(partition));
                self.ratio[partition] += user.ratio[partition];
            }
        }
        self.recount_is_due = true;
    }

    #[inline]
    pub(crate) fn limit_was_used(&mut self) {
        if std::mem::take(&mut self.recount_is_due) {
            self.only_pending_counted = self.only_pending;
        }
    }

    /// The users among whom the AM limit is shared.
    pub(crate) fn contending(&self) -> u32 {
        self.asking + self.only_pending_counted
    }
}

/// A partition that has lost its last node has no shares.
#[inline]
fn share_of(user: &User, partition: Partition, scale: Scale<'_>) -> f32 {
    let ratio = scale.calculator.ratio(&user.usage[partition].held(), scale.cluster);
    if ratio.is_finite() { ratio } else { 0.0 }
}

impl Index<usize> for Users {
    type Output = User;

    #[inline]
    fn index(&self, slot: usize) -> &User {
        &self.all[slot]
    }
}

impl IndexMut<usize> for Users {
    #[inline]
    fn index_mut(&mut self, slot: usize) -> &mut User {
        &mut self.all[slot]
    }
}
