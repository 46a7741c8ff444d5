//! `heddle tune`, on workloads from files.

use std::process::Output;

use heddle_testing::folder::Folder;
use serde_json::{Value, json};

use crate::support::heddle;

const TWO_QUEUES: &str =
    "C.root.queues=batch,production; C.root.batch.capacity=90; C.root.production.capacity=10";
const GOAL: &str = "production waits under 20s for 95% of its containers";

/// Ten nodes of 10 GiB. Every two minutes a production job wants 40 containers for a minute.
fn tune(folder: Folder, options: &[&str]) -> Output {
    let job = |at: u64| {
        let task = json!({"count": 40, "container.start.ms": 0, "container.end.ms": 60_000, "container.priority": 1, "container.type": "map"});
        json!({"am.type": "mapreduce", "job.start.ms": at * 120_000, "job.end.ms": at * 120_000 + 60_000, "job.queue.name": "production", "job.tasks": [task]})
    };
    let lines: String = [json!({"num.nodes": 10, "num.racks": 1})]
        .into_iter()
        .chain((0..9).map(job))
        .map(|it| format!("{it}\n"))
        .collect();
    let folder = folder.with("day.json", lines);
    let conf = folder.source().dir.unwrap();
    heddle().arg("tune").arg(conf.join("day.json")).arg("--conf").arg(conf).args(options).output().unwrap()
}

fn answer(folder: Folder, options: &[&str]) -> Value {
    let output = tune(folder, &[options, &["--json"]].concat());
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
}

fn added(answer: &Value) -> String {
    answer["diff"].as_str().unwrap().lines().skip(2).filter(|line| line.starts_with('+')).collect()
}

#[test]
fn two_limits_that_hide_each_other_are_both_lifted_and_nothing_else_changes() {
    let found = answer(
        Folder::capacity(&format!(
            "{TWO_QUEUES}; C.root.production.maximum-capacity=10; C.maximum-am-resource-percent=0.4"
        )),
        &["--goal", GOAL],
    );

    assert_eq!(
        (&found["isBetter"], &found["goals"][0]["isMet"], &found["heldOutApps"]),
        (&json!(true), &json!(true), &json!(3))
    );
    let added = added(&found);
    assert!(
        added.contains("<value>100</value>") && added.contains("production.user-limit-factor"),
        "{added}"
    );
    assert!(!added.contains("production.maximum-am") && !added.contains("ordering"), "{added}");
}

#[test]
fn under_fair_it_raises_a_maximum() {
    let allocations = r#"<queue name="production"><maxResources>10240 mb, 10 vcores</maxResources></queue>"#;
    let found = answer(Folder::fair("", allocations), &["--goal", GOAL]);

    assert!(
        added(&found).contains("<maxResources>100%</maxResources>") && found["goals"][0]["isMet"] == true,
        "{found}"
    );
}

#[test]
fn it_says_when_nothing_is_better_and_finds_the_fewest_nodes() {
    let roomy = || Folder::capacity(&format!("{TWO_QUEUES}; C.root.production.user-limit-factor=10"));
    for (goal, why) in
        [(GOAL, "met already"), ("production finishes under 30s on average", "no change that it tried")]
    {
        let found = answer(roomy(), &["--goal", goal]);
        assert!(found["verdict"].as_str().unwrap().contains(why) && found["diff"] == "", "{found}");
    }
    // On four nodes, one of a job's 41 containers waits.
    for (goal, nodes) in [(GOAL, 4), ("production waits under 20s for 100%", 5)] {
        assert_eq!(
            answer(roomy(), &["--goal", goal, "--fewest-nodes"])["nodes"],
            json!({"before": 10, "after": nodes})
        );
    }
}

#[test]
fn a_wrong_goal_is_named() {
    for (goal, says) in [
        ("prod waits under 1m", "queues are production"),
        ("production waits under ages", "\"ages\" is not a time"),
    ] {
        let output = tune(Folder::capacity(TWO_QUEUES), &["--goal", goal]);
        assert!(
            !output.status.success() && String::from_utf8_lossy(&output.stderr).contains(says),
            "{output:?}"
        );
    }
}
