//! Stores that are damaged, foreign, shared, full or slow.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::{fs, io};

use heddle_actors::journal::{Change, Journal};
use heddle_store::disk::DiskStore;
use heddle_store::{Backend, Batch, Entry, RmEpoch, Store};
use rustix::process::{Pid, Resource, Rlimit, prlimit};
use serde_json::json;

use super::server::{lasting, restarted, started};
use crate::console::rig::{Rig, assert_has, eventually};
use crate::life::client::size;
use crate::support::Server;

fn files(server: &Server) -> BTreeMap<String, Vec<u8>> {
    let entries = fs::read_dir(server.data().join("store")).unwrap().map(Result::unwrap);
    entries.map(|file| (file.file_name().into_string().unwrap(), fs::read(file.path()).unwrap())).collect()
}

/// A server that has been killed, and the applications in its store.
fn stopped_with(count: usize) -> (Server, Vec<String>) {
    let rig = started(lasting(&[]));
    let apps = (0..count).map(|_| rig.submit("ann", "default", 1024)).collect();
    let mut server = rig.api.server;
    server.kill();
    (server, apps)
}

#[test]
fn a_second_server_on_the_folder_and_a_newer_format_are_refused_untouched() {
    let (mut server, apps) = stopped_with(1);
    server.start();
    assert_has(&server.refusal(), &["another server uses it", server.data().to_str().unwrap()]);
    server.kill();

    let format = server.data().join("store/format");
    fs::write(&format, "2\n").unwrap();
    let before = files(&server);
    assert_has(&server.refusal(), &["format is version 2", "reads up to version 1"]);
    assert!(files(&server) == before);

    fs::write(&format, "\u{feff}1 \r\n").unwrap();
    assert_eq!(started(server).api.get(&format!("apps/{}", apps[0]))["state"], "ACCEPTED");
}

#[test]
fn an_unreadable_or_oversized_record_costs_that_application_alone() {
    let (server, apps) = stopped_with(4);
    let damage = [Some(b"{\"user\": \"hunter2".to_vec()), Some(vec![b' '; 17 << 20]), Some(b"[]".to_vec())];
    DiskStore::open(&server.data()).unwrap().commit(&apps.iter().cloned().zip(damage).collect()).unwrap();

    let rig = started(server);
    assert_eq!(rig.rest("apps")["apps"]["app"].as_array().unwrap().len(), 1);
    assert_eq!(rig.api.get(&format!("apps/{}", apps[3]))["state"], "ACCEPTED");
    assert_eq!(rig.metrics()["heddle_store_unreadable_records"], 3.0);
    assert_has(&rig.api.server.log(), &[&apps[0], &apps[1], &apps[2]]);
    assert!(!rig.api.server.log().contains("hunter2"));
}

#[test]
fn a_damaged_file_stops_start_up_with_a_message_and_is_not_taken_for_an_empty_store() {
    let (server, _) = stopped_with(3);
    let path = server.data().join("store/records.redb");
    let whole = fs::read(&path).unwrap();
    let mut headless = whole.clone();
    headless[..600].fill(0xff);
    for damaged in [&[][..], &whole[..100], &whole[..5000], &headless] {
        fs::write(&path, damaged).unwrap();
        assert_has(&server.refusal(), &["cannot be read", "store"]);
    }
}

#[test]
fn no_other_account_can_read_the_store() {
    let (server, _) = stopped_with(1);
    let mode = |name: &str| fs::metadata(server.data().join(name)).unwrap().permissions().mode() & 0o077;
    assert_eq!([mode("store"), mode("store/records.redb")], [0; 2]);
}

/// The limit on a file's size stands in for a full disk. Its signal would end the process.
fn on_a_disk_that_can_fill(settings: &[(&str, &str)]) -> Rig {
    let mut server = lasting(settings);
    let (plain, mut shell) = (server.own_command(), Command::new("sh"));
    shell.args(["-c", "trap '' XFSZ; exec \"$@\"", "sh"]).arg(plain.get_program()).args(plain.get_args());
    server.start_as(shell);
    Rig::on(server)
}

fn limit_files(server: &Server, current: Option<u64>) {
    prlimit(Pid::from_raw(server.id() as i32), Resource::Fsize, Rlimit { current, maximum: None }).unwrap();
}

#[test]
fn a_change_that_meets_a_store_fault_is_in_force_neither_then_nor_after_a_restart() {
    let settings = [("yarn.node-labels.enabled", "true"), ("yarn.cluster.max-application-priority", "9")];
    let rig = on_a_disk_that_can_fill(&settings);
    let app = rig.submit("ann", "default", 1024);
    let stopped =
        json!({"queue-name": "root.ad-hoc", "params": {"entry": [{"key": "state", "value": "STOPPED"}]}});
    let changes = [
        ("PUT", format!("apps/{app}/state"), json!({"state": "KILLED"})),
        ("PUT", format!("apps/{app}/queue"), json!({"queue": "ad-hoc"})),
        ("PUT", format!("apps/{app}/priority"), json!({"priority": 5})),
        ("POST", "add-node-labels".into(), json!({"nodeLabelInfo": [{"name": "gpu"}]})),
        ("PUT", "scheduler-conf".into(), json!({"update-queue": [stopped]})),
    ];
    let in_force = |rig: &Rig| {
        let parts = ["state", "queue", "priority"].map(|part| rig.rest(&format!("apps/{app}/{part}")));
        let state = rig.api.get("queues/root.ad-hoc")["state"].clone();
        (parts, state, rig.rest("get-node-labels"), rig.api.get("admin/conf-changes"))
    };
    let before = in_force(&rig);

    for (method, path, body) in changes {
        limit_files(&rig.api.server, Some(0));
        let refusal = rig.change(method, &path, body);
        assert!(refusal.status == 503 && refusal.text.contains("Nothing was changed"), "{}", refusal.text);
        assert_eq!(in_force(&rig), before, "{path}");
        limit_files(&rig.api.server, None);
        eventually("the store to work again", || {
            (rig.send("GET", "/readyz", &[], "").status == 200).then_some(())
        });
    }
    assert_eq!(in_force(&restarted(rig)), before);
}

#[test]
fn situation_17_huge_diagnostics_are_cut_and_a_store_that_cannot_be_written_fails_submissions_and_shows() {
    let rig = on_a_disk_that_can_fill(&[]);
    let (wordy, master) = rig.run(json!({}));
    let diagnostics = "x".repeat(4_000_000) + " the end";
    rig.api.post(
        &master.path.replace("allocate", "finish"),
        json!({"status": "FAILED", "diagnostics": diagnostics}),
    );
    let (_, mut master) = rig.run(json!({}));
    let mut node = rig.node("n1:1");

    limit_files(&rig.api.server, Some(0));
    for _ in 0..2 {
        assert_eq!(
            rig.api.refusal("submissions", json!({"am": {"size": size(1024)}})),
            (503, "UNSAVED".into())
        );
    }
    let unready = rig.send("GET", "/readyz", &[], "");
    assert!(unready.status == 503 && unready.text.contains("cannot be written"), "{}", unready.text);
    assert_eq!(rig.metrics()["heddle_store_healthy"], 0.0);
    master.call(json!({"asks": [{"size": size(1024), "count": 1}]}));
    eventually("the node to be served", || {
        node.call(json!({}));
        (rig.rest("metrics")["clusterMetrics"]["containersAllocated"] == 1).then_some(())
    });
    for _ in 0..3 {
        assert_eq!(master.call(json!({})).get("granted"), None, "a restart would forget it");
    }

    limit_files(&rig.api.server, None);
    eventually("the AM to hear of its container", || master.call(json!({})).get("granted").cloned());
    eventually("the store to work again", || {
        (rig.send("GET", "/readyz", &[], "").status == 200).then_some(())
    });
    rig.submit("ann", "default", 1024);
    let rig = restarted(rig);
    assert_eq!(rig.rest("apps")["apps"]["app"].as_array().unwrap().len(), 3);
    let kept = rig.api.get(&format!("apps/{wordy}"))["diagnostics"].as_str().unwrap().to_owned();
    assert!(kept.len() == 65_536 && kept.ends_with(" the end"));
}

/// It tells of each commit, and ends it when told how.
struct Puppet(Sender<Batch>, Receiver<io::Result<()>>);

impl Backend for Puppet {
    fn place(&self) -> String {
        "on strings".into()
    }

    fn max_record(&self) -> usize {
        1 << 20
    }

    fn load(&mut self) -> io::Result<Vec<(String, Vec<u8>)>> {
        Ok(Vec::new())
    }

    fn commit(&mut self, batch: &Batch) -> io::Result<()> {
        self.0.send(batch.clone()).unwrap();
        self.1.recv().unwrap()
    }
}

#[actix::test]
async fn a_disk_that_hangs_refuses_in_bounded_time_and_what_waited_goes_into_one_commit() {
    let ((tell, commits), (end, ends)) = (channel(), channel());
    let (store, _) = Store::open(Box::new(Puppet(tell, ends)), &Default::default()).unwrap();
    store.put(Entry::Run(RmEpoch::after(None, 1)));
    commits.recv().unwrap();
    (2..100).for_each(|now| store.put(Entry::Run(RmEpoch::after(None, now))));
    store.put(Entry::Cluster(Change::SchedulerConf(Vec::new())));
    assert_has(&store.flush().await.unwrap_err().to_string(), &["no answer in 5 s"]);
    assert!(store.fault().is_some());

    end.send(Ok(())).unwrap();
    let grouped = commits.recv().unwrap();
    assert_eq!(grouped.keys().collect::<Vec<_>>(), ["run", "scheduler-conf"]);
    assert_eq!(grouped["run"].as_deref(), Some(&br#"{"epoch":0,"timestamp":99}"#[..]));
    end.send(Ok(())).unwrap();
    assert_eq!((store.flush().await, store.fault(), store.commits().0), (Ok(()), None, 2));
}

#[test]
fn the_store_of_format_1_opens_whole() {
    let server = lasting(&[("yarn.node-labels.enabled", "true")]);
    let packed =
        fs::File::open(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/store-1.tar.gz")).unwrap();
    tar::Archive::new(flate2::read::GzDecoder::new(packed)).unpack(server.data()).unwrap();
    let rig = started(server);

    let apps = rig.rest("apps")["apps"]["app"].clone();
    let shown = |field: &str| {
        apps.as_array().unwrap().iter().map(|app| app[field].as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(shown("name"), ["running", "finished", "killed", "waiting 数据"]);
    assert_eq!(shown("state"), ["RUNNING", "FINISHED", "KILLED", "ACCEPTED"]);
    assert_eq!(shown("queue"), ["root.default", "root.default", "root.ad-hoc", "root.new"]);
    assert_eq!((&shown("diagnostics")[1][..], &shown("user")[2][..]), ("all done", "bob"));
    assert_has(&rig.text("/ws/v1/cluster/nodes/n2:1/get-labels"), &[r#""name":"gpu""#]);
    let metrics = rig.metrics();
    let figures =
        ["heddle_epoch", "heddle_awaited_nodes", "heddle_store_unreadable_records"].map(|name| metrics[name]);
    assert_eq!(figures, [1.0, 2.0, 0.0]);

    rig.node("n2:1");
    let launch = rig.node("n1:1").until("launch", json!({}))[0].clone();
    assert_eq!((&launch["command"], &launch["environment"]["COLOUR"]), (&json!("./am"), &json!("red")));
}
