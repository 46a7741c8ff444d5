//! What the server knows of applications' delegation tokens. `renewal` acts on it.

mod schedule;
mod system_credentials;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use heddle_policy::Name;
use parking_lot::Mutex;
use schedule::Schedule;
pub(crate) use schedule::{Failure, HolderId, Progress, Renewable, Work};
use system_credentials::SystemCredentials;
use tokio::sync::Semaphore;

#[derive(Default)]
pub(crate) struct Renewals {
    pub schedule: Mutex<Schedule>,
    pub system_credentials: SystemCredentials,
    pub turns: Mutex<HashMap<Name, Arc<Semaphore>>>,
    pub succeeded: AtomicU64,
    pub failed: AtomicU64,
}

impl Renewals {
    /// Its submission was refused, so its tokens are still their owner's.
    pub fn forget(&self, id: HolderId) {
        self.schedule.lock().remove(id);
    }
}
