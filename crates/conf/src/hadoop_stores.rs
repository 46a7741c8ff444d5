//! Where a Java ResourceManager with the same files keeps its state.

use crate::FileSystemSettings;
use crate::hadoop_keys;
use crate::reader::ConfReader;
use crate::report::problem;
use crate::rm_keys::{RM, is_ha_enabled};
use crate::values::class_name;

const CONF_STORE: &str = "yarn.scheduler.configuration.store.class";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct HadoopStores {
    pub state: StateStore,
    /// The address of a `FileSystemRMStateStore`.
    pub state_folder: String,
    /// `None` unless labels are on.
    pub labels: Option<LabelFolder>,
    pub file_systems: FileSystemSettings,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum StateStore {
    /// Recovery is off, or does not keep running containers.
    #[default]
    None,
    ZooKeeper,
    Files,
    /// With the name of its class.
    Other(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LabelFolder {
    Named(String),
    /// In `/tmp`, under the name of the ResourceManager's account.
    Default,
}

impl StateStore {
    pub(super) fn read(reader: &ConfReader) -> Self {
        let class = reader.word(&format!("{RM}store.class"));
        let recovers = reader.flag(&format!("{RM}recovery.enabled"), false);
        // Read past the reader, which goes on warning that Heddle itself does not act on it.
        let keeps_containers = reader.properties.get(&format!("{RM}work-preserving-recovery.enabled"));
        match class.as_deref().map(class_name) {
            _ if !recovers || keeps_containers.is_some_and(|it| it.trim().eq_ignore_ascii_case("false")) => {
                Self::None
            }
            Some("ZKRMStateStore") => Self::ZooKeeper,
            Some("FileSystemRMStateStore") | None => Self::Files,
            Some(other) => Self::Other(other.to_owned()),
        }
    }
}

impl HadoopStores {
    pub(super) fn read(reader: &ConfReader) -> Self {
        let in_tmp = || format!("{}/yarn/system/rmstore", reader.word("hadoop.tmp.dir").unwrap_or_default());
        let labels = reader
            .word("yarn.node-labels.fs-store.root-dir")
            .map_or(LabelFolder::Default, LabelFolder::Named);
        let is_unread =
            |store: String| store != "file" && store != "memory" && queue_store_path(reader).is_none();
        if reader.word(CONF_STORE).is_some_and(is_unread) {
            hadoop_keys::record(reader, "Hadoop's store of queue changes", CONF_STORE);
            let message = "Heddle does not read this store, and keeps changes made over REST in its own.";
            let fix = "Export the stored settings to capacity-scheduler.xml, and write memory, or zk with failover.";
            reader.warn(CONF_STORE, problem(message, fix));
        }
        Self {
            state: StateStore::read(reader),
            state_folder: reader.word(&format!("{RM}fs.state-store.uri")).unwrap_or_else(in_tmp),
            labels: reader.flag("yarn.node-labels.enabled", false).then_some(labels),
            file_systems: FileSystemSettings::read(reader),
        }
    }
}

/// The znode under which Hadoop keeps Capacity's settings, if it does and Heddle shares them.
pub(super) fn queue_store_path(reader: &ConfReader) -> Option<String> {
    let path = reader.word("yarn.scheduler.configuration.zk-store.parent-path");
    let path = format!("/{}", path.as_deref().unwrap_or("confstore").trim_matches('/'));
    (is_ha_enabled(reader) && reader.word(CONF_STORE).as_deref() == Some("zk")).then_some(path)
}
