//! The owner of the list of applications that have ended, which decides how long each is remembered.

use std::collections::VecDeque;

use heddle_policy::AppId;
use heddle_policy::lifecycle::app::HistoryBudget;
use parking_lot::Mutex;

use super::change_log::ChangeLog;

pub(crate) struct CompletedApps {
    max_apps: usize,
    kept: Mutex<Kept>,
    /// For nodes, which delete the applications' files.
    recent: ChangeLog<AppId>,
}

#[derive(Default)]
struct Kept {
    /// Oldest first.
    apps: VecDeque<AppId>,
    histories: HistoryBudget,
}

/// The older applications that make way for one that has just ended.
pub(crate) struct Displaced {
    pub lose_history: Vec<AppId>,
    pub forgotten: Vec<AppId>,
}

impl CompletedApps {
    pub(crate) fn new(max_apps: usize) -> Self {
        Self { max_apps, kept: Mutex::default(), recent: ChangeLog::default() }
    }

    /// `runs` is the length of its container history.
    pub(crate) fn add(&self, app: AppId, runs: usize) -> Displaced {
        self.recent.push(app);
        let mut kept = self.kept.lock();
        let lose_history = kept.histories.add(app, runs, self.max_apps);
        kept.apps.push_back(app);
        let excess = kept.apps.len().saturating_sub(self.max_apps);
        Displaced { lose_history, forgotten: kept.apps.drain(..excess).collect() }
    }

    /// The place from which a new reader follows [`Self::since`].
    pub(crate) fn end(&self) -> u64 {
        self.recent.end()
    }

    /// Those that ended after `place`, which moves to the end. `None` if they are too many to list.
    #[inline]
    pub(crate) fn since(&self, place: &mut u64) -> Option<Vec<AppId>> {
        let (apps, is_complete) = self.recent.read_on(place);
        is_complete.then_some(apps)
    }
}
