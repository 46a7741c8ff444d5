//! The description of `/heddle/v1`, made from the handlers and their types.

use utoipa::OpenApi;

use super::{admin, events, history, reads, what_if};
use crate::call::{Call, Reply};
use crate::{json_api, logs};

#[derive(OpenApi)]
#[openapi(
    info(
        title = "Heddle",
        description = "Times are milliseconds since the Unix epoch. The query parameter `user.name` says who calls. \
                       A refusal has a 4xx or 5xx status, and a JSON body whose `message` names the cause.",
    ),
    paths(
        reads::cluster,
        reads::queues,
        reads::queue,
        reads::apps,
        reads::app,
        reads::explain,
        reads::containers,
        logs::list,
        logs::download,
        reads::nodes,
        reads::node,
        reads::preemptions,
        reads::audit,
        events::events,
        admin::refresh_queues,
        admin::conf_changes,
        admin::drop_conf_changes,
        admin::refresh_nodes,
        admin::refresh_groups,
        admin::fail_attempt,
        what_if::plan,
        what_if::trace,
        history::usage,
        history::waste,
        history::of_queue,
        history::of_app,
        history::workload,
        history::conf_versions,
        history::conf_difference,
        history::roll_back,
    )
)]
struct Description;

pub async fn describe(call: &Call) -> Reply {
    call.json(|_| description()).await
}

fn description() -> utoipa::openapi::OpenApi {
    Description::openapi().merge_from(json_api::Description::openapi())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::operator_api::{ADMIN, READS};

    #[test]
    fn every_route_is_described() {
        let described = description().paths.paths;
        for (prefix, routes) in
            [("/heddle/v1", &READS), ("/heddle/v1/admin", &ADMIN), ("", &json_api::ROUTES)]
        {
            for (_, path, _) in routes.table.iter().filter(|route| route.1 != "/openapi.json") {
                assert!(described.contains_key(&format!("{prefix}{path}")), "{path}");
            }
        }
    }
}
