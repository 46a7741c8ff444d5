//! When a write waits for a snapshot.

use std::sync::Arc;

use heddle_actors::cluster::{Cluster, ClusterSetup, Submission};
use heddle_policy::config::SchedulerConfig;
use heddle_testing::scene::ann;

#[test]
fn a_write_to_an_app_waits_for_a_snapshot_only_while_snapshots_are_small() {
    actix::System::new().block_on(async {
        let cluster =
            Cluster::start(ClusterSetup::simulated(Arc::new(SchedulerConfig::fifo()))).await.unwrap();
        let submit = || cluster.submit(Submission::new(cluster.new_app_id(), ann(), "default", None));
        let first = submit().await.unwrap().id;
        assert!(cluster.view().app(first).is_some());

        for _ in 0..1000 {
            submit().await.unwrap();
        }
        let before = cluster.view();
        let last = submit().await.unwrap().id;
        assert!(cluster.kill(first, &ann(), None).await.unwrap().state.is_final());
        assert!(Arc::ptr_eq(&before, &cluster.view()));
        assert!(cluster.fresh_view().await.unwrap().app(last).is_some());
    });
}
