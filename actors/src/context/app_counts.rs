//! Applications counted by state, for each queue and its ancestors.

use std::iter::successors;

use heddle_policy::Name;
use heddle_policy::config::parent_path;
use heddle_policy::lifecycle::app::{AppRecord, AppState};
use heddle_policy::view::SchedulerView;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

/// `accepted` and `running` count applications now; the others are totals since start-up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct AppStateCounts {
    pub submitted: u64,
    pub accepted: u64,
    pub running: u64,
    pub finished: u64,
    pub failed: u64,
    pub killed: u64,
}

impl AppStateCounts {
    fn of(&mut self, state: AppState) -> &mut u64 {
        match state {
            AppState::New | AppState::NewSaving | AppState::Submitted | AppState::Accepted => {
                &mut self.accepted
            }
            AppState::Running => &mut self.running,
            AppState::Finished => &mut self.finished,
            AppState::Failed => &mut self.failed,
            AppState::Killed => &mut self.killed,
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct QueueAppCounts(Mutex<FxHashMap<Name, AppStateCounts>>);

impl QueueAppCounts {
    pub(crate) fn of(&self, queue: &str) -> AppStateCounts {
        self.0.lock().get(queue).copied().unwrap_or_default()
    }

    pub(crate) fn all(&self) -> FxHashMap<Name, AppStateCounts> {
        self.0.lock().clone()
    }

    pub(crate) fn replace(&self, before: Option<&AppRecord>, after: &AppRecord) {
        let mut all = self.0.lock();
        match before {
            // A move that crossed a kill changes the queue of an application that has been counted for good.
            Some(before) if before.state.is_final() => return,
            Some(before) => along(&mut all, &before.queue, |counts| *counts.of(before.state) -= 1),
            None => along(&mut all, &after.queue, |counts| counts.submitted += 1),
        }
        along(&mut all, &after.queue, |counts| *counts.of(after.state) += 1);
    }

    /// Drops the figures of queues that are gone, so that queues made on demand leave nothing behind.
    pub(crate) fn prune(&self, view: &SchedulerView) {
        self.0
            .lock()
            .retain(|path, counts| counts.accepted + counts.running > 0 || view.queue(path).is_some());
    }
}

fn along(all: &mut FxHashMap<Name, AppStateCounts>, leaf: &str, change: impl Fn(&mut AppStateCounts)) {
    for path in successors(Some(leaf), |path| parent_path(path)) {
        change(all.entry(path.into()).or_default());
    }
}
