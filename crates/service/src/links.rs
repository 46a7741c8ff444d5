//! The addresses that reports of applications link to.

use heddle_actors::cluster::{AttemptRecord, AttemptState};
use heddle_api::links::{escaped, proxy_base};
use heddle_api::logs::node_scheme;
use heddle_policy::container::Container;

use crate::Addresses;

/// The way to the AM's page, or the application's page here once the AM is gone for good.
pub fn tracking_url(Addresses { web, proxy, .. }: &Addresses, attempt: &AttemptRecord) -> String {
    match attempt.state {
        AttemptState::Failed | AttemptState::Killed => {
            format!("{}/cluster/app/{}", web.url(), attempt.id.app)
        }
        _ => format!("{}{}/", proxy.url(), proxy_base(attempt.id.app)),
    }
}

pub fn container_log_url(container: &Container, user: &str) -> String {
    let (node, user) = (&container.node, escaped(user));
    format!(
        "{}://{}:{}/node/containerlogs/{}/{user}",
        node_scheme(),
        node.id.host,
        node.http_port,
        container.id
    )
}
