//! The variables that a container starts with.

use std::collections::BTreeMap;
use std::env;
use std::path::{self, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use heddle_conf::AgentSettings;

use super::Launch;
use super::container_dirs::ContainerDirs;
use crate::container::Container;
use crate::launch_script;
use crate::launch_script::LaunchScript;
use crate::node_manager::NodeManager;

/// The agent's own environment, with the two variables that Hadoop's start-up scripts would have added.
fn of_agent(settings: &AgentSettings, name: &str) -> Option<String> {
    env::var(name).ok().or_else(|| match name {
        "HADOOP_CONF_DIR" => Some(path::absolute(settings.conf_dir.as_ref()?).ok()?.display().to_string()),
        "MALLOC_ARENA_MAX" => Some("4".to_owned()),
        _ => None,
    })
}

fn joined(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(",")
}

pub fn script(
    node: &NodeManager,
    container: &Container,
    launch: &Launch,
    dirs: &ContainerDirs,
) -> LaunchScript {
    let (context, settings) = (&node.context, &node.context.settings);
    let own: BTreeMap<_, _> =
        launch.context.environment.iter().map(|it| (it.key.clone(), it.value.clone())).collect();
    let folders = |folders: &[PathBuf]| joined(folders.iter().map(|folder| folder.display()));
    let log_dir = dirs.log_dir.display().to_string();
    let standard = [
        ("HADOOP_TOKEN_FILE_LOCATION", dirs.work_dir.join(launch_script::TOKEN_FILE).display().to_string()),
        ("CONTAINER_ID", container.id.to_string()),
        ("NM_HOST", context.node_id.host.to_string()),
        ("NM_PORT", context.node_id.port.to_string()),
        ("NM_HTTP_PORT", context.http_port.to_string()),
        ("LOCAL_DIRS", folders(&dirs.app_dirs)),
        ("LOCAL_USER_DIRS", folders(&dirs.user_dirs)),
        ("LOG_DIRS", log_dir.clone()),
        ("USER", launch.owner.user.clone()),
        ("LOGNAME", launch.owner.user.clone()),
        ("HOME", settings.home_dir.clone()),
        ("PWD", dirs.work_dir.display().to_string()),
    ];
    let mut fixed: Vec<_> = standard.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
    for (name, metadata) in node.service_metadata() {
        fixed.push((format!("NM_AUX_SERVICE_{name}"), BASE64_STANDARD.encode(metadata)));
    }
    if !settings.gpus.is_empty() {
        let indexes = joined(&container.record().gpus);
        fixed.extend(
            ["CUDA_VISIBLE_DEVICES", "NVIDIA_VISIBLE_DEVICES"].map(|name| (name.to_owned(), indexes.clone())),
        );
        // The indexes are those of nvidia-smi, and CUDA's own order is by speed.
        fixed.push(("CUDA_DEVICE_ORDER".to_owned(), "PCI_BUS_ID".to_owned()));
    }
    for (name, value) in &settings.admin_env {
        let value_of = |name: &str| own.get(name).cloned().or_else(|| of_agent(settings, name));
        fixed.push((name.clone(), launch_script::substitute(value, value_of)));
    }
    let inherited =
        settings.env_whitelist.iter().filter_map(|name| Some((name.clone(), of_agent(settings, name)?)));
    LaunchScript {
        log_dir,
        inherited: inherited.collect(),
        fixed,
        own,
        command: launch.context.command.clone(),
    }
}
