//! A simulated node's connection, which is its own or is shared with other nodes.

use std::rc::Rc;
use std::time::Duration;

use heddle_wire::Method;
use heddle_wire::client::{CallError, Login, RmProxy, SharedClient};
use heddle_wire::protocols::tracker::PROTOCOL;

pub struct SharedConnection {
    address: String,
    client: SharedClient,
}

impl SharedConnection {
    pub fn open(address: String, login: Login, call_timeout: Duration) -> Rc<Self> {
        let connection = Rc::new(Self { address, client: SharedClient::default() });
        let served = connection.clone();
        tokio::task::spawn_local(async move {
            served.client.serve(&served.address, PROTOCOL, login, call_timeout).await
        });
        connection
    }
}

pub enum NodeConnection {
    Own(Box<RmProxy>),
    Shared(Rc<SharedConnection>),
}

impl NodeConnection {
    pub async fn call<M: Method>(&mut self, request: &M::Request) -> Result<M::Response, CallError> {
        match self {
            Self::Own(proxy) => proxy.call::<M>(request).await,
            Self::Shared(shared) => shared
                .client
                .call::<M>(request)
                .await
                .map_err(|cause| CallError::new::<M>(&shared.address, cause)),
        }
    }

    pub fn outlasts_restarts(&self) -> bool {
        matches!(self, Self::Own(proxy) if outlasts_restarts(proxy))
    }

    pub fn address(&self) -> &str {
        match self {
            Self::Own(proxy) => proxy.address(),
            Self::Shared(shared) => &shared.address,
        }
    }
}

/// Whether the test was given `--patience`.
pub fn outlasts_restarts(proxy: &RmProxy) -> bool {
    !proxy.retry.max_wait.is_zero()
}
