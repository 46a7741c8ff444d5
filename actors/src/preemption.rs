//! The preemption actor: recomputes fair shares, finds who starves, and proposes victims.
//!
//! A round is a short exchange with the allocator, and only one is in flight:
//! under Fair, kills that are due; then totals; then, if someone starves, a full view and a plan.

use std::sync::Arc;
use std::time::{Duration, Instant};

use actix::{Actor, AsyncContext, Context, Handler};
use heddle_policy::Millis;
use heddle_policy::config::SchedulerConfig;
use heddle_policy::fair::shares::shares;
use heddle_policy::preemption::Preemptor;
use heddle_policy::preemption::record::{Kill, Record};
use heddle_policy::view::{FullView, SchedulerView, Shares};
use parking_lot::RwLock;

use crate::allocator::AllocatorHandle;
use crate::clock::Clock;
use crate::mail::{Backlogs, Mail, Mailbox};
use crate::messages::{Command, PreemptionCommand, ToPreemption};

#[derive(Clone)]
pub(crate) struct PreemptionHandle {
    /// For the allocator.
    pub mailbox: Mailbox<ToPreemption>,
    /// Hold the lock only while copying out.
    pub record: Arc<RwLock<Record>>,
    control: Mailbox<Control>,
}

enum Control {
    Connect(AllocatorHandle),
    Tick,
}

/// Starts the actor on the current thread. It does nothing until [`PreemptionHandle::connect`].
pub(crate) fn start(clock: Clock, backlogs: &Backlogs) -> PreemptionHandle {
    let record = Arc::<RwLock<Record>>::default();
    let started = clock.now();
    let actor = PreemptionActor {
        clock,
        started,
        allocator: None,
        preemptor: Preemptor::new(started),
        record: record.clone(),
        step: None,
        round_due: false,
        shares_due: false,
    };
    let address = actor.start();
    PreemptionHandle {
        mailbox: Mailbox::new(address.clone().recipient(), &backlogs.preemption),
        record,
        control: Mailbox::new(address.recipient(), &backlogs.preemption),
    }
}

impl PreemptionHandle {
    /// On a running clock this also starts the actor's own timer.
    pub(crate) fn connect(&self, allocator: &AllocatorHandle) {
        self.control.send(Control::Connect(allocator.clone()));
    }

    /// Call it after each step of a manual clock. Fair runs a round on every call, and Capacity when
    /// the time since the start is a multiple of its monitoring interval.
    pub(crate) fn tick(&self) {
        self.control.send(Control::Tick);
    }
}

/// What the actor is waiting on the allocator for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    DueKills,
    Round,
    SharesOnly,
}

struct PreemptionActor {
    clock: Clock,
    started: Millis,
    allocator: Option<AllocatorHandle>,
    preemptor: Preemptor,
    record: Arc<RwLock<Record>>,
    step: Option<Step>,
    round_due: bool,
    shares_due: bool,
}

impl Actor for PreemptionActor {
    type Context = Context<Self>;
}

impl PreemptionActor {
    fn tell(&self, command: PreemptionCommand) {
        if let Some(allocator) = &self.allocator {
            allocator.mailbox.send(Command::Preemption(command));
        }
    }

    fn config(&self) -> Option<Arc<SchedulerConfig>> {
        Some(self.allocator.as_ref()?.view.load().config.clone())
    }

    fn tick_for_ever(&mut self, context: &mut Context<Self>) {
        if let Some(interval) = self.config().and_then(|config| config.preemption_interval()) {
            self.round_due = true;
            self.start_what_is_due();
            context.run_later(Duration::from_millis(interval), Self::tick_for_ever);
        }
    }

    fn tick_by_hand(&mut self) {
        let Some(config) = self.config() else { return };
        let elapsed = self.clock.now() - self.started;
        self.round_due |= config.features().has_fair_shares
            || config.preemption_interval().is_some_and(|interval| elapsed.is_multiple_of(interval));
        self.start_what_is_due();
    }

    fn start_what_is_due(&mut self) {
        let Some(config) = self.config().filter(|_| self.step.is_none()) else { return };
        let (round_due, shares_due) =
            (std::mem::take(&mut self.round_due), std::mem::take(&mut self.shares_due));
        let has_shares = config.features().has_fair_shares;
        let has_work = has_shares || config.is_preemption_enabled() || self.preemptor.has_unfinished_work();
        let (step, command) = if round_due && has_shares && self.preemptor.is_kill_due(self.clock.now()) {
            (Step::DueKills, PreemptionCommand::FullView)
        } else if round_due && has_work {
            (Step::Round, PreemptionCommand::Totals)
        } else if shares_due && has_shares {
            (Step::SharesOnly, PreemptionCommand::Totals)
        } else {
            return;
        };
        self.step = Some(step);
        self.tell(command);
    }

    fn on_totals(&mut self, view: &SchedulerView) {
        let began = Instant::now();
        let mut shares = shares(view);
        let needs_full_view = self.step == Some(Step::Round) && self.preemptor.needs_full_view(view, &shares);
        if shares != Shares::default() {
            self.preemptor.mark(&mut shares);
            self.tell(PreemptionCommand::Shares(shares));
            metrics::histogram!("heddle_share_recompute_duration_seconds").record(began.elapsed());
        }
        if needs_full_view {
            self.tell(PreemptionCommand::FullView);
        } else {
            self.finish();
        }
    }

    fn on_full_view(&mut self, full_view: &FullView) {
        let plan = self.preemptor.plan(full_view);
        self.tell(PreemptionCommand::Commit(plan));
    }

    fn on_committed(&mut self) {
        if self.step == Some(Step::DueKills) {
            self.step = Some(Step::Round);
            self.tell(PreemptionCommand::Totals);
        } else {
            self.finish();
        }
    }

    fn note(&mut self, kills: Vec<Kill>) {
        let mut record = self.record.write();
        for kill in kills {
            self.preemptor.note_kill(&kill);
            record.add(kill);
        }
    }

    fn finish(&mut self) {
        let mut record = self.record.write();
        record.warnings.clone_from(&self.preemptor.warnings);
        record.declined.clone_from(&self.preemptor.declined);
        drop(record);
        self.step = None;
        self.start_what_is_due();
    }
}

impl Handler<Mail<Control>> for PreemptionActor {
    type Result = ();

    fn handle(&mut self, mail: Mail<Control>, context: &mut Context<Self>) {
        match mail.body {
            Control::Connect(allocator) => {
                self.allocator = Some(allocator);
                if !self.clock.is_manual() {
                    self.tick_for_ever(context);
                }
            }
            Control::Tick => self.tick_by_hand(),
        }
    }
}

impl Handler<Mail<ToPreemption>> for PreemptionActor {
    type Result = ();

    fn handle(&mut self, mail: Mail<ToPreemption>, _: &mut Context<Self>) {
        match mail.body {
            ToPreemption::Totals(view) => self.on_totals(&view),
            ToPreemption::RoundSkipped => self.finish(),
            ToPreemption::FullView(full_view) => self.on_full_view(&full_view),
            ToPreemption::Committed(kills) => {
                self.note(kills);
                self.on_committed();
            }
            ToPreemption::Killed(kills) => self.note(kills),
            ToPreemption::Stale => {
                self.shares_due = true;
                self.start_what_is_due();
            }
        }
    }
}
