//! Writes a server configuration that matches a test. Hadoop reads it too.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use crate::options::{QueueTree, Scheduler, Workload};
use crate::{Error, Options};

const SCHEDULERS: &str = "org.apache.hadoop.yarn.server.resourcemanager.scheduler";
const HEADER: &str = "<?xml version=\"1.0\"?>\n<!-- Written by heddle-loadtest. -->\n";
/// Short enough for several rounds of kills in a test of half a minute.
const WAIT_BEFORE_KILL_MS: u32 = 2000;

#[derive(Default)]
struct Properties(String);

impl Properties {
    fn set(&mut self, name: &str, value: impl ToString) {
        let property = maud::html! { property { name { (name) } value { (value.to_string()) } } };
        self.0 += &format!("  {}\n", property.into_string());
    }

    fn into_xml(self) -> String {
        format!("{HEADER}<configuration>\n{}</configuration>\n", self.0)
    }
}

/// Refuses to replace a file that it did not write itself.
pub fn write_config(options: &Options, folder: &Path) -> Result<(), Error> {
    options.check()?;
    if options.preemption && options.scheduler == Scheduler::Fifo {
        return Err(Error::Usage("--preemption needs --scheduler capacity or fair".into()));
    }
    let tree = options.queues.clone().unwrap_or(QueueTree(vec![10, 10]));
    let mut files = vec![(folder.join("yarn-site.xml"), site(options)?)];
    let mut core = Properties::default();
    options
        .login
        .keys
        .server_settings()
        .iter()
        .filter(|(key, _)| !is_yarns(key))
        .for_each(|(key, value)| core.set(key, value));
    files.extend((!core.0.is_empty()).then(|| (folder.join("core-site.xml"), core.into_xml())));
    match options.scheduler {
        Scheduler::Fifo => {}
        Scheduler::Capacity => files.push((folder.join("capacity-scheduler.xml"), capacity(options, &tree))),
        Scheduler::Fair => files.push((folder.join("fair-scheduler.xml"), fair(options, &tree))),
    }
    let is_foreign = |path: &Path| fs::read(path).is_ok_and(|text| !text.starts_with(HEADER.as_bytes()));
    if let Some((path, _)) = files.iter().find(|(path, _)| is_foreign(path)) {
        return Err(Error::Usage(format!(
            "{} is not the load tester's own: choose another folder",
            path.display()
        )));
    }
    files.into_iter().try_for_each(|(path, text)| {
        let written =
            fs::create_dir_all(folder).and_then(|()| File::create(&path)?.write_all(text.as_bytes()));
        written.map_err(|cause| Error::Write { path, cause })
    })
}

/// In `core-site.xml`, YARN's defaults would override such a key.
fn is_yarns(key: &str) -> bool {
    key.starts_with("yarn.")
}

fn site(options: &Options) -> Result<String, Error> {
    let mut site = Properties::default();
    let class = match options.scheduler {
        Scheduler::Fifo => "fifo.FifoScheduler",
        Scheduler::Capacity => "capacity.CapacityScheduler",
        Scheduler::Fair => "fair.FairScheduler",
    };
    site.set("yarn.resourcemanager.scheduler.class", format!("{SCHEDULERS}.{class}"));
    options.address_settings()?.into_iter().for_each(|(key, address)| site.set(&key, address));
    options
        .login
        .keys
        .server_settings()
        .iter()
        .filter(|(key, _)| is_yarns(key))
        .for_each(|(key, value)| site.set(key, value));
    if options.workload == Workload::Ordinary {
        site.set("hadoop.prometheus.endpoint.enabled", true);
    }
    if let interval @ 1.. = options.heartbeat_interval.as_millis() {
        site.set("yarn.resourcemanager.nodemanagers.heartbeat-interval-ms", interval);
    }
    site.set("yarn.scheduler.minimum-allocation-mb", smallest_mb(options));
    site.set("yarn.scheduler.maximum-allocation-mb", options.node_mb);
    site.set("yarn.scheduler.maximum-allocation-vcores", options.node_vcores);
    if options.scheduler == Scheduler::Fair {
        site.set("yarn.resource-types.memory-mb.increment-allocation", smallest_mb(options));
        site.set("yarn.scheduler.fair.assignmultiple", true);
        site.set("yarn.scheduler.fair.dynamic.max.assign", false);
        if options.preemption {
            site.set("yarn.scheduler.fair.preemption", true);
            site.set("yarn.scheduler.fair.waitTimeBeforeKill", WAIT_BEFORE_KILL_MS);
            site.set("yarn.scheduler.fair.waitTimeBeforeNextStarvationCheck", 1000);
        }
    } else if options.preemption {
        site.set("yarn.resourcemanager.scheduler.monitor.enable", true);
        site.set("yarn.resourcemanager.monitor.capacity.preemption.monitoring_interval", 1000);
        site.set(
            "yarn.resourcemanager.monitor.capacity.preemption.max_wait_before_kill",
            WAIT_BEFORE_KILL_MS,
        );
    }
    Ok(site.into_xml())
}

fn smallest_mb(options: &Options) -> u32 {
    options.container_sizes()[0].mb as u32
}

/// Names are unique throughout the tree, as older Hadoop requires of leaves: `q3`, then `q3-0`.
fn children(parent: Option<&str>, count: usize) -> impl Iterator<Item = String> {
    (0..count).map(move |child| parent.map_or(format!("q{child}"), |parent| format!("{parent}-{child}")))
}

fn capacity(options: &Options, tree: &QueueTree) -> String {
    let mut file = Properties::default();
    let mut set = |key: &str, value: String| file.set(&format!("yarn.scheduler.capacity.{key}"), value);
    // Each queue's part of this is then room for every application.
    let apps = (options.apps as usize + 1).saturating_mul(tree.leaves() * 2).min(i32::MAX as usize);
    set("maximum-applications", apps.max(10_000).to_string());
    set("maximum-am-resource-percent", "1".into());
    set("per-node-heartbeat.maximum-container-assignments", "-1".into());
    set(
        "per-node-heartbeat.maximum-offswitch-assignments",
        (options.node_mb / smallest_mb(options)).to_string(),
    );
    if options.container_vcores > 1 || options.node_vcores < options.node_mb / smallest_mb(options) {
        set("resource-calculator", "org.apache.hadoop.yarn.util.resource.DominantResourceCalculator".into());
    }
    let mut level = vec![("root".to_owned(), None::<String>)];
    for &count in &tree.0 {
        let mut below = Vec::new();
        for (path, name) in &level {
            let names: Vec<String> = children(name.as_deref(), count).collect();
            set(&format!("{path}.queues"), names.join(","));
            for name in names {
                set(&format!("{path}.{name}.capacity"), "1w".into());
                below.push((format!("{path}.{name}"), Some(name)));
            }
        }
        level = below;
    }
    for (path, _) in level {
        set(&format!("{path}.user-limit-factor"), "-1".into());
    }
    file.into_xml()
}

fn fair(options: &Options, tree: &QueueTree) -> String {
    fn queues(parent: Option<&str>, levels: &[usize], depth: usize) -> String {
        let Some((&count, below)) = levels.split_first() else { return String::new() };
        let indent = "  ".repeat(depth);
        let element = |name: String| match queues(Some(&name), below, depth + 1) {
            inner if inner.is_empty() => format!("{indent}<queue name=\"{name}\"/>\n"),
            inner => format!("{indent}<queue name=\"{name}\">\n{inner}{indent}</queue>\n"),
        };
        children(parent, count).map(element).collect()
    }
    let mut defaults = String::from("  <queueMaxAMShareDefault>-1</queueMaxAMShareDefault>\n");
    if options.preemption {
        defaults += "  <defaultFairSharePreemptionTimeout>1</defaultFairSharePreemptionTimeout>\n";
        defaults += "  <defaultFairSharePreemptionThreshold>1</defaultFairSharePreemptionThreshold>\n";
    }
    format!("{HEADER}<allocations>\n{defaults}{}</allocations>\n", queues(None, &tree.0, 1))
}
