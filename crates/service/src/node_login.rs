//! Who may connect to the resource tracker's port.

use std::net::IpAddr;

use heddle_kerberos::{Principal, hosts};
use heddle_policy::Name;
use heddle_wire::server::Caller as RpcCaller;
use tokio::sync::Semaphore;

use crate::error::{Error, Unauthenticated};
use crate::service::{Service, blocking};

/// What a node's connection has shown.
#[derive(Clone)]
pub struct NodeLogin {
    pub(crate) user: Name,
    /// The host in its principal.
    host: Option<Name>,
    pub from: IpAddr,
}

impl Service {
    pub(crate) fn not_a_node(&self, caller: String) -> Error {
        let expected =
            self.security.settings.kerberos.as_ref().map(|it| it.node.to_string()).unwrap_or_default();
        Unauthenticated::NotANode { expected, caller }.into()
    }

    /// Under Kerberos it takes only the nodes' principal, whatever `hadoop.security.authorization` says.
    pub fn accept_node_login(&self, login: &RpcCaller, from: IpAddr) -> Result<NodeLogin, Error> {
        let (name, host) = match (login, &self.security.settings.kerberos) {
            (RpcCaller::User { name, .. }, None) => (name, None),
            (RpcCaller::Kerberos { principal, acting_for: None }, Some(kerberos)) => {
                let own = principal.parse().ok().filter(|it: &Principal| kerberos.node.covers(it));
                let own = own.ok_or_else(|| self.not_a_node(principal.clone()))?;
                (principal, own.host.filter(|_| kerberos.node.is_for_any_host()))
            }
            _ => return Err(self.not_a_node("a proxy user".to_owned())),
        };
        Ok(NodeLogin {
            user: self.security.short_name(name)?.into(),
            host: host.map(Name::from),
            from: from.to_canonical(),
        })
    }

    pub fn has_more_to_check(&self, login: &NodeLogin) -> bool {
        login.host.is_some() || self.loaded.load().server.security.service_acls.is_some()
    }

    /// The rest of the check, which may wait for the resolver or the directory.
    pub async fn admit_node(&self, NodeLogin { user, host, from }: NodeLogin) -> Result<(), Error> {
        static LOOKUPS: Semaphore = Semaphore::const_new(16);
        if let Some(host) = host {
            let (name, turn) = (host.clone(), LOOKUPS.acquire().await);
            let is_there = blocking(move || {
                let _turn = turn;
                hosts::is_at(&name, from)
            });
            if !is_there.await? {
                return Err(self.not_a_node(format!("that of {host}, calling from {from}")));
            }
        }
        self.security.check_protocol(&self.loaded(), |acls| &acls.tracker, &user, from).await
    }
}
