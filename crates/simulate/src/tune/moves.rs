//! The changes of settings that are worth a replay.

use std::collections::BTreeMap;

use heddle_conf::{Loaded, edit};
use heddle_policy::Resources;
use heddle_policy::config::{Amount, CapacityQueueSpec, FairQueueSpec, SchedulerKind, keys, parent_path};

use super::goal::is_within;

/// By queue and setting.
pub type Edits = BTreeMap<(String, &'static str), String>;

/// The settings that must change together count as one.
const SHARE: &str = "capacity";

fn number(figure: f32) -> String {
    ((figure * 100.0).round() / 100.0).to_string()
}

fn one(path: &str, setting: &'static str, value: impl ToString) -> Edits {
    [((path.to_owned(), setting), value.to_string())].into()
}

/// The file with the edits made. One for a queue that the file does not declare is passed over.
pub fn edited(file: &str, is_fair: bool, edits: &Edits) -> String {
    edits.iter().fold(file.to_owned(), |file, ((path, setting), value)| {
        let changed = match is_fair {
            true => edit::set_queue_element(&file, path, setting, value),
            false => edit::set_property(&file, &format!("{}{path}.{setting}", keys::CAPACITY), value),
        };
        changed.unwrap_or(file)
    })
}

/// Each is `edits` without one setting, or without the shares of one family of queues.
pub fn reductions(edits: &Edits) -> Vec<Edits> {
    let unit = |(path, setting): &(String, &'static str)| {
        (if *setting == SHARE { parent_path(path).unwrap_or(path) } else { path }.to_owned(), *setting)
    };
    let units = std::collections::BTreeSet::from_iter(edits.keys().map(unit));
    units
        .iter()
        .map(|left_out| edits.clone().into_iter().filter(|(key, _)| unit(key) != *left_out).collect())
        .collect()
}

/// The first lifts every limit of the `favoured` queues at once, since one limit may hide another.
pub fn moves(loaded: &Loaded, favoured: &[&str], cluster: Resources) -> Vec<Edits> {
    let is_served = |path: &str| favoured.iter().any(|name| is_within(path, name));
    let (mut lifts, mut others) = (Vec::new(), Vec::new());
    match &loaded.scheduler.kind {
        SchedulerKind::Fifo(_) => {}
        SchedulerKind::Capacity(config) => {
            for parent in config.root.walk() {
                for queue in &parent.children {
                    let is_favoured = queue.walk().any(|it| is_served(&it.path));
                    lifts.extend(is_favoured.then(|| capacity_lifts(queue)).into_iter().flatten());
                    others.extend(if is_favoured {
                        capacity_gains(parent, queue)
                    } else {
                        capacity_caps(queue)
                    });
                }
            }
        }
        SchedulerKind::Fair(config) => {
            for queue in config.root.walk().skip(1) {
                let is_favoured = queue.walk().any(|it| is_served(&it.path));
                lifts.extend(is_favoured.then(|| fair_lifts(queue, cluster)).into_iter().flatten());
                others.extend(if is_favoured { fair_gains(queue) } else { fair_caps(queue, cluster) });
            }
        }
    }
    let all: Edits = lifts.iter().flatten().map(|(key, value)| (key.clone(), value.clone())).collect();
    [all].into_iter().filter(|all| !all.is_empty()).chain(lifts).chain(others).collect()
}

/// Each limit's smaller step comes before its larger one.
fn capacity_lifts(queue: &CapacityQueueSpec) -> Vec<Edits> {
    let (path, own, mut lifts) = (&*queue.path, queue.on_label(""), Vec::new());
    match own.maximum {
        Amount::Percent(percent) if percent < 100.0 => lifts
            .extend([(percent * 2.0).min(100.0), 100.0].map(|it| one(path, "maximum-capacity", number(it)))),
        Amount::Absolute(most) if !most.is_none() => {
            lifts.push(one(
                path,
                "maximum-capacity",
                format!(
                    "[memory={},vcores={}]",
                    most.mb().saturating_mul(2),
                    most.vcores().saturating_mul(2)
                ),
            ));
        }
        _ => {}
    }
    lifts.extend(
        queue
            .max_parallel_apps
            .map(|most| one(path, "max-parallel-apps", most.saturating_mul(4).clamp(1, i32::MAX as u32))),
    );
    if queue.children.is_empty() {
        let factors = [2.0, 10.0].into_iter().filter(|_| (0.0..100.0).contains(&queue.user_limit_factor));
        lifts.extend(factors.map(|by| one(path, "user-limit-factor", number(queue.user_limit_factor * by))));
        let shares =
            [(queue.max_am_percent * 2.0).min(0.5), 0.5].into_iter().filter(|&it| it > queue.max_am_percent);
        lifts.extend(shares.map(|it| one(path, "maximum-am-resource-percent", number(it))));
    }
    lifts
}

fn capacity_gains(parent: &CapacityQueueSpec, queue: &CapacityQueueSpec) -> Vec<Edits> {
    let percent = |it: &CapacityQueueSpec| {
        if let Amount::Percent(percent) = it.on_label("").capacity { Some(percent) } else { None }
    };
    let shift = |own: f32, taken: f32| {
        let (mut edits, mut rest) = (Edits::new(), 100.0);
        for sibling in parent.children.iter().filter(|it| it.path != queue.path) {
            let left = (percent(sibling)? * (1.0 - taken)).ceil().min(percent(sibling)?);
            rest -= left;
            edits.extend(
                one(&sibling.path, SHARE, number(left))
                    .into_iter()
                    .filter(|_| Some(left) != percent(sibling)),
            );
        }
        if matches!(queue.on_label("").maximum, Amount::Percent(most) if most < rest) {
            edits.extend(one(&queue.path, "maximum-capacity", number(rest)));
        }
        (rest > own).then(|| edits.into_iter().chain(one(&queue.path, SHARE, number(rest))).collect())
    };
    let mut gains: Vec<Edits> = match queue.on_label("").capacity {
        Amount::Percent(own) => [0.2, 0.5, 0.8].into_iter().filter_map(|taken| shift(own, taken)).collect(),
        Amount::Weight(own) if parent.children.len() > 1 => {
            [2.0, 5.0].map(|by| one(&queue.path, SHARE, format!("{}w", number(own * by)))).into()
        }
        _ => Vec::new(),
    };
    if queue.children.is_empty() && queue.app_ordering.name() != "fair" {
        gains.push(one(&queue.path, "ordering-policy", "fair"));
    }
    gains
}

fn capacity_caps(queue: &CapacityQueueSpec) -> Vec<Edits> {
    let own = queue.on_label("");
    let Amount::Percent(most) = own.maximum else { return Vec::new() };
    let least = if let Amount::Percent(percent) = own.capacity { percent } else { 1.0 };
    let caps = [0.8, 0.5].map(|by| (most * by).ceil().max(least)).into_iter().filter(|&it| it < most);
    caps.map(|it| one(&queue.path, "maximum-capacity", number(it))).collect()
}

fn fair_maximum(queue: &FairQueueSpec, cluster: Resources) -> f32 {
    let most = queue.max_share(cluster).min_each(cluster);
    100.0
        * (most.mb() as f32 / cluster.mb().max(1) as f32)
            .min(most.vcores() as f32 / cluster.vcores().max(1) as f32)
}

fn fair_lifts(queue: &FairQueueSpec, cluster: Resources) -> Vec<Edits> {
    let (path, most) = (&*queue.path, fair_maximum(queue, cluster));
    let maxima = [(most * 2.0).ceil().min(100.0), 100.0].into_iter().filter(|&it| it > most);
    let mut lifts = Vec::from_iter(maxima.map(|it| one(path, "maxResources", format!("{it}%"))));
    lifts.extend(
        queue
            .max_running_apps
            .map(|most| one(path, "maxRunningApps", most.saturating_mul(4).clamp(1, i32::MAX as u32))),
    );
    lifts.extend(
        (queue.children.is_empty() && (0.0..0.5).contains(&queue.max_am_share))
            .then(|| one(path, "maxAMShare", 0.5)),
    );
    lifts
}

fn fair_gains(queue: &FairQueueSpec) -> Vec<Edits> {
    let weights = [2.0, 5.0, 20.0].map(|by| one(&queue.path, "weight", number(queue.weight.max(0.5) * by)));
    weights
        .into_iter()
        .chain((queue.policy.name() == "fifo").then(|| one(&queue.path, "schedulingPolicy", "fair")))
        .collect()
}

fn fair_caps(queue: &FairQueueSpec, cluster: Resources) -> Vec<Edits> {
    let most = fair_maximum(queue, cluster);
    let caps = [0.8, 0.5].map(|by| (most * by).ceil()).into_iter().filter(|&it| it < most);
    caps.map(|it| one(&queue.path, "maxResources", format!("{it}%"))).collect()
}
