//! Space is held for a gang, and only for as long as that helps.

use heddle_actors::cluster::AppState;
use serde_json::json;

use super::{GIB, eight_slots, schedulers};
use crate::run::Run;

#[test]
fn a_stream_of_small_jobs_cannot_starve_a_gang() {
    for conf in schedulers() {
        let mut run = eight_slots(&conf);
        run.small("stream", 1000).gang("training", 3, 2).seconds(1);
        assert_eq!(run.reason("training"), "GANG_GATHERING");

        let mut ended = 0;
        while run.containers(["training"]) == [0] {
            run.complete("stream", 1).seconds(1);
            ended += 1;
            assert!(ended <= 8, "{:?}", run.seen());
            assert!(ended > 5 || run.reason("stream") == "HELD_FOR_GANG");
        }
        assert_eq!(run.seconds(1).containers(["training", "stream"]), [3, 2]);
    }
}

#[test]
fn a_gang_looks_further_when_the_nodes_that_it_waits_for_never_empty() {
    for conf in schedulers() {
        let mut run = Run::new(&conf);
        run.nodes(3, 2 * GIB, 8).small("service", 6).nodes(1, 2 * GIB, 8).small("stream", 1000);
        run.gang("training", 1, 2);
        let waited = (1..60).find(|_| run.complete("stream", 1).seconds(1).containers(["training"]) == [1]);
        assert!(waited.is_some_and(|seconds| seconds < 20), "{waited:?}");
    }
}

#[test]
fn short_work_uses_the_space_being_gathered_and_long_work_does_not() {
    for conf in schedulers() {
        let mut run = eight_slots(&conf);
        run.small("long", 4).gang("training", 8, 1).small("plain", 2);
        run.join("slow", json!({"lifetime": 600})).ask("slow", 2, GIB, 1);
        run.join("quick", json!({"lifetime": 30})).ask("quick", 2, GIB, 1).seconds(2);
        assert_eq!(run.containers(["plain", "slow", "quick", "training"]), [0, 0, 2, 0]);

        // Only short work is in the way now, and no more of it may put the gang off.
        run.finish("long").join("later", json!({"lifetime": 50})).ask("later", 2, GIB, 1);
        run.join("sooner", json!({"lifetime": 10})).ask("sooner", 2, GIB, 1).seconds(2);
        assert_eq!(run.containers(["later", "sooner", "training"]), [0, 2, 0]);
        assert_eq!(run.seconds(27).containers(["quick", "training"]), [0, 8]);
    }
}

#[test]
fn a_gang_times_out_with_its_reason_and_what_was_held_goes_to_others() {
    for conf in schedulers() {
        let mut run = eight_slots(&conf);
        run.small("service", 3)
            .join("training", json!({"tags": ["Heddle.Gang=6", "heddle.gang-timeout=20"]}));
        run.ask("training", 6, GIB, 1).small("other", 5).seconds(18);
        assert_eq!((run.app("training").state, run.containers(["other"])), (AppState::Running, [0]));

        let training = run.seconds(2).app("training");
        assert_eq!((training.state, run.containers(["other"])), (AppState::Killed, [5]));
        for part in
            ["gang of 6 containers did not start within 20 s", "[GANG_GATHERING]", "gathered <memory:5120"]
        {
            assert!(training.diagnostics.contains(part), "{}", training.diagnostics);
        }
    }
}

#[test]
fn a_gang_that_is_too_large_or_not_yet_asked_for_in_full_holds_nothing() {
    for conf in schedulers() {
        let mut run = eight_slots(&conf);
        run.gang("many", 10, 1).gang("wide", 3, 3).join("partial", json!({"tags": ["heddle.gang=4"]}));
        run.ask("partial", 3, GIB, 1).small("other", 4);
        assert_eq!(run.containers(["many", "wide", "partial", "other"]), [0, 0, 0, 4]);
        assert_eq!(
            ["many", "wide", "partial"].map(|app| run.reason(app)),
            ["GANG_TOO_LARGE", "GANG_TOO_LARGE", "GANG_INCOMPLETE"]
        );
        assert_eq!((run.wait("many").can_ever_run, run.wait("many").setting), (false, None));

        assert_eq!(run.ask("partial", 4, GIB, 1).containers(["partial"]), [4]);
        assert_eq!(run.nodes(3, 4 * GIB, 8).seconds(1).containers(["many"]), [10]);
    }
}

#[test]
fn members_of_several_sizes_keep_to_their_hosts_and_off_the_blacklist() {
    for conf in schedulers() {
        let mut run = Run::new(&conf);
        run.nodes(4, 4 * GIB, 8).join("training", json!({"tags": ["heddle.gang"]}));
        let want = |priority, location, gib: i64, count, relax| json!({"priority": priority, "location": location, "mb": gib * GIB, "vcores": 1, "count": count, "relax": relax});
        let chief =
            [want(0, "n1", 1, 1, true), want(0, "/default-rack", 1, 1, false), want(0, "*", 1, 1, false)];
        let requests = [&chief[..], &[want(1, "*", 4, 2, true)]].concat();
        run.step(json!({"do": "ask", "app": "training", "requests": requests, "blacklist_add": ["n0"]}));
        let hosts: Vec<_> = run.app("training").by_node.into_keys().map(|host| host.to_string()).collect();
        assert_eq!((hosts.join(" "), run.app("training").mb), ("n1 n2 n3".to_owned(), 9 * GIB));
    }
}

#[test]
fn a_tag_that_cannot_be_meant_refuses_the_submission() {
    let mut run = eight_slots(&schedulers()[0]);
    let why = run.attempt(
        json!({"do": "submit", "app": "a", "user": "a", "unmanaged": true, "tags": ["heddle.gang=six"]}),
    );
    assert!(why.is_some_and(|why| why.contains("heddle.gang=six must end in a whole number")));
}
