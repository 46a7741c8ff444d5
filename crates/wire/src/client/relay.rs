//! Logs in on behalf of a client library that cannot: it calls a port on loopback, and its calls are passed on.

use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use subtle::ConstantTimeEq;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::{Client, Error, hung_up};
use crate::sasl::digest::random_nonce;
use crate::server::{self, Authenticator, Caller, Limits, ReplyTo, Step};
use crate::{RemoteError, exceptions};

const READ_SIZE: usize = 16 << 10;
const FIRST_CALL_TIMEOUT: Duration = Duration::from_secs(10);

/// Any account can call a port on loopback, so the library gives a secret as its user's name.
struct Secret<'a>(&'a str);

impl Authenticator for Secret<'_> {
    fn accept_caller(&mut self, caller: Caller, _: IpAddr) -> Result<(), RemoteError> {
        match caller {
            Caller::User { name, .. } if name.as_bytes().ct_eq(self.0.as_bytes()).into() => Ok(()),
            _ => Err(RemoteError::new(exceptions::ACCESS_CONTROL, "This port is for Heddle's own use.")),
        }
    }
}

/// The library's side, up to its first call. The bytes that are returned begin with that call.
async fn admit(local: &mut TcpStream, secret: &str) -> Result<(server::Session, ReplyTo, Vec<u8>), Error> {
    let mut session = server::Session::new(Ipv4Addr::LOCALHOST.into(), Limits::default(), random_nonce);
    let (mut input, mut output) = (Vec::new(), Vec::new());
    loop {
        let mut rest = input.as_slice();
        let needs_more = match session.step(&mut rest, &mut output, &mut Secret(secret))? {
            Step::Call(request) => return Ok((session, request.reply_to, input)),
            step => matches!(step, Step::NeedMore),
        };
        input.drain(..input.len() - rest.len());
        local.write_all(&std::mem::take(&mut output)).await?;
        if needs_more && local.read_buf(&mut input).await? == 0 {
            return Err(hung_up());
        }
    }
}

/// Serves one connection of the library's. A refused login becomes the answer to its first call.
pub async fn relay(
    mut local: TcpStream,
    secret: &str,
    connect: impl Future<Output = Result<Client, Error>>,
) -> Result<(), Error> {
    local.set_nodelay(true)?;
    let admitted = timeout(FIRST_CALL_TIMEOUT, admit(&mut local, secret)).await;
    let (mut session, first_call, calls) = admitted.map_err(std::io::Error::from)??;
    let (class, message) = match connect.await {
        Ok(server) => return server.pass_on(local, calls).await,
        Err(silent @ Error::Io(_)) => return Err(silent),
        Err(Error::Remote(RemoteError { class, message, .. })) => (class, message),
        Err(other) => (exceptions::ACCESS_CONTROL.into(), other.to_string()),
    };
    let mut output = Vec::new();
    session.put_error(first_call, &RemoteError { class, ..RemoteError::yarn(message) }, &mut output);
    Ok(local.write_all(&output).await?)
}

impl Client {
    async fn pass_on(self, mut local: TcpStream, mut calls: Vec<u8>) -> Result<(), Error> {
        let Self { mut socket, session, mut wrapped, .. } = self;
        let ((mut from_server, mut to_server), (mut from_library, mut to_library)) =
            (socket.split(), local.split());
        let session = std::sync::Mutex::new(session);
        let session = || session.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        let send = async {
            while !calls.is_empty() {
                session().wrap(&mut calls, 0);
                to_server.write_all(&calls).await?;
                calls = Vec::with_capacity(READ_SIZE);
                from_library.read_buf(&mut calls).await?;
            }
            Ok(())
        };
        let receive = async {
            loop {
                wrapped.reserve(READ_SIZE);
                if from_server.read_buf(&mut wrapped).await? == 0 {
                    return Ok(());
                }
                let mut replies =
                    if session().is_wrapped() { Vec::new() } else { std::mem::take(&mut wrapped) };
                session().unwrap(&mut wrapped, &mut replies)?;
                to_library.write_all(&replies).await?;
            }
        };
        tokio::select! {
            end = send => end,
            end = receive => end,
        }
    }
}
