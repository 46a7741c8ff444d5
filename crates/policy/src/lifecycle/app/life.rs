//! One application, from admission to its end: its containers, and what clients do to it.

use std::mem;
use std::sync::Arc;

use super::container_events::ContainerEvents;
use super::holdings::{Held, Holdings};
use super::master::Master;
use super::recovery::Recovered;
use super::roll::PastStays;
use super::{
    AppChange, AppEffect, AppRecord, AppState, AppWorld, AttemptRecord, AttemptState, Checked, FinalStatus,
    Launch, News, Roll, Stay,
};
use crate::container::Container;
use crate::lifecycle::exit::{self, Exit};
use crate::lifecycle::node::{AmLaunch, Resized};
use crate::lifecycle::{CallError, NEVER, tail};
use crate::request::{Admitted, Ask};
use crate::{AttemptId, ContainerId, Millis, Name, Resources};

#[derive(Debug)]
pub struct App {
    pub(super) record: AppRecord,
    pub(super) holdings: Holdings,
    pub(super) master: Master,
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
    pub(super) launch: Arc<Launch>,
    pub(super) am_asks: Arc<[Ask]>,
    /// The containers that have ended.
    pub(super) roll: PastStays,
    /// When each failure that costs an attempt happened.
    pub(super) failures: Vec<Millis>,
    /// Where an AM has failed.
    pub(super) suspect_hosts: Vec<Name>,
    pub(super) recovered: Option<Box<Recovered>>,
    /// When it stops waiting for its first container.
    pub(super) patience_ends: Millis,
    /// On the steady clock.
    pub(super) submitted: Millis,
    /// The wall clock's offset that the end of its lifetime goes by.
    pub(super) wall_offset: i64,
}

impl App {
    /// Starts the first attempt of an application that the scheduler has taken.
    pub fn start(submission: &Checked, admitted: Admitted, world: &mut impl AppWorld) -> Self {
        let Checked { admission, details, launch } = submission;
        let record = AppRecord::new(admission.app, details.clone(), admitted);
        let mut app = Self::new(record, launch.clone(), admission.am_asks.as_slice().into(), world);
        app.declare_expiry(world);
        app.start_attempt(1, world);
        app.review_patience(world);
        app
    }

    pub(super) fn new(
        record: AppRecord,
        launch: Arc<Launch>,
        am_asks: Arc<[Ask]>,
        world: &impl AppWorld,
    ) -> Self {
        Self {
            submitted: record.details.submitted.saturating_add_signed(-world.wall_offset()),
            wall_offset: world.wall_offset(),
            saved_at: world.now(),
            proposed: None,
            events: ContainerEvents::new(world.has_store()),
            record,
            holdings: Holdings::default(),
            master: Master::default(),
            figures_changed: false,
            record_changed: true,
            is_unsaved: false,
            launch,
            am_asks,
            roll: PastStays::default(),
            failures: Vec::new(),
            suspect_hosts: Vec::new(),
            recovered: None,
            patience_ends: NEVER,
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

    /// Oldest first.
    pub fn containers(&self) -> Vec<Arc<Container>> {
        self.holdings.select(|_| true)
    }

    pub fn container(&self, id: ContainerId) -> Result<Arc<Container>, CallError> {
        self.holdings
            .get(id)
            .map(|held| held.container.clone())
            .ok_or_else(|| CallError::unknown_container(id))
    }

    /// Where its containers run and ran: all of them, or only one.
    pub fn roll(&self, only: Option<ContainerId>) -> Roll {
        let is_wanted = |id| only.is_none_or(|only| only == id);
        let ended = self.roll.of(self.record.id).filter(|&(id, ..)| is_wanted(id));
        let ended = ended.map(|(container, node, status)| Stay {
            container,
            node: node.clone(),
            is_am: self.is_master(container),
            exit_status: Some(status),
        });
        let running = self.holdings.select(|held| held.is_fetched() && is_wanted(held.container.id));
        let running = running.iter().map(|container| (&container.id, &container.node));
        let awaited = self.recovered.iter().flat_map(|recovered| &recovered.awaited);
        let unended = running.chain(awaited.filter(|(id, _)| is_wanted(**id))).map(|(&container, node)| {
            Stay { container, node: node.clone(), is_am: self.is_master(container), exit_status: None }
        });
        Roll { stays: ended.chain(unended).collect(), forgotten: self.roll.forgotten }
    }

    /// How many ended containers it remembers.
    pub fn stays(&self) -> usize {
        self.roll.count()
    }

    pub fn trim_roll(&mut self, kept: usize) {
        self.roll.trim(kept);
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
impl App {
    pub fn hear(&mut self, news: News, world: &mut impl AppWorld) {
        match news {
            News::Granted(container) => self.take_grant(container, world),
            News::Resized(resized) => self.take_resize(resized, world),
            News::Ended(container, exit) => self.take_exit(container, exit, world),
            News::Adopted(container) => self.adopt(container, world),
            News::Missed(node, exit) => self.take_missed_exit(node, exit, world),
        }
    }

    pub fn launched(&mut self, attempt: AttemptId, world: &mut impl AppWorld) {
        if self.live_state(attempt) == Ok(AttemptState::Allocated) {
            self.change_attempt().state = AttemptState::Launched;
            self.master.hear(world);
            self.record.launched.get_or_insert(world.wall());
        }
    }

    /// The attempt ends as if its AM had exited with `status`.
    pub fn launch_failed(&mut self, attempt: AttemptId, why: &str, status: i32, world: &mut impl AppWorld) {
        if matches!(self.live_state(attempt), Ok(AttemptState::Allocated | AttemptState::Launched)) {
            self.fail(&format!("Error launching {attempt}: {why}"), status, world);
        }
    }

    fn take_grant(&mut self, container: Arc<Container>, world: &mut impl AppWorld) {
        if self.live_state(container.id.attempt).is_err() {
            return world.emit(AppEffect::HandBack(container));
        }
        if container.is_am {
            self.patience_ends = NEVER;
            let attempt = self.change_attempt();
            (attempt.state, attempt.am_container) = (AttemptState::Allocated, Some(container.clone()));
            let (user, launch) = (self.record.user().clone(), self.launch.clone());
            world.emit(AppEffect::Launch(AmLaunch { container: container.clone(), user, launch }));
        }
        self.meter(container.size, container.granted_at);
        self.holdings.add(container, world.now());
    }

    fn take_resize(&mut self, resized: Resized, world: &mut impl AppWorld) {
        if let Some(earlier) = self.holdings.replace(&resized.container) {
            self.meter(resized.container.size - earlier.size, world.now());
            self.master.resized.push(resized);
        }
    }

    fn take_exit(&mut self, container: Arc<Container>, exit: Exit, world: &mut impl AppWorld) {
        // The news of a preempted AM may overtake that of its tasks, which still count.
        if exit.status == exit::PREEMPTED {
            self.record.preempted.count(&container, world.now());
            self.record_changed = true;
            world.emit(AppEffect::Preempted(container.clone()));
        }
        // A second node may claim a container after a restart, and is told to stop it.
        let is_its_node = |held: &Held| held.container.node.generation == container.node.generation;
        let Some(held) = self.holdings.remove_if(container.id, is_its_node) else { return };
        self.meter(Resources::NONE - held.container.size, world.now());
        if held.is_fetched() {
            self.roll.note(container.id, &container.node, exit.status);
        }
        if container.is_am {
            self.take_master_exit(&exit, world);
        } else if held.is_fetched() {
            self.master.completed.push(exit);
        } else {
            world.emit(AppEffect::HandBack(container));
        }
    }

    pub(super) fn take_master_exit(&mut self, exit: &Exit, world: &mut impl AppWorld) {
        let attempt = self.change_attempt();
        attempt.exit_status = Some(exit.status);
        if attempt.state == AttemptState::Finishing {
            return self.leave(AttemptState::Finished, world);
        }
        let why = format!(
            "AM Container for {} exited with exitCode: {}\nFailing this attempt. Diagnostics: {}",
            attempt.id,
            exit.status,
            exit.diagnostics.as_deref().unwrap_or("none")
        );
        self.fail(&why, exit.status, world);
    }

    pub(super) fn meter(&mut self, change: Resources, when: Millis) {
        self.record.meter.change(change, when);
        self.figures_changed = true;
    }
}

impl App {
    /// An application that has ended stays as it is.
    pub fn kill(&mut self, why: &str, world: &mut impl AppWorld) {
        if !self.record.state.is_final() {
            let why: Name = tail(why, world.settings().diagnostics_limit).into();
            self.change_attempt().diagnostics = why.clone();
            self.conclude(AppState::Killed, FinalStatus::Killed, why, world);
            self.leave(AttemptState::Killed, world);
        }
    }

    /// [`Self::kill`], which also gives up waiting for the AM of a finished application to exit.
    pub fn abandon(&mut self, why: &str, world: &mut impl AppWorld) {
        self.kill(why, world);
        if self.record.attempt().state == AttemptState::Finishing {
            self.leave(AttemptState::Finished, world);
        }
    }
}
