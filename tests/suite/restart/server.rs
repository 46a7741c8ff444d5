//! A real server is killed and started again.

use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};

use crate::console::rig::{QUEUES, Rig, assert_has, capacity_xml, eventually};
use crate::life::client::{site, size};
use crate::run::site::{Running, Site, outcome};
use crate::support::Server;

pub fn lasting(settings: &[(&str, &str)]) -> Server {
    Server::new(&[("yarn-site.xml", &site(settings)), ("capacity-scheduler.xml", &capacity_xml(&QUEUES))])
        .lasting()
}

pub fn started(mut server: Server) -> Rig {
    server.start();
    Rig::on(server)
}

pub fn restarted(rig: Rig) -> Rig {
    let mut server = rig.api.server;
    server.kill();
    started(server)
}

#[test]
fn a_framework_on_the_json_api_carries_on_with_its_containers() {
    let rig = started(lasting(&[]));
    let (app, mut master) = rig.run(json!({"name": "<keeps>", "tags": ["x"]}));
    let granted = rig.grant(&mut rig.node("n1:1"), &mut master, 2);
    let (path, before) = (master.path.clone(), rig.rest(&format!("apps/{app}"))["app"].clone());

    let rig = restarted(rig);
    assert_eq!(rig.api.refusal(&path, json!({"responseId": 5})), (400, "NOT_REGISTERED".into()));
    assert_eq!(
        rig.api.refusal("nodes/n1:1/heartbeat", json!({"responseId": 5})),
        (404, "UNKNOWN_NODE".into())
    );
    assert_eq!(rig.metrics()["heddle_awaited_nodes"], 1.0);
    let finished = json!([{"id": granted[1]["id"], "exitStatus": 3}]);
    rig.api.post(
        "nodes/n1:1/register",
        json!({"size": size(8192), "containers": [granted[0]], "finished": finished}),
    );
    let attempt = Value::from(path.split('/').nth(1).unwrap());
    assert_eq!(rig.api.master(&attempt).until("completed", json!({})), finished);

    let after = eventually("the container to count", || {
        Some(rig.rest(&format!("apps/{app}"))["app"].clone()).filter(|app| app["runningContainers"] == 1)
    });
    for field in ["name", "user", "queue", "state", "startedTime", "applicationTags"] {
        assert_eq!(after[field], before[field], "{field}");
    }
    assert_eq!((rig.metrics()["heddle_recovering"], rig.metrics()["heddle_epoch"]), (0.0, 1.0));
}

#[test]
fn a_command_on_an_agent_runs_once_across_two_crashes_and_its_logs_are_found_after_a_third() {
    let mut site = Site::with("", Server::lasting);
    let _agent = site.agent(1024);
    let mut run = Running::start(
        &mut site.script("-n 2", "echo began $HEDDLE_COPY; await go; echo ended $HEDDLE_COPY"),
    );
    run.prints("began 0");
    let app = site.app();
    site.server.crash_and_restart();
    eventually("the container", || (site.json("cluster")["usage"]["used"]["containers"] == 1).then_some(()));

    site.server.kill();
    site.open("go");
    run.prints("ended 0");
    site.server.start();
    let (status, out, err) = run.finish();
    assert_eq!((status, &*out), (0, "began 1\nended 1\n"), "{err}");

    site.server.crash_and_restart();
    eventually("the node", || site.json("cluster")["nodes"]["RUNNING"].as_u64().filter(|&nodes| nodes == 1));
    let (status, out, err) = outcome(&mut site.heddle(&format!("logs {app} -raw -log_files stdout")));
    assert_eq!((status, &*out), (0, "began 0\nended 0\nbegan 1\nended 1\n"), "{err}");
}

#[test]
fn changes_made_over_rest_are_kept_until_they_are_dropped_on_purpose() {
    let rig = started(lasting(&[]));
    let queue = |path, capacity| json!({"queue-name": path, "params": {"entry": [{"key": "capacity", "value": capacity}]}});
    let change = json!({"add-queue": [queue("root.new", 10)], "update-queue": [queue("root.default", 40)]});
    assert_eq!(rig.change("PUT", "scheduler-conf", change).status, 200);
    let app = rig.submit("ann", "new", 1024);

    let rig = restarted(rig);
    assert_eq!(rig.api.get(&format!("apps/{app}"))["queue"], "root.new");

    let mut server = rig.api.server;
    server.kill();
    let other_shares = [("root.default.capacity", "25"), ("root.数据.capacity", "50")];
    server.write("capacity-scheduler.xml", &capacity_xml(&[&QUEUES[..], &other_shares].concat()));
    assert_has(&server.refusal(), &["no longer suit the files", "heddle.store.forget-scheduler-conf=true"]);
    server.arguments.push("-Dheddle.store.forget-scheduler-conf=true".into());
    assert_eq!(started(server).api.get(&format!("apps/{app}"))["queue"], "root.default");
}

#[test]
fn the_store_keeps_only_the_latest_finished_applications() {
    let rig = started(lasting(&[("yarn.resourcemanager.max-completed-applications", "2")]));
    let apps: Vec<_> = (0..5).map(|_| rig.submit("ann", "default", 1024)).collect();
    for app in &apps[..4] {
        assert_eq!(rig.change("PUT", &format!("apps/{app}/state"), json!({"state": "KILLED"})).status, 200);
    }
    let mut server = rig.api.server;
    server.kill();
    server.write("yarn-site.xml", &site(&[]));
    let listed = started(server).rest("apps")["apps"]["app"].clone();
    assert_eq!(
        listed.as_array().unwrap().iter().map(|app| app["id"].as_str().unwrap()).collect::<Vec<_>>(),
        apps[2..]
    );
}

#[test]
fn with_recovery_turned_off_nothing_is_stored() {
    let rig = started(lasting(&[("yarn.resourcemanager.recovery.enabled", "false")]));
    rig.submit("ann", "default", 1024);
    let rig = restarted(rig);
    assert_eq!(rig.api.get("cluster")["apps"]["accepted"], 0);
    assert!(!rig.api.server.data().join("store").exists());
}

#[test]
fn a_node_outlasts_a_server_that_is_frozen_for_longer_than_its_expiry() {
    let rig = Rig::with(&[("yarn.nm.liveness-monitor.expiry-interval-ms", "4000")], &[]);
    let mut node = rig.node("n1:1");
    node.call(json!({}));
    // Only the real clock can freeze a process.
    rig.api.server.signal("STOP");
    sleep(Duration::from_secs(6));
    rig.api.server.signal("CONT");
    eventually("the lapse to be noticed", || {
        (rig.metrics()["heddle_lapse_seconds_total"] > 4.0).then_some(())
    });
    node.call(json!({}));
}
