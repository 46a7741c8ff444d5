//! What the ResourceManager tells clients about applications, containers, nodes and queues.

use super::*;

enumerations! {
    enum YarnApplicationState {
        New = 1, NewSaving = 2, Submitted = 3, Accepted = 4, Running = 5, Finished = 6, Failed = 7, Killed = 8,
    }
    enum YarnApplicationAttemptState {
        New = 1, Submitted = 2, Scheduled = 3, AllocatedSaving = 4, Allocated = 5, Launched = 6, Failed = 7,
        Running = 8, Finishing = 9, Finished = 10, Killed = 11,
    }
    enum LogAggregationStatus {
        Disabled = 1, NotStart = 2, Running = 3, Succeeded = 4, Failed = 5, TimeOut = 6, RunningWithFailure = 7,
    }
    enum NodeState {
        New = 1, Running = 2, Unhealthy = 3, Decommissioned = 4, Lost = 5, Rebooted = 6, Decommissioning = 7,
        Shutdown = 8,
    }
    enum NodeUpdateType { Usable = 0, Unusable = 1, Decommissioning = 2 }
    enum QueueState { Stopped = 1, Running = 2, Draining = 3 }
    enum QueueAcl { SubmitApplications = 1, AdministerQueue = 2 }
}

messages! {
    struct ApplicationReport {
        1 application_id: ApplicationId,
        2 user: String,
        3 queue: String,
        4 name: String,
        5 host: String,
        6 rpc_port: i32,
        7 client_to_am_token: Option<Token>,
        8 yarn_application_state: enum YarnApplicationState,
        9 tracking_url: String,
        10 diagnostics: String = "N/A",
        11 start_time: i64,
        12 finish_time: i64,
        13 final_application_status: enum FinalApplicationStatus,
        14 app_resource_usage: ApplicationResourceUsageReport,
        15 original_tracking_url: String,
        16 current_application_attempt_id: Option<ApplicationAttemptId>,
        17 progress: f32,
        18 application_type: String,
        19 am_rm_token: Option<Token>,
        20 application_tags: Vec<String>,
        21 log_aggregation_status: Option<enum LogAggregationStatus>,
        22 unmanaged_application: bool,
        23 priority: Priority,
        24 app_node_label_expression: Option<String>,
        25 am_node_label_expression: Option<String>,
        26 app_timeouts: Vec<AppTimeoutsMap>,
        27 launch_time: i64,
        28 submit_time: i64,
    }
    struct ApplicationResourceUsageReport {
        1 num_used_containers: i32,
        2 num_reserved_containers: i32,
        3 used_resources: Resource,
        4 reserved_resources: Resource,
        5 needed_resources: Resource,
        6 memory_seconds: i64,
        7 vcore_seconds: i64,
        8 queue_usage_percentage: f32,
        9 cluster_usage_percentage: f32,
        10 preempted_memory_seconds: i64,
        11 preempted_vcore_seconds: i64,
        12 application_resource_usage_map: Vec<StringLongMap>,
        13 application_preempted_resource_usage_map: Vec<StringLongMap>,
    }
    struct AppTimeoutsMap {
        1 application_timeout_type: enum ApplicationTimeoutType,
        2 application_timeout: ApplicationTimeout,
    }
    struct ApplicationTimeout {
        1 application_timeout_type: enum ApplicationTimeoutType,
        2 expire_time: String,
        3 remaining_time: i64,
    }
    struct ApplicationAttemptReport {
        1 application_attempt_id: ApplicationAttemptId,
        2 host: String,
        3 rpc_port: i32,
        4 tracking_url: String,
        5 diagnostics: String = "N/A",
        6 yarn_application_attempt_state: enum YarnApplicationAttemptState,
        7 am_container_id: Option<ContainerId>,
        8 original_tracking_url: String,
        9 start_time: i64,
        10 finish_time: i64,
    }
    struct ContainerReport {
        1 container_id: ContainerId,
        2 resource: Resource,
        3 node_id: NodeId,
        4 priority: Priority,
        5 creation_time: i64,
        6 finish_time: i64,
        7 diagnostics_info: Option<String> = "N/A",
        8 log_url: String,
        9 container_exit_status: i32,
        10 container_state: enum ContainerState,
        11 node_http_address: String,
        12 execution_type: enum ExecutionType,
    }

    struct NodeReport {
        1 node_id: NodeId,
        2 http_address: String,
        3 rack_name: String,
        4 used: Resource,
        5 capability: Resource,
        6 num_containers: i32,
        7 node_state: enum NodeState,
        8 health_report: String,
        9 last_health_report_time: i64,
        10 node_labels: Vec<String>,
        11 containers_utilization: Option<ResourceUtilization>,
        12 node_utilization: Option<ResourceUtilization>,
        13 decommissioning_timeout: Option<u32>,
        14 node_update_type: Option<enum NodeUpdateType>,
    }
    struct YarnClusterMetrics {
        1 num_node_managers: i32,
        2 num_decommissioned_nms: i32,
        3 num_active_nms: i32,
        4 num_lost_nms: i32,
        5 num_unhealthy_nms: i32,
        6 num_rebooted_nms: i32,
        7 num_decommissioning_nms: i32,
        8 num_shutdown_nms: i32,
    }

    struct QueueInfo {
        1 queue_name: String,
        2 capacity: f32,
        3 maximum_capacity: f32,
        4 current_capacity: f32,
        5 state: enum QueueState,
        6 child_queues: Vec<QueueInfo>,
        7 applications: Vec<ApplicationReport>,
        8 accessible_node_labels: Vec<String>,
        9 default_node_label_expression: Option<String>,
        10 queue_statistics: QueueStatistics,
        11 preemption_disabled: Option<bool>,
        12 queue_configurations_map: Vec<QueueConfigurationsMap>,
        13 intra_queue_preemption_disabled: Option<bool>,
        14 weight: f32,
        15 queue_path: String,
        16 max_parallel_apps: i32,
        17 scheduler_type: String,
        18 min_resource_vcore: i32,
        19 min_resource_memory: i64,
        20 max_resource_vcore: i32,
        21 max_resource_memory: i64,
        22 reserved_resource_vcore: i32,
        23 reserved_resource_memory: i64,
        24 steady_fair_share_vcore: i32,
        25 steady_fair_share_memory: i64,
        27 max_running_app: i32,
    }
    struct QueueStatistics {
        1 num_apps_submitted: i64,
        2 num_apps_running: i64,
        3 num_apps_pending: i64,
        4 num_apps_completed: i64,
        5 num_apps_killed: i64,
        6 num_apps_failed: i64,
        7 num_active_users: i64,
        8 available_memory_mb: i64,
        9 allocated_memory_mb: i64,
        10 pending_memory_mb: i64,
        11 reserved_memory_mb: i64,
        12 available_vcores: i64,
        13 allocated_vcores: i64,
        14 pending_vcores: i64,
        15 reserved_vcores: i64,
        16 allocated_containers: i64,
        17 pending_containers: i64,
        18 reserved_containers: i64,
    }
    struct QueueConfigurationsMap { 1 partition_name: String, 2 queue_configurations: QueueConfigurations }
    struct QueueConfigurations {
        1 capacity: f32,
        2 absolute_capacity: f32,
        3 max_capacity: f32,
        4 absolute_max_capacity: f32,
        5 max_am_percentage: f32,
        6 effective_min_capacity: Option<Resource>,
        7 effective_max_capacity: Option<Resource>,
    }
    struct QueueUserAclInfo { 1 queue_name: String, 2 user_acls: Vec<enum QueueAcl> }
}
