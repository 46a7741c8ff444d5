//! What a client submits, and what a node needs to start a container.

use super::*;

enumerations! {
    enum LocalResourceType { Archive = 1, File = 2, Pattern = 3 }
    enum LocalResourceVisibility { Public = 1, Private = 2, Application = 3 }
    enum ApplicationAccessType { ViewApp = 1, ModifyApp = 2 }
    enum ContainerRetryPolicy { NeverRetry = 0, RetryOnAllErrors = 1, RetryOnSpecificErrorCodes = 2 }
    enum ApplicationTimeoutType { Lifetime = 1 }
}

messages! {
    struct ApplicationSubmissionContext {
        1 application_id: ApplicationId,
        2 application_name: String = "N/A",
        3 queue: String = "default",
        4 priority: Option<Priority>,
        5 am_container_spec: ContainerLaunchContext,
        6 cancel_tokens_when_complete: bool = "true",
        7 unmanaged_am: bool,
        8 max_app_attempts: i32,
        9 resource: Option<Resource>,
        10 application_type: String = "YARN",
        11 keep_containers_across_application_attempts: bool,
        12 application_tags: Vec<String>,
        13 attempt_failures_validity_interval: i64 = "-1",
        14 log_aggregation_context: Option<LogAggregationContext>,
        15 reservation_id: Option<ReservationId>,
        16 node_label_expression: Option<String>,
        17 am_container_resource_request: Vec<ResourceRequest>,
        18 application_timeouts: Vec<ApplicationTimeoutMap>,
    }
    struct ApplicationTimeoutMap { 1 application_timeout_type: enum ApplicationTimeoutType, 2 timeout: i64 }
    struct LogAggregationContext {
        1 include_pattern: Option<String> = ".*",
        2 exclude_pattern: Option<String>,
        3 rolled_logs_include_pattern: Option<String>,
        4 rolled_logs_exclude_pattern: Option<String> = ".*",
        5 log_aggregation_policy_class_name: Option<String>,
        6 log_aggregation_policy_parameters: Option<String>,
    }

    struct ContainerLaunchContext {
        1 local_resources: Vec<StringLocalResourceMap>,
        2 tokens: Option<Bytes>,
        3 service_data: Vec<StringBytesMap>,
        4 environment: Vec<StringStringMap>,
        5 command: Vec<String>,
        6 application_acls: Vec<ApplicationAclMap>,
        7 container_retry_context: Option<ContainerRetryContext>,
        8 tokens_conf: Option<Bytes>,
    }
    struct StringLocalResourceMap { 1 key: String, 2 value: LocalResource }
    struct LocalResource {
        1 resource: Option<Url>,
        2 size: i64,
        3 timestamp: i64,
        4 r#type: Option<enum LocalResourceType>,
        5 visibility: Option<enum LocalResourceVisibility>,
        6 pattern: Option<String>,
        7 should_be_uploaded_to_shared_cache: Option<bool>,
    }
    struct Url {
        1 scheme: Option<String>,
        2 host: Option<String>,
        3 port: Option<i32>,
        4 file: Option<String>,
        5 user_info: Option<String>,
    }
    struct ApplicationAclMap { 1 access_type: enum ApplicationAccessType, 2 acl: String = " " }
    struct ContainerRetryContext {
        1 retry_policy: enum ContainerRetryPolicy,
        2 error_codes: Vec<i32>,
        3 max_retries: i32,
        4 retry_interval: i32,
        5 failures_validity_interval: i64 = "-1",
    }
}
