//! What a client submits, as the scheduler needs it, and the other way round.

use heddle_policy::acl::Acl;
use heddle_policy::acl::Identity;
use heddle_policy::config::ResourceTypes;
use heddle_policy::lifecycle::app::{AppDetails, Launch, SavedApp, Submission};
use heddle_policy::lifecycle::{CallError, ErrorKind};
use heddle_policy::request::{ANY, Ask};
use heddle_policy::{AppId, Name, Resources};
use heddle_wire::{Malformed, Message, messages as pb};

use crate::ids::Wired;
use crate::resources::{put_size, read_ask, read_wanted_size};

pub fn read_submission(
    context: pb::ApplicationSubmissionContext,
    owner: Identity,
    types: &ResourceTypes,
) -> Result<Submission, CallError> {
    let spec = &context.am_container_spec;
    // Damaged credentials are refused now, and not once for each attempt.
    spec.credentials()
        .map_err(|why| ErrorKind::Invalid.because(format!("The submitted tokens cannot be read: {why}")))?;
    let acl = |access: pb::ApplicationAccessType| {
        let entry = spec.application_acls.iter().find(|entry| entry.access_type() == access);
        entry.map_or_else(Acl::nobody, |entry| Acl::parse(&entry.acl))
    };
    let positive = |number: i64| u64::try_from(number).ok().filter(|&number| number > 0);
    Ok(Submission {
        id: AppId::from_wire(context.application_id),
        owner,
        tagged_user: None,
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
        launch: read_launch(&context),
        log_aggregation: context.log_aggregation_context.map(|policy| policy.encode_to_vec().into()),
        view_acl: acl(pb::ApplicationAccessType::ViewApp),
        modify_acl: acl(pb::ApplicationAccessType::ModifyApp),
        name: context.application_name.into(),
        kind: context.application_type.into(),
        tags: context.application_tags.into_iter().map(Name::from).collect(),
        queue: context.queue.into(),
    })
}

pub fn read_launch(context: &pb::ApplicationSubmissionContext) -> Launch {
    let spec = &context.am_container_spec;
    Launch {
        context: spec.encode_to_vec(),
        keeps_tokens: !context.cancel_tokens_when_complete,
        command: spec.command.join(" "),
        environment: spec.environment.iter().map(|entry| (entry.key.clone(), entry.value.clone())).collect(),
    }
}

/// The launch context that was submitted, or one with the command that came through the JSON API.
pub fn put_launch(launch: &Launch) -> Result<pb::ContainerLaunchContext, Malformed> {
    if !launch.context.is_empty() {
        return Ok(Message::decode(launch.context.as_slice())?);
    }
    let variable =
        |(key, value): &(String, String)| pb::StringStringMap { key: key.clone(), value: value.clone() };
    Ok(pb::ContainerLaunchContext {
        command: vec![launch.command.clone()],
        environment: launch.environment.iter().map(variable).collect(),
        ..Default::default()
    })
}

pub fn put_acls(app: &AppDetails) -> Vec<pb::ApplicationAclMap> {
    let acls = [
        (pb::ApplicationAccessType::ViewApp, &app.view_acl),
        (pb::ApplicationAccessType::ModifyApp, &app.modify_acl),
    ];
    acls.map(|(access, acl)| pb::ApplicationAclMap { access_type: access.into(), acl: acl.to_string() })
        .into()
}

/// As Hadoop stores it: with the queue and priority that it has now, and no secrets once it has ended.
pub fn put_submission(app: &SavedApp, types: &ResourceTypes) -> pb::ApplicationSubmissionContext {
    let (record, details) = (&app.record, &app.record.details);
    let launch = if record.state.is_final() { None } else { put_launch(&app.launch).ok() };
    // Hadoop does not start if any managed application lacks an AM's size, even one that has ended.
    let am_size = put_size(record.am_size.unwrap_or(Resources::new(1, 1)), types);
    let ask = |ask: &Ask| pb::ResourceRequest {
        resource_name: ask.location.to_string(),
        capability: am_size.clone(),
        num_containers: 1,
        relax_locality: ask.relax,
        node_label_expression: ask.label.as_deref().map(String::from),
        ..Default::default()
    };
    let anywhere = [Ask { label: details.am_label.clone(), ..Ask::anywhere(0, Resources::NONE, 1) }];
    let asks = if app.am_asks.is_empty() && !details.unmanaged { &anywhere[..] } else { &app.am_asks };
    pb::ApplicationSubmissionContext {
        application_id: record.id.to_wire(),
        application_name: details.name.to_string(),
        queue: record.queue.to_string(),
        priority: Some(pb::Priority { priority: record.priority }),
        am_container_spec: pb::ContainerLaunchContext {
            application_acls: put_acls(details),
            ..launch.unwrap_or_default()
        },
        cancel_tokens_when_complete: !app.launch.keeps_tokens,
        unmanaged_am: details.unmanaged,
        max_app_attempts: details.max_attempts.try_into().unwrap_or(i32::MAX),
        am_container_resource_request: asks.iter().map(ask).collect(),
        resource: (!details.unmanaged).then_some(am_size),
        application_type: details.kind.to_string(),
        keep_containers_across_application_attempts: details.keep_containers,
        application_tags: details.tags.iter().map(|tag| tag.to_string()).collect(),
        attempt_failures_validity_interval: details
            .failure_validity
            .and_then(|it| it.try_into().ok())
            .unwrap_or(-1),
        log_aggregation_context: details
            .log_aggregation
            .as_deref()
            .and_then(|bytes| Message::decode(bytes).ok()),
        node_label_expression: details.label.as_deref().map(String::from),
        reservation_id: None,
        application_timeouts: Vec::new(),
    }
}

/// The ask for any node gives the size, whatever the others say.
fn am_asks(context: &pb::ApplicationSubmissionContext, types: &ResourceTypes) -> Result<Vec<Ask>, CallError> {
    let asks = &context.am_container_resource_request;
    if asks.is_empty() {
        let size = context.resource.as_ref();
        let size = size.ok_or_else(|| {
            ErrorKind::InvalidAsk.because("Invalid resource request, no resources requested")
        })?;
        return Ok(vec![Ask::anywhere(0, read_wanted_size(size, types)?, 1)]);
    }
    let anywhere = asks.iter().find(|ask| ask.resource_name == ANY);
    let sized = |ask: &pb::ResourceRequest| pb::ResourceRequest {
        capability: anywhere.unwrap_or(ask).capability.clone(),
        num_containers: 1,
        ..ask.clone()
    };
    asks.iter().map(|ask| read_ask(&sized(ask), types)).collect()
}
