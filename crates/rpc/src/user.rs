//! A connection from a user or a program of theirs, on a port that takes no token.

use std::net::IpAddr;
use std::rc::Rc;
use std::sync::Arc;

use heddle_service::{Authorization, Caller, Security, Service};
use heddle_wire::Method;
use heddle_wire::peer::Peer;
use heddle_wire::server::{self, Answer, Call};
use heddle_wire::tokens::BadToken;

use crate::errors::{OrThrow, RpcResult};
use crate::subjects::{Subject, audited};

/// The names that a connection gives.
pub struct Claim {
    user: String,
    real_user: Option<String>,
    from: IpAddr,
}

impl Claim {
    pub fn of(caller: server::Caller, from: IpAddr) -> RpcResult<Rc<Self>> {
        let server::Caller::User { name, real_user } = caller else {
            return Err(BadToken::Foreign("service").into());
        };
        let real_user = real_user.map(|name| short_name(&name));
        Ok(Rc::new(Self { user: short_name(&name), real_user, from: from.to_canonical() }))
    }

    pub async fn caller(&self, security: &Security, peer: Peer) -> Caller {
        Caller::over_rpc(security, peer, self.from, &self.user, self.real_user.as_deref()).await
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
            let caller = self.caller(&service.security, peer).await;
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
            let caller = self.caller(&service.security, peer).await;
            let work = async |request| method(&service, authorize(&service, &caller).await?, request).await;
            audited::<M>(&service.security, caller.audit_entry(), request, work).await
        })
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

/// As Hadoop's default rule has it without Kerberos: `ann/host@REALM` and `ann@example.com` are `ann`.
fn short_name(name: &str) -> String {
    name.split_once('@').map_or(name, |(local, _)| local.split('/').next().unwrap_or(local)).to_owned()
}
