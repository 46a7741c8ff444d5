//! An app's commands, from admission to removal.

use std::sync::Arc;

use heddle_policy::container::Container;
use heddle_policy::leaf::Start;
use heddle_policy::placement::Identity;
use heddle_policy::request::{Admission, Admitted, Refusal, Wishes};
use heddle_policy::{AppId, AttemptId, ContainerId, Name};

use super::state::State;
use super::{Allocated, AppCommand, Cause, ToApp};
use crate::queue;
use crate::tap::Tapped;

impl State {
    pub async fn on_app(&mut self, app: AppId, command: AppCommand) {
        self.settle().await;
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
            AppCommand::Allocate { attempt, wishes } => {
                let allocated = self.allocate(attempt, wishes).await;
                self.tell_app(app, ToApp::Allocated(allocated));
            }
            AppCommand::Free { containers, cause } => {
                for container in containers {
                    self.free(container).await;
                }
                self.announce_freed(&cause);
            }
            AppCommand::EndAttempt { attempt, keep } => {
                if self.books.roster.get(app).is_some_and(|entry| entry.attempt == Some(attempt)) {
                    self.end_attempt(app, keep).await;
                }
            }
            AppCommand::Remove => self.remove(app).await,
            AppCommand::Move { queue, by, dry_run } => {
                let moved = self.relocate(app, &queue, &by, dry_run).await;
                self.tell_app(app, ToApp::Moved(moved));
            }
            AppCommand::Expires(at) => {
                self.books.roster.set_expiry(app, at);
                self.books.gangs.hasten();
            }
            AppCommand::Reprioritise { priority, by, dry_run } => {
                let outcome = self.books.check_priority(app, priority, &by);
                if let (&Ok(priority), Some(leaf), false) = (&outcome, self.books.leaf_of(app), dry_run) {
                    self.change(leaf, queue::SetPriority { app, priority }).await;
                }
                self.tell_app(app, ToApp::Reprioritised(outcome));
            }
        }
    }

    async fn admit(&mut self, admission: &Admission) -> Result<Admitted, Refusal> {
        let (leaf, app, admitted) = self.books.admit(admission, self.now)?;
        self.settle().await;
        self.change(leaf, queue::Enter { app, runnable: false }).await;
        let queue = &admitted.queue;
        self.taps
            .note(self.now, || Tapped::App { admission: admission.clone().into(), queue: queue.clone() });
        Ok(admitted)
    }

    async fn start_attempt(&mut self, attempt: AttemptId, avoid: Vec<Name>) {
        let Some(entry) = self.books.roster.get(attempt.app).filter(|entry| entry.attempt.is_none()) else {
            return;
        };
        let leaf = entry.leaf;
        let runnable =
            self.books.roster.set_attempt(&mut self.books.tree, attempt.app, Some(attempt), self.now);
        self.attempts_started += 1;
        let (started, arrival) = (self.now, self.attempts_started);
        let start = Start { attempt, started, arrival, has_master: false, runnable, avoid };
        self.change(leaf, queue::StartAttempt { start }).await;
        self.place_waiting(leaf).await;
    }

    async fn allocate(&mut self, attempt: AttemptId, wishes: Wishes) -> Result<Allocated, Refusal> {
        let leaf = self.books.leaf_of(attempt.app).ok_or_else(|| Refusal::unknown_attempt(attempt))?;
        let (is_poll, has_asks) = (wishes == Wishes::default(), !wishes.asks.is_empty());
        let (gang, tapped) = (wishes.gang, self.taps.are_open().then(|| wishes.asks.clone()));
        let wish = queue::Wish { attempt, wishes };
        let allowance = if is_poll { self.call(leaf, wish).await } else { self.change(leaf, wish).await }?;
        self.announce_freed(&Cause::Released);
        if let Some(asks) = tapped {
            let gang = allowance.muster.map(|muster| muster.members);
            self.taps.note(self.now, || Tapped::Call { app: attempt.app, asks: asks.clone(), gang });
        }
        let headroom = self.books.headroom(&allowance);
        if let Some(wish) = gang {
            self.books.gangs.note(attempt.app, wish, self.now);
        }
        if has_asks || gang.is_some() {
            self.place_waiting(leaf).await;
        }
        Ok(Allocated {
            headroom,
            nodes: self.books.tree.cluster().nodes,
            resize_faults: allowance.resize_faults,
            muster: allowance.muster,
            entries: allowance.entries,
        })
    }

    async fn end_attempt(&mut self, app: AppId, keep: Vec<ContainerId>) {
        let Some(leaf) = self.books.leaf_of(app) else { return };
        self.change(leaf, queue::EndAttempt { app, keep }).await;
        self.announce_freed(&Cause::AttemptEnded);
        self.books.roster.set_attempt(&mut self.books.tree, app, None, self.now);
        self.books.gangs.forget(app);
        self.promote().await;
    }

    async fn remove(&mut self, app: AppId) {
        let Some(entry) = self.books.roster.get(app) else { return };
        let (leaf, has_attempt) = (entry.leaf, entry.attempt.is_some());
        // Between attempts an app may still hold containers, which must go too.
        if has_attempt || self.call(leaf, queue::UsageOf { app }).await.sum().allocated.containers > 0 {
            self.end_attempt(app, Vec::new()).await;
        }
        self.change(leaf, queue::Leave { app }).await;
        self.books.forget(app);
        self.apps.remove(&app);
        self.taps.note(self.now, || Tapped::AppGone(app));
        self.vacate(leaf);
    }

    async fn relocate(
        &mut self,
        app: AppId,
        to: &str,
        by: &Identity,
        dry_run: bool,
    ) -> Result<Name, Refusal> {
        let source = self.books.leaf_of(app).ok_or_else(|| Refusal::unknown_app(app))?;
        let usage = self.call(source, queue::UsageOf { app }).await;
        let target = self.books.check_move(app, &usage, to, by)?;
        if target != source
            && !dry_run
            && let Some(moving) = self.change(source, queue::Leave { app }).await
        {
            let runnable = self.books.roster.relocate(&mut self.books.tree, app, target);
            self.change(target, queue::Enter { app: moving, runnable }).await;
            self.vacate(source);
            self.promote().await;
        }
        Ok(self.books.tree[target].path.clone())
    }

    /// Lets in the apps that the limits on running apps now allow.
    pub async fn promote(&mut self) {
        self.settle().await;
        for (app, leaf) in self.books.roster.promote(&mut self.books.tree) {
            self.change(leaf, queue::Promote { app }).await;
        }
    }

    pub async fn hand_back(&mut self, containers: Vec<Arc<Container>>) {
        for container in containers {
            if let Some(leaf) = self.books.leaf_of(container.id.app()) {
                self.change(leaf, queue::HandBack { container }).await;
            }
        }
        self.announce_freed(&Cause::AttemptEnded);
    }
}
