//! Makes the service from what start-up has loaded and recovered.

use std::sync::Arc;

use arc_swap::ArcSwap;
use heddle_actors::cluster::{Cluster, Launch};
use heddle_conf::{Loaded, Source};
use heddle_history::History;
use heddle_policy::{AppId, Name};
use heddle_store::zookeeper::Elector;
use heddle_store::{SavedTokens, Store};

use crate::addresses::Addresses;
use crate::app_tokens::Renewals;
use crate::election::ElectionReader;
use crate::issued_tokens::IssuedTokens;
use crate::issuer::Issuer;
use crate::log_statuses::LogStatuses;
use crate::meters::Meters;
use crate::racks::Racks;
use crate::reader::ClusterReader;
use crate::refresh::Author;
use crate::security::Security;
use crate::service::Service;
use crate::timeline_backlog::TimelineBacklog;

/// What start-up has made.
pub struct Parts {
    pub cluster: Cluster,
    pub addresses: Addresses,
    pub security: Arc<Security>,
    pub issuer: Issuer,
    pub store: Option<Arc<Store>>,
    pub elector: Option<Arc<Elector>>,
    pub history: Option<History>,
    pub issued_tokens: SavedTokens,
    /// The stored applications that have not ended, each with its user.
    pub launches: Vec<(AppId, Name, Arc<Launch>)>,
}

impl Service {
    pub fn new(parts: Parts, source: Source, loaded: Loaded) -> Self {
        let Parts { cluster, addresses, security, issuer, store, elector, history, issued_tokens, launches } =
            parts;
        let hostname = std::fs::read_to_string("/proc/sys/kernel/hostname");
        let service = Self {
            cluster: ClusterReader(cluster),
            types: loaded.scheduler.types.clone(),
            addresses,
            hostname: hostname.as_deref().unwrap_or("localhost").trim().to_owned(),
            security,
            store,
            history,
            election: elector.map(ElectionReader::new),
            issuer,
            racks: ArcSwap::from_pointee(Racks::new(loaded.server.nodes.racks.clone())),
            source: ArcSwap::from_pointee(source),
            loaded: ArcSwap::from_pointee(loaded),
            meters: Meters::default(),
            timeline: TimelineBacklog::default(),
            log_statuses: LogStatuses::default(),
            refreshing: Default::default(),
            shared_labels: Default::default(),
            issued_tokens: IssuedTokens::restore(issued_tokens).into(),
            renewals: Renewals::default(),
        };
        launches.iter().for_each(|(app, user, launch)| service.recover_tokens(*app, user, launch));
        service.note_settings(Author { user: None, how: "start" });
        service
    }
}
