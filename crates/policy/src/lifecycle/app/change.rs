//! What clients and AMs change in an application. A change is checked, then stored, and only then applied.

use std::sync::Arc;

use super::am_calls::checked_url;
use super::{AmFinish, AppContext, AppEffect, AppRecord, AppState, RmApp, SavedApp};
use crate::lifecycle::node::NodeRecord;
use crate::lifecycle::{CallError, ErrorKind, LifecycleSettings, exit};
use crate::view::SchedulerView;
use crate::{AttemptId, Millis, Name};

#[derive(Clone, Debug)]
pub enum AppChange {
    Kill(String),
    FailAttempt(AttemptId),
    /// To this queue. The scheduler has its own checks for this and the next.
    Move(Name),
    Priority(i32),
    /// The end of the lifetime, on the wall clock.
    Expiry(Millis),
    Finish(AttemptId, AmFinish),
}

impl RmApp {
    /// Killing an application, or failing an attempt, that has ended is no error.
    pub fn check(&self, change: &AppChange, context: &impl AppContext) -> Result<(), CallError> {
        match change {
            AppChange::Kill(_) => Ok(()),
            &AppChange::FailAttempt(attempt) => {
                self.record.find_attempt(attempt).map(drop).ok_or_else(|| CallError::unknown_attempt(attempt))
            }
            AppChange::Move(_) => self.require_live("moved"),
            AppChange::Priority(_) => self.require_live("given a new priority"),
            &AppChange::Expiry(expires) => {
                self.require_live("given a new lifetime")?;
                if expires <= context.wall() {
                    return Err(
                        ErrorKind::Invalid.because("The new end of the lifetime is not in the future.")
                    );
                }
                Ok(())
            }
            &AppChange::Finish(attempt, _)
                if self.record.state == AppState::Finished && self.record.attempt().id == attempt =>
            {
                Ok(())
            }
            AppChange::Finish(attempt, finish) => {
                self.registered_state(*attempt)?;
                checked_url(finish.tracking_url.clone()).map(drop)
            }
        }
    }

    /// A change that the application's end, or its attempt's, has overtaken does nothing.
    pub fn apply(&mut self, change: AppChange, context: &mut impl AppContext) {
        match change {
            _ if self.record.state.is_final() => {}
            AppChange::FailAttempt(attempt) | AppChange::Finish(attempt, _)
                if self.live_state(attempt).is_err() => {}
            AppChange::Kill(why) => self.kill(&why, context),
            AppChange::FailAttempt(_) => self.fail("Attempt failed by user.", exit::KILLED_BY_AM, context),
            AppChange::Move(queue) => self.moved(queue),
            AppChange::Priority(priority) => self.change_record().priority = priority,
            AppChange::Expiry(expires) => self.set_expiry(expires, context),
            AppChange::Finish(_, finish) => self.finish(finish, context),
        }
    }

    /// From now on what is stored shows `change`, though nobody else sees it. `None` takes that back.
    pub fn propose(&mut self, change: Option<AppChange>) {
        self.proposed = change.map(Box::new);
        self.is_unsaved |= !self.record.attempt().state.is_final();
    }

    pub fn moved(&mut self, queue: Name) {
        self.change_record().queue = queue;
    }

    /// What to store, if that has changed since the last call.
    pub fn take_unsaved(&mut self, context: &impl AppContext) -> Option<SavedApp> {
        if !std::mem::take(&mut self.is_unsaved) {
            return None;
        }
        self.saved_at = context.now();
        let Some(change) = &self.proposed else { return Some(self.saved(context)) };
        let mut copy = Self::new(self.record.clone(), self.launch.clone(), self.am_asks.clone(), context);
        (copy.failures, copy.suspect_hosts) = (self.failures.clone(), self.suspect_hosts.clone());
        copy.submitted = self.submitted;
        copy.apply(AppChange::clone(change), &mut NoEffects(context));
        Some(copy.saved(context))
    }

    /// `action` completes "cannot be".
    fn require_live(&self, action: &str) -> Result<(), CallError> {
        let AppRecord { id, state, .. } = self.record;
        if state.is_final() {
            return Err(ErrorKind::WrongState
                .because(format!("Application {id} is {state}, and cannot be {action}.")));
        }
        Ok(())
    }
}

/// The same context, in which nothing has any effect.
struct NoEffects<'a, W>(&'a W);

impl<W: AppContext> AppContext for NoEffects<'_, W> {
    fn now(&self) -> Millis {
        self.0.now()
    }

    fn wall_offset(&self) -> i64 {
        self.0.wall_offset()
    }

    fn settings(&self) -> &LifecycleSettings {
        self.0.settings()
    }

    fn paused(&self) -> Millis {
        self.0.paused()
    }

    fn view(&self) -> Arc<SchedulerView> {
        self.0.view()
    }

    fn has_store(&self) -> bool {
        false
    }

    fn keeps_history(&self) -> bool {
        false
    }

    fn updated_nodes(&mut self) -> Vec<Arc<NodeRecord>> {
        Vec::new()
    }

    fn emit(&mut self, _: AppEffect) {}
}
