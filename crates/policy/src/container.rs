//! Grants and reservations: space on a node that belongs to an application.

use std::sync::Arc;

use crate::request::AskKey;
use crate::{ContainerId, Millis, Name, NodeId, Partition, Resources};

/// Names one registration of a node with the scheduler. A node that comes back gets a new one, so that
/// late messages about its earlier registration are recognised.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Generation(pub u64);

impl Generation {
    /// Of a node that the scheduler does not count.
    pub const NONE: Self = Self(0);
}

/// What a container knows of its node. During one generation only the HTTP port may change, for later containers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeInfo {
    pub id: NodeId,
    pub generation: Generation,
    pub rack: Name,
    pub http_port: u16,
    /// It is offered work as that is asked for, and not only at its heartbeats.
    pub takes_work_on_ask: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Locality {
    Node,
    Rack,
    Any,
}

/// Shared by the queue, the node and the application. A resize makes a new version.
#[derive(Clone, Debug, PartialEq)]
pub struct Container {
    pub id: ContainerId,
    pub node: Arc<NodeInfo>,
    pub size: Resources,
    pub key: AskKey,
    pub locality: Locality,
    pub is_am: bool,
    pub granted_at: Millis,
    pub version: u32,
    pub origin: Origin,
}

/// Enough of the ask behind a container to put that ask back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin {
    /// It differs from the node's when a non-exclusive partition is borrowed.
    pub partition: Partition,
    pub relax_rack: bool,
    pub relax_any: bool,
}

impl Origin {
    /// Of a container whose ask is no longer known.
    pub const UNKNOWN: Self = Self { partition: Partition::DEFAULT, relax_rack: true, relax_any: true };
}

/// A node held for a request that fits its total but not its free space.
#[derive(Clone, Debug, PartialEq)]
pub struct Reservation {
    /// The id that the container will have.
    pub id: ContainerId,
    pub node: Arc<NodeInfo>,
    pub partition: Partition,
    pub size: Resources,
    pub key: AskKey,
    pub since: Millis,
}
