//! An ApplicationMaster registers, allocates and finishes.

use heddle_policy::Calculator;
use std::sync::Arc;

use heddle_actors::cluster::{
    AllocateReply, AllocateRequest, AmFinish, AmRegistration, CallResult, FinalStatus, NodeState,
};
use heddle_api::model::Amount;
use heddle_policy::config::ResourceTypes;
use heddle_policy::container::{Container, Locality};
use heddle_policy::request::GangAsk;
use heddle_policy::request::{ANY, Ask, AskKey, Resize, ResizeFault, SchedulerRequest};
use heddle_policy::{ContainerId, Name, NodeId};
use heddle_service::AuthorizedAm;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Call, Ended, Nothing, Reply, answer};
use crate::fault::Fault;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct MasterHello {
    #[serde(default)]
    #[schema(value_type = String)]
    host: Name,
    rpc_port: Option<u16>,
    #[schema(value_type = Option<String>)]
    tracking_url: Option<Name>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct MasterWelcome {
    #[schema(value_type = String)]
    queue: Name,
    max_allocation: Amount,
    /// False if the scheduler places containers by their memory alone.
    counts_vcores: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    kept: Vec<Grant>,
    /// For this attempt's later calls.
    token: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Allocate {
    response_id: i32,
    #[serde(default)]
    asks: Vec<Wanted>,
    #[serde(default)]
    #[schema(value_type = Vec<String>)]
    release: Vec<ContainerId>,
    #[serde(default)]
    #[schema(value_type = Vec<String>)]
    blacklist_add: Vec<Name>,
    #[serde(default)]
    #[schema(value_type = Vec<String>)]
    blacklist_remove: Vec<Name>,
    #[serde(default)]
    resize: Vec<WantedSize>,
    gang: Option<WantedGang>,
    #[serde(default)]
    progress: f32,
    #[schema(value_type = Option<String>)]
    tracking_url: Option<Name>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Wanted {
    #[serde(default)]
    priority: i32,
    #[serde(default)]
    request_id: i64,
    #[schema(value_type = Option<String>)]
    location: Option<Name>,
    size: Amount,
    count: u32,
    relax: Option<bool>,
    #[schema(value_type = Option<String>)]
    label: Option<Name>,
}

/// Containers that are granted all together, or not at all.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct WantedGang {
    /// Left out, it is all that is asked for. Zero withdraws the gang.
    containers: Option<u32>,
    timeout_seconds: Option<u32>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct WantedSize {
    #[schema(value_type = String)]
    id: ContainerId,
    version: u32,
    size: Amount,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Allocated {
    response_id: i32,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    granted: Vec<Grant>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    completed: Vec<Ended>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    resized: Vec<Grant>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    resize_faults: Vec<NotResized>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    updated_nodes: Vec<UpdatedNode>,
    #[serde(skip_serializing_if = "Option::is_none")]
    preemption: Option<Warning>,
    headroom: Amount,
    nodes: usize,
    priority: i32,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Grant {
    #[schema(value_type = String)]
    id: ContainerId,
    #[schema(value_type = String)]
    node: NodeId,
    http_port: u16,
    size: Amount,
    priority: i32,
    request_id: i64,
    locality: &'static str,
    version: u32,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct NotResized {
    #[schema(value_type = String)]
    id: ContainerId,
    code: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    current_version: Option<u32>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct UpdatedNode {
    #[schema(value_type = String)]
    node: NodeId,
    #[schema(value_type = String)]
    state: NodeState,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Warning {
    #[schema(value_type = Vec<String>)]
    containers: Vec<ContainerId>,
    strict: bool,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Finish {
    #[schema(value_type = String)]
    status: FinalStatus,
    #[serde(default)]
    diagnostics: String,
    #[schema(value_type = Option<String>)]
    tracking_url: Option<Name>,
}

impl Allocate {
    fn into_request(self, types: &ResourceTypes) -> CallResult<AllocateRequest> {
        let ask = |wanted: Wanted| {
            Ok(Ask {
                key: AskKey { priority: wanted.priority, request_id: wanted.request_id },
                location: wanted.location.unwrap_or_else(|| ANY.into()),
                size: wanted.size.resources(types)?,
                count: wanted.count,
                relax: wanted.relax.unwrap_or(true),
                label: wanted.label,
            })
        };
        let resize = |new: WantedSize| {
            Ok(Resize { container: new.id, version: new.version, size: new.size.resources(types)? })
        };
        let scheduler_request = SchedulerRequest {
            asks: self.asks.into_iter().map(ask).collect::<CallResult<_>>()?,
            releases: self.release,
            blacklist_additions: self.blacklist_add,
            blacklist_removals: self.blacklist_remove,
            resizes: self.resize.into_iter().map(resize).collect::<CallResult<_>>()?,
            gang: None,
        };
        Ok(AllocateRequest {
            response_id: self.response_id,
            progress: self.progress,
            scheduler_request,
            gang: self.gang.map(|it| GangAsk { members: it.containers, timeout_seconds: it.timeout_seconds }),
            tracking_url: self.tracking_url,
        })
    }
}

fn grants<'a>(containers: impl IntoIterator<Item = &'a Arc<Container>>, types: &ResourceTypes) -> Vec<Grant> {
    let grant = |container: &Arc<Container>| Grant {
        id: container.id,
        node: container.node.id.clone(),
        http_port: container.node.http_port,
        size: Amount::of(container.size, types),
        priority: container.key.priority,
        request_id: container.key.request_id,
        locality: match container.locality {
            Locality::Node => "NODE_LOCAL",
            Locality::Rack => "RACK_LOCAL",
            Locality::Any => "OFF_SWITCH",
        },
        version: container.version,
    };
    containers.into_iter().map(grant).collect()
}

fn not_resized((resize, fault): &(Resize, ResizeFault)) -> NotResized {
    let (code, current_version) = match *fault {
        ResizeFault::UnknownContainer => ("UNKNOWN_CONTAINER", None),
        ResizeFault::WrongVersion { current } => ("WRONG_VERSION", Some(current)),
        ResizeFault::Outstanding => ("OUTSTANDING", None),
        ResizeFault::OutOfRange => ("OUT_OF_RANGE", None),
    };
    NotResized { id: resize.container, code, current_version }
}

fn allocated(reply: &AllocateReply, types: &ResourceTypes) -> Allocated {
    let warning = Warning { containers: reply.preemption.ids().collect(), strict: reply.preemption.strict };
    let updated =
        reply.updated_nodes.iter().map(|node| UpdatedNode { node: node.id.clone(), state: node.state });
    Allocated {
        response_id: reply.response_id,
        granted: grants(&reply.granted, types),
        completed: reply.completed.iter().map(Into::into).collect(),
        resized: grants(reply.resized.iter().map(|resized| &resized.container), types),
        resize_faults: reply.resize_faults.iter().map(not_resized).collect(),
        updated_nodes: updated.collect(),
        preemption: Some(warning).filter(|warning| !warning.containers.is_empty()),
        headroom: Amount::of(reply.headroom, types),
        nodes: reply.nodes,
        priority: reply.priority,
    }
}

fn authorize(call: &Call) -> Result<AuthorizedAm, Fault> {
    Ok(call.service.authorize_am(&call.caller, call.id("attempt")?)?)
}

/// Registers an attempt's ApplicationMaster.
#[utoipa::path(post, path = "/heddle/v1/attempts/{attempt}/register", operation_id = "master_register",
    params(("attempt" = String, Path)), request_body = MasterHello, responses((status = OK, body = MasterWelcome)))]
pub async fn register(call: &Call) -> Reply {
    answer(call, async |MasterHello { host, rpc_port, tracking_url }| {
        let registration =
            AmRegistration { host, rpc_port: rpc_port.map_or(-1, i32::from), tracking_url, repeatable: true };
        let am = call.service.authorize_am_to_register(&call.caller, call.id("attempt")?).await?;
        let reply = call.service.register_am(am, registration).await?;
        let types = &call.service.types;
        let (max_allocation, kept) = (Amount::of(reply.max_allocation, types), grants(&reply.kept, types));
        Ok(MasterWelcome {
            queue: reply.queue,
            max_allocation,
            counts_vcores: call.service.cluster.config().calculator() == Calculator::Dominant,
            kept,
            token: super::attempt_token(call, am.attempt()),
        })
    })
    .await
}

/// Records asks and releases, and returns what has happened since the last call.
#[utoipa::path(post, path = "/heddle/v1/attempts/{attempt}/allocate", operation_id = "master_allocate",
    params(("attempt" = String, Path)), request_body = Allocate, responses((status = OK, body = Allocated)))]
pub async fn allocate(call: &Call) -> Reply {
    answer(call, async |body: Allocate| {
        let types = &call.service.types;
        let reply = call.service.allocate(authorize(call)?, body.into_request(types)?).await?;
        Ok(allocated(&reply, types))
    })
    .await
}

/// Ends the application.
#[utoipa::path(post, path = "/heddle/v1/attempts/{attempt}/finish", operation_id = "master_finish",
    params(("attempt" = String, Path)), request_body = Finish, responses((status = OK, body = Nothing)))]
pub async fn finish(call: &Call) -> Reply {
    answer(call, async |Finish { status, diagnostics, tracking_url }| {
        call.service.finish_am(authorize(call)?, AmFinish { status, diagnostics, tracking_url }).await?;
        Ok(Nothing {})
    })
    .await
}
