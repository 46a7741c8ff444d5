//! The server's side of the SASL exchange.

use std::sync::Arc;

use heddle_kerberos::Accepted;

use super::{Authenticator, Offer, WithoutToken};
use crate::messages::{RpcErrorCode, RpcSasl, SaslAuth, SaslState};
use crate::sasl::gssapi::{self, KerberosServer, ServerExchange};
use crate::sasl::{SecurityLayer, digest};
use crate::tokens::BadToken;
use crate::{RemoteError, exceptions};

const SIMPLE: &str = "SIMPLE";

pub(super) enum Proof {
    None,
    Token(Vec<u8>),
    Ticket(String),
}

/// A ticket that has yet to be checked.
pub struct Ticket {
    server: Arc<KerberosServer>,
    token: Vec<u8>,
}

impl Ticket {
    /// It reads the keytab, and writes to the record of replays.
    pub fn check(self) -> Result<Accepted, RemoteError> {
        self.server
            .acceptor
            .accept(&self.token)
            .map_err(|why| denied(format!("The Kerberos login has failed: {why}")))
    }
}

#[derive(Default)]
pub(super) enum Negotiation {
    #[default]
    Begun,
    Offered {
        nonce: String,
    },
    Kerberos(Box<ServerExchange>),
}

pub(super) enum Next {
    Continue(RpcSasl),
    Check(Ticket),
    Done { reply: Option<RpcSasl>, proof: Proof, layer: Option<Box<dyn SecurityLayer>> },
}

fn message(state: SaslState, token: Option<Vec<u8>>) -> RpcSasl {
    RpcSasl { state: state.into(), token, auths: Vec::new() }
}

fn methods(offer: &Offer, nonce: &str) -> Vec<SaslAuth> {
    let auth = |method: &str, mechanism: &str| SaslAuth {
        method: method.into(),
        mechanism: mechanism.into(),
        ..Default::default()
    };
    let token = offer.takes_tokens.then(|| SaslAuth {
        server_id: digest::REALM.into(),
        challenge: Some(digest::challenge(nonce, offer.protections)),
        ..auth(digest::METHOD, digest::MECHANISM)
    });
    let other = match &offer.without_token {
        WithoutToken::Name => Some(auth(SIMPLE, "")),
        WithoutToken::Ticket(server) => Some(SaslAuth {
            protocol: server.principal.name.clone(),
            server_id: server.principal.host.clone().unwrap_or_default(),
            ..auth(gssapi::METHOD, gssapi::MECHANISM)
        }),
        WithoutToken::Refused => None,
    };
    token.into_iter().chain(other).collect()
}

impl Negotiation {
    pub fn step(
        &mut self,
        received: RpcSasl,
        authenticator: &impl Authenticator,
        new_nonce: fn() -> String,
    ) -> Result<Next, RemoteError> {
        let (offer, state) = (authenticator.offer(), SaslState::try_from(received.state));
        let method = received.auths.first().map(|auth| auth.method.as_str());
        let done = |token, proof, layer| {
            Ok(Next::Done { reply: Some(message(SaslState::Success, token)), proof, layer })
        };
        match (state, method, std::mem::take(self), &offer.without_token) {
            // A client that holds any token at all starts SASL on every port.
            (Ok(SaslState::Negotiate), _, Self::Begun, WithoutToken::Name) if !offer.takes_tokens => {
                done(None, Proof::None, None)
            }
            (Ok(SaslState::Negotiate), _, Self::Begun, _) => {
                let nonce = new_nonce();
                let auths = methods(&offer, &nonce);
                *self = Self::Offered { nonce };
                Ok(Next::Continue(RpcSasl { auths, ..message(SaslState::Negotiate, None) }))
            }
            (Ok(SaslState::Initiate), Some(SIMPLE), _, WithoutToken::Name) => {
                Ok(Next::Done { reply: None, proof: Proof::None, layer: None })
            }
            (Ok(SaslState::Initiate), Some(digest::METHOD), Self::Offered { nonce }, _)
                if offer.takes_tokens =>
            {
                let response = digest::DigestResponse::parse(received.token(), &nonce, offer.protections)
                    .map_err(denied)?;
                let password = authenticator.password(&response.identifier).map_err(unauthorized)?;
                let agreed =
                    response.verify(&password).ok_or_else(|| unauthorized(BadToken::Forged.into()))?;
                done(Some(agreed.proof), Proof::Token(response.identifier), agreed.layer)
            }
            (
                Ok(SaslState::Initiate),
                Some(gssapi::METHOD),
                Self::Begun | Self::Offered { .. },
                WithoutToken::Ticket(server),
            ) => Ok(Next::Check(Ticket { server: server.clone(), token: received.token().into() })),
            (Ok(SaslState::Initiate), Some(method), ..) => Err(not_enabled(method, &offer)),
            (Ok(SaslState::Response), _, Self::Kerberos(mut exchange), _) => {
                match exchange.challenge().map_err(denied)? {
                    Some(challenge) => {
                        *self = Self::Kerberos(exchange);
                        Ok(Next::Continue(message(SaslState::Challenge, Some(challenge))))
                    }
                    None => {
                        let (principal, layer) = exchange.finish(received.token()).map_err(denied)?;
                        done(None, Proof::Ticket(principal), layer)
                    }
                }
            }
            _ => Err(denied(format!("SASL state {} is out of place at this point", received.state))),
        }
    }

    /// The exchange that follows a good ticket, and its first message.
    pub fn after_ticket(accepted: Accepted, offer: &Offer) -> Result<(Self, RpcSasl), RemoteError> {
        let mut exchange = Box::new(ServerExchange::new(accepted, offer.protections));
        let challenge = exchange.challenge().map_err(denied)?;
        Ok((Self::Kerberos(exchange), message(SaslState::Challenge, challenge)))
    }
}

pub(super) fn unauthorized(error: RemoteError) -> RemoteError {
    error.with_code(RpcErrorCode::FatalUnauthorized)
}

pub(super) fn denied(why: impl ToString) -> RemoteError {
    unauthorized(RemoteError::new(exceptions::ACCESS_CONTROL, why.to_string()))
}

pub(super) fn not_enabled(method: &str, offer: &Offer) -> RemoteError {
    let available = Vec::from_iter(methods(offer, "").into_iter().map(|auth| auth.method)).join(", ");
    denied(format!("{method:.100} authentication is not enabled.  Available:[{available}]"))
}
