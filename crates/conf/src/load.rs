//! Reads and validates the settings of a server, an agent or a client.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use heddle_policy::acl::Acl;
use heddle_policy::config::{SchedulerConfig, SchedulerKind, keys};

use crate::file_access::FileAccess;
use crate::key_stores::Authorities;
use crate::layers::ConfFiles;
use crate::reader::ConfReader;
use crate::security::{ClientSecurity, SecuritySettings};
use crate::{
    Address, AgentSettings, ConfChange, FileSystemSettings, Finding, HaPeer, Half, Properties, Report,
    SchedulerType, ServerSettings, Source, Unserved, address, capacity, fair, ha, hadoop_keys, security,
    site, unused, xml,
};

#[derive(Clone, Debug)]
pub struct Loaded {
    pub scheduler: Arc<SchedulerConfig>,
    pub server: ServerSettings,
    /// Whether `/metrics` and `/jmx` have figures for each user.
    pub user_metrics: bool,
    pub properties: Arc<Properties>,
    pub warnings: Vec<Finding>,
    pub unserved: Vec<Unserved>,
    /// Whether an agent would refuse the files. The warnings say why.
    pub refuses_agent: bool,
    /// What an agent would take from the same files.
    pub agent_security: SecuritySettings,
    pub conf_changes: Vec<ConfChange>,
    /// Under Fair, the file to watch for changes. It need not exist.
    pub allocation_file: Option<PathBuf>,
    pub allocation_text: Option<Arc<str>>,
    /// Every file that was read.
    pub files: BTreeSet<PathBuf>,
}

/// Reads and validates everything. It has no side effects.
pub fn load(source: &Source) -> Result<Loaded, Report> {
    let folder = source.dir.as_deref();
    validate(&folder.map_or(ConfFiles::None, ConfFiles::Folder), folder.unwrap_or(Path::new("")), source)
}

/// What the command line needs.
#[derive(Default)]
pub struct ClientSettings {
    /// The web port of each server.
    pub servers: Vec<Address>,
    /// Empty unless failover is on.
    pub peers: Vec<HaPeer>,
    pub authorities: Authorities,
    pub security: ClientSecurity,
    pub file_systems: FileSystemSettings,
}

/// Only the site files are read, so a client works while the scheduler's files are broken.
pub fn load_client(source: &Source) -> Result<ClientSettings, Report> {
    let folder = source.dir.as_deref();
    let mut reader = ConfReader::new(folder.unwrap_or(Path::new("")));
    folder.map_or(ConfFiles::None, ConfFiles::Folder).add_site(&mut reader, &source.overrides);
    let peers = ha::peers(&reader);
    let servers = match &peers[..] {
        [] => vec![address::address(&reader, address::Port::web(&reader))],
        peers => peers.iter().map(|peer| peer.web.clone()).collect(),
    };
    let settings = ClientSettings {
        servers,
        peers,
        authorities: Authorities::read(&reader),
        security: ClientSecurity::read(&reader),
        file_systems: FileSystemSettings::read(&reader),
    };
    let (_, report) = reader.finish();
    if report.errors.is_empty() { Ok(settings) } else { Err(report) }
}

/// What `heddle agent` needs, and the warnings. It too reads only the site files.
pub fn load_agent(source: &Source) -> Result<(AgentSettings, Vec<Finding>), Report> {
    let folder = source.dir.as_deref();
    let mut reader = ConfReader::new(folder.unwrap_or(Path::new("")));
    let files = folder.map_or(ConfFiles::None, ConfFiles::Folder);
    files.add_mapreduce(&mut reader);
    files.add_site(&mut reader, &source.overrides);
    files.add_service_acls(&mut reader);
    security::refuse_missing_protections(&reader);
    hadoop_keys::warn_of_unserved(&reader, |_, half| half.includes(Half::Nodes));
    let settings = AgentSettings::read(&reader);
    let (_, report) = reader.finish();
    if report.errors.is_empty() { Ok((settings, report.warnings)) } else { Err(report) }
}

/// Like [`load`], for a folder or for one file over the defaults. `chosen` beats the scheduler in the files.
pub fn load_path(
    path: &Path,
    chosen: Option<SchedulerType>,
    overrides: &[(String, String)],
) -> Result<Loaded, Report> {
    let ((files, scheduler), folder) = if path.is_dir() {
        ((ConfFiles::Folder(path), chosen), path)
    } else {
        (ConfFiles::single(xml::read(path)?, chosen), path.parent().unwrap_or(Path::new("")))
    };
    let class = scheduler.map(|scheduler| (keys::SCHEDULER_CLASS.to_owned(), scheduler.name().to_owned()));
    validate(
        &files,
        folder,
        &Source { overrides: overrides.iter().cloned().chain(class).collect(), ..Source::default() },
    )
}

fn validate(files: &ConfFiles<'_>, folder: &Path, source: &Source) -> Result<Loaded, Report> {
    let mut reader = ConfReader::new(folder);
    reader.file_access = FileAccess::with(source.overlay.clone());
    files.add_site(&mut reader, &source.overrides);
    files.add_service_acls(&mut reader);
    // What follows from a file that could not be read would only mislead.
    let mut is_readable = reader.error_count() == 0;
    reader.note_agent_refusal(!is_readable);
    let (scheduler, mut config) = (site::scheduler(&reader), SchedulerConfig::fifo());
    site::read_cluster(&reader, &mut config);
    let server = if source.is_for_load_test {
        (config.acls_enabled, config.admin_acl) = (false, Acl::everybody());
        load(&Source { overrides: source.overrides.clone(), ..Source::default() })?.server
    } else {
        ServerSettings::read(&reader)
    };
    // A fault that would stop an agent need not stop the scheduler.
    let agent_security = reader.as_agent(AgentSettings::read).security;

    let (errors, mut conf_changes) = (reader.error_count(), Vec::new());
    match scheduler {
        SchedulerType::Fifo => files.add_fifo_acls(&mut reader),
        SchedulerType::Capacity => conf_changes = files.add_capacity(&mut reader, source),
        SchedulerType::Fair => {}
    }
    is_readable &= reader.error_count() == errors;
    if !source.is_for_load_test {
        let errors = reader.error_count();
        security::refuse_missing_protections(&reader);
        reader.note_agent_refusal(reader.error_count() > errors);

        let is_capacity = scheduler == SchedulerType::Capacity;
        hadoop_keys::warn_of_unserved(&reader, |key, _| is_capacity || !key.starts_with(keys::CAPACITY));
    }

    let user_metrics = reader.flag("yarn.scheduler.capacity.user-metrics.enable", false);
    let (mut allocation_file, mut allocation_text) = (None, None);
    if is_readable {
        site::read_common(&reader, scheduler, &mut config);
        config.kind = match scheduler {
            SchedulerType::Fifo => SchedulerKind::Fifo(capacity::read_fifo(&reader)),
            SchedulerType::Capacity => SchedulerKind::Capacity(capacity::read(&reader, &mut config)),
            SchedulerType::Fair => {
                let text;
                (allocation_file, text) = files.allocation_file(&reader, config.rules);
                allocation_text = text.as_ref().map(|file| file.text.as_str().into());
                SchedulerKind::Fair(fair::read(&reader, &mut config, text.as_ref()))
            }
        };
        if !source.is_for_load_test {
            unused::warn(&reader, &config);
        }
    }
    let files = reader.file_access.opened.take();
    match reader.finish() {
        (properties, Report { errors, warnings, unserved, refuses_agent }) if errors.is_empty() => {
            Ok(Loaded {
                scheduler: Arc::new(config),
                server,
                user_metrics,
                properties: Arc::new(properties),
                warnings,
                unserved,
                refuses_agent,
                agent_security,
                conf_changes,
                allocation_file,
                allocation_text,
                files,
            })
        }
        (_, report) => Err(report),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hadoop_keys::KeyClass;

    #[test]
    fn every_key_that_is_classed_as_served_is_read() {
        let mut reader = ConfReader::new(Path::new(""));
        let on = [
            "yarn.resourcemanager.ha.enabled",
            "yarn.acl.enable",
            "hadoop.security.authorization",
            "heddle.http.tls.certificate-file",
            "heddle.http.tls.key-file",
            "yarn.resourcemanager.scheduler.monitor.enable",
        ];
        let chosen = [
            ("hadoop.security.authentication", "kerberos"),
            ("yarn.resourcemanager.principal", "rm/_HOST@R"),
            ("hadoop.http.authentication.type", "kerberos"),
            ("hadoop.security.group.mapping", "RuleBasedLdapGroupsMapping"),
        ];
        let overrides = on.into_iter().map(|key| (key, "true")).chain(chosen);
        let overrides: Vec<_> = overrides.map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
        ConfFiles::None.add_site(&mut reader, &overrides);
        ConfFiles::None.add_capacity(&mut reader, &Source::default());
        let mut config = SchedulerConfig::fifo();
        for policy in ["HTTP_ONLY", "HTTPS_ONLY"] {
            ConfFiles::None.add_site(&mut reader, &[("yarn.http.policy".to_owned(), policy.to_owned())]);
            drop((ServerSettings::read(&reader), AgentSettings::read(&reader)));
        }
        site::read_cluster(&reader, &mut config);
        site::read_common(&reader, site::scheduler(&reader), &mut config);
        capacity::read(&reader, &mut config);

        let asked = reader.asked_keys();
        let served = hadoop_keys::all().iter().filter(|(_, class)| *class == KeyClass::Served);
        assert_eq!(
            served.map(|(key, _)| *key).filter(|key| !asked.contains(*key)).collect::<Vec<_>>(),
            [""; 0]
        );
    }
}
