//! Reports of nodes.

use heddle_actors::cluster::{NodeRecord, NodeState, Utilisation};
use heddle_convert::{Wired, count, put_node, put_size};
use heddle_policy::config::ResourceTypes;
use heddle_service::ClusterReader;
use heddle_wire::messages as pb;

pub fn node(node: &NodeRecord, types: &ResourceTypes) -> pb::NodeReport {
    let put_use = |used: Utilisation| pb::ResourceUtilization {
        pmem: count(used.physical_mb),
        vmem: count(used.virtual_mb),
        cpu: used.vcores,
    };
    pb::NodeReport {
        node_id: put_node(&node.id),
        http_address: format!("{}:{}", node.id.host, node.http_port),
        rack_name: node.rack.to_string(),
        used: put_size(node.used, types),
        capability: put_size(node.total, types),
        num_containers: count(node.containers),
        node_state: node.state.to_wire().into(),
        health_report: node.health_report.as_deref().unwrap_or_default().to_owned(),
        last_health_report_time: node.health_checked as i64,
        node_labels: Some(node.label.to_string()).filter(|label| !label.is_empty()).into_iter().collect(),
        containers_utilization: node.utilisation.map(|used| put_use(used.containers)),
        node_utilization: node.utilisation.map(|used| put_use(used.node)),
        decommissioning_timeout: node.decommission_timeout.map(|millis| count(millis / 1000) as u32),
        node_update_type: None,
    }
}

pub fn metrics(cluster: &ClusterReader) -> pb::YarnClusterMetrics {
    let counts = cluster.node_counts();
    let those = |pick: &dyn Fn(NodeState) -> bool| {
        count(counts.iter().filter(|(state, _)| pick(*state)).map(|(_, nodes)| nodes).sum::<usize>())
    };
    let of = |wanted| those(&|state| state == wanted);
    pb::YarnClusterMetrics {
        num_node_managers: those(&NodeState::is_active),
        num_decommissioned_nms: of(NodeState::Decommissioned),
        num_active_nms: of(NodeState::Running),
        num_lost_nms: of(NodeState::Lost),
        num_unhealthy_nms: of(NodeState::Unhealthy),
        num_rebooted_nms: of(NodeState::Rebooted),
        num_decommissioning_nms: of(NodeState::Decommissioning),
        num_shutdown_nms: of(NodeState::Shutdown),
    }
}
