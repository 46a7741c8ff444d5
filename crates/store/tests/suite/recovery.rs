//! A restart, through the real actors on a manual clock.

use std::sync::Arc;

use heddle_actors::clock::Clock;
use heddle_actors::cluster::*;
use heddle_policy::config::{CapacityQueueSpec, SchedulerConfig};
use heddle_policy::reason::Reason;
use heddle_policy::request::SchedulerRequest;
use heddle_policy::{AppId, ContainerId, NodeId};
use heddle_testing::scene::{MINUTE, Node, Scene, ann, asking, gib, kind, one_queue};

use crate::faults::disk::{Disk, Records};

/// A cluster whose store commits as soon as anything waits for it.
pub struct Run {
    pub scene: Scene,
    pub disk: Arc<Disk>,
}

impl Run {
    pub async fn on(config: SchedulerConfig, records: Records, clock: Clock, hosts: HostLists) -> Self {
        let (disk, recovery) = Disk::open(records, clock.now());
        disk.commit_at_once();
        let setup =
            ClusterSetup { clock, hosts, recovery: Some(recovery), ..ClusterSetup::simulated(config.into()) };
        let scene = Scene::on(setup).await;
        scene.0.settle().await;
        Self { scene, disk }
    }

    pub async fn new(config: SchedulerConfig) -> Self {
        Self::on(config, Records::new(), Clock::manual(0), HostLists::default()).await
    }

    async fn restart_with(&self, config: SchedulerConfig, nodes: &mut [&mut Node]) -> Self {
        let old = &self.scene.0;
        let next = Self::on(
            config,
            self.disk.crash(|| true),
            Clock::manual(old.wall()),
            (*old.host_lists()).clone(),
        )
        .await;
        nodes.iter_mut().for_each(|node| node.cluster = next.scene.0.clone());
        next
    }

    pub async fn restart(&self, nodes: &mut [&mut Node]) -> Self {
        self.restart_with((*self.scene.0.config()).clone(), nodes).await
    }

    async fn held_by(&self, app: AppId) -> Vec<ContainerId> {
        self.scene.0.containers(app).await.unwrap().iter().map(|container| container.id).collect()
    }

    async fn reason(&self, app: AppId) -> Reason {
        self.scene.0.fresh_view().await.unwrap().app(app).unwrap().1.waits[0].blocked.reason
    }
}

#[actix::test]
async fn running_containers_come_back_and_scheduling_resumes_with_the_last_known_node() {
    let run = Run::new(one_queue()).await;
    let (mut first, mut second) = (run.scene.node("first").await, run.scene.node("second").await);
    let app = run.scene.submit(|_| {}).await;
    let mut master = run.scene.start(app, &mut first).await;
    let (am, task) = (master.container(), master.run_task(&mut second).await);

    let run = run.restart(&mut [&mut first, &mut second]).await;
    assert_eq!(run.scene.app(app).state, AppState::Running);
    assert_eq!(kind(first.report(NodeReport::default()).await), ErrorKind::UnknownNode);
    assert_eq!(
        kind(run.scene.0.allocate(master.attempt, Default::default()).await),
        ErrorKind::NotRegistered
    );
    first.register().await.unwrap();
    let mut master = run.scene.register(app).await;
    master.allocate(asking(1)).await.unwrap();
    first.beat().await;
    assert!(master.poll().await.granted.is_empty());
    assert_eq!(run.reason(app).await, Reason::Recovering);

    second.register().await.unwrap();
    assert_eq!(second.beat().await.stop, []);
    let fresh = master.poll().await.granted[0].id;
    assert_eq!(run.held_by(app).await, [am, task, fresh]);
    assert_eq!((task.epoch(), fresh.epoch()), (0, 1));
    assert!(run.scene.0.new_app_id().cluster_timestamp > app.cluster_timestamp);
    run.scene.assert_audit_passes().await;
}

#[actix::test]
async fn a_node_that_stays_away_holds_scheduling_up_for_ten_seconds_and_its_am_until_it_expires() {
    let run = Run::new(one_queue()).await;
    let (mut gone, mut back) = (run.scene.node("gone").await, run.scene.node("back").await);
    let app = run.scene.submit(|app| app.max_attempts = Some(1)).await;
    run.scene.start(app, &mut gone).await;

    let run = run.restart(&mut [&mut back]).await;
    back.register().await.unwrap();
    run.scene.0.advance(9999).await;
    assert!(run.scene.0.is_recovering());
    run.scene.0.advance(1).await;
    assert!(!run.scene.0.is_recovering());

    run.scene.0.advance(5 * MINUTE).await;
    back.beat().await;
    run.scene.register(app).await;
    run.scene.0.advance(5 * MINUTE).await;
    assert_eq!(
        (run.scene.0.node(&gone.id).unwrap().state, run.scene.0.awaited_nodes()),
        (NodeState::Lost, 0)
    );
    assert_eq!(run.scene.app(app).attempt().id.number, 2);
}

#[actix::test]
async fn an_am_hears_what_ended_meanwhile_and_a_grant_that_was_not_launched_is_refused() {
    let run = Run::new(one_queue()).await;
    let mut node = run.scene.node("n").await;
    let mut master = run.scene.unmanaged().await;
    let (ended, unlaunched) = (master.run_task(&mut node).await, master.fetch(&mut node).await);

    let run = run.restart(&mut [&mut node]).await;
    node.running.clear();
    node.register_with(vec![Exit { container: ended, status: 7, diagnostics: None }]).await.unwrap();
    node.running.push(unlaunched);
    assert_eq!(node.beat().await.stop, [unlaunched]);
    assert_eq!(
        run.scene.register(ended.app()).await.completed().await,
        [(ended, 7), (unlaunched, exit::ABORTED)]
    );
    run.scene.assert_audit_passes().await;
}

#[actix::test]
async fn a_container_that_is_released_before_its_node_is_back_is_stopped_when_it_is() {
    let run = Run::new(one_queue()).await;
    let mut node = run.scene.node("n").await;
    let task = run.scene.unmanaged().await.run_task(&mut node).await;

    let run = run.restart(&mut [&mut node]).await;
    let mut master = run.scene.register(task.app()).await;
    master.allocate(SchedulerRequest { releases: vec![task], ..SchedulerRequest::default() }).await.unwrap();
    node.register().await.unwrap();
    assert_eq!(node.beat().await.stop, [task]);
    assert_eq!(master.completed().await, [(task, exit::ABORTED)]);
}

#[actix::test]
async fn failures_still_count_and_what_has_ended_stays_ended() {
    let run = Run::new(SchedulerConfig::fifo()).await;
    let mut node = run.scene.node("n").await;
    let killed = run.scene.submit(|app| app.unmanaged = true).await;
    let orphan = run.scene.register(killed).await.run_task(&mut node).await;
    let app = run.scene.submit(|_| {}).await;
    let am = run.scene.start(app, &mut node).await.container();
    run.scene.0.advance(3000).await;
    node.exit(am, 1).await;
    let am = run.scene.start(app, &mut node).await.container();
    run.scene.0.kill(killed, &ann(), Some("enough")).await.unwrap();
    let seconds = run.scene.app(killed).resource_seconds(3000);

    let run = run.restart(&mut [&mut node]).await;
    node.register().await.unwrap();
    let orders = node.exit(am, 1).await;
    assert_eq!((orders.stop, orders.clean_up), (vec![orphan], vec![killed]));
    assert_eq!((run.scene.app(app).state, run.scene.app(killed).state), (AppState::Failed, AppState::Killed));
    assert!(run.scene.app(killed).outcome.ends_with("enough"));
    assert_eq!((run.scene.app(killed).resource_seconds(9000), seconds), (gib(3), gib(3)));
}

#[actix::test]
async fn a_running_application_outlasts_tighter_limits_and_one_whose_queue_is_gone_moves_or_is_told_why_not()
{
    let queues = |paths: &[&str], most| {
        let queue = |path: &&str| CapacityQueueSpec {
            max_parallel_apps: most,
            ..CapacityQueueSpec::new(path, 100.0 / paths.len() as f32)
        };
        SchedulerConfig::capacity(paths.iter().map(queue).collect::<Vec<_>>())
    };
    let run = Run::new(queues(&["root.default", "root.old"], None)).await;
    let mut node = run.scene.node("n").await;
    let stays = run.scene.submit(|_| {}).await;
    run.scene.start(stays, &mut node).await;
    let moves = run.scene.submit(|app| app.queue = "old".into()).await;
    run.scene.start(moves, &mut node).await;

    let tighter = run.restart_with(queues(&["root.default"], Some(1)), &mut [&mut node]).await;
    node.register().await.unwrap();
    assert_eq!(node.beat().await.stop, []);
    assert_eq!(&*tighter.scene.app(moves).queue, "root.default");
    tighter.scene.assert_audit_passes().await;

    let foreign = tighter.restart_with(queues(&["root.other"], None), &mut [&mut node]).await;
    let app = foreign.scene.app(stays);
    assert!(
        app.state == AppState::Killed && app.outcome.contains("Queue root.default is gone"),
        "{}",
        app.outcome
    );
}

#[actix::test]
async fn labels_and_a_graceful_decommissioning_go_on_where_they_were() {
    let run = Run::new(SchedulerConfig { labels_enabled: true, ..one_queue() }).await;
    let (cluster, mut node) = (&run.scene.0, run.scene.node("n").await);
    let task = run.scene.unmanaged().await.run_task(&mut node).await;
    cluster.declare_labels(&[("gpu".into(), false)]).await.unwrap();
    cluster.assign_labels(&[(node.id.clone(), "gpu".into())]).await.unwrap();
    let lists = HostLists { exclude: [("n".into(), None)].into(), ..HostLists::default() };
    cluster.refresh_nodes(lists, DecommissionType::Graceful(Some(MINUTE))).await.unwrap();
    cluster.advance(MINUTE / 2).await;

    let run = run.restart(&mut [&mut node]).await;
    node.register().await.unwrap();
    assert_eq!((node.state(), run.held_by(task.app()).await), (NodeState::Decommissioning, vec![task]));
    assert_eq!(&*run.scene.0.node(&node.id).unwrap().label, "gpu");
    run.scene.assert_audit_passes().await;
    run.scene.0.advance(MINUTE / 2).await;
    assert_eq!(node.state(), NodeState::Decommissioned);
}

#[actix::test]
async fn labels_and_settings_that_outgrow_a_record_are_refused_and_the_store_goes_on() {
    let run = Run::new(SchedulerConfig { labels_enabled: true, ..one_queue() }).await;
    let cluster = &run.scene.0;
    let hosts = |numbers: std::ops::Range<u32>| {
        let host = |number| (NodeId { host: format!("{number:0200}").into(), port: 0 }, "gpu".into());
        numbers.map(host).collect::<Vec<_>>()
    };
    cluster.declare_labels(&[("gpu".into(), true)]).await.unwrap();
    cluster.assign_labels(&hosts(0..4000)).await.unwrap();
    assert_eq!(kind(cluster.assign_labels(&hosts(4000..8000)).await), ErrorKind::Invalid);
    let edits = vec![("key".to_owned(), Some("x".repeat(1 << 20)))];
    assert_eq!(kind(cluster.change_queues(one_queue().into(), Vec::new(), edits).await), ErrorKind::Invalid);

    assert!(cluster.config().labels_enabled);
    assert_eq!([cluster.labels().assigned.len(), run.disk.contents().labels.assigned.len()], [4000; 2]);
}

#[actix::test]
async fn a_leader_whose_lease_has_run_out_hands_out_nothing() {
    let run = Run::new(one_queue()).await;
    let mut node = run.scene.node("n").await;
    let mut master = run.scene.unmanaged().await;
    master.allocate(asking(1)).await.unwrap();
    node.beat().await;

    run.disk.depose();
    assert_eq!(kind(master.allocate(SchedulerRequest::default()).await), ErrorKind::Standby);
    assert_eq!(kind(node.report(NodeReport::default()).await), ErrorKind::Standby);
}

#[actix::test]
async fn a_gang_that_has_run_is_not_gathered_again_and_one_that_waited_is() {
    let queue = CapacityQueueSpec { max_am_percent: 1.0, ..CapacityQueueSpec::new("root.default", 100.0) };
    let run = Run::new(SchedulerConfig::capacity([queue])).await;
    let mut node = run.scene.node("first").await;
    let tagged = |app: &mut Submission| (app.unmanaged, app.tags) = (true, vec!["heddle.gang=5".into()]);
    let (ran, waited) = (run.scene.submit(tagged).await, run.scene.submit(tagged).await);
    let mut master = run.scene.register(ran).await;
    let early = master.allocate(asking(5)).await.unwrap().granted.clone();
    node.running.extend(early.iter().chain(&master.poll().await.granted).map(|task| task.id));
    run.scene.register(waited).await.allocate(asking(5)).await.unwrap();
    node.running.pop();

    let run = run.restart(&mut [&mut node]).await;
    let mut master = run.scene.register(ran).await;
    master.allocate(asking(1)).await.unwrap();
    run.scene.register(waited).await.allocate(asking(5)).await.unwrap();
    node.register().await.unwrap();
    node.beat().await;
    assert_eq!([run.held_by(ran).await.len(), run.held_by(waited).await.len()], [5, 0]);
    assert_eq!(run.reason(waited).await, Reason::UserLimit);
}
