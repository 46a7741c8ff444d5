//! The small process beside a server that has a standby. It outlives a crash, and releases the lock.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::{env, io, thread};

use heddle_conf::Source;
use heddle_store::zookeeper::release_after_exit;
use rustix::process::{Pid, WaitOptions, waitpid};
use tokio::signal::unix::{SignalKind, signal};

use super::Outcome;

pub const SUBCOMMAND: &str = "watch-leader";
/// The watchdog of the program that this one has replaced.
const EARLIER: &str = "HEDDLE_WATCHDOG";

static OWN: OnceLock<u32> = OnceLock::new();

/// Returns the pipe whose end it waits for.
pub fn start(source: &Source) -> io::Result<io::PipeWriter> {
    if let Some(earlier) = env::var(EARLIER).ok().and_then(|id| Pid::from_raw(id.parse().ok()?)) {
        thread::spawn(move || waitpid(Some(earlier), WaitOptions::empty()));
    }
    let (reader, writer) = io::pipe()?;
    let mut command = Command::new("/proc/self/exe");
    // In a group of its own, it is spared a signal to the server's.
    command.arg0("heddle").arg(SUBCOMMAND).stdin(reader).stdout(Stdio::null()).process_group(0);
    command.args(source.dir.iter().flat_map(|dir| ["--conf".as_ref(), dir.as_os_str()]));
    command.args(source.overrides.iter().map(|(key, value)| format!("-D{key}={value}")));
    let mut child = command.spawn()?;
    let _ = OWN.set(child.id());
    thread::spawn(move || child.wait());
    Ok(writer)
}

/// Has the program that replaces this one wait for it.
pub fn pass_to(fresh: &mut Command) {
    fresh.envs(OWN.get().map(|id| (EARLIER, id.to_string())));
}

pub fn run(source: &Source) -> Outcome {
    // `pkill heddle` is meant for the server.
    rustix::thread::set_name(c"lock-watchdog")?;
    let settings = heddle_conf::load(source)?.server.ha.ok_or("failover is not on.")?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        // systemd sends it to the rest of a unit as soon as the main process ends.
        let _ignored = signal(SignalKind::terminate())?;
        Ok(release_after_exit(settings, io::stdin().lock()).await?)
    })
}
