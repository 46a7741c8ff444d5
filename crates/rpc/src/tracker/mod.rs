//! The resource tracker protocol: nodes register, heartbeat and leave.

mod status;

use std::net::IpAddr;
use std::rc::Rc;
use std::sync::Arc;

use heddle_actors::cluster::{CallError, CallResult, ErrorKind, Heartbeat, HeartbeatReply};
use heddle_actors::threads::HeartbeatCounter;
use heddle_convert::{AGENT_MARK, Wired, put_size, read_node};
use heddle_service::{AuthorizedNode, Caller, NodeKind, NodeLogin, Service};
use heddle_wire::heartbeat::SplitHeartbeat;
use heddle_wire::keys::KeyRing;
use heddle_wire::peer::Peer;
use heddle_wire::protocols::tracker::{NodeHeartbeat, PROTOCOL, RegisterNodeManager, UnRegisterNodeManager};
use heddle_wire::server::{self, Admission, Answer, Authenticator, Call, Offer};
use heddle_wire::{HADOOP_VERSION, Method, RemoteError, messages as pb};
use status::{read_registration, read_report};

use crate::connections::move_to_shard;
use crate::errors::{OrThrow, RpcResult, exception, note_refusal, refused};
use crate::grant::grant;
use crate::subjects::{audited, entry_for};

pub struct TrackerProtocol {
    #[expect(
        clippy::redundant_allocation,
        reason = "each call takes a copy, and threads do not share this count"
    )]
    service: Rc<Arc<Service>>,
    /// The node of the first heartbeat. There is none until the connection is on that node's thread.
    node: Option<AuthorizedNode>,
    login: Option<NodeLogin>,
    heartbeats: HeartbeatCounter,
}

impl TrackerProtocol {
    pub fn new(service: Arc<Service>) -> Self {
        Self { service: Rc::new(service), node: None, login: None, heartbeats: HeartbeatCounter::default() }
    }

    fn login(&self) -> &NodeLogin {
        self.login.as_ref().expect("calls come after admission")
    }

    fn heartbeat(&mut self, call: Call<'_>) -> Answer {
        let (running, request) = match call.decode_with::<NodeHeartbeat, _>(SplitHeartbeat::decode) {
            Ok(SplitHeartbeat { running, rest }) => (running, rest),
            Err(error) => return call.fail(error),
        };
        let sender = &request.node_status.node_id;
        let is_sender = |node: &&AuthorizedNode| {
            *node.id().host == sender.host && i32::from(node.id().port) == sender.port
        };
        let known = self.node.as_ref().filter(is_sender).cloned();
        let node = match known.map_or_else(|| authorize(&self.service, self.login(), call.peer(), sender), Ok)
        {
            Ok(node) => node,
            Err(error) => return call.fail(error),
        };
        if self.node.is_none() {
            let (shard, login) = (self.service.cluster.shard_of_node(node.id()), self.login.clone());
            let next = move |service| Self {
                node: Some(node),
                login,
                service: Rc::new(service),
                heartbeats: HeartbeatCounter::default(),
            };
            return move_to_shard(Arc::clone(&self.service), shard, (self, call), next);
        }

        self.heartbeats.count();
        request.container_uses.iter().for_each(|uses| self.service.note_container_uses(&node, uses));
        self.service.note_log_aggregation(&node, request.log_aggregation_reports_for_apps, &[]);
        self.service.keep_tokens_alive(&node, &request.node_status.keep_alive_applications);
        let known_tokens = request.token_sequence_no;
        let key_id = |key: &Option<pb::MasterKey>| key.as_ref().map(|key| key.key_id);
        let known_keys = [
            key_id(&request.last_known_container_token_master_key),
            key_id(&request.last_known_nm_token_master_key),
        ];
        let heartbeat = Heartbeat {
            response_id: request.node_status.response_id,
            report: read_report(request.node_status, &running, request.node_labels),
            withhold_offer: false,
        };
        let respond =
            move |service: &Arc<Service>, node: &AuthorizedNode, reply: CallResult<HeartbeatReply>| {
                reply.map_or_else(turn_away, |reply| {
                    service.note_log_aggregation(node, Vec::new(), &reply.orders().clean_up);
                    Ok(put_reply(service, &reply, known_keys, service.system_credentials(node, known_tokens)))
                })
            };
        match self.service.heartbeat_here(&node, heartbeat) {
            Ok(reply) => call.reply::<NodeHeartbeat>(respond(&self.service, &node, reply)),
            Err(heartbeat) => {
                let service = self.service.clone();
                call.reply_later::<NodeHeartbeat>(async move {
                    respond(&service, &node, service.heartbeat(&node, heartbeat).await)
                })
            }
        }
    }
}

impl Drop for TrackerProtocol {
    fn drop(&mut self) {
        if let Some(node) = &self.node {
            self.service.node_hung_up(node);
        }
    }
}

impl Authenticator for TrackerProtocol {
    fn offer(&self) -> Offer {
        self.service.security.offer(false)
    }

    fn accept_caller(&mut self, caller: server::Caller, from: IpAddr) -> RpcResult<()> {
        self.login = Some(self.service.accept_node_login(&caller, from).or_throw()?);
        Ok(())
    }

    fn admission(&self, _: IpAddr) -> Option<Admission> {
        let (service, login) =
            (self.service.clone(), self.login.clone().filter(|it| self.service.has_more_to_check(it))?);
        Some(Box::pin(async move { service.admit_node(login).await.or_throw() }))
    }

    fn note_refusal(&self, error: &RemoteError, from: IpAddr) {
        note_refusal(&self.service.security, "tracker", error, from);
    }
}

impl server::Service for TrackerProtocol {
    const PROTOCOL: &'static str = PROTOCOL;

    fn call(&mut self, call: Call<'_>) -> Answer {
        if call.method() == NodeHeartbeat::NAME {
            return self.heartbeat(call);
        }
        let (service, login, peer) = (self.service.clone(), self.login().clone(), call.peer());
        match call.method() {
            RegisterNodeManager::NAME => call.later::<RegisterNodeManager>(async move |request| {
                let who = Caller::of_node(&service.security, peer, &login).await.audit_entry();
                let entry = entry_for::<RegisterNodeManager>(who, &request);
                let reply = register(&service, &login, peer, request).await;
                let refusal = match &reply {
                    Ok(reply) if reply.node_action() == pb::NodeAction::Normal => None,
                    Ok(reply) => reply.diagnostics_message.clone(),
                    Err(error) => Some(error.message.clone()),
                };
                service.security.audit.record(entry.decided(refusal));
                reply
            }),
            UnRegisterNodeManager::NAME => call.later::<UnRegisterNodeManager>(async move |request| {
                let who = Caller::of_node(&service.security, peer, &login).await.audit_entry();
                let work = async |request: pb::UnRegisterNodeManagerRequest| {
                    // A node that is not known has nothing to give up.
                    let _ =
                        service.unregister_node(&authorize(&service, &login, peer, &request.node_id)?).await;
                    Ok(pb::Empty {})
                };
                audited::<UnRegisterNodeManager>(&service.security, who, request, work).await
            }),
            _ => call.unknown_method(),
        }
    }
}

fn authorize(service: &Service, login: &NodeLogin, peer: Peer, id: &pb::NodeId) -> RpcResult<AuthorizedNode> {
    service.authorize_node_over_rpc(login, peer, read_node(id).or_throw()?).map_err(refused)
}

async fn register(
    service: &Arc<Service>,
    login: &NodeLogin,
    peer: Peer,
    mut request: pb::RegisterNodeManagerRequest,
) -> RpcResult<pb::RegisterNodeManagerResponse> {
    let kind = if request.nm_version.contains(AGENT_MARK) { NodeKind::Agent } else { NodeKind::NodeManager };
    let log_reports = std::mem::take(&mut request.log_aggregation_reports_for_apps);
    let registration = read_registration(request, Some(login.from), &service.types).or_throw()?;
    let mut response = pb::RegisterNodeManagerResponse {
        rm_identifier: service.cluster.timestamp() as i64,
        rm_version: HADOOP_VERSION.into(),
        ..Default::default()
    };
    let registered = match service.authorize_node_over_rpc(login, peer, registration.id.clone()) {
        Ok(node) => {
            service.note_log_aggregation(&node, log_reports, &[]);
            service.register_node(&node, kind, registration).await
        }
        Err(why) => Err(ErrorKind::Denied.because(why.to_string())),
    };
    match registered {
        Ok(registered) => {
            // The key in force: the first heartbeat fetches its successor, if there is one.
            let rings = service.master_keys();
            response.container_token_master_key = Some(rings.container.current().master().clone());
            response.nm_token_master_key = Some(rings.node.current().master().clone());
            response.are_node_labels_accepted_by_rm = registered.label_refusal.is_none();
            response.diagnostics_message = registered.label_refusal;
        }
        Err(error) if error.kind.is_passing() => return Err(exception(error)),
        Err(error) => {
            response.set_node_action(pb::NodeAction::Shutdown);
            response.diagnostics_message = Some(error.message);
        }
    }
    Ok(response)
}

fn put_reply(
    service: &Service,
    reply: &HeartbeatReply,
    known_keys: [Option<i32>; 2],
    (token_sequence_no, system_credentials_for_apps): (Option<i64>, Vec<pb::SystemCredentialsForApps>),
) -> pb::NodeHeartbeatResponse {
    let (orders, rings) = (reply.orders(), service.master_keys());
    let if_new = |ring: &KeyRing, known| {
        Some(ring.newest()).filter(|key| Some(key.id()) != known).map(|key| key.master().clone())
    };
    let resized = orders.resize.iter().filter_map(|resized| {
        let app = service.cluster.app(resized.container.id.app())?;
        Some(grant(service, &resized.container, &app.details, &rings, service.cluster.launch_deadline()))
    });
    let signals = orders.signal.iter().map(|(container, signal)| pb::SignalContainerRequest {
        container_id: container.to_wire(),
        command: signal.to_wire().into(),
    });
    pb::NodeHeartbeatResponse {
        response_id: reply.response_id,
        container_token_master_key: if_new(&rings.container, known_keys[0]),
        nm_token_master_key: if_new(&rings.node, known_keys[1]),
        node_action: pb::NodeAction::Normal.into(),
        containers_to_cleanup: orders.stop.iter().map(Wired::to_wire).collect(),
        applications_to_cleanup: orders.clean_up.iter().map(Wired::to_wire).collect(),
        next_heart_beat_interval: reply.heartbeat_interval as i64,
        diagnostics_message: orders.label_refusal.clone(),
        containers_to_be_removed_from_nm: orders.forget.iter().map(Wired::to_wire).collect(),
        are_node_labels_accepted_by_rm: orders.label_refusal.is_none(),
        containers_to_signal: signals.collect(),
        resource: orders.total.map(|total| put_size(total, &service.types)),
        containers_to_update: resized.collect(),
        token_sequence_no,
        system_credentials_for_apps,
    }
}

fn turn_away(error: CallError) -> RpcResult<pb::NodeHeartbeatResponse> {
    let action = match error.kind {
        kind if kind.is_passing() => return Err(exception(error)),
        ErrorKind::NodeBarred => pb::NodeAction::Shutdown,
        _ => pb::NodeAction::Resync,
    };
    Ok(pb::NodeHeartbeatResponse {
        node_action: action.into(),
        diagnostics_message: Some(error.message),
        ..Default::default()
    })
}
