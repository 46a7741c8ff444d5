//! An agent that goes away and comes back.

use std::fs;
use std::net::TcpListener;
use std::path::PathBuf;

use heddle_wire::messages::*;
use heddle_wire::protocols::containers::StopContainers;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::scene::*;

fn kill(pid: &str) {
    kill_process(Pid::from_raw(pid.parse().unwrap()).unwrap(), Signal::KILL).unwrap();
}

fn state_file(scene: &Scene, id: ContainerId, extension: &str) -> PathBuf {
    scene.path(&format!("data/heddle-agent/{}.{extension}", name_of(id)))
}

fn change_record(scene: &Scene, id: ContainerId, change: impl FnOnce(Value) -> Value) {
    let file = state_file(scene, id, "json");
    let record = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    fs::write(file, change(record).to_string()).unwrap();
}

#[test]
fn containers_outlive_their_agent_and_their_results_are_not_lost() {
    for signal in [Signal::TERM, Signal::KILL] {
        story(&[], async |scene| {
            let mut job = scene.job().await;
            let mut start = async |name| {
                let id =
                    job.start(script(&format!("echo $PPID >$SHARED/{name}; await {name}-go; exit 7"))).await;
                (id, scene.line_in(name).await)
            };
            let ((early, keeper), (late, _), (stopped, _)) =
                (start("early").await, start("late").await, start("stopped").await);

            scene.stop_agent(signal);
            scene.write("early-go", "");
            eventually(async || (!is_alive(&keeper)).then_some(())).await;
            scene.start_agent();

            assert_eq!(job.end_of(early).await.0, 7);
            scene.write("late-go", "");
            assert_eq!(job.end_of(late).await.0, 7);
            job.node()
                .await
                .call::<StopContainers>(&StopContainersRequest { container_id: vec![stopped] })
                .await
                .unwrap();
            assert_eq!(job.end_of(stopped).await.0, -105);
            assert_eq!(job.output(script("echo again")).await, "again\n");
        });
    }
}

#[test]
fn a_container_whose_keeper_is_killed_is_reported_lost_and_does_not_run_on() {
    story(&[], async |scene| {
        let mut job = scene.job().await;
        let id = job.start(script("echo $PPID $$ >$SHARED/pids; await never")).await;
        let pids = scene.line_in("pids").await;
        let (keeper, shell) = pids.split_once(' ').unwrap();
        kill(keeper);
        assert_eq!(job.end_of(id).await.0, 154);
        assert!(!is_alive(shell));
    });
}

#[test]
fn an_idle_agent_says_goodbye() {
    story(&[], async |scene| {
        scene.stop_agent(Signal::TERM);
        scene.node_is(|node| node.node_state() == NodeState::Shutdown).await;
    });
}

#[test]
fn a_second_agent_is_kept_out_of_the_firsts_folders() {
    story(&[], async |scene| {
        let second = scene.agent_command().output().unwrap();
        assert!(
            !second.status.success()
                && String::from_utf8_lossy(&second.stderr).contains("another agent uses it")
        );
    });
}

#[test]
fn an_agent_whose_port_is_taken_becomes_a_new_node_only_when_that_loses_no_container() {
    story(&[], async |scene| {
        let mut job = scene.job().await;
        let id = job.start(script("echo $$ >$SHARED/pid; await go")).await;
        let (pid, address) = (scene.line_in("pid").await, scene.address.unwrap());
        scene.stop_agent(Signal::KILL);
        let other_program = TcpListener::bind(address).unwrap();

        let (status, _, complaint) = crate::run::site::outcome(&mut scene.agent_command());
        assert!(
            status == 1 && complaint.contains(&format!("cannot listen on {address} again")),
            "{complaint}"
        );
        assert!(is_alive(&pid));

        drop(other_program);
        scene.start_agent();
        scene.write("go", "");
        assert_eq!((job.end_of(id).await.0, scene.address), (0, Some(address)));

        scene.stop_agent(Signal::KILL);
        let _other_program = TcpListener::bind(address).unwrap();
        scene.start_agent();
        assert_ne!(scene.address, Some(address));
    });
}

#[test]
fn nothing_outlives_a_container_whose_agent_and_keeper_are_both_killed() {
    story(&[], async |scene| {
        let mut job = scene.job().await;
        let daemon = "(setsid env -i sh -c 'echo $$; exec sleep 120' >$SHARED/daemon &)";
        let id = job.start(script(&format!("{daemon}; echo $PPID $$ >$SHARED/pids; await never"))).await;
        let neighbour = job.start(script("await go")).await;
        let (pids, daemon) = (scene.line_in("pids").await, scene.line_in("daemon").await);
        let (keeper, shell) = pids.split_once(' ').unwrap();

        scene.stop_agent(Signal::KILL);
        kill(keeper);
        eventually(async || (!is_alive(shell)).then_some(())).await;
        scene.start_agent();

        assert_eq!(job.end_of(id).await.0, 154);
        assert!(!is_alive(&daemon));
        scene.write("go", "");
        assert_eq!(job.end_of(neighbour).await.0, 0);
    });
}

#[test]
fn a_process_that_has_the_id_of_a_keeper_from_before_a_reboot_is_left_alone() {
    story(&[], async |scene| {
        let mut job = scene.job().await;
        let id = job.start(script("echo $$ >$SHARED/pid; await never")).await;
        let stranger = scene.line_in("pid").await;
        scene.stop_agent(Signal::KILL);
        change_record(scene, id, |mut record| {
            record["boot"] = json!("an earlier boot");
            record
        });
        scene.start_agent();

        assert_eq!(job.end_of(id).await.0, 154);
        assert!(is_alive(&stranger));
    });
}

#[test]
fn a_container_that_no_agent_comes_back_for_is_ended_by_its_keeper() {
    story(&[("heddle.agent.unwatched-timeout-ms", "1")], async |scene| {
        let mut job = scene.job().await;
        let id = job.start(script("echo $$ >$SHARED/pid; await never")).await;
        let pid = scene.line_in("pid").await;

        scene.stop_agent(Signal::TERM);

        eventually(async || (!is_alive(&pid)).then_some(())).await;
        scene.start_agent();
        let (status, why) = job.end_of(id).await;
        assert!(status == -100 && why.contains("no agent ran"), "{why}");
    });
}

#[test]
fn an_agent_that_returns_without_its_state_leaves_no_process_or_folder_of_the_old() {
    story(&[], async |scene| {
        scene.job().await.start(script("echo $$ >$SHARED/pid; await never")).await;
        let pid = scene.line_in("pid").await;

        scene.stop_agent(Signal::KILL);
        fs::remove_dir_all(scene.path("data/heddle-agent")).unwrap();
        scene.start_agent();

        let users = || fs::read_dir(scene.path("data/nm-local-dir/usercache")).unwrap().count();
        eventually(async || (!is_alive(&pid) && users() == 0).then_some(())).await;
    });
}

#[test]
fn the_first_layout_of_the_state_opens_whole() {
    story(&[], async |scene| {
        let mut job = scene.job().await;
        let mut start = async |name| {
            let id = job
                .start(script(&format!(
                    "setsid sleep 120 & echo $PPID $! >$SHARED/{name}; await {name}-go; exit 7"
                )))
                .await;
            let pids = scene.line_in(name).await;
            (id, pids.split(' ').map(str::to_owned).collect::<Vec<_>>())
        };
        let (running, ended, loose) = (start("running").await, start("ended").await, start("loose").await);
        scene.stop_agent(Signal::KILL);
        for (id, _) in [&running, &ended, &loose] {
            change_record(scene, *id, |it| {
                let keeper = json!({"pid": it["keeper"]["pid"], "started": it["keeper"]["started"]});
                json!({"grant": it["grant"], "resources": [], "gpus": [], "cgroup": null, "keeper": keeper,
                    "stop": null, "end": null})
            });
        }
        scene.write("ended-go", "");
        eventually(async || (!is_alive(&ended.1[0])).then_some(())).await;
        fs::write(state_file(scene, ended.0, "result"), r#"{"Ok":9}"#).unwrap();
        kill(&loose.1[0]);

        scene.start_agent();

        assert_eq!([job.end_of(ended.0).await.0, job.end_of(loose.0).await.0], [9, 154]);
        assert!(!is_alive(&loose.1[1]) && is_alive(&running.1[1]));
        scene.write("running-go", "");
        assert_eq!(job.end_of(running.0).await.0, 7);
    });
}
