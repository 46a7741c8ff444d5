//! Compares the queues that Hadoop reports with those that Heddle would make of the files.

use std::collections::HashMap;

use heddle_api::table::Table;
use heddle_api::text::plain;
use heddle_policy::config::SchedulerConfig;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Live, Verdict, list, text};
use crate::cli::check::figures::Queue;

/// Each of Heddle's figures, and where Hadoop reports it.
const CAPACITY_LIMITS: [(&str, &str); 6] = [
    ("absolute_capacity", "/absoluteCapacity"),
    ("absolute_max_capacity", "/absoluteMaxCapacity"),
    ("state", "/state"),
    ("max_applications", "/maxApplications"),
    ("max_applications_per_user", "/maxApplicationsPerUser"),
    ("user_limit_factor", "/userLimitFactor"),
];
const FAIR_LIMITS: [(&str, &str); 4] = [
    ("min_mb", "/minResources/memory"),
    ("max_mb", "/maxResources/memory"),
    ("max_running_apps", "/maxApps"),
    ("policy", "/schedulingPolicy"),
];
/// Hadoop works in single precision.
const ROUNDING: f64 = 1e-5;

#[derive(Serialize)]
pub(super) struct Difference {
    queue: String,
    limit: &'static str,
    hadoop: Value,
    heddle: Value,
}

/// Each with its full path, parents first.
fn flatten<'a>(path: String, queue: &'a Value, all: &mut Vec<(String, &'a Value)>) {
    all.push((path.clone(), queue));
    for child in list(&queue["queues"]["queue"]).iter().chain(list(&queue["childQueues"]["queue"])) {
        let name = text(&child["queueName"]).rsplit('.').next().unwrap_or_default();
        flatten(format!("{path}.{name}"), child, all);
    }
}

/// Fair reports no more than the cluster has, and the largest number for no limit on applications.
fn as_hadoop_reports(limit: &str, figure: &Value, queue: &Value) -> Value {
    let cluster = queue["clusterResources"]["memory"].as_i64().unwrap_or(i64::MAX);
    match limit {
        "max_mb" => json!(figure.as_i64().unwrap_or(i64::MAX).min(cluster)),
        "max_running_apps" if figure.is_null() => json!(i32::MAX),
        _ => figure.clone(),
    }
}

fn is_same(ours: &Value, theirs: &Value) -> bool {
    match ours.as_f64().zip(theirs.as_f64()) {
        Some((ours, theirs)) => (ours - theirs).abs() <= ROUNDING * ours.abs().max(1.0),
        None => text(ours).eq_ignore_ascii_case(text(theirs)),
    }
}

pub(super) fn check(live: &Live, config: &SchedulerConfig, declared: &[Queue], verdict: &mut Verdict) {
    let (kind, name) = (text(&live.scheduler["type"]), config.kind.name());
    if !kind.to_lowercase().starts_with(&name.to_lowercase()) {
        return verdict.refusals.push(format!("The server runs the {kind}, and these files choose {name}."));
    }
    let (root, limits) = match config.as_fair() {
        Some(_) => (&live.scheduler["rootQueue"], &FAIR_LIMITS[..]),
        None => (&live.scheduler, &CAPACITY_LIMITS[..]),
    };
    let mut all = Vec::new();
    flatten("root".to_owned(), root, &mut all);
    verdict.queues = all.len();
    let declared: HashMap<_, _> = declared.iter().map(|queue| (&*queue.path, json!(queue.figures))).collect();
    for (path, queue) in &all[usize::from(config.as_fair().is_none())..] {
        let Some(figures) = declared.get(&**path) else {
            // Fair makes any queue again when it is needed.
            let is_on_demand = config.as_fair().is_some()
                || text(&queue["creationMethod"]).starts_with("dynamic")
                || queue["isAutoCreatedLeafQueue"] == true;
            verdict.refusals.extend(
                (!is_on_demand)
                    .then(|| format!("The queue {path} is not in these files, and would be lost.")),
            );
            continue;
        };
        for &(limit, pointer) in limits {
            let Some((heddle, hadoop)) = figures.get(limit).zip(queue.pointer(pointer)) else { continue };
            let heddle = as_hadoop_reports(limit, heddle, queue);
            if !is_same(&heddle, hadoop) {
                verdict.differences.push(Difference {
                    queue: path.clone(),
                    limit,
                    hadoop: hadoop.clone(),
                    heddle,
                });
            }
        }
    }
}

pub(super) fn table(differences: &[Difference]) -> String {
    let mut table = Table::new(&["QUEUE", "LIMIT", ">HADOOP", ">HEDDLE"]);
    let cell = |value: &Value| plain(&value.as_str().map_or_else(|| value.to_string(), String::from));
    for Difference { queue, limit, hadoop, heddle } in differences {
        table.row([plain(queue), limit.replace('_', " "), cell(hadoop), cell(heddle)]);
    }
    table.lines()
}
