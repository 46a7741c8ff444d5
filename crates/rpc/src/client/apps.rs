//! Reports of applications, their attempts and their containers.

use std::ops::RangeInclusive;
use std::sync::Arc;

use heddle_actors::cluster::{AppRecord, AppState, CallError};
use heddle_convert::Wired;
use heddle_policy::{AppId, AttemptId, ContainerId, Millis};
use heddle_service::listing::AppFilter;
use heddle_service::{Service, User, Viewer};
use heddle_wire::messages as pb;

use crate::errors::{OrThrow, RpcResult};
use crate::reports::{self, AppReporter};

pub async fn app(
    service: &Arc<Service>,
    viewer: Viewer,
    request: pb::GetApplicationReportRequest,
) -> RpcResult<pb::GetApplicationReportResponse> {
    let id = AppId::from_wire(request.application_id);
    let app = service.find_app(id).await.or_throw()?;
    Ok(pb::GetApplicationReportResponse {
        application_report: AppReporter::new(service, viewer).report(&app),
    })
}

pub async fn apps(
    service: &Arc<Service>,
    viewer: Viewer,
    request: pb::GetApplicationsRequest,
) -> RpcResult<pb::GetApplicationsResponse> {
    let (reporter, scope) = (AppReporter::new(service, viewer), request.scope());
    let in_scope = |app: &AppRecord| match scope {
        pb::ApplicationsRequestScope::All => true,
        pb::ApplicationsRequestScope::Viewable => reporter.may_view(app),
        pb::ApplicationsRequestScope::Own => *app.user() == reporter.viewer.who().user,
    };
    let limit = request.limit.map_or(usize::MAX, |limit| limit.try_into().unwrap_or(0));
    let filter = AppFilter {
        states: request.application_states().map(AppState::from_wire).collect(),
        kinds: request.application_types,
        users: request.users,
        queues: request.queues,
        tags: request.application_tags,
        name: request.name,
        started: Some(period(request.start_begin, request.start_end)),
        finished: Some(period(request.finish_begin, request.finish_end)),
    };
    let (filter, apps) = (filter.resolved(&reporter.view), service.cluster.apps());
    let chosen = apps.iter().filter(|app| filter.matches(app) && in_scope(app)).take(limit);
    Ok(pb::GetApplicationsResponse { applications: chosen.map(|app| reporter.report(app)).collect() })
}

pub async fn attempt(
    service: &Arc<Service>,
    user: User,
    request: pb::GetApplicationAttemptReportRequest,
) -> RpcResult<pb::GetApplicationAttemptReportResponse> {
    let id = AttemptId::from_wire(request.application_attempt_id);
    let app = service.viewable_app(&user, id.app).await.or_throw()?;
    let attempt = app.find_attempt(id).ok_or_else(|| CallError::unknown_attempt(id)).or_throw()?;
    Ok(pb::GetApplicationAttemptReportResponse {
        application_attempt_report: reports::attempt(service, attempt),
    })
}

pub async fn attempts(
    service: &Arc<Service>,
    user: User,
    request: pb::GetApplicationAttemptsRequest,
) -> RpcResult<pb::GetApplicationAttemptsResponse> {
    let app = service.viewable_app(&user, AppId::from_wire(request.application_id)).await.or_throw()?;
    let attempts = app.attempts.iter().map(|attempt| reports::attempt(service, attempt));
    Ok(pb::GetApplicationAttemptsResponse { application_attempts: attempts.collect() })
}

pub async fn container(
    service: &Arc<Service>,
    user: User,
    request: pb::GetContainerReportRequest,
) -> RpcResult<pb::GetContainerReportResponse> {
    let id = ContainerId::from_wire(request.container_id);
    let app = service.viewable_app(&user, id.app()).await.or_throw()?;
    let container = service.container(&app, id).await.or_throw()?;
    Ok(pb::GetContainerReportResponse {
        container_report: reports::container(service, &container, app.user()),
    })
}

pub async fn containers(
    service: &Arc<Service>,
    user: User,
    request: pb::GetContainersRequest,
) -> RpcResult<pb::GetContainersResponse> {
    let id = AttemptId::from_wire(request.application_attempt_id);
    let app = service.viewable_app(&user, id.app).await.or_throw()?;
    let live = service.containers_of_attempt(&app, id).await.or_throw()?;
    let containers = live.iter().map(|container| reports::container(service, container, app.user()));
    Ok(pb::GetContainersResponse { containers: containers.collect() })
}

fn period(begin: Option<i64>, end: Option<i64>) -> RangeInclusive<Millis> {
    begin.unwrap_or(0).max(0) as Millis..=end.unwrap_or(i64::MAX).max(0) as Millis
}
