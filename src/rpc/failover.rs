//! The administrators' port, which a standby answers too, and the failover protocol on it.

use std::net::IpAddr;
use std::rc::Rc;
use std::sync::{Arc, OnceLock};

use actix::{Arbiter, ArbiterHandle};
use heddle_actors::clock::Clock;
use heddle_wire::protocols::failover::{
    self, GetServiceStatus, MonitorHealth, TransitionToActive, TransitionToStandby,
};
use heddle_wire::server::{Answer, Call, Caller, Gate, Listener, Service};
use heddle_wire::{Method, RemoteError, exceptions, messages as pb};

use super::admin::Admins;
use super::subjects::Subject;
use super::user::{Claim, User, refused};
use super::{Edge, RpcResult, accept};
use crate::config::Loaded;
use crate::ha::Elector;
use crate::security::Security;
use crate::security::accounts::{ROOT, Standing};
use crate::service::Groups;

/// Whether this server leads yet.
pub struct Role {
    /// A long listing must not hold up a heartbeat, so people get a thread apart from nodes and AMs.
    pub(super) people: ArbiterHandle,
    edge: OnceLock<Arc<Edge>>,
    elector: Option<Arc<Elector>>,
    /// For as long as it stands by.
    loaded: Arc<Loaded>,
    groups: Groups,
    security: Arc<Security>,
    /// Without failover the port waits here, since nobody is to be told that this is a standby.
    waiting_port: parking_lot::Mutex<Option<Listener>>,
}

impl Role {
    pub fn start(
        port: Listener,
        loaded: &Loaded,
        security: Arc<Security>,
        elector: Option<Arc<Elector>>,
    ) -> Arc<Self> {
        let (edge, groups, waiting_port) = (OnceLock::new(), Groups::default(), Some(port).into());
        let (people, loaded) = (Arbiter::new().handle(), Arc::new(loaded.clone()));
        let role = Arc::new(Self { people, edge, elector, loaded, groups, security, waiting_port });
        if role.elector.is_some() {
            role.answer();
        }
        role
    }

    pub(super) fn lead(self: &Arc<Self>, edge: Arc<Edge>) {
        let _ = self.edge.set(edge);
        self.answer();
    }

    fn answer(self: &Arc<Self>) {
        if let Some(port) = self.waiting_port.lock().take() {
            let connection = |role| AdminPort { role, caller: None };
            actix::spawn(accept(port, self.clone(), vec![self.people.clone()], connection));
        }
    }

    /// Every method of the protocol is for administrators.
    async fn elector_for(&self, user: &User) -> RpcResult<&Elector> {
        self.security.privacy.check(user.sender.standing).map_err(refused)?;
        let loaded = self.edge.get().map_or_else(|| self.loaded.clone(), |edge| edge.service.loaded());
        let who = self.groups.identify(&user.name, &loaded, Clock::running().now()).await;
        user.check_proxy(&who, &loaded).await?;
        let why = format!("User {} is not an administrator (yarn.admin.acl).", who.user);
        let elector = self.elector.as_deref().filter(|_| loaded.scheduler.admin_acl.allows(&who));
        elector.ok_or_else(|| RemoteError::new(exceptions::ACCESS_CONTROL, why))
    }

    async fn status(&self, user: &User) -> RpcResult<pb::GetServiceStatusResponse> {
        let standing = self.elector_for(user).await?.standing();
        let leads = standing.is_active
            && self.edge.get().is_some_and(|edge| edge.cluster().require_leading().is_ok());
        Ok(pb::GetServiceStatusResponse {
            state: if leads { pb::HaServiceState::Active } else { pb::HaServiceState::Standby }.into(),
            ready_to_become_active: standing.is_connected,
            not_ready_reason: (!standing.is_connected).then(|| NO_ZOOKEEPER.to_owned()),
        })
    }

    async fn health(&self, user: &User) -> RpcResult<pb::Empty> {
        let is_connected = self.elector_for(user).await?.standing().is_connected;
        let store_fault = self.edge.get().and_then(|edge| edge.cluster().require_store().err());
        let fault =
            store_fault.map(|fault| fault.message).or((!is_connected).then(|| NO_ZOOKEEPER.to_owned()));
        fault.map_or(Ok(pb::Empty {}), |why| Err(RemoteError::new(exceptions::HEALTH_CHECK_FAILED, why)))
    }

    async fn transition(
        &self,
        user: &User,
        asked: &pb::HaStateChangeRequestInfo,
        to_active: bool,
    ) -> RpcResult<pb::Empty> {
        let elector = self.elector_for(user).await?;
        // A standby has seen no node, so it cannot tell whether containers run as its account.
        let may_be_private = self.edge.get().is_none() && self.security.accounts.own != ROOT;
        if may_be_private
            && user.sender.standing != Standing::Trusted
            && self.loaded.scheduler.admin_acl.everybody
        {
            let why = format!("A standby obeys the account {} only if yarn.admin.acl names it.", user.name);
            return Err(RemoteError::new(exceptions::ACCESS_CONTROL, why));
        }
        if elector.settings.is_automatic && asked.req_source() == pb::HaRequestSource::RequestByUser {
            let why = "Failover is automatic here, so a transition by hand needs --forcemanual.";
            return Err(RemoteError::new(exceptions::ACCESS_CONTROL, why));
        }
        match to_active {
            true => elector
                .become_active()
                .await
                .map_err(|why| RemoteError::new(exceptions::SERVICE_FAILED, why))?,
            false => elector.become_standby().await,
        }
        Ok(pb::Empty {})
    }
}

const NO_ZOOKEEPER: &str = "ZooKeeper cannot be reached.";

struct AdminPort {
    role: Arc<Role>,
    caller: Option<(Caller, IpAddr, Rc<Claim>)>,
}

impl AdminPort {
    fn failover(&self, call: Call<'_>, claim: Rc<Claim>) -> Answer {
        let (role, peer) = (self.role.clone(), call.peer());
        match call.method() {
            GetServiceStatus::NAME => call.later::<GetServiceStatus>(async move |_| {
                role.status(&claim.settle(&role.security.accounts, peer).await).await
            }),
            MonitorHealth::NAME => call.later::<MonitorHealth>(async move |_| {
                role.health(&claim.settle(&role.security.accounts, peer).await).await
            }),
            TransitionToActive::NAME => {
                transit::<TransitionToActive>(call, role, claim, |it| (it.req_info, true))
            }
            TransitionToStandby::NAME => {
                transit::<TransitionToStandby>(call, role, claim, |it| (it.req_info, false))
            }
            _ => call.unknown_method(),
        }
    }
}

fn transit<M: Method<Request: Subject, Response = pb::Empty> + 'static>(
    call: Call<'_>,
    role: Arc<Role>,
    claim: Rc<Claim>,
    read: fn(M::Request) -> (pb::HaStateChangeRequestInfo, bool),
) -> Answer {
    let peer = call.peer();
    call.later::<M>(async move |request| {
        let user = claim.settle(&role.security.accounts, peer).await;
        let (entry, (asked, to_active)) = (user.entry::<M>(&request), read(request));
        let reply = role.transition(&user, &asked, to_active).await;
        role.security.audit.record(entry.decided(reply.as_ref().err().map(|error| error.message.clone())));
        reply
    })
}

impl Gate for AdminPort {
    fn admit(&mut self, caller: Caller, from: IpAddr) -> RpcResult<()> {
        self.caller = Some((caller.clone(), from, Rc::new(Claim::of(caller, from)?)));
        Ok(())
    }
}

impl Service for AdminPort {
    const PROTOCOL: &'static str = Admins::PROTOCOL;

    fn speaks(&self, protocol: &str) -> bool {
        protocol == Self::PROTOCOL || protocol == failover::PROTOCOL && self.role.elector.is_some()
    }

    fn call(&mut self, call: Call<'_>) -> Answer {
        let (caller, from, claim) = self.caller.clone().expect("calls come after admission");
        if call.protocol() == failover::PROTOCOL {
            return self.failover(call, claim);
        }
        let Some(edge) = self.role.edge.get() else {
            return call.fail(RemoteError::new(exceptions::STANDBY, "This ResourceManager is a standby."));
        };
        let mut admins = Admins::new(edge.clone());
        match admins.admit(caller, from) {
            Ok(()) => admins.call(call),
            Err(error) => call.fail(error),
        }
    }
}
