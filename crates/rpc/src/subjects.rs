//! What the audit log says of each RPC write. It is never a launch context, which holds secrets.

use heddle_convert::Wired;
use heddle_policy::{AppId, AttemptId, ContainerId};
use heddle_service::Security;
use heddle_service::audit::{Entry, app_to_queue, delegation_token};
use heddle_wire::{Method, messages as pb};

use crate::errors::RpcResult;

/// Long lists are cut short in the log anyway.
const MAX_LISTED: usize = 100;

pub trait Subject {
    fn subject(&self) -> String;
}

/// Adds the call to an entry that says who made it.
pub fn entry_for<M: Method<Request: Subject>>(who: Entry, request: &M::Request) -> Entry {
    Entry { action: M::NAME.to_owned(), subject: request.subject(), ..who }
}

/// Does the `work`, and records how it ended.
pub async fn audited<M: Method<Request: Subject>>(
    security: &Security,
    who: Entry,
    request: M::Request,
    work: impl AsyncFnOnce(M::Request) -> RpcResult<M::Response>,
) -> RpcResult<M::Response> {
    let entry = entry_for::<M>(who, &request);
    let reply = work(request).await;
    security.audit.record(entry.decided(reply.as_ref().err().map(|error| error.message.clone())));
    reply
}

macro_rules! subjects {
    ($($request:ident: |$it:pat_param| $subject:expr;)*) => {
        $(impl Subject for pb::$request {
            fn subject(&self) -> String {
                let $it = self;
                $subject.to_string()
            }
        })*
    };
}

fn listed(items: impl Iterator<Item = String>) -> String {
    items.take(MAX_LISTED).collect::<Vec<_>>().join(", ")
}

fn node(id: &pb::NodeId) -> String {
    format!("{}:{}", id.host, id.port)
}

subjects! {
    Empty: |_| "";
    TransitionToActiveRequest: |_| "";
    TransitionToStandbyRequest: |_| "";
    RegisterApplicationMasterRequest: |it| it.host;
    FinishApplicationMasterRequest: |it| format!("{:?}", it.final_application_status());
    SubmitApplicationRequest: |pb::SubmitApplicationRequest { application_submission_context: it }|
        app_to_queue(AppId::from_wire(it.application_id), &it.queue);
    KillApplicationRequest: |it| AppId::from_wire(it.application_id);
    FailApplicationAttemptRequest: |it| AttemptId::from_wire(it.application_attempt_id);
    MoveApplicationAcrossQueuesRequest: |it| app_to_queue(AppId::from_wire(it.application_id), &it.target_queue);
    UpdateApplicationPriorityRequest: |it|
        format!("{} to {}", AppId::from_wire(it.application_id), it.application_priority.priority);
    UpdateApplicationTimeoutsRequest: |it| {
        let times = it.application_timeouts.iter().map(|timeout| timeout.expire_time.clone());
        format!("{} to {}", AppId::from_wire(it.application_id), listed(times))
    };
    SignalContainerRequest: |it| format!("{:?} of {}", it.command(), ContainerId::from_wire(it.container_id));
    GetDelegationTokenRequest: |it| format!("renewer {}", it.renewer);
    RenewDelegationTokenRequest: |it| delegation_token(&it.token);
    CancelDelegationTokenRequest: |it| delegation_token(&it.token);
    RefreshNodesRequest: |it| format!("{:?}", it.decommission_type());
    UpdateNodeResourceRequest: |it| listed(it.node_resource_map.iter().map(|entry| node(&entry.node_id)));
    AddToClusterNodeLabelsRequest: |it| match &it.node_labels[..] {
        [] => listed(it.deprecated_node_labels.iter().cloned()),
        labels => listed(labels.iter().map(|label| label.name.clone())),
    };
    RemoveFromClusterNodeLabelsRequest: |it| listed(it.node_labels.iter().cloned());
    ReplaceLabelsOnNodeRequest: |it|
        listed(it.node_to_labels.iter().map(|entry| format!("{}={}", node(&entry.node_id), entry.node_labels.join(","))));
    RegisterNodeManagerRequest: |it| node(&it.node_id);
    UnRegisterNodeManagerRequest: |it| node(&it.node_id);
}
