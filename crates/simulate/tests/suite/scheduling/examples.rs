//! Worked examples: dominant resource fairness, two queues, and the traps of Capacity's defaults.

use heddle_policy::Partition;
use heddle_policy::reason::Reason;
use heddle_testing::Conf;
use serde_json::json;

use crate::run::Run;

/// Two apps share one node, and the first named starts first. Returns who got each container.
fn order_of_grants(policy: &str, node: (i64, i64), apps: [(&str, i64, i64); 2]) -> (String, i64, i64) {
    let mut run =
        Run::new(&Conf::fair().element("root", "defaultQueueSchedulingPolicy", policy).queue("root.q"));
    run.nodes(1, node.0, node.1);
    for (name, mb, vcores) in apps {
        run.unmanaged(name, name, "q").ask(name, 100, mb, vcores).tick(1);
    }
    let (mut order, mut before) = (String::new(), [0, 0]);
    for _ in 0..10 {
        let after = run.beat(1).containers(["A", "B"]);
        order += &"A".repeat(after[0] - before[0]);
        order += &"B".repeat(after[1] - before[1]);
        before = after;
    }
    let root = &run.seen().queues["root"];
    (order, root.used_mb, root.used_vcores)
}

#[test]
fn drf_evens_out_dominant_shares_and_the_earlier_app_wins_the_opening_tie() {
    let (a, b, node) = (("A", 4096, 1), ("B", 1024, 3), (18_432, 9));
    assert_eq!(order_of_grants("drf", node, [a, b]), ("ABABA".into(), 14_336, 9));
    assert_eq!(order_of_grants("drf", node, [b, a]), ("BAABA".into(), 14_336, 9));
}

#[test]
fn sharing_by_memory_alone_short_changes_the_app_that_needs_memory() {
    let (apps, node) = ([("A", 1024, 2), ("B", 2048, 1)], (10_240, 10));
    assert_eq!(order_of_grants("drf", node, apps), ("ABABAB".into(), 9216, 9));
    assert_eq!(order_of_grants("fair", node, apps), ("ABAABA".into(), 8192, 10));
}

fn batch_and_adhoc() -> Run {
    let mut run = Run::new(&Conf::capacity(
        "root.queues=batch,adhoc
         root.batch.capacity=60 root.batch.maximum-capacity=80 root.batch.ordering-policy=fair
         root.adhoc.capacity=40 root.adhoc.maximum-capacity=60",
    ));
    run.nodes(10, 10_240, 10);
    run
}

/// Each user runs one app, named after them, that wants more than there is.
fn saturate<const N: usize>(mut run: Run, users: [(&str, &str); N]) -> [usize; N] {
    for (user, queue) in users {
        run.submit(user, user, queue, 1024);
    }
    run.beat(1);
    for (user, _) in users {
        run.ask(user, 200, 1024, 1);
    }
    run.beat(12).containers(users.map(|(user, _)| user))
}

#[test]
fn two_queues_get_their_limits_from_their_percentages() {
    let view = batch_and_adhoc().view();
    let figures = |path| {
        let queue = view.queue(path).unwrap();
        let (on, apps) = (queue.partitions[0], queue.app_limits.unwrap());
        let amounts = [on.entitlement.guaranteed, on.entitlement.maximum, on.am_limit, on.user_am_limit];
        (amounts.map(|amount| amount.mb()), apps.max_apps, apps.max_apps_per_user)
    };
    assert_eq!(figures("root.batch"), ([61_440, 81_920, 8192, 6144], 6000, 6000));
    assert_eq!(figures("root.adhoc"), ([40_960, 61_440, 6144, 4096], 4000, 4000));
}

#[test]
fn one_user_stops_a_container_past_the_guarantee_and_two_reach_the_maximum() {
    assert_eq!(saturate(batch_and_adhoc(), [("ann", "batch")]), [61]);
    assert_eq!(saturate(batch_and_adhoc(), [("ann", "adhoc")]), [41]);
    assert_eq!(saturate(batch_and_adhoc(), [("ann", "batch"), ("bob", "batch")]), [40, 40]);
    assert_eq!(saturate(batch_and_adhoc(), [("ann", "adhoc"), ("bob", "adhoc")]), [41, 19]);
}

#[test]
fn two_busy_queues_settle_at_their_guarantees_and_the_larger_goes_first() {
    assert_eq!(saturate(batch_and_adhoc(), [("ann", "adhoc"), ("bob", "batch")]), [40, 60]);

    let mut run = batch_and_adhoc();
    run.submit("small", "ann", "adhoc", 1024).submit("large", "bob", "batch", 1024);
    run.step(json!({"do": "heartbeat", "nodes": ["n0"]}));
    assert_eq!(run.containers(["small", "large"]), [0, 1]);
    let to_default =
        json!({"do": "submit", "app": "lost", "user": "ann", "queue": "default", "unmanaged": true});
    assert!(run.attempt(to_default).unwrap().contains("unknown queue"));
}

#[test]
fn the_am_limit_admits_four_ams_of_two_gigabytes_and_three_for_one_user() {
    let mut run = batch_and_adhoc();
    for (app, user) in
        [("a1", "ann"), ("a2", "ann"), ("a3", "ann"), ("a4", "ann"), ("b1", "bob"), ("b2", "bob")]
    {
        run.submit(app, user, "batch", 2048);
    }
    assert_eq!(run.beat(1).containers(["a1", "a2", "a3", "a4", "b1", "b2"]), [1, 1, 1, 0, 1, 0]);
}

#[test]
fn an_am_of_the_maximum_size_is_accepted_and_a_larger_one_is_refused() {
    let mut run = Run::new(&Conf::one_queue(""));
    run.nodes(1, 16_384, 8).submit("largest", "ann", "default", 8192);
    let larger =
        json!({"do": "submit", "app": "b", "user": "ann", "queue": "default", "am_mb": 8193, "am_vcores": 1});
    assert!(run.attempt(larger).unwrap().contains("greater than maximum allowed allocation"));
    assert_eq!(run.beat(1).app("largest").mb, 8192);
}

#[test]
fn an_am_larger_than_its_queues_am_share_stays_accepted_for_ever() {
    let mut run = Run::new(&Conf::fair().queue("root.q"));
    run.nodes(1, 10_240, 8).submit("big", "ann", "q", 8192).tick(1).beat(3);
    let wait = run.wait("big");
    assert_eq!((wait.blocked.reason, wait.can_ever_run), (Reason::QueueAmLimit, false));
    assert_eq!(wait.setting.as_deref(), Some("maxAMShare"));
}

/// One user submits twenty apps to a queue of 70%. Returns what they hold, and how many apps are active.
fn twenty_apps(user_limit_factor: u32) -> (i64, u32) {
    let conf = Conf::capacity("root.queues=a,b root.a.capacity=70 root.b.capacity=30");
    let mut run = Run::new(&conf.set("root.a.user-limit-factor", user_limit_factor));
    run.nodes(10, 10_240, 10);
    for number in 0..20 {
        run.submit(&format!("app{number}"), "ann", "a", 2048);
    }
    run.beat(1).ask("app0", 200, 1024, 1).beat(12);
    let view = run.view();
    let queue = view.queue("root.a").unwrap();
    (queue.usage[Partition::DEFAULT].held().mb(), queue.app_counts.active)
}

#[test]
fn the_default_user_limit_factor_keeps_one_user_near_the_guarantee_on_an_idle_cluster() {
    assert_eq!(twenty_apps(1), (72_704, 3));
    assert_eq!(twenty_apps(2), (102_400, 5));
}
