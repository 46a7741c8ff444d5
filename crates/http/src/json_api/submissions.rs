//! A framework submits an application in one call.

use std::collections::BTreeMap;

use heddle_actors::cluster::{AppState, Launch, Submission};
use heddle_api::model::Amount;
use heddle_policy::{AppId, AttemptId, Millis, Name};
use heddle_service::audit;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Call, Reply, answer};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct NewApplication {
    #[schema(value_type = Option<String>)]
    id: Option<AppId>,
    #[schema(value_type = String)]
    #[serde(default)]
    name: Name,
    #[serde(default, rename = "type")]
    #[schema(value_type = String)]
    kind: Name,
    #[schema(value_type = Vec<String>)]
    #[serde(default)]
    tags: Vec<Name>,
    #[schema(value_type = String)]
    #[serde(default)]
    queue: Name,
    priority: Option<i32>,
    #[schema(value_type = Option<String>)]
    label: Option<Name>,
    lifetime_seconds: Option<u64>,
    max_attempts: Option<u32>,
    #[schema(value_type = Option<u64>)]
    failure_validity_ms: Option<Millis>,
    #[serde(default)]
    keep_containers: bool,
    am: Option<MasterSpec>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct MasterSpec {
    size: Amount,
    #[schema(value_type = Option<String>)]
    label: Option<Name>,
    #[serde(default)]
    command: String,
    #[serde(default)]
    environment: BTreeMap<String, String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Accepted {
    #[schema(value_type = String)]
    app: AppId,
    #[schema(value_type = String)]
    attempt: AttemptId,
    #[schema(value_type = String)]
    queue: Name,
    #[schema(value_type = String)]
    state: AppState,
}

/// Submits an application. One without `am` is unmanaged.
#[utoipa::path(post, path = "/heddle/v1/submissions", operation_id = "submit",
    request_body = NewApplication, responses((status = OK, body = Accepted)))]
pub async fn submit(call: &Call) -> Reply {
    answer(call, async |app: NewApplication| {
        call.takes_submissions()?;
        let (cluster, user) = (call.cluster(), call.user().await?);
        let am_size = app.am.as_ref().map(|am| am.size.resources(&call.service.types)).transpose()?;
        let mut submission = Submission {
            name: app.name,
            kind: app.kind,
            tags: app.tags,
            priority: app.priority,
            label: app.label,
            lifetime: app.lifetime_seconds,
            max_attempts: app.max_attempts,
            failure_validity: app.failure_validity_ms,
            keep_containers: app.keep_containers,
            ..Submission::new(
                app.id.unwrap_or_else(|| cluster.new_app_id()),
                user.who().clone(),
                &app.queue,
                am_size,
            )
        };
        if let Some(MasterSpec { label, command, environment, .. }) = app.am {
            submission.am_asks.iter_mut().for_each(|ask| ask.label = label.clone());
            submission.launch =
                Launch { command, environment: environment.into_iter().collect(), ..Launch::default() };
        }
        call.subject.set(audit::app_to_queue(submission.id, &submission.queue));
        let record = call.service.submit(&user, submission).await?;
        Ok(Accepted {
            app: record.id,
            attempt: record.attempt().id,
            queue: record.queue.clone(),
            state: record.state,
        })
    })
    .await
}
