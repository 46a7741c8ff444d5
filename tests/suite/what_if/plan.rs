//! Plans from a running server.

use std::fs;

use serde_json::{Value, json};

use crate::console::rig::{QUEUES, Rig, assert_has, capacity_xml, eventually};
use crate::life::client::site;

#[test]
fn a_running_server_plans_from_files_that_it_cannot_see_and_changes_nothing() {
    let (rig, folder) = (Rig::start(), tempfile::tempdir().unwrap());
    let mut node = rig.node("127.0.0.2:1");
    let [_, second] = ["ann", "bob"].map(|user| rig.submit(user, "ad-hoc", 1024));
    node.until("launch", json!({}));
    let new = capacity_xml(&[&QUEUES[..], &[("root.ad-hoc.maximum-am-resource-percent", "1")]].concat());
    let including = r#"<configuration xmlns:xi="http://www.w3.org/2001/XInclude"><xi:include href="queues.xml"/></configuration>"#;
    fs::write(folder.path().join("capacity-scheduler.xml"), including).unwrap();
    fs::write(folder.path().join("queues.xml"), format!("\u{feff}{new}\r\n")).unwrap();

    let text = rig.output(&format!("plan {}", folder.path().display()));
    assert_has(&text, &["root.ad-hoc  AM limit", "Applications that would start", &second, "QUEUE_AM_LIMIT"]);
    let json: Value =
        serde_json::from_str(&rig.output(&format!("plan --json {}/queues.xml", folder.path().display())))
            .unwrap();
    assert_eq!(json["wouldStart"][0]["app"], *second);
    assert_has(&rig.output(&format!("explain {second}")), &["QUEUE_AM_LIMIT"]);
    assert_has(&rig.output(&format!("plan {}", rig.api.server.folder().display())), &["No limit would move"]);

    rig.api.server.write("capacity-scheduler.xml", &new);
    rig.output("rmadmin -refreshQueues");
    eventually("the second to start", || {
        node.call(json!({}))["launch"].to_string().contains(&second[11..]).then_some(())
    });
}

#[test]
fn a_plan_says_why_a_refresh_would_be_refused() {
    let (rig, folder) = (Rig::start(), tempfile::tempdir().unwrap());
    let file = folder.path().join("capacity-scheduler.xml");
    for (change, why) in [
        (&[("root.default.capacity", "60")][..], "\ncapacity-scheduler.xml"),
        (
            &[("root.queues", "default,ad-hoc"), ("root.default.capacity", "75")],
            "root.数据 cannot be deleted",
        ),
    ] {
        fs::write(&file, capacity_xml(&[&QUEUES[..], change].concat())).unwrap();
        let done = rig.command(&["plan", file.to_str().unwrap()]);
        assert_eq!(done.status.code(), Some(1));
        assert_has(&String::from_utf8_lossy(&done.stderr), &["the refresh would be refused", why]);
    }
}

#[test]
fn plans_and_traces_are_for_administrators_and_a_plan_reads_no_other_file() {
    let rig = Rig::with(&[("yarn.admin.acl", "root")], &[]);
    for route in ["plan", "trace"] {
        assert_eq!(rig.api.send(&format!("admin/{route}?user.name=mallory"), b"{}").0, 403);
    }
    rig.api.server.write("private.xml", &site(&[("yarn.scheduler.minimum-allocation-mb", "a secret")]));
    let including = r#"<configuration xmlns:xi="http://www.w3.org/2001/XInclude"><xi:include href="private.xml"/></configuration>"#;
    let from_the_environment = site(&[("yarn.scheduler.minimum-allocation-mb", "${env.PATH}")]);
    for text in [including, &from_the_environment] {
        let plan = rig.api.post("admin/plan?user.name=root", json!({"files": {"yarn-site.xml": text}}));
        let errors = plan["errors"].to_string();
        assert!(
            errors.contains("yarn-site.xml") && !errors.contains("secret") && !errors.contains("/bin"),
            "{errors}"
        );
    }
}
