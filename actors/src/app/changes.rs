//! A change to an application is checked, stored, and only then applied. One that is refused leaves no trace.

use std::sync::Arc;

use heddle_policy::lifecycle::app::AppChange;
use heddle_policy::lifecycle::{CallError, ErrorKind};
use heddle_policy::placement::Identity;
use heddle_policy::request::Refusal;

use super::{AppActor, Question, RecordReply};
use crate::allocator::AppCommand;

pub struct ChangeRequest {
    pub change: AppChange,
    /// Who asks for a move or a priority, since the scheduler checks their rights to it.
    pub by: Option<Identity>,
    pub reply: RecordReply,
}

/// How far the change in hand has come.
pub(super) struct Changing {
    request: ChangeRequest,
    is_stored: bool,
}

impl AppActor {
    pub(super) fn begin_change(&mut self, request: ChangeRequest) {
        let checked = self.step(|app, links| {
            if let AppChange::Finish(attempt, _) = request.change {
                app.keeps_waiting(attempt, links);
            }
            app.check(&request.change, links).and_then(|()| links.shared.require_store())
        });
        if let Err(why) = checked {
            return drop(request.reply.send(Err(why)));
        }
        self.changing = Some(Box::new(Changing { request, is_stored: self.links.shared.journal.is_none() }));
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
        self.links.tell_allocator(command);
        self.question = Some(Question::Change);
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
            return self.answer(reply, |app, links| {
                app.propose(None);
                // The attempt may have ended while its AM's last call was being stored.
                if matches!(change, AppChange::Finish(..)) {
                    app.check(&change, links)?;
                }
                app.apply(change, links);
                Ok(Arc::new(app.record().clone()))
            });
        }
        let change = self.changing.as_ref().map(|changing| changing.request.change.clone());
        self.apply(|app, _| app.propose(change));
        self.links.ask_for_receipt();
    }

    pub(super) fn take_change_receipt(&mut self, outcome: Result<(), String>) {
        if let Err(why) = outcome {
            return self.refuse_change(ErrorKind::unsaved(&why));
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
        match &self.links.shared.journal {
            Some(journal) => journal.sync(Box::new(answer)),
            None => answer(Ok(())),
        }
    }
}
