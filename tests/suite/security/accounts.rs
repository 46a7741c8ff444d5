//! The server's own account. `tests/interop/test_accounts.py` has the stories of several accounts.

use std::fs;
use std::io::Write;
use std::net::TcpStream;
use std::process::Command;

use serde_json::{Value, json};

use crate::console::rig::{Rig, eventually};
use crate::life::client::site;
use crate::restart::server::started;
use crate::support::Server;

fn own_name() -> String {
    String::from_utf8(Command::new("id").arg("-un").output().unwrap().stdout).unwrap().trim().to_owned()
}

fn owner_of_unnamed_submission(settings: &[(&str, &str)]) -> Value {
    let rig = Rig::with(settings, &[]);
    let app = rig.api.post("submissions", json!({}))["app"].clone();
    rig.api.get(&format!("apps/{}", app.as_str().unwrap()))["user"].clone()
}

#[test]
fn a_request_that_names_nobody_is_its_accounts_unless_the_operator_has_said_otherwise() {
    assert_eq!(owner_of_unnamed_submission(&[]), own_name());
    assert_eq!(owner_of_unnamed_submission(&[("hadoop.http.staticuser.user", "guest")]), "guest");
    assert_eq!(owner_of_unnamed_submission(&[("heddle.http.trust-user-name", "true")]), "dr.who");
}

#[test]
fn a_gateway_does_not_lend_its_account_to_those_whom_it_forwards() {
    let rig = Rig::start();
    let reply = rig.send("GET", "/ws/v1/cluster/userinfo", &[("x-forwarded-for", "192.0.2.1")], "");
    assert_eq!(reply.json()["requestedUser"], "dr.who");
}

#[test]
fn the_audit_log_says_which_account_named_the_user() {
    let rig = started(Server::new(&[("yarn-site.xml", &site(&[]))]).lasting());
    rig.submit("ann", "default", 1024);

    let log = rig.api.server.data().join("audit.log");
    let record: Value = eventually("the record", || serde_json::from_slice(&fs::read(&log).ok()?).ok());
    assert_eq!(
        json!([record["user"], record["proved"], record["account"]]),
        json!(["ann", true, own_name()])
    );
}

/// The kernel gives root as the owner of a socket that has been closed.
#[test]
fn a_caller_that_hangs_up_before_it_is_accepted_is_nobody() {
    let rig = started(Server::new(&[("yarn-site.xml", &site(&[]))]).lasting());
    let request = "POST /heddle/v1/submissions?user.name=ann HTTP/1.1\r\nhost: localhost\r\ncontent-length: 2\r\n\r\n{}";
    rig.api.server.signal("STOP");
    let is_stopped = |thread: fs::DirEntry| {
        fs::read_to_string(thread.path().join("stat")).is_ok_and(|it| it.contains(") T "))
    };
    let threads = format!("/proc/{}/task", rig.api.server.id());
    eventually("the server to stop", || fs::read_dir(&threads).ok()?.flatten().all(is_stopped).then_some(()));
    TcpStream::connect(rig.address()).unwrap().write_all(request.as_bytes()).unwrap();
    rig.api.server.signal("CONT");

    let log = rig.api.server.data().join("audit.log");
    let record: Value = eventually("the record", || serde_json::from_slice(&fs::read(&log).ok()?).ok());
    assert_eq!(json!([record["outcome"], record["proved"]]), json!(["refused", false]));
    assert_eq!(rig.rest("apps"), json!({"apps": {}}));
}
