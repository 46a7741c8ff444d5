//! `heddle run` while agents, keepers and the server come and go.

use std::fs::{self, Permissions};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use heddle_wire::client::{Client, Login};
use heddle_wire::messages::{NodeId, RegisterNodeManagerRequest, Resource};
use heddle_wire::protocols::tracker::{PROTOCOL, RegisterNodeManager};
use tempfile::TempDir;

use super::site::{Running, Site, eventually, outcome, signal};
use crate::rpc::node::registration;
use crate::rpc::rig;
use crate::support::{Server, heddle};

/// It waits at its first try, and succeeds at its second.
const TWICE: &str =
    "mkdir $shared/tried 2>/dev/null || exit 0; echo keeper $(cut -d' ' -f6 /proc/$$/stat); await never";

#[test]
fn every_copy_runs_exactly_once_through_restarts_of_the_agent() {
    for name in ["TERM", "KILL"] {
        let site = Site::new("");
        let mut agent = site.agent(8192);
        let mut run = Running::start(&mut site.script("-n 60", "echo copy $HEDDLE_COPY"));
        let mut lines = Vec::new();
        for _ in 0..6 {
            lines.extend([(); 8].map(|()| run.prints("copy")));
            agent.signal(name);
            agent = agent.revive();
        }

        let (status, out, err) = run.finish();

        let lines = lines.iter().map(String::as_str).chain(out.lines());
        let mut copies: Vec<u32> = lines.map(|line| line[5..].parse().unwrap()).collect();
        copies.sort_unstable();
        assert_eq!((status, copies), (0, (0..60).collect()), "{err}");
    }
}

#[test]
fn grants_on_an_agent_that_has_just_died_cost_no_copy_a_try() {
    // With heartbeats this rare, a node's silence tells the server nothing.
    let site = Site::new(
        "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms=3600000 \
         yarn.nm.liveness-monitor.expiry-interval-ms=36000000",
    );
    let _sound = site.agent(1024);
    // It registers and is gone before its first heartbeat, so the server goes on believing in it.
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let dead = RegisterNodeManagerRequest {
        nm_version: "3.4.2-heddle-0.1.0".into(),
        ..registration(&NodeId { host: "127.0.0.1".into(), port: port.into() }, Resource::new(8192, 8))
    };
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let tracker = Client::connect(site.server.address("tracker"), PROTOCOL, Login::User("yarn".into()));
        tracker.await.unwrap().call::<RegisterNodeManager>(&dead).await.unwrap();
    });

    let (status, out, err) = outcome(&mut site.script("-n 12", "echo ran"));

    assert_eq!((status, out.lines().count()), (0, 12), "{err}");
    assert!(err.contains(&format!("127.0.0.1:{port} starts nothing just now")), "{err}");
}

#[test]
fn a_copy_whose_keeper_is_killed_runs_again_and_one_that_exits_with_the_same_code_does_not() {
    let site = Site::new("");
    let _agent = site.agent(1024);
    let mut run = Running::start(&mut site.script("", TWICE));
    signal("KILL", &run.prints("keeper")[7..]);
    run.says("will run again");
    assert_eq!(run.finish().0, 0);

    let (status, out, _) = outcome(&mut site.script("", "echo once; exit 154"));
    assert_eq!((status, &*out), (154, "once\n"));
}

#[test]
fn a_copy_runs_again_when_its_node_is_lost_together_with_the_server() {
    let mut site = Site::with("yarn.nm.liveness-monitor.expiry-interval-ms=4000", Server::lasting);
    let mut agent = site.agent(1024);
    let mut run = Running::start(&mut site.script("", TWICE));
    run.prints("keeper");

    agent.crash();
    site.server.crash_and_restart();
    let _other = site.agent(1024);

    run.says("will run again");
    assert_eq!(run.finish().0, 0);
}

#[test]
fn a_copy_runs_again_when_its_node_returns_without_it_to_a_restarted_server() {
    let mut site = Site::with("", Server::lasting);
    let mut agent = site.agent(1024);
    let mut run = Running::start(&mut site.script("", TWICE));
    run.prints("keeper");

    agent.crash();
    site.server.crash_and_restart();
    let state =
        fs::read_dir(agent.folder.join("data/heddle-agent")).unwrap().map(|file| file.unwrap().path());
    state.filter(|file| !file.ends_with("ports.json")).for_each(|file| fs::remove_file(file).unwrap());
    let _agent = agent.revive();

    run.says("will run again");
    assert_eq!(run.finish().0, 0);
}

#[test]
fn a_command_that_is_meant_for_an_image_does_not_run_on_the_host() {
    let site = Site::new("");
    let _agent = site.agent(1024);
    let (status, out, err) = outcome(&mut site.script("-e YARN_CONTAINER_RUNTIME_TYPE=docker", "echo ran"));
    assert!(status == 125 && out.is_empty() && err.contains("the runtime \"docker\""), "{err}");
    assert!(!err.contains("incomplete") && !err.contains("again"), "{err}");
}

#[test]
fn a_token_that_has_expired_costs_no_copy_a_try() {
    rig::story(&[], async |rig| {
        let mut node = rig.node().await;
        let refusal = "Unauthorized request to start container. The token has expired.";
        node.state.borrow_mut().refusal = Some(refusal.into());
        let mut command = heddle();
        command.args(["run", "true"]).env("HEDDLE_URL", rig.server.address("http").to_string());
        let mut run = Running::start(command.env("HADOOP_USER_NAME", "ana"));

        rig::eventually(async || {
            node.heartbeat().await;
            (node.state.borrow().started.len() > 4).then_some(())
        })
        .await;

        run.interrupt();
        assert_eq!(run.finish().0, 130);
    });
}

/// A `heddle serve --agent` with a store, and the folder that its containers use.
fn one_machine() -> (Site, TempDir) {
    let folder = TempDir::new().unwrap();
    fs::set_permissions(folder.path(), Permissions::from_mode(0o755)).unwrap();
    let settings = format!(
        "yarn.nodemanager.local-dirs={0}/local yarn.nodemanager.log-dirs={0}/logs \
         yarn.nodemanager.webapp.address=127.0.0.1:0 yarn.nodemanager.disk-health-checker.enable=false \
         yarn.nodemanager.resource.memory-mb=1024 mapreduce.shuffle.port=0 heddle.agent.cgroups.enabled=false",
        folder.path().display()
    );
    let with_agent = |mut server: Server| {
        server.arguments.push("--agent".into());
        server.lasting()
    };
    (Site::with(&settings, with_agent), folder)
}

#[test]
fn a_one_machine_cluster_keeps_its_copies_on_sigterm_and_runs_them_again_after_ctrl_c() {
    for (name, rest) in [("TERM", "done\n"), ("INT", "started\ndone\n")] {
        let (mut site, _folder) = one_machine();
        let mut run = Running::start(&mut site.script("", "echo started; await go; echo done"));
        run.prints("started");

        site.server.signal(name);
        let process = format!("/proc/{}/stat", site.server.id());
        eventually("the server to exit", || {
            fs::read_to_string(&process).unwrap().contains(") Z ").then_some(())
        });
        site.server.crash_and_restart();
        site.open("go");

        let (status, out, err) = run.finish();
        assert_eq!((status, &*out), (0, rest), "{name}: {err}");
    }
}
