//! The rest of the cluster as one application sees it.

use std::sync::Arc;

use heddle_policy::lifecycle::LifecycleSettings;
use heddle_policy::lifecycle::app::{AppContext, AppEffect, AppRecord, RmApp};
use heddle_policy::lifecycle::node::{AmLaunch, NodeRecord};
use heddle_policy::view::SchedulerView;
use heddle_policy::{AppId, Millis, Name};

use super::asks::AskMemory;
use crate::activity::ActivityReport;
use crate::context::{AppStatus, Charge, RmContext};
use crate::journal::Change;
use crate::messages::{AppCall, AppCommand, Cause, Command, Event, NodeCall};

pub(crate) struct AppActorContext {
    pub id: AppId,
    pub shared: Arc<RmContext>,
    pub status: Arc<AppStatus>,
    pub submission_memory: Charge,
    pub ask_memory: AskMemory,
    /// Its place in [`RmContext::node_updates`].
    nodes_read: u64,
    now: Millis,
    wall_offset: i64,
    /// What must follow the saving of the step in progress.
    launch: Option<AmLaunch>,
    has_left: bool,
}

impl AppActorContext {
    pub(crate) fn new(shared: Arc<RmContext>, id: AppId, user: &Name) -> Self {
        let status = Arc::new(AppStatus::new());
        let (nodes_read, now) = (shared.node_updates.end(), shared.clock.now());
        Self {
            id,
            status,
            submission_memory: shared.submission_memory.charge(user),
            ask_memory: AskMemory::new(shared.ask_memory.charge(user)),
            nodes_read,
            now,
            wall_offset: shared.clock.wall_offset(),
            shared,
            launch: None,
            has_left: false,
        }
    }

    pub(crate) fn read_clock(&mut self) {
        self.now = self.shared.clock.now();
    }

    pub(crate) fn follow_wall_clock(&mut self, app: &mut RmApp) {
        self.wall_offset = self.shared.clock.wall_offset();
        app.follow_wall_clock(self);
    }

    /// The actor gets the store's answer for all that has been saved so far.
    pub(crate) fn await_store(&self) {
        let (shared, id) = (self.shared.clone(), self.id);
        if let Some(journal) = &self.shared.journal {
            journal.sync(Box::new(move |outcome| shared.directory.tell_app(id, AppCall::Saved(outcome))));
        }
    }

    /// The application handles each event as of the time when its node sent it.
    pub(crate) fn read_events(&mut self, app: &mut RmApp) {
        for (at, event) in self.status.event_buffer.take() {
            self.now = at;
            app.handle_event(event, self);
        }
    }

    pub(crate) fn tell_allocator(&self, command: AppCommand) {
        self.shared.allocator.mailbox.send(Command::App(self.id, command));
    }

    /// It holds nothing any more.
    pub(crate) fn leave(&mut self) {
        self.status.mark_over();
        self.has_left = true;
        self.submission_memory.set(0);
        self.ask_memory.update(Some(0));
    }

    pub(crate) fn post(&mut self, app: &mut RmApp) {
        if let Some(saved) = app.take_unsaved(self) {
            self.shared.save(Change::App(Box::new(saved)));
        }
        let events = app.take_container_events();
        if !events.is_empty() {
            self.shared.save(Change::Containers(self.id, events));
        }
        if let Some(record) = app.take_change() {
            let record = Arc::new(record.clone());
            if let Some((queue, activity)) = self.shared.activity.as_ref().zip(app.take_activity()) {
                let containers = record.attempt().state.is_final().then(|| app.history(None));
                queue.put(ActivityReport { at: self.now, record: record.clone(), activity, containers });
            }
            self.post_record(record);
        }
        self.status.post_figures(app.deadline(self), app.runs());
        if let Some(am) = self.launch.take() {
            let (shared, node) = (self.shared.clone(), am.container.node.clone());
            self.shared.once_saved(move || shared.directory.tell_node(&node.id, NodeCall::Launch(am)));
        }
        if std::mem::take(&mut self.has_left) {
            self.shared.retire(self.id, app.runs());
        }
    }

    fn post_record(&self, record: Arc<AppRecord>) {
        let before = self.status.record.swap(Some(record.clone()));
        let summary = |record: &AppRecord| (record.state, record.queue.clone(), record.attempt().id);
        if before.as_deref().map(summary) == Some(summary(&record)) {
            return;
        }
        self.shared.app_counts.replace(before.as_deref(), &record);
        tracing::info!(
            attempt = %record.attempt().id, state = %record.state, queue = ?record.queue, user = ?record.user(),
            "application changed"
        );
        self.shared.announce(Event::App(record));
    }
}

impl AppContext for AppActorContext {
    fn now(&self) -> Millis {
        self.now
    }

    fn wall_offset(&self) -> i64 {
        self.wall_offset
    }

    fn has_store(&self) -> bool {
        self.shared.journal.is_some()
    }

    fn keeps_history(&self) -> bool {
        self.shared.activity.is_some()
    }

    fn settings(&self) -> &LifecycleSettings {
        &self.shared.settings
    }

    fn paused(&self) -> Millis {
        self.shared.pause_monitor.paused()
    }

    fn view(&self) -> Arc<SchedulerView> {
        self.shared.allocator.view.load_full()
    }

    fn updated_nodes(&mut self) -> Vec<Arc<NodeRecord>> {
        let (mut updates, _) = self.shared.node_updates.read_on(&mut self.nodes_read);
        // Only the latest state of each node.
        updates.reverse();
        updates.sort_by(|a, b| a.id.cmp(&b.id));
        updates.dedup_by(|a, b| a.id == b.id);
        updates
    }

    fn emit(&mut self, effect: AppEffect) {
        match effect {
            AppEffect::StartAttempt { attempt, avoid } => {
                self.tell_allocator(AppCommand::StartAttempt { attempt, avoid })
            }
            AppEffect::EndAttempt { attempt, keep } => {
                self.ask_memory.update(Some(0));
                self.tell_allocator(AppCommand::EndAttempt { attempt, keep })
            }
            AppEffect::Expires(at) => self.tell_allocator(AppCommand::Expires(at)),
            AppEffect::Leave => {
                self.tell_allocator(AppCommand::Remove);
                self.leave();
            }
            AppEffect::Free(container) => {
                self.tell_allocator(AppCommand::Free { containers: vec![container], cause: Cause::Released })
            }
            AppEffect::HandBack(container) => {
                self.shared.allocator.mailbox.send(Command::HandBack(vec![container]))
            }
            AppEffect::Launch(am) => self.launch = Some(am),
            AppEffect::ExpireUnlessLaunched(container) => {
                self.shared
                    .directory
                    .tell_node(&container.node.id, NodeCall::ExpireUnlessLaunched(container.id));
            }
            AppEffect::Preempted(container) => {
                if let Some(record) = &*self.status.record.load() {
                    self.shared.announce(Event::Preempted {
                        at: self.wall(),
                        container,
                        queue: record.queue.clone(),
                    });
                }
            }
        }
    }
}
