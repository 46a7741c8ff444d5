//! Which rack a host is in, by the operator's table or script.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use heddle_conf::RackMapping;
use heddle_policy::Name;
use parking_lot::Mutex;
use tokio::process::Command;

const PATIENCE: Duration = Duration::from_secs(30);

pub enum Racks {
    Unmapped,
    /// By host name or address.
    Table(BTreeMap<Name, Name>),
    Script(Script),
}

pub struct Script {
    path: PathBuf,
    max_hosts: usize,
    /// Hosts that wait for the next run, so that many nodes registering at once need few runs.
    waiting: Mutex<Vec<Name>>,
    /// Locked while the script runs. `None` is a failure that its host has yet to hear of.
    answers: tokio::sync::Mutex<HashMap<Name, Option<Name>>>,
}

/// Operators often leave out the slash that tells a rack from a host.
fn rack(name: &Name) -> Name {
    if name.starts_with('/') { name.clone() } else { format!("/{name}").into() }
}

impl Racks {
    pub fn new(mapping: RackMapping) -> Self {
        match mapping {
            RackMapping::None => Self::Unmapped,
            RackMapping::Table(table) => Self::Table(table),
            RackMapping::Script { path, max_hosts } => Self::Script(Script::new(path, max_hosts)),
        }
    }

    pub fn is_configured(&self) -> bool {
        !matches!(self, Self::Unmapped)
    }

    pub async fn of(&self, host: &Name, address: Option<&Name>) -> Option<Name> {
        match self {
            Self::Unmapped => None,
            Self::Table(table) => {
                address.into_iter().chain([host]).find_map(|name| table.get(name)).map(rack)
            }
            Self::Script(script) => script.rack_of(address.unwrap_or(host)).await,
        }
    }
}

impl Script {
    fn new(path: PathBuf, max_hosts: usize) -> Self {
        Self { path, max_hosts, waiting: Mutex::default(), answers: Default::default() }
    }

    async fn rack_of(&self, host: &Name) -> Option<Name> {
        self.waiting.lock().push(host.clone());
        let mut answers = self.answers.lock().await;
        let mut batch = vec![host.clone()];
        {
            let mut waiting = self.waiting.lock();
            waiting.retain(|other| other != host);
            if !answers.contains_key(host) {
                let unanswered = waiting.iter().filter(|&other| !answers.contains_key(other));
                batch.extend(unanswered.take(self.max_hosts.saturating_sub(1)).cloned());
            }
        }
        if !answers.contains_key(host) {
            let mut racks = self.run(&batch).await.into_iter();
            answers.extend(batch.into_iter().map(|host| (host, racks.next())));
        }
        // A failure is not remembered, so the next registration tries again.
        answers.get(host).cloned().flatten().or_else(|| answers.remove(host).flatten())
    }

    /// A rack for each host, or none at all.
    async fn run(&self, hosts: &[Name]) -> Vec<Name> {
        let why = match self.output(hosts).await {
            Ok(racks) if racks.len() == hosts.len() => return racks.iter().map(rack).collect(),
            Ok(racks) => format!("it named {} racks for {} hosts", racks.len(), hosts.len()),
            Err(why) => why.to_string(),
        };
        tracing::warn!(script = %self.path.display(), ?hosts, why, "the topology script failed");
        Vec::new()
    }

    /// The words that it prints. No shell sees the arguments.
    async fn output(&self, hosts: &[Name]) -> io::Result<Vec<Name>> {
        let mut command = Command::new(&self.path);
        command.args(hosts.iter().map(|host| &**host)).stdin(Stdio::null()).kill_on_drop(true);
        let late = |_| io::Error::other(format!("no answer in {PATIENCE:?}"));
        let output = tokio::time::timeout(PATIENCE, command.output()).await.map_err(late)??;
        if !output.status.success() {
            let said = String::from_utf8_lossy(&output.stderr);
            return Err(io::Error::other(format!("{}: {}", output.status, said.trim())));
        }
        Ok(String::from_utf8_lossy(&output.stdout).split_whitespace().map(Name::from).collect())
    }
}
