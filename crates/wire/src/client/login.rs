//! How a client proves who it is.

use std::net::IpAddr;
use std::sync::Arc;

use heddle_kerberos::{Error, ExpectedServer, Initiator};
use tokio::sync::Semaphore;

use crate::messages::{SaslAuth, Token};
use crate::sasl::Protections;
use crate::sasl::gssapi::ClientExchange;

#[derive(Clone, Debug)]
pub enum Login {
    User(String),
    /// `real_user` acting for `user`.
    Proxy {
        user: String,
        real_user: String,
    },
    Token(Token, Protections),
    Kerberos {
        login: Arc<KerberosLogin>,
        acting_for: Option<String>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KerberosLogin {
    pub initiator: Initiator,
    pub server: ExpectedServer,
    pub protections: Protections,
}

impl From<KerberosLogin> for Login {
    fn from(login: KerberosLogin) -> Self {
        Self::Kerberos { login: Arc::new(login), acting_for: None }
    }
}

/// The ticket that a server has asked for.
pub struct WantedTicket {
    pub(super) login: Arc<KerberosLogin>,
    pub(super) offer: SaslAuth,
}

pub struct Ticket {
    pub(super) principal: String,
    pub(super) token: Vec<u8>,
    pub(super) exchange: ClientExchange,
    pub(super) offer: SaslAuth,
}

impl WantedTicket {
    /// A KDC that is slow holds up only a few threads, however many callers come and give up.
    pub async fn fetch(self, server: IpAddr) -> Result<Ticket, Error> {
        static TURNS: Semaphore = Semaphore::const_new(8);
        let turn = TURNS.acquire().await;
        let fetched = tokio::task::spawn_blocking(move || {
            let (_turn, Self { login, offer }) = (turn, self);
            let target = login.server.target(&offer.protocol, &offer.server_id, server)?;
            let (context, token) = login.initiator.initiate(&target)?;
            let exchange = ClientExchange::new(target, context, login.protections);
            Ok(Ticket { principal: login.initiator.principal()?, token, exchange, offer })
        });
        fetched.await.unwrap_or(Err(Error::Refused("the process is stopping")))
    }
}
