//! The administration protocol, which `yarn rmadmin` speaks.

use std::net::IpAddr;
use std::sync::Arc;

use heddle_actors::cluster::{CallError, Cluster, Departure, NEVER, NodeState};
use heddle_policy::Name;
use heddle_wire::protocols::admin::*;
use heddle_wire::server::{Answer, Call, Caller, Gate, Service};
use heddle_wire::{RemoteError, messages as pb};

use super::convert::{put_node, read_node, read_size};
use super::errors::{OrThrow, unserved_method};
use super::user::{Desk, Visit, route};
use super::{Edge, RpcResult};

pub struct Admins(Visit);

impl Admins {
    pub(super) fn new(edge: Arc<Edge>) -> Self {
        Self(Visit::new(edge))
    }
}

impl Gate for Admins {
    fn admit(&mut self, caller: Caller, from: IpAddr) -> RpcResult<()> {
        self.0.admit(caller, from)
    }
}

impl Service for Admins {
    const PROTOCOL: &'static str = PROTOCOL;

    fn call(&mut self, call: Call<'_>) -> Answer {
        route!(self.0, call, {
            write RefreshQueues => Desk::reload,
            write RefreshAdminAcls => Desk::reload,
            write RefreshClusterMaxPriority => Desk::reload,
            write RefreshSuperUserGroupsConfiguration => Desk::reload,
            write RefreshUserToGroupsMappings => Desk::forget_groups,
            read GetGroupsForUser => Desk::groups,
            write RefreshNodes => Desk::refresh_nodes,
            read CheckForDecommissioningNodes => Desk::decommissioning_nodes,
            write UpdateNodeResource => Desk::resize_nodes,
            write AddToClusterNodeLabels => Desk::declare_labels,
            write RemoveFromClusterNodeLabels => Desk::remove_labels,
            write ReplaceLabelsOnNodes => Desk::assign_labels,
        }, unserved_method(call))
    }
}

impl Desk {
    fn as_admin(&self) -> RpcResult<&Cluster> {
        self.check_account()?;
        self.cluster().require_admin(&self.who).or_throw().map(|()| self.cluster())
    }

    /// The files are validated as a whole, so each of Hadoop's refreshes of a part reads them all.
    async fn reload(&self, _: pb::Empty) -> RpcResult<pb::Empty> {
        self.as_admin()?;
        let refused = |report| RemoteError::yarn(format!("Failed to re-init queues : {report}"));
        self.edge.service.refresh_queues().await.map_err(refused).map(|()| pb::Empty {})
    }

    async fn forget_groups(&self, _: pb::Empty) -> RpcResult<pb::Empty> {
        self.as_admin()?;
        self.edge.service.forget_groups();
        Ok(pb::Empty {})
    }

    /// Anyone may ask.
    async fn groups(&self, request: pb::GetGroupsForUserRequest) -> RpcResult<pb::GetGroupsForUserResponse> {
        let groups = self.edge.service.identify(&request.user).await.groups;
        Ok(pb::GetGroupsForUserResponse { groups: groups.iter().map(|group| group.to_string()).collect() })
    }

    async fn refresh_nodes(&self, request: pb::RefreshNodesRequest) -> RpcResult<pb::Empty> {
        self.as_admin()?;
        let millis = |seconds: i32| u64::try_from(seconds).map_or(NEVER, |seconds| seconds * 1000);
        let departure = match request.decommission_type() {
            pb::DecommissionType::Graceful => Departure::Graceful(request.decommission_timeout.map(millis)),
            pb::DecommissionType::Normal | pb::DecommissionType::Forceful => Departure::Now,
        };
        let refused = |report| RemoteError::yarn(format!("Failed to refresh nodes : {report}"));
        self.edge.service.refresh_nodes(departure).await.map_err(refused).map(|()| pb::Empty {})
    }

    async fn decommissioning_nodes(
        &self,
        _: pb::Empty,
    ) -> RpcResult<pb::CheckForDecommissioningNodesResponse> {
        let nodes = self.as_admin()?.nodes();
        let leaving = nodes.iter().filter(|node| node.state == NodeState::Decommissioning);
        Ok(pb::CheckForDecommissioningNodesResponse {
            decommissioning_nodes: leaving.map(|node| put_node(&node.id)).collect(),
        })
    }

    /// Every entry is checked before any is applied.
    async fn resize_nodes(&self, request: pb::UpdateNodeResourceRequest) -> RpcResult<pb::Empty> {
        let cluster = self.as_admin()?;
        let read = |entry: &pb::NodeResourceMap| {
            let (id, size) =
                (read_node(&entry.node_id)?, read_size(&entry.resource_option.resource, &self.edge.types)?);
            cluster
                .node(&id)
                .filter(|node| node.state.is_active())
                .ok_or_else(|| CallError::unknown_node(&id))
                .or_throw()?;
            if size.0.iter().any(|&amount| amount < 0) {
                return Err(RemoteError::yarn(format!("The size for node {id} is negative.")));
            }
            Ok((id, size))
        };
        for (id, size) in request.node_resource_map.iter().map(read).collect::<RpcResult<Vec<_>>>()? {
            cluster.resize_node(&id, size).await.or_throw()?;
        }
        Ok(pb::Empty {})
    }

    /// Hadoop 2.7 sends bare names. Later versions send those too, beside the full list.
    async fn declare_labels(&self, request: pb::AddToClusterNodeLabelsRequest) -> RpcResult<pb::Empty> {
        let labels: Vec<(Name, bool)> = if request.node_labels.is_empty() {
            request.deprecated_node_labels.iter().map(|name| (name.trim().into(), true)).collect()
        } else {
            request.node_labels.iter().map(|label| (label.name.trim().into(), label.is_exclusive)).collect()
        };
        self.as_admin()?.declare_labels(&labels).await.or_throw().map(|()| pb::Empty {})
    }

    async fn remove_labels(&self, request: pb::RemoveFromClusterNodeLabelsRequest) -> RpcResult<pb::Empty> {
        let labels: Vec<Name> = request.node_labels.iter().map(|name| name.trim().into()).collect();
        self.as_admin()?.remove_labels(&labels).await.or_throw().map(|()| pb::Empty {})
    }

    async fn assign_labels(&self, request: pb::ReplaceLabelsOnNodeRequest) -> RpcResult<pb::Empty> {
        let cluster = self.as_admin()?;
        let read = |entry: &pb::NodeIdToLabels| {
            let id = read_node(&entry.node_id)?;
            match &entry.node_labels[..] {
                [] => Ok((id, Name::from(""))),
                [label] => Ok((id, label.trim().into())),
                several => Err(RemoteError::yarn(format!(
                    "Node {id} is given {} labels, and can have one.",
                    several.len()
                ))),
            }
        };
        let labels = request.node_to_labels.iter().map(read).collect::<RpcResult<Vec<_>>>()?;
        if request.fail_on_unknown_nodes {
            let known = cluster.nodes();
            for (id, _) in &labels {
                // The nodes are in order of id, and port 0 stands for any node of the host.
                let next = known.get(known.partition_point(|node| node.id < *id));
                let found = next.filter(|node| node.id == *id || (id.port == 0 && node.id.host == id.host));
                found.ok_or_else(|| CallError::unknown_node(id)).or_throw()?;
            }
        }
        cluster.assign_labels(&labels).await.or_throw().map(|()| pb::Empty {})
    }
}
