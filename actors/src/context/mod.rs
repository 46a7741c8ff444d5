//! What the node and app actors share with each other and with the cluster's handle. Each part that changes
//! has an owner, which keeps its lock to itself.

mod app_counts;
mod app_handle;
mod change_log;
mod completed_apps;
mod directory;
mod event_buffer;
mod hosts;
mod labels;
mod memory;
mod node_handle;
mod pause_monitor;
mod recovery;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

pub use app_counts::AppStateCounts;
pub(crate) use app_counts::QueueAppCounts;
pub(crate) use app_handle::{AppHandle, AppStatus};
pub(crate) use completed_apps::CompletedApps;
pub(crate) use directory::Directory;
use heddle_policy::AppId;
use heddle_policy::lifecycle::node::{LaunchOrder, NodeRecord};
use heddle_policy::lifecycle::{ErrorKind, LifecycleSettings};
pub(crate) use hosts::HostListManager;
pub(crate) use labels::LabelManager;
pub(crate) use memory::{Charge, MemoryLimit};
pub(crate) use node_handle::{NodeHandle, NodeStatus};
pub(crate) use pause_monitor::PauseMonitor;
pub(crate) use recovery::RecoveryWait;
use tokio::sync::{broadcast, mpsc};

use self::change_log::ChangeLog;
use self::completed_apps::Displaced;
use crate::activity::ActivityQueue;
use crate::allocator::AllocatorHandle;
use crate::clock::Clock;
use crate::journal::{Change, Journal};
use crate::mail::Backlogs;
use crate::messages::{AppCall, CallResult, Event};
use crate::preemption::PreemptionHandle;

pub(crate) struct RmContext {
    pub clock: Clock,
    pub epoch: u32,
    pub settings: LifecycleSettings,
    /// `None` if nothing is stored.
    pub journal: Option<Arc<dyn Journal>>,
    /// `None` if no history is kept.
    pub activity: Option<Arc<ActivityQueue>>,
    pub backlogs: Backlogs,
    pub allocator: AllocatorHandle,
    pub preemption: PreemptionHandle,
    pub directory: Directory,

    pub labels: LabelManager,
    pub hosts: HostListManager,
    pub completed_apps: CompletedApps,
    pub app_counts: QueueAppCounts,
    pub recovery: RecoveryWait,
    pub pause_monitor: PauseMonitor,
    pub submission_memory: Arc<MemoryLimit>,
    pub ask_memory: Arc<MemoryLimit>,

    pub last_generation: AtomicU64,
    /// Copied from the configuration, so that a heartbeat need not load a snapshot.
    pub heartbeat_interval: AtomicU64,
    /// Nodes that changed state, for AMs.
    pub node_updates: ChangeLog<Arc<NodeRecord>>,
    pub events: broadcast::Sender<Event>,
    pub launch_orders: mpsc::UnboundedSender<LaunchOrder>,
}

impl RmContext {
    pub(crate) fn require_store(&self) -> CallResult<()> {
        let fault = self.journal.as_ref().and_then(|journal| journal.fault());
        fault.map_or(Ok(()), |why| Err(ErrorKind::Unsaved.because(format!("No change is taken now: {why}"))))
    }

    pub(crate) fn save(&self, change: Change) {
        if let Some(journal) = &self.journal {
            journal.write(change);
        }
    }

    pub(crate) fn once_saved(&self, then: impl FnOnce() + Send + 'static) {
        match &self.journal {
            Some(journal) => journal.once_saved(Box::new(then)),
            None => then(),
        }
    }

    pub(crate) fn announce(&self, event: Event) {
        // Nobody need be listening.
        let _ = self.events.send(event);
    }

    pub(crate) fn heartbeat_interval(&self) -> u64 {
        self.heartbeat_interval.load(Ordering::Relaxed)
    }

    /// Keeps the record of an app that has ended, and forgets the oldest beyond the cap.
    pub(crate) fn retire(&self, app: AppId, runs: usize) {
        let Displaced { lose_history, forgotten } = self.completed_apps.add(app, runs);
        for old in lose_history {
            self.directory.tell_app(old, AppCall::TrimHistory(0));
        }
        for old in forgotten {
            self.directory.shard(&old).apps.remove(&old);
            self.save(Change::ForgetApp(old));
        }
    }
}
