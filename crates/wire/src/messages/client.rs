//! Requests and replies of the client protocol.

use super::*;

enumerations! {
    enum ApplicationsRequestScope { All = 0, Viewable = 1, Own = 2 }
}

messages! {
    struct GetNewApplicationResponse { 1 application_id: ApplicationId, 2 maximum_capability: Resource }
    struct SubmitApplicationRequest { 1 application_submission_context: ApplicationSubmissionContext }
    struct KillApplicationRequest { 1 application_id: ApplicationId, 2 diagnostics: Option<String> }
    struct KillApplicationResponse { 1 is_kill_completed: bool }
    struct FailApplicationAttemptRequest { 1 application_attempt_id: ApplicationAttemptId }
    struct MoveApplicationAcrossQueuesRequest { 1 application_id: ApplicationId, 2 target_queue: String }
    struct UpdateApplicationPriorityRequest { 1 application_id: ApplicationId, 2 application_priority: Priority }
    struct UpdateApplicationPriorityResponse { 1 application_priority: Priority }
    struct UpdateApplicationTimeoutsRequest {
        1 application_id: ApplicationId,
        2 application_timeouts: Vec<ApplicationUpdateTimeoutMap>,
    }
    struct UpdateApplicationTimeoutsResponse { 1 application_timeouts: Vec<ApplicationUpdateTimeoutMap> }
    struct ApplicationUpdateTimeoutMap {
        1 application_timeout_type: enum ApplicationTimeoutType,
        2 expire_time: String,
    }

    struct GetApplicationReportRequest { 1 application_id: ApplicationId }
    struct GetApplicationReportResponse { 1 application_report: ApplicationReport }
    struct GetApplicationsRequest {
        1 application_types: Vec<String>,
        2 application_states: Vec<enum YarnApplicationState>,
        3 users: Vec<String>,
        4 queues: Vec<String>,
        5 limit: Option<i64>,
        6 start_begin: Option<i64>,
        7 start_end: Option<i64>,
        8 finish_begin: Option<i64>,
        9 finish_end: Option<i64>,
        10 application_tags: Vec<String>,
        11 scope: enum ApplicationsRequestScope,
        12 name: Option<String>,
    }
    struct GetApplicationsResponse { 1 applications: Vec<ApplicationReport> }
    struct GetApplicationAttemptReportRequest { 1 application_attempt_id: ApplicationAttemptId }
    struct GetApplicationAttemptReportResponse { 1 application_attempt_report: ApplicationAttemptReport }
    struct GetApplicationAttemptsRequest { 1 application_id: ApplicationId }
    struct GetApplicationAttemptsResponse { 1 application_attempts: Vec<ApplicationAttemptReport> }
    struct GetContainerReportRequest { 1 container_id: ContainerId }
    struct GetContainerReportResponse { 1 container_report: ContainerReport }
    struct GetContainersRequest { 1 application_attempt_id: ApplicationAttemptId }
    struct GetContainersResponse { 1 containers: Vec<ContainerReport> }

    struct GetClusterMetricsResponse { 1 cluster_metrics: YarnClusterMetrics }
    struct GetClusterNodesRequest { 1 node_states: Vec<enum NodeState> }
    struct GetClusterNodesResponse { 1 node_reports: Vec<NodeReport> }
    struct GetQueueInfoRequest {
        1 queue_name: String,
        2 include_applications: bool,
        3 include_child_queues: bool,
        4 recursive: bool,
    }
    struct GetQueueInfoResponse { 1 queue_info: Option<QueueInfo> }
    struct GetQueueUserAclsInfoResponse { 1 queue_user_acls: Vec<QueueUserAclInfo> }
    struct GetClusterNodeLabelsResponse { 1 deprecated_node_labels: Vec<String>, 2 node_labels: Vec<NodeLabel> }
    struct GetNodesToLabelsResponse { 1 node_to_labels: Vec<NodeIdToLabels> }
    struct GetLabelsToNodesRequest { 1 node_labels: Vec<String> }
    struct GetLabelsToNodesResponse { 1 labels_to_nodes: Vec<LabelsToNodeIds> }
    struct LabelsToNodeIds { 1 node_labels: String, 2 node_id: Vec<NodeId> }
    struct GetAllResourceTypeInfoResponse { 1 resource_type_info: Vec<ResourceTypeInfo> }
}
