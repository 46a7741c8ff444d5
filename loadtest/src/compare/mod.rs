//! Starts Hadoop's ResourceManager and Heddle in turn, on one configuration, and drives both with one load.

mod echo;
mod options;
mod report;
mod server;

use std::path::Path;

pub use echo::serve as serve_echo;
pub use options::{Mode, Options};
pub use report::{Comparison, Run};
use server::{Program, Server};

use crate::options::Workload;
use crate::{Error, write_config};

pub fn run(options: &Options) -> Result<Comparison, Error> {
    let (hadoop, heddle) = (Program::hadoop(options)?, Program::heddle(options)?);
    let scratch = tempfile::tempdir().map_err(|cause| Error::call("making a folder", cause))?;
    let mut hadoop_runs = Vec::new();
    for mode in options.hadoop_modes() {
        let folder = scratch.path().join(mode.name());
        hadoop_runs.push(Run { mode: Some(mode), ..drive(&hadoop(mode), options, &folder)? });
    }
    let heddle = drive(&heddle, options, &scratch.path().join("heddle"))?;
    let is_idle = options.workload() == Workload::Idle;
    let echo = is_idle.then(|| echo::measure(options, &scratch.path().join("echo"))).transpose()?;
    Ok(Comparison::new(options, hadoop_runs, heddle, echo))
}

fn drive(program: &Program, options: &Options, folder: &Path) -> Result<Run, Error> {
    options.announce(&program.title);
    let ports = server::free_ports()?;
    let mut load = options.load(ports);
    write_config(&load, &folder.join(server::CONF))?;
    let server = Server::start(program, folder, &ports)?;
    load.server_pid = Some(server.pid());
    let report = crate::run(&load).map_err(|cause| server.with_log_tail(cause))?;
    Ok(Run { mode: None, launch_ms: server.launch_time.as_secs_f64() * 1000.0, report })
}
