//! Rules that hold under all three schedulers.

use heddle_policy::reason::Reason;
use heddle_testing::Conf;
use serde_json::json;

use crate::run::Run;

fn all(settings: &str) -> [Conf; 3] {
    let fair = Conf::fair().with("yarn.scheduler.fair.user-as-default-queue=false");
    [Conf::fifo(), Conf::one_queue(""), fair].map(|conf| conf.with(settings))
}

/// The app `app` has an unmanaged AM, on two nodes of 4 GiB.
fn started(conf: &Conf) -> Run {
    let mut run = Run::new(conf);
    run.nodes(2, 4096, 4).unmanaged("app", "ann", "default");
    run
}

#[test]
fn a_blacklisted_node_is_passed_over_until_it_is_taken_off_the_list() {
    for conf in all("") {
        let mut run = started(&conf);
        run.step(json!({"do": "ask", "app": "app", "blacklist_add": ["n0"]}))
            .ask("app", 6, 1024, 1)
            .tick(1)
            .beat(6);
        assert_eq!(run.app("app").by_node, [("n1".into(), 4)].into());
        assert_eq!(run.wait("app").blocked.reason, Reason::Blacklisted);
        run.step(json!({"do": "ask", "app": "app", "blacklist_remove": ["n0"]})).tick(1).beat(2);
        assert_eq!(run.app("app").containers, 6);
    }
}

#[test]
fn a_call_with_one_bad_ask_changes_nothing() {
    for conf in all("") {
        let mut run = started(&conf);
        for (mb, cause) in [(-1, "less than 0"), (9000, "greater than maximum")] {
            let good = json!({"priority": 1, "mb": 1024, "vcores": 1, "count": 1});
            let requests = json!([good, {"priority": 2, "mb": mb, "vcores": 1, "count": 1}]);
            let why = run.attempt(json!({"do": "ask", "app": "app", "requests": requests})).unwrap();
            assert!(why.contains(cause), "{why}");
        }
        assert_eq!(run.app("app").pending, 0);
    }
}

#[test]
fn the_largest_node_caps_the_maximum_allocation_once_the_nodes_have_had_time_to_register() {
    for conf in all("") {
        let mut run = started(&conf);
        run.ask("app", 1, 8192, 1).tick(11).beat(1);
        assert_eq!(
            (run.wait("app").blocked.reason, run.wait("app").can_ever_run),
            (Reason::NoNodeLargeEnough, false)
        );
        let again = json!({"do": "ask", "app": "app", "requests": [{"priority": 2, "mb": 8192, "vcores": 1, "count": 1}]});
        assert!(run.attempt(again).is_some());
    }
}

#[test]
fn free_space_in_pieces_is_told_apart_from_a_full_cluster() {
    for conf in all("") {
        let mut run = started(&conf);
        run.ask("app", 2, 3072, 1).tick(1).beat(1).ask("app", 1, 2048, 1).tick(1);
        assert_eq!(run.wait("app").blocked.reason, Reason::NoNodeHasRoom);
        run.ask("app", 3, 1024, 1).tick(1).beat(2);
        assert_eq!(run.wait("app").blocked.reason, Reason::ClusterFull);
    }
}

#[test]
fn a_container_shrinks_at_once_and_grows_when_its_own_node_has_room() {
    for conf in all("") {
        let mut run = started(&conf);
        let resize = |mb| json!({"do": "resize_container", "app": "app", "mb": mb, "vcores": 1});
        run.ask("app", 1, 2048, 1).tick(1).beat(2).step(resize(1024));
        assert_eq!(run.seen().nodes["n0"].used_mb, 1024);
        run.beat(1).step(resize(4096)).tick(1).step(json!({"do": "heartbeat", "nodes": ["n1"]}));
        assert_eq!(run.app("app").mb, 1024);
        assert_eq!((run.beat(1).app("app").mb, run.app("app").containers), (4096, 1));
    }
}

#[test]
fn asynchronous_and_continuous_scheduling_place_an_ask_without_a_heartbeat() {
    let [_, capacity, fair] = all("");
    let fair = fair.with("yarn.scheduler.fair.continuous-scheduling-enabled=true");
    for conf in [capacity.with("schedule-asynchronously.enable=true"), fair] {
        let mut run = started(&conf);
        assert_eq!(
            run.ask("app", 6, 1024, 1).app("app").by_node,
            [("n0".into(), 3), ("n1".into(), 3)].into()
        );
    }
}

#[test]
fn a_declared_resource_bounds_what_a_node_takes() {
    let [_, capacity, fair] = all("yarn.resource-types=yarn.io/gpu");
    let dominant = "resource-calculator=org.apache.hadoop.yarn.util.resource.DominantResourceCalculator";
    for conf in [capacity.with(dominant), fair] {
        let mut run = started(&conf);
        run.step(
            json!({"do": "add_node", "node": "g0", "mb": 8192, "vcores": 8, "resources": {"yarn.io/gpu": 2}}),
        );
        run.request(
            "app",
            json!([{"priority": 1, "mb": 1024, "vcores": 1, "resources": {"yarn.io/gpu": 1}, "count": 3}]),
        );
        assert_eq!(run.tick(1).beat(4).app("app").by_node, [("g0".into(), 2)].into());
        assert_eq!(run.wait("app").blocked.reason, Reason::ClusterFull);
    }
}

#[test]
fn fifo_honours_the_acls_of_its_one_queue() {
    let mut run = Run::new(&Conf::fifo().with(
        "yarn.acl.enable=true root.default.acl_submit_applications=ann root.default.acl_administer_queue=ops",
    ));
    run.unmanaged("hers", "ann", "default").unmanaged("theirs", "ops", "default");
    let stranger = json!({"do": "submit", "app": "his", "user": "bob", "unmanaged": true});
    assert!(run.attempt(stranger).unwrap().contains("does not have permission"));
}
