//! Starts and stops ApplicationMasters on nodes, over the container management protocol.

use std::sync::Arc;
use std::time::Duration;

use heddle_actors::cluster::{AmLaunch, LaunchOrder};
use heddle_convert::Wired;
use heddle_policy::container::Container;
use heddle_policy::{ContainerId, NodeId};
use heddle_service::{LaunchReporter, Service};
use heddle_wire::client::{self, Client, Login};
use heddle_wire::protocols::containers::{PROTOCOL, StartContainers, StopContainers};
use heddle_wire::{Method, exceptions, messages as pb};
use rustc_hash::FxHashMap;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};

use crate::grant::grant;
use crate::launch_context::launch_context;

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

pub async fn run(service: Arc<Service>) {
    let Some((mut orders, reporter)) = service.take_launch_orders() else { return };
    let mut starting: FxHashMap<ContainerId, JoinHandle<()>> = FxHashMap::default();
    while let Some(order) = orders.recv().await {
        // Sweeping only when the map would grow keeps the cost of each order constant.
        if starting.len() == starting.capacity() {
            starting.retain(|_, task| !task.is_finished());
        }
        match order {
            LaunchOrder::Start(am) => drop(
                starting.insert(am.container.id, actix::spawn(start(service.clone(), reporter.clone(), am))),
            ),
            LaunchOrder::Stop(container) => {
                if let Some(task) = starting.remove(&container.id) {
                    task.abort();
                }
                actix::spawn(stop(service.clone(), container));
            }
        }
    }
}

async fn start(service: Arc<Service>, reporter: LaunchReporter, am: AmLaunch) {
    let (id, node) = (am.container.id, &am.container.node.id);
    match try_start(&service, &am).await {
        Ok(()) => reporter.launched(id.attempt),
        Err(why) => {
            tracing::warn!(container = %id, %node, %why, "could not launch an AM");
            let diagnostics = format!("On {node}: {why}");
            match why {
                Failure::NodeWentAway(_) => reporter.aborted(id.attempt, diagnostics),
                Failure::Other(_) => reporter.failed(id.attempt, diagnostics),
            }
        }
    }
}

async fn try_start(service: &Service, am: &AmLaunch) -> Result<(), Failure> {
    let attempt = am.container.id.attempt;
    let app = service.cluster.app(attempt.app).ok_or_else(|| Failure::other("the application is gone"))?;
    let request = {
        let rings = service.master_keys();
        let tokens = (rings.master_token(attempt), rings.attempt_token(attempt, &app));
        let context = launch_context(&am.launch, &app, tokens);
        let grant = grant(service, &am.container, &app.details, &rings, service.cluster.launch_deadline());
        pb::StartContainerRequest {
            container_launch_context: context.map_err(Failure::other)?,
            container_token: grant.container_token.unwrap_or_default(),
        }
    };
    let request = pb::StartContainersRequest { start_container_request: vec![request] };
    first_failure(call::<StartContainers>(service, &am.container, &am.user, &request).await?.failed_requests)
}

/// The node is told at its next heartbeat too, so a failure here loses nothing.
async fn stop(service: Arc<Service>, container: Arc<Container>) {
    let Some(app) = service.cluster.app(container.id.app()) else { return };
    let request = pb::StopContainersRequest { container_id: vec![container.id.to_wire()] };
    let reply = call::<StopContainers>(&service, &container, app.user(), &request).await;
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

async fn falls_silent(service: &Service, node: &NodeId) {
    while service.cluster.node(node).is_some_and(|node| node.state.is_active() && !node.is_silent) {
        sleep(SILENCE_CHECK).await;
    }
}

/// Calls a container's node. It tries again only while it is certain that the node did nothing.
async fn call<M: Method>(
    service: &Service,
    container: &Container,
    user: &str,
    request: &M::Request,
) -> Result<M::Response, Failure> {
    let (node, settings) = (&container.node.id, service.loaded());
    let deadline = Instant::now() + Duration::from_millis(settings.server.node_connect_wait);
    let mut pause = Duration::ZERO;
    loop {
        // Either ZooKeeper renews the lease, or this process is replaced. Neither is the attempt's fault.
        while service.cluster.require_leading().is_err() {
            sleep(FIRST_PAUSE).await;
        }
        let token = service.master_keys().node_token(container.id.attempt, node, user);
        let connecting = Client::connect(
            (&*node.host, node.port),
            PROTOCOL,
            Login::Token(token, service.security.settings.protections),
        );
        let connecting = async {
            if !pause.is_zero() {
                sleep(pause).await;
            }
            timeout(CALL_TIMEOUT, connecting).await
        };
        let connected = tokio::select! {
            biased;
            connected = connecting => connected,
            () = falls_silent(service, node) => return Err(Failure::NodeWentAway("the node has fallen silent".into())),
        };
        let why = match connected {
            Err(_) => "the node does not answer".to_owned(),
            Ok(Err(client::Error::Io(error))) => error.to_string(),
            Ok(Err(error)) => return Err(Failure::other(error)),
            Ok(Ok(_)) if service.cluster.require_leading().is_err() => continue,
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
