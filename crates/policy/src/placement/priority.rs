//! The priority that an app gets in its queue.

use crate::Name;
use crate::acl::Identity;
use crate::config::{CapacityQueueSpec, SchedulerConfig};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "User {user} does not have permission to submit/update an application in {queue} at priority {priority}"
)]
pub struct PriorityDenied {
    pub user: Name,
    pub queue: Name,
    pub priority: i32,
}

/// The priority that an app gets in a Capacity leaf, on submission or on a change.
pub fn app_priority(
    requested: Option<i32>,
    who: &Identity,
    leaf: &CapacityQueueSpec,
    config: &SchedulerConfig,
) -> Result<i32, PriorityDenied> {
    let entries = if config.acls_enabled { &leaf.priority_acls.0[..] } else { &[] };
    let theirs = || entries.iter().filter(|entry| entry.acl.allows(who));
    let default = || theirs().max_by_key(|entry| entry.max_priority).and_then(|entry| entry.default_priority);
    let priority =
        requested.or_else(default).unwrap_or(leaf.default_app_priority).min(config.max_app_priority);
    if entries.is_empty() || theirs().any(|entry| priority <= entry.max_priority) {
        return Ok(priority);
    }
    Err(PriorityDenied { user: who.user.clone(), queue: leaf.path.clone(), priority })
}
