//! From settings and a store to running actors.

use std::path::PathBuf;
use std::sync::Arc;

use futures_util::future::OptionFuture;
use heddle_actors::clock::Clock;
use heddle_actors::cluster::{Cluster, ClusterSetup, Threads};
use heddle_actors::journal::{Change, ConfEdits, Journal, Recovery};
use heddle_conf::{FORGET_SCHEDULER_CONF, Loaded, Source};
use heddle_history::History;
use heddle_service::takeover::{Takeover, read_settings};
use heddle_service::{Addresses, Issuer, Parts, Security, Service};
use heddle_store::disk::DiskStore;
use heddle_store::zookeeper::{Elector, ZooKeeperStore};
use heddle_store::{Contents, Entry, Lease, RmEpoch, Store};

use super::Outcome;

pub enum StorePlace {
    Disk(Box<DiskStore>),
    ZooKeeper(Box<ZooKeeperStore>, Lease),
}

/// What a standby has too.
pub struct Startup {
    pub source: Source,
    pub loaded: Loaded,
    pub addresses: Addresses,
    pub security: Arc<Security>,
    pub elector: Option<Arc<Elector>>,
    pub shards: usize,
    pub state_dir: Option<PathBuf>,
}

impl Startup {
    /// The leader before this one may have been refreshed. A cluster with old queues beats one with no leader.
    pub fn read_files_again(&mut self) {
        match heddle_conf::last_valid::load_or_last_valid(&self.source) {
            Ok(loaded) => self.loaded = loaded,
            Err(report) => tracing::error!("the settings read at start-up stay in force: {report}"),
        }
    }

    fn takeover(&self) -> Takeover<'_> {
        let user = heddle_files::User::daemon(self.security.initiator());
        Takeover { source: &self.source, loaded: &self.loaded, groups: &self.security.groups, user }
    }

    /// Opens the store, and takes up the settings in it, or in Hadoop's stores if Hadoop has led since.
    async fn open(&mut self, place: StorePlace) -> Outcome<(Arc<Store>, Contents)> {
        let (settings, is_shared) = (read_settings(&self.loaded), matches!(place, StorePlace::ZooKeeper(..)));
        let opened = tokio::task::spawn_blocking(move || match place {
            StorePlace::Disk(disk) => Store::open(disk, &settings.types),
            StorePlace::ZooKeeper(shared, lease) => Store::open_shared(*shared, &settings, lease),
        });
        let (store, mut contents) = opened.await??;
        if is_shared && (contents.follows_hadoop || contents.run.is_none()) {
            self.takeover().take_settings(&mut contents).await?;
            for change in [
                Change::Labels(contents.labels.clone().into()),
                Change::SchedulerConf(contents.scheduler_conf.clone()),
            ] {
                store.check(&change)?;
                store.write(change);
            }
        }
        self.take_scheduler_conf(std::mem::take(&mut contents.scheduler_conf), &store)?;
        self.takeover().complete_apps(&mut contents).await;
        Ok((store, contents))
    }

    /// Nothing is served before the new epoch and the keys are on disk.
    pub async fn start(mut self, place: Option<StorePlace>) -> Outcome<(Cluster, Arc<Service>)> {
        let (store, contents) =
            OptionFuture::from(place.map(|place| self.open(place))).await.transpose()?.unzip();
        let Contents { run, keys, delegation, labels, apps, nodes, follows_hadoop, .. } =
            contents.unwrap_or_default();
        let live = apps.iter().filter(|app| !app.record.state.is_final());
        let launches =
            live.map(|app| (app.record.id, app.record.user().clone(), app.launch.clone())).collect();
        let history_settings =
            self.loaded.server.history.clone().filter(|it| History::has_place(it, self.state_dir.as_deref()));
        let activity = history_settings.as_ref().map(|_| Arc::default());
        let recovered = apps
            .iter()
            .filter(|_| activity.is_some())
            .map(|app| (Arc::new(app.record.clone()), app.saved_at))
            .collect();
        let clock = Clock::running();
        let issuer = Issuer::new(&self.loaded.server, &keys, clock.now());

        let mut recovery = None;
        if let Some(store) = &store {
            let RmEpoch { epoch, timestamp } = RmEpoch::after(run, clock.now());
            // The epoch comes last, since it says that all that was taken over is stored.
            for entry in [Entry::Keys(issuer.saved()), Entry::Run(RmEpoch { epoch, timestamp })] {
                store.put(entry);
                store.flush().await?;
            }
            tracing::info!(
                epoch,
                apps = apps.len(),
                nodes = nodes.len(),
                follows_hadoop,
                "the store is open"
            );
            let (journal, knows_every_node) = (store.clone(), !follows_hadoop);
            recovery = Some(Recovery { journal, epoch, timestamp, apps, nodes, knows_every_node, labels });
        }
        let Self { source, loaded, addresses, security, elector, shards, state_dir } = self;
        let cluster = Cluster::start(ClusterSetup {
            config: loaded.scheduler.clone(),
            settings: loaded.server.lifecycle.clone(),
            hosts: loaded.server.nodes.hosts.clone(),
            clock,
            threads: Threads::Own { shards },
            shortcuts: true,
            activity: activity.clone(),
            recovery,
        })
        .await?;
        let history = history_settings.zip(activity).map(|(settings, reports)| {
            History::start(&cluster, reports, recovered, settings, state_dir.as_deref())
        });
        // Readers and ACLs need a snapshot with the queues that were made again on demand.
        cluster.fresh_view().await?;
        let parts = Parts {
            cluster: cluster.clone(),
            addresses,
            security,
            issuer,
            store,
            elector,
            history: history.transpose()?,
            issued_tokens: delegation,
            launches,
        };
        let service = Arc::new(Service::new(parts, source, loaded));
        service.share_queue_settings().await;
        Ok((cluster, service))
    }

    fn take_scheduler_conf(&mut self, edits: ConfEdits, store: &Store) -> Outcome {
        if edits.is_empty() {
            return Ok(());
        }
        if self.loaded.server.forgets_scheduler_conf {
            tracing::warn!("the changes made through scheduler-conf are dropped ({FORGET_SCHEDULER_CONF})");
            store.put(Entry::Cluster(Change::SchedulerConf(Vec::new())));
            return Ok(());
        }
        self.source.capacity_edits = edits;
        self.loaded = heddle_conf::last_valid::load_or_last_valid(&self.source).map_err(|report| {
            format!(
                "the stored changes made through scheduler-conf no longer suit the files. \
                 To drop them, start once with -D {FORGET_SCHEDULER_CONF}=true.\n{report}"
            )
        })?;
        Ok(())
    }
}
