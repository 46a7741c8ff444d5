//! The resource tracker protocol: nodes register, heartbeat and leave.

use std::net::IpAddr;
use std::rc::Rc;
use std::sync::Arc;

use heddle_actors::cluster::{
    CallError, ErrorKind, Exit, Heartbeat, HeartbeatReply, LaunchBy, NodeRegistration, NodeReport, Survivor,
    Utilisation, Utilisations, check_size,
};
use heddle_policy::config::ResourceTypes;
use heddle_policy::request::AskKey;
use heddle_policy::{AppId, ContainerId, Name, NodeId};
use heddle_wire::heartbeat::SplitHeartbeat;
use heddle_wire::keys::KeyRing;
use heddle_wire::peer::Peer;
use heddle_wire::protocols::tracker::{NodeHeartbeat, PROTOCOL, RegisterNodeManager, UnRegisterNodeManager};
use heddle_wire::server::{Answer, Call, Caller, Gate, Service};
use heddle_wire::{Method, messages as pb};

use super::convert::{Wired, put_size, read_node, read_port, read_size, some_text};
use super::errors::exception;
use super::subjects::{Subject, entry_for};
use super::user::refused;
use super::{Edge, RpcResult};
use crate::security::audit::Entry;
use crate::security::privacy::NodeKind;

/// A node may refuse a ResourceManager older than its `yarn.nodemanager.resourcemanager.minimum.version`.
pub const HADOOP_VERSION: &str = "3.4.2";
/// In the version that Heddle's own agent registers with.
pub const AGENT_MARK: &str = "-heddle-";

pub struct Nodes {
    #[expect(
        clippy::redundant_allocation,
        reason = "each call takes a copy, and threads do not share this count"
    )]
    edge: Rc<Arc<Edge>>,
    /// The node of the first heartbeat. There is none until the connection is on that node's thread.
    node: Option<NodeId>,
    from: Option<IpAddr>,
}

impl Nodes {
    pub(super) fn new(edge: Arc<Edge>) -> Self {
        Self { edge: Rc::new(edge), node: None, from: None }
    }

    fn heartbeat(&mut self, call: Call<'_>) -> Answer {
        if let Err(why) = self.edge.service.security.accounts.check_node(call.peer()) {
            return call.fail(refused(why));
        }
        let (running, request) = match call.decode_with::<NodeHeartbeat, _>(SplitHeartbeat::decode) {
            Ok(SplitHeartbeat { running, rest }) => (running, rest),
            Err(error) => return call.fail(error),
        };
        let sender = &request.node_status.node_id;
        let known =
            self.node.as_ref().filter(|id| *id.host == sender.host && i32::from(id.port) == sender.port);
        let node = match known.cloned().map_or_else(|| read_node(sender), Ok) {
            Ok(node) => node,
            Err(error) => return call.fail(error),
        };
        if self.node.is_none() {
            let (shard, from) = (self.edge.cluster().shard_of_node(&node), self.from);
            return Arc::clone(&self.edge).settle_on(shard, (self, call), move |edge| Self {
                edge: Rc::new(edge),
                node: Some(node),
                from,
            });
        }

        let key_id = |key: &Option<pb::MasterKey>| key.as_ref().map(|key| key.key_id);
        let known_keys = [
            key_id(&request.last_known_container_token_master_key),
            key_id(&request.last_known_nm_token_master_key),
        ];
        let heartbeat = Heartbeat {
            response_id: request.node_status.response_id,
            report: read_report(request.node_status, &running, request.node_labels),
            withhold_offer: false,
        };
        let edge = self.edge.clone();
        call.reply_later::<NodeHeartbeat>(async move {
            match edge.cluster().heartbeat(&node, heartbeat).await {
                Ok(reply) => Ok(put_reply(&edge, &reply, known_keys)),
                Err(error) => turn_away(error),
            }
        })
    }
}

impl Drop for Nodes {
    fn drop(&mut self) {
        if let Some(node) = &self.node {
            self.edge.cluster().node_hung_up(node);
        }
    }
}

impl Gate for Nodes {
    fn admit(&mut self, _: Caller, from: IpAddr) -> RpcResult<()> {
        self.from = Some(from.to_canonical());
        Ok(())
    }
}

impl Service for Nodes {
    const PROTOCOL: &'static str = PROTOCOL;

    fn call(&mut self, call: Call<'_>) -> Answer {
        let (edge, from, peer) = (self.edge.clone(), self.from, call.peer());
        match call.method() {
            NodeHeartbeat::NAME => self.heartbeat(call),
            RegisterNodeManager::NAME => call.later::<RegisterNodeManager>(async move |request| {
                let entry = entry::<RegisterNodeManager>(&edge, from, peer, &request).await;
                let reply = register(&edge, from, peer, request).await;
                let refusal = match &reply {
                    Ok(reply) if reply.node_action() == pb::NodeAction::Normal => None,
                    Ok(reply) => reply.diagnostics_message.clone(),
                    Err(error) => Some(error.message.clone()),
                };
                edge.audit(entry, refusal);
                reply
            }),
            UnRegisterNodeManager::NAME => call.later::<UnRegisterNodeManager>(async move |request| {
                let entry = entry::<UnRegisterNodeManager>(&edge, from, peer, &request).await;
                let verdict = edge.service.security.accounts.check_node(peer);
                if verdict.is_ok() {
                    // A node that is not known has nothing to give up.
                    let _ = edge.cluster().unregister_node(&read_node(&request.node_id)?).await;
                }
                edge.audit(entry, verdict.as_ref().err().map(ToString::to_string));
                verdict.map(|()| pb::Empty {}).map_err(refused)
            }),
            _ => call.unknown_method(),
        }
    }
}

async fn entry<M: Method<Request: Subject>>(
    edge: &Edge,
    from: Option<IpAddr>,
    peer: Peer,
    request: &M::Request,
) -> Entry {
    let account = edge.service.security.accounts.of(peer).await.name().map(ToString::to_string);
    Entry { from, user: account.clone(), proved: account.is_some(), account, ..entry_for::<M>(request) }
}

async fn register(
    edge: &Edge,
    from: Option<IpAddr>,
    peer: Peer,
    request: pb::RegisterNodeManagerRequest,
) -> RpcResult<pb::RegisterNodeManagerResponse> {
    let status =
        pb::NodeStatus { containers_statuses: Vec::new(), ..request.node_status.unwrap_or_default() };
    let mut report = read_report(status, &[], request.node_labels);
    for status in &request.container_statuses {
        let exit = (status.container_exit_status, Some(status.diagnostics.as_str()));
        note_container(&mut report, status.container_id, status.container_state(), exit);
    }
    let running =
        request.container_statuses.iter().filter(|it| it.container_state() != pb::ContainerState::Complete);
    let survivors = running.filter_map(|status| read_survivor(status, &edge.types)).collect();
    let is_agent = request.nm_version.contains(AGENT_MARK);
    let registration = NodeRegistration {
        survivors,
        address: request.node_id.host.parse().ok().or(from).map(|address| address.to_string().into()),
        http_port: read_port(request.http_port)?,
        takes_work_on_ask: is_agent && edge.service.loaded().server.place_on_ask_for_agents,
        version: request.nm_version.into(),
        launch_by: LaunchBy::Call,
        report,
        apps: request.running_applications.into_iter().map(AppId::from_wire).collect(),
        ..NodeRegistration::new(read_node(&request.node_id)?, read_size(&request.resource, &edge.types)?)
    };
    let mut response = pb::RegisterNodeManagerResponse {
        rm_identifier: edge.cluster().timestamp() as i64,
        rm_version: HADOOP_VERSION.into(),
        ..Default::default()
    };
    let registered = async {
        let (security, kind) =
            (&edge.service.security, if is_agent { NodeKind::Agent } else { NodeKind::NodeManager });
        security.accounts.check_node(peer).map_err(|why| ErrorKind::Denied.because(why.to_string()))?;
        security.privacy.prepare_for_node(edge.cluster(), peer, kind).await?;
        edge.service.register_node(registration).await
    };
    match registered.await {
        Ok(registered) => {
            // The key in force: the first heartbeat fetches its successor, if there is one.
            let rings = edge.issuer().rings();
            response.container_token_master_key = Some(rings.container.current().master().clone());
            response.nm_token_master_key = Some(rings.node.current().master().clone());
            response.are_node_labels_accepted_by_rm = registered.label_refusal.is_none();
            response.diagnostics_message = registered.label_refusal;
        }
        Err(error) if error.kind.is_passing() => return Err(exception(error)),
        Err(error) => {
            response.set_node_action(pb::NodeAction::Shutdown);
            response.diagnostics_message = Some(error.message);
        }
    }
    Ok(response)
}

/// One whose size cannot be read is stopped, which is better than turning the whole node away.
fn read_survivor(status: &pb::NmContainerStatus, types: &ResourceTypes) -> Option<Survivor> {
    Some(Survivor {
        id: ContainerId::from_wire(status.container_id),
        size: read_size(&status.resource, types).ok().filter(|&size| check_size(size, types).is_ok())?,
        key: AskKey { priority: status.priority.priority, request_id: status.allocation_request_id },
        version: status.version as u32,
        granted_at: status.creation_time.try_into().unwrap_or(0),
        is_labelled: !status.node_label_expression().is_empty(),
    })
}

fn read_report(
    status: pb::NodeStatus,
    running: &[pb::ContainerId],
    labels: Option<pb::NodeLabels>,
) -> NodeReport {
    let health = status.node_health_status.as_ref();
    let read_use = |used: Option<pb::ResourceUtilization>| {
        let used = used.unwrap_or_default();
        Utilisation { physical_mb: used.pmem.into(), virtual_mb: used.vmem.into(), vcores: used.cpu }
    };
    let (node, containers) = (status.node_utilization, status.containers_utilization);
    let mut report = NodeReport {
        running: running.iter().copied().map(ContainerId::from_wire).collect(),
        finished: Vec::new(),
        unhealthy: health.is_some_and(|health| !health.is_node_healthy),
        health_report: health.and_then(|health| some_text(&health.health_report)),
        health_checked: health.and_then(|health| health.last_health_report_time.try_into().ok()),
        utilisation: node
            .or(containers)
            .map(|_| Box::new(Utilisations { node: read_use(node), containers: read_use(containers) })),
        // Several labels join into a name that no label can have, and are refused as one.
        label: labels.map(|labels| {
            Name::from(labels.node_labels.into_iter().map(|label| label.name).collect::<Vec<_>>().join(","))
        }),
    };
    for status in &status.containers_statuses {
        let exit = (status.exit_status, status.diagnostics.as_deref());
        note_container(&mut report, status.container_id, status.state(), exit);
    }
    report
}

fn note_container(
    report: &mut NodeReport,
    id: pb::ContainerId,
    state: pb::ContainerState,
    (status, diagnostics): (i32, Option<&str>),
) {
    let container = ContainerId::from_wire(id);
    if state == pb::ContainerState::Complete {
        report.finished.push(Exit { container, status, diagnostics: diagnostics.and_then(some_text) });
    } else {
        report.running.push(container);
    }
}

fn put_reply(edge: &Edge, reply: &HeartbeatReply, known_keys: [Option<i32>; 2]) -> pb::NodeHeartbeatResponse {
    let (orders, rings) = (reply.orders(), edge.issuer().rings());
    let news = |ring: &KeyRing, known| {
        Some(ring.newest()).filter(|key| Some(key.id()) != known).map(|key| key.master().clone())
    };
    let resized = orders.resize.iter().filter_map(|resized| {
        let app = edge.cluster().app(resized.container.id.app())?;
        Some(edge.grant(&resized.container, &app.details, &rings, edge.cluster().launch_deadline()))
    });
    let signals = orders.signal.iter().map(|(container, signal)| pb::SignalContainerRequest {
        container_id: container.to_wire(),
        command: signal.to_wire().into(),
    });
    pb::NodeHeartbeatResponse {
        response_id: reply.response_id,
        container_token_master_key: news(&rings.container, known_keys[0]),
        nm_token_master_key: news(&rings.node, known_keys[1]),
        node_action: pb::NodeAction::Normal.into(),
        containers_to_cleanup: orders.stop.iter().map(Wired::to_wire).collect(),
        applications_to_cleanup: orders.clean_up.iter().map(Wired::to_wire).collect(),
        next_heart_beat_interval: reply.heartbeat_interval as i64,
        diagnostics_message: orders.label_refusal.clone(),
        containers_to_be_removed_from_nm: orders.forget.iter().map(Wired::to_wire).collect(),
        are_node_labels_accepted_by_rm: orders.label_refusal.is_none(),
        containers_to_signal: signals.collect(),
        resource: orders.total.map(|total| put_size(total, &edge.types)),
        containers_to_update: resized.collect(),
    }
}

fn turn_away(error: CallError) -> RpcResult<pb::NodeHeartbeatResponse> {
    let action = match error.kind {
        kind if kind.is_passing() => return Err(exception(error)),
        ErrorKind::NodeBarred => pb::NodeAction::Shutdown,
        _ => pb::NodeAction::Resync,
    };
    Ok(pb::NodeHeartbeatResponse {
        node_action: action.into(),
        diagnostics_message: Some(error.message),
        ..Default::default()
    })
}
