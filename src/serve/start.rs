//! From settings and a store to running actors.

use std::sync::Arc;

use heddle_actors::clock::Clock;
use heddle_actors::cluster::{Cluster, ClusterSetup, Threads};
use heddle_actors::journal::{Change, ConfEdits, Recovery};
use heddle_conf::{FORGET_SCHEDULER_CONF, Loaded, Source};
use heddle_service::{Addresses, Issuer, Parts, Security, Service};
use heddle_store::zookeeper::Elector;
use heddle_store::{Backend, Contents, Entry, Lease, RmEpoch, Store};

use super::Outcome;

/// What a standby has too.
pub struct Startup {
    pub source: Source,
    pub loaded: Loaded,
    pub addresses: Addresses,
    pub security: Arc<Security>,
    pub elector: Option<Arc<Elector>>,
    pub shards: usize,
}

impl Startup {
    /// The leader before this one may have been refreshed. A cluster with old queues beats one with no leader.
    pub fn read_files_again(&mut self) {
        match heddle_conf::last_valid::load_or_last_valid(&self.source) {
            Ok(loaded) => self.loaded = loaded,
            Err(report) => tracing::error!("the settings read at start-up stay in force: {report}"),
        }
    }

    /// Nothing is served before the new epoch and the keys are on disk.
    pub async fn start(
        mut self,
        backend: Option<Box<dyn Backend>>,
        lease: Option<Lease>,
    ) -> Outcome<(Cluster, Arc<Service>)> {
        let types = self.loaded.scheduler.types.clone();
        let opened =
            tokio::task::spawn_blocking(move || backend.map(|it| Store::open(it, &types, lease)).transpose());
        let (store, contents) = opened.await??.unzip();
        let Contents { run, keys, delegation, labels, scheduler_conf, apps, nodes, .. } =
            contents.unwrap_or_default();
        let live = apps.iter().filter(|app| !app.record.state.is_final());
        let launches =
            live.map(|app| (app.record.id, app.record.user().clone(), app.launch.clone())).collect();
        let clock = Clock::running();
        let issuer = Issuer::new(&self.loaded.server, &keys, clock.now());

        let mut recovery = None;
        if let Some(store) = &store {
            self.take_scheduler_conf(scheduler_conf, store)?;
            let RmEpoch { epoch, timestamp } = RmEpoch::after(run, clock.now());
            store.put(Entry::Run(RmEpoch { epoch, timestamp }));
            store.put(Entry::Keys(issuer.saved()));
            store.flush().await?;
            tracing::info!(epoch, apps = apps.len(), nodes = nodes.len(), "the store is open");
            recovery = Some(Recovery { journal: store.clone(), epoch, timestamp, apps, nodes, labels });
        }
        let Self { source, loaded, addresses, security, elector, shards } = self;
        let cluster = Cluster::start(ClusterSetup {
            config: loaded.scheduler.clone(),
            settings: loaded.server.lifecycle.clone(),
            hosts: loaded.server.nodes.hosts.clone(),
            clock,
            threads: Threads::Own { shards },
            shortcuts: true,
            recovery,
        })
        .await?;
        // Readers and ACLs need a snapshot with the queues that were made again on demand.
        cluster.fresh_view().await?;
        let parts = Parts {
            cluster: cluster.clone(),
            addresses,
            security,
            issuer,
            store,
            elector,
            issued_tokens: delegation,
            launches,
        };
        Ok((cluster, Arc::new(Service::new(parts, source, loaded))))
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
