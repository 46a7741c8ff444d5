//! How long a node or an AM has been silent. Time in which the server was not listening does not count.

use crate::Millis;

/// A moment on the clock, and the server's lapses up to then.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Heard {
    pub at: Millis,
    pub lapsed: Millis,
}

impl Heard {
    /// When `expiry` runs out, if the lapses stay at `lapsed`.
    #[inline]
    pub fn expires(self, expiry: Millis, lapsed: Millis) -> Millis {
        self.at.saturating_add(expiry).saturating_add(lapsed.saturating_sub(self.lapsed))
    }
}
