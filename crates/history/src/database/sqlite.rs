//! SQLite, in a folder that only the server's account can enter.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use rusqlite::{Connection, params_from_iter};

use super::{Database, Row, Value};
use crate::error::Outcome;

pub(super) fn open(folder: &Path) -> Outcome<Connection> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let connection = Connection::open(folder.join("history.db"))?;
    connection.set_prepared_statement_cache_capacity(64);
    // A power cut may lose the last batches, but leaves the rest consistent.
    connection.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 8388608",
    )?;
    Ok(connection)
}

impl Database for Connection {
    fn script(&mut self, sql: &str) -> Outcome {
        Ok(self.execute_batch(sql)?)
    }

    fn execute(&mut self, sql: &str, parameters: &[Value]) -> Outcome<u64> {
        Ok(self.prepare_cached(&sql.replace('$', "?"))?.execute(params_from_iter(parameters))? as u64)
    }

    fn query(&mut self, sql: &str, parameters: &[Value]) -> Outcome<Vec<Row>> {
        let mut statement = self.prepare_cached(&sql.replace('$', "?"))?;
        let columns = statement.column_count();
        let rows = statement.query_map(params_from_iter(parameters), |row| {
            Ok(Row((0..columns).map(|column| row.get(column)).collect::<Result<Vec<_>, _>>()?.into_iter()))
        })?;
        Ok(rows.collect::<Result<_, _>>()?)
    }

    fn rows_at_once(&self) -> usize {
        16
    }

    fn translate(&self, script: &str) -> String {
        script.to_owned()
    }

    fn bytes(&mut self, _: &[&str]) -> Outcome<u64> {
        let sql = "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
        Ok(self.query_row(sql, [], |row| row.get::<_, i64>(0))? as u64)
    }
}
