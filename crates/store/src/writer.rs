//! Grouped commits. Whatever arrives during one commit goes into the next.
//!
//! One thread commits and may hang with the disk. Another gathers, and can always answer.

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};
use std::{io, mem, thread};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, at, never, select, unbounded};
use heddle_actors::journal::{Change, StoreError, SyncCallback};
use parking_lot::Mutex;

use crate::{Backend, Batch, Entry, PendingWrites};

/// A commit that takes longer counts as failing until it ends.
const COMMIT_TIMEOUT: Duration = Duration::from_secs(5);
const RETRY_PAUSE: Duration = Duration::from_millis(500);
/// The least time between commits that only containers need, so that a busy cluster's AMs share them.
const CONTAINER_PAUSE: Duration = Duration::from_millis(20);
/// So that a flood of commands cannot keep a commit from starting.
const GATHERED_AT_ONCE: usize = 10_000;

pub enum Command {
    Write(Entry),
    Sync(SyncCallback),
    SyncSoon(SyncCallback),
    OnceSaved(Box<dyn FnOnce() + Send>),
}

#[derive(Default)]
pub struct Status {
    pub fault: Mutex<Option<StoreError>>,
    pub is_short_of_space: AtomicBool,
    pub commits: AtomicU64,
    pub failures: AtomicU64,
}

/// Those who wait for one commit.
#[derive(Default)]
struct Waiters {
    callbacks: Vec<SyncCallback>,
    once_saved: Vec<Box<dyn FnOnce() + Send>>,
}

impl Waiters {
    fn succeed(self) {
        self.callbacks.into_iter().for_each(|done| done(Ok(())));
        self.once_saved.into_iter().for_each(|then| then());
    }

    fn fail(&mut self, why: &StoreError) {
        self.callbacks.drain(..).for_each(|done| done(Err(why.clone())));
    }
}

struct Writer {
    place: String,
    pending: PendingWrites,
    next: Waiters,
    in_flight: Option<Waiters>,
    /// When the commit in flight is overdue, or when the next try may begin.
    deadline: Option<Instant>,
    /// Something other than containers waits for the next commit.
    is_urgent: bool,
    /// When containers alone may have their next commit, and whether any wait for that.
    pause_ends: Instant,
    has_containers: bool,
    batches: Sender<Batch>,
    status: Arc<Status>,
}

/// The threads end when the sender is dropped.
pub fn start(
    backend: Box<dyn Backend>,
    pending: PendingWrites,
) -> io::Result<(Sender<Command>, Arc<Status>)> {
    let ((command, commands), (batches, to_commit), (report, outcomes)) =
        (unbounded(), unbounded(), unbounded());
    let (place, status) = (backend.place(), Arc::<Status>::default());
    let shared = status.clone();
    let committer = thread::Builder::new().name("store-commit".into());
    committer.spawn(move || commit_each(backend, &to_commit, &report, &shared))?;
    let (next, in_flight, deadline, is_urgent, has_containers) = Default::default();
    let (pause_ends, shared) = (Instant::now(), status.clone());
    let writer = Writer {
        place,
        pending,
        next,
        in_flight,
        deadline,
        is_urgent,
        pause_ends,
        has_containers,
        batches,
        status: shared,
    };
    thread::Builder::new().name("store".into()).spawn(move || writer.run(&commands, &outcomes))?;
    Ok((command, status))
}

fn commit_each(
    mut backend: Box<dyn Backend>,
    batches: &Receiver<Batch>,
    report: &Sender<Result<(), (Batch, io::Error)>>,
    status: &Status,
) {
    let durations = metrics::histogram!("heddle_store_commit_duration_seconds");
    let check_space = |backend: &mut dyn Backend| {
        let is_short = !backend.reserve_space();
        match (status.is_short_of_space.swap(is_short, Ordering::Relaxed), is_short) {
            (false, true) => tracing::error!("the disk of the store {} is full", backend.place()),
            (true, false) => tracing::info!("the disk of the store {} has room again", backend.place()),
            _ => {}
        }
    };
    loop {
        let is_short = status.is_short_of_space.load(Ordering::Relaxed);
        match batches.recv_timeout(if is_short { RETRY_PAUSE } else { Duration::MAX }) {
            Ok(batch) => {
                let began = Instant::now();
                let outcome = backend.commit(&batch);
                durations.record(began.elapsed());
                check_space(&mut *backend);
                let _ = report.send(outcome.map_err(|why| (batch, why)));
            }
            Err(RecvTimeoutError::Timeout) => check_space(&mut *backend),
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}

impl Writer {
    fn run(mut self, commands: &Receiver<Command>, outcomes: &Receiver<Result<(), (Batch, io::Error)>>) {
        loop {
            select! {
                recv(commands) -> command => {
                    let Ok(command) = command else { return };
                    std::iter::once(command).chain(commands.try_iter().take(GATHERED_AT_ONCE)).for_each(|it| self.take(it));
                }
                recv(outcomes) -> outcome => {
                    let Ok(outcome) = outcome else { return };
                    self.end_commit(outcome);
                }
                recv(self.pause().map_or_else(never, at)) -> _ => {}
                recv(self.deadline.map_or_else(never, at)) -> _ => {
                    self.deadline = None;
                    if self.in_flight.is_some() {
                        self.fail(format!("no answer in {} s", COMMIT_TIMEOUT.as_secs()));
                    }
                }
            }
            self.commit_if_due();
        }
    }

    /// When the next commit begins, if nothing but the pause holds it up.
    fn pause(&self) -> Option<Instant> {
        (self.has_containers && self.in_flight.is_none() && self.deadline.is_none())
            .then_some(self.pause_ends)
    }

    fn take(&mut self, command: Command) {
        match command {
            Command::Write(Entry::Cluster(Change::Containers(..))) | Command::SyncSoon(_) => {
                self.has_containers = true
            }
            _ => self.is_urgent = true,
        }
        match command {
            Command::Write(entry) => self.pending.add(entry),
            Command::Sync(done) | Command::SyncSoon(done) => self.next.callbacks.push(done),
            Command::OnceSaved(then) => self.next.once_saved.push(then),
        }
    }

    fn commit_if_due(&mut self) {
        let fault = self.status.fault.lock().clone();
        fault.inspect(|why| self.next.fail(why));
        if self.in_flight.is_some() || self.deadline.is_some() {
            return;
        }
        let is_paused = !self.is_urgent && self.has_containers && Instant::now() < self.pause_ends;
        if is_paused {
            return;
        }
        let has_containers = mem::take(&mut self.has_containers);
        self.is_urgent = false;
        let (batch, waiters) = (self.pending.take(), mem::take(&mut self.next));
        if batch.is_empty() {
            return waiters.succeed();
        }
        if has_containers {
            self.pause_ends = Instant::now() + CONTAINER_PAUSE;
        }
        (self.in_flight, self.deadline) = (Some(waiters), Some(Instant::now() + COMMIT_TIMEOUT));
        let _ = self.batches.send(batch);
    }

    fn end_commit(&mut self, outcome: Result<(), (Batch, io::Error)>) {
        self.deadline = None;
        if let Err((batch, why)) = outcome {
            self.fail(why);
            self.pending.put_back(batch);
            self.next
                .once_saved
                .extend(self.in_flight.take().into_iter().flat_map(|waiters| waiters.once_saved));
            self.deadline = Some(Instant::now() + RETRY_PAUSE);
            return;
        }
        self.status.commits.fetch_add(1, Ordering::Relaxed);
        if self.status.fault.lock().take().is_some() {
            tracing::info!("the store {} works again", self.place);
        }
        self.in_flight.take().into_iter().for_each(Waiters::succeed);
    }

    fn fail(&mut self, why: impl Display) {
        let fault = StoreError::new(format!("the store {} cannot be written: {why}", self.place));
        self.status.failures.fetch_add(1, Ordering::Relaxed);
        if self.status.fault.lock().replace(fault.clone()).is_none() {
            tracing::error!("{fault}");
        }
        self.in_flight.iter_mut().for_each(|waiters| waiters.fail(&fault));
    }
}
