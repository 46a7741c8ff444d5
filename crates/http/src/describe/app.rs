//! An application, its attempts and its containers.

use heddle_actors::cluster::{AppRecord, AttemptRecord};
use heddle_api::model::{Amount, App, AppWait, Attempt, Container, Usage};
use heddle_policy::container::Locality;
use heddle_policy::view::SchedulerView;
use heddle_service::links::{container_log_url, tracking_url};
use heddle_service::{Service, Viewer};

use super::text_of;
use crate::figures::age;
use crate::links;

pub fn app(service: &Service, view: &SchedulerView, app: &AppRecord, reader: &Viewer) -> App {
    let (types, now, details) = (&view.config.types, service.cluster.now(), &app.details);
    let wall = service.cluster.wall();
    let live = view.app(app.id).map(|(_, live)| live).filter(|_| !app.state.is_final());
    let may_view = reader.may_view(app, view);
    let waiting = live.and_then(|live| {
        let first = live.waits.first()?;
        Some(AppWait {
            reason: first.blocked.reason.code().into(),
            headline: first.headline().into(),
            millis: age(live.waiting_since, now),
            can_ever_run: live.waits.iter().all(|wait| wait.can_ever_run),
        })
    });
    let attempts = app.attempts.iter().filter(|_| may_view);
    App {
        id: app.id.to_string(),
        name: details.name.to_string(),
        kind: details.kind.to_string(),
        user: app.user().to_string(),
        queue: app.queue.to_string(),
        tags: details.tags.iter().map(|tag| tag.to_string()).collect(),
        priority: app.priority,
        state: app.state.to_string(),
        final_status: app.final_status.to_string(),
        progress: app.progress,
        submitted_at: details.submitted,
        launched_at: app.launched,
        finished_at: app.finished,
        expires_at: app.expires,
        remaining_millis: app
            .expires
            .map(|at| if app.state.is_final() { 0 } else { at.saturating_sub(wall) }),
        elapsed_millis: app.elapsed(wall),
        usage: Usage::of(live.map(|live| live.usage.sum()).unwrap_or_default(), types),
        waiting,
        diagnostics: if may_view { service.diagnostics(app, view).into_owned() } else { String::new() },
        tracking_url: links::tracking_url(&service.addresses, app).filter(|_| may_view),
        original_tracking_url: text_of(app.tracking_url().filter(|_| may_view)),
        unmanaged: details.unmanaged,
        label: text_of(details.label.as_ref()),
        am_label: text_of(details.am_label.as_ref()),
        resource_seconds: Amount::of(app.resource_seconds(now), types),
        preempted_containers: app.preempted.am_containers + app.preempted.other_containers,
        preempted_resource_seconds: Amount::of(app.preempted.resource_seconds, types),
        attempts: attempts.map(|record| attempt(service, view, app, record)).collect(),
    }
}

fn attempt(service: &Service, view: &SchedulerView, app: &AppRecord, attempt: &AttemptRecord) -> Attempt {
    Attempt {
        id: attempt.id.to_string(),
        state: attempt.state.to_string(),
        started_at: attempt.started,
        finished_at: attempt.finished,
        am_container: attempt.am_container.as_ref().map(|am| container(service, view, app, am)),
        host: text_of(attempt.host.as_ref()),
        rpc_port: attempt.rpc_port,
        tracking_url: tracking_url(&service.addresses, attempt),
        exit_status: attempt.exit_status,
        diagnostics: attempt.diagnostics.to_string(),
    }
}

pub fn container(
    service: &Service,
    view: &SchedulerView,
    app: &AppRecord,
    container: &heddle_policy::container::Container,
) -> Container {
    let locality = match container.locality {
        Locality::Node => "node",
        Locality::Rack => "rack",
        Locality::Any => "any",
    };
    Container {
        id: container.id.to_string(),
        node: container.node.id.to_string(),
        node_http_address: links::node_web_address(container),
        size: Amount::of(container.size, &view.config.types),
        priority: container.key.priority,
        locality: locality.into(),
        is_am: container.is_am,
        granted_at: service.cluster.clock().to_wall(container.granted_at),
        log_url: container_log_url(container, app.user()),
    }
}
