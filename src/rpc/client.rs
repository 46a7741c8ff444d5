//! The client protocol: submitting, changing and listing.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::sync::Arc;

use heddle_actors::cluster::{Access, AppRecord, AppState, CallError, Cluster, NodeState, Signal};
use heddle_policy::config::SchedulerKind;
use heddle_policy::{AppId, AttemptId, ContainerId, Millis, Name, NodeId};
use heddle_wire::protocols::client::*;
use heddle_wire::server::{Answer, Call, Caller, Gate, Service};
use heddle_wire::{RemoteError, messages as pb};

use super::convert::{Wired, put_node, put_size, resource_types};
use super::errors::{OrThrow, unserved_method};
use super::reports::{self, AppReporter, QueueReporter};
use super::user::{Desk, Visit, route};
use super::{Edge, RpcResult, submission};
use crate::listing::{AppFilter, iso8601, parse_iso8601};

pub struct Clients(Visit);

impl Clients {
    pub(super) fn new(edge: Arc<Edge>) -> Self {
        Self(Visit::new(edge))
    }
}

impl Gate for Clients {
    fn admit(&mut self, caller: Caller, from: IpAddr) -> RpcResult<()> {
        self.0.admit(caller, from)
    }
}

impl Service for Clients {
    const PROTOCOL: &'static str = PROTOCOL;

    fn call(&mut self, call: Call<'_>) -> Answer {
        route!(self.0, call, {
            read GetNewApplication => Desk::new_app,
            write SubmitApplication => Desk::submit,
            write ForceKillApplication => Desk::kill,
            write FailApplicationAttempt => Desk::fail_attempt,
            write MoveApplicationAcrossQueues => Desk::move_app,
            write UpdateApplicationPriority => Desk::set_priority,
            write UpdateApplicationTimeouts => Desk::set_lifetime,
            write SignalToContainer => Desk::signal,
            read GetApplicationReport => Desk::app,
            read GetApplications => Desk::apps,
            read GetApplicationAttemptReport => Desk::attempt,
            read GetApplicationAttempts => Desk::attempts,
            read GetContainerReport => Desk::container,
            read GetContainers => Desk::containers,
            read GetClusterMetrics => Desk::metrics,
            read GetClusterNodes => Desk::nodes,
            read GetQueueInfo => Desk::queue,
            read GetQueueUserAcls => Desk::queue_rights,
            read GetClusterNodeLabels => Desk::labels,
            read GetNodeToLabels => Desk::labels_by_node,
            read GetLabelsToNodes => Desk::nodes_by_label,
            read GetResourceTypeInfo => Desk::resource_types,
            read GetClusterNodeAttributes => Desk::no_attributes,
            read GetAttributesToNodes => Desk::no_attributes,
            read GetNodesToAttributes => Desk::no_attributes,
        }, unserved_method(call))
    }
}

/// Changes to applications.
impl Desk {
    async fn new_app(&self, _: pb::Empty) -> RpcResult<pb::GetNewApplicationResponse> {
        Ok(pb::GetNewApplicationResponse {
            application_id: self.cluster().new_app_id().to_wire(),
            maximum_capability: put_size(self.cluster().view().max_allocation, &self.edge.types),
        })
    }

    async fn submit(&self, request: pb::SubmitApplicationRequest) -> RpcResult<pb::Empty> {
        let submission =
            submission::read(request.application_submission_context, self.who.clone(), &self.edge.types)?;
        self.edge
            .service
            .security
            .privacy
            .submit(self.cluster(), submission, &self.sender)
            .await
            .or_throw()
            .map(|_| pb::Empty {})
    }

    async fn kill(&self, request: pb::KillApplicationRequest) -> RpcResult<pb::KillApplicationResponse> {
        let id = AppId::from_wire(request.application_id);
        let app = self.cluster().kill(id, &self.who, request.diagnostics.as_deref()).await.or_throw()?;
        Ok(pb::KillApplicationResponse { is_kill_completed: app.state.is_final() })
    }

    async fn fail_attempt(&self, request: pb::FailApplicationAttemptRequest) -> RpcResult<pb::Empty> {
        let id = AttemptId::from_wire(request.application_attempt_id);
        self.cluster().fail_attempt(id, &self.who).await.or_throw().map(|_| pb::Empty {})
    }

    async fn move_app(&self, request: pb::MoveApplicationAcrossQueuesRequest) -> RpcResult<pb::Empty> {
        let id = AppId::from_wire(request.application_id);
        self.cluster().move_app(id, &self.who, &request.target_queue).await.or_throw().map(|_| pb::Empty {})
    }

    async fn set_priority(
        &self,
        request: pb::UpdateApplicationPriorityRequest,
    ) -> RpcResult<pb::UpdateApplicationPriorityResponse> {
        let (id, wish) = (AppId::from_wire(request.application_id), request.application_priority.priority);
        let app = self.cluster().set_priority(id, &self.who, wish).await.or_throw()?;
        Ok(pb::UpdateApplicationPriorityResponse {
            application_priority: pb::Priority { priority: app.priority },
        })
    }

    async fn set_lifetime(
        &self,
        request: pb::UpdateApplicationTimeoutsRequest,
    ) -> RpcResult<pb::UpdateApplicationTimeoutsResponse> {
        let missing = || {
            RemoteError::yarn(
                "At least one ApplicationTimeoutType should be configured for updating timeouts.",
            )
        };
        let mut wish = request.application_timeouts.into_iter().next().ok_or_else(missing)?;
        let expires = parse_iso8601(&wish.expire_time).map_err(RemoteError::yarn)?;
        let id = AppId::from_wire(request.application_id);
        let app = self.cluster().set_expiry(id, &self.who, expires).await.or_throw()?;
        // The `yarn` command compares the two texts to learn whether the queue cut the lifetime short.
        if let Some(granted) = app.expires.filter(|&granted| granted != expires) {
            wish.expire_time = iso8601(granted);
        }
        Ok(pb::UpdateApplicationTimeoutsResponse { application_timeouts: vec![wish] })
    }

    async fn signal(&self, request: pb::SignalContainerRequest) -> RpcResult<pb::Empty> {
        let (id, signal) =
            (ContainerId::from_wire(request.container_id), Signal::from_wire(request.command()));
        self.cluster().signal(id, &self.who, signal).await.or_throw().map(|()| pb::Empty {})
    }
}

/// Reports of applications.
impl Desk {
    async fn app(
        &self,
        request: pb::GetApplicationReportRequest,
    ) -> RpcResult<pb::GetApplicationReportResponse> {
        let id = AppId::from_wire(request.application_id);
        let app = self.cluster().app(id).ok_or_else(|| CallError::unknown_app(id)).or_throw()?;
        Ok(pb::GetApplicationReportResponse { application_report: AppReporter::new(self).report(&app) })
    }

    async fn apps(&self, request: pb::GetApplicationsRequest) -> RpcResult<pb::GetApplicationsResponse> {
        let (reporter, scope) = (AppReporter::new(self), request.scope());
        let in_scope = |app: &AppRecord| match scope {
            pb::ApplicationsRequestScope::All => true,
            pb::ApplicationsRequestScope::Viewable => reporter.may_view(app),
            pb::ApplicationsRequestScope::Own => *app.user() == self.who.user,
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
        let (filter, apps) = (filter.resolved(&reporter.view), self.cluster().apps());
        let chosen = apps.iter().filter(|app| filter.matches(app) && in_scope(app)).take(limit);
        Ok(pb::GetApplicationsResponse { applications: chosen.map(|app| reporter.report(app)).collect() })
    }

    async fn attempt(
        &self,
        request: pb::GetApplicationAttemptReportRequest,
    ) -> RpcResult<pb::GetApplicationAttemptReportResponse> {
        let id = AttemptId::from_wire(request.application_attempt_id);
        let app = self.viewable(id.app)?;
        let attempt = app.find_attempt(id).ok_or_else(|| CallError::unknown_attempt(id)).or_throw()?;
        Ok(pb::GetApplicationAttemptReportResponse {
            application_attempt_report: reports::attempt(&self.edge, attempt),
        })
    }

    async fn attempts(
        &self,
        request: pb::GetApplicationAttemptsRequest,
    ) -> RpcResult<pb::GetApplicationAttemptsResponse> {
        let app = self.viewable(AppId::from_wire(request.application_id))?;
        let attempts = app.attempts.iter().map(|attempt| reports::attempt(&self.edge, attempt));
        Ok(pb::GetApplicationAttemptsResponse { application_attempts: attempts.collect() })
    }

    async fn container(
        &self,
        request: pb::GetContainerReportRequest,
    ) -> RpcResult<pb::GetContainerReportResponse> {
        let id = ContainerId::from_wire(request.container_id);
        let app = self.viewable(id.app())?;
        let container = self.cluster().container(id).await.or_throw()?;
        Ok(pb::GetContainerReportResponse {
            container_report: reports::container(&self.edge, &container, app.user()),
        })
    }

    /// The current attempt holds every live container, those that it took over too.
    async fn containers(&self, request: pb::GetContainersRequest) -> RpcResult<pb::GetContainersResponse> {
        let id = AttemptId::from_wire(request.application_attempt_id);
        let app = self.viewable(id.app)?;
        app.find_attempt(id).ok_or_else(|| CallError::unknown_attempt(id)).or_throw()?;
        let live = if app.attempt().id == id {
            self.cluster().containers(id.app).await.or_throw()?
        } else {
            Vec::new()
        };
        let containers = live.iter().map(|container| reports::container(&self.edge, container, app.user()));
        Ok(pb::GetContainersResponse { containers: containers.collect() })
    }

    fn viewable(&self, id: AppId) -> RpcResult<Arc<AppRecord>> {
        self.check_account()?;
        self.cluster().app_for(id, &self.who, Access::View).or_throw()
    }
}

fn period(begin: Option<i64>, end: Option<i64>) -> RangeInclusive<Millis> {
    begin.unwrap_or(0).max(0) as Millis..=end.unwrap_or(i64::MAX).max(0) as Millis
}

/// Reports of the cluster.
impl Desk {
    async fn metrics(&self, _: pb::Empty) -> RpcResult<pb::GetClusterMetricsResponse> {
        Ok(pb::GetClusterMetricsResponse { cluster_metrics: reports::metrics(self.cluster()) })
    }

    async fn nodes(&self, request: pb::GetClusterNodesRequest) -> RpcResult<pb::GetClusterNodesResponse> {
        let states: BTreeSet<_> = request.node_states().map(NodeState::from_wire).collect();
        let nodes = self.cluster().nodes();
        let chosen = nodes.iter().filter(|node| states.is_empty() || states.contains(&node.state));
        Ok(pb::GetClusterNodesResponse {
            node_reports: chosen.map(|node| reports::node(node, &self.edge.types)).collect(),
        })
    }

    /// A queue that does not exist gets an empty reply, which is what clients test for.
    async fn queue(&self, request: pb::GetQueueInfoRequest) -> RpcResult<pb::GetQueueInfoResponse> {
        let reporter = AppReporter::new(self);
        let view = &*reporter.view;
        let queue = match view.config.kind {
            SchedulerKind::Fifo(_) if request.queue_name != "root" => view.leaves().next(),
            _ => view.queue_called(&request.queue_name),
        };
        let Some(queue) = queue else { return Ok(pb::GetQueueInfoResponse { queue_info: None }) };
        let generations = match (request.include_child_queues, request.recursive) {
            (false, _) => 0,
            (true, false) => 1,
            (true, true) => usize::MAX,
        };
        let mut info = QueueReporter::new(self.cluster(), view).report(queue, generations);
        if request.include_applications {
            let filter = AppFilter { queues: vec![queue.path.to_string()], ..AppFilter::default() };
            let apps = self.cluster().apps();
            let inside = apps
                .iter()
                .filter(|app| !app.state.is_final() && filter.matches(app) && reporter.may_view(app));
            info.applications = inside.map(|app| reporter.report(app)).collect();
        }
        Ok(pb::GetQueueInfoResponse { queue_info: Some(info) })
    }

    async fn queue_rights(&self, _: pb::Empty) -> RpcResult<pb::GetQueueUserAclsInfoResponse> {
        Ok(pb::GetQueueUserAclsInfoResponse {
            queue_user_acls: reports::rights(&self.cluster().view(), &self.who),
        })
    }

    async fn labels(&self, _: pb::Empty) -> RpcResult<pb::GetClusterNodeLabelsResponse> {
        let declared = &self.cluster().labels().declared;
        Ok(pb::GetClusterNodeLabelsResponse {
            deprecated_node_labels: declared.keys().map(|name| name.to_string()).collect(),
            node_labels: declared
                .iter()
                .map(|(name, &is_exclusive)| pb::NodeLabel { name: name.to_string(), is_exclusive })
                .collect(),
        })
    }

    async fn labels_by_node(&self, _: pb::Empty) -> RpcResult<pb::GetNodesToLabelsResponse> {
        let entry = |(node, label): (NodeId, Name)| pb::NodeIdToLabels {
            node_id: put_node(&node),
            node_labels: vec![label.to_string()],
        };
        Ok(pb::GetNodesToLabelsResponse {
            node_to_labels: labelled_nodes(self.cluster()).into_iter().map(entry).collect(),
        })
    }

    async fn nodes_by_label(
        &self,
        request: pb::GetLabelsToNodesRequest,
    ) -> RpcResult<pb::GetLabelsToNodesResponse> {
        let wanted: BTreeSet<_> = request.node_labels.iter().map(String::as_str).collect();
        let mut by_label: BTreeMap<Name, Vec<pb::NodeId>> = BTreeMap::new();
        for (node, label) in labelled_nodes(self.cluster()) {
            if wanted.is_empty() || wanted.contains(&*label) {
                by_label.entry(label).or_default().push(put_node(&node));
            }
        }
        let entry =
            |(label, node_id): (Name, _)| pb::LabelsToNodeIds { node_labels: label.to_string(), node_id };
        Ok(pb::GetLabelsToNodesResponse { labels_to_nodes: by_label.into_iter().map(entry).collect() })
    }

    async fn resource_types(&self, _: pb::Empty) -> RpcResult<pb::GetAllResourceTypeInfoResponse> {
        Ok(pb::GetAllResourceTypeInfoResponse { resource_type_info: resource_types(&self.edge.types) })
    }

    /// No node has attributes, so every list of them is empty.
    async fn no_attributes(&self, _: pb::Empty) -> RpcResult<pb::Empty> {
        Ok(pb::Empty {})
    }
}

/// The labels that an administrator has given, and those that live nodes carry.
fn labelled_nodes(cluster: &Cluster) -> BTreeMap<NodeId, Name> {
    let live =
        cluster.nodes().into_iter().filter(|node| node.state.is_active()).map(|node| (node.id, node.label));
    cluster.labels().assigned.clone().into_iter().chain(live).filter(|(_, label)| !label.is_empty()).collect()
}
