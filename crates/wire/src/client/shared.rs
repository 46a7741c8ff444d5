//! One connection that carries many calls at once.

use std::cell::RefCell;
use std::collections::HashMap;
use std::convert::Infallible;
use std::io;

use prost::Message;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::sync::{Notify, oneshot};

use super::{Error, Login, MAX_REPLY, MIN_READ, Session, hung_up};
use crate::{Malformed, Method, RemoteError, frame};

type ReplySender = oneshot::Sender<Result<Vec<u8>, RemoteError>>;

/// For the tasks of one thread. Calls that are made together go out in one write. It has no timeouts and no retries.
pub struct SharedClient {
    state: RefCell<State>,
    has_output: Notify,
}

struct State {
    session: Session,
    output: Vec<u8>,
    callers: HashMap<i32, ReplySender>,
    /// Why the connection ended.
    end: Option<String>,
}

impl SharedClient {
    /// Its calls wait until [`Self::serve`] runs.
    pub fn new(protocol: &'static str, user: String) -> Self {
        let mut output = Vec::new();
        let session = Session::start(protocol, Login::User(user), &mut output);
        let state = State { session, output, callers: HashMap::new(), end: None };
        Self { state: RefCell::new(state), has_output: Notify::new() }
    }

    pub async fn call<M: Method>(&self, request: &M::Request) -> Result<M::Response, Error> {
        let (caller, reply) = oneshot::channel();
        self.put_call::<M>(request, caller);
        let end = |_| io::Error::other(self.state.borrow().end.clone().unwrap_or_default());
        Ok(M::Response::decode(reply.await.map_err(end)??.as_slice()).map_err(Malformed::from)?)
    }

    fn put_call<M: Method>(&self, request: &M::Request, caller: ReplySender) {
        if let State { session, output, callers, end: None } = &mut *self.state.borrow_mut() {
            callers.insert(session.put_call::<M>(request, output), caller);
            self.has_output.notify_one();
        }
    }

    /// Connects, and carries calls until the connection fails. Every call then fails with the cause.
    pub async fn serve(&self, address: &str) {
        let Err(cause) = self.run(address).await;
        let state = &mut *self.state.borrow_mut();
        state.end = Some(cause.to_string());
        state.callers.clear();
    }

    async fn run(&self, address: &str) -> Result<Infallible, Error> {
        let mut socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        let (reader, writer) = socket.split();
        tokio::try_join!(self.receive(reader), self.send(writer)).map(|(never, _)| never)
    }

    async fn send(&self, mut writer: WriteHalf<'_>) -> Result<Infallible, Error> {
        loop {
            self.has_output.notified().await;
            let output = std::mem::take(&mut self.state.borrow_mut().output);
            writer.write_all(&output).await?;
        }
    }

    async fn receive(&self, mut reader: ReadHalf<'_>) -> Result<Infallible, Error> {
        let mut input = Vec::new();
        loop {
            input.reserve(MIN_READ);
            if reader.read_buf(&mut input).await? == 0 {
                return Err(hung_up());
            }
            let used = self.deliver_replies(&input)?;
            input.drain(..used);
        }
    }

    /// Returns the length of the whole frames.
    fn deliver_replies(&self, input: &[u8]) -> Result<usize, Error> {
        let State { session, output, callers, .. } = &mut *self.state.borrow_mut();
        let mut rest = input;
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
