//! What the simulated nodes and masters share, whichever threads they run on.

use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicBool, AtomicU32};

use parking_lot::{Mutex, RwLock};
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::checker::{AllocationChecker, QueueCounts};
use crate::churn::Churn;
use crate::options::Workload;
use crate::protocol::{ContainerId, NodeSpec, Protocol, Size};
use crate::stats::Stats;
use crate::{Error, Options};

const FIRST_HOST: Ipv4Addr = Ipv4Addr::new(127, 1, 0, 1);
const NODE_PORT: u16 = 45_454;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// Nodes and masters register, and only a hog asks for anything.
    Setup,
    /// For the workloads that begin on a full cluster. Nothing ends yet.
    Fill,
    WarmUp,
    Measure,
    /// Nothing is asked for and nothing ends, so that the server's figures come to rest.
    Settle,
}

/// A container on a simulated node.
pub struct SimulatedContainer {
    pub container: ContainerId,
    pub size: Size,
    /// `None` runs until it is stopped, or the workload finishes it.
    pub ends: Option<Instant>,
}

/// Which containers run where.
pub struct Containers {
    pub by_node: Vec<Vec<SimulatedContainer>>,
    pub checker: AllocationChecker,
    /// In the churn workload.
    pub churn: Option<Churn>,
}

pub struct SimulatedCluster {
    pub options: Options,
    phase: RwLock<Phase>,
    /// Whether any node has been told to register again.
    pub has_resynchronised: AtomicBool,
    /// Lock it before `stats`.
    pub containers: Mutex<Containers>,
    pub stats: Mutex<Stats>,
    /// By node: has it heartbeat now, ahead of its schedule.
    pub heartbeat_now: Vec<Notify>,
    /// Containers that each heartbeat finishes, whatever their time.
    pub finishing: AtomicU32,
    /// The first error of any node or master.
    failure: Mutex<Option<Error>>,
}

impl SimulatedCluster {
    pub fn new(options: &Options) -> Self {
        let nodes = options.nodes as usize;
        let checker = AllocationChecker::new(nodes, options.node_size());
        let containers = Containers {
            by_node: (0..nodes).map(|_| Vec::new()).collect(),
            checker: if options.patience.is_zero() {
                checker
            } else {
                checker.expecting_every_end_reported()
            },
            churn: (options.workload == Workload::Churn)
                .then(|| Churn::new(nodes, options.containers_per_node() as usize)),
        };
        Self {
            options: options.clone(),
            phase: RwLock::new(Phase::Setup),
            has_resynchronised: false.into(),
            containers: containers.into(),
            stats: Mutex::default(),
            heartbeat_now: (0..nodes).map(|_| Notify::new()).collect(),
            finishing: 0.into(),
            failure: Mutex::default(),
        }
    }

    pub fn phase(&self) -> Phase {
        *self.phase.read()
    }

    pub fn enter(&self, phase: Phase) {
        *self.phase.write() = phase;
    }

    pub fn is_measuring(&self) -> bool {
        self.phase() == Phase::Measure
    }

    /// The queue's index in the checker and the statistics.
    pub fn queue_index(&self, path: &str) -> usize {
        let queues = &mut self.containers.lock().checker.queues;
        let index = self.stats.lock().queue_index(path);
        queues.resize(queues.len().max(index + 1), QueueCounts::default());
        index
    }

    /// Has the nodes that the churn workload now chooses finish everything.
    pub fn apply_churn(&self, Containers { by_node, churn, .. }: &mut Containers) {
        let Some(churn) = churn.as_mut().filter(|_| self.phase() != Phase::Settle) else { return };
        let now = Instant::now();
        while let Some(node) = churn.next_to_empty() {
            by_node[node].iter_mut().for_each(|task| task.ends = Some(now));
            self.heartbeat_now[node].notify_one();
        }
    }

    /// How much of the cluster masters hold, in the resource of which they hold more.
    pub fn percent_full(&self) -> f64 {
        let AllocationChecker { held, node_size: node, .. } = self.containers.lock().checker;
        let nodes_filled = (held.mb as f64 / node.mb as f64).max(held.vcores as f64 / node.vcores as f64);
        100.0 * nodes_filled / f64::from(self.options.nodes)
    }

    pub fn node_spec<P: Protocol>(&self, node: usize) -> NodeSpec {
        NodeSpec {
            host: host_of(node),
            port: NODE_PORT,
            rack: P::rack_of(node),
            size: self.options.node_size(),
        }
    }

    pub fn node_at(&self, host: &str) -> Option<usize> {
        let node = host.parse::<Ipv4Addr>().ok()?.to_bits().checked_sub(FIRST_HOST.to_bits())?;
        (node < self.options.nodes).then_some(node as usize)
    }

    /// Passes on what succeeded.
    pub fn record_failure<T>(&self, outcome: Result<T, Error>) -> Option<T> {
        outcome.map_err(|error| _ = self.failure.lock().get_or_insert(error)).ok()
    }

    pub fn has_failed(&self) -> bool {
        self.failure.lock().is_some()
    }

    pub fn take_failure(&self) -> Result<(), Error> {
        self.failure.lock().take().map_or(Ok(()), Err)
    }
}

pub fn host_of(node: usize) -> String {
    Ipv4Addr::from_bits(FIRST_HOST.to_bits() + node as u32).to_string()
}
