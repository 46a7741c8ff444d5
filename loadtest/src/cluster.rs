//! What the simulated nodes and masters share. They all run on one thread.

use std::cell::{Cell, RefCell};
use std::net::Ipv4Addr;

use tokio::sync::Notify;
use tokio::time::Instant;

use crate::checker::AllocationChecker;
use crate::churn::Churn;
use crate::options::Workload;
use crate::protocol::{ContainerId, NodeSpec};
use crate::stats::Stats;
use crate::{Error, Options};

const FIRST_HOST: Ipv4Addr = Ipv4Addr::new(127, 1, 0, 1);
const NODE_PORT: u16 = 45_454;
const NODES_PER_RACK: usize = 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// Nodes and masters register, and only a hog asks for anything.
    Setup,
    WarmUp,
    Measure,
    /// Nothing is asked for and nothing ends, so that the server's figures come to rest.
    Settle,
}

/// A container on a simulated node.
pub struct SimulatedContainer {
    pub container: ContainerId,
    /// `None` runs until it is stopped, or the workload finishes it.
    pub ends: Option<Instant>,
}

pub struct SimulatedCluster {
    pub options: Options,
    pub phase: Cell<Phase>,
    /// Whether any node has been told to register again.
    pub has_resynchronised: Cell<bool>,
    pub checker: RefCell<AllocationChecker>,
    pub stats: RefCell<Stats>,
    /// By node.
    pub tasks: RefCell<Vec<Vec<SimulatedContainer>>>,
    /// By node: has it heartbeat now, ahead of its schedule.
    pub heartbeat_now: Vec<Notify>,
    /// In the churn workload.
    pub churn: Option<RefCell<Churn>>,
    /// Containers that each heartbeat finishes, whatever their time.
    pub finishing: Cell<u32>,
    /// The first error of any node or master.
    pub failure: RefCell<Option<Error>>,
}

impl SimulatedCluster {
    pub fn new(options: &Options) -> Self {
        let checker = AllocationChecker::new(options.nodes as usize, options.node_size());
        Self {
            options: options.clone(),
            has_resynchronised: Cell::new(false),
            phase: Cell::new(Phase::Setup),
            checker: RefCell::new(if options.patience.is_zero() {
                checker
            } else {
                checker.expecting_every_end_reported()
            }),
            stats: RefCell::default(),
            tasks: RefCell::new((0..options.nodes).map(|_| Vec::new()).collect()),
            heartbeat_now: (0..options.nodes).map(|_| Notify::new()).collect(),
            churn: (options.workload == Workload::Churn)
                .then(|| Churn::new(options.nodes as usize, options.containers_per_node() as usize).into()),
            finishing: Cell::new(0),
            failure: RefCell::default(),
        }
    }

    pub fn is_measuring(&self) -> bool {
        self.phase.get() == Phase::Measure
    }

    /// Has the nodes that the churn workload now chooses finish everything.
    pub fn apply_churn(&self) {
        let Some(churn) = self.churn.as_ref().filter(|_| self.phase.get() != Phase::Settle) else {
            return;
        };
        let now = Instant::now();
        while let Some(node) = churn.borrow_mut().next_to_empty() {
            self.tasks.borrow_mut()[node].iter_mut().for_each(|task| task.ends = Some(now));
            self.heartbeat_now[node].notify_one();
        }
    }

    pub fn node_spec(&self, node: usize) -> NodeSpec {
        let rack = format!("/rack{}", node / NODES_PER_RACK);
        NodeSpec { host: host_of(node), port: NODE_PORT, rack, size: self.options.node_size() }
    }

    pub fn node_at(&self, host: &str) -> Option<usize> {
        let node = host.parse::<Ipv4Addr>().ok()?.to_bits().checked_sub(FIRST_HOST.to_bits())?;
        (node < self.options.nodes).then_some(node as usize)
    }

    pub fn record_failure(&self, outcome: Result<(), Error>) {
        if let Err(error) = outcome {
            self.failure.borrow_mut().get_or_insert(error);
        }
    }
}

pub fn host_of(node: usize) -> String {
    Ipv4Addr::from_bits(FIRST_HOST.to_bits() + node as u32).to_string()
}
