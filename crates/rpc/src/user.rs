//! A connection from a user or a program of theirs.

use std::net::IpAddr;
use std::rc::Rc;
use std::sync::Arc;

use heddle_service::audit::Entry;
use heddle_service::{Authorization, Caller, Protocol, Security, Service};
use heddle_wire::Method;
use heddle_wire::peer::Peer;
use heddle_wire::server::{self, Answer, Call};

use crate::errors::{OrThrow, RpcResult, note_refusal};
use crate::subjects::{Subject, audited};

/// What a connection has shown.
pub struct Claim {
    login: server::Caller,
    from: IpAddr,
    /// Its name, and its entry in `hadoop-policy.xml`.
    port: (&'static str, Protocol),
}

impl Claim {
    pub fn of(login: server::Caller, from: IpAddr, port: (&'static str, Protocol)) -> Rc<Self> {
        Rc::new(Self { login, from: from.to_canonical(), port })
    }

    pub async fn caller(
        &self,
        security: &Security,
        service: Option<&Service>,
        peer: Peer,
    ) -> RpcResult<Caller> {
        let caller = Caller::over_rpc((security, service), peer, self.from, &self.login).await.or_throw();
        caller.inspect_err(|error| note_refusal(security, self.port.0, error, self.from))
    }

    /// Answers with `method`, once the caller has the authorization that it takes.
    pub fn read<M: Method + 'static, A: Authorization>(
        self: Rc<Self>,
        service: Arc<Service>,
        call: Call<'_>,
        method: impl AsyncFnOnce(&Arc<Service>, A, M::Request) -> RpcResult<M::Response> + 'static,
    ) -> Answer {
        let peer = call.peer();
        call.later::<M>(async move |request| {
            let caller = self.admit(&service, peer, M::NAME).await?;
            method(&service, authorize(&service, &caller).await?, request).await
        })
    }

    /// [`Self::read`], with a record in the audit log.
    pub fn write<M: Method<Request: Subject> + 'static, A: Authorization>(
        self: Rc<Self>,
        service: Arc<Service>,
        call: Call<'_>,
        method: impl AsyncFnOnce(&Arc<Service>, A, M::Request) -> RpcResult<M::Response> + 'static,
    ) -> Answer {
        let peer = call.peer();
        call.later::<M>(async move |request| {
            let caller = self.admit(&service, peer, M::NAME).await?;
            let work = async |request| method(&service, authorize(&service, &caller).await?, request).await;
            audited::<M>(&service.security, caller.audit_entry(), request, work).await
        })
    }

    /// The caller, if `hadoop-policy.xml` lets it use this port.
    async fn admit(&self, service: &Service, peer: Peer, method: &str) -> RpcResult<Caller> {
        let caller = self.caller(&service.security, Some(service), peer).await?;
        let admitted = caller.check_protocol(&service.security, &service.loaded(), self.port.1).await;
        if let Err(why) = &admitted {
            service.security.audit.record(
                Entry { action: method.to_owned(), ..caller.audit_entry() }.decided(Some(why.to_string())),
            );
        }
        admitted.or_throw().map(|()| caller)
    }
}

async fn authorize<A: Authorization>(service: &Service, caller: &Caller) -> RpcResult<A> {
    service.cluster.require_leading().or_throw()?;
    A::grant(service, caller).await.or_throw()
}

/// Answers a call with the function that is listed for its method.
macro_rules! route {
    ($claim:expr, $service:expr, $call:ident, { $($kind:ident $method:ident => $function:expr,)* }) => {
        match $call.method() {
            $(<$method as heddle_wire::Method>::NAME => $claim.$kind::<$method, _>($service, $call, $function),)*
            _ => $crate::errors::unserved_method($call),
        }
    };
}
pub(crate) use route;
