//! The groups that the system gives a user.

use std::collections::HashMap;
use std::error::Error;
use std::ffi::CString;
use std::sync::Arc;

use heddle_policy::placement::Identity;
use heddle_policy::{Millis, Name};
use nix::unistd::{Group, User, getgrouplist};
use parking_lot::Mutex;
use tokio::sync::{OnceCell, Semaphore};

use super::program::PATIENCE;
use crate::config::Loaded;

/// Hadoop's default for `hadoop.security.groups.cache.secs`.
const REMEMBERED_FOR: Millis = 300_000;
const MAX_REMEMBERED: usize = 100_000;
const MAX_NAME_BYTES: usize = 1024;
const MAX_LOOKUPS_AT_ONCE: usize = 8;

/// Callers who ask about one user at once share a lookup.
type Lookup = Arc<OnceCell<Vec<Name>>>;

pub struct Groups {
    known: Mutex<HashMap<Name, (Millis, Lookup)>>,
    lookups: Semaphore,
}

impl Default for Groups {
    fn default() -> Self {
        Self { known: Mutex::default(), lookups: Semaphore::new(MAX_LOOKUPS_AT_ONCE) }
    }
}

/// The system may ask a directory server, which can be slow to answer.
async fn ask_the_system(user: String) -> Result<Vec<Name>, Box<dyn Error + Send + Sync>> {
    let asking = tokio::task::spawn_blocking(move || {
        let primary = User::from_name(&user)?.ok_or("no such user")?.gid;
        let others = getgrouplist(&CString::new(user)?, primary)?.into_iter().filter(|&id| id != primary);
        let name = |id| Ok(Group::from_gid(id)?.map_or_else(|| id.to_string(), |group| group.name).into());
        std::iter::once(primary).chain(others).map(name).collect()
    });
    tokio::time::timeout(PATIENCE, asking).await??
}

impl Groups {
    /// A user's groups come from the static mapping, and otherwise from the system.
    pub async fn identify(&self, user: &str, loaded: &Loaded, now: Millis) -> Identity {
        let groups = match loaded.server.static_groups.get(user) {
            Some(groups) => groups.clone(),
            None => self.of(user, now).await,
        };
        Identity { user: user.into(), groups }
    }

    /// The primary group first. A user whom the system does not know has none.
    pub async fn of(&self, user: &str, now: Millis) -> Vec<Name> {
        if user.len() > MAX_NAME_BYTES {
            return Vec::new();
        }
        let look_up = async || {
            let _turn = self.lookups.acquire().await;
            let groups = ask_the_system(user.into()).await;
            groups.inspect_err(|cause| tracing::debug!(user, %cause, "no groups found")).unwrap_or_default()
        };
        self.lookup(user, now).get_or_init(look_up).await.clone()
    }

    fn lookup(&self, user: &str, now: Millis) -> Lookup {
        let mut known = self.known.lock();
        if let Some((_, lookup)) = known.get(user).filter(|(since, _)| now < since + REMEMBERED_FOR) {
            return lookup.clone();
        }
        if known.len() >= MAX_REMEMBERED {
            known.clear();
        }
        let lookup = Lookup::default();
        known.insert(user.into(), (now, lookup.clone()));
        lookup
    }

    pub fn forget(&self) {
        self.known.lock().clear();
    }
}
