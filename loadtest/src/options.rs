//! The command line.

use std::net::IpAddr;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use clap::builder::ArgPredicate::IsPresent;
use clap::{ArgGroup, Parser, ValueEnum, value_parser};
use hyper::Uri;
use serde::Serialize;

use crate::Error;
use crate::kerberos::KerberosOptions;
use crate::protocol::Size;
use crate::timing::CALL_TIMEOUT;

const MAX_NODES: u32 = 1_000_000;
pub(crate) const MAX_PENDING: u32 = 1_000_000;
const MAX_QUEUES: usize = 100_000;
/// What `--serve` chooses by itself.
const SERVERS_OWN_FLAGS: [&str; 8] = [
    "url",
    "allow_remote",
    "server_pid",
    "client_port",
    "scheduler_port",
    "tracker_port",
    "admin_port",
    "standby",
];
const NOT_LOOPBACK: &str = "this is not a loopback address; pass --allow-remote to load that server";
const MAX_DEPTH: usize = 8;
const MAX_TIME: Duration = Duration::from_secs(24 * 3600);

/// Drives a running scheduler with simulated nodes and applications.
///
/// Exit status: 0 if every check passed, 1 if one failed, 2 if the test could not be run.
#[derive(Clone, Debug, Parser)]
#[command(name = "heddle-loadtest", version, group = ArgGroup::new("configured").args(["write_config", "serve"]))]
pub struct Options {
    /// The server's web address
    #[arg(long, default_value = "http://127.0.0.1:8088")]
    pub url: String,
    /// Allow a server that is not on this machine
    #[arg(long)]
    pub allow_remote: bool,
    /// How nodes and applications reach the server; with --serve the default is rpc. Its figures are read from --url either way
    #[arg(long, value_enum, default_value_t = Transport::Http, default_value_if("serve", "true", "rpc"))]
    pub protocol: Transport,
    /// Print the report as JSON, and no progress
    #[arg(long)]
    pub json: bool,
    /// Also write the report as one page, with charts
    #[arg(long, value_name = "FILE", conflicts_with = "write_config")]
    pub html: Option<PathBuf>,
    /// Threads for the simulated nodes and applications
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u32).range(1..=256))]
    pub threads: u32,
    /// The server's process on this machine, whose processor time and memory are then reported
    #[arg(long, value_name = "PID")]
    pub server_pid: Option<i32>,
    /// Leaves its nodes and applications behind, for a server that is about to be ended.
    #[arg(skip)]
    pub(crate) abandons_server: bool,

    /// Start a Heddle on free loopback ports for the test, and stop it afterwards
    #[arg(long, conflicts_with_all = SERVERS_OWN_FLAGS, help_heading = "A server of its own")]
    pub serve: bool,
    /// Take the scheduler and its queues from this Hadoop configuration folder, and nothing else [default: generated files]
    #[arg(long, value_name = "DIR", requires = "serve", conflicts_with_all = ["scheduler", "preemption", "write_config"], help_heading = "A server of its own")]
    pub conf: Option<PathBuf>,
    /// The heddle program [default: the one beside this program, or on the PATH]
    #[arg(long, value_name = "PATH", requires = "serve", help_heading = "A server of its own")]
    pub heddle: Option<PathBuf>,

    /// Raise the number of nodes, from --nodes, until a 99th percentile of latency is over this [default: 100ms]
    #[arg(long, value_name = "LATENCY", num_args = 0..=1, default_missing_value = "100ms", value_parser = time, conflicts_with = "write_config", help_heading = "Finding the limit")]
    pub find_limit: Option<Duration>,
    /// The most nodes to try
    #[arg(long, default_value_t = MAX_NODES, value_parser = value_parser!(u32).range(1..=i64::from(MAX_NODES)), requires = "find_limit", help_heading = "Finding the limit")]
    pub max_nodes: u32,

    /// The client protocol's port, on the host of --url
    #[arg(long, value_name = "PORT", default_value_t = 8032, help_heading = "Hadoop RPC")]
    pub client_port: u16,
    /// The ApplicationMaster protocol's port
    #[arg(long, value_name = "PORT", default_value_t = 8030, help_heading = "Hadoop RPC")]
    pub scheduler_port: u16,
    /// The resource tracker protocol's port
    #[arg(long, value_name = "PORT", default_value_t = 8031, help_heading = "Hadoop RPC")]
    pub tracker_port: u16,
    /// The administration protocol's port, which only --write-config uses
    #[arg(long, value_name = "PORT", default_value_t = 8033, help_heading = "Hadoop RPC")]
    pub admin_port: u16,

    /// Nodes that share one connection
    #[arg(long, value_name = "NODES", default_value_t = 1, value_parser = value_parser!(u32).range(1..), help_heading = "Hadoop RPC")]
    pub nodes_per_connection: u32,
    /// Applications that keep their connection; the others hang up after each call [default: all]
    #[arg(long, value_name = "APPS", help_heading = "Hadoop RPC")]
    pub connected_apps: Option<u32>,

    /// Keep going through a restart or failover that takes up to this long, at most 1m
    #[arg(long, default_value = "0s", value_parser = time, help_heading = "Hadoop RPC")]
    pub patience: Duration,
    /// The pause between tries while no server answers
    #[arg(long, default_value = "200ms", value_parser = time, help_heading = "Hadoop RPC")]
    pub retry_interval: Duration,
    /// Try the next server when one is silent for this long
    #[arg(long, default_value = "1m", value_parser = time, help_heading = "Hadoop RPC")]
    pub call_timeout: Duration,
    /// A server that may take over, on the same ports; may be repeated
    #[arg(long, value_name = "HOST", help_heading = "Hadoop RPC")]
    pub standby: Vec<String>,

    /// Simulated nodes
    #[arg(long, default_value_t = 1000, value_parser = value_parser!(u32).range(1..=i64::from(MAX_NODES)), help_heading = "Cluster")]
    pub nodes: u32,
    /// Each node's memory
    #[arg(long, default_value_t = 65_536, value_parser = value_parser!(u32).range(1..), help_heading = "Cluster")]
    pub node_mb: u32,
    /// Each node's virtual cores
    #[arg(long, default_value_t = 32, value_parser = value_parser!(u32).range(1..), help_heading = "Cluster")]
    pub node_vcores: u32,
    /// Time between a node's heartbeats; 0s is as fast as they are answered
    #[arg(long, default_value = "1s", value_parser = time, help_heading = "Cluster")]
    pub heartbeat_interval: Duration,
    /// How many of the server's leaf queues to use, such as 6 or 10x10 [default: all, or 10x10 when writing a configuration]
    #[arg(long, help_heading = "Cluster")]
    pub queues: Option<QueueTree>,
    /// Use this leaf queue, by full path; may be repeated
    #[arg(long, value_name = "PATH", conflicts_with_all = ["queues", "write_config"], help_heading = "Cluster")]
    pub queue: Vec<String>,

    /// What the applications do
    #[arg(long, value_enum, default_value_t = Workload::Steady, help_heading = "Load")]
    pub workload: Workload,
    /// Applications, spread over the queues in turn, each with a user of its own
    #[arg(long, default_value_t = 100, value_parser = value_parser!(u32).range(0..=100_000), help_heading = "Load")]
    pub apps: u32,
    /// Containers that each application keeps asking for; in the ordinary workload the default is 40
    #[arg(long, default_value_t = 320, default_value_if("workload", "ordinary", "40"), value_parser = value_parser!(u32).range(0..=i64::from(MAX_PENDING)), help_heading = "Load")]
    pub pending: u32,
    /// Each container's memory
    #[arg(long, default_value_t = 2048, value_parser = value_parser!(u32).range(1..), help_heading = "Load")]
    pub container_mb: u32,
    /// Each container's virtual cores
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u32).range(1..), help_heading = "Load")]
    pub container_vcores: u32,
    /// A container's mean running time; each runs for half to one and a half times this. In the ordinary workload the default is 30s
    #[arg(long, default_value = "10s", default_value_if("workload", "ordinary", "30s"), value_parser = time, help_heading = "Load")]
    pub container_lifetime: Duration,
    /// For how long an application asks for containers in the ordinary workload, on average
    #[arg(long, default_value = "2m", value_parser = time, help_heading = "Load")]
    pub app_lifetime: Duration,
    /// Time between an application's allocate calls
    #[arg(long, default_value = "1s", value_parser = time, help_heading = "Load")]
    pub allocate_interval: Duration,
    /// The part of the cluster that the first queue holds in the starved workload
    #[arg(long, default_value_t = 20, value_parser = value_parser!(u32).range(1..=100), help_heading = "Load")]
    pub hog_percent: u32,
    /// Containers that a heartbeat finishes in the plain workload. With a list, each is measured in turn
    #[arg(long, value_name = "COUNT", default_value = "8", value_delimiter = ',', help_heading = "Load")]
    pub finish: Vec<u32>,
    /// Load that is not measured, before the rest; with --find-limit the default is 10s
    #[arg(long, default_value = "0s", default_value_if("find_limit", IsPresent, "10s"), value_parser = time, help_heading = "Load")]
    pub warm_up: Duration,
    /// How long to measure; with --find-limit the default is 10s for each step
    #[arg(long, default_value = "30s", default_value_if("find_limit", IsPresent, "10s"), value_parser = time, help_heading = "Load")]
    pub duration: Duration,
    /// Equal parts of --duration that are also reported one by one
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u32).range(1..=1000), help_heading = "Load")]
    pub windows: u32,
    /// Seeds the running times, sizes and hosts
    #[arg(long, default_value_t = 1, help_heading = "Load")]
    pub seed: u64,

    /// Write a server configuration that matches these flags into a folder, and stop
    #[arg(long, value_name = "DIR", help_heading = "Configuration")]
    pub write_config: Option<PathBuf>,
    /// The scheduler to configure
    #[arg(long, value_enum, default_value_t = Scheduler::Capacity, requires = "configured", help_heading = "Configuration")]
    pub scheduler: Scheduler,
    /// Configure preemption, with waits of seconds
    #[arg(long, requires = "configured", help_heading = "Configuration")]
    pub preemption: bool,
    #[command(flatten)]
    pub login: KerberosOptions,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Transport {
    /// Heddle's JSON API
    Http,
    /// Hadoop RPC, to Heddle or to a stock ResourceManager
    Rpc,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Workload {
    /// Every application runs short containers, and always wants more
    Steady,
    /// The same, after the first queue has taken --hog-percent of the cluster for containers that never end
    Starved,
    /// Nothing is asked for, and nodes heartbeat as fast as they are answered
    Idle,
    /// While applications hold over 80% of the cluster, a full node finishes all it runs; others heartbeat every 500ms
    Churn,
    /// Each heartbeat finishes up to --finish containers
    Plain,
    /// Full nodes, containers of three sizes, a third of the requests naming hosts, applications that arrive and end, and a scrape every 15s
    Ordinary,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Scheduler {
    Fifo,
    Capacity,
    Fair,
}

/// The number of children at each level of a queue tree.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QueueTree(pub Vec<usize>);

impl QueueTree {
    pub fn leaves(&self) -> usize {
        self.0.iter().fold(1, |leaves, &children| leaves.saturating_mul(children))
    }
}

/// Why a flag's value cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum InvalidValue {
    #[error("write a count such as 6, or one for each level such as 10x10")]
    QueueTree,
    #[error("there may be 1 to {MAX_QUEUES} leaves, on at most {MAX_DEPTH} levels")]
    TreeSize,
    #[error("{0}; write 500ms, 10s or 2m")]
    Time(humantime::DurationError),
    #[error("the longest is 24h")]
    TimeTooLong,
}

impl FromStr for QueueTree {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let levels: Result<_, _> = text.split(['x', 'X']).map(|level| level.trim().parse()).collect();
        let tree = Self(levels.map_err(|_| InvalidValue::QueueTree)?);
        if tree.0.len() > MAX_DEPTH || !(1..=MAX_QUEUES).contains(&tree.leaves()) {
            return Err(InvalidValue::TreeSize);
        }
        Ok(tree)
    }
}

pub(crate) fn time(text: &str) -> Result<Duration, InvalidValue> {
    let time = humantime::parse_duration(text.trim()).map_err(InvalidValue::Time)?;
    if time > MAX_TIME { Err(InvalidValue::TimeTooLong) } else { Ok(time) }
}

impl Options {
    pub(crate) fn node_size(&self) -> Size {
        Size { mb: self.node_mb.into(), vcores: self.node_vcores.into() }
    }

    pub(crate) fn container_size(&self) -> Size {
        Size { mb: self.container_mb.into(), vcores: self.container_vcores.into() }
    }

    /// Each application takes one of these. The smallest is first, and the largest last.
    pub(crate) fn container_sizes(&self) -> Vec<Size> {
        let size = self.container_size();
        match self.workload {
            Workload::Ordinary => [(size.mb + 1) / 2, size.mb, size.mb, 2 * size.mb, 2 * size.mb]
                .map(|mb| Size { mb, ..size })
                .into(),
            _ => vec![size],
        }
    }

    pub(crate) fn containers_per_node(&self) -> u32 {
        (self.node_mb / self.container_mb).min(self.node_vcores / self.container_vcores)
    }

    /// Two workloads set their own.
    pub(crate) fn time_between_heartbeats(&self) -> Duration {
        match self.workload {
            Workload::Idle => Duration::ZERO,
            Workload::Churn => Duration::from_millis(500),
            Workload::Steady | Workload::Starved | Workload::Plain | Workload::Ordinary => {
                self.heartbeat_interval
            }
        }
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        let fault = if self.duration.is_zero() {
            "--duration must be above zero"
        } else if self.protocol == Transport::Http && !(self.patience.is_zero() && self.standby.is_empty()) {
            "--patience and --standby need --protocol rpc"
        } else if self.protocol == Transport::Http
            && (self.nodes_per_connection > 1 || self.connected_apps.is_some())
        {
            "--nodes-per-connection and --connected-apps need --protocol rpc"
        } else if self.nodes_per_connection > 1 && !(self.patience.is_zero() && self.standby.is_empty()) {
            "--patience and --standby need a connection for each node: leave out --nodes-per-connection"
        } else if self.login.is_on() && self.protocol == Transport::Http {
            "Kerberos needs --protocol rpc"
        } else if self.serve && (self.login.kerberos || self.login.is_on() && self.conf.is_some()) {
            "--serve has Kerberos on only with --principal and --keytab, and without --conf"
        } else if self.finish.len() > 1 && self.workload != Workload::Plain {
            "a list for --finish needs --workload plain"
        } else if self.patience > CALL_TIMEOUT {
            "--patience is at most 1m"
        } else if self.find_limit.is_some() && self.time_between_heartbeats().is_zero() {
            "--find-limit needs heartbeats at an interval: see --workload and --heartbeat-interval"
        } else if self.find_limit.is_some() && self.nodes > self.max_nodes {
            "--nodes is where --find-limit begins, and must not be above --max-nodes"
        } else if self.app_lifetime < self.allocate_interval && self.workload == Workload::Ordinary {
            "--app-lifetime must be at least --allocate-interval"
        } else if !self.container_sizes().iter().all(|size| size.fits_in(self.node_size())) {
            "a container must fit a node: see --container-mb, --container-vcores, --node-mb and --node-vcores"
        } else {
            return Ok(());
        };
        Err(Error::Usage(fault.into()))
    }

    /// For a server on loopback that is metered, and ended afterwards.
    pub(crate) fn aim_at(&mut self, [web, client, scheduler, tracker, admin]: [u16; 5]) {
        (self.url, self.abandons_server) = (format!("http://127.0.0.1:{web}"), true);
        (self.client_port, self.scheduler_port, self.tracker_port, self.admin_port) =
            (client, scheduler, tracker, admin);
    }

    /// The keys of the server's five addresses, with their values.
    pub(crate) fn address_settings(&self) -> Result<Vec<(String, String)>, Error> {
        let (host, web_port) = self.host_and_port()?;
        let ports = [
            ("webapp.address", web_port),
            ("address", self.client_port),
            ("scheduler.address", self.scheduler_port),
            ("resource-tracker.address", self.tracker_port),
            ("admin.address", self.admin_port),
        ];
        Ok(ports.map(|(key, port)| (format!("yarn.resourcemanager.{key}"), format!("{host}:{port}"))).into())
    }

    /// The web address, as `host:port`.
    pub(crate) fn server(&self) -> Result<String, Error> {
        self.host_and_port().map(|(host, port)| format!("{host}:{port}"))
    }

    /// A port of the server, then of each standby. `None` is the web port.
    pub(crate) fn servers_at(&self, port: Option<u16>) -> Result<Vec<String>, Error> {
        let (host, web_port) = self.host_and_port()?;
        if let Some(remote) = self.standby.iter().find(|host| !self.may_load(host)) {
            return Err(Error::Usage(format!("--standby {remote}: {NOT_LOOPBACK}")));
        }
        let at = |host: &String| format!("{}:{}", host.trim(), port.unwrap_or(web_port));
        Ok([&host].into_iter().chain(&self.standby).map(at).collect())
    }

    /// No name is looked up to decide whether the host is this machine.
    fn may_load(&self, host: &str) -> bool {
        let address = host.trim().trim_matches(['[', ']']).parse::<IpAddr>();
        self.allow_remote
            || host.eq_ignore_ascii_case("localhost")
            || address.is_ok_and(|ip| ip.is_loopback())
    }

    fn host_and_port(&self) -> Result<(String, u16), Error> {
        let fault = |why: &str| Error::Usage(format!("--url {}: {why}", self.url));
        let url: Uri = self.url.trim().parse().map_err(|_| fault("this is not a URL"))?;
        let host = url.host().filter(|_| url.scheme_str().is_none_or(|scheme| scheme == "http"));
        let host = host.ok_or_else(|| fault("write it as http://HOST:PORT"))?;
        let port = url.port_u16().ok_or_else(|| fault("it needs a port, as in http://127.0.0.1:8088"))?;
        if !self.may_load(host) {
            return Err(fault(NOT_LOOPBACK));
        }
        Ok((host.into(), port))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Only reads the flags: nothing is connected to.
    fn server(flags: &[&str]) -> Result<String, Error> {
        let options = Options::parse_from(["heddle-loadtest"].iter().chain(flags));
        options.server()
    }

    #[test]
    fn only_loopback_is_a_target_unless_the_user_insists() {
        assert_eq!(server(&[]).unwrap(), "127.0.0.1:8088");
        assert_eq!(server(&["--url", " localhost:1 "]).unwrap(), "localhost:1");
        assert_eq!(server(&["--url", "http://[::1]:1/"]).unwrap(), "[::1]:1");
        assert!(
            server(&["--url", "http://rm.invalid:1"]).unwrap_err().to_string().contains("--allow-remote")
        );
        assert_eq!(server(&["--url", "http://rm.invalid:1", "--allow-remote"]).unwrap(), "rm.invalid:1");
    }

    #[test]
    fn a_tree_is_a_count_for_each_level() {
        assert_eq!("10 X 4".parse::<QueueTree>().unwrap().leaves(), 40);
        for bad in ["0", "ten", "1000x1000", "3x"] {
            assert!(bad.parse::<QueueTree>().is_err(), "{bad}");
        }
    }
}
