//! A scheduler, one agent, and an AM that runs shell commands on it.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread;

use heddle_wire::client::{Client, Login};
use heddle_wire::messages::*;
use heddle_wire::protocols::client::{ForceKillApplication, GetClusterNodes};
use heddle_wire::protocols::containers::{PROTOCOL, StartContainers};
use heddle_wire::protocols::tracker;
use heddle_wire::server::Listener;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tokio::net::TcpSocket;

use crate::rpc::rig::{self, Master, Rig};
pub use crate::rpc::rig::{assert_throws, eventually, only};
use crate::support::heddle;

/// The agent heartbeats once an hour, so whatever happens in a story did not wait for a heartbeat.
const SITE: [(&str, &str); 3] = [
    ("yarn.resourcemanager.nodemanagers.heartbeat-interval-ms", "3600000"),
    ("yarn.nm.liveness-monitor.expiry-interval-ms", "36000000"),
    ("yarn.scheduler.minimum-allocation-mb", "16"),
];
/// For stories in which the agent must hear from the scheduler, or tell it of more than an end.
pub const HEARTBEATS: (&str, &str) = ("yarn.resourcemanager.nodemanagers.heartbeat-interval-ms", "50");

const NODE: [&str; 6] = [
    "yarn.nodemanager.webapp.address=127.0.0.1:0",
    "yarn.nodemanager.resource.memory-mb=4096",
    "yarn.nodemanager.resource.cpu-vcores=8",
    "yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage=100",
    "heddle.agent.cgroups.enabled=false",
    "mapreduce.shuffle.port=0",
];

pub struct Scene {
    pub rig: Rig,
    /// Any account may write here. Containers know it as `$SHARED`.
    folder: TempDir,
    settings: Vec<String>,
    agent: Option<Child>,
    /// The last agent's RPC address.
    pub address: Option<SocketAddr>,
    /// Bound to it and not listening, so that the system gives the port to no other test between two agents.
    reservation: Option<TcpSocket>,
}

/// Plays a story in which the scheduler and the agent both have these settings.
pub fn story(settings: &[(&str, &str)], play: impl AsyncFnOnce(&mut Scene)) {
    let site: std::collections::BTreeMap<_, _> = SITE.iter().chain(settings).copied().collect();
    rig::story(&Vec::from_iter(site), async |rig| {
        let folder = TempDir::new().unwrap();
        fs::set_permissions(folder.path(), Permissions::from_mode(0o777)).unwrap();
        let shared = folder.path().display().to_string();
        let own = settings.iter().map(|(key, value)| format!("{key}={}", value.replace("$SHARED", &shared)));
        let settings = NODE.map(String::from).into_iter().chain(own).collect();
        let mut scene = Scene { rig, folder, settings, agent: None, address: None, reservation: None };
        scene.start_agent();
        play(&mut scene).await;
    });
}

/// A launch context for one shell script, in which `await NAME` waits for the shared file of that name.
pub fn script(text: &str) -> ContainerLaunchContext {
    let prelude = "await() { until [ -e $SHARED/$1 ] || [ ! -d $SHARED ]; do sleep 0.05; done; }";
    let hex: String = format!("{prelude}; {text}").bytes().map(|byte| format!("\\x{byte:02x}")).collect();
    let command = format!("exec bash -c \\$'{hex}' 1><LOG_DIR>/stdout 2><LOG_DIR>/stderr");
    ContainerLaunchContext { command: vec![command], ..Default::default() }
}

pub fn is_alive(pid: &str) -> bool {
    let stat = fs::read_to_string(format!("/proc/{}/stat", pid.trim()));
    stat.is_ok_and(|stat| !stat.contains(") Z "))
}

/// As the agent writes it.
pub fn name_of(id: ContainerId) -> String {
    let app = id.app_attempt_id.application_id;
    format!("container_{}_{:04}_01_{:06}", app.cluster_timestamp, app.id, id.id)
}

pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let children = fs::read_dir(folder).into_iter().flatten().flatten();
    let below = |entry: fs::DirEntry| match entry.file_type() {
        Ok(kind) if kind.is_dir() => files_under(&entry.path()),
        _ => vec![entry.path()],
    };
    children.flat_map(below).collect()
}

impl Scene {
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Writes a shared file that anyone may read and run.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::write(&path, content).unwrap();
        fs::set_permissions(&path, Permissions::from_mode(0o755)).unwrap();
        path
    }

    /// Waits until a container has written a line to a shared file.
    pub async fn line_in(&self, name: &str) -> String {
        eventually(async || Some(fs::read_to_string(self.path(name)).ok()?.strip_suffix('\n')?.to_owned()))
            .await
    }

    pub fn agent_command(&self) -> Command {
        let mut command = heddle();
        command
            .arg("agent")
            .arg("--data")
            .arg(self.path("data"))
            .env("LANG", "agent's")
            .env("SECRET", "agent's");
        command.arg(format!(
            "-Dyarn.resourcemanager.resource-tracker.address={}",
            self.rig.address(tracker::PROTOCOL)
        ));
        if self.path("conf").exists() {
            command.arg("--conf").arg(self.path("conf"));
        }
        command.args(self.settings.iter().map(|setting| format!("-D{setting}")));
        command
    }

    /// A `key=value` for the next agent.
    pub fn set(&mut self, setting: &str) {
        self.settings.push(setting.to_owned());
    }

    pub fn start_agent(&mut self) {
        let agent = self.agent.insert(self.agent_command().stderr(Stdio::piped()).spawn().unwrap());
        let log = BufReader::new(agent.stderr.take().unwrap()).lines().map_while(Result::ok);
        let mut log = log.inspect(|line| eprintln!("{line}"));
        let line = log.find(|line| line.contains("agent registered")).expect("the agent did not start");
        self.address = line.split(' ').find_map(|word| word.strip_prefix("node=")?.parse().ok());
        thread::spawn(move || log.count());
    }

    /// The status and body of a request to the agent's web port.
    pub async fn get(&self, path: &str) -> (u16, String) {
        let node = self.node_is(|_| true).await;
        crate::run::site::get(&format!("http://{}{path}", node.http_address))
    }

    pub fn stop_agent(&mut self, signal: Signal) {
        if let Some(mut agent) = self.agent.take() {
            kill_process(Pid::from_child(&agent), signal).unwrap();
            agent.wait().unwrap();
            self.reservation = self.address.and_then(|address| Listener::reserve(address).ok());
        }
    }

    /// Waits until the scheduler's report of the node is as described.
    pub async fn node_is(&self, described: impl Fn(&NodeReport) -> bool) -> NodeReport {
        let reports = async || self.rig.call::<GetClusterNodes>(Default::default()).await.node_reports;
        eventually(async || reports().await.into_iter().find(&described)).await
    }

    pub async fn job(&self) -> Job {
        self.job_of(rig::unmanaged()).await
    }

    pub async fn job_of(&self, submission: ApplicationSubmissionContext) -> Job {
        let (app, token) =
            self.rig.token(ApplicationSubmissionContext { queue: "default".into(), ..submission }).await;
        let (master, _) = self.rig.register(app, token).await;
        Job { master, folder: self.folder.path().to_owned(), node_token: None, ended: Vec::new() }
    }

    pub async fn kill(&self, job: &Job) {
        let request = KillApplicationRequest { application_id: job.master.app, diagnostics: None };
        self.rig.call::<ForceKillApplication>(request).await;
    }
}

impl Drop for Scene {
    fn drop(&mut self) {
        self.stop_agent(Signal::KILL);
    }
}

pub struct Job {
    pub master: Master,
    folder: PathBuf,
    pub node_token: Option<NmToken>,
    ended: Vec<ContainerStatus>,
}

impl Job {
    pub async fn allocate(&mut self, request: AllocateRequest) -> Vec<Container> {
        let mut reply = self.master.allocate(request).await.unwrap();
        self.node_token = reply.nm_tokens.pop().or(self.node_token.take());
        self.ended.extend(reply.completed_container_statuses);
        reply.allocated_containers
    }

    pub async fn obtain(&mut self, capability: Resource) -> Container {
        let ask = ResourceRequest { capability, ..rig::ask(0, 1) };
        let mut request = Some(AllocateRequest { ask: vec![ask], ..Default::default() });
        eventually(async || self.allocate(request.take().unwrap_or_default()).await.pop()).await
    }

    pub async fn node(&self) -> Client {
        let NmToken { node_id, token } = self.node_token.clone().unwrap();
        Client::connect(
            (node_id.host, node_id.port as u16),
            PROTOCOL,
            Login::Token(token, Default::default()),
        )
        .await
        .unwrap()
    }

    pub fn request(
        &self,
        container: &Container,
        mut context: ContainerLaunchContext,
    ) -> StartContainersRequest {
        context
            .environment
            .push(StringStringMap { key: "SHARED".into(), value: self.folder.display().to_string() });
        let container_token = container.container_token.clone().unwrap();
        let request = StartContainerRequest { container_launch_context: context, container_token };
        StartContainersRequest { start_container_request: vec![request] }
    }

    /// The node's message, if it refuses.
    pub async fn try_start(
        &self,
        container: &Container,
        context: ContainerLaunchContext,
    ) -> Result<(), String> {
        let mut reply =
            self.node().await.call::<StartContainers>(&self.request(container, context)).await.unwrap();
        reply.failed_requests.pop().map_or(Ok(()), |failure| Err(failure.exception.message))
    }

    pub async fn start_sized(&mut self, size: Resource, context: ContainerLaunchContext) -> ContainerId {
        let container = self.obtain(size).await;
        self.try_start(&container, context).await.unwrap();
        container.id
    }

    pub async fn start(&mut self, context: ContainerLaunchContext) -> ContainerId {
        self.start_sized(Resource::new(256, 1), context).await
    }

    /// The exit status and diagnostics that reach the AM.
    pub async fn end_of(&mut self, id: ContainerId) -> (i32, String) {
        eventually(async || {
            self.allocate(AllocateRequest::default()).await;
            let status = self.ended.iter().find(|status| status.container_id == id)?;
            Some((status.exit_status, status.diagnostics().to_owned()))
        })
        .await
    }

    pub async fn run(&mut self, context: ContainerLaunchContext) -> (i32, String) {
        let id = self.start(context).await;
        self.end_of(id).await
    }

    /// Runs a container that must succeed, and returns what it printed.
    pub async fn output(&mut self, context: ContainerLaunchContext) -> String {
        let id = self.start(context).await;
        let (status, diagnostics) = self.end_of(id).await;
        assert_eq!(status, 0, "{diagnostics}");
        let name = format!("_{:04}_01_{:06}/stdout", id.app_attempt_id.application_id.id, id.id);
        let mut logs = files_under(&self.folder.join("data/logs/userlogs")).into_iter();
        fs::read_to_string(logs.find(|file| file.to_string_lossy().ends_with(&name)).unwrap()).unwrap()
    }
}
