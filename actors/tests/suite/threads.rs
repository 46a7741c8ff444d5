//! The actors on threads of their own, where messages really cross.

use std::collections::HashSet;

use futures_util::future::join_all;
use heddle_actors::cluster::*;
use heddle_policy::config::SchedulerConfig;
use heddle_policy::request::SchedulerRequest;
use heddle_policy::{ContainerId, NodeId};
use heddle_testing::scene::{ann, asking, gib, one_queue};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

const ROUNDS: usize = 150;

/// Finishes containers at random, and now and then leaves and comes back.
async fn restless_node(cluster: &Cluster, number: u64) {
    let (id, mut random) =
        (NodeId { host: format!("n{number}").into(), port: 1 }, StdRng::seed_from_u64(number));
    let mut response_id = None;
    for _ in 0..ROUNDS {
        if response_id.is_none() {
            cluster.register_node(NodeRegistration::new(id.clone(), gib(8))).await.unwrap();
        }
        let held = cluster.node_containers(&id).await.unwrap();
        assert!(held.len() <= 8, "{id} is overcommitted");
        let finished =
            held.iter().filter(|_| random.random_bool(0.3)).map(|held| Exit::success(held.id)).collect();
        let report = NodeReport { finished, ..NodeReport::default() };
        let beat = Heartbeat { response_id: response_id.unwrap_or(0), report, withhold_offer: false };
        response_id = Some(cluster.heartbeat(&id, beat).await.unwrap().response_id);
        if random.random_bool(0.1) {
            cluster.unregister_node(&id).await.unwrap();
            response_id = None;
        }
    }
}

/// Asks, releases at random, and now and then is killed and submitted anew. Returns all that it was granted.
async fn restless_master(cluster: &Cluster, seed: u64) -> Vec<ContainerId> {
    let (mut random, mut granted) = (StdRng::seed_from_u64(seed), Vec::new());
    for last in (0..ROUNDS / 15).rev().map(|left| left == 0) {
        let app =
            cluster.submit(Submission::new(cluster.new_app_id(), ann(), "default", None)).await.unwrap().id;
        cluster.register_am(app.attempt(1), AmRegistration::default()).await.unwrap();
        let mut releases = Vec::new();
        for response_id in 0..15 {
            let request = AllocateRequest {
                response_id,
                scheduler_request: SchedulerRequest { releases, ..asking(5) },
                ..Default::default()
            };
            let reply = cluster.allocate(app.attempt(1), request).await.unwrap();
            granted.extend(reply.granted.iter().map(|grant| grant.id));
            releases =
                reply.granted.iter().map(|grant| grant.id).filter(|_| random.random_bool(0.3)).collect();
        }
        if !last {
            cluster.kill(app, &ann(), None).await.unwrap();
        }
    }
    granted
}

#[actix::test]
async fn the_audit_passes_after_grants_have_crossed_kills_releases_and_lost_nodes() {
    for config in [SchedulerConfig::fifo(), one_queue(), SchedulerConfig::fair([])] {
        let setup =
            ClusterSetup { threads: Threads::Own { shards: 3 }, ..ClusterSetup::simulated(config.into()) };
        let cluster = Cluster::start(setup).await.unwrap();
        let nodes = join_all((0..8).map(|number| restless_node(&cluster, number)));
        let masters = join_all((0..4).map(|seed| restless_master(&cluster, seed)));
        let granted = tokio::join!(nodes, masters).1.concat();

        assert!(!granted.is_empty());
        assert_eq!(
            granted.iter().collect::<HashSet<_>>().len(),
            granted.len(),
            "a container was handed out twice"
        );
        assert_eq!(cluster.audit_at_rest().await.unwrap(), [""; 0]);
        cluster.stop();
    }
}
