//! When a container is over its memory limit, and the diagnostics of the kill.

use heddle_policy::ContainerId;
use heddle_policy::lifecycle::exit;

use crate::container_exit::ContainerExit;

#[derive(Clone, Debug, Default)]
pub struct ProcessSample {
    pub pid: i32,
    pub name: String,
    /// Whether the scan before this one saw the process too.
    pub is_old: bool,
    pub physical: u64,
    pub virtual_size: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memory {
    Physical,
    Virtual,
}

#[derive(Clone, Copy, Debug)]
pub struct MemoryLimits {
    pub physical: u64,
    pub virtual_size: u64,
}

impl Memory {
    fn of(self, process: &ProcessSample) -> u64 {
        if self == Self::Physical { process.physical } else { process.virtual_size }
    }

    fn limit(self, limits: MemoryLimits) -> u64 {
        if self == Self::Physical { limits.physical } else { limits.virtual_size }
    }

    pub fn total<'a>(self, tree: impl IntoIterator<Item = &'a ProcessSample>) -> u64 {
        tree.into_iter().map(|process| self.of(process)).fold(0, u64::saturating_add)
    }

    /// A process that forks seems to double until the child runs its own program, so young processes count
    /// only against twice the limit.
    pub fn is_exceeded(self, tree: &[ProcessSample], limits: MemoryLimits) -> bool {
        let limit = self.limit(limits);
        self.total(tree) > limit.saturating_mul(2)
            || self.total(tree.iter().filter(|process| process.is_old)) > limit
    }
}

/// Spark looks for `X of Y physical memory used` and shows it to the user.
pub fn killed_by_monitor(
    id: ContainerId,
    memory: Memory,
    tree: &[ProcessSample],
    limits: MemoryLimits,
) -> ContainerExit {
    const LISTED: usize = 20;
    let (status, word) = match memory {
        Memory::Physical => (exit::OVER_PHYSICAL_MEMORY, "PHYSICAL"),
        Memory::Virtual => (exit::OVER_VIRTUAL_MEMORY, "VIRTUAL"),
    };
    let share = |memory: Memory| format!("{} of {}", size(memory.total(tree)), size(memory.limit(limits)));
    let mut text = format!(
        "Container [pid={},containerID={id}] is running {}B beyond the '{word}' memory limit. Current usage: \
         {} physical memory used; {} virtual memory used. Killing container.\nIts largest processes:",
        tree.first().map_or(0, |shell| shell.pid),
        memory.total(tree).saturating_sub(memory.limit(limits)),
        share(Memory::Physical),
        share(Memory::Virtual),
    );
    let mut largest: Vec<_> = tree.iter().collect();
    largest.sort_by_key(|process| std::cmp::Reverse(memory.of(process)));
    for process in largest.into_iter().take(LISTED) {
        text += &format!("\n\t{} ({}) {}", process.pid, process.name, size(memory.of(process)));
    }
    ContainerExit::new(status, text)
}

pub fn killed_by_cgroup(id: ContainerId, limit: u64) -> ContainerExit {
    let limit = size(limit);
    let text = format!(
        "Container [containerID={id}] reached the 'PHYSICAL' memory limit of its cgroup, and was \
         killed. Usage: {limit} of {limit} physical memory used."
    );
    ContainerExit::new(exit::OVER_PHYSICAL_MEMORY, text)
}

/// In units of 1024, with one decimal unless it is exact.
fn size(bytes: u64) -> String {
    let units = [(40, "TB"), (30, "GB"), (20, "MB"), (10, "KB")];
    match units.into_iter().find(|(shift, _)| bytes >> shift > 0) {
        Some((shift, unit)) if bytes.trailing_zeros() >= shift => format!("{} {unit}", bytes >> shift),
        Some((shift, unit)) => format!("{:.1} {unit}", bytes as f64 / (1_u64 << shift) as f64),
        None => format!("{bytes} B"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MB: u64 = 1 << 20;
    const ONE_GB: MemoryLimits = MemoryLimits { physical: 1024 * MB, virtual_size: 2150 * MB };

    fn process(mb: u64, is_old: bool) -> ProcessSample {
        ProcessSample { physical: mb * MB, virtual_size: 2 * mb * MB, is_old, ..ProcessSample::default() }
    }

    fn is_killed(tree: &[ProcessSample]) -> bool {
        Memory::Physical.is_exceeded(tree, ONE_GB)
    }

    #[test]
    fn a_fork_is_spared_for_one_scan() {
        assert!(!is_killed(&[process(1024, true), process(1024, false)]));
        assert!(is_killed(&[process(1024, true), process(1, true)]));
    }

    #[test]
    fn more_than_twice_the_limit_is_killed_at_any_age() {
        assert!(!is_killed(&[process(2048, false)]));
        assert!(is_killed(&[process(2048, false), process(1, false)]));
    }

    #[test]
    fn the_report_has_the_words_that_spark_looks_for() {
        let id = "container_1_0001_01_000002".parse().unwrap();
        let end = killed_by_monitor(id, Memory::Physical, &[process(1536, true)], ONE_GB);
        let usage = "1.5 GB of 1 GB physical memory used; 3 GB of 2.1 GB virtual memory used";
        assert!(end.status == -104 && end.diagnostics.contains(usage), "{end:?}");
        assert_eq!(killed_by_monitor(id, Memory::Virtual, &[process(1536, true)], ONE_GB).status, -103);
        assert!(killed_by_cgroup(id, 512 * MB).diagnostics.contains("512 MB of 512 MB physical memory used"));
    }
}
