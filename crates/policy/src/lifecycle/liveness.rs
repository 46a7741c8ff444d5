//! How long a node or an AM has been silent. Time in which the server was not listening does not count.

use crate::Millis;

/// A moment on the clock, and how long the server had been paused by then.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct LastContact {
    pub at: Millis,
    pub paused: Millis,
}

impl LastContact {
    /// When `expiry` runs out, if the server's pauses stay at `paused`.
    #[inline]
    pub(crate) fn expires(self, expiry: Millis, paused: Millis) -> Millis {
        self.at.saturating_add(expiry).saturating_add(paused.saturating_sub(self.paused))
    }
}
