//! Fair's rules that no recording shows.

use heddle_policy::reason::Reason;
use heddle_testing::Conf;
use serde_json::json;

use crate::run::Run;

#[test]
fn a_parents_maximum_binds_its_leaves_and_is_named_as_the_reason() {
    let mut run =
        Run::new(&Conf::fair().element("root.p", "maxResources", "2048 mb, 8 vcores").queue("root.p.a"));
    run.nodes(1, 8192, 8).unmanaged("app", "ann", "p.a").ask("app", 4, 1024, 1).tick(1).beat(4);
    let wait = run.wait("app");
    assert_eq!(run.app("app").containers, 2);
    assert_eq!((wait.blocked.reason, &*wait.queue), (Reason::QueueMaximum, "root.p"));
    assert_eq!(wait.setting.as_deref(), Some("maxResources"));
}

#[test]
fn a_moved_app_takes_its_am_along_and_makes_way_for_the_next() {
    let mut run = Run::new(&Conf::fair().element("root.a", "maxRunningApps", 1).queue("root.b"));
    run.nodes(1, 8192, 8)
        .submit("first", "ann", "a", 1024)
        .submit("second", "ann", "a", 1024)
        .tick(1)
        .beat(2);
    assert_eq!(run.wait("second").blocked.reason, Reason::QueueRunningApps);

    let view = run.step(json!({"do": "move", "app": "first", "queue": "b"})).view();
    assert_eq!(
        ["root.a", "root.b"].map(|path| view.queue(path).unwrap().partitions[0].am_used.mb()),
        [0, 1024]
    );
    assert_eq!(run.tick(1).beat(1).app("second").containers, 1);
    let back = run.attempt(json!({"do": "move", "app": "first", "queue": "a"}));
    assert!(back.unwrap().contains("maxRunningApps"));
}

#[test]
fn a_leaf_becomes_a_parent_only_once_its_apps_are_gone() {
    let mut run = Run::new(&Conf::fair().queue("root.a"));
    run.nodes(1, 8192, 8)
        .unmanaged("app", "ann", "a")
        .refresh(&Conf::fair().queue("root.a").queue("root.a.inner"));
    assert!(run.tick(10).view().queue("root.a").unwrap().is_leaf);
    assert!(run.finish("app").tick(10).view().queue("root.a.inner").is_some());
}

#[test]
fn continuous_scheduling_waits_for_locality_by_the_clock() {
    let mut run = Run::new(&Conf::fair().with(
        "yarn.scheduler.fair.continuous-scheduling-enabled=true
         yarn.scheduler.fair.locality-delay-node-ms=3000 yarn.scheduler.fair.locality-delay-rack-ms=3000",
    ));
    let at = |location| json!({"priority": 1, "location": location, "mb": 1024, "vcores": 1, "count": 1});
    run.nodes(1, 8192, 8)
        .unmanaged("app", "ann", "a")
        .request("app", json!([at("absent"), at("/default-rack"), at("*")]));
    assert_eq!(run.tick(3).beat(20).wait("app").blocked.reason, Reason::LocalityDelay);
    assert_eq!(run.tick(1).beat(1).app("app").containers, 1);
}

#[test]
fn the_classic_comparator_does_not_let_weight_part_equally_needy_queues() {
    let first_served = |settings| {
        let minimum = |conf: Conf, path| conf.element(path, "minResources", "4096 mb, 4 vcores");
        let conf =
            minimum(minimum(Conf::fair().with(settings), "root.a"), "root.b").element("root.b", "weight", 2);
        let mut run = Run::new(&conf);
        run.nodes(1, 8192, 8).unmanaged("a", "ann", "a").unmanaged("b", "bob", "b");
        run.ask("a", 8, 1024, 1).ask("b", 8, 1024, 1).tick(1).beat(3).containers(["a", "b"])
    };
    assert_eq!((first_served(""), first_served("heddle.scheduler.rules=classic")), ([1, 2], [2, 1]));
}

#[test]
fn a_rack_that_asks_for_more_than_the_queue_has_left_waits_for_the_maximum() {
    let mut run = Run::new(&Conf::fair().element("root.a", "maxResources", "2048 mb, 8 vcores"));
    run.step(json!({"do": "add_node", "node": "n0", "rack": "/r0", "mb": 8192, "vcores": 8}));
    let at = |location, mb| json!({"priority": 1, "location": location, "mb": mb, "vcores": 1, "count": 1});
    run.unmanaged("app", "ann", "root.a").request("app", json!([at("/r0", 4096), at("*", 1024)])).beat(8);

    let wait = run.wait("app");
    assert_eq!(run.containers(["app"]), [0]);
    assert_eq!((wait.blocked.reason, wait.request.mb()), (Reason::QueueMaximum, 4096));
    assert_eq!(wait.setting.as_deref(), Some("maxResources"));
}
