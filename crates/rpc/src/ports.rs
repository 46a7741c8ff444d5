//! The four listening sockets.

use std::io;

use heddle_conf::{Address, ServerSettings};
use heddle_wire::server::{Limits, Listener};
use tokio::net::TcpSocket;

/// The ports that only a leader answers on. Until it [listens](Self::listen), connections are refused,
/// which is how Hadoop's clients know a standby.
pub struct Ports {
    reserved: Vec<TcpSocket>,
    /// For clients, AMs and nodes.
    listeners: Vec<Listener>,
    limits: Limits,
}

impl Ports {
    /// Binds every port, and writes the numbers that the system chose back into `settings`. The
    /// administrators' port is returned apart, and listens at once.
    pub fn reserve(settings: &mut ServerSettings) -> io::Result<(Self, Listener)> {
        let mut limits =
            Limits { connections: settings.max_rpc_connections, ..Limits::with_frame(settings.max_frame) };
        if settings.security.kerberos.is_some() {
            limits.handshake_frame = Limits::HANDSHAKE_WITH_TICKET;
        }
        let bind = |key: &str, address: &mut Address| {
            reserve(address).map_err(|error| {
                let (host, port) = address.listen_on();
                io::Error::new(error.kind(), format!("cannot listen on {host}:{port} ({key}): {error}"))
            })
        };
        let reserved = vec![
            bind("yarn.resourcemanager.address", &mut settings.client_address)?,
            bind("yarn.resourcemanager.scheduler.address", &mut settings.scheduler_address)?,
            bind("yarn.resourcemanager.resource-tracker.address", &mut settings.tracker_address)?,
        ];
        let admin =
            Listener::on(bind("yarn.resourcemanager.admin.address", &mut settings.admin_address)?, limits)?;
        Ok((Self { reserved, listeners: Vec::new(), limits }, admin))
    }

    pub fn listen(&mut self) -> io::Result<()> {
        for socket in self.reserved.drain(..) {
            let address = socket.local_addr()?;
            let failed = |error: io::Error| {
                io::Error::new(error.kind(), format!("cannot listen on {address}: {error}"))
            };
            self.listeners.push(Listener::on(socket, self.limits).map_err(failed)?);
        }
        Ok(())
    }

    pub(crate) fn into_listeners(self) -> io::Result<[Listener; 3]> {
        self.listeners.try_into().map_err(|_| io::Error::other("the ports do not listen yet"))
    }
}

fn reserve(address: &mut Address) -> io::Result<TcpSocket> {
    let socket = Listener::reserve(address.listen_on())?;
    address.port = socket.local_addr()?.port();
    Ok(socket)
}
