//! The JSON API for nodes and ApplicationMasters. `docs/api.md` describes it.

mod masters;
mod nodes;
mod submissions;

use actix_web::{HttpRequest, HttpResponse};
use heddle_actors::cluster::{Exit, exit};
use heddle_api::json::parse;
use heddle_api::model::ErrorBody;
use heddle_policy::{AttemptId, ContainerId, Name};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use utoipa::{OpenApi, ToSchema};

use crate::call::{Call, Reply};
use crate::fault::Fault;
use crate::routes::{Routes, table};

/// The busiest come first, since routes are tried in order.
pub static ROUTES: Routes = Routes {
    name: "json",
    refuse,
    table: table![
        POST "/heddle/v1/nodes/{node}/heartbeat" => nodes::heartbeat,
        POST "/heddle/v1/attempts/{attempt}/allocate" => masters::allocate,
        POST "/heddle/v1/nodes/{node}/register" => nodes::register,
        POST "/heddle/v1/nodes/{node}/unregister" => nodes::unregister,
        POST "/heddle/v1/attempts/{attempt}/register" => masters::register,
        POST "/heddle/v1/attempts/{attempt}/finish" => masters::finish,
        POST "/heddle/v1/submissions" => submissions::submit,
    ],
};

#[derive(OpenApi)]
#[openapi(paths(
    nodes::register,
    nodes::heartbeat,
    nodes::unregister,
    submissions::submit,
    masters::register,
    masters::allocate,
    masters::finish,
))]
pub struct Description;

pub fn refuse(_: &HttpRequest, fault: &Fault) -> HttpResponse {
    HttpResponse::build(fault.status).json(ErrorBody::new(fault.status.as_u16(), fault.kind, &fault.message))
}

/// Reads the body, which may be left out if it has no required field, and sends what `work` makes of it.
async fn answer<B: DeserializeOwned, R: Serialize>(
    call: &Call,
    work: impl AsyncFnOnce(B) -> Result<R, Fault>,
) -> Reply {
    let unreadable = |cause: &str| Fault::bad_request(format!("The request body cannot be read: {cause}"));
    let (text, malformed) = encoding_rs::UTF_8.decode_with_bom_removal(&call.body);
    if malformed {
        return Err(unreadable("it is not UTF-8"));
    }
    let body = parse(if text.trim().is_empty() { "{}" } else { &text })
        .map_err(|cause| unreadable(&cause.to_string()))?;
    Ok(HttpResponse::Ok().json(work(body).await?))
}

/// The token with which an attempt's ApplicationMaster calls this API.
fn attempt_token(call: &Call, attempt: AttemptId) -> Option<String> {
    Some(call.service.master_keys().attempt_token(attempt, &*call.cluster().app(attempt.app)?))
}

#[derive(Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Nothing {}

/// A container that has ended.
#[derive(Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Ended {
    #[schema(value_type = String)]
    id: ContainerId,
    exit_status: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    diagnostics: Option<Name>,
}

impl From<Ended> for Exit {
    fn from(ended: Ended) -> Self {
        let status = ended.exit_status.unwrap_or(exit::SUCCESS);
        Self { container: ended.id, status, diagnostics: ended.diagnostics }
    }
}

impl From<&Exit> for Ended {
    fn from(exit: &Exit) -> Self {
        Self { id: exit.container, exit_status: Some(exit.status), diagnostics: exit.diagnostics.clone() }
    }
}
