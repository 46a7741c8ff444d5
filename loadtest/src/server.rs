//! A server under test: a child process on free loopback ports, in a folder of its own.

use std::ffi::OsString;
use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, io, thread};

use tempfile::TempDir;

use crate::Error;

/// Where a server finds its configuration, within its folder.
pub const CONF: &str = "conf";
const LOG: &str = "server.log";
const LOG_LINES_QUOTED: usize = 15;
const LONGEST_LAUNCH: Duration = Duration::from_secs(180);
const PROBE_PAUSE: Duration = Duration::from_millis(1);
pub struct Program {
    pub title: String,
    pub path: PathBuf,
    pub arguments: Vec<OsString>,
}

pub fn existing(path: PathBuf, advice: &str) -> Result<PathBuf, Error> {
    path.canonicalize().map_err(|cause| Error::Usage(format!("{}: {cause}; {advice}", path.display())))
}

pub fn own_path() -> Result<PathBuf, Error> {
    env::current_exe().map_err(|cause| Error::call("finding this program", cause))
}

pub fn scratch_folder() -> Result<TempDir, Error> {
    tempfile::Builder::new()
        .prefix("heddle-loadtest-")
        .tempdir()
        .map_err(|cause| Error::call("making a folder", cause))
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

/// It is ended when this is dropped. Its standard input stays open until then.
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
            fs::create_dir_all(folder)?;
            let (output, mut command) = (File::create(&log)?, Command::new(&program.path));
            command.args(&program.arguments).current_dir(folder);
            command.stdin(Stdio::piped()).stdout(output.try_clone()?).stderr(output);
            Ok((Instant::now(), command.spawn()?))
        };
        let (began, process) = spawn().map_err(|cause| Error::call(format!("starting {title}"), cause))?;
        let mut server = Self { process, title, log, launch_time: Duration::ZERO };
        for &port in ports {
            while let Err(cause) = TcpStream::connect((Ipv4Addr::LOCALHOST, port)) {
                if let Ok(Some(status)) = server.process.try_wait() {
                    return Err(server.with_log_tail(Error::Usage(format!("it did not start ({status})"))));
                }
                if began.elapsed() > LONGEST_LAUNCH {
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

    /// What Heddle has warned of, such as a missing allocation file.
    pub fn warnings(&self) -> Vec<String> {
        let log = fs::read_to_string(&self.log).unwrap_or_default();
        log.lines().filter_map(|line| Some(line.split_once(" WARN ")?.1.split_once(": ")?.1.into())).collect()
    }

    /// Adds the end of its log, which goes with its folder.
    pub fn with_log_tail(&self, error: Error) -> Error {
        if matches!(error, Error::Interrupted) {
            return error;
        }
        let log = fs::read_to_string(&self.log).unwrap_or_default();
        let lines: Vec<_> = log.lines().filter(|line| !line.contains(" INFO ")).collect();
        let last = lines[lines.len().saturating_sub(LOG_LINES_QUOTED)..].join("\n");
        Error::call(&self.title, format!("{error}\n{last}").trim_end())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // It may have ended by itself.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
