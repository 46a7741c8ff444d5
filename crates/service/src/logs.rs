//! An application's logs. The server knows where each container ran, and asks those nodes on threads that answer
//! no heartbeats. It keeps none of what they send.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use heddle_actors::cluster::{AppRecord, CallResult, ContainerRun, ErrorKind, exit};
use heddle_api::logs::{self, LogFile, LogReader, NodeFault, NodeLogs};
use heddle_api::model::{Absence, AppLogs, ContainerLogs, Missing};
use heddle_api::text::moment;
use heddle_policy::{ContainerId, NodeId};
use heddle_security::passes::log_pass;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::apps::ViewableApp;
use crate::error::Error;
use crate::service::{Service, blocking};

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

/// One log file, on a node that has it.
pub struct Found {
    pub container: ContainerId,
    pub file: LogFile,
    node: NodeLogs,
}

impl Service {
    pub async fn find_log(
        self: &Arc<Self>,
        app: &ViewableApp,
        container: ContainerId,
        name: &str,
    ) -> Result<Found, Error> {
        let runs = self.actors().history(app.id, Some(container)).await?.runs;
        let unknown = || Error::NotFound(format!("The server knows of no container {container}."));
        let (run, service, app) = (runs.into_iter().next().ok_or_else(unknown)?, self.clone(), app.clone());
        let listed = on_a_thread(move || {
            let node = locate(&service, &app, &run.node.id)?;
            let files = node.files(container).map_err(|fault| missing(&run, &fault))?;
            Ok::<_, Missing>((node, files))
        });
        let (node, files) = listed.await?.map_err(|why| {
            let message = format!("The logs of {container} are missing. {}", why.sentence);
            let is_fault = matches!(why.reason, Absence::NodeSilent | Absence::NodeRefused);
            if is_fault { Error::Node(message) } else { Error::NotFound(message) }
        })?;
        let file = files.into_iter().find(|file| file.name == name);
        let file = file.ok_or_else(|| Error::NotFound(format!("{container} has no log called {name}.")))?;
        Ok(Found { container, file, node })
    }

    pub async fn list_logs(self: &Arc<Self>, app: &ViewableApp, choice: Choice) -> CallResult<AppLogs> {
        let with_files = choice.with_files;
        let history = self.actors().history(app.id, None).await?;
        let ended = app.state.is_final() && app.attempt().state.is_final();
        let forgotten = history.forgotten;
        let chosen = self.render(move |_| {
            let mut runs = history.runs;
            runs.retain(|run| choice.containers.is_empty() || choice.containers.contains(&run.container));
            runs.sort_unstable_by_key(|run| run.container);
            let total = runs.len();
            let page = runs.into_iter().skip(choice.offset).take(choice.limit);
            (total, page.map(|run| (unlisted(&run), run)).unzip::<_, _, Vec<_>, Vec<_>>())
        });
        let (total, (mut containers, runs)) = chosen.await?;

        let mut by_node: BTreeMap<NodeId, Vec<(usize, ContainerRun)>> = BTreeMap::new();
        for (at, run) in runs.into_iter().enumerate().take_while(|_| with_files) {
            by_node.entry(run.node.id.clone()).or_default().push((at, run));
        }
        let asking = by_node.into_iter().map(|(node, runs)| {
            let (service, app) = (self.clone(), app.clone());
            on_a_thread(move || ask(locate(&service, &app, &node), runs))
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
}

impl Found {
    /// Keep the permit for as long as the reader.
    pub async fn open(&self, part: Range<u64>) -> CallResult<(LogReader, SemaphorePermit<'static>)> {
        let permit = take_turn(&DOWNLOADS).await?;
        Ok((self.node.read(self.container, &self.file, part), permit))
    }

    pub async fn tail(&self, bytes: u32) -> Result<Vec<u8>, Error> {
        let part = logs::part(self.file.bytes, Some(-i64::from(bytes)));
        let mut reader = self.node.read(self.container, &self.file, part);
        let read = on_a_thread(move || {
            let mut tail = Vec::new();
            reader.read_to_end(&mut tail).map(|_| tail)
        });
        read.await?.map_err(|cause| Error::Node(format!("The log cannot be read from its node: {cause}")))
    }
}

async fn take_turn(turns: &'static Semaphore) -> CallResult<SemaphorePermit<'static>> {
    let turn = tokio::time::timeout(PATIENCE, turns.acquire()).await.ok().and_then(Result::ok);
    turn.ok_or_else(|| ErrorKind::Stopping.because("Too many logs are being read. Try again."))
}

async fn on_a_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> CallResult<T> {
    let turn = take_turn(&LISTINGS).await?;
    blocking(move || {
        let _turn = turn;
        work()
    })
    .await
}

fn unlisted(run: &ContainerRun) -> ContainerLogs {
    ContainerLogs {
        id: run.container.to_string(),
        node: run.node.id.to_string(),
        is_am: run.is_am,
        exit_status: run.exit_status,
        files: Vec::new(),
        missing: None,
    }
}

/// A node that is silent for one container is not waited for again.
fn ask(
    mut node: Result<NodeLogs, Missing>,
    runs: Vec<(usize, ContainerRun)>,
) -> Vec<(usize, Result<Vec<LogFile>, Missing>)> {
    let answer = |(at, run): (usize, ContainerRun)| {
        let files =
            node.clone().and_then(|node| node.files(run.container).map_err(|why| missing(&run, &why)));
        if let Err(why @ Missing { reason: Absence::NodeSilent, .. }) = &files {
            node = Err(why.clone());
        }
        (at, files)
    };
    runs.into_iter().map(answer).collect()
}

/// A node that takes a new RPC port at each start comes back under a new id, with the same disks.
fn locate(service: &Service, app: &AppRecord, id: &NodeId) -> Result<NodeLogs, Missing> {
    let pass = log_pass(&service.master_keys().node_token(app.attempt().id, id, app.user()));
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

fn missing(run: &ContainerRun, fault: &NodeFault) -> Missing {
    let node = &run.node.id;
    let (reason, sentence) = match (fault, run.exit_status) {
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
