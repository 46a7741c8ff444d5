//! A busy server blames nobody for silence, and an old one remembers only so much.

use heddle_actors::cluster::*;
use heddle_policy::config::SchedulerConfig;
use heddle_testing::scene::{MINUTE, Scene};

#[actix::test]
async fn time_in_which_the_server_was_frozen_expires_no_node_and_no_am() {
    let scene = Scene::new().await;
    let (node, master) = (scene.node("n").await, scene.unmanaged().await);
    let states = || (node.state(), scene.app(master.attempt.app).state);
    scene.0.advance(9 * MINUTE).await;

    scene.0.clock().advance(60 * MINUTE);
    scene.0.advance(MINUTE - 1).await;
    assert_eq!((states(), scene.0.paused()), ((NodeState::Running, AppState::Running), 60 * MINUTE));

    scene.0.advance(1).await;
    assert_eq!(states(), (NodeState::Lost, AppState::Failed));
}

#[actix::test]
async fn the_nodes_that_left_first_are_forgotten_and_may_come_back() {
    let settings = LifecycleSettings { max_inactive_nodes: 1, ..LifecycleSettings::default() };
    let scene = Scene::with(SchedulerConfig::fifo(), settings).await;
    let (mut first, second) = (scene.node("z").await, scene.node("a").await);
    for node in [&first, &second] {
        scene.0.unregister_node(&node.id).await.unwrap();
        scene.0.advance(MINUTE).await;
    }
    assert_eq!(scene.0.nodes().iter().map(|node| &node.id).collect::<Vec<_>>(), [&second.id]);
    first.register().await.unwrap();
    assert_eq!(first.state(), NodeState::Running);
    scene.assert_audit_passes().await;
}

#[actix::test]
async fn live_applications_share_one_budget_of_ended_containers() {
    let settings = LifecycleSettings { max_live_history: 2, ..LifecycleSettings::default() };
    let scene = Scene::with(SchedulerConfig::fifo(), settings).await;
    let (mut node, mut master) = (scene.node("n").await, scene.unmanaged().await);
    for _ in 0..5 {
        let task = master.run_task(&mut node).await;
        node.exit(task, 0).await;
    }
    scene.0.advance(1000).await;
    let history = scene.0.history(master.attempt.app, None).await.unwrap();
    assert_eq!((history.runs.len(), history.forgotten), (2, 3));
}
