//! How containers end, with Hadoop's exit statuses.

use crate::{ContainerId, Name};

pub const SUCCESS: i32 = 0;
/// Released, expired, or lost with its node.
pub const ABORTED: i32 = -100;
pub const DISKS_FAILED: i32 = -101;
pub const PREEMPTED: i32 = -102;
pub const OVER_VIRTUAL_MEMORY: i32 = -103;
pub const OVER_PHYSICAL_MEMORY: i32 = -104;
pub const KILLED_BY_AM: i32 = -105;
pub const KILLED_BY_RM: i32 = -106;
pub const KILLED_AFTER_APP: i32 = -107;
/// There is no exit code.
pub const NONE: i32 = -1000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Exit {
    pub container: ContainerId,
    pub status: i32,
    pub diagnostics: Option<Name>,
}

impl Exit {
    pub fn success(container: ContainerId) -> Self {
        Self { container, status: SUCCESS, diagnostics: None }
    }

    /// The same end for each of `containers`.
    pub fn all(containers: impl IntoIterator<Item = ContainerId>, status: i32, why: Name) -> Vec<Self> {
        containers
            .into_iter()
            .map(|container| Self { container, status, diagnostics: Some(why.clone()) })
            .collect()
    }
}

/// An AM that the cluster itself took away costs its app no attempt.
pub fn costs_an_attempt(status: i32) -> bool {
    !matches!(status, PREEMPTED | ABORTED | DISKS_FAILED | KILLED_BY_RM)
}

/// Whether the next AM may fare better on another host.
pub(crate) fn blames_the_host(status: i32) -> bool {
    status != SUCCESS && !(KILLED_AFTER_APP..=ABORTED).contains(&status)
}
