//! Writes each batch once, in one transaction, and tries again for as long as that fails.

use std::sync::Arc;

use heddle_actors::cluster::Cluster;
use heddle_conf::HistorySettings;
use heddle_policy::Millis;
use parking_lot::Mutex;

use crate::batch::Batch;
use crate::collector::{Checkpoint, Collector};
use crate::database::{Database, Place, values};
use crate::error::{HistoryError, Outcome};
use crate::{retention, schema};

/// An idle server still says this often that it is there, which keeps the gap after a crash short.
const IDLE_PAUSE: Millis = 10_000;
const TRIM_PAUSE: Millis = 30_000;

pub(crate) struct Writer {
    cluster: Cluster,
    collector: Arc<Mutex<Collector>>,
    place: Place,
    settings: HistorySettings,
    database: Option<Box<dyn Database>>,
    /// Whether the table `writer` names this server, which fences the one before.
    has_claimed: bool,
    /// The number of the last batch that is known to be written.
    written: i64,
    unwritten: Option<(Batch, Checkpoint)>,
    next_idle_write: Millis,
    next_trim: Millis,
}

impl Writer {
    pub(crate) fn new(
        cluster: Cluster,
        collector: Arc<Mutex<Collector>>,
        place: Place,
        settings: HistorySettings,
    ) -> Self {
        let (database, has_claimed, written, unwritten, next_idle_write, next_trim) = Default::default();
        Self {
            cluster,
            collector,
            place,
            settings,
            database,
            has_claimed,
            written,
            unwritten,
            next_idle_write,
            next_trim,
        }
    }

    fn connected(&mut self, work: impl FnOnce(&mut Self, &mut dyn Database) -> Outcome) -> Outcome {
        let mut database = match self.database.take() {
            Some(database) => database,
            None => self.place.connect()?,
        };
        work(self, &mut *database)?;
        self.database = Some(database);
        Ok(())
    }

    /// Writes everything that has happened so far.
    pub(crate) fn write(&mut self, is_last: bool) -> Outcome {
        self.connected(|writer, database| {
            if !writer.has_claimed {
                writer.claim(database)?;
            }
            writer.commit(database)?;
            let (batch, checkpoint) = writer.collector.lock().take(is_last);
            if is_last || !batch.is_empty() || writer.cluster.now() >= writer.next_idle_write {
                writer.unwritten = Some((batch, checkpoint));
            }
            writer.commit(database)
        })
    }

    fn claim(&mut self, database: &mut dyn Database) -> Outcome {
        schema::migrate(database)?;
        self.cluster.require_leading().map_err(|_| HistoryError::Fenced)?;
        let sql = "UPDATE writer SET leader = $1, batch = $2 RETURNING checkpoint";
        let earlier = database.first(sql, &values![self.cluster.timestamp(), self.written])?;
        self.collector.lock().resume(earlier.and_then(|mut row| serde_json::from_str(&row.text()).ok()));
        self.has_claimed = true;
        Ok(())
    }

    fn commit(&mut self, database: &mut dyn Database) -> Outcome {
        let Some((batch, checkpoint)) = &mut self.unwritten else { return Ok(()) };
        let (leader, number, config) = (self.cluster.timestamp(), self.written + 1, self.cluster.config());
        let outcome = database.transaction(|database| {
            let sql = "UPDATE writer SET batch = $2, checkpoint = $3 WHERE leader = $1 AND batch < $2";
            let text = serde_json::to_string(checkpoint).expect("its keys are text");
            if database.execute(sql, &values![leader, number, text])? > 0 {
                return batch.write(database, &config.types, checkpoint.at);
            }
            // Only the answer to the last commit was lost, unless another server has claimed the tables.
            database
                .first("SELECT batch FROM writer WHERE leader = $1", &values![leader])?
                .map(drop)
                .ok_or(HistoryError::Fenced)
        });
        match &outcome {
            Ok(()) => {
                (self.written, self.unwritten, self.next_idle_write) =
                    (number, None, self.cluster.now() + IDLE_PAUSE)
            }
            Err(HistoryError::Fenced) => self.has_claimed = false,
            Err(why) if why.is_about_the_data() => {
                self.collector.lock().lost_records += (batch.records() + batch.conf_changes.len()) as u64;
                batch.conf_changes.clear();
                batch.give_up(
                    checkpoint.at,
                    "The database refused the records. The server's log says why.".into(),
                );
            }
            Err(_) => {}
        }
        outcome
    }

    /// Deletes a little of what is too old, or takes too much room.
    pub(crate) fn trim(&mut self) -> Outcome {
        let now = self.cluster.now();
        if now < self.next_trim {
            return Ok(());
        }
        self.connected(|writer, database| {
            if !retention::trim(database, &writer.settings, writer.cluster.wall())? {
                writer.next_trim = now + TRIM_PAUSE;
            }
            Ok(())
        })
    }
}
