//! The variables that a container starts with.

use std::collections::BTreeMap;
use std::env;
use std::path::{self, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use heddle_conf::AgentSettings;

use super::workspace::Workspace;
use super::{Container, Launch};
use crate::node::Node;
use crate::script;
use crate::script::Script;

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

pub fn script(node: &Node, container: &Container, launch: &Launch, workspace: &Workspace) -> Script {
    let (host, settings) = (&node.host, &node.host.settings);
    let own: BTreeMap<_, _> =
        launch.context.environment.iter().map(|it| (it.key.clone(), it.value.clone())).collect();
    let folders = |folders: &[PathBuf]| joined(folders.iter().map(|folder| folder.display()));
    let log_dir = workspace.log_dir.display().to_string();
    let standard = [
        ("HADOOP_TOKEN_FILE_LOCATION", workspace.work_dir.join(script::TOKEN_FILE).display().to_string()),
        ("CONTAINER_ID", container.id.to_string()),
        ("NM_HOST", host.node.host.to_string()),
        ("NM_PORT", host.node.port.to_string()),
        ("NM_HTTP_PORT", host.http_port.to_string()),
        ("LOCAL_DIRS", folders(&workspace.app_dirs)),
        ("LOCAL_USER_DIRS", folders(&workspace.user_dirs)),
        ("LOG_DIRS", log_dir.clone()),
        ("USER", launch.tenant.user.clone()),
        ("LOGNAME", launch.tenant.user.clone()),
        ("HOME", settings.home_dir.clone()),
        ("PWD", workspace.work_dir.display().to_string()),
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
        fixed.push((name.clone(), script::substitute(value, value_of)));
    }
    let inherited =
        settings.env_whitelist.iter().filter_map(|name| Some((name.clone(), of_agent(settings, name)?)));
    Script { log_dir, inherited: inherited.collect(), fixed, own, command: launch.context.command.clone() }
}
