//! `scheduler-conf`: reading, checking and changing Capacity's settings while it runs.

use std::collections::BTreeMap;

use actix_web::HttpResponse;
use heddle_service::{ConfUpdate, Error, QueueUpdate};

use super::body::Body;
use super::doc::{Root, fields};
use crate::call::{Call, Reply};
use crate::fault::Fault;

const TEXT: &str = "text/plain; charset=utf-8";

async fn list(call: &Call, settings: BTreeMap<String, String>) -> Reply {
    call.answer_at_length(Root::Bare("configuration"), |doc, _| {
        doc.list("property", settings, |doc, (name, value)| fields!(doc; "name" => name, "value" => value));
    })
    .await
}

pub async fn show(call: &Call) -> Reply {
    list(call, call.service.scheduler_conf(&call.admin().await?)?).await
}

pub async fn validate(call: &Call) -> Reply {
    match call.service.validate_scheduler_conf(&call.admin().await?, &read_update(call)?).await {
        Ok(settings) => list(call, settings).await,
        Err(error) => refusal("CapacityScheduler configuration validation failed:", error),
    }
}

pub async fn change(call: &Call) -> Reply {
    match call.service.update_scheduler_conf(&call.admin().await?, &read_update(call)?).await {
        Ok(()) => {
            Ok(HttpResponse::Ok().content_type(TEXT).body("Configuration change successfully applied."))
        }
        Err(error) => refusal("Failed to re-init queues :", error),
    }
}

/// Invalid settings are refused in plain text, as Hadoop does.
fn refusal(heading: &str, error: Error) -> Reply {
    let Error::Configuration(report) = error else { return Err(error.into()) };
    Ok(HttpResponse::BadRequest().content_type(TEXT).body(format!("{heading} {report}")))
}

fn read_update(call: &Call) -> Result<ConfUpdate, Fault> {
    let body = call.fields("sched-conf")?;
    body.only(&["add-queue", "remove-queue", "update-queue", "global-updates", "subClusterId"])?;
    Ok(ConfUpdate {
        remove: body.all("remove-queue").map(|queue| queue.own_text().trim().to_owned()).collect(),
        add: body.all("add-queue").map(read_queue).collect::<Result<_, _>>()?,
        update: body.all("update-queue").map(read_queue).collect::<Result<_, _>>()?,
        global: read_settings(&body, "global-updates")?,
    })
}

fn read_queue(queue: &Body) -> Result<QueueUpdate, Fault> {
    queue.only(&["queue-name", "params"])?;
    Ok(QueueUpdate { path: queue.required("queue-name")?, params: read_settings(queue, "params")? })
}

fn read_settings(body: &Body, name: &str) -> Result<Vec<(String, String)>, Fault> {
    Ok(body.entries(name)?.into_iter().map(|(key, value)| (key.into(), value.own_text().into())).collect())
}
