//! Capacity's rules that no recording shows.

use heddle_policy::reason::{Figure, Reason};
use heddle_testing::Conf;
use serde_json::json;

use crate::run::Run;

const GREEDY: &str = "maximum-am-resource-percent=1 user-limit-factor=10";

#[test]
fn a_user_of_double_weight_gets_twice_as_much_and_one_container_over() {
    let conf = Conf::one_queue(GREEDY)
        .with("root.default.minimum-user-limit-percent=10 root.default.user-settings.ann.weight=2");
    let mut run = Run::new(&conf);
    run.nodes(3, 10_240, 10);
    for user in ["ann", "bob"] {
        run.unmanaged(user, user, "default").ask(user, 100, 1024, 1);
    }
    assert_eq!(run.beat(10).containers(["ann", "bob"]), [21, 9]);
}

#[test]
fn queue_priority_decides_between_queues_that_are_both_below_their_guarantees() {
    let conf = Conf::capacity("root.queues=a,b root.a.capacity=50 root.b.capacity=50 root.b.priority=1")
        .with(GREEDY);
    let after_six = |conf: &Conf| {
        let mut run = Run::new(conf);
        run.nodes(1, 10_240, 10).unmanaged("a", "ann", "a").unmanaged("b", "bob", "b");
        run.ask("a", 10, 1024, 1).ask("b", 10, 1024, 1).beat(6).containers(["a", "b"])
    };
    assert_eq!(after_six(&conf), [3, 3]);
    assert_eq!(after_six(&conf.with("root.ordering-policy=priority-utilization")), [1, 5]);
}

#[test]
fn drf_ordering_in_a_leaf_evens_out_dominant_shares_where_fair_ordering_evens_out_memory() {
    let share = |ordering: &str| {
        let conf = Conf::one_queue(GREEDY).set("root.default.ordering-policy", ordering);
        let mut run = Run::new(
            &conf.with("resource-calculator=org.apache.hadoop.yarn.util.resource.DominantResourceCalculator"),
        );
        run.nodes(1, 10_240, 10).unmanaged("A", "ann", "default").unmanaged("B", "bob", "default");
        run.ask("A", 10, 1024, 2).ask("B", 10, 2048, 1).beat(10).containers(["A", "B"])
    };
    assert_eq!((share("drf"), share("fair")), ([3, 3], [4, 2]));
}

#[test]
fn a_parents_limit_on_parallel_apps_spans_its_leaves() {
    let conf = Conf::capacity(
        "root.queues=p root.p.capacity=100 root.p.queues=a,b root.p.a.capacity=50 root.p.b.capacity=50",
    );
    let mut run = Run::new(&conf.with(GREEDY).with("root.p.max-parallel-apps=1"));
    run.nodes(1, 8192, 8).submit("first", "ann", "a", 1024).submit("second", "bob", "b", 1024).beat(2);
    let wait = run.wait("second");
    assert_eq!((wait.blocked.reason, &*wait.queue), (Reason::QueueRunningApps, "root.p"));
    assert_eq!(run.finish("first").beat(1).app("second").containers, 1);
}

#[test]
fn a_request_too_large_for_the_headroom_holds_up_the_apps_behind_it() {
    let conf =
        Conf::capacity("root.queues=a,b root.a.capacity=50 root.a.maximum-capacity=50 root.b.capacity=50");
    let mut run = Run::new(&conf.with(GREEDY));
    run.nodes(1, 8192, 8).unmanaged("large", "ann", "a").unmanaged("small", "bob", "a");
    run.ask("large", 2, 3072, 1).ask("small", 1, 1024, 1).beat(3);
    assert_eq!(run.containers(["large", "small"]), [1, 0]);
    assert_eq!(run.wait("large").blocked.reason, Reason::QueueMaximum);
    assert_eq!(
        (run.wait("small").blocked.reason, run.wait("small").place_in_line),
        (Reason::BehindBlockedRequest, 2)
    );
}

#[test]
fn a_full_queue_stops_at_an_app_that_asks_for_nothing_and_says_so_to_the_one_behind_it() {
    let conf =
        Conf::capacity("root.queues=a,b root.a.capacity=50 root.a.maximum-capacity=62.5 root.b.capacity=50");
    let mut run = Run::new(&conf.with(GREEDY));
    run.nodes(2, 4096, 4).unmanaged("content", "ann", "a").ask("content", 1, 3072, 1).beat(1);
    run.unmanaged("late", "bob", "a").ask("late", 2, 2048, 1).beat(3);

    assert_eq!((run.app("late").containers, run.app("late").reserved_mb), (0, 2048));
    assert_eq!(run.wait("late").blocked.reason, Reason::QueueMaximum);
}

/// One plain node and one node labelled `fast`, each of 2 GiB. The app asks for plain nodes only.
fn with_a_labelled_node(exclusive: bool) -> Run {
    let labels = "yarn.node-labels.enabled=true root.accessible-node-labels.fast.capacity=100
                  root.default.accessible-node-labels.fast.capacity=100";
    let mut run = Run::new(&Conf::one_queue(GREEDY).with(labels));
    run.step(json!({"do": "add_label", "label": "fast", "exclusive": exclusive})).nodes(1, 2048, 2);
    run.step(json!({"do": "add_node", "node": "f0", "mb": 2048, "vcores": 2, "label": "fast"}));
    run.unmanaged("app", "ann", "default").ask("app", 5, 1024, 1).beat(8);
    run
}

#[test]
fn an_idle_partition_is_lent_only_if_it_is_not_exclusive() {
    assert_eq!(with_a_labelled_node(true).app("app").by_node, [("n0".into(), 2)].into());
    assert_eq!(with_a_labelled_node(false).app("app").by_node, [("f0".into(), 2), ("n0".into(), 2)].into());
}

#[test]
fn a_request_too_large_for_a_lent_partition_blocks_it_for_those_behind() {
    let mut run = with_a_labelled_node(false);
    run.finish("app").nodes(1, 4096, 4).unmanaged("filler", "cat", "default");
    run.step(json!({"do": "ask", "app": "filler", "blacklist_add": ["f0"]}))
        .ask("filler", 6, 1024, 1)
        .beat(8);
    let one = |priority, mb| json!({"priority": priority, "mb": mb, "vcores": 1, "count": 1});
    run.unmanaged("first", "ann", "default").request("first", json!([one(1, 3072), one(2, 1024)]));
    run.unmanaged("second", "bob", "default").ask("second", 1, 1024, 1).beat(16);

    assert_eq!(run.containers(["filler", "first", "second"]), [6, 0, 0]);
    assert_eq!(reasons(&run, "first"), [Reason::ClusterFull, Reason::BehindBlockedRequest]);
    assert_eq!(reasons(&run, "second"), [Reason::BehindBlockedRequest]);

    run.ask("first", 0, 3072, 1);
    assert_eq!([reasons(&run, "first"), reasons(&run, "second")], [[Reason::NextHeartbeat]; 2]);
    assert_eq!(run.beat(16).containers(["first", "second"]), [1, 1]);
}

#[test]
fn a_request_for_one_host_is_served_although_a_later_one_blocks_the_queue_on_other_hosts() {
    let conf = "root.queues=a,b root.a.capacity=25 root.a.maximum-capacity=25 root.b.capacity=75";
    let mut run = Run::new(&Conf::capacity(conf).with(GREEDY));
    run.nodes(1, 4096, 4)
        .step(json!({"do": "add_node", "node": "far", "rack": "/r1", "mb": 4096, "vcores": 4}));
    let at = |location, relax| json!({"priority": 0, "location": location, "mb": 1024, "vcores": 1, "count": 1, "relax": relax});
    run.unmanaged("app", "ann", "a").ask("app", 1, 4096, 1);
    run.request("app", json!([at("far", true), at("/r1", false), at("*", false)]));

    run.step(json!({"do": "heartbeat", "nodes": ["n0"]})).step(json!({"do": "heartbeat", "nodes": ["far"]}));

    assert_eq!(run.app("app").by_node, [("far".into(), 1)].into());
}

fn reasons(run: &Run, app: &str) -> Vec<Reason> {
    run.waits(app).iter().map(|wait| wait.blocked.reason).collect()
}

#[test]
fn a_request_behind_one_that_no_node_can_hold_is_not_said_to_wait_for_locality() {
    let mut run = Run::new(&Conf::one_queue(GREEDY).with("node-locality-delay=2"));
    run.nodes(3, 2048, 2).nodes(1, 4096, 4).unmanaged("app", "ann", "default");
    run.step(json!({"do": "ask", "app": "app", "blacklist_add": ["n3"]}));
    let at = |location| json!({"priority": 2, "location": location, "mb": 1024, "vcores": 1, "count": 1});
    run.ask("app", 1, 4096, 1).request("app", json!([at("elsewhere"), at("/far"), at("*")])).beat(16);

    assert_eq!(run.containers(["app"]), [0]);
    assert_eq!(reasons(&run, "app"), [Reason::Blacklisted, Reason::BehindBlockedRequest]);
}

#[test]
fn a_reservation_on_a_node_that_is_blacklisted_later_promises_nothing() {
    let mut run = Run::new(&Conf::one_queue(GREEDY));
    run.nodes(2, 4096, 4).unmanaged("small", "ann", "default").ask("small", 2, 2048, 1).beat(1);
    run.unmanaged("large", "bob", "default").ask("large", 1, 3072, 1).beat(1);
    assert_eq!(run.app("large").reserved_mb, 3072);

    run.step(json!({"do": "ask", "app": "large", "blacklist_add": ["n0", "n1"]}));
    run.step(json!({"do": "remove_node", "node": "n1"})).finish("small").beat(4);

    assert_eq!(run.containers(["large"]), [0]);
    assert_eq!(reasons(&run, "large"), [Reason::NodesReserved]);
}

#[test]
fn a_node_takes_its_containers_into_its_new_partition() {
    let mut run = with_a_labelled_node(true);
    let view = run.step(json!({"do": "label_node", "node": "n0", "label": "fast"})).view();
    let fast = view.partition("fast").unwrap();
    assert_eq!((view.partitions[fast.index()].total.mb(), view.root().usage[fast].held().mb()), (4096, 2048));
    assert_eq!(run.wait("app").blocked.reason, Reason::NoNodes);
}

#[test]
fn a_queue_made_on_demand_shares_by_weight_and_goes_after_five_idle_minutes() {
    let mut run = Run::new(&Conf::capacity(
        "root.queues=fixed root.fixed.capacity=3w root.auto-queue-creation-v2.enabled=true",
    ));
    let guaranteed =
        |run: &Run, path| run.view().queue(path).map(|queue| queue.partitions[0].entitlement.guaranteed.mb());
    run.nodes(1, 8192, 8).submit("app", "ann", "root.team.ann", 1024).beat(1);
    assert_eq!((guaranteed(&run, "root.team.ann"), guaranteed(&run, "root.fixed")), (Some(2048), Some(6144)));
    run.finish("app").tick(300);
    assert!(guaranteed(&run, "root.team.ann").is_some());
    run.tick(10);
    assert_eq!((guaranteed(&run, "root.team"), guaranteed(&run, "root.fixed")), (None, Some(8192)));
}

#[test]
fn leaves_made_from_a_template_pass_their_guarantee_on_when_they_fall_idle() {
    let mut run = Run::new(&Conf::capacity(
        "root.queues=users root.users.capacity=100 root.users.auto-create-child-queue.enabled=true
         root.users.leaf-queue-template.capacity=50 queue-mappings=u:%user:users.%user",
    ));
    run.nodes(1, 8192, 8);
    for user in ["ann", "bob", "cat"] {
        run.submit(user, user, "default", 1024);
    }
    let of_cat =
        |run: &Run| run.view().queue("root.users.cat").unwrap().partitions[0].entitlement.guaranteed.mb();
    assert_eq!(of_cat(&run), 0);
    assert_eq!(of_cat(run.beat(3).finish("ann").tick(10)), 4096);
}

#[test]
fn the_classic_rules_count_active_apps_whatever_the_size_of_their_ams() {
    let three_apps = |conf: Conf| {
        let mut run = Run::new(&conf.with("maximum-am-resource-percent=0.125"));
        run.nodes(2, 8192, 8);
        for app in ["a", "b", "c"] {
            run.submit(app, app, "default", 2048);
        }
        (run.beat(3).containers(["a", "b", "c"]), run.wait("c").blocked.limit)
    };
    assert_eq!(three_apps(Conf::one_queue("")).0, [1, 0, 0]);
    assert_eq!(three_apps(Conf::one_queue("heddle.scheduler.rules=classic")), ([1, 1, 0], Figure::Apps(2)));
}

#[test]
fn headroom_is_what_the_user_limit_and_the_free_space_both_allow() {
    let mut run = Run::new(&Conf::capacity(
        "root.queues=a,b root.a.capacity=50 root.b.capacity=50 root.b.user-limit-factor=2",
    ));
    run.nodes(1, 8192, 8).submit("app", "ann", "a", 1024).beat(1).ask("app", 0, 1024, 1);
    assert_eq!(run.app("app").headroom_mb, 3072);
    run.unmanaged("other", "bob", "b").ask("other", 1, 6144, 1).beat(1).ask("app", 0, 1024, 1);
    assert_eq!(run.app("app").headroom_mb, 1024);
}

#[test]
fn a_user_who_stops_asking_on_one_partition_makes_way_on_another() {
    let labels = "yarn.node-labels.enabled=true root.accessible-node-labels.fast.capacity=100
                  root.default.accessible-node-labels.fast.capacity=100 root.default.minimum-user-limit-percent=25";
    let mut run = Run::new(&Conf::one_queue(GREEDY).with(labels));
    run.step(json!({"do": "add_label", "label": "fast"})).nodes(1, 2048, 2);
    run.step(json!({"do": "add_node", "node": "f0", "mb": 8192, "vcores": 8, "label": "fast"}));
    run.unmanaged("plain", "bob", "default").ask("plain", 1, 1024, 1).unmanaged("fast", "ann", "default");
    run.request("fast", json!([{"priority": 1, "mb": 1024, "vcores": 1, "count": 8, "label": "fast"}]));
    run.step(json!({"do": "heartbeat", "nodes": ["f0"], "rounds": 8}));
    assert_eq!(run.wait("fast").blocked.reason, Reason::UserLimit);
    assert_eq!(run.beat(8).containers(["plain", "fast"]), [1, 8]);
}

#[test]
fn a_user_at_their_limit_may_trade_a_reservation_on_a_lent_node_for_a_container() {
    let mut run = Run::new(&Conf::capacity(
        "yarn.node-labels.enabled=true root.queues=a,b root.a.capacity=75 root.b.capacity=25
         root.accessible-node-labels.x.capacity=100 root.a.accessible-node-labels.x.capacity=100",
    ));
    run.step(json!({"do": "add_label", "label": "x", "exclusive": false})).nodes(1, 16384, 16);
    for node in ["lent", "unheard"] {
        run.step(json!({"do": "add_node", "node": node, "mb": 4096, "vcores": 4, "label": "x"}));
    }
    run.unmanaged("owner", "bob", "a");
    run.request("owner", json!([{"priority": 1, "mb": 1024, "vcores": 1, "count": 1, "label": "x"}])).beat(1);
    run.unmanaged("app", "ann", "b").ask("app", 3, 4096, 1);
    run.step(json!({"do": "heartbeat", "nodes": ["n0"], "rounds": 4}));
    run.step(json!({"do": "heartbeat", "nodes": ["lent"], "rounds": 5}));
    assert_eq!((run.app("app").containers, run.app("app").reserved_mb), (2, 4096));

    run.step(json!({"do": "heartbeat", "nodes": ["n0"]}));

    assert_eq!((run.app("app").containers, run.app("app").reserved_mb), (3, 0));
}
