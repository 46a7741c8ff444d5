//! Submitting and changing applications.

use std::sync::Arc;

use heddle_actors::cluster::Signal;
use heddle_api::time::{iso8601, parse_iso8601};
use heddle_convert::{Wired, put_size, read_submission};
use heddle_policy::{AppId, AttemptId, ContainerId};
use heddle_service::{Service, User, Viewer};
use heddle_wire::{RemoteError, messages as pb};

use crate::errors::{OrThrow, RpcResult, not_served};

pub async fn new_app(
    service: &Arc<Service>,
    _: Viewer,
    _: pb::Empty,
) -> RpcResult<pb::GetNewApplicationResponse> {
    Ok(pb::GetNewApplicationResponse {
        application_id: service.cluster.new_app_id().to_wire(),
        maximum_capability: put_size(service.cluster.view().max_allocation, &service.types),
    })
}

pub async fn submit(
    service: &Arc<Service>,
    user: User,
    request: pb::SubmitApplicationRequest,
) -> RpcResult<pb::Empty> {
    let context = request.application_submission_context;
    if context.reservation_id.is_some() {
        return Err(not_served("advance reservations"));
    }
    let submission = read_submission(context, user.who().clone(), &service.types).or_throw()?;
    service.submit(&user, submission).await.or_throw().map(|_| pb::Empty {})
}

pub async fn kill(
    service: &Arc<Service>,
    user: User,
    request: pb::KillApplicationRequest,
) -> RpcResult<pb::KillApplicationResponse> {
    let id = AppId::from_wire(request.application_id);
    let app = service.kill(&user, id, request.diagnostics.as_deref()).await.or_throw()?;
    Ok(pb::KillApplicationResponse { is_kill_completed: app.state.is_final() })
}

pub async fn fail_attempt(
    service: &Arc<Service>,
    user: User,
    request: pb::FailApplicationAttemptRequest,
) -> RpcResult<pb::Empty> {
    let id = AttemptId::from_wire(request.application_attempt_id);
    service.fail_attempt(&user, id).await.or_throw().map(|()| pb::Empty {})
}

pub async fn move_app(
    service: &Arc<Service>,
    user: User,
    request: pb::MoveApplicationAcrossQueuesRequest,
) -> RpcResult<pb::Empty> {
    let id = AppId::from_wire(request.application_id);
    service.move_app(&user, id, &request.target_queue).await.or_throw().map(|_| pb::Empty {})
}

pub async fn set_priority(
    service: &Arc<Service>,
    user: User,
    request: pb::UpdateApplicationPriorityRequest,
) -> RpcResult<pb::UpdateApplicationPriorityResponse> {
    let (id, wanted) = (AppId::from_wire(request.application_id), request.application_priority.priority);
    let app = service.set_priority(&user, id, wanted).await.or_throw()?;
    Ok(pb::UpdateApplicationPriorityResponse {
        application_priority: pb::Priority { priority: app.priority },
    })
}

pub async fn set_lifetime(
    service: &Arc<Service>,
    user: User,
    request: pb::UpdateApplicationTimeoutsRequest,
) -> RpcResult<pb::UpdateApplicationTimeoutsResponse> {
    let missing = || {
        RemoteError::yarn("At least one ApplicationTimeoutType should be configured for updating timeouts.")
    };
    let mut wanted = request.application_timeouts.into_iter().next().ok_or_else(missing)?;
    let expires = parse_iso8601(&wanted.expire_time).map_err(|why| RemoteError::yarn(why.to_string()))?;
    let id = AppId::from_wire(request.application_id);
    let app = service.set_expiry(&user, id, expires).await.or_throw()?;
    // The `yarn` command compares the two texts to learn whether the queue cut the lifetime short.
    if let Some(granted) = app.expires.filter(|&granted| granted != expires) {
        wanted.expire_time = iso8601(granted);
    }
    Ok(pb::UpdateApplicationTimeoutsResponse { application_timeouts: vec![wanted] })
}

pub async fn signal(
    service: &Arc<Service>,
    user: User,
    request: pb::SignalContainerRequest,
) -> RpcResult<pb::Empty> {
    let (id, signal) = (ContainerId::from_wire(request.container_id), Signal::from_wire(request.command()));
    service.signal(&user, id, signal).await.or_throw().map(|()| pb::Empty {})
}
