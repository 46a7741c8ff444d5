//! Grouped commits. Whatever arrives during one commit goes into the next.
//!
//! One thread commits and may hang with the disk. Another gathers, and can always answer.

use heddle_actors::journal::StoreError;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};
use std::{io, mem, thread};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, at, never, select, unbounded};
use heddle_actors::journal::{Change, SyncCallback};
use parking_lot::Mutex;

use crate::{Backend, Batch, Draft, Entry};

/// A commit that takes longer counts as failing until it ends.
const PATIENCE: Duration = Duration::from_secs(5);
const RETRY_PAUSE: Duration = Duration::from_millis(500);
/// The least time between commits that only containers need, so that a busy cluster's AMs share them.
const CONTAINER_PAUSE: Duration = Duration::from_millis(20);
/// So that a flood of mail cannot keep a commit from starting.
const GATHERED_AT_ONCE: usize = 10_000;

pub enum Mail {
    Write(Entry),
    Sync(SyncCallback),
    SyncSoon(SyncCallback),
    OnceSaved(Box<dyn FnOnce() + Send>),
}

#[derive(Default)]
pub struct Status {
    pub fault: Mutex<Option<String>>,
    pub is_short_of_space: AtomicBool,
    pub commits: AtomicU64,
    pub failures: AtomicU64,
}

/// Those who wait for one commit.
#[derive(Default)]
struct Waiting {
    callbacks: Vec<SyncCallback>,
    patient: Vec<Box<dyn FnOnce() + Send>>,
}

impl Waiting {
    fn succeed(self) {
        self.callbacks.into_iter().for_each(|done| done(Ok(())));
        self.patient.into_iter().for_each(|then| then());
    }

    fn fail(&mut self, why: &str) {
        self.callbacks.drain(..).for_each(|done| done(Err(StoreError::new(why))));
    }
}

struct Writer {
    place: String,
    draft: Draft,
    next: Waiting,
    in_flight: Option<Waiting>,
    /// When the commit in flight is overdue, or when the next try may begin.
    alarm: Option<Instant>,
    /// Something other than containers waits for the next commit.
    is_urgent: bool,
    /// When containers alone may have their next commit, and whether any wait for that.
    pause_ends: Instant,
    has_containers: bool,
    batches: Sender<Batch>,
    status: Arc<Status>,
}

/// The threads end when the sender is dropped.
pub fn start(backend: Box<dyn Backend>, draft: Draft) -> io::Result<(Sender<Mail>, Arc<Status>)> {
    let ((mail, inbox), (batches, to_commit), (report, outcomes)) = (unbounded(), unbounded(), unbounded());
    let (place, status) = (backend.place(), Arc::<Status>::default());
    let shared = status.clone();
    let committer = thread::Builder::new().name("store-commit".into());
    committer.spawn(move || commit_each(backend, &to_commit, &report, &shared))?;
    let (next, in_flight, alarm, is_urgent, has_containers) = Default::default();
    let (pause_ends, shared) = (Instant::now(), status.clone());
    let writer = Writer {
        place,
        draft,
        next,
        in_flight,
        alarm,
        is_urgent,
        pause_ends,
        has_containers,
        batches,
        status: shared,
    };
    thread::Builder::new().name("store".into()).spawn(move || writer.run(&inbox, &outcomes))?;
    Ok((mail, status))
}

fn commit_each(
    mut backend: Box<dyn Backend>,
    batches: &Receiver<Batch>,
    report: &Sender<Result<(), (Batch, String)>>,
    status: &Status,
) {
    let durations = metrics::histogram!("heddle_store_commit_duration_seconds");
    let review_space = |backend: &mut dyn Backend| {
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
                review_space(&mut *backend);
                let _ = report.send(outcome.map_err(|why| (batch, why)));
            }
            Err(RecvTimeoutError::Timeout) => review_space(&mut *backend),
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}

impl Writer {
    fn run(mut self, inbox: &Receiver<Mail>, outcomes: &Receiver<Result<(), (Batch, String)>>) {
        loop {
            select! {
                recv(inbox) -> mail => {
                    let Ok(mail) = mail else { return };
                    std::iter::once(mail).chain(inbox.try_iter().take(GATHERED_AT_ONCE)).for_each(|it| self.take(it));
                }
                recv(outcomes) -> outcome => {
                    let Ok(outcome) = outcome else { return };
                    self.end_commit(outcome);
                }
                recv(self.pause().map_or_else(never, at)) -> _ => {}
                recv(self.alarm.map_or_else(never, at)) -> _ => {
                    self.alarm = None;
                    if self.in_flight.is_some() {
                        self.fail(&format!("no answer in {} s", PATIENCE.as_secs()));
                    }
                }
            }
            self.go_on();
        }
    }

    /// When the next commit begins, if nothing but the pause holds it up.
    fn pause(&self) -> Option<Instant> {
        (self.has_containers && self.in_flight.is_none() && self.alarm.is_none()).then_some(self.pause_ends)
    }

    fn take(&mut self, mail: Mail) {
        match mail {
            Mail::Write(Entry::Cluster(Change::Containers(..))) | Mail::SyncSoon(_) => {
                self.has_containers = true
            }
            _ => self.is_urgent = true,
        }
        match mail {
            Mail::Write(entry) => self.draft.add(entry),
            Mail::Sync(done) | Mail::SyncSoon(done) => self.next.callbacks.push(done),
            Mail::OnceSaved(then) => self.next.patient.push(then),
        }
    }

    fn go_on(&mut self) {
        let fault = self.status.fault.lock().clone();
        fault.inspect(|why| self.next.fail(why));
        if self.in_flight.is_some() || self.alarm.is_some() {
            return;
        }
        let is_paused = !self.is_urgent && self.has_containers && Instant::now() < self.pause_ends;
        if is_paused {
            return;
        }
        let has_containers = mem::take(&mut self.has_containers);
        self.is_urgent = false;
        let (batch, waiting) = (self.draft.take(), mem::take(&mut self.next));
        if batch.is_empty() {
            return waiting.succeed();
        }
        if has_containers {
            self.pause_ends = Instant::now() + CONTAINER_PAUSE;
        }
        (self.in_flight, self.alarm) = (Some(waiting), Some(Instant::now() + PATIENCE));
        let _ = self.batches.send(batch);
    }

    fn end_commit(&mut self, outcome: Result<(), (Batch, String)>) {
        self.alarm = None;
        if let Err((batch, why)) = outcome {
            self.fail(&why);
            self.draft.put_back(batch);
            self.next.patient.extend(self.in_flight.take().into_iter().flat_map(|waiting| waiting.patient));
            self.alarm = Some(Instant::now() + RETRY_PAUSE);
            return;
        }
        self.status.commits.fetch_add(1, Ordering::Relaxed);
        if self.status.fault.lock().take().is_some() {
            tracing::info!("the store {} works again", self.place);
        }
        self.in_flight.take().into_iter().for_each(Waiting::succeed);
    }

    fn fail(&mut self, why: &str) {
        let fault = format!("the store {} cannot be written: {why}", self.place);
        self.status.failures.fetch_add(1, Ordering::Relaxed);
        if self.status.fault.lock().replace(fault.clone()).is_none() {
            tracing::error!("{fault}");
        }
        self.in_flight.iter_mut().for_each(|waiting| waiting.fail(&fault));
    }
}
