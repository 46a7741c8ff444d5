//! What the one launcher of ApplicationMasters is told, and what it answers.

use heddle_actors::cluster::{Cluster, LaunchOrder};
use heddle_policy::AttemptId;
use tokio::sync::mpsc::UnboundedReceiver;

use crate::service::Service;

/// It answers each order to start an AM with one of its methods.
#[derive(Clone)]
pub struct LaunchReporter(Cluster);

impl Service {
    /// Only the first caller gets them.
    pub fn take_launch_orders(&self) -> Option<(UnboundedReceiver<LaunchOrder>, LaunchReporter)> {
        Some((self.actors().take_launch_orders()?, LaunchReporter(self.actors().clone())))
    }
}

impl LaunchReporter {
    pub fn launched(&self, attempt: AttemptId) {
        self.0.am_launched(attempt);
    }

    pub fn failed(&self, attempt: AttemptId, diagnostics: String) {
        self.0.am_launch_failed(attempt, diagnostics);
    }

    /// The node went away during the launch, which costs the application no attempt.
    pub fn aborted(&self, attempt: AttemptId, diagnostics: String) {
        self.0.am_launch_aborted(attempt, diagnostics);
    }
}
