//! Hadoop's own state store, which Heddle keeps up to date so that either kind of server can take over.
//!
//! Hadoop's records say which applications and tokens exist. Heddle's record of an application counts only while
//! Hadoop's is the one that was written with it.

mod app_reader;
mod app_writer;
mod layout;
mod merge;
mod writer;

use std::collections::BTreeMap;

use heddle_actors::cluster::LifecycleSettings;
use heddle_policy::Millis;
use heddle_policy::config::ResourceTypes;
pub use layout::{Layout, check_version, path_of_file};
pub(crate) use merge::merge;
pub(crate) use writer::Writer;

use crate::{Contents, UnreadableRecord};

/// What Hadoop's part of a store holds.
pub struct HadoopRecords {
    pub layout: Layout,
    /// By full path.
    pub znodes: BTreeMap<String, Vec<u8>>,
    pub last_leader: LastLeader,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LastLeader {
    Hadoop,
    Heddle,
    /// A release that wrote only its own records, or nobody.
    HeddleAlone,
}

/// What it takes to make sense of a record of Hadoop's.
#[derive(Clone)]
pub struct ReadSettings {
    pub types: ResourceTypes,
    pub lifecycle: LifecycleSettings,
    /// Whether Hadoop has proved its users' names.
    pub uses_kerberos: bool,
    pub now: Millis,
}

impl HadoopRecords {
    /// All that a new leader would find, given Heddle's `own` records.
    pub fn read(
        self,
        own: Vec<(String, Vec<u8>)>,
        settings: &ReadSettings,
    ) -> Result<Contents, UnreadableRecord> {
        let mut contents = Contents::read(own, &settings.types, usize::MAX)?;
        merge(&mut contents, self, settings, usize::MAX).map(|_| contents)
    }
}
