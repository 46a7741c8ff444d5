//! How a port lets callers prove who they are, and who they turned out to be.

use std::net::IpAddr;
use std::sync::Arc;

use futures_util::future::LocalBoxFuture;

use crate::RemoteError;
use crate::sasl::Protections;
use crate::sasl::gssapi::KerberosServer;
use crate::tokens::BadToken;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Caller {
    /// A name that is taken on trust. `real_user` is set when one user acts for another.
    User {
        name: String,
        real_user: Option<String>,
    },
    /// The identifier of a token whose password the client knew.
    Token(Vec<u8>),
    Kerberos {
        principal: String,
        acting_for: Option<String>,
    },
}

/// What a port asks of a caller who holds no token.
#[derive(Clone, Default)]
pub enum WithoutToken {
    #[default]
    Name,
    Ticket(Arc<KerberosServer>),
    Refused,
}

#[derive(Clone, Default)]
pub struct Offer {
    pub takes_tokens: bool,
    pub without_token: WithoutToken,
    pub protections: Protections,
}

impl Offer {
    pub fn only_tokens(protections: Protections) -> Self {
        Self { takes_tokens: true, without_token: WithoutToken::Refused, protections }
    }
}

pub type Admission = LocalBoxFuture<'static, Result<(), RemoteError>>;

/// Decides who may open a connection.
pub trait Authenticator {
    fn offer(&self) -> Offer {
        Offer::default()
    }

    /// The password of the token with this identifier.
    fn password(&self, _identifier: &[u8]) -> Result<Vec<u8>, RemoteError> {
        Err(BadToken::Foreign("service").into())
    }

    /// Called once, before any call.
    fn accept_caller(&mut self, caller: Caller, from: IpAddr) -> Result<(), RemoteError>;

    /// A further check of the caller that was accepted, which may wait for a resolver or a directory. Calls wait too.
    fn admission(&self, _from: IpAddr) -> Option<Admission> {
        None
    }

    /// A login or a wrapped frame was refused, and the connection ends.
    fn note_refusal(&self, _error: &RemoteError, _from: IpAddr) {}
}
