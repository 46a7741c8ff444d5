//! Starts Hadoop's ResourceManager and Heddle in turn, on one configuration, and drives both with one load.

mod echo;
mod hadoop;
mod options;
mod pace;
mod report;

use std::path::Path;

pub use echo::serve as serve_echo;
use hadoop::Hadoop;
pub use options::{Mode, Options};
pub use report::{Comparison, Run};

use crate::options::Workload;
use crate::own_server::find_heddle;
use crate::server::{CONF, Program, Server, free_ports, scratch_folder};
use crate::{Error, write_config};

pub fn run(options: &Options) -> Result<Comparison, Error> {
    let (hadoop, path) = (Hadoop::find(options)?, find_heddle(options.heddle.as_deref())?);
    let (scratch, mut hadoop_runs) = (scratch_folder()?, Vec::new());
    for mode in options.hadoop_modes() {
        let folder = scratch.path().join(mode.name());
        let (run, server) = drive(&hadoop.program(mode, &folder)?, options, &folder)?;
        hadoop_runs.push(Run {
            mode: Some(mode),
            live_heap_mib: Some(hadoop.live_heap_mib(&server)?),
            ..run
        });
    }
    // As shipped, with its store.
    let arguments = ["serve", "--conf", CONF, "--data", "data"].map(Into::into).into();
    let heddle =
        drive(&Program { title: "Heddle".into(), path, arguments }, options, &scratch.path().join("heddle"))?
            .0;
    let has_echo = matches!(options.workload(), Workload::Idle | Workload::Ordinary);
    let echo = has_echo.then(|| echo::measure(options, &scratch.path().join("echo"))).transpose()?;
    Ok(Comparison::new(options, hadoop_runs, heddle, echo))
}

fn drive(program: &Program, options: &Options, folder: &Path) -> Result<(Run, Server), Error> {
    options.announce(&program.title);
    let (ports, mut load) = (free_ports()?, options.load());
    load.aim_at(ports);
    write_config(&load, &folder.join(CONF))?;
    let server = Server::start(program, folder, &ports)?;
    load.server_pid = Some(server.pid());
    let report = crate::run(&load).map_err(|cause| server.with_log_tail(cause))?;
    let launch_ms = server.launch_time.as_secs_f64() * 1000.0;
    Ok((Run { mode: None, launch_ms, live_heap_mib: None, report }, server))
}
