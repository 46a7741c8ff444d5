//! One connection as the server sees it: bytes in, calls and bytes out. It does no I/O.

use std::net::IpAddr;

use heddle_kerberos::Accepted;
use prost::Message;

use super::negotiation::{Negotiation, Next, Proof, Ticket, denied, not_enabled, unauthorized};
use super::{Authenticator, Caller, Limits, Offer, WithoutToken};
use crate::frame::{self, call_id};
use crate::messages::*;
use crate::peer::Peer;
use crate::sasl::Wrapping;
use crate::{Malformed, RemoteError, exceptions};

/// What a reply must echo of its call.
#[derive(Clone, Copy, Debug)]
pub struct ReplyTo {
    call_id: i32,
    retry_count: i32,
}

impl ReplyTo {
    const NONE: Self = Self { call_id: call_id::REFUSED, retry_count: -1 };
}

#[derive(Debug)]
pub struct Request<'a> {
    pub reply_to: ReplyTo,
    /// Its protocol and method.
    pub target: RequestHeader,
    pub body: &'a [u8],
}

pub enum Step<'a> {
    /// The rest of the input is less than a frame.
    NeedMore,
    /// A frame that the session dealt with by itself.
    Handled,
    /// Nothing more may be stepped through before [`Session::ticket_checked`].
    Ticket(Ticket),
    /// The rest of the input, and all that follows, must go through [`Session::unwrap`] first.
    Wrapped,
    /// The caller has been accepted, and calls follow.
    Opened,
    Call(Request<'a>),
}

enum Phase {
    Preamble,
    Sasl(Negotiation),
    Context(Proof),
    Open,
}

pub struct Session {
    phase: Phase,
    from: IpAddr,
    pub(super) peer: Peer,
    pub(super) limits: Limits,
    new_nonce: fn() -> String,
    /// Of the frame in hand.
    reply_to: ReplyTo,
    reply: RpcResponseHeader,
    wrapping: Option<Box<Wrapping>>,
}

impl Session {
    pub fn new(from: IpAddr, limits: Limits, new_nonce: fn() -> String) -> Self {
        let reply =
            RpcResponseHeader { server_ipc_version_num: frame::IPC_VERSION.into(), ..Default::default() };
        Self {
            phase: Phase::Preamble,
            from,
            peer: Peer::Unknown,
            limits,
            new_nonce,
            reply_to: ReplyTo::NONE,
            reply,
            wrapping: None,
        }
    }

    /// Whether the handshake is over.
    pub fn is_open(&self) -> bool {
        matches!(self.phase, Phase::Open)
    }

    pub fn is_wrapped(&self) -> bool {
        self.wrapping.is_some()
    }

    /// Takes at most one frame off `input`. After an error, send `out` and close the connection.
    pub fn step<'a, G: Authenticator>(
        &mut self,
        input: &mut &'a [u8],
        out: &mut Vec<u8>,
        authenticator: &mut G,
    ) -> Result<Step<'a>, RemoteError> {
        if input.starts_with(b"GET ") && matches!(self.phase, Phase::Preamble) {
            out.extend(b"HTTP/1.1 404 Not Found\r\nContent-Type: text/plain\r\n\r\n");
            out.extend(b"This port speaks Hadoop RPC. The web page is on another port.\r\n");
            return Err(bad_header("an HTTP request came to an RPC port"));
        }
        self.reply_to = ReplyTo::NONE;
        self.advance(input, out, authenticator).map_err(|error| self.refuse(error, out, authenticator))
    }

    /// Moves the contents of the whole frames in `input` to `plain`.
    pub fn unwrap(
        &mut self,
        input: &mut &[u8],
        plain: &mut Vec<u8>,
        out: &mut Vec<u8>,
        authenticator: &impl Authenticator,
    ) -> Result<(), RemoteError> {
        let (limit, Some(wrapping)) =
            (self.limits.frame.saturating_add(self.limits.handshake_frame), &mut self.wrapping)
        else {
            return Ok(());
        };
        let mut unwrap = || {
            while let Some(mut frame) = frame::take(input, limit)? {
                frame::take_delimited(&mut frame)?;
                plain.extend(wrapping.unwrap(frame)?);
            }
            Ok::<_, Malformed>(())
        };
        unwrap().map_err(|why| self.refuse(denied(why), out, authenticator))
    }

    pub fn ticket_checked(
        &mut self,
        outcome: Result<Accepted, RemoteError>,
        out: &mut Vec<u8>,
        authenticator: &impl Authenticator,
    ) -> Result<(), RemoteError> {
        let next = outcome.and_then(|accepted| Negotiation::after_ticket(accepted, &authenticator.offer()));
        let (negotiation, challenge) = next.map_err(|error| self.refuse(error, out, authenticator))?;
        self.phase = Phase::Sasl(negotiation);
        self.put_reply(self.reply_to, out, |out| frame::put_message(out, &challenge));
        Ok(())
    }

    /// Answers the frame in hand with a fatal error, which it returns.
    pub fn refuse(
        &mut self,
        error: RemoteError,
        out: &mut Vec<u8>,
        authenticator: &impl Authenticator,
    ) -> RemoteError {
        if error.code == RpcErrorCode::FatalUnauthorized {
            authenticator.note_refusal(&error, self.from());
        }
        self.put_error(self.reply_to, &error, out);
        error
    }

    pub fn from(&self) -> IpAddr {
        self.from.to_canonical()
    }

    fn wrap(&mut self, out: &mut Vec<u8>, start: usize) {
        if let Some(wrapping) = &mut self.wrapping {
            wrapping.wrap(out, start);
        }
    }

    /// Appends the answer to a call, with the reply that `put_body` writes.
    pub fn put_reply(&mut self, reply_to: ReplyTo, out: &mut Vec<u8>, put_body: impl FnOnce(&mut Vec<u8>)) {
        self.reply.call_id = reply_to.call_id as u32;
        self.reply.retry_count = reply_to.retry_count;
        let start = out.len();
        frame::put(out, |out| {
            frame::put_message(out, &self.reply);
            put_body(out);
        });
        self.wrap(out, start);
    }

    pub fn put_error(&mut self, reply_to: ReplyTo, error: &RemoteError, out: &mut Vec<u8>) {
        let header = RpcResponseHeader {
            call_id: reply_to.call_id as u32,
            retry_count: reply_to.retry_count,
            status: if error.is_fatal() { RpcStatus::Fatal } else { RpcStatus::Error }.into(),
            exception_class_name: Some(error.class.to_string()),
            error_msg: Some(error.message.clone()),
            error_detail: Some(error.code.into()),
            ..self.reply.clone()
        };
        let start = out.len();
        frame::put(out, |out| frame::put_message(out, &header));
        self.wrap(out, start);
    }

    fn advance<'a, G: Authenticator>(
        &mut self,
        input: &mut &'a [u8],
        out: &mut Vec<u8>,
        authenticator: &mut G,
    ) -> Result<Step<'a>, RemoteError> {
        if let Phase::Preamble = self.phase {
            let Some((preamble, rest)) = input.split_first_chunk() else { return Ok(Step::NeedMore) };
            *input = rest;
            self.phase = after_preamble(preamble, &authenticator.offer())?;
            return Ok(Step::Handled);
        }
        let limit = if self.is_open() { self.limits.frame } else { self.limits.handshake_frame };
        let Some(mut frame) = frame::take(input, limit).map_err(bad_header)? else {
            return Ok(Step::NeedMore);
        };
        self.read_header(&mut frame)?;
        match (self.reply_to.call_id, &mut self.phase) {
            (0.., Phase::Open) => self.read_call(frame).map(Step::Call),
            (call_id::PING, Phase::Open) => Ok(Step::Handled),
            (call_id::SASL, Phase::Sasl(negotiation)) => {
                let message = frame::take_message(&mut frame).map_err(undecodable)?;
                let next = negotiation.step(message, authenticator, self.new_nonce)?;
                Ok(self.follow(next, out))
            }
            (call_id::CONTEXT, Phase::Context(proof)) => {
                let context = frame::take_message(&mut frame).map_err(undecodable)?;
                let caller = caller(std::mem::replace(proof, Proof::None), context)?;
                authenticator.accept_caller(caller, self.from).map_err(unauthorized)?;
                self.phase = Phase::Open;
                Ok(Step::Opened)
            }
            (id, _) => Err(bad_header(format!("call id {id} is out of place at this point"))),
        }
    }

    fn follow(&mut self, next: Next, out: &mut Vec<u8>) -> Step<'static> {
        let (reply, layer) = match next {
            Next::Check(ticket) => return Step::Ticket(ticket),
            Next::Continue(reply) => (Some(reply), None),
            Next::Done { reply, proof, layer } => {
                self.phase = Phase::Context(proof);
                (reply, layer)
            }
        };
        if let Some(reply) = reply {
            self.put_reply(self.reply_to, out, |out| frame::put_message(out, &reply));
        }
        self.wrapping = layer.map(|layer| Box::new(Wrapping::new(layer, &self.reply)));
        if self.is_wrapped() { Step::Wrapped } else { Step::Handled }
    }

    fn read_header(&mut self, frame: &mut &[u8]) -> Result<(), RemoteError> {
        let header: RpcRequestHeader = self.take_header(frame)?;
        self.reply_to = ReplyTo { call_id: header.call_id, retry_count: header.retry_count };
        if header.rpc_op != Some(Operation::FinalPacket.into()) {
            return Err(bad_header("the header's rpcOp is missing or is not RPC_FINAL_PACKET"));
        }
        if header.rpc_kind != Some(RpcKind::ProtocolBuffer.into()) {
            return Err(bad_header("the header's rpcKind is missing or is not RPC_PROTOCOL_BUFFER"));
        }
        // A client has one id, so replies in any order can carry the latest.
        self.reply.client_id.clone_from(&header.client_id);
        Ok(())
    }

    fn read_call<'a>(&mut self, mut frame: &'a [u8]) -> Result<Request<'a>, RemoteError> {
        let target = self.take_header(&mut frame)?;
        let body = frame::take_delimited(&mut frame).map_err(undecodable)?;
        Ok(Request { reply_to: self.reply_to, target, body })
    }

    /// Headers are kept and echoed, so they are held to the smaller limit.
    fn take_header<M: Message + Default>(&self, frame: &mut &[u8]) -> Result<M, RemoteError> {
        let (header, limit) =
            (frame::take_delimited(frame).map_err(undecodable)?, self.limits.handshake_frame);
        if header.len() > limit {
            return Err(bad_header(format!("a header is over the limit of {limit} bytes")));
        }
        M::decode(header).map_err(|cause| undecodable(cause.into()))
    }
}

fn after_preamble(preamble: &[u8; 7], offer: &Offer) -> Result<Phase, RemoteError> {
    let [magic @ .., version, _service_class, auth] = *preamble;
    if magic != frame::MAGIC || version != frame::IPC_VERSION {
        let message = format!("Server IPC version 9 cannot communicate with client version {version}");
        let error = RemoteError::new(exceptions::VERSION_MISMATCH, message);
        return Err(error.with_code(RpcErrorCode::FatalVersionMismatch));
    }
    match auth {
        frame::AUTH_SASL => Ok(Phase::Sasl(Negotiation::Begun)),
        frame::AUTH_NONE if matches!(offer.without_token, WithoutToken::Name) => {
            Ok(Phase::Context(Proof::None))
        }
        frame::AUTH_NONE => Err(not_enabled("SIMPLE", offer)),
        other => Err(bad_header(format!("authentication protocol {other} is unknown"))),
    }
}

fn caller(proof: Proof, context: IpcConnectionContext) -> Result<Caller, RemoteError> {
    let UserInformation { effective_user, real_user } = context.user_info.unwrap_or_default();
    let name = effective_user.filter(|name| !name.is_empty());
    Ok(match proof {
        Proof::None => {
            Caller::User { name: name.ok_or_else(|| denied("The connection names no user"))?, real_user }
        }
        Proof::Token(identifier) => Caller::Token(identifier),
        Proof::Ticket(principal) => {
            Caller::Kerberos { acting_for: name.filter(|name| *name != principal), principal }
        }
    })
}

fn bad_header(why: impl ToString) -> RemoteError {
    RemoteError::new(exceptions::RPC_SERVER, why.to_string()).with_code(RpcErrorCode::FatalInvalidRpcHeader)
}

fn undecodable(why: Malformed) -> RemoteError {
    bad_header(why).with_code(RpcErrorCode::FatalDeserializingRequest)
}
