//! How stories and traces name nodes.

use heddle_policy::{Name, NodeId};

pub const USUAL_PORT: u16 = 8041;

/// Files name a node by its host, or as `host:port`.
pub fn node_id(name: &Name) -> NodeId {
    name.parse().unwrap_or_else(|_| NodeId { host: name.clone(), port: USUAL_PORT })
}

pub fn node_name(id: &NodeId) -> String {
    if id.port == USUAL_PORT { id.host.to_string() } else { id.to_string() }
}
