//! An application's attempts and their containers.

use heddle_actors::cluster::{AppRecord, AttemptRecord, Signal};
use heddle_policy::container::Container;
use heddle_policy::{AttemptId, ContainerId};
use heddle_service::Service;
use heddle_service::links::{container_log_url, tracking_url};

use super::doc::{Doc, Root, fields};
use crate::call::{Call, Reply};
use crate::fault::Fault;
use crate::links;
use crate::query::choose;

const NOT_KNOWN: &str = "N/A";

pub async fn list(call: &Call) -> Reply {
    let app = call.app().await?;
    let viewable = call.viewer().await?.viewable(&app, &call.cluster().view());
    let blacklist = match &viewable {
        Some(app) => call.service.blacklist(app).await?,
        None => Vec::new(),
    };
    call.answer(Root::Wrapped("appAttempts"), |doc| {
        doc.list("appAttempt", &app.attempts, |doc, attempt| {
            let container = attempt.am_container.as_deref().filter(|_| viewable.is_some());
            let of_container = |text: &dyn Fn(&Container) -> String| container.map(text).unwrap_or_default();
            let is_current = attempt.id == app.attempt().id;
            fields!(doc;
                "id" => attempt.id.number,
                "startTime" => attempt.started,
                "finishedTime" => attempt.finished.unwrap_or(0),
                "containerId" => of_container(&|container| container.id.to_string()),
                "nodeHttpAddress" => of_container(&links::node_web_address),
                "nodeId" => of_container(&|container| container.node.id.to_string()),
                "logsLink" => of_container(&|container| container_log_url(container, app.user())),
                "blacklistedNodes" => if is_current { blacklist.join(",") } else { String::new() },
                "nodesBlacklistedBySystem" => attempt.avoided.join(","),
                "appAttemptId" => attempt.id,
                "exportPorts" => container.map(|_| "null"),
                "appAttemptState" => attempt.state.name(),
            );
        });
    })
}

fn attempt<'a>(call: &Call, app: &'a AppRecord) -> Result<&'a AttemptRecord, Fault> {
    let id: AttemptId = call.id("attempt")?;
    app.find_attempt(id)
        .ok_or_else(|| Fault::not_found(format!("ApplicationAttempt with id '{id}' doesn't exist in RM.")))
}

pub async fn one(call: &Call) -> Reply {
    let (app, view) = (call.viewable_app().await?, call.cluster().view());
    let attempt = attempt(call, &app)?;
    let diagnostics = if attempt.state.is_final() {
        (*attempt.diagnostics).into()
    } else {
        call.service.diagnostics(&app, &view)
    };
    call.answer(Root::Quoted("appAttempt"), |doc| {
        fields!(doc;
            "appAttemptId" => attempt.id,
            "host" => attempt.host.as_deref().unwrap_or(NOT_KNOWN),
            "rpcPort" => attempt.rpc_port,
            "trackingUrl" => tracking_url(&call.service.addresses, attempt),
            "originalTrackingUrl" => attempt.tracking_url.as_deref().unwrap_or(NOT_KNOWN),
            "diagnosticsInfo" => &*diagnostics,
            "appAttemptState" => attempt.state.name(),
            "amContainerId" => attempt.am_container.as_ref().map(|container| container.id),
            "startedTime" => attempt.started,
            "finishedTime" => attempt.finished.unwrap_or(0),
        );
    })
}

pub async fn containers(call: &Call) -> Reply {
    let app = call.viewable_app().await?;
    let containers = call.service.containers_of_attempt(&app, attempt(call, &app)?.id).await?;
    call.answer_at_length(Root::Quoted("containers"), move |doc, service| {
        doc.list("container", &containers, |doc, container| write_container(doc, service, &app, container));
    })
    .await
}

pub async fn container(call: &Call) -> Reply {
    let (app, id) = (call.viewable_app().await?, call.id::<ContainerId>("container")?);
    if id.app() != attempt(call, &app)?.id.app {
        return Err(Fault::not_found(format!("Container {id} does not belong to {}", app.id)));
    }
    let container = call.service.container(&app, id).await?;
    call.answer(Root::Quoted("container"), |doc| write_container(doc, &call.service, &app, &container))
}

fn write_container(doc: &mut Doc, service: &Service, app: &AppRecord, container: &Container) {
    fields!(doc;
        "containerId" => container.id,
        "allocatedMB" => container.size.mb(),
        "allocatedVCores" => container.size.vcores(),
        "assignedNodeId" => container.node.id,
        "priority" => container.key.priority,
        "startedTime" => service.cluster.clock().to_wall(container.granted_at),
        "finishedTime" => 0,
        "elapsedTime" => service.cluster.now().saturating_sub(container.granted_at),
        "logUrl" => container_log_url(container, app.user()),
        "containerExitStatus" => 0,
        "containerState" => "RUNNING",
        "nodeHttpAddress" => format!("{}://{}", heddle_api::logs::node_scheme(), links::node_web_address(container)),
        "nodeId" => container.node.id,
        "exposedPorts" => "",
    );
    let config = service.cluster.config();
    doc.object("allocatedResources", |doc| {
        doc.list("entry", config.types.kinds.iter().zip(container.size.0), |doc, (kind, value)| {
            fields!(doc; "key" => kind.name, "value" => value);
        });
    });
}

pub async fn signal(call: &Call) -> Reply {
    let signal = choose("command", &call.segment("command"), Signal::ALL)?;
    call.service.signal(&call.user().await?, call.id("container")?, signal).await?;
    super::done()
}
