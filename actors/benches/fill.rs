//! Fills an empty cluster through the real actors, and reports containers a second.
//!
//! `cargo bench -p heddle-actors --bench fill [-- capacity|fair]`. Nodes and AMs call the cluster's handle
//! as the network edges do, and a container counts once its AM has received it.

mod common;

use std::sync::Arc;
use std::time::{Duration, Instant};

use actix::System;
use common::{CONTAINER, Master, NODES, chosen, configuration, node, spread};
use futures_util::future::try_join_all;
use heddle_actors::clock::Clock;
use heddle_actors::cluster::{CallResult, Cluster, ClusterSetup, Heartbeat, Threads};
use heddle_policy::NodeId;
use heddle_policy::config::SchedulerConfig;
use heddle_policy::request::{Ask, SchedulerRequest};

const CONTAINERS: usize = 160_000;
const RUNS: usize = 9;
/// How often the AMs collect their containers.
const POLL: Duration = Duration::from_millis(50);

#[derive(Clone, Copy)]
struct Shape {
    leaves: usize,
    apps: usize,
}

const SHAPES: [Shape; 2] = [Shape { leaves: 100, apps: 500 }, Shape { leaves: 1000, apps: 5000 }];

async fn start_master(cluster: &Cluster, number: usize, shape: Shape) -> CallResult<Master> {
    let mut master = Master::start(cluster, number, number % shape.leaves).await?;
    let asks = vec![Ask::anywhere(1, CONTAINER, (CONTAINERS / shape.apps) as u32)];
    master.allocate(cluster, SchedulerRequest { asks, ..SchedulerRequest::default() }).await?;
    Ok(master)
}

/// Returns containers a second, from the first heartbeat until the AMs hold them all.
async fn fill(cluster: Cluster, shape: Shape) -> CallResult<f64> {
    let nodes: Vec<NodeId> = (0..NODES).map(|number| node(number).id).collect();
    try_join_all((0..NODES).map(|number| cluster.register_node(node(number)))).await?;
    let mut masters =
        try_join_all((0..shape.apps).map(|number| start_master(&cluster, number, shape))).await?;
    // Fair sees the asks at its next update.
    tokio::time::sleep(Duration::from_millis(1100)).await;

    let started = Instant::now();
    for id in &nodes {
        cluster.heartbeat(id, Heartbeat::default()).await?;
    }
    let mut received = 0;
    while received < CONTAINERS {
        assert!(started.elapsed().as_secs() < 60, "only {received} containers were placed");
        let polled = Instant::now();
        while cluster.backlogs().allocator.count() > 0 && polled.elapsed() < POLL * shape.apps as u32 / 500 {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        let calls = masters.iter_mut().map(|master| master.allocate(&cluster, SchedulerRequest::default()));
        received += try_join_all(calls).await?.iter().map(|reply| reply.granted.len()).sum::<usize>();
    }
    let rate = received as f64 / started.elapsed().as_secs_f64();
    assert_eq!((received, cluster.audit().await?), (CONTAINERS, Vec::new()));
    Ok(rate)
}

fn run(config: SchedulerConfig, shape: Shape) -> f64 {
    let outcome = System::new().block_on(async {
        let (clock, threads) = (Clock::running(), Threads::Own { shards: 1 });
        let cluster =
            Cluster::start(ClusterSetup { clock, threads, ..ClusterSetup::simulated(Arc::new(config)) })
                .await?;
        let (done, outcome) = tokio::sync::oneshot::channel();
        let driver = cluster.clone();
        cluster.shards()[0].spawn(async move { drop(done.send(fill(driver, shape).await)) });
        let rate = outcome.await.expect("the driver ran to its end");
        cluster.stop();
        rate
    });
    outcome.expect("every call is accepted")
}

fn main() {
    println!("scheduler  queues   apps  containers/s (median of {RUNS})  slowest  fastest  kept");
    for scheduler in chosen(&["capacity", "fair"]) {
        // The shapes take turns, so that a machine whose speed drifts treats them alike.
        let rounds =
            [(); RUNS].map(|()| SHAPES.map(|shape| run(configuration(scheduler, shape.leaves), shape)));
        for (nth, Shape { leaves, apps }) in SHAPES.into_iter().enumerate() {
            let [median, slowest, fastest] = spread(rounds.iter().map(|rates| rates[nth]));
            let [kept, ..] = spread(rounds.iter().map(|rates| 100.0 * rates[nth] / rates[0]));
            println!(
                "{scheduler:<9} {leaves:>7} {apps:>6} {median:>27.0} {slowest:>8.0} {fastest:>8.0} {kept:>4.0}%"
            );
        }
    }
}
