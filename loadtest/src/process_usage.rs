//! What a process on this machine has used.

use std::time::Duration;

use procfs::process::Process;

use crate::Error;

/// In seconds. A process that is nearly idle may not have been charged even this.
pub const ONE_TICK: f64 = 0.01;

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

/// For how long one of the tester's threads has had work, whether it was running or waiting for a core.
pub fn busy_time(thread: i32) -> Result<Duration, Error> {
    let times = Process::myself().and_then(|own| own.task_from_tid(thread)?.schedstat());
    let times = times.map_err(|cause| Error::call("reading the tester's own processor time", cause))?;
    Ok(Duration::from_nanos(times.sum_exec_runtime + times.run_delay))
}
