//! An application across a restart of the server. Its containers come back from the nodes' reports.

use std::mem;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::activity::Adoption;
use super::submission::bytes_of;
use super::{AppContext, AppEffect, AppRecord, AttemptState, Launch, Meter, RmApp, SavedTasks};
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
    /// They are stored apart, as events, and filled in only by reading the store.
    pub tasks: SavedTasks,
}

#[derive(Debug)]
pub(super) struct Recovered {
    epoch: u32,
    metered_until: Millis,
    /// Containers that the AM gave up before their nodes were back.
    released: FxHashSet<ContainerId>,
    /// Tasks that the AM believes to be running, and of which their nodes have said nothing yet.
    pub awaited: FxHashMap<ContainerId, Arc<NodeInfo>>,
    /// Tasks whose end was on record.
    ended: FxHashSet<ContainerId>,
}

/// Whether a task is the concern of the application's live attempt.
fn is_current(record: &AppRecord, task: ContainerId) -> bool {
    !record.attempt().state.is_final()
        && (task.attempt == record.attempt().id || record.details.keep_containers)
}

impl SavedApp {
    /// Whether its last attempt has yet to end.
    pub fn is_live(&self) -> bool {
        !self.record.attempt().state.is_final()
    }

    pub fn bytes(&self) -> usize {
        bytes_of(&self.record.details, &self.launch, &self.am_asks)
    }

    /// The container of its AM, if that should be running.
    pub fn am_container(&self) -> Option<&Arc<Container>> {
        self.record.attempt().am_container.as_ref().filter(|_| self.is_live())
    }

    /// The tasks that should be running, each with its node.
    pub fn running_tasks(&self) -> impl Iterator<Item = (ContainerId, &Arc<NodeInfo>)> {
        let running = self.tasks.running.iter().map(|(&id, node)| (id, node));
        running.filter(|&(id, _)| is_current(&self.record, id))
    }

    /// `arrival` is its attempt's rank among all that are live.
    pub fn readmission(&self, arrival: u64) -> Readmission {
        let (record, attempt) = (&self.record, self.record.attempt());
        let admission = Admission {
            app: record.id,
            owner: record.details.owner.clone(),
            tagged_user: None,
            name: record.details.name.clone(),
            queue: record.queue.clone(),
            priority: Some(record.priority),
            lifetime: None,
            am_asks: self.am_asks.to_vec(),
            label: record.details.label.clone(),
            is_command: record.details.is_command(),
        };
        let (avoid, has_am) = (attempt.avoided.clone(), self.am_container().is_some());
        Readmission { admission, attempt: attempt.id, started: attempt.started, arrival, avoid, has_am }
    }
}

impl RmApp {
    /// Its AM has the whole expiry, from now, to register again.
    pub fn recover(saved: SavedApp, epoch: u32, context: &impl AppContext) -> Self {
        let SavedApp { mut record, launch, am_asks, failures, suspect_hosts, saved_at, tasks } = saved;
        let metered_until = saved_at.saturating_add_signed(-context.wall_offset()).min(context.now());
        record.meter = Meter::stopped(record.meter.millis(saved_at), metered_until);
        let mut app = Self::new(record, launch, am_asks, context);
        (app.failures, app.suspect_hosts) = (failures, suspect_hosts);
        for attempt in app.record.attempts.iter().filter(|attempt| attempt.state.is_final()) {
            if let Some(am) = &attempt.am_container {
                app.history.note(am.id, &am.node, attempt.exit_status.unwrap_or(exit::KILLED_AFTER_APP));
            }
        }
        if !app.record.attempt().state.is_final() {
            let (released, awaited, ended) = Default::default();
            app.recovered = Some(Box::new(Recovered { epoch, metered_until, released, awaited, ended }));
        }
        app.activity.iter_mut().for_each(|activity| activity.note_restart(context.now()));
        app.recover_tasks(tasks);
        // Its node will say whether it was launched. If the node stays away too, it expires.
        if app.record.attempt().state == AttemptState::Allocated {
            app.change_attempt().state = AttemptState::Launched;
        }
        app.session.note_contact(context);
        app.update_wait_deadline(context);
        app
    }

    fn recover_tasks(&mut self, tasks: SavedTasks) {
        let SavedTasks { running, ended, confirmed, forgotten, .. } = tasks;
        self.history.forgotten += forgotten;
        for (at, (container, node, status)) in ended.into_iter().enumerate() {
            self.history.note(container, &node, status);
            let Some(recovered) = &mut self.recovered else { continue };
            // The reply that told of it may have been lost with the server.
            if recovered.ended.insert(container) && at >= confirmed && is_current(&self.record, container) {
                self.session.completed.push(Exit { container, status, diagnostics: None });
            }
        }
        for (id, node) in running {
            match self.recovered.as_mut().filter(|_| is_current(&self.record, id)) {
                Some(recovered) => drop(recovered.awaited.insert(id, node)),
                None => self.history.note(id, &node, exit::KILLED_AFTER_APP),
            }
        }
    }

    pub(super) fn saved(&self, context: &impl AppContext) -> SavedApp {
        let meter = Meter::stopped(self.record.meter.millis(context.now()), context.wall());
        SavedApp {
            record: AppRecord { meter, ..self.record.clone() },
            launch: self.launch.clone(),
            am_asks: self.am_asks.clone(),
            failures: self.failures.clone(),
            suspect_hosts: self.suspect_hosts.clone(),
            saved_at: context.wall(),
            tasks: SavedTasks::default(),
        }
    }

    pub(super) fn note_early_releases(&mut self, releases: &[ContainerId]) {
        let Some(recovered) = &mut self.recovered else { return };
        let early =
            releases.iter().filter(|&&id| id.epoch() < recovered.epoch && self.live.get(id).is_none());
        let room = MAX_EARLY_RELEASES.saturating_sub(recovered.released.len());
        recovered.released.extend(early.take(room));
    }

    /// Whether a container of an earlier epoch is the concern of the current attempt.
    fn claims(&self, id: ContainerId) -> bool {
        let is_earlier_master = self.is_am(id) && id.attempt != self.record.attempt().id;
        self.recovered.as_ref().is_some_and(|recovered| !recovered.ended.contains(&id))
            && self.live.get(id).is_none()
            && is_current(&self.record, id)
            && !is_earlier_master
    }

    /// A task that was handed out by an earlier release is not on record yet.
    fn stop_awaiting(&mut self, id: ContainerId, node: &Arc<NodeInfo>) {
        let awaited = self.recovered.as_mut().and_then(|recovered| recovered.awaited.remove(&id));
        if awaited.is_none() && !self.is_am(id) {
            self.events.fetched([(id, node)]);
        }
    }

    /// The tasks that are still awaited end with their attempt.
    pub(super) fn give_up_awaited(&mut self) {
        let awaited = self.recovered.as_mut().map(|recovered| mem::take(&mut recovered.awaited));
        for (id, node) in awaited.into_iter().flatten() {
            self.history.note(id, &node, exit::KILLED_AFTER_APP);
            self.events.ended([(id, exit::KILLED_AFTER_APP)]);
        }
    }

    pub(super) fn is_am(&self, id: ContainerId) -> bool {
        let am = self.record.find_attempt(id.attempt).and_then(|attempt| attempt.am_container.as_ref());
        am.is_some_and(|am| am.id == id)
    }

    pub(super) fn adopt(&mut self, container: Arc<Container>, context: &mut impl AppContext) {
        let id = container.id;
        if self.live.get(id).is_some() {
            return;
        }
        let is_claimed = self.claims(id);
        let Some(recovered) = self.recovered.as_mut().filter(|_| is_claimed) else {
            return context.emit(AppEffect::Free(id));
        };
        let since = container.granted_at.max(recovered.metered_until);
        if recovered.released.remove(&id) {
            context.emit(AppEffect::Free(id));
        }
        self.stop_awaiting(id, &container.node);
        self.meter(container.size, since);
        if let Some(activity) = &mut self.activity {
            activity.note_grant(&container, context.now());
            activity.adoptions.push(Adoption {
                size: container.size,
                granted_at: container.granted_at,
                metered_from: since,
            });
        }
        self.live.adopt(container);
    }

    pub(super) fn take_missed_exit(
        &mut self,
        node: Arc<NodeInfo>,
        exit: Exit,
        context: &mut impl AppContext,
    ) {
        if !self.claims(exit.container) {
            return;
        }
        self.stop_awaiting(exit.container, &node);
        self.history.note(exit.container, &node, exit.status);
        if self.is_am(exit.container) {
            self.take_am_exit(&exit, context);
        } else {
            self.session.completed.push(exit);
        }
    }
}
