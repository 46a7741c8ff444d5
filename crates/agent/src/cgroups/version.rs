//! What to write in a cgroup's files, and what its counters mean.

use serde::{Deserialize, Serialize};

const PERIOD_MICROS: u64 = 100_000;
/// The kernel takes no smaller quota.
const MIN_QUOTA_MICROS: u64 = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Version {
    One,
    Two,
}

/// What a container may use.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CgroupLimits {
    pub memory_bytes: Option<u64>,
    pub vcores: u64,
    /// A ceiling on CPU time, in cores.
    pub max_cores: Option<f64>,
}

/// A file's name and its text.
pub type Setting = (&'static str, String);

impl Version {
    /// Each vcore weighs as much as a cgroup does by default.
    pub fn cpu_weight(self, vcores: u64) -> Setting {
        match self {
            Self::One => ("cpu.shares", vcores.saturating_mul(1024).clamp(2, 262_144).to_string()),
            Self::Two => ("cpu.weight", vcores.saturating_mul(100).clamp(1, 10_000).to_string()),
        }
    }

    /// A new cgroup has the same period in both versions.
    pub fn cpu_ceiling(self, cores: f64) -> Setting {
        let quota = ((cores * PERIOD_MICROS as f64) as u64).max(MIN_QUOTA_MICROS);
        match self {
            Self::One => ("cpu.cfs_quota_us", quota.to_string()),
            Self::Two => ("cpu.max", format!("{quota} {PERIOD_MICROS}")),
        }
    }

    /// The file that holds the limit in bytes.
    pub fn memory_file(self) -> &'static str {
        if self == Self::One { "memory.limit_in_bytes" } else { "memory.max" }
    }

    /// Version 1 limits memory and swap together. The file is absent where swap is not accounted.
    pub fn no_swap(self, memory_bytes: u64) -> Setting {
        match self {
            Self::One => ("memory.memsw.limit_in_bytes", memory_bytes.to_string()),
            Self::Two => ("memory.swap.max", "0".to_owned()),
        }
    }

    /// Whether the kernel killed a process because of this cgroup's own limit, and not the machine's.
    pub fn was_over_its_limit(self, read: impl Fn(&str) -> String) -> bool {
        match self {
            Self::One => {
                let bytes = |file| read(file).trim().parse::<u64>().unwrap_or(0);
                counter(&read("memory.oom_control"), "oom_kill") > 0
                    && bytes("memory.max_usage_in_bytes") >= bytes("memory.limit_in_bytes") / 10 * 9
            }
            Self::Two => {
                let events = read("memory.events");
                counter(&events, "oom_kill") > 0 && counter(&events, "oom") > 0
            }
        }
    }
}

fn counter(text: &str, name: &str) -> u64 {
    let mut pairs = text.lines().filter_map(|line| line.split_once(' '));
    pairs.find(|(key, _)| *key == name).and_then(|(_, count)| count.parse().ok()).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::Version::{One, Two};

    #[test]
    fn weights_grow_with_vcores_within_the_kernels_range() {
        assert_eq!([0, 3, 1000].map(|vcores| One.cpu_weight(vcores).1), ["2", "3072", "262144"]);
        assert_eq!([0, 3, 1000].map(|vcores| Two.cpu_weight(vcores).1), ["1", "300", "10000"]);
    }

    #[test]
    fn a_ceiling_is_a_part_of_each_period() {
        assert_eq!(One.cpu_ceiling(1.5), ("cpu.cfs_quota_us", "150000".into()));
        assert_eq!(Two.cpu_ceiling(0.0001), ("cpu.max", "1000 100000".into()));
    }

    #[test]
    fn a_kill_for_the_machines_lack_of_memory_is_not_the_containers_fault() {
        let events = |text: &'static str| Two.was_over_its_limit(|_| text.into());
        assert!(events("max 9\noom 1\noom_kill 2\n"));
        assert!(!events("max 0\noom 0\noom_kill 1\n") && !events("max 9\noom 1\noom_kill 0\n"));

        let peak = |kills: u32, peak: u32| {
            One.was_over_its_limit(|file| match file {
                "memory.oom_control" => format!("oom_kill_disable 0\nunder_oom 0\noom_kill {kills}\n"),
                "memory.max_usage_in_bytes" => format!("{peak}\n"),
                _ => "1000\n".into(),
            })
        };
        assert_eq!([peak(1, 1000), peak(1, 300), peak(0, 1000)], [true, false, false]);
    }
}
