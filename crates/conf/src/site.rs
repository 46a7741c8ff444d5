//! The scheduler settings that all three schedulers share.

use heddle_policy::config::{ResourceTypes, Rules, SchedulerConfig, keys};
use heddle_policy::resources::{MAX_KINDS, MEMORY, VCORES};

use crate::reader::ConfReader;
use crate::report::{problem, quoted};
use crate::security::{Daemon, daemon_user};
use crate::{SchedulerType, acls, values};

const LABELS: &str = "yarn.node-labels.enabled";
const MAX_PRIORITY: &str = "yarn.cluster.max-application-priority";

pub(super) fn scheduler(reader: &ConfReader) -> SchedulerType {
    let named = reader.parsed(keys::SCHEDULER_CLASS, |text| {
        let name = values::class_name(text).to_ascii_lowercase();
        let name = name.strip_suffix("scheduler").unwrap_or(&name);
        SchedulerType::ALL.into_iter().find(|scheduler| scheduler.name() == name).ok_or_else(|| {
            let message = format!("{} is not a scheduler that Heddle has.", quoted(text.trim()));
            problem(message, "Name Hadoop's FifoScheduler, CapacityScheduler or FairScheduler.")
        })
    });
    named.unwrap_or(SchedulerType::Capacity)
}

pub(super) fn rules(reader: &ConfReader) -> Rules {
    let meanings = [("hadoop3", Rules::Hadoop3), ("classic", Rules::Classic)];
    let parse = |text: &str| values::word(&text.trim().to_lowercase(), "a set of rules", &meanings);
    reader.parsed(keys::RULES, parse).unwrap_or_default()
}

/// What Hadoop takes from the site files alone, and never from a scheduler's own file.
pub(super) fn read_cluster(reader: &ConfReader, config: &mut SchedulerConfig) {
    config.types = resource_types(reader);
    config.acls_enabled = reader.flag("yarn.acl.enable", false);
    config.admin_acl = acls::administrators(reader, daemon_user(reader, Daemon::Server));
    if config.acls_enabled {
        acls::warn_if_all_are_administrators(reader, &config.admin_acl);
    }
    config.labels_enabled = reader.flag(LABELS, false);
    let by_tag = |setting| format!("yarn.resourcemanager.application-tag-based-placement.{setting}");
    let (is_on, users) = (reader.flag(&by_tag("enable"), false), reader.list(&by_tag("username.whitelist")));
    config.users_placed_by_tag = users.into_iter().filter(|_| is_on).map(Into::into).collect();
    let heartbeat = reader.at_least("yarn.resourcemanager.nodemanagers.heartbeat-interval-ms", 1);
    config.heartbeat_interval = heartbeat.unwrap_or(config.heartbeat_interval);
    let wait = reader.at_least(keys::SCHEDULING_WAIT, 0);
    config.scheduling_wait = wait.unwrap_or(config.scheduling_wait);
}

pub(super) fn read_common(reader: &ConfReader, scheduler: SchedulerType, config: &mut SchedulerConfig) {
    config.rules = rules(reader);
    config.max_app_priority = reader.int(MAX_PRIORITY).unwrap_or(0);
    config.drain_removed_queues = reader.flag(keys::DRAIN_REMOVED_QUEUES, false);
    config.preemption_guard = reader.flag(keys::PREEMPTION_GUARD, true);
    config.max_reserved_nodes_per_app =
        reader.int(keys::MAX_RESERVED_NODES_PER_APP).and_then(|it| it.try_into().ok());
    let millis = |key| reader.positive(key).map(|seconds| u64::from(seconds) * 1000);
    config.max_wait = millis(keys::MAX_WAIT_SECONDS);
    let gangs = &mut config.gangs;
    gangs.timeout = millis(keys::GANG_TIMEOUT_SECONDS).unwrap_or(gangs.timeout);
    gangs.max_timeout =
        millis(keys::GANG_MAX_TIMEOUT_SECONDS).unwrap_or(gangs.max_timeout.max(gangs.timeout));
    let backfill = reader.at_least(keys::GANG_BACKFILL_SECONDS, 0);
    gangs.backfill = backfill.map_or(gangs.backfill, |seconds: u64| seconds.saturating_mul(1000));
    for (key, is_on) in [(LABELS, config.labels_enabled), (MAX_PRIORITY, config.max_app_priority > 0)] {
        if is_on && scheduler != SchedulerType::Capacity {
            reader.warn(key, problem("Only the Capacity scheduler acts on this.", "Remove the key."));
        }
    }
    for kind in 0..config.types.count() {
        read_sizes(reader, scheduler, kind, config);
    }
}

pub(super) fn resource_types(reader: &ConfReader) -> ResourceTypes {
    let mut types = ResourceTypes::default();
    for name in reader.list(keys::RESOURCE_TYPES) {
        let is_legal =
            name.rsplit('/').next().is_some_and(|last| last.starts_with(|c: char| c.is_ascii_alphabetic()))
                && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-/".contains(c));
        let refusal = if !is_legal {
            problem(format!("{} is not a resource name.", quoted(&name)), "Use letters, digits, . _ - and /.")
        } else if types.position(&name).is_some() {
            problem(
                format!("{name} is declared already."),
                "List each resource once, and not memory or vcores.",
            )
        } else if types.count() == MAX_KINDS {
            problem(
                format!("{name} is one resource too many."),
                format!("Declare at most {}.", MAX_KINDS - 2),
            )
        } else {
            let key = |setting| format!("{}.{name}.{setting}", keys::RESOURCE_TYPES);
            reader.parsed(&key("type"), |text| {
                values::word(text.trim(), "a resource type", &[("COUNTABLE", ())])
            });
            reader.mark_used(&key("tags"));
            let unit =
                reader.parsed(&key("units"), |text| match ResourceTypes::convert(0, text.trim(), "") {
                    Some(_) => Ok(text.trim().to_owned()),
                    None => Err(problem(
                        format!("{} is not a unit.", quoted(text)),
                        "Use one of Ki, Mi, Gi, Ti, k, M, G, T.",
                    )),
                });
            types = types.with(&name, &unit.unwrap_or_default());
            continue;
        };
        reader.error(keys::RESOURCE_TYPES, refusal);
    }
    types
}

/// The least, the most and the step for one resource of a container.
fn read_sizes(reader: &ConfReader, scheduler: SchedulerType, kind: usize, config: &mut SchedulerConfig) {
    let (name, unit) = (config.types.name(kind).to_owned(), config.types.kinds[kind].unit.clone());
    let suffix =
        [(MEMORY, "mb"), (VCORES, "vcores")].into_iter().find(|(of, _)| *of == kind).map(|(_, it)| it);
    let is_classic = config.rules == Rules::Classic;
    let size = |bound: &str, default: i64| {
        let mut spellings = vec![format!("{}.{name}.{bound}-allocation", keys::RESOURCE_TYPES)];
        if is_classic && kind == MEMORY {
            spellings.push(format!("yarn.scheduler.{}.{bound}-allocation-mb", scheduler.name()));
        }
        spellings.extend(suffix.map(|suffix| format!("yarn.scheduler.{bound}-allocation-{suffix}")));
        let read = |(rank, key): (usize, String)| match rank {
            0 if bound == "increment" => {
                Some((reader.parsed(&key, |text| values::amount_in(text, &unit))?, key))
            }
            0 => Some((reader.long(&key).filter(|amount| *amount != -1)?, key)),
            _ => Some((reader.long(&key)?, key)),
        };
        let unset = (default, spellings[spellings.len() - 1].clone());
        spellings.into_iter().enumerate().filter_map(read).reduce(|first, _| first).unwrap_or(unset)
    };

    let (least, least_key) = size("minimum", config.min_allocation[kind]);
    let (most, most_key) =
        size("maximum", if suffix.is_some() { config.max_allocation[kind] } else { i64::MAX });
    let floor = match scheduler {
        SchedulerType::Capacity => i64::from(suffix.is_some()),
        SchedulerType::Fifo => i64::from(kind == MEMORY),
        SchedulerType::Fair => 0,
    };
    if least < floor {
        let message =
            format!("A minimum allocation of {least} {name} is too small for {}.", scheduler.name());
        reader.error(&least_key, problem(message, format!("Use {floor} or more.")));
    } else if least > most {
        let message = format!("The minimum allocation of {name}, {least}, is above the maximum, {most}.");
        let fix = format!("Lower {least_key} or raise {most_key}.");
        reader.error(reader.first_set(&[&least_key, &most_key]), problem(message, fix));
    }
    (config.min_allocation[kind], config.max_allocation[kind], config.increment[kind]) = (least, most, least);

    if scheduler == SchedulerType::Fair {
        let (step, key) = size("increment", if kind == MEMORY { 1024 } else { i64::from(kind == VCORES) });
        if step <= 0 && suffix.is_some() {
            reader.error(&key, problem(format!("The increment of {name} is {step}."), "Use 1 or more."));
        }
        config.increment[kind] = step;
    }
}
