//! The ApplicationMaster protocol. The token that opened the connection says whose calls these are.

mod allocate;
mod handouts;

use std::cell::RefCell;
use std::net::IpAddr;
use std::rc::Rc;
use std::sync::Arc;

use handouts::Handouts;
use heddle_actors::cluster::{AmFinish, AmRegistration, AppDetails, ErrorKind, FinalStatus};
use heddle_policy::{AttemptId, Calculator};
use heddle_wire::protocols::master::{
    Allocate, FinishApplicationMaster, PROTOCOL, RegisterApplicationMaster,
};
use heddle_wire::server::{Answer, Call, Caller, Gate, Service};
use heddle_wire::tokens::{BadToken, Identifier};
use heddle_wire::{Method, RemoteError, exceptions, messages as pb};

use super::convert::{Wired, put_size, resource_types, some_text};
use super::errors::{OrThrow, not_served};
use super::subjects::{Subject, entry_for};
use super::{Edge, RpcResult};
use crate::security::audit::Entry;

pub struct Masters {
    edge: Arc<Edge>,
    stage: Stage,
}

enum Stage {
    Unknown,
    /// The connection has yet to move to the application's thread.
    Admitted(Holder),
    Settled(Rc<Master>),
}

/// Whose token it is.
#[derive(Clone)]
struct Holder {
    attempt: AttemptId,
    app: Arc<AppDetails>,
    key_id: i32,
}

struct Master {
    edge: Arc<Edge>,
    attempt: AttemptId,
    app: Arc<AppDetails>,
    handouts: RefCell<Handouts>,
}

impl Masters {
    pub(super) fn new(edge: Arc<Edge>) -> Self {
        Self { edge, stage: Stage::Unknown }
    }

    fn settled(edge: Arc<Edge>, Holder { attempt, app, key_id }: Holder) -> Self {
        let master = Master { edge: edge.clone(), attempt, app, handouts: Handouts::new(key_id).into() };
        Self { edge, stage: Stage::Settled(Rc::new(master)) }
    }
}

impl Gate for Masters {
    const NEEDS_TOKEN: bool = true;

    fn password(&self, identifier: &[u8]) -> RpcResult<Vec<u8>> {
        Ok(pb::AmRmTokenIdentifier::read(identifier, &self.edge.issuer().rings().master)?.1.sign(identifier))
    }

    fn admit(&mut self, caller: Caller, _: IpAddr) -> RpcResult<()> {
        let Caller::Token(identifier) = caller else { return Err(BadToken::Foreign("service").into()) };
        let (token, _) = pb::AmRmTokenIdentifier::read(&identifier, &self.edge.issuer().rings().master)?;
        let attempt = AttemptId::from_wire(token.app_attempt_id);
        let app = self.edge.cluster().app(attempt.app);
        let app =
            app.filter(|app| app.find_attempt(attempt).is_some_and(|attempt| !attempt.state.is_final()));
        let ended = || {
            RemoteError::new(exceptions::INVALID_TOKEN, format!("{attempt} has ended, and its token with it"))
        };
        self.stage = Stage::Admitted(Holder {
            attempt,
            app: app.ok_or_else(ended)?.details.clone(),
            key_id: token.key_id,
        });
        Ok(())
    }
}

impl Service for Masters {
    const PROTOCOL: &'static str = PROTOCOL;

    fn call(&mut self, call: Call<'_>) -> Answer {
        let master = match &self.stage {
            Stage::Unknown => return call.fail(BadToken::Foreign("service").into()),
            Stage::Admitted(holder) => {
                let (shard, holder) = (self.edge.cluster().shard_of_app(holder.attempt.app), holder.clone());
                return Arc::clone(&self.edge)
                    .settle_on(shard, (self, call), |edge| Self::settled(edge, holder));
            }
            Stage::Settled(master) => master.clone(),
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
            let entry =
                Entry { user: Some(self.attempt.to_string()), proved: true, ..entry_for::<M>(&request) };
            let reply = method(&self, request).await;
            self.edge.audit(entry, reply.as_ref().err().map(|error| error.message.clone()));
            reply
        })
    }

    async fn register(
        &self,
        request: pb::RegisterApplicationMasterRequest,
    ) -> RpcResult<pb::RegisterApplicationMasterResponse> {
        if !request.placement_constraints.is_empty() {
            return Err(not_served("placement constraints"));
        }
        let (edge, cluster) = (&self.edge, self.edge.cluster());
        let registration = AmRegistration {
            host: request.host.into(),
            rpc_port: request.rpc_port,
            tracking_url: some_text(&request.tracking_url),
            repeatable: false,
        };
        let registered = cluster.register_am(self.attempt, registration).await.or_throw()?;

        let (rings, expires) = (edge.issuer().rings(), cluster.launch_deadline());
        let kept = &registered.kept;
        let handout = self.handouts.borrow_mut().for_registration(self, kept, &rings, expires);
        let acls = [
            (pb::ApplicationAccessType::ViewApp, &self.app.view_acl),
            (pb::ApplicationAccessType::ModifyApp, &self.app.modify_acl),
        ];
        let mut counted = vec![pb::SchedulerResourceTypes::Memory.into()];
        if cluster.config().calculator() == Calculator::Dominant {
            counted.push(pb::SchedulerResourceTypes::Cpu.into());
        }
        Ok(pb::RegisterApplicationMasterResponse {
            maximum_capability: put_size(registered.max_allocation, &edge.types),
            application_acls: acls
                .map(|(access, acl)| pb::ApplicationAclMap {
                    access_type: access.into(),
                    acl: acl.to_string(),
                })
                .into(),
            containers_from_previous_attempts: kept
                .iter()
                .map(|c| edge.grant(c, &self.app, &rings, expires))
                .collect(),
            queue: registered.queue.to_string(),
            nm_tokens_from_previous_attempts: handout.node_tokens,
            scheduler_resource_types: counted,
            resource_types: resource_types(&edge.types),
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
        let is_unregistered = match self.edge.cluster().finish_am(self.attempt, finish).await {
            // As in Hadoop, the AM asks again until its end is on disk.
            Err(error) if error.kind == ErrorKind::Unsaved => false,
            outcome => outcome.or_throw().map(|()| true)?,
        };
        Ok(pb::FinishApplicationMasterResponse { is_unregistered })
    }
}
