//! A refusal, with whom it concerns and the setting that would lift it.

use crate::config::{SchedulerConfig, SchedulerKind, keys};
use crate::reason::{Blocked, Figure, Reason};
use crate::tree::Queue;
use crate::{Name, Resources};

#[derive(Clone, Debug, PartialEq)]
pub struct Obstacle {
    pub(super) blocked: Blocked,
    /// `None` is the app's own leaf.
    pub(super) queue: Option<Name>,
    pub(super) setting: Option<Name>,
    /// `None` is the size that the key asks of any node.
    pub(super) size: Option<Resources>,
    /// No amount of waiting helps.
    pub(super) is_permanent: bool,
}

impl<T: Into<Blocked>> From<T> for Obstacle {
    fn from(blocked: T) -> Self {
        Self { blocked: blocked.into(), queue: None, setting: None, size: None, is_permanent: false }
    }
}

impl Obstacle {
    /// Whether heartbeats alone will end the wait.
    pub(super) fn is_passing(&self) -> bool {
        matches!(self.blocked.reason, Reason::NextHeartbeat | Reason::LocalityDelay)
    }

    pub(super) fn set_by(self, setting: impl Into<Name>) -> Self {
        Self { setting: Some(setting.into()), ..self }
    }

    pub(super) fn in_queue(self, path: &Name) -> Self {
        Self { queue: Some(path.clone()), ..self }
    }

    pub(super) fn for_size(self, size: Resources) -> Self {
        Self { size: Some(size), ..self }
    }

    pub(super) fn permanent_if(self, is_permanent: bool) -> Self {
        Self { is_permanent, ..self }
    }

    pub(crate) fn running_apps(
        blocked: Blocked,
        queue: &Queue,
        user: &str,
        config: &SchedulerConfig,
    ) -> Self {
        let setting = match (&config.kind, blocked.reason == Reason::UserRunningApps) {
            (SchedulerKind::Capacity(capacity), true)
                if capacity.user_max_parallel_apps.contains_key(user) =>
            {
                format!("{}user.{user}.max-parallel-apps", keys::CAPACITY)
            }
            (SchedulerKind::Capacity(_), true) => format!("{}user.max-parallel-apps", keys::CAPACITY),
            (SchedulerKind::Capacity(_), false) => keys::of_queue(&queue.path, "max-parallel-apps"),
            (SchedulerKind::Fair(fair), true) if !fair.user_max_apps.contains_key(user) => {
                "userMaxAppsDefault".into()
            }
            _ => "maxRunningApps".into(),
        };
        Self::from(blocked)
            .in_queue(&queue.path)
            .set_by(setting)
            .permanent_if(blocked.limit == Figure::Apps(0))
    }
}
