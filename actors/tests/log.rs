//! Following one application or node through the log. It is a program of its own, since `tracing` remembers
//! for the whole process which lines are wanted, and a test on another thread would switch them off.

use std::io;
use std::sync::Arc;

use heddle_actors::cluster::{
    AllocateRequest, AmRegistration, Cluster, ClusterSetup, Heartbeat, NodeRegistration, Submission,
};
use heddle_policy::acl::Identity;
use heddle_policy::config::SchedulerConfig;
use heddle_policy::request::{Ask, SchedulerRequest};
use heddle_policy::{NodeId, Resources};
use parking_lot::Mutex;

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl io::Write for Log {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.0.lock().write(line)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The log of a run in which the first of two applications gets a container.
async fn log_with(filter: &str) -> String {
    let log = Log::default();
    let writer = log.clone();
    let subscriber = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_ansi(false)
        .with_writer(move || writer.clone());
    let _in_force = tracing::subscriber::set_default(subscriber.finish());

    let cluster = Cluster::start(ClusterSetup::simulated(Arc::new(SchedulerConfig::fifo()))).await.unwrap();
    let (node, size) = (NodeId { host: "worker".into(), port: 8041 }, Resources::new(1024, 1));
    cluster.register_node(NodeRegistration::new(node.clone(), size)).await.unwrap();
    let apps = [cluster.new_app_id(), cluster.new_app_id()];
    for app in apps {
        cluster.submit(Submission::new(app, Identity::new("ana", &[]), "default", None)).await.unwrap();
        cluster.register_am(app.attempt(1), AmRegistration::default()).await.unwrap();
    }
    let scheduler_request = SchedulerRequest { asks: vec![Ask::anywhere(1, size, 1)], ..Default::default() };
    cluster
        .allocate(apps[0].attempt(1), AllocateRequest { scheduler_request, ..Default::default() })
        .await
        .unwrap();
    cluster.heartbeat(&node, Heartbeat::default()).await.unwrap();
    cluster.settle().await;
    String::from_utf8(log.0.lock().clone()).unwrap()
}

#[actix::test]
async fn a_filter_follows_one_application_or_node_through_the_log() {
    let log = log_with("warn,[app{id=application_0_0001}]=debug").await;
    assert!(["application changed", " ask ", "container granted"].iter().all(|it| log.contains(it)), "{log}");
    assert!(!log.contains("_0002") && !log.contains("node registered"), "{log}");

    let log = log_with("warn,[node{id=worker:8041}]=trace").await;
    assert!(["node registered", "heartbeat", "container granted"].iter().all(|it| log.contains(it)), "{log}");
    assert!(!log.contains("application changed"), "{log}");

    let log = log_with("info").await;
    assert!(log.contains("application changed") && !log.contains("{id="), "{log}");
}
