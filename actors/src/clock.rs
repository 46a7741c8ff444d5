//! Time, handed in so that any run can be replayed.
//!
//! Deadlines go by a steady clock, so a step of the wall clock expires nothing. What leaves the server, in a
//! token, a record or a reply, goes by the wall clock.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};
use std::time::{Instant, SystemTime};

use heddle_policy::Millis;

/// A smaller difference may come from a thread that was paused between reading the two clocks.
const SMALLEST_STEP: u64 = 1000;

#[derive(Clone, Debug)]
pub struct Clock {
    steady: Steady,
    wall_offset: Arc<AtomicI64>,
}

#[derive(Clone, Debug)]
enum Steady {
    /// Wall time at the start plus monotonic time since.
    Running { started: Instant, wall_at_start: Millis },
    /// Moves only when told to.
    Manual(Arc<AtomicU64>),
}

fn system_time() -> Millis {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as Millis
}

impl Clock {
    pub fn running() -> Self {
        let steady = Steady::Running { started: Instant::now(), wall_at_start: system_time() };
        Self { steady, wall_offset: Arc::default() }
    }

    pub fn manual(start: Millis) -> Self {
        Self { steady: Steady::Manual(Arc::new(start.into())), wall_offset: Arc::default() }
    }

    /// On the steady clock.
    #[inline]
    pub fn now(&self) -> Millis {
        match &self.steady {
            Steady::Running { started, wall_at_start } => {
                wall_at_start + started.elapsed().as_millis() as Millis
            }
            Steady::Manual(now) => now.load(Ordering::Relaxed),
        }
    }

    /// The time on the wall clock. It also takes note of any step, for [`Self::wall_offset`].
    pub fn wall(&self) -> Millis {
        let now = self.now();
        if !self.is_manual() {
            let offset = system_time() as i64 - now as i64;
            if offset.abs_diff(self.wall_offset()) >= SMALLEST_STEP {
                tracing::info!(millis = offset - self.wall_offset(), "the wall clock has stepped");
                self.wall_offset.store(offset, Ordering::Relaxed);
            }
        }
        self.to_wall(now)
    }

    /// How far the wall clock was ahead of the steady one when it was last read.
    #[inline]
    pub fn wall_offset(&self) -> i64 {
        self.wall_offset.load(Ordering::Relaxed)
    }

    /// A time on the steady clock, as the wall clock now reckons it.
    pub fn to_wall(&self, at: Millis) -> Millis {
        at.saturating_add_signed(self.wall_offset())
    }

    pub(crate) fn is_manual(&self) -> bool {
        matches!(self.steady, Steady::Manual(_))
    }

    /// Moves a manual clock. A running one moves by itself.
    pub fn advance(&self, by: Millis) {
        if let Steady::Manual(now) = &self.steady {
            now.fetch_add(by, Ordering::Relaxed);
        }
    }

    /// Steps the wall clock of a manual clock.
    pub fn step_wall(&self, by: i64) {
        self.wall_offset.fetch_add(by, Ordering::Relaxed);
    }
}
