//! The ways in which a container is stopped, and what is left afterwards.

use std::collections::BTreeSet;

use heddle_wire::messages::*;
use heddle_wire::protocols::containers::{SignalToContainer, StopContainers};

use super::scene::*;

/// It leaves the session, the process group and its parent, and ignores SIGTERM.
const DAEMON: &str = "(trap '' TERM; set -m; (echo $BASHPID >$SHARED/daemon; await never) &)";
const SCANS: (&str, &str) = ("yarn.nodemanager.container-monitor.interval-ms", "50");

#[test]
fn a_daemon_ends_with_its_container() {
    story(&[], async |scene| {
        assert_eq!(scene.job().await.run(script(&format!("{DAEMON}; await daemon"))).await.0, 0);
        assert!(!is_alive(&scene.line_in("daemon").await));
    });
}

#[test]
fn a_stopped_container_gets_term_and_then_kill() {
    story(&[("yarn.nodemanager.sleep-delay-before-sigkill.ms", "2000")], async |scene| {
        let mut job = scene.job().await;
        let id =
            job.start(script(&format!("trap 'echo TERM >$SHARED/got' TERM; {DAEMON}; await never"))).await;
        let daemon = scene.line_in("daemon").await;

        let request = StopContainersRequest { container_id: vec![id] };
        assert_eq!(job.node().await.call::<StopContainers>(&request).await.unwrap().succeeded_requests, [id]);

        assert_eq!(job.end_of(id).await, (-105, "Container killed by the ApplicationMaster.".into()));
        assert!(scene.path("got").exists() && !is_alive(&daemon));
        assert_eq!(job.node().await.call::<StopContainers>(&request).await.unwrap().succeeded_requests, [id]);
    });
}

#[test]
fn a_thread_dump_is_sigquit() {
    story(&[], async |scene| {
        let mut job = scene.job().await;
        let container_id = job.start(script("trap 'exit 9' QUIT; echo >$SHARED/up; await never")).await;
        scene.line_in("up").await;
        let request =
            SignalContainerRequest { container_id, command: SignalContainerCommand::OutputThreadDump.into() };
        job.node().await.call::<SignalToContainer>(&request).await.unwrap();
        assert_eq!(job.end_of(container_id).await.0, 9);
    });
}

#[test]
fn a_killed_application_leaves_no_process_file_or_log() {
    story(&[HEARTBEATS, ("yarn.nodemanager.log.retain-seconds", "0")], async |scene| {
        let mut job = scene.job().await;
        let mess = "mkdir -p a/b $LOCAL_DIRS/output; touch a/b/c $LOCAL_DIRS/output/d; chmod 0 a/b; ln -s $SHARED out";
        job.start(script(&format!("{mess}; {DAEMON}; await never"))).await;
        let daemon = scene.line_in("daemon").await;

        scene.kill(&job).await;

        let only_left =
            ["ports", "server-account"].map(|it| scene.path(&format!("data/heddle-agent/{it}.json")));
        let left = || BTreeSet::from_iter(files_under(&scene.path("data")));
        eventually(async || left().iter().eq(&only_left).then_some(())).await;
        assert!(!is_alive(&daemon) && scene.path("daemon").exists());
    });
}

#[test]
fn the_monitor_kills_a_container_for_what_its_daemon_holds() {
    story(&[SCANS], async |scene| {
        let mut job = scene.job().await;
        let hog = script("( (printf -v held %30000000s; await never) &); await never");
        let id = job.start_sized(Resource::new(16, 1), hog).await;
        let (status, diagnostics) = job.end_of(id).await;
        assert!(status == -104 && diagnostics.contains(" of 16 MB physical memory used"), "{diagnostics}");
    });
}

#[test]
fn virtual_memory_is_checked_for_those_who_ask() {
    let check = [
        SCANS,
        ("yarn.nodemanager.vmem-check-enabled", "true"),
        ("yarn.nodemanager.vmem-pmem-ratio", "0.001"),
    ];
    story(&check, async |scene| assert_eq!(scene.job().await.run(script("await never")).await.0, -103));
}

#[test]
fn a_container_that_is_shrunk_is_held_to_its_new_size() {
    story(&[SCANS, HEARTBEATS], async |scene| {
        let mut job = scene.job().await;
        let container_id =
            job.start_sized(Resource::new(1024, 1), script("printf -v held %30000000s; await never")).await;
        scene.node_is(|node| node.containers_utilization.is_some_and(|used| used.pmem >= 28)).await;
        let update = UpdateContainerRequest {
            container_id,
            update_type: ContainerUpdateType::DecreaseResource.into(),
            capability: Some(Resource::new(16, 1)),
            ..Default::default()
        };
        job.allocate(AllocateRequest { update_requests: vec![update], ..Default::default() }).await;
        assert_eq!(job.end_of(container_id).await.0, -104);
    });
}
