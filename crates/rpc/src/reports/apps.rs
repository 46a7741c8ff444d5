//! Reports of applications, their attempts and their containers.

use std::sync::Arc;

use heddle_actors::cluster::{AppRecord, AttemptRecord};
use heddle_api::time::iso8601;
use heddle_convert::{Wired, attempt_state, count, put_node, put_size, put_usage};
use heddle_policy::container::Container;
use heddle_policy::view::SchedulerView;
use heddle_policy::{Millis, Name};
use heddle_service::links::{container_log_url, tracking_url};
use heddle_service::listing::usage_percentages;
use heddle_service::{Service, Viewer};
use heddle_wire::messages as pb;

const UNAVAILABLE: &str = "N/A";

/// Makes reports for one caller from one snapshot.
pub struct AppReporter<'a> {
    service: &'a Service,
    pub viewer: Viewer,
    pub view: Arc<SchedulerView>,
    now: Millis,
}

impl<'a> AppReporter<'a> {
    pub fn new(service: &'a Service, viewer: Viewer) -> Self {
        Self { service, viewer, view: service.cluster.view(), now: service.cluster.wall() }
    }

    pub fn may_view(&self, app: &AppRecord) -> bool {
        self.viewer.may_view(app, &self.view)
    }

    /// Everyone sees the summary. The rest takes the right to view the application.
    pub fn report(&self, app: &AppRecord) -> pb::ApplicationReport {
        let summary = self.summary(app);
        if !self.may_view(app) {
            return summary;
        }
        let attempt = app.attempt();
        pb::ApplicationReport {
            host: or_unavailable(&attempt.host),
            rpc_port: attempt.rpc_port,
            tracking_url: tracking_url(&self.service.addresses, attempt),
            original_tracking_url: or_unavailable(&attempt.tracking_url),
            diagnostics: self.service.diagnostics(app, &self.view).into_owned(),
            app_resource_usage: self.usage(app),
            current_application_attempt_id: Some(attempt.id.to_wire()),
            progress: app.progress,
            log_aggregation_status: Some(self.service.log_aggregation_status(app).into()),
            am_rm_token: self.service.unmanaged_am_token(&self.viewer, app, &self.view),
            client_to_am_token: self.service.client_to_am_token(&self.viewer, app, &self.view),
            ..summary
        }
    }

    fn summary(&self, app: &AppRecord) -> pb::ApplicationReport {
        let details = &app.details;
        let label = |label: &Option<Name>, unset: &str| match label.as_deref() {
            None => unset.to_owned(),
            Some("") => "<DEFAULT_PARTITION>".to_owned(),
            Some(label) => label.to_owned(),
        };
        let unknown = pb::Resource::new(-1, -1);
        pb::ApplicationReport {
            application_id: app.id.to_wire(),
            user: app.user().to_string(),
            queue: app.queue.to_string(),
            name: details.name.to_string(),
            host: UNAVAILABLE.into(),
            rpc_port: -1,
            yarn_application_state: app.state.to_wire().into(),
            tracking_url: UNAVAILABLE.into(),
            diagnostics: UNAVAILABLE.into(),
            start_time: details.submitted as i64,
            finish_time: app.finished.unwrap_or(0) as i64,
            final_application_status: app.final_status.to_wire().into(),
            app_resource_usage: pb::ApplicationResourceUsageReport {
                num_used_containers: -1,
                num_reserved_containers: -1,
                used_resources: unknown.clone(),
                reserved_resources: unknown.clone(),
                needed_resources: unknown,
                ..Default::default()
            },
            original_tracking_url: UNAVAILABLE.into(),
            current_application_attempt_id: Some(pb::ApplicationAttemptId {
                application_id: app.id.to_wire(),
                attempt_id: -1,
            }),
            progress: 0.0,
            application_type: details.kind.to_string(),
            am_rm_token: None,
            client_to_am_token: None,
            application_tags: details.tags.iter().map(|tag| tag.to_string()).collect(),
            log_aggregation_status: None,
            unmanaged_application: details.unmanaged,
            priority: pb::Priority { priority: app.priority },
            app_node_label_expression: Some(label(&details.label, "<Not set>")),
            am_node_label_expression: (!details.unmanaged)
                .then(|| label(&details.am_label, "<DEFAULT_PARTITION>")),
            app_timeouts: vec![self.lifetime(app)],
            launch_time: app.launched.unwrap_or(0) as i64,
            submit_time: details.submitted as i64,
        }
    }

    fn lifetime(&self, app: &AppRecord) -> pb::AppTimeoutsMap {
        let application_timeout_type = pb::ApplicationTimeoutType::Lifetime.into();
        let seconds_left =
            |end: Millis| if app.state.is_final() { 0 } else { end.saturating_sub(self.now) / 1000 };
        let application_timeout = pb::ApplicationTimeout {
            application_timeout_type,
            expire_time: app.expires.map_or_else(|| "UNLIMITED".into(), iso8601),
            remaining_time: app.expires.map_or(-1, |end| seconds_left(end) as i64),
        };
        pb::AppTimeoutsMap { application_timeout_type, application_timeout }
    }

    fn usage(&self, app: &AppRecord) -> pb::ApplicationResourceUsageReport {
        let types = &self.service.types;
        let usage = self.view.app(app.id).map(|(_, live)| live.usage.sum()).unwrap_or_default();
        let (seconds, lost) =
            (app.resource_seconds(self.service.cluster.now()), app.preempted.resource_seconds);
        let (queue_usage_percentage, cluster_usage_percentage) = usage_percentages(&self.view, app.id);
        pb::ApplicationResourceUsageReport {
            num_used_containers: count(usage.allocated.containers),
            num_reserved_containers: count(usage.reserved.containers),
            used_resources: put_size(usage.allocated.amount, types),
            reserved_resources: put_size(usage.reserved.amount, types),
            needed_resources: put_size(usage.held(), types),
            memory_seconds: seconds.mb(),
            vcore_seconds: seconds.vcores(),
            queue_usage_percentage,
            cluster_usage_percentage,
            preempted_memory_seconds: lost.mb(),
            preempted_vcore_seconds: lost.vcores(),
            application_resource_usage_map: put_usage(seconds, types),
            application_preempted_resource_usage_map: put_usage(lost, types),
        }
    }
}

fn or_unavailable(text: &Option<Name>) -> String {
    text.as_deref().unwrap_or(UNAVAILABLE).to_owned()
}

pub fn attempt(service: &Service, attempt: &AttemptRecord) -> pb::ApplicationAttemptReport {
    pb::ApplicationAttemptReport {
        application_attempt_id: attempt.id.to_wire(),
        host: or_unavailable(&attempt.host),
        rpc_port: attempt.rpc_port,
        tracking_url: tracking_url(&service.addresses, attempt),
        diagnostics: attempt.diagnostics.to_string(),
        yarn_application_attempt_state: attempt_state(attempt.state).into(),
        am_container_id: attempt.am_container.as_ref().map(|container| container.id.to_wire()),
        original_tracking_url: or_unavailable(&attempt.tracking_url),
        start_time: attempt.started as i64,
        finish_time: attempt.finished.unwrap_or(0) as i64,
    }
}

pub fn container(service: &Service, container: &Container, user: &str) -> pb::ContainerReport {
    let node = &container.node;
    pb::ContainerReport {
        container_id: container.id.to_wire(),
        resource: put_size(container.size, &service.types),
        node_id: put_node(&node.id),
        priority: pb::Priority { priority: container.key.priority },
        creation_time: service.cluster.clock().to_wall(container.granted_at) as i64,
        finish_time: 0,
        diagnostics_info: None,
        log_url: container_log_url(container, user),
        container_exit_status: 0,
        container_state: pb::ContainerState::Running.into(),
        node_http_address: format!(
            "{}://{}:{}",
            heddle_api::logs::node_scheme(),
            node.id.host,
            node.http_port
        ),
        execution_type: pb::ExecutionType::Guaranteed.into(),
    }
}
