//! Lets a node tell, without a message, that an offer could change nothing.

use std::sync::atomic::{AtomicI64, Ordering};

use heddle_policy::Resources;
use heddle_policy::resources::MAX_KINDS;

/// The least free space that is of use to anyone. A reader that catches it changing at worst makes one
/// needless offer, or makes its offer a heartbeat later.
pub(crate) struct OfferFilter([AtomicI64; MAX_KINDS]);

impl OfferFilter {
    pub(super) fn closed() -> Self {
        Self(Resources::UNLIMITED.0.map(AtomicI64::new))
    }

    /// A node that is reserved, or that reports finished containers, offers whatever this says.
    #[inline]
    pub(crate) fn wants(&self, free: &Resources) -> bool {
        self.0.iter().zip(free.0).all(|(least, free)| least.load(Ordering::Relaxed) <= free)
    }

    /// Writes only what changed, so that readers on other cores keep their cached copy.
    #[inline]
    pub(super) fn set(&self, least: Resources) {
        for (cell, amount) in self.0.iter().zip(least.0) {
            if cell.load(Ordering::Relaxed) != amount {
                cell.store(amount, Ordering::Relaxed);
            }
        }
    }
}
