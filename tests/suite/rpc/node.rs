//! A NodeManager that checks tokens as Java's does, and notes what it is told in place of running it.

use std::cell::RefCell;
use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;

use heddle_wire::client::{Client, Login};
use heddle_wire::keys::NodeKeys;
use heddle_wire::messages::*;
use heddle_wire::protocols::containers::{self, StartContainers, StopContainers};
use heddle_wire::protocols::tracker::{self, NodeHeartbeat, RegisterNodeManager};
use heddle_wire::server::Offer;
use heddle_wire::server::{Answer, Authenticator, Call, Caller, Limits, Listener, Service};
use heddle_wire::tokens::Identifier;
use heddle_wire::{Method, RemoteError, exceptions};
use tokio::task::spawn_local;

pub struct Node {
    pub id: NodeId,
    pub tracker: Client,
    pub response_id: i32,
    /// It is sent with every heartbeat.
    pub statuses: Vec<ContainerStatus>,
    pub state: Rc<RefCell<NodeState>>,
}

pub struct NodeState {
    pub container_keys: NodeKeys,
    pub node_keys: NodeKeys,
    rm_identifier: i64,
    pub started: Vec<(ContainerTokenIdentifier, ContainerLaunchContext)>,
    pub stopped: Vec<ContainerId>,
    /// How many more starts get the answer of a node that is still starting up.
    pub unready: u32,
    /// Why every start fails.
    pub refusal: Option<String>,
}

pub fn registration(id: &NodeId, size: Resource) -> RegisterNodeManagerRequest {
    RegisterNodeManagerRequest { node_id: id.clone(), http_port: 8042, resource: size, ..Default::default() }
}

impl Node {
    /// Registers with 8 GiB and 8 vcores.
    pub async fn join(tracker: SocketAddr) -> Self {
        let listener = Listener::bind("127.0.0.1:0", Limits::default()).unwrap();
        let id = NodeId { host: "127.0.0.1".into(), port: listener.address().unwrap().port().into() };
        let mut tracker =
            Client::connect(tracker, tracker::PROTOCOL, Login::User("yarn".into())).await.unwrap();
        let reply =
            tracker.call::<RegisterNodeManager>(&registration(&id, Resource::new(8192, 8))).await.unwrap();
        assert_eq!(reply.node_action(), NodeAction::Normal, "{reply:?}");
        let state = Rc::new(RefCell::new(NodeState {
            container_keys: NodeKeys::new(reply.container_token_master_key.unwrap()),
            node_keys: NodeKeys::new(reply.nm_token_master_key.unwrap()),
            rm_identifier: reply.rm_identifier,
            started: Vec::new(),
            stopped: Vec::new(),
            unready: 0,
            refusal: None,
        }));
        let manager = ContainerManager { state: state.clone(), caller: NmTokenIdentifier::default() };
        spawn_local(async move {
            loop {
                spawn_local(listener.accept().await.serve(manager.clone()));
            }
        });
        Self { id, tracker, response_id: 0, statuses: Vec::new(), state }
    }

    pub async fn heartbeat(&mut self) -> NodeHeartbeatResponse {
        let known =
            |keys: fn(&NodeState) -> &NodeKeys| Some(keys(&self.state.borrow()).newest().master().clone());
        let request = NodeHeartbeatRequest {
            node_status: NodeStatus {
                node_id: self.id.clone(),
                response_id: self.response_id,
                containers_statuses: self.statuses.clone(),
                ..Default::default()
            },
            last_known_container_token_master_key: known(|state| &state.container_keys),
            last_known_nm_token_master_key: known(|state| &state.node_keys),
            ..Default::default()
        };
        let reply = self.tracker.call::<NodeHeartbeat>(&request).await.unwrap();
        self.response_id = reply.response_id;
        let state = &mut *self.state.borrow_mut();
        for (keys, news) in [
            (&mut state.container_keys, &reply.container_token_master_key),
            (&mut state.node_keys, &reply.nm_token_master_key),
        ] {
            news.iter().for_each(|key| keys.learn(key.clone()));
        }
        reply
    }

    /// Reports a container from now on: as running, or as ended with this status.
    pub fn report(&mut self, container_id: ContainerId, exit: Option<i32>) {
        let state = if exit.is_some() { ContainerState::Complete } else { ContainerState::Running }.into();
        self.statuses.retain(|status| status.container_id != container_id);
        self.statuses.push(ContainerStatus {
            container_id,
            state,
            exit_status: exit.unwrap_or(-1000),
            ..Default::default()
        });
    }

    /// Starts a container as an AM would.
    pub async fn start(&self, token: &Token, container: &Container) -> Result<(), String> {
        let address = ("127.0.0.1", self.id.port as u16);
        let client =
            Client::connect(address, containers::PROTOCOL, Login::Token(token.clone(), Default::default()))
                .await;
        let container_token = container.container_token.clone().unwrap();
        let start_container_request = vec![StartContainerRequest { container_token, ..Default::default() }];
        let mut client = client.map_err(|error| error.to_string())?;
        let reply = client.call::<StartContainers>(&StartContainersRequest { start_container_request }).await;
        reply.map(drop).map_err(|error| error.to_string())
    }
}

#[derive(Clone)]
struct ContainerManager {
    state: Rc<RefCell<NodeState>>,
    caller: NmTokenIdentifier,
}

impl Authenticator for ContainerManager {
    fn offer(&self) -> Offer {
        Offer::only_tokens(Default::default())
    }

    fn password(&self, identifier: &[u8]) -> Result<Vec<u8>, RemoteError> {
        Ok(NmTokenIdentifier::read(identifier, &self.state.borrow().node_keys)?.1.sign(identifier))
    }

    fn accept_caller(&mut self, caller: Caller, _: IpAddr) -> Result<(), RemoteError> {
        let Caller::Token(identifier) = caller else { panic!("{caller:?} came in without a token") };
        self.caller = NmTokenIdentifier::read(&identifier, &self.state.borrow().node_keys)?.0;
        Ok(())
    }
}

impl Service for ContainerManager {
    const PROTOCOL: &'static str = containers::PROTOCOL;

    fn call(&mut self, call: Call<'_>) -> Answer {
        let state = &mut *self.state.borrow_mut();
        match call.method() {
            StartContainers::NAME => call.now::<StartContainers>(|mut request| {
                state.start(request.start_container_request.remove(0), &self.caller)
            }),
            StopContainers::NAME => call.now::<StopContainers>(|request| {
                state.stopped.extend(request.container_id);
                Ok(StopContainersResponse::default())
            }),
            _ => call.unknown_method(),
        }
    }
}

impl NodeState {
    fn start(
        &mut self,
        request: StartContainerRequest,
        caller: &NmTokenIdentifier,
    ) -> Result<StartContainersResponse, RemoteError> {
        if self.unready > 0 {
            self.unready -= 1;
            return Err(RemoteError::new(exceptions::NODE_NOT_READY, "not yet"));
        }
        let grant = ContainerTokenIdentifier::verify(&request.container_token, &self.container_keys)?;
        let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
        grant.permits(caller, self.rm_identifier, now)?;
        let failure = self.refusal.clone().map(|message| ContainerExceptionMap {
            container_id: grant.container_id,
            exception: SerializedException {
                message,
                class_name: exceptions::YARN.into(),
                trace: String::new(),
            },
        });
        self.started.push((grant, request.container_launch_context));
        Ok(StartContainersResponse { failed_requests: failure.into_iter().collect(), ..Default::default() })
    }
}
