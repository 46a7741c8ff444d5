//! Starting one container, on a node that may be restarting.

use std::io;
use std::time::{Duration, Instant};

use heddle_wire::client::{Client, Error, Login};
use heddle_wire::protocols::containers::{GetContainerStatuses, PROTOCOL, StartContainers};
use heddle_wire::{exceptions, messages as pb};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

/// How long a node that has surely not started the container is tried.
const MAX_START_WAIT: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_millis(100);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const CALL_TIMEOUT: Duration = Duration::from_secs(20);
/// How an agent and a NodeManager both begin to refuse a token that is stale, and say that they do not know a container.
const STALE_TOKEN: &str = "Unauthorized request to start container";
const UNKNOWN_CONTAINER: &str = "is not handled by this NodeManager";
static CALLS: Semaphore = Semaphore::const_new(32);

#[derive(Debug, thiserror::Error)]
pub enum NotStarted {
    /// The node does not answer, or the container's token is out of date. Another container may do.
    #[error("{0}")]
    Unavailable(String),
    #[error("{0}")]
    Refused(String),
}

/// Calls the node about one container.
pub struct ContainerClient {
    pub container: pb::ContainerId,
    pub node: pb::NodeId,
    pub login: Login,
    /// Set while a request to start may have reached the node with no reply.
    pub is_in_doubt: bool,
}

async fn within<T>(limit: Duration, call: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    timeout(limit, call).await.unwrap_or_else(|_| Err(io::Error::from(io::ErrorKind::TimedOut).into()))
}

impl ContainerClient {
    /// While it is in doubt whether the container runs, it waits for the node: a copy must not run twice at once.
    pub async fn start(
        &mut self,
        request: impl Fn() -> pb::StartContainersRequest,
    ) -> Result<(), NotStarted> {
        let began = Instant::now();
        loop {
            let error = match self.try_start(&request).await {
                Ok(None) => return Ok(()),
                Ok(Some(why)) if why.contains(STALE_TOKEN) => return Err(NotStarted::Unavailable(why)),
                Ok(Some(why)) => return Err(NotStarted::Refused(why)),
                Err(error) => error,
            };
            let is_transient = error.is_transient() || error.class() == Some(exceptions::NODE_NOT_READY);
            if !is_transient || !self.is_in_doubt && began.elapsed() >= MAX_START_WAIT {
                return Err(match error {
                    Error::Remote(refusal) => NotStarted::Unavailable(refusal.message),
                    cause => NotStarted::Unavailable(format!("it does not answer: {cause}")),
                });
            }
            sleep(PAUSE.max(began.elapsed().min(CALL_TIMEOUT) / 10)).await;
        }
    }

    /// The node's reason, if it refuses.
    async fn try_start(
        &mut self,
        request: impl Fn() -> pb::StartContainersRequest,
    ) -> Result<Option<String>, Error> {
        let _permit = CALLS.acquire().await;
        let mut node = self.connect().await?;
        if self.is_in_doubt && self.is_known_to(&mut node).await? {
            return Ok(None);
        }
        self.is_in_doubt = true;
        let reply = within(CALL_TIMEOUT, node.call::<StartContainers>(&request())).await;
        self.is_in_doubt = reply.as_ref().is_err_and(|error| error.class().is_none());
        Ok(reply?.failed_requests.pop().map(|failure| failure.exception.message))
    }

    /// Whether the node answers, and has never heard of the container.
    pub async fn is_unknown_to_node(&self) -> bool {
        let _permit = CALLS.acquire().await;
        let Ok(mut node) = self.connect().await else { return false };
        matches!(self.is_known_to(&mut node).await, Ok(false))
    }

    async fn connect(&self) -> Result<Client, Error> {
        let address = format!("{}:{}", self.node.host, self.node.port);
        within(CONNECT_TIMEOUT, Client::connect(address, PROTOCOL, self.login.clone())).await
    }

    async fn is_known_to(&self, node: &mut Client) -> Result<bool, Error> {
        let request = pb::GetContainerStatusesRequest { container_id: vec![self.container] };
        let reply = within(CALL_TIMEOUT, node.call::<GetContainerStatuses>(&request)).await?;
        Ok(!reply.failed_requests.iter().any(|failure| failure.exception.message.contains(UNKNOWN_CONTAINER)))
    }
}
