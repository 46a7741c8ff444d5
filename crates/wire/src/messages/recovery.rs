//! What a ResourceManager keeps in its state store.

use super::*;

enumerations! {
    enum RmAppState {
        New = 1, NewSaving = 2, Submitted = 3, Accepted = 4, Running = 5, FinalSaving = 6, Finishing = 7,
        Finished = 8, Failed = 9, Killed = 10,
    }
    enum RmAppAttemptState {
        New = 1, Submitted = 2, Scheduled = 3, Allocated = 4, Launched = 5, Failed = 6, Running = 7, Finishing = 8,
        Finished = 9, Killed = 10, AllocatedSaving = 11, LaunchedUnmanagedSaving = 12, Recovered = 13,
        FinalSaving = 14,
    }
}

messages! {
    struct Version { 1 major_version: i32, 2 minor_version: i32 }
    struct Epoch { 1 epoch: i64 }

    struct ApplicationStateData {
        1 submit_time: i64,
        2 application_submission_context: ApplicationSubmissionContext,
        3 user: String,
        4 start_time: i64,
        // Java takes any state for a final one.
        5 application_state: Option<enum RmAppState>,
        6 diagnostics: Option<String> = "N/A",
        7 finish_time: i64,
        9 application_timeouts: Vec<ApplicationTimeoutMap>,
        10 launch_time: i64,
    }

    struct ApplicationAttemptStateData {
        1 attempt_id: ApplicationAttemptId,
        2 master_container: Option<Container>,
        3 app_attempt_tokens: Option<Bytes>,
        4 app_attempt_state: Option<enum RmAppAttemptState>,
        5 final_tracking_url: Option<String>,
        6 diagnostics: Option<String> = "N/A",
        7 start_time: i64,
        8 final_application_status: Option<enum FinalApplicationStatus>,
        9 am_container_exit_status: i32 = "-1000",
        10 memory_seconds: i64,
        11 vcore_seconds: i64,
        12 finish_time: i64,
        13 preempted_memory_seconds: i64,
        14 preempted_vcore_seconds: i64,
        15 application_resource_usage_map: Vec<StringLongMap>,
        16 preempted_resource_usage_map: Vec<StringLongMap>,
    }

    struct AmRmTokenSecretManagerState { 1 current_master_key: MasterKey, 2 next_master_key: Option<MasterKey> }
    struct RmDelegationTokenIdentifierData { 1 token_identifier: YarnDelegationTokenIdentifier, 2 renew_date: i64 }
}
