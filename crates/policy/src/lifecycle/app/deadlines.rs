//! What time does to an application: its lifetime, its wait for a first container, and the expiry of its AM.

use super::{AppContext, AppEffect, AttemptRecord, AttemptState, RmApp};
use crate::Millis;
use crate::lifecycle::{NEVER, exit};

/// Containers that have ended are not counted again after a restart, so resource-seconds are stored this often.
const FIGURES_SAVED_EVERY: Millis = 60_000;

impl RmApp {
    pub(super) fn set_expiry(&mut self, expires: Millis, context: &mut impl AppContext) {
        let view = context.view();
        let longest = view.queue(&self.record.queue).and_then(|queue| queue.spec.lifetimes().maximum);
        let submitted = self.submitted.saturating_add_signed(self.wall_offset);
        self.change_record().expires = Some(expires.min(submitted.saturating_add(longest.unwrap_or(NEVER))));
        self.declare_expiry(context);
    }

    /// A step of the wall clock takes nothing from a lifetime, and adds nothing to it.
    #[inline]
    pub fn follow_wall_clock(&mut self, context: &impl AppContext) {
        let step = context.wall_offset() - std::mem::replace(&mut self.wall_offset, context.wall_offset());
        if let Some(expires) = self.record.expires.filter(|_| step != 0 && !self.record.state.is_final()) {
            self.change_record().expires = Some(expires.saturating_add_signed(step));
        }
    }

    /// The scheduler lets work that ends soon use the space that it holds for gangs.
    pub fn declare_expiry(&self, context: &mut impl AppContext) {
        if self.record.expires.is_some() {
            context.emit(AppEffect::Expires(self.lifetime_ends()));
        }
    }

    /// When [`Self::tick`] next has something to do.
    pub fn deadline(&self, context: &impl AppContext) -> Millis {
        if self.figures_changed {
            return 0;
        }
        let launches_end = self.live.deadline(context.settings().container_expiry);
        let waiting_ends = self.wait_deadline.min(self.gang_deadline());
        self.lifetime_ends().min(waiting_ends).min(self.silence_ends(context)).min(launches_end)
    }

    /// It also takes up a change in the limit on waiting.
    pub fn tick(&mut self, context: &mut impl AppContext) {
        let now = context.now();
        self.record_changed |= self.figures_changed;
        self.is_unsaved |= self.figures_changed && now >= self.saved_at + FIGURES_SAVED_EVERY;
        self.update_wait_deadline(context);
        if now >= self.lifetime_ends() {
            self.kill(
                "Application is killed by ResourceManager as it has exceeded the lifetime period.",
                context,
            );
        } else if now >= self.wait_deadline {
            let why = format!(
                "Application is killed because it waited {} s for its first container (heddle.scheduler.max-wait-seconds). {}",
                now.saturating_sub(self.submitted) / 1000,
                self.record.diagnostics(&context.view())
            );
            self.kill(why.trim_end(), context);
        } else if now >= self.gang_deadline() {
            self.time_gang_out(context);
        } else if now >= self.silence_ends(context) {
            match self.record.attempt() {
                AttemptRecord { state: AttemptState::Finishing, .. } => {
                    self.leave(AttemptState::Finished, context)
                }
                attempt => self.fail(
                    &format!("ApplicationMaster for attempt {} timed out", attempt.id),
                    exit::NONE,
                    context,
                ),
            }
        }
        for container in self.live.take_overdue(context.settings().container_expiry, now) {
            context.emit(AppEffect::ExpireUnlessLaunched(container));
        }
    }

    fn lifetime_ends(&self) -> Millis {
        let expires = self.record.expires.filter(|_| !self.record.state.is_final());
        expires.map_or(NEVER, |expires| expires.saturating_add_signed(-self.wall_offset))
    }

    fn silence_ends(&self, context: &impl AppContext) -> Millis {
        use AttemptState::{Finishing, Launched, Running};
        let is_expected = matches!(self.record.attempt().state, Launched | Running | Finishing);
        if is_expected {
            self.session.last_contact.expires(context.settings().am_expiry, context.paused())
        } else {
            NEVER
        }
    }

    pub(super) fn update_wait_deadline(&mut self, context: &impl AppContext) {
        let attempt = self.record.attempt();
        if attempt.id.number == 1 && attempt.state == AttemptState::Scheduled {
            let limit = context.view().config.max_wait.unwrap_or(NEVER);
            self.wait_deadline = self.submitted.saturating_add(limit);
        }
    }
}
