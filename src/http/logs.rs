//! One address for an application's logs. The server knows where each container ran, and asks those
//! nodes on threads that answer no heartbeats. It keeps none of what they send.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use actix_web::http::StatusCode;
use actix_web::{HttpResponse, web};
use futures_util::{StreamExt, stream};
use heddle_actors::cluster::{Access, AppRecord, Stay, exit};
use heddle_policy::{ContainerId, NodeId};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::call::{Call, Reply};
use super::chunks;
use super::fault::Fault;
use super::model::{Absence, AppLogs, ContainerLogs, Missing};
use crate::logs::{self, LogFile, LogReader, NodeFault, NodeLogs};
use crate::security::passes::log_pass;
use crate::service::Service;
use crate::words::moment;

const DEFAULT_LIMIT: usize = 100;
const MAX_LIMIT: usize = 1000;
const NODES_AT_ONCE: usize = 8;
const PATIENCE: Duration = Duration::from_secs(30);
static LISTINGS: Semaphore = Semaphore::const_new(32);
static DOWNLOADS: Semaphore = Semaphore::const_new(64);

/// Which of an application's containers to tell of.
pub struct Choice {
    /// Empty for all.
    pub containers: BTreeSet<ContainerId>,
    pub offset: usize,
    pub limit: usize,
    pub with_files: bool,
}

/// An application's logs.
///
/// Each container that it has or had is listed with its files, or with the reason why they are missing.
#[utoipa::path(get, path = "/heddle/v1/apps/{app}/logs", responses((status = OK, body = AppLogs)),
    params(
        ("app" = String, Path),
        ("containers" = Option<String>, Query, description = "Only these, joined by commas."),
        ("offset" = Option<usize>, Query),
        ("limit" = Option<usize>, Query, description = "100 by default, and at most 1,000."),
        ("files" = Option<bool>, Query, description = "If false, no node is asked and there is no default limit."),
    ))]
pub async fn list(call: &Call) -> Reply {
    let with_files = call.query.one("files").is_none() || call.query.flag("files")?;
    let limit = call.query.number("limit")?;
    let choice = Choice {
        containers: call.query.list("containers").map(str::parse).collect::<Result<_, _>>()?,
        offset: call.query.number("offset")?.unwrap_or(0),
        limit: match with_files {
            true => limit.unwrap_or(DEFAULT_LIMIT).min(MAX_LIMIT),
            false => limit.unwrap_or(usize::MAX),
        },
        with_files,
    };
    let logs = gather(call, &call.viewable_app().await?, choice).await?;
    call.json(move |_| logs).await
}

/// The bytes of one log file.
#[utoipa::path(get, path = "/heddle/v1/containers/{container}/logs/{file}",
    responses((status = OK, body = String, content_type = "text/plain")),
    params(
        ("container" = String, Path),
        ("file" = String, Path),
        ("start" = Option<u64>, Query, description = "The first byte."),
        ("end" = Option<u64>, Query, description = "The byte after the last. The default is the file's end."),
    ))]
pub async fn download(call: &Call) -> Reply {
    let (start, end) = (call.query.number("start")?.unwrap_or(0), call.query.number("end")?);
    let found = Found::at(call).await?;
    let end = found.file.bytes.min(end.unwrap_or(u64::MAX));
    let part = end.min(start)..end;
    let mut response = HttpResponse::Ok();
    response.content_type("text/plain; charset=utf-8").no_chunking(part.end - part.start);
    let (turn, reader) = (take_turn(&DOWNLOADS).await?, found.read(part));
    Ok(response.streaming(chunks(reader).inspect(move |_| {
        let _held = &turn;
    })))
}

/// The file that a route's `{container}` and `{file}` name.
pub struct Found {
    pub container: ContainerId,
    pub file: LogFile,
    node: NodeLogs,
}

impl Found {
    pub async fn at(call: &Call) -> Result<Self, Fault> {
        let (container, name): (ContainerId, _) = (call.id("container")?, call.segment("file"));
        let app = call.cluster().app_for(container.app(), &call.caller().await?, Access::View)?;
        let stays = call.cluster().roll(app.id, Some(container)).await?.stays;
        let unknown = || Fault::not_found(format!("The server knows of no container {container}."));
        let (stay, service) = (stays.into_iter().next().ok_or_else(unknown)?, call.service.clone());
        let listed = on_a_thread(move || {
            let node = locate(&service, &app, &stay.node.id)?;
            let files = node.files(container).map_err(|fault| missing(&stay, &fault))?;
            Ok::<_, Missing>((node, files))
        });
        let (node, files) = listed.await?.map_err(|why| {
            let is_fault = matches!(why.reason, Absence::NodeSilent | Absence::NodeRefused);
            let status = if is_fault { StatusCode::BAD_GATEWAY } else { StatusCode::NOT_FOUND };
            Fault::new(status, format!("The logs of {container} are missing. {}", why.sentence))
        })?;
        let file = files.into_iter().find(|file| file.name == name);
        let file = file.ok_or_else(|| Fault::not_found(format!("{container} has no log called {name}.")))?;
        Ok(Self { container, file, node })
    }

    fn read(&self, part: Range<u64>) -> LogReader {
        self.node.read(self.container, &self.file, part)
    }

    pub async fn tail(&self, bytes: u32) -> Result<Vec<u8>, Fault> {
        let mut reader = self.read(logs::part(self.file.bytes, Some(-i64::from(bytes))));
        let read = on_a_thread(move || {
            let mut tail = Vec::new();
            reader.read_to_end(&mut tail).map(|_| tail)
        });
        let broken = |cause: io::Error| format!("The log cannot be read from its node: {cause}");
        read.await?.map_err(|cause| Fault::new(StatusCode::BAD_GATEWAY, broken(cause)))
    }
}

async fn take_turn(turns: &'static Semaphore) -> Result<SemaphorePermit<'static>, Fault> {
    let turn = tokio::time::timeout(PATIENCE, turns.acquire()).await.ok().and_then(Result::ok);
    turn.ok_or_else(|| Fault::unavailable("Too many logs are being read. Try again."))
}

async fn on_a_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, Fault> {
    let turn = take_turn(&LISTINGS).await?;
    let done = web::block(move || {
        let _turn = turn;
        work()
    });
    done.await.map_err(|_| Fault::unavailable("The server is shutting down."))
}

pub async fn gather(call: &Call, app: &Arc<AppRecord>, choice: Choice) -> Result<AppLogs, Fault> {
    let with_files = choice.with_files;
    let roll = call.cluster().roll(app.id, None).await?;
    let ended = app.state.is_final() && app.attempt().state.is_final();
    let forgotten = roll.forgotten;
    let chosen = call.render(move |_| {
        let mut stays = roll.stays;
        stays.retain(|stay| choice.containers.is_empty() || choice.containers.contains(&stay.container));
        stays.sort_unstable_by_key(|stay| stay.container);
        let total = stays.len();
        let page = stays.into_iter().skip(choice.offset).take(choice.limit);
        (total, page.map(|stay| (unlisted(&stay), stay)).unzip::<_, _, Vec<_>, Vec<_>>())
    });
    let (total, (mut containers, stays)) = chosen.await?;

    let mut by_node: BTreeMap<NodeId, Vec<(usize, Stay)>> = BTreeMap::new();
    for (at, stay) in stays.into_iter().enumerate().take_while(|_| with_files) {
        by_node.entry(stay.node.id.clone()).or_default().push((at, stay));
    }
    let asking = by_node.into_iter().map(|(node, stays)| {
        let (service, app) = (call.service.clone(), app.clone());
        on_a_thread(move || ask(locate(&service, &app, &node), stays))
    });
    let mut answers = stream::iter(asking).buffer_unordered(NODES_AT_ONCE);
    while let Some(answer) = answers.next().await {
        for (at, files) in answer? {
            match files {
                Ok(files) => containers[at].files = files,
                Err(why) => containers[at].missing = Some(why),
            }
        }
    }
    Ok(AppLogs { app: app.id.to_string(), ended, total, forgotten, containers })
}

fn unlisted(stay: &Stay) -> ContainerLogs {
    ContainerLogs {
        id: stay.container.to_string(),
        node: stay.node.id.to_string(),
        is_am: stay.is_am,
        exit_status: stay.exit_status,
        files: Vec::new(),
        missing: None,
    }
}

/// A node that is silent for one container is not waited for again.
fn ask(
    mut node: Result<NodeLogs, Missing>,
    stays: Vec<(usize, Stay)>,
) -> Vec<(usize, Result<Vec<LogFile>, Missing>)> {
    let answer = |(at, stay): (usize, Stay)| {
        let files =
            node.clone().and_then(|node| node.files(stay.container).map_err(|why| missing(&stay, &why)));
        if let Err(why @ Missing { reason: Absence::NodeSilent, .. }) = &files {
            node = Err(why.clone());
        }
        (at, files)
    };
    stays.into_iter().map(answer).collect()
}

/// A node that takes a new RPC port at each start comes back under a new id, with the same disks.
fn locate(service: &Service, app: &AppRecord, id: &NodeId) -> Result<NodeLogs, Missing> {
    let pass = log_pass(&service.issuer.rings().node_token(app.attempt().id, id, app.user()));
    let at =
        |http_port| NodeLogs { host: id.host.to_string(), http_port, user: app.user().to_string(), pass };
    let sentence = match service.cluster.node(id) {
        Some(node) if node.state.is_active() => return Ok(at(node.http_port)),
        Some(gone) => {
            let mut others = service.cluster.nodes().into_iter().filter(|node| node.state.is_active());
            if others.any(|node| node.id.host == id.host && node.http_port == gone.http_port) {
                return Ok(at(gone.http_port));
            }
            format!("Its node {id} has been {} since {}.", gone.state, moment(gone.state_since))
        }
        None => {
            // It left before the server last started, so its web port is not known.
            let nodes = service.cluster.nodes();
            let mut on_host = nodes.iter().filter(|node| node.state.is_active() && node.id.host == id.host);
            if let (Some(only), None) = (on_host.next(), on_host.next()) {
                return Ok(at(only.http_port));
            }
            format!("Its node {id} is not in the cluster.")
        }
    };
    Err(Missing { reason: Absence::NodeGone, sentence })
}

fn missing(stay: &Stay, fault: &NodeFault) -> Missing {
    let node = &stay.node.id;
    let (reason, sentence) = match (fault, stay.exit_status) {
        (NodeFault::Silent(cause), _) => {
            (Absence::NodeSilent, format!("The web port of its node {node} does not answer: {cause}."))
        }
        (NodeFault::Refused(status), _) => {
            (Absence::NodeRefused, format!("The web port of its node {node} answers {status}."))
        }
        (NodeFault::Absent, None) => (Absence::NotStarted, "It has not started yet.".to_owned()),
        (NodeFault::Absent, Some(exit::ABORTED)) => (
            Absence::Released,
            format!("It was given back, and its node {node} has no sign that it started."),
        ),
        (NodeFault::Absent, Some(status)) => {
            let unstarted = if status < 0 { "It ended before it started, or the" } else { "The" };
            let sentence = format!(
                "Its node {node} does not have them. {unstarted} node has deleted them \
                 (yarn.nodemanager.log.retain-seconds) or moved them (yarn.log-aggregation-enable)."
            );
            (Absence::NotOnNode, sentence)
        }
    };
    Missing { reason, sentence }
}
