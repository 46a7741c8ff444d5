//! One connection as the client sees it. It does no I/O.

use std::sync::Arc;

use prost::Message;

use super::login::{KerberosLogin, Ticket, WantedTicket};
use super::{Error, Login, MAX_REPLY};
use crate::frame::{self, call_id};
use crate::messages::*;
use crate::sasl::digest::{self, Agreement};
use crate::sasl::gssapi::{self, ClientExchange};
use crate::sasl::{Protections, SecurityLayer, Wrapping};
use crate::{Malformed, Method, RemoteError, protocols};

enum Phase {
    OfferingToken(Token, Protections),
    TokenSent(Agreement),
    OfferingTicket(Arc<KerberosLogin>),
    FetchingTicket(Option<WantedTicket>),
    TicketSent(Box<ClientExchange>, String),
    Open,
}

pub struct Session {
    phase: Phase,
    /// Boxed, like the exchange, so that a client without it stays small.
    wrapping: Option<Box<Wrapping>>,
    acting_for: Option<String>,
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

fn named(user: String, real_user: Option<String>) -> Option<UserInformation> {
    Some(UserInformation { effective_user: Some(user), real_user })
}

fn error_in(header: &RpcResponseHeader) -> RemoteError {
    let class = header.exception_class_name().to_owned().into();
    RemoteError { class, message: header.error_msg().into(), code: header.error_detail() }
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
        let (phase, user, acting_for) = match login {
            Login::User(user) => (Phase::Open, named(user, None), None),
            Login::Proxy { user, real_user } => (Phase::Open, named(user, Some(real_user)), None),
            Login::Token(token, protections) => (Phase::OfferingToken(token, protections), None, None),
            Login::Kerberos { login, acting_for } => (Phase::OfferingTicket(login), None, acting_for),
        };
        let mut session = Self { phase, wrapping: None, acting_for, header, target, next_call: 0 };
        let auth = if session.is_open() { frame::AUTH_NONE } else { frame::AUTH_SASL };
        out.extend(frame::MAGIC.into_iter().chain([frame::IPC_VERSION, 0, auth]));
        match session.is_open() {
            true => session.open(user, None, out),
            false => session.put_sasl(SaslState::Negotiate, None, None, out),
        }
        session
    }

    /// Whether calls may be sent.
    pub fn is_open(&self) -> bool {
        matches!(self.phase, Phase::Open)
    }

    /// Whether what arrives must go through [`Self::unwrap`] first.
    pub fn is_wrapped(&self) -> bool {
        self.wrapping.is_some()
    }

    /// Appends a call to `out`, and returns the id that its reply will carry.
    pub fn put_call<M: Method>(&mut self, request: &M::Request, out: &mut Vec<u8>) -> i32 {
        (self.header.call_id, self.header.retry_count) = (self.next_call, 0);
        self.next_call = self.next_call.wrapping_add(1) & i32::MAX;
        M::NAME.clone_into(&mut self.target.method_name);
        let start = out.len();
        frame::put(out, |out| {
            frame::put_message(out, &self.header);
            frame::put_message(out, &self.target);
            frame::put_message(out, request);
        });
        self.wrap(out, start);
        self.header.call_id
    }

    /// Gives what `out` holds from `start` on the protection that was agreed.
    pub(super) fn wrap(&mut self, out: &mut Vec<u8>, start: usize) {
        if let Some(wrapping) = &mut self.wrapping {
            wrapping.wrap(out, start);
        }
    }

    /// Moves the contents of the whole frames in `wrapped` to `plain`.
    pub fn unwrap(&mut self, wrapped: &mut Vec<u8>, plain: &mut Vec<u8>) -> Result<(), Error> {
        let (mut rest, Some(wrapping)) = (wrapped.as_slice(), &mut self.wrapping) else { return Ok(()) };
        while let Some(mut frame) = frame::take(&mut rest, MAX_REPLY)? {
            let header: RpcResponseHeader = frame::take_message(&mut frame)?;
            if header.status != RpcStatus::Success as i32 {
                return Err(error_in(&header).into());
            }
            plain.extend(wrapping.unwrap(frame)?);
        }
        wrapped.drain(..wrapped.len() - rest.len());
        Ok(())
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
        if header.status == RpcStatus::Error as i32 && self.is_open() {
            Ok(Some(Reply { call_id, body: Err(error_in(&header)) }))
        } else {
            Err(error_in(&header).into())
        }
    }

    /// If there is one, the handshake goes on with [`Self::put_ticket`].
    pub fn take_wanted_ticket(&mut self) -> Option<WantedTicket> {
        if let Phase::FetchingTicket(wanted) = &mut self.phase { wanted.take() } else { None }
    }

    pub fn put_ticket(&mut self, Ticket { principal, token, exchange, offer }: Ticket, out: &mut Vec<u8>) {
        self.phase = Phase::TicketSent(Box::new(exchange), principal);
        self.put_sasl(SaslState::Initiate, Some(token), Some(offer), out);
    }

    /// A server that would take a mere name is refused, since it has not proved who it is.
    fn negotiate(&mut self, message: RpcSasl, out: &mut Vec<u8>) -> Result<(), Malformed> {
        let offer = |method, mechanism, missing| {
            let found =
                message.auths.iter().find(|auth| auth.method == method && auth.mechanism == mechanism);
            found.cloned().ok_or(Malformed::new(missing))
        };
        match (
            std::mem::replace(&mut self.phase, Phase::FetchingTicket(None)),
            SaslState::try_from(message.state),
        ) {
            (Phase::OfferingToken(token, protections), _) => {
                let mut offer = offer(
                    digest::METHOD,
                    digest::MECHANISM,
                    "the server does not take tokens by DIGEST-MD5",
                )?;
                let challenge = offer.challenge.take().unwrap_or_default();
                let (response, agreement) =
                    digest::answer(&challenge, (&token, protections), &digest::random_nonce())?;
                self.phase = Phase::TokenSent(agreement);
                self.put_sasl(SaslState::Initiate, Some(response), Some(offer), out);
            }
            (Phase::TokenSent(agreed), Ok(SaslState::Success)) if message.token() == agreed.proof => {
                self.open(None, agreed.layer, out);
            }
            (Phase::OfferingTicket(login), _) => {
                let missing =
                    "the server does not use Kerberos, which hadoop.security.authentication asks for here";
                let offer = offer(gssapi::METHOD, gssapi::MECHANISM, missing)?;
                self.phase = Phase::FetchingTicket(Some(WantedTicket { login, offer }));
            }
            (Phase::TicketSent(mut exchange, principal), Ok(SaslState::Challenge)) => {
                self.put_sasl(SaslState::Response, Some(exchange.respond(message.token())?), None, out);
                self.phase = Phase::TicketSent(exchange, principal);
            }
            (Phase::TicketSent(exchange, principal), Ok(SaslState::Success)) => {
                let user = match self.acting_for.take() {
                    Some(other) => named(other, Some(principal)),
                    None => named(principal, None),
                };
                self.open(user, exchange.finish()?, out);
            }
            _ => return Err(Malformed::new("the server has not proved who it is")),
        }
        Ok(())
    }

    fn open(
        &mut self,
        user_info: Option<UserInformation>,
        layer: Option<Box<dyn SecurityLayer>>,
        out: &mut Vec<u8>,
    ) {
        self.phase = Phase::Open;
        self.wrapping = layer.map(|layer| Box::new(Wrapping::new(layer, &self.header)));
        let protocol = self.target.declaring_class_protocol_name.clone();
        self.put_control(call_id::CONTEXT, &IpcConnectionContext { user_info, protocol }, out);
    }

    fn put_sasl(
        &mut self,
        state: SaslState,
        token: Option<Vec<u8>>,
        auth: Option<SaslAuth>,
        out: &mut Vec<u8>,
    ) {
        self.put_control(
            call_id::SASL,
            &RpcSasl { state: state.into(), token, auths: Vec::from_iter(auth) },
            out,
        );
    }

    fn put_control(&mut self, call_id: i32, message: &impl Message, out: &mut Vec<u8>) {
        self.header.call_id = call_id;
        let start = out.len();
        frame::put(out, |out| {
            frame::put_message(out, &self.header);
            frame::put_message(out, message);
        });
        self.wrap(out, start);
    }
}
