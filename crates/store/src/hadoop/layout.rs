//! The paths of `ZKRMStateStore`, and of Hadoop's configuration store.

use heddle_conf::ZooKeeperSettings;
use heddle_wire::{Message, messages as pb};

use crate::FormatError;

const VERSION: &str = "RMVersionNode";
const EPOCH: &str = "EpochNode";
const AM_KEYS: &str = "AMRMTokenSecretManagerRoot";
const APPS: &str = "RMAppRoot";
const SPLIT_APPS: &str = "HIERARCHIES";
const SECRETS: &str = "RMDTSecretManagerRoot";
const KEYS: &str = "RMDTMasterKeysRoot";
const TOKENS: &str = "RMDelegationTokensRoot";
const SEQUENCE: &str = "RMDTSequentialNumber";
const APP: &str = "application_";
const ATTEMPT: &str = "appattempt_";
const KEY: &str = "DelegationKey_";
const TOKEN: &str = "RMDelegationToken_";
pub(super) const CURRENT_VERSION: pb::Version = pb::Version { major_version: 1, minor_version: 5 };

#[derive(Clone, Debug, Default)]
pub struct Layout {
    pub root: String,
    pub queue_store: Option<String>,
    app_split: usize,
    token_split: usize,
}

/// A znode of which there are many.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Record {
    /// With its id, as the path spells it.
    App(String),
    Attempt,
    Key,
    Token,
}

impl Layout {
    pub fn of(settings: &ZooKeeperSettings) -> Self {
        Self {
            root: format!("{}/ZKRMStateRoot", settings.state_path),
            queue_store: settings.queue_store_path.clone(),
            app_split: settings.app_split,
            token_split: settings.token_split,
        }
    }

    pub fn version(&self) -> String {
        format!("{}/{VERSION}", self.root)
    }

    pub fn epoch(&self) -> String {
        format!("{}/{EPOCH}", self.root)
    }

    /// Every write makes and deletes it, and only the leader may.
    pub fn fencing_lock(&self) -> String {
        format!("{}/RM_ZK_FENCING_LOCK", self.root)
    }

    pub(super) fn am_keys(&self) -> String {
        format!("{}/{AM_KEYS}", self.root)
    }

    pub(super) fn sequence_number(&self) -> String {
        format!("{}/{SECRETS}/{SEQUENCE}", self.root)
    }

    pub(super) fn key(&self, id: i32) -> String {
        format!("{}/{SECRETS}/{KEYS}/{KEY}{id}", self.root)
    }

    /// Capacity's settings, and the count of their changes.
    pub(super) fn queues(&self) -> Option<[String; 2]> {
        self.queue_store
            .as_ref()
            .map(|parent| ["CONF_STORE", "CONF_VERSION"].map(|name| format!("{parent}/{name}")))
    }

    /// Where a new application goes. One that is stored stays where it is.
    pub(super) fn app(&self, id: &str) -> String {
        match self.app_split {
            0 => format!("{}/{APPS}/{id}", self.root),
            digits => format!("{}/{APPS}/{SPLIT_APPS}/{}", self.root, split(id, digits)),
        }
    }

    pub(super) fn token(&self, number: i32) -> String {
        let name = match self.token_split {
            0 => format!("{TOKEN}{number}"),
            digits => split(&format!("{TOKEN}{number:04}"), digits),
        };
        format!("{}/{SECRETS}/{TOKENS}/{name}", self.root)
    }

    pub(super) fn record_at(&self, path: &str) -> Option<Record> {
        let parts: Vec<_> = path.strip_prefix(&self.root)?.split('/').skip(1).collect();
        match parts[..] {
            [APPS, name] if name.starts_with(APP) => Some(Record::App(name.to_owned())),
            [APPS, SPLIT_APPS, _, start, end] if start.starts_with(APP) => {
                Some(Record::App([start, end].concat()))
            }
            [APPS, _, name] | [APPS, SPLIT_APPS, _, _, _, name] if name.starts_with(ATTEMPT) => {
                Some(Record::Attempt)
            }
            [SECRETS, KEYS, name] if name.starts_with(KEY) => Some(Record::Key),
            [SECRETS, TOKENS, name] | [SECRETS, TOKENS, _, name, _] if name.starts_with(TOKEN) => {
                Some(Record::Token)
            }
            _ => None,
        }
    }

    /// Whether it holds only the first part of split names, and so goes with the last of them.
    pub(super) fn is_start_of_names(&self, path: &str) -> bool {
        let name = path.rsplit('/').next().unwrap_or_default();
        (name.starts_with(APP) || name.starts_with(TOKEN)) && self.record_at(path).is_none()
    }
}

fn split(name: &str, digits: usize) -> String {
    let (start, end) = name.split_at(name.len() - digits);
    format!("{digits}/{start}/{end}")
}

/// The znode of the default [`Layout`] that stands for a file of `FileSystemRMStateStore`, and its bytes if the file's
/// name holds them. `parts` lead from the store's root to the file.
pub fn path_of_file(parts: &[&str]) -> Option<(String, Option<Vec<u8>>)> {
    let path = match *parts {
        [name @ (VERSION | EPOCH)] => format!("/{name}"),
        [AM_KEYS, "AMRMTokenSecretManagerNode"] => format!("/{AM_KEYS}"),
        [APPS, app, name] if app == name => format!("/{APPS}/{app}"),
        [APPS, app, name] if name.starts_with(ATTEMPT) => format!("/{APPS}/{app}/{name}"),
        [SECRETS, name] if name.starts_with(KEY) => format!("/{SECRETS}/{KEYS}/{name}"),
        [SECRETS, name] if name.starts_with(TOKEN) => format!("/{SECRETS}/{TOKENS}/{name}"),
        [SECRETS, name] => {
            let number: i32 = name.strip_prefix("RMDTSequenceNumber_")?.parse().ok()?;
            return Some((Layout::default().sequence_number(), Some(number.to_be_bytes().into())));
        }
        _ => return None,
    };
    Some((path, None))
}

/// As in Hadoop, stores with the same major version are compatible.
pub fn check_version(stored: &[u8]) -> Result<(), FormatError> {
    match pb::Version::decode(stored) {
        Ok(version) if version.major_version == CURRENT_VERSION.major_version => Ok(()),
        Ok(version) => {
            Err(FormatError::OfHadoop(format!("{}.{}", version.major_version, version.minor_version)))
        }
        Err(_) => Err(FormatError::OfHadoop("?".to_owned())),
    }
}
