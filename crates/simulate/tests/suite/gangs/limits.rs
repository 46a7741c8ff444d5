//! Gangs under the limits of queues and users, and under preemption.

use heddle_testing::Conf;
use serde_json::json;

use super::{GIB, eight_slots, schedulers};

const HALVES: &str = "root.queues=default,other root.default.capacity=50 root.other.capacity=50 \
    root.other.user-limit-factor=2 maximum-am-resource-percent=1 per-node-heartbeat.maximum-offswitch-assignments=8";

#[test]
fn a_gang_waits_for_its_queues_maximum_and_holds_that_but_no_node() {
    let [.., fair] = schedulers();
    let fair = fair.element("root.default", "maxResources", "4096 mb, 16 vcores").queue("root.other");
    for conf in [Conf::capacity(HALVES).with("root.default.maximum-capacity=50"), fair] {
        let mut run = eight_slots(&conf);
        run.small("stream", 1000).gang("huge", 5, 1).gang("training", 3, 1).complete("stream", 2).seconds(2);
        assert_eq!(run.containers(["stream", "training"]), [2, 0]);
        assert_eq!(
            ["huge", "training", "stream"].map(|app| run.reason(app)),
            ["GANG_TOO_LARGE", "QUEUE_MAXIMUM", "HELD_FOR_GANG"]
        );
        assert!(run.wait("huge").setting.is_some());

        run.join("elsewhere", json!({"queue": "other"})).ask("elsewhere", 4, GIB, 1).seconds(1);
        assert_eq!(
            run.complete("stream", 1).seconds(1).containers(["stream", "training", "elsewhere"]),
            [1, 3, 4]
        );
    }
}

#[test]
fn a_gang_may_have_just_what_its_user_could_get_one_container_at_a_time() {
    let conf = Conf::capacity(HALVES);
    let [singly] = eight_slots(&conf).small("ann", 8).seconds(3).containers(["ann"]);
    assert_eq!(eight_slots(&conf).gang("ann", singly as u32, 1).containers(["ann"]), [singly]);

    let mut run = eight_slots(&conf);
    let wait = run.gang("ann", singly as u32 + 1, 1).wait("ann");
    assert_eq!(wait.blocked.reason.code(), "GANG_TOO_LARGE");
    assert!(wait.setting.unwrap().ends_with("user-limit-factor"));
}

#[test]
fn the_users_other_apps_make_way_under_their_limit() {
    let mut run = eight_slots(&Conf::capacity(HALVES));
    run.join("stream", json!({"user": "ann"})).ask("stream", 1000, GIB, 1).seconds(2).gang("ann", 4, 1);
    assert_eq!((run.containers(["stream", "ann"]), run.reason("ann")), ([5, 0], "USER_LIMIT"));
    (0..4).fold(&mut run, |run, _| run.complete("stream", 1).seconds(1));
    assert_eq!(run.containers(["stream", "ann"]), [1, 4]);
}

#[test]
fn preemption_clears_a_guarantee_for_a_gang_which_then_starts_whole() {
    let monitor = "yarn.resourcemanager.scheduler.monitor.enable=true \
                   yarn.resourcemanager.monitor.capacity.preemption.total_preemption_per_round=0.5";
    let [.., fair] = schedulers();
    let fair = fair.queue("root.other").element("root", "defaultFairSharePreemptionTimeout", 1);
    let fair = fair
        .element("root", "defaultFairSharePreemptionThreshold", 1)
        .with("yarn.scheduler.fair.preemption=true");
    for conf in [Conf::capacity(HALVES).with(monitor), fair] {
        let mut run = eight_slots(&conf);
        run.join("hog", json!({"queue": "other"})).ask("hog", 1000, GIB, 1).seconds(2).gang("training", 4, 1);
        let started =
            (0..120).map(|_| run.seconds(1).containers(["training", "hog"])).find(|[gang, _]| *gang > 0);
        assert_eq!((started, run.app("hog").preempted), (Some([4, 4]), 4));
    }
}

#[test]
fn with_preemption_on_nothing_is_held_from_a_queue_below_its_guarantee() {
    let conf = Conf::capacity(HALVES).with("root.default.user-limit-factor=2");
    for (preempts, given) in [(false, 0), (true, 2)] {
        let mut run =
            eight_slots(&conf.clone().set("yarn.resourcemanager.scheduler.monitor.enable", preempts));
        run.small("service", 2).gang("training", 8, 1).join("owed", json!({"queue": "other"}));
        assert_eq!(run.ask("owed", 2, GIB, 1).seconds(2).containers(["owed"]), [given]);
    }
}
