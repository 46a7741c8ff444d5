//! Which queue an app goes to, and at what priority.

mod capacity;
mod fair;
mod lookup;
mod priority;

pub use capacity::{Unusable, check_target};
pub use fair::with_root;
pub use lookup::DeclaredQueues;
pub use priority::{PriorityDenied, app_priority};

use crate::Name;
use crate::acl::Identity;
use crate::config::{
    CapacityQueueSpec, DEFAULT_QUEUE, DEFAULT_QUEUE_PATH, MAX_QUEUE_DEPTH, SchedulerConfig, SchedulerKind,
    short_name,
};
use crate::request::{Refusal, RefusalKind};
use crate::spec::QueueSpec;

const MAX_PATH_BYTES: usize = 1024;

#[derive(Clone, Copy, Debug)]
pub struct PlacementRequest<'a> {
    pub identity: &'a Identity,
    /// As the client wrote it. Empty means `default`.
    pub queue: &'a str,
    pub app_name: &'a str,
}

/// A leaf's full path. It and its parents may have to be made with `dynamic_child`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placed {
    pub path: Name,
    /// Whether one of Capacity's mapping rules chose it.
    pub is_mapped: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct QueueFacts<'a> {
    pub is_leaf: bool,
    /// Made on demand, or no longer in the file.
    pub is_dynamic: bool,
    /// `None` under Fair.
    pub spec: Option<&'a CapacityQueueSpec>,
}

/// The queues that exist now.
pub trait QueueLookup {
    fn queue(&self, path: &str) -> Option<QueueFacts<'_>>;

    /// The full paths of the queues, leaves or not, whose last part is `name`.
    fn paths_named(&self, name: &str) -> Vec<Name>;
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PlacementError {
    #[error("submitted by user {user} to unknown queue: {queue}")]
    UnknownQueue { user: Name, queue: Name },
    #[error("submitted by user {user} to ambiguous queue: {queue} Please use full queue path instead.")]
    Ambiguous { user: Name, queue: Name },
    #[error("submitted by user {user} to non-leaf queue: {queue}")]
    NotLeaf { user: Name, queue: Name },
    #[error("submitted by user {user} with an illegal queue name ({queue}): {why}")]
    IllegalName { user: Name, queue: Name, why: &'static str },
    #[error("submitted by user {user}: application rejected by placement rules: {why}")]
    Rejected { user: Name, why: String },
}

/// The leaf that an app belongs in. An error reads on from "Application `id` ".
pub fn place(
    config: &SchedulerConfig,
    request: &PlacementRequest<'_>,
    queues: &impl QueueLookup,
) -> Result<Placed, PlacementError> {
    let queue = if request.queue.is_empty() { DEFAULT_QUEUE } else { request.queue };
    let request = &PlacementRequest { queue, ..*request };
    let path = match &config.kind {
        SchedulerKind::Fifo(_) => DEFAULT_QUEUE_PATH.into(),
        SchedulerKind::Capacity(capacity) => return capacity::place(capacity, request, queues),
        SchedulerKind::Fair(fair) => fair::place(fair, request, queues)?,
    };
    Ok(Placed { path, is_mapped: false })
}

/// The full path of a queue in Hadoop's store, which may have only the leaf's name. For a leaf that was made on
/// demand, the mapping rules then give the rest.
pub fn stored_queue_path(
    config: &SchedulerConfig,
    request: &PlacementRequest<'_>,
    queues: &impl QueueLookup,
) -> Name {
    let PlacementRequest { queue, identity, .. } = *request;
    if let SchedulerKind::Fifo(_) = config.kind {
        return DEFAULT_QUEUE_PATH.into();
    }
    let mapped = || {
        let path = place(config, request, queues).ok()?.path;
        short_name(&path).eq_ignore_ascii_case(queue).then_some(path)
    };
    let named = move_target(config, queue, &identity.user, queues).ok().flatten();
    named.or_else(mapped).unwrap_or_else(|| queue.into())
}

/// The full path of the queue that a move names, if the name is known.
pub(crate) fn move_target(
    config: &SchedulerConfig,
    name: &str,
    user: &Name,
    queues: &impl QueueLookup,
) -> Result<Option<Name>, Refusal> {
    match &config.kind {
        SchedulerKind::Fifo(_) => {
            Err(RefusalKind::Unsupported.because("FifoScheduler does not support moving apps between queues"))
        }
        SchedulerKind::Capacity(_) => Ok(capacity::resolve_queue(name, user, queues).ok()),
        SchedulerKind::Fair(_) => Ok(Some(with_root(name).into())),
    }
}

/// `None` if the queue's scheduler has no priorities.
pub(crate) fn priority_in(
    leaf: &QueueSpec,
    requested: Option<i32>,
    who: &Identity,
    config: &SchedulerConfig,
) -> Option<Result<i32, PriorityDenied>> {
    leaf.capacity().map(|leaf| app_priority(requested, who, leaf, config))
}

/// A user's or group's name as one part of a path.
fn without_dots(name: &str) -> String {
    name.replace('.', "_dot_")
}

/// Clients choose the names of queues that are made on demand.
fn check_new_path(path: &str) -> Result<(), Unusable> {
    let why = if path.len() > MAX_PATH_BYTES {
        "the path is longer than 1024 bytes"
    } else if path.split('.').count() > MAX_QUEUE_DEPTH {
        "the path has more than 64 levels"
    } else if path.split('.').any(|part| part.is_empty() || part.trim() != part) {
        "a part of the path is empty, or starts or ends with a space"
    } else if path.contains(char::is_control) {
        "the path has a control character"
    } else {
        return Ok(());
    };
    Err(Unusable::Illegal(why))
}
