//! Speaking Hadoop RPC, to Heddle or to a stock ResourceManager.

mod connection;
mod heartbeat;

use std::cell::{Cell, RefCell};
use std::net::{Ipv4Addr, SocketAddrV4};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use connection::{NodeConnection, SharedConnection, outlasts_restarts};
use heartbeat::{Heartbeat, Request, StatusEncoder};
use heddle_wire::client::{Login, Retry, RmProxy};
use heddle_wire::exceptions::{INVALID_MASTER_REQUEST, MASTER_NOT_REGISTERED};
use heddle_wire::protocols::master::{Allocate, FinishApplicationMaster, RegisterApplicationMaster};
use heddle_wire::protocols::tracker::{NodeHeartbeat, RegisterNodeManager, UnRegisterNodeManager};
use heddle_wire::{Method, messages as pb};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::sleep;

use crate::kerberos::KerberosOptions;
use crate::options::Workload;
use crate::protocol::{
    Allocation, AmClient, Ask, ContainerId, Exit, Grant, NodeClient, NodeSpec, Protocol, Size, Status,
};
use crate::runtime::allow_connections;
use crate::{Error, Options};

/// How often to ask again while a ResourceManager works through its events.
const POLL: Duration = Duration::from_millis(20);
const NODE_VERSION: &str = "3.4.2";
const NODE_HTTP_PORT: i32 = 8042;
const NO_EXIT_STATUS: i32 = -1000;
const NODE_USER: &str = "yarn";
/// Connections that masters who hang up may have open at once.
const BRIEF_CONNECTIONS: u32 = 256;
/// Linux takes half of its ports first, and searches them all for each further connection between two addresses.
const CONNECTIONS_PER_SOURCE: u32 = 8192;

/// The addresses of each server, as `host:port`.
pub struct HadoopRpc {
    client: Arc<[String]>,
    scheduler: Arc<[String]>,
    tracker: Arc<[String]>,
    retry: Retry,
    login: KerberosOptions,
    nodes_per_connection: usize,
    /// How many loopback addresses the masters connect from.
    sources: u32,
    /// A connection that nodes share, once for each node that may still join it.
    shared_slots: RefCell<Vec<Rc<SharedConnection>>>,
    /// How many more masters may keep their connections.
    spare_connections: Rc<Cell<u32>>,
    brief_connections: Arc<Semaphore>,
}

impl HadoopRpc {
    /// For one of the tester's threads.
    pub fn new(options: &Options) -> Result<Self, Error> {
        let connected_apps = options.connected_apps.unwrap_or(u32::MAX).min(options.apps);
        let node_connections = options.nodes.div_ceil(options.nodes_per_connection) + options.threads;
        // An application that is ending is there beside its successor.
        let overlap = if options.workload == Workload::Ordinary { connected_apps } else { 0 };
        let app_connections = options.apps.min(connected_apps + BRIEF_CONNECTIONS) + overlap;
        allow_connections(u64::from(node_connections) + u64::from(app_connections))?;
        let scheduler = options.servers_at(Some(options.scheduler_port))?;
        let is_loopback =
            |server: &String| server.parse().is_ok_and(|it: SocketAddrV4| it.ip().is_loopback());
        Ok(Self {
            sources: if scheduler.iter().all(is_loopback) {
                options.apps.div_ceil(CONNECTIONS_PER_SOURCE).max(1)
            } else {
                1
            },
            client: options.servers_at(Some(options.client_port))?.into(),
            scheduler: scheduler.into(),
            tracker: options.servers_at(Some(options.tracker_port))?.into(),
            retry: Retry {
                max_wait: options.patience,
                first_pause: options.retry_interval,
                longest_pause: options.retry_interval,
                call_timeout: options.call_timeout,
            },
            login: options.login.clone(),
            nodes_per_connection: options.nodes_per_connection.min(options.nodes) as usize,
            shared_slots: RefCell::default(),
            spare_connections: Rc::new(Cell::new(
                connected_apps.div_ceil(options.threads) + overlap / options.threads,
            )),
            brief_connections: Arc::new(Semaphore::new(BRIEF_CONNECTIONS.div_ceil(options.threads) as usize)),
        })
    }

    fn node_connection(&self) -> NodeConnection {
        let login = self.login.login(None).unwrap_or_else(|| Login::User(NODE_USER.into()));
        if self.nodes_per_connection == 1 {
            return NodeConnection::Own(Box::new(self.proxy(&self.tracker, login)));
        }
        let mut shared_slots = self.shared_slots.borrow_mut();
        NodeConnection::Shared(shared_slots.pop().unwrap_or_else(|| {
            let connection = SharedConnection::open(self.tracker[0].clone(), login, self.retry.call_timeout);
            shared_slots.resize(self.nodes_per_connection - 1, connection.clone());
            connection
        }))
    }

    fn proxy(&self, addresses: &Arc<[String]>, login: Login) -> RmProxy {
        RmProxy::new(addresses.clone(), login, self.retry)
    }
}

impl Protocol for HadoopRpc {
    type NodeClient = RpcNodeClient;
    type AmClient = RpcAmClient;

    /// Nodes do not name their racks, and the tester's addresses are in nobody's mapping.
    fn rack_of(_: usize) -> String {
        "/default-rack".into()
    }

    async fn register_node(&self, node: &NodeSpec) -> Result<RpcNodeClient, Error> {
        let mut node = RpcNodeClient {
            connection: self.node_connection(),
            encoder: StatusEncoder::new(node),
            request: Request::default(),
            size: node.size,
            unconfirmed: Vec::new(),
        };
        node.register_again(&[]).await.map(|()| node)
    }

    async fn start_app(&self, user: &str, queue: &str) -> Result<RpcAmClient, Error> {
        let mut client = self
            .proxy(&self.client, self.login.login(Some(user)).unwrap_or_else(|| Login::User(user.into())));
        let application_id = client.new_application().await?;
        let context = pb::ApplicationSubmissionContext {
            application_id,
            application_name: "heddle-loadtest".into(),
            queue: queue.into(),
            ..Default::default()
        };
        let token = client.submit_unmanaged(context, Some(POLL)).await?;
        let mut connection = self.proxy(&self.scheduler, Login::Token(token, self.login.protections()));
        let nth = application_id.id as u32 % self.sources;
        connection.source = (nth > 0).then(|| Ipv4Addr::from_bits(Ipv4Addr::LOCALHOST.to_bits() + nth));
        drop(client);
        let app = format!("application_{}_{:04}", application_id.cluster_timestamp, application_id.id);
        let spare = self.spare_connections.replace(self.spare_connections.get().saturating_sub(1));
        let brief_connections = (spare == 0).then(|| self.brief_connections.clone());
        let spare_connections = self.spare_connections.clone();
        let mut master = RpcAmClient {
            connection,
            app,
            response_id: 0,
            counts_vcores: true,
            brief_connections,
            spare_connections,
        };
        master.register().await.map(|()| master)
    }
}

pub struct RpcNodeClient {
    connection: NodeConnection,
    encoder: StatusEncoder,
    /// With the keys for the next heartbeat.
    request: Request,
    size: Size,
    /// Finished containers that it has not been told to forget.
    unconfirmed: Vec<Status>,
}

impl RpcNodeClient {
    fn expect_normal<M: Method>(&self, action: pb::NodeAction, why: &str) -> Result<(), Error> {
        match action {
            pb::NodeAction::Normal => Ok(()),
            action => {
                let call = format!("{} at {}", M::NAME, self.connection.address());
                Err(Error::call(call, format!("the node was told {action:?}: {why}")))
            }
        }
    }
}

impl NodeClient for RpcNodeClient {
    async fn heartbeat(&mut self, statuses: &[Status]) -> Result<Option<Vec<ContainerId>>, Error> {
        self.request.node_status = self.encoder.encode(statuses);
        let reply = self.connection.call::<Heartbeat>(&self.request).await?;
        self.request.node_status = Vec::new();
        if self.connection.outlasts_restarts() {
            self.unconfirmed.extend(statuses.iter().filter(|it| it.exit_status.is_some()));
            self.unconfirmed
                .retain(|exit| !reply.containers_to_be_removed_from_nm.contains(&put_id(exit.container)));
            if reply.node_action() == pb::NodeAction::Resync {
                return Ok(None);
            }
        }
        self.expect_normal::<NodeHeartbeat>(reply.node_action(), reply.diagnostics_message())?;
        self.encoder.head.response_id = reply.response_id;
        if let key @ Some(_) = reply.container_token_master_key {
            self.request.container_token_key = key;
        }
        if let key @ Some(_) = reply.nm_token_master_key {
            self.request.node_token_key = key;
        }
        Ok(Some(reply.containers_to_cleanup.into_iter().map(read_id).collect()))
    }

    async fn register_again(&mut self, statuses: &[Status]) -> Result<(), Error> {
        self.unconfirmed.extend(statuses.iter().filter(|it| it.exit_status.is_some()));
        let put_status = |status: &Status| pb::NmContainerStatus {
            container_id: put_id(status.container),
            container_state: status
                .exit_status
                .map_or(pb::ContainerState::Running, |_| pb::ContainerState::Complete)
                .into(),
            resource: put_size(status.size),
            container_exit_status: status.exit_status.unwrap_or(NO_EXIT_STATUS),
            allocation_request_id: 0,
            ..Default::default()
        };
        let running = statuses.iter().filter(|it| it.exit_status.is_none());
        self.encoder.head.response_id = 0;
        let node_status = pb::NodeStatus {
            node_health_status: Some(pb::NodeHealthStatus { is_node_healthy: true, ..Default::default() }),
            containers_utilization: Some(Default::default()),
            node_utilization: Some(Default::default()),
            ..self.encoder.head.clone()
        };
        let request = pb::RegisterNodeManagerRequest {
            node_id: node_status.node_id.clone(),
            http_port: NODE_HTTP_PORT,
            resource: put_size(self.size),
            nm_version: NODE_VERSION.into(),
            container_statuses: running.chain(&self.unconfirmed).map(put_status).collect(),
            node_status: Some(node_status),
            ..Default::default()
        };
        let reply = self.connection.call::<RegisterNodeManager>(&request).await?;
        self.expect_normal::<RegisterNodeManager>(reply.node_action(), reply.diagnostics_message())?;
        self.request.container_token_key = reply.container_token_master_key;
        self.request.node_token_key = reply.nm_token_master_key;
        Ok(())
    }

    async fn unregister(mut self) -> Result<(), Error> {
        let request = pb::UnRegisterNodeManagerRequest { node_id: self.encoder.head.node_id };
        self.connection.call::<UnRegisterNodeManager>(&request).await?;
        Ok(())
    }
}

pub struct RpcAmClient {
    connection: RmProxy,
    app: String,
    response_id: i32,
    counts_vcores: bool,
    /// For one that hangs up after each call.
    brief_connections: Option<Arc<Semaphore>>,
    spare_connections: Rc<Cell<u32>>,
}

impl RpcAmClient {
    /// The call keeps the permit until it has ended.
    async fn wait_for_connection(&self) -> Option<OwnedSemaphorePermit> {
        self.brief_connections.clone()?.acquire_owned().await.ok()
    }

    /// An exception that a restart may cause is expected only in a test of restarts.
    fn after_restart(&self, class: &'static str) -> Option<&'static str> {
        outlasts_restarts(&self.connection).then_some(class)
    }

    fn end_call(&mut self) {
        if self.brief_connections.is_some() {
            self.connection.disconnect();
        }
    }

    /// A registration whose reply was lost is refused the second time, and has been made.
    async fn register(&mut self) -> Result<(), Error> {
        self.response_id = 0;
        let registration = pb::RegisterApplicationMasterRequest { rpc_port: -1, ..Default::default() };
        let expected = self.after_restart(INVALID_MASTER_REQUEST);
        if let Some(reply) =
            self.connection.call_unless::<RegisterApplicationMaster>(&registration, expected).await?
        {
            self.counts_vcores =
                reply.scheduler_resource_types().any(|it| it == pb::SchedulerResourceTypes::Cpu);
        }
        self.end_call();
        Ok(())
    }
}

impl AmClient for RpcAmClient {
    fn app(&self) -> &str {
        &self.app
    }

    fn counts_vcores(&self) -> bool {
        self.counts_vcores
    }

    async fn allocate(&mut self, size: Size, asks: Vec<Ask>) -> Result<Option<Allocation>, Error> {
        let put_ask = |Ask { location, count }| pb::ResourceRequest {
            resource_name: location,
            capability: put_size(size),
            num_containers: count.try_into().unwrap_or(i32::MAX),
            allocation_request_id: 0,
            ..Default::default()
        };
        let ask = asks.into_iter().map(put_ask).collect();
        let request = pb::AllocateRequest { ask, response_id: self.response_id, ..Default::default() };
        let _permit = self.wait_for_connection().await;
        let expected = self.after_restart(MASTER_NOT_REGISTERED);
        let Some(reply) = self.connection.call_unless::<Allocate>(&request, expected).await? else {
            return self.register().await.map(|()| None);
        };
        self.end_call();
        self.response_id = reply.response_id;
        if let (Some(token), Login::Token(own, _)) = (reply.am_rm_token, &mut self.connection.login) {
            *own = token;
        }
        let grant = |container: pb::Container| Grant {
            container: read_id(container.id),
            host: container.node_id.host,
            size: Size { mb: container.resource.memory, vcores: container.resource.virtual_cores.into() },
        };
        let exit = |ended: pb::ContainerStatus| Exit {
            container: read_id(ended.container_id),
            status: ended.exit_status,
        };
        Ok(Some(Allocation {
            granted: reply.allocated_containers.into_iter().map(grant).collect(),
            completed: reply.completed_container_statuses.into_iter().map(exit).collect(),
        }))
    }

    async fn finish(mut self) -> Result<(), Error> {
        let mut request = pb::FinishApplicationMasterRequest::default();
        request.set_final_application_status(pb::FinalApplicationStatus::Succeeded);
        let _permit = self.wait_for_connection().await;
        while !self.connection.call::<FinishApplicationMaster>(&request).await?.is_unregistered {
            sleep(POLL).await;
        }
        self.spare_connections.update(|spare| spare + u32::from(self.brief_connections.is_none()));
        Ok(())
    }
}

/// Hadoop gives memory and vcores twice: in their own fields, and in the list of all resources.
fn put_size(size: Size) -> pb::Resource {
    let listed = [("memory-mb", size.mb, "Mi"), ("vcores", size.vcores, "")].map(|(key, value, units)| {
        pb::ResourceInformation { key: key.into(), value, units: units.into(), ..Default::default() }
    });
    let vcores = size.vcores.try_into().unwrap_or(i32::MAX);
    pb::Resource { resource_value_map: listed.into(), ..pb::Resource::new(size.mb, vcores) }
}

fn put_id(id: ContainerId) -> pb::ContainerId {
    let application_id =
        pb::ApplicationId { id: id.app as i32, cluster_timestamp: id.cluster_timestamp as i64 };
    let app_attempt_id = pb::ApplicationAttemptId { application_id, attempt_id: id.attempt as i32 };
    pb::ContainerId { app_attempt_id, id: id.number as i64 }
}

fn read_id(id: pb::ContainerId) -> ContainerId {
    let pb::ApplicationAttemptId { application_id, attempt_id } = id.app_attempt_id;
    ContainerId {
        cluster_timestamp: application_id.cluster_timestamp as u64,
        app: application_id.id as u32,
        attempt: attempt_id as u32,
        number: id.id as u64,
    }
}
