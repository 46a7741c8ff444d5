//! Nothing is killed unless a request can use the space, and that request gets it.

use heddle_policy::preemption::record::{Obstacle, Rule};
use serde_json::json;

use super::scene::{AT_ONCE, EQUALS, GIB, HALVES, NO_GUARD, Scene, hogged};

fn both_schedulers(site: &str) -> [Scene; 2] {
    [hogged(Scene::capacity(HALVES, &format!("{AT_ONCE} {site}"))), hogged(Scene::fair(EQUALS, site))]
}

#[test]
fn a_hundred_guaranteed_gpus_cost_exactly_a_hundred_kills() {
    let queues = "resource-calculator=org.apache.hadoop.yarn.util.resource.DominantResourceCalculator \
        root.queues=a,b root.a.capacity=[memory=307200,vcores=300,gpu=100] \
        root.b.capacity=[memory=0,vcores=0,gpu=0] root.a.user-limit-factor=-1 root.b.user-limit-factor=-1 \
        root.b.maximum-applications=10 per-node-heartbeat.maximum-offswitch-assignments=100";
    let mut scene = Scene::capacity(queues, "yarn.resource-types=gpu");
    for node in 0..30 {
        scene.step(json!({"do": "add_node", "node": format!("h{node}"), "mb": 30 * GIB, "vcores": 30, "resources": {"gpu": 10}}));
    }
    let pods =
        |count| json!([{"priority": 1, "mb": GIB, "vcores": 1, "resources": {"gpu": 1}, "count": count}]);
    scene.app("b", "b").ask_for("b", pods(600)).beat(1).app("a", "a").ask_for("a", pods(100));
    assert_eq!(scene.holds("b"), 300);

    for _ in 0..40 {
        scene.tick(18).beat(1);
    }
    assert_eq!((scene.holds("a"), scene.holds("b")), (100, 200));
    assert_eq!((scene.kills(), scene.kills_of("b", "a", Rule::Guarantee)), (100, 100));
}

#[test]
fn space_is_held_while_two_victims_leave_nine_seconds_apart_and_ask_again() {
    let capacity = Scene::capacity(HALVES, "");
    for mut scene in [capacity, Scene::fair(EQUALS, "")] {
        scene.nodes(1, 20).app("hog", "a").app("late", "b").fill("hog", 20, 1).ask("late", 1, 2);
        while scene.warned("hog") < 2 {
            scene.run(1);
            assert_eq!(scene.kills(), 0);
        }
        for seconds in [1, 9] {
            scene
                .run_with_demand(seconds, &[("hog", 20, 1)])
                .step(json!({"do": "release", "app": "hog", "count": 1}));
        }
        scene.run_with_demand(60, &[("hog", 20, 1)]);
        assert_eq!((scene.holds("late"), scene.holds("hog"), scene.kills()), (1, 18, 0));
    }
}

#[test]
fn a_large_request_gets_victims_on_one_node_where_hadoop_kills_for_ever() {
    let kills_by_minute = |site| {
        let mut scene = hogged(Scene::capacity(HALVES, site));
        scene.step(json!({"do": "ask", "app": "late", "blacklist_add": ["n1"]}));
        let demand = [("hog", 20, 1), ("late", 1, 4)];
        let kills = [(); 2].map(|()| scene.run_with_demand(60, &demand).kills());
        (kills, scene.holds("late"))
    };
    assert_eq!(kills_by_minute(""), ([4, 4], 1));
    let ([first, second], placed) = kills_by_minute(NO_GUARD);
    assert!(second > first && placed == 0, "{first} kills, then {second}");
}

#[test]
fn the_victims_of_one_request_die_no_faster_than_a_round_allows() {
    let mut scene = hogged(Scene::capacity(HALVES, ""));
    scene.ask("late", 1, 5).run(14);
    assert_eq!([(); 4].map(|()| scene.run_with_demand(3, &[("hog", 20, 1)]).kills()), [2, 4, 5, 5]);
    assert_eq!(scene.holds("late"), 1);
}

#[test]
fn nothing_dies_for_a_request_that_may_not_run_where_the_victims_are() {
    for (site, kills) in [("", 0), (NO_GUARD, 2)] {
        for mut scene in both_schedulers(site) {
            scene
                .step(json!({"do": "ask", "app": "late", "blacklist_add": ["n0", "n1"]}))
                .ask("late", 2, 1)
                .run(25);
            assert_eq!(scene.kills(), kills);
            assert_eq!(scene.declined("late") == Some(Obstacle::SpaceUnusable), site.is_empty());
        }
    }
}

#[test]
fn a_request_bound_to_a_host_gets_victims_there() {
    let at = |location, relax| json!({"priority": 1, "location": location, "relax": relax, "mb": GIB, "vcores": 1, "count": 3});
    for mut scene in both_schedulers("") {
        scene.ask_for("late", json!([at("n0", true), at("/default-rack", false), at("*", false)])).run(40);
        assert_eq!(json!(scene.seen("hog").by_node), json!({"n0": 7, "n1": 10}));
        assert_eq!((scene.holds("late"), scene.kills()), (3, 3));
    }
}

#[test]
fn one_large_victim_serves_several_small_requests() {
    for mut scene in [Scene::capacity(HALVES, AT_ONCE), Scene::fair(EQUALS, "")] {
        scene.nodes(2, 12).app("hog", "a").app("late", "b").fill("hog", 6, 4);
        scene.run_with_demand(60, &[("hog", 6, 4), ("late", 4, 1)]);
        assert_eq!((scene.holds("late"), scene.kills()), (4, 1));
    }
}

#[test]
fn two_queues_do_not_take_an_odd_container_back_and_forth() {
    let mut scene = Scene::capacity(HALVES, AT_ONCE);
    scene.nodes(1, 12).app("hog", "a").app("late", "b").fill("hog", 3, 4);
    scene.run_with_demand(150, &[("hog", 3, 4), ("late", 3, 4)]);
    assert_eq!((scene.kills(), scene.declined("hog")), (2, Some(Obstacle::RequestExceedsDebt)));
}

#[test]
fn a_request_beyond_the_guarantee_costs_no_more_than_hadoop_would_kill() {
    let queues = "root.queues=a,b,idle root.a.capacity=50 root.b.capacity=25 root.idle.capacity=25 root.a.user-limit-factor=2";
    let mut scene = Scene::capacity(queues, AT_ONCE);
    scene.nodes(1, 20).app("hog", "a").app("late", "b").fill("hog", 20, 1).ask("late", 9, 2).run(60);
    assert_eq!((scene.holds("late"), scene.kills()), (2, 4));
}

#[test]
fn held_space_is_let_go_when_its_app_ends() {
    for mut scene in [Scene::capacity(HALVES, AT_ONCE), Scene::fair(EQUALS, "")] {
        scene.nodes(1, 20).app("hog", "a").app("late", "b").fill("hog", 20, 1);
        scene.ask("late", 1, 4).run(8).step(json!({"do": "complete", "app": "hog", "count": 2}));
        assert_eq!(scene.run_with_demand(2, &[("hog", 20, 1)]).holds("hog"), 18);
        scene.step(json!({"do": "kill", "app": "late"})).run(30);
        assert_eq!((scene.holds("hog"), scene.kills()), (20, 0));
    }
}
