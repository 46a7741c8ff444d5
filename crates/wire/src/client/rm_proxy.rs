//! A connection that is opened when it is needed, and follows the leader among several servers.

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpSocket, TcpStream};
use tokio::time::{Instant, sleep, timeout};

use super::{Client, Error, Login};
use crate::peer::Peer;
use crate::{Method, exceptions};

/// Many nodes with a bad keytab must not flood the KDC.
const KDC_PAUSE: Duration = Duration::from_secs(2);

/// How a call is repeated while no server takes it. A round tries every server once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retry {
    /// No round begins after this long. Zero allows one round, and `Duration::MAX` any number.
    pub max_wait: Duration,
    /// The pause after the first round. It doubles up to `longest_pause`.
    pub first_pause: Duration,
    pub longest_pause: Duration,
    /// A server that is silent for this long is passed over.
    pub call_timeout: Duration,
}

impl Retry {
    pub fn once(call_timeout: Duration) -> Self {
        Self {
            max_wait: Duration::ZERO,
            first_pause: Duration::ZERO,
            longest_pause: Duration::ZERO,
            call_timeout,
        }
    }

    /// The pause after this many rounds have failed in `waited`, or `None` to give up.
    pub fn pause(&self, rounds: u32, waited: Duration) -> Option<Duration> {
        let doubled = self.first_pause.saturating_mul(2u32.saturating_pow(rounds.saturating_sub(1)));
        let left = self.max_wait.checked_sub(waited).filter(|left| !left.is_zero())?;
        Some(doubled.min(self.longest_pause).min(left))
    }
}

/// A call that failed, with its method and the server that was tried last.
#[derive(Debug, thiserror::Error)]
#[error("{method} at {address}: {cause}")]
pub struct CallError {
    pub method: &'static str,
    pub address: String,
    pub cause: Error,
}

impl CallError {
    pub fn new<M: Method>(address: &str, cause: Error) -> Self {
        Self { method: M::NAME, address: address.to_owned(), cause }
    }
}

type ServerCheck = Box<dyn FnMut(Peer) -> io::Result<()> + Send + Sync>;

/// Like Hadoop's `RMProxy`. A call may reach a server twice, so it must be idempotent, as a ResourceManager's are.
pub struct RmProxy {
    /// Each as `host:port`.
    addresses: Arc<[String]>,
    current: usize,
    /// For the next connection.
    pub login: Login,
    pub retry: Retry,
    /// The address to connect from. The servers must then be given by their addresses.
    pub source: Option<Ipv4Addr>,
    client: Option<Client>,
    check_server: Option<ServerCheck>,
    /// Whether the server of `client` has passed that check.
    is_checked: bool,
}

impl RmProxy {
    pub fn new(addresses: impl Into<Arc<[String]>>, login: Login, retry: Retry) -> Self {
        Self {
            addresses: addresses.into(),
            current: 0,
            login,
            retry,
            source: None,
            client: None,
            check_server: None,
            is_checked: false,
        }
    }

    /// Takes no reply from a server whose account `check` refuses. Any account can listen on a free port.
    pub fn checking_server(self, check: impl FnMut(Peer) -> io::Result<()> + Send + Sync + 'static) -> Self {
        Self { check_server: Some(Box::new(check)), ..self }
    }

    /// The server that was tried last.
    pub fn address(&self) -> &str {
        self.addresses.get(self.current).map_or("", String::as_str)
    }

    /// The next call opens a new connection.
    pub fn disconnect(&mut self) {
        self.client = None;
    }

    /// Returns a refusal at once, and any other error once `max_wait` has passed.
    pub async fn call<M: Method>(&mut self, request: &M::Request) -> Result<M::Response, CallError> {
        let result = self.call_reporting::<M>(request, |_, _| {}).await;
        result.map_err(|cause| CallError::new::<M>(self.address(), cause))
    }

    /// Like [`Self::call`], but `None` if the server threw the exception class `expected`.
    pub async fn call_unless<M: Method>(
        &mut self,
        request: &M::Request,
        expected: Option<&str>,
    ) -> Result<Option<M::Response>, CallError> {
        match self.call::<M>(request).await {
            Err(error) if expected.is_some() && error.cause.class() == expected => Ok(None),
            result => result.map(Some),
        }
    }

    /// Like [`Self::call`], and passes the address and error of each try that failed to `report`.
    pub async fn call_reporting<M: Method>(
        &mut self,
        request: &M::Request,
        mut report: impl FnMut(&str, &Error),
    ) -> Result<M::Response, Error> {
        let (began, servers, mut tries) = (Instant::now(), self.addresses.len().max(1), 0);
        loop {
            let was_open = self.client.is_some();
            let (error, was_closed) =
                match timeout(self.retry.call_timeout, self.try_call::<M>(request)).await {
                    Ok(Ok(reply)) => return Ok(reply),
                    Ok(Err(error)) if !error.is_transient() => return Err(error),
                    Ok(Err(error)) => {
                        let was_closed = was_open && matches!(error, Error::Io(_));
                        (error, was_closed)
                    }
                    Err(_) => (io::Error::from(io::ErrorKind::TimedOut).into(), false),
                };
            self.client = None;
            // A server may close an idle connection at any moment, which says nothing against it.
            if was_closed {
                continue;
            }
            report(self.address(), &error);
            tries += 1;
            if tries % servers == 0 {
                let rounds = u32::try_from(tries / servers).unwrap_or(u32::MAX);
                let Some(pause) = self.retry.pause(rounds, began.elapsed()) else { return Err(error) };
                let pause = if matches!(error, Error::Kerberos(_)) { pause.max(KDC_PAUSE) } else { pause };
                // Nodes that lost their server together do not come back together.
                sleep(pause.mul_f32(rand::random_range(0.9..1.1))).await;
            }
            self.current = (self.current + 1) % servers;
        }
    }

    async fn connect(&self) -> io::Result<TcpStream> {
        let Some(source) = self.source else { return TcpStream::connect(self.address()).await };
        let socket = TcpSocket::new_v4()?;
        socket.bind((source, 0).into())?;
        socket.connect(self.address().parse().map_err(io::Error::other)?).await
    }

    async fn try_call<M: Method>(&mut self, request: &M::Request) -> Result<M::Response, Error> {
        self.is_checked &= self.client.is_some();
        let client = match self.client.take() {
            Some(client) => client,
            // Boxed, so that the future of every call stays small.
            None => {
                Box::pin(async {
                    Client::open_for_call(self.connect().await?, M::PROTOCOL, self.login.clone()).await
                })
                .await?
            }
        };
        let client = self.client.insert(client);
        let reply = client.call::<M>(request).await;
        // A socket has no owner until its server has accepted it, which a reply shows.
        if let Some(check) = &mut self.check_server
            && !self.is_checked
            && !matches!(reply, Err(Error::Io(_)))
        {
            check(Peer::of(&client.socket))?;
            self.is_checked = true;
        }
        reply
    }
}

impl Error {
    /// Whether another server, or this one later, may take the call.
    pub fn is_transient(&self) -> bool {
        self.class().is_none_or(|class| [exceptions::STANDBY, exceptions::RETRIABLE].contains(&class))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_the_longest_and_end_with_patience() {
        let ms = Duration::from_millis;
        let retry =
            Retry { max_wait: ms(1000), first_pause: ms(50), longest_pause: ms(300), call_timeout: ms(1) };
        let pauses = [1, 2, 3, 4, u32::MAX].map(|rounds| retry.pause(rounds, ms(0)));
        assert_eq!(pauses, [50, 100, 200, 300, 300].map(|pause| Some(ms(pause))));
        assert_eq!(retry.pause(9, ms(990)), Some(ms(10)));
        assert_eq!(retry.pause(1, ms(1000)), None);
        assert_eq!(Retry { max_wait: Duration::ZERO, ..retry }.pause(1, Duration::ZERO), None);
    }
}
