//! The periodic scan that measures containers, and stops those that are over their memory.

mod age;

use std::collections::HashMap;
use std::rc::Rc;
use std::time::Instant;

pub use age::killed_by_cgroup;
use age::{Allowance, Memory, Sample};
use heddle_wire::messages::ResourceUtilization;
use tokio::task::spawn_blocking;

use crate::container::Container;
use crate::machine;
use crate::node::Node;
use crate::processes::{ProcessId, Table};

#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub node: ResourceUtilization,
    pub containers: ResourceUtilization,
}

/// The CPU ticks of each process at the last scan.
type Ticks = HashMap<ProcessId, u64>;

pub async fn run(node: Rc<Node>) {
    let (mut before, mut scanned) = (Ticks::new(), Instant::now());
    let mut machine_ticks = machine::usage().map_or(0, |(.., ticks)| ticks);
    loop {
        tokio::time::sleep(node.host.settings.monitor.interval).await;
        let containers = node.live();
        let mut table = if containers.is_empty() {
            Table::default()
        } else {
            spawn_blocking(Table::read).await.unwrap_or_default()
        };
        let seconds = std::mem::replace(&mut scanned, Instant::now()).elapsed().as_secs_f32();
        let utilisation = |physical: u64, virtual_size: u64, ticks: u64| ResourceUtilization {
            pmem: (physical >> 20).try_into().unwrap_or(i32::MAX),
            vmem: (virtual_size >> 20).try_into().unwrap_or(i32::MAX),
            cpu: ticks as f32 / procfs::ticks_per_second() as f32 / seconds,
        };

        let (mut now, mut all) = (Ticks::new(), Vec::new());
        for container in containers {
            let tree = sample(&container, &mut table, &before, &mut now);
            judge(&node, &container, &tree);
            all.extend(tree);
        }
        let spent = now.iter().map(|(id, ticks)| ticks.saturating_sub(*before.get(id).unwrap_or(&0))).sum();
        let (physical, with_swap, ticks) = machine::usage().unwrap_or((0, 0, machine_ticks));
        node.usage.set(Usage {
            node: utilisation(physical, with_swap, ticks.saturating_sub(machine_ticks)),
            containers: utilisation(Memory::Physical.total(&all), Memory::Virtual.total(&all), spent),
        });
        (before, machine_ticks) = (now, ticks);
    }
}

fn sample(container: &Container, table: &mut Table, before: &Ticks, now: &mut Ticks) -> Vec<Sample> {
    let Some(keeper) = container.record().keeper else { return Vec::new() };
    let sample = |stat: procfs::process::Stat| {
        let id = ProcessId::from(&stat);
        now.insert(id, stat.utime + stat.stime);
        let physical = stat.rss * procfs::page_size();
        Sample {
            pid: stat.pid,
            name: stat.comm,
            is_old: before.contains_key(&id),
            physical,
            virtual_size: stat.vsize,
        }
    };
    table.take_descendants(keeper.pid).into_iter().map(sample).collect()
}

fn judge(node: &Node, container: &Container, tree: &[Sample]) {
    let (settings, physical) = (&node.host.settings, container.memory_bytes());
    let virtual_size = (physical as f64 * f64::from(settings.monitor.virtual_ratio)) as u64;
    let allowance = Allowance { physical, virtual_size };
    // A cgroup counts shared pages once, so where there is one, its count is the truer.
    let cgroup = container.record().cgroup.clone().filter(|_| settings.cgroups.limits_memory);
    let checks = [
        (Memory::Virtual, settings.monitor.checks_virtual),
        (Memory::Physical, settings.monitor.checks_physical && cgroup.is_none()),
    ];
    if let Some((memory, _)) =
        checks.into_iter().find(|(memory, is_on)| *is_on && memory.is_exceeded(tree, allowance))
    {
        node.stop(container, age::killed_by_monitor(container.id, memory, tree, allowance));
    } else if cgroup.is_some_and(|cgroup| cgroup.was_over_its_limit()) {
        // The kernel kills one process, and the rest must not limp on.
        node.stop(container, killed_by_cgroup(container.id, physical));
    }
}
