//! Warnings about the keys that nothing read: misspelt, misplaced, orphaned, or not acted on.

use std::collections::{BTreeSet, HashMap};

use heddle_policy::config::{CapacityQueueSpec, SchedulerConfig, keys};

use crate::capacity::{LEAF_SETTINGS, PARENT_SETTINGS, SHARED_SETTINGS};
use crate::reader::ConfReader;
use crate::report::{Problem, problem, quoted};
use crate::spelling::did_you_mean;
use crate::{capacity, fair, hadoop_keys};

/// Keys that start so are Heddle's business. Any other may be meant for a client or another daemon.
const OURS: [&str; 5] =
    ["heddle.", "yarn.scheduler.", "yarn.resource-types", "yarn.resourcemanager.", "yarn.nodemanager."];

/// Keeps the search for a misspelt queue name from growing with the square of the file.
const SIBLINGS_COMPARED: usize = 100;

const RESERVATIONS: &str = "Heddle does not serve advance reservations.";
const MULTI_NODE: &str = "Heddle offers one node at a time, and does not sort nodes.";
const NO_POLLING: &str = "Heddle places an ask when it arrives, and has no scheduling threads to tune.";
const NOT_BUILT: &str = "Heddle does not act on this setting.";

/// Settings that are no feature of their own: the start of a key, the value that asks for nothing, and what Heddle
/// does instead.
const NOT_ACTED_ON: [(&str, &str, &str); 16] = [
    (
        "yarn.resourcemanager.monitor.capacity.preemption.additional_res_balance_based_on_reserved_containers",
        "false",
        NOT_BUILT,
    ),
    ("yarn.resourcemanager.monitor.capacity.queue-management.", "", NOT_BUILT),
    (
        "yarn.resourcemanager.webapp.rest-csrf.enabled",
        "false",
        "Heddle always refuses writes from other origins, and asks for no header.",
    ),
    (
        "yarn.resourcemanager.work-preserving-recovery.enabled",
        "true",
        "A restart always keeps running containers.",
    ),
    (
        "yarn.scheduler.capacity.application.fail-fast",
        "false",
        "An application whose queue is gone never stops start-up.",
    ),
    ("yarn.scheduler.capacity.multi-node-sorting.", "", MULTI_NODE),
    ("yarn.scheduler.capacity.schedule-asynchronously.maximum-", "", NO_POLLING),
    ("yarn.scheduler.capacity.schedule-asynchronously.scheduling-interval-ms", "", NO_POLLING),
    ("yarn.scheduler.capacity.skip-allocate-on-nodes-with-reserved-containers", "false", MULTI_NODE),
    ("yarn.scheduler.configuration.", "file", "Heddle keeps changes made over REST in its own store."),
    ("yarn.scheduler.fair.continuous-scheduling-sleep-ms", "", NO_POLLING),
    ("yarn.scheduler.fair.migration.mode", "false", NOT_BUILT),
    (
        "yarn.scheduler.fair.preemptionInterval",
        "",
        "Only heddle.scheduler.rules=classic acts on this setting.",
    ),
    ("yarn.scheduler.fair.weightadjuster", "", "Heddle cannot load Java classes."),
    ("yarn.scheduler.include-port-in-node-name", "false", NOT_BUILT),
    ("yarn.scheduler.skip.node.multiplier", "", NOT_BUILT),
];

const RESERVATION_SETTINGS: [&str; 6] = [
    "reservation-",
    "average-capacity",
    "instantaneous-max-capacity",
    "show-reservations-as-queues",
    "acl_list_reservations",
    "acl_submit_reservations",
];

pub(super) fn warn(reader: &ConfReader, config: &SchedulerConfig) {
    let queues = config.as_capacity().into_iter().flat_map(|capacity| capacity.root.walk());
    let checker = UnusedKeys {
        reader,
        config,
        asked: reader.asked_keys(),
        queues: queues.map(|it| (&*it.path, it)).collect(),
    };
    let mut unused_schedulers = BTreeSet::new();
    for key in reader.unused_keys() {
        let owner = scheduler_of(key).filter(|owner| *owner != config.kind.name());
        let warning = match owner {
            Some(owner) if unused_schedulers.insert(owner) => Some(problem(
                format!(
                    "This and any other {owner} settings are ignored, as the scheduler is {}.",
                    config.kind.name()
                ),
                format!("Remove them, or change {}.", keys::SCHEDULER_CLASS),
            )),
            Some(_) => None,
            None => checker.key(key),
        };
        warning.into_iter().for_each(|warning| reader.warn(key, warning));
    }
}

fn scheduler_of(key: &str) -> Option<&'static str> {
    let starts = [
        (keys::CAPACITY, "capacity"),
        (keys::PREEMPTION, "capacity"),
        ("yarn.resourcemanager.scheduler.monitor.", "capacity"),
        ("yarn.scheduler.queue-placement-rules", "capacity"),
        (keys::FAIR, "fair"),
        ("yarn.scheduler.increment-allocation-", "fair"),
        ("yarn.scheduler.reservation-threshold.", "fair"),
    ];
    let is_increment = key.starts_with(keys::RESOURCE_TYPES) && key.ends_with(".increment-allocation");
    starts
        .into_iter()
        .find(|(start, _)| key.starts_with(start))
        .map(|(_, it)| it)
        .or(is_increment.then_some("fair"))
}

/// With failover, such a key is followed by a server's id. Of HTTP's and HTTPS's, only one may have been read.
fn is_server_address(key: &str) -> bool {
    key.starts_with("yarn.resourcemanager.")
        && key.ends_with(".address")
        && hadoop_keys::class_of(key).is_some()
}

fn misspelt(meant: &str) -> Problem {
    problem("No such key exists, so this is ignored.", format!("Write {meant}."))
}

fn older(today: &str) -> Problem {
    let fix = format!("Write {today}. ({}=classic accepts the older spelling.)", keys::RULES);
    problem("Hadoop 3 has no such key, so this is ignored.", fix)
}

struct UnusedKeys<'a> {
    reader: &'a ConfReader,
    config: &'a SchedulerConfig,
    asked: BTreeSet<String>,
    queues: HashMap<&'a str, &'a CapacityQueueSpec>,
}

impl UnusedKeys<'_> {
    fn key(&self, key: &str) -> Option<Problem> {
        let is_match = |start: &str| key == start || (start.ends_with(['.', '-']) && key.starts_with(start));
        if let Some((_, idle, instead)) = NOT_ACTED_ON.iter().find(|(start, ..)| is_match(start)) {
            let value = self.reader.word(key).filter(|value| !value.eq_ignore_ascii_case(idle));
            return value
                .map(|_| problem(*instead, "Remove the key, unless a ResourceManager shares these files."));
        }
        if self.asked.contains(key) {
            return Some(problem(
                "A scheduler's own file cannot set this key, so it is ignored.",
                "Move it to yarn-site.xml.",
            ));
        }
        if hadoop_keys::class_of(key).is_some() {
            return self.misspelt_beside_a_pattern(key);
        }
        if key.rsplit_once('.').is_some_and(|(stem, _)| is_server_address(stem)) {
            return None;
        }
        let setting = key.strip_prefix(keys::FAIR);
        if let Some((_, today)) = fair::OLD_SPELLINGS.iter().find(|(old, _)| Some(*old) == setting) {
            return Some(older(&format!("{}{today}", keys::FAIR)));
        }
        let known = self.asked.iter().map(String::as_str).chain(NOT_ACTED_ON.iter().map(|(key, ..)| *key));
        let known =
            known.chain(hadoop_keys::all().iter().map(|(key, _)| *key).filter(|it| !it.ends_with('*')));
        if let Some(meant) = did_you_mean(key, known) {
            return Some(misspelt(meant));
        }
        let about_queue = key.strip_prefix(keys::CAPACITY).and_then(|rest| self.queue_key(rest));
        about_queue.or_else(|| {
            let is_ours = OURS.iter().any(|start| key.starts_with(start));
            is_ours.then(|| {
                problem("Heddle knows no such key, so this is ignored.", "Check its spelling, or remove it.")
            })
        })
    }

    /// A pattern of idle keys may also match a slip in a key that matters.
    fn misspelt_beside_a_pattern(&self, key: &str) -> Option<Problem> {
        let is_listed = hadoop_keys::all().iter().any(|(listed, _)| *listed == key);
        // Services' names are free, and often differ by a letter.
        let is_of_a_service = key.starts_with("yarn.nodemanager.aux-services.");
        did_you_mean(key, self.asked.iter().map(String::as_str))
            .filter(|_| !is_listed && !is_of_a_service)
            .map(misspelt)
    }

    /// The deepest declared queue that a key names, and the rest of the key.
    fn split<'k>(&self, key: &'k str) -> Option<(&CapacityQueueSpec, &'k str)> {
        let dots = key.match_indices('.').map(|(at, _)| at);
        dots.map_while(|at| Some((*self.queues.get(&key[..at])?, &key[at + 1..]))).last()
    }

    fn queue_key(&self, key: &str) -> Option<Problem> {
        let Some((queue, rest)) = self.split(key) else {
            let rooted = format!("root.{key}");
            self.split(&rooted)
                .filter(|(queue, rest)| &*queue.path != "root" || settings().any(|it| it == *rest))?;
            return Some(problem(
                "Queue paths start at root, so this is ignored.",
                format!("Write {}{rooted}.", keys::CAPACITY),
            ));
        };
        let path = &queue.path;
        let switch =
            |kind: &str| format!("Set {} to true.", keys::of_queue(path, &format!("{kind}.enabled")));
        let first = rest.split('.').next()?;
        let is_off = queue.auto_create.is_none() && !rest.ends_with("enabled");
        Some(if let Some((_, today)) = capacity::OLD_SPELLINGS.iter().find(|(old, _)| *old == rest) {
            older(&keys::of_queue(path, today))
        } else if RESERVATION_SETTINGS.iter().any(|start| rest.starts_with(start))
            || rest.ends_with("_reservations")
        {
            problem(RESERVATIONS, "Remove the key.")
        } else if first == "multi-node-sorting" {
            problem(MULTI_NODE, "Remove the key.")
        } else if rest == "auto-create-child-queue.management-policy" {
            problem("Heddle cannot load Java classes.", "Remove the key.")
        } else if is_off && matches!(first, "auto-create-child-queue" | "leaf-queue-template") {
            problem(
                format!("{path} makes no leaves on demand, so this is ignored."),
                switch("auto-create-child-queue"),
            )
        } else if is_off && first == "auto-queue-creation-v2" {
            problem(format!("{path} makes no queues on demand, so this is ignored."), switch(first))
        } else if queue.is_parent && LEAF_SETTINGS.contains(&rest) {
            problem(
                format!("{path} is a parent, and its children do not inherit this."),
                "Set it on each leaf.",
            )
        } else if settings().any(|setting| setting == rest) {
            problem(
                format!("This has no effect on {path}, given its shape and other settings."),
                "Remove the key.",
            )
        } else if self.asked.contains(&format!("{}{rest}", keys::CAPACITY)) {
            problem(
                "This holds for the whole cluster, and cannot be set on a queue.",
                format!("Write {}{rest}.", keys::CAPACITY),
            )
        } else if let Some(meant) = did_you_mean(rest, settings()) {
            misspelt(&keys::of_queue(path, meant))
        } else {
            return self.deeper_key(queue, key, rest);
        })
    }

    /// A key with more parts after the queue's path: a label's, a template's, or an unlisted child's.
    fn deeper_key(&self, queue: &CapacityQueueSpec, key: &str, rest: &str) -> Option<Problem> {
        let ((first, _), (stem, last)) = (rest.split_once('.')?, key.rsplit_once('.')?);
        let groups =
            ["accessible-node-labels", "user-settings", "leaf-queue-template", "auto-queue-creation-v2", "*"];
        let respelt = |meant: &str| misspelt(&keys::of_queue(&queue.path, &rest.replacen(first, meant, 1)));
        match did_you_mean(first, groups) {
            Some(group) if group == first => {
                let meant =
                    did_you_mean(last, settings().chain(["weight"])).filter(|meant| *meant != last)?;
                return Some(misspelt(&keys::of_queue(stem, meant)));
            }
            Some(group) if group != "*" => return Some(respelt(group)),
            _ => {}
        }
        let (list, names) = (
            keys::of_queue(&queue.path, "queues"),
            queue.children.iter().take(SIBLINGS_COMPARED).map(|it| &*it.name),
        );
        let is_retiring = self.config.as_capacity()?.stopped_undeclared.contains(stem) && last == "state";
        let fix = match did_you_mean(first, names) {
            _ if is_retiring => "Remove the key once a refresh has removed the queue.".to_owned(),
            Some(meant) => format!("Write {meant} for {first}, or add it to that list."),
            None => "Add it to that list, or remove the key.".to_owned(),
        };
        Some(problem(format!("{} is not listed in {list}, so this is ignored.", quoted(first)), fix))
    }
}

fn settings<'a>() -> impl Iterator<Item = &'a str> {
    SHARED_SETTINGS.into_iter().chain(LEAF_SETTINGS).chain(PARENT_SETTINGS)
}
