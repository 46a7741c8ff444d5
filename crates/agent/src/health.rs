//! Whether the node should be given work: its disks, and the operator's scripts.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::rc::Rc;
use std::time::Duration;

use heddle_conf::{DiskLimits, HealthScript};
use heddle_wire::messages::NodeHealthStatus;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::AsyncReadExt;
use tokio::process::Command;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use crate::clock::now;
use crate::folders;
use crate::host::Host;
use crate::node::Node;

const MAX_SCRIPT_OUTPUT: u64 = 64 << 10;
/// A disk that was found bad is checked at least this often, so that the node is soon back.
const RECHECK: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Health {
    local: Disks,
    logs: Disks,
    /// What each script that is unhappy has said.
    complaints: BTreeMap<PathBuf, String>,
    checked_at: u64,
}

#[derive(Default)]
struct Disks {
    good: Vec<PathBuf>,
    /// Those of the bad disks that work, and are only too full.
    full: Vec<PathBuf>,
    faults: Vec<String>,
}

impl Disks {
    fn check(folders: &[PathBuf], limits: Option<DiskLimits>) -> Self {
        let mut disks = Self::default();
        for folder in folders {
            match limits.map_or(Ok(()), |limits| check_disk(folder, limits)) {
                Ok(()) => disks.good.push(folder.clone()),
                Err(fault) => {
                    disks.full.extend((fault.kind() == io::ErrorKind::StorageFull).then(|| folder.clone()));
                    disks.faults.push(format!("{}: {fault}", folder.display()));
                }
            }
        }
        disks
    }

    fn count(&self) -> usize {
        self.good.len() + self.faults.len()
    }

    /// An unhealthy node loses its containers, so while it has any, a disk that is only too full counts.
    fn are_enough(&self, least_fraction: f32, is_busy: bool) -> bool {
        let working = self.good.len() + if is_busy { self.full.len() } else { 0 };
        working > 0 && working as f32 >= self.count() as f32 * least_fraction
    }

    fn report(&self, name: &str) -> Option<String> {
        let (bad, all) = (self.faults.len(), self.count());
        (bad > 0).then(|| format!("{bad}/{all} {name} are bad: {}", self.faults.join(", ")))
    }
}

fn check_disk(folder: &Path, limits: DiskLimits) -> io::Result<()> {
    folders::try_writing(folder)?;
    let space = rustix::fs::statvfs(folder)?;
    let used_percent = 100.0 - 100.0 * space.f_bavail as f32 / space.f_blocks.max(1) as f32;
    let too_full = |why| Err(io::Error::new(io::ErrorKind::StorageFull, why));
    if used_percent > limits.max_used_percent {
        too_full(format!("used space above threshold of {:.1}%", limits.max_used_percent))
    } else if space.f_bavail.saturating_mul(space.f_frsize) >> 20 < limits.min_free_mb {
        too_full(format!("free space below limit of {} MB", limits.min_free_mb))
    } else {
        Ok(())
    }
}

impl Health {
    /// The local folders, and the log folders, that a new container may use.
    pub fn usable(&self) -> [Vec<PathBuf>; 2] {
        [&self.local, &self.logs]
            .map(|disks| if disks.good.is_empty() { &disks.full } else { &disks.good }.clone())
    }

    pub fn status(&self, host: &Host) -> NodeHealthStatus {
        let least = host.settings.disk_limits.map_or(0.0, |limits| limits.min_good_fraction);
        let disks = self.local.report("local-dirs").into_iter().chain(self.logs.report("log-dirs"));
        NodeHealthStatus {
            is_node_healthy: self.complaints.is_empty()
                && [&self.local, &self.logs].iter().all(|it| it.are_enough(least, !host.live.is_empty())),
            health_report: self.complaints.values().cloned().chain(disks).collect::<Vec<_>>().join("; "),
            last_health_report_time: self.checked_at as i64,
        }
    }
}

/// Applies a finding. A change is logged, and reported at once.
fn note(node: &Node, change: impl FnOnce(&mut Health)) {
    let health = &mut *node.health.borrow_mut();
    let before = health.status(&node.host).health_report;
    change(health);
    health.checked_at = now();
    let NodeHealthStatus { is_node_healthy: healthy, health_report: report, .. } = health.status(&node.host);
    if report != before {
        tracing::warn!(healthy, report, "the node's health has changed");
        node.news.notify_one();
    }
}

pub async fn check_disks(node: &Node) {
    let host = node.host.clone();
    let check = move || {
        [&host.layout.local_dirs, &host.layout.log_dirs].map(|it| Disks::check(it, host.settings.disk_limits))
    };
    if let Ok([local, logs]) = spawn_blocking(check).await {
        note(node, |health| (health.local, health.logs) = (local, logs));
    }
}

/// Checks the disks once, and leaves every check running.
pub async fn start(node: Rc<Node>) {
    check_disks(&node).await;
    for script in node.host.settings.health_scripts.iter().cloned() {
        actix::spawn(watch_script(node.clone(), script));
    }
    actix::spawn(async move {
        loop {
            let (interval, is_sound) = {
                let health = node.health.borrow();
                (
                    node.host.settings.disk_interval,
                    health.local.faults.is_empty() && health.logs.faults.is_empty(),
                )
            };
            sleep(if is_sound { interval } else { interval.min(RECHECK) }).await;
            check_disks(&node).await;
        }
    });
}

async fn watch_script(node: Rc<Node>, script: HealthScript) {
    if !script.path.exists() {
        return tracing::warn!("there is no health script {}, so it is not run", script.path.display());
    }
    loop {
        let complaint = run_script(&script)
            .await
            .unwrap_or_else(|cause| Some(format!("{}: {cause}", script.path.display())));
        note(&node, |health| match complaint {
            Some(complaint) => drop(health.complaints.insert(script.path.clone(), complaint)),
            None => drop(health.complaints.remove(&script.path)),
        });
        sleep(script.interval).await;
    }
}

/// As in Hadoop, a script that fails says nothing of the node: a slip in it must not take a cluster down.
async fn run_script(script: &HealthScript) -> io::Result<Option<String>> {
    let mut command = Command::new(&script.path);
    let mut child = command
        .args(&script.arguments)
        .process_group(0)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .spawn()?;
    let group = child.id().and_then(|pid| Pid::from_raw(pid as i32));
    let (mut output, mut stdout) = (Vec::new(), child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?);
    let run = async {
        (&mut stdout).take(MAX_SCRIPT_OUTPUT).read_to_end(&mut output).await?;
        tokio::io::copy(&mut stdout, &mut tokio::io::sink()).await?;
        child.wait().await
    };
    let Ok(status) = timeout(script.timeout, run).await else {
        group.map(|group| kill_process_group(group, Signal::KILL));
        return Ok(Some("Node health script timed out".to_owned()));
    };
    let output = String::from_utf8_lossy(&output);
    let complains = status?.success() && output.lines().any(|line| line.starts_with("ERROR"));
    Ok(complains.then(|| output.trim().to_owned()))
}
