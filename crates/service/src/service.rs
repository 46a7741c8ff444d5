//! The state that every operation shares: the cluster, the settings in force and the keys.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::{ArcSwap, Guard};
use heddle_actors::cluster::{CallResult, Cluster, ErrorKind, Labels};
use heddle_conf::{Loaded, Source};
use heddle_history::History;
use heddle_policy::config::ResourceTypes;
use heddle_security::master_keys::MasterKeys;
use heddle_store::Store;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::addresses::Addresses;
use crate::app_tokens::Renewals;
use crate::election::ElectionReader;
use crate::issued_tokens::IssuedTokens;
use crate::issuer::Issuer;
use crate::log_statuses::LogStatuses;
use crate::meters::{Meters, StoreFigures};
use crate::racks::Racks;
use crate::reader::ClusterReader;
use crate::security::Security;
use crate::timeline_backlog::TimelineBacklog;

pub struct Service {
    pub cluster: ClusterReader,
    /// They cannot change without a restart.
    pub types: ResourceTypes,
    pub addresses: Addresses,
    pub hostname: String,
    pub security: Arc<Security>,
    /// `None` unless failover is on.
    pub election: Option<ElectionReader>,
    pub meters: Meters,
    pub timeline: TimelineBacklog,
    pub(crate) log_statuses: LogStatuses,
    pub(crate) store: Option<Arc<Store>>,
    pub(crate) history: Option<History>,
    pub(crate) issuer: Issuer,
    pub(crate) issued_tokens: Mutex<IssuedTokens>,
    pub(crate) renewals: Renewals,
    pub(crate) source: ArcSwap<Source>,
    pub(crate) loaded: ArcSwap<Loaded>,
    /// Refreshes take turns, so that the last one read is the one in force.
    pub(crate) refreshing: Arc<tokio::sync::Mutex<()>>,
    pub(crate) racks: ArcSwap<Racks>,
    /// Those that were last written to Hadoop's label store.
    pub(crate) shared_labels: tokio::sync::Mutex<Option<Arc<Labels>>>,
}

impl Service {
    /// The handle that can change things. It never leaves this crate.
    pub(crate) fn actors(&self) -> &Cluster {
        &self.cluster.0
    }

    /// The settings in force.
    pub fn loaded(&self) -> Arc<Loaded> {
        self.loaded.load_full()
    }

    pub(crate) fn source(&self) -> Source {
        Source::clone(&self.source.load())
    }

    /// The master keys in force.
    pub fn master_keys(&self) -> Guard<Arc<MasterKeys>> {
        self.issuer.master_keys()
    }

    /// Replaces the master keys whenever they are due. It never returns.
    pub async fn roll_keys(self: Arc<Self>) {
        self.issuer.roll_keys(self.cluster.clock(), self.store.as_deref()).await
    }

    /// `None` for a server that keeps nothing.
    pub fn store_figures(&self) -> Option<StoreFigures> {
        self.store.as_deref().map(StoreFigures::of)
    }

    /// Ready means that it leads, that its store can be written, and that the allocator answers.
    pub async fn require_ready(&self) -> CallResult<()> {
        const PATIENCE: Duration = Duration::from_secs(5);
        self.cluster.require_leading()?;
        self.cluster.require_store()?;
        if self.store.as_ref().is_some_and(|store| store.is_short_of_space()) {
            return Err(
                ErrorKind::Stopping.because("The store's disk is full, so no new application is taken.")
            );
        }
        let late =
            |_| ErrorKind::Stopping.because(format!("The allocator has not answered for {PATIENCE:?}."));
        tokio::time::timeout(PATIENCE, self.actors().fresh_view()).await.map_err(late)?.map(drop)
    }

    /// Builds a large reply away from the threads that answer heartbeats. Callers take turns, which bounds the
    /// memory and the processor time that readers can take.
    pub async fn render<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> CallResult<T> {
        static TURNS: Semaphore = Semaphore::const_new(2);
        let (service, turn) = (self.clone(), TURNS.acquire().await);
        blocking(move || {
            let _turn = turn;
            work(&service)
        })
        .await
    }
}

pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> CallResult<T> {
    let done = tokio::task::spawn_blocking(work).await;
    done.map_err(|_| ErrorKind::Stopping.because("The server is shutting down."))
}
