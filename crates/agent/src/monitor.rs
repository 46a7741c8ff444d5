//! The periodic scan that measures containers, and stops those that are over their memory.

use std::collections::HashMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use heddle_wire::messages::ResourceUtilization;
use procfs::Current;
use procfs::process::{Process, Stat, StatFlags};
use tokio::task::spawn_blocking;

use crate::container::Container;
use crate::memory_limit::{Memory, MemoryLimits, ProcessSample, killed_by_cgroup, killed_by_monitor};
use crate::node_manager::{NodeManager, Utilization};
use crate::processes::{ProcessId, ProcessTable};
use crate::use_meter::Sample;
use crate::{cgroups, machine};

/// The CPU ticks of each process at the last scan.
type Ticks = HashMap<ProcessId, u64>;

pub async fn run(node: Rc<NodeManager>) {
    let (mut before, mut scanned) = (Ticks::new(), Instant::now());
    let mut machine_ticks = machine::usage().map_or(0, |(.., ticks)| ticks);
    loop {
        tokio::time::sleep(node.context.settings.monitor.interval).await;
        let containers = node.live();
        let mut table = if containers.is_empty() {
            ProcessTable::default()
        } else {
            spawn_blocking(ProcessTable::read).await.unwrap_or_default()
        };
        let seconds = std::mem::replace(&mut scanned, Instant::now()).elapsed().as_secs_f32();
        let utilisation = |physical: u64, virtual_size: u64, ticks: u64| ResourceUtilization {
            pmem: (physical >> 20).try_into().unwrap_or(i32::MAX),
            vmem: (virtual_size >> 20).try_into().unwrap_or(i32::MAX),
            cpu: ticks as f32 / procfs::ticks_per_second() as f32 / seconds,
        };

        let (mut now, mut all) = (Ticks::new(), Vec::new());
        for container in containers {
            let processes = container.process_root().map(|root| table.take_tree(root)).unwrap_or_default();
            if let Some(sample) = measure(&processes, &before, Duration::from_secs_f32(seconds)) {
                container.meter.borrow_mut().add(&sample, scanned);
            }
            let tree = sample(processes, &before, &mut now);
            enforce_limits(&node, &container, &tree);
            all.extend(tree);
        }
        let spent = now.iter().map(|(id, ticks)| ticks.saturating_sub(*before.get(id).unwrap_or(&0))).sum();
        let (physical, with_swap, ticks) = machine::usage().unwrap_or((0, 0, machine_ticks));
        node.usage.set(Utilization {
            node: utilisation(physical, with_swap, ticks.saturating_sub(machine_ticks)),
            containers: utilisation(Memory::Physical.total(&all), Memory::Virtual.total(&all), spent),
        });
        (before, machine_ticks) = (now, ticks);
    }
}

/// A process that has just forked shares its parent's memory, and so counts for none.
fn measure(processes: &[Stat], before: &Ticks, interval: Duration) -> Option<Sample> {
    let earlier = |stat: &Stat| before.get(&ProcessId::from(stat)).copied();
    let is_copy = |stat: &&Stat| earlier(stat).is_none() && stat.flags & StatFlags::PF_FORKNOEXEC.bits() != 0;
    let pages: u64 = processes.iter().filter(|stat| !is_copy(stat)).map(|stat| stat.rss).sum();
    let mb = |pages: u64| (pages * procfs::page_size()) as f64 / f64::from(1 << 20);
    let largest = processes.iter().max_by_key(|stat| stat.rss)?;
    let highest_kb =
        Process::new(largest.pid).and_then(|it| it.status()).ok().and_then(|it| it.vmhwm).unwrap_or(0);
    let seconds = |ticks: u64| ticks as f64 / procfs::ticks_per_second() as f64;
    let started = seconds(processes.iter().map(|stat| stat.starttime).min()?);
    let age =
        Duration::try_from_secs_f64(procfs::Uptime::current().ok()?.uptime - started).unwrap_or_default();
    // After a restart of the agent, a process's earlier CPU time is of no one interval.
    let is_known = age <= interval * 2 || !before.is_empty();
    let ticks = processes
        .iter()
        .filter(|_| is_known)
        .map(|it| (it.utime + it.stime).saturating_sub(earlier(it).unwrap_or(0)));
    Some(Sample {
        mb: mb(pages),
        peak_mb: mb(pages) + (highest_kb as f64 / 1024.0 - mb(largest.rss)).max(0.0),
        cpu_seconds: seconds(ticks.sum()),
        age: age.min(interval),
    })
}

fn sample(processes: Vec<Stat>, before: &Ticks, now: &mut Ticks) -> Vec<ProcessSample> {
    let sample = |stat: Stat| {
        let id = ProcessId::from(&stat);
        now.insert(id, stat.utime + stat.stime);
        let physical = stat.rss * procfs::page_size();
        ProcessSample {
            pid: stat.pid,
            name: stat.comm,
            is_old: before.contains_key(&id),
            physical,
            virtual_size: stat.vsize,
        }
    };
    processes.into_iter().map(sample).collect()
}

fn enforce_limits(node: &NodeManager, container: &Container, tree: &[ProcessSample]) {
    let (settings, physical) = (&node.context.settings, container.memory_bytes());
    let virtual_size = (physical as f64 * f64::from(settings.monitor.virtual_ratio)) as u64;
    let limits = MemoryLimits { physical, virtual_size };
    // A cgroup counts shared pages once, so where there is one, its count is the truer.
    let cgroup = container.record().cgroup.clone().filter(|_| settings.cgroups.limits_memory);
    let is_limited_by_engine = container.record().image.is_some() && settings.cgroups.limits_memory;
    let checks = [
        (Memory::Virtual, settings.monitor.checks_virtual),
        (Memory::Physical, settings.monitor.checks_physical && cgroup.is_none() && !is_limited_by_engine),
    ];
    if let Some((memory, _)) =
        checks.into_iter().find(|(memory, is_on)| *is_on && memory.is_exceeded(tree, limits))
    {
        node.stop(container, killed_by_monitor(container.id, memory, tree, limits));
    } else if cgroup.is_some_and(|cgroup| cgroup.was_over_its_limit())
        || is_limited_by_engine && tree.first().is_some_and(|first| cgroups::was_over_its_limit(first.pid))
    {
        // The kernel kills one process, and the rest must not go on without it.
        node.stop(container, killed_by_cgroup(container.id, physical));
    }
}
