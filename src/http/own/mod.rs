//! Heddle's own routes for operators, under `/heddle/v1`, and the probes beside them.

mod admin;
mod events;
mod openapi;
mod reads;
mod what_if;

use std::time::Duration;

use actix_web::HttpResponse;
use serde::Serialize;

use super::api::refuse;
use super::call::{Call, Reply, Routes, table};
use super::fault::Fault;
use super::{jmx, logs, metrics};
use crate::service::Service;

pub static READS: Routes = Routes {
    name: "heddle",
    refuse,
    table: table![
        GET "/openapi.json" => openapi::describe,
        GET "/cluster" => reads::cluster,
        GET "/queues" => reads::queues,
        GET "/queues/{queue}" => reads::queue,
        GET "/apps" => reads::apps,
        GET "/apps/{app}" => reads::app,
        GET "/apps/{app}/explain" => reads::explain,
        GET "/apps/{app}/containers" => reads::containers,
        GET "/apps/{app}/logs" => logs::list,
        GET "/containers/{container}/logs/{file}" => logs::download,
        GET "/nodes" => reads::nodes,
        GET "/nodes/{node}" => reads::node,
        GET "/preemptions" => reads::preemptions,
        GET "/audit" => reads::audit,
        GET "/events" => events::events,
    ],
};

pub static ADMIN: Routes = Routes {
    name: "heddle",
    refuse,
    table: table![
        POST "/refresh-queues" => admin::refresh_queues,
        GET "/conf-changes" => admin::conf_changes,
        POST "/drop-conf-changes" => admin::drop_conf_changes,
        POST "/refresh-nodes" => admin::refresh_nodes,
        POST "/refresh-groups" => admin::refresh_groups,
        POST "/attempts/{attempt}/fail" => admin::fail_attempt,
        POST "/plan" => what_if::plan,
        POST "/trace" => what_if::trace,
    ],
};

pub static PROBES: Routes = Routes {
    name: "monitoring",
    refuse,
    table: table![GET "/metrics" => metrics::scrape, GET "/jmx" => jmx::query, GET "/healthz" => alive, GET "/readyz" => ready],
};

impl Call {
    pub(super) async fn json<T: Serialize>(
        &self,
        make: impl FnOnce(&Service) -> T + Send + 'static,
    ) -> Reply {
        let text = self.render(|service| serde_json::to_vec(&make(service))).await?;
        let text = text.map_err(|cause| Fault::unavailable(cause.to_string()))?;
        Ok(HttpResponse::Ok().content_type("application/json").body(text))
    }
}

fn fine() -> Reply {
    Ok(HttpResponse::Ok().content_type("text/plain; charset=utf-8").body("ok\n"))
}

/// A panic in any actor ends the process, so a process that answers is whole.
async fn alive(_: &Call) -> Reply {
    fine()
}

/// Ready means that it leads, that its store can be written, and that the allocator gets through its mail.
async fn ready(call: &Call) -> Reply {
    const PATIENCE: Duration = Duration::from_secs(5);
    call.cluster().require_leading()?;
    call.cluster().require_store()?;
    if call.service.store.as_ref().is_some_and(|store| store.is_short_of_space()) {
        return Err(Fault::unavailable("The store's disk is full, so no new application is taken."));
    }
    match tokio::time::timeout(PATIENCE, call.cluster().fresh_view()).await {
        Ok(view) => view.map_err(Fault::from).and_then(|_| fine()),
        Err(_) => Err(Fault::unavailable(format!("The allocator has not answered for {PATIENCE:?}."))),
    }
}
