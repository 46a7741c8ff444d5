//! The wall clock, which may step. Every timer runs on monotonic time, so only tokens depend on it.

use std::time::{Instant, UNIX_EPOCH};

/// How long tokens that were stamped before a step stay good. It is their usual life.
const GRACE_MILLIS: i64 = 600_000;

/// Milliseconds since the epoch, for times that leave the process.
pub fn now() -> u64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}

/// The time against which a container's token expires.
///
/// It follows a step back at once. It follows a step forward only once tokens show that the ResourceManager
/// has made it too, and those from before have had their time. So no step ends a token early.
pub struct TokenClock {
    started: Instant,
    /// This clock less the monotonic one.
    offset: i64,
    /// When a token first agreed with a wall clock that is ahead of this one.
    agreed_at: Option<i64>,
}

impl Default for TokenClock {
    fn default() -> Self {
        Self { started: Instant::now(), offset: now() as i64, agreed_at: None }
    }
}

impl TokenClock {
    /// The time for a true token with this expiry.
    pub fn time_for(&mut self, expiry: i64) -> i64 {
        self.read(self.started.elapsed().as_millis() as i64, now() as i64, expiry)
    }

    fn read(&mut self, monotonic: i64, wall: i64, expiry: i64) -> i64 {
        const JITTER_MILLIS: i64 = 1000;
        let offset = wall - monotonic;
        if offset <= self.offset + JITTER_MILLIS
            || expiry >= wall && monotonic - *self.agreed_at.get_or_insert(monotonic) >= GRACE_MILLIS
        {
            (self.offset, self.agreed_at) = (offset, None);
        }
        monotonic + self.offset
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: i64 = 60_000;

    /// Whether a token is good, with all times in minutes. The wall clock began at 1000.
    fn checker() -> impl FnMut(i64, i64, i64) -> bool {
        let mut clock = TokenClock { offset: 1000 * MINUTE, ..Default::default() };
        move |monotonic, wall, expiry| {
            clock.read(monotonic * MINUTE, wall * MINUTE, expiry * MINUTE) <= expiry * MINUTE
        }
    }

    #[test]
    fn a_token_from_before_a_step_forward_keeps_its_life_and_later_ones_expire_again() {
        let mut is_good = checker();
        assert!(is_good(1, 1061, 1070) && is_good(2, 1062, 1010));
        assert!(is_good(12, 1072, 1080));
        assert!(!is_good(13, 1073, 1070));
    }

    #[test]
    fn a_step_on_this_node_alone_fails_no_fresh_token() {
        let mut is_good = checker();
        assert!(is_good(1, 1061, 1010) && is_good(500, 1560, 1510));
        assert!(!is_good(500, 1560, 1490));
    }

    #[test]
    fn a_step_back_is_followed_at_once() {
        let mut is_good = checker();
        assert!(is_good(1, 941, 951));
        assert!(!is_good(12, 952, 951));
    }
}
