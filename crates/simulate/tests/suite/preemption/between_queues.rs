//! Capacity's proportional policy.

use heddle_policy::preemption::record::{Obstacle, Rule};
use serde_json::json;

use super::scene::{AT_ONCE, GIB, HALVES, NO_GUARD, Scene, hogged};

#[test]
fn a_borrower_is_warned_then_killed_and_the_record_says_for_whom() {
    for guard in ["", NO_GUARD] {
        let mut scene = hogged(Scene::capacity(HALVES, &format!("{AT_ONCE} {guard}")));
        scene.ask("late", 4, 1).tick(16);
        assert_eq!((scene.warned("hog"), scene.kills()), (4, 0));

        scene.tick(1).run(4);
        assert_eq!((scene.holds("hog"), scene.holds("late"), scene.warned("hog")), (16, 4, 0));
        assert_eq!(scene.kills_of("hog", "late", Rule::Guarantee), 4);
        assert_eq!(scene.record().totals[&Rule::Guarantee].millis, 4 * 17_000);
    }
}

#[test]
fn a_container_that_is_given_back_or_no_longer_needed_is_not_killed() {
    let mut scene = hogged(Scene::capacity(HALVES, AT_ONCE));
    scene.ask("late", 4, 1).run(5);
    scene.step(json!({"do": "release", "app": "hog", "count": 2})).run(4);
    assert_eq!((scene.holds("late"), scene.warned("hog")), (2, 2));

    scene.ask("late", 0, 1).run(30);
    assert_eq!((scene.kills(), scene.warned("hog")), (0, 0));
}

#[test]
fn observe_only_names_victims_and_touches_nothing() {
    let mut scene = hogged(Scene::capacity(HALVES, &format!("{AT_ONCE} P.observe_only=true")));
    scene.ask("late", 4, 1).run(40);
    assert_eq!((scene.kills(), scene.warned("hog"), scene.record().warnings.len()), (0, 0, 4));
    assert_eq!(scene.declined("late"), Some(Obstacle::ObserveOnly));
}

#[test]
fn a_protected_queue_keeps_what_it_borrowed() {
    let mut scene = hogged(Scene::capacity(&format!("{HALVES} root.a.disable_preemption=true"), AT_ONCE));
    scene.ask("late", 4, 1).run(40);
    assert_eq!((scene.kills(), scene.declined("late")), (0, Some(Obstacle::NoVictims)));
}

#[test]
fn a_queue_just_over_its_guarantee_is_left_alone() {
    let mut scene = Scene::capacity(HALVES, AT_ONCE);
    scene.nodes(4, 10).app("hog", "a").app("late", "b").fill("hog", 22, 1).fill("late", 18, 1);
    scene.ask("late", 2, 1).run(40);
    assert_eq!((scene.kills(), scene.declined("late")), (0, Some(Obstacle::WithinTolerance)));
}

#[test]
fn a_container_larger_than_a_round_may_take_is_never_chosen() {
    let mut scene = Scene::capacity(HALVES, "");
    scene.nodes(2, 8).app("hog", "a").app("late", "b").fill("hog", 4, 4);
    scene.ask("late", 4, 1).run(40);
    assert_eq!((scene.kills(), scene.declined("late")), (0, Some(Obstacle::RoundLimit)));
}

#[test]
fn masters_go_last_and_their_loss_costs_no_attempt() {
    let queues = "root.queues=a,b root.a.capacity=10 root.b.capacity=90 root.a.user-limit-factor=10";
    let mut scene = Scene::capacity(queues, AT_ONCE);
    scene.nodes(1, 10).app("late", "b");
    scene.step(
        json!({"do": "submit", "app": "hog", "user": "u", "queue": "a", "am_mb": 4 * GIB, "max_attempts": 1}),
    );
    scene.beat(1).fill("hog", 6, 1).ask("late", 6, 1).run(30);
    assert_eq!((scene.holds("hog"), scene.seen("hog").attempt), (1, 1));

    scene.ask("late", 3, 1).run(30);
    let hog = scene.seen("hog");
    assert_eq!((scene.holds("late"), hog.containers, hog.attempt, hog.state.name()), (9, 0, 2, "ACCEPTED"));
}

#[test]
fn each_partition_is_settled_on_its_own_and_guests_leave_first() {
    let labels =
        "root.accessible-node-labels.ssd.capacity=100 root.b.accessible-node-labels.ssd.capacity=100";
    let queues = "root.queues=a,b root.a.capacity=50 root.b.capacity=50 root.a.user-limit-factor=4";
    let mut scene =
        Scene::capacity(&format!("{queues} {labels}"), &format!("{AT_ONCE} yarn.node-labels.enabled=true"));
    scene.step(json!({"do": "add_label", "label": "ssd", "exclusive": false})).nodes(2, 4);
    scene.step(json!({"do": "label_node", "node": "n1", "label": "ssd"}));
    scene.app("hog", "a").app("late", "b").ask("hog", 8, 1).beat(12);
    assert_eq!(scene.holds("hog"), 8);

    scene
        .ask_for("late", json!([{"priority": 1, "mb": GIB, "vcores": 1, "count": 3, "label": "ssd"}]))
        .run(30);
    assert_eq!(json!(scene.seen("hog").by_node), json!({"n0": 4, "n1": 1}));
    assert_eq!(scene.holds("late"), 3);
}

#[test]
fn spare_capacity_is_evened_out_only_when_balancing_is_on() {
    let queues = "root.queues=a,b,idle root.a.capacity=20 root.b.capacity=20 root.idle.capacity=60 \
        root.a.user-limit-factor=5 root.b.user-limit-factor=5";
    let balance = "P.preemption-to-balance-queue-after-satisfied";
    for (enabled, share) in [(false, 4), (true, 10)] {
        let site = format!("{AT_ONCE} {balance}.enabled={enabled} {balance}.max-wait-before-kill=40000");
        let mut scene = hogged(Scene::capacity(queues, &site));
        scene.ask("late", 20, 1).run(30);
        assert_eq!(scene.holds("late"), 4);
        scene.run(280);
        assert_eq!((scene.holds("late"), scene.kills_of("hog", "late", Rule::Balance)), (share, share - 4));
    }
}

#[test]
fn a_reserved_node_is_cleared_for_its_reservation() {
    for guard in ["", NO_GUARD] {
        let site =
            format!("P.select_based_on_reserved_containers=true P.total_preemption_per_round=1 {guard}");
        let mut scene = Scene::capacity(HALVES, &site);
        scene.nodes(4, 5).app("hog", "a").app("late", "b").fill("hog", 16, 1).ask("late", 2, 2).beat(1);
        assert_eq!(scene.seen("late").reserved_mb, 4 * GIB);
        scene.ask("late", 4, 2).run(20);
        assert_eq!(scene.kills_of("hog", "late", Rule::Reservation), 2, "{guard}");
        assert!(scene.holds("late") >= 2);
    }
}

#[test]
fn a_lazy_kill_waits_for_the_heartbeat_that_needs_the_space() {
    let mut scene = hogged(Scene::capacity(&format!("{HALVES} lazy-preemption-enabled=true"), AT_ONCE));
    scene.ask("late", 4, 1).tick(60);
    assert_eq!((scene.kills(), scene.warned("hog")), (0, 4));
    scene.beat(1);
    assert_eq!((scene.kills(), scene.holds("late")), (2, 2));
    scene.ask("late", 0, 1).run(30);
    assert_eq!((scene.kills(), scene.warned("hog")), (2, 0));
}
