//! The versions of the queues' settings: listing them, comparing them, and going back to one.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use heddle_actors::cluster::{CallResult, ErrorKind};
use heddle_api::model::ConfVersion;
use heddle_history::Freshness;

use crate::authorization::Admin;
use crate::error::Error;
use crate::refresh::Author;
use crate::scheduler_conf::ConfUpdate;
use crate::service::Service;

const PATIENCE: Duration = Duration::from_secs(30);

fn unknown(versions: impl std::fmt::Display) -> Error {
    Error::NotFound(format!("The history has no version {versions} of the settings."))
}

impl Service {
    /// Newest first.
    pub async fn conf_versions(&self, _: &Admin, limit: usize) -> CallResult<Vec<ConfVersion>> {
        self.ask_history(Freshness::Latest, PATIENCE, move |reader| reader.conf_versions(limit)).await
    }

    /// Without `to`, against the latest.
    pub async fn conf_difference(&self, _: &Admin, from: i64, to: Option<i64>) -> Result<String, Error> {
        let diff = self
            .ask_history(Freshness::Latest, PATIENCE, move |reader| reader.conf_difference(from, to))
            .await?;
        diff.ok_or_else(|| unknown(to.map_or(from.to_string(), |to| format!("{from}, or none {to},"))))
    }

    /// It is a change through `scheduler-conf` like any other, and so is checked, stored and listed.
    pub async fn roll_back_conf(self: &Arc<Self>, admin: &Admin, version: i64) -> Result<(), Error> {
        let wanted = self
            .ask_history(Freshness::Latest, PATIENCE, move |reader| reader.conf_settings(Some(version)))
            .await?;
        let (wanted, lock) = (wanted.ok_or_else(|| unknown(version))?, self.lock_for_refresh().await);
        let now = self.scheduler_conf(admin)?;
        if wanted.is_empty() || wanted.contains_key("") {
            return Err(ErrorKind::Invalid
                .because(format!("Version {version} is not of the Capacity scheduler."))
                .into());
        }
        let mut changes: BTreeMap<_, _> =
            now.keys().map(|key| (key.clone(), String::new())).chain(wanted).collect();
        changes.retain(|key, value| now.get(key) != Some(value));
        let update = ConfUpdate {
            remove: Vec::new(),
            add: Vec::new(),
            update: Vec::new(),
            global: changes.into_iter().collect(),
        };
        lock.refresh(self.edits_after(&update)?, Author::admin(admin, "rollback")).await
    }
}
