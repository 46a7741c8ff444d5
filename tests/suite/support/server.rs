//! A real `heddle serve` on free loopback ports.

use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use tempfile::TempDir;

const PORTS: [(&str, &str); 5] = [
    ("http", "webapp.address"),
    ("client", "address"),
    ("masters", "scheduler.address"),
    ("tracker", "resource-tracker.address"),
    ("admin", "admin.address"),
];

/// The program, cut off from this machine's own Hadoop settings.
pub fn heddle() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_heddle"));
    for variable in ["YARN_CONF_DIR", "HADOOP_CONF_DIR", "HEDDLE_LOG", "HEDDLE_TOKEN", "HEDDLE_TOKEN_FILE"] {
        command.env_remove(variable);
    }
    command
}

/// It is killed when dropped. Its log goes to the test's output.
pub struct Server {
    process: Option<Child>,
    conf: TempDir,
    /// What follows `heddle serve`, whatever the files say.
    pub arguments: Vec<String>,
    /// The line of the log that gives the ports.
    greeting: String,
    log: Arc<Mutex<String>>,
}

impl Server {
    /// `heddle serve` on free ports.
    pub fn command() -> Command {
        let mut command = heddle();
        command.arg("serve");
        for (_, key) in PORTS {
            command.args(["-D", &format!("yarn.resourcemanager.{key}=127.0.0.1:0")]);
        }
        command
    }

    /// One that has yet to [start](Self::start), on a configuration folder that holds these files.
    pub fn new(files: &[(&str, &str)]) -> Self {
        let (process, arguments, greeting, log) = Default::default();
        let server = Self { process, conf: tempfile::tempdir().unwrap(), arguments, greeting, log };
        files.iter().for_each(|(name, text)| server.write(name, text));
        server
    }

    pub fn with_files(files: &[(&str, &str)]) -> Self {
        let mut server = Self::new(files);
        server.start();
        server
    }

    /// Gives it a store, and a loopback address of its own, where nothing takes its ports while it is down.
    pub fn lasting(mut self) -> Self {
        static SERVERS: AtomicU8 = AtomicU8::new(1);
        let [.., high, low] = std::process::id().to_be_bytes();
        let host = format!("127.{}.{low}.{}", high | 128, SERVERS.fetch_add(1, Ordering::Relaxed));
        self.arguments.extend(PORTS.map(|(_, key)| format!("-Dyarn.resourcemanager.{key}={host}:0")));
        self.arguments.push(format!("--data={}", self.data().display()));
        self
    }

    pub fn folder(&self) -> &Path {
        self.conf.path()
    }

    pub fn data(&self) -> PathBuf {
        self.folder().join("data")
    }

    pub fn own_command(&self) -> Command {
        let mut command = Self::command();
        command.arg("--conf").arg(self.folder()).args(&self.arguments);
        command
    }

    /// Returns once the ports answer. They are the same as before, if it has run before.
    pub fn start(&mut self) {
        self.start_as(self.own_command());
    }

    fn spawn(&mut self, mut command: Command, log: Stdio) -> &mut Child {
        for (name, key) in PORTS.iter().filter(|_| !self.greeting.is_empty()) {
            command.arg(format!("-Dyarn.resourcemanager.{key}={}", self.address(name)));
        }
        self.process.insert(command.stderr(log).spawn().unwrap())
    }

    /// It does not wait for the ports to answer.
    pub fn restart_with_log(&mut self, log: Stdio) {
        self.spawn(self.own_command(), log);
    }

    pub fn start_as(&mut self, command: Command) {
        let process = self.spawn(command, Stdio::piped());
        let (lines, log) = (BufReader::new(process.stderr.take().unwrap()).lines(), self.log.clone());
        let mut lines = lines.map_while(Result::ok).inspect(move |line| {
            eprintln!("{line}");
            *log.lock().unwrap() += &format!("{line}\n");
        });
        self.greeting = lines.find(|line| line.contains("serving with")).expect("the server did not start");
        thread::spawn(move || lines.count());
    }

    /// What it says as it refuses to start.
    pub fn refusal(&self) -> String {
        let output = self.own_command().output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr).into_owned();
        assert_eq!(output.status.code(), Some(1), "{message}");
        message
    }

    /// The port called `http`, `client`, `masters`, `tracker` or `admin`.
    pub fn address(&self, name: &str) -> SocketAddr {
        let address = self.greeting.split(' ').find_map(|word| word.strip_prefix(name)?.strip_prefix('='));
        address.unwrap_or_else(|| panic!("no {name} in {}", self.greeting)).parse().unwrap()
    }

    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    pub fn id(&self) -> u32 {
        self.process.as_ref().unwrap().id()
    }

    pub fn signal(&self, name: &str) {
        let signalled = Command::new("sh").args(["-c", &format!("kill -{name} {}", self.id())]).status();
        assert!(signalled.unwrap().success());
    }

    /// Sends SIGTERM, and waits.
    pub fn terminate(&mut self) -> ExitStatus {
        self.signal("TERM");
        self.process.take().unwrap().wait().unwrap()
    }

    /// `kill -9`
    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = process.kill();
            let _ = process.wait();
        }
    }

    pub fn crash_and_restart(&mut self) {
        self.kill();
        self.start();
    }

    /// Replaces a file in the configuration folder.
    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.folder().join(name), text).unwrap();
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}
