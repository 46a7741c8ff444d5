//! The settings of the node agent, under the NodeManager's keys.

use std::env;
use std::path::{Path, PathBuf};
use std::time::Duration;

use heddle_policy::config::ResourceTypes;
use heddle_policy::resources::VCORES;

use crate::address::{Address, Port, address, host_and_port};
use crate::agent_services::{LogAccess, ShuffleSettings};
use crate::properties::{Layer, Properties};
use crate::reader::Reader;
use crate::report::{Fault, fault, quoted};
use crate::web::WebSettings;
use crate::{site, values, xml};

const WHITELIST: &str = "JAVA_HOME,HADOOP_COMMON_HOME,HADOOP_HDFS_HOME,HADOOP_CONF_DIR,\
    CLASSPATH_PREPEND_DISTCACHE,HADOOP_YARN_HOME,HADOOP_HOME,HADOOP_MAPRED_HOME,PATH,LANG,TZ";
const LOG_ROOT: &str = "${yarn.log.dir}";

#[derive(Clone, Debug)]
pub struct AgentSettings {
    /// The resource tracker of each ResourceManager, tried in turn.
    pub trackers: Vec<Address>,
    /// The name that the node goes by. Without one, the agent chooses.
    pub host: Option<String>,
    pub bind_host: Option<String>,
    pub port: u16,
    pub http_port: u16,
    pub web: WebSettings,
    pub max_frame: usize,
    pub label: Option<String>,

    /// `None` is found from the machine.
    pub memory_mb: Option<i64>,
    pub reserved_memory_mb: Option<i64>,
    pub vcores: Option<i32>,
    pub vcores_per_core: f32,
    /// Each declared resource that this node has: its name, amount and unit.
    pub other_resources: Vec<(String, i64, String)>,
    /// The indexes of the GPUs that containers may have.
    pub gpus: Vec<u32>,

    /// Each of these two is empty if its key is not set.
    pub local_dirs: Vec<PathBuf>,
    pub log_dirs: Vec<PathBuf>,
    pub state_dir: Option<PathBuf>,
    /// `hadoop.tmp.dir`, under which the folders that are not set go.
    pub tmp_dir: PathBuf,
    /// Where the HDFS client finds `hdfs-site.xml`.
    pub conf_dir: Option<PathBuf>,
    pub cache_bytes: u64,
    /// The most that one resource may hold, packed or unpacked.
    pub max_resource_bytes: u64,
    pub fetchers: usize,
    /// For one call to a NameNode, and for a DataNode's silence. `None` leaves it to [`Self::hdfs_site`].
    pub namenode_timeout: Option<Duration>,
    pub datanode_timeout: Option<Duration>,
    pub log_retention: Duration,
    /// Whether the operator counts on logs being copied off the node. The agent's copy is then the only one.
    pub expects_log_aggregation: bool,
    pub debug_delay: Duration,

    pub env_whitelist: Vec<String>,
    pub admin_env: Vec<(String, String)>,
    pub home_dir: String,
    pub kill_delay: Duration,
    /// How long a container runs on with no agent.
    pub unwatched_timeout: Duration,
    /// The runtime of a container that names none.
    pub default_runtime: Option<String>,
    /// The setting by which no container may run as a plain process, if there is one.
    pub host_runtime_ban: Option<String>,
    pub users: UserSettings,
    pub monitor: MonitorSettings,
    pub cgroups: CgroupSettings,

    pub disk_interval: Duration,
    /// `None` switches the disk checks off.
    pub disk_limits: Option<DiskLimits>,
    /// The bytes of each disk that containers may not fill. `None` goes by the disk's size.
    pub disk_reserve: Option<u64>,
    /// How long a container that is filling a disk stays paused before it is ended.
    pub disk_pause: Duration,
    pub health_scripts: Vec<HealthScript>,

    pub log_access: LogAccess,
    pub shuffle: Option<ShuffleSettings>,
}

/// Whose containers an agent that is root runs as whom.
#[derive(Clone, Debug)]
pub struct UserSettings {
    /// The one account for all containers. `None` runs each as its submitter.
    pub shared: Option<String>,
    /// The lowest user id that a submitter may have.
    pub min_uid: u32,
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

#[derive(Clone, Copy, Debug)]
pub struct DiskLimits {
    pub max_used_percent: f32,
    pub min_free_mb: u64,
    /// The fraction of the local folders, and of the log folders, that a healthy node has in good order.
    pub min_good_fraction: f32,
}

#[derive(Clone, Debug)]
pub struct HealthScript {
    pub path: PathBuf,
    pub arguments: Vec<String>,
    pub interval: Duration,
    pub timeout: Duration,
}

fn nm(setting: &str) -> String {
    format!("yarn.nodemanager.{setting}")
}

fn millis(reader: &Reader, setting: &str, least: i64) -> Option<Duration> {
    reader.at_least(&nm(setting), least).map(Duration::from_millis)
}

fn above_zero(reader: &Reader, setting: &str) -> Option<f32> {
    reader.parsed(&nm(setting), |text| {
        let number = Some(values::float(text)?).filter(|number| number.is_finite() && *number > 0.0);
        number.ok_or_else(|| fault(format!("{} is out of range.", text.trim()), "Use a number above 0."))
    })
}

impl AgentSettings {
    pub const NAMENODE_TIMEOUT: &str = "ipc.client.rpc-timeout.ms";
    pub const DATANODE_TIMEOUT: &str = "dfs.client.socket-timeout";

    pub(super) fn read(reader: &Reader) -> Self {
        let tmp_dir = tmp_dir(reader);
        let name = |text: String| Some(text).filter(|host| host != "0.0.0.0");
        let hostname = reader.word(&nm("hostname"));
        let address = |setting, default_port| {
            reader.parsed(&nm(setting), |text| {
                host_and_port(&text.trim().replace("${yarn.nodemanager.hostname}", "0.0.0.0"), default_port)
            })
        };
        let (host, port) =
            address("address", 0).map_or((hostname.clone(), 0), |(host, port)| (Some(host), port));
        // Hadoop's own figures hold only for an operator who has asked for no detection.
        let detects = reader.flag(&nm("resource.detect-hardware-capabilities"), true);
        let amount = |setting| reader.long(&nm(setting)).filter(|amount| *amount >= 0);
        let seconds = |setting, default| {
            Duration::from_secs(
                amount(setting).map_or(default, |seconds| seconds.min(i32::MAX.into()) as u64),
            )
        };
        let (other_resources, gpus) = other_resources(reader);
        let web = WebSettings::read(reader);
        let (web_key, web_port) =
            if web.is_https_only() { ("webapp.https.address", 8044) } else { ("webapp.address", 8042) };
        let whitelist = reader.text(&nm("env-whitelist")).unwrap_or_else(|| WHITELIST.to_owned());
        Self {
            trackers: trackers(reader),
            bind_host: reader.word(&nm("bind-host")).or(hostname).or(host.clone().and_then(name)),
            host: host.and_then(name),
            port,
            http_port: address(web_key, web_port).map_or(web_port, |(_, port)| port),
            web,
            max_frame: reader.at_least("ipc.maximum.data.length", 1).unwrap_or(128 << 20),
            label: reader.word(&nm("node-labels.provider.configured-node-partition")),
            memory_mb: amount("resource.memory-mb").or((!detects).then_some(8192)),
            reserved_memory_mb: amount("resource.system-reserved-memory-mb"),
            vcores: reader
                .int(&nm("resource.cpu-vcores"))
                .filter(|count| *count >= 0)
                .or((!detects).then_some(8)),
            vcores_per_core: above_zero(reader, "resource.pcores-vcores-multiplier").unwrap_or(1.0),
            other_resources,
            gpus,
            local_dirs: folders(reader, "local-dirs", &tmp_dir),
            log_dirs: folders(reader, "log-dirs", &tmp_dir),
            state_dir: folders(reader, "recovery.dir", &tmp_dir).into_iter().next(),
            tmp_dir,
            conf_dir: Some(reader.folder.clone()).filter(|folder| !folder.as_os_str().is_empty()),
            cache_bytes: amount("localizer.cache.target-size-mb")
                .map_or(10 << 30, |mb| (mb as u64).saturating_mul(1 << 20)),
            max_resource_bytes: reader
                .at_least::<u64>("heddle.agent.max-resource-mb", 1)
                .unwrap_or(65_536)
                .saturating_mul(1 << 20),
            fetchers: reader.at_least::<u16>(&nm("localizer.fetch.thread-count"), 1).unwrap_or(4).into(),
            namenode_timeout: timeout(reader, Self::NAMENODE_TIMEOUT),
            datanode_timeout: timeout(reader, Self::DATANODE_TIMEOUT),
            log_retention: seconds("log.retain-seconds", 10_800),
            expects_log_aggregation: reader.flag("yarn.log-aggregation-enable", false),
            debug_delay: seconds("delete.debug-delay-sec", 0),
            env_whitelist: values::list(&whitelist).map(str::to_owned).collect(),
            admin_env: admin_env(reader),
            home_dir: reader.word(&nm("user-home-dir")).unwrap_or_else(|| "/home/".to_owned()),
            kill_delay: millis(reader, "sleep-delay-before-sigkill.ms", 0)
                .unwrap_or(Duration::from_millis(250)),
            unwatched_timeout: unwatched_timeout(reader),
            default_runtime: default_runtime(reader),
            host_runtime_ban: host_runtime_ban(reader),
            users: users(reader),
            monitor: monitor(reader),
            cgroups: cgroups(reader),
            log_access: LogAccess::read(reader),
            shuffle: ShuffleSettings::read(reader),
            disk_interval: millis(reader, "disk-health-checker.interval-ms", 1)
                .unwrap_or(Duration::from_secs(120)),
            disk_limits: disk_limits(reader),
            disk_reserve: reader
                .at_least::<u64>("heddle.agent.disk-reserve-mb", 0)
                .map(|mb| mb.saturating_mul(1 << 20)),
            disk_pause: Duration::from_millis(
                reader.at_least("heddle.agent.disk-pause-ms", 0).unwrap_or(60_000),
            ),
            health_scripts: health_scripts(reader),
        }
    }

    /// The HDFS client's files as they are now. The client itself reports what is wrong with them.
    pub fn hdfs_site(&self) -> Properties {
        let of_hadoop = || Some(Path::new(&env::var_os("HADOOP_HOME")?).join("etc/hadoop"));
        let Some(folder) = self.conf_dir.clone().or_else(of_hadoop) else { return Properties::default() };
        let mut reader = Reader::new(&folder);
        for name in ["core-site.xml", "hdfs-site.xml"] {
            if let Some(file) = reader.open(&folder.join(name)) {
                reader.add(&file, Layer::File);
            }
        }
        reader.finish().0
    }
}

/// To Hadoop 0 is no limit, which here leaves the default.
fn timeout(reader: &Reader, key: &str) -> Option<Duration> {
    reader.int(key).filter(|millis| *millis > 0).map(|millis| Duration::from_millis(millis as u64))
}

/// By default a container outlasts its agent for at least as long as the ResourceManager waits for the node.
fn unwatched_timeout(reader: &Reader) -> Duration {
    const LEAST: i64 = 600_000;
    let expiry = reader.long("yarn.nm.liveness-monitor.expiry-interval-ms").unwrap_or(LEAST).max(LEAST);
    Duration::from_millis(reader.at_least("heddle.agent.unwatched-timeout-ms", 1).unwrap_or(expiry as u64))
}

fn default_runtime(reader: &Reader) -> Option<String> {
    let key = nm("runtime.linux.type");
    let runtime = reader.word(&key).filter(|runtime| runtime != "default")?;
    let what =
        format!("The agent has no runtime {}, so a container that names no other fails.", quoted(&runtime));
    reader.warn(&key, fault(what, "Remove the key, or keep the NodeManager on this machine."));
    Some(runtime)
}

fn host_runtime_ban(reader: &Reader) -> Option<String> {
    let (sandbox, allowed) = (nm("runtime.linux.sandbox-mode"), nm("runtime.linux.allowed-runtimes"));
    let mode = reader.word(&sandbox).filter(|mode| !mode.eq_ignore_ascii_case("disabled"));
    let runtimes = reader.list(&allowed);
    let (key, why) = if let Some(mode) = mode {
        (&sandbox, format!("{sandbox} is {}, and the agent has no Java sandbox", quoted(&mode)))
    } else if !runtimes.is_empty() && !runtimes.iter().any(|name| name.eq_ignore_ascii_case("default")) {
        (&allowed, format!("{allowed} leaves out default, which is the agent's only runtime"))
    } else {
        return None;
    };
    let advice = "Remove the key if containers may run on the host, or keep the NodeManager on this machine.";
    reader.warn(key, fault(format!("Every container will fail: {why}."), advice));
    Some(why)
}

fn trackers(reader: &Reader) -> Vec<Address> {
    let several: Vec<_> = crate::ha::peers(reader).into_iter().map(|peer| peer.tracker).collect();
    if several.is_empty() { vec![address(reader, Port::TRACKER)] } else { several }
}

/// `${user.name}` is left standing where the environment has no `USER`, as under some service managers.
fn with_user_name(text: &str) -> String {
    const USER: &str = "${user.name}";
    if text.contains(USER) {
        text.replace(USER, crate::login::name().unwrap_or("heddle"))
    } else {
        text.to_owned()
    }
}

fn tmp_dir(reader: &Reader) -> PathBuf {
    let written = reader.word("hadoop.tmp.dir").map(|text| with_user_name(&text));
    written
        .and_then(|text| xml::local_path(&text, &reader.folder))
        .unwrap_or_else(|| env::temp_dir().join("hadoop"))
}

fn folders(reader: &Reader, setting: &str, tmp_dir: &Path) -> Vec<PathBuf> {
    // Hadoop's start-up scripts supply this property.
    let log_root = ["YARN_LOG_DIR", "HADOOP_LOG_DIR"].iter().find_map(|name| env::var(name).ok());
    let log_root = log_root.unwrap_or_else(|| tmp_dir.join("logs").display().to_string());
    let folder = |text: &str| -> Result<PathBuf, Fault> {
        let text = with_user_name(text).replace(LOG_ROOT, &log_root);
        let path = xml::local_path(&text, &reader.folder).filter(|_| !text.contains("${"));
        path.ok_or_else(|| {
            fault(format!("{} is not a local folder.", quoted(&text)), "Write its whole path.")
        })
    };
    reader.parsed(&nm(setting), |text| values::list(text).map(folder).collect()).unwrap_or_default()
}

fn other_resources(reader: &Reader) -> (Vec<(String, i64, String)>, Vec<u32>) {
    const GPU: &str = "yarn.io/gpu";
    const MAX_GPUS: i64 = 1024;
    let ResourceTypes { kinds } = site::resource_types(reader);
    let mut gpus =
        reader.parsed(&nm("resource-plugins.gpu.allowed-gpu-devices"), gpu_indexes).unwrap_or_default();
    let mut amounts = Vec::new();
    for kind in &kinds[VCORES + 1..] {
        let key = nm(&format!("resource-type.{}", kind.name));
        let mut amount = reader.parsed(&key, |text| values::amount_in(text, &kind.unit));
        if &*kind.name == GPU {
            if gpus.is_empty() {
                gpus = (0..amount.unwrap_or(0).min(MAX_GPUS) as u32).collect();
            }
            amount = Some(gpus.len() as i64);
        }
        amounts.extend(amount.map(|amount| (kind.name.to_string(), amount, kind.unit.to_string())));
    }
    (amounts, gpus)
}

/// `0:0,1:1`, each an index and a minor device number. `auto` declares none.
fn gpu_indexes(text: &str) -> Result<Vec<u32>, Fault> {
    let index = |entry: &str| {
        let index = entry.split(':').next().and_then(|index| index.trim().parse().ok());
        index.ok_or_else(|| {
            fault(format!("{} is not a GPU.", quoted(entry)), "Write index:minor, as in 0:0,1:1.")
        })
    };
    let entries = values::list(text).filter(|entry| !entry.eq_ignore_ascii_case("auto"));
    let mut indexes = entries.map(index).collect::<Result<Vec<u32>, _>>()?;
    indexes.sort_unstable();
    indexes.dedup();
    Ok(indexes)
}

/// A list of `NAME=value`, and then the keys that end in a name, whose values may hold commas.
fn admin_env(reader: &Reader) -> Vec<(String, String)> {
    let (key, prefix) = (nm("admin-env"), nm("admin-env."));
    let listed = reader.text(&key).unwrap_or_else(|| "MALLOC_ARENA_MAX=$MALLOC_ARENA_MAX".to_owned());
    let pairs = values::list(&listed).filter_map(|entry| entry.split_once('='));
    let mut variables: Vec<_> =
        pairs.map(|(name, value)| (name.trim().to_owned(), value.to_owned())).collect();
    for (key, _) in reader.properties.starting_with(&prefix) {
        variables.extend(reader.text(key).map(|value| (key[prefix.len()..].to_owned(), value)));
    }
    variables
}

fn users(reader: &Reader) -> UserSettings {
    let key = |setting| nm(&format!("linux-container-executor.nonsecure-mode.{setting}"));
    let local_user = reader.word(&key("local-user")).unwrap_or_else(|| "nobody".to_owned());
    UserSettings {
        shared: reader.flag(&key("limit-users"), true).then_some(local_user),
        min_uid: reader.at_least("heddle.agent.min-user-id", 1).unwrap_or(1000),
    }
}

fn monitor(reader: &Reader) -> MonitorSettings {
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

fn cgroups(reader: &Reader) -> CgroupSettings {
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

fn disk_limits(reader: &Reader) -> Option<DiskLimits> {
    let key = |setting| nm(&format!("disk-health-checker.{setting}"));
    let limits = DiskLimits {
        max_used_percent: reader.float(&key("max-disk-utilization-per-disk-percentage")).unwrap_or(90.0),
        min_free_mb: reader.at_least(&key("min-free-space-per-disk-mb"), 0).unwrap_or(0),
        min_good_fraction: reader.float(&key("min-healthy-disks")).unwrap_or(0.25),
    };
    reader.flag(&key("enable"), true).then_some(limits)
}

fn health_scripts(reader: &Reader) -> Vec<HealthScript> {
    let key = |setting: &str| format!("health-checker.{setting}");
    let interval = millis(reader, &key("interval-ms"), 1).unwrap_or(Duration::from_secs(600));
    let timeout = millis(reader, &key("timeout-ms"), 1).unwrap_or(Duration::from_secs(1200));
    let names = reader.text(&nm(&key("scripts"))).unwrap_or_else(|| "script".to_owned());
    let script = |name: &str| {
        let own = |setting| key(&format!("{name}.{setting}"));
        Some(HealthScript {
            arguments: reader.list(&nm(&own("opts"))),
            interval: millis(reader, &own("interval-ms"), 1).unwrap_or(interval),
            timeout: millis(reader, &own("timeout-ms"), 1).unwrap_or(timeout),
            path: reader.path(&nm(&own("path")))?,
        })
    };
    values::list(&names).filter_map(script).collect()
}
