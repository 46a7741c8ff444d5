//! The settings of the node agent, under the NodeManager's keys.

mod aux_services;
mod containers;
mod dirs;
mod docker;
mod executor_file;
mod health;
mod logs;
mod resources;
mod services;
mod unserved;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

pub use aux_services::JavaServiceSettings;
pub use containers::{CgroupSettings, MonitorSettings, UserSettings};
use containers::{
    admin_env, cgroups, default_runtime, host_runtime_ban, monitor, shared_user, unwatched_timeout, users,
};
use dirs::{folders, tmp_dir};
pub use docker::{DockerSettings, PrivilegedSettings};
use executor_file::ExecutorFile;
pub use health::{DiskLimits, NodeScript};
use health::{disk_limits, health_scripts, label_script};
pub use logs::{LogSettings, UploadSettings};
pub use resources::{GPU, Gpu, GpuDiscovery};
use resources::{gpu_discovery, mandatory, other_resources};
pub use services::{LogAccess, ShuffleSettings};

use crate::address::{Address, Port, address, host_and_port};
use crate::file_systems::FileSystemSettings;
use crate::reader::ConfReader;
use crate::report::problem;
use crate::security::{Daemon, SecuritySettings};
use crate::values;
use crate::web::WebSettings;

const WHITELIST: &str = "JAVA_HOME,HADOOP_COMMON_HOME,HADOOP_HDFS_HOME,HADOOP_CONF_DIR,\
    CLASSPATH_PREPEND_DISTCACHE,HADOOP_YARN_HOME,HADOOP_HOME,HADOOP_MAPRED_HOME,PATH,LANG,TZ";

#[derive(Clone, Debug)]
pub struct AgentSettings {
    /// The resource tracker of each ResourceManager, tried in turn.
    pub trackers: Vec<Address>,
    /// The web port of a ResourceManager. A standby sends browsers on to the leader.
    pub console: Address,
    /// The name that the node goes by. Without one, the agent chooses.
    pub host: Option<String>,
    pub bind_host: Option<String>,
    pub port: u16,
    pub http_port: u16,
    pub web: WebSettings,
    pub security: SecuritySettings,
    pub max_frame: usize,
    pub label: Option<String>,
    pub label_script: Option<NodeScript>,

    /// `None` is found from the machine.
    pub memory_mb: Option<i64>,
    pub reserved_memory_mb: Option<i64>,
    pub vcores: Option<i32>,
    pub vcores_per_core: f32,
    /// Each declared resource that this node has: its name, amount and unit.
    pub other_resources: Vec<(String, i64, String)>,
    /// The GPUs that containers may have.
    pub gpus: Vec<Gpu>,
    /// How to find them, where the files list none.
    pub gpu_discovery: Option<GpuDiscovery>,

    /// Each of these two is empty if its key is not set.
    pub local_dirs: Vec<PathBuf>,
    pub log_dirs: Vec<PathBuf>,
    pub state_dir: Option<PathBuf>,
    /// `hadoop.tmp.dir`, under which the folders that are not set go.
    pub tmp_dir: PathBuf,
    pub conf_dir: Option<PathBuf>,
    pub file_systems: FileSystemSettings,
    pub cache_bytes: u64,
    /// The most that one resource may hold, packed or unpacked.
    pub max_resource_bytes: u64,
    pub fetchers: usize,
    pub logs: LogSettings,
    pub debug_delay: Duration,

    pub env_whitelist: Vec<String>,
    pub admin_env: BTreeMap<String, String>,
    /// Goes in front of every container's `PATH`.
    pub forced_path: Option<String>,
    /// The shortest wait before a container that failed is started again.
    pub min_retry_interval: Duration,
    pub home_dir: String,
    pub kill_delay: Duration,
    /// How long a container runs on with no agent.
    pub unwatched_timeout: Duration,
    /// The runtime of a container that names none.
    pub default_runtime: Option<String>,
    /// The setting by which no container may run as a plain process, if there is one.
    pub host_runtime_ban: Option<String>,
    pub docker: Option<DockerSettings>,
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
    pub health_scripts: Vec<NodeScript>,

    pub log_access: LogAccess,
    pub shuffle: Option<ShuffleSettings>,
    pub java_services: Option<JavaServiceSettings>,
}

fn nm(setting: &str) -> String {
    format!("yarn.nodemanager.{setting}")
}

fn millis(reader: &ConfReader, setting: &str, least: i64) -> Option<Duration> {
    reader.at_least(&nm(setting), least).map(Duration::from_millis)
}

fn above_zero(reader: &ConfReader, setting: &str) -> Option<f32> {
    reader.parsed(&nm(setting), |text| {
        let number = Some(values::float(text)?).filter(|number| number.is_finite() && *number > 0.0);
        number.ok_or_else(|| problem(format!("{} is out of range.", text.trim()), "Use a number above 0."))
    })
}

impl AgentSettings {
    pub(super) fn read(reader: &ConfReader) -> Self {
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
        let executor_file =
            ExecutorFile::read(reader, shared_user(reader).is_none() || docker::is_allowed(reader));
        let (web, docker) = (WebSettings::read(reader), DockerSettings::read(reader, &executor_file));
        let (logs, java_services) = (LogSettings::read(reader), JavaServiceSettings::read(reader));
        unserved::warn_of_unserved(reader, logs.upload.is_some());
        let (web_key, web_port) =
            if web.is_https_only() { ("webapp.https.address", 8044) } else { ("webapp.address", 8042) };
        let whitelist = reader.text(&nm("env-whitelist")).unwrap_or_else(|| WHITELIST.to_owned());
        Self {
            trackers: trackers(reader),
            console: console(reader),
            bind_host: reader.word(&nm("bind-host")).or(hostname).or(host.clone().and_then(name)),
            host: host.and_then(name),
            port,
            http_port: address(web_key, web_port).map_or(web_port, |(_, port)| port),
            web,
            security: SecuritySettings::read(reader, Daemon::Node),
            max_frame: reader.at_least("ipc.maximum.data.length", 1).unwrap_or(128 << 20),
            label: reader.word(&nm("node-labels.provider.configured-node-partition")),
            label_script: label_script(reader),
            memory_mb: mandatory(reader, "memory-mb", "Mi")
                .or(amount("resource.memory-mb"))
                .or((!detects).then_some(8192)),
            reserved_memory_mb: amount("resource.system-reserved-memory-mb"),
            vcores: mandatory(reader, "vcores", "")
                .map(|count| count.min(i32::MAX.into()) as i32)
                .or(reader.int(&nm("resource.cpu-vcores")))
                .filter(|count| *count >= 0)
                .or((!detects).then_some(8)),
            vcores_per_core: above_zero(reader, "resource.pcores-vcores-multiplier").unwrap_or(1.0),
            other_resources,
            gpu_discovery: gpu_discovery(reader).filter(|_| gpus.is_empty()),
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
            file_systems: FileSystemSettings::read(reader),
            logs,
            debug_delay: seconds("delete.debug-delay-sec", 0),
            env_whitelist: values::list(&whitelist).map(str::to_owned).collect(),
            admin_env: admin_env(reader),
            forced_path: reader.word(&nm("force.path")),
            min_retry_interval: millis(reader, "container-retry-minimum-interval-ms", 0)
                .unwrap_or(Duration::from_secs(1)),
            home_dir: reader.word(&nm("user-home-dir")).unwrap_or_else(|| "/home/".to_owned()),
            kill_delay: millis(reader, "sleep-delay-before-sigkill.ms", 0)
                .unwrap_or(Duration::from_millis(250)),
            unwatched_timeout: unwatched_timeout(reader),
            default_runtime: default_runtime(reader, docker.is_some()),
            host_runtime_ban: host_runtime_ban(reader, docker.is_some()),
            docker,
            users: users(reader, &executor_file),
            monitor: monitor(reader),
            cgroups: cgroups(reader),
            log_access: LogAccess::read(reader),
            shuffle: ShuffleSettings::read(reader, java_services.as_ref()),
            java_services,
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
}

fn console(reader: &ConfReader) -> Address {
    let first = crate::ha::peers(reader).into_iter().next();
    first.map_or_else(|| address(reader, Port::web(reader)), |peer| peer.web)
}

fn trackers(reader: &ConfReader) -> Vec<Address> {
    let several: Vec<_> = crate::ha::peers(reader).into_iter().map(|peer| peer.tracker).collect();
    if several.is_empty() { vec![address(reader, Port::TRACKER)] } else { several }
}
