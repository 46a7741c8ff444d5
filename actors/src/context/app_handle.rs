//! How others reach an app actor, and what they can read of it without a message.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};

use arc_swap::ArcSwapOption;
use heddle_policy::Millis;
use heddle_policy::lifecycle::NEVER;
use heddle_policy::lifecycle::app::AppRecord;

use super::event_buffer::EventBuffer;
use crate::mail::Mailbox;
use crate::messages::AppCall;

pub(crate) struct AppHandle {
    pub mailbox: Mailbox<AppCall>,
    pub status: Arc<AppStatus>,
}

/// What the actor posts for others to read without a message.
pub(crate) struct AppStatus {
    /// Empty until the application is admitted.
    pub record: ArcSwapOption<AppRecord>,
    pub event_buffer: EventBuffer,
    deadline: AtomicU64,
    over: AtomicBool,
    runs: AtomicUsize,
    replies: AtomicU64,
}

impl AppStatus {
    pub(crate) fn new() -> Self {
        Self {
            record: ArcSwapOption::empty(),
            event_buffer: EventBuffer::default(),
            deadline: NEVER.into(),
            over: false.into(),
            runs: 0.into(),
            replies: 0.into(),
        }
    }

    pub(crate) fn post_figures(&self, deadline: Millis, runs: usize) {
        self.deadline.store(deadline, Ordering::Relaxed);
        self.runs.store(runs, Ordering::Relaxed);
    }

    pub(crate) fn count_reply(&self) {
        self.replies.fetch_add(1, Ordering::SeqCst);
    }

    pub(crate) fn mark_over(&self) {
        self.over.store(true, Ordering::Release);
    }

    pub(crate) fn deadline(&self) -> Millis {
        self.deadline.load(Ordering::Relaxed)
    }

    /// How many ended containers it remembers.
    pub(crate) fn runs(&self) -> usize {
        self.runs.load(Ordering::Relaxed)
    }

    /// How many allocate calls it has answered with all its news in the store, unless it is over.
    pub(crate) fn replies(&self) -> Option<u64> {
        (!self.is_over()).then(|| self.replies.load(Ordering::SeqCst))
    }

    /// Whether it has ended and given up its last container.
    pub(crate) fn is_over(&self) -> bool {
        self.over.load(Ordering::Acquire)
    }
}
