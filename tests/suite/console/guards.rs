//! Who may change and see what.

use serde_json::json;

use super::rig::{Rig, assert_has};

#[test]
fn a_write_from_another_origin_or_under_a_foreign_host_is_refused() {
    let rig = Rig::with(&[("heddle.http.allowed-hosts", "rm.example")], &[]);
    let own = format!("http://{}", rig.address());
    for path in
        ["/ws/v1/cluster/apps/new-application", "/heddle/v1/submissions", "/heddle/v1/admin/refresh-queues"]
    {
        for header in [
            ("origin", "http://other.example"),
            ("origin", "http://127.0.0.1:1"),
            ("origin", "null"),
            ("sec-fetch-site", "cross-site"),
            ("host", "other.example:8088"),
            ("host", "localhost.other.example"),
        ] {
            assert_eq!(rig.send("POST", path, &[header], "{}").status, 403, "{path} {header:?}");
        }
    }
    assert_eq!(rig.rest("apps"), json!({"apps": {}}));

    for header in [("origin", &*own), ("host", "localhost:8088"), ("host", "RM.example:8088")] {
        assert_eq!(
            rig.send("POST", "/ws/v1/cluster/apps/new-application", &[header], "").status,
            200,
            "{header:?}"
        );
    }
    assert_eq!(rig.send("GET", "/metrics", &[("host", "other.example")], "").status, 200);
}

#[test]
fn acls_keep_strangers_from_changing_or_looking_into_an_application() {
    let settings = [
        ("yarn.acl.enable", "true"),
        ("yarn.admin.acl", "boss"),
        ("yarn.webapp.filter-entity-list-by-user", "true"),
    ];
    let rig = Rig::with(&settings, &[("root.acl_administer_queue", " ")]);
    let app = rig.submit("ann", "default", 1024);
    let status = |method, path: &str, user| {
        rig.send(
            method,
            &format!("{path}?user.name={user}"),
            &[],
            if method == "GET" { "" } else { r#"{"state": "KILLED"}"# },
        )
        .status
    };

    for path in [
        format!("/heddle/v1/apps/{app}/explain"),
        format!("/cluster/app/{app}"),
        format!("/heddle/v1/apps/{app}/containers"),
    ] {
        assert_eq!((status("GET", &path, "eve"), status("GET", &path, "ann")), (403, 200), "{path}");
    }
    for list in [
        "/ws/v1/cluster/apps?",
        "/heddle/v1/apps?",
        "/cluster/apps?",
        "/cluster?",
        "/cluster/scheduler?queue=default&",
    ] {
        assert!(!rig.text(&format!("{list}user.name=eve")).contains(&app), "{list}");
        assert_has(&rig.text(&format!("{list}user.name=ann")), &[&app]);
    }
    let refresh = "/heddle/v1/admin/refresh-queues";
    assert_eq!((status("POST", refresh, "ann"), status("POST", refresh, "boss")), (403, 204));
    let state = format!("/ws/v1/cluster/apps/{app}/state");
    assert_eq!((status("PUT", &state, "eve"), status("PUT", &state, "boss")), (403, 200));
}

#[test]
fn submission_over_rest_can_be_turned_off() {
    let rig = Rig::with(&[("yarn.webapp.enable-rest-app-submissions", "false")], &[]);
    let submission = json!({"application-id": "application_1_1", "unmanaged-AM": true});
    assert_eq!(rig.change("POST", "apps", submission).status, 403);
}

#[test]
fn what_another_sites_page_has_a_browser_read_does_not_get_the_browsers_account() {
    let rig = Rig::start();
    let app = rig.submit("ann", "default", 1024);
    let status = |path: &str, headers: &[(&str, &str)]| rig.send("GET", path, headers, "").status;
    let (logs, outline) = (format!("/heddle/v1/apps/{app}/logs"), format!("/heddle/v1/apps/{app}"));
    let (cross_site, window) = (("sec-fetch-site", "cross-site"), ("sec-fetch-dest", "document"));
    for headers in [
        &[("host", "rebound.example:8088")][..],
        &[("host", "rebound.example:8088"), window],
        &[("origin", "http://other.example")],
        &[cross_site, ("sec-fetch-dest", "script")],
    ] {
        assert_eq!((status(&logs, headers), status(&outline, headers)), (403, 200), "{headers:?}");
        assert_eq!(rig.send("GET", &outline, headers, "").json()["attempts"], json!([]));
    }
    assert_eq!((status(&logs, &[]), status(&logs, &[cross_site, window])), (200, 200));
}

#[test]
fn with_acls_on_an_outline_has_no_diagnostics() {
    let settings = [("yarn.acl.enable", "true"), ("yarn.admin.acl", "boss")];
    let rig = Rig::with(&settings, &[("root.acl_administer_queue", " ")]);
    let app = rig.submit("ann", "default", 1024);
    rig.change("PUT", &format!("apps/{app}/state?user.name=ann"), json!({"state": "KILLED"}));
    let diagnostics = |user| rig.rest(&format!("apps/{app}?user.name={user}"))["app"]["diagnostics"].clone();
    assert_has(diagnostics("ann").as_str().unwrap(), &["killed"]);
    assert_eq!(diagnostics("eve"), "");
}
