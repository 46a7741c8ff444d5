//! An application across a restart of the server. Its containers come back from the nodes' reports.

use std::mem;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::{App, AppEffect, AppRecord, AppWorld, AttemptState, Launch, Meter};
use crate::container::{Container, NodeInfo};
use crate::lifecycle::exit::{self, Exit};
use crate::request::{Admission, Ask, Readmission};
use crate::{ContainerId, Millis, Name};

const MAX_EARLY_RELEASES: usize = 100_000;

/// What cannot be rebuilt.
#[derive(Clone, Debug)]
pub struct SavedApp {
    pub record: AppRecord,
    /// Both are empty once it has ended.
    pub launch: Arc<Launch>,
    pub am_asks: Arc<[Ask]>,
    pub failures: Vec<Millis>,
    pub suspect_hosts: Vec<Name>,
    /// The record's meter counts up to here.
    pub saved_at: Millis,
}

#[derive(Debug)]
pub(super) struct Recovered {
    epoch: u32,
    metered_until: Millis,
    /// Containers that the AM gave up before their nodes were back.
    released: FxHashSet<ContainerId>,
}

impl SavedApp {
    /// Whether its last attempt has yet to end.
    pub fn is_live(&self) -> bool {
        !self.record.attempt().state.is_final()
    }

    /// The container of its AM, if that should be running.
    pub fn master(&self) -> Option<&Arc<Container>> {
        self.record.attempt().am_container.as_ref().filter(|_| self.is_live())
    }

    /// `arrival` is its attempt's rank among all that are live.
    pub fn readmission(&self, arrival: u64) -> Readmission {
        let (record, attempt) = (&self.record, self.record.attempt());
        let admission = Admission {
            app: record.id,
            owner: record.details.owner.clone(),
            name: record.details.name.clone(),
            queue: record.queue.clone(),
            priority: Some(record.priority),
            lifetime: None,
            am_asks: self.am_asks.to_vec(),
            label: record.details.label.clone(),
        };
        let (avoid, has_master) = (attempt.avoided.clone(), self.master().is_some());
        Readmission { admission, attempt: attempt.id, started: attempt.started, arrival, avoid, has_master }
    }
}

impl App {
    /// Its AM has the whole expiry, from now, to register again.
    pub fn recover(saved: SavedApp, epoch: u32, world: &impl AppWorld) -> Self {
        let SavedApp { mut record, launch, am_asks, failures, suspect_hosts, saved_at } = saved;
        record.meter = Meter::stopped(record.meter.millis(saved_at), saved_at);
        let mut app = Self::new(record, launch, am_asks);
        (app.failures, app.suspect_hosts) = (failures, suspect_hosts);
        for attempt in app.record.attempts.iter().filter(|attempt| attempt.state.is_final()) {
            if let Some(master) = &attempt.am_container {
                app.roll.note(master.id, &master.node, attempt.exit_status.unwrap_or(exit::KILLED_AFTER_APP));
            }
        }
        if !app.record.attempt().state.is_final() {
            let released = FxHashSet::default();
            app.recovered = Some(Box::new(Recovered { epoch, metered_until: saved_at, released }));
        }
        // Its node will say whether it was launched. If the node stays away too, it expires.
        if app.record.attempt().state == AttemptState::Allocated {
            app.change_attempt().state = AttemptState::Launched;
        }
        app.master.hear(world);
        app.review_patience(world);
        app
    }

    /// What to store, if that has changed since the last call.
    pub fn take_unsaved(&mut self, now: Millis) -> Option<SavedApp> {
        mem::take(&mut self.is_unsaved).then(|| SavedApp {
            record: self.record.clone(),
            launch: self.launch.clone(),
            am_asks: self.am_asks.clone(),
            failures: self.failures.clone(),
            suspect_hosts: self.suspect_hosts.clone(),
            saved_at: now,
        })
    }

    pub(super) fn note_early_releases(&mut self, releases: &[ContainerId]) {
        let Some(recovered) = &mut self.recovered else { return };
        let early =
            releases.iter().filter(|&&id| id.epoch() < recovered.epoch && self.holdings.get(id).is_none());
        let room = MAX_EARLY_RELEASES.saturating_sub(recovered.released.len());
        recovered.released.extend(early.take(room));
    }

    /// Whether a container of an earlier epoch is the concern of the current attempt.
    fn claims(&self, id: ContainerId) -> bool {
        let is_kept = self.record.details.keep_containers && !self.is_master(id);
        self.recovered.is_some()
            && self.holdings.get(id).is_none()
            && (id.attempt == self.record.attempt().id || is_kept)
    }

    pub(super) fn is_master(&self, id: ContainerId) -> bool {
        let master = self.record.find_attempt(id.attempt).and_then(|attempt| attempt.am_container.as_ref());
        master.is_some_and(|master| master.id == id)
    }

    pub(super) fn adopt(&mut self, container: Arc<Container>, world: &mut impl AppWorld) {
        let id = container.id;
        if self.holdings.get(id).is_some() {
            return;
        }
        let is_claimed = self.claims(id);
        let Some(recovered) = self.recovered.as_mut().filter(|_| is_claimed) else {
            return world.emit(AppEffect::Free(id));
        };
        let since = container.granted_at.max(recovered.metered_until);
        if recovered.released.remove(&id) {
            world.emit(AppEffect::Free(id));
        }
        self.meter(container.size, since);
        self.holdings.adopt(container);
    }

    pub(super) fn take_missed_exit(&mut self, node: Arc<NodeInfo>, exit: Exit, world: &mut impl AppWorld) {
        if !self.claims(exit.container) {
            return;
        }
        self.roll.note(exit.container, &node, exit.status);
        if self.is_master(exit.container) {
            self.take_master_exit(&exit, world);
        } else {
            self.master.completed.push(exit);
        }
    }
}
