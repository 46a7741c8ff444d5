//! Reports of queues. Capacities are fractions of one.

use heddle_actors::cluster::AppStateCounts;
use heddle_convert::{Wired, count, put_size};
use heddle_policy::acl::Identity;
use heddle_policy::config::{CapacityQueueSpec, FairQueueSpec, LabelAccess, NO_LABEL};
use heddle_policy::spec::{QueueSpec, Right};
use heddle_policy::view::{QueueView, SchedulerView};
use heddle_policy::{Name, Resources};
use heddle_service::ClusterReader;
use heddle_wire::messages as pb;
use rustc_hash::FxHashMap;

pub struct QueueReporter<'a> {
    view: &'a SchedulerView,
    tallies: FxHashMap<Name, AppStateCounts>,
}

impl<'a> QueueReporter<'a> {
    pub fn new(cluster: &ClusterReader, view: &'a SchedulerView) -> Self {
        Self { view, tallies: cluster.app_counts_by_queue() }
    }

    /// A queue with this many generations of its descendants.
    pub fn report(&self, queue: &QueueView, generations: usize) -> pb::QueueInfo {
        let children = self.view.children(queue).filter(|_| generations > 0);
        let common = pb::QueueInfo {
            queue_name: queue.name().to_owned(),
            queue_path: queue.path.to_string(),
            state: queue.state.to_wire().into(),
            child_queues: children.map(|child| self.report(child, generations - 1)).collect(),
            queue_statistics: self.statistics(queue),
            max_parallel_apps: queue.spec.max_running_apps().map_or(i32::MAX, count),
            ..Default::default()
        };
        match &queue.spec {
            QueueSpec::Capacity(spec) => self.capacity(queue, spec, common),
            QueueSpec::Fair(spec) => self.fair(queue, spec, common),
            QueueSpec::Fifo(_) => pb::QueueInfo {
                scheduler_type: "FifoScheduler".into(),
                capacity: 1.0,
                maximum_capacity: 1.0,
                current_capacity: memory_fraction(queue.used(), self.view.total),
                ..common
            },
        }
    }

    fn capacity(&self, queue: &QueueView, spec: &CapacityQueueSpec, common: pb::QueueInfo) -> pb::QueueInfo {
        let types = &self.view.config.types;
        let partitions = self.view.partitions.iter().zip(&queue.partitions);
        let reachable = partitions
            .filter(|(partition, _)| partition.label.is_empty() || spec.labels.allows(&partition.label));
        let configurations = reachable.map(|(partition, share)| pb::QueueConfigurationsMap {
            partition_name: partition.label.to_string(),
            queue_configurations: pb::QueueConfigurations {
                capacity: share.entitlement.capacity,
                absolute_capacity: share.entitlement.abs_capacity,
                max_capacity: share.entitlement.max_capacity,
                absolute_max_capacity: share.entitlement.abs_max_capacity,
                max_am_percentage: spec.am_percent_on(&partition.label),
                effective_min_capacity: Some(put_size(share.entitlement.guaranteed, types)),
                effective_max_capacity: Some(put_size(share.entitlement.maximum, types)),
            },
        });
        let unlabelled = queue.partitions.first().copied().unwrap_or_default();
        pb::QueueInfo {
            scheduler_type: "CapacityScheduler".into(),
            capacity: unlabelled.entitlement.capacity,
            maximum_capacity: unlabelled.entitlement.max_capacity,
            current_capacity: unlabelled.used_capacity,
            weight: spec.on_label(NO_LABEL).capacity.weight().unwrap_or(-1.0),
            accessible_node_labels: match &spec.labels {
                LabelAccess::Any => vec!["*".into()],
                LabelAccess::Only(labels) => labels.iter().map(|label| label.to_string()).collect(),
            },
            default_node_label_expression: spec.default_label.as_deref().map(String::from),
            preemption_disabled: Some(spec.preemption_disabled),
            intra_queue_preemption_disabled: Some(spec.intra_queue_preemption_disabled),
            queue_configurations_map: configurations.collect(),
            ..common
        }
    }

    fn fair(&self, queue: &QueueView, spec: &FairQueueSpec, common: pb::QueueInfo) -> pb::QueueInfo {
        let total = self.view.total;
        let (minimum, maximum) = (spec.min_resources, spec.max_share(total).min_each(total));
        let (reserved, steady) = (queue.usage.sum().reserved.amount, queue.fair.steady_share);
        pb::QueueInfo {
            scheduler_type: "FairScheduler".into(),
            queue_name: queue.path.to_string(),
            capacity: memory_fraction(queue.fair.fair_share, total),
            maximum_capacity: memory_fraction(maximum, total),
            current_capacity: memory_fraction(queue.used(), queue.fair.fair_share),
            weight: spec.weight,
            preemption_disabled: Some(!spec.preemptable),
            min_resource_memory: minimum.mb(),
            min_resource_vcore: count(minimum.vcores()),
            max_resource_memory: maximum.mb(),
            max_resource_vcore: count(maximum.vcores()),
            reserved_resource_memory: reserved.mb(),
            reserved_resource_vcore: count(reserved.vcores()),
            steady_fair_share_memory: steady.mb(),
            steady_fair_share_vcore: count(steady.vcores()),
            max_running_app: common.max_parallel_apps,
            ..common
        }
    }

    fn statistics(&self, queue: &QueueView) -> pb::QueueStatistics {
        let (apps, usage) = (self.tallies.get(&queue.path).copied().unwrap_or_default(), queue.usage.sum());
        let free = self.view.total.beyond(self.view.root().used());
        let limit = queue
            .partitions
            .first()
            .map(|share| share.entitlement.maximum)
            .filter(|_| queue.parent.is_some());
        let available = limit.map_or(free, |limit| limit.beyond(queue.used()).min_each(free));
        pb::QueueStatistics {
            num_apps_submitted: apps.submitted as i64,
            num_apps_running: apps.running as i64,
            num_apps_pending: apps.accepted as i64,
            num_apps_completed: apps.finished as i64,
            num_apps_killed: apps.killed as i64,
            num_apps_failed: apps.failed as i64,
            num_active_users: queue.users.iter().filter(|user| user.is_asking).count() as i64,
            available_memory_mb: available.mb(),
            allocated_memory_mb: usage.allocated.amount.mb(),
            pending_memory_mb: usage.pending.amount.mb(),
            reserved_memory_mb: usage.reserved.amount.mb(),
            available_vcores: available.vcores(),
            allocated_vcores: usage.allocated.amount.vcores(),
            pending_vcores: usage.pending.amount.vcores(),
            reserved_vcores: usage.reserved.amount.vcores(),
            allocated_containers: usage.allocated.containers,
            pending_containers: usage.pending.containers,
            reserved_containers: usage.reserved.containers,
        }
    }
}

fn memory_fraction(part: Resources, whole: Resources) -> f32 {
    if whole.mb() > 0 { part.mb() as f32 / whole.mb() as f32 } else { 0.0 }
}

/// What the ACLs let one user do in each queue.
pub fn rights(view: &SchedulerView, who: &Identity) -> Vec<pb::QueueUserAclInfo> {
    let rights = [
        (Right::Submit, pb::QueueAcl::SubmitApplications),
        (Right::Administer, pb::QueueAcl::AdministerQueue),
    ];
    let held = |queue| rights.iter().filter(move |(right, _)| view.grants(queue, who, *right));
    let report = |queue| pb::QueueUserAclInfo {
        user_acls: held(queue).map(|&(_, name)| name.into()).collect(),
        queue_name: queue.path.to_string(),
    };
    view.queues.iter().map(report).collect()
}
