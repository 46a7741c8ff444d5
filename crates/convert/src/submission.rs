//! What a client submits, as the scheduler needs it.

use heddle_policy::acl::Acl;
use heddle_policy::acl::Identity;
use heddle_policy::config::ResourceTypes;
use heddle_policy::lifecycle::app::{Launch, Submission};
use heddle_policy::lifecycle::{CallError, ErrorKind};
use heddle_policy::request::{ANY, Ask};
use heddle_policy::{AppId, Name};
use heddle_wire::{Message, messages as pb};

use crate::ids::Wired;
use crate::resources::{read_ask, read_wanted_size};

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
        launch: Launch {
            context: spec.encode_to_vec(),
            keeps_tokens: !context.cancel_tokens_when_complete,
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
