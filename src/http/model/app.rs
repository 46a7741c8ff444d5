//! An application, its attempts and its containers.

use heddle_actors::cluster::{AppRecord, AttemptRecord};
use heddle_policy::container::{self, Locality};
use heddle_policy::view::SchedulerView;

use super::{Amount, Usage, text};
use crate::http::figures::age;
use crate::http::links;
use crate::listing::{container_log_url, tracking_url};
use crate::security::viewer::Viewer;
use crate::service::Service;

records! {
    /// A caller who may not view the application gets no diagnostics, links or attempts.
    pub struct App {
        pub id: String,
        pub name: String,
        #[serde(rename = "type")]
        pub kind: String,
        pub user: String,
        /// The full path.
        pub queue: String,
        pub tags: Vec<String>,
        pub priority: i32,
        /// `ACCEPTED`, `RUNNING`, `FINISHED`, `FAILED` or `KILLED`.
        pub state: String,
        /// `UNDEFINED` until it has ended.
        pub final_status: String,
        /// From 0 to 1.
        pub progress: f32,
        pub submitted_at: u64,
        pub launched_at: Option<u64>,
        pub finished_at: Option<u64>,
        pub expires_at: Option<u64>,
        /// What is left of its lifetime.
        pub remaining_millis: Option<u64>,
        pub elapsed_millis: u64,
        pub usage: Usage,
        /// Null unless it waits for something.
        pub waiting: Option<AppWait>,
        pub diagnostics: String,
        pub tracking_url: Option<String>,
        /// As the AM registered it.
        pub original_tracking_url: Option<String>,
        pub unmanaged: bool,
        pub label: Option<String>,
        pub am_label: Option<String>,
        pub resource_seconds: Amount,
        pub preempted_containers: u32,
        pub preempted_resource_seconds: Amount,
        /// Oldest first.
        pub attempts: Vec<Attempt>,
    }

    /// The first of an application's waits. Its explanation has them all.
    pub struct AppWait {
        pub reason: String,
        pub headline: String,
        pub millis: u64,
        /// False if any of its requests can never be met.
        pub can_ever_run: bool,
    }

    pub struct Attempt {
        pub id: String,
        pub state: String,
        pub started_at: u64,
        pub finished_at: Option<u64>,
        pub am_container: Option<Container>,
        pub host: Option<String>,
        /// -1 for none.
        pub rpc_port: i32,
        pub tracking_url: String,
        pub exit_status: Option<i32>,
        pub diagnostics: String,
    }

    pub struct Container {
        pub id: String,
        pub node: String,
        pub node_http_address: String,
        pub size: Amount,
        pub priority: i32,
        /// `node`, `rack` or `any`.
        pub locality: String,
        pub is_am: bool,
        pub granted_at: u64,
        pub log_url: String,
    }

    pub struct AppPage {
        pub apps: Vec<App>,
        /// How many match the filter, on all pages.
        pub total: usize,
        /// The `after` of the next page, if there is one and the order is by id.
        pub next: Option<String>,
    }
}

impl App {
    pub fn of(service: &Service, view: &SchedulerView, app: &AppRecord, reader: &Viewer) -> Self {
        let (types, now, details) = (&view.config.types, service.cluster.now(), &app.details);
        let wall = service.cluster.wall();
        let live = view.app(app.id).map(|(_, live)| live).filter(|_| !app.state.is_final());
        let may_view = reader.may_view(app, view);
        let waiting = live.and_then(|live| {
            let reason = live.waits.first()?.blocked.reason;
            Some(AppWait {
                reason: reason.code().into(),
                headline: reason.headline().into(),
                millis: age(live.waiting_since, now),
                can_ever_run: live.waits.iter().all(|wait| wait.can_ever_run),
            })
        });
        let attempts = app.attempts.iter().filter(|_| may_view);
        Self {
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
            diagnostics: if may_view { app.diagnostics(view).into_owned() } else { String::new() },
            tracking_url: links::tracking_url(&service.addresses.web, app).filter(|_| may_view),
            original_tracking_url: text(app.tracking_url().filter(|_| may_view)),
            unmanaged: details.unmanaged,
            label: text(details.label.as_ref()),
            am_label: text(details.am_label.as_ref()),
            resource_seconds: Amount::of(app.resource_seconds(now), types),
            preempted_containers: app.preempted.am_containers + app.preempted.other_containers,
            preempted_resource_seconds: Amount::of(app.preempted.resource_seconds, types),
            attempts: attempts.map(|attempt| Attempt::of(service, view, app, attempt)).collect(),
        }
    }
}

impl Attempt {
    fn of(service: &Service, view: &SchedulerView, app: &AppRecord, attempt: &AttemptRecord) -> Self {
        Self {
            id: attempt.id.to_string(),
            state: attempt.state.to_string(),
            started_at: attempt.started,
            finished_at: attempt.finished,
            am_container: attempt
                .am_container
                .as_ref()
                .map(|container| Container::of(service, view, app, container)),
            host: text(attempt.host.as_ref()),
            rpc_port: attempt.rpc_port,
            tracking_url: tracking_url(&service.addresses.web, attempt),
            exit_status: attempt.exit_status,
            diagnostics: attempt.diagnostics.to_string(),
        }
    }
}

impl Container {
    pub fn of(
        service: &Service,
        view: &SchedulerView,
        app: &AppRecord,
        container: &container::Container,
    ) -> Self {
        let locality = match container.locality {
            Locality::Node => "node",
            Locality::Rack => "rack",
            Locality::Any => "any",
        };
        Self {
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
}
