//! The keys that decide which ResourceManager's settings are read.

use crate::reader::ConfReader;

pub(super) const RM: &str = "yarn.resourcemanager.";

pub const HA_ID: &str = "yarn.resourcemanager.ha.id";

pub(super) fn is_ha_enabled(reader: &ConfReader) -> bool {
    reader.flag(&format!("{RM}ha.enabled"), false)
}
