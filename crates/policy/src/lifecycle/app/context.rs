//! What an application needs to know of the rest of the cluster, and what it tells it.

use std::sync::Arc;

use crate::container::{Container, NodeInfo};
use crate::lifecycle::LifecycleSettings;
use crate::lifecycle::exit::{self, Exit};
use crate::lifecycle::node::{AmLaunch, NodeRecord, Resized};
use crate::view::SchedulerView;
use crate::{AppId, AttemptId, ContainerId, Millis, Name};

pub trait AppContext {
    /// On the steady clock, which deadlines go by.
    fn now(&self) -> Millis;
    /// How far the wall clock is ahead of the steady one.
    fn wall_offset(&self) -> i64;
    /// What records show.
    fn wall(&self) -> Millis {
        self.now().saturating_add_signed(self.wall_offset())
    }
    fn has_store(&self) -> bool;
    fn keeps_history(&self) -> bool;
    fn settings(&self) -> &LifecycleSettings;
    /// For how long, in all, the server has been too busy to listen.
    fn paused(&self) -> Millis;
    fn view(&self) -> Arc<SchedulerView>;
    /// The nodes that have changed state since the last call.
    fn updated_nodes(&mut self) -> Vec<Arc<NodeRecord>>;
    fn emit(&mut self, effect: AppEffect);
}

/// What a node says of one container.
#[derive(Debug)]
pub enum RmContainerEvent {
    Granted(Arc<Container>),
    Resized(Resized),
    Ended(Arc<Container>, Exit),
    /// It was granted before the server restarted, and still runs.
    Adopted(Arc<Container>),
    /// It was granted before the server restarted, and has ended.
    Missed(Arc<NodeInfo>, Exit),
}

impl RmContainerEvent {
    pub fn app(&self) -> AppId {
        match self {
            Self::Granted(container) | Self::Ended(container, _) | Self::Adopted(container) => {
                container.id.app()
            }
            Self::Missed(_, exit) => exit.container.app(),
            Self::Resized(resized) => resized.container.id.app(),
        }
    }

    /// Whether it starts or ends an attempt, or shows in the record. The rest can wait for the AM's next call.
    pub fn is_urgent(&self) -> bool {
        match self {
            Self::Granted(container) => container.is_am,
            Self::Ended(container, exit) => container.is_am || exit.status == exit::PREEMPTED,
            Self::Missed(..) => true,
            Self::Adopted(_) | Self::Resized(_) => false,
        }
    }
}

#[derive(Debug)]
pub enum AppEffect {
    StartAttempt {
        attempt: AttemptId,
        avoid: Vec<Name>,
    },
    EndAttempt {
        attempt: AttemptId,
        keep: Vec<ContainerId>,
    },
    /// When its lifetime runs out.
    Expires(Millis),
    /// The application holds nothing any more, and nodes may delete its files.
    Leave,
    /// The AM never received it.
    HandBack(Arc<Container>),
    /// It outlasted a restart of the server, and is no longer wanted.
    Free(ContainerId),
    /// The attempt must be on disk first.
    Launch(AmLaunch),
    ExpireUnlessLaunched(Arc<Container>),
    Preempted(Arc<Container>),
}
