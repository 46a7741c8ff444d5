//! A list of recent changes that each reader follows from its own place, so that a change costs
//! its writer the same however many read it.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::RwLock;

const KEPT: usize = 100_000;

pub(crate) struct ChangeLog<T> {
    latest: RwLock<VecDeque<T>>,
    /// Changed only under the lock. A reader who is up to date needs nothing else.
    end: AtomicU64,
}

impl<T> Default for ChangeLog<T> {
    fn default() -> Self {
        Self { latest: RwLock::default(), end: AtomicU64::new(0) }
    }
}

impl<T: Clone> ChangeLog<T> {
    pub(crate) fn push(&self, item: T) {
        let mut latest = self.latest.write();
        if latest.len() == KEPT {
            latest.pop_front();
        }
        latest.push_back(item);
        self.end.fetch_add(1, Ordering::Release);
    }

    pub(crate) fn end(&self) -> u64 {
        self.end.load(Ordering::Acquire)
    }

    /// What came after `place`, which moves to the end, and whether that is all of it.
    pub(crate) fn read_on(&self, place: &mut u64) -> (Vec<T>, bool) {
        if *place == self.end() {
            return (Vec::new(), true);
        }
        let latest = self.latest.read();
        let unread = (self.end() - std::mem::replace(place, self.end())) as usize;
        (latest.range(latest.len().saturating_sub(unread)..).cloned().collect(), unread <= latest.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_gets_each_item_once_and_learns_when_it_fell_behind() {
        let (change_log, mut place) = (ChangeLog::default(), 0);
        change_log.push(7);
        assert_eq!(change_log.read_on(&mut place), (vec![7], true));
        assert_eq!(change_log.read_on(&mut place), (vec![], true));
        (0..=KEPT).for_each(|item| change_log.push(item));
        let (items, is_complete) = change_log.read_on(&mut place);
        assert_eq!((items[0], items.len(), is_complete), (1, KEPT, false));
    }
}
