//! Requests and replies of the resource tracker protocol, which nodes speak.

use super::*;

enumerations! {
    enum NodeAction { Normal = 0, Resync = 1, Shutdown = 2 }
}

messages! {
    struct RegisterNodeManagerRequest {
        1 node_id: NodeId,
        3 http_port: i32,
        4 resource: Resource,
        5 nm_version: String,
        6 container_statuses: Vec<NmContainerStatus>,
        7 running_applications: Vec<ApplicationId>,
        8 node_labels: Option<NodeLabels>,
        9 physical_resource: Option<Resource>,
        10 log_aggregation_reports_for_apps: Vec<LogAggregationReport>,
        12 node_status: Option<NodeStatus>,
    }
    struct NmContainerStatus {
        1 container_id: ContainerId,
        2 container_state: enum ContainerState,
        3 resource: Resource,
        4 priority: Priority,
        5 diagnostics: String = "N/A",
        6 container_exit_status: i32,
        7 creation_time: i64,
        8 node_label_expression: Option<String>,
        9 version: i32,
        11 allocation_request_id: i64 = "-1",
    }
    struct NodeLabels { 1 node_labels: Vec<NodeLabel> }
    struct RegisterNodeManagerResponse {
        1 container_token_master_key: Option<MasterKey>,
        2 nm_token_master_key: Option<MasterKey>,
        3 node_action: enum NodeAction,
        4 rm_identifier: i64,
        5 diagnostics_message: Option<String>,
        6 rm_version: String,
        7 are_node_labels_accepted_by_rm: bool,
        8 resource: Option<Resource>,
    }

    struct NodeHeartbeatRequest {
        1 node_status: NodeStatus,
        2 last_known_container_token_master_key: Option<MasterKey>,
        3 last_known_nm_token_master_key: Option<MasterKey>,
        4 node_labels: Option<NodeLabels>,
        5 log_aggregation_reports_for_apps: Vec<LogAggregationReport>,
        8 token_sequence_no: Option<i64>,
        // Heddle's own: an encoded `ContainerUses`.
        1000 container_uses: Option<Bytes>,
    }
    struct LogAggregationReport {
        1 application_id: ApplicationId,
        2 log_aggregation_status: enum LogAggregationStatus,
        3 diagnostics: String = "N/A",
    }
    struct NodeStatus {
        1 node_id: NodeId,
        2 response_id: i32,
        3 containers_statuses: Vec<ContainerStatus>,
        4 node_health_status: Option<NodeHealthStatus>,
        5 keep_alive_applications: Vec<ApplicationId>,
        6 containers_utilization: Option<ResourceUtilization>,
        7 node_utilization: Option<ResourceUtilization>,
        8 increased_containers: Vec<Container>,
    }
    struct NodeHealthStatus { 1 is_node_healthy: bool, 2 health_report: String, 3 last_health_report_time: i64 }
    struct NodeHeartbeatResponse {
        1 response_id: i32,
        2 container_token_master_key: Option<MasterKey>,
        3 nm_token_master_key: Option<MasterKey>,
        4 node_action: enum NodeAction,
        5 containers_to_cleanup: Vec<ContainerId>,
        6 applications_to_cleanup: Vec<ApplicationId>,
        7 next_heart_beat_interval: i64,
        8 diagnostics_message: Option<String>,
        9 containers_to_be_removed_from_nm: Vec<ContainerId>,
        10 system_credentials_for_apps: Vec<SystemCredentialsForApps>,
        11 are_node_labels_accepted_by_rm: bool,
        13 containers_to_signal: Vec<SignalContainerRequest>,
        14 resource: Option<Resource>,
        17 containers_to_update: Vec<Container>,
        19 token_sequence_no: Option<i64>,
    }
    struct SystemCredentialsForApps { 1 app_id: ApplicationId, 2 credentials_for_app: Bytes }
    struct UnRegisterNodeManagerRequest { 1 node_id: NodeId }
}
