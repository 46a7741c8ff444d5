//! The client protocol: submitting, changing and listing.

mod apps;
mod changes;
mod cluster;
mod tokens;

use std::net::IpAddr;
use std::rc::Rc;
use std::sync::Arc;

use heddle_service::Service;
use heddle_wire::RemoteError;
use heddle_wire::protocols::client::*;
use heddle_wire::server::{self, Answer, Authenticator, Call, Offer};

use crate::errors::{OrThrow, RpcResult, note_refusal, refused};
use crate::user::{Claim, route};

pub struct ClientProtocol {
    service: Arc<Service>,
    claim: Option<Rc<Claim>>,
}

impl ClientProtocol {
    pub fn new(service: Arc<Service>) -> Self {
        Self { service, claim: None }
    }
}

impl Authenticator for ClientProtocol {
    fn offer(&self) -> Offer {
        self.service.security.offer(true)
    }

    fn password(&self, identifier: &[u8]) -> RpcResult<Vec<u8>> {
        // Another server may lead by now, and have issued it.
        self.service.cluster.require_leading().or_throw()?;
        self.service.delegation_token_password(identifier).map_err(refused)
    }

    fn accept_caller(&mut self, caller: server::Caller, from: IpAddr) -> RpcResult<()> {
        self.claim = Some(Claim::of(caller, from, ("client", |acls| &acls.client)));
        Ok(())
    }

    fn note_refusal(&self, error: &RemoteError, from: IpAddr) {
        note_refusal(&self.service.security, "client", error, from);
    }
}

impl server::Service for ClientProtocol {
    const PROTOCOL: &'static str = PROTOCOL;

    fn call(&mut self, call: Call<'_>) -> Answer {
        let (claim, service) =
            (self.claim.clone().expect("calls come after admission"), self.service.clone());
        route!(claim, service, call, {
            read GetNewApplication => changes::new_app,
            write SubmitApplication => changes::submit,
            write ForceKillApplication => changes::kill,
            write FailApplicationAttempt => changes::fail_attempt,
            write MoveApplicationAcrossQueues => changes::move_app,
            write UpdateApplicationPriority => changes::set_priority,
            write UpdateApplicationTimeouts => changes::set_lifetime,
            write SignalToContainer => changes::signal,
            write GetDelegationToken => tokens::issue,
            write RenewDelegationToken => tokens::renew,
            write CancelDelegationToken => tokens::cancel,
            read GetApplicationReport => apps::app,
            read GetApplications => apps::apps,
            read GetApplicationAttemptReport => apps::attempt,
            read GetApplicationAttempts => apps::attempts,
            read GetContainerReport => apps::container,
            read GetContainers => apps::containers,
            read GetClusterMetrics => cluster::metrics,
            read GetClusterNodes => cluster::nodes,
            read GetQueueInfo => cluster::queue,
            read GetQueueUserAcls => cluster::queue_rights,
            read GetClusterNodeLabels => cluster::labels,
            read GetNodeToLabels => cluster::labels_by_node,
            read GetLabelsToNodes => cluster::nodes_by_label,
            read GetResourceTypeInfo => cluster::resource_types,
            read GetClusterNodeAttributes => cluster::no_attributes,
            read GetAttributesToNodes => cluster::no_attributes,
            read GetNodesToAttributes => cluster::no_attributes,
        })
    }
}
