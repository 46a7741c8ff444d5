//! Puts sessions on sockets.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use heddle_kerberos::Accepted;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::unconstrained;
use tokio::time::{Instant, Sleep, sleep};

use super::call::{Destination, Outcome};
use super::negotiation::{denied, unauthorized};
use super::pending::Pending;
use super::{Call, Limits, Service, Session, Step, Ticket};
use crate::RemoteError;
use crate::peer::Peer;
use crate::sasl::digest;

const READ_SIZE: usize = 64 << 10;
/// No further call is taken while this much output waits.
const OUTPUT_BACKLOG: usize = 256 << 10;
/// Unfinished input up to this size does not count against the port's limit on buffered input.
const OWN_INPUT: usize = 16 << 10;

thread_local! {
    /// All of a thread's connections read into this, so an idle one holds no input buffer.
    static SCRATCH: RefCell<Box<[u8]>> = RefCell::new(vec![0; READ_SIZE].into());
}

/// An accepted connection. Send it to the thread that should serve it.
pub struct Connection {
    socket: std::net::TcpStream,
    state: State,
}

struct State {
    session: Session,
    peer: SocketAddr,
    /// Bytes that were read and not yet handled.
    input: Vec<u8>,
    /// Bytes that have yet to be unwrapped into `input`.
    wrapped: Vec<u8>,
    output: Vec<u8>,
    written: usize,
    buffer_permits: Arc<Semaphore>,
    buffer_permit: Option<OwnedSemaphorePermit>,
    _connection_permit: OwnedSemaphorePermit,
}

#[derive(Debug, thiserror::Error)]
enum Closed {
    #[error("the client hung up")]
    HungUp,
    #[error("the client was silent for too long")]
    Idle,
    #[error("the client was too slow")]
    Stalled,
    #[error("too many large frames are arriving at once")]
    BufferFull,
    #[error(transparent)]
    Refused(#[from] RemoteError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Connection {
    pub(super) fn new(
        socket: TcpStream,
        peer: SocketAddr,
        limits: Limits,
        (permit, buffer_permits): (OwnedSemaphorePermit, Arc<Semaphore>),
    ) -> io::Result<Self> {
        socket.set_nodelay(true)?;
        let mut session = Session::new(peer.ip(), limits, digest::random_nonce);
        session.peer = Peer::of(&socket);
        let (input, wrapped, output, written, buffer_permit) = Default::default();
        let state = State {
            session,
            peer,
            input,
            wrapped,
            output,
            written,
            buffer_permits,
            buffer_permit,
            _connection_permit: permit,
        };
        Ok(Self { socket: socket.into_std()?, state })
    }

    /// Answers calls until the connection ends or moves.
    pub async fn serve(self, service: impl Service) {
        let peer = self.state.peer;
        match self.drive(service).await {
            Ok(()) | Err(Closed::HungUp) => {}
            Err(why @ (Closed::Idle | Closed::Io(_))) => {
                tracing::debug!(%peer, %why, "closed an RPC connection")
            }
            Err(why) => tracing::warn!(%peer, why = why.to_string(), "closed an RPC connection"),
        }
    }

    async fn drive(self, service: impl Service) -> Result<(), Closed> {
        let idle = pin!(sleep(self.state.session.limits.idle));
        let mut driver = Driver {
            socket: TcpStream::from_std(self.socket)?,
            idle,
            state: self.state,
            service,
            pending: Pending::default(),
            destination: None,
            check: None,
            stall: None,
            has_read: false,
            is_timing: false,
        };
        let end = poll_fn(|cx| driver.poll(cx)).await;
        let Driver { socket, state, pending, .. } = driver;
        match end {
            Ok(destination) => destination(Self { socket: socket.into_std()?, state }),
            Err(why) => {
                // A refusal goes out if the socket has room for it; nobody waits for a client that failed.
                let _ = socket.try_write(&state.output[state.written..]);
                drop((socket, state));
                Box::pin(pending.finish()).await;
                return Err(why);
            }
        }
        Ok(())
    }
}

enum Checked {
    Ticket(Result<Accepted, RemoteError>),
    Caller(Result<(), RemoteError>),
}

/// On another thread, since a disk may be slow.
async fn check_ticket(ticket: Ticket) -> Checked {
    static TURNS: Semaphore = Semaphore::const_new(4);
    let turn = TURNS.acquire().await;
    let checked = tokio::task::spawn_blocking(move || {
        let _turn = turn;
        ticket.check()
    });
    Checked::Ticket(checked.await.unwrap_or_else(|cause| Err(denied(cause))))
}

struct Driver<'a, S> {
    socket: TcpStream,
    state: State,
    service: S,
    pending: Pending,
    destination: Option<Destination>,
    /// The check of a ticket or of the caller. Nothing else is read meanwhile.
    check: Option<LocalBoxFuture<'static, Checked>>,
    /// Runs while the client owes the rest of a handshake or frame, or is not reading.
    stall: Option<Pin<Box<Sleep>>>,
    idle: Pin<&'a mut Sleep>,
    has_read: bool,
    /// `idle` has this task's waker, and need not be polled again until it is up.
    is_timing: bool,
}

impl<S: Service> Driver<'_, S> {
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<Destination, Closed>> {
        loop {
            self.finish_check(cx)?;
            // Everything that is ready is gathered first, so that it shares one write.
            let held_back = self.gather_replies(cx);
            self.write(cx)?;
            if held_back && self.state.output.is_empty() {
                continue;
            }
            if self.pending.is_empty()
                && let Some(destination) = self.destination.take()
            {
                return Poll::Ready(Ok(destination));
            }
            if !(self.has_room() && (self.handle_kept_input()? || self.read(cx)?)) {
                return self.watch_clock(cx).map(Err);
            }
        }
    }

    fn finish_check(&mut self, cx: &mut Context<'_>) -> Result<(), RemoteError> {
        let Some(Poll::Ready(checked)) = self.check.as_mut().map(|check| check.poll_unpin(cx)) else {
            return Ok(());
        };
        self.check = None;
        let State { session, output, .. } = &mut self.state;
        match checked {
            Checked::Ticket(outcome) => session.ticket_checked(outcome, output, &self.service),
            Checked::Caller(outcome) => {
                outcome.map_err(|error| session.refuse(unauthorized(error), output, &self.service))
            }
        }
    }

    fn has_room(&self) -> bool {
        self.destination.is_none()
            && self.check.is_none()
            && self.pending.len() < self.state.session.limits.calls_in_flight
            && self.state.output.len() < OUTPUT_BACKLOG
    }

    /// Whether it stopped for want of room. Replies that a client does not read are not worked out.
    fn gather_replies(&mut self, cx: &mut Context<'_>) -> bool {
        let State { session, output, .. } = &mut self.state;
        while !self.pending.is_empty() {
            if output.len() >= OUTPUT_BACKLOG {
                return true;
            }
            let Some((reply_to, result)) = self.pending.next_ready(cx) else { break };
            match result {
                Ok(body) => session.put_reply(reply_to, output, |out| out.extend(body)),
                Err(error) => session.put_error(reply_to, &error, output),
            }
        }
        false
    }

    fn write(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        let State { output, written, session, .. } = &mut self.state;
        while *written < output.len() {
            let Poll::Ready(count) = Pin::new(&mut self.socket).poll_write(cx, &output[*written..])? else {
                return Ok(());
            };
            *written += count;
            if session.is_open() {
                self.stall = None;
            }
        }
        *written = 0;
        // A new buffer is one that was just used, and is still in the processor's cache. A kept one is not.
        *output = Vec::new();
        Ok(())
    }

    /// Whether anything was read.
    fn read(&mut self, cx: &mut Context<'_>) -> Result<bool, Closed> {
        SCRATCH.with_borrow_mut(|scratch| {
            let mut buffer = ReadBuf::new(scratch);
            if Pin::new(&mut self.socket).poll_read(cx, &mut buffer)?.is_pending() {
                return Ok(false);
            }
            let mut fresh = buffer.filled();
            if fresh.is_empty() {
                return Err(Closed::HungUp);
            }
            self.has_read = true;
            if self.state.session.is_wrapped() {
                self.state.wrapped.extend(std::mem::take(&mut fresh));
            } else if self.state.input.is_empty() {
                self.handle(&mut fresh)?;
            }
            self.state.input.extend(fresh);
            self.state.update_buffer_permits().map(|()| true)
        })
    }

    /// Whether any kept input could be handled.
    fn handle_kept_input(&mut self) -> Result<bool, Closed> {
        let State { session, input, wrapped, output, .. } = &mut self.state;
        if !wrapped.is_empty() {
            let mut rest = wrapped.as_slice();
            session.unwrap(&mut rest, input, output, &self.service)?;
            if rest.len() < wrapped.len() {
                *wrapped = rest.to_vec();
            }
        }
        if self.state.input.is_empty() {
            return Ok(false);
        }
        let kept = std::mem::take(&mut self.state.input);
        let mut rest = kept.as_slice();
        self.handle(&mut rest)?;
        let progressed = rest.len() < kept.len();
        self.state.input = if progressed { rest.to_vec() } else { kept };
        self.state.update_buffer_permits()?;
        Ok(progressed || self.destination.is_some())
    }

    /// Handles whole frames while there is room, and leaves the rest in `input`.
    fn handle(&mut self, input: &mut &[u8]) -> Result<(), Closed> {
        while !input.is_empty() && self.has_room() {
            let State { session, output, wrapped, .. } = &mut self.state;
            let before = *input;
            match session.step(input, output, &mut self.service)? {
                Step::NeedMore => break,
                Step::Handled => {}
                Step::Ticket(ticket) => self.check = Some(check_ticket(ticket).boxed_local()),
                Step::Wrapped => wrapped.extend(std::mem::take(input)),
                Step::Opened => {
                    self.check =
                        self.service.admission(session.from()).map(|it| it.map(Checked::Caller).boxed_local())
                }
                Step::Call(request) => {
                    match Call::new(session, request, output).dispatch(&mut self.service).0 {
                        Outcome::Written => {}
                        Outcome::Later(reply) => self.pending.push(reply),
                        Outcome::Move(destination) => {
                            (*input, self.destination) = (before, Some(destination))
                        }
                    }
                }
            }
            if session.is_open() {
                self.stall = None;
            }
        }
        Ok(())
    }

    fn watch_clock(&mut self, cx: &mut Context<'_>) -> Poll<Closed> {
        let State { session, input, wrapped, output, .. } = &self.state;
        let waiting_on_client =
            !session.is_open() || !output.is_empty() || (input.len() + wrapped.len() > 0 && self.has_room());
        if !waiting_on_client {
            self.stall = None;
        } else if self
            .stall
            .get_or_insert_with(|| Box::pin(sleep(session.limits.stall)))
            .as_mut()
            .poll(cx)
            .is_ready()
        {
            return Poll::Ready(Closed::Stalled);
        }
        // A flag that is looked at once a period spares each call the resetting of a timer.
        while !self.is_timing || self.idle.is_elapsed() {
            // Out of its turn's budget, a timer would say that it is pending without having started.
            self.is_timing = pin!(unconstrained(self.idle.as_mut())).poll(cx).is_pending();
            if self.is_timing {
                break;
            }
            if !std::mem::take(&mut self.has_read) && self.pending.is_empty() {
                return Poll::Ready(Closed::Idle);
            }
            self.idle.as_mut().reset(Instant::now() + session.limits.idle);
        }
        Poll::Pending
    }
}

impl State {
    /// Counts the input that the connection keeps against the port's limit.
    fn update_buffer_permits(&mut self) -> Result<(), Closed> {
        self.buffer_permit = None;
        if let Some(needed @ 1..) = (self.input.len() + self.wrapped.len()).checked_sub(OWN_INPUT) {
            let permit = u32::try_from(needed)
                .ok()
                .and_then(|n| self.buffer_permits.clone().try_acquire_many_owned(n).ok());
            self.buffer_permit = Some(permit.ok_or(Closed::BufferFull)?);
        }
        Ok(())
    }
}
