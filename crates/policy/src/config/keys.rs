//! The names of settings that messages point at.

/// What every Capacity key starts with.
pub const CAPACITY: &str = "yarn.scheduler.capacity.";
/// What every Fair site key starts with.
pub const FAIR: &str = "yarn.scheduler.fair.";
/// What every key of Capacity's preemption policy starts with.
pub const PREEMPTION: &str = "yarn.resourcemanager.monitor.capacity.preemption.";

pub const SCHEDULER_CLASS: &str = "yarn.resourcemanager.scheduler.class";
pub const RESOURCE_TYPES: &str = "yarn.resource-types";
pub const RULES: &str = "heddle.scheduler.rules";
pub const DRAIN_REMOVED_QUEUES: &str = "heddle.scheduler.drain-removed-queues";
pub const MAX_RESERVED_NODES_PER_APP: &str = "heddle.scheduler.max-reserved-nodes-per-app";
pub const MAX_WAIT_SECONDS: &str = "heddle.scheduler.max-wait-seconds";
pub const GANG_TIMEOUT_SECONDS: &str = "heddle.scheduler.gang-timeout-seconds";
pub const GANG_MAX_TIMEOUT_SECONDS: &str = "heddle.scheduler.gang-max-timeout-seconds";
pub const GANG_BACKFILL_SECONDS: &str = "heddle.scheduler.gang-backfill-seconds";
pub const SCHEDULING_WAIT: &str = "yarn.resourcemanager.work-preserving-recovery.scheduling-wait-ms";
pub const PREEMPTION_GUARD: &str = "heddle.preemption.guard";

/// The key of one setting of a Capacity queue.
pub fn of_queue(path: &str, setting: &str) -> String {
    format!("{CAPACITY}{path}.{setting}")
}
