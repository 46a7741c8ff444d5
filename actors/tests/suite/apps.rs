//! Applications, from submission to their end.

use heddle_actors::cluster::*;
use heddle_policy::acl::Acl;
use heddle_policy::acl::Identity;
use heddle_policy::config::SchedulerConfig;
use heddle_policy::request::{Ask, Resize, SchedulerRequest};
use heddle_policy::{AppId, Resources};
use heddle_testing::scene::{MINUTE, Scene, ann, asking, gib, kind, one_queue};

#[actix::test]
async fn a_finished_application_keeps_its_containers_until_its_am_exits() {
    let scene = Scene::new().await;
    let mut node = scene.node("n1").await;
    let app = scene.submit(|_| {}).await;
    assert_eq!(scene.app(app).state, AppState::Accepted);
    let mut am = scene.start(app, &mut node).await;
    let task = am.run_task(&mut node).await;
    assert_eq!(scene.app(app).state, AppState::Running);

    am.finish().await.unwrap();
    assert_eq!(
        (scene.app(app).state, scene.app(app).final_status),
        (AppState::Finished, FinalStatus::Succeeded)
    );
    assert_eq!(node.beat().await, NodeOrders::NONE);
    assert_eq!(am.poll().await.granted, []);

    node.exit(am.container(), exit::SUCCESS).await;
    let orders = node.beat().await;
    assert_eq!((orders.stop, orders.clean_up), (vec![task], vec![app]));
    assert_eq!(am.finish().await, Ok(()), "a repeated finish is answered as before");
    assert_eq!(
        scene.0.app_counts(),
        AppStateCounts { submitted: 1, finished: 1, ..AppStateCounts::default() }
    );
    scene.assert_audit_passes().await;
}

#[actix::test]
async fn an_application_fails_when_its_attempts_are_used_up() {
    let scene = Scene::new().await;
    let mut node = scene.node("n1").await;
    let app = scene.submit(|app| app.max_attempts = Some(9)).await;
    let mut first = scene.start(app, &mut node).await;
    node.exit(first.container(), 1).await;
    assert_eq!((scene.app(app).state, scene.app(app).attempt().id.number), (AppState::Accepted, 2));
    assert_eq!(kind(first.allocate(asking(1)).await), ErrorKind::UnknownAttempt);

    let second = scene.start(app, &mut node).await;
    node.exit(second.container(), 13).await;
    let record = scene.app(app);
    assert_eq!((record.state, record.attempt().exit_status), (AppState::Failed, Some(13)));
    assert!(
        record.outcome.contains("failed 2 times"),
        "the cluster's cap beats its own 9: {}",
        record.outcome
    );
    scene.assert_audit_passes().await;
}

#[actix::test]
async fn an_am_that_the_cluster_took_away_costs_no_attempt() {
    let scene = Scene::new().await;
    let mut node = scene.node("n1").await;
    let app = scene.submit(|app| app.max_attempts = Some(1)).await;
    for status in [exit::PREEMPTED, exit::ABORTED, exit::DISKS_FAILED, exit::KILLED_BY_RM] {
        let am = scene.start(app, &mut node).await;
        node.exit(am.container(), status).await;
        assert_eq!(scene.app(app).state, AppState::Accepted);
    }
    assert_eq!((scene.app(app).attempts.len(), scene.app(app).preempted.am_containers), (5, 1));
}

#[actix::test]
async fn a_failure_older_than_the_validity_interval_is_forgotten() {
    let scene = Scene::new().await;
    let mut node = scene.node("n1").await;
    let app = scene.submit(|app| app.failure_validity = Some(MINUTE)).await;
    for (runs_for, state) in
        [(0, AppState::Accepted), (2 * MINUTE, AppState::Accepted), (1, AppState::Failed)]
    {
        let am = scene.start(app, &mut node).await;
        scene.0.advance(runs_for).await;
        node.exit(am.container(), 1).await;
        assert_eq!(scene.app(app).state, state);
    }
}

#[actix::test]
async fn kept_containers_and_their_completions_pass_to_the_next_am() {
    let scene = Scene::new().await;
    let mut node = scene.node("n1").await;
    let app = scene.submit(|app| app.keep_containers = true).await;
    let mut first = scene.start(app, &mut node).await;
    let (long, short) = (first.run_task(&mut node).await, first.run_task(&mut node).await);
    node.exit(first.container(), 1).await;
    node.exit(short, exit::SUCCESS).await;
    node.beat().await;

    let mut second = scene.register(app).await;
    assert_eq!(second.registered.kept.iter().map(|kept| kept.id).collect::<Vec<_>>(), [long]);
    assert_eq!(second.completed().await, [(short, exit::SUCCESS)]);
    second.allocate(SchedulerRequest { releases: vec![long], ..SchedulerRequest::default() }).await.unwrap();
    assert_eq!(node.beat().await.stop, [long]);
    scene.assert_audit_passes().await;
}

#[actix::test]
async fn the_next_am_avoids_the_host_where_one_failed() {
    let settings = LifecycleSettings { am_blacklisting: Some(0.8), ..LifecycleSettings::default() };
    let scene = Scene::with(SchedulerConfig::fifo(), settings).await;
    let (mut bad, mut good) = (scene.node("bad").await, scene.node("good").await);
    let app = scene.submit(|_| {}).await;
    let am = scene.start(app, &mut bad).await;
    bad.exit(am.container(), 1).await;
    bad.beat().await;
    assert_eq!(scene.app(app).attempt().state, AttemptState::Scheduled);
    scene.start(app, &mut good).await;
}

#[actix::test]
async fn a_silent_am_loses_its_attempt_and_a_talking_one_does_not() {
    let settings = LifecycleSettings { am_expiry: MINUTE, ..LifecycleSettings::default() };
    let scene = Scene::with(SchedulerConfig::fifo(), settings).await;
    let mut node = scene.node("n1").await;
    let app = scene.submit(|_| {}).await;
    let mut am = scene.start(app, &mut node).await;
    let container = am.container();
    for _ in 0..3 {
        scene.0.advance(MINUTE - 1).await;
        am.poll().await;
    }
    scene.0.advance(MINUTE).await;
    assert_eq!(scene.app(app).attempt().id.number, 2);
    assert!(scene.app(app).outcome.contains("timed out"));
    assert_eq!(node.beat().await.stop, [container]);
    scene.assert_audit_passes().await;
}

#[actix::test]
async fn an_unmanaged_am_has_no_container_and_no_second_attempt() {
    let scene = Scene::new().await;
    let app = scene.unmanaged().await.attempt.app;
    assert_eq!((scene.app(app).state, scene.0.containers(app).await), (AppState::Running, Ok(Vec::new())));
    scene.0.advance(10 * MINUTE).await;
    assert_eq!(scene.app(app).state, AppState::Failed);
    scene.assert_audit_passes().await;
}

#[actix::test]
async fn a_container_that_is_fetched_and_never_launched_expires() {
    let settings = LifecycleSettings { container_expiry: MINUTE, ..LifecycleSettings::default() };
    let scene = Scene::with(SchedulerConfig::fifo(), settings).await;
    let (mut node, mut am) = (scene.node("n1").await, scene.unmanaged().await);
    am.run_task(&mut node).await;
    let early = am.fetch(&mut node).await;
    scene.0.advance(MINUTE / 2).await;
    let late = am.fetch(&mut node).await;

    scene.0.advance(MINUTE / 2).await;
    assert_eq!(am.completed().await, [(early, exit::ABORTED)]);
    scene.0.advance(MINUTE / 2).await;
    assert_eq!(am.completed().await, [(late, exit::ABORTED)]);
    assert_eq!(scene.0.node(&node.id).unwrap().containers, 1);
    scene.assert_audit_passes().await;
}

#[actix::test]
async fn a_repeated_allocate_gets_the_same_grants_and_its_asks_are_ignored() {
    let scene = Scene::new().await;
    let (mut node, mut am) = (scene.node("n1").await, scene.unmanaged().await);
    am.allocate(asking(2)).await.unwrap();
    node.beat().await;
    let lost = am.poll().await;
    am.response_id -= 1;
    assert_eq!((am.allocate(asking(5)).await.unwrap(), lost.granted.len()), (lost.clone(), 2));
    node.beat().await;
    assert_eq!(am.poll().await.granted, []);
    am.response_id = 0;
    assert_eq!(kind(am.allocate(asking(1)).await), ErrorKind::OutOfSequence);
}

#[actix::test]
async fn a_repeat_that_overlaps_the_first_call_is_applied_once() {
    let scene = Scene::new().await;
    let attempt = scene.unmanaged().await.attempt;
    let call = |count| {
        scene.0.allocate(attempt, AllocateRequest { scheduler_request: asking(count), ..Default::default() })
    };
    let (first, second) = tokio::join!(call(2), call(7));
    assert_eq!(first.unwrap(), second.unwrap());
    assert_eq!(scene.0.fresh_view().await.unwrap().root().usage.sum().pending.containers, 2);
}

#[actix::test]
async fn a_refused_allocate_changes_nothing_and_may_be_sent_again() {
    let scene = Scene::new().await;
    let (mut node, mut am, mut other) =
        (scene.node("n1").await, scene.unmanaged().await, scene.unmanaged().await);
    let (own, foreign) = (am.run_task(&mut node).await, other.run_task(&mut node).await);
    let asks = vec![Ask::anywhere(1, gib(99), 1)];
    let oversized = SchedulerRequest {
        asks,
        releases: vec![own],
        blacklist_additions: vec!["n1".into()],
        ..SchedulerRequest::default()
    };
    assert_eq!(kind(am.allocate(oversized).await), ErrorKind::InvalidAsk);
    let theft = SchedulerRequest { releases: vec![foreign], ..SchedulerRequest::default() };
    assert_eq!(kind(am.allocate(theft).await), ErrorKind::InvalidRelease);

    assert_eq!((am.completed().await, scene.0.blacklist(am.attempt.app).await), (vec![], Ok(vec![])));
    assert_eq!(node.beat().await.stop, []);
}

#[actix::test]
async fn an_am_registers_once_and_before_it_allocates() {
    let scene = Scene::new().await;
    let attempt = scene.submit(|app| app.unmanaged = true).await.attempt(1);
    assert_eq!(kind(scene.0.allocate(attempt, AllocateRequest::default()).await), ErrorKind::NotRegistered);
    scene.register(attempt.app).await;
    assert_eq!(
        kind(scene.0.register_am(attempt, AmRegistration::default()).await),
        ErrorKind::AlreadyRegistered
    );
    let unplaced = scene.submit(|_| {}).await.attempt(1);
    assert_eq!(kind(scene.0.register_am(unplaced, AmRegistration::default()).await), ErrorKind::WrongState);
}

#[actix::test]
async fn a_grant_that_crosses_a_kill_is_not_left_on_its_node() {
    let scene = Scene::new().await;
    let (node, mut am) = (scene.node("n1").await, scene.unmanaged().await);
    am.allocate(asking(4)).await.unwrap();
    let owner = ann();
    let (beat, killed) = tokio::join!(
        scene.0.heartbeat(&node.id, Heartbeat::default()),
        scene.0.kill(am.attempt.app, &owner, None)
    );
    assert_eq!((beat.unwrap().response_id, killed.unwrap().state), (1, AppState::Killed));
    scene.assert_audit_passes().await;
    assert_eq!(scene.0.view().root().counters.allocated.iter().sum::<u64>(), 4, "the offer came first");
    assert_eq!(scene.0.node(&node.id).unwrap().used, Resources::NONE);
}

#[actix::test]
async fn a_container_grows_at_a_heartbeat_and_shrinks_at_once() {
    let scene = Scene::with(one_queue(), LifecycleSettings::default()).await;
    let (mut node, mut am) = (scene.node("n1").await, scene.unmanaged().await);
    let container = am.run_task(&mut node).await;
    for (version, mb, grew) in [(0, 3072, true), (1, 2048, false)] {
        let resizes = vec![Resize { container, version, size: Resources::new(mb, 1) }];
        let mut told = am
            .allocate(SchedulerRequest { resizes, ..SchedulerRequest::default() })
            .await
            .unwrap()
            .resized
            .clone();
        let mut orders = node.beat().await.resize;
        told.extend(am.poll().await.resized.clone());
        orders.extend(node.beat().await.resize);
        assert_eq!(told.iter().map(|it| (it.container.size.mb(), it.grew)).collect::<Vec<_>>(), [(mb, grew)]);
        assert_eq!((orders, scene.0.node(&node.id).unwrap().used.mb()), (told, mb));
        scene.assert_audit_passes().await;
    }
}

#[actix::test]
async fn an_application_is_killed_at_the_end_of_its_lifetime_which_can_be_moved() {
    let scene = Scene::with(one_queue(), LifecycleSettings::default()).await;
    let app = scene.submit(|app| app.lifetime = Some(60)).await;
    scene.0.set_expiry(app, &ann(), 2 * MINUTE).await.unwrap();
    scene.0.advance(MINUTE).await;
    assert_eq!(scene.app(app).state, AppState::Accepted);
    assert_eq!(kind(scene.0.set_expiry(app, &ann(), 1).await), ErrorKind::Invalid);
    scene.0.advance(MINUTE).await;
    assert_eq!(scene.app(app).state, AppState::Killed);
    assert!(scene.app(app).outcome.contains("lifetime"));
}

#[actix::test]
async fn an_abandoned_application_does_not_start_ten_minutes_later() {
    let config = SchedulerConfig { max_wait: Some(5 * MINUTE), ..SchedulerConfig::fifo() };
    let scene = Scene::with(config, LifecycleSettings::default().without_expiry()).await;
    let mut node = scene.node("n1").await;
    let hog = scene.submit(|app| app.am_asks[0].size = Resources::new(8192, 1)).await;
    scene.start(hog, &mut node).await;
    let abandoned = scene.submit(|_| {}).await;
    assert!(scene.app(abandoned).diagnostics(&scene.0.view()).contains("CLUSTER_FULL"));

    scene.0.advance(10 * MINUTE).await;
    assert_eq!(scene.app(hog).state, AppState::Running, "the limit is on waiting alone");
    scene.0.kill(hog, &ann(), None).await.unwrap();
    node.beat().await;
    let record = scene.app(abandoned);
    assert_eq!((record.state, scene.0.node(&node.id).unwrap().containers), (AppState::Killed, 0));
    assert!(
        record.outcome.contains("heddle.scheduler.max-wait-seconds")
            && record.outcome.contains("CLUSTER_FULL")
    );
}

#[actix::test]
async fn a_new_limit_on_waiting_applies_to_those_who_already_wait() {
    let scene = Scene::new().await;
    let app = scene.submit(|_| {}).await;
    let config = SchedulerConfig { max_wait: Some(MINUTE), ..SchedulerConfig::fifo() };
    scene.0.refresh_queues(config.into()).await.unwrap().unwrap();
    scene.0.settle().await;
    scene.0.advance(MINUTE).await;
    assert_eq!(scene.app(app).state, AppState::Killed);
}

#[actix::test]
async fn a_refused_submission_leaves_no_trace_and_a_repeated_one_does_nothing() {
    let scene = Scene::with(one_queue(), LifecycleSettings::default()).await;
    let id = scene.0.new_app_id();
    let submit = |who, queue| scene.0.submit(Submission::new(id, who, queue, None));
    assert_eq!(kind(submit(ann(), "nowhere").await), ErrorKind::NoQueue);
    assert!(scene.0.apps().is_empty());
    for _ in 0..2 {
        submit(ann(), "default").await.unwrap();
    }
    assert_eq!(kind(submit(Identity::new("bob", &[]), "default").await), ErrorKind::WrongState);
    assert_eq!(scene.0.app_counts().submitted, 1);
    assert!(scene.0.view().app(id).is_some(), "a client sees its own write");
}

#[actix::test]
async fn only_those_it_names_may_kill_an_application() {
    let mut config = one_queue();
    (config.acls_enabled, config.admin_acl) = (true, Acl::parse("root"));
    if let heddle_policy::config::SchedulerKind::Capacity(capacity) = &mut config.kind {
        capacity.root.admin_acl = Acl::nobody();
    }
    let scene = Scene::with(config, LifecycleSettings::default()).await;
    let app = scene.submit(|app| app.modify_acl = Acl::parse(" ops")).await;
    assert_eq!(kind(scene.0.kill(app, &Identity::new("bob", &["dev"]), None).await), ErrorKind::Denied);
    let killed = scene.0.kill(app, &Identity::new("cy", &["ops"]), Some("runaway")).await.unwrap();
    assert!(killed.outcome.ends_with("killed by user cy with diagnostic message: runaway"));
    assert_eq!(kind(scene.0.move_app(app, &ann(), "default").await), ErrorKind::WrongState);
}

#[actix::test]
async fn the_oldest_ended_applications_are_forgotten() {
    let settings = LifecycleSettings { max_completed_apps: 2, ..LifecycleSettings::default() };
    let scene = Scene::with(SchedulerConfig::fifo(), settings).await;
    scene.submit(|_| {}).await;
    for _ in 0..4 {
        scene.0.kill(scene.submit(|_| {}).await, &ann(), None).await.unwrap();
    }
    assert_eq!(scene.0.apps().iter().map(|app| app.id.number).collect::<Vec<_>>(), [1, 4, 5]);
    assert_eq!(
        kind(scene.0.containers(AppId { cluster_timestamp: 0, number: 2 }).await),
        ErrorKind::UnknownApp
    );
    assert_eq!(scene.0.app_counts().killed, 4);
}

#[actix::test]
async fn resource_seconds_count_each_container_for_as_long_as_it_was_held() {
    let scene = Scene::new().await;
    let (mut node, mut am) = (scene.node("n1").await, scene.unmanaged().await);
    let short = am.run_task(&mut node).await;
    am.run_task(&mut node).await;
    scene.0.advance(10_000).await;
    node.exit(short, exit::SUCCESS).await;
    scene.0.advance(5000).await;
    am.finish().await.unwrap();
    scene.0.advance(MINUTE).await;
    assert_eq!(scene.app(am.attempt.app).resource_seconds(scene.0.now()), gib(25));
}

#[actix::test]
async fn a_queue_that_was_made_on_demand_takes_its_figures_with_it() {
    let scene = Scene::with(SchedulerConfig::fair([]), LifecycleSettings::default()).await;
    let app = scene.submit(|app| app.queue = "adhoc".into()).await;
    scene.0.kill(app, &ann(), None).await.unwrap();
    assert_eq!(scene.0.app_counts_by_queue()["root.adhoc"].killed, 1);
    for _ in 0..2 {
        scene.0.advance(MINUTE).await;
        scene.0.fresh_view().await.unwrap();
    }
    assert_eq!((scene.0.app_counts_by_queue().get("root.adhoc"), scene.0.app_counts().killed), (None, 1));
}
