//! The container management protocol, by which AMs and the ResourceManager start and stop containers.

mod changes;

use std::net::IpAddr;
use std::rc::Rc;

use heddle_convert::{Wired, put_node};
use heddle_policy::lifecycle::exit;
use heddle_policy::{AttemptId, ContainerId};
use heddle_security::service_acls;
use heddle_wire::keys::{Key, Keys};
use heddle_wire::protocols::containers::{
    GetContainerStatuses, GetLocalizationStatuses, Localize, PROTOCOL, SignalToContainer, StartContainers,
    StopContainers, UpdateContainer,
};
use heddle_wire::server::{Admission, Answer, Authenticator, Call, Caller, Listener, Offer, Service};
use heddle_wire::tokens::{BadToken, Identifier};
use heddle_wire::{Message, Method, RemoteError, exceptions, messages as pb};
use tracing::{Instrument, Span};

use crate::account::{AccountError, UnixAccount};
use crate::cache::Requester;
use crate::container::{Container, container_span};
use crate::container_exit::ContainerExit;
use crate::context::AppOwner;
use crate::launcher::{Launch, ResourceLink};
use crate::node_manager::NodeManager;
use crate::retry::Retry;
use crate::security::{file_tokens, is_past_last_day};
use crate::state_store::{NmAppRecord, NmContainerRecord};
use crate::{launcher, processes};

const MAX_TOKENS: usize = 1000;
const UNKNOWN_SERVICE: &str = "org.apache.hadoop.yarn.exceptions.InvalidAuxServiceException";

pub async fn run(node: Rc<NodeManager>, listener: Listener) {
    let mut is_registered = node.is_registered.subscribe();
    loop {
        let connection = listener.accept().await;
        // The ResourceManager may call before its reply, which holds the keys, has been read.
        drop(is_registered.wait_for(|is_registered| *is_registered).await);
        actix::spawn(
            connection
                .serve(ContainerManager { node: node.clone(), caller: pb::NmTokenIdentifier::default() }),
        );
    }
}

struct ContainerManager {
    node: Rc<NodeManager>,
    caller: pb::NmTokenIdentifier,
}

impl Authenticator for ContainerManager {
    fn offer(&self) -> Offer {
        Offer::only_tokens(self.node.context.settings.security.protections)
    }

    fn password(&self, identifier: &[u8]) -> Result<Vec<u8>, RemoteError> {
        let caller = self.read_caller(identifier)?;
        // An AM is given no new token for a node where it starts nothing, and must still be able to stop.
        let last_used = || {
            let attempt = AttemptId::from_wire(caller.app_attempt_id);
            let (key_id, bytes) =
                self.node.apps.borrow().get(&attempt.app)?.keys.get(&attempt.number)?.clone();
            (key_id == caller.key_id).then(|| Key::new(pb::MasterKey { key_id, bytes }))
        };
        let key = self.current_key(&caller).or_else(last_used);
        Ok(key.ok_or(BadToken::UnknownKey(pb::NmTokenIdentifier::KIND))?.sign(identifier))
    }

    fn accept_caller(&mut self, caller: Caller, _: IpAddr) -> Result<(), RemoteError> {
        let Caller::Token(identifier) = caller else { return Err(BadToken::Foreign("service").into()) };
        self.caller = self.read_caller(&identifier)?;
        Ok(())
    }

    /// As in Hadoop, the attempt's id stands for the user in `hadoop-policy.xml`.
    fn admission(&self, from: IpAddr) -> Option<Admission> {
        let acl = self.node.context.settings.security.service_acls.as_ref()?.containers.clone();
        let user = AttemptId::from_wire(self.caller.app_attempt_id).to_string();
        Some(Box::pin(async move {
            Ok(service_acls::check(&acl, &user, async { Vec::new() }, from.to_canonical()).await?)
        }))
    }

    fn note_refusal(&self, error: &RemoteError, from: IpAddr) {
        tracing::warn!(%from, why = ?error.message, "refused a connection");
    }
}

impl Service for ContainerManager {
    const PROTOCOL: &'static str = PROTOCOL;

    fn call(&mut self, call: Call<'_>) -> Answer {
        match call.method() {
            StartContainers::NAME => call.now::<StartContainers>(|request| self.start_all(request)),
            StopContainers::NAME => call.now::<StopContainers>(|request| {
                let (succeeded_requests, failed_requests) =
                    each(request.container_id, |id| self.stop(id).map(|()| id));
                Ok(pb::StopContainersResponse { succeeded_requests, failed_requests })
            }),
            GetContainerStatuses::NAME => call.now::<GetContainerStatuses>(|request| {
                let (status, failed_requests) = each(request.container_id, |id| Ok(self.find(id)?.status()));
                Ok(pb::GetContainerStatusesResponse { status, failed_requests })
            }),
            SignalToContainer::NAME => call.now::<SignalToContainer>(|request| {
                self.find(request.container_id)?.signal(request.command());
                Ok(pb::Empty {})
            }),
            UpdateContainer::NAME => call.now::<UpdateContainer>(|request| self.update_all(request)),
            Localize::NAME => call.now::<Localize>(|request| self.localize(request)),
            GetLocalizationStatuses::NAME => call.now::<GetLocalizationStatuses>(|request| {
                let (cntn_localization_statuses, failed_requests) =
                    each(request.container_id, |container_id| {
                        let localization_statuses =
                            self.find(container_id)?.localizations.borrow().values().cloned().collect();
                        Ok(pb::ContainerLocalizationStatuses { container_id, localization_statuses })
                    });
                Ok(pb::GetLocalizationStatusesResponse { cntn_localization_statuses, failed_requests })
            }),
            _ => call.unknown_method(),
        }
    }
}

fn failure(container_id: pb::ContainerId, error: RemoteError) -> pb::ContainerExceptionMap {
    let (class_name, message) = (error.class.into_owned(), error.message);
    pb::ContainerExceptionMap {
        container_id,
        exception: pb::SerializedException { message, trace: String::new(), class_name },
    }
}

fn read_links(resources: &[pb::StringLocalResourceMap]) -> Result<Vec<ResourceLink>, RemoteError> {
    resources
        .iter()
        .map(|entry| ResourceLink::read(entry).map_err(|why| RemoteError::yarn(why.to_string())))
        .collect()
}

/// The answers, and the failures.
fn each<T>(
    ids: Vec<pb::ContainerId>,
    handle: impl Fn(pb::ContainerId) -> Result<T, RemoteError>,
) -> (Vec<T>, Vec<pb::ContainerExceptionMap>) {
    let mut failures = Vec::new();
    let answers =
        ids.into_iter().filter_map(|id| handle(id).map_err(|error| failures.push(failure(id, error))).ok());
    (answers.collect(), failures)
}

impl ContainerManager {
    fn read_caller(&self, identifier: &[u8]) -> Result<pb::NmTokenIdentifier, BadToken> {
        let caller = pb::NmTokenIdentifier::decode(identifier)
            .map_err(|_| BadToken::Unreadable(pb::NmTokenIdentifier::KIND))?;
        if caller.node_id == put_node(&self.node.context.node_id) {
            Ok(caller)
        } else {
            Err(BadToken::Foreign("node"))
        }
    }

    fn current_key(&self, caller: &pb::NmTokenIdentifier) -> Option<Key> {
        self.node.context.node_keys.lock().as_ref()?.find(caller.key_id).cloned()
    }

    /// One of the caller's own containers.
    fn find(&self, id: pb::ContainerId) -> Result<Rc<Container>, RemoteError> {
        let (id, own) = (ContainerId::from_wire(id), AttemptId::from_wire(self.caller.app_attempt_id).app);
        if id.app() != own {
            return Err(RemoteError::yarn(format!("Unauthorized request: {id} does not belong to {own}.")));
        }
        self.node.container(id).ok_or_else(|| {
            let was_stopped = self.node.recently_stopped.borrow().contains_key(&id);
            let state = if was_stopped {
                "was recently stopped on node manager"
            } else {
                "is not handled by this NodeManager"
            };
            RemoteError::yarn(format!("Container {id} {state}"))
        })
    }

    fn stop(&self, id: pb::ContainerId) -> Result<(), RemoteError> {
        let is_own = id.app_attempt_id.application_id == self.caller.app_attempt_id.application_id;
        if !(is_own && self.node.recently_stopped.borrow().contains_key(&ContainerId::from_wire(id))) {
            self.node.stop(
                &*self.find(id)?,
                ContainerExit::new(exit::KILLED_BY_AM, "Container killed by the ApplicationMaster."),
            );
        }
        Ok(())
    }

    /// A bad token fails the whole call before anything starts. Any other fault fails one container.
    fn start_all(
        &self,
        request: pb::StartContainersRequest,
    ) -> Result<pb::StartContainersResponse, RemoteError> {
        let key = self.current_key(&self.caller).ok_or(BadToken::UnknownKey(pb::NmTokenIdentifier::KIND))?;
        let rm = self.node.rm.borrow();
        let rm = rm
            .as_ref()
            // A container that started now would be missing from the registration that is under way.
            .filter(|_| *self.node.is_registered.borrow())
            .ok_or_else(|| RemoteError::new(exceptions::NODE_NOT_READY, "Not registered yet."))?;
        let verified = request.start_container_request.into_iter().map(|request| {
            let token = pb::ContainerTokenIdentifier::verify(&request.container_token, &rm.container_keys)?;
            Ok((token, request.container_launch_context))
        });
        let metadata =
            self.node.service_metadata().map(|(name, value)| pb::StringBytesMap { key: name.into(), value });
        let mut response =
            pb::StartContainersResponse { services_meta_data: metadata.collect(), ..Default::default() };
        for (token, context) in verified.collect::<Result<Vec<_>, BadToken>>()? {
            let id = token.container_id;
            let _span = container_span(ContainerId::from_wire(id)).entered();
            let now = self.node.token_clock.borrow_mut().time_for(token.expiry_time_stamp);
            let permitted = token.permits(&self.caller, rm.rm_identifier, now);
            let permitted = permitted
                .map_err(|bad| RemoteError::yarn(format!("Unauthorized request to start container. {bad}.")));
            match permitted.and_then(|()| self.start(token, context, &key)) {
                Ok(()) => response.succeeded_requests.push(id),
                Err(error) => {
                    tracing::warn!(container = %ContainerId::from_wire(id), why = error.message, "container refused");
                    response.failed_requests.push(failure(id, error));
                }
            }
        }
        Ok(response)
    }

    fn start(
        &self,
        token: pb::ContainerTokenIdentifier,
        context: pb::ContainerLaunchContext,
        key: &Key,
    ) -> Result<(), RemoteError> {
        let (node, id) = (&self.node, ContainerId::from_wire(token.container_id));
        if node.container(id).is_some() || node.recently_stopped.borrow().contains_key(&id) {
            return Err(RemoteError::yarn(format!("Container {id} has been started on this node before.")));
        }
        let links = read_links(&context.local_resources)?;
        let owner = self.record_app(&token, &context, key)?;
        let requester = Requester::new(&node.context, &owner, &token, &[]);
        let resources = links.iter().map(|link| requester.key(&link.resource)).collect();
        tracing::info!(container = %id, user = owner.user, "container accepted");
        let boot = processes::boot_id().map(str::to_owned);
        let retry = context.container_retry_context.as_ref();
        let retry = retry.and_then(|retry| Retry::of(retry, node.context.settings.min_retry_interval));
        node.java_services.iter().for_each(|services| services.start_container(&token));
        let record = NmContainerRecord { token, resources, boot, retry, ..Default::default() };
        let container = node.insert(Container::new(id, record));
        node.state_store.save_launch(id, &context);
        node.save(&container);
        actix::spawn(
            launcher::run(node.clone(), container, Launch { owner, links, context })
                .instrument(Span::current()),
        );
        Ok(())
    }

    /// Brings the application's record up to date for one more container.
    fn record_app(
        &self,
        token: &pb::ContainerTokenIdentifier,
        context: &pb::ContainerLaunchContext,
        key: &Key,
    ) -> Result<AppOwner, RemoteError> {
        let (id, user) = (ContainerId::from_wire(token.container_id), &*token.app_submitter);
        let (node, app) = (&self.node, id.app());
        let known = node.apps.borrow().get(&app).cloned();
        let mut record = match known.clone() {
            Some(NmAppRecord { ended_at: Some(_), .. }) => {
                return Err(RemoteError::yarn(format!("{app} has ended.")));
            }
            // A client may make up an id that the ResourceManager has forgotten.
            Some(record) if record.owner.user != user => {
                return Err(RemoteError::yarn(format!("{app} is another user's on this node.")));
            }
            Some(record) => record,
            None => NmAppRecord::new(
                self.app_owner(user, context)
                    .map_err(|why| RemoteError::yarn(format!("Cannot run {id}: {why}.")))?,
                token.log_aggregation_context.clone().unwrap_or_default(),
            ),
        };
        for pb::StringBytesMap { key: name, value: data } in &context.service_data {
            let service = node.services.iter().find(|service| service.name() == name);
            let service = service.ok_or_else(|| {
                RemoteError::new(UNKNOWN_SERVICE, format!("The auxService:{name:.200} does not exist"))
            })?;
            service.start_app(app, &record.owner, data).map_err(|why| RemoteError::yarn(why.to_string()))?;
            record.service_data.insert(name.clone(), data.clone());
        }
        record
            .keys
            .insert(self.caller.app_attempt_id.attempt_id as u32, (key.id(), key.master().bytes.clone()));
        if node.context.security.uses_kerberos() {
            // The first are those that the ResourceManager renews.
            let is_kept = |new: &pb::Token| {
                record
                    .tokens
                    .iter()
                    .any(|it| (&it.kind, &it.service) == (&new.kind, &new.service) && !is_past_last_day(it))
            };
            let new: Vec<_> = file_tokens(context)
                .into_iter()
                .filter(|token| !is_kept(token) && !is_past_last_day(token))
                .collect();
            record.tokens.retain(|token| !is_past_last_day(token));
            record.tokens.extend(new.into_iter().take(MAX_TOKENS.saturating_sub(record.tokens.len())));
        }
        let owner = record.owner.clone();
        if known.is_none_or(|known| {
            (&known.keys, &known.service_data, &known.tokens)
                != (&record.keys, &record.service_data, &record.tokens)
        }) {
            node.state_store.save(app, &record);
            node.context.apps.insert(app, owner.clone());
            node.apps.borrow_mut().insert(app, record);
        }
        Ok(owner)
    }

    fn app_owner(&self, user: &str, context: &pb::ContainerLaunchContext) -> Result<AppOwner, AccountError> {
        // The name becomes a folder's, and an entry in lists that commas divide.
        if matches!(user, "" | "." | "..") || user.contains(['/', '\0', ',']) {
            return Err(AccountError::UnusableName(user.into()));
        }
        let view = context
            .application_acls
            .iter()
            .find(|acl| acl.access_type() == pb::ApplicationAccessType::ViewApp);
        let account = UnixAccount::of(user, &self.node.context.settings.users)?;
        Ok(AppOwner { user: user.to_owned(), account, view_acl: view.map(|entry| entry.acl.clone()) })
    }
}
