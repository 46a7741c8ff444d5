//! Requests and replies of the failover protocol, and what the leader writes in ZooKeeper.

enumerations! {
    enum HaServiceState { Initializing = 0, Active = 1, Standby = 2, Observer = 3 }
    enum HaRequestSource { RequestByUser = 0, RequestByUserForced = 1, RequestByZkfc = 2 }
}

messages! {
    struct HaStateChangeRequestInfo { 1 req_source: enum HaRequestSource }
    struct TransitionToActiveRequest { 1 req_info: HaStateChangeRequestInfo }
    struct TransitionToStandbyRequest { 1 req_info: HaStateChangeRequestInfo }
    struct GetServiceStatusResponse {
        1 state: enum HaServiceState,
        2 ready_to_become_active: bool,
        3 not_ready_reason: Option<String>,
    }
    struct ActiveRmInfo { 1 cluster_id: String, 2 rm_id: String }
}
