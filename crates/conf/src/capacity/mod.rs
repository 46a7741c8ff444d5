//! The Capacity scheduler's settings.

mod amounts;
mod auto_create;
mod mappings;
mod queue;
mod queue_keys;
mod settings;
mod sums;

use std::collections::{BTreeMap, BTreeSet};

use heddle_policy::acl::Acl;
use heddle_policy::config::{
    CapacityConfig, CapacityPreemption, CapacityQueueSpec, FifoConfig, IntraQueueOrder, IntraQueuePreemption,
    Rules, SchedulerConfig, keys,
};
use heddle_policy::{Calculator, Name};
pub(super) use queue_keys::{LEAF_SETTINGS, OLD_SPELLINGS, PARENT_SETTINGS, SHARED_SETTINGS};

use crate::reader::ConfReader;
use crate::report::{problem, quoted};
use crate::{acls, values};

pub(super) const ROOT_QUEUES: &str = "yarn.scheduler.capacity.root.queues";
const MONITOR: &str = "yarn.resourcemanager.scheduler.monitor.enable";

fn key(setting: &str) -> String {
    format!("{}{setting}", keys::CAPACITY)
}

pub(super) fn read(reader: &ConfReader, site: &mut SchedulerConfig) -> CapacityConfig {
    let default = CapacityConfig::default();
    let flag = |setting, default| reader.flag(&key(setting), default);
    let int = |setting| reader.int(&key(setting));
    site.place_on_ask = flag("schedule-asynchronously.enable", false);
    let mut config = CapacityConfig {
        calculator: calculator(reader, site.rules),
        legacy_queue_mode: flag("legacy-queue-mode.enabled", default.legacy_queue_mode),
        max_apps: int("maximum-applications").map_or(default.max_apps, |most| most.max(0).unsigned_abs()),
        global_queue_max_apps: reader.positive(&key("global-queue-max-application")),
        node_locality_delay: int("node-locality-delay").unwrap_or(default.node_locality_delay),
        rack_locality_additional_delay: int("rack-locality-additional-delay")
            .unwrap_or(default.rack_locality_additional_delay),
        rack_locality_full_reset: flag("rack-locality-full-reset", default.rack_locality_full_reset),
        multiple_assignments: flag(
            "per-node-heartbeat.multiple-assignments-enabled",
            default.multiple_assignments,
        ),
        max_assignments: match int("per-node-heartbeat.maximum-container-assignments") {
            Some(-1) => None,
            Some(most) => Some(most.max(1).unsigned_abs()),
            None => default.max_assignments,
        },
        max_offswitch_assignments: reader
            .positive(&key("per-node-heartbeat.maximum-offswitch-assignments"))
            .unwrap_or(default.max_offswitch_assignments),
        reservations_continue_looking: flag("reservations-continue-look-all-nodes", true),
        mappings_override: flag("queue-mappings-override.enable", false),
        default_user_max_parallel_apps: int("user.max-parallel-apps").and_then(values::limit),
        user_max_parallel_apps: user_max_parallel_apps(reader),
        auto_queue_expiry: reader
            .seconds(&key("auto-queue-creation-v2.queue-expiration-time"), 0)
            .unwrap_or(default.auto_queue_expiry),
        preemption: preemption(reader),
        ..default
    };
    if config.max_apps == 0 {
        reader.warn(&key("maximum-applications"), problem("Every app will be refused.", "Use 1 or more."));
    }
    config.root = queue::QueueReader::new(reader, site, &config).root();
    config.stopped_undeclared = stopped_undeclared(reader, &config);
    config.mapping_rules = mappings::read(reader, &config.root);
    warn_of_ineffective_acls(reader, &config.root, site.acls_enabled);
    config
}

fn warn_of_ineffective_acls(reader: &ConfReader, root: &CapacityQueueSpec, acls_enabled: bool) {
    let idle = root.walk().find_map(|queue| {
        Some((queue, acls::overridden_by_root(&queue.submit_acl, [&root.submit_acl, &root.admin_acl])?))
    });
    if let Some((queue, warning)) = idle.filter(|_| acls_enabled) {
        reader.warn(&keys::of_queue(&queue.path, "acl_submit_applications"), warning);
    }
}

fn calculator(reader: &ConfReader, rules: Rules) -> Calculator {
    const PACKAGE: &str = "org.apache.hadoop.yarn.util.resource.";
    let meanings = [
        ("DefaultResourceCalculator", Calculator::Memory),
        ("DominantResourceCalculator", Calculator::Dominant),
    ];
    let parse = |text: &str| {
        let name = values::class_name(text);
        let calculator = values::word(name, "a resource calculator", &meanings)?;
        // The classes lived in another package in the 2.0 era.
        if rules == Rules::Classic || text.trim().strip_prefix(PACKAGE) == Some(name) {
            return Ok(calculator);
        }
        Err(problem(
            format!("Hadoop has no class {}.", quoted(text.trim())),
            format!("Write {PACKAGE}{name}."),
        ))
    };
    reader.parsed(&key("resource-calculator"), parse).unwrap_or(Calculator::Memory)
}

fn user_max_parallel_apps(reader: &ConfReader) -> BTreeMap<Name, u32> {
    let prefix = key("user.");
    let limit = |(key, _): (&str, &str)| {
        let user = key[prefix.len()..].strip_suffix(".max-parallel-apps")?;
        Some((user.into(), values::limit(reader.int(key)?).unwrap_or(u32::MAX)))
    };
    reader.properties.starting_with(&prefix).filter_map(limit).collect()
}

fn stopped_undeclared(reader: &ConfReader, config: &CapacityConfig) -> BTreeSet<Name> {
    let declared: BTreeSet<&str> = config.root.walk().map(|queue| &*queue.path).collect();
    let stopped = |(key, state): (&str, &str)| {
        let path = key.strip_prefix(keys::CAPACITY)?.strip_suffix(".state")?;
        (state.trim().eq_ignore_ascii_case("STOPPED") && !declared.contains(path)).then(|| path.into())
    };
    reader.properties.starting_with(&key("root.")).filter_map(stopped).collect()
}

fn preemption(reader: &ConfReader) -> CapacityPreemption {
    let default = CapacityPreemption::default();
    let key = |setting: &str| format!("{}{setting}", keys::PREEMPTION);
    let intra = |setting| key(&format!("intra-queue-preemption.{setting}"));
    let balance = |setting| key(&format!("preemption-to-balance-queue-after-satisfied.{setting}"));
    let double = |setting, default| reader.parsed(&key(setting), values::double).unwrap_or(default);
    let orders = [
        ("userlimit_first", IntraQueueOrder::UserLimitFirst),
        ("priority_first", IntraQueueOrder::PriorityFirst),
    ];
    let order = |text: &str| values::word(&text.trim().to_lowercase(), "an order of preemption", &orders);
    let preemption = CapacityPreemption {
        enabled: runs_preemption(reader),
        observe_only: reader.flag(&key("observe_only"), false),
        monitoring_interval: reader
            .at_least(&key("monitoring_interval"), 1)
            .unwrap_or(default.monitoring_interval),
        max_wait_before_kill: reader
            .at_least(&key("max_wait_before_kill"), 0)
            .unwrap_or(default.max_wait_before_kill),
        total_preemption_per_round: reader
            .float(&key("total_preemption_per_round"))
            .unwrap_or(default.total_preemption_per_round),
        max_ignored_over_capacity: double("max_ignored_over_capacity", default.max_ignored_over_capacity),
        natural_termination_factor: double("natural_termination_factor", default.natural_termination_factor),
        select_based_on_reserved_containers: reader.flag(&key("select_based_on_reserved_containers"), false),
        balance_after_satisfied: reader.flag(&balance("enabled"), false),
        balance_max_wait_before_kill: reader
            .at_least(&balance("max-wait-before-kill"), 0)
            .unwrap_or(default.balance_max_wait_before_kill),
        lazy: reader.flag(&self::key("lazy-preemption-enabled"), false),
        conservative_drf: reader.flag(&key("conservative-drf"), default.conservative_drf),
        intra_queue: IntraQueuePreemption {
            enabled: reader.flag(&intra("enabled"), false),
            minimum_threshold: reader
                .float(&intra("minimum-threshold"))
                .unwrap_or(default.intra_queue.minimum_threshold),
            max_allowable_limit: reader
                .float(&intra("max-allowable-limit"))
                .unwrap_or(default.intra_queue.max_allowable_limit),
            order: reader.parsed(&intra("preemption-order-policy"), order).unwrap_or_default(),
            conservative_drf: reader.flag(&intra("conservative-drf"), default.intra_queue.conservative_drf),
        },
    };
    if preemption.intra_queue.enabled && !preemption.enabled {
        let fix = format!("Set {MONITOR} to true.");
        reader.warn(&intra("enabled"), problem("Nothing is preempted while the monitor is off.", fix));
    }
    preemption
}

fn runs_preemption(reader: &ConfReader) -> bool {
    const POLICIES: &str = "yarn.resourcemanager.scheduler.monitor.policies";
    let (is_on, policies) = (reader.flag(MONITOR, false), reader.list(POLICIES));
    let mut is_listed = policies.is_empty();
    for policy in policies.iter().filter(|_| is_on) {
        match values::class_name(policy) {
            "ProportionalCapacityPreemptionPolicy" => is_listed = true,
            // Heddle always does the work of these two.
            "QueueManagementDynamicEditPolicy" | "AutoCreatedQueueDeletionPolicy" => {}
            _ => reader
                .warn(POLICIES, problem(format!("Heddle does not run {}.", quoted(policy)), "Remove it.")),
        }
    }
    is_on && is_listed
}

/// The keys of root and of `root.default` that guard FIFO's one queue, for submitting and administering.
pub(super) fn fifo_acl_keys() -> [[String; 2]; 2] {
    ["acl_submit_applications", "acl_administer_queue"]
        .map(|setting| ["root", "root.default"].map(|path| keys::of_queue(path, setting)))
}

pub(super) fn read_fifo(reader: &ConfReader) -> FifoConfig {
    let [submit, admin] = fifo_acl_keys().map(|keys| {
        keys.iter().filter_map(|key| acls::read(reader, key)).reduce(|mut all, more| {
            all.everybody |= more.everybody;
            all.users.extend(more.users);
            all.groups.extend(more.groups);
            all
        })
    });
    // Either right allows submitting, so a list of submitters means nothing while everybody administers.
    let is_open = submit.as_ref().is_none_or(|acl| acl.everybody);
    FifoConfig {
        admin_acl: admin.unwrap_or_else(|| if is_open { Acl::everybody() } else { Acl::nobody() }),
        submit_acl: submit.unwrap_or_else(Acl::everybody),
    }
}
