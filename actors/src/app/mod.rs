//! The app actor: a mailbox and a clock around one [`App`].
//!
//! It has at most one question before the allocator, and one change before the store. Calls that need another
//! wait their turn, and everything else, such as news of containers, goes ahead.

mod arrival;
mod asks;
mod changes;
mod links;
mod tray;

use std::collections::VecDeque;
use std::sync::Arc;

use actix::{Actor, Context, Handler};
pub use changes::ChangeRequest;
use changes::Changing;
use heddle_policy::container::Container;
use heddle_policy::lifecycle::CallError;
use heddle_policy::lifecycle::app::{
    AllocateReply, AllocateRequest, Allocation, AmRegistered, AmRegistration, App, AppChange, AppRecord,
    Checked, Roll,
};
use heddle_policy::{AttemptId, ContainerId, Name};
pub use links::AppBoard;
use links::Links;
pub use tray::Wake;

use crate::allocator::{Allocated, AppCommand, ToApp};
use crate::cluster::{CallResult, Reply};
use crate::mail::{Mail, Mailbox};

type RecordReply = Reply<Arc<AppRecord>>;

pub enum AppCall {
    /// There is news in its tray.
    News,
    AwaitAdmission(RecordReply),
    /// The store's answer for the submission, or for a change.
    Saved(Result<(), String>),
    Launched(AttemptId),
    /// With the exit status that the attempt ends with.
    LaunchFailed(AttemptId, String, i32),
    Register(AttemptId, AmRegistration, Reply<AmRegistered>),
    Allocate(AttemptId, Box<AllocateRequest>, Reply<Arc<AllocateReply>>),
    Change(Box<ChangeRequest>),
    Containers(Reply<Vec<Arc<Container>>>),
    Container(ContainerId, Reply<Arc<Container>>),
    Roll(Option<ContainerId>, Reply<Roll>),
    TrimRoll(usize),
    Blacklist(Reply<Vec<Name>>),
    Tick,
}

impl AppCall {
    /// A tick does too, since an AM that a busy allocator keeps waiting is not silent.
    fn waits_for_the_allocator(&self) -> bool {
        matches!(
            self,
            Self::Register(..) | Self::Allocate(..) | Self::Change(_) | Self::Saved(_) | Self::Tick
        )
    }
}

pub struct AppEntry {
    pub mailbox: Mailbox<AppCall>,
    pub board: Arc<AppBoard>,
}

struct AppActor {
    stage: Stage,
    links: Links,
    question: Option<Question>,
    changing: Option<Box<Changing>>,
    deferred: VecDeque<AppCall>,
}

enum Stage {
    Submitted(Box<Checked>),
    /// The scheduler has it, and nobody else may know until the store has it too.
    Saving(Box<App>),
    Refused(CallError),
    Admitted(Box<App>),
}

/// A call that waits for the allocator's answer.
enum Question {
    Allocate(AttemptId, Box<AllocateRequest>, Reply<Arc<AllocateReply>>),
    Change,
}

impl Actor for AppActor {
    type Context = Context<Self>;
}

impl AppActor {
    /// Runs one step of the application, and posts what it left behind.
    fn step<T>(&mut self, step: impl FnOnce(&mut App, &mut Links) -> CallResult<T>) -> CallResult<T> {
        let Stage::Admitted(app) = &mut self.stage else { return Err(CallError::unknown_app(self.links.id)) };
        self.links.follow_wall_clock(app);
        self.links.read_news(app);
        self.links.read_clock();
        let outcome = step(app, &mut self.links);
        self.links.post(app);
        outcome
    }

    fn apply(&mut self, step: impl FnOnce(&mut App, &mut Links)) {
        // News for an application that was refused is dropped.
        let _ = self.step(|app, links| {
            step(app, links);
            Ok(())
        });
    }

    fn answer<T>(&mut self, reply: Reply<T>, step: impl FnOnce(&mut App, &mut Links) -> CallResult<T>) {
        // The caller may have hung up.
        let _ = reply.send(self.step(step));
    }

    fn take(&mut self, call: AppCall) {
        let must_wait = match self.stage {
            Stage::Submitted(_) | Stage::Saving(_) => !matches!(call, AppCall::Saved(_)),
            _ if self.changing.is_some() && matches!(call, AppCall::Change(_)) => true,
            _ => self.question.is_some() && call.waits_for_the_allocator(),
        };
        if must_wait {
            return self.deferred.push_back(call);
        }
        match call {
            AppCall::News => self.apply(|_, _| {}),
            AppCall::AwaitAdmission(reply) => match &self.stage {
                Stage::Refused(refusal) => drop(reply.send(Err(refusal.clone()))),
                _ => self.answer(reply, |app, _| Ok(Arc::new(app.record().clone()))),
            },
            AppCall::Saved(outcome) => self.take_receipt(outcome),
            AppCall::Launched(attempt) => self.apply(|app, links| app.launched(attempt, links)),
            AppCall::LaunchFailed(attempt, why, status) => {
                self.apply(|app, links| app.launch_failed(attempt, &why, status, links))
            }
            AppCall::Register(attempt, am, reply) => {
                self.answer(reply, |app, links| app.register(attempt, am, links))
            }
            AppCall::Allocate(attempt, request, reply) => self.allocate(attempt, request, reply),
            AppCall::Change(request) => self.begin_change(*request),
            AppCall::Containers(reply) => self.answer(reply, |app, _| Ok(app.containers())),
            AppCall::Container(id, reply) => self.answer(reply, |app, _| app.container(id)),
            AppCall::Roll(only, reply) => self.answer(reply, |app, _| Ok(app.roll(only))),
            AppCall::TrimRoll(kept) => self.apply(|app, _| app.trim_roll(kept)),
            AppCall::Blacklist(reply) => self.answer(reply, |app, _| Ok(app.blacklist())),
            AppCall::Tick => self.apply(App::tick),
        }
    }

    /// Those that must still wait go back in the same order. A receipt among them may let earlier ones through.
    fn take_deferred(&mut self) {
        let mut was_changing = true;
        while was_changing && !self.deferred.is_empty() {
            was_changing = self.changing.is_some();
            std::mem::take(&mut self.deferred).into_iter().for_each(|call| self.take(call));
            was_changing &= self.changing.is_none();
        }
    }

    fn allocate(
        &mut self,
        attempt: AttemptId,
        mut request: Box<AllocateRequest>,
        reply: Reply<Arc<AllocateReply>>,
    ) {
        let begun = self.step(|app, links| {
            let allocation = app.begin_allocate(attempt, &mut request, links)?;
            if let Allocation::Forward(wishes) = &allocation {
                links.ask_memory.admit(wishes)?;
            }
            Ok(allocation)
        });
        match begun {
            Ok(Allocation::Forward(wishes)) => {
                self.links.tell_allocator(AppCommand::Allocate { attempt, wishes });
                self.question = Some(Question::Allocate(attempt, request, reply));
            }
            Ok(Allocation::Answered(answer)) => drop(reply.send(Ok(answer))),
            Err(error) => drop(reply.send(Err(error))),
        }
    }

    fn resume(&mut self, question: Question, answer: ToApp) {
        match (question, answer) {
            (Question::Allocate(attempt, request, reply), ToApp::Allocated(outcome)) => {
                self.answer(reply, |app, links| {
                    app.keeps_waiting(attempt, links);
                    links.ask_memory.settle(outcome.as_ref().ok().and_then(|allocated| allocated.entries));
                    let Allocated { headroom, nodes, resize_faults, muster, .. } = outcome?;
                    let known = AllocateReply { headroom, nodes, resize_faults, ..AllocateReply::default() };
                    app.finish_allocate(attempt, *request, known, muster, links)
                        .inspect(|_| links.count_reply())
                });
            }
            (Question::Change, ToApp::Moved(queue)) => self.take_scheduled_change(queue.map(AppChange::Move)),
            (Question::Change, ToApp::Reprioritised(priority)) => {
                self.take_scheduled_change(priority.map(AppChange::Priority))
            }
            _ => unreachable!("the allocator answers each question in turn"),
        }
    }
}

impl Handler<Mail<AppCall>> for AppActor {
    type Result = ();

    fn handle(&mut self, mail: Mail<AppCall>, _: &mut Context<Self>) {
        let is_receipt = matches!(mail.body, AppCall::Saved(_));
        self.take(mail.body);
        if is_receipt {
            self.take_deferred();
        }
    }
}

impl Handler<Mail<ToApp>> for AppActor {
    type Result = ();

    fn handle(&mut self, mail: Mail<ToApp>, _: &mut Context<Self>) {
        match mail.body {
            ToApp::Warned { containers, strict } => return self.apply(|app, _| app.warn(containers, strict)),
            ToApp::Admitted(outcome) => self.admit(outcome),
            ToApp::Readmitted(outcome) => self.readmit(outcome),
            answer => {
                if let Some(question) = self.question.take() {
                    self.resume(question, answer);
                }
            }
        }
        self.take_deferred();
    }
}
