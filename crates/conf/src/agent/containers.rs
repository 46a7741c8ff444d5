//! How the agent runs containers: as whom, in which runtime, and within which limits.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use super::executor_file::ExecutorFile;
use super::{above_zero, millis, nm};
use crate::hadoop_keys::record;
use crate::reader::ConfReader;
use crate::report::{problem, quoted};
use crate::security::uses_kerberos;
use crate::values;

const OTHER_RUNTIMES: &str = "Other container runtimes";

/// Whose containers an agent that is root runs as whom.
#[derive(Clone, Debug)]
pub struct UserSettings {
    /// The one account for all containers. `None` runs each as its submitter.
    pub shared: Option<String>,
    /// The lowest user id that a submitter may have.
    pub min_uid: u32,
    /// These may have a lower one.
    pub system_users: Vec<String>,
    pub banned: Vec<String>,
}

#[derive(Clone, Copy, Debug)]
pub struct MonitorSettings {
    pub interval: Duration,
    pub checks_physical: bool,
    pub checks_virtual: bool,
    pub virtual_ratio: f32,
}

#[derive(Clone, Debug)]
pub struct CgroupSettings {
    pub enabled: bool,
    /// The parent of the containers' cgroups, from the top of the hierarchy.
    pub hierarchy: Option<PathBuf>,
    pub limits_memory: bool,
    /// Whether a container is held to its share of the CPU even when more is idle.
    pub strict_cpu: bool,
    /// How much of the machine's CPU all containers together may use.
    pub cpu_percent: u32,
}

/// By default a container outlasts its agent for at least as long as the ResourceManager waits for the node.
pub(super) fn unwatched_timeout(reader: &ConfReader) -> Duration {
    const LEAST: i64 = 600_000;
    let expiry = reader.long("yarn.nm.liveness-monitor.expiry-interval-ms").unwrap_or(LEAST).max(LEAST);
    Duration::from_millis(reader.at_least("heddle.agent.unwatched-timeout-ms", 1).unwrap_or(expiry as u64))
}

pub(super) fn default_runtime(reader: &ConfReader, has_docker: bool) -> Option<String> {
    let key = nm("runtime.linux.type");
    let runtime = reader.word(&key).filter(|runtime| runtime != "default")?;
    if !(has_docker && runtime == "docker") {
        let what = format!(
            "The agent has no runtime {}, so a container that names no other fails.",
            quoted(&runtime)
        );
        reader.warn(&key, problem(what, "Remove the key, or keep the NodeManager on this machine."));
        record(reader, OTHER_RUNTIMES, &key);
    }
    Some(runtime)
}

pub(super) fn host_runtime_ban(reader: &ConfReader, has_docker: bool) -> Option<String> {
    let (sandbox, allowed) = (nm("runtime.linux.sandbox-mode"), nm("runtime.linux.allowed-runtimes"));
    let mode = reader.word(&sandbox).filter(|mode| !mode.eq_ignore_ascii_case("disabled"));
    let runtimes = reader.list(&allowed);
    let (key, why) = if let Some(mode) = mode {
        (&sandbox, format!("{sandbox} is {}, and the agent has no Java sandbox", quoted(&mode)))
    } else if !runtimes.is_empty() && !runtimes.iter().any(|name| name.eq_ignore_ascii_case("default")) {
        (&allowed, format!("{allowed} leaves out default, so no container runs without an image"))
    } else {
        return None;
    };
    if *key == sandbox || !has_docker {
        let advice =
            "Remove the key if containers may run on the host, or keep the NodeManager on this machine.";
        reader.warn(key, problem(format!("Every container on the host will fail: {why}."), advice));
        record(reader, OTHER_RUNTIMES, key);
    }
    Some(why)
}

/// A list of `NAME=value`, and then the keys that end in a name, which replace its entries.
pub(super) fn admin_env(reader: &ConfReader) -> BTreeMap<String, String> {
    let (key, prefix) = (nm("admin-env"), nm("admin-env."));
    let listed = reader.text(&key).unwrap_or_else(|| "MALLOC_ARENA_MAX=$MALLOC_ARENA_MAX".to_owned());
    let mut variables = BTreeMap::<String, String>::new();
    for (name, value) in values::list(&listed).filter_map(|entry| entry.split_once('=')) {
        let earlier = variables.entry(name.trim().to_owned());
        earlier
            .and_modify(|earlier| *earlier = format!("{earlier}:{value}"))
            .or_insert_with(|| value.to_owned());
    }
    for (key, _) in reader.properties.starting_with(&prefix) {
        variables.extend(reader.text(key).map(|value| (key[prefix.len()..].to_owned(), value)));
    }
    variables
}

pub(super) fn shared_user(reader: &ConfReader) -> Option<String> {
    let key = |setting| nm(&format!("linux-container-executor.nonsecure-mode.{setting}"));
    let local_user = reader.word(&key("local-user")).unwrap_or_else(|| "nobody".to_owned());
    (reader.flag(&key("limit-users"), true) && !uses_kerberos(reader)).then_some(local_user)
}

pub(super) fn users(reader: &ConfReader, file: &ExecutorFile) -> UserSettings {
    let own = reader.at_least("heddle.agent.min-user-id", 1);
    let by_default = || ["yarn", "mapred", "hdfs", "bin"].map(str::to_owned).into();
    UserSettings {
        shared: shared_user(reader),
        min_uid: own.max(file.min_user_id(reader)).unwrap_or(1000),
        system_users: file.list("", "allowed.system.users").unwrap_or_default(),
        banned: file.list("", "banned.users").unwrap_or_else(by_default),
    }
}

pub(super) fn monitor(reader: &ConfReader) -> MonitorSettings {
    let of_node = millis(reader, "resource-monitor.interval-ms", 1);
    MonitorSettings {
        interval: millis(reader, "container-monitor.interval-ms", 1)
            .or(of_node)
            .unwrap_or(Duration::from_secs(3)),
        checks_physical: reader.flag(&nm("pmem-check-enabled"), true),
        checks_virtual: reader.flag(&nm("vmem-check-enabled"), false),
        virtual_ratio: above_zero(reader, "vmem-pmem-ratio").unwrap_or(2.1),
    }
}

pub(super) fn cgroups(reader: &ConfReader) -> CgroupSettings {
    let key = |setting| nm(&format!("linux-container-executor.cgroups.{setting}"));
    let checks_memory = reader.flag(&nm("pmem-check-enabled"), true);
    let percent = reader.at_least::<u32>(&nm("resource.percentage-physical-cpu-limit"), 1);
    CgroupSettings {
        enabled: reader.flag("heddle.agent.cgroups.enabled", true),
        hierarchy: reader.word(&key("hierarchy")).map(|path| PathBuf::from(path.trim_matches('/'))),
        limits_memory: reader.flag(&nm("resource.memory.enabled"), checks_memory)
            & reader.flag(&nm("resource.memory.enforced"), true),
        strict_cpu: reader.flag(&key("strict-resource-usage"), false),
        cpu_percent: percent.map_or(100, |percent| percent.min(100)),
    }
}
