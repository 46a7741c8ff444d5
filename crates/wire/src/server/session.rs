//! One connection as the server sees it: bytes in, calls and bytes out. It does no I/O.

use std::net::IpAddr;

use prost::Message;

use super::Limits;
use crate::frame::{self, call_id};
use crate::messages::*;
use crate::peer::Peer;
use crate::tokens::BadToken;
use crate::{Malformed, RemoteError, exceptions, sasl};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Caller {
    /// A name that is taken on trust. `real_user` is set when one user acts for another.
    User { name: String, real_user: Option<String> },
    /// The identifier of a token whose password the client knew.
    Token(Vec<u8>),
}

/// Decides who may open a connection.
pub trait Authenticator {
    /// Whether callers must hold a token. Otherwise they just give their name.
    const NEEDS_TOKEN: bool = false;

    /// The password of the token with this identifier.
    fn password(&self, _identifier: &[u8]) -> Result<Vec<u8>, RemoteError> {
        Err(BadToken::Foreign("service").into())
    }

    /// Called once, before any call.
    fn accept_caller(&mut self, caller: Caller, from: IpAddr) -> Result<(), RemoteError>;
}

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

#[derive(Debug)]
pub enum Step<'a> {
    /// The rest of the input is less than a frame.
    NeedMore,
    /// A frame that the session dealt with by itself.
    Handled,
    Call(Request<'a>),
}

enum Phase {
    Preamble,
    /// The nonce is there once a challenge has gone out.
    Sasl {
        nonce: Option<String>,
    },
    Context {
        token: Option<Vec<u8>>,
    },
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
        }
    }

    /// Whether the handshake is over.
    pub fn is_open(&self) -> bool {
        matches!(self.phase, Phase::Open)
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
        self.advance(input, out, authenticator).inspect_err(|error| self.put_error(self.reply_to, error, out))
    }

    /// Appends the answer to a call, with the reply that `put_body` writes.
    pub fn put_reply(&mut self, reply_to: ReplyTo, out: &mut Vec<u8>, put_body: impl FnOnce(&mut Vec<u8>)) {
        self.reply.call_id = reply_to.call_id as u32;
        self.reply.retry_count = reply_to.retry_count;
        frame::put(out, |out| {
            frame::put_message(out, &self.reply);
            put_body(out);
        });
    }

    pub fn put_error(&self, reply_to: ReplyTo, error: &RemoteError, out: &mut Vec<u8>) {
        let header = RpcResponseHeader {
            call_id: reply_to.call_id as u32,
            retry_count: reply_to.retry_count,
            status: if error.is_fatal() { RpcStatus::Fatal } else { RpcStatus::Error }.into(),
            exception_class_name: Some(error.class.to_string()),
            error_msg: Some(error.message.clone()),
            error_detail: Some(error.code.into()),
            ..self.reply.clone()
        };
        frame::put(out, |out| frame::put_message(out, &header));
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
            self.phase = after_preamble(preamble, G::NEEDS_TOKEN)?;
            return Ok(Step::Handled);
        }
        let limit = if self.is_open() { self.limits.frame } else { self.limits.handshake_frame };
        let Some(mut frame) = frame::take(input, limit).map_err(bad_header)? else {
            return Ok(Step::NeedMore);
        };
        self.read_header(&mut frame)?;
        match (self.reply_to.call_id, &mut self.phase) {
            (0.., Phase::Open) => return self.read_call(frame).map(Step::Call),
            (call_id::PING, Phase::Open) => {}
            (call_id::SASL, Phase::Sasl { nonce }) => {
                let nonce = nonce.take();
                let message = frame::take_message(&mut frame).map_err(undecodable)?;
                if let Some(reply) = self.negotiate(&message, nonce, authenticator)? {
                    self.put_reply(self.reply_to, out, |out| frame::put_message(out, &reply));
                }
            }
            (call_id::CONTEXT, Phase::Context { token }) => {
                let context = frame::take_message(&mut frame).map_err(undecodable)?;
                let caller =
                    token.take().map_or_else(|| named_user(context), |token| Ok(Caller::Token(token)))?;
                authenticator.accept_caller(caller, self.from).map_err(unauthorized)?;
                self.phase = Phase::Open;
            }
            (id, _) => return Err(bad_header(format!("call id {id} is out of place at this point"))),
        }
        Ok(Step::Handled)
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

    /// One step of the SASL exchange, and the message that answers it.
    fn negotiate<G: Authenticator>(
        &mut self,
        message: &RpcSasl,
        nonce: Option<String>,
        authenticator: &G,
    ) -> Result<Option<RpcSasl>, RemoteError> {
        let reply = |state: SaslState, token, auths| Ok(Some(RpcSasl { state: state.into(), token, auths }));
        let method = message.auths.first().map(|auth| auth.method.as_str());
        match (SaslState::try_from(message.state), method, nonce) {
            (Ok(SaslState::Negotiate), _, None) if G::NEEDS_TOKEN => {
                let nonce = (self.new_nonce)();
                let offer = SaslAuth {
                    method: sasl::METHOD.into(),
                    mechanism: sasl::MECHANISM.into(),
                    protocol: String::new(),
                    server_id: sasl::REALM.into(),
                    challenge: Some(sasl::challenge(&nonce)),
                };
                self.phase = Phase::Sasl { nonce: Some(nonce) };
                reply(SaslState::Negotiate, None, vec![offer])
            }
            // A client that holds any token at all starts SASL on every port.
            (Ok(SaslState::Negotiate), _, None) => {
                self.phase = Phase::Context { token: None };
                reply(SaslState::Success, None, vec![])
            }
            (Ok(SaslState::Initiate), Some("SIMPLE"), _) if !G::NEEDS_TOKEN => {
                self.phase = Phase::Context { token: None };
                Ok(None)
            }
            (Ok(SaslState::Initiate), Some(sasl::METHOD), Some(nonce)) => {
                let response = sasl::DigestResponse::parse(message.token(), &nonce).map_err(denied)?;
                let password = authenticator.password(&response.identifier).map_err(unauthorized)?;
                let proof =
                    response.verify(&password).ok_or_else(|| unauthorized(BadToken::Forged.into()))?;
                self.phase = Phase::Context { token: Some(response.identifier) };
                reply(SaslState::Success, Some(proof), vec![])
            }
            (Ok(SaslState::Initiate), Some(method), _) => Err(not_enabled(method, G::NEEDS_TOKEN)),
            _ => Err(denied(format!("SASL state {} is out of place at this point", message.state))),
        }
    }
}

fn after_preamble(preamble: &[u8; 7], needs_token: bool) -> Result<Phase, RemoteError> {
    let [magic @ .., version, _service_class, auth] = *preamble;
    if magic != frame::MAGIC || version != frame::IPC_VERSION {
        let message = format!("Server IPC version 9 cannot communicate with client version {version}");
        let error = RemoteError::new(exceptions::VERSION_MISMATCH, message);
        return Err(error.with_code(RpcErrorCode::FatalVersionMismatch));
    }
    match auth {
        frame::AUTH_SASL => Ok(Phase::Sasl { nonce: None }),
        frame::AUTH_NONE if needs_token => Err(not_enabled("SIMPLE", needs_token)),
        frame::AUTH_NONE => Ok(Phase::Context { token: None }),
        other => Err(bad_header(format!("authentication protocol {other} is unknown"))),
    }
}

fn named_user(context: IpcConnectionContext) -> Result<Caller, RemoteError> {
    let UserInformation { effective_user, real_user } = context.user_info.unwrap_or_default();
    let name = effective_user.filter(|name| !name.is_empty());
    Ok(Caller::User { name: name.ok_or_else(|| denied("The connection names no user"))?, real_user })
}

fn bad_header(why: impl ToString) -> RemoteError {
    RemoteError::new(exceptions::RPC_SERVER, why.to_string()).with_code(RpcErrorCode::FatalInvalidRpcHeader)
}

fn undecodable(why: Malformed) -> RemoteError {
    bad_header(why).with_code(RpcErrorCode::FatalDeserializingRequest)
}

fn unauthorized(error: RemoteError) -> RemoteError {
    error.with_code(RpcErrorCode::FatalUnauthorized)
}

fn denied(why: impl ToString) -> RemoteError {
    unauthorized(RemoteError::new(exceptions::ACCESS_CONTROL, why.to_string()))
}

fn not_enabled(method: &str, needs_token: bool) -> RemoteError {
    let available = if needs_token { sasl::METHOD } else { "SIMPLE" };
    denied(format!("{method} authentication is not enabled.  Available:[{available}]"))
}
