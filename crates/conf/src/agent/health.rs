//! The checks of a node's disks, and the operator's health scripts.

use std::path::PathBuf;
use std::time::Duration;

use super::{millis, nm};
use crate::reader::ConfReader;
use crate::values;

#[derive(Clone, Copy, Debug)]
pub struct DiskLimits {
    pub max_used_percent: f32,
    pub min_free_mb: u64,
    /// The fraction of the local folders, and of the log folders, that a healthy node has in good order.
    pub min_good_fraction: f32,
}

#[derive(Clone, Debug)]
pub struct HealthScript {
    pub path: PathBuf,
    pub arguments: Vec<String>,
    pub interval: Duration,
    pub timeout: Duration,
}

pub(super) fn disk_limits(reader: &ConfReader) -> Option<DiskLimits> {
    let key = |setting| nm(&format!("disk-health-checker.{setting}"));
    let limits = DiskLimits {
        max_used_percent: reader.float(&key("max-disk-utilization-per-disk-percentage")).unwrap_or(90.0),
        min_free_mb: reader.at_least(&key("min-free-space-per-disk-mb"), 0).unwrap_or(0),
        min_good_fraction: reader.float(&key("min-healthy-disks")).unwrap_or(0.25),
    };
    reader.flag(&key("enable"), true).then_some(limits)
}

pub(super) fn health_scripts(reader: &ConfReader) -> Vec<HealthScript> {
    let key = |setting: &str| format!("health-checker.{setting}");
    let interval = millis(reader, &key("interval-ms"), 1).unwrap_or(Duration::from_secs(600));
    let timeout = millis(reader, &key("timeout-ms"), 1).unwrap_or(Duration::from_secs(1200));
    let names = reader.text(&nm(&key("scripts"))).unwrap_or_else(|| "script".to_owned());
    let script = |name: &str| {
        let own = |setting| key(&format!("{name}.{setting}"));
        Some(HealthScript {
            arguments: reader.list(&nm(&own("opts"))),
            interval: millis(reader, &own("interval-ms"), 1).unwrap_or(interval),
            timeout: millis(reader, &own("timeout-ms"), 1).unwrap_or(timeout),
            path: reader.path(&nm(&own("path")))?,
        })
    };
    values::list(&names).filter_map(script).collect()
}
