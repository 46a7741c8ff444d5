//! What nodes do, and what administrators do to nodes.

use std::sync::Arc;

use heddle_actors::cluster::{
    CallError, CallResult, DecommissionType, ErrorKind, Heartbeat, HeartbeatReply, HostLists, NodeRecord,
    NodeRegistered, NodeRegistration, NodeState, check_size,
};
use heddle_conf::Report;
use heddle_policy::{Name, NodeId, Resources};
use heddle_security::accounts::Refusal;
use heddle_wire::peer::Peer;

use crate::authorization::Admin;
use crate::caller::{Caller, Credential};
use crate::error::{Error, Unauthenticated};
use crate::node_login::NodeLogin;
use crate::privacy::NodeKind;
use crate::racks::Racks;
use crate::refresh::read_files;
use crate::service::Service;

/// A caller that may speak as this node.
#[derive(Clone)]
pub struct AuthorizedNode {
    id: NodeId,
    peer: Peer,
}

impl AuthorizedNode {
    pub fn id(&self) -> &NodeId {
        &self.id
    }
}

impl Service {
    /// Over RPC a node has no token. Without Kerberos only its account counts.
    pub fn authorize_node_over_rpc(
        &self,
        _: &NodeLogin,
        peer: Peer,
        id: NodeId,
    ) -> Result<AuthorizedNode, Refusal> {
        if !self.security.uses_kerberos() {
            self.security.accounts.check_node(peer)?;
        }
        Ok(AuthorizedNode { id, peer })
    }

    pub fn authorize_node(&self, caller: &Caller, id: NodeId) -> Result<AuthorizedNode, Error> {
        match &caller.credential {
            _ if self.security.uses_kerberos() => {
                return Err(ErrorKind::Denied
                    .because(self.not_a_node("the web port".to_owned()).to_string())
                    .into());
            }
            Credential::Listed(holder) if holder.covers(&id) => {}
            Credential::None if self.security.is_open => self.security.accounts.check_node(caller.peer)?,
            Credential::None => return Err(Unauthenticated::NodeNeedsToken.into()),
            _ => {
                return Err(ErrorKind::Denied.because(format!("The token is not for the node {id}.")).into());
            }
        }
        Ok(AuthorizedNode { id, peer: caller.peer })
    }

    /// Finds the node's address and rack, then registers it. The ones it comes with stand if none is found.
    pub async fn register_node(
        &self,
        node: &AuthorizedNode,
        kind: NodeKind,
        mut registration: NodeRegistration,
    ) -> CallResult<NodeRegistered> {
        let (cluster, host) = (self.actors(), &node.id.host);
        registration.id = node.id.clone();
        registration.takes_work_on_ask =
            matches!(kind, NodeKind::Agent) && self.loaded.load().server.place_on_ask_for_agents;
        self.security.privacy.prepare_for_node(cluster, node.peer, kind).await?;
        registration.check(&cluster.config())?;
        let racks = self.racks.load_full();
        if racks.is_configured() || *cluster.host_lists() != HostLists::default() {
            // Boxed, since every node of a cluster may be in this function at once.
            let address = Box::pin(address_of(host)).await;
            registration.rack = Box::pin(racks.of(host, address.as_ref())).await.unwrap_or(registration.rack);
            registration.address = address.or(registration.address);
        }
        cluster.register_node(registration).await
    }

    /// [`ErrorKind::NodeBarred`] tells the node to shut down, and any other lasting error to register again.
    #[inline]
    pub fn heartbeat(
        &self,
        node: &AuthorizedNode,
        heartbeat: Heartbeat,
    ) -> impl Future<Output = CallResult<HeartbeatReply>> {
        self.actors().heartbeat(&node.id, heartbeat)
    }

    /// The same without waiting, on the thread of the node's actor. Elsewhere the heartbeat is handed back.
    #[inline]
    pub fn heartbeat_here(
        &self,
        node: &AuthorizedNode,
        heartbeat: Heartbeat,
    ) -> Result<CallResult<HeartbeatReply>, Heartbeat> {
        self.actors().heartbeat_here(&node.id, heartbeat)
    }

    /// The node is shutting down, and its containers go with it.
    pub async fn unregister_node(&self, node: &AuthorizedNode) -> CallResult<()> {
        self.actors().unregister_node(&node.id).await
    }

    /// The connection on which the node heartbeats has closed.
    pub fn node_hung_up(&self, node: &AuthorizedNode) {
        self.actors().node_hung_up(&node.id);
    }
}

impl Service {
    /// Reads the include and exclude lists again, and the rack mapping for nodes that register from now on.
    pub async fn refresh_nodes(&self, _: &Admin, departure: DecommissionType) -> Result<(), Error> {
        let _turn = self.refreshing.lock().await;
        let nodes = read_files(self.source()).await?.server.nodes;
        if let Some(path) = nodes.missing_lists.first() {
            let why = format!("The list of hosts {} does not exist.", path.display());
            return Err(Error::Configuration(Report::of(why)));
        }
        self.actors().refresh_nodes(nodes.hosts, departure).await?;
        self.racks.store(Arc::new(Racks::new(nodes.racks)));
        tracing::info!("nodes refreshed");
        Ok(())
    }

    pub fn decommissioning_nodes(&self, _: &Admin) -> Vec<NodeRecord> {
        self.cluster.nodes().into_iter().filter(|node| node.state == NodeState::Decommissioning).collect()
    }

    /// Every entry is checked before any is applied.
    pub async fn resize_nodes(&self, _: &Admin, sizes: &[(NodeId, Resources)]) -> CallResult<()> {
        for (id, size) in sizes {
            let node = self.cluster.node(id).filter(|node| node.state.is_active());
            node.ok_or_else(|| CallError::unknown_node(id))?;
            check_size(*size, &self.types)?;
        }
        for (id, size) in sizes {
            self.actors().resize_node(id, *size).await?;
        }
        Ok(())
    }
}

async fn address_of(host: &str) -> Option<Name> {
    let addresses = tokio::net::lookup_host((host, 0)).await.ok()?;
    // IPv4 first, as in Hadoop.
    Some(addresses.min_by_key(|address| address.is_ipv6())?.ip().to_string().into())
}
