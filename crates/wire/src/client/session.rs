//! One connection as the client sees it. It does no I/O.

use prost::Message;

use super::Error;
use crate::frame::{self, call_id};
use crate::messages::*;
use crate::{Malformed, Method, RemoteError, protocols, sasl};

#[derive(Clone, Debug)]
pub enum Login {
    User(String),
    /// `real_user` acting for `user`.
    Proxy {
        user: String,
        real_user: String,
    },
    Token(Token),
}

enum Phase {
    Negotiating(Token),
    Proving { expected_proof: Vec<u8> },
    Open,
}

pub struct Session {
    phase: Phase,
    protocol: &'static str,
    header: RpcRequestHeader,
    target: RequestHeader,
    next_call: i32,
}

/// The server's answer to one call.
#[derive(Debug)]
pub struct Reply<'a> {
    pub call_id: i32,
    pub body: Result<&'a [u8], RemoteError>,
}

impl Session {
    /// Appends the opening bytes to `out`.
    pub fn start(protocol: &'static str, login: Login, out: &mut Vec<u8>) -> Self {
        let header = RpcRequestHeader {
            rpc_kind: Some(RpcKind::ProtocolBuffer.into()),
            rpc_op: Some(Operation::FinalPacket.into()),
            client_id: rand::random::<[u8; 16]>().into(),
            ..Default::default()
        };
        let target = RequestHeader {
            method_name: String::new(),
            declaring_class_protocol_name: protocol.into(),
            client_protocol_version: protocols::VERSION,
        };
        let mut session = Self { phase: Phase::Open, protocol, header, target, next_call: 0 };
        let auth = if matches!(login, Login::Token(_)) { frame::AUTH_SASL } else { frame::AUTH_NONE };
        out.extend(frame::MAGIC.into_iter().chain([frame::IPC_VERSION, 0, auth]));
        let named = |user, real_user| Some(UserInformation { effective_user: Some(user), real_user });
        match login {
            Login::User(user) => session.put_context(named(user, None), out),
            Login::Proxy { user, real_user } => session.put_context(named(user, Some(real_user)), out),
            Login::Token(token) => {
                session.phase = Phase::Negotiating(token);
                let hello = RpcSasl { state: SaslState::Negotiate.into(), ..Default::default() };
                session.put_control(call_id::SASL, &hello, out);
            }
        }
        session
    }

    /// Whether calls may be sent.
    pub fn is_open(&self) -> bool {
        matches!(self.phase, Phase::Open)
    }

    /// Appends a call to `out`, and returns the id that its reply will carry.
    pub fn put_call<M: Method>(&mut self, request: &M::Request, out: &mut Vec<u8>) -> i32 {
        (self.header.call_id, self.header.retry_count) = (self.next_call, 0);
        self.next_call = self.next_call.wrapping_add(1) & i32::MAX;
        M::NAME.clone_into(&mut self.target.method_name);
        frame::put(out, |out| {
            frame::put_message(out, &self.header);
            frame::put_message(out, &self.target);
            frame::put_message(out, request);
        });
        self.header.call_id
    }

    /// Handles one frame from the server. A step of the handshake gives no reply, and may add to `out`.
    pub fn receive<'a>(
        &mut self,
        mut frame: &'a [u8],
        out: &mut Vec<u8>,
    ) -> Result<Option<Reply<'a>>, Error> {
        let header: RpcResponseHeader = frame::take_message(&mut frame)?;
        let call_id = header.call_id as i32;
        if header.status == RpcStatus::Success as i32 {
            let body = frame::take_delimited(&mut frame)?;
            if self.is_open() {
                return Ok(Some(Reply { call_id, body: Ok(body) }));
            }
            self.negotiate(RpcSasl::decode(body).map_err(Malformed::from)?, out)?;
            return Ok(None);
        }
        let class = header.exception_class_name().to_owned().into();
        let error = RemoteError { class, message: header.error_msg().into(), code: header.error_detail() };
        if header.status == RpcStatus::Error as i32 && self.is_open() {
            Ok(Some(Reply { call_id, body: Err(error) }))
        } else {
            Err(error.into())
        }
    }

    fn negotiate(&mut self, message: RpcSasl, out: &mut Vec<u8>) -> Result<(), Malformed> {
        match (&self.phase, SaslState::try_from(message.state)) {
            (Phase::Negotiating(token), Ok(SaslState::Negotiate)) => {
                let usable =
                    |auth: &SaslAuth| auth.method == sasl::METHOD && auth.mechanism == sasl::MECHANISM;
                let mut chosen = message.auths.into_iter().find(usable).ok_or_else(takes_no_token)?;
                let challenge = chosen.challenge.take().unwrap_or_default();
                let answer = sasl::answer(&challenge, token, &sasl::random_nonce())?;
                self.phase = Phase::Proving { expected_proof: answer.expected_proof };
                let state = SaslState::Initiate.into();
                let initiate = RpcSasl { state, token: Some(answer.response), auths: vec![chosen] };
                self.put_control(call_id::SASL, &initiate, out);
            }
            (Phase::Negotiating(_), _) => return Err(takes_no_token()),
            (Phase::Proving { expected_proof }, Ok(SaslState::Success))
                if message.token() == expected_proof =>
            {
                self.phase = Phase::Open;
                self.put_context(None, out);
            }
            _ => return Err(Malformed::new("the server did not prove that it knows the token")),
        }
        Ok(())
    }

    fn put_context(&mut self, user_info: Option<UserInformation>, out: &mut Vec<u8>) {
        self.put_control(
            call_id::CONTEXT,
            &IpcConnectionContext { user_info, protocol: self.protocol.into() },
            out,
        );
    }

    fn put_control(&mut self, call_id: i32, message: &impl Message, out: &mut Vec<u8>) {
        self.header.call_id = call_id;
        frame::put(out, |out| {
            frame::put_message(out, &self.header);
            frame::put_message(out, message);
        });
    }
}

fn takes_no_token() -> Malformed {
    Malformed::new("the server does not take tokens by DIGEST-MD5")
}
