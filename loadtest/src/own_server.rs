//! A Heddle that is started for one test.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Once;

use crate::server::{CONF, Program, Server, existing, free_ports, own_path, scratch_folder};
use crate::{Error, Options, Report, write_config};

const PROGRAM: &str = "heddle";

/// A search starts many servers on the same files.
static WARNINGS_SHOWN: Once = Once::new();

/// `given`, else the program beside this one, else the one on the path.
pub fn find_heddle(given: Option<&Path>) -> Result<PathBuf, Error> {
    let beside = own_path()?.with_file_name(PROGRAM);
    let on_path = env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .map(|dir| dir.join(PROGRAM))
        .collect::<Vec<_>>();
    let found = [&beside].into_iter().chain(&on_path).find(|path| path.is_file()).unwrap_or(&beside);
    existing(given.unwrap_or(found).into(), "build or install heddle, or name it with --heddle")
}

/// Without any of these files the server would have one default queue, which nobody meant to test.
fn configuration_in(folder: &Path) -> Result<PathBuf, Error> {
    const ADVICE: &str = "--conf takes the folder that holds yarn-site.xml and the scheduler's file";
    let found = existing(folder.into(), ADVICE)?;
    match ["yarn-site.xml", "capacity-scheduler.xml"].iter().any(|name| found.join(name).exists()) {
        true => Ok(found),
        false => Err(Error::Usage(format!("{} has no yarn-site.xml: {ADVICE}", folder.display()))),
    }
}

/// Runs `test` with options that aim at the new server, and stops that afterwards.
pub fn with_heddle(options: &Options, test: fn(&Options) -> Result<Report, Error>) -> Result<Report, Error> {
    let (path, scratch, ports) = (find_heddle(options.heddle.as_deref())?, scratch_folder()?, free_ports()?);
    let mut load = Options { serve: false, ..options.clone() };
    load.aim_at(ports);
    let conf = match &options.conf {
        Some(folder) => configuration_in(folder)?,
        None => write_config(&load, &scratch.path().join(CONF)).map(|()| CONF.into())?,
    };
    let mut arguments: Vec<OsString> =
        ["serve", "--for-load-test", "--data", "data", "--conf"].map(Into::into).into();
    arguments.push(conf.into());
    let settings = load.address_settings()?.into_iter().chain(load.login.keys.server_settings());
    arguments.extend(settings.map(|(key, value)| format!("-D{key}={value}").into()));
    let server = Server::start(&Program { title: "Heddle".into(), path, arguments }, scratch.path(), &ports)?;
    if options.conf.is_some() {
        WARNINGS_SHOWN.call_once(|| server.warnings().iter().for_each(|line| eprintln!("warning: {line}")));
    }
    load.server_pid = Some(server.pid());
    test(&load)
        .map_err(|cause| if matches!(cause, Error::Usage(_)) { cause } else { server.with_log_tail(cause) })
}
