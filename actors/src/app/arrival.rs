//! How an app actor comes to be: by a submission, which counts once it is stored, or from the store.

use std::collections::VecDeque;
use std::sync::Arc;

use actix::{Actor, AsyncContext};
use heddle_policy::Name;
use heddle_policy::lifecycle::app::{App, Checked, SavedApp};
use heddle_policy::lifecycle::{CallError, ErrorKind};
use heddle_policy::request::{Admitted, Refusal};

use super::{AppActor, AppCall, AppEntry, Links, RecordReply, Stage};
use crate::allocator::{AppCommand, Command};
use crate::cluster::CallResult;
use crate::cluster::shared::Shared;
use crate::journal::Change;
use crate::mail::Mailbox;

impl AppEntry {
    /// Asks the allocator to admit the application. If it is refused, the entry removes itself.
    pub fn start(shared: &Arc<Shared>, submission: Checked, reply: RecordReply) -> CallResult<Self> {
        let admission = Box::new(submission.admission.clone());
        let mut links = Links::new(shared.clone(), admission.app, &admission.owner.user);
        links.submission_memory.raise(submission.bytes(), ErrorKind::QueueClosed)?;
        let (board, ticket) = (links.board.clone(), shared.backlogs.apps.ticket());
        let address = AppActor::start_in_arbiter(&shared.shard(&admission.app).arbiter, move |context| {
            let inbox = Mailbox::new(context.address().recipient(), &links.shared.backlogs.apps);
            links.tell_allocator(AppCommand::Admit { admission, inbox });
            drop(ticket);
            let deferred = VecDeque::from([AppCall::AwaitAdmission(reply)]);
            let stage = Stage::Submitted(Box::new(submission));
            AppActor { stage, links, question: None, changing: None, deferred }
        });
        Ok(Self { mailbox: Mailbox::new(address.recipient(), &shared.backlogs.apps), board })
    }

    /// Readers see it, and the allocator has been sent it, by the time this returns.
    pub fn recover(shared: &Arc<Shared>, saved: SavedApp, arrival: u64) {
        let id = saved.record.id;
        let readmission = saved.is_live().then(|| Box::new(saved.readmission(arrival)));
        let mut links = Links::new(shared.clone(), id, saved.record.user());
        links.submission_memory.set(saved.bytes());
        let mut app = Box::new(App::recover(saved, shared.epoch, &links));
        if readmission.is_none() {
            links.leave();
        }
        links.post(&mut app);
        let board = links.board.clone();
        let actor = AppActor {
            stage: Stage::Admitted(app),
            links,
            question: None,
            changing: None,
            deferred: VecDeque::new(),
        };
        let address = AppActor::start_in_arbiter(&shared.shard(&id).arbiter, move |_| actor);
        let mailbox = Mailbox::new(address.clone().recipient(), &shared.backlogs.apps);
        shared.shard(&id).apps.insert(id, Self { mailbox, board });
        if let Some(readmission) = readmission {
            let inbox = Mailbox::new(address.recipient(), &shared.backlogs.apps);
            shared.allocator.mailbox.send(Command::App(id, AppCommand::Readmit { readmission, inbox }));
        }
    }
}

impl AppActor {
    pub(super) fn admit(&mut self, outcome: Result<Admitted, Refusal>) {
        let Stage::Submitted(submission) = &self.stage else { return };
        let links = &mut self.links;
        links.read_clock();
        let mut app = match outcome {
            Ok(admitted) => Box::new(App::start(submission, admitted, links)),
            Err(refusal) => return self.refuse(refusal.into()),
        };
        let Some((journal, saved)) = links.shared.journal.as_ref().zip(app.take_unsaved(links)) else {
            return self.stage = Stage::Admitted(app);
        };
        let change = Change::App(Box::new(saved));
        if let Err(why) = journal.check(&change) {
            return self.withdraw(why);
        }
        journal.write(change);
        links.ask_for_receipt();
        self.stage = Stage::Saving(app);
    }

    pub(super) fn take_receipt(&mut self, outcome: Result<(), String>) {
        let unknown = Stage::Refused(CallError::unknown_app(self.links.id));
        match (std::mem::replace(&mut self.stage, unknown), outcome) {
            (Stage::Saving(app), Ok(())) => self.stage = Stage::Admitted(app),
            (Stage::Saving(_), Err(why)) => {
                self.links.shared.save(Change::ForgetApp(self.links.id));
                self.withdraw(ErrorKind::Unsaved.because(format!("The submission cannot be stored: {why}")));
            }
            (stage, outcome) => {
                self.stage = stage;
                self.take_change_receipt(outcome);
            }
        }
    }

    fn withdraw(&mut self, why: CallError) {
        self.links.tell_allocator(AppCommand::Remove);
        self.refuse(why);
    }

    fn refuse(&mut self, why: CallError) {
        let Links { id, shared, .. } = &self.links;
        tracing::info!(app = %id, why = ?why.message, "submission refused");
        shared.shard(id).apps.remove(id);
        self.stage = Stage::Refused(why);
    }

    pub(super) fn readmit(&mut self, outcome: Result<Name, Refusal>) {
        self.apply(|app, links| app.declare_expiry(links));
        self.apply(|app, links| match outcome {
            Ok(queue) if queue == app.record().queue => {}
            Ok(queue) => {
                tracing::warn!(app = %links.id, from = ?app.record().queue, to = ?queue, "its queue is gone");
                app.moved(queue);
            }
            Err(why) => app.abandon(&format!("Application killed on recovery. {why}"), links),
        });
    }
}
