//! The three calls to a NameNode that concern its delegation tokens.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use heddle_policy::Millis;
use heddle_wire::client::{Error, Retry, RmProxy};
use heddle_wire::protocols::namenode::{CancelDelegationToken, GetDelegationToken, RenewDelegationToken};
use heddle_wire::{Method, messages as pb};

use super::login::login;
use super::name_service::NameService;
use super::namenodes::{NAMENODE_TIMEOUT, first_line};
use crate::waiter::Waiter;
use crate::{Cancel, Site, User};

pub(crate) struct TokenIssuer<'a> {
    site: &'a Site,
    service: NameService,
}

impl<'a> TokenIssuer<'a> {
    pub fn at(site: &'a Site, authority: &str) -> io::Result<Self> {
        Ok(Self { site, service: NameService::find(|key| site.get(key), authority)? })
    }

    /// The submitter's `settings` only say where a name service is that the site does not know.
    pub fn of(site: &'a Site, token: &pb::Token, settings: &BTreeMap<String, String>) -> io::Result<Self> {
        let service = NameService::of_token(|key| site.get(key), &token.service);
        let given = |_| NameService::of_token(|key| settings.get(key).map(|it| it.trim()), &token.service);
        Ok(Self { site, service: service.or_else(given)? })
    }

    /// `None` from an HDFS that needs none.
    pub fn fetch(&self, user: &User, renewer: &str) -> io::Result<Option<pb::Token>> {
        let reply = self
            .call::<GetDelegationToken>(user, &pb::GetDelegationTokenRequest { renewer: renewer.into() })?;
        let service = self.service.token_services().into_iter().next().unwrap_or_default();
        Ok(reply.token.map(|token| pb::Token { service, ..token }))
    }

    pub fn renew(&self, user: &User, token: pb::Token) -> io::Result<Millis> {
        Ok(self
            .call::<RenewDelegationToken>(user, &pb::RenewDelegationTokenRequest { token })?
            .new_expiry_time)
    }

    pub fn cancel(&self, user: &User, token: pb::Token) -> io::Result<()> {
        self.call::<CancelDelegationToken>(user, &pb::CancelDelegationTokenRequest { token }).map(drop)
    }

    fn call<M: Method>(&self, user: &User, request: &M::Request) -> io::Result<M::Response> {
        let (limit, addresses) =
            (self.site.timeout(NAMENODE_TIMEOUT), Vec::from_iter(self.service.addresses().cloned()));
        let call_timeout = limit / addresses.len().max(1) as u32;
        let once = Retry {
            max_wait: Duration::ZERO,
            first_pause: Duration::ZERO,
            longest_pause: Duration::ZERO,
            call_timeout,
        };
        let mut proxy = RmProxy::new(addresses, login(self.site, &self.service, user)?, once);
        let silence = ("no active NameNode answered", NAMENODE_TIMEOUT);
        let outcome = Waiter::new(&Cancel::default())?.wait(limit, silence, proxy.call::<M>(request))?;
        outcome.map_err(|error| match error.cause {
            Error::Remote(refusal) => {
                io::Error::other(format!("{} says: {}", error.address, first_line(&refusal.message)))
            }
            cause => io::Error::other(format!("{}: {cause}", error.address)),
        })
    }
}
