//! Which logs are uploaded and when, and how large they may grow.

use std::fs;

use heddle_wire::messages::*;

use super::scene::*;
use crate::rpc::rig::unmanaged;

const AGGREGATION: [(&str, &str); 3] = [
    HEARTBEATS,
    ("yarn.log-aggregation-enable", "true"),
    ("yarn.nodemanager.remote-app-log-dir", "$SHARED/remote"),
];

async fn job_with(scene: &Scene, context: LogAggregationContext) -> Job {
    scene.job_of(ApplicationSubmissionContext { log_aggregation_context: Some(context), ..unmanaged() }).await
}

/// The bytes of all uploads, which are not compressed.
fn uploaded(scene: &Scene) -> String {
    let files = files_under(&scene.path("remote"))
        .into_iter()
        .filter(|file| file.extension().is_none_or(|it| it != "tmp"));
    String::from_utf8_lossy(&files.flat_map(|file| fs::read(file).unwrap_or_default()).collect::<Vec<_>>())
        .into_owned()
}

async fn finish(scene: &Scene, job: &Job) {
    scene.kill(job).await;
    let status = async || scene.rig.report(job.master.app).await.log_aggregation_status();
    eventually(async || (status().await == LogAggregationStatus::Succeeded).then_some(())).await;
}

#[test]
fn a_submissions_policy_and_patterns_pick_what_is_uploaded() {
    story(&AGGREGATION, async |scene| {
        let context = LogAggregationContext {
            exclude_pattern: Some("err$".into()),
            log_aggregation_policy_class_name: Some("a.FailedContainerLogAggregationPolicy".into()),
            ..Default::default()
        };
        let mut job = job_with(scene, context).await;
        job.run(script("echo succeeded")).await;
        job.run(script("echo failed; echo excluded >&2; false")).await;

        finish(scene, &job).await;

        assert_eq!(
            ["succeeded", "failed", "excluded"].map(|word| uploaded(scene).contains(word)),
            [false, true, false]
        );
    });
}

#[test]
fn logs_that_their_container_has_made_unreadable_are_uploaded_all_the_same() {
    story(&AGGREGATION, async |scene| {
        let mut job = scene.job().await;
        job.run(script("echo closed-file; chmod 0 $LOG_DIRS/stdout")).await;
        job.run(script("echo closed-folder; chmod 0 $LOG_DIRS")).await;

        finish(scene, &job).await;

        assert_eq!(["closed-file", "closed-folder"].map(|word| uploaded(scene).contains(word)), [true, true]);
    });
}

#[test]
fn rolled_logs_go_up_while_the_container_runs_and_none_goes_twice() {
    let rolling = [
        ("yarn.nodemanager.log-aggregation.roll-monitoring-interval-seconds", "1"),
        ("yarn.nodemanager.log-aggregation.roll-monitoring-interval-seconds.min", "1"),
    ];
    story(&[&AGGREGATION[..], &rolling].concat(), async |scene| {
        let context = LogAggregationContext {
            rolled_logs_include_pattern: Some(r"\.1$".into()),
            rolled_logs_exclude_pattern: Some(String::new()),
            ..Default::default()
        };
        let mut job = job_with(scene, context).await;
        job.start(script("echo current; echo earlier >$LOG_DIRS/syslog.1; await never")).await;

        eventually(async || uploaded(scene).contains("earlier").then_some(())).await;
        assert!(!uploaded(scene).contains("current"));
        finish(scene, &job).await;

        assert_eq!(["earlier", "current"].map(|word| uploaded(scene).matches(word).count()), [1, 1]);
    });
}

#[test]
fn a_node_sends_readers_of_uploaded_logs_to_the_log_server() {
    story(
        &[&AGGREGATION[..], &[("yarn.log.server.url", "history.example:19888/logs")]].concat(),
        async |scene| {
            let mut job = scene.job().await;
            let id = job.start(script("echo gone")).await;
            job.end_of(id).await;
            finish(scene, &job).await;
            eventually(async || files_under(&scene.path("data/logs")).is_empty().then_some(())).await;

            let (node, name) = (scene.node_is(|_| true).await, name_of(id));
            let agent = ureq::Agent::config_builder().proxy(None).max_redirects(0).build().new_agent();
            let reply = agent
                .get(format!("http://{}/node/containerlogs/{name}/ann/stdout", node.http_address))
                .call()
                .unwrap();

            let NodeId { host, port } = node.node_id;
            let there = format!("http://history.example:19888/logs/{host}:{port}/{name}/{name}/ann/stdout");
            assert_eq!(reply.headers()["location"], there);
        },
    );
}

#[test]
fn a_container_that_logs_beyond_the_limit_is_ended_alone() {
    let limit = [
        ("yarn.nodemanager.container-log-monitor.enable", "true"),
        ("yarn.nodemanager.container-log-monitor.interval-ms", "50"),
        ("yarn.nodemanager.container-log-monitor.dir-size-limit-bytes", "100000"),
    ];
    story(&limit, async |scene| {
        let mut job = scene.job().await;
        let modest = job.start(script("head -c 50000 /dev/zero; await go")).await;

        let (status, why) = job.run(script("head -c 200000 /dev/zero; await never")).await;

        assert!(status == -109 && why.contains("dir-size-limit-bytes"), "{why}");
        scene.write("go", "");
        assert_eq!(job.end_of(modest).await.0, 0);
    });
}
