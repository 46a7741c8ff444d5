//! Requests and replies of the ApplicationMaster protocol.

use super::*;

enumerations! {
    enum SchedulerResourceTypes { Memory = 0, Cpu = 1 }
    enum ContainerUpdateType {
        IncreaseResource = 0, DecreaseResource = 1, PromoteExecutionType = 2, DemoteExecutionType = 3,
    }
}

messages! {
    struct RegisterApplicationMasterRequest {
        1 host: String,
        2 rpc_port: i32,
        3 tracking_url: String,
        4 placement_constraints: Vec<Empty>,
    }
    struct RegisterApplicationMasterResponse {
        1 maximum_capability: Resource,
        2 client_to_am_token_master_key: Option<Bytes>,
        3 application_acls: Vec<ApplicationAclMap>,
        4 containers_from_previous_attempts: Vec<Container>,
        5 queue: String,
        6 nm_tokens_from_previous_attempts: Vec<NmToken>,
        7 scheduler_resource_types: Vec<enum SchedulerResourceTypes>,
        9 resource_types: Vec<ResourceTypeInfo>,
    }
    struct FinishApplicationMasterRequest {
        1 diagnostics: String,
        2 tracking_url: String,
        3 final_application_status: enum FinalApplicationStatus,
    }
    struct FinishApplicationMasterResponse { 1 is_unregistered: bool }

    struct AllocateRequest {
        1 ask: Vec<ResourceRequest>,
        2 release: Vec<ContainerId>,
        3 blacklist_request: Option<ResourceBlacklistRequest>,
        4 response_id: i32,
        5 progress: f32,
        7 update_requests: Vec<UpdateContainerRequest>,
        10 scheduling_requests: Vec<Empty>,
        11 tracking_url: Option<String>,
    }
    struct ResourceBlacklistRequest { 1 blacklist_additions: Vec<String>, 2 blacklist_removals: Vec<String> }
    struct UpdateContainerRequest {
        1 container_version: i32,
        2 container_id: ContainerId,
        3 update_type: enum ContainerUpdateType,
        4 capability: Option<Resource>,
        5 execution_type: Option<enum ExecutionType>,
    }
    struct AllocateResponse {
        2 response_id: i32,
        3 allocated_containers: Vec<Container>,
        4 completed_container_statuses: Vec<ContainerStatus>,
        5 limit: Resource,
        6 updated_nodes: Vec<NodeReport>,
        7 num_cluster_nodes: i32,
        8 preempt: Option<PreemptionMessage>,
        9 nm_tokens: Vec<NmToken>,
        12 am_rm_token: Option<Token>,
        13 application_priority: Option<Priority>,
        15 update_errors: Vec<UpdateContainerError>,
        16 updated_containers: Vec<UpdatedContainer>,
        17 containers_from_previous_attempts: Vec<Container>,
    }
    struct UpdatedContainer { 1 update_type: enum ContainerUpdateType, 2 container: Container }
    struct UpdateContainerError {
        1 reason: String,
        2 update_request: UpdateContainerRequest,
        3 current_container_version: i32,
    }
    struct PreemptionMessage {
        1 strict_contract: Option<StrictPreemptionContract>,
        2 contract: Option<PreemptionContract>,
    }
    struct StrictPreemptionContract { 1 container: Vec<PreemptionContainer> }
    struct PreemptionContract { 1 resource: Vec<PreemptionResourceRequest>, 2 container: Vec<PreemptionContainer> }
    struct PreemptionContainer { 1 id: ContainerId }
    struct PreemptionResourceRequest { 1 resource: ResourceRequest }
}
