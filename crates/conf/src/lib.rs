//! From the operator's files to validated settings. Start-up, refresh and `heddle check` all come through here.

mod acls;
mod address;
mod agent;
mod agent_services;
mod capacity;
mod disk;
mod fair;
mod ha;
pub mod last_valid;
mod layers;
pub mod login;
mod nodes;
mod properties;
mod property_file;
mod reader;
mod report;
mod security;
mod server;
mod site;
mod spelling;
mod unused;
mod values;
pub mod web;
mod xml;

use std::collections::BTreeSet;
use std::env;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use address::Address;
pub use agent::{AgentSettings, CgroupSettings, DiskLimits, HealthScript, MonitorSettings, UserSettings};
pub use agent_services::ShuffleSettings;
pub use disk::{Proposal, StandIns};
pub use ha::{HA_ID, HaSettings, Peer, ZooKeeperSettings};
use heddle_policy::config::{SchedulerConfig, SchedulerKind, keys};
use layers::Files;
pub use nodes::{NodeSettings, RackMapping};
pub use properties::Properties;
use reader::Reader;
pub use report::{Finding, Report};
pub use server::{FORGET_SCHEDULER_CONF, ServerSettings};

/// The most queues that the files may declare.
const MAX_QUEUES: usize = 100_000;

/// Where the settings come from.
#[derive(Clone, Debug, Default)]
pub struct Source {
    /// `None` means the built-in defaults.
    pub dir: Option<PathBuf>,
    /// `-D key=value`. These beat every file.
    pub overrides: Vec<(String, String)>,
    /// Text that stands in for `capacity-scheduler.xml`.
    pub capacity_xml: Option<String>,
    /// Changes on top of `capacity-scheduler.xml`, in order. `None` removes a key.
    pub capacity_edits: Vec<(String, Option<String>)>,
    pub stand_ins: Option<Arc<StandIns>>,
}

impl Source {
    /// The folder given, else `YARN_CONF_DIR`, else `HADOOP_CONF_DIR`, else the built-in defaults.
    pub fn locate(dir: Option<PathBuf>, overrides: Vec<(String, String)>) -> Self {
        let named = |variable| env::var_os(variable).filter(|dir| !dir.is_empty()).map(PathBuf::from);
        let dir = dir.or_else(|| named("YARN_CONF_DIR")).or_else(|| named("HADOOP_CONF_DIR"));
        Self { dir, overrides, ..Self::default() }
    }

    pub fn folder(dir: impl Into<PathBuf>) -> Self {
        Self { dir: Some(dir.into()), ..Self::default() }
    }
}

/// Reads the argument of `-D`.
pub fn parse_override(text: &str) -> Result<(String, String), String> {
    let pair = text.split_once('=').filter(|(key, _)| !key.trim().is_empty());
    pair.map(|(key, value)| (key.trim().to_owned(), value.to_owned()))
        .ok_or_else(|| "write it as key=value".to_owned())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Scheduler {
    Fifo,
    Capacity,
    Fair,
}

impl Scheduler {
    const ALL: [Self; 3] = [Self::Fifo, Self::Capacity, Self::Fair];

    fn name(self) -> &'static str {
        match self {
            Self::Fifo => "fifo",
            Self::Capacity => "capacity",
            Self::Fair => "fair",
        }
    }
}

/// A setting that was changed through `scheduler-conf`, and differs from the files.
#[derive(Clone, Debug, PartialEq)]
pub struct ConfChange {
    pub key: String,
    /// The value in force. `None` if the key was removed.
    pub value: Option<String>,
    /// `None` if the files do not set the key.
    pub in_files: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Loaded {
    pub scheduler: Arc<SchedulerConfig>,
    pub server: ServerSettings,
    pub properties: Arc<Properties>,
    pub warnings: Vec<Finding>,
    pub conf_changes: Vec<ConfChange>,
    /// Under Fair, the file to watch for changes. It need not exist.
    pub allocation_file: Option<PathBuf>,
    /// Every file that was read.
    pub files: BTreeSet<PathBuf>,
}

/// Reads and validates everything. It has no side effects.
pub fn load(source: &Source) -> Result<Loaded, Report> {
    let folder = source.dir.as_deref();
    validate(&folder.map_or(Files::None, Files::Folder), folder.unwrap_or(Path::new("")), source)
}

/// What the command line needs.
pub struct ClientSettings {
    /// The web port of each server.
    pub servers: Vec<Address>,
    /// Empty unless failover is on.
    pub peers: Vec<Peer>,
    pub ca_file: Option<PathBuf>,
}

/// Only the site files are read, so a client works while the scheduler's files are broken.
pub fn load_client(source: &Source) -> Result<ClientSettings, Report> {
    let folder = source.dir.as_deref();
    let mut reader = Reader::new(folder.unwrap_or(Path::new("")));
    folder.map_or(Files::None, Files::Folder).add_site(&mut reader, &source.overrides);
    let peers = ha::peers(&reader);
    let servers = match &peers[..] {
        [] => vec![address::address(&reader, address::Port::web(&reader))],
        peers => peers.iter().map(|peer| peer.web.clone()).collect(),
    };
    let settings = ClientSettings { servers, peers, ca_file: web::ca_file(&reader) };
    let (_, report) = reader.finish();
    if report.errors.is_empty() { Ok(settings) } else { Err(report) }
}

/// What `heddle agent` needs, and the warnings. It too reads only the site files.
pub fn load_agent(source: &Source) -> Result<(AgentSettings, Vec<Finding>), Report> {
    let folder = source.dir.as_deref();
    let mut reader = Reader::new(folder.unwrap_or(Path::new("")));
    let files = folder.map_or(Files::None, Files::Folder);
    files.add_mapreduce(&mut reader);
    files.add_site(&mut reader, &source.overrides);
    security::refuse_missing_protections(&reader);
    let settings = AgentSettings::read(&reader);
    let (_, report) = reader.finish();
    if report.errors.is_empty() { Ok((settings, report.warnings)) } else { Err(report) }
}

/// Like [`load`], for a folder or for one file over the defaults. `chosen` beats the scheduler in the files.
pub fn load_path(
    path: &Path,
    chosen: Option<Scheduler>,
    overrides: &[(String, String)],
) -> Result<Loaded, Report> {
    let ((files, scheduler), folder) = if path.is_dir() {
        ((Files::Folder(path), chosen), path)
    } else {
        (Files::single(xml::read(path)?, chosen), path.parent().unwrap_or(Path::new("")))
    };
    let class = scheduler.map(|scheduler| (keys::SCHEDULER_CLASS.to_owned(), scheduler.name().to_owned()));
    validate(
        &files,
        folder,
        &Source { overrides: overrides.iter().cloned().chain(class).collect(), ..Source::default() },
    )
}

fn validate(files: &Files<'_>, folder: &Path, source: &Source) -> Result<Loaded, Report> {
    let mut reader = Reader::new(folder);
    reader.disk = disk::Disk::with(source.stand_ins.clone());
    files.add_site(&mut reader, &source.overrides);
    // What follows from a file that could not be read would only mislead.
    let mut is_whole = reader.error_count() == 0;
    let (scheduler, server) = (site::scheduler(&reader), ServerSettings::read(&reader));
    let mut config = SchedulerConfig::fifo();
    site::read_cluster(&reader, &mut config);
    // A fault that would stop an agent need not stop the scheduler.
    reader.leniently(AgentSettings::read);

    let (errors, mut conf_changes) = (reader.error_count(), Vec::new());
    match scheduler {
        Scheduler::Fifo => files.add_fifo_acls(&mut reader),
        Scheduler::Capacity => conf_changes = files.add_capacity(&mut reader, source),
        Scheduler::Fair => {}
    }
    is_whole &= reader.error_count() == errors;
    security::refuse_missing_protections(&reader);

    let mut allocation_file = None;
    if is_whole {
        site::read_common(&reader, scheduler, &mut config);
        config.kind = match scheduler {
            Scheduler::Fifo => SchedulerKind::Fifo(capacity::read_fifo(&reader)),
            Scheduler::Capacity => SchedulerKind::Capacity(capacity::read(&reader, &mut config)),
            Scheduler::Fair => {
                let text;
                (allocation_file, text) = files.allocation_file(&reader, config.rules);
                SchedulerKind::Fair(fair::read(&reader, &mut config, text.as_ref()))
            }
        };
        unused::warn(&reader, &config);
    }
    let files = reader.disk.opened.take();
    match reader.finish() {
        (properties, Report { errors, warnings }) if errors.is_empty() => Ok(Loaded {
            scheduler: Arc::new(config),
            server,
            properties: Arc::new(properties),
            warnings,
            conf_changes,
            allocation_file,
            files,
        }),
        (_, report) => Err(report),
    }
}
