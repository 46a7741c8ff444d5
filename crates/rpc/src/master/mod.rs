//! The ApplicationMaster protocol. The token that opened the connection says whose calls these are.

mod allocate;
mod tokens;

use std::cell::RefCell;
use std::net::IpAddr;
use std::rc::Rc;
use std::sync::Arc;

use heddle_actors::cluster::{AmFinish, AmRegistration, AppDetails, ErrorKind, FinalStatus};
use heddle_convert::{Wired, put_acls, put_size, resource_types, some_text};
use heddle_policy::Calculator;
use heddle_service::{AmToken, AuthorizedAm, Service};
use heddle_wire::protocols::master::{
    Allocate, FinishApplicationMaster, PROTOCOL, RegisterApplicationMaster,
};
use heddle_wire::server::{self, Admission, Answer, Authenticator, Call, Offer};
use heddle_wire::tokens::BadToken;
use heddle_wire::{Method, RemoteError, messages as pb};
use tokens::IssuedTokens;

use crate::connections::move_to_shard;
use crate::errors::{OrThrow, RpcResult, not_served, note_refusal};
use crate::grant::grant;
use crate::subjects::{Subject, audited};

pub struct MasterProtocol {
    service: Arc<Service>,
    stage: Stage,
}

enum Stage {
    Unknown,
    /// The connection has yet to move to the application's thread.
    Admitted(AmToken),
    OnItsShard(Rc<Master>),
}

struct Master {
    service: Arc<Service>,
    am: AuthorizedAm,
    app: Arc<AppDetails>,
    issued: RefCell<IssuedTokens>,
}

impl MasterProtocol {
    pub fn new(service: Arc<Service>) -> Self {
        Self { service, stage: Stage::Unknown }
    }

    fn on_its_shard(service: Arc<Service>, AmToken { am, app, key_id }: AmToken) -> Self {
        let master = Master { service: service.clone(), am, app, issued: IssuedTokens::new(key_id).into() };
        Self { service, stage: Stage::OnItsShard(Rc::new(master)) }
    }
}

impl Authenticator for MasterProtocol {
    fn offer(&self) -> Offer {
        Offer::only_tokens(self.service.security.settings.protections)
    }

    fn password(&self, identifier: &[u8]) -> RpcResult<Vec<u8>> {
        self.service.am_token_password(identifier)
    }

    fn accept_caller(&mut self, caller: server::Caller, _: IpAddr) -> RpcResult<()> {
        let server::Caller::Token(identifier) = caller else {
            return Err(BadToken::Foreign("service").into());
        };
        self.stage = Stage::Admitted(self.service.authorize_am_by_token(&identifier)?);
        Ok(())
    }

    fn admission(&self, from: IpAddr) -> Option<Admission> {
        self.service.loaded().server.security.service_acls.as_ref()?;
        let (service, Stage::Admitted(AmToken { am, .. })) = (self.service.clone(), &self.stage) else {
            return None;
        };
        let am = *am;
        Some(Box::pin(async move { service.admit_am(am, from.to_canonical()).await.or_throw() }))
    }

    fn note_refusal(&self, error: &RemoteError, from: IpAddr) {
        note_refusal(&self.service.security, "scheduler", error, from);
    }
}

impl server::Service for MasterProtocol {
    const PROTOCOL: &'static str = PROTOCOL;

    fn call(&mut self, call: Call<'_>) -> Answer {
        let master = match &self.stage {
            Stage::Unknown => return call.fail(BadToken::Foreign("service").into()),
            Stage::Admitted(token) => {
                let (service, token) = (self.service.clone(), token.clone());
                let shard = service.cluster.shard_of_app(token.am.attempt().app);
                return move_to_shard(service, shard, (self, call), |service| {
                    Self::on_its_shard(service, token)
                });
            }
            Stage::OnItsShard(master) => master.clone(),
        };
        match call.method() {
            Allocate::NAME => call.later::<Allocate>(async move |request| master.allocate(request).await),
            RegisterApplicationMaster::NAME => {
                master.write::<RegisterApplicationMaster>(call, Master::register)
            }
            FinishApplicationMaster::NAME => master.write::<FinishApplicationMaster>(call, Master::finish),
            _ => call.unknown_method(),
        }
    }
}

impl Master {
    fn write<M: Method<Request: Subject> + 'static>(
        self: Rc<Self>,
        call: Call<'_>,
        method: impl AsyncFnOnce(&Self, M::Request) -> RpcResult<M::Response> + 'static,
    ) -> Answer {
        call.later::<M>(async move |request| {
            let work = async |request| method(&self, request).await;
            audited::<M>(&self.service.security, self.am.audit_entry(), request, work).await
        })
    }

    async fn register(
        &self,
        request: pb::RegisterApplicationMasterRequest,
    ) -> RpcResult<pb::RegisterApplicationMasterResponse> {
        if !request.placement_constraints.is_empty() {
            return Err(not_served("placement constraints"));
        }
        let (service, cluster) = (&*self.service, &self.service.cluster);
        let registration = AmRegistration {
            host: request.host.into(),
            rpc_port: request.rpc_port,
            tracking_url: some_text(&request.tracking_url),
            repeatable: false,
        };
        let registered = service.register_am(self.am, registration).await.or_throw()?;

        let (rings, expires) = (service.master_keys(), cluster.launch_deadline());
        let kept = &registered.kept;
        let tokens = self.issued.borrow_mut().for_registration(self, kept, &rings, expires);
        let mut counted = vec![pb::SchedulerResourceTypes::Memory.into()];
        if cluster.config().calculator() == Calculator::Dominant {
            counted.push(pb::SchedulerResourceTypes::Cpu.into());
        }
        Ok(pb::RegisterApplicationMasterResponse {
            maximum_capability: put_size(registered.max_allocation, &service.types),
            application_acls: put_acls(&self.app),
            containers_from_previous_attempts: kept
                .iter()
                .map(|c| grant(service, c, &self.app, &rings, expires))
                .collect(),
            queue: registered.queue.to_string(),
            client_to_am_token_master_key: service.client_to_am_key(self.am),
            nm_tokens_from_previous_attempts: tokens.node_tokens,
            scheduler_resource_types: counted,
            resource_types: resource_types(&service.types),
        })
    }

    async fn finish(
        &self,
        request: pb::FinishApplicationMasterRequest,
    ) -> RpcResult<pb::FinishApplicationMasterResponse> {
        let finish = AmFinish {
            status: FinalStatus::from_wire(request.final_application_status()),
            tracking_url: some_text(&request.tracking_url),
            diagnostics: request.diagnostics,
        };
        let is_unregistered = match self.service.finish_am(self.am, finish).await {
            // As in Hadoop, the AM asks again until its end is on disk.
            Err(error) if error.kind == ErrorKind::Unsaved => false,
            outcome => outcome.or_throw().map(|()| true)?,
        };
        Ok(pb::FinishApplicationMasterResponse { is_unregistered })
    }
}
