//! A listening socket, and its limit on connections.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::Semaphore;
use tokio::time::sleep;

use super::{Connection, Limits};

/// Room for every node of a large cluster to connect at once. The system may lower it.
const ACCEPT_BACKLOG: u32 = 65_535;
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub struct Listener {
    socket: TcpListener,
    limits: Limits,
    connection_permits: Arc<Semaphore>,
    buffer_permits: Arc<Semaphore>,
}

impl Listener {
    pub fn bind(address: impl ToSocketAddrs, limits: Limits) -> io::Result<Self> {
        Self::on(Self::reserve(address)?, limits)
    }

    /// A socket that keeps its port, and refuses connections until it is given to [`Self::on`].
    pub fn reserve(address: impl ToSocketAddrs) -> io::Result<TcpSocket> {
        // Hadoop's scripts have Java use IPv4, so that is what its clients dial when a name has both.
        let address = address.to_socket_addrs()?.min_by_key(SocketAddr::is_ipv6);
        let address = address.ok_or(io::ErrorKind::AddrNotAvailable)?;
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        Ok(socket)
    }

    pub fn on(socket: TcpSocket, limits: Limits) -> io::Result<Self> {
        let permits = |count: usize| Arc::new(Semaphore::new(count.min(Semaphore::MAX_PERMITS)));
        let (connection_permits, buffer_permits) = (permits(limits.connections), permits(limits.buffered));
        Ok(Self { socket: socket.listen(ACCEPT_BACKLOG)?, limits, connection_permits, buffer_permits })
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    /// The next connection within the limit. Those beyond it are closed at once.
    pub async fn accept(&self) -> Connection {
        loop {
            match self.try_accept().await {
                Ok(Some(connection)) => return connection,
                Ok(None) => tracing::debug!(limit = self.limits.connections, "refused an RPC connection"),
                Err(error) => {
                    // Usually the process is out of file descriptors, which an instant retry would not mend.
                    tracing::warn!(%error, "could not accept an RPC connection");
                    sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    }

    async fn try_accept(&self) -> io::Result<Option<Connection>> {
        let (socket, peer) = self.socket.accept().await?;
        let Ok(permit) = self.connection_permits.clone().try_acquire_owned() else { return Ok(None) };
        Connection::new(socket, peer, self.limits, (permit, self.buffer_permits.clone())).map(Some)
    }
}
