//! Where a server is reached.

use heddle_conf::{Address, ServerSettings};

/// With the ports that were bound.
#[derive(Clone, Debug)]
pub struct Addresses {
    pub web: Address,
    /// What leads to applications' own pages: the site's web proxy, or else `web`.
    pub proxy: Address,
    pub client: Address,
    pub scheduler: Address,
    pub tracker: Address,
    pub admin: Address,
}

impl Addresses {
    pub fn of(server: &ServerSettings) -> Self {
        Self {
            web: server.web_address.clone(),
            proxy: server.web_proxy.as_ref().unwrap_or(&server.web_address).clone(),
            client: server.client_address.clone(),
            scheduler: server.scheduler_address.clone(),
            tracker: server.tracker_address.clone(),
            admin: server.admin_address.clone(),
        }
    }

    pub fn announce(&self, what: &str) {
        let Self { web: http, client, scheduler: masters, tracker, admin, .. } = self;
        tracing::info!(%http, %client, %masters, %tracker, %admin, "{what}");
    }
}
