//! What goes wrong for operators, and what Heddle does about it.

use heddle_actors::cluster::AppState;
use heddle_policy::Resources;
use heddle_policy::config::QueueState;
use heddle_policy::reason::{Figure, Reason};
use heddle_testing::Conf;
use serde_json::json;

use crate::run::Run;

fn mb(figure: Figure) -> i64 {
    let Figure::Amount(amount) = figure else { panic!("{figure:?} is not an amount") };
    amount.mb()
}

fn two_apps_and_room_for_one_am() -> Run {
    let mut run = Run::new(&Conf::one_queue("maximum-am-resource-percent=0.1"));
    run.nodes(1, 10_240, 8)
        .submit("first", "ann", "default", 1024)
        .submit("second", "bob", "default", 1024)
        .beat(3);
    run
}

#[test]
fn the_am_limit_names_its_figures_and_its_key_in_yarns_words() {
    let run = two_apps_and_room_for_one_am();
    let (app, wait) = (run.app("second"), run.wait("second"));
    assert_eq!((app.state, app.reason), (AppState::Accepted, Some("QUEUE_AM_LIMIT")));
    assert_eq!((mb(wait.blocked.limit), mb(wait.blocked.used), wait.request.mb()), (1024, 1024, 1024));
    assert_eq!(
        wait.setting.as_deref(),
        Some("yarn.scheduler.capacity.root.default.maximum-am-resource-percent")
    );
    assert!(wait.can_ever_run);
    assert!(app.diagnostics.contains("Queue's AM resource limit exceeded"), "{}", app.diagnostics);
    assert!(app.diagnostics.contains(&wait.sentence(&run.view().config.types)));
}

#[test]
fn an_app_held_by_the_am_limit_starts_when_the_first_ends_or_the_limit_is_raised() {
    let mut run = two_apps_and_room_for_one_am();
    assert_eq!(run.finish("first").beat(1).app("second").state, AppState::Running);

    let mut run = two_apps_and_room_for_one_am();
    run.refresh(&Conf::one_queue("root.default.maximum-am-resource-percent=0.2")).beat(1);
    assert_eq!(run.app("second").state, AppState::Running);
}

#[test]
fn no_nodes_a_queue_too_small_and_a_full_cluster_are_three_different_reasons() {
    let mut run = Run::new(&Conf::capacity(
        "root.queues=small,large root.small.capacity=25 root.small.maximum-capacity=25
         root.large.capacity=75 root.large.user-limit-factor=2 maximum-am-resource-percent=1",
    ));
    let why = |run: &Run, app| (run.wait(app).blocked.reason, run.wait(app).can_ever_run);
    run.submit("early", "ann", "large", 8192);
    assert_eq!(why(&run, "early"), (Reason::NoNodes, true));

    run.nodes(1, 16_384, 8).beat(1).submit("huge", "bob", "small", 8192);
    assert_eq!(why(&run, "huge"), (Reason::LargerThanQueue, false));
    assert_eq!(
        run.wait("huge").setting.as_deref(),
        Some("yarn.scheduler.capacity.root.small.maximum-capacity")
    );

    run.step(json!({"do": "kill", "app": "huge"})).ask("early", 1, 8192, 1).beat(1);
    run.submit("late", "cat", "large", 1024).beat(1);
    assert_eq!(why(&run, "late"), (Reason::ClusterFull, true));
}

#[test]
fn one_users_eighty_apps_do_not_keep_another_user_out() {
    let mut run = Run::new(&Conf::one_queue("user.max-parallel-apps=2 maximum-am-resource-percent=1"));
    run.nodes(2, 8192, 8);
    for number in 1..=80 {
        run.submit(&format!("a{number}"), "ann", "default", 1024);
    }
    run.submit("b", "bob", "default", 1024).beat(3);
    assert_eq!(run.containers(["a1", "a2", "a3", "b"]), [1, 1, 0, 1]);

    let last = run.wait("a80");
    assert_eq!((last.blocked.reason, last.blocked.limit), (Reason::UserRunningApps, Figure::Apps(2)));
    assert_eq!((last.user.as_deref(), last.place_in_line), (Some("ann"), 78));
    assert_eq!(last.setting.as_deref(), Some("yarn.scheduler.capacity.user.max-parallel-apps"));

    run.finish("a1").beat(1);
    assert_eq!(run.containers(["a3", "a4"]), [1, 0]);
    assert_eq!(run.wait("a80").place_in_line, 77);
}

#[test]
fn a_label_without_capacity_is_reported_by_key_and_totals_add_up_across_partitions() {
    let conf = Conf::one_queue("yarn.node-labels.enabled=true root.default.accessible-node-labels=gpu");
    let mut run = Run::new(&conf);
    run.step(json!({"do": "add_label", "label": "gpu"})).nodes(1, 8192, 8);
    run.step(json!({"do": "add_node", "node": "g0", "mb": 4096, "vcores": 4, "label": "gpu"}));
    run.submit("train", "ann", "default", 1024).beat(1);
    run.request("train", json!([{"priority": 1, "mb": 1024, "vcores": 1, "count": 2, "label": "gpu"}]))
        .beat(3);

    let wait = run.wait("train");
    assert_eq!(
        (wait.blocked.reason, &*wait.label, wait.can_ever_run),
        (Reason::NoLabelCapacity, "gpu", false)
    );
    let key = wait.setting.unwrap();
    assert_eq!(&*key, "yarn.scheduler.capacity.root.default.accessible-node-labels.gpu.capacity");
    let view = run.view();
    assert_eq!(view.total, Resources::new(12_288, 12));
    assert_eq!(view.partitions.iter().map(|partition| partition.total).sum::<Resources>(), view.total);

    run.refresh(&conf.set(&key, 100).set("root.accessible-node-labels.gpu.capacity", 100)).beat(3);
    assert_eq!(run.app("train").by_node["g0"], 2);

    run.request("train", json!([{"priority": 1, "mb": 1024, "vcores": 1, "count": 3, "label": "gpu"}]))
        .beat(3);
    let wait = run.wait("train");
    assert_eq!(
        (wait.blocked.reason, wait.headline()),
        (Reason::ClusterFull, "The nodes with the requested label are full.")
    );
}

#[test]
fn cores_that_the_memory_calculator_drops_are_shown_beside_what_was_asked() {
    let mut run = Run::new(&Conf::one_queue(""));
    run.nodes(1, 8192, 8).unmanaged("app", "ann", "default").ask("app", 1, 2048, 4).beat(1);
    assert_eq!((run.app("app").mb, run.app("app").vcores), (2048, 1));

    let view = run.view();
    let uncounted = view.leaves().next().unwrap().apps[0].uncounted.unwrap();
    assert_eq!(
        (uncounted.requested, uncounted.scheduled),
        (Resources::new(2048, 4), Resources::new(2048, 1))
    );
}

/// A hundred nodes each run a long task, and then one app wants every node whole.
fn whole_nodes_wanted(settings: &str) -> Run {
    let conf =
        Conf::one_queue("maximum-am-resource-percent=1 root.default.user-limit-factor=-1").with(settings);
    let mut run = Run::unaudited(&conf);
    run.nodes(100, 8192, 8).unmanaged("long", "ann", "default").ask("long", 100, 2048, 1).beat(1);
    run.unmanaged("wide", "bob", "default").ask("wide", 100, 8192, 1).beat(1).tick(30);
    run.unmanaged("small", "cat", "default").ask("small", 1, 1024, 1).beat(2);
    run
}

#[test]
fn a_cap_on_reserved_nodes_lets_a_small_request_past_a_wide_one() {
    let uncapped = whole_nodes_wanted("");
    assert_eq!(uncapped.app("small").containers, 0);
    assert_eq!(
        uncapped.wait("small").setting.as_deref(),
        Some("heddle.scheduler.max-reserved-nodes-per-app")
    );

    let capped = whole_nodes_wanted("heddle.scheduler.max-reserved-nodes-per-app=10");
    assert_eq!((capped.app("small").containers, capped.app("wide").reserved_mb), (1, 10 * 8192));
    let view = capped.view();
    assert!(view.reservations.iter().all(|reservation| view.at - reservation.since == 30_000));
}

fn halves(settings: &str) -> Conf {
    Conf::capacity("root.queues=a,b root.a.capacity=50 root.b.capacity=50").with(settings)
}

#[test]
fn a_refresh_that_does_not_add_up_changes_nothing() {
    let mut run = Run::new(&halves(""));
    let before = run.nodes(1, 8192, 8).view();
    let why = run.try_refresh(&halves("root.a.capacity=60 root.b.state=STOPPED")).unwrap();
    assert!(why.contains("capacity-scheduler.xml") && why.contains("110"), "{why}");
    assert_eq!(run.view().config, before.config);
    run.submit("app", "ann", "b", 1024);
}

fn only_a(settings: &str) -> Conf {
    Conf::capacity("root.queues=a root.a.capacity=100").with(settings)
}

#[test]
fn removing_a_busy_queue_is_refused_and_the_message_names_the_key_that_allows_it() {
    let mut run = Run::new(&halves(""));
    run.nodes(1, 8192, 8).submit("app", "ann", "b", 1024).beat(1);
    assert!(run.try_refresh(&only_a("")).unwrap().contains("heddle.scheduler.drain-removed-queues"));
    assert_eq!(run.view().queue("root.b").unwrap().state, QueueState::Running);
}

const DRAIN: &str = "heddle.scheduler.drain-removed-queues=true";

fn draining_b() -> Run {
    let mut run = Run::new(&halves(DRAIN));
    run.nodes(1, 8192, 8).submit("app", "ann", "b", 1024).beat(1).refresh(&only_a(DRAIN));
    run
}

#[test]
fn a_removed_queue_serves_its_apps_takes_no_more_and_goes_with_the_last() {
    let mut run = draining_b();
    assert_eq!(run.view().queue("root.b").unwrap().state, QueueState::Draining);
    assert_eq!(run.view().queue("root.a").unwrap().partitions[0].entitlement.guaranteed.mb(), 8192);
    assert_eq!(run.ask("app", 2, 1024, 1).beat(2).app("app").containers, 3);
    let late = json!({"do": "submit", "app": "late", "user": "ann", "queue": "b", "unmanaged": true});
    assert!(run.attempt(late).unwrap().contains("STOPPED"));
    assert!(run.finish("app").view().queue("root.b").is_none());
}

#[test]
fn putting_a_removed_queue_back_cancels_its_drain() {
    let mut run = draining_b();
    run.refresh(&halves(DRAIN)).finish("app").tick(30).submit("next", "ann", "b", 1024);
    let view = run.view();
    let queue = view.queue("root.b").unwrap();
    assert_eq!((queue.state, queue.partitions[0].entitlement.guaranteed.mb()), (QueueState::Running, 4096));
}

/// Messages to the allocator and to the queues that one round of heartbeats from `nodes` costs.
fn cost_of_heartbeats(run: &mut Run, nodes: &[&str]) -> [usize; 2] {
    let sent = |run: &Run| {
        let backlogs = run.player.cluster().backlogs();
        [backlogs.allocator.sent(), backlogs.queues.sent()]
    };
    // A round also has each AM call in, which a round of no nodes shows the cost of.
    let mut cost = |nodes: &[&str]| {
        let before = sent(run);
        let after = sent(run.step(json!({"do": "heartbeat", "nodes": nodes})));
        [after[0] - before[0], after[1] - before[1]]
    };
    let (with, without) = (cost(nodes), cost(&[]));
    [with[0] - without[0], with[1] - without[1]]
}

#[test]
fn a_nodes_offer_costs_the_same_however_many_apps_wait_for_another_partition() {
    let cost = |waiting_for_gpus: usize| {
        let conf = halves(
            "yarn.node-labels.enabled=true maximum-am-resource-percent=1000 root.accessible-node-labels.gpu.capacity=100
             root.a.accessible-node-labels.gpu.capacity=100",
        );
        let mut run = Run::unaudited(&conf);
        run.step(json!({"do": "add_label", "label": "gpu"})).nodes(2, 8192, 8);
        run.step(json!({"do": "add_node", "node": "g0", "mb": 1024, "vcores": 1, "label": "gpu"}));
        for app in (0..waiting_for_gpus).map(|number| format!("train{number}")) {
            let gpus = json!([{"priority": 1, "mb": 1024, "vcores": 1, "count": 5, "label": "gpu"}]);
            run.unmanaged(&app, "ann", "a").request(&app, gpus);
        }
        run.unmanaged("plain", "bob", "b").ask("plain", 1, 1024, 1);
        let cost = cost_of_heartbeats(&mut run, &["n0", "n1"]);
        assert_eq!(run.app("plain").containers, 1);
        cost
    };
    assert_eq!((cost(1), cost(100)), ([2, 1], [2, 1]));
}

#[test]
fn a_heartbeat_that_could_change_nothing_ends_at_its_node() {
    let at_user_limit = halves("");
    let at_maximum = Conf::fair().element("root.a", "maxResources", "5120 mb, 8 vcores");
    for conf in [at_user_limit, at_maximum] {
        let mut run = Run::unaudited(&conf);
        run.nodes(2, 4096, 8).unmanaged("app", "ann", "a");
        assert_eq!(cost_of_heartbeats(&mut run, &["n0", "n1"]), [0, 0]);
        assert_eq!(run.ask("app", 20, 1024, 1).tick(1).beat(5).app("app").containers, 5);
        assert_eq!(cost_of_heartbeats(&mut run, &["n0", "n1"]), [0, 0]);
    }
}
