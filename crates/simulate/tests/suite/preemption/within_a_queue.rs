//! Capacity's preemption among the apps of one leaf.

use heddle_policy::preemption::record::{Obstacle, Rule};

use super::scene::{NO_GUARD, Scene};

const CAPPED: &str = "root.queues=a,b root.a.capacity=50 root.a.maximum-capacity=50 root.b.capacity=50 \
    maximum-am-resource-percent=1";
const BY_PRIORITY: &str = "I.enabled=true I.preemption-order-policy=priority_first";

/// Queue `a` is at its maximum, half the cluster, with one user's work of priority 1.
fn full_queue(queues: &str, site: &str) -> Scene {
    let mut scene = Scene::capacity(queues, &format!("yarn.cluster.max-application-priority=10 {site}"));
    scene.nodes(4, 10).app_of("batch", "ann", "a", 1).fill("batch", 20, 1).app_of("urgent", "ann", "a", 10);
    scene
}

#[test]
fn a_full_queue_in_a_half_empty_cluster_makes_headroom_for_higher_priority() {
    for ordering in ["fifo", "fair"] {
        let mut scene = full_queue(&format!("{CAPPED} root.a.ordering-policy={ordering}"), BY_PRIORITY);
        scene.run_with_demand(200, &[("batch", 20, 1), ("urgent", 4, 3)]);
        assert_eq!((scene.holds("urgent"), scene.holds("batch")), (4, 8), "{ordering}");
        assert_eq!(
            (scene.kills(), scene.kills_of("batch", "urgent", Rule::AppPriority)),
            (12, 12),
            "{ordering}"
        );
    }
}

#[test]
fn a_user_at_their_limit_gives_their_own_urgent_work_the_headroom() {
    let queues = "root.queues=a,b root.a.capacity=50 root.b.capacity=50 maximum-am-resource-percent=1 \
        root.a.ordering-policy=fair";
    let mut scene = full_queue(queues, BY_PRIORITY);
    let demand = [("batch", 20, 1), ("urgent", 4, 3)];
    let kills = scene.run_with_demand(150, &demand).kills();
    assert_eq!((scene.holds("urgent"), scene.holds("batch") + kills), (4, 20));
}

#[test]
fn when_priority_preempts_nothing_the_record_says_why() {
    let switched_off = format!("{CAPPED} root.a.intra-queue-preemption.disable_preemption=true");
    for (queues, site, why) in [
        (CAPPED, "", Obstacle::IntraQueueOff),
        (&switched_off, BY_PRIORITY, Obstacle::IntraQueueOff),
        (CAPPED, "I.enabled=true", Obstacle::UserLimitFirst),
    ] {
        let mut scene = full_queue(queues, site);
        scene.ask("urgent", 2, 1).run(30);
        assert_eq!((scene.kills(), scene.declined("urgent")), (0, Some(why)));
    }
}

#[test]
fn the_guard_keeps_hadoops_pace_while_a_newcomers_limit_grows() {
    let queues = "root.queues=a root.a.capacity=100 root.a.minimum-user-limit-percent=25 maximum-am-resource-percent=1";
    let kills_by_round = |guard| {
        let mut scene = Scene::capacity(queues, &format!("I.enabled=true {guard}"));
        scene.nodes(4, 10).app("first", "a").fill("first", 40, 1).app("second", "a").ask("second", 30, 1);
        [(); 4].map(|()| scene.tick(18).beat(4).kills())
    };
    assert_eq!(kills_by_round(""), [4, 8, 12, 16]);
    assert_eq!(kills_by_round(NO_GUARD), [4, 8, 12, 16]);
}

#[test]
fn equal_priority_takes_nothing_from_the_same_user() {
    let mut scene = full_queue(CAPPED, BY_PRIORITY);
    scene.app_of("peer", "ann", "a", 1).ask("peer", 5, 1).run(40);
    assert_eq!(scene.kills(), 0);
}

#[test]
fn a_user_over_their_limit_gives_way_to_another_but_stays_above_it() {
    let queues = "root.queues=a root.a.capacity=100 root.a.minimum-user-limit-percent=50 \
        maximum-am-resource-percent=1";
    let mut scene = Scene::capacity(queues, "I.enabled=true");
    scene.nodes(2, 10).app("first", "a").fill("first", 20, 1).app("second", "a");
    scene.run_with_demand(200, &[("first", 20, 1), ("second", 20, 1)]);
    assert_eq!((scene.holds("first"), scene.holds("second")), (12, 8));
    assert_eq!((scene.kills(), scene.kills_of("first", "second", Rule::UserLimit)), (8, 8));
}
