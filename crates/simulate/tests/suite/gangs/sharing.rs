//! Gangs never wait for each other in a ring.

use heddle_testing::Conf;
use serde_json::json;

use super::{GIB, eight_slots, schedulers};

/// Situation 11: eight slots, and two jobs that each need six.
#[test]
fn two_jobs_that_would_each_hold_half_of_their_workers_run_one_after_the_other() {
    let [_, capacity, fair] = schedulers();
    for conf in [capacity.with("root.default.ordering-policy=fair"), fair] {
        let mut run = eight_slots(&conf);
        run.join("first", json!({}))
            .join("second", json!({}))
            .ask("first", 6, GIB, 1)
            .ask("second", 6, GIB, 1);
        assert_eq!(run.seconds(5).containers(["first", "second"]), [4, 4]);
    }
    for conf in schedulers() {
        let mut run = eight_slots(&conf);
        run.small("earlier", 8).gang("first", 6, 1).gang("second", 6, 1);
        for freed in 1..=8 {
            let expected = if freed < 6 { [0, 0] } else { [6, 0] };
            assert_eq!(run.complete("earlier", 1).seconds(1).containers(["first", "second"]), expected);
        }
        assert_eq!(run.finish("first").containers(["first", "second"]), [0, 6]);
    }
}

#[test]
fn a_younger_gang_starts_in_what_an_older_one_cannot_use_and_never_in_what_it_holds() {
    for conf in schedulers() {
        let mut run = eight_slots(&conf);
        run.small("service", 7).gang("older", 1, 4).gang("younger", 1, 1).seconds(1);
        assert_eq!(run.containers(["older", "younger"]), [0, 0]);
        assert_eq!(run.nodes(1, GIB, 8).seconds(1).containers(["older", "younger"]), [0, 1]);
    }
}

#[test]
fn when_the_masters_of_waiting_gangs_leave_no_room_the_youngest_gives_way() {
    for conf in schedulers() {
        let (mut run, apps) = (eight_slots(&conf), ["first", "second", "third"]);
        for app in apps {
            run.join(app, json!({"am_mb": GIB, "tags": ["heddle.gang"], "max_attempts": 1})).seconds(1);
        }
        apps.iter().fold(&mut run, |run, app| run.ask(app, 6, GIB, 1)).seconds(2);
        assert_eq!(run.containers(apps), [7, 1, 0]);
        assert_eq!((run.app("third").attempt, run.app("third").preempted), (2, 1));

        run.finish("first").seconds(2).finish("second").seconds(2).ask("third", 6, GIB, 1);
        assert_eq!(run.containers(apps), [0, 0, 7]);
    }
}

#[test]
fn an_ordinary_app_whose_master_is_in_the_way_may_finish_and_no_new_one_starts() {
    for conf in schedulers() {
        let mut run = eight_slots(&conf);
        run.join("running", json!({"am_mb": GIB})).seconds(1).gang("whole", 8, 1);
        run.ask("running", 3, GIB, 1).join("new", json!({"am_mb": GIB})).seconds(2);
        assert_eq!(run.containers(["running", "new", "whole"]), [4, 0, 0]);
        assert_eq!(["whole", "new"].map(|app| run.reason(app)), ["GANG_CROWDED", "HELD_FOR_GANG"]);
        assert_eq!(run.finish("running").seconds(1).containers(["new", "whole"]), [0, 8]);
    }
}

#[test]
fn a_running_gang_replaces_a_member_from_what_is_held_for_the_next() {
    for conf in schedulers() {
        let mut run = eight_slots(&conf);
        run.gang("running", 6, 1).gang("next", 6, 1).complete("running", 1).ask("running", 3, GIB, 1);
        assert_eq!(run.seconds(2).containers(["running", "next"]), [6, 0]);
    }
}

#[test]
fn two_users_gangs_do_not_keep_each_other_below_their_size() {
    let mut run = eight_slots(&Conf::one_queue("root.default.minimum-user-limit-percent=50"));
    run.small("earlier", 8).seconds(4).gang("ann", 7, 1).gang("bob", 7, 1).finish("earlier");
    assert_eq!(run.containers(["ann", "bob"]), [7, 0]);
    assert_eq!(run.finish("ann").containers(["bob"]), [7]);
}
