//! Why the history cannot be read or written.

use std::error::Error;
use std::io;

#[derive(Debug, thiserror::Error)]
pub enum HistoryError {
    #[error("SQLite: {0}")]
    Sqlite(#[from] rusqlite::Error),
    #[error("PostgreSQL: {0}{cause}", cause = .0.source().map(|it| format!(": {it}")).unwrap_or_default())]
    Postgres(#[from] postgres::Error),
    /// The parser's own message may quote the password.
    #[error("heddle.history.url cannot be read as postgresql://USER@HOST/DATABASE")]
    Url,
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("its tables have version {found}, and this release knows only up to {known}")]
    Newer { found: i64, known: i64 },
    #[error("another server has begun to write it")]
    Fenced,
    #[error("its database has not answered in time")]
    Slow,
    #[error("The answer has over {0} rows. Ask for a shorter period, or fewer groupings.")]
    TooManyRows(usize),
}

impl HistoryError {
    /// Whether the database objects to the values, so that trying again would not help.
    pub(crate) fn is_about_the_data(&self) -> bool {
        match self {
            Self::Sqlite(error) => error.sqlite_error_code() == Some(rusqlite::ErrorCode::TooBig),
            Self::Postgres(error) => error.code().is_some_and(|it| matches!(&it.code()[..2], "22" | "54")),
            _ => false,
        }
    }
}

pub(crate) type Outcome<T = ()> = Result<T, HistoryError>;
