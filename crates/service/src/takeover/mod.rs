//! Taking over from a Java ResourceManager, and leaving it what it needs to take over again.

mod file_store;
mod label_store;
mod queue_store;

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use heddle_actors::cluster::{AppRecord, Labels};
use heddle_conf::{Loaded, Source, last_valid};
use heddle_files::{Cancel, FileSystem, Location, Site, User};
use heddle_policy::config::SchedulerConfig;
use heddle_policy::placement::{DeclaredQueues, PlacementRequest, stored_queue_path};
use heddle_security::groups::Groups;
use heddle_store::Contents;
use heddle_store::hadoop::ReadSettings;
pub use label_store::label_folder;

use crate::security::identify;

const PATIENCE: Duration = Duration::from_secs(10);

/// Reads what Hadoop has left outside its state store. It writes nothing.
pub struct Takeover<'a> {
    pub source: &'a Source,
    pub loaded: &'a Loaded,
    pub groups: &'a Groups,
    /// Who reads Hadoop's files.
    pub user: User,
}

pub fn read_settings(loaded: &Loaded) -> ReadSettings {
    ReadSettings {
        types: loaded.scheduler.types.clone(),
        lifecycle: loaded.server.lifecycle.clone(),
        uses_kerberos: loaded.server.security.kerberos.is_some(),
        now: heddle_actors::clock::Clock::running().wall(),
    }
}

fn open(loaded: &Loaded, address: &str, user: &User) -> io::Result<(Arc<dyn FileSystem>, Location)> {
    let site = Site::load(&loaded.server.hadoop_stores.file_systems)?.waiting_at_most(PATIENCE);
    let location = site.resolve(Location::parse(address))?;
    Ok((site.open(&location, user, &Cancel::default())?, location))
}

impl Takeover<'_> {
    /// Puts Hadoop's labels and queue changes in the place of Heddle's own.
    pub async fn take_settings(&self, contents: &mut Contents) -> io::Result<()> {
        if let Some(labels) = self.labels().await? {
            contents.labels = labels;
        }
        if let Some(stored) =
            contents.hadoop_queues.as_ref().filter(|_| self.loaded.scheduler.as_capacity().is_some())
        {
            let of_files =
                last_valid::load_or_last_valid(&Source { capacity_edits: Vec::new(), ..self.source.clone() });
            let edits =
                of_files.map_err(io::Error::other).and_then(|of_files| queue_store::edits(stored, &of_files));
            contents.scheduler_conf = edits.map_err(|why| {
                io::Error::other(format!("Hadoop's store of queue changes cannot be read: {why}"))
            })?;
        }
        Ok(())
    }

    async fn labels(&self) -> io::Result<Option<Labels>> {
        let (loaded, user) = (self.loaded.clone(), self.user.clone());
        let labels = tokio::task::spawn_blocking(move || label_store::read(&loaded, &user)).await?;
        labels.map_err(|why| io::Error::other(format!("Hadoop's label store cannot be read: {why}")))
    }

    /// Gives the applications that Hadoop stored their owners' groups, and their queues' full paths.
    pub async fn complete_apps(&self, contents: &mut Contents) {
        let Contents { apps, apps_of_hadoop, .. } = contents;
        let live = apps.iter().filter(|app| app.is_live() && apps_of_hadoop.contains(&app.record.id));
        let users: BTreeSet<_> = live.map(|app| app.record.user().clone()).collect();
        let owners = join_all(users.iter().map(|user| identify(self.groups, user, self.loaded))).await;
        let owners: HashMap<_, _> = users.into_iter().zip(owners).collect();
        let (config, queues) = (&*self.loaded.scheduler, declared(&self.loaded.scheduler));
        for AppRecord { details, queue, .. } in
            apps.iter_mut().map(|app| &mut app.record).filter(|it| apps_of_hadoop.contains(&it.id))
        {
            if let Some(owner) = owners.get(&details.owner.user) {
                Arc::make_mut(details).owner = owner.clone();
            }
            let request = PlacementRequest { identity: &details.owner, queue, app_name: &details.name };
            *queue = stored_queue_path(config, &request, &queues);
        }
    }

    /// What a stopped ResourceManager has left in the `FileSystemRMStateStore` at `address`. It blocks.
    pub fn read_file_store(&self, address: &str) -> io::Result<Contents> {
        let read = || {
            let (files, location) = open(self.loaded, address, &self.user)?;
            file_store::read(&*files, &location.path)?
                .read(Vec::new(), &read_settings(self.loaded))
                .map_err(io::Error::other)
        };
        read().map_err(|why: io::Error| {
            io::Error::other(format!("Hadoop's store in {address} cannot be read: {why}"))
        })
    }
}

fn declared(config: &SchedulerConfig) -> DeclaredQueues<'_> {
    let of_capacity = config.as_capacity().map(|it| DeclaredQueues::capacity(&it.root));
    of_capacity.or_else(|| config.as_fair().map(|it| DeclaredQueues::fair(&it.root))).unwrap_or_default()
}
