//! The routes that only read. The comment on each is its description in OpenAPI.

use heddle_api::model::{App, AppPage, Audit, Container, Explanation, Node, Overview, Preemptions, Queue};
use heddle_policy::preemption::record::KILLS_KEPT;
use heddle_policy::view::{QueueView, SchedulerView};

use crate::call::{Call, Reply};
use crate::fault::Fault;
use crate::select::{Paging, Selection};
use crate::{describe, select};

/// The cluster at a glance.
#[utoipa::path(get, path = "/heddle/v1/cluster", responses((status = OK, body = Overview)))]
pub async fn cluster(call: &Call) -> Reply {
    call.json(describe::overview).await
}

pub(super) fn find<'a>(view: &'a SchedulerView, name: &str) -> Result<&'a QueueView, Fault> {
    view.queue_called(name.trim()).ok_or_else(|| {
        let named = view.queues.iter().filter(|queue| queue.name() == name).take(10);
        match named.map(|queue| &*queue.path).collect::<Vec<_>>().join(", ") {
            paths if paths.is_empty() => Fault::not_found(format!("Unknown queue: {name}")),
            paths => {
                Fault::bad_request(format!("Several queues are called {name}. Give a full path: {paths}"))
            }
        }
    })
}

/// The queue tree, each parent before its children.
#[utoipa::path(get, path = "/heddle/v1/queues", responses((status = OK, body = [Queue])),
    params(("under" = Option<String>, Query, description = "The queue at the top. The default is root.")))]
pub async fn queues(call: &Call) -> Reply {
    let view = call.cluster().view();
    let top = view.queue_positions[&find(&view, call.query.one("under").unwrap_or("root"))?.path];
    call.json(move |service| describe::queue_tree(&view, &view.queues[top], service.cluster.now(), |_| true))
        .await
}

/// One queue.
#[utoipa::path(get, path = "/heddle/v1/queues/{queue}", responses((status = OK, body = Queue)),
    params(("queue" = String, Path, description = "A full path, or a name that only one queue has.")))]
pub async fn queue(call: &Call) -> Reply {
    let view = call.cluster().view();
    let at = view.queue_positions[&find(&view, &call.segment("queue"))?.path];
    call.json(move |service| {
        describe::queue_tree(&view, &view.queues[at], service.cluster.now(), |_| false).pop()
    })
    .await
}

/// A page of applications.
///
/// It also takes every filter of `/ws/v1/cluster/apps`.
#[utoipa::path(get, path = "/heddle/v1/apps", responses((status = OK, body = AppPage)), params(
    ("states" = Option<String>, Query, description = "States, joined by commas."),
    ("queue" = Option<String>, Query, description = "A queue, which stands for its descendants too."),
    ("user" = Option<String>, Query),
    ("waiting" = Option<bool>, Query, description = "Only applications that wait for something."),
    ("search" = Option<String>, Query, description = "Part of an id, name, user, queue or tag."),
    ("sort" = Option<String>, Query, description = "`oldest` (the default), `newest`, `memory` or `wait`."),
    ("limit" = Option<usize>, Query, description = "100 by default, and at most 1,000."),
    ("after" = Option<String>, Query, description = "The `next` of the page before."),
    ("offset" = Option<usize>, Query, description = "How many to skip."),
))]
pub async fn apps(call: &Call) -> Reply {
    let paging = Paging::first("oldest", 100).or_as_asked(&call.query)?;
    let page = Selection::read(call).await?.page(call, paging).await?;
    call.json(|_| page).await
}

/// One application.
#[utoipa::path(get, path = "/heddle/v1/apps/{app}", params(("app" = String, Path)), responses((status = OK, body = App)))]
pub async fn app(call: &Call) -> Reply {
    let (app, reader) = (call.app().await?, call.viewer().await?);
    call.json(move |service| describe::app(service, &service.cluster.view(), &app, &reader)).await
}

/// Why an application waits.
#[utoipa::path(get, path = "/heddle/v1/apps/{app}/explain", params(("app" = String, Path)), responses((status = OK, body = Explanation)))]
pub async fn explain(call: &Call) -> Reply {
    let app = call.viewable_app().await?;
    call.json(move |service| describe::explanation(&service.cluster, &app)).await
}

/// An application's live containers, oldest first.
#[utoipa::path(get, path = "/heddle/v1/apps/{app}/containers", params(("app" = String, Path)), responses((status = OK, body = [Container])))]
pub async fn containers(call: &Call) -> Reply {
    let (app, view) = (call.viewable_app().await?, call.cluster().view());
    let live = call.service.containers(&app).await?;
    call.json(move |service| {
        live.iter().map(|container| describe::container(service, &view, &app, container)).collect::<Vec<_>>()
    })
    .await
}

/// Nodes, in order of id.
#[utoipa::path(get, path = "/heddle/v1/nodes", responses((status = OK, body = [Node])),
    params(("states" = Option<String>, Query, description = "States, joined by commas. The default is all.")))]
pub async fn nodes(call: &Call) -> Reply {
    let (nodes, config) = (call.nodes().await?, call.cluster().config());
    call.json(move |_| nodes.iter().map(|node| describe::node(node, &config.types)).collect::<Vec<_>>()).await
}

/// One node.
#[utoipa::path(get, path = "/heddle/v1/nodes/{node}", params(("node" = String, Path)), responses((status = OK, body = Node)))]
pub async fn node(call: &Call) -> Reply {
    let node = describe::node(&call.node()?, &call.service.types);
    call.json(|_| node).await
}

/// Which containers were killed, for whom and by which rule.
#[utoipa::path(get, path = "/heddle/v1/preemptions", responses((status = OK, body = Preemptions)), params(
    ("app" = Option<String>, Query, description = "Only what this application lost, and what was taken for it."),
    ("limit" = Option<usize>, Query, description = "1,000 by default. The latest 10,000 kills are kept."),
))]
pub async fn preemptions(call: &Call) -> Reply {
    let app = call.query.one("app").map(str::parse).transpose()?;
    let limit = select::limit(&call.query)?.unwrap_or(1000);
    let earlier = call.service.earlier_preemptions(app, limit.min(KILLS_KEPT)).await;
    call.json(move |service| describe::preemptions(&service.cluster, app, limit, earlier)).await
}

/// Checks the scheduler's accounts.
///
/// Nodes, applications and queues must agree. This is work for the allocator, so it is for administrators.
#[utoipa::path(get, path = "/heddle/v1/audit", responses((status = OK, body = Audit)))]
pub async fn audit(call: &Call) -> Reply {
    let discrepancies = call.service.audit_scheduler(&call.admin().await?).await?;
    call.json(|_| Audit { balanced: discrepancies.is_empty(), discrepancies }).await
}
