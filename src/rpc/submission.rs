//! From what a client submits to what the scheduler needs, and to what a node needs to start the AM.

use heddle_actors::cluster::{AppRecord, Launch, Submission};
use heddle_policy::config::ResourceTypes;
use heddle_policy::placement::{Acl, Identity};
use heddle_policy::request::{ANY, Ask};
use heddle_policy::{AppId, Name};
use heddle_wire::{Malformed, Message, RemoteError, messages as pb};

use super::RpcResult;
use super::convert::{Wired, read_ask, read_wanted_size};
use super::errors::{invalid_ask, not_served};
use crate::listing::proxy_base;
use crate::security::passes::ATTEMPT_TOKEN_VARIABLE;

pub fn read(
    context: pb::ApplicationSubmissionContext,
    owner: Identity,
    types: &ResourceTypes,
) -> RpcResult<Submission> {
    if context.reservation_id.is_some() {
        return Err(not_served("advance reservations"));
    }
    let spec = &context.am_container_spec;
    // Damaged credentials are refused now, and not once for each attempt.
    credentials(spec)
        .map_err(|why| RemoteError::yarn(format!("The submitted tokens cannot be read: {why}")))?;
    let acl = |access: pb::ApplicationAccessType| {
        let entry = spec.application_acls.iter().find(|entry| entry.access_type() == access);
        entry.map_or_else(Acl::nobody, |entry| Acl::parse(&entry.acl))
    };
    let positive = |number: i64| u64::try_from(number).ok().filter(|&number| number > 0);
    Ok(Submission {
        id: AppId::from_wire(context.application_id),
        owner,
        is_owner_proved: false,
        is_from_other_account: false,
        priority: context.priority.map(|priority| priority.priority),
        unmanaged: context.unmanaged_am,
        max_attempts: context.max_app_attempts.try_into().ok(),
        failure_validity: positive(context.attempt_failures_validity_interval),
        keep_containers: context.keep_containers_across_application_attempts,
        lifetime: context.application_timeouts.first().and_then(|lifetime| positive(lifetime.timeout)),
        label: context.node_label_expression.as_deref().map(|label| label.trim().into()),
        am_asks: if context.unmanaged_am { Vec::new() } else { am_asks(&context, types)? },
        launch: Launch {
            context: spec.encode_to_vec(),
            command: spec.command.join(" "),
            environment: spec
                .environment
                .iter()
                .map(|entry| (entry.key.clone(), entry.value.clone()))
                .collect(),
        },
        log_aggregation: context.log_aggregation_context.map(|policy| policy.encode_to_vec().into()),
        view_acl: acl(pb::ApplicationAccessType::ViewApp),
        modify_acl: acl(pb::ApplicationAccessType::ModifyApp),
        name: context.application_name.into(),
        kind: context.application_type.into(),
        tags: context.application_tags.into_iter().map(Name::from).collect(),
        queue: context.queue.into(),
    })
}

/// The ask for any node gives the size, whatever the others say.
fn am_asks(context: &pb::ApplicationSubmissionContext, types: &ResourceTypes) -> RpcResult<Vec<Ask>> {
    let asks = &context.am_container_resource_request;
    if asks.is_empty() {
        let size = context.resource.as_ref();
        let size =
            size.ok_or_else(|| invalid_ask("Invalid resource request, no resources requested".into()))?;
        return Ok(vec![Ask::anywhere(0, read_wanted_size(size, types)?, 1)]);
    }
    let anywhere: Vec<_> = asks.iter().filter(|ask| ask.resource_name == ANY).collect();
    let [anywhere] = anywhere[..] else {
        return Err(invalid_ask(
            "Invalid resource request, exactly one of the AM's asks must be for *".into(),
        ));
    };
    let sized = |ask: &pb::ResourceRequest| pb::ResourceRequest {
        capability: anywhere.capability.clone(),
        num_containers: 1,
        ..ask.clone()
    };
    asks.iter().map(|ask| read_ask(&sized(ask), types)).collect()
}

fn credentials(spec: &pb::ContainerLaunchContext) -> Result<pb::Credentials, Malformed> {
    let stored = spec.tokens.as_deref().filter(|stored| !stored.is_empty());
    stored.map_or_else(|| Ok(pb::Credentials::default()), pb::Credentials::read)
}

/// What was submitted, with the AM's tokens and the variables that the ResourceManager owes it.
pub fn launch_context(
    launch: &Launch,
    app: &AppRecord,
    (token, json_token): (pb::Token, String),
) -> Result<pb::ContainerLaunchContext, Malformed> {
    let variable = |key: &str, value: &str| pb::StringStringMap { key: key.into(), value: value.into() };
    let mut spec = pb::ContainerLaunchContext::decode(launch.context.as_slice())?;
    if launch.context.is_empty() {
        spec.command = vec![launch.command.clone()];
        spec.environment = launch.environment.iter().map(|(key, value)| variable(key, value)).collect();
        spec.environment.push(variable(ATTEMPT_TOKEN_VARIABLE, &json_token));
    }
    for (key, value) in [
        ("APPLICATION_WEB_PROXY_BASE", proxy_base(app.id)),
        ("APP_SUBMIT_TIME_ENV", app.details.submitted.to_string()),
    ] {
        spec.environment.retain(|entry| entry.key != key);
        spec.environment.push(variable(key, &value));
    }
    let mut credentials = credentials(&spec)?;
    credentials.add_token(token);
    spec.tokens = Some(credentials.write());
    Ok(spec)
}
