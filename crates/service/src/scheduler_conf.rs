//! `scheduler-conf`: reading, checking and changing Capacity's settings while it runs.

use std::collections::BTreeMap;
use std::sync::Arc;

use heddle_actors::cluster::{CallError, CallResult, ErrorKind};
use heddle_actors::journal::ConfEdits;
use heddle_conf::{ConfChange, Loaded, Source};

use crate::authorization::Admin;
use crate::error::Error;
use crate::refresh::Author;
use crate::service::Service;

const PREFIX: &str = "yarn.scheduler.capacity.";

/// Each rewrites its parent's list of children.
const MAX_QUEUE_CHANGES: usize = 2000;

type Settings = BTreeMap<String, String>;

/// Hadoop's `SchedConfUpdateInfo`. Queues go by their full paths, and an empty value removes its key.
pub struct ConfUpdate {
    pub remove: Vec<String>,
    pub add: Vec<QueueUpdate>,
    pub update: Vec<QueueUpdate>,
    pub global: Vec<(String, String)>,
}

pub struct QueueUpdate {
    pub path: String,
    pub params: Vec<(String, String)>,
}

impl Service {
    pub fn scheduler_conf(&self, _: &Admin) -> CallResult<Settings> {
        settings(&self.loaded())
    }

    /// The settings that would result. It runs the validator of a refresh against a snapshot, and the scheduler
    /// never hears of it.
    pub async fn validate_scheduler_conf(
        self: &Arc<Self>,
        _: &Admin,
        update: &ConfUpdate,
    ) -> Result<Settings, Error> {
        let source = Source { capacity_edits: self.edits_after(update)?, ..self.source() };
        self.render(move |service| {
            let loaded = heddle_conf::load(&source).map_err(Error::Configuration)?;
            let faults = service.cluster.view().check_refresh(&loaded.scheduler);
            if faults.is_empty() { Ok(settings(&loaded)?) } else { Err(Error::Configuration(faults.into())) }
        })
        .await?
    }

    pub async fn update_scheduler_conf(
        self: &Arc<Self>,
        admin: &Admin,
        update: &ConfUpdate,
    ) -> Result<(), Error> {
        let lock = self.lock_for_refresh().await;
        lock.refresh(self.edits_after(update)?, Author::admin(admin, "scheduler-conf")).await
    }

    /// The changed settings that differ from the files as last read.
    pub fn scheduler_conf_changes(&self, _: &Admin) -> Vec<ConfChange> {
        self.loaded().conf_changes.clone()
    }

    /// Drops every change, and reads the files again.
    pub async fn drop_scheduler_conf_changes(self: &Arc<Self>, admin: &Admin) -> Result<(), Error> {
        self.lock_for_refresh().await.refresh(Vec::new(), Author::admin(admin, "refresh")).await
    }

    /// The update's changes, on top of those that were made before.
    pub(crate) fn edits_after(&self, update: &ConfUpdate) -> CallResult<ConfEdits> {
        let (source, mut draft) =
            (self.source(), Draft { settings: settings(&self.loaded())?, edits: BTreeMap::new() });
        draft.apply(update)?;
        if let Some((key, _)) = source.overrides.iter().find(|(key, _)| draft.edits.contains_key(key)) {
            return Err(invalid(format!("{key} is set with -D, which no change can override.")));
        }
        let merged: BTreeMap<_, _> = source.capacity_edits.into_iter().chain(draft.edits).collect();
        Ok(merged.into_iter().collect())
    }
}

fn invalid(why: String) -> CallError {
    ErrorKind::Invalid.because(why)
}

fn settings(loaded: &Loaded) -> CallResult<Settings> {
    if loaded.scheduler.as_capacity().is_none() {
        return Err(invalid("scheduler-conf is served only under the Capacity scheduler.".into()));
    }
    Ok(loaded
        .properties
        .starting_with(PREFIX)
        .map(|(key, value)| (key.to_owned(), value.to_owned()))
        .collect())
}

/// Capacity's keys, and the changes made to them so far. `None` removes a key.
struct Draft {
    settings: Settings,
    edits: BTreeMap<String, Option<String>>,
}

impl Draft {
    /// Removals, then additions, then updates, then the global keys, as in Hadoop.
    fn apply(&mut self, update: &ConfUpdate) -> CallResult<()> {
        if update.add.len() + update.remove.len() > MAX_QUEUE_CHANGES {
            return Err(invalid(format!("One request adds and removes at most {MAX_QUEUE_CHANGES} queues")));
        }
        for path in &update.remove {
            self.remove_queue(path)?;
        }
        for queue in &update.add {
            self.add_queue(&queue.path)?;
            self.update_queue(queue);
        }
        update.update.iter().for_each(|queue| self.update_queue(queue));
        for (key, value) in &update.global {
            // Any other key would let a request change where the server listens or what it runs.
            if !key.starts_with(PREFIX) {
                return Err(invalid(format!("Only keys under {PREFIX} can be changed here, not {key}")));
            }
            self.set(key.clone(), value);
        }
        Ok(())
    }

    /// An empty value removes the key.
    fn set(&mut self, key: String, value: &str) {
        let value = (!value.is_empty()).then(|| value.to_owned());
        match &value {
            Some(value) => self.settings.insert(key.clone(), value.clone()),
            None => self.settings.remove(&key),
        };
        self.edits.insert(key, value);
    }

    fn children(&self, parent: &str) -> Vec<String> {
        let list = self.settings.get(&format!("{PREFIX}{parent}.queues")).map_or("", String::as_str);
        list.split(',').map(str::trim).filter(|name| !name.is_empty()).map(str::to_owned).collect()
    }

    fn set_children(&mut self, parent: &str, children: &[String], changes_kind: bool) {
        self.set(format!("{PREFIX}{parent}.queues"), &children.join(","));
        // A leaf's ordering policies mean nothing to a parent, and the other way round.
        if changes_kind {
            self.set(format!("{PREFIX}{parent}.ordering-policy"), "");
        }
    }

    fn remove_queue(&mut self, path: &str) -> CallResult<()> {
        let (parent, name) =
            path.rsplit_once('.').ok_or_else(|| invalid(format!("Can't remove queue {path}")))?;
        let mut siblings = self.children(parent);
        let position = siblings.iter().position(|sibling| sibling == name);
        siblings.remove(position.ok_or_else(|| invalid(format!("Queue {path} not found")))?);
        self.set_children(parent, &siblings, siblings.is_empty());
        let own = format!("{PREFIX}{path}.");
        let keys =
            self.settings.range(own.clone()..).map(|(key, _)| key).take_while(|key| key.starts_with(&own));
        for key in keys.cloned().collect::<Vec<_>>() {
            self.set(key, "");
        }
        Ok(())
    }

    fn add_queue(&mut self, path: &str) -> CallResult<()> {
        let parts = path.rsplit_once('.').filter(|(parent, name)| {
            let is_declared = match parent.rsplit_once('.') {
                Some((above, parent)) => self.children(above).iter().any(|child| child == parent),
                None => *parent == "root",
            };
            is_declared && !name.is_empty() && !name.contains(',')
        });
        let (parent, name) = parts.ok_or_else(|| {
            invalid(format!("Can't add invalid queue {path}: give a full path under a declared queue"))
        })?;
        let mut siblings = self.children(parent);
        if siblings.iter().any(|sibling| sibling == name) {
            return Err(invalid(format!("Can't add existing queue {path}")));
        }
        siblings.push(name.to_owned());
        self.set_children(parent, &siblings, siblings.len() == 1);
        Ok(())
    }

    fn update_queue(&mut self, QueueUpdate { path, params }: &QueueUpdate) {
        for (key, value) in params {
            self.set(format!("{PREFIX}{path}.{key}"), value);
        }
    }
}
