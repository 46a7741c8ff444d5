//! An app's commands, from admission to removal.

use std::sync::Arc;

use heddle_policy::acl::Identity;
use heddle_policy::container::Container;
use heddle_policy::leaf_calls::AttemptStart;
use heddle_policy::request::{Admission, Admitted, Refusal, SchedulerRequest};
use heddle_policy::{AppId, AttemptId, ContainerId, Name};

use super::state::AllocatorState;
use crate::event_stream::SchedulerEvent;
use crate::messages::{Allocated, AppCommand, Cause, ToApp};
use crate::queue;

impl AllocatorState {
    pub(crate) async fn on_app(&mut self, app: AppId, command: AppCommand) {
        self.recompute().await;
        match command {
            AppCommand::Admit { admission, inbox } => {
                let admitted = self.admit(&admission).await;
                if admitted.is_ok() {
                    self.apps.insert(app, inbox.clone());
                }
                inbox.send(ToApp::Admitted(admitted));
            }
            AppCommand::Readmit { readmission, inbox } => {
                let queue = self.readmit(*readmission).await;
                if queue.is_ok() {
                    self.apps.insert(app, inbox.clone());
                }
                inbox.send(ToApp::Readmitted(queue));
            }
            AppCommand::StartAttempt { attempt, avoid } => self.start_attempt(attempt, avoid).await,
            AppCommand::Allocate { attempt, scheduler_request } => {
                let allocated = self.allocate(attempt, scheduler_request).await;
                self.tell_app(app, ToApp::Allocated(allocated));
            }
            AppCommand::Free { containers, cause } => {
                for container in containers {
                    self.free(container).await;
                }
                self.announce_freed(&cause);
            }
            AppCommand::EndAttempt { attempt, keep } => {
                if self.scheduler.app_table.get(app).is_some_and(|entry| entry.attempt == Some(attempt)) {
                    self.end_attempt(app, keep).await;
                }
            }
            AppCommand::Remove => self.remove(app).await,
            AppCommand::Move { queue, by, dry_run } => {
                let moved = self.relocate(app, &queue, &by, dry_run).await;
                self.tell_app(app, ToApp::Moved(moved));
            }
            AppCommand::Expires(at) => {
                self.scheduler.app_table.set_expiry(app, at);
                self.gangs.review_soon();
            }
            AppCommand::Reprioritise { priority, by, dry_run } => {
                let outcome = self.scheduler.check_priority(app, priority, &by);
                if let (&Ok(priority), Some(leaf), false) = (&outcome, self.scheduler.leaf_of(app), dry_run) {
                    self.change(leaf, queue::SetPriority { app, priority }).await;
                }
                self.tell_app(app, ToApp::Reprioritised(outcome));
            }
        }
    }

    async fn admit(&mut self, admission: &Admission) -> Result<Admitted, Refusal> {
        let (leaf, app, admitted) = self.scheduler.admit(admission, self.now)?;
        self.recompute().await;
        self.change(leaf, queue::Enter { app, runnable: false }).await;
        let queue = &admitted.queue;
        self.event_streams.note(self.now, || SchedulerEvent::App {
            admission: admission.clone().into(),
            queue: queue.clone(),
        });
        Ok(admitted)
    }

    async fn start_attempt(&mut self, attempt: AttemptId, avoid: Vec<Name>) {
        let Some(entry) = self.scheduler.app_table.get(attempt.app).filter(|entry| entry.attempt.is_none())
        else {
            return;
        };
        let leaf = entry.leaf;
        let runnable = self.scheduler.app_table.set_attempt(
            &mut self.scheduler.tree,
            attempt.app,
            Some(attempt),
            self.now,
        );
        self.attempts_started += 1;
        let (started, arrival) = (self.now, self.attempts_started);
        let start = AttemptStart { attempt, started, arrival, has_am: false, runnable, avoid };
        self.change(leaf, queue::StartAttempt { start }).await;
        self.place_waiting(leaf).await;
    }

    async fn allocate(
        &mut self,
        attempt: AttemptId,
        scheduler_request: SchedulerRequest,
    ) -> Result<Allocated, Refusal> {
        let leaf = self.scheduler.leaf_of(attempt.app).ok_or_else(|| Refusal::unknown_attempt(attempt))?;
        let (is_poll, has_asks) =
            (scheduler_request == SchedulerRequest::default(), !scheduler_request.asks.is_empty());
        let (gang, streamed) =
            (scheduler_request.gang, self.event_streams.are_open().then(|| scheduler_request.asks.clone()));
        let call = queue::Allocate { attempt, scheduler_request };
        let outcome = if is_poll { self.call(leaf, call).await } else { self.change(leaf, call).await }?;
        self.announce_freed(&Cause::Released);
        if let Some(asks) = streamed {
            let gang = outcome.gang_members.map(|gang_members| gang_members.members);
            self.event_streams.note(self.now, || SchedulerEvent::Call {
                app: attempt.app,
                asks: asks.clone(),
                gang,
            });
        }
        let headroom = self.scheduler.headroom(&outcome);
        if let Some(update) = gang {
            self.gangs.note(attempt.app, update, self.now);
        }
        if has_asks || gang.is_some() {
            self.place_waiting(leaf).await;
        }
        Ok(Allocated {
            headroom,
            nodes: self.scheduler.tree.cluster().nodes,
            resize_faults: outcome.resize_faults,
            gang_members: outcome.gang_members,
            entries: outcome.entries,
        })
    }

    async fn end_attempt(&mut self, app: AppId, keep: Vec<ContainerId>) {
        let Some(leaf) = self.scheduler.leaf_of(app) else { return };
        self.change(leaf, queue::EndAttempt { app, keep }).await;
        self.announce_freed(&Cause::AttemptEnded);
        self.scheduler.app_table.set_attempt(&mut self.scheduler.tree, app, None, self.now);
        self.gangs.forget(app);
        self.promote().await;
    }

    async fn remove(&mut self, app: AppId) {
        let Some(entry) = self.scheduler.app_table.get(app) else { return };
        let (leaf, has_attempt) = (entry.leaf, entry.attempt.is_some());
        // Between attempts an app may still hold containers, which must go too.
        if has_attempt || self.call(leaf, queue::UsageOf { app }).await.sum().allocated.containers > 0 {
            self.end_attempt(app, Vec::new()).await;
        }
        self.change(leaf, queue::Leave { app }).await;
        self.scheduler.forget(app);
        self.gangs.forget(app);
        self.apps.remove(&app);
        self.event_streams.note(self.now, || SchedulerEvent::AppGone(app));
        self.vacate(leaf);
    }

    async fn relocate(
        &mut self,
        app: AppId,
        to: &str,
        by: &Identity,
        dry_run: bool,
    ) -> Result<Name, Refusal> {
        let source = self.scheduler.leaf_of(app).ok_or_else(|| Refusal::unknown_app(app))?;
        let usage = self.call(source, queue::UsageOf { app }).await;
        let target = self.scheduler.check_move(app, &usage, to, by)?;
        if target != source
            && !dry_run
            && let Some(moving) = self.change(source, queue::Leave { app }).await
        {
            let runnable = self.scheduler.app_table.relocate(&mut self.scheduler.tree, app, target);
            self.change(target, queue::Enter { app: moving, runnable }).await;
            self.vacate(source);
            self.promote().await;
        }
        Ok(self.scheduler.tree[target].path.clone())
    }

    /// Lets in the apps that the limits on running apps now allow.
    pub(crate) async fn promote(&mut self) {
        self.recompute().await;
        for (app, leaf) in self.scheduler.app_table.promote(&mut self.scheduler.tree) {
            self.change(leaf, queue::Promote { app }).await;
        }
    }

    pub(crate) async fn hand_back_growth(&mut self, grown: Arc<Container>, earlier: Arc<Container>) {
        if let Some(leaf) = self.scheduler.leaf_of(grown.id.app()) {
            self.change(leaf, queue::HandBackGrowth { grown, earlier }).await;
        }
    }

    pub(crate) async fn hand_back(&mut self, containers: Vec<Arc<Container>>) {
        for container in containers {
            if let Some(leaf) = self.scheduler.leaf_of(container.id.app()) {
                self.change(leaf, queue::HandBack { container }).await;
            }
        }
        self.announce_freed(&Cause::AttemptEnded);
    }
}
