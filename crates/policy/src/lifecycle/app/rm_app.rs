//! One application, from admission to its end: its containers, and what clients do to it.

use std::mem;
use std::sync::Arc;

use super::activity::Activity;
use super::am_calls::AmSession;
use super::container_events::ContainerEvents;
use super::history::EndedContainers;
use super::live::{LiveContainer, LiveContainers};
use super::recovery::Recovered;
use super::{
    AppChange, AppContext, AppEffect, AppRecord, AppState, AttemptRecord, AttemptState, CheckedSubmission,
    ContainerHistory, ContainerRun, FinalStatus, Launch, RmContainerEvent,
};
use crate::container::Container;
use crate::lifecycle::exit::{self, Exit};
use crate::lifecycle::node::{AmLaunch, Resized};
use crate::lifecycle::{CallError, NEVER, tail};
use crate::request::{Admitted, Ask};
use crate::{AttemptId, ContainerId, Millis, Name, Resources};

#[derive(Debug)]
pub struct RmApp {
    pub(super) record: AppRecord,
    pub(super) live: LiveContainers,
    pub(super) session: AmSession,
    /// Progress or resource-seconds have moved since the record was last handed out.
    pub(super) figures_changed: bool,
    pub(super) record_changed: bool,
    /// Something has changed that a restart must not lose.
    pub(super) is_unsaved: bool,
    /// When it was last stored.
    pub(super) saved_at: Millis,
    /// A change that is on its way to the store.
    pub(super) proposed: Option<Box<AppChange>>,
    pub(super) events: ContainerEvents,
    /// `None` unless the server keeps a history.
    pub(super) activity: Option<Activity>,
    pub(super) launch: Arc<Launch>,
    pub(super) am_asks: Arc<[Ask]>,
    /// The containers that have ended.
    pub(super) history: EndedContainers,
    /// When each failure that costs an attempt happened.
    pub(super) failures: Vec<Millis>,
    /// Where an AM has failed.
    pub(super) suspect_hosts: Vec<Name>,
    pub(super) recovered: Option<Box<Recovered>>,
    /// When it stops waiting for its first container.
    pub(super) wait_deadline: Millis,
    /// On the steady clock.
    pub(super) submitted: Millis,
    /// The wall clock's offset that the end of its lifetime goes by.
    pub(super) wall_offset: i64,
}

impl RmApp {
    /// Starts the first attempt of an application that the scheduler has taken.
    pub fn start(submission: &CheckedSubmission, admitted: Admitted, context: &mut impl AppContext) -> Self {
        let CheckedSubmission { admission, details, launch } = submission;
        let record = AppRecord::new(admission.app, details.clone(), admitted);
        let mut app = Self::new(record, launch.clone(), admission.am_asks.as_slice().into(), context);
        app.declare_expiry(context);
        app.start_attempt(1, context);
        app.update_wait_deadline(context);
        app
    }

    pub(super) fn new(
        record: AppRecord,
        launch: Arc<Launch>,
        am_asks: Arc<[Ask]>,
        context: &impl AppContext,
    ) -> Self {
        Self {
            submitted: record.details.submitted.saturating_add_signed(-context.wall_offset()),
            wall_offset: context.wall_offset(),
            saved_at: context.now(),
            proposed: None,
            events: ContainerEvents::new(context.has_store()),
            activity: context.keeps_history().then(Activity::default),
            record,
            live: LiveContainers::default(),
            session: AmSession::default(),
            figures_changed: false,
            record_changed: true,
            is_unsaved: false,
            launch,
            am_asks,
            history: EndedContainers::default(),
            failures: Vec::new(),
            suspect_hosts: Vec::new(),
            recovered: None,
            wait_deadline: NEVER,
        }
    }

    pub fn record(&self) -> &AppRecord {
        &self.record
    }

    /// The record, if readers must see it now. Running figures wait for a [tick](Self::tick).
    pub fn take_change(&mut self) -> Option<&AppRecord> {
        let changed = mem::take(&mut self.record_changed);
        self.figures_changed &= !changed;
        changed.then_some(&self.record)
    }

    pub fn take_activity(&mut self) -> Option<Activity> {
        self.activity.as_mut().map(mem::take)
    }

    /// Oldest first.
    pub fn containers(&self) -> Vec<Arc<Container>> {
        self.live.select(|_| true)
    }

    pub fn container(&self, id: ContainerId) -> Result<Arc<Container>, CallError> {
        self.live.get(id).map(|held| held.container.clone()).ok_or_else(|| CallError::unknown_container(id))
    }

    /// Where its containers run and ran: all of them, or only one.
    pub fn history(&self, only: Option<ContainerId>) -> ContainerHistory {
        let is_wanted = |id| only.is_none_or(|only| only == id);
        let ended = self.history.of(self.record.id).filter(|&(id, ..)| is_wanted(id));
        let ended = ended.map(|(container, node, status)| ContainerRun {
            container,
            node: node.clone(),
            is_am: self.is_am(container),
            exit_status: Some(status),
        });
        let running = self.live.select(|held| held.is_fetched() && is_wanted(held.container.id));
        let running = running.iter().map(|container| (&container.id, &container.node));
        let awaited = self.recovered.iter().flat_map(|recovered| &recovered.awaited);
        let unended = running.chain(awaited.filter(|(id, _)| is_wanted(**id))).map(|(&container, node)| {
            ContainerRun { container, node: node.clone(), is_am: self.is_am(container), exit_status: None }
        });
        ContainerHistory { runs: ended.chain(unended).collect(), forgotten: self.history.forgotten }
    }

    /// How many ended containers it remembers.
    pub fn runs(&self) -> usize {
        self.history.count()
    }

    pub fn trim_history(&mut self, kept: usize) {
        self.history.trim(kept);
        if self.record.attempt().state.is_final() {
            self.checkpoint_if_due();
            self.events.confirm();
        }
    }

    /// The state of `attempt`, if it is the current one and has not ended.
    pub(super) fn live_state(&self, attempt: AttemptId) -> Result<AttemptState, CallError> {
        let current = self.record.attempt();
        let is_live = current.id == attempt && !current.state.is_final();
        is_live.then_some(current.state).ok_or_else(|| CallError::unknown_attempt(attempt))
    }

    /// For a change that readers must see, and a restart must keep.
    pub(super) fn change_record(&mut self) -> &mut AppRecord {
        (self.record_changed, self.is_unsaved) = (true, true);
        &mut self.record
    }

    pub(super) fn change_attempt(&mut self) -> &mut AttemptRecord {
        let latest = self.record.attempts.len() - 1;
        Arc::make_mut(&mut self.change_record().attempts[latest])
    }
}

/// What nodes and launchers say.
impl RmApp {
    pub fn handle_event(&mut self, event: RmContainerEvent, context: &mut impl AppContext) {
        match event {
            RmContainerEvent::Granted(container) => self.take_grant(container, context),
            RmContainerEvent::Resized(resized) => self.take_resize(resized, context),
            RmContainerEvent::Ended(container, exit) => self.take_exit(container, exit, context),
            RmContainerEvent::Adopted(container) => self.adopt(container, context),
            RmContainerEvent::Missed(node, exit) => self.take_missed_exit(node, exit, context),
        }
    }

    pub fn launched(&mut self, attempt: AttemptId, context: &mut impl AppContext) {
        if self.live_state(attempt) == Ok(AttemptState::Allocated) {
            self.change_attempt().state = AttemptState::Launched;
            self.session.note_contact(context);
            self.record.launched.get_or_insert(context.wall());
        }
    }

    /// The attempt ends as if its AM had exited with `status`.
    pub fn launch_failed(
        &mut self,
        attempt: AttemptId,
        why: &str,
        status: i32,
        context: &mut impl AppContext,
    ) {
        if matches!(self.live_state(attempt), Ok(AttemptState::Allocated | AttemptState::Launched)) {
            self.fail(&format!("Error launching {attempt}: {why}"), status, context);
        }
    }

    fn take_grant(&mut self, container: Arc<Container>, context: &mut impl AppContext) {
        if self.live_state(container.id.attempt).is_err() {
            return context.emit(AppEffect::HandBack(container));
        }
        if container.is_am {
            self.wait_deadline = NEVER;
            let attempt = self.change_attempt();
            (attempt.state, attempt.am_container) = (AttemptState::Allocated, Some(container.clone()));
            let (user, launch) = (self.record.user().clone(), self.launch.clone());
            context.emit(AppEffect::Launch(AmLaunch { container: container.clone(), user, launch }));
        }
        self.meter(container.size, container.granted_at);
        if let Some(activity) = &mut self.activity {
            activity.note_grant(&container, container.granted_at);
            activity.grants += 1;
        }
        self.live.add(container, context.now());
    }

    fn take_resize(&mut self, resized: Resized, context: &mut impl AppContext) {
        if let Some(earlier) = self.live.replace(&resized.container) {
            self.meter(resized.container.size - earlier.size, context.now());
            self.session.resized.push(resized);
        }
    }

    fn take_exit(&mut self, container: Arc<Container>, exit: Exit, context: &mut impl AppContext) {
        // The end of a preempted AM may be reported before those of its tasks, which still count.
        if exit.status == exit::PREEMPTED {
            self.record.preempted.count(&container, context.now());
            self.record_changed = true;
            context.emit(AppEffect::Preempted(container.clone()));
        }
        // A second node may claim a container after a restart, and is told to stop it.
        let is_its_node = |held: &LiveContainer| held.container.node.generation == container.node.generation;
        let Some(held) = self.live.remove_if(container.id, is_its_node) else { return };
        self.meter_end(&held.container, exit.status == exit::PREEMPTED, context.now());
        if held.is_fetched() {
            self.history.note(container.id, &container.node, exit.status);
        }
        if container.is_am {
            self.take_am_exit(&exit, context);
        } else if held.is_fetched() {
            self.session.completed.push(exit);
        } else {
            context.emit(AppEffect::HandBack(container));
        }
    }

    pub(super) fn take_am_exit(&mut self, exit: &Exit, context: &mut impl AppContext) {
        let attempt = self.change_attempt();
        attempt.exit_status = Some(exit.status);
        if attempt.state == AttemptState::Finishing {
            return self.leave(AttemptState::Finished, context);
        }
        let why = format!(
            "AM Container for {} exited with exitCode: {}\nFailing this attempt. Diagnostics: {}",
            attempt.id,
            exit.status,
            exit.diagnostics.as_deref().unwrap_or("none")
        );
        self.fail(&why, exit.status, context);
    }

    pub(super) fn meter_end(&mut self, container: &Container, was_preempted: bool, now: Millis) {
        self.meter(Resources::NONE - container.size, now);
        if let Some(activity) = &mut self.activity {
            activity.note_end(container, was_preempted, now);
        }
    }

    pub(super) fn meter(&mut self, change: Resources, when: Millis) {
        self.record.meter.change(change, when);
        self.figures_changed = true;
    }
}

impl RmApp {
    /// An application that has ended stays as it is.
    pub fn kill(&mut self, why: &str, context: &mut impl AppContext) {
        if !self.record.state.is_final() {
            let why: Name = tail(why, context.settings().diagnostics_limit).into();
            self.change_attempt().diagnostics = why.clone();
            self.conclude(AppState::Killed, FinalStatus::Killed, why, context);
            self.leave(AttemptState::Killed, context);
        }
    }

    /// [`Self::kill`], which also gives up waiting for the AM of a finished application to exit.
    pub fn abandon(&mut self, why: &str, context: &mut impl AppContext) {
        self.kill(why, context);
        if self.record.attempt().state == AttemptState::Finishing {
            self.leave(AttemptState::Finished, context);
        }
    }
}
