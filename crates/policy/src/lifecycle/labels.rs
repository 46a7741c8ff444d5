//! The cluster's labels, and which nodes carry them.

use std::collections::BTreeMap;

use super::{CallError, ErrorKind};
use crate::config::LabelAccess;
use crate::view::{QueueView, SchedulerView};
use crate::{Name, NodeId};

pub const MAX_LABELS: usize = 1000;
const MAX_LABEL_LENGTH: usize = 255;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Labels {
    /// Whether each is exclusive.
    pub declared: BTreeMap<Name, bool>,
    /// Port 0 stands for every node of the host. A node need not be registered.
    pub assigned: BTreeMap<NodeId, Name>,
}

fn invalid(message: String) -> CallError {
    ErrorKind::InvalidLabel.because(message)
}

fn check_name(label: &str) -> Result<(), CallError> {
    let well_formed = label.starts_with(|first: char| first.is_ascii_alphanumeric())
        && label.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_".contains(letter));
    if well_formed && label.len() <= MAX_LABEL_LENGTH {
        return Ok(());
    }
    Err(invalid(format!(
        "Label {label:.300} is invalid: a name starts with a letter or digit, and has at most \
         {MAX_LABEL_LENGTH} letters, digits, hyphens and underscores."
    )))
}

/// Refuses labels that a queue names, or that an application asks for.
pub fn check_unused(labels: &[Name], view: &SchedulerView) -> Result<(), CallError> {
    for label in labels {
        let partition = view.partition(label);
        let is_user = |queue: &&QueueView| {
            let usage = partition.map(|partition| &queue.usage[partition]);
            matches!(queue.spec.labels(), Some(LabelAccess::Only(named)) if named.contains(label))
                || queue.is_leaf && usage.is_some_and(|usage| usage.is_asking())
        };
        if let Some(queue) = view.queues.iter().find(is_user) {
            return Err(invalid(format!(
                "Cannot remove label {label}, because queue {} is using it.",
                queue.path
            )));
        }
    }
    Ok(())
}

impl Labels {
    /// A node's own label beats its host's.
    pub fn of(&self, node: &NodeId) -> Option<&Name> {
        self.assigned.get(node).or_else(|| self.assigned.get(&NodeId { host: node.host.clone(), port: 0 }))
    }

    /// The empty label needs no declaring.
    pub fn require(&self, label: &str) -> Result<(), CallError> {
        if label.is_empty() || self.declared.contains_key(label) {
            return Ok(());
        }
        Err(invalid(format!("Label {label:.300} is not one of the cluster's labels.")))
    }

    pub fn declaring(mut self, labels: &[(Name, bool)]) -> Result<Self, CallError> {
        for (label, exclusive) in labels {
            check_name(label)?;
            if self.declared.insert(label.clone(), *exclusive).is_some_and(|was| was != *exclusive) {
                return Err(invalid(format!("The exclusivity of label {label} cannot be changed.")));
            }
        }
        if self.declared.len() > MAX_LABELS {
            return Err(invalid(format!("A cluster has at most {MAX_LABELS} labels.")));
        }
        Ok(self)
    }

    /// Their nodes lose them too.
    pub fn removing(mut self, labels: &[Name]) -> Result<Self, CallError> {
        labels.iter().try_for_each(|label| self.require(label))?;
        self.declared.retain(|label, _| !labels.contains(label));
        self.assigned.retain(|_, label| !labels.contains(label));
        Ok(self)
    }

    /// The empty label takes a node's label away. Labelling a host relabels all its nodes.
    pub fn assigning(mut self, labels: &[(NodeId, Name)]) -> Result<Self, CallError> {
        for (node, label) in labels {
            self.require(label)?;
            if node.port == 0 {
                let last = NodeId { host: node.host.clone(), port: u16::MAX };
                let its_nodes: Vec<_> = self.assigned.range(node..=&last).map(|(id, _)| id.clone()).collect();
                its_nodes.iter().for_each(|id| drop(self.assigned.remove(id)));
            }
            self.assigned.remove(node);
            if !label.is_empty() || self.of(node).is_some() {
                self.assigned.insert(node.clone(), label.clone());
            }
        }
        Ok(self)
    }
}
