//! Who is let in.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use base64::Engine;
use serde_json::{Value, json};

use super::secured_server::{SecuredServer, token, unstarted, write_tokens};
use crate::console::rig::{Rig, assert_has, eventually};
use crate::life::client::{site, size};
use crate::restart::server::restarted;
use crate::run::site::{Site, get, outcome};
use crate::support::{Server, heddle};

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

#[test]
fn a_write_needs_a_token_and_is_made_as_its_holder_whatever_name_it_gives() {
    let secured = SecuredServer::new(&[]);
    let bare = secured.0.send("POST", "/heddle/v1/submissions?user.name=ann", &[], "{}");
    assert_eq!((bare.status, text(&bare.json()["code"])), (401, "UNAUTHENTICATED"));
    assert!(bare.headers.contains_key("www-authenticate"));
    assert_eq!(secured.post(&token("nobody"), "submissions", json!({})).status, 401);
    assert_eq!(secured.post(&token("node:n1"), "submissions", json!({})).status, 403);
    assert_eq!(secured.post(&token("livy"), "submissions", json!({})).status, 403);

    let app = secured.post(&token("ann"), "submissions?user.name=boss", json!({})).json()["app"].clone();
    assert_eq!(secured.0.api.get(&format!("apps/{}", text(&app)))["user"], "ann");
    let mut kill = heddle();
    kill.args(["application", "-kill", text(&app), "--url", &secured.0.address()])
        .env("HADOOP_USER_NAME", "ann");
    assert_has(&outcome(&mut kill).2, &["needs a token"]);
    assert_eq!(outcome(kill.env("HEDDLE_TOKEN", format!(" {}\n", token("ann")))).0, 0);
}

#[test]
fn a_stranger_is_refused_on_every_route_that_changes_or_looks_into_something() {
    let secured = SecuredServer::new(&[]);
    let hello = json!({"size": size(8192)});
    secured.post(&token("node:n1"), "nodes/n1:1/register", hello.clone());
    let accepted = secured.post(&token("ann"), "submissions", json!({"am": {"size": size(1024)}})).json();
    let (app, attempt) = (text(&accepted["app"]), text(&accepted["attempt"]));
    let container = attempt.replace("appattempt", "container").replace("_000001", "_01_000001");
    let (rest, own) = ("/ws/v1/cluster", "/heddle/v1");
    let lifetime = json!({"timeout": {"type": "LIFETIME", "expiryTime": "2999-01-01T00:00:00.000+0000"}});
    let routes = [
        ("PUT", format!("{rest}/apps/{app}/state"), json!({"state": "KILLED"})),
        ("PUT", format!("{rest}/apps/{app}/queue"), json!({"queue": "ad-hoc"})),
        ("PUT", format!("{rest}/apps/{app}/priority"), json!({"priority": 1})),
        ("PUT", format!("{rest}/apps/{app}/timeout"), lifetime),
        ("POST", format!("{rest}/containers/{container}/signal/FORCEFUL_SHUTDOWN"), json!({})),
        ("GET", format!("{rest}/apps/{app}/appattempts/{attempt}"), Value::Null),
        ("GET", format!("{rest}/apps/{app}/appattempts/{attempt}/containers"), Value::Null),
        ("GET", format!("{rest}/apps/{app}/appattempts/{attempt}/containers/{container}"), Value::Null),
        ("GET", format!("{rest}/scheduler-conf"), Value::Null),
        ("PUT", format!("{rest}/scheduler-conf"), json!({})),
        ("POST", format!("{rest}/scheduler-conf/validate"), json!({})),
        ("POST", format!("{rest}/nodes/n1:1/resource"), json!({})),
        ("POST", format!("{rest}/nodes/n1:1/replace-labels"), json!({})),
        ("POST", format!("{rest}/add-node-labels"), json!({})),
        ("POST", format!("{rest}/remove-node-labels"), json!({})),
        ("POST", format!("{rest}/replace-node-to-labels"), json!({})),
        ("POST", format!("{own}/admin/refresh-queues"), json!({})),
        ("POST", format!("{own}/admin/refresh-nodes"), json!({})),
        ("POST", format!("{own}/admin/refresh-groups"), json!({})),
        ("POST", format!("{own}/admin/attempts/{attempt}/fail"), json!({})),
        ("POST", format!("{own}/nodes/n1:1/register"), hello),
        ("POST", format!("{own}/nodes/n1:1/heartbeat"), json!({"responseId": 0})),
        ("POST", format!("{own}/nodes/n1:1/unregister"), json!({})),
        ("POST", format!("{own}/attempts/{attempt}/register"), json!({})),
        ("POST", format!("{own}/attempts/{attempt}/allocate"), json!({"responseId": 0})),
        ("POST", format!("{own}/attempts/{attempt}/finish"), json!({"status": "FAILED"})),
        ("GET", format!("{own}/audit"), Value::Null),
        ("GET", format!("{own}/apps/{app}/explain"), Value::Null),
        ("GET", format!("{own}/apps/{app}/containers"), Value::Null),
        ("GET", format!("{own}/apps/{app}/logs"), Value::Null),
        ("GET", format!("{own}/containers/{container}/logs/stdout"), Value::Null),
        ("GET", format!("/cluster/app/{app}"), Value::Null),
        ("GET", format!("/cluster/app/{app}/logs"), Value::Null),
        ("GET", format!("/cluster/container/{container}/logs/stdout"), Value::Null),
        ("GET", format!("/proxy/{app}/"), Value::Null),
    ];
    for (method, path, body) in routes {
        let path = format!("{path}?user.name=boss");
        let nameless = secured.0.send(
            method,
            &path,
            &[],
            &if body.is_null() { String::new() } else { body.to_string() },
        );
        let stranger = secured.send(&token("eve"), method, &path, body);
        assert_eq!((nameless.status, stranger.status), (401, 403), "{method} {path}: {}", stranger.text);
    }
    assert_eq!(secured.0.api.get(&format!("apps/{app}"))["state"], "ACCEPTED");
}

#[test]
fn a_browser_may_read_with_a_token_as_its_password_but_never_write() {
    let secured = SecuredServer::new(&[]);
    let app = secured.post(&token("ann"), "submissions", json!({})).json()["app"].clone();
    let basic =
        format!("Basic {}", base64::engine::general_purpose::STANDARD.encode(format!("x:{}", token("ann"))));
    let status =
        |method, path: String, body| secured.0.send(method, &path, &[("authorization", &basic)], body).status;
    assert_eq!(status("GET", format!("/cluster/app/{}", text(&app)), ""), 200);
    assert_eq!(
        status("PUT", format!("/ws/v1/cluster/apps/{}/state", text(&app)), r#"{"state": "KILLED"}"#),
        401
    );
}

#[test]
fn a_node_speaks_only_for_its_host_and_an_am_only_for_its_attempt_even_after_a_restart() {
    let secured = SecuredServer::new(&[]);
    let (node, hello) = (token("node:n1"), json!({"size": size(8192)}));
    assert_eq!(secured.post(&node, "nodes/n2:1/register", hello.clone()).status, 403);
    assert_eq!(secured.post(&node, "nodes/n1:1/register", hello).status, 200);
    let managed = secured.post(&token("ann"), "submissions", json!({"am": {"size": size(1024)}})).json();
    let mut response_id = json!(0);
    let launch = eventually("the launch", || {
        let orders = secured.post(&node, "nodes/n1:1/heartbeat", json!({"responseId": response_id})).json();
        response_id = orders["responseId"].clone();
        orders["launch"].get(0).cloned()
    });
    let unmanaged = secured.post(&token("ann"), "submissions", json!({})).json();
    let [managed, unmanaged] = [managed, unmanaged].map(|it| format!("attempts/{}", text(&it["attempt"])));
    let welcome = secured.post(&token("ann"), &format!("{unmanaged}/register"), json!({})).json();
    let (first, second) = (text(&launch["environment"]["HEDDLE_AM_TOKEN"]), text(&welcome["token"]));

    let secured = SecuredServer(restarted(secured.0));
    let register =
        |token: &str, attempt: &str| secured.post(token, &format!("{attempt}/register"), json!({})).status;
    assert_eq!(
        [register(second, &managed), register(&token("ann"), &managed), register(first, &unmanaged)],
        [403; 3]
    );
    assert_eq!(register(&first.replace("_0001_", "_0002_"), &unmanaged), 401);
    assert_eq!([register(first, &managed), register(second, &unmanaged)], [200; 2]);
    assert_eq!(secured.post(first, "submissions", json!({})).status, 403);
}

#[test]
fn a_gateway_acts_only_for_the_users_that_it_is_given() {
    let secured =
        SecuredServer::new(&[("hadoop.proxyuser.livy.users", "ann"), ("hadoop.proxyuser.livy.hosts", "*")]);
    let submit = |user| secured.post(&token("livy"), &format!("submissions?doAs={user}"), json!({}));
    assert_eq!(submit("eve").status, 403);
    assert_eq!(secured.0.api.get(&format!("apps/{}", text(&submit("ann").json()["app"])))["user"], "ann");
}

#[test]
fn a_token_is_revoked_by_editing_the_file_and_a_file_that_others_can_read_is_refused() {
    let secured = SecuredServer::new(&[]);
    write_tokens(&secured.0.api.server, &["eve"]);
    let status = |holder| secured.send(&token(holder), "GET", "/ws/v1/cluster/info", Value::Null).status;
    eventually("the token to go", || (status("ann") == 401).then_some(()));
    assert_eq!(status("eve"), 200);

    let server = unstarted(&[]);
    fs::set_permissions(server.folder().join("tokens"), Permissions::from_mode(0o644)).unwrap();
    assert_has(&server.refusal(), &["tokens", "chmod 600"]);
}

/// The ports are given a name other than `localhost`, which the server cannot know to mean loopback.
#[test]
fn beyond_loopback_names_are_not_trusted_unless_the_operator_says_so_and_start_up_warns() {
    let start = |settings: &[(&str, &str)]| {
        let all = [&[("yarn.resourcemanager.bind-host", "127.1")], settings].concat();
        let rig = Rig::on(Server::with_files(&[("yarn-site.xml", &site(&all))]));
        let status = |path| rig.api.send(path, json!({"size": size(1024)}).to_string().as_bytes()).0;
        (
            rig.api.send("submissions?user.name=ann", b"{}").0,
            status("nodes/n1:1/register"),
            rig.api.server.log(),
        )
    };
    let (submission, node, log) = start(&[]);
    assert_eq!((submission, node), (401, 401));
    assert_has(&log, &["client RPC port listens on 127.1", "refuses every write"]);

    let (submission, node, log) = start(&[("heddle.http.trust-user-name", "true")]);
    assert_eq!((submission, node), (200, 401));
    assert_has(&log, &["whoever reaches it can be any user"]);
}

#[test]
fn an_agent_that_trusts_no_name_gives_logs_only_to_the_run_and_the_server() {
    let tokens = tempfile::NamedTempFile::new().unwrap();
    fs::write(&tokens, format!("ana {}", token("ana"))).unwrap();
    let site = Site::new(&format!(
        "yarn.acl.enable=true yarn.admin.acl=boss heddle.http.tokens-file={}",
        tokens.path().display()
    ));
    let agent = site.agent(1024);
    assert_eq!(outcome(&mut site.script("--quiet", "echo private")).1, "private\n");

    let app = site.app();
    let container = app.replace("application", "container") + "_01_000001";
    assert_eq!(
        get(&format!("http://{}/ws/v1/node/containers/{container}/logs/stdout?user.name=ana", agent.http)).0,
        403
    );
    assert_has(
        &outcome(site.heddle(&format!("logs {app}")).env("HEDDLE_TOKEN", token("ana"))).1,
        &["private"],
    );
}
