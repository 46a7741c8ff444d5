//! The Fair scheduler's settings: its site keys here, and the allocation file in the modules below.

mod allocations;
mod amounts;
mod queue;
mod rules;

use std::sync::Arc;

use heddle_policy::config::{
    DEFAULT_QUEUE, FairConfig, FairPreemption, FairRule, Rules, SchedulerConfig, keys,
};

use crate::reader::ConfReader;
use crate::report::{SourceFile, problem};

pub(super) const ALLOCATION_FILE: &str = "yarn.scheduler.fair.allocation.file";

/// What the classic rules accept, with today's spelling.
pub(super) const OLD_SPELLINGS: [(&str, &str); 3] = [
    ("preemption.enabled", "preemption"),
    ("locality.delay.node", "locality.threshold.node"),
    ("locality.delay.rack", "locality.threshold.rack"),
];

fn key(setting: &str) -> String {
    format!("{}{setting}", keys::FAIR)
}

pub(super) fn read(
    reader: &ConfReader,
    site: &mut SchedulerConfig,
    file: Option<&Arc<SourceFile>>,
) -> FairConfig {
    site.place_on_ask = reader.flag(&key("continuous-scheduling-enabled"), false);
    let mut config = site_keys(reader, site.rules);
    config.root.children = vec![config.plain_child(&config.root, DEFAULT_QUEUE, false)];
    let may_stop_early = reader.flag(&key("no-terminal-rule.check"), false);
    if let Some(file) = file {
        allocations::AllocationFile { reader, file, site }.read_into(&mut config, may_stop_early);
    }
    let has_timeout =
        config.root.walk().any(|queue| queue.min_share_timeout.or(queue.fair_share_timeout).is_some());
    warn_of_ineffective_delays(reader, &config, site.place_on_ask);
    if config.preemption.enabled && !has_timeout && site.rules == Rules::Hadoop3 {
        let fix = "Set defaultFairSharePreemptionTimeout or defaultMinSharePreemptionTimeout in the allocation file.";
        reader.warn(
            &key("preemption"),
            problem("Nothing will be preempted, because no queue has a timeout.", fix),
        );
    }
    config
}

/// Each way of scheduling has its own pair of delays, and waits only if both are set.
fn warn_of_ineffective_delays(reader: &ConfReader, config: &FairConfig, is_continuous: bool) {
    let by_offers = [
        ("locality.threshold.node", config.locality_threshold_node >= 0.0),
        ("locality.threshold.rack", config.locality_threshold_rack >= 0.0),
    ];
    let by_time = [
        ("locality-delay-node-ms", config.locality_delay_node.is_some()),
        ("locality-delay-rack-ms", config.locality_delay_rack.is_some()),
    ];
    let (needed, other) = if is_continuous { (by_time, by_offers) } else { (by_offers, by_time) };
    let written = needed.iter().chain(&other).find(|(_, is_set)| *is_set);
    if let Some((setting, _)) = written.filter(|_| needed.iter().any(|(_, is_set)| !is_set)) {
        let fix = format!("Set both {} and {}.", key(needed[0].0), key(needed[1].0));
        reader.warn(&key(setting), problem("No request waits for a node near its data.", fix));
    }
}

fn site_keys(reader: &ConfReader, rules: Rules) -> FairConfig {
    let default = FairConfig::default();
    let is_classic = rules == Rules::Classic;
    let key = |setting: &str| {
        let old =
            OLD_SPELLINGS.iter().find(|(_, today)| is_classic && *today == setting).map(|(old, _)| key(old));
        old.filter(|old| reader.is_set(old) && !reader.is_set(&key(setting))).unwrap_or_else(|| key(setting))
    };
    let flag = |setting, default| reader.flag(&key(setting), default);
    let float = |setting, default| reader.float(&key(setting)).unwrap_or(default);
    let millis = |setting, default| reader.at_least(&key(setting), 0).unwrap_or(default);
    let delay = |setting| reader.long(&key(setting)).and_then(|delay| delay.try_into().ok());
    let threshold = |setting| {
        let fraction = float(setting, -1.0);
        if fraction > 1.0 {
            reader.warn(
                &key(setting),
                problem("This is a fraction of the nodes, so it counts as 1.", "Use 0 to 1."),
            );
        }
        fraction
    };
    let am_prefix = key("am.preemption.");
    let default_am_preemption = flag("am.preemption", true);
    let am_preemption = reader.properties.starting_with(&am_prefix);
    let mut config = FairConfig {
        update_interval: reader
            .positive(&key("update-interval-ms"))
            .map_or(default.update_interval, u64::from),
        size_based_weight: flag("sizebasedweight", false),
        assign_multiple: flag("assignmultiple", false),
        dynamic_max_assign: flag("dynamic.max.assign", true),
        max_assign: reader.positive(&key("max.assign")),
        reservable_nodes: float("reservable-nodes", default.reservable_nodes),
        reservation_threshold_multiple: reader
            .float("yarn.scheduler.reservation-threshold.increment-multiple")
            .unwrap_or(default.reservation_threshold_multiple),
        locality_threshold_node: threshold("locality.threshold.node"),
        locality_threshold_rack: threshold("locality.threshold.rack"),
        locality_delay_node: delay("locality-delay-node-ms"),
        locality_delay_rack: delay("locality-delay-rack-ms"),
        preemption: FairPreemption {
            enabled: flag("preemption", false),
            utilization_threshold: float(
                "preemption.cluster-utilization-threshold",
                default.preemption.utilization_threshold,
            ),
            wait_before_kill: millis("waitTimeBeforeKill", default.preemption.wait_before_kill),
            wait_before_next_starvation_check: millis(
                "waitTimeBeforeNextStarvationCheck",
                default.preemption.wait_before_next_starvation_check,
            ),
            ..default.preemption
        },
        placement_rules: FairRule::defaults(
            flag("user-as-default-queue", true),
            flag("allow-undeclared-pools", true),
        ),
        am_preemption: am_preemption
            .map(|(key, _)| (key[am_prefix.len()..].into(), reader.flag(key, default_am_preemption)))
            .collect(),
        default_am_preemption,
        ..default
    };
    if is_classic {
        config.preemption.classic_interval = millis("preemptionInterval", config.preemption.classic_interval);
        let booster = |setting| format!("mapred.newjobweightbooster.{setting}");
        config.new_app_boost_factor = reader.float(&booster("factor")).unwrap_or(config.new_app_boost_factor);
        config.new_app_boost_duration =
            reader.at_least(&booster("duration"), 0).unwrap_or(config.new_app_boost_duration);
    }
    if config.assign_multiple && config.dynamic_max_assign && config.max_assign.is_some() {
        let fix = format!("Set {} to false.", key("dynamic.max.assign"));
        reader
            .warn(&key("max.assign"), problem("This limit is ignored while dynamic.max.assign is on.", fix));
    }
    config
}
