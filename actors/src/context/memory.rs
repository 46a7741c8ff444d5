//! Limits on the memory that users' requests take, for each user and in all.

use std::sync::Arc;

use heddle_policy::Name;
use heddle_policy::lifecycle::{ByteLimits, CallError, ErrorKind};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

/// The last third of the total is kept for applications that take no more than this, so that a few users with
/// huge requests cannot shut everybody out.
const ORDINARY_BYTES: usize = 128 << 10;

pub(crate) struct MemoryLimit {
    limits: ByteLimits,
    /// What takes the memory, and the start of the settings' keys.
    what: &'static str,
    keys: &'static str,
    used: Mutex<Used>,
}

#[derive(Default)]
struct Used {
    by_user: FxHashMap<Name, usize>,
    total: usize,
}

/// One application's part. It is given back when this is dropped.
pub(crate) struct Charge {
    limit: Arc<MemoryLimit>,
    user: Name,
    bytes: usize,
}

impl MemoryLimit {
    pub(crate) fn new(limits: ByteLimits, what: &'static str, keys: &'static str) -> Arc<Self> {
        Arc::new(Self { limits, what, keys, used: Mutex::default() })
    }

    /// It starts at nothing.
    pub(crate) fn charge(self: &Arc<Self>, user: &Name) -> Charge {
        Charge { limit: self.clone(), user: user.clone(), bytes: 0 }
    }
}

impl Charge {
    /// Raises the charge to `bytes`, unless that passes a limit. `kind` is that of the refusal.
    pub(crate) fn raise(&mut self, bytes: usize, kind: ErrorKind) -> Result<(), CallError> {
        let Some(growth) = bytes.checked_sub(self.bytes).filter(|&growth| growth > 0) else { return Ok(()) };
        let MemoryLimit { limits, what, keys, used } = &*self.limit;
        let total = if bytes > ORDINARY_BYTES { limits.total / 3 * 2 } else { limits.total };
        let mut used = used.lock();
        let (whose, limit, key) = if used.by_user.get(&self.user).unwrap_or(&0) + growth > limits.per_user {
            (format!("User {}'s", self.user), limits.per_user, "max-mb-per-user")
        } else if used.total + growth > total {
            ("All users'".to_owned(), total, "max-mb")
        } else {
            used.replace(&self.user, std::mem::replace(&mut self.bytes, bytes), bytes);
            return Ok(());
        };
        let mb = limit >> 20;
        Err(kind.because(format!(
            "{whose} {what} would take over {mb} MiB of the server's memory ({keys}.{key}). \
             Try again when some applications have ended."
        )))
    }

    /// For what is in memory already, whatever the limits say.
    pub(crate) fn set(&mut self, bytes: usize) {
        if bytes != self.bytes {
            self.limit.used.lock().replace(&self.user, std::mem::replace(&mut self.bytes, bytes), bytes);
        }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.set(0);
    }
}

impl Used {
    fn replace(&mut self, user: &Name, old: usize, new: usize) {
        self.total = self.total - old + new;
        let own = self.by_user.entry(user.clone()).or_default();
        *own = *own - old + new;
        if *own == 0 {
            self.by_user.remove(user);
        }
    }
}
