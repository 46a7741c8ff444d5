//! Plans and traces, for administrators.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use actix_web::HttpResponse;
use actix_web::web::{self, Bytes};
use futures_util::stream;
use tokio::sync::{Semaphore, oneshot};

use crate::config::{self, Finding, Source, StandIns};
use crate::http::call::{Call, Reply};
use crate::http::fault::Fault;
use crate::http::model::plan::{Plan, PlanRequest};
use crate::service::Service;
use crate::simulate::{self, Recorder};

const AHEAD_SECONDS: u32 = 300;
const MAX_AHEAD_SECONDS: u32 = 3600;
const MAX_RECORDERS: usize = 4;
const RECORDING_PAUSE: Duration = Duration::from_millis(250);

/// What a refresh would read, were the request's files in place.
fn proposed(service: &Service, request: PlanRequest) -> Result<Source, Fault> {
    let (loaded, mut texts) = (service.loaded(), request.files);
    if let Some(text) = request.allocations {
        let name =
            loaded.scheduler.as_fair().map(|_| loaded.allocation_file.as_ref().and_then(|it| it.file_name()));
        let name = name.ok_or_else(|| {
            Fault::bad_request("That is an allocation file, and the scheduler is not Fair.")
        })?;
        texts.insert(name.map_or("fair-scheduler.xml".into(), |name| name.to_string_lossy().into()), text);
    }
    let mut source = service.source();
    source.dir.get_or_insert_with(|| ".".into());
    Ok(Source {
        stand_ins: Some(Arc::new(StandIns { texts, in_use: loaded.files.clone(), ..StandIns::default() })),
        ..source
    })
}

/// Says what a refresh to other files would do, and changes nothing.
#[utoipa::path(post, path = "/heddle/v1/admin/plan", request_body = PlanRequest, responses((status = OK, body = Plan)))]
pub async fn plan(call: &Call) -> Reply {
    // Each plan holds two copies of the scheduler.
    static TURN: Semaphore = Semaphore::const_new(1);
    call.admin().await?;
    let text = encoding_rs::UTF_8.decode(&call.body).0;
    let request: PlanRequest = crate::service::json::parse(&text).map_err(Fault::bad_request)?;
    let ahead = request.ahead_seconds.unwrap_or(AHEAD_SECONDS);
    if ahead > MAX_AHEAD_SECONDS {
        return Err(Fault::bad_request(format!("A plan looks at most {MAX_AHEAD_SECONDS} seconds ahead.")));
    }
    let turn =
        TURN.try_acquire().map_err(|_| Fault::busy("Another plan is being made. Try again shortly."))?;
    let source = proposed(&call.service, request)?;
    // The files are the caller's, though they are read as if they were in the server's folder.
    let folder = source.dir.as_ref().map(|dir| dir.join("").display().to_string()).unwrap_or_default();
    let line = |finding: &Finding| finding.to_string().trim_start_matches(&folder).to_owned();
    let lines = |findings: &[Finding]| findings.iter().map(line).collect();
    let plan = match call.render(move |_| config::load(&source)).await? {
        Err(report) => {
            Plan { errors: lines(&report.errors), warnings: lines(&report.warnings), ..Plan::default() }
        }
        Ok(loaded) => {
            let (fork, (reply, answer)) = (call.cluster().fork().await?, oneshot::channel());
            std::thread::spawn(move || {
                drop(reply.send((simulate::plan(fork, loaded.scheduler, ahead), turn)))
            });
            let (plan, _) = answer.await.map_err(|_| Fault::unavailable("The server is shutting down."))?;
            Plan { warnings: lines(&loaded.warnings), ..plan? }
        }
    };
    call.json(|_| plan).await
}

/// Records the workload for `heddle simulate`, as one JSON object a line.
#[utoipa::path(post, path = "/heddle/v1/admin/trace",
    params(("seconds" = Option<u32>, Query, description = "For how long. Without it, until the caller hangs up.")),
    responses((status = OK, body = String, content_type = "application/x-ndjson")))]
pub async fn trace(call: &Call) -> Reply {
    static SEATS: Semaphore = Semaphore::const_new(MAX_RECORDERS);
    call.admin().await?;
    let lasts = call.query.number::<u32>("seconds")?.map(|seconds| u64::from(seconds) * 1000);
    let seat = SEATS
        .try_acquire()
        .map_err(|_| Fault::busy(format!("{MAX_RECORDERS} traces are being recorded.")))?;
    let recorder = Recorder::start(call.cluster(), lasts).await?;
    let lines = stream::unfold((recorder, seat), |(mut recorder, seat)| async {
        if recorder.has_begun() {
            tokio::time::sleep(RECORDING_PAUSE).await;
        }
        let (lines, recorder) = web::block(|| (recorder.lines(), recorder)).await.ok()?;
        Some((Ok::<_, Infallible>(Bytes::from(lines?)), (recorder, seat)))
    });
    Ok(HttpResponse::Ok().content_type("application/x-ndjson").streaming(lines))
}
