//! What the simulated nodes and masters share. They all run on one thread.

use std::cell::{Cell, RefCell};
use std::future::Future;
use std::net::Ipv4Addr;
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep_until, timeout};

use crate::books::Books;
use crate::options::Workload;
use crate::protocol::{ContainerId, NodeSpec};
use crate::tally::Tally;
use crate::turnover::Turnover;
use crate::{Error, Options};

pub const CALL_TIMEOUT: Duration = Duration::from_secs(60);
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
    Freeze,
}

/// A container on a simulated node.
pub struct Task {
    pub container: ContainerId,
    /// `None` runs until it is stopped, or the workload finishes it.
    pub ends: Option<Instant>,
}

pub struct World {
    pub options: Options,
    pub phase: Cell<Phase>,
    /// Whether any node has been told to register again.
    pub has_resynchronised: Cell<bool>,
    pub books: RefCell<Books>,
    pub tally: RefCell<Tally>,
    /// By node.
    pub tasks: RefCell<Vec<Vec<Task>>>,
    /// By node: has it heartbeat now, ahead of its timetable.
    pub alarms: Vec<Notify>,
    /// In the churn workload.
    pub turnover: Option<RefCell<Turnover>>,
    /// Containers that each heartbeat finishes, whatever their time.
    pub finishing: Cell<u32>,
    /// The first error of any node or master.
    pub failure: RefCell<Option<Error>>,
}

impl World {
    pub fn new(options: &Options) -> Self {
        let books = Books::new(options.nodes as usize, options.node_size());
        Self {
            options: options.clone(),
            has_resynchronised: Cell::new(false),
            phase: Cell::new(Phase::Setup),
            books: RefCell::new(if options.patience.is_zero() {
                books
            } else {
                books.expecting_every_end_to_be_heard()
            }),
            tally: RefCell::default(),
            tasks: RefCell::new((0..options.nodes).map(|_| Vec::new()).collect()),
            alarms: (0..options.nodes).map(|_| Notify::new()).collect(),
            turnover: (options.workload == Workload::Churn).then(|| {
                Turnover::new(options.nodes as usize, options.containers_per_node() as usize).into()
            }),
            finishing: Cell::new(0),
            failure: RefCell::default(),
        }
    }

    pub fn is_measuring(&self) -> bool {
        self.phase.get() == Phase::Measure
    }

    /// Has the nodes that the churn workload now chooses finish everything.
    pub fn turn_over(&self) {
        let Some(turnover) = self.turnover.as_ref().filter(|_| self.phase.get() != Phase::Freeze) else {
            return;
        };
        let now = Instant::now();
        while let Some(node) = turnover.borrow_mut().next_to_empty() {
            self.tasks.borrow_mut()[node].iter_mut().for_each(|task| task.ends = Some(now));
            self.alarms[node].notify_one();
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

    pub fn note(&self, outcome: Result<(), Error>) {
        if let Err(error) = outcome {
            self.failure.borrow_mut().get_or_insert(error);
        }
    }
}

pub fn host_of(node: usize) -> String {
    Ipv4Addr::from_bits(FIRST_HOST.to_bits() + node as u32).to_string()
}

/// Gives up on a server that has stopped answering, so that a test always ends.
pub async fn patiently<T>(what: &str, call: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    let silent = |_| Error::call(what, format!("no answer in {} s", CALL_TIMEOUT.as_secs()));
    timeout(CALL_TIMEOUT, call).await.map_err(silent)?
}

/// A fixed timetable of calls. A slow answer does not move the later ones, so it counts against them too.
pub struct Timetable {
    next: Instant,
    interval: Duration,
    stop: watch::Receiver<bool>,
}

impl Timetable {
    /// Spreads `of` callers evenly over one interval.
    pub fn new(interval: Duration, (position, of): (usize, u32), stop: watch::Receiver<bool>) -> Self {
        Self { next: Instant::now() + interval.mul_f64(position as f64 / f64::from(of)), interval, stop }
    }

    /// After an outage the next call is due at once, and those that were missed are not made up for.
    pub fn start_afresh(&mut self) {
        self.next = Instant::now();
    }

    /// Waits for the next call, and returns when it was due. `None` means stop.
    pub async fn next(&mut self) -> Option<Instant> {
        self.next_or(std::future::pending()).await
    }

    /// A call is also due as soon as `alarm` is ready, and the timetable goes on from there.
    pub async fn next_or(&mut self, alarm: impl Future<Output = ()>) -> Option<Instant> {
        let now = Instant::now();
        let mut due = if self.interval.is_zero() { now } else { self.next };
        if due > now {
            tokio::select! {
                biased;
                () = alarm => due = due.min(Instant::now()),
                () = sleep_until(due) => {}
                _ = self.stop.changed() => return None,
            }
        }
        self.next = due + self.interval;
        (!*self.stop.borrow()).then_some(due)
    }
}
