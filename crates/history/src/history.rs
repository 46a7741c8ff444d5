//! The running history: one thread collects, one writes, and two answer questions.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded};
use heddle_actors::activity::ActivityQueue;
use heddle_actors::cluster::{AppRecord, Cluster};
use heddle_api::model::Gap;
use heddle_conf::HistorySettings;
use heddle_policy::{AppId, Millis, Name};
use heddle_wire::container_use::ContainerUse;
use parking_lot::Mutex;
use rustix::time::{ClockId, clock_gettime};
use tokio::sync::oneshot;
use tokio::time::timeout;

use crate::batch::ConfChange;
use crate::collector::Collector;
use crate::database::{Database, Place};
use crate::error::{HistoryError, Outcome};
use crate::reports::Reader;
use crate::schema;
use crate::writer::Writer;

const COLLECTING_PAUSE: Duration = Duration::from_secs(1);
/// The writer rests this many times as long as it worked, so a busy server writes fewer and larger batches.
const REST_FACTOR: u32 = 500;
const WRITING_PAUSES: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(5)];
const RECOVERY_TIME: Duration = Duration::from_secs(10);
const FLUSH_PATIENCE: Duration = Duration::from_secs(3);
const READERS: usize = 2;
const MAX_WAITING: usize = 64;
/// Of agents' reports, between two collections.
const MAX_UNREAD_USES: usize = 1_000_000;

/// The stored applications, each with the time up to which its meter counts.
pub type Recovered = Vec<(Arc<AppRecord>, Millis)>;
type Question = Box<dyn FnOnce(Outcome<Reader<'_>>) -> bool + Send>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Freshness {
    /// What has not been written yet is written first.
    Latest,
    /// For what is asked every few seconds.
    Written,
}

pub struct HistoryFigures {
    pub is_healthy: bool,
    pub lost_records: u64,
}

struct Flush {
    is_last: bool,
    done: oneshot::Sender<()>,
}

#[derive(Default)]
struct Shared {
    /// Since when nothing has been written, and why.
    fault: Mutex<Option<(Millis, String)>>,
    /// Heartbeats put them here, since the collector's own lock may be held for longer.
    uses: Mutex<Vec<(AppId, ContainerUse)>>,
}

pub struct History {
    cluster: Cluster,
    collector: Arc<Mutex<Collector>>,
    shared: Arc<Shared>,
    flushes: Sender<Flush>,
    questions: Sender<Question>,
}

fn processor_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    thread::Builder::new().name(name.into()).spawn(work).map(drop)
}

impl Shared {
    fn collect(&self, collector: &Mutex<Collector>) {
        let (uses, mut collector) = (std::mem::take(&mut *self.uses.lock()), collector.lock());
        collector.collect();
        uses.iter().for_each(|(app, used)| collector.take_use(*app, used));
    }

    fn keep_writing(
        &self,
        mut writer: Writer,
        collector: &Mutex<Collector>,
        cluster: &Cluster,
        flushes: &Receiver<Flush>,
    ) {
        let [shortest, longest] = WRITING_PAUSES;
        let (mut pause, mut written_at, started) = (Duration::ZERO, cluster.wall(), Instant::now());
        loop {
            let waiting: Vec<_> = match flushes.recv_timeout(pause) {
                Err(RecvTimeoutError::Disconnected) => return,
                first => first.into_iter().chain(flushes.try_iter()).collect(),
            };
            if !waiting.is_empty() {
                self.collect(collector);
            }
            let (is_last, began) = (waiting.iter().any(|flush| flush.is_last), processor_time());
            let outcome = writer.write(is_last);
            // What is rebuilt after a restart would not outlast another, so it is written soon.
            let is_recovering = started.elapsed() < RECOVERY_TIME;
            pause = if is_recovering {
                shortest
            } else {
                ((processor_time() - began) * REST_FACTOR).clamp(shortest, longest)
            };
            written_at = if outcome.is_ok() { cluster.wall() } else { written_at };
            self.note_fault(outcome.err().map(|why| (written_at, why.to_string())));
            waiting.into_iter().for_each(|flush| _ = flush.done.send(()));
            if is_last {
                return;
            }
            // A full disk is no reason not to make room.
            if let Err(why) = writer.trim() {
                tracing::debug!("the history cannot be trimmed: {why}");
            }
        }
    }

    fn note_fault(&self, fault: Option<(Millis, String)>) {
        let mut known = self.fault.lock();
        match (&*known, &fault) {
            (_, Some((_, why))) if *known != fault => tracing::error!("the history cannot be written: {why}"),
            (Some(_), None) => tracing::info!("the history is being written again"),
            _ => {}
        }
        *known = fault;
    }

    fn keep_answering(
        &self,
        place: &Place,
        settings: &HistorySettings,
        cluster: &Cluster,
        questions: &Receiver<Question>,
    ) {
        let mut kept: Option<Box<dyn Database>> = None;
        for question in questions {
            // The database may have closed a connection that lay idle.
            let alive =
                kept.take().and_then(|mut database| schema::version(&mut *database).ok().map(|_| database));
            let connect =
                || place.connect().and_then(|mut database| schema::version(&mut *database).map(|_| database));
            let mut database = match alive.map_or_else(connect, Ok) {
                Ok(database) => database,
                Err(why) => {
                    question(Err(why));
                    continue;
                }
            };
            let now = cluster.wall();
            let why = |why| format!("The history cannot be written: {why}.");
            let unwritten = self.fault.lock().clone().map(|(since, fault)| Gap {
                since,
                until: now,
                why: why(fault),
                lost_records: 0,
            });
            let reader =
                Reader { database: &mut *database, settings, config: cluster.config(), now, unwritten };
            kept = question(Ok(reader)).then_some(database);
        }
    }
}

impl History {
    /// Whether these settings and this folder of the server's give it a place.
    pub fn has_place(settings: &HistorySettings, folder: Option<&Path>) -> bool {
        settings.url.is_some() || folder.is_some()
    }

    /// It does not wait for the database. Its threads end when it is dropped.
    pub fn start(
        cluster: &Cluster,
        reports: Arc<ActivityQueue>,
        recovered: Recovered,
        settings: HistorySettings,
        folder: Option<&Path>,
    ) -> std::io::Result<Self> {
        let place = match settings.url.clone() {
            Some(url) => Place::Url(url, Box::new(settings.clone())),
            None => Place::Folder(folder.ok_or(std::io::ErrorKind::NotFound)?.join("history")),
        };
        let collector = Arc::new(Mutex::new(Collector::new(cluster.clone(), reports, recovered)));
        let (shared, (flushes, flush_reader), (questions, question_reader)) =
            (Arc::<Shared>::default(), bounded(MAX_WAITING), bounded(MAX_WAITING));

        let (own, weak) = (shared.clone(), Arc::downgrade(&collector));
        spawn("history-collect", move || {
            while let Some(collector) = weak.upgrade() {
                own.collect(&collector);
                drop(collector);
                thread::sleep(COLLECTING_PAUSE);
            }
        })?;
        let own = (shared.clone(), collector.clone(), cluster.clone(), place.clone(), settings.clone());
        spawn("history-write", move || {
            let (shared, collector, cluster, place, settings) = own;
            shared.keep_writing(
                Writer::new(cluster.clone(), collector.clone(), place, settings),
                &collector,
                &cluster,
                &flush_reader,
            );
        })?;
        for _ in 0..READERS {
            let own =
                (shared.clone(), place.clone(), settings.clone(), cluster.clone(), question_reader.clone());
            spawn("history-read", move || own.0.keep_answering(&own.1, &own.2, &own.3, &own.4))?;
        }
        Ok(Self { cluster: cluster.clone(), collector, shared, flushes, questions })
    }

    pub fn note_uses(&self, uses: impl Iterator<Item = (AppId, ContainerUse)>) {
        let mut unread = self.shared.uses.lock();
        let room = MAX_UNREAD_USES.saturating_sub(unread.len());
        unread.extend(uses.take(room));
    }

    /// The settings that are now in force. The text of a file goes under the empty key.
    pub fn note_conf(&self, user: Option<Name>, how: &'static str, settings: BTreeMap<String, String>) {
        const MAX_UNWRITTEN: usize = 1000;
        let mut collector = self.collector.lock();
        if collector.batch.conf_changes.len() == MAX_UNWRITTEN {
            collector.batch.conf_changes.remove(0);
            collector.lost_records += 1;
        }
        collector.batch.conf_changes.push(ConfChange { at: self.cluster.wall(), user, how, settings });
        // Unlike use, it could not be rebuilt after a crash.
        drop(self.flushes.try_send(Flush { is_last: false, done: oneshot::channel().0 }));
    }

    pub fn figures(&self) -> HistoryFigures {
        let is_healthy = self.shared.fault.lock().is_none();
        HistoryFigures { is_healthy, lost_records: self.collector.lock().lost_records }
    }

    /// Returns whether the writer has answered in time. With `is_last` nothing is written after it.
    pub async fn flush(&self, is_last: bool) -> bool {
        let (done, answer) = oneshot::channel();
        self.flushes.try_send(Flush { is_last, done }).is_ok()
            && timeout(FLUSH_PATIENCE, answer).await.is_ok()
    }

    pub async fn ask<T: Send + 'static>(
        &self,
        freshness: Freshness,
        patience: Duration,
        question: impl FnOnce(&mut Reader<'_>) -> Outcome<T> + Send + 'static,
    ) -> Outcome<T> {
        let is_behind = freshness == Freshness::Latest && !self.flush(false).await;
        let (reply, answer) = oneshot::channel();
        let question = move |reader: Outcome<Reader<'_>>| {
            if reply.is_closed() {
                return true;
            }
            let outcome = reader.and_then(|mut reader| {
                let why = "The latest records are still being written.".to_owned();
                reader.unwritten = reader.unwritten.or(is_behind.then_some(Gap {
                    since: reader.now,
                    until: reader.now,
                    why,
                    lost_records: 0,
                }));
                question(&mut reader)
            });
            let is_sound = outcome.is_ok();
            drop(reply.send(outcome));
            is_sound
        };
        self.questions.try_send(Box::new(question)).map_err(|_| HistoryError::Slow)?;
        timeout(patience, answer).await.ok().and_then(Result::ok).ok_or(HistoryError::Slow)?
    }

    /// An application that the server has forgotten.
    pub async fn app(&self, id: AppId, patience: Duration) -> Outcome<Option<Arc<AppRecord>>> {
        let (shared, collector) = (self.shared.clone(), self.collector.clone());
        let find = move |reader: &mut Reader<'_>| {
            shared.collect(&collector);
            let recent = collector.lock().recent_app(id);
            recent.map_or_else(|| reader.app(id), |app| Ok(Some(app)))
        };
        self.ask(Freshness::Written, patience, find).await
    }
}
