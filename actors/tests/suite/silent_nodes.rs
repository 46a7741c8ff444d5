//! A node that has stopped heartbeating gets no work, long before it is lost.

use heddle_actors::cluster::*;
use heddle_policy::NodeId;
use heddle_policy::config::SchedulerConfig;
use heddle_testing::scene::{Master, Node, Scene, asking, gib};

async fn placing_on_ask() -> Scene {
    Scene::with(
        SchedulerConfig { place_on_ask: true, ..SchedulerConfig::fifo() },
        LifecycleSettings::default(),
    )
    .await
}

async fn granted_on(master: &mut Master, count: u32) -> Vec<String> {
    let replies = [master.allocate(asking(count)).await.unwrap(), master.poll().await];
    let mut hosts: Vec<_> =
        replies.iter().flat_map(|it| &it.granted).map(|it| it.node.id.host.to_string()).collect();
    hosts.dedup();
    hosts
}

async fn beat_for(seconds: u32, scene: &Scene, node: &mut Node) {
    for _ in 0..seconds {
        scene.0.advance(1000).await;
        node.beat().await;
    }
}

#[actix::test]
async fn after_three_missed_heartbeats_work_goes_elsewhere_until_it_is_back() {
    let scene = placing_on_ask().await;
    let (mut silent, mut alive) = (scene.node("silent").await, scene.node("alive").await);
    let mut master = scene.unmanaged().await;
    beat_for(3, &scene, &mut alive).await;
    assert_eq!(granted_on(&mut master, 12).await, ["alive"]);
    assert_eq!(silent.state(), NodeState::Running);

    silent.beat().await;
    assert_eq!(master.poll().await.granted.len(), 4);
    scene.assert_audit_passes().await;
}

#[actix::test]
async fn an_agent_that_hangs_up_gets_no_work_from_that_moment() {
    let scene = placing_on_ask().await;
    let (gone, _alive) = (NodeId { host: "gone".into(), port: 1 }, scene.node("alive").await);
    let agent = NodeRegistration { takes_work_on_ask: true, ..NodeRegistration::new(gone.clone(), gib(8)) };
    scene.0.register_node(agent).await.unwrap();
    scene.0.node_hung_up(&gone);
    assert_eq!(granted_on(&mut scene.unmanaged().await, 12).await, ["alive"]);
}

#[actix::test]
async fn a_gang_waits_for_a_silent_node_and_is_not_placed_there() {
    let scene = Scene::new().await;
    let (mut silent, mut alive) = (scene.node("silent").await, scene.node("alive").await);
    beat_for(3, &scene, &mut alive).await;
    let app = scene.submit(|app| (app.unmanaged, app.tags) = (true, vec!["heddle.gang".into()])).await;
    let mut master = scene.register(app).await;
    assert_eq!(granted_on(&mut master, 12).await, [""; 0]);

    silent.beat().await;
    assert_eq!(master.poll().await.granted.len(), 12);
}

#[actix::test]
async fn an_am_that_its_node_never_heard_of_moves_on_at_no_cost() {
    let scene = placing_on_ask().await;
    let _silent = scene.node("silent").await;
    let app = scene.submit(|app| app.max_attempts = Some(1)).await;
    let mut alive = scene.node("alive").await;
    beat_for(4, &scene, &mut alive).await;
    assert_eq!(alive.running, [scene.app(app).attempt().am_container.as_ref().unwrap().id]);
}
