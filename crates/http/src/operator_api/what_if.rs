//! Plans and traces, for administrators.

use std::convert::Infallible;
use std::time::Duration;

use actix_web::HttpResponse;
use actix_web::web::{self, Bytes};
use futures_util::stream;
use heddle_api::model::plan::{Plan, PlanRequest};

use crate::call::{Call, Reply};
use crate::fault::Fault;

const RECORDING_PAUSE: Duration = Duration::from_millis(250);

/// Says what a refresh to other files would do, and changes nothing.
#[utoipa::path(post, path = "/heddle/v1/admin/plan", request_body = PlanRequest, responses((status = OK, body = Plan)))]
pub async fn plan(call: &Call) -> Reply {
    let (admin, text) = (call.admin().await?, encoding_rs::UTF_8.decode(&call.body).0);
    let request = heddle_api::json::parse(&text).map_err(Fault::malformed)?;
    let plan = call.service.plan(&admin, request).await?;
    call.json(|_| plan).await
}

/// Records the workload for `heddle simulate`, as one JSON object a line.
#[utoipa::path(post, path = "/heddle/v1/admin/trace",
    params(("seconds" = Option<u32>, Query, description = "For how long. Without it, until the caller hangs up.")),
    responses((status = OK, body = String, content_type = "application/x-ndjson")))]
pub async fn trace(call: &Call) -> Reply {
    let admin = call.admin().await?;
    let lasts = call.query.number::<u32>("seconds")?.map(|seconds| u64::from(seconds) * 1000);
    let lines = stream::unfold(call.service.trace(&admin, lasts).await?, |(mut recorder, permit)| async {
        if recorder.has_begun() {
            tokio::time::sleep(RECORDING_PAUSE).await;
        }
        let (lines, recorder) = web::block(|| (recorder.lines(), recorder)).await.ok()?;
        Some((Ok::<_, Infallible>(Bytes::from(lines?)), (recorder, permit)))
    });
    Ok(HttpResponse::Ok().content_type("application/x-ndjson").streaming(lines))
}
