//! The engine's command for a container that runs in an image.

use std::path::PathBuf;
use std::{fs, io};

use heddle_conf::DockerSettings;
use heddle_policy::acl::Identity;
use rustix::process::geteuid;

use super::container_dirs::ContainerDirs;
use crate::container::Container;
use crate::docker::{Engine, Host, ImageRequest, ImageRun};
use crate::gpus;
use crate::launch_script::{self, LaunchScript};
use crate::layout::FILE_CACHE;
use crate::node_manager::NodeManager;

/// Every program that uses a GPU needs these too.
const GPU_CONTROLS: [&str; 3] = ["/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvidia-uvm-tools"];

pub async fn prepare(
    node: &NodeManager,
    container: &Container,
    settings: &DockerSettings,
    dirs: &ContainerDirs,
    script: &LaunchScript,
) -> io::Result<ImageRun> {
    let request = ImageRequest { settings, variables: &script.own };
    let (image, engine) = (request.image().map_err(io::Error::other)?, Engine::of(&settings.program).await?);
    let user = container.record().token.app_submitter.clone();
    let submitter = Identity { groups: node.context.security.groups.of(&user).await, user: user.into() };
    let writable: Vec<_> = dirs.app_dirs.iter().chain([&dirs.log_dir]).cloned().collect();
    let caches = node.context.layout.local_dirs.iter().chain(&dirs.user_dirs).map(|it| it.join(FILE_CACHE));
    // A file that the container asks for later must show too.
    let readable: Vec<_> = caches.filter(|folder| fs::create_dir_all(folder).is_ok()).collect();
    let own_gpus =
        node.context.settings.gpus.iter().filter(|gpu| container.record().gpus.contains(&gpu.index));
    let mut devices: Vec<_> = own_gpus.map(|gpu| gpus::device(gpu.minor)).collect();
    if !devices.is_empty() {
        devices.extend(GPU_CONTROLS.map(PathBuf::from).into_iter().filter(|path| path.exists()));
    }
    let host = Host {
        engine,
        submitter: &submitter,
        account: &dirs.account,
        writable: &writable,
        readable: &readable,
        resources: &dirs.links,
        devices: &devices,
    };
    let mut arguments = request.options(&host).map_err(io::Error::other)?;
    if engine == Engine::Other && !geteuid().is_root() {
        arguments.push("--userns=keep-id".to_owned());
    }
    // NVIDIA's runtime reads this, and an image would otherwise ask it for all.
    let visible =
        script.fixed.iter().find(|(name, _)| name == "NVIDIA_VISIBLE_DEVICES").map(|(_, value)| value);
    arguments.push(format!("--env=NVIDIA_VISIBLE_DEVICES={}", visible.map_or("", String::as_str)));

    let (stdout, stderr) = if request.uses_entry_point() {
        let file = node.state_store.variables_file(container.id);
        fs::write(&file, variables(script)?)?;
        arguments.extend([format!("--env-file={}", file.display()), image.to_owned()]);
        arguments.extend(words(&script.fill_in(&script.command.join(" "))));
        ("stdout.txt", "stderr.txt")
    } else {
        let work_dir = dirs.work_dir.display();
        let command = [image.to_owned(), "bash".to_owned(), format!("{work_dir}/{}", launch_script::FILE)];
        arguments.extend([format!("--workdir={work_dir}")].into_iter().chain(command));
        ("prelaunch.out", "prelaunch.err")
    };
    Ok(ImageRun {
        program: settings.program.clone(),
        name: container.id.to_string(),
        arguments,
        stdout: dirs.log_dir.join(stdout),
        stderr: dirs.log_dir.join(stderr),
        stop_grace: settings.stop_grace,
    })
}

/// A line without `=` would hand the job one of the agent's own variables, so no value may break its line.
fn variables(script: &LaunchScript) -> io::Result<String> {
    let line = |(name, value): (&String, &String)| match value.contains(['\n', '\r']) {
        true => {
            Err(io::Error::other(format!("{name} has a line break, which an entry point cannot be given")))
        }
        false => Ok(format!("{name}={}\n", script.fill_in(value))),
    };
    script.own.iter().map(line).collect()
}

/// As in Hadoop, commas part the arguments. No shell reads them, so redirections are left out.
fn words(command: &str) -> impl Iterator<Item = String> {
    let arguments = command.split("1>").next().unwrap_or_default().split(',');
    arguments.map(str::trim).filter(|word| !word.is_empty()).map(str::to_owned)
}
