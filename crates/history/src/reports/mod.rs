//! The questions that the history answers.

mod apps;
mod conf;
mod replay;
mod series;
mod usage;
mod waste;

use std::ops::Range;
use std::sync::Arc;

use heddle_api::model::{Coverage, Gap};
use heddle_conf::HistorySettings;
use heddle_policy::Millis;
use heddle_policy::config::SchedulerConfig;
pub use replay::ReplayCursor;
pub use usage::Grouping;

use crate::database::{Database, Row, Value, values};
use crate::error::{HistoryError, Outcome};

/// Of one query. An answer has at most a tenth as many.
const MAX_ROWS: usize = 1_000_000;

/// Whether the figures of this user in this queue are wanted.
pub type Scope = Box<dyn Fn(&str, &str) -> bool + Send>;

pub struct Reader<'a> {
    pub(crate) database: &'a mut dyn Database,
    pub(crate) settings: &'a HistorySettings,
    pub(crate) config: Arc<SchedulerConfig>,
    pub(crate) now: Millis,
    pub(crate) unwritten: Option<Gap>,
}

impl Reader<'_> {
    fn rows(&mut self, sql: &str, parameters: &[Value]) -> Outcome<Vec<Row>> {
        let rows = self.database.query(&format!("{sql} LIMIT {}", MAX_ROWS + 1), parameters)?;
        if rows.len() > MAX_ROWS { Err(HistoryError::TooManyRows(MAX_ROWS)) } else { Ok(rows) }
    }

    fn coverage(&mut self, period: &Range<Millis>) -> Outcome<Coverage> {
        let sql = "SELECT since, until, why, lost_records FROM gaps WHERE until >= $1 AND since < $2 ORDER BY since DESC LIMIT 100";
        let gap = |mut row: Row| Gap {
            since: row.millis(),
            until: row.millis(),
            why: row.text(),
            lost_records: row.millis(),
        };
        let stored = self.database.query(sql, &values![period.start, period.end])?.into_iter().map(gap);
        let unwritten = self.unwritten.clone().filter(|gap| gap.since <= period.end);
        Ok(Coverage {
            since: period.start,
            until: period.end.min(self.now).max(period.start),
            gaps: unwritten.into_iter().chain(stored).collect(),
        })
    }
}
