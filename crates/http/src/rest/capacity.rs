//! The Capacity scheduler's shape of `/scheduler`.

use heddle_conf::Properties;
use heddle_policy::config::{Amount, AutoCreateKind, CapacityQueueSpec, LabelAccess, NO_LABEL, Share};
use heddle_policy::usage::Usage;
use heddle_policy::view::{QueuePartitionView, QueueView, SchedulerView, UserView};
use heddle_policy::{Millis, Partition, Resources};

use super::doc::{Doc, fields};

const TEMPLATES: [(&str, &str); 3] = [
    ("autoQueueTemplateProperties", "auto-queue-creation-v2.template."),
    ("autoQueueParentTemplateProperties", "auto-queue-creation-v2.parent-template."),
    ("autoQueueLeafTemplateProperties", "auto-queue-creation-v2.leaf-template."),
];

#[derive(Clone, Copy)]
struct Queue<'a> {
    view: &'a SchedulerView,
    properties: &'a Properties,
    live: &'a QueueView,
    spec: &'a CapacityQueueSpec,
}

/// One queue's fields, without its children.
pub fn write(doc: &mut Doc, view: &SchedulerView, properties: &Properties, live: &QueueView) {
    let Some(spec) = live.spec.capacity() else { return };
    let queue = Queue { view, properties, live, spec };
    if live.parent.is_some() {
        return queue.write_child(doc);
    }
    doc.subtype("capacityScheduler");
    queue.write_common(doc);
    queue.write_vector(doc, NO_LABEL);
    // Heddle keeps no record of the last operation, which would cost every heartbeat a write.
    doc.object("health", |doc| {
        doc.put("lastrun", &view.at);
        let operations = ["last-allocation", "last-release", "last-preemption", "last-reservation"];
        doc.list("operationsInfo", operations, |doc, name| {
            fields!(doc; "operation" => name, "nodeId" => "N/A", "containerId" => "N/A", "queue" => "N/A");
        });
        doc.list("lastRunDetails", ["releases", "allocations", "reservations"], |doc, name| {
            fields!(doc; "operation" => name, "count" => 0, "resources" => Resources::NONE);
        });
    });
}

/// One entry of `resourceUsagesByPartition`. `am` is the use, the limit and a user's limit.
pub fn write_usage(doc: &mut Doc, label: &str, usage: &Usage, am: Option<[Resources; 3]>) {
    fields!(doc;
        "partitionName" => label,
        "used" => usage.held(),
        "reserved" => usage.reserved.amount,
        "pending" => usage.pending.amount,
    );
    if let Some([used, limit, user_limit]) = am {
        fields!(doc; "amUsed" => used, "amLimit" => limit, "userAmLimit" => user_limit);
    }
}

/// Hadoop shows a maximum of zero as no maximum.
fn maximum_percent(fraction: f32) -> f32 {
    if (1e-8..=1.0).contains(&fraction) { fraction * 100.0 } else { 100.0 }
}

fn capped_percent(fraction: f32) -> f32 {
    fraction.clamp(0.0, 1.0) * 100.0
}

fn lifetime_seconds(lifetime: Option<Millis>) -> i64 {
    lifetime.map_or(-1, |millis| (millis / 1000) as i64)
}

fn weight(spec: &CapacityQueueSpec, label: &str) -> Option<f32> {
    match spec.on_label(label).capacity {
        Amount::Weight(weight) => Some(weight),
        _ => None,
    }
}

fn absolute(amount: Amount) -> Resources {
    match amount {
        Amount::Absolute(amount) => amount,
        _ => Resources::NONE,
    }
}

fn share_of(amount: Amount, kind: usize) -> Share {
    match amount {
        Amount::Percent(percent) => Share::Percent(percent),
        Amount::Weight(weight) => Share::Weight(weight),
        Amount::Absolute(amount) => Share::Absolute(amount[kind]),
        Amount::Vector(shares) => shares[kind],
    }
}

impl<'a> Queue<'a> {
    fn unlabelled(self) -> QueuePartitionView {
        self.live.partitions.first().copied().unwrap_or_default()
    }

    /// The partitions that the queue has a capacity on or holds something in.
    fn partitions(self) -> impl Iterator<Item = (Partition, &'a str, &'a QueuePartitionView)> {
        let all = (0..).map(Partition).zip(&self.view.partitions).zip(&self.live.partitions);
        all.map(|((at, partition), figures)| (at, &*partition.label, figures)).filter(
            move |&(at, label, figures)| {
                at == Partition::DEFAULT
                    || self.spec.capacities.contains_key(label)
                    || figures.entitlement.abs_capacity > 0.0 && self.view.partitions[at.index()].declared
                    || self.live.usage[at] != Usage::default()
            },
        )
    }

    /// A weight's share among its siblings is the capacity that it comes to.
    fn write_weights(self, doc: &mut Doc, label: &str, figures: &QueuePartitionView) {
        let weight = weight(self.spec, label);
        fields!(doc;
            "weight" => weight.unwrap_or(-1.0),
            "normalizedWeight" => weight.map_or(0.0, |_| figures.entitlement.capacity),
        );
    }

    fn mode(self) -> &'static str {
        let capacity = self.spec.on_label(NO_LABEL).capacity;
        let mut modes = (0..self.view.config.types.count()).map(|kind| match share_of(capacity, kind) {
            Share::Percent(_) => "percentage",
            Share::Weight(_) => "weight",
            Share::Absolute(_) => "absolute",
        });
        let first = modes.next().unwrap_or("unknown");
        if modes.all(|mode| mode == first) { first } else { "mixed" }
    }

    fn auto_creation(self) -> Option<AutoCreateKind> {
        self.spec.auto_create.as_ref().map(|auto| auto.kind)
    }

    fn creation_method(self) -> &'static str {
        let parent = self.live.parent.and_then(|at| self.view.queues[at].spec.capacity());
        match parent.and_then(|spec| spec.auto_create.as_ref()).filter(|_| self.live.is_dynamic) {
            None => "static",
            Some(auto) if auto.kind == AutoCreateKind::Legacy => "dynamicLegacy",
            Some(_) => "dynamicFlexible",
        }
    }

    fn setting_key(self, suffix: &str) -> String {
        format!("yarn.scheduler.capacity.{}.{suffix}", self.live.path)
    }

    /// The queue's settings that start with `prefix`, which `keep_prefix` leaves in their names.
    fn write_template(self, doc: &mut Doc, name: &str, prefix: &str, keep_prefix: bool) {
        doc.object(name, |doc| {
            if self.spec.auto_create.is_some() {
                let whole = self.setting_key(prefix);
                let skip = whole.len() - if keep_prefix { prefix.len() } else { 0 };
                doc.list("property", self.properties.starting_with(&whole), |doc, (key, value)| {
                    fields!(doc; "name" => &key[skip..], "value" => value);
                });
            }
        });
    }

    fn write_vector(self, doc: &mut Doc, label: &str) {
        let capacity = self.spec.on_label(label).capacity;
        let entries = self.view.config.types.kinds.iter().enumerate().map(|(at, kind)| {
            let value = match share_of(capacity, at) {
                Share::Percent(percent) => format!("{percent:?}%"),
                Share::Weight(weight) => format!("{weight:?}w"),
                Share::Absolute(amount) => format!("{amount}.0"),
            };
            (&kind.name, value)
        });
        let whole: Vec<_> = entries.clone().map(|(name, value)| format!("{name}={value}")).collect();
        doc.object("queueCapacityVectorInfo", |doc| {
            doc.put("configuredCapacityVector", &format!("[{}]", whole.join(",")));
            doc.list("capacityVectorEntries", entries, |doc, (name, value)| {
                fields!(doc; "resourceName" => name, "resourceValue" => value);
            });
        });
    }

    fn write_capacities(self, doc: &mut Doc) {
        doc.list("queueCapacitiesByPartition", self.partitions(), |doc, (_, label, figures)| {
            let (written, entitled) = (self.spec.on_label(label), figures.entitlement);
            doc.put("partitionName", label);
            self.write_vector(doc, label);
            fields!(doc;
                "capacity" => entitled.capacity * 100.0,
                "usedCapacity" => figures.used_capacity * 100.0,
                "maxCapacity" => maximum_percent(entitled.max_capacity),
                "absoluteCapacity" => capped_percent(entitled.abs_capacity),
                "absoluteUsedCapacity" => capped_percent(figures.abs_used_capacity),
                "absoluteMaxCapacity" => capped_percent(entitled.abs_max_capacity),
                "maxAMLimitPercentage" => if self.live.is_leaf { self.spec.am_percent_on(label) * 100.0 } else { 0.0 },
            );
            self.write_weights(doc, label, figures);
            fields!(doc;
                "configuredMinResource" => absolute(written.capacity),
                "configuredMaxResource" => absolute(written.maximum),
                "effectiveMinResource" => entitled.guaranteed,
                "effectiveMaxResource" => entitled.maximum,
            );
        });
    }

    /// What root shares with every other queue.
    fn write_common(self, doc: &mut Doc) {
        let (live, spec, figures) = (self.live, self.spec, self.unlabelled());
        fields!(doc;
            "queueName" => live.name(),
            "queuePath" => live.path,
            "capacity" => figures.entitlement.capacity * 100.0,
            "usedCapacity" => figures.used_capacity * 100.0,
            "maxCapacity" => maximum_percent(figures.entitlement.max_capacity),
            "maxParallelApps" => heddle_api::model::java_int(spec.max_parallel_apps),
            "isAbsoluteResource" => spec.absolute,
            "maximumAllocation" => live.max_allocation,
            "queuePriority" => spec.priority,
            "orderingPolicyInfo" => if live.is_leaf { spec.app_ordering.name() } else { spec.queue_ordering.name() },
            "mode" => self.mode(),
            "queueType" => if live.is_leaf { "leaf" } else { "parent" },
            "creationMethod" => self.creation_method(),
            "autoCreationEligibility" => match self.auto_creation() {
                None => "off",
                Some(AutoCreateKind::Legacy) => "legacy",
                Some(AutoCreateKind::Flexible) => "flexible",
            },
            "defaultNodeLabelExpression" => spec.default_label,
        );
        self.write_weights(doc, NO_LABEL, &figures);
        doc.object("capacities", |doc| self.write_capacities(doc));
        let priorities = self.properties.get(&self.setting_key("acl_application_max_priority"));
        let acls = [
            ("ADMINISTER_QUEUE", spec.admin_acl.to_string()),
            ("APPLICATION_MAX_PRIORITY", priorities.unwrap_or_else(|| "*".to_owned())),
            ("SUBMIT_APP", spec.submit_acl.to_string()),
        ];
        doc.object("queueAcls", |doc| {
            doc.list(
                "queueAcl",
                acls,
                |doc, (kind, acl)| fields!(doc; "accessType" => kind, "accessControlList" => acl),
            );
        });
        for (name, prefix) in TEMPLATES {
            self.write_template(doc, name, prefix, false);
        }
    }

    fn write_child(self, doc: &mut Doc) {
        let (live, figures, usage) = (self.live, self.unlabelled(), &self.live.usage[Partition::DEFAULT]);
        if live.is_leaf {
            doc.subtype("capacitySchedulerLeafQueueInfo");
        }
        self.write_common(doc);
        fields!(doc;
            "absoluteCapacity" => capped_percent(figures.entitlement.abs_capacity),
            "absoluteMaxCapacity" => capped_percent(figures.entitlement.abs_max_capacity),
            "absoluteUsedCapacity" => capped_percent(figures.abs_used_capacity),
            "numApplications" => live.app_counts.total(),
            "state" => live.state.name(),
            "resourcesUsed" => usage.held(),
            "hideReservationQueues" => self.spec.reservable,
            "allocatedContainers" => usage.allocated.containers,
            "reservedContainers" => usage.reserved.containers,
            "pendingContainers" => usage.pending.containers,
            "minEffectiveCapacity" => figures.entitlement.guaranteed,
            "maxEffectiveCapacity" => figures.entitlement.maximum,
            "autoCreateChildQueueEnabled" => self.auto_creation() == Some(AutoCreateKind::Legacy),
        );
        match &self.spec.labels {
            LabelAccess::Any => doc.texts("nodeLabels", ["*"]),
            LabelAccess::Only(labels) => doc.texts("nodeLabels", labels),
        }
        self.write_template(doc, "leafQueueTemplate", "leaf-queue-template.", true);
        doc.object("resources", |doc| {
            doc.list("resourceUsagesByPartition", self.partitions(), |doc, (at, label, figures)| {
                let am = live.is_leaf.then_some([figures.am_used, figures.am_limit, figures.user_am_limit]);
                write_usage(doc, label, &live.usage[at], am);
            });
        });
        if live.is_leaf {
            self.write_leaf(doc);
        }
    }

    fn write_leaf(self, doc: &mut Doc) {
        let (live, spec, figures) = (self.live, self.spec, self.unlabelled());
        let usage = live.usage.sum();
        let first_users_limit = live.users.first().map(|user| user.am_limit[Partition::DEFAULT]);
        let (between_queues, within_queue) = self.view.preemptable(live);
        fields!(doc;
            "numActiveApplications" => live.app_counts.active,
            "numPendingApplications" => live.app_counts.pending,
            "numContainers" => usage.allocated.containers + usage.reserved.containers,
            "maxApplications" => live.app_limits.map(|limits| limits.max_apps),
            "maxApplicationsPerUser" => live.app_limits.map(|limits| limits.max_apps_per_user),
            "userLimit" => spec.min_user_limit_percent,
            "userLimitFactor" => spec.user_limit_factor,
            "configuredMaxAMResourceLimit" => spec.max_am_percent,
            "AMResourceLimit" => figures.am_limit,
            "usedAMResource" => figures.am_used,
            "userAMResourceLimit" => first_users_limit.unwrap_or(figures.am_limit),
            "preemptionDisabled" => !between_queues,
            "intraQueuePreemptionDisabled" => !within_queue,
            "defaultPriority" => spec.default_app_priority,
            "isAutoCreatedLeafQueue" => self.creation_method() == "dynamicLegacy",
            "maxApplicationLifetime" => lifetime_seconds(spec.lifetimes.maximum),
            "defaultApplicationLifetime" => lifetime_seconds(spec.lifetimes.default),
        );
        doc.object("users", |doc| doc.list("user", &live.users, |doc, user| self.write_user(doc, user)));
    }

    fn write_user(self, doc: &mut Doc, user: &UserView) {
        fields!(doc;
            "username" => user.name,
            "resourcesUsed" => user.usage.sum().held(),
            "numPendingApplications" => user.app_counts.pending,
            "numActiveApplications" => user.app_counts.active,
            "AMResourceUsed" => user.am_used[Partition::DEFAULT],
            "userResourceLimit" => user.limit[Partition::DEFAULT],
            "userWeight" => user.weight,
            "isActive" => user.is_asking,
        );
        doc.object("resources", |doc| {
            doc.list("resourceUsagesByPartition", self.partitions(), |doc, (at, label, _)| {
                write_usage(
                    doc,
                    label,
                    &user.usage[at],
                    Some([user.am_used[at], user.am_limit[at], Resources::NONE]),
                );
            });
        });
    }
}
