//! What nodes have said of an application's containers, and it has yet to read.
//!
//! A node's containers belong to as many applications, so a message for each would cost more than the news.
//! The application empties its tray before every step, and so never acts without it.

use heddle_policy::Millis;
use heddle_policy::lifecycle::app::News;
use parking_lot::Mutex;

/// The application is woken for this much, which bounds what a tray holds.
const BATCH: usize = 32;

/// In order of arrival, each with its time.
#[derive(Default)]
pub struct Tray(Mutex<Vec<(Millis, News)>>);

/// When the application must be woken for what was just put in.
#[derive(Debug, PartialEq, Eq)]
pub enum Wake {
    Now,
    Soon,
    AlreadyDue,
}

impl Tray {
    pub fn put(&self, at: Millis, news: News) -> Wake {
        let (is_urgent, mut unread) = (news.is_urgent(), self.0.lock());
        unread.push((at, news));
        match unread.len() {
            length if is_urgent || length == BATCH => Wake::Now,
            1 => Wake::Soon,
            _ => Wake::AlreadyDue,
        }
    }

    pub fn take(&self) -> Vec<(Millis, News)> {
        std::mem::take(&mut self.0.lock())
    }
}
