//! What a process on this machine has used.

use procfs::process::Process;

use crate::Error;

#[derive(Clone, Copy, Debug)]
pub struct ProcessUsage {
    /// Of all its threads, in user and kernel mode.
    pub cpu_seconds: f64,
    pub resident_mib: f64,
}

pub fn read(pid: i32) -> Result<ProcessUsage, Error> {
    let stat = Process::new(pid).and_then(|process| process.stat());
    let stat = stat.map_err(|cause| Error::call(format!("reading the server's process {pid}"), cause))?;
    Ok(ProcessUsage {
        cpu_seconds: (stat.utime + stat.stime) as f64 / procfs::ticks_per_second() as f64,
        resident_mib: (stat.rss * procfs::page_size()) as f64 / f64::from(1 << 20),
    })
}
