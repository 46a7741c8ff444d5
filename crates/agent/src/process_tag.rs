//! How a container's processes are found, without cgroups, once their keeper has been killed.
//!
//! The tag is a random number in the soft limit on file locks, which Linux has long ceased to enforce. Every
//! descendant inherits it, through `setsid` and an emptied environment, and a process that merely reuses
//! an id does not have it.

use std::ffi::OsStr;
use std::io;

use heddle_policy::ContainerId;
use procfs::process::{LimitValue, Process, Stat};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde::{Deserialize, Serialize};

use crate::processes::{ProcessId, ProcessTable};

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct ProcessTag(u64);

impl ProcessTag {
    /// `None` if a hard limit leaves no room for one.
    pub fn new() -> Option<Self> {
        getrlimit(Resource::Locks).maximum.is_none().then(|| Self(rand::random_range(1 << 32..1 << 53)))
    }

    pub fn put_on_this_process(self) -> io::Result<()> {
        Ok(setrlimit(Resource::Locks, Rlimit { current: Some(self.0), maximum: None })?)
    }

    fn is_on(self, process: &Process) -> bool {
        let limit = process.limits().map(|limits| limits.max_file_locks.soft_limit);
        matches!(limit, Ok(LimitValue::Value(number)) if number == self.0)
    }
}

/// What a dead keeper has left running. A container without a tag is known by its environment. It blocks.
pub fn survivors(container: ContainerId, keeper: ProcessId, tag: Option<ProcessTag>) -> Vec<ProcessId> {
    let name = container.to_string();
    let is_named = |process: &Process| {
        let variables = process.environ().unwrap_or_default();
        variables.get(OsStr::new("CONTAINER_ID")).is_some_and(|value| **value == *name)
    };
    let belongs = |process: Process| tag.map_or_else(|| is_named(&process), |tag| tag.is_on(&process));
    ProcessTable::read().with_descendants(|stat: &Stat| {
        keeper.started_before(stat) && Process::new(stat.pid).is_ok_and(belongs)
    })
}
