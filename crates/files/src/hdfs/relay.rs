//! Ports on loopback through which the client library reaches a Kerberized NameNode and its key server.
//!
//! The library takes tokens only from one file for the whole process. So it logs in nowhere, and gives these ports a
//! secret as its user's name. They log in for it.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use heddle_wire::client::{self, Client, Login};
use heddle_wire::protocols::namenode::PROTOCOL;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use crate::User;
use crate::kms::{self, Kms};

const MAX_CONNECTIONS: usize = 64;
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// Its ports close when it is dropped.
pub(super) struct Relay {
    pub secret: Arc<str>,
    ports: JoinSet<()>,
}

/// Call its methods within a runtime.
impl Relay {
    pub fn new() -> Self {
        Self { secret: format!("{:032x}", rand::random::<u128>()).into(), ports: JoinSet::new() }
    }

    pub fn open_for_namenode(&mut self, address: String, login: Login) -> io::Result<SocketAddr> {
        self.open(move |socket, secret| {
            let connect = Client::connect(address.clone(), PROTOCOL, login.clone());
            // The library sees the connection end, and tries again.
            async move { drop(client::relay(socket, &secret, connect).await) }
        })
    }

    pub fn open_for_kms(&mut self, kms: Kms, user: User) -> io::Result<SocketAddr> {
        let target = Arc::new((kms, user));
        self.open(move |socket, secret| kms::relay(socket, secret, target.clone()))
    }

    fn open<F: Future<Output = ()> + Send + 'static>(
        &mut self,
        serve: impl Fn(TcpStream, Arc<str>) -> F + Send + 'static,
    ) -> io::Result<SocketAddr> {
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let (address, listener, secret) =
            (listener.local_addr()?, TcpListener::from_std(listener)?, self.secret.clone());
        self.ports.spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                let accepted = listener.accept().await;
                while connections.try_join_next().is_some() {}
                match accepted {
                    Ok((socket, _)) if connections.len() < MAX_CONNECTIONS => {
                        drop(connections.spawn(serve(socket, secret.clone())))
                    }
                    _ => tokio::time::sleep(ACCEPT_PAUSE).await,
                }
            }
        });
        Ok(address)
    }
}
