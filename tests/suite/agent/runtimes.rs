//! A container that is meant for an image or a sandbox never runs on the host.

use heddle_wire::messages::*;

use super::scene::*;

/// The diagnostics, unless it ran.
async fn refusal(scene: &Scene, variables: &[(&str, &str)]) -> Option<String> {
    let variable = |&(name, value): &(&str, &str)| StringStringMap {
        key: format!("YARN_CONTAINER_RUNTIME_{name}"),
        value: value.into(),
    };
    let environment = variables.iter().map(variable).collect();
    match scene.job().await.run(ContainerLaunchContext { environment, ..script("exit 7") }).await {
        (7, _) => None,
        (-1000, why) => Some(why),
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_job_that_names_a_runtime_or_an_image_fails_with_that_cause() {
    story(&[], async |scene| {
        for (name, value) in
            [("TYPE", "docker"), ("TYPE", "kata"), ("DOCKER_IMAGE", "r/a"), ("RUNC_IMAGE", "r/b")]
        {
            let why = refusal(scene, &[(name, value)]).await.unwrap();
            assert!(why.contains(name) && why.contains(value), "{why}");
        }
        assert_eq!(refusal(scene, &[("TYPE", "")]).await, None);
    });
}

#[test]
fn a_nodes_own_runtime_holds_unless_the_job_chooses_the_host() {
    story(&[("yarn.nodemanager.runtime.linux.type", "runc")], async |scene| {
        assert!(refusal(scene, &[]).await.unwrap().contains("runtime.linux.type"));
        assert_eq!(refusal(scene, &[("TYPE", "default")]).await, None);
    });
}

#[test]
fn no_job_runs_on_a_node_that_is_set_to_confine_them_all() {
    for (key, value, cause) in [
        ("yarn.nodemanager.runtime.linux.sandbox-mode", "enforcing", "Java sandbox"),
        ("yarn.nodemanager.runtime.linux.allowed-runtimes", "docker", "leaves out default"),
        ("yarn.nodemanager.admin-env", "YARN_CONTAINER_RUNTIME_TYPE=docker", "docker"),
    ] {
        story(&[(key, value)], async |scene| {
            assert!(refusal(scene, &[("TYPE", "default")]).await.unwrap().contains(cause));
        });
    }
}
