//! A server under test: a child process on free loopback ports, in a folder of its own.

use std::ffi::OsString;
use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, io, thread};

use super::{Mode, Options};
use crate::Error;

/// Where a server finds its configuration, within its folder.
pub const CONF: &str = "conf";
const LOG: &str = "server.log";
const LOG_LINES_QUOTED: usize = 15;
const LONGEST_LAUNCH: Duration = Duration::from_secs(180);
const PROBE_PAUSE: Duration = Duration::from_millis(1);
const QUIET_LOGS: &str = "log4j.rootLogger=ERROR,console
log4j.appender.console=org.apache.log4j.ConsoleAppender
log4j.appender.console.layout=org.apache.log4j.SimpleLayout
";

pub struct Program {
    pub title: String,
    pub path: PathBuf,
    pub arguments: Vec<OsString>,
}

fn existing(path: PathBuf, advice: &str) -> Result<PathBuf, Error> {
    path.canonicalize().map_err(|cause| Error::Usage(format!("{}: {cause}; {advice}", path.display())))
}

pub fn own_path() -> Result<PathBuf, Error> {
    env::current_exe().map_err(|cause| Error::call("finding this program", cause))
}

impl Program {
    /// As shipped, with its store.
    pub fn heddle(options: &Options) -> Result<Self, Error> {
        let path = options.heddle.clone().unwrap_or(own_path()?.with_file_name("heddle"));
        Ok(Self {
            title: "Heddle".into(),
            path: existing(path, "build it with `cargo build --profile dist`, or name it with --heddle")?,
            arguments: ["serve", "--conf", CONF, "--data", "data"].map(Into::into).into(),
        })
    }

    /// Hadoop reads the mode from the files too, so it is given beside them, and they stay the same for both.
    pub fn hadoop(options: &Options) -> Result<impl Fn(Mode) -> Self, Error> {
        let advice = "install Hadoop with tests/interop/install.sh, or name its folder with --tools";
        let java = existing(options.tools.join("java/bin/java"), advice)?;
        let mut class_path = OsString::from(format!("{CONF}:"));
        class_path.push(existing(options.tools.join("hadoop/lib"), advice)?.join("*"));
        let heap = format!("-Xmx{}m", options.hadoop_heap);
        Ok(move |mode: Mode| {
            let is_on = mode == Mode::Asynchronous;
            let arguments = [
                heap.as_str().into(),
                "--add-opens=java.base/java.lang=ALL-UNNAMED".into(),
                "-Djava.net.preferIPv4Stack=true".into(),
                "-Djava.io.tmpdir=.".into(),
                "-cp".into(),
                class_path.clone(),
                "org.apache.hadoop.yarn.server.resourcemanager.ResourceManager".into(),
                "-Dhadoop.tmp.dir=data".into(),
                format!("-Dyarn.scheduler.capacity.schedule-asynchronously.enable={is_on}").into(),
                format!("-Dyarn.scheduler.fair.continuous-scheduling-enabled={is_on}").into(),
            ];
            Self {
                title: format!("Hadoop, {}", mode.name()),
                path: java.clone(),
                arguments: arguments.into(),
            }
        })
    }
}

pub fn free_ports<const N: usize>() -> Result<[u16; N], Error> {
    let (mut ports, mut held) = ([0; N], Vec::new());
    for port in &mut ports {
        let bound = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).and_then(|it| Ok((it.local_addr()?, it)));
        let (address, socket) = bound.map_err(|cause| Error::call("finding a free port", cause))?;
        *port = address.port();
        held.push(socket);
    }
    Ok(ports)
}

/// It is ended when this is dropped.
pub struct Server {
    process: Child,
    title: String,
    log: PathBuf,
    /// Until every port took a connection.
    pub launch_time: Duration,
}

impl Server {
    pub fn start(program: &Program, folder: &Path, ports: &[u16]) -> Result<Self, Error> {
        let (title, log) = (program.title.clone(), folder.join(LOG));
        let spawn = || -> io::Result<_> {
            fs::create_dir_all(folder.join(CONF))?;
            fs::write(folder.join(CONF).join("log4j.properties"), QUIET_LOGS)?;
            let (output, mut command) = (File::create(&log)?, Command::new(&program.path));
            command.args(&program.arguments).current_dir(folder);
            command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
            Ok((Instant::now(), command.spawn()?))
        };
        let (began, process) = spawn().map_err(|cause| Error::call(format!("starting {title}"), cause))?;
        let mut server = Self { process, title, log, launch_time: Duration::ZERO };
        for &port in ports {
            while let Err(cause) = TcpStream::connect((Ipv4Addr::LOCALHOST, port)) {
                if !matches!(server.process.try_wait(), Ok(None)) || began.elapsed() > LONGEST_LAUNCH {
                    return Err(server.with_log_tail(Error::call(format!("waiting for port {port}"), cause)));
                }
                thread::sleep(PROBE_PAUSE);
            }
        }
        server.launch_time = began.elapsed();
        Ok(server)
    }

    pub fn pid(&self) -> i32 {
        self.process.id() as i32
    }

    /// Adds the end of its log, which goes with its folder.
    pub fn with_log_tail(&self, error: Error) -> Error {
        if matches!(error, Error::Interrupted) {
            return error;
        }
        let log = fs::read_to_string(&self.log).unwrap_or_default();
        let lines: Vec<_> = log.lines().collect();
        let last = lines[lines.len().saturating_sub(LOG_LINES_QUOTED)..].join("\n");
        Error::call(&self.title, format!("{error}\n{last}"))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // It may have ended by itself.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
