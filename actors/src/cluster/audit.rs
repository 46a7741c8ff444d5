//! Checks that the actors' figures agree. Each audit returns one line for each figure that disagrees.

use std::collections::BTreeMap;
use std::sync::Arc;

use heddle_policy::container::Container;
use heddle_policy::usage::ResourceCount;
use heddle_policy::view::SchedulerView;
use heddle_policy::{ContainerId, Resources};

use super::Cluster;
use crate::messages::{CallResult, Command, NodeCall, call};

fn total_of(containers: &[Arc<Container>]) -> ResourceCount {
    let amount = containers.iter().map(|container| container.size).sum();
    ResourceCount { amount, containers: containers.len() as i64 }
}

impl Cluster {
    /// The scheduler's own state: its nodes, applications and queues. It is exact under any load.
    pub async fn audit(&self) -> CallResult<Vec<String>> {
        call(|reply| self.shared.allocator.mailbox.send(Command::Audit(reply))).await
    }

    /// Gangs are reviewed after each command, so asking for a snapshot can itself start one.
    async fn view_at_rest(&self) -> CallResult<Arc<SchedulerView>> {
        let mut granted = None;
        loop {
            self.settle().await;
            let view = self.fresh_view().await?;
            if granted.replace(view.root().counters.allocated) == Some(view.root().counters.allocated) {
                return Ok(view);
            }
        }
    }

    /// Also holds what the node and app actors believe against the scheduler. They lag it by the
    /// messages in flight, so this is for a cluster that nobody else is calling.
    pub async fn audit_at_rest(&self) -> CallResult<Vec<String>> {
        let view = self.view_at_rest().await?;
        let mut faults = self.audit().await?;

        let mut on_nodes = BTreeMap::<ContainerId, Resources>::new();
        let nodes = self.nodes();
        let copies = call(|reply| self.shared.allocator.mailbox.send(Command::FreeOnNodes(reply))).await?;
        for node in &nodes {
            if node.state.is_scheduled() {
                let (free, copy) = (self.call_node(&node.id, NodeCall::Free).await?, copies.get(&node.id));
                if copy != Some(&free) {
                    faults.push(format!(
                        "node {} has {free:?} free, and the allocator's copy says {copy:?}",
                        node.id
                    ));
                }
            }
            let containers = self.node_containers(&node.id).await?;
            if total_of(&containers)
                != (ResourceCount { amount: node.used, containers: node.containers as i64 })
            {
                faults.push(format!(
                    "node {} shows {:?}, and holds {:?}",
                    node.id,
                    node.used,
                    total_of(&containers)
                ));
            }
            on_nodes.extend(containers.iter().map(|container| (container.id, container.size)));
        }
        let scheduled = nodes.iter().filter(|node| node.state.is_scheduled()).count();
        if scheduled != view.nodes {
            faults.push(format!("{scheduled} nodes are in service, and the scheduler counts {}", view.nodes));
        }

        for app in self.apps() {
            let containers = self.containers(app.id).await?;
            let recorded = view.app(app.id).map(|(_, app)| app.usage.sum().allocated);
            if recorded.is_some() == app.attempt().state.is_final() {
                faults
                    .push(format!("{} is {}, and the scheduler has {recorded:?} for it", app.id, app.state));
            } else if recorded.unwrap_or_default() != total_of(&containers) {
                faults.push(format!(
                    "{} holds {:?}, and the scheduler has {recorded:?}",
                    app.id,
                    total_of(&containers)
                ));
            }
            let astray = containers.iter().filter(|held| on_nodes.remove(&held.id) != Some(held.size));
            faults.extend(astray.map(|held| format!("{} is not on its node at {:?}", held.id, held.size)));
        }
        faults.extend(on_nodes.keys().map(|id| format!("{id} is on a node, and no application holds it")));
        Ok(faults)
    }
}
