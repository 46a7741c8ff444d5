//! Apps and their attempts, entering and leaving a leaf.

use rustc_hash::FxHashSet;

use super::app::{Attempt, FairStanding};
use super::asks::Asks;
use super::{App, Leaf};
use crate::capacity::activation::Gate;
use crate::usage::{Column, Tally};
use crate::view::Stage;
use crate::{AppId, AttemptId, ContainerId, Millis, Name};

#[derive(Clone, Debug)]
pub struct Start {
    pub attempt: AttemptId,
    pub started: Millis,
    pub arrival: u64,
    /// Its AM got its container before a restart of the server.
    pub has_master: bool,
    /// False while a limit on running apps holds it back.
    pub runnable: bool,
    /// Hosts that the AM must not be placed on.
    pub avoid: Vec<Name>,
}

impl Leaf {
    /// Takes in a new app, or one from another leaf with all that it holds.
    pub fn enter(&mut self, mut app: Box<App>, runnable: bool) {
        app.user_slot = self.users.join(&app.user, self.terms.spec.user_weight(&app.user));
        let (id, usage, has_attempt) = (app.id, std::mem::take(&mut app.usage), app.attempt.is_some());
        // Doubling would scatter a thousand small leaves over twice the memory.
        if self.apps.len() == self.apps.capacity() {
            self.apps.reserve_exact(1 + self.apps.len() / 8);
        }
        let slot = self.apps.insert(*app);
        self.slots.insert(id, slot);
        for (partition, usage) in usage.iter() {
            for (column, tally) in usage.columns() {
                self.count(slot, column, partition, tally);
            }
            self.settle_if_held(slot, partition, usage.allocated);
        }
        if has_attempt {
            self.join(slot, runnable);
            self.follow_asking(slot, true);
        }
    }

    /// Hands over an app with all that it holds.
    pub fn leave(&mut self, id: AppId) -> Option<Box<App>> {
        let slot = self.slots.remove(&id)?;
        let usage = self.apps[slot].usage.clone();
        self.restage(slot, Stage::Idle);
        for (partition, usage) in usage.iter() {
            for (column, tally) in usage.columns() {
                self.count(slot, column, partition, tally.negated());
            }
            self.settle_if_held(slot, partition, usage.allocated);
        }
        let mut app = self.apps.remove(slot);
        if std::mem::take(&mut app.is_asking) {
            self.users.set_asking(app.user_slot, false);
        }
        self.users.leave(app.user_slot);
        self.activate();
        Some(Box::new(App { usage, ..app }))
    }

    fn settle_if_held(&mut self, slot: usize, partition: crate::Partition, allocated: Tally) {
        if allocated.containers + self.apps[slot].reservations.len() as i64 > 0 {
            self.settle(slot, partition);
        }
    }

    pub fn start_attempt(&mut self, start: Start) {
        let Some(&slot) = self.slots.get(&start.attempt.app) else { return };
        let app = &mut self.apps[slot];
        let Start { attempt: id, started, arrival, .. } = start;
        app.attempt = Some(Attempt { id, started, arrival, containers_made: 0 });
        app.am_is_placed = app.am.asks.is_empty() || start.has_master;
        if start.has_master {
            return self.restage(slot, Stage::Active);
        }
        app.am.avoid.update(start.avoid, &[]);
        let am_asks = app.am.asks.clone();
        self.join(slot, start.runnable);
        self.record_asks(slot, am_asks);
    }

    /// Lets in an app that a limit on running apps was holding back.
    pub fn promote(&mut self, id: AppId) {
        if let Some(&slot) = self.slots.get(&id) {
            self.join(slot, true);
        }
    }

    fn join(&mut self, slot: usize, runnable: bool) {
        if !runnable {
            self.restage(slot, Stage::NonRunnable);
        } else if self.terms.spec.capacity().is_none() {
            self.restage(slot, Stage::Active);
        } else {
            self.restage(slot, Stage::Pending);
            if self.terms.cluster.total.any_positive() {
                self.activate();
            }
        }
    }

    /// Drops the attempt's asks and reservations, and frees the app's containers except `keep`.
    pub fn end_attempt(&mut self, id: AppId, keep: Vec<ContainerId>) {
        let Some(&slot) = self.slots.get(&id) else { return };
        let keep: FxHashSet<_> = keep.into_iter().collect();
        for (container, _) in self.apps[slot].containers_by_age() {
            if !keep.contains(&container.id) {
                self.free(container.id);
            }
        }
        while let Some((&node, _)) = self.apps[slot].reservations.first_key_value() {
            self.unreserve(slot, node);
        }
        for partition in self.apps[slot].usage.partitions() {
            let pending = self.apps[slot].usage[partition].pending;
            self.count(slot, Column::Pending, partition, pending.negated());
        }
        let app = &mut self.apps[slot];
        (app.attempt, app.asks, app.fair) = (None, Asks::default(), FairStanding::default());
        (app.blacklist, app.am.avoid) = Default::default();
        (app.is_gathering, app.gang_size) = (false, 0);
        app.asked_on.clear();
        self.restage(slot, Stage::Idle);
        self.activate();
    }

    pub fn set_priority(&mut self, id: AppId, priority: i32) {
        if let Some(&slot) = self.slots.get(&id) {
            self.apps[slot].priority = priority;
            self.reseat(slot);
        }
    }

    fn restage(&mut self, slot: usize, to: Stage) {
        let app = &mut self.apps[slot];
        let from = std::mem::replace(&mut app.stage, to);
        app.held_by = None;
        self.counts.restage(from, to);
        self.users.restage(app.user_slot, from, to);
        self.follow_am(slot);
        self.follow_asking(slot, false);
        self.reseat(slot);
    }

    /// Activates each pending app that the AM limits allow. One that does not fit blocks no other.
    pub(super) fn activate(&mut self) {
        let (mut gate, mut position) = (Gate::default(), 0);
        while let Some(slot) = self.pending.get(position) {
            let app = &self.apps[slot];
            match gate.check(self, app, &self.users[app.user_slot]) {
                Ok(()) => self.restage(slot, Stage::Active),
                Err(blocked) => {
                    self.apps[slot].held_by = Some(Box::new(blocked));
                    position += 1;
                }
            }
        }
    }
}
