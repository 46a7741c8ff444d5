//! The versions of the queues' settings.

use std::collections::BTreeMap;

use heddle_api::model::ConfVersion;

use super::Reader;
use crate::batch::difference;
use crate::database::{Row, values};
use crate::error::Outcome;

impl Reader<'_> {
    /// Newest first.
    pub fn conf_versions(&mut self, limit: usize) -> Outcome<Vec<ConfVersion>> {
        let sql = "SELECT version, changed_at, user_name, how, diff FROM conf_versions ORDER BY version DESC LIMIT $1";
        let version = |mut row: Row| ConfVersion {
            version: row.integer(),
            at: row.millis(),
            user: row.optional_text(),
            how: row.text(),
            diff: row.text(),
        };
        Ok(self.database.query(sql, &values![limit as u64])?.into_iter().map(version).collect())
    }

    /// `None` is the latest. The text of a file is under the empty key.
    pub fn conf_settings(&mut self, version: Option<i64>) -> Outcome<Option<BTreeMap<String, String>>> {
        let sql = "SELECT settings FROM conf_versions WHERE version = COALESCE($1, (SELECT MAX(version) FROM conf_versions))";
        Ok(self
            .database
            .first(sql, &values![version])?
            .and_then(|mut row| serde_json::from_str(&row.text()).ok()))
    }

    /// `None` if either version is unknown.
    pub fn conf_difference(&mut self, from: i64, to: Option<i64>) -> Outcome<Option<String>> {
        Ok(self
            .conf_settings(Some(from))?
            .zip(self.conf_settings(to)?)
            .map(|(old, new)| difference(&old, &new)))
    }
}
