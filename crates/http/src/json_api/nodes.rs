//! A node registers, heartbeats and unregisters.

use std::collections::BTreeMap;

use heddle_actors::cluster::{
    AmLaunch, CallResult, DEFAULT_RACK, Heartbeat, HeartbeatReply, NEVER, NodeRegistration, NodeReport,
    RecoveredContainer, Resized, Signal,
};
use heddle_api::model::Amount;
use heddle_policy::config::ResourceTypes;
use heddle_policy::request::AskKey;
use heddle_policy::{AppId, AttemptId, ContainerId, Millis, Name};
use heddle_security::passes::ATTEMPT_TOKEN_VARIABLE;
use heddle_service::{AuthorizedNode, NodeKind};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Call, Ended, Nothing, Reply, answer};
use crate::fault::Fault;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct NodeHello {
    size: Amount,
    #[schema(value_type = Option<String>)]
    rack: Option<Name>,
    #[serde(default)]
    http_port: u16,
    #[serde(default)]
    #[schema(value_type = String)]
    version: Name,
    #[serde(default)]
    #[schema(value_type = Vec<String>)]
    apps: Vec<AppId>,
    /// The running containers, as they were granted. Only these outlast a restart of the server.
    #[serde(default)]
    containers: Vec<Running>,
    #[serde(default)]
    #[schema(value_type = Vec<String>)]
    running: Vec<ContainerId>,
    #[serde(default)]
    finished: Vec<Ended>,
    healthy: Option<bool>,
    #[schema(value_type = Option<String>)]
    health_report: Option<Name>,
    #[schema(value_type = Option<String>)]
    label: Option<Name>,
}

/// Other fields of a grant are passed over, so that one can be sent back whole.
#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Running {
    #[schema(value_type = String)]
    id: ContainerId,
    size: Amount,
    #[serde(default)]
    priority: i32,
    #[serde(default)]
    request_id: i64,
    #[serde(default)]
    version: u32,
    /// When it was granted. The default is now.
    #[schema(value_type = Option<u64>)]
    granted_at: Option<Millis>,
    /// Whether its ask carried a label.
    #[serde(default)]
    labelled: bool,
}

impl Running {
    fn into_survivor(self, types: &ResourceTypes) -> CallResult<RecoveredContainer> {
        let Self { id, size, priority, request_id, version, granted_at, labelled: is_labelled } = self;
        let (size, key) = (size.resources(types)?, AskKey { priority, request_id });
        Ok(RecoveredContainer {
            id,
            size,
            key,
            version,
            granted_at: granted_at.unwrap_or(NEVER),
            is_labelled,
        })
    }
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct NodeWelcome {
    #[schema(value_type = u64)]
    heartbeat_interval_ms: Millis,
    #[serde(skip_serializing_if = "Option::is_none")]
    label_refusal: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct NodeBeat {
    response_id: i32,
    #[serde(default)]
    #[schema(value_type = Vec<String>)]
    running: Vec<ContainerId>,
    #[serde(default)]
    finished: Vec<Ended>,
    healthy: Option<bool>,
    #[schema(value_type = Option<String>)]
    health_report: Option<Name>,
    #[schema(value_type = Option<String>)]
    label: Option<Name>,
}

impl From<NodeBeat> for NodeReport {
    fn from(beat: NodeBeat) -> Self {
        Self {
            running: beat.running,
            finished: beat.finished.into_iter().map(Into::into).collect(),
            unhealthy: beat.healthy == Some(false),
            health_report: beat.health_report,
            label: beat.label,
            ..Self::default()
        }
    }
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Orders {
    response_id: i32,
    #[schema(value_type = u64)]
    heartbeat_interval_ms: Millis,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    launch: Vec<MasterLaunch>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(value_type = Vec<String>)]
    stop: Vec<ContainerId>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    resize: Vec<NewSize>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    signal: Vec<Signalled>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(value_type = Vec<String>)]
    clean_up: Vec<AppId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    size: Option<Amount>,
    #[serde(skip_serializing_if = "Option::is_none")]
    label_refusal: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct MasterLaunch {
    #[schema(value_type = String)]
    id: ContainerId,
    #[schema(value_type = String)]
    attempt: AttemptId,
    #[schema(value_type = String)]
    user: Name,
    size: Amount,
    command: String,
    environment: BTreeMap<String, String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct NewSize {
    #[schema(value_type = String)]
    id: ContainerId,
    size: Amount,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Signalled {
    #[schema(value_type = String)]
    id: ContainerId,
    #[schema(value_type = String)]
    signal: Signal,
}

fn orders(reply: &HeartbeatReply, call: &Call) -> Orders {
    let types = &call.service.types;
    let token = |attempt| Some((ATTEMPT_TOKEN_VARIABLE.to_owned(), super::attempt_token(call, attempt)?));
    let master = |AmLaunch { container, user, launch }: &AmLaunch| MasterLaunch {
        id: container.id,
        attempt: container.id.attempt,
        user: user.clone(),
        size: Amount::of(container.size, types),
        command: launch.command.clone(),
        environment: launch.environment.iter().cloned().chain(token(container.id.attempt)).collect(),
    };
    let new_size = |Resized { container, .. }: &Resized| NewSize {
        id: container.id,
        size: Amount::of(container.size, types),
    };
    let orders = reply.orders();
    Orders {
        response_id: reply.response_id,
        heartbeat_interval_ms: reply.heartbeat_interval,
        launch: orders.launch.iter().map(master).collect(),
        stop: orders.stop.clone(),
        resize: orders.resize.iter().map(new_size).collect(),
        signal: orders.signal.iter().map(|&(id, signal)| Signalled { id, signal }).collect(),
        clean_up: orders.clean_up.clone(),
        size: orders.total.map(|total| Amount::of(total, types)),
        label_refusal: orders.label_refusal.clone(),
    }
}

fn authorize(call: &Call) -> Result<AuthorizedNode, Fault> {
    Ok(call.service.authorize_node(&call.caller, call.id("node")?)?)
}

/// Adds a node, or reconnects one.
#[utoipa::path(post, path = "/heddle/v1/nodes/{node}/register", operation_id = "node_register",
    params(("node" = String, Path)), request_body = NodeHello, responses((status = OK, body = NodeWelcome)))]
pub async fn register(call: &Call) -> Reply {
    answer(call, async |body: NodeHello| {
        let NodeHello {
            size,
            rack,
            http_port,
            version,
            apps,
            containers,
            mut running,
            finished,
            healthy,
            health_report,
            label,
        } = body;
        let types = &call.service.types;
        running.extend(containers.iter().map(|container| container.id));
        let node = authorize(call)?;
        let registration = NodeRegistration {
            recovered: containers.into_iter().map(|it| it.into_survivor(types)).collect::<CallResult<_>>()?,
            address: call.request.peer_addr().map(|peer| peer.ip().to_canonical().to_string().into()),
            rack: rack.unwrap_or_else(|| DEFAULT_RACK.into()),
            report: NodeBeat { response_id: 0, running, finished, healthy, health_report, label }.into(),
            http_port,
            version,
            apps,
            ..NodeRegistration::new(node.id().clone(), size.resources(types)?)
        };
        let reply = call.service.register_node(&node, NodeKind::Other, registration).await?;
        Ok(NodeWelcome {
            heartbeat_interval_ms: reply.heartbeat_interval,
            label_refusal: reply.label_refusal,
        })
    })
    .await
}

/// Reports what runs on a node, and offers the node to the scheduler.
#[utoipa::path(post, path = "/heddle/v1/nodes/{node}/heartbeat", operation_id = "node_heartbeat",
    params(("node" = String, Path)), request_body = NodeBeat, responses((status = OK, body = Orders)))]
pub async fn heartbeat(call: &Call) -> Reply {
    answer(call, async |beat: NodeBeat| {
        let beat = Heartbeat { response_id: beat.response_id, report: beat.into(), withhold_offer: false };
        let reply = call.service.heartbeat(&authorize(call)?, beat).await?;
        Ok(orders(&reply, call))
    })
    .await
}

/// Takes a node out of the cluster, with its containers.
#[utoipa::path(post, path = "/heddle/v1/nodes/{node}/unregister", operation_id = "node_unregister",
    params(("node" = String, Path)), request_body = Nothing, responses((status = OK, body = Nothing)))]
pub async fn unregister(call: &Call) -> Reply {
    answer(call, async |nothing: Nothing| {
        call.service.unregister_node(&authorize(call)?).await?;
        Ok(nothing)
    })
    .await
}
