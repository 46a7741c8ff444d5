//! What applications have done, on its way to the history.

use std::sync::Arc;

use heddle_policy::Millis;
use heddle_policy::lifecycle::app::activity::Activity;
use heddle_policy::lifecycle::app::{AppRecord, ContainerHistory};
use parking_lot::Mutex;

/// An application sends one whenever its record changes, and each second in which it does anything.
pub struct ActivityReport {
    /// On the steady clock.
    pub at: Millis,
    pub record: Arc<AppRecord>,
    pub activity: Activity,
    /// Once it has ended.
    pub containers: Option<ContainerHistory>,
}

/// Its reader must never wait for a database.
#[derive(Default)]
pub struct ActivityQueue(Mutex<Vec<ActivityReport>>);

impl ActivityQueue {
    pub(crate) fn put(&self, report: ActivityReport) {
        self.0.lock().push(report);
    }

    pub fn take(&self) -> Vec<ActivityReport> {
        std::mem::take(&mut self.0.lock())
    }
}
