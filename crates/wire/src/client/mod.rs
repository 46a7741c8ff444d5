//! The client side. [`Session`] is the protocol, [`Client`] runs it on a socket, and [`RmProxy`] retries.
//! A [`SharedClient`] carries many calls at once.

mod login;
mod relay;
mod rm_proxy;
mod session;
mod shared;
mod submit;

use std::io;

pub use login::{KerberosLogin, Login};
use prost::Message;
pub use relay::relay;
pub use rm_proxy::{CallError, Retry, RmProxy};
pub use session::{Reply, Session};
pub use shared::SharedClient;
pub use submit::SubmitError;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, ToSocketAddrs};

use crate::{Malformed, Method, RemoteError, frame};

/// Hadoop's default for `ipc.maximum.response.length`.
const MAX_REPLY: usize = 128 << 20;
const MIN_READ: usize = 512;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Remote(#[from] RemoteError),
    #[error("bad reply: {0}")]
    Malformed(#[from] Malformed),
    #[error("the Kerberos login has failed: {0}")]
    Kerberos(#[from] heddle_kerberos::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Error {
    /// The class of the exception that the server threw, if it threw one.
    pub fn class(&self) -> Option<&str> {
        match self {
            Self::Remote(error) => Some(&error.class),
            _ => None,
        }
    }
}

fn hung_up() -> Error {
    io::Error::new(io::ErrorKind::UnexpectedEof, "the server hung up").into()
}

/// A connection that makes one call at a time. It has no timeouts and no retries of its own.
///
/// A call may be dropped half way, as by a timeout: its reply is then passed over.
pub struct Client {
    socket: TcpStream,
    session: Session,
    input: Vec<u8>,
    /// What has yet to be unwrapped into `input`.
    wrapped: Vec<u8>,
    output: Vec<u8>,
}

impl Client {
    pub async fn connect(
        address: impl ToSocketAddrs,
        protocol: &'static str,
        login: Login,
    ) -> Result<Self, Error> {
        let mut client = Self::open_for_call(TcpStream::connect(address).await?, protocol, login).await?;
        client.flush().await?;
        Ok(client)
    }

    /// The last of the handshake goes out with the first call, which must follow at once.
    async fn open_for_call(socket: TcpStream, protocol: &'static str, login: Login) -> Result<Self, Error> {
        socket.set_nodelay(true)?;
        let mut output = Vec::new();
        let session = Session::start(protocol, login, &mut output);
        let mut client = Self { socket, session, input: Vec::new(), wrapped: Vec::new(), output };
        while !client.session.is_open() {
            client.exchange(|_| None::<()>).await?;
            if let Some(wanted) = client.session.take_wanted_ticket() {
                let ticket = Box::pin(wanted.fetch(client.socket.peer_addr()?.ip())).await?;
                client.session.put_ticket(ticket, &mut client.output);
            }
        }
        if client.session.is_wrapped() {
            std::mem::swap(&mut client.input, &mut client.wrapped);
        }
        Ok(client)
    }

    pub async fn call<M: Method>(&mut self, request: &M::Request) -> Result<M::Response, Error> {
        let id = self.session.put_call::<M>(request, &mut self.output);
        let decode = |reply: Reply<'_>| {
            (reply.call_id == id).then(|| Ok(M::Response::decode(reply.body?).map_err(Malformed::from)?))
        };
        loop {
            if let Some(result) = self.exchange(decode).await? {
                return result;
            }
        }
    }

    async fn flush(&mut self) -> io::Result<()> {
        while !self.output.is_empty() {
            let count = self.socket.write(&self.output).await?;
            self.output.drain(..count);
        }
        Ok(())
    }

    /// Sends what waits, and handles the next frame.
    async fn exchange<T>(
        &mut self,
        on_reply: impl FnOnce(Reply<'_>) -> Option<T>,
    ) -> Result<Option<T>, Error> {
        // A server that refuses a client says why and hangs up, so a failed write is followed by a read.
        let sent = self.flush().await;
        loop {
            self.session.unwrap(&mut self.wrapped, &mut self.input)?;
            let mut rest = self.input.as_slice();
            if let Some(frame) = frame::take(&mut rest, MAX_REPLY)? {
                let used = self.input.len() - rest.len();
                let result =
                    self.session.receive(frame, &mut self.output).map(|reply| reply.and_then(on_reply));
                self.input.drain(..used);
                return result;
            }
            let buffer = if self.session.is_wrapped() { &mut self.wrapped } else { &mut self.input };
            buffer.reserve(MIN_READ);
            if self.socket.read_buf(buffer).await? == 0 {
                sent?;
                return Err(hung_up());
            }
        }
    }
}
