//! `scheduler-conf`: reading, checking and changing Capacity's settings while it runs.

use std::collections::BTreeMap;

use actix_web::HttpResponse;

use super::conf_edit::{Draft, PREFIX};
use super::doc::{Root, fields};
use crate::config::{self, Loaded, Source};
use crate::http::call::{Call, Reply};
use crate::http::fault::Fault;
use crate::service::RefreshError;

fn settings(loaded: &Loaded) -> Result<BTreeMap<String, String>, Fault> {
    if loaded.scheduler.as_capacity().is_none() {
        return Err(Fault::bad_request("scheduler-conf is served only under the Capacity scheduler."));
    }
    Ok(loaded
        .properties
        .starting_with(PREFIX)
        .map(|(key, value)| (key.to_owned(), value.to_owned()))
        .collect())
}

async fn list(call: &Call, settings: BTreeMap<String, String>) -> Reply {
    call.answer_at_length(Root::Bare("configuration"), |doc, _| {
        doc.list("property", settings, |doc, (name, value)| fields!(doc; "name" => name, "value" => value));
    })
    .await
}

pub async fn show(call: &Call) -> Reply {
    call.admin().await?;
    list(call, settings(&call.service.loaded())?).await
}

/// The request's changes, on top of those that were made before.
fn edits(call: &Call, source: &Source) -> Result<Vec<(String, Option<String>)>, Fault> {
    let mut draft = Draft { settings: settings(&call.service.loaded())?, edits: BTreeMap::new() };
    draft.apply(&call.fields("sched-conf")?)?;
    if let Some((key, _)) = source.overrides.iter().find(|(key, _)| draft.edits.contains_key(key)) {
        return Err(Fault::bad_request(format!("{key} is set with -D, which no change can override.")));
    }
    let merged: BTreeMap<_, _> = source.capacity_edits.iter().cloned().chain(draft.edits).collect();
    Ok(merged.into_iter().collect())
}

/// Runs the validator of a refresh against a snapshot. The scheduler never hears of it.
pub async fn validate(call: &Call) -> Reply {
    call.admin().await?;
    let mut source = call.service.source();
    source.capacity_edits = edits(call, &source)?;
    let checked = call.render(move |service| {
        let loaded = config::load(&source).map_err(|report| report.to_string())?;
        let faults = service.cluster.view().check_refresh(&loaded.scheduler);
        if faults.is_empty() {
            Ok(loaded)
        } else {
            Err(faults.into_iter().map(|fault| fault.message).collect::<Vec<_>>().join("\n"))
        }
    });
    match checked.await? {
        Ok(loaded) => list(call, settings(&loaded)?).await,
        Err(why) => Ok(refusal(format!("CapacityScheduler configuration validation failed: {why}"))),
    }
}

pub async fn change(call: &Call) -> Reply {
    call.admin().await?;
    let turn = call.service.turn_to_refresh().await;
    match turn.refresh(edits(call, &call.service.source())?).await {
        Ok(()) => {
            Ok(HttpResponse::Ok().content_type(TEXT).body("Configuration change successfully applied."))
        }
        Err(RefreshError::Invalid(report)) => Ok(refusal(format!("Failed to re-init queues : {report}"))),
        Err(RefreshError::Cluster(error)) => Err(error.into()),
    }
}

const TEXT: &str = "text/plain; charset=utf-8";

/// These two routes answer in plain text, as Hadoop's do.
fn refusal(why: String) -> HttpResponse {
    HttpResponse::BadRequest().content_type(TEXT).body(why)
}
