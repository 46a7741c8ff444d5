//! The administrators' port, which a standby answers too, and the failover protocol on it.

use std::net::IpAddr;
use std::rc::Rc;
use std::sync::Arc;

use heddle_service::{Failover, FailoverError};
use heddle_wire::protocols::failover::{
    self, GetServiceStatus, MonitorHealth, TransitionToActive, TransitionToStandby,
};
use heddle_wire::server::{self, Answer, Authenticator, Call, Offer};
use heddle_wire::{Method, RemoteError, exceptions, messages as pb, protocols};

use crate::admin;
use crate::errors::{RpcResult, note_refusal, refused};
use crate::subjects::{Subject, audited};
use crate::user::Claim;

pub struct AdminPort {
    failover: Arc<Failover>,
    claim: Option<Rc<Claim>>,
}

impl AdminPort {
    pub fn new(failover: Arc<Failover>) -> Self {
        Self { failover, claim: None }
    }
}

impl Authenticator for AdminPort {
    fn offer(&self) -> Offer {
        self.failover.security.offer(false)
    }

    fn accept_caller(&mut self, caller: server::Caller, from: IpAddr) -> RpcResult<()> {
        self.claim = Some(Claim::of(caller, from, ("admin", |acls| &acls.admin)));
        Ok(())
    }

    fn note_refusal(&self, error: &RemoteError, from: IpAddr) {
        note_refusal(&self.failover.security, "admin", error, from);
    }
}

impl server::Service for AdminPort {
    const PROTOCOL: &'static str = protocols::admin::PROTOCOL;

    fn supports(&self, protocol: &str) -> bool {
        protocol == Self::PROTOCOL || protocol == failover::PROTOCOL && self.failover.is_enabled()
    }

    fn call(&mut self, call: Call<'_>) -> Answer {
        let claim = self.claim.clone().expect("calls come after admission");
        match self.failover.service() {
            _ if call.protocol() == failover::PROTOCOL => answer(claim, self.failover.clone(), call),
            Some(service) => admin::answer(claim, service.clone(), call),
            None => call.fail(RemoteError::new(exceptions::STANDBY, "This ResourceManager is a standby.")),
        }
    }
}

fn answer(claim: Rc<Claim>, failover: Arc<Failover>, call: Call<'_>) -> Answer {
    let peer = call.peer();
    match call.method() {
        GetServiceStatus::NAME => call.later::<GetServiceStatus>(async move |_| {
            let caller = claim.caller(&failover.security, None, peer).await?;
            let status = failover.authorize(&caller).await.map_err(exception)?.status();
            Ok(pb::GetServiceStatusResponse {
                state: if status.is_active {
                    pb::HaServiceState::Active
                } else {
                    pb::HaServiceState::Standby
                }
                .into(),
                ready_to_become_active: status.not_ready.is_none(),
                not_ready_reason: status.not_ready.map(|why| why.to_string()),
            })
        }),
        MonitorHealth::NAME => call.later::<MonitorHealth>(async move |_| {
            let caller = claim.caller(&failover.security, None, peer).await?;
            let health = failover.authorize(&caller).await.and_then(|admin| admin.check_health());
            health.map(|()| pb::Empty {}).map_err(exception)
        }),
        TransitionToActive::NAME => {
            transition::<TransitionToActive>(claim, failover, call, |it| (it.req_info, true))
        }
        TransitionToStandby::NAME => {
            transition::<TransitionToStandby>(claim, failover, call, |it| (it.req_info, false))
        }
        _ => call.unknown_method(),
    }
}

fn transition<M: Method<Request: Subject, Response = pb::Empty> + 'static>(
    claim: Rc<Claim>,
    failover: Arc<Failover>,
    call: Call<'_>,
    read: fn(M::Request) -> (pb::HaStateChangeRequestInfo, bool),
) -> Answer {
    let peer = call.peer();
    call.later::<M>(async move |request| {
        let caller = claim.caller(&failover.security, None, peer).await?;
        let work = async |request| {
            let (info, to_active) = read(request);
            let is_forced = info.req_source() != pb::HaRequestSource::RequestByUser;
            let admin = failover.authorize(&caller).await.map_err(exception)?;
            admin.transition(to_active, is_forced).await.map(|()| pb::Empty {}).map_err(exception)
        };
        audited::<M>(&failover.security, caller.audit_entry(), request, work).await
    })
}

fn exception(error: FailoverError) -> RemoteError {
    use FailoverError::*;
    let class = match error {
        Caller(error) => return refused(error),
        NotAdmin(_) | NotEnabled | OtherAccount(_) | NotForced => exceptions::ACCESS_CONTROL,
        NoZooKeeper | Store(_) => exceptions::HEALTH_CHECK_FAILED,
        Transition(_) => exceptions::SERVICE_FAILED,
    };
    RemoteError::new(class, error.to_string())
}
