//! Tokens, what they identify, and the keys that sign them.

use std::fmt;

use super::*;

enumerations! {
    enum ContainerType { ApplicationMaster = 1, Task = 2 }
}

messages! {
    #[prost(skip_debug)]
    struct Token { 1 identifier: Bytes, 2 password: Bytes, 3 kind: String, 4 service: String }
    #[prost(skip_debug)]
    struct MasterKey { 1 key_id: i32, 2 bytes: Bytes }
    struct NmToken { 1 node_id: NodeId, 2 token: Token }

    struct AmRmTokenIdentifier { 1 app_attempt_id: ApplicationAttemptId, 2 key_id: i32 = "-1" }
    struct NmTokenIdentifier {
        1 app_attempt_id: ApplicationAttemptId,
        2 node_id: NodeId,
        3 app_submitter: String,
        4 key_id: i32 = "-1",
    }
    struct ContainerTokenIdentifier {
        1 container_id: ContainerId,
        2 nm_host_addr: String,
        3 app_submitter: String,
        4 resource: Resource,
        5 expiry_time_stamp: i64,
        6 master_key_id: i32 = "-1",
        7 rm_identifier: i64,
        8 priority: Priority,
        9 creation_time: i64,
        10 log_aggregation_context: Option<LogAggregationContext>,
        11 node_label_expression: Option<String>,
        12 container_type: enum ContainerType,
        14 version: i32,
        15 allocation_request_id: i64 = "-1",
        // Heddle's own, far above Hadoop's numbers. A stock NodeManager carries it along unread.
        1000 submitter_is_proved: Option<bool>,
    }

    struct ClientToAmTokenIdentifier { 1 app_attempt_id: ApplicationAttemptId, 2 client_name: String }
    struct YarnDelegationTokenIdentifier {
        1 owner: String,
        2 renewer: String,
        3 real_user: String,
        4 issue_date: i64,
        5 max_date: i64,
        6 sequence_number: i32,
        7 master_key_id: i32,
    }

    struct GetDelegationTokenRequest { 1 renewer: String }
    struct GetDelegationTokenResponse { 1 token: Option<Token> }
    struct RenewDelegationTokenRequest { 1 token: Token }
    struct RenewDelegationTokenResponse { 1 new_expiry_time: u64 }
    struct CancelDelegationTokenRequest { 1 token: Token }

    struct Credentials { 1 tokens: Vec<CredentialsKv>, 2 secrets: Vec<CredentialsKv> }
    struct CredentialsKv { 1 alias: String, 2 token: Option<Token>, 3 secret: Option<Bytes> }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Token")
            .field("kind", &self.kind)
            .field("service", &self.service)
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for MasterKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MasterKey").field("key_id", &self.key_id).finish_non_exhaustive()
    }
}
