//! Measures the server's own pauses. Nobody expires for silence while it is frozen or a thread is swamped.

use std::convert::Infallible;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use heddle_policy::Millis;
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use crate::clock::Clock;

const PULSE: Duration = Duration::from_millis(250);
/// A thread is swamped when what reaches its sockets waits for this long.
const SWAMPED: Millis = 1000;

pub(crate) struct PauseMonitor {
    paused: AtomicU64,
    reviewed: AtomicU64,
    /// When each watched thread last came round.
    pulses: Mutex<Vec<Weak<AtomicU64>>>,
}

impl PauseMonitor {
    pub(crate) fn new(now: Millis) -> Self {
        Self { paused: 0.into(), reviewed: now.into(), pulses: Mutex::default() }
    }

    /// For how long, in all, the server has not been listening.
    #[inline]
    pub(crate) fn paused(&self) -> Millis {
        self.paused.load(Ordering::Relaxed)
    }

    /// Watches the current thread for as long as it runs.
    pub(crate) fn watch_this_thread(&self, clock: Clock) {
        let pulse = Arc::new(AtomicU64::new(clock.now()));
        self.pulses.lock().push(Arc::downgrade(&pulse));
        tokio::task::spawn_local(async move {
            let Err(error) = beat(&clock, &pulse).await;
            tracing::warn!(%error, "a thread is no longer watched for overload");
        });
    }

    /// Of the time since the last review, up to `expected` was spent listening, if every thread kept up.
    pub(crate) fn review(&self, now: Millis, expected: Millis) {
        let mut pulses = self.pulses.lock();
        pulses.retain(|pulse| pulse.strong_count() > 0);
        let is_late = |pulse: Arc<AtomicU64>| now > pulse.load(Ordering::Relaxed) + SWAMPED;
        let listened = if pulses.iter().filter_map(Weak::upgrade).any(is_late) { 0 } else { expected };
        let passed = now - self.reviewed.swap(now, Ordering::Relaxed);
        self.paused.fetch_add(passed.saturating_sub(listened), Ordering::Relaxed);
    }
}

/// The pulse goes through a socket, and so waits its turn behind the calls that have arrived.
async fn beat(clock: &Clock, pulse: &AtomicU64) -> io::Result<Infallible> {
    let (mut near, mut far) = UnixStream::pair()?;
    loop {
        tokio::time::sleep(PULSE).await;
        near.write_u8(0).await?;
        // A read that leaves room shows that the socket is drained, so the next one waits to be woken.
        far.read_buf(&mut &mut [0; 2][..]).await?;
        pulse.store(clock.now(), Ordering::Relaxed);
    }
}
