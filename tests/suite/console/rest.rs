//! Hadoop's REST API and JMX, as the tools that read them expect.

use serde_json::{Value, json};

use super::rig::{Rig, assert_has, eventually};
use crate::life::client::site;

fn names(rig: &Rig, query: &str) -> Vec<String> {
    let apps = rig.rest(&format!("apps{query}"))["apps"]["app"].as_array().cloned().unwrap_or_default();
    apps.iter().map(|app| app["name"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_job_is_submitted_moved_and_killed_over_rest() {
    let rig = Rig::with(&[("yarn.cluster.max-application-priority", "5")], &[]);
    let mut node = rig.node("n1:1");
    let id = rig.change("POST", "apps/new-application", Value::Null).json()["application-id"]
        .as_str()
        .unwrap()
        .to_owned();
    let xml = format!(
        "\u{feff}<application-submission-context>\r\n<application-id>{id}</application-id><queue> default </queue>\
         <resource><memory>1024</memory><vCores>1</vCores></resource><am-container-spec><commands><command>a &amp;&amp; b</command></commands>\
         <environment><entry><key>K</key><value>v</value></entry></environment></am-container-spec></application-submission-context>"
    );
    let accepted =
        rig.send("POST", "/ws/v1/cluster/apps?user.name=ann", &[("content-type", "application/xml")], &xml);
    assert_eq!(accepted.status, 202, "{}", accepted.text);
    assert!(accepted.headers["location"].to_str().unwrap().ends_with(&format!("/ws/v1/cluster/apps/{id}")));
    assert_eq!(node.until("launch", json!({}))[0]["command"], "a && b");

    let put = |what: &str, body| rig.change("PUT", &format!("apps/{id}/{what}"), body).json();
    assert_eq!(put("priority", json!({"priority": "9"})), json!({"priority": 5}));
    assert_eq!(put("queue", json!({"queue": "ad-hoc"})), json!({"queue": "root.ad-hoc"}));
    let timeout = put(
        "timeout",
        json!({"timeout": {"type": "LIFETIME", "expiryTime": "2100-01-01T01:00:00.000+0100"}}),
    );
    assert_eq!(timeout["timeout"]["expiryTime"], "2100-01-01T00:00:00.000+0000");
    let app = &rig.rest(&format!("apps/{id}"))["app"];
    assert_eq!(
        (&app["user"], &app["finalStatus"], &app["allocatedMB"]),
        (&json!("ann"), &json!("UNDEFINED"), &json!(1024))
    );

    assert_eq!(
        put("state", json!({"state": "KILLED", "diagnostics": "too slow"})),
        json!({"state": "KILLED"})
    );
    assert_has(rig.rest(&format!("apps/{id}"))["app"]["diagnostics"].as_str().unwrap(), &["too slow"]);
    assert_eq!(rig.rest("metrics")["clusterMetrics"]["appsKilled"], 1);
}

#[test]
fn every_filter_narrows_the_list() {
    let rig = Rig::start();
    assert_eq!(rig.rest("apps"), json!({"apps": {}}));
    rig.node("n1:1");
    rig.run(json!({"name": "spark", "type": "SPARK", "tags": ["Livy-1"]}));
    rig.submit("bob", "ad-hoc", 1024);
    let killed = rig.submit("cat", "数据", 1024);
    rig.change("PUT", &format!("apps/{killed}/state"), json!({"state": "KILLED"}));

    for (query, expected) in [
        ("/?state=Running", &["spark"][..]),
        ("?states=accepted,KILLED", &["bob's job", "cat's job"]),
        ("?finalStatus=KILLED", &["cat's job"]),
        ("?user=bob", &["bob's job"]),
        ("?queue=ad-hoc", &["bob's job"]),
        ("?queue=root.%E6%95%B0%E6%8D%AE", &["cat's job"]),
        ("?queue=root&limit=2", &["spark", "bob's job"]),
        ("?applicationTypes=spark,tez", &["spark"]),
        ("?applicationTags=LIVY-1", &["spark"]),
        ("?name=spark", &["spark"]),
        ("?finishedTimeBegin=1", &["cat's job"]),
        ("?startedTimeEnd=1", &[]),
    ] {
        assert_eq!(names(&rig, query), expected, "{query}");
    }
    assert!(rig.rest("apps?deSelects=timeouts")["apps"]["app"][0].get("timeouts").is_none());
    let counts = rig.rest("appstatistics?states=running&applicationTypes=SPARK");
    assert_eq!(counts["appStatInfo"]["statItem"], json!([{"state": "RUNNING", "type": "spark", "count": 1}]));
}

#[test]
fn bad_input_is_refused_with_its_cause_and_changes_nothing() {
    let rig = Rig::start();
    rig.node("n1:1");
    let submission = |queue: &str, memory: &str| {
        format!(
            r#"{{"application-id": "application_1_1", "queue": "{queue}", "resource": {{"memory": {memory}}}}}"#
        )
    };
    for (method, path, body, status, cause) in [
        ("GET", "apps/job_1_1", "", 400, "ApplicationId"),
        ("GET", "apps/application_1_1", "", 404, "not found"),
        ("GET", "apps?states=ASLEEP", "", 400, "ASLEEP"),
        ("GET", "apps?limit=0", "", 400, "limit"),
        ("GET", "apps?startedTimeBegin=2&startedTimeEnd=1", "", 400, "startedTimeEnd"),
        ("GET", "apps?queue=nowhere", "", 400, "nowhere"),
        ("GET", "nodes/n2:1", "", 404, "n2:1"),
        ("GET", "reservation/list", "", 404, "reservation/list"),
        ("DELETE", "apps", "", 405, "GET, POST"),
        ("POST", "apps", "{", 400, "cannot be read"),
        ("POST", "apps", "{}", 400, "application-id"),
        ("POST", "apps", &submission("nowhere", "1024"), 400, "nowhere"),
        ("POST", "apps", &submission("default", "-1"), 400, "-1"),
        ("POST", "apps", &submission("default", "1e30"), 400, "memory"),
        ("POST", "nodes/n1:1/resource", r#"{"resource": {"memory": -5, "vCores": 1}}"#, 400, "-5"),
        ("POST", "nodes/n1:1/resource", r#"{"resource": {"memory": 4096, "vcores": 4}}"#, 400, "vCores"),
    ] {
        let reply = rig.send(method, &format!("/ws/v1/cluster/{path}"), &[], body);
        assert_eq!(reply.status, status, "{path} {body}: {}", reply.text);
        assert_has(reply.json()["RemoteException"]["message"].as_str().unwrap(), &[cause]);
    }
    let metrics = &rig.rest("metrics")["clusterMetrics"];
    assert_eq!((&metrics["appsSubmitted"], &metrics["totalMB"]), (&json!(0), &json!(8192)));
}

#[test]
fn each_scheduler_has_its_own_shape() {
    let shape = |scheduler| {
        let rig = Rig::on_files(&[(
            "yarn-site.xml",
            &site(&[("yarn.resourcemanager.scheduler.class", scheduler)]),
        )]);
        let (mut node, (_, mut master)) = (rig.node("n1:1"), rig.run(json!({"queue": "root.default"})));
        rig.grant(&mut node, &mut master, 2);
        for page in ["/cluster", "/cluster/scheduler?queue=default", "/jmx", "/metrics"] {
            rig.text(page);
        }
        let xml = rig.send("GET", "/ws/v1/cluster/scheduler", &[("accept", "application/xml")], "").text;
        roxmltree::Document::parse(&xml).unwrap();
        rig.rest("scheduler")["scheduler"]["schedulerInfo"].clone()
    };

    let fifo = shape("fifo");
    assert_eq!((&fifo["type"], &fifo["usedNodeCapacity"]), (&json!("fifoScheduler"), &json!(2048)));
    let leaf = &shape("capacity")["queues"]["queue"][0];
    assert_eq!(
        (&leaf["queueName"], &leaf["absoluteUsedCapacity"], leaf.get("queues")),
        (&json!("default"), &json!(25.0), None)
    );
    assert_eq!(leaf["users"]["user"][0]["resourcesUsed"]["memory"], 2048);
    let leaf = &shape("fair")["rootQueue"]["childQueues"]["queue"][0];
    assert_eq!(
        (&leaf["queueName"], &leaf["usedResources"]["memory"]),
        (&json!("root.default"), &json!(2048))
    );
}

#[test]
fn every_read_is_also_well_formed_xml() {
    let rig = Rig::start();
    let (mut node, (app, mut master)) = (rig.node("n1:1"), rig.run(json!({})));
    rig.grant(&mut node, &mut master, 1);
    let containers =
        format!("apps/{app}/appattempts/{}_000001/containers", app.replace("application", "appattempt"));
    for (path, root) in [
        ("info", "clusterInfo"),
        ("metrics", "clusterMetrics"),
        ("scheduler", "scheduler"),
        ("scheduler-conf", "configuration"),
        ("apps", "apps"),
        ("nodes", "nodes"),
        (&containers, "containers"),
        ("apps/nonsense", "RemoteException"),
    ] {
        let reply = rig.send("GET", &format!("/ws/v1/cluster/{path}"), &[("accept", "application/xml")], "");
        let document = roxmltree::Document::parse(&reply.text).unwrap();
        assert_eq!(document.root_element().tag_name().name(), root);
        assert!(document.root_element().has_children(), "{path}");
    }
}

#[test]
fn labels_are_managed_and_totals_add_up_across_partitions() {
    let rig = Rig::with(&[("yarn.node-labels.enabled", "true")], &[]);
    rig.node("plain:1");
    rig.node("big:1");
    assert_eq!(
        rig.change(
            "POST",
            "add-node-labels",
            json!({"nodeLabelInfo": [{"name": "gpu", "exclusivity": true}]})
        )
        .status,
        200
    );
    assert_eq!(rig.change("POST", "nodes/big:1/replace-labels?labels=ssd", Value::Null).status, 400);
    assert_eq!(
        rig.change(
            "POST",
            "replace-node-to-labels",
            json!({"nodeToLabels": [{"nodeId": "big:1", "labels": ["gpu"]}]})
        )
        .status,
        200
    );

    assert_eq!(rig.change("POST", "nodes/big:1/replace-labels", json!({"labels": ["gpu"]})).status, 400);
    assert_eq!(rig.change("POST", "nodes/big:1/replace-labels?label=gpu", Value::Null).status, 400);
    assert_eq!(rig.rest("nodes/big:1")["node"]["nodeLabels"], json!(["gpu"]));
    assert_eq!(rig.rest("label-mappings")["labelsToNodes"]["entry"]["value"]["nodes"], "big:1");
    assert_eq!(rig.rest("metrics")["clusterMetrics"]["totalMB"], 16384);
    assert_eq!(rig.metrics()[r#"heddle_cluster_vcores{partition="gpu"}"#], 8.0);

    assert_eq!(rig.change("POST", "remove-node-labels?labels=gpu", Value::Null).status, 200);
    assert_eq!(rig.rest("get-node-labels"), json!({}));
    assert!(!rig.text("/metrics").contains("gpu"));
}

#[test]
fn jmx_serves_the_beans_that_exporters_read() {
    let rig = Rig::start();
    let (mut node, (_, mut master)) = (rig.node("n1:1"), rig.run(json!({"queue": "ad-hoc"})));
    rig.grant(&mut node, &mut master, 2);
    let beans = |name: &str| {
        rig.send("GET", &format!("/jmx?qry=Hadoop:service=ResourceManager,name={name}"), &[], "").json()["beans"].clone()
    };

    assert_eq!(beans("QueueMetrics,*").as_array().unwrap().len(), 4);
    let queue = &beans("QueueMetrics,q0=root,q1=ad-hoc")[0];
    assert_eq!(
        [&queue["AllocatedMB"], &queue["AppsRunning"], &queue["running_0"]],
        [&json!(2048), &json!(1), &json!(1)]
    );
    assert_eq!(beans("ClusterMetrics")[0]["NumActiveNMs"], 1);
    assert_eq!(beans("RMInfo")[0]["State"], "active");
    eventually("the node's own count", || {
        let nodes: Value =
            serde_json::from_str(beans("RMNMInfo")[0]["LiveNodeManagers"].as_str().unwrap()).unwrap();
        (nodes[0]["State"] == "RUNNING" && nodes[0]["UsedMemoryMB"] == 2048).then_some(())
    });
    assert_eq!(beans("Nothing"), json!([]));
    assert_eq!(rig.send("GET", "/jmx?qry=nonsense", &[], "").status, 400);
}
