//! Hadoop's configuration store in ZooKeeper. It holds all of Capacity's settings, where Heddle keeps only changes.

use std::io;

use heddle_actors::journal::ConfEdits;
use heddle_conf::Loaded;
use heddle_files::java::{read_map, write_map};
use heddle_policy::config::keys::CAPACITY;
use heddle_store::Entry;

use crate::service::Service;

/// The changes that turn the settings `of_files` into those that are `stored`.
pub(super) fn edits(stored: &[u8], of_files: &Loaded) -> io::Result<ConfEdits> {
    let mut stored = read_map(stored)?;
    // The store takes the place of capacity-scheduler.xml only.
    let of_site = of_files.server.hadoop_stores.file_systems.load().map_err(io::Error::other)?;
    let mut edits = ConfEdits::new();
    for (key, in_files) in of_files.properties.starting_with(CAPACITY) {
        match stored.remove(key) {
            Some(value) if value.trim() == in_files.trim() => {}
            None if of_site.contains_key(key) => {}
            value => edits.push((key.to_owned(), value)),
        }
    }
    edits.extend(
        stored
            .into_iter()
            .filter(|(key, _)| key.starts_with(CAPACITY))
            .map(|(key, value)| (key, Some(value))),
    );
    edits.sort();
    Ok(edits)
}

impl Service {
    /// Writes the settings in force there. A write that fails is tried again, as any other is.
    pub async fn share_queue_settings(&self) {
        let loaded = self.loaded();
        let is_shared = loaded.server.ha.as_ref().is_some_and(|ha| ha.zookeeper.queue_store_path.is_some());
        let Some(store) =
            self.store.as_ref().filter(|_| is_shared && loaded.scheduler.as_capacity().is_some())
        else {
            return;
        };
        match write_map(loaded.properties.starting_with(CAPACITY)) {
            Ok(settings) => store.put(Entry::HadoopQueues(settings)),
            Err(why) => tracing::error!("Hadoop would take over with older queue settings: {why}"),
        }
        let _ = store.flush().await;
    }
}
