//! Users' groups, from the system or from LDAP.

use std::collections::{HashMap, HashSet};
use std::ffi::CString;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use heddle_conf::security::{GroupProvider, GroupSettings};
use heddle_policy::{Millis, Name};
use nix::unistd::{Group, User, getgrouplist};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};
use tokio::time::timeout;

use crate::ldap::Ldap;

const PATIENCE: Duration = Duration::from_secs(30);
/// For a user whose earlier groups can stand in.
const PATIENCE_WITH_EARLIER: Duration = Duration::from_millis(500);
/// While the directory is away, an answer stands for so many times its usual life, as in Hadoop.
const LIVES_OF_AN_ANSWER: Millis = 10;
const MAX_REMEMBERED: usize = 100_000;
const MAX_NAME_BYTES: usize = 1024;
const MAX_LOOKUPS_AT_ONCE: usize = 8;

/// It blocks. A user whom it does not know has no groups.
type Directory = Arc<dyn Fn(&str) -> io::Result<Vec<Name>> + Send + Sync>;

/// Callers who ask about one user at once share a lookup.
#[derive(Clone)]
struct Lookup {
    began: Millis,
    /// `None` while it is under way, and `Some(None)` if it has failed.
    outcome: watch::Receiver<Option<Option<Vec<Name>>>>,
    /// The last answer before it, and when that was asked for.
    earlier: Option<(Millis, Vec<Name>)>,
}

impl Lookup {
    fn answer(&self) -> Option<(Millis, Vec<Name>)> {
        self.outcome
            .borrow()
            .clone()
            .flatten()
            .map(|groups| (self.began, groups))
            .or_else(|| self.earlier.clone())
    }
}

pub struct Groups {
    known: Mutex<HashMap<Name, Lookup>>,
    lookups: Arc<Semaphore>,
    directory: Directory,
    remembered_for: Millis,
    none_remembered_for: Millis,
    started: Instant,
}

/// The system may ask a directory server, which can be slow to answer.
fn ask_the_system(user: &str) -> io::Result<Vec<Name>> {
    let Some(User { gid: primary, .. }) = User::from_name(user)? else { return Ok(Vec::new()) };
    let others = getgrouplist(&CString::new(user)?, primary)?.into_iter().filter(|&id| id != primary);
    let name = |id| Ok(Group::from_gid(id)?.map_or_else(|| id.to_string(), |group| group.name).into());
    std::iter::once(primary).chain(others).map(name).collect()
}

/// It fails if any provider does, unless another has found groups.
fn combine(providers: &[Directory], are_combined: bool, user: &str) -> io::Result<Vec<Name>> {
    let (mut groups, mut seen, mut failure) = (Vec::new(), HashSet::new(), None);
    for provider in providers {
        match provider(user) {
            Ok(found) => groups.extend(found.into_iter().filter(|group| seen.insert(group.clone()))),
            Err(cause) => failure = Some(cause),
        }
        if !are_combined && !groups.is_empty() {
            break;
        }
    }
    failure.filter(|_| groups.is_empty()).map_or(Ok(groups), Err)
}

impl Groups {
    pub fn new(settings: &GroupSettings) -> Self {
        let provider = |provider: &GroupProvider| -> Directory {
            let GroupProvider::Ldap(settings) = provider else { return Arc::new(ask_the_system) };
            let ldap = Ldap::new((**settings).clone());
            Arc::new(move |user| ldap.groups_of(user))
        };
        let (providers, are_combined) =
            (Vec::from_iter(settings.providers.iter().map(provider)), settings.are_combined);
        Self {
            known: Mutex::default(),
            lookups: Arc::new(Semaphore::new(MAX_LOOKUPS_AT_ONCE)),
            directory: Arc::new(move |user| combine(&providers, are_combined, user)),
            remembered_for: settings.remembered_for,
            none_remembered_for: settings.none_remembered_for,
            started: Instant::now(),
        }
    }

    /// The primary group first.
    pub async fn of(&self, user: &str) -> Vec<Name> {
        self.at(user, self.started.elapsed().as_millis() as Millis).await
    }

    async fn at(&self, user: &str, now: Millis) -> Vec<Name> {
        if user.len() > MAX_NAME_BYTES {
            return Vec::new();
        }
        let mut lookup = self.lookup(user, now);
        if lookup.outcome.borrow().is_none() {
            let patience = if lookup.earlier.is_some() { PATIENCE_WITH_EARLIER } else { PATIENCE };
            let left = patience.saturating_sub(Duration::from_millis(now.saturating_sub(lookup.began)));
            drop(timeout(left, lookup.outcome.wait_for(Option::is_some)).await);
        }
        lookup.answer().map(|(_, groups)| groups).unwrap_or_default()
    }

    /// The thread keeps its turn, since it goes on after the wait for it has ended.
    fn ask(&self, user: String) -> watch::Receiver<Option<Option<Vec<Name>>>> {
        let ((sender, outcome), lookups, directory) =
            (watch::channel(None), self.lookups.clone(), self.directory.clone());
        let ask = async move {
            let turn = lookups.acquire_owned().await;
            let found = tokio::task::spawn_blocking(move || {
                let _turn = turn;
                directory(&user).inspect_err(|cause| tracing::debug!(user, %cause, "no groups found")).ok()
            });
            found.await.ok().flatten()
        };
        tokio::spawn(async move { sender.send_replace(Some(timeout(PATIENCE, ask).await.ok().flatten())) });
        outcome
    }

    fn lookup(&self, user: &str, now: Millis) -> Lookup {
        let is_fresh = |lookup: &&Lookup| {
            let life = match &*lookup.outcome.borrow() {
                None => PATIENCE.as_millis() as Millis,
                Some(Some(groups)) if !groups.is_empty() => self.remembered_for,
                Some(_) => self.none_remembered_for,
            };
            now < lookup.began.saturating_add(life)
        };
        let mut known = self.known.lock();
        if let Some(lookup) = known.get(user).filter(is_fresh) {
            return lookup.clone();
        }
        let longest = self.remembered_for.saturating_mul(LIVES_OF_AN_ANSWER);
        let earlier =
            known.get(user).and_then(Lookup::answer).filter(|(began, _)| now < began.saturating_add(longest));
        if known.len() >= MAX_REMEMBERED {
            known.clear();
        }
        let lookup = Lookup { began: now, outcome: self.ask(user.into()), earlier };
        known.insert(user.into(), lookup.clone());
        lookup
    }

    pub fn forget(&self) {
        self.known.lock().clear();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    fn down() -> Directory {
        Arc::new(|_| Err(io::Error::other("the directory is down")))
    }

    fn answering(group: &'static str) -> Directory {
        Arc::new(move |_| Ok(vec![group.into()]))
    }

    #[tokio::test]
    async fn an_outage_is_remembered_for_half_a_minute_and_an_answer_for_five() {
        let mut groups = Groups { directory: down(), ..Groups::new(&GroupSettings::default()) };
        assert_eq!(groups.at("ann", 0).await, []);
        groups.directory = answering("dev");
        assert_eq!(groups.at("ann", 29_999).await, []);
        assert_eq!(groups.at("ann", 30_000).await, ["dev".into()]);
        groups.directory = answering("ops");
        assert_eq!(groups.at("ann", 329_999).await, ["dev".into()]);
        assert_eq!(groups.at("ann", 330_000).await, ["ops".into()]);
    }

    #[tokio::test]
    async fn an_answer_outlasts_an_outage_of_up_to_ten_of_its_lives() {
        let mut groups = Groups { directory: answering("dev"), ..Groups::new(&GroupSettings::default()) };
        groups.at("ann", 0).await;
        groups.directory = down();
        assert_eq!(groups.at("ann", 2_000_000).await, ["dev".into()]);
        assert_eq!(groups.at("ann", 3_000_000).await, []);
    }

    #[tokio::test]
    async fn a_lookup_that_hangs_keeps_its_turn_and_the_earlier_answer_stands_in() {
        static ANSWERS: Barrier = Barrier::new(2);
        let mut groups = Groups { directory: answering("dev"), ..Groups::new(&GroupSettings::default()) };
        groups.at("ann", 0).await;
        groups.directory = Arc::new(|_| {
            ANSWERS.wait();
            Ok(Vec::new())
        });
        let answer = groups.at("ann", 300_000).await;
        let turns_left = groups.lookups.available_permits();
        ANSWERS.wait();
        assert_eq!((answer, turns_left), (vec!["dev".into()], MAX_LOOKUPS_AT_ONCE - 1));
    }
}
