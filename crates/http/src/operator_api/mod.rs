//! Heddle's own routes for operators, under `/heddle/v1`, and the probes beside them.

mod admin;
mod events;
mod history;
mod openapi;
mod reads;
mod what_if;

use actix_web::HttpResponse;

use crate::call::{Call, Reply};
use crate::json_api::refuse;
use crate::routes::{Routes, table};
use crate::{jmx, logs, metrics};

pub static READS: Routes = Routes {
    name: "heddle",
    refuse,
    table: table![
        GET "/openapi.json" => openapi::describe,
        GET "/cluster" => reads::cluster,
        GET "/queues" => reads::queues,
        GET "/queues/{queue}" => reads::queue,
        GET "/queues/{queue}/history" => history::of_queue,
        GET "/apps" => reads::apps,
        GET "/apps/{app}" => reads::app,
        GET "/apps/{app}/explain" => reads::explain,
        GET "/apps/{app}/containers" => reads::containers,
        GET "/apps/{app}/history" => history::of_app,
        GET "/apps/{app}/logs" => logs::list,
        GET "/containers/{container}/logs/{file}" => logs::download,
        GET "/nodes" => reads::nodes,
        GET "/nodes/{node}" => reads::node,
        GET "/preemptions" => reads::preemptions,
        GET "/usage" => history::usage,
        GET "/waste" => history::waste,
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
        GET "/conf-versions" => history::conf_versions,
        GET "/conf-versions/{version}/diff" => history::conf_difference,
        POST "/conf-versions/{version}/rollback" => history::roll_back,
        POST "/refresh-nodes" => admin::refresh_nodes,
        POST "/refresh-groups" => admin::refresh_groups,
        POST "/attempts/{attempt}/fail" => admin::fail_attempt,
        POST "/plan" => what_if::plan,
        POST "/trace" => what_if::trace,
        POST "/workload" => history::workload,
    ],
};

pub static PROBES: Routes = Routes {
    name: "monitoring",
    refuse,
    table: table![GET "/metrics" => metrics::scrape, GET "/jmx" => jmx::query, GET "/healthz" => alive, GET "/readyz" => ready, GET "/isActive" => is_active],
};

fn fine() -> Reply {
    Ok(HttpResponse::Ok().content_type("text/plain; charset=utf-8").body("ok\n"))
}

/// A panic in any actor ends the process, so a process that answers is whole.
async fn alive(_: &Call) -> Reply {
    fine()
}

/// Hadoop's probe for load balancers. A server that no longer leads does not get this far.
async fn is_active(_: &Call) -> Reply {
    Ok(HttpResponse::Ok().content_type("text/plain; charset=utf-8").body("I am Active!"))
}

async fn ready(call: &Call) -> Reply {
    call.service.require_ready().await?;
    fine()
}
