//! The flags of `compare`, and the load that they stand for.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, ValueEnum, value_parser};
use serde::Serialize;

use crate::kerberos::{KerberosOptions, Keys};
use crate::options::{QueueTree, Scheduler, Transport, Workload, time};

/// Start Hadoop's ResourceManager and Heddle in turn, and compare what each does in a CPU-second
#[derive(Clone, Debug, Args)]
#[group(id = "comparison")]
pub struct Options {
    /// What nodes and applications do
    #[arg(long, value_enum)]
    workload: Compared,
    /// The scheduler that both run
    #[arg(long, value_enum, default_value_t = Scheduler::Capacity)]
    pub(super) scheduler: Scheduler,
    /// Print the comparison as JSON, and no progress
    #[arg(long)]
    pub json: bool,

    /// Threads for the simulated nodes and applications
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u32).range(1..=256))]
    threads: u32,

    /// Simulated nodes of 64 GiB; in the idle workload the default is 5000
    #[arg(long, default_value_t = 1000, default_value_if("workload", "idle", "5000"), value_parser = value_parser!(u32).range(1..=1_000_000))]
    pub(super) nodes: u32,
    /// Applications, each with a user of its own; in the idle workload the default is 500
    #[arg(long, default_value_t = 100, default_value_if("workload", "idle", "500"), value_parser = value_parser!(u32).range(1..=100_000))]
    apps: u32,
    /// The number of queues at each level
    #[arg(long, default_value = "10x10")]
    queues: QueueTree,
    /// Containers that a heartbeat finishes in the plain workload. With a list, each is measured in turn
    #[arg(long, value_name = "COUNT", default_value = "8", value_delimiter = ',')]
    finish: Vec<u32>,
    /// Load that is not measured, once the cluster has filled; in the ordinary workload the default is 45s
    #[arg(long, default_value = "20s", default_value_if("workload", "ordinary", "45s"), value_parser = time)]
    pub(super) warm_up: Duration,
    /// How long to measure each server; in the ordinary workload the default is 45s
    #[arg(long, default_value = "15s", default_value_if("workload", "ordinary", "45s"), value_parser = time)]
    pub(super) duration: Duration,
    /// Equal parts of --duration, which give the spread
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u32).range(1..=1000))]
    windows: u32,

    /// Run Hadoop in this mode alone [default: both, and keep the faster; in the ordinary workload, synchronous]
    #[arg(long, value_enum)]
    hadoop_mode: Option<Mode>,
    /// The most heap that Hadoop may take
    #[arg(long, value_name = "MB", default_value_t = 4096)]
    pub(super) hadoop_heap: u32,
    /// The folder with java/bin/java and hadoop/lib, as tests/interop/install.sh leaves it
    #[arg(long, value_name = "DIR", env = "HEDDLE_INTEROP_TOOLS", default_value = "/opt/heddle-interop")]
    pub(super) tools: PathBuf,
    /// The heddle program [default: the one beside this program, or on the PATH]
    #[arg(long, value_name = "PATH")]
    pub(super) heddle: Option<PathBuf>,
    #[command(flatten)]
    pub(super) keys: Keys,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Compared {
    /// The same work for both: full nodes, mixed sizes, host names, arriving applications and scrapes
    Ordinary,
    /// Nothing is asked for, and nodes heartbeat as fast as they are answered
    Idle,
    /// While applications hold over 80% of the cluster, a full node finishes all it runs
    Churn,
    /// Heartbeats come once a second, and each finishes up to --finish containers
    Plain,
}

/// When Hadoop places containers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// At heartbeats
    Synchronous,
    /// On a thread of its own, which Fair calls continuous scheduling
    Asynchronous,
}

impl Mode {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Synchronous => "synchronous",
            Self::Asynchronous => "asynchronous",
        }
    }
}

impl Options {
    pub(super) fn workload(&self) -> Workload {
        match self.workload {
            Compared::Ordinary => Workload::Ordinary,
            Compared::Idle => Workload::Idle,
            Compared::Churn => Workload::Churn,
            Compared::Plain => Workload::Plain,
        }
    }

    pub(super) fn hadoop_modes(&self) -> Vec<Mode> {
        match (self.hadoop_mode, self.scheduler) {
            (Some(mode), _) => vec![mode],
            (None, Scheduler::Fifo) => vec![Mode::Synchronous],
            // The other mode never sleeps, so its processor time says nothing of the work.
            (None, _) if self.workload() == Workload::Ordinary => vec![Mode::Synchronous],
            (None, _) => vec![Mode::Synchronous, Mode::Asynchronous],
        }
    }

    pub(super) fn announce(&self, title: &str) {
        if !self.json {
            eprintln!("Measuring {title}");
        }
    }

    pub(super) fn load(&self) -> crate::Options {
        let is_ordinary = self.workload() == Workload::Ordinary;
        let flags = if is_ordinary { &["--workload=ordinary", "--node-vcores=64"][..] } else { &[] };
        crate::Options {
            protocol: Transport::Rpc,
            json: self.json,
            threads: self.threads,
            nodes: self.nodes,
            queues: (self.scheduler != Scheduler::Fifo).then(|| self.queues.clone()),
            workload: self.workload(),
            apps: self.apps,
            finish: self.finish.clone(),
            warm_up: self.warm_up,
            duration: self.duration,
            windows: self.windows,
            scheduler: self.scheduler,
            login: KerberosOptions { kerberos: false, proxy_users: false, keys: self.keys.clone() },
            ..crate::Options::parse_from(["heddle-loadtest"].iter().chain(flags))
        }
    }
}
