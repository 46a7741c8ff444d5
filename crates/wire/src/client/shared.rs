//! One connection that carries many calls at once.

use std::cell::RefCell;
use std::convert::Infallible;
use std::time::Duration;
use std::{io, mem};

use prost::Message;
use rustc_hash::FxHashMap;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::sync::{Notify, Semaphore, oneshot};
use tokio::time::timeout;

use super::{Client, Error, Login, MAX_REPLY, Session, hung_up};
use crate::{Malformed, Method, RemoteError, frame};

const READ_SIZE: usize = 16 << 10;

type ReplySender = oneshot::Sender<Result<Vec<u8>, RemoteError>>;

/// For the tasks of one thread. Calls that are made together go out in one write. It has no retries.
pub struct SharedClient {
    state: RefCell<State>,
    has_output: Notify,
    /// It is closed once the login has succeeded or failed.
    logging_in: Semaphore,
}

#[derive(Default)]
struct State {
    session: Option<Session>,
    output: Vec<u8>,
    callers: FxHashMap<i32, ReplySender>,
    /// Why the connection ended.
    end: Option<String>,
}

impl Default for SharedClient {
    fn default() -> Self {
        Self { state: RefCell::default(), has_output: Notify::new(), logging_in: Semaphore::new(0) }
    }
}

impl SharedClient {
    /// It waits until [`Self::serve`] runs.
    pub async fn call<M: Method>(&self, request: &M::Request) -> Result<M::Response, Error> {
        drop(self.logging_in.acquire().await);
        let (caller, reply) = oneshot::channel();
        self.put_call::<M>(request, caller);
        let end = |_| io::Error::other(self.state.borrow().end.clone().unwrap_or_default());
        Ok(M::Response::decode(reply.await.map_err(end)??.as_slice()).map_err(Malformed::from)?)
    }

    fn put_call<M: Method>(&self, request: &M::Request, caller: ReplySender) {
        if let State { session: Some(session), output, callers, end: None } = &mut *self.state.borrow_mut() {
            callers.insert(session.put_call::<M>(request, output), caller);
            self.has_output.notify_one();
        }
    }

    /// Connects, and carries calls until the connection fails or owes a reply for `patience`. Every call then
    /// fails with the cause.
    pub async fn serve(&self, address: &str, protocol: &'static str, login: Login, patience: Duration) {
        let Err(cause) = self.run(Client::connect(address, protocol, login), patience).await;
        self.logging_in.close();
        let state = &mut *self.state.borrow_mut();
        state.end = Some(cause.to_string());
        state.callers.clear();
    }

    async fn run(
        &self,
        connect: impl Future<Output = Result<Client, Error>>,
        patience: Duration,
    ) -> Result<Infallible, Error> {
        let Client { mut socket, session, .. } =
            timeout(patience, connect).await.map_err(io::Error::from)??;
        self.state.borrow_mut().session = Some(session);
        self.logging_in.close();
        let (reader, writer) = socket.split();
        tokio::try_join!(self.receive(reader, patience), self.send(writer)).map(|(never, _)| never)
    }

    async fn send(&self, mut writer: WriteHalf<'_>) -> Result<Infallible, Error> {
        let mut output = Vec::new();
        loop {
            self.has_output.notified().await;
            mem::swap(&mut output, &mut self.state.borrow_mut().output);
            writer.write_all(&output).await?;
            output.clear();
        }
    }

    async fn receive(&self, mut reader: ReadHalf<'_>, patience: Duration) -> Result<Infallible, Error> {
        let (mut input, mut wrapped) = (Vec::new(), Vec::new());
        let is_wrapped = self.state.borrow().session.as_ref().is_some_and(Session::is_wrapped);
        loop {
            let buffer = if is_wrapped { &mut wrapped } else { &mut input };
            buffer.reserve(READ_SIZE);
            let is_owed = !self.state.borrow().callers.is_empty();
            match timeout(patience, reader.read_buf(buffer)).await {
                Ok(Ok(0)) => return Err(hung_up()),
                Ok(read) => drop(read?),
                Err(_) if is_owed => return Err(io::Error::from(io::ErrorKind::TimedOut).into()),
                Err(_) => {}
            }
            let used = self.deliver_replies(&mut wrapped, &mut input)?;
            input.drain(..used);
        }
    }

    /// Returns the length of the whole frames.
    fn deliver_replies(&self, wrapped: &mut Vec<u8>, input: &mut Vec<u8>) -> Result<usize, Error> {
        let State { session: Some(session), output, callers, .. } = &mut *self.state.borrow_mut() else {
            return Ok(0);
        };
        session.unwrap(wrapped, input)?;
        let mut rest = input.as_slice();
        while let Some(frame) = frame::take(&mut rest, MAX_REPLY)? {
            if let Some(reply) = session.receive(frame, output)?
                && let Some(caller) = callers.remove(&reply.call_id)
            {
                // The caller may have stopped waiting.
                let _ = caller.send(reply.body.map(<[u8]>::to_vec));
            }
        }
        Ok(input.len() - rest.len())
    }
}
