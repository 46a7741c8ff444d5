//! Which applications hold which tokens, and when each token is renewed, replaced or cancelled. Time is handed in.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use heddle_api::time::iso8601;
use heddle_policy::{AppId, Millis, Name};
use heddle_wire::delegation::HDFS;
use heddle_wire::messages::Token;

const NEVER: Millis = Millis::MAX;
const FIRST_PAUSE: Millis = 1000;
const LONGEST_PAUSE: Millis = 60_000;
/// For a submission whose caller has hung up, and which may yet be taken.
const ARRIVAL_TIMEOUT: Millis = 600_000;

/// Two submissions may claim one id, so each also has a number.
pub(crate) type HolderId = (AppId, u64);
/// With the password, so that nobody shares a token who does not have it.
pub(crate) type TokenId = Arc<(String, Vec<u8>, Vec<u8>)>;

/// What a call about a token needs.
#[derive(Clone)]
pub(crate) struct Renewable {
    pub token: Token,
    pub issued: Millis,
    pub last_day: Millis,
    pub user: Name,
    /// The submission's `tokens_conf`.
    pub settings: Arc<BTreeMap<String, String>>,
}

pub(crate) enum Failure {
    /// No later try will do better, and the submitter is not to blame.
    Unsupported(String),
    Other(String),
}

#[derive(Default)]
struct Retry {
    due: Millis,
    pause: Millis,
    fault: Option<String>,
}

struct Watched {
    renewable: Renewable,
    holders: usize,
    /// The first application to bring a token decides, since it may have handed it to the others.
    cancels: bool,
    is_renewed: bool,
    retry: Retry,
}

struct Holder {
    user: Name,
    submitted: Vec<TokenId>,
    /// Those that the server has fetched for it.
    fetched: Vec<TokenId>,
    /// `None` unless the server may act for its user.
    fetching: Option<Retry>,
    has_arrived: bool,
    /// `None` while it runs.
    released_at: Option<Millis>,
}

/// What has become of an application.
#[derive(Clone, Copy)]
pub(crate) enum Progress {
    Unknown,
    Live,
    UploadingLogs,
    Done,
}

pub(crate) enum Work {
    Renew(Renewable),
    Cancel(Renewable),
    Fetch(HolderId, Name),
    /// The nodes need the tokens that were fetched for it no more.
    Withdraw(AppId),
}

#[derive(Default)]
pub(crate) struct Schedule {
    tokens: HashMap<TokenId, Watched>,
    holders: BTreeMap<HolderId, Holder>,
    last_number: u64,
}

impl Renewable {
    fn id(&self) -> TokenId {
        Arc::new((self.token.kind.clone(), self.token.identifier.clone(), self.token.password.clone()))
    }

    pub fn name(&self) -> String {
        format!("{} for {:.200}", self.token.kind, self.token.service)
    }

    fn replaced_at(&self, ahead: Millis) -> Millis {
        self.last_day - ahead.min(self.last_day.saturating_sub(self.issued) / 2)
    }
}

impl Retry {
    /// Says whether it is due. It is then not due again until its outcome is known.
    fn take_turn(&mut self, now: Millis) -> bool {
        let is_due = self.due <= now;
        self.due = if is_due { NEVER } else { self.due };
        is_due
    }

    fn failed(&mut self, fault: String, now: Millis) {
        self.pause = (self.pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        (self.due, self.fault) = (now + self.pause, Some(fault));
    }
}

/// After nine tenths of what is left, as in Hadoop, but early enough for a short token to be tried again.
fn next_renewal(expires: Millis, now: Millis) -> Millis {
    let left = expires.saturating_sub(now);
    (expires - (left / 10).max((left / 2).min(LONGEST_PAUSE))).max(now + FIRST_PAUSE / 2)
}

impl Schedule {
    /// `fetches_ahead` is how long before its last day an HDFS token is replaced, if the server may do that.
    pub fn add(
        &mut self,
        (app, user): (AppId, Name),
        tokens: Vec<Renewable>,
        cancels: bool,
        fetches_ahead: Option<Millis>,
        now: Millis,
    ) -> HolderId {
        let fetching = fetches_ahead
            .map(|ahead| Retry { due: Self::next_fetch(&tokens, ahead).unwrap_or(0), ..Retry::default() });
        let submitted = tokens.into_iter().map(|token| self.hold(token, cancels)).collect();
        let holder = Holder {
            user,
            submitted,
            fetched: Vec::new(),
            fetching,
            has_arrived: false,
            released_at: Some(now + ARRIVAL_TIMEOUT),
        };
        self.last_number += 1;
        self.holders.insert((app, self.last_number), holder);
        (app, self.last_number)
    }

    fn next_fetch(tokens: &[Renewable], ahead: Millis) -> Option<Millis> {
        tokens.iter().filter(|it| it.token.kind == HDFS).map(|it| it.replaced_at(ahead)).min()
    }

    fn hold(&mut self, renewable: Renewable, cancels: bool) -> TokenId {
        let id = renewable.id();
        let new = || Watched { renewable, holders: 0, cancels, is_renewed: false, retry: Retry::default() };
        self.tokens.entry(id.clone()).or_insert_with(new).holders += 1;
        id
    }

    /// Returns those that nobody holds any more and that are to be cancelled.
    fn release(&mut self, ids: impl IntoIterator<Item = TokenId>) -> Vec<Renewable> {
        let release = |id: TokenId| {
            let watched = self.tokens.get_mut(&id)?;
            watched.holders -= 1;
            let watched = (watched.holders == 0).then(|| self.tokens.remove(&id))??;
            (watched.cancels && watched.is_renewed).then_some(watched.renewable)
        };
        ids.into_iter().filter_map(release).collect()
    }

    pub fn remove(&mut self, id: HolderId) -> Vec<Renewable> {
        self.holders
            .remove(&id)
            .map(|it| self.release(it.submitted.into_iter().chain(it.fetched)))
            .unwrap_or_default()
    }

    /// What must be done before this submission is taken.
    pub fn first_work(&mut self, id: HolderId, now: Millis) -> Vec<Work> {
        let Some(holder) = self.holders.get_mut(&id) else { return Vec::new() };
        let fetch = holder
            .fetching
            .as_mut()
            .is_some_and(|it| it.take_turn(now))
            .then(|| Work::Fetch(id, holder.user.clone()));
        let renew = |token: &TokenId| {
            let watched =
                self.tokens.get_mut(token).filter(|it| !it.is_renewed || it.retry.fault.is_some())?;
            watched.retry.due = NEVER;
            Some(Work::Renew(watched.renewable.clone()))
        };
        holder.submitted.iter().filter_map(renew).chain(fetch).collect()
    }

    /// `linger` is how long nodes get to upload an ended application's logs, unless they ask for more.
    pub fn due_work(
        &mut self,
        progress: impl Fn(AppId, &str) -> Progress,
        linger: Millis,
        now: Millis,
    ) -> Vec<Work> {
        let (mut work, mut released) = (Vec::new(), Vec::new());
        for (&id, holder) in &mut self.holders {
            let progress = progress(id.0, &holder.user);
            if !matches!(progress, Progress::Unknown) && !std::mem::replace(&mut holder.has_arrived, true) {
                holder.released_at = None;
            }
            holder.released_at = match progress {
                Progress::Live => None,
                Progress::Done => Some(now),
                Progress::Unknown | Progress::UploadingLogs => {
                    holder.released_at.or(Some(now.saturating_add(linger)))
                }
            };
            if holder.released_at.is_some_and(|at| at <= now) {
                work.extend((!holder.fetched.is_empty()).then_some(Work::Withdraw(id.0)));
                released.push((id, holder.has_arrived));
            } else if holder.fetching.as_mut().is_some_and(|it| it.take_turn(now)) {
                work.push(Work::Fetch(id, holder.user.clone()));
            }
        }
        for (id, has_arrived) in released {
            work.extend(
                self.remove(id).into_iter().filter(|it| has_arrived && now < it.last_day).map(Work::Cancel),
            );
        }
        let due =
            self.tokens.values_mut().filter_map(|it| it.retry.take_turn(now).then(|| it.renewable.clone()));
        work.extend(due.filter(|it| now < it.last_day).map(Work::Renew));
        work
    }

    /// A node has yet to upload the application's logs.
    pub fn keep_alive(&mut self, app: AppId, until: Millis) {
        for (_, holder) in self.holders.range_mut((app, 0)..=(app, u64::MAX)) {
            holder.released_at = holder.released_at.map(|at| at.max(until));
        }
    }

    pub fn renewed(&mut self, token: &Renewable, outcome: &Result<Millis, Failure>, now: Millis) {
        let Some(Watched { retry, is_renewed, .. }) = self.tokens.get_mut(&token.id()) else { return };
        match outcome {
            Ok(expires) => {
                let due = if *expires >= token.last_day { NEVER } else { next_renewal(*expires, now) };
                (*retry, *is_renewed) = (Retry { due, ..Retry::default() }, true);
            }
            Err(Failure::Unsupported(why)) => {
                (retry.due, retry.fault) =
                    (NEVER, Some(format!("The {} is not renewed: {why}.", token.name())))
            }
            Err(Failure::Other(why)) => {
                retry.failed(format!("The {} could not be renewed: {why}", token.name()), now)
            }
        }
    }

    /// Says whether the application still wants them. Those that they replace may be in use, and are left to expire.
    pub fn fetched(
        &mut self,
        id: HolderId,
        outcome: Result<Vec<Renewable>, String>,
        ahead: Millis,
        now: Millis,
    ) -> bool {
        let Some(retry) = self.holders.get_mut(&id).and_then(|holder| holder.fetching.as_mut()) else {
            return false;
        };
        let tokens = match outcome {
            Ok(tokens) => tokens,
            Err(why) => {
                retry.failed(format!("No new HDFS token could be fetched for it: {why}"), now);
                return false;
            }
        };
        *retry = Retry {
            due: Self::next_fetch(&tokens, ahead).map_or(NEVER, |due| due.max(now + FIRST_PAUSE)),
            ..Retry::default()
        };
        let new = tokens.into_iter().map(|token| self.hold(token, true)).collect();
        let old = self.holders.get_mut(&id).map(|holder| std::mem::replace(&mut holder.fetched, new));
        self.release(old.unwrap_or_default());
        true
    }

    fn faults<'a>(&'a self, holder: &'a Holder, now: Millis) -> impl Iterator<Item = String> {
        let tokens = holder.submitted.iter().chain(&holder.fetched).filter_map(|id| self.tokens.get(id));
        let fault = move |Watched { renewable, retry, .. }: &Watched| {
            let is_replaced = || holder.fetched.iter().any(|id| id.0 == renewable.token.kind);
            let over = || {
                format!("The {} cannot be renewed beyond {}.", renewable.name(), iso8601(renewable.last_day))
            };
            if now < renewable.last_day { retry.fault.clone() } else { (!is_replaced()).then(over) }
        };
        tokens.filter_map(fault).chain(holder.fetching.iter().filter_map(|retry| retry.fault.clone()))
    }

    pub fn faults_of(&self, app: AppId, now: Millis) -> Vec<String> {
        let holders = self.holders.range((app, 0)..=(app, u64::MAX)).map(|(_, holder)| holder);
        holders.filter(|holder| holder.has_arrived).flat_map(|holder| self.faults(holder, now)).collect()
    }

    /// How many tokens are watched, and how many applications have a fault.
    pub fn counts(&self, now: Millis) -> (usize, usize) {
        let has_fault = |holder: &&Holder| holder.has_arrived && self.faults(holder, now).next().is_some();
        (self.tokens.len(), self.holders.values().filter(has_fault).count())
    }
}
