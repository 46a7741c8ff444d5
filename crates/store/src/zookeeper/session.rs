//! Sessions with ZooKeeper, and which of its errors are worth another try.

use std::time::Duration;

use heddle_conf::ZooKeeperSettings;
use tokio::time::sleep;
use zookeeper_client::{Client, Connector, Error};

pub const RETRY_PAUSE: Duration = Duration::from_millis(50);
/// A call waits while the client connects again, so each try that fails stands for a lost connection.
pub const MAX_TRIES: u32 = 8;

/// How long a server may stay silent before the client tries another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConnectTimeout {
    /// The client may well try a hung server a second time, and both waits must fit in a lease.
    Short,
    /// The most that the client allows, for a request that takes long to send.
    Long,
}

impl ConnectTimeout {
    pub fn of(self, session_timeout: Duration) -> Duration {
        session_timeout * if self == Self::Short { 1 } else { 3 } / 5
    }
}

fn connector(
    settings: &ZooKeeperSettings,
    session_timeout: Duration,
    connect_timeout: ConnectTimeout,
) -> Connector {
    let connector = Client::connector()
        .with_session_timeout(session_timeout)
        .with_connection_timeout(connect_timeout.of(session_timeout));
    settings.auth.iter().fold(connector, |it, (scheme, secret)| it.with_auth(scheme, secret.as_bytes()))
}

pub async fn open(settings: &ZooKeeperSettings, connect_timeout: ConnectTimeout) -> Result<Client, Error> {
    let client =
        connector(settings, settings.session_timeout, connect_timeout).connect(&settings.address).await?;
    match client.session_timeout() {
        granted if granted == settings.session_timeout => Ok(client),
        // The servers have bounds of their own, and the connection timeout must suit the timeout that is in force.
        granted => connector(settings, granted, connect_timeout).connect(&settings.address).await,
    }
}

/// It gives up after one try.
pub async fn open_with_one(settings: &ZooKeeperSettings, server: &str) -> Result<Client, Error> {
    connector(settings, settings.session_timeout, ConnectTimeout::Short)
        .with_fail_eagerly()
        .connect(server)
        .await
}

/// The servers in an address, and the path that follows them.
pub fn servers(address: &str) -> (Vec<&str>, &str) {
    let (servers, chroot) = address.split_at(address.find('/').unwrap_or(address.len()));
    (servers.split(',').collect(), chroot)
}

/// The client gives a session up after 7/5 of its timeout without a server. But ZooKeeper expires no
/// session while it has no leader, so only a server can say that one is over.
pub async fn resume(settings: &ZooKeeperSettings, given_up: &Client) -> Result<Client, Error> {
    let connector = connector(settings, given_up.session_timeout(), ConnectTimeout::Short);
    connector.with_session(given_up.session().clone()).connect(&settings.address).await
}

/// Ends the session, and with it its ephemeral znodes. `client` must be its last handle.
pub async fn close(client: Client) {
    let mut states = client.state_watcher();
    drop(client);
    while !states.peek_state().is_terminated() {
        states.changed().await;
    }
}

/// Whether the session may outlast this error. The request may or may not have taken effect.
pub fn is_transient(error: &Error) -> bool {
    // `Custom` is a socket's error or a silent server. The client has no name for ZooKeeper's own timeouts.
    matches!(
        error,
        Error::Custom(_)
            | Error::ConnectionLoss
            | Error::Timeout
            | Error::Throttled
            | Error::SessionMoved
            | Error::UnexpectedErrorCode(_)
    )
}

/// Repeats a step that does no harm if it has taken effect already.
pub async fn retry<T>(mut step: impl AsyncFnMut() -> Result<T, Error>) -> Result<T, Error> {
    for _ in 1..MAX_TRIES {
        match step().await {
            Err(error) if is_transient(&error) => sleep(RETRY_PAUSE).await,
            outcome => return outcome,
        }
    }
    step().await
}
