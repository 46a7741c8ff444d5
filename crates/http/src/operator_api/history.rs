//! The routes that read the history. The comment on each is its description in OpenAPI.

use actix_web::HttpResponse;
use actix_web::http::header::CONTENT_DISPOSITION;
use actix_web::web::Bytes;
use futures_util::stream;
use heddle_api::model::{AppHistory, ConfDifference, ConfVersion, Series, UsageReport, WasteReport};
use heddle_service::{Freshness, Grouping, ReplayStream};

use super::reads::find;
use crate::call::{Call, Reply};
use crate::fault::Fault;

/// What was allocated, used, waited for and lost.
///
/// With ACLs on, it covers the caller's own applications and those in the queues that they administer.
#[utoipa::path(get, path = "/heddle/v1/usage", responses((status = OK, body = UsageReport)), params(
    ("since" = Option<String>, Query, description = "A time ago, such as `30d` (the default), or a time in UTC, such as `2024-05-01T20:00`."),
    ("until" = Option<String>, Query, description = "The same. The default is now."),
    ("by" = Option<String>, Query, description = "Any of `day`, `user`, `queue`, `tag` and `name`, joined by commas. Without it there is one row."),
    ("format" = Option<String>, Query, description = "`json` (the default) or `csv`."),
))]
pub async fn usage(call: &Call) -> Reply {
    let (user, by) = (call.user().await?, call.query.choices("by", &Grouping::ALL)?);
    let is_csv = call.query.choices("format", &["json", "csv"])?.contains(&"csv");
    let report = call.service.usage(&user, call.period("30d")?, by, Freshness::Latest).await?;
    if !is_csv {
        return call.json(|_| report).await;
    }
    let rows = call.service.render(move |_| report.csv()).await?;
    let name = (CONTENT_DISPOSITION, "attachment; filename=\"usage.csv\"");
    Ok(HttpResponse::Ok().content_type("text/csv; charset=utf-8").insert_header(name).body(rows))
}

/// What recurring jobs hold and do not use, and the sizes that would do.
#[utoipa::path(get, path = "/heddle/v1/waste", responses((status = OK, body = WasteReport)), params(
    ("since" = Option<String>, Query, description = "As for usage, but rounded to whole days."),
    ("until" = Option<String>, Query),
    ("minRuns" = Option<u32>, Query, description = "How often a job must have run. The default is 2."),
))]
pub async fn waste(call: &Call) -> Reply {
    let (user, min_runs) =
        (call.user().await?, call.query.number::<u32>("minRuns")?.unwrap_or(WasteReport::USUAL_MIN_RUNS));
    let report = call.service.waste(&user, call.period("30d")?, min_runs.into(), Freshness::Latest).await?;
    call.json(|_| report).await
}

/// A queue's use over time, with that of its descendants.
#[utoipa::path(get, path = "/heddle/v1/queues/{queue}/history", responses((status = OK, body = Series)), params(
    ("queue" = String, Path),
    ("since" = Option<String>, Query, description = "As for usage. The default is `1d`."),
    ("until" = Option<String>, Query),
))]
pub async fn of_queue(call: &Call) -> Reply {
    let (viewer, name) = (call.viewer().await?, call.segment("queue"));
    // A full path may be that of a queue that has been removed.
    let path = find(&call.cluster().view(), &name).map(|queue| queue.path.to_string());
    let path = path.or_else(|unknown| if name.starts_with("root.") { Ok(name) } else { Err(unknown) })?;
    let series = call.service.queue_series(&viewer, path, call.period("1d")?, Freshness::Latest).await?;
    call.json(|_| series).await
}

/// What an application asked for and used, why it waited, and its preemptions.
#[utoipa::path(get, path = "/heddle/v1/apps/{app}/history", params(("app" = String, Path)), responses((status = OK, body = AppHistory)))]
pub async fn of_app(call: &Call) -> Reply {
    let history = call.service.app_history(&call.viewable_app().await?, Freshness::Latest).await?;
    call.json(|_| history).await
}

/// A past period's workload, for `heddle simulate --since`, as one JSON object a line.
#[utoipa::path(post, path = "/heddle/v1/admin/workload", responses((status = OK, body = String, content_type = "application/x-ndjson")), params(
    ("since" = Option<String>, Query, description = "As for usage. The default is `1d`."),
    ("until" = Option<String>, Query),
    ("suggested" = Option<bool>, Query, description = "Give containers the sizes that `waste` suggests."),
))]
pub async fn workload(call: &Call) -> Reply {
    let parts = call
        .service
        .replay_stream(&call.admin().await?, call.period("1d")?, call.query.flag("suggested")?)
        .await?;
    let lines = stream::try_unfold(parts, |parts: ReplayStream| async {
        // An empty part would end the reply.
        let line = |(lines, rest): (Vec<u8>, _)| {
            (if lines.is_empty() { Bytes::from_static(b"\n") } else { lines.into() }, rest)
        };
        parts.next().await.map(|part| part.map(line))
    });
    Ok(HttpResponse::Ok().content_type("application/x-ndjson").streaming(lines))
}

/// The versions of the queues' settings, newest first.
#[utoipa::path(get, path = "/heddle/v1/admin/conf-versions", responses((status = OK, body = [ConfVersion])),
    params(("limit" = Option<usize>, Query, description = "100 by default, and at most 1,000.")))]
pub async fn conf_versions(call: &Call) -> Reply {
    let versions = call
        .service
        .conf_versions(&call.admin().await?, call.query.number("limit")?.unwrap_or(100).min(1000))
        .await?;
    call.json(|_| versions).await
}

fn version(call: &Call) -> Result<i64, Fault> {
    let text = call.segment("version");
    text.trim().parse().map_err(|_| Fault::bad_request(format!("The version {text:.100} is not a number.")))
}

/// How the settings differ between two versions.
#[utoipa::path(get, path = "/heddle/v1/admin/conf-versions/{version}/diff", responses((status = OK, body = ConfDifference)),
    params(("version" = i64, Path), ("to" = Option<i64>, Query, description = "The default is the latest.")))]
pub async fn conf_difference(call: &Call) -> Reply {
    let diff =
        call.service.conf_difference(&call.admin().await?, version(call)?, call.query.number("to")?).await?;
    call.json(|_| ConfDifference { diff }).await
}

/// Puts Capacity's settings back as they were in a version.
#[utoipa::path(post, path = "/heddle/v1/admin/conf-versions/{version}/rollback", params(("version" = i64, Path)),
    responses((status = NO_CONTENT, description = "They are in force.")))]
pub async fn roll_back(call: &Call) -> Reply {
    call.service.roll_back_conf(&call.admin().await?, version(call)?).await?;
    Ok(HttpResponse::NoContent().finish())
}
