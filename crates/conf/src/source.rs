//! Where settings come from, beside the built-in defaults.

use std::env;
use std::path::PathBuf;
use std::sync::Arc;

use crate::FileOverlay;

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
    pub overlay: Option<Arc<FileOverlay>>,
    /// The files give only the scheduler and its queues, without ACLs. Addresses, stores and everything else that
    /// reaches outside the server come from `overrides` and the defaults.
    pub is_for_load_test: bool,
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

#[derive(Debug, thiserror::Error)]
#[error("write it as key=value")]
pub struct InvalidOverride;

/// Reads the argument of `-D`.
pub fn parse_override(text: &str) -> Result<(String, String), InvalidOverride> {
    let pair = text.split_once('=').filter(|(key, _)| !key.trim().is_empty());
    pair.map(|(key, value)| (key.trim().to_owned(), value.to_owned())).ok_or(InvalidOverride)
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
