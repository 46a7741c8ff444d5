//! The groups that the system gives a user.

use std::collections::HashMap;
use std::error::Error;
use std::ffi::CString;
use std::sync::Arc;
use std::time::{Duration, Instant};

use heddle_policy::{Millis, Name};
use nix::unistd::{Group, User, getgrouplist};
use parking_lot::Mutex;
use tokio::sync::{OnceCell, Semaphore};

/// Hadoop's default for `hadoop.security.groups.cache.secs`.
const REMEMBERED_FOR: Millis = 300_000;
/// And for `hadoop.security.groups.negative-cache.secs`, so that a directory's outage is soon forgotten.
const FAILURE_REMEMBERED_FOR: Millis = 30_000;
const PATIENCE: Duration = Duration::from_secs(30);
const MAX_REMEMBERED: usize = 100_000;
const MAX_NAME_BYTES: usize = 1024;
const MAX_LOOKUPS_AT_ONCE: usize = 8;

/// Callers who ask about one user at once share a lookup.
type Lookup = Arc<OnceCell<Vec<Name>>>;
type Found = Result<Vec<Name>, Box<dyn Error + Send + Sync>>;

pub struct Groups {
    known: Mutex<HashMap<Name, (Millis, Lookup)>>,
    lookups: Arc<Semaphore>,
    directory: fn(&str) -> Found,
    started: Instant,
}

impl Default for Groups {
    fn default() -> Self {
        let lookups = Arc::new(Semaphore::new(MAX_LOOKUPS_AT_ONCE));
        Self { known: Mutex::default(), lookups, directory: ask_the_system, started: Instant::now() }
    }
}

/// The system may ask a directory server, which can be slow to answer.
fn ask_the_system(user: &str) -> Found {
    let primary = User::from_name(user)?.ok_or("no such user")?.gid;
    let others = getgrouplist(&CString::new(user)?, primary)?.into_iter().filter(|&id| id != primary);
    let name = |id| Ok(Group::from_gid(id)?.map_or_else(|| id.to_string(), |group| group.name).into());
    std::iter::once(primary).chain(others).map(name).collect()
}

impl Groups {
    /// The primary group first. A user whom the system does not know has none.
    pub async fn of(&self, user: &str) -> Vec<Name> {
        self.at(user, self.started.elapsed().as_millis() as Millis).await
    }

    async fn at(&self, user: &str, now: Millis) -> Vec<Name> {
        if user.len() > MAX_NAME_BYTES {
            return Vec::new();
        }
        let look_up = async || {
            let groups = tokio::time::timeout(PATIENCE, self.ask(user.into())).await;
            let groups = groups.unwrap_or_else(|late| Err(late.into()));
            groups.inspect_err(|cause| tracing::debug!(user, %cause, "no groups found")).unwrap_or_default()
        };
        self.lookup(user, now).get_or_init(look_up).await.clone()
    }

    /// The thread keeps its turn, since it goes on after its caller has given up.
    async fn ask(&self, user: String) -> Found {
        let (turn, directory) = (self.lookups.clone().acquire_owned().await?, self.directory);
        tokio::task::spawn_blocking(move || {
            let _turn = turn;
            directory(&user)
        })
        .await?
    }

    fn lookup(&self, user: &str, now: Millis) -> Lookup {
        let is_fresh = |(since, lookup): &&(Millis, Lookup)| {
            let has_failed = lookup.get().is_some_and(Vec::is_empty);
            now < since + if has_failed { FAILURE_REMEMBERED_FOR } else { REMEMBERED_FOR }
        };
        let mut known = self.known.lock();
        if let Some((_, lookup)) = known.get(user).filter(is_fresh) {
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

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn an_outage_is_remembered_for_half_a_minute_and_an_answer_for_five() {
        let mut groups = Groups { directory: |_| Err("the directory is down".into()), ..Groups::default() };
        assert_eq!(groups.at("ann", 0).await, []);

        groups.directory = |_| Ok(vec!["dev".into()]);
        assert_eq!(groups.at("ann", 29_999).await, []);
        assert_eq!(groups.at("ann", 30_000).await, ["dev".into()]);

        groups.directory = |_| Ok(vec!["ops".into()]);
        assert_eq!(groups.at("ann", 329_999).await, ["dev".into()]);
        assert_eq!(groups.at("ann", 330_000).await, ["ops".into()]);
    }

    #[tokio::test]
    async fn a_lookup_that_hangs_keeps_its_turn_after_its_caller_has_gone() {
        static ANSWERS: Barrier = Barrier::new(2);
        let hang = |_: &str| {
            ANSWERS.wait();
            Ok(Vec::new())
        };
        let groups = Groups { directory: hang, ..Groups::default() };

        let answer = groups.at("ann", 0).now_or_never();
        let turns_left = groups.lookups.available_permits();
        ANSWERS.wait();

        assert_eq!((answer, turns_left), (None, MAX_LOOKUPS_AT_ONCE - 1));
    }
}
