//! What the machine has, what it is called, and how busy it is.

use std::net::{IpAddr, ToSocketAddrs};
use std::thread;

use heddle_conf::{AgentSettings, CgroupSettings};
use heddle_wire::messages as pb;
use procfs::{Current, CurrentSI, KernelStats, Meminfo};

use crate::cgroups;

const LOOPBACK: &str = "127.0.0.1";

fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

pub fn hardware() -> pb::Resource {
    let bytes = Meminfo::current()
        .map_or(0, |memory| memory.mem_total)
        .min(cgroups::memory_ceiling().unwrap_or(u64::MAX));
    pb::Resource::new((bytes >> 20) as i64, cores() as i32)
}

/// What is offered to containers. A fifth of the memory is left to the system unless a figure is given.
pub fn node_resources(settings: &AgentSettings, hardware: &pb::Resource) -> pb::Resource {
    let spare = settings.reserved_memory_mb.unwrap_or(hardware.memory / 5);
    let vcores = (hardware.virtual_cores as f32 * settings.vcores_per_core).round().max(1.0) as i32;
    let other = settings.other_resources.iter().map(|(name, amount, unit)| pb::ResourceInformation {
        key: name.clone(),
        value: *amount,
        units: unit.clone(),
        ..Default::default()
    });
    pb::Resource {
        memory: settings.memory_mb.unwrap_or((hardware.memory - spare).max(0)),
        virtual_cores: settings.vcores.unwrap_or(vcores),
        resource_value_map: other.collect(),
    }
}

/// The name that the node goes by, and the address that it listens on.
///
/// Unless told otherwise, it keeps to loopback while its ResourceManager is there.
pub fn names(settings: &AgentSettings) -> (String, String) {
    let is_local = |address: IpAddr| address.is_loopback() || address.is_unspecified();
    let has_local_rm = settings.trackers.iter().all(|tracker| {
        (&*tracker.host, tracker.port).to_socket_addrs().is_ok_and(|mut all| all.all(|it| is_local(it.ip())))
    });
    let (host, bind_host) = match &settings.host {
        Some(host) => (host.clone(), host.as_str()),
        None if has_local_rm && settings.bind_host.is_none() => (LOOPBACK.to_owned(), LOOPBACK),
        None => (full_host_name(), "0.0.0.0"),
    };
    (host, settings.bind_host.as_deref().unwrap_or(bind_host).to_owned())
}

/// The name that a NodeManager takes, and so the one that host lists and HDFS know the machine by.
fn full_host_name() -> String {
    let short = dns_lookup::get_hostname().unwrap_or_else(|_| LOOPBACK.to_owned());
    let address = (&*short, 0).to_socket_addrs().ok().and_then(|all| all.min_by_key(|it| it.is_ipv6()));
    let full = address.and_then(|address| dns_lookup::lookup_addr(&address.ip()).ok());
    full.filter(|full| full.starts_with(&short)).unwrap_or(short)
}

/// The memory in use, that with swap, and the CPU ticks spent since boot.
pub fn usage() -> Option<(u64, u64, u64)> {
    let (memory, cpu) = (Meminfo::current().ok()?, KernelStats::current().ok()?.total);
    let used = memory.mem_total.saturating_sub(memory.mem_available.unwrap_or(memory.mem_free));
    let ticks = cpu.user + cpu.nice + cpu.system + cpu.irq.unwrap_or(0) + cpu.softirq.unwrap_or(0);
    Some((used, used + memory.swap_total.saturating_sub(memory.swap_free), ticks))
}

pub fn cores_for_containers(settings: &CgroupSettings) -> f64 {
    cores() as f64 * f64::from(settings.cpu_percent) / 100.0
}
