//! Reports of the cluster, its nodes, queues and labels.

use std::collections::BTreeSet;
use std::sync::Arc;

use heddle_actors::cluster::NodeState;
use heddle_convert::{Wired, put_node};
use heddle_policy::config::SchedulerKind;
use heddle_policy::{Name, NodeId};
use heddle_service::listing::AppFilter;
use heddle_service::{Service, Viewer};
use heddle_wire::messages as pb;

use crate::errors::RpcResult;
use crate::reports::{self, AppReporter, QueueReporter};

pub async fn metrics(
    service: &Arc<Service>,
    _: Viewer,
    _: pb::Empty,
) -> RpcResult<pb::GetClusterMetricsResponse> {
    Ok(pb::GetClusterMetricsResponse { cluster_metrics: reports::metrics(&service.cluster) })
}

pub async fn nodes(
    service: &Arc<Service>,
    _: Viewer,
    request: pb::GetClusterNodesRequest,
) -> RpcResult<pb::GetClusterNodesResponse> {
    let states: BTreeSet<_> = request.node_states().map(NodeState::from_wire).collect();
    let nodes = service.cluster.nodes();
    let chosen = nodes.iter().filter(|node| states.is_empty() || states.contains(&node.state));
    Ok(pb::GetClusterNodesResponse {
        node_reports: chosen.map(|node| reports::node(node, &service.types)).collect(),
    })
}

/// A queue that does not exist gets an empty reply, which is what clients test for.
pub async fn queue(
    service: &Arc<Service>,
    viewer: Viewer,
    request: pb::GetQueueInfoRequest,
) -> RpcResult<pb::GetQueueInfoResponse> {
    let reporter = AppReporter::new(service, viewer);
    let view = &*reporter.view;
    let queue = match view.config.kind {
        SchedulerKind::Fifo(_) if request.queue_name != "root" => view.leaves().next(),
        _ => view.queue_called(&request.queue_name),
    };
    let Some(queue) = queue else { return Ok(pb::GetQueueInfoResponse { queue_info: None }) };
    let generations = match (request.include_child_queues, request.recursive) {
        (false, _) => 0,
        (true, false) => 1,
        (true, true) => usize::MAX,
    };
    let mut info = QueueReporter::new(&service.cluster, view).report(queue, generations);
    if request.include_applications {
        let filter = AppFilter { queues: vec![queue.path.to_string()], ..AppFilter::default() };
        let apps = service.cluster.apps();
        let inside =
            apps.iter().filter(|app| !app.state.is_final() && filter.matches(app) && reporter.may_view(app));
        info.applications = inside.map(|app| reporter.report(app)).collect();
    }
    Ok(pb::GetQueueInfoResponse { queue_info: Some(info) })
}

pub async fn queue_rights(
    service: &Arc<Service>,
    viewer: Viewer,
    _: pb::Empty,
) -> RpcResult<pb::GetQueueUserAclsInfoResponse> {
    Ok(pb::GetQueueUserAclsInfoResponse {
        queue_user_acls: reports::rights(&service.cluster.view(), viewer.who()),
    })
}

pub async fn labels(
    service: &Arc<Service>,
    _: Viewer,
    _: pb::Empty,
) -> RpcResult<pb::GetClusterNodeLabelsResponse> {
    let declared = &service.cluster.labels().declared;
    Ok(pb::GetClusterNodeLabelsResponse {
        deprecated_node_labels: declared.keys().map(|name| name.to_string()).collect(),
        node_labels: declared
            .iter()
            .map(|(name, &is_exclusive)| pb::NodeLabel { name: name.to_string(), is_exclusive })
            .collect(),
    })
}

pub async fn labels_by_node(
    service: &Arc<Service>,
    _: Viewer,
    _: pb::Empty,
) -> RpcResult<pb::GetNodesToLabelsResponse> {
    let entry = |(node, label): (NodeId, Name)| pb::NodeIdToLabels {
        node_id: put_node(&node),
        node_labels: vec![label.to_string()],
    };
    Ok(pb::GetNodesToLabelsResponse {
        node_to_labels: service.labels_by_node().into_iter().map(entry).collect(),
    })
}

pub async fn nodes_by_label(
    service: &Arc<Service>,
    _: Viewer,
    request: pb::GetLabelsToNodesRequest,
) -> RpcResult<pb::GetLabelsToNodesResponse> {
    let by_label = service.nodes_by_label(&request.node_labels);
    let entry = |(label, nodes): (Name, Vec<NodeId>)| pb::LabelsToNodeIds {
        node_labels: label.to_string(),
        node_id: nodes.iter().map(put_node).collect(),
    };
    Ok(pb::GetLabelsToNodesResponse { labels_to_nodes: by_label.into_iter().map(entry).collect() })
}

pub async fn resource_types(
    service: &Arc<Service>,
    _: Viewer,
    _: pb::Empty,
) -> RpcResult<pb::GetAllResourceTypeInfoResponse> {
    Ok(pb::GetAllResourceTypeInfoResponse {
        resource_type_info: heddle_convert::resource_types(&service.types),
    })
}

/// No node has attributes, so every list of them is empty.
pub async fn no_attributes(_: &Arc<Service>, _: Viewer, _: pb::Empty) -> RpcResult<pb::Empty> {
    Ok(pb::Empty {})
}
