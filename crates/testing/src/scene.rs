//! A cluster on a manual clock, with nodes and AMs that do only what a test tells them.

use std::sync::Arc;

use heddle_actors::cluster::*;
use heddle_policy::acl::Identity;
use heddle_policy::config::{CapacityQueueSpec, SchedulerConfig};
use heddle_policy::request::{Ask, SchedulerRequest};
use heddle_policy::{AppId, AttemptId, ContainerId, Millis, NodeId, Resources};

pub const MINUTE: Millis = 60_000;

pub fn gib(count: i64) -> Resources {
    Resources::new(count * 1024, count)
}

pub fn ann() -> Identity {
    Identity::new("ann", &[])
}

pub fn one_queue() -> SchedulerConfig {
    SchedulerConfig::capacity([CapacityQueueSpec::new("root.default", 100.0)])
}

pub fn kind<T: std::fmt::Debug>(outcome: CallResult<T>) -> ErrorKind {
    outcome.unwrap_err().kind
}

pub struct Scene(pub Cluster);

impl Scene {
    pub async fn new() -> Self {
        Self::with(SchedulerConfig::fifo(), LifecycleSettings::default()).await
    }

    pub async fn with(config: SchedulerConfig, settings: LifecycleSettings) -> Self {
        Self::on(ClusterSetup { settings, ..ClusterSetup::simulated(config.into()) }).await
    }

    pub async fn on(setup: ClusterSetup) -> Self {
        Self(Cluster::start(setup).await.unwrap())
    }

    /// A node of 8 GiB.
    pub async fn node(&self, host: &str) -> Node {
        let id = NodeId { host: host.into(), port: 1 };
        let mut node = Node { cluster: self.0.clone(), id, response_id: 0, running: Vec::new() };
        node.register().await.unwrap();
        node
    }

    /// An application with an AM of 1 GiB, after `change`.
    pub async fn submit(&self, change: impl FnOnce(&mut Submission)) -> AppId {
        let mut submission = Submission::new(self.0.new_app_id(), ann(), "default", Some(gib(1)));
        change(&mut submission);
        self.0.submit(submission).await.unwrap().id
    }

    /// Has `node` take and launch the AM of the current attempt, which then registers.
    pub async fn start(&self, app: AppId, node: &mut Node) -> Master {
        node.beat().await;
        let launched = node.beat().await.launch;
        assert_eq!(launched.iter().map(|am| am.container.id.app()).collect::<Vec<_>>(), [app]);
        self.register(app).await
    }

    pub async fn register(&self, app: AppId) -> Master {
        let attempt = self.app(app).attempt().id;
        let registered = self.0.register_am(attempt, AmRegistration::default()).await.unwrap();
        Master { cluster: self.0.clone(), attempt, response_id: 0, registered }
    }

    pub async fn unmanaged(&self) -> Master {
        self.register(self.submit(|app| app.unmanaged = true).await).await
    }

    pub fn app(&self, id: AppId) -> Arc<AppRecord> {
        self.0.app(id).unwrap()
    }

    pub async fn assert_audit_passes(&self) {
        assert_eq!(self.0.audit_at_rest().await.unwrap(), [""; 0]);
    }
}

pub struct Node {
    pub cluster: Cluster,
    pub id: NodeId,
    pub response_id: i32,
    pub running: Vec<ContainerId>,
}

impl Node {
    pub async fn register(&mut self) -> CallResult<NodeRegistered> {
        self.register_with(Vec::new()).await
    }

    /// `finished` ended while the server was away. What runs is 1 GiB each.
    pub async fn register_with(&mut self, finished: Vec<Exit>) -> CallResult<NodeRegistered> {
        let mut node = NodeRegistration::new(self.id.clone(), gib(8));
        let (size, key) = (gib(1), Default::default());
        let recovered =
            |&id| RecoveredContainer { id, size, key, version: 0, granted_at: 0, is_labelled: false };
        (node.recovered, node.report.finished) = (self.running.iter().map(recovered).collect(), finished);
        node.report.running = self.running.clone();
        self.response_id = 0;
        let reply = self.cluster.register_node(node).await;
        self.cluster.settle().await;
        reply
    }

    /// It launches and stops what it is told to.
    pub async fn report(&mut self, report: NodeReport) -> CallResult<NodeOrders> {
        let report = NodeReport { running: self.running.clone(), ..report };
        let beat = Heartbeat { response_id: self.response_id, report, withhold_offer: false };
        let reply = self.cluster.heartbeat(&self.id, beat).await;
        self.cluster.settle().await;
        let reply = reply?;
        self.response_id = reply.response_id;
        self.running.retain(|id| !reply.orders().stop.contains(id));
        self.running.extend(reply.orders().launch.iter().map(|am| am.container.id));
        Ok(reply.orders().clone())
    }

    pub async fn beat(&mut self) -> NodeOrders {
        self.report(NodeReport::default()).await.unwrap()
    }

    pub async fn exit(&mut self, container: ContainerId, status: i32) -> NodeOrders {
        self.running.retain(|&id| id != container);
        let finished = vec![Exit { container, status, diagnostics: None }];
        self.report(NodeReport { finished, ..NodeReport::default() }).await.unwrap()
    }

    pub fn state(&self) -> NodeState {
        self.cluster.node(&self.id).unwrap().state
    }
}

pub struct Master {
    cluster: Cluster,
    pub attempt: AttemptId,
    pub response_id: i32,
    pub registered: AmRegistered,
}

pub fn asking(count: u32) -> SchedulerRequest {
    SchedulerRequest { asks: vec![Ask::anywhere(1, gib(1), count)], ..SchedulerRequest::default() }
}

impl Master {
    pub async fn allocate(&mut self, scheduler_request: SchedulerRequest) -> CallResult<Arc<AllocateReply>> {
        let request = AllocateRequest {
            response_id: self.response_id,
            scheduler_request,
            ..AllocateRequest::default()
        };
        let reply = self.cluster.allocate(self.attempt, request).await?;
        self.cluster.settle().await;
        self.response_id = reply.response_id;
        Ok(reply)
    }

    pub async fn poll(&mut self) -> Arc<AllocateReply> {
        self.allocate(SchedulerRequest::default()).await.unwrap()
    }

    /// Asks for a task of 1 GiB, and fetches it from `node` without launching it.
    pub async fn fetch(&mut self, node: &mut Node) -> ContainerId {
        self.allocate(asking(1)).await.unwrap();
        node.beat().await;
        self.poll().await.granted[0].id
    }

    pub async fn run_task(&mut self, node: &mut Node) -> ContainerId {
        let task = self.fetch(node).await;
        node.running.push(task);
        node.beat().await;
        task
    }

    /// Each completion with its exit status.
    pub async fn completed(&mut self) -> Vec<(ContainerId, i32)> {
        self.poll().await.completed.iter().map(|exit| (exit.container, exit.status)).collect()
    }

    pub async fn finish(&self) -> CallResult<()> {
        let finish =
            AmFinish { status: FinalStatus::Succeeded, diagnostics: "done".into(), tracking_url: None };
        self.cluster.finish_am(self.attempt, finish).await
    }

    pub fn container(&self) -> ContainerId {
        self.cluster.app(self.attempt.app).unwrap().attempt().am_container.as_ref().unwrap().id
    }
}
