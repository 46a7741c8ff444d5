//! Who is calling on a port that takes no token, and whether one user may act for another.

use std::net::IpAddr;
use std::sync::Arc;

use heddle_actors::cluster::Cluster;
use heddle_policy::placement::Identity;
use heddle_wire::peer::Peer;
use heddle_wire::server::{Answer, Call, Caller};
use heddle_wire::tokens::BadToken;
use heddle_wire::{Method, RemoteError, exceptions};

use super::errors::OrThrow;
use super::subjects::{Subject, entry_for};
use super::{Edge, RpcResult};
use crate::config::Loaded;
use crate::security::accounts::{Account, Accounts, Refusal, Sender, Standing};
use crate::security::audit::Entry;
use crate::security::proxy_users;

/// A connection from a person or a program of theirs.
pub struct Visit {
    edge: Arc<Edge>,
    claim: Option<Arc<Claim>>,
}

/// What a method is given beside its request.
pub struct Desk {
    pub edge: Arc<Edge>,
    pub who: Identity,
    pub sender: Sender,
}

impl Desk {
    pub fn cluster(&self) -> &Cluster {
        self.edge.cluster()
    }

    /// Refuses an account that may only read outlines.
    pub fn check_account(&self) -> RpcResult<()> {
        self.edge.service.security.privacy.check(self.sender.standing).map_err(refused)
    }
}

impl Visit {
    pub fn new(edge: Arc<Edge>) -> Self {
        Self { edge, claim: None }
    }

    pub fn admit(&mut self, caller: Caller, from: IpAddr) -> RpcResult<()> {
        self.claim = Some(Arc::new(Claim::of(caller, from)?));
        Ok(())
    }

    pub fn read<M: Method + 'static>(
        &self,
        call: Call<'_>,
        method: impl AsyncFnOnce(&Desk, M::Request) -> RpcResult<M::Response> + 'static,
    ) -> Answer {
        let (edge, claim, peer) = self.parties(&call);
        call.later::<M>(async move |request| {
            let user = claim.settle(&edge.service.security.accounts, peer).await;
            method(&user.at_desk(edge).await?, request).await
        })
    }

    /// [`Self::read`], with a record in the audit log.
    pub fn write<M: Method<Request: Subject> + 'static>(
        &self,
        call: Call<'_>,
        method: impl AsyncFnOnce(&Desk, M::Request) -> RpcResult<M::Response> + 'static,
    ) -> Answer {
        let (edge, claim, peer) = self.parties(&call);
        call.later::<M>(async move |request| {
            let user = claim.settle(&edge.service.security.accounts, peer).await;
            let entry = user.entry::<M>(&request);
            let reply = async {
                let desk = user.at_desk(edge.clone()).await?;
                desk.check_account()?;
                method(&desk, request).await
            };
            let reply = reply.await;
            edge.audit(entry, reply.as_ref().err().map(|error| error.message.clone()));
            reply
        })
    }

    fn parties(&self, call: &Call<'_>) -> (Arc<Edge>, Arc<Claim>, Peer) {
        (self.edge.clone(), self.claim.clone().expect("calls come after admission"), call.peer())
    }
}

/// Answers a call with the function that is listed for its method, or else with the last expression.
macro_rules! route {
    ($visit:expr, $call:ident, { $($kind:ident $method:ident => $function:expr,)* }, $otherwise:expr) => {
        match $call.method() {
            $(<$method as heddle_wire::Method>::NAME => $visit.$kind::<$method>($call, $function),)*
            _ => $otherwise,
        }
    };
}
pub(super) use route;

/// No client tries a call again after this class of exception.
pub fn refused(why: Refusal) -> RemoteError {
    RemoteError::yarn(why.to_string())
}

/// The names that a connection gives.
pub struct Claim {
    name: String,
    real_user: Option<String>,
    from: IpAddr,
}

impl Claim {
    pub fn of(caller: Caller, from: IpAddr) -> RpcResult<Self> {
        let Caller::User { name, real_user } = caller else {
            return Err(BadToken::Foreign("service").into());
        };
        let real_user = real_user.map(|name| short_name(&name));
        Ok(Self { name: short_name(&name), real_user, from: from.to_canonical() })
    }

    /// The names that count, given the account that calls.
    pub async fn settle(&self, accounts: &Accounts, peer: Peer) -> User {
        let (account, named) = (accounts.of(peer).await, self.real_user.as_ref().unwrap_or(&self.name));
        let sender = account.acts_as(Some(named), accounts.trusts_names);
        let acting = sender.user.as_deref().unwrap_or(named).to_owned();
        let is_itself = sender.standing == Standing::OtherAccount && acting == self.name;
        let (name, real_user) = match self.real_user {
            Some(_) if !is_itself => (self.name.clone(), Some(acting)),
            _ => (acting, None),
        };
        User { name, real_user, from: self.from, account, sender }
    }
}

pub struct User {
    pub name: String,
    /// The user who acts for this one, such as Livy's or Hive's.
    real_user: Option<String>,
    from: IpAddr,
    account: Account,
    pub sender: Sender,
}

impl User {
    pub fn entry<M: Method<Request: Subject>>(&self, request: &M::Request) -> Entry {
        Entry {
            user: Some(self.name.clone()),
            real_user: self.real_user.clone(),
            proved: self.sender.is_proved,
            account: self.account.name().map(ToString::to_string),
            from: Some(self.from),
            ..entry_for::<M>(request)
        }
    }

    /// Refuses a real user who may not act for `who`.
    pub async fn check_proxy(&self, who: &Identity, loaded: &Loaded) -> RpcResult<()> {
        let Some(real_user) = &self.real_user else { return Ok(()) };
        let outcome = proxy_users::check(&loaded.properties, real_user, who, self.from).await;
        outcome.map_err(|why| RemoteError::new(exceptions::AUTHORIZATION, why))
    }

    /// It is asked at each call, so that a refresh of groups or of proxy users holds at once.
    async fn at_desk(self, edge: Arc<Edge>) -> RpcResult<Desk> {
        edge.cluster().require_leading().or_throw()?;
        let who = edge.service.identify(&self.name).await;
        self.check_proxy(&who, &edge.service.loaded()).await?;
        Ok(Desk { edge, who, sender: self.sender })
    }
}

/// As Hadoop's default rule has it without Kerberos: `ann/host@REALM` and `ann@example.com` are `ann`.
fn short_name(name: &str) -> String {
    name.split_once('@').map_or(name, |(local, _)| local.split('/').next().unwrap_or(local)).to_owned()
}
