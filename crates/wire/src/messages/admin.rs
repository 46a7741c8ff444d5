//! Requests and replies of the administration protocol.

use super::*;

enumerations! {
    enum DecommissionType { Normal = 1, Graceful = 2, Forceful = 3 }
}

messages! {
    struct RefreshNodesRequest { 1 decommission_type: enum DecommissionType, 2 decommission_timeout: Option<i32> }
    struct CheckForDecommissioningNodesResponse { 1 decommissioning_nodes: Vec<NodeId> }
    struct GetGroupsForUserRequest { 1 user: String }
    struct GetGroupsForUserResponse { 1 groups: Vec<String> }
    struct UpdateNodeResourceRequest { 1 node_resource_map: Vec<NodeResourceMap> }
    struct NodeResourceMap { 1 node_id: NodeId, 2 resource_option: ResourceOption }
    struct ResourceOption { 1 resource: Resource, 2 over_commit_timeout: i32 }
    struct AddToClusterNodeLabelsRequest { 1 deprecated_node_labels: Vec<String>, 2 node_labels: Vec<NodeLabel> }
    struct RemoveFromClusterNodeLabelsRequest { 1 node_labels: Vec<String> }
    struct ReplaceLabelsOnNodeRequest { 1 node_to_labels: Vec<NodeIdToLabels>, 2 fail_on_unknown_nodes: bool }
}
