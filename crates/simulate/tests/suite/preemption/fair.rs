//! The Fair scheduler's preemption, under Hadoop 3's rules and the classic ones.

use heddle_policy::preemption::record::{Obstacle, Rule};
use serde_json::json;

use super::scene::{EQUALS, GIB, NO_GUARD, Scene, hogged};

#[test]
fn the_switch_alone_preempts_nothing() {
    let mut scene = hogged(Scene::fair("root.a:weight=1 root.b:weight=1", ""));
    scene.ask("late", 10, 1).run(60);
    assert_eq!((scene.kills(), scene.declined("late")), (0, None));
}

#[test]
fn a_starved_app_gets_its_fair_share_after_the_timeout_and_the_warning() {
    for guard in ["", NO_GUARD] {
        let mut scene = hogged(Scene::fair(EQUALS, guard));
        scene.ask("late", 20, 1).run(3);
        assert_eq!(scene.warned("hog"), 0);
        assert_eq!((scene.run(15).warned("hog"), scene.kills()), (10, 0));
        scene.run(1);
        assert_eq!((scene.holds("late"), scene.kills_of("hog", "late", Rule::FairShare)), (10, 10));
    }
}

#[test]
fn a_queue_below_its_minimum_is_made_whole() {
    let allocations = "root.a:weight=1 root.b:minResources=6144mb,0vcores root.b:minSharePreemptionTimeout=5";
    let mut scene = hogged(Scene::fair(allocations, ""));
    scene.run_with_demand(80, &[("hog", 20, 1), ("late", 6, 1)]);
    assert_eq!(
        (scene.holds("late"), scene.kills(), scene.kills_of("hog", "late", Rule::MinShare)),
        (6, 6, 6)
    );
}

#[test]
fn only_the_guard_spares_a_victim_that_is_no_longer_needed() {
    for (guard, kills) in [("", 0), (NO_GUARD, 4)] {
        let mut scene = hogged(Scene::fair(EQUALS, guard));
        assert_eq!(scene.ask("late", 4, 1).run(10).warned("hog"), 4);
        scene.ask("late", 0, 1).run(20);
        assert_eq!((scene.kills(), scene.warned("hog")), (kills, 0));
    }
}

#[test]
fn a_master_is_taken_only_where_its_queue_allows() {
    for (allowed, kills) in [(true, 1), (false, 0)] {
        let allocations = format!("{EQUALS} root.idle:weight=0");
        let mut scene = Scene::fair(&allocations, &format!("F.am.preemption.root.idle={allowed}"));
        scene
            .nodes(1, 4)
            .step(json!({"do": "submit", "app": "hog", "user": "u", "queue": "idle", "am_mb": GIB}));
        scene.tick(1).beat(1).fill("hog", 3, 1).app("late", "b").ask("late", 4, 1).run(30);
        let masters = scene.record().kills.into_iter().filter(|kill| kill.victim.container.is_am);
        assert_eq!((masters.count(), scene.holds("late")), (kills, 3 + kills));
    }
}

#[test]
fn the_record_says_why_a_starved_app_is_not_helped() {
    let protected = format!("{EQUALS} root.a:allowPreemptionFrom=false");
    let halved = format!("{EQUALS} root.b:fairSharePreemptionThreshold=0.25");
    for (allocations, site, why) in [
        (&*protected, "", Obstacle::NoVictims),
        (&halved, "", Obstacle::RequestExceedsDebt),
        (EQUALS, "F.preemption.cluster-utilization-threshold=1", Obstacle::ClusterNotBusy),
    ] {
        let mut scene = hogged(Scene::fair(allocations, site));
        scene.ask("late", 1, 4).run(30);
        assert_eq!((scene.kills(), scene.declined("late")), (0, Some(why)));
        assert_eq!(scene.ask("late", 0, 4).run(1).declined("late"), None);
    }
}

#[test]
fn the_classic_rules_need_no_timeout_and_take_from_the_queue_furthest_over() {
    for guard in ["", NO_GUARD] {
        let site = format!("heddle.scheduler.rules=classic F.allocation.file=fair-scheduler.xml {guard}");
        let mut scene = Scene::fair("root.a:weight=1 root.b:weight=1 root.c:weight=1", &site);
        scene.nodes(3, 10).app("big", "a").fill("big", 17, 1).app("small", "b").fill("small", 13, 1);
        scene.app("late", "c").ask("late", 6, 1).run(60);
        assert_eq!([scene.holds("big"), scene.holds("small"), scene.holds("late")], [12, 12, 6]);
    }
}
