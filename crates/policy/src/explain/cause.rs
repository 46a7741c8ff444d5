//! A refusal, with whom it concerns and the setting that would lift it.

use crate::reason::{Blocked, Reason};
use crate::{Name, Resources};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct WaitCause {
    pub(super) blocked: Blocked,
    /// `None` is the app's own leaf.
    pub(super) queue: Option<Name>,
    pub(super) setting: Option<Name>,
    /// `None` is the size that the key asks of any node.
    pub(super) size: Option<Resources>,
    /// No amount of waiting helps.
    pub(super) is_permanent: bool,
}

impl<T: Into<Blocked>> From<T> for WaitCause {
    fn from(blocked: T) -> Self {
        Self { blocked: blocked.into(), queue: None, setting: None, size: None, is_permanent: false }
    }
}

impl WaitCause {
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
}
