//! One copy in one container: it is started, and its output is passed on until it has ended.

use std::sync::Arc;
use std::time::{Duration, Instant};

use heddle_api::logs::{NodeFault, NodeLogs};
use heddle_convert::Wired;
use heddle_policy::ContainerId;
use heddle_security::passes::log_pass;
use heddle_wire::client::Login;
use heddle_wire::messages as pb;
use tokio::sync::{Semaphore, watch};
use tokio::time::{sleep, timeout};

use super::Job;
use super::output::{Output, OutputError};
use super::script::Script;
use super::start::{ContainerClient, NotStarted};

const SHORTEST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
/// With many copies, each is asked less often.
const PAUSE_PER_COPY: Duration = Duration::from_millis(2);
const STATUS_POLL: Duration = Duration::from_secs(5);
static READS: Semaphore = Semaphore::const_new(16);

pub struct Launch {
    pub job: Arc<Job>,
    pub script: Arc<Script>,
    pub user: String,
    pub copy: u32,
    pub container: pb::Container,
    pub node_token: Option<pb::Token>,
    pub state: watch::Receiver<State>,
}

/// What the scheduler has said of a container.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    Live,
    /// The scheduler has restarted, and knows the container only if its node does.
    InDoubt,
    Ended,
    /// It ended with its node, or by preemption. The rest of its output is not worth waiting for.
    Lost,
}

impl State {
    fn is_over(&self) -> bool {
        matches!(self, Self::Ended | Self::Lost)
    }
}

pub enum Outcome {
    Started(Box<Running>),
    NotStarted(NotStarted),
    /// Its node has come back without it.
    UnknownToNode,
    /// With the reason why some of its output could not be passed on, if there is one.
    Ended(Option<OutputError>),
}

impl Launch {
    pub async fn start(mut self) -> Outcome {
        let pb::Container { id, node_id, node_http_address, container_token, .. } = &self.container;
        let refused = |why: &str| Outcome::NotStarted(NotStarted::Refused(why.to_owned()));
        let Some(token) = self.node_token else { return refused("the scheduler sent no token for the node") };
        let http_port = node_http_address.rsplit_once(':').and_then(|(_, port)| port.parse().ok());
        let Some(http_port) = http_port else { return refused("the node has no web port") };
        let logs =
            NodeLogs { host: node_id.host.clone(), http_port, user: self.user, pass: log_pass(&token) };

        let request = || {
            let request = pb::StartContainerRequest {
                container_launch_context: pb::ContainerLaunchContext {
                    tokens: self.job.tokens.clone(),
                    ..self.script.context(self.copy)
                },
                container_token: container_token.clone().unwrap_or_default(),
            };
            pb::StartContainersRequest { start_container_request: vec![request] }
        };
        let mut client = ContainerClient {
            container: *id,
            node: node_id.clone(),
            login: Login::Token(token, self.job.protections),
            is_in_doubt: false,
        };
        let started = tokio::select! {
            biased;
            _ = self.state.wait_for(State::is_over) => None,
            started = client.start(request) => Some(started),
        };
        match started {
            Some(Err(why)) => Outcome::NotStarted(why),
            None if !client.is_in_doubt => {
                Outcome::NotStarted(NotStarted::Unavailable("the scheduler took the container back".into()))
            }
            _ => Outcome::Started(Box::new(Running {
                output: Output::new(logs, ContainerId::from_wire(*id), &self.job, self.copy),
                longest_pause: LONGEST_PAUSE.max(PAUSE_PER_COPY * self.job.copies.min(2500)),
                client,
                state: self.state,
            })),
        }
    }
}

pub struct Running {
    output: Output,
    longest_pause: Duration,
    client: ContainerClient,
    state: watch::Receiver<State>,
}

impl Running {
    pub async fn follow(self) -> Outcome {
        let Self { mut output, longest_pause, client, mut state } = self;
        let (mut pause, mut asked) = (SHORTEST_PAUSE, Instant::now());
        while timeout(pause, state.wait_for(State::is_over)).await.is_err() {
            let passed;
            (output, passed) = blocking(output, Output::forward).await;
            pause = match passed {
                Ok(true) => longest_pause / 8,
                Ok(false) | Err(OutputError::Node(_)) => longest_pause.min(pause * 3 / 2),
                Err(unwritable) => return Outcome::Ended(Some(unwritable)),
            };
            if *state.borrow() == State::InDoubt && asked.elapsed() >= STATUS_POLL {
                // A node also forgets a container whose end has been heard of.
                if client.is_unknown_to_node().await && !state.borrow().is_over() {
                    drop(blocking(output, Output::finish).await);
                    return Outcome::UnknownToNode;
                }
                asked = Instant::now();
            }
        }
        let (is_lost, began) = (*state.borrow() == State::Lost, Instant::now());
        let error = loop {
            let passed;
            (output, passed) = blocking(output, Output::forward).await;
            match passed {
                Err(OutputError::Node(fault)) if !is_lost && began.elapsed() < max_wait_after(&fault) => {
                    sleep(LONGEST_PAUSE).await
                }
                passed => break passed.err(),
            }
        };
        Outcome::Ended(blocking(output, Output::finish).await.1.err().or(error))
    }
}

/// How long the last output is asked for. An agent that restarts is silent, and then has no keys for a moment.
fn max_wait_after(fault: &NodeFault) -> Duration {
    match fault {
        NodeFault::Silent(_) => Duration::from_secs(60),
        NodeFault::Refused(_) => Duration::from_secs(10),
        NodeFault::Absent => Duration::from_millis(500),
    }
}

/// Output blocks while its reader is slow, so it has threads of its own and the heartbeats go on.
async fn blocking<T: Send + 'static>(mut output: Output, work: fn(&mut Output) -> T) -> (Output, T) {
    let _permit = READS.acquire().await;
    let passing = tokio::task::spawn_blocking(move || {
        let outcome = work(&mut output);
        (output, outcome)
    });
    passing.await.expect("a panic ends the process, and the runtime outlives its tasks")
}
