//! Whether the server is listening. Nobody expires for silence while it is frozen or a thread is swamped.

use std::convert::Infallible;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use heddle_policy::Millis;
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use super::Cluster;
use crate::clock::Clock;

const PULSE: Duration = Duration::from_millis(250);
/// A thread is swamped when what reaches its sockets waits for this long.
const SWAMPED: Millis = 1000;

pub struct Attention {
    lapsed: AtomicU64,
    reviewed: AtomicU64,
    /// When each watched thread last came round.
    pulses: Mutex<Vec<Weak<AtomicU64>>>,
}

impl Attention {
    pub fn new(now: Millis) -> Self {
        Self { lapsed: 0.into(), reviewed: now.into(), pulses: Mutex::default() }
    }

    /// For how long, in all, the server has not been listening.
    #[inline]
    pub fn lapsed(&self) -> Millis {
        self.lapsed.load(Ordering::Relaxed)
    }

    /// Of the time since the last review, up to `expected` was spent listening, if every thread kept up.
    pub fn review(&self, now: Millis, expected: Millis) {
        let mut pulses = self.pulses.lock();
        pulses.retain(|pulse| pulse.strong_count() > 0);
        let is_late = |pulse: Arc<AtomicU64>| now > pulse.load(Ordering::Relaxed) + SWAMPED;
        let listened = if pulses.iter().filter_map(Weak::upgrade).any(is_late) { 0 } else { expected };
        let passed = now - self.reviewed.swap(now, Ordering::Relaxed);
        self.lapsed.fetch_add(passed.saturating_sub(listened), Ordering::Relaxed);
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

impl Cluster {
    /// Call it on each thread that takes the calls of nodes or AMs.
    pub fn watch_this_thread(&self) {
        let (clock, pulse) = (self.clock().clone(), Arc::new(AtomicU64::new(self.now())));
        if clock.is_manual() {
            return;
        }
        self.0.attention.pulses.lock().push(Arc::downgrade(&pulse));
        tokio::task::spawn_local(async move {
            let Err(error) = beat(&clock, &pulse).await;
            tracing::warn!(%error, "a thread is no longer watched for overload");
        });
    }

    /// For how long, in all, the server has been too busy to listen.
    pub fn lapsed(&self) -> Millis {
        self.0.attention.lapsed()
    }
}
