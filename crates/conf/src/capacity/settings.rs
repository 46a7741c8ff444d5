//! One queue's own settings, and what it inherits.

use std::collections::BTreeSet;
use std::sync::Arc;

use heddle_policy::acl::Acl;
use heddle_policy::config::{
    Amount, AppOrdering, CapacityQueueSpec, LabelAccess, LabelCapacity, Lifetimes, NO_LABEL, QueueOrdering,
    QueueState, ROOT, Rules,
};
use heddle_policy::resources::{MEMORY, VCORES};
use heddle_policy::{Millis, Name, Resources};

use super::amounts;
use super::queue::{Inherited, QueueReader};
use super::queue_keys::{OLD_SPELLINGS, QueueKeys};
use crate::reader::ConfReader;
use crate::report::{problem, quoted};
use crate::{acls, values};

impl QueueReader<'_> {
    /// Lays a scope's settings, and what is inherited, over `spec`. Children are left to the caller.
    pub fn settings(
        &self,
        scope: &QueueKeys<'_>,
        mut spec: CapacityQueueSpec,
        above: Inherited<'_>,
    ) -> CapacityQueueSpec {
        let (reader, parent) = (self.reader, above.parent);
        let flag = |setting, default| reader.flag(&scope.key(setting), default);
        self.read_capacities(scope, &mut spec);
        self.read_labels(scope, &mut spec, parent);
        spec.state = state(scope, above);
        spec.submit_acl = self.acl(scope, "acl_submit_applications");
        spec.admin_acl = self.acl(scope, "acl_administer_queue");
        spec.user_weights = parent.user_weights.clone();
        for user in scope.names_in("user-settings", &["weight"]) {
            let weight = reader.float(&scope.key(&format!("user-settings.{user}.weight")));
            Arc::make_mut(&mut spec.user_weights).extend(weight.map(|weight| (user.into(), weight)));
        }
        spec.max_parallel_apps =
            reader.int(&scope.key("max-parallel-apps")).map_or(spec.max_parallel_apps, values::limit);
        spec.max_allocation = self.max_allocation(scope, parent.max_allocation);
        spec.priority = reader.int(&scope.key("priority")).unwrap_or(0);
        spec.lifetimes = lifetimes(scope, above);
        spec.preemption_disabled = flag("disable_preemption", parent.preemption_disabled);
        spec.intra_queue_preemption_disabled =
            flag("intra-queue-preemption.disable_preemption", parent.intra_queue_preemption_disabled);
        spec.auto_remove = flag("auto-queue-creation-v2.queue-auto-removal.enable", true);
        if spec.is_parent {
            let orderings = QueueOrdering::ALL.map(|ordering| (ordering.name(), ordering));
            let parse =
                |text: &str| values::word(text.trim(), "a way for a parent to order its queues", &orderings);
            spec.queue_ordering =
                reader.parsed(&scope.key("ordering-policy"), parse).unwrap_or(parent.queue_ordering);
        } else {
            self.read_leaf(scope, &mut spec);
        }
        spec
    }

    fn read_capacities(&self, scope: &QueueKeys<'_>, spec: &mut CapacityQueueSpec) {
        let (reader, types, legacy_mode) = (self.reader, &self.site.types, self.config.legacy_queue_mode);
        let labels = scope.names_in(
            "accessible-node-labels",
            &["capacity", "maximum-capacity", "maximum-am-resource-percent"],
        );
        let unset = LabelCapacity { capacity: spec.on_label(NO_LABEL).capacity, ..LabelCapacity::default() };
        for label in labels.iter().map(String::as_str).chain([NO_LABEL]) {
            let (capacity_key, maximum_key) =
                (scope.label_key(label, "capacity"), scope.label_key(label, "maximum-capacity"));
            let capacity = if scope.path == ROOT {
                root_capacity(reader, &capacity_key, label)
            } else {
                reader
                    .parsed(&capacity_key, |text| amounts::capacity(text, types, legacy_mode))
                    .unwrap_or(unset.capacity)
            };
            let maximum = reader.parsed(&maximum_key, |text| amounts::maximum(text, types, legacy_mode));
            match (capacity, maximum) {
                (_, Some(Amount::Percent(percent))) if percent > 100.0 => {
                    reader.warn(
                        &maximum_key,
                        problem("A queue never grows beyond its parent's maximum.", "Use 100."),
                    );
                }
                (Amount::Absolute(_), Some(Amount::Percent(percent))) if legacy_mode && percent < 100.0 => {
                    let message = "A percentage is ignored here, because the capacity is an amount.";
                    reader.warn(&maximum_key, problem(message, "Write it as [memory=…,vcores=…]."));
                }
                (Amount::Percent(1.0..) | Amount::Weight(_), Some(Amount::Absolute(_))) if legacy_mode => {
                    let message = "An amount is ignored here, because the capacity is not one.";
                    reader.warn(&maximum_key, problem(message, "Write it as a percentage."));
                }
                _ => {}
            }
            let has_own_am_limit = label != NO_LABEL && !spec.is_parent;
            let am_key = has_own_am_limit.then(|| scope.label_key(label, "maximum-am-resource-percent"));
            let max_am_percent = am_key.and_then(|key| am_percent(reader, &key));
            spec.absolute |= matches!(capacity, Amount::Absolute(_));
            let maximum = maximum.unwrap_or(unset.maximum);
            spec.capacities.insert(label.into(), LabelCapacity { capacity, maximum, max_am_percent });
        }
    }

    fn read_labels(&self, scope: &QueueKeys<'_>, spec: &mut CapacityQueueSpec, parent: &CapacityQueueSpec) {
        let (reader, key) = (self.reader, scope.key("accessible-node-labels"));
        let written =
            reader.text(&key).map(|text| values::list(&text).map(Name::from).collect::<BTreeSet<_>>());
        spec.labels = match written {
            Some(labels) if labels.contains("*") => LabelAccess::Any,
            Some(_) if scope.path == ROOT => {
                reader.warn(&key, problem("Root may always use every label.", "Remove the key, or write *."));
                LabelAccess::Any
            }
            Some(labels) => LabelAccess::Only(labels),
            None => parent.labels.clone(),
        };
        let beyond = match (&spec.labels, &parent.labels) {
            (LabelAccess::Any, LabelAccess::Only(_)) => Some("*"),
            (LabelAccess::Only(own), theirs) => {
                own.iter().map(|label| &**label).find(|label| !theirs.allows(label))
            }
            (LabelAccess::Any, LabelAccess::Any) => None,
        };
        if let Some(label) = beyond {
            let message = format!("The parent, {}, may not use the label {}.", parent.path, quoted(label));
            reader.error(&key, problem(message, "Give the parent that label too, or remove it here."));
        }

        let key = scope.key("default-node-label-expression");
        let inherited = || parent.default_label.clone().filter(|_| spec.labels == parent.labels);
        let written =
            reader.text(&key).map(|text| Some(Name::from(text.trim())).filter(|label| !label.is_empty()));
        spec.default_label = written.unwrap_or_else(inherited);
        if let Some(label) =
            spec.default_label.as_ref().filter(|label| !spec.is_parent && !spec.labels.allows(label))
        {
            let message = format!("{} may not use its default label, {}.", scope.path, quoted(label));
            reader.error(&key, problem(message, "Add the label to its accessible-node-labels."));
        }
    }

    fn acl(&self, scope: &QueueKeys<'_>, setting: &str) -> Acl {
        let older =
            OLD_SPELLINGS.iter().filter(|(_, today)| *today == setting && self.site.rules == Rules::Classic);
        let mut spellings = [setting].into_iter().chain(older.map(|(old, _)| *old));
        let unset = if scope.path == ROOT { Acl::everybody() } else { Acl::nobody() };
        spellings.find_map(|spelling| acls::read(self.reader, &scope.key(spelling))).unwrap_or(unset)
    }

    fn max_allocation(&self, scope: &QueueKeys<'_>, inherited: Option<Resources>) -> Option<Resources> {
        let (reader, types, cluster) = (self.reader, &self.site.types, self.site.max_allocation);
        let within_cluster = |key: &str, size: Resources| {
            if !size.fits_in(&cluster) {
                let message = format!(
                    "{} is above the cluster's largest container, {}.",
                    types.show(size),
                    types.show(cluster)
                );
                let fix =
                    "Lower it, or raise yarn.scheduler.maximum-allocation-mb and -vcores in yarn-site.xml.";
                reader.error(key, problem(message, fix));
            }
            Some(size.min_each(cluster))
        };
        let key = scope.key("maximum-allocation");
        if reader.word(&key).is_some() {
            let size = reader.parsed(&key, |text| amounts::container_size(text, types))?;
            if let Some(kind) = (0..types.count()).find(|&kind| size[kind] == 0) {
                let message = format!("No container here may have any {}.", types.name(kind));
                reader.warn(&key, problem(message, "Name every resource that the queue's apps need."));
            }
            return within_cluster(&key, size);
        }
        [(MEMORY, "maximum-allocation-mb"), (VCORES, "maximum-allocation-vcores")].into_iter().fold(
            inherited,
            |size, (kind, setting)| match reader.at_least::<i64>(&scope.key(setting), -1) {
                None | Some(-1) => size,
                Some(amount) => {
                    within_cluster(&scope.key(setting), size.unwrap_or(cluster).with(kind, amount))
                }
            },
        )
    }

    fn read_leaf(&self, scope: &QueueKeys<'_>, spec: &mut CapacityQueueSpec) {
        let reader = self.reader;
        let float = |setting, default| reader.float(&scope.key(setting)).unwrap_or(default);
        spec.min_user_limit_percent = float("minimum-user-limit-percent", spec.min_user_limit_percent);
        spec.user_limit_factor = float("user-limit-factor", spec.user_limit_factor);
        spec.max_am_percent =
            am_percent(reader, &scope.key("maximum-am-resource-percent")).unwrap_or(spec.max_am_percent);
        spec.max_apps = reader.int(&scope.key("maximum-applications")).and_then(|most| most.try_into().ok());
        spec.default_app_priority = reader.int(&scope.key("default-application-priority")).unwrap_or(0);
        spec.size_based_weight =
            reader.flag(&scope.key("ordering-policy.fair.enable-size-based-weight"), false);
        let priority_acls = |text: &str| amounts::priority_acls(text, self.site.max_app_priority);
        spec.priority_acls =
            reader.parsed(&scope.key("acl_application_max_priority"), priority_acls).unwrap_or_default();
        let ordering = |text: &str| match values::class_name(text) {
            "FifoOrderingPolicy" => Ok(AppOrdering::Fifo),
            "FairOrderingPolicy" => Ok(AppOrdering::Fair),
            _ => values::word(
                text.trim(),
                "a way for a leaf to order its apps",
                &AppOrdering::ALL.map(|it| (it.name(), it)),
            ),
        };
        spec.app_ordering = reader.parsed(&scope.key("ordering-policy"), ordering).unwrap_or_default();

        if spec.user_limit_factor <= 0.0 && spec.user_limit_factor != -1.0 {
            let message = format!("No user can submit to {}.", scope.path);
            reader.warn(
                &scope.key("user-limit-factor"),
                problem(message, "Use a factor above 0, or -1 for no ceiling."),
            );
        }
        let heaviest = 100.0 / spec.min_user_limit_percent.min(100.0);
        for (user, weight) in
            spec.user_weights.iter().filter(|(_, weight)| !(0.0..=heaviest).contains(*weight))
        {
            let own = scope.key(&format!("user-settings.{user}.weight"));
            let message =
                format!("{user} has weight {weight} in {}, where the range is 0 to {heaviest}.", scope.path);
            let fix = "Lower the weight, or the queue's minimum-user-limit-percent.";
            reader.error(
                reader.first_set(&[&own, &scope.key("minimum-user-limit-percent")]),
                problem(message, fix),
            );
        }
    }
}

pub(super) fn am_percent(reader: &ConfReader, key: &str) -> Option<f32> {
    let fraction = reader.float(key)?;
    if fraction > 1.0 {
        let message = format!("This is a fraction despite its name, so {fraction} leaves AMs unlimited.");
        reader.warn(key, problem(message, format!("For {fraction}%, write {}.", fraction / 100.0)));
    }
    Some(fraction)
}

/// Root has the whole of every partition, whatever is written.
fn root_capacity(reader: &ConfReader, key: &str, label: &str) -> Amount {
    match reader.text(key).map(|text| values::float(&text)) {
        None | Some(Ok(100.0)) => {}
        Some(Ok(percent)) if label != NO_LABEL && !(0.0..=100.0).contains(&percent) => {
            reader.error(
                key,
                problem(format!("A capacity of {percent} is out of range."), "Write 100, or remove the key."),
            );
        }
        Some(_) => {
            reader.warn(key, problem("Root's capacity is always 100.", "Write 100, or remove the key."))
        }
    }
    Amount::Percent(100.0)
}

fn state(scope: &QueueKeys<'_>, above: Inherited<'_>) -> Option<QueueState> {
    let key = scope.key("state");
    let states = [QueueState::Running, QueueState::Stopped].map(|state| (state.name(), state));
    let state = scope.reader.parsed(&key, |text| {
        if text.trim() != text {
            return Err(problem(
                format!("{} has white space, which Hadoop refuses here.", quoted(text)),
                "Remove it.",
            ));
        }
        values::word(&text.to_uppercase(), "a queue's state", &states)
    });
    if state == Some(QueueState::Running) && above.is_stopped {
        let message =
            format!("{} cannot run while its parent, {}, is stopped.", scope.path, above.parent.path);
        scope.reader.error(&key, problem(message, "Stop it too, or start the parent."));
    }
    state
}

fn lifetimes(scope: &QueueKeys<'_>, above: Inherited<'_>) -> Lifetimes {
    let (reader, inherited) = (scope.reader, above.parent.lifetimes);
    // Negative inherits, and zero is for ever.
    let read = |key: &str| {
        let seconds = Millis::try_from(reader.long(key)?).ok()?;
        Some((seconds > 0).then(|| seconds.saturating_mul(1000)))
    };
    let key = scope.key("default-application-lifetime");
    let maximum = read(&scope.key("maximum-application-lifetime")).unwrap_or(inherited.maximum);
    let from_above = inherited.default.zip(maximum).filter(|_| above.sets_default_lifetime);
    let default = read(&key).unwrap_or(from_above.map(|(default, maximum)| default.min(maximum)));
    if let Some((default, maximum)) = default.zip(maximum).filter(|(default, maximum)| default > maximum) {
        let message = format!(
            "The default lifetime, {} s, is above the maximum, {} s.",
            default / 1000,
            maximum / 1000
        );
        reader.error(&key, problem(message, "Lower it, or raise maximum-application-lifetime."));
    }
    Lifetimes { maximum, default: default.or(maximum) }
}
