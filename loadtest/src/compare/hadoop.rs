//! Hadoop's ResourceManager as a server under test.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Mode, Options};
use crate::Error;
use crate::server::{CONF, Program, Server, existing};

const QUIET_LOGS: &str = "log4j.rootLogger=ERROR,console
log4j.appender.console=org.apache.log4j.ConsoleAppender
log4j.appender.console.layout=org.apache.log4j.SimpleLayout
";

pub struct Hadoop {
    java: PathBuf,
    libraries: PathBuf,
    heap_mb: u32,
}

impl Hadoop {
    pub fn find(options: &Options) -> Result<Self, Error> {
        let advice = "install Hadoop with tests/interop/install.sh, or name its folder with --tools";
        Ok(Self {
            java: existing(options.tools.join("java/bin/java"), advice)?,
            libraries: existing(options.tools.join("hadoop/lib"), advice)?,
            heap_mb: options.hadoop_heap,
        })
    }

    /// Hadoop reads the mode from the files too, so it is given beside them, and they stay the same for both.
    pub fn program(&self, mode: Mode, folder: &Path) -> Result<Program, Error> {
        let path = folder.join(CONF).join("log4j.properties");
        let written = fs::create_dir_all(folder.join(CONF)).and_then(|()| fs::write(&path, QUIET_LOGS));
        written.map_err(|cause| Error::Write { path, cause })?;
        let mut class_path = OsString::from(format!("{CONF}:"));
        class_path.push(self.libraries.join("*"));
        let realms =
            std::env::var("KRB5_CONFIG").ok().map(|file| format!("-Djava.security.krb5.conf={file}").into());
        let is_on = mode == Mode::Asynchronous;
        let arguments: [OsString; _] = [
            format!("-Xmx{}m", self.heap_mb).into(),
            "--add-opens=java.base/java.lang=ALL-UNNAMED".into(),
            "-Djava.net.preferIPv4Stack=true".into(),
            "-Djava.io.tmpdir=.".into(),
            "-cp".into(),
            class_path,
            "org.apache.hadoop.yarn.server.resourcemanager.ResourceManager".into(),
            "-Dhadoop.tmp.dir=data".into(),
            format!("-Dyarn.scheduler.capacity.schedule-asynchronously.enable={is_on}").into(),
            format!("-Dyarn.scheduler.fair.continuous-scheduling-enabled={is_on}").into(),
        ];
        Ok(Program {
            title: format!("Hadoop, {}", mode.name()),
            path: self.java.clone(),
            arguments: realms.into_iter().chain(arguments).collect(),
        })
    }

    /// What is left after a full collection. The histogram's last line is `Total OBJECTS BYTES`.
    pub fn live_heap_mib(&self, server: &Server) -> Result<f64, Error> {
        let fault =
            |cause: &dyn ToString| Error::call("reading Hadoop's live heap with jcmd", cause.to_string());
        let mut command = Command::new(self.java.with_file_name("jcmd"));
        let output = command
            .arg(server.pid().to_string())
            .arg("GC.class_histogram")
            .output()
            .map_err(|it| fault(&it))?;
        let text = String::from_utf8_lossy(&output.stdout);
        let total = text.lines().rev().find(|line| line.starts_with("Total"));
        let bytes = total.and_then(|line| line.split_whitespace().nth(2)?.parse::<f64>().ok());
        Ok(bytes.ok_or_else(|| fault(&String::from_utf8_lossy(&output.stderr)))? / f64::from(1 << 20))
    }
}
