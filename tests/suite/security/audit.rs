//! What the audit log holds, and what it never does.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::secured_server::{SecuredServer, token};
use crate::console::rig::eventually;
use crate::life::client::size;
use crate::run::site::outcome;
use crate::support::heddle;

#[test]
fn each_write_is_one_line_with_who_made_it_and_no_secret_is_anywhere() {
    let secured = SecuredServer::new(&[]);
    let master = json!({"size": size(1024), "command": "hunter2", "environment": {"PASSWORD": "hunter2"}});
    let app =
        secured.post(&token("ann"), "submissions", json!({"queue": "default", "am": master})).json()["app"]
            .clone();
    let (app, server) = (app.as_str().unwrap(), &secured.0.api.server);
    secured.send(
        &token("eve"),
        "PUT",
        &format!("/ws/v1/cluster/apps/{app}/state"),
        json!({"state": "KILLED"}),
    );
    secured.post("a-wrong-token-hunter2-0123456789", "submissions", json!({}));
    secured.post(&token("node:n1"), "nodes/n1:1/register", json!({"size": size(1024)}));
    secured.post(&token("node:n1"), "nodes/n1:1/heartbeat", json!({"responseId": 0}));
    let run = outcome(
        heddle().args(["run", "--url", &secured.0.address(), "true"]).env("HADOOP_USER_NAME", "mal\"lory"),
    );
    assert_eq!(run.0, 125);

    let path = server.data().join("audit.log");
    let text =
        eventually("six records", || fs::read_to_string(&path).ok().filter(|text| text.lines().count() >= 6));
    let brief = |line: &str| {
        let record: Value = serde_json::from_str(line).unwrap();
        json!([record["outcome"], record["user"], record["proved"], record["action"]])
    };
    assert_eq!(
        text.lines().map(brief).take(5).collect::<Vec<_>>(),
        [
            json!(["granted", "ann", true, "POST /heddle/v1/submissions"]),
            json!(["refused", "eve", true, format!("PUT /ws/v1/cluster/apps/{app}/state")]),
            json!(["refused", null, false, "POST /heddle/v1/submissions"]),
            json!(["granted", "node:n1", true, "POST /heddle/v1/nodes/n1:1/register"]),
            json!(["refused", "mal\"lory", true, "submitApplication"]),
        ]
    );
    assert!(text.contains(&format!("{app} to default")));
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o077, 0);

    let read = |path: &str| secured.send(&token("boss"), "GET", path, Value::Null).text;
    let pages = [
        format!("/ws/v1/cluster/apps/{app}"),
        format!("/heddle/v1/apps/{app}"),
        format!("/cluster/app/{app}"),
    ];
    let shown = pages
        .iter()
        .map(String::as_str)
        .chain(["/metrics", "/jmx", "/ws/v1/cluster/scheduler-conf"])
        .map(read);
    for text in shown.chain([text, server.log()]) {
        assert!(!text.contains("hunter2") && !text.contains("secret-of"), "{text}");
    }
}
