//! What a running scheduler refuses in a configuration that is valid by itself.

use rustc_hash::FxHashMap;

use super::{CapacityConfig, CapacityQueueSpec, QueueState, SchedulerConfig, keys, parent_path};

/// A queue that exists now.
#[derive(Clone, Copy, Debug)]
pub struct LiveQueue<'a> {
    pub path: &'a str,
    pub is_leaf: bool,
    pub is_dynamic: bool,
    pub state: QueueState,
    /// Whether it or any queue below it holds an app.
    pub has_apps: bool,
    /// `None` under FIFO and Fair.
    pub spec: Option<&'a CapacityQueueSpec>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct RefreshFault {
    pub key: String,
    pub message: String,
}

/// Every reason to refuse `new`. None means that the refresh may go ahead.
pub fn check_refresh(
    live: &[LiveQueue<'_>],
    old: &SchedulerConfig,
    new: &SchedulerConfig,
) -> Vec<RefreshFault> {
    let restart = |key: &str, what| RefreshFault {
        key: key.to_owned(),
        message: format!("Changing {what} ({key}) needs a restart."),
    };
    if old.kind.name() != new.kind.name() {
        return vec![restart(keys::SCHEDULER_CLASS, "the scheduler")];
    }
    if old.types != new.types {
        return vec![restart(keys::RESOURCE_TYPES, "the resource types")];
    }
    let Some(capacity) = new.as_capacity() else { return Vec::new() };
    let declared: FxHashMap<&str, _> = capacity.root.walk().map(|spec| (&*spec.path, spec)).collect();
    let mut faults = Vec::new();
    for queue in live {
        let Some(spec) = declared.get(queue.path) else {
            faults.extend(removal(queue, capacity, new.drain_removed_queues));
            continue;
        };
        faults.extend(conversion(queue, spec));
        faults.extend(smaller_containers(queue, spec, old, new));
        faults.extend(starts_under_stopped(queue, spec));
    }
    faults
}

fn fault(path: &str, setting: &str, message: String) -> Option<RefreshFault> {
    Some(RefreshFault { key: keys::of_queue(path, setting), message })
}

fn removal(queue: &LiveQueue<'_>, new: &CapacityConfig, drain: bool) -> Option<RefreshFault> {
    let LiveQueue { path, state, .. } = *queue;
    let is_stopped = state == QueueState::Stopped || new.stopped_undeclared.contains(path);
    if drain || queue.is_dynamic || (is_stopped && !queue.has_apps) {
        return None;
    }
    let message = format!(
        "{path} cannot be deleted from the capacity scheduler configuration, as the queue is not yet in \
         stopped state. Current State : {}. Stop it and let its apps finish, or set {} to true.",
        state.name(),
        keys::DRAIN_REMOVED_QUEUES,
    );
    fault(parent_path(path)?, "queues", message)
}

fn conversion(queue: &LiveQueue<'_>, spec: &CapacityQueueSpec) -> Option<RefreshFault> {
    let LiveQueue { path, state, .. } = *queue;
    let is_stopped = state == QueueState::Stopped || spec.state == Some(QueueState::Stopped);
    if queue.is_leaf && spec.is_parent && (queue.has_apps || !is_stopped) {
        let message = format!(
            "Can not convert the leaf queue: {path} to parent queue since it is not yet in stopped state. \
             Current State : {}. Stop it and let its apps finish first.",
            state.name(),
        );
        return fault(path, "queues", message);
    }
    if !queue.is_leaf && !spec.is_parent && queue.has_apps {
        let message = format!("Can not convert the parent queue: {path} to leaf queue while it holds apps.");
        return fault(path, "queues", message);
    }
    if !queue.is_leaf && queue.spec?.has_legacy_auto_create() != spec.has_legacy_auto_create() {
        let message =
            format!("auto-create-child-queue.enabled cannot change on the existing parent queue {path}.");
        return fault(path, "auto-create-child-queue.enabled", message);
    }
    None
}

/// Running AMs were told the old maximum, and may go on asking for it.
fn smaller_containers(
    queue: &LiveQueue<'_>,
    spec: &CapacityQueueSpec,
    old: &SchedulerConfig,
    new: &SchedulerConfig,
) -> Option<RefreshFault> {
    let before = queue.spec?.max_allocation.unwrap_or(old.max_allocation);
    let after = spec.max_allocation.unwrap_or(new.max_allocation);
    if !queue.is_leaf || spec.is_parent || before.fits_in(&after) {
        return None;
    }
    let message = format!(
        "Trying to reinitialize {} the maximum allocation size can not be decreased! Current setting: {}, \
         trying to set it to: {}",
        queue.path,
        old.types.show(before),
        new.types.show(after),
    );
    fault(queue.path, "maximum-allocation", message)
}

/// A parent that the new file is silent about keeps its state.
fn starts_under_stopped(parent: &LiveQueue<'_>, spec: &CapacityQueueSpec) -> Option<RefreshFault> {
    if parent.state != QueueState::Stopped || spec.state.is_some() {
        return None;
    }
    let child = spec.children.iter().find(|child| child.state == Some(QueueState::Running))?;
    let message = format!(
        "The parent Queue:{} is not running, so {} cannot be. Set the parent's state to RUNNING too.",
        parent.path, child.path,
    );
    fault(parent.path, "state", message)
}
