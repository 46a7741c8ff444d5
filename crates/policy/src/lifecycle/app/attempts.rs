//! How an application's attempts begin and end, and with the last of them the application.

use std::mem;
use std::sync::Arc;

use super::{AppContext, AppEffect, AppState, AttemptRecord, AttemptState, FinalStatus, RmApp};
use crate::Name;
use crate::lifecycle::{NEVER, exit, tail};

/// An AM that is preempted costs no attempt, so an application may make any number of them.
const ATTEMPTS_KEPT: usize = 100;

impl RmApp {
    pub(super) fn start_attempt(&mut self, number: u32, context: &mut impl AppContext) {
        let (id, now) = (self.record.id.attempt(number), context.wall());
        let is_few = |share: f32| (self.suspect_hosts.len() as f32) < share * context.view().nodes as f32;
        let avoids = context.settings().am_blacklisting.is_some_and(is_few);
        let avoid = if avoids { self.suspect_hosts.clone() } else { Vec::new() };
        let mut attempt = AttemptRecord::new(id, now, avoid.clone());
        if self.record.details.unmanaged {
            (attempt.state, self.record.launched) = (AttemptState::Launched, Some(now));
        }
        if self.record.attempts.len() == ATTEMPTS_KEPT {
            self.record.attempts.remove(0);
        }
        self.change_record().attempts.push(Arc::new(attempt));
        (self.record.state, self.record.progress) = (AppState::Accepted, 0.0);
        self.session.note_contact(context);
        context.emit(AppEffect::StartAttempt { attempt: id, avoid });
    }

    /// Ends the attempt as if its AM had exited with `status`, and starts another if one is left.
    pub(super) fn fail(&mut self, why: &str, status: i32, context: &mut impl AppContext) {
        let (now, limit) = (context.wall(), context.settings().diagnostics_limit);
        let details = self.record.details.clone();
        let attempt = self.change_attempt();
        attempt.diagnostics = tail(why, limit).into();
        let (id, host) = (attempt.id, attempt.am_container.as_ref().map(|am| am.node.id.host.clone()));
        let suspect = host.filter(|host| exit::blames_the_host(status) && !self.suspect_hosts.contains(host));
        self.suspect_hosts.extend(suspect);
        if exit::costs_an_attempt(status) {
            self.failures.push(now);
        }
        self.failures.retain(|&at| now.saturating_sub(at) <= details.failure_validity.unwrap_or(NEVER));

        if details.unmanaged || self.failures.len() >= details.max_attempts as usize {
            let verdict = match details.unmanaged {
                true => format!("Unmanaged application {} failed", id.app),
                false => format!("Application {} failed {} times", id.app, self.failures.len()),
            };
            let why = tail(&format!("{verdict} due to {why}. Failing the application."), limit);
            self.conclude(AppState::Failed, FinalStatus::Failed, why.into(), context);
            return self.leave(AttemptState::Failed, context);
        }
        self.record.outcome = self.record.attempt().diagnostics.clone();
        self.close_attempt(AttemptState::Failed, details.keep_containers, context);
        let keep = self.containers().iter().map(|container| container.id).collect();
        context.emit(AppEffect::EndAttempt { attempt: id, keep });
        self.start_attempt(id.number + 1, context);
    }

    fn close_attempt(&mut self, state: AttemptState, keep_tasks: bool, context: &impl AppContext) {
        let attempt = self.change_attempt();
        (attempt.state, attempt.finished) = (state, Some(context.wall()));
        for container in self.live.select(|held| !keep_tasks || !held.is_fetched() || held.container.is_am) {
            if self.live.remove(container.id).is_some_and(|held| held.is_fetched()) {
                self.history.note(container.id, &container.node, exit::KILLED_AFTER_APP);
                self.events.ended((!container.is_am).then_some((container.id, exit::KILLED_AFTER_APP)));
            }
            self.meter_end(&container, false, context.now());
        }
        let ended = mem::take(&mut self.session);
        if keep_tasks {
            self.session.completed = ended.completed;
        } else {
            self.events.ended(ended.completed.iter().map(|exit| (exit.container, exit.status)));
            self.give_up_awaited();
            self.events.confirm();
        }
    }

    pub(super) fn conclude(
        &mut self,
        state: AppState,
        status: FinalStatus,
        outcome: Name,
        context: &impl AppContext,
    ) {
        (self.record.state, self.record.final_status, self.record.outcome) = (state, status, outcome);
        self.change_record().finished = Some(context.wall());
        (self.record.progress, self.wait_deadline) = (1.0, NEVER);
    }

    /// Gives up everything. Only the record stays.
    pub(super) fn leave(&mut self, last_attempt: AttemptState, context: &mut impl AppContext) {
        self.close_attempt(last_attempt, false, context);
        (self.live, self.launch, self.am_asks, self.recovered) = Default::default();
        self.history.close();
        context.emit(AppEffect::Leave);
    }
}
