//! How an app actor comes to be: by a submission, which counts once it is stored, or from the store.

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread;

use actix::{Actor, AsyncContext};
use heddle_policy::Name;
use heddle_policy::lifecycle::app::{CheckedSubmission, RmApp, SavedApp};
use heddle_policy::lifecycle::{CallError, ErrorKind};
use heddle_policy::request::{Admitted, Refusal};

use super::context::AppActorContext;
use super::{AdmissionStage, AppActor};
use crate::context::{AppHandle, RmContext};
use crate::journal::{Change, StoreError};
use crate::mail::Mailbox;
use crate::messages::{AppCall, AppCommand, CallResult, Command, RecordReply};
use crate::threads;

/// Asks the allocator to admit the application. If it is refused, the entry removes itself.
pub(crate) fn start(
    shared: &Arc<RmContext>,
    submission: CheckedSubmission,
    reply: RecordReply,
) -> CallResult<AppHandle> {
    let admission = Box::new(submission.admission.clone());
    let mut context = AppActorContext::new(shared.clone(), admission.app, &admission.owner.user);
    context.submission_memory.raise(submission.bytes(), ErrorKind::QueueClosed)?;
    let (status, ticket) = (context.status.clone(), shared.backlogs.apps.ticket());
    let shard = shared.directory.shard(&admission.app);
    let address = AppActor::start_in_arbiter(&shard.arbiter, move |actix_context| {
        let inbox = Mailbox::new(actix_context.address().recipient(), &context.shared.backlogs.apps)
            .on(thread::current());
        context.tell_allocator(AppCommand::Admit { admission, inbox });
        drop(ticket);
        let deferred = VecDeque::from([AppCall::AwaitAdmission(reply)]);
        let stage = AdmissionStage::Submitted(Box::new(submission));
        AppActor { stage, context, pending_call: None, changing: None, deferred }
    });
    threads::wake(&shard.thread);
    Ok(AppHandle {
        mailbox: Mailbox::new(address.recipient(), &shared.backlogs.apps).on(shard.thread.clone()),
        status,
    })
}

/// Readers see it, and the allocator has been sent it, by the time this returns.
pub(crate) fn recover(shared: &Arc<RmContext>, saved: SavedApp, arrival: u64) {
    let id = saved.record.id;
    let readmission = saved.is_live().then(|| Box::new(saved.readmission(arrival)));
    let mut context = AppActorContext::new(shared.clone(), id, saved.record.user());
    context.submission_memory.set(saved.bytes());
    let mut app = Box::new(RmApp::recover(saved, shared.epoch, &context));
    if readmission.is_none() {
        context.leave();
    }
    context.post(&mut app);
    let status = context.status.clone();
    let actor = AppActor {
        stage: AdmissionStage::Admitted(app),
        context,
        pending_call: None,
        changing: None,
        deferred: VecDeque::new(),
    };
    let shard = shared.directory.shard(&id);
    let address = AppActor::start_in_arbiter(&shard.arbiter, move |_| actor);
    let mailbox = Mailbox::new(address.clone().recipient(), &shared.backlogs.apps).on(shard.thread.clone());
    shard.apps.insert(id, AppHandle { mailbox, status });
    if let Some(readmission) = readmission {
        let inbox = Mailbox::new(address.recipient(), &shared.backlogs.apps).on(shard.thread.clone());
        shared.allocator.mailbox.send(Command::App(id, AppCommand::Readmit { readmission, inbox }));
    }
}

impl AppActor {
    pub(super) fn admit(&mut self, outcome: Result<Admitted, Refusal>) {
        let AdmissionStage::Submitted(submission) = &self.stage else { return };
        let context = &mut self.context;
        context.read_clock();
        let mut app = match outcome {
            Ok(admitted) => Box::new(RmApp::start(submission, admitted, context)),
            Err(refusal) => return self.refuse(refusal.into()),
        };
        let Some((journal, saved)) = context.shared.journal.as_ref().zip(app.take_unsaved(context)) else {
            return self.stage = AdmissionStage::Admitted(app);
        };
        let change = Change::App(Box::new(saved));
        if let Err(why) = journal.check(&change) {
            return self.withdraw(why);
        }
        journal.write(change);
        context.await_store();
        self.stage = AdmissionStage::Saving(app);
    }

    pub(super) fn on_saved(&mut self, outcome: Result<(), StoreError>) {
        let unknown = AdmissionStage::Refused(CallError::unknown_app(self.context.id));
        match (std::mem::replace(&mut self.stage, unknown), outcome) {
            (AdmissionStage::Saving(app), Ok(())) => self.stage = AdmissionStage::Admitted(app),
            (AdmissionStage::Saving(_), Err(why)) => {
                self.context.shared.save(Change::ForgetApp(self.context.id));
                self.withdraw(ErrorKind::Unsaved.because(format!("The submission cannot be stored: {why}")));
            }
            (stage, outcome) => {
                self.stage = stage;
                self.on_change_saved(outcome);
            }
        }
    }

    fn withdraw(&mut self, why: CallError) {
        self.context.tell_allocator(AppCommand::Remove);
        self.refuse(why);
    }

    fn refuse(&mut self, why: CallError) {
        let AppActorContext { id, shared, .. } = &self.context;
        tracing::info!(app = %id, why = ?why.message, "submission refused");
        shared.directory.shard(id).apps.remove(id);
        self.stage = AdmissionStage::Refused(why);
    }

    pub(super) fn readmit(&mut self, outcome: Result<Name, Refusal>) {
        self.apply(|app, context| app.declare_expiry(context));
        self.apply(|app, context| match outcome {
            Ok(queue) if queue == app.record().queue => {}
            Ok(queue) => {
                tracing::warn!(app = %context.id, from = ?app.record().queue, to = ?queue, "its queue is gone");
                app.moved(queue);
            }
            Err(why) => app.abandon(&format!("Application killed on recovery. {why}"), context),
        });
    }
}
