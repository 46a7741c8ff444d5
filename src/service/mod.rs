//! What the HTTP and RPC edges share: the cluster, the settings in force, and what the host knows
//! of users and racks.

mod groups;
pub mod json;
mod program;
mod racks;
mod refresh;

use std::sync::Arc;

use arc_swap::ArcSwap;
pub(crate) use groups::Groups;
use heddle_actors::cluster::{
    CallError, CallResult, Cluster, Departure, HostLists, NodeRegistered, NodeRegistration,
};
use heddle_policy::Name;
use heddle_policy::config::{RefreshFault, SchedulerConfig};
use heddle_policy::placement::Identity;
use racks::Racks;
pub use refresh::RefreshError;

use crate::config::{Address, Finding, Loaded, Report, ServerSettings, Source};
use crate::ha::Elector;
use crate::http::metrics::Meters;
use crate::rpc::Issuer;
use crate::security::Security;
use crate::store::Store;

/// With the ports that were bound.
#[derive(Clone, Debug)]
pub struct Addresses {
    pub web: Address,
    pub client: Address,
    pub scheduler: Address,
    pub tracker: Address,
    pub admin: Address,
}

impl Addresses {
    pub fn of(server: &ServerSettings) -> Self {
        Self {
            web: server.web_address.clone(),
            client: server.client_address.clone(),
            scheduler: server.scheduler_address.clone(),
            tracker: server.tracker_address.clone(),
            admin: server.admin_address.clone(),
        }
    }

    pub fn announce(&self, what: &str) {
        let Self { web: http, client, scheduler: masters, tracker, admin } = self;
        tracing::info!(%http, %client, %masters, %tracker, %admin, "{what}");
    }
}

/// What start-up has made.
pub(crate) struct Parts {
    pub cluster: Cluster,
    pub addresses: Addresses,
    pub security: Arc<Security>,
    pub issuer: Issuer,
    pub store: Option<Arc<Store>>,
    pub elector: Option<Arc<Elector>>,
}

pub struct Service {
    pub cluster: Cluster,
    pub addresses: Addresses,
    pub hostname: String,
    pub security: Arc<Security>,
    pub store: Option<Arc<Store>>,
    /// `None` unless failover is on.
    pub elector: Option<Arc<Elector>>,
    pub(crate) issuer: Issuer,
    pub(crate) meters: Meters,
    source: ArcSwap<Source>,
    loaded: ArcSwap<Loaded>,
    /// Refreshes take turns, so that the last one read is the one in force.
    refreshing: Arc<tokio::sync::Mutex<()>>,
    groups: Groups,
    racks: ArcSwap<Racks>,
}

impl Service {
    pub(crate) fn new(parts: Parts, source: Source, loaded: Loaded) -> Self {
        let Parts { cluster, addresses, security, issuer, store, elector } = parts;
        let hostname = std::fs::read_to_string("/proc/sys/kernel/hostname");
        Self {
            cluster,
            addresses,
            hostname: hostname.as_deref().unwrap_or("localhost").trim().to_owned(),
            security,
            store,
            elector,
            issuer,
            racks: ArcSwap::from_pointee(Racks::new(loaded.server.nodes.racks.clone())),
            source: ArcSwap::from_pointee(source),
            loaded: ArcSwap::from_pointee(loaded),
            meters: Meters::default(),
            refreshing: Default::default(),
            groups: Groups::default(),
        }
    }

    /// The settings in force.
    pub fn loaded(&self) -> Arc<Loaded> {
        self.loaded.load_full()
    }

    pub fn source(&self) -> Source {
        Source::clone(&self.source.load())
    }

    pub async fn identify(&self, user: &str) -> Identity {
        self.groups.identify(user, &self.loaded(), self.cluster.now()).await
    }

    pub fn forget_groups(&self) {
        self.groups.forget();
    }

    /// Finds the node's address and rack, then registers it. The ones it comes with stand if none is found.
    pub async fn register_node(&self, mut node: NodeRegistration) -> CallResult<NodeRegistered> {
        node.check(&self.cluster.config())?;
        let racks = self.racks.load_full();
        if racks.is_configured() || *self.cluster.host_lists() != HostLists::default() {
            // Boxed, since every node of a cluster may be in this function at once.
            let address = Box::pin(address_of(&node.id.host)).await;
            node.rack = Box::pin(racks.of(&node.id.host, address.as_ref())).await.unwrap_or(node.rack);
            node.address = address.or(node.address);
        }
        self.cluster.register_node(node).await
    }

    /// Reads the include and exclude lists again, and the rack mapping for nodes that register from now on.
    pub async fn refresh_nodes(&self, departure: Departure) -> Result<(), Report> {
        let _turn = self.refreshing.lock().await;
        let nodes = read(self.source()).await?.server.nodes;
        if let Some(path) = nodes.missing_lists.first() {
            return Err(refusal([(None, format!("The list of hosts {} does not exist.", path.display()))]));
        }
        self.cluster.refresh_nodes(nodes.hosts, departure).await.map_err(failure)?;
        self.racks.store(Arc::new(Racks::new(nodes.racks)));
        tracing::info!("nodes refreshed");
        Ok(())
    }
}

/// Reads files on a thread that serves nobody.
async fn read(source: Source) -> Result<Loaded, Report> {
    tokio::task::spawn_blocking(move || crate::ha::files::load(&source))
        .await
        .map_err(|cause| refusal([(None, cause.to_string())]))?
}

/// Hands valid settings to the scheduler, which may still refuse them for what it runs now.
pub async fn apply_queues(cluster: &Cluster, config: Arc<SchedulerConfig>) -> Result<(), Report> {
    cluster.refresh_queues(config).await.map_err(failure)?.map_err(report_of)
}

fn report_of(faults: Vec<RefreshFault>) -> Report {
    refusal(faults.into_iter().map(|fault| (Some(fault.key), fault.message)))
}

fn refusal(faults: impl IntoIterator<Item = (Option<String>, String)>) -> Report {
    let errors = faults.into_iter().map(|(key, message)| Finding { key, message, ..Finding::default() });
    Report { errors: errors.collect(), warnings: Vec::new() }
}

fn failure(error: CallError) -> Report {
    refusal([(None, error.message)])
}

async fn address_of(host: &str) -> Option<Name> {
    let addresses = tokio::net::lookup_host((host, 0)).await.ok()?;
    // IPv4 first, as in Hadoop.
    Some(addresses.min_by_key(|address| address.is_ipv6())?.ip().to_string().into())
}

pub fn log_warnings(loaded: &Loaded) {
    for warning in &loaded.warnings {
        tracing::warn!("{warning}");
    }
    if let [first, others @ ..] = &loaded.conf_changes[..] {
        tracing::warn!(
            first = ?first.key,
            others = others.len(),
            "changes made through scheduler-conf take the place of the files' values: see `heddle rmadmin -listConfChanges`"
        );
    }
}
