//! The player as the story's nodes and their administrator.

use heddle_actors::cluster::{
    CallError, CallResult, DecommissionType, ErrorKind, Exit, Heartbeat, HostLists, LaunchBy,
    NodeRegistration, NodeReport,
};
use heddle_policy::container::Container;
use heddle_policy::{ContainerId, Name, NodeId, Resources};

use super::cluster::StoryCluster;
use crate::node_names::node_id;

#[derive(Default)]
pub struct StoryNode {
    response_id: i32,
    running: Vec<ContainerId>,
    unhealthy: bool,
}

impl StoryCluster {
    pub fn node(&self, name: &Name) -> CallResult<NodeId> {
        let id = node_id(name);
        if self.nodes.contains_key(&id) { Ok(id) } else { Err(CallError::unknown_node(&id)) }
    }

    pub async fn add_node(
        &mut self,
        id: NodeId,
        rack: &Name,
        total: Resources,
        label: Option<&Name>,
    ) -> CallResult<()> {
        if self.nodes.contains_key(&id) && self.cluster.node(&id).is_some_and(|node| node.state.is_active()) {
            return Err(ErrorKind::WrongState.because(format!("Node {id} has been added already.")));
        }
        let mut node = NodeRegistration::new(id.clone(), total);
        (node.rack, node.launch_by, node.report.label) = (rack.clone(), LaunchBy::Call, label.cloned());
        node.check(&self.cluster.config())?;
        if let Some(label) =
            label.filter(|label| !label.is_empty() && !self.cluster.settings().nodes_label_themselves)
        {
            self.cluster.assign_labels(&[(id.clone(), label.clone())]).await?;
        }
        self.cluster.register_node(node).await?;
        self.drop_node(&id);
        self.round.push(id.clone());
        self.nodes.insert(id, StoryNode::default());
        Ok(())
    }

    pub async fn remove_node(&mut self, id: &NodeId) -> CallResult<()> {
        self.drop_node(id);
        self.cluster.unregister_node(id).await
    }

    fn drop_node(&mut self, id: &NodeId) {
        if self.nodes.remove(id).is_some() {
            self.round.retain(|other| other != id);
        }
    }

    pub async fn set_health(&mut self, id: &NodeId, healthy: bool) -> CallResult<()> {
        self.nodes.entry(id.clone()).and_modify(|node| node.unhealthy = !healthy);
        self.report(id, Vec::new(), true).await
    }

    pub async fn exclude(&self, id: &NodeId, decommission: DecommissionType) -> CallResult<()> {
        let mut lists = HostLists::clone(&self.cluster.host_lists());
        lists.exclude.insert(id.host.clone(), None);
        self.cluster.refresh_nodes(lists, decommission).await
    }

    pub async fn recommission(&self, id: &NodeId) -> CallResult<()> {
        let mut lists = HostLists::clone(&self.cluster.host_lists());
        lists.exclude.remove(&id.host);
        self.cluster.refresh_nodes(lists, DecommissionType::Graceful(None)).await
    }

    pub fn start_container(&mut self, container: &Container) {
        if let Some(node) = self.nodes.get_mut(&container.node.id) {
            node.running.push(container.id);
        }
    }

    /// Its space is free at once, and is offered at the node's next heartbeat.
    pub async fn exit_container(&mut self, container: &Container, status: i32) -> CallResult<()> {
        let exit = Exit { container: container.id, status, diagnostics: None };
        self.report(&container.node.id, vec![exit], true).await
    }

    pub async fn heartbeat(&mut self, id: &NodeId) -> CallResult<()> {
        self.report(id, Vec::new(), false).await
    }

    async fn report(&mut self, id: &NodeId, finished: Vec<Exit>, withhold_offer: bool) -> CallResult<()> {
        let Some(node) = self.nodes.get_mut(id) else { return Ok(()) };
        node.running.retain(|&running| finished.iter().all(|exit| exit.container != running));
        let report = NodeReport {
            running: node.running.clone(),
            finished,
            unhealthy: node.unhealthy,
            ..NodeReport::default()
        };
        match self
            .cluster
            .heartbeat(id, Heartbeat { response_id: node.response_id, report, withhold_offer })
            .await
        {
            Ok(reply) => {
                node.response_id = reply.response_id;
                node.running.retain(|running| !reply.orders().stop.contains(running));
            }
            Err(error) if error.kind == ErrorKind::Stopping => return Err(error),
            // It has been decommissioned or lost, and shuts down.
            Err(_) => self.drop_node(id),
        }
        self.settle().await
    }
}
