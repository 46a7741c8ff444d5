//! A connection to SQLite or PostgreSQL. Both take the same SQL, with `$1` for a parameter. Every call blocks.

mod postgresql;
mod sqlite;
mod values;

use std::path::PathBuf;

use heddle_conf::HistorySettings;
pub(crate) use values::{IntoValue, Row, Value, values};

use crate::error::Outcome;

#[derive(Clone)]
pub(crate) enum Place {
    Folder(PathBuf),
    Url(String, Box<HistorySettings>),
}

pub(crate) trait Database {
    fn script(&mut self, sql: &str) -> Outcome;
    /// Returns how many rows it changed.
    fn execute(&mut self, sql: &str, parameters: &[Value]) -> Outcome<u64>;
    fn query(&mut self, sql: &str, parameters: &[Value]) -> Outcome<Vec<Row>>;
    /// How many rows one `INSERT` should carry.
    fn rows_at_once(&self) -> usize;
    /// A script that makes tables, in this database's own words.
    fn translate(&self, script: &str) -> String;
    /// The size of the rows and indexes, without space that deleting has freed. `tables` are those that grow.
    fn bytes(&mut self, tables: &[&str]) -> Outcome<u64>;
}

impl Place {
    pub(crate) fn connect(&self) -> Outcome<Box<dyn Database>> {
        Ok(match self {
            Self::Folder(folder) => Box::new(sqlite::open(folder)?),
            Self::Url(url, settings) => Box::new(postgresql::connect(url, settings)?),
        })
    }
}

impl dyn Database + '_ {
    /// After an error the connection must be dropped, which rolls back.
    pub(crate) fn transaction<T>(&mut self, work: impl FnOnce(&mut Self) -> Outcome<T>) -> Outcome<T> {
        self.script("BEGIN")?;
        let done = work(self)?;
        self.script("COMMIT").map(|()| done)
    }

    pub(crate) fn first(&mut self, sql: &str, parameters: &[Value]) -> Outcome<Option<Row>> {
        Ok(self.query(sql, parameters)?.into_iter().next())
    }
}
