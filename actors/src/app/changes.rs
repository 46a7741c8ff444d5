//! A change to an application is checked, stored, and only then applied. One that is refused leaves no trace.

use std::sync::Arc;

use heddle_policy::lifecycle::app::AppChange;
use heddle_policy::lifecycle::{CallError, ErrorKind};
use heddle_policy::request::Refusal;

use super::{AppActor, PendingCall};
use crate::journal::StoreError;
use crate::messages::{AppCommand, ChangeRequest};

/// How far the change in hand has come.
pub(super) struct Changing {
    request: ChangeRequest,
    is_stored: bool,
}

impl AppActor {
    pub(super) fn begin_change(&mut self, request: ChangeRequest) {
        let checked = self.step(|app, context| {
            if let AppChange::Finish(attempt, _) = request.change {
                app.keeps_waiting(attempt, context);
            }
            app.check(&request.change, context).and_then(|()| context.shared.require_store())
        });
        if let Err(why) = checked {
            return drop(request.reply.send(Err(why)));
        }
        self.changing =
            Some(Box::new(Changing { request, is_stored: self.context.shared.journal.is_none() }));
        if !self.ask_scheduler() {
            self.go_on_changing();
        }
    }

    /// The scheduler is asked twice: whether it would make the change, and once that is stored, to make it.
    fn ask_scheduler(&mut self) -> bool {
        let Some(Changing { request, is_stored }) = self.changing.as_deref() else { return false };
        let dry_run = !is_stored;
        let command = match (request.change.clone(), request.by.clone()) {
            (AppChange::Move(queue), Some(by)) => AppCommand::Move { queue, by, dry_run },
            (AppChange::Priority(priority), Some(by)) => AppCommand::Reprioritise { priority, by, dry_run },
            _ => return false,
        };
        self.context.tell_allocator(command);
        self.pending_call = Some(PendingCall::Change);
        true
    }

    /// The scheduler's answer has the queue's full path, or the priority after clamping.
    pub(super) fn take_scheduled_change(&mut self, outcome: Result<AppChange, Refusal>) {
        match (outcome, &mut self.changing) {
            (Ok(change), Some(changing)) => {
                changing.request.change = change;
                self.go_on_changing();
            }
            (Err(why), _) => self.refuse_change(why.into()),
            (_, None) => {}
        }
    }

    fn go_on_changing(&mut self) {
        if let Some(changing) = self.changing.take_if(|changing| changing.is_stored) {
            let ChangeRequest { change, reply, .. } = changing.request;
            return self.answer(reply, |app, context| {
                app.propose(None);
                // The attempt may have ended while its AM's last call was being stored.
                if matches!(change, AppChange::Finish(..)) {
                    app.check(&change, context)?;
                }
                app.apply(change, context);
                Ok(Arc::new(app.record().clone()))
            });
        }
        let change = self.changing.as_ref().map(|changing| changing.request.change.clone());
        self.apply(|app, _| app.propose(change));
        self.context.await_store();
    }

    pub(super) fn on_change_saved(&mut self, outcome: Result<(), StoreError>) {
        if let Err(why) = outcome {
            return self.refuse_change(ErrorKind::unsaved(why));
        }
        self.changing.iter_mut().for_each(|changing| changing.is_stored = true);
        if !self.ask_scheduler() {
            self.go_on_changing();
        }
    }

    /// A change that was stored is taken out of the store before its caller hears of the refusal.
    fn refuse_change(&mut self, why: CallError) {
        let Some(changing) = self.changing.take() else { return };
        self.apply(|app, _| app.propose(None));
        let answer = move |_| drop(changing.request.reply.send(Err(why)));
        match &self.context.shared.journal {
            Some(journal) => journal.sync(Box::new(answer)),
            None => answer(Ok(())),
        }
    }
}
