//! The administration protocol, which `yarn rmadmin` speaks.

use std::rc::Rc;
use std::sync::Arc;

use heddle_actors::cluster::{CallResult, DecommissionType, NEVER};
use heddle_convert::{put_node, read_node, read_size};
use heddle_service::{Admin, Service, UnknownNodes, Viewer};
use heddle_wire::protocols::admin::*;
use heddle_wire::server::{Answer, Call};
use heddle_wire::{RemoteError, messages as pb};

use crate::errors::{OrThrow, RpcResult};
use crate::user::{Claim, route};

pub fn answer(claim: Rc<Claim>, service: Arc<Service>, call: Call<'_>) -> Answer {
    route!(claim, service, call, {
        write RefreshQueues => reload,
        write RefreshAdminAcls => reload,
        write RefreshServiceAcls => reload_service_acls,
        write RefreshClusterMaxPriority => reload,
        write RefreshSuperUserGroupsConfiguration => reload,
        write RefreshUserToGroupsMappings => forget_groups,
        read GetGroupsForUser => groups,
        write RefreshNodes => refresh_nodes,
        read CheckForDecommissioningNodes => decommissioning_nodes,
        write UpdateNodeResource => resize_nodes,
        write AddToClusterNodeLabels => declare_labels,
        write RemoveFromClusterNodeLabels => remove_labels,
        write ReplaceLabelsOnNodes => replace_labels,
    })
}

/// The files are validated as a whole, so each of Hadoop's refreshes of a part reads them all.
async fn reload(service: &Arc<Service>, admin: Admin, _: pb::Empty) -> RpcResult<pb::Empty> {
    let refused = |why| RemoteError::yarn(format!("Failed to re-init queues : {why}"));
    service.refresh_queues(&admin).await.map_err(refused).map(|()| pb::Empty {})
}

async fn reload_service_acls(service: &Arc<Service>, admin: Admin, _: pb::Empty) -> RpcResult<pb::Empty> {
    service.refresh_service_acls(&admin).await.or_throw().map(|()| pb::Empty {})
}

async fn forget_groups(service: &Arc<Service>, admin: Admin, _: pb::Empty) -> RpcResult<pb::Empty> {
    service.forget_groups(&admin);
    Ok(pb::Empty {})
}

async fn groups(
    service: &Arc<Service>,
    viewer: Viewer,
    request: pb::GetGroupsForUserRequest,
) -> RpcResult<pb::GetGroupsForUserResponse> {
    let groups = service.groups_of(&viewer, &request.user).await;
    Ok(pb::GetGroupsForUserResponse { groups: groups.iter().map(|group| group.to_string()).collect() })
}

async fn refresh_nodes(
    service: &Arc<Service>,
    admin: Admin,
    request: pb::RefreshNodesRequest,
) -> RpcResult<pb::Empty> {
    let millis = |seconds: i32| u64::try_from(seconds).map_or(NEVER, |seconds| seconds * 1000);
    let departure = match request.decommission_type() {
        pb::DecommissionType::Graceful => {
            DecommissionType::Graceful(request.decommission_timeout.map(millis))
        }
        pb::DecommissionType::Normal | pb::DecommissionType::Forceful => DecommissionType::Now,
    };
    let refused = |why| RemoteError::yarn(format!("Failed to refresh nodes : {why}"));
    service.refresh_nodes(&admin, departure).await.map_err(refused).map(|()| pb::Empty {})
}

async fn decommissioning_nodes(
    service: &Arc<Service>,
    admin: Admin,
    _: pb::Empty,
) -> RpcResult<pb::CheckForDecommissioningNodesResponse> {
    let decommissioning_nodes =
        service.decommissioning_nodes(&admin).iter().map(|node| put_node(&node.id)).collect();
    Ok(pb::CheckForDecommissioningNodesResponse { decommissioning_nodes })
}

async fn resize_nodes(
    service: &Arc<Service>,
    admin: Admin,
    request: pb::UpdateNodeResourceRequest,
) -> RpcResult<pb::Empty> {
    let read = |entry: &pb::NodeResourceMap| {
        Ok((read_node(&entry.node_id)?, read_size(&entry.resource_option.resource, &service.types)?))
    };
    let sizes = request.node_resource_map.iter().map(read).collect::<CallResult<Vec<_>>>().or_throw()?;
    service.resize_nodes(&admin, &sizes).await.or_throw().map(|()| pb::Empty {})
}

/// Hadoop 2.7 sends bare names. Later versions send those too, beside the full list.
async fn declare_labels(
    service: &Arc<Service>,
    admin: Admin,
    request: pb::AddToClusterNodeLabelsRequest,
) -> RpcResult<pb::Empty> {
    let labels: Vec<_> = match request.node_labels.is_empty() {
        true => request.deprecated_node_labels.into_iter().map(|name| (name, true)).collect(),
        false => request.node_labels.into_iter().map(|label| (label.name, label.is_exclusive)).collect(),
    };
    service.declare_labels(&admin, &labels).await.or_throw().map(|()| pb::Empty {})
}

async fn remove_labels(
    service: &Arc<Service>,
    admin: Admin,
    request: pb::RemoveFromClusterNodeLabelsRequest,
) -> RpcResult<pb::Empty> {
    service.remove_labels(&admin, &request.node_labels).await.or_throw().map(|()| pb::Empty {})
}

async fn replace_labels(
    service: &Arc<Service>,
    admin: Admin,
    request: pb::ReplaceLabelsOnNodeRequest,
) -> RpcResult<pb::Empty> {
    let read = |entry: pb::NodeIdToLabels| Ok((read_node(&entry.node_id)?, entry.node_labels));
    let labels = request.node_to_labels.into_iter().map(read).collect::<CallResult<Vec<_>>>().or_throw()?;
    let unknown_nodes =
        if request.fail_on_unknown_nodes { UnknownNodes::Refused } else { UnknownNodes::Allowed };
    service.replace_labels(&admin, &labels, unknown_nodes).await.or_throw().map(|()| pb::Empty {})
}
