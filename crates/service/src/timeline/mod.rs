//! Publishes applications to a version 1 timeline server. Only each one's latest state waits, so a server that is
//! slow or away costs little memory, and no scheduling waits for it.

mod entities;

use std::sync::Arc;
use std::time::Duration;

use heddle_actors::cluster::{AppRecord, Event};
use heddle_api::links::escaped;
use heddle_api::negotiate::{HttpError, Negotiator};
use heddle_kerberos::Initiator;
use serde_json::{Value, json};
use tokio::sync::broadcast::error::RecvError;
use tokio::time::sleep;

use crate::service::{Service, blocking};

const APPS_PER_REQUEST: usize = 100;
const PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const TIMEOUT: Duration = Duration::from_secs(30);

/// It returns at once if there is no timeline server, and otherwise never.
pub async fn publish_to_timeline(service: Arc<Service>) {
    let loaded = service.loaded();
    let Some(url) = loaded.server.timeline_url() else { return };
    let config = ureq::Agent::config_builder()
        .proxy(None)
        .max_redirects(0)
        .http_status_as_error(false)
        .timeout_global(Some(TIMEOUT));
    let tls = url.starts_with("https:").then(|| heddle_security::tls::client(&loaded.server.web.authorities));
    let agent = match tls.transpose() {
        Ok(tls) => config.tls_config(tls.unwrap_or_default()).build().new_agent(),
        Err(error) => return tracing::error!(%error, "nothing is published to the timeline server"),
    };
    let url = format!("{url}?user.name={}", escaped(service.security.own_user().unwrap_or("yarn")));
    tokio::join!(follow(&service), send(&service, agent, url));
}

async fn follow(service: &Service) {
    let mut events = service.cluster.events();
    // What an earlier leader had yet to send, or events that came too fast, are made up for by sending all.
    let mut event = Err(RecvError::Lagged(0));
    loop {
        match event {
            Ok(Event::App(app)) => service.timeline.add(app),
            Ok(_) => {}
            Err(RecvError::Lagged(_)) => {
                service.cluster.apps().into_iter().for_each(|app| service.timeline.add(app))
            }
            Err(RecvError::Closed) => return,
        }
        event = events.recv().await;
    }
}

async fn send(service: &Arc<Service>, agent: ureq::Agent, url: String) {
    let (backlog, mut pause) = (&service.timeline, PAUSE);
    let initiator = service.security.initiator().cloned().unwrap_or(Initiator::TicketCache);
    let negotiator = Arc::new(Negotiator::new(initiator, None));
    loop {
        let batch = backlog.first(APPS_PER_REQUEST);
        if batch.is_empty() || service.cluster.require_leading().is_err() {
            sleep(PAUSE).await;
            continue;
        }
        // An attempt may end after the last event of its application.
        let latest: Vec<_> =
            batch.iter().map(|app| service.cluster.app(app.id).unwrap_or_else(|| app.clone())).collect();
        let is_ending = |app: &AppRecord| app.state.is_final() && !app.attempt().state.is_final();
        let ending: Vec<_> = latest
            .iter()
            .filter(|app| is_ending(app) && service.cluster.app(app.id).is_some())
            .map(|app| app.id)
            .collect();
        let (agent, url, addresses, negotiator) =
            (agent.clone(), url.clone(), service.addresses.clone(), negotiator.clone());
        let posted = blocking(move || {
            let entities: Vec<_> = latest.iter().flat_map(|app| entities::of(app, &addresses)).collect();
            post(&agent, &negotiator, &url, &json!({ "entities": entities }))
        });
        let refused = match posted.await {
            Err(_) => return,
            Ok(Ok(refused)) => refused,
            Ok(Err(HttpError::Http(ureq::Error::StatusCode(400 | 413)))) => batch.len(),
            Ok(Err(error)) => {
                tracing::warn!(%error, waiting = backlog.waiting(), "cannot publish to the timeline server, and will try again");
                pause = (pause * 2).min(LONGEST_PAUSE);
                sleep(pause).await;
                continue;
            }
        };
        if refused > 0 {
            tracing::warn!(refused, "the timeline server has refused entities");
            backlog.count_lost(refused);
        }
        batch.iter().filter(|app| !ending.contains(&app.id)).for_each(|sent| backlog.remove(sent));
        pause = PAUSE;
        if batch.len() < APPS_PER_REQUEST || !ending.is_empty() {
            sleep(PAUSE).await;
        }
    }
}

/// Returns how many entities were refused.
fn post(
    agent: &ureq::Agent,
    negotiator: &Negotiator,
    url: &str,
    entities: &Value,
) -> Result<usize, HttpError> {
    let body = entities.to_string();
    let request =
        ureq::http::Request::post(url).header("content-type", "application/json").body(body.as_bytes());
    let mut reply = negotiator.run(agent, request.map_err(ureq::Error::from)?, None)?;
    if !reply.status().is_success() {
        return Err(ureq::Error::StatusCode(reply.status().as_u16()).into());
    }
    Ok(reply.body_mut().read_json::<Value>()?["errors"].as_array().map_or(0, Vec::len))
}
