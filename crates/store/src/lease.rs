//! Until when no other server can have taken over.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

#[derive(Clone, Debug, Default)]
pub struct Lease(Arc<AtomicU64>);

/// This clock is monotonic, and unlike the usual one it runs on while the machine is suspended.
pub(crate) fn now() -> Duration {
    clock_gettime(ClockId::Boottime).try_into().unwrap_or_default()
}

impl Lease {
    #[inline]
    pub fn holds(&self) -> bool {
        !self.left().is_zero()
    }

    pub(crate) fn left(&self) -> Duration {
        Duration::from_millis(self.0.load(Ordering::SeqCst)).saturating_sub(now())
    }

    pub(crate) fn revoke(&self) {
        self.run_until(Duration::ZERO);
    }

    pub(crate) fn run_until(&self, end: Duration) {
        self.0.store(end.as_millis() as u64, Ordering::SeqCst);
    }
}
