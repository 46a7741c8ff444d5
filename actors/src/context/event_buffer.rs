//! What nodes have said of an application's containers, and it has yet to read.
//!
//! A node's containers belong to as many applications, so a message for each would cost more than handling them.
//! The application empties its buffer before every step, and so never acts on old facts.

use heddle_policy::Millis;
use heddle_policy::lifecycle::app::RmContainerEvent;
use parking_lot::Mutex;

/// The application is woken for this much, which bounds what a buffer holds.
const BATCH: usize = 32;

/// In order of arrival, each with its time.
#[derive(Default)]
pub(crate) struct EventBuffer(Mutex<Vec<(Millis, RmContainerEvent)>>);

/// When the application must be woken for what was just put in.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Wake {
    Now,
    Soon,
    AlreadyDue,
}

impl EventBuffer {
    pub(crate) fn put(&self, at: Millis, event: RmContainerEvent) -> Wake {
        let (is_urgent, mut unread) = (event.is_urgent(), self.0.lock());
        unread.push((at, event));
        match unread.len() {
            length if is_urgent || length == BATCH => Wake::Now,
            1 => Wake::Soon,
            _ => Wake::AlreadyDue,
        }
    }

    pub(crate) fn take(&self) -> Vec<(Millis, RmContainerEvent)> {
        std::mem::take(&mut self.0.lock())
    }
}
