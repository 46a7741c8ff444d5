//! Node labels. A name counts without the space around it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use heddle_actors::cluster::{CallError, CallResult, ErrorKind};
use heddle_policy::{Name, NodeId};

use crate::authorization::Admin;
use crate::service::Service;

/// Whether a label may be given to a node that has never registered.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum UnknownNodes {
    Allowed,
    Refused,
}

fn name(label: &str) -> Name {
    label.trim().into()
}

/// The empty label stands for none.
fn only_label(node: &NodeId, labels: &[String]) -> CallResult<Name> {
    let labels: Vec<_> = labels.iter().map(|label| name(label)).filter(|label| !label.is_empty()).collect();
    if labels.len() > 1 {
        let why = format!("A node has at most one label, but {node} is given {} labels.", labels.len());
        return Err(ErrorKind::Invalid.because(why));
    }
    Ok(labels.into_iter().next().unwrap_or_default())
}

impl Service {
    /// Each with whether it is exclusive.
    pub async fn declare_labels(self: &Arc<Self>, _: &Admin, labels: &[(String, bool)]) -> CallResult<()> {
        let labels: Vec<_> =
            labels.iter().map(|(label, is_exclusive)| (name(label), *is_exclusive)).collect();
        self.change_labels(self.actors().declare_labels(&labels)).await
    }

    pub async fn remove_labels(self: &Arc<Self>, _: &Admin, labels: &[String]) -> CallResult<()> {
        self.change_labels(
            self.actors().remove_labels(&Vec::from_iter(labels.iter().map(|label| name(label)))),
        )
        .await
    }

    /// Port 0 stands for every node of the host.
    pub async fn replace_labels(
        self: &Arc<Self>,
        _: &Admin,
        labels: &[(NodeId, Vec<String>)],
        unknown_nodes: UnknownNodes,
    ) -> CallResult<()> {
        let labels = labels.iter().map(|(node, labels)| Ok((node.clone(), only_label(node, labels)?)));
        let labels = labels.collect::<CallResult<Vec<_>>>()?;
        if unknown_nodes == UnknownNodes::Refused {
            let known = self.cluster.nodes();
            for (id, _) in &labels {
                // The nodes are in order of id.
                let next = known.get(known.partition_point(|node| node.id < *id));
                let found = next.filter(|node| node.id == *id || (id.port == 0 && node.id.host == id.host));
                found.ok_or_else(|| CallError::unknown_node(id))?;
            }
        }
        self.change_labels(self.actors().assign_labels(&labels)).await
    }

    async fn change_labels(self: &Arc<Self>, change: impl Future<Output = CallResult<()>>) -> CallResult<()> {
        change.await?;
        self.share_labels().await;
        Ok(())
    }

    /// The label that a node carries, or that an administrator has given to one that is not registered.
    pub fn label_of(&self, node: &NodeId) -> Option<Name> {
        let label = self.cluster.node(node).map(|node| node.label);
        label.or_else(|| self.cluster.labels().of(node).cloned()).filter(|label| !label.is_empty())
    }

    /// Every node that has a label, whether it is registered or only named in an assignment.
    pub fn labels_by_node(&self) -> BTreeMap<NodeId, Name> {
        let mut labelled = self.cluster.labels().assigned.clone();
        let registered = self.cluster.nodes().into_iter().filter(|node| node.state.is_active());
        labelled.extend(registered.map(|node| (node.id, node.label)));
        labelled.retain(|_, label| !label.is_empty());
        labelled
    }

    /// For the labels that are `wanted`, or for all if none is.
    pub fn nodes_by_label(&self, wanted: &[String]) -> BTreeMap<Name, Vec<NodeId>> {
        let wanted: BTreeSet<_> = wanted.iter().map(|label| name(label)).collect();
        let mut nodes = BTreeMap::<Name, Vec<NodeId>>::new();
        for (node, label) in self.labels_by_node() {
            if wanted.is_empty() || wanted.contains(&label) {
                nodes.entry(label).or_default().push(node);
            }
        }
        nodes
    }
}
