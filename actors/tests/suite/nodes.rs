//! Nodes, from registration until they leave.

use heddle_actors::cluster::*;
use heddle_policy::config::SchedulerConfig;
use heddle_policy::{Millis, NodeId, Resources};
use heddle_testing::scene::{MINUTE, Scene, ann, asking, gib, kind, one_queue};

fn excluding(host: &str, timeout: Option<Millis>) -> HostLists {
    HostLists { exclude: [(host.into(), timeout)].into(), ..HostLists::default() }
}

#[actix::test]
async fn a_silent_node_is_lost_with_its_containers_and_may_come_back() {
    let settings = LifecycleSettings { node_expiry: MINUTE, ..LifecycleSettings::default() };
    let scene = Scene::with(SchedulerConfig::fifo(), settings).await;
    let (mut silent, mut talking, mut am) =
        (scene.node("n1").await, scene.node("n2").await, scene.unmanaged().await);
    let task = am.run_task(&mut silent).await;
    scene.0.advance(MINUTE - 1).await;
    talking.beat().await;
    assert_eq!(silent.state(), NodeState::Running);
    scene.0.advance(1).await;
    assert_eq!((silent.state(), talking.state()), (NodeState::Lost, NodeState::Running));

    let reply = am.poll().await;
    assert_eq!((reply.completed[0].container, reply.completed[0].status), (task, exit::ABORTED));
    assert_eq!((&reply.updated_nodes[0].id, reply.nodes), (&silent.id, 1));
    assert_eq!(kind(silent.report(NodeReport::default()).await), ErrorKind::UnknownNode);
    silent.register().await.unwrap();
    assert_eq!(silent.beat().await.stop, [task]);
    assert_eq!(am.poll().await.updated_nodes[0].state, NodeState::Running);
    scene.assert_audit_passes().await;
}

#[actix::test]
async fn a_grant_that_is_lost_before_its_am_fetched_it_is_asked_for_again() {
    let scene = Scene::new().await;
    let (mut first, mut second, mut am) =
        (scene.node("n1").await, scene.node("n2").await, scene.unmanaged().await);
    am.allocate(asking(2)).await.unwrap();
    first.beat().await;
    scene.0.unregister_node(&first.id).await.unwrap();
    scene.0.settle().await;
    second.beat().await;

    let reply = am.poll().await;
    assert_eq!(reply.granted.iter().map(|grant| &grant.node.id).collect::<Vec<_>>(), [&second.id; 2]);
    assert_eq!((reply.completed.len(), first.state()), (0, NodeState::Shutdown));
    scene.assert_audit_passes().await;
}

#[actix::test]
async fn a_repeated_heartbeat_gets_the_same_orders_and_its_report_is_ignored() {
    let scene = Scene::new().await;
    let mut node = scene.node("n1").await;
    scene.submit(|_| {}).await;
    node.beat().await;
    let lost = node.beat().await;
    node.response_id -= 1;
    assert_eq!(node.report(NodeReport { unhealthy: true, ..NodeReport::default() }).await.unwrap(), lost);
    assert_eq!((lost.launch.len(), node.state()), (1, NodeState::Running));
    node.response_id = 9;
    assert_eq!(kind(node.report(NodeReport::default()).await), ErrorKind::OutOfSequence);
}

#[actix::test]
async fn a_reconnecting_node_keeps_what_it_lists() {
    let scene = Scene::new().await;
    let (mut node, mut am) = (scene.node("n1").await, scene.unmanaged().await);
    let (kept, gone) = (am.run_task(&mut node).await, am.run_task(&mut node).await);
    node.running = vec![kept];
    node.register().await.unwrap();
    assert_eq!((am.completed().await, node.beat().await.stop), (vec![(gone, exit::ABORTED)], vec![]));
    scene.assert_audit_passes().await;
}

#[actix::test]
async fn a_node_keeps_its_containers_through_a_new_web_port_and_changes_rack_only_without_any() {
    let scene = Scene::new().await;
    let (mut node, mut am) = (scene.node("n1").await, scene.unmanaged().await);
    let (id, earlier) = (node.id.clone(), am.run_task(&mut node).await);
    let come_back = async |running: Vec<_>| {
        let mut moved = NodeRegistration {
            http_port: 9000,
            rack: "/new".into(),
            ..NodeRegistration::new(id.clone(), gib(8))
        };
        moved.report.running = running;
        scene.0.register_node(moved).await.unwrap();
        scene.0.settle().await;
        let record = scene.0.node(&id).unwrap();
        (record.http_port, &*record.rack == "/new")
    };

    assert_eq!(come_back(vec![earlier]).await, (9000, false));
    node.response_id = 0;
    assert_eq!((am.completed().await, node.beat().await.stop), (vec![], vec![]));
    let later = am.run_task(&mut node).await;
    assert_eq!(scene.0.container(later).await.unwrap().node.http_port, 9000);
    scene.assert_audit_passes().await;

    node.exit(earlier, 0).await;
    node.exit(later, 0).await;
    assert_eq!(come_back(Vec::new()).await, (9000, true));
    scene.assert_audit_passes().await;
}

#[actix::test]
async fn an_am_that_a_restart_of_its_node_swallowed_is_placed_again() {
    let scene = Scene::new().await;
    let mut node = scene.node("n1").await;
    let app = scene.submit(|app| app.max_attempts = Some(1)).await;
    node.beat().await;
    node.beat().await;
    node.running.clear();
    node.register().await.unwrap();
    assert_eq!(scene.start(app, &mut node).await.attempt.number, 2);
}

#[actix::test]
async fn a_repeated_registration_spares_an_am_that_is_being_started() {
    let scene = Scene::new().await;
    let plain = NodeRegistration::new("n1:1".parse().unwrap(), gib(8));
    let node = NodeRegistration { launch_by: LaunchBy::Call, takes_work_on_ask: true, ..plain };
    scene.0.register_node(node.clone()).await.unwrap();
    let app = scene.submit(|_| {}).await;
    scene.0.settle().await;
    assert!(scene.app(app).attempt().am_container.is_some());

    scene.0.register_node(node).await.unwrap();
    scene.0.settle().await;
    assert_eq!(scene.app(app).attempts.len(), 1);
}

#[actix::test]
async fn an_unhealthy_node_leaves_the_cluster_until_it_recovers() {
    let scene = Scene::new().await;
    let (mut node, mut am) = (scene.node("n1").await, scene.unmanaged().await);
    let task = am.run_task(&mut node).await;
    let sick = NodeReport { unhealthy: true, health_report: Some("disks".into()), ..NodeReport::default() };
    node.report(sick.clone()).await.unwrap();
    assert_eq!(node.report(sick).await.unwrap().stop, [task]);
    let record = scene.0.node(&node.id).unwrap();
    assert_eq!((record.state, record.health_report.as_deref()), (NodeState::Unhealthy, Some("disks")));
    assert_eq!(scene.0.fresh_view().await.unwrap().total, Resources::NONE);

    node.beat().await;
    am.run_task(&mut node).await;
    scene.assert_audit_passes().await;
}

#[actix::test]
async fn the_host_lists_bar_nodes_by_name_or_address() {
    let scene = Scene::new().await;
    let mut node = scene.node("n1").await;
    scene.0.refresh_nodes(excluding("n1", None), DecommissionType::Now).await.unwrap();
    assert_eq!((node.state(), scene.0.view().nodes), (NodeState::Decommissioned, 0));
    assert_eq!(kind(node.report(NodeReport::default()).await), ErrorKind::NodeBarred);
    assert_eq!(kind(node.register().await), ErrorKind::NodeBarred);

    let only = HostLists { include: ["127.0.0.2".into()].into(), ..HostLists::default() };
    scene.0.refresh_nodes(only, DecommissionType::Now).await.unwrap();
    let newcomer = NodeRegistration::new("n2:1".parse().unwrap(), gib(8));
    assert_eq!(kind(scene.0.register_node(newcomer.clone()).await), ErrorKind::NodeBarred);
    scene.0.register_node(NodeRegistration { address: Some("127.0.0.2".into()), ..newcomer }).await.unwrap();
}

#[actix::test]
async fn a_draining_node_waits_for_its_containers_and_then_for_their_applications() {
    let scene = Scene::new().await;
    let (mut node, mut am) = (scene.node("n1").await, scene.unmanaged().await);
    let task = am.run_task(&mut node).await;
    scene.0.refresh_nodes(excluding("n1", None), DecommissionType::Graceful(None)).await.unwrap();
    assert_eq!(am.allocate(asking(1)).await.unwrap().updated_nodes[0].state, NodeState::Decommissioning);
    node.exit(task, exit::SUCCESS).await;
    node.beat().await;
    assert_eq!((am.poll().await.granted.len(), node.state()), (0, NodeState::Decommissioning));

    am.finish().await.unwrap();
    assert_eq!(kind(node.report(NodeReport::default()).await), ErrorKind::NodeBarred);
    scene.assert_audit_passes().await;
}

#[actix::test]
async fn draining_ends_at_the_hosts_own_timeout_unless_it_is_called_off() {
    let scene = Scene::new().await;
    let (mut node, mut am) = (scene.node("n1").await, scene.unmanaged().await);
    am.run_task(&mut node).await;
    let drain =
        || scene.0.refresh_nodes(excluding("n1", Some(MINUTE)), DecommissionType::Graceful(Some(5 * MINUTE)));
    drain().await.unwrap();
    scene.0.refresh_nodes(HostLists::default(), DecommissionType::Now).await.unwrap();
    scene.0.advance(2 * MINUTE).await;
    am.run_task(&mut node).await;

    drain().await.unwrap();
    scene.0.advance(MINUTE).await;
    assert_eq!((node.state(), am.completed().await.len()), (NodeState::Decommissioned, 2));
    scene.assert_audit_passes().await;
}

#[actix::test]
async fn a_node_that_shrinks_keeps_its_containers_and_takes_no_more() {
    let scene = Scene::new().await;
    let (mut node, mut am) = (scene.node("n1").await, scene.unmanaged().await);
    am.run_task(&mut node).await;
    am.run_task(&mut node).await;
    assert_eq!(kind(scene.0.resize_node(&node.id, gib(-1)).await), ErrorKind::Invalid);
    scene.0.resize_node(&node.id, gib(1)).await.unwrap();
    am.allocate(asking(1)).await.unwrap();
    let orders = node.beat().await;
    assert_eq!((orders.total, orders.stop, scene.0.view().total), (Some(gib(1)), vec![], gib(1)));
    assert_eq!(am.poll().await.granted, []);
    scene.assert_audit_passes().await;
}

#[actix::test]
async fn a_signal_reaches_the_node_of_its_container() {
    let scene = Scene::new().await;
    let (mut node, mut am) = (scene.node("n1").await, scene.unmanaged().await);
    let task = am.run_task(&mut node).await;
    scene.0.signal(task, &ann(), Signal::ThreadDump).await.unwrap();
    assert_eq!(node.beat().await.signal, [(task, Signal::ThreadDump)]);
}

#[actix::test]
async fn a_hosts_label_waits_for_its_nodes_and_goes_when_the_label_does() {
    let scene =
        Scene::with(SchedulerConfig { labels_enabled: true, ..one_queue() }, LifecycleSettings::default())
            .await;
    let host = [(NodeId { host: "n1".into(), port: 0 }, "gpu".into())];
    assert_eq!(kind(scene.0.assign_labels(&host).await), ErrorKind::InvalidLabel);
    scene.0.declare_labels(&[("gpu".into(), true)]).await.unwrap();
    scene.0.assign_labels(&host).await.unwrap();
    scene.node("n1").await;
    let view = scene.0.fresh_view().await.unwrap();
    assert_eq!(view.partitions[view.partition("gpu").unwrap().index()].total, gib(8));

    scene.0.remove_labels(&["gpu".into()]).await.unwrap();
    assert_eq!(scene.0.view().partitions[0].total, gib(8));
    scene.assert_audit_passes().await;
}

#[actix::test]
async fn a_node_that_labels_itself_is_told_when_the_label_is_unknown() {
    let settings = LifecycleSettings { nodes_label_themselves: true, ..LifecycleSettings::default() };
    let scene = Scene::with(SchedulerConfig { labels_enabled: true, ..one_queue() }, settings).await;
    let mut node = scene.node("n1").await;
    let claim = NodeReport { label: Some("gpu".into()), ..NodeReport::default() };
    assert!(node.report(claim.clone()).await.unwrap().label_refusal.is_some());
    scene.0.declare_labels(&[("gpu".into(), true)]).await.unwrap();
    assert_eq!(node.report(claim).await.unwrap().label_refusal, None);
    assert_eq!(&*scene.0.node(&node.id).unwrap().label, "gpu");
}

#[actix::test]
async fn a_node_that_has_left_is_forgotten_once_it_is_in_neither_list() {
    let scene = Scene::new().await;
    let (dropped, excluded) = (scene.node("n1").await, scene.node("n2").await);
    let lists = HostLists { include: ["n3".into()].into(), ..excluding("n2", None) };
    scene.0.refresh_nodes(lists, DecommissionType::Now).await.unwrap();
    scene.0.advance(MINUTE / 2).await;
    assert_eq!(dropped.state(), NodeState::Decommissioned);

    scene.0.advance(2 * MINUTE).await;

    assert_eq!(scene.0.nodes().iter().map(|node| &node.id).collect::<Vec<_>>(), [&excluded.id]);
}
