//! What a node says, and what it is told.

use std::sync::Arc;

use crate::config::{ResourceTypes, SchedulerConfig};
use crate::container::Container;
use crate::lifecycle::app::Launch;
use crate::lifecycle::exit::Exit;
use crate::lifecycle::{CallError, ErrorKind, check_length, named_states};
use crate::request::AskKey;
use crate::resources::VCORES;
use crate::{AppId, ContainerId, Millis, Name, NodeId, Partition, Resources};

pub const DEFAULT_RACK: &str = "/default-rack";
const MAX_TEXT: usize = 255;

/// How a node learns that it must start an AM.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LaunchBy {
    /// In the reply to a heartbeat.
    Heartbeat,
    /// Whoever reads the cluster's launch orders calls the node.
    Call,
}

#[derive(Clone, Debug)]
pub struct NodeRegistration {
    pub id: NodeId,
    /// The host's IP address, which the include and exclude lists may use in place of its name.
    pub address: Option<Name>,
    pub http_port: u16,
    pub rack: Name,
    pub total: Resources,
    pub version: Name,
    pub launch_by: LaunchBy,
    /// Whether it is offered work as that is asked for, and not only at its heartbeats.
    pub takes_work_on_ask: bool,
    pub report: NodeReport,
    /// The applications of which it still holds files.
    pub apps: Vec<AppId>,
    /// What it knows of the containers that `report` lists as running.
    pub recovered: Vec<RecoveredContainer>,
}

/// A running container that an earlier run of the server may have granted.
#[derive(Clone, Debug, PartialEq)]
pub struct RecoveredContainer {
    pub id: ContainerId,
    pub size: Resources,
    pub key: AskKey,
    pub version: u32,
    /// On the wall clock.
    pub granted_at: Millis,
    /// Whether its ask carried a label. On a labelled node, one that did not is borrowing.
    pub is_labelled: bool,
}

impl RecoveredContainer {
    pub fn of(container: &Container) -> Self {
        let Container { id, size, key, version, granted_at, origin, .. } = *container;
        Self { id, size, key, version, granted_at, is_labelled: origin.partition != Partition::DEFAULT }
    }
}

impl NodeRegistration {
    /// A healthy, empty node on the default rack.
    pub fn new(id: NodeId, total: Resources) -> Self {
        Self {
            id,
            address: None,
            http_port: 0,
            rack: DEFAULT_RACK.into(),
            total,
            version: "".into(),
            launch_by: LaunchBy::Heartbeat,
            takes_work_on_ask: false,
            report: NodeReport::default(),
            apps: Vec::new(),
            recovered: Vec::new(),
        }
    }

    pub fn check(&self, config: &SchedulerConfig) -> Result<(), CallError> {
        check_host(&self.id.host)?;
        check_length("The rack", &self.rack, MAX_TEXT)?;
        check_length("The version", &self.version, MAX_TEXT)?;
        if !self.rack.starts_with('/') {
            return Err(
                ErrorKind::Invalid.because(format!("The rack {:?} does not start with /.", self.rack))
            );
        }
        check_size(self.total, &config.types)?;
        self.recovered.iter().try_for_each(|container| check_size(container.size, &config.types))?;
        let least = Resources::new(config.min_allocation.mb(), config.min_allocation.vcores());
        if !least.fits_in(&self.total) {
            return Err(ErrorKind::NodeBarred.because(format!(
                "Node {} has {}, which is below the minimum allocation {}.",
                self.id,
                config.types.show(self.total),
                config.types.show(least)
            )));
        }
        Ok(())
    }
}

/// A host must not be mistaken for a rack, for any node, or for an option of the topology script.
pub fn check_host(host: &str) -> Result<(), CallError> {
    check_length("The host", host, MAX_TEXT)?;
    let is_allowed = |letter: char| letter.is_alphanumeric() || "-._:[]%".contains(letter);
    if host.is_empty() || host.starts_with('-') || !host.chars().all(is_allowed) {
        return Err(ErrorKind::Invalid.because(format!("{host:?} is not a host name or address.")));
    }
    Ok(())
}

/// The caps keep the total of 100,000 nodes within 64 bits.
pub fn check_size(total: Resources, types: &ResourceTypes) -> Result<(), CallError> {
    for (kind, amount) in total.0.into_iter().enumerate() {
        let most = if kind <= VCORES { i64::from(i32::MAX) } else { 1 << 46 };
        if !(0..=most).contains(&amount) {
            let why = format!(
                "A node's or container's {} must be from 0 to {most}, not {amount}.",
                types.name(kind)
            );
            return Err(ErrorKind::Invalid.because(why));
        }
    }
    Ok(())
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeRegistered {
    pub heartbeat_interval: Millis,
    /// Why the label that the node gave itself was not taken.
    pub label_refusal: Option<String>,
}

/// The default is a healthy node with nothing to tell.
#[derive(Clone, Debug, Default)]
pub struct NodeReport {
    /// Every container that is running. One that was listed and is then left out is lost.
    pub running: Vec<ContainerId>,
    /// Repeats are dropped.
    pub finished: Vec<Exit>,
    pub unhealthy: bool,
    pub health_report: Option<Name>,
    /// When the node last checked its health. `None` means now.
    pub health_checked: Option<Millis>,
    pub utilisation: Option<Box<Utilisations>>,
    /// `None` leaves the label as it is. It counts only where nodes label themselves.
    pub label: Option<Name>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Utilisations {
    pub node: Utilisation,
    pub containers: Utilisation,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Utilisation {
    pub physical_mb: i64,
    pub virtual_mb: i64,
    pub vcores: f32,
}

#[derive(Clone, Debug, Default)]
pub struct Heartbeat {
    /// The id of the last reply; 0 after registering.
    pub response_id: i32,
    pub report: NodeReport,
    /// Frees what has finished but offers nothing. Stories use it to end a container between heartbeats.
    pub withhold_offer: bool,
}

#[derive(Clone, Debug)]
pub struct HeartbeatReply {
    pub response_id: i32,
    pub heartbeat_interval: Millis,
    pub(super) orders: Option<Arc<NodeOrders>>,
}

impl HeartbeatReply {
    pub fn orders(&self) -> &NodeOrders {
        static NONE: NodeOrders = NodeOrders::NONE;
        self.orders.as_deref().unwrap_or(&NONE)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeOrders {
    /// AMs to start, for [`LaunchBy::Heartbeat`].
    pub launch: Vec<AmLaunch>,
    pub stop: Vec<ContainerId>,
    /// Finished containers that need not be reported again.
    pub forget: Vec<ContainerId>,
    pub resize: Vec<Resized>,
    pub signal: Vec<(ContainerId, Signal)>,
    /// Applications that have ended.
    pub clean_up: Vec<AppId>,
    /// The node's new size, set by an administrator.
    pub total: Option<Resources>,
    /// Why the label that the node gave itself was not taken.
    pub label_refusal: Option<String>,
}

impl NodeOrders {
    pub const NONE: Self = Self {
        launch: Vec::new(),
        stop: Vec::new(),
        forget: Vec::new(),
        resize: Vec::new(),
        signal: Vec::new(),
        clean_up: Vec::new(),
        total: None,
        label_refusal: None,
    };

    pub(super) fn drop_repeats(&mut self) {
        self.clean_up.sort_unstable();
        self.clean_up.dedup();
        self.forget.sort_unstable();
        self.forget.dedup();
    }
}

/// A new version of a live container.
#[derive(Clone, Debug, PartialEq)]
pub struct Resized {
    pub container: Arc<Container>,
    pub grew: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct AmLaunch {
    pub container: Arc<Container>,
    pub user: Name,
    pub launch: Arc<Launch>,
}

/// For nodes of [`LaunchBy::Call`].
#[derive(Clone, Debug, PartialEq)]
pub enum LaunchOrder {
    Start(AmLaunch),
    Stop(Arc<Container>),
}

named_states!(Signal {
    ThreadDump = "OUTPUT_THREAD_DUMP",
    GracefulShutdown = "GRACEFUL_SHUTDOWN",
    ForcefulShutdown = "FORCEFUL_SHUTDOWN",
});
