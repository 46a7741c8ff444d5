//! What needs messages to cross, or a look inside the actors.

use std::sync::Arc;

use futures_util::future::join;
use heddle_policy::acl::Identity;
use heddle_policy::container::{Container, Generation};
use heddle_policy::request::{Ask, Resize, SchedulerRequest};
use heddle_policy::{AttemptId, NodeId, Resources};

use super::*;
use crate::messages::NodeCommand;

fn gib(count: i64) -> Resources {
    Resources::new(count * 1024, 1)
}

/// One node of 8 GiB, and one application with an unmanaged AM.
struct Scene {
    cluster: Cluster,
    node: NodeId,
    attempt: AttemptId,
    heartbeats: i32,
    allocates: i32,
}

impl Scene {
    async fn new() -> Self {
        let cluster =
            Cluster::start(ClusterSetup::simulated(Arc::new(SchedulerConfig::fifo()))).await.unwrap();
        let node = NodeId { host: "worker".into(), port: 8041 };
        cluster.register_node(NodeRegistration::new(node.clone(), gib(8))).await.unwrap();
        let attempt = start_app(&cluster).await;
        Self { cluster, node, attempt, heartbeats: 0, allocates: 0 }
    }

    async fn allocate(&mut self, scheduler_request: SchedulerRequest) -> Arc<AllocateReply> {
        let request =
            AllocateRequest { response_id: self.allocates, scheduler_request, ..AllocateRequest::default() };
        self.allocates += 1;
        self.cluster.allocate(self.attempt, request).await.unwrap()
    }

    async fn ask(&mut self, size: Resources, count: u32) {
        self.allocate(SchedulerRequest {
            asks: vec![Ask::anywhere(1, size, count)],
            ..SchedulerRequest::default()
        })
        .await;
    }

    /// The node offers itself, and has its new size before the allocator's answer comes.
    async fn heartbeat_then_resize(&mut self, total: Resources) -> Arc<AllocateReply> {
        let beat = Heartbeat { response_id: self.heartbeats, ..Heartbeat::default() };
        self.heartbeats += 1;
        let (beat, resized) =
            join(self.cluster.heartbeat(&self.node, beat), self.cluster.resize_node(&self.node, total)).await;
        beat.and(resized).unwrap();
        assert_eq!(self.cluster.audit_at_rest().await.unwrap(), [""; 0]);
        self.allocate(SchedulerRequest::default()).await
    }
}

async fn start_app(cluster: &Cluster) -> AttemptId {
    let submission = Submission::new(cluster.new_app_id(), Identity::new("ana", &[]), "default", None);
    let attempt = cluster.submit(submission).await.unwrap().id.attempt(1);
    cluster.register_am(attempt, AmRegistration::default()).await.unwrap();
    attempt
}

#[actix::test]
async fn a_grant_that_crosses_a_resize_is_handed_back_and_placed_once_there_is_room() {
    let mut scene = Scene::new().await;
    scene.ask(gib(4), 2).await;
    assert_eq!(scene.heartbeat_then_resize(gib(6)).await.granted.len(), 1);
    assert_eq!(scene.cluster.node(&scene.node).unwrap().used, gib(4));

    scene.cluster.resize_node(&scene.node, gib(8)).await.unwrap();
    let reply = scene.heartbeat_then_resize(gib(8)).await;
    assert_eq!((reply.granted.len(), reply.completed.len()), (1, 0));
}

#[actix::test]
async fn growth_that_crosses_a_resize_is_handed_back_and_granted_once_there_is_room() {
    let mut scene = Scene::new().await;
    scene.ask(gib(2), 1).await;
    let Container { id, version, .. } = *scene.heartbeat_then_resize(gib(8)).await.granted[0];
    let resizes = vec![Resize { container: id, version, size: gib(6) }];
    scene.allocate(SchedulerRequest { resizes, ..SchedulerRequest::default() }).await;
    assert_eq!(scene.heartbeat_then_resize(gib(4)).await.resized, []);

    scene.cluster.resize_node(&scene.node, gib(8)).await.unwrap();
    let grown = &scene.heartbeat_then_resize(gib(8)).await.resized[0].container;
    assert_eq!((grown.size, grown.version), (gib(6), version + 1));
}

#[actix::test]
async fn the_audit_finds_a_copy_of_free_resources_that_is_not_the_nodes_figure() {
    let Scene { cluster, .. } = Scene::new().await;
    cluster.shared.allocator.mailbox.send(Command::Node(Generation(1), NodeCommand::Resize(gib(16))));
    let fault = "node worker:8041 has <memory:8192, vCores:1> free, \
                 and the allocator's copy says Some(<memory:16384, vCores:1>)";
    assert_eq!(cluster.audit_at_rest().await.unwrap(), [fault]);
}
