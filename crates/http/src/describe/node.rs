//! A node.

use heddle_actors::cluster::{NodeRecord, Utilisation};
use heddle_api::model::{Amount, Load, Node};
use heddle_policy::config::ResourceTypes;

use super::text_of;

pub fn node(node: &NodeRecord, types: &ResourceTypes) -> Node {
    let load = |Utilisation { physical_mb, virtual_mb, vcores }| Load {
        physical_mb,
        virtual_mb,
        vcores: if vcores.is_finite() { vcores } else { 0.0 },
    };
    Node {
        id: node.id.to_string(),
        http_address: format!("{}:{}", node.id.host, node.http_port),
        rack: node.rack.to_string(),
        label: node.label.to_string(),
        state: node.state.to_string(),
        state_since: node.state_since,
        version: node.version.to_string(),
        total: Amount::of(node.total, types),
        used: Amount::of(node.used, types),
        containers: node.containers,
        health_report: text_of(node.health_report.as_ref()),
        health_checked_at: node.health_checked,
        last_heartbeat_at: node.last_heartbeat,
        machine_load: node.utilisation.map(|report| load(report.node)),
        container_load: node.utilisation.map(|report| load(report.containers)),
    }
}
