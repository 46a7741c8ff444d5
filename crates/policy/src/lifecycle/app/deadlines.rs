//! What time does to an application: its lifetime, its patience, and the silence of its AM.

use super::{App, AppEffect, AppWorld, AttemptRecord, AttemptState};
use crate::Millis;
use crate::lifecycle::{NEVER, exit};

/// Containers that have ended are not counted again after a restart, so resource-seconds are stored this often.
const FIGURES_SAVED_EVERY: Millis = 60_000;

impl App {
    pub(super) fn set_expiry(&mut self, expires: Millis, world: &mut impl AppWorld) {
        let view = world.view();
        let longest =
            view.queue(&self.record.queue).and_then(|queue| queue.spec.capacity()?.lifetimes.maximum);
        let submitted = self.submitted.saturating_add_signed(self.wall_offset);
        self.change_record().expires = Some(expires.min(submitted.saturating_add(longest.unwrap_or(NEVER))));
        self.declare_expiry(world);
    }

    /// A step of the wall clock takes nothing from a lifetime, and adds nothing to it.
    #[inline]
    pub fn follow_wall_clock(&mut self, world: &impl AppWorld) {
        let step = world.wall_offset() - std::mem::replace(&mut self.wall_offset, world.wall_offset());
        if let Some(expires) = self.record.expires.filter(|_| step != 0 && !self.record.state.is_final()) {
            self.change_record().expires = Some(expires.saturating_add_signed(step));
        }
    }

    /// The scheduler lets work that ends soon use the space that it holds for gangs.
    pub fn declare_expiry(&self, world: &mut impl AppWorld) {
        if self.record.expires.is_some() {
            world.emit(AppEffect::Expires(self.lifetime_ends()));
        }
    }

    /// When [`Self::tick`] next has something to do.
    pub fn deadline(&self, world: &impl AppWorld) -> Millis {
        if self.figures_changed {
            return 0;
        }
        let launches_end = self.holdings.deadline(world.settings().container_expiry);
        let waiting_ends = self.patience_ends.min(self.gang_deadline());
        self.lifetime_ends().min(waiting_ends).min(self.silence_ends(world)).min(launches_end)
    }

    /// It also takes up a change in the limit on waiting.
    pub fn tick(&mut self, world: &mut impl AppWorld) {
        let now = world.now();
        self.record_changed |= self.figures_changed;
        self.is_unsaved |= self.figures_changed && now >= self.saved_at + FIGURES_SAVED_EVERY;
        self.review_patience(world);
        if now >= self.lifetime_ends() {
            self.kill(
                "Application is killed by ResourceManager as it has exceeded the lifetime period.",
                world,
            );
        } else if now >= self.patience_ends {
            let why = format!(
                "Application is killed because it waited {} s for its first container (heddle.scheduler.max-wait-seconds). {}",
                now.saturating_sub(self.submitted) / 1000,
                self.record.diagnostics(&world.view())
            );
            self.kill(why.trim_end(), world);
        } else if now >= self.gang_deadline() {
            self.time_gang_out(world);
        } else if now >= self.silence_ends(world) {
            match self.record.attempt() {
                AttemptRecord { state: AttemptState::Finishing, .. } => {
                    self.leave(AttemptState::Finished, world)
                }
                attempt => self.fail(
                    &format!("ApplicationMaster for attempt {} timed out", attempt.id),
                    exit::NONE,
                    world,
                ),
            }
        }
        for container in self.holdings.take_overdue(world.settings().container_expiry, now) {
            world.emit(AppEffect::ExpireUnlessLaunched(container));
        }
    }

    fn lifetime_ends(&self) -> Millis {
        let expires = self.record.expires.filter(|_| !self.record.state.is_final());
        expires.map_or(NEVER, |expires| expires.saturating_add_signed(-self.wall_offset))
    }

    fn silence_ends(&self, world: &impl AppWorld) -> Millis {
        use AttemptState::{Finishing, Launched, Running};
        let is_expected = matches!(self.record.attempt().state, Launched | Running | Finishing);
        if is_expected {
            self.master.heard.expires(world.settings().am_expiry, world.lapsed())
        } else {
            NEVER
        }
    }

    pub(super) fn review_patience(&mut self, world: &impl AppWorld) {
        let attempt = self.record.attempt();
        if attempt.id.number == 1 && attempt.state == AttemptState::Scheduled {
            let limit = world.view().config.max_wait.unwrap_or(NEVER);
            self.patience_ends = self.submitted.saturating_add(limit);
        }
    }
}
