//! The live stream of events.

use std::convert::Infallible;
use std::time::Duration;

use actix_web::HttpResponse;
use actix_web::web::Bytes;
use futures_util::{StreamExt, stream};
use heddle_actors::cluster;
use heddle_api::model::Event;
use heddle_service::{ClusterReader, Viewer};
use tokio::sync::Semaphore;
use tokio::sync::broadcast::error::RecvError;

use crate::call::{Call, Reply};
use crate::describe;
use crate::fault::Fault;
use crate::select::restricted_viewer;

const MAX_LISTENERS: usize = 256;
/// A write is also how a listener that has gone is noticed.
const KEEP_ALIVE: Duration = Duration::from_secs(10);

/// Server-sent events, from now on.
///
/// Each `data` line is one JSON object. A reader that falls behind never holds up the scheduler: it is
/// told how many events it missed.
#[utoipa::path(get, path = "/heddle/v1/events", responses((status = OK, body = Event, content_type = "text/event-stream")))]
pub async fn events(call: &Call) -> Reply {
    static LISTENERS: Semaphore = Semaphore::const_new(MAX_LISTENERS);
    let permit = LISTENERS
        .try_acquire()
        .map_err(|_| Fault::unavailable(format!("{MAX_LISTENERS} clients are listening already.")))?;
    let listener = (call.cluster().events(), call.cluster().clone(), restricted_viewer(call).await?, permit);
    let lines = stream::unfold(listener, |mut listener| async {
        let (events, cluster, viewer, _) = &mut listener;
        let event = loop {
            match tokio::time::timeout(KEEP_ALIVE, events.recv()).await {
                Ok(Ok(event)) if is_hidden(&event, cluster, viewer.as_ref()) => {}
                Ok(Ok(event)) => break describe::event(event),
                Ok(Err(RecvError::Lagged(count))) => break Event::Missed { count },
                Ok(Err(RecvError::Closed)) => return None,
                Err(_) => return Some((":\n\n".to_owned(), listener)),
            }
        };
        Some((format!("data: {}\n\n", serde_json::to_string(&event).ok()?), listener))
    });
    let lines = stream::iter([": listening\n\n".to_owned()]).chain(lines);
    Ok(HttpResponse::Ok()
        .content_type("text/event-stream")
        .streaming(lines.map(|line| Ok::<_, Infallible>(Bytes::from(line)))))
}

fn is_hidden(event: &cluster::Event, cluster: &ClusterReader, viewer: Option<&Viewer>) -> bool {
    matches!((event, viewer), (cluster::Event::App(app), Some(who)) if !who.may_view(app, &cluster.view()))
}
