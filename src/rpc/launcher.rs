//! Starts and stops ApplicationMasters on nodes, over the container management protocol.

use std::sync::Arc;
use std::time::Duration;

use heddle_actors::cluster::{AmLaunch, LaunchOrder};
use heddle_policy::container::Container;
use heddle_policy::{ContainerId, NodeId};
use heddle_wire::client::{self, Client, Login};
use heddle_wire::protocols::containers::{PROTOCOL, StartContainers, StopContainers};
use heddle_wire::{Method, exceptions, messages as pb};
use rustc_hash::FxHashMap;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};

use super::convert::Wired;
use super::{Edge, submission};

const CALL_TIMEOUT: Duration = Duration::from_secs(60);
const FIRST_PAUSE: Duration = Duration::from_millis(100);

/// How often a launch that is waiting for its node looks whether that has fallen silent.
const SILENCE_CHECK: Duration = Duration::from_millis(250);

#[derive(Debug, thiserror::Error)]
enum Failure {
    /// The application is not to blame.
    #[error("{0}")]
    NodeWentAway(String),
    #[error("{0}")]
    Other(String),
}

impl Failure {
    fn other(cause: impl ToString) -> Self {
        Self::Other(cause.to_string())
    }
}

pub(super) async fn run(edge: Arc<Edge>) {
    let Some(mut orders) = edge.cluster().take_launch_orders() else { return };
    let mut starting: FxHashMap<ContainerId, JoinHandle<()>> = FxHashMap::default();
    while let Some(order) = orders.recv().await {
        // Sweeping only when the map would grow keeps the cost of each order constant.
        if starting.len() == starting.capacity() {
            starting.retain(|_, task| !task.is_finished());
        }
        match order {
            LaunchOrder::Start(am) => {
                drop(starting.insert(am.container.id, actix::spawn(start(edge.clone(), am))))
            }
            LaunchOrder::Stop(container) => {
                if let Some(task) = starting.remove(&container.id) {
                    task.abort();
                }
                actix::spawn(stop(edge.clone(), container));
            }
        }
    }
}

async fn start(edge: Arc<Edge>, am: AmLaunch) {
    let (id, node) = (am.container.id, &am.container.node.id);
    match try_start(&edge, &am).await {
        Ok(()) => edge.cluster().am_launched(id.attempt),
        Err(why) => {
            tracing::warn!(container = %id, %node, %why, "could not launch an AM");
            let diagnostics = format!("On {node}: {why}");
            match why {
                Failure::NodeWentAway(_) => edge.cluster().am_launch_aborted(id.attempt, diagnostics),
                Failure::Other(_) => edge.cluster().am_launch_failed(id.attempt, diagnostics),
            }
        }
    }
}

async fn try_start(edge: &Edge, am: &AmLaunch) -> Result<(), Failure> {
    let attempt = am.container.id.attempt;
    let app = edge.cluster().app(attempt.app).ok_or_else(|| Failure::other("the application is gone"))?;
    let request = {
        let rings = edge.issuer().rings();
        let tokens = (rings.master_token(attempt), rings.attempt_token(attempt, &app));
        let context = submission::launch_context(&am.launch, &app, tokens);
        let grant = edge.grant(&am.container, &app.details, &rings, edge.cluster().launch_deadline());
        pb::StartContainerRequest {
            container_launch_context: context.map_err(Failure::other)?,
            container_token: grant.container_token.unwrap_or_default(),
        }
    };
    let request = pb::StartContainersRequest { start_container_request: vec![request] };
    first_failure(call::<StartContainers>(edge, &am.container, &am.user, &request).await?.failed_requests)
}

/// The node is told at its next heartbeat too, so a failure here loses nothing.
async fn stop(edge: Arc<Edge>, container: Arc<Container>) {
    let Some(app) = edge.cluster().app(container.id.app()) else { return };
    let request = pb::StopContainersRequest { container_id: vec![container.id.to_wire()] };
    let reply = call::<StopContainers>(&edge, &container, app.user(), &request).await;
    if let Err(why) = reply.and_then(|reply| first_failure(reply.failed_requests)) {
        tracing::debug!(container = %container.id, %why, "could not stop an AM");
    }
}

fn first_failure(failures: Vec<pb::ContainerExceptionMap>) -> Result<(), Failure> {
    let describe = |failure: &pb::ContainerExceptionMap| {
        format!("{}: {}", failure.exception.class_name, failure.exception.message)
    };
    failures.first().map(describe).map(Failure::Other).map_or(Ok(()), Err)
}

async fn falls_silent(edge: &Edge, node: &NodeId) {
    while edge.cluster().node(node).is_some_and(|node| node.state.is_active() && !node.is_silent) {
        sleep(SILENCE_CHECK).await;
    }
}

/// Calls a container's node. It tries again only while it is certain that the node did nothing.
async fn call<M: Method>(
    edge: &Edge,
    container: &Container,
    user: &str,
    request: &M::Request,
) -> Result<M::Response, Failure> {
    let (node, settings) = (&container.node.id, edge.service.loaded());
    let deadline = Instant::now() + Duration::from_millis(settings.server.node_connect_wait);
    let mut pause = Duration::ZERO;
    loop {
        // Either ZooKeeper renews the lease, or this process is replaced. Neither is the attempt's fault.
        while edge.cluster().require_leading().is_err() {
            sleep(FIRST_PAUSE).await;
        }
        let token = edge.issuer().rings().node_token(container.id.attempt, node, user);
        let connecting = Client::connect((&*node.host, node.port), PROTOCOL, Login::Token(token));
        let connecting = async {
            if !pause.is_zero() {
                sleep(pause).await;
            }
            timeout(CALL_TIMEOUT, connecting).await
        };
        let connected = tokio::select! {
            biased;
            connected = connecting => connected,
            () = falls_silent(edge, node) => return Err(Failure::NodeWentAway("the node has fallen silent".into())),
        };
        let why = match connected {
            Err(_) => "the node does not answer".to_owned(),
            Ok(Err(client::Error::Io(error))) => error.to_string(),
            Ok(Err(error)) => return Err(Failure::other(error)),
            Ok(Ok(_)) if edge.cluster().require_leading().is_err() => continue,
            Ok(Ok(mut client)) => match timeout(CALL_TIMEOUT, client.call::<M>(request)).await {
                Ok(Err(error)) if error.class() == Some(exceptions::NODE_NOT_READY) => error.to_string(),
                Ok(Err(client::Error::Io(error))) => return Err(Failure::NodeWentAway(error.to_string())),
                Ok(reply) => return reply.map_err(Failure::other),
                Err(_) => {
                    return Err(Failure::Other(format!(
                        "the node did not answer {} within {CALL_TIMEOUT:?}",
                        M::NAME
                    )));
                }
            },
        };
        pause = (pause * 2).max(FIRST_PAUSE).min(Duration::from_millis(settings.server.node_connect_pause));
        if Instant::now() + pause >= deadline {
            return Err(Failure::Other(why));
        }
    }
}
