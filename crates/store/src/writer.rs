//! Grouped commits. Whatever arrives during one commit goes into the next.
//!
//! One thread commits, and may hang with the disk. Another watches it, so that callers are always answered.

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};
use std::{io, mem, thread};

use heddle_actors::journal::{Change, StoreError, SyncCallback};
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::{Backend, Entry, PendingWrites};

/// A commit that takes longer counts as failing until it ends.
const COMMIT_TIMEOUT: Duration = Duration::from_secs(5);
const RETRY_PAUSE: Duration = Duration::from_millis(500);
/// The least time between commits that only containers need, so that a busy cluster's AMs share them.
const CONTAINER_PAUSE: Duration = Duration::from_millis(20);
/// AMs' calls are answered in bursts, and the first of one waits this long for the others.
const GATHERING: Duration = Duration::from_micros(500);

pub enum Command {
    Write(Entry),
    Sync(SyncCallback),
    SyncSoon(SyncCallback),
    OnceSaved(Box<dyn FnOnce() + Send>),
}

/// Those who wait for one commit.
#[derive(Default)]
struct Waiters {
    callbacks: Vec<SyncCallback>,
    once_saved: Vec<Box<dyn FnOnce() + Send>>,
}

#[derive(Default)]
struct State {
    entries: Vec<Entry>,
    next: Waiters,
    /// When the commit in flight began, and who waits for it.
    in_flight: Option<(Instant, Waiters)>,
    /// What the next commit is needed for: anything but containers, and containers.
    is_urgent: bool,
    has_containers: bool,
    /// The committing thread has nothing to do, and no time at which it will wake.
    is_idle: bool,
    fault: Option<StoreError>,
    is_closed: bool,
}

pub struct Writer {
    place: String,
    state: Mutex<State>,
    has_work: Condvar,
    has_closed: Condvar,
    /// Lock it before `state`. Nobody holds it while waiting for the disk.
    pending: Mutex<PendingWrites>,
    pub is_short_of_space: AtomicBool,
    pub commits: AtomicU64,
    pub failures: AtomicU64,
}

impl Writer {
    /// The threads end at [`Self::close`].
    pub fn start(backend: Box<dyn Backend>, pending: PendingWrites) -> io::Result<Arc<Self>> {
        let writer = Arc::new(Self {
            place: backend.place(),
            state: Mutex::default(),
            has_work: Condvar::new(),
            has_closed: Condvar::new(),
            pending: pending.into(),
            is_short_of_space: false.into(),
            commits: 0.into(),
            failures: 0.into(),
        });
        let (committer, watcher) = (writer.clone(), writer.clone());
        thread::Builder::new().name("store-commit".into()).spawn(move || committer.commit_each(backend))?;
        thread::Builder::new().name("store".into()).spawn(move || watcher.watch())?;
        Ok(writer)
    }

    pub fn close(&self) {
        self.state.lock().is_closed = true;
        self.has_work.notify_one();
        self.has_closed.notify_one();
    }

    pub fn fault(&self) -> Option<StoreError> {
        self.state.lock().fault.clone()
    }

    pub fn send(&self, command: Command) {
        let mut state = self.state.lock();
        let can_wait =
            matches!(command, Command::Write(Entry::Cluster(Change::Containers(..))) | Command::SyncSoon(_));
        match (command, state.fault.clone()) {
            (Command::Write(entry), _) => state.entries.push(entry),
            (Command::OnceSaved(then), _) => state.next.once_saved.push(then),
            (Command::Sync(done) | Command::SyncSoon(done), None) => state.next.callbacks.push(done),
            (Command::Sync(done) | Command::SyncSoon(done), Some(why)) => {
                drop(state);
                return done(Err(why));
            }
        }
        *(if can_wait { &mut state.has_containers } else { &mut state.is_urgent }) = true;
        if !can_wait || state.is_idle {
            self.has_work.notify_one();
        }
    }

    fn commit_each(&self, mut backend: Box<dyn Backend>) {
        let durations = metrics::histogram!("heddle_store_commit_duration_seconds");
        let mut pause_ends = Instant::now();
        while let Some(is_due) = self.wait_for_work(pause_ends) {
            if !is_due {
                self.check_space(&mut *backend);
                continue;
            }
            let (began, mut pending, mut state) = (Instant::now(), self.pending.lock(), self.state.lock());
            if mem::take(&mut state.has_containers) {
                pause_ends = began + CONTAINER_PAUSE;
            }
            (state.is_urgent, state.in_flight) = (false, Some((began, mem::take(&mut state.next))));
            let entries = mem::take(&mut state.entries);
            drop(state);
            entries.into_iter().for_each(|entry| pending.add(entry));
            let batch = pending.take();
            drop(pending);
            if !batch.is_empty() {
                let outcome = backend.commit(&batch);
                durations.record(began.elapsed());
                self.check_space(&mut *backend);
                if let Err(why) = outcome {
                    self.pending.lock().put_back(batch);
                    self.retry_later(why);
                    continue;
                }
                self.commits.fetch_add(1, Ordering::Relaxed);
            }
            self.succeed();
        }
    }

    /// Whether a commit is due, or only a look at a full disk. `None` once it is closed.
    fn wait_for_work(&self, mut pause_ends: Instant) -> Option<bool> {
        let mut state = self.state.lock();
        while !state.is_closed {
            let is_paused = Instant::now() < pause_ends;
            if state.is_urgent || state.has_containers && !is_paused {
                return Some(true);
            }
            state.is_idle = !is_paused;
            let mut should_check_space = false;
            if is_paused {
                self.has_work.wait_until(&mut state, pause_ends);
            } else if self.is_short_of_space.load(Ordering::Relaxed) {
                should_check_space = self.has_work.wait_for(&mut state, RETRY_PAUSE).timed_out();
            } else {
                self.has_work.wait(&mut state);
                pause_ends = Instant::now() + GATHERING;
            }
            state.is_idle = false;
            if should_check_space {
                return Some(false);
            }
        }
        None
    }

    fn check_space(&self, backend: &mut dyn Backend) {
        let is_short = !backend.reserve_space();
        match (self.is_short_of_space.swap(is_short, Ordering::Relaxed), is_short) {
            (false, true) => tracing::error!("the disk of the store {} is full", self.place),
            (true, false) => tracing::info!("the disk of the store {} has room again", self.place),
            _ => {}
        }
    }

    fn succeed(&self) {
        let mut state = self.state.lock();
        let (had_failed, in_flight) = (state.fault.take().is_some(), state.in_flight.take());
        drop(state);
        if had_failed {
            tracing::info!("the store {} works again", self.place);
        }
        let waiters = in_flight.map(|(_, waiters)| waiters).unwrap_or_default();
        waiters.callbacks.into_iter().for_each(|done| done(Ok(())));
        waiters.once_saved.into_iter().for_each(|then| then());
    }

    fn retry_later(&self, why: io::Error) {
        self.fail(self.state.lock(), why);
        let mut state = self.state.lock();
        let patient = state.in_flight.take().into_iter().flat_map(|(_, waiters)| waiters.once_saved);
        state.next.once_saved.splice(..0, patient);
        state.is_urgent = true;
        drop(state);
        thread::sleep(RETRY_PAUSE);
    }

    /// Refuses everybody who waits for an answer.
    fn fail(&self, mut state: MutexGuard<'_, State>, why: impl Display) {
        let fault = StoreError::new(format!("the store {} cannot be written: {why}", self.place));
        self.failures.fetch_add(1, Ordering::Relaxed);
        let is_new = state.fault.replace(fault.clone()).is_none();
        let mut callbacks =
            state.in_flight.as_mut().map(|(_, it)| mem::take(&mut it.callbacks)).unwrap_or_default();
        callbacks.append(&mut state.next.callbacks);
        drop(state);
        if is_new {
            tracing::error!("{fault}");
        }
        callbacks.into_iter().for_each(|done| done(Err(fault.clone())));
    }

    /// It sleeps until the earliest time at which a commit could be overdue, so a commit need not wake it.
    fn watch(&self) {
        let mut reported = None;
        loop {
            let mut state = self.state.lock();
            if state.is_closed {
                return;
            }
            let began = state.in_flight.as_ref().map(|&(began, _)| began);
            let deadline = began.filter(|_| began != reported).unwrap_or_else(Instant::now) + COMMIT_TIMEOUT;
            if deadline <= Instant::now() {
                reported = began;
                self.fail(state, format!("no answer in {} s", COMMIT_TIMEOUT.as_secs()));
                continue;
            }
            self.has_closed.wait_until(&mut state, deadline);
            drop(state);
            // While the disk hangs, later versions of a record must still replace earlier ones.
            let mut pending = self.pending.lock();
            let entries = mem::take(&mut self.state.lock().entries);
            entries.into_iter().for_each(|entry| pending.add(entry));
        }
    }
}
