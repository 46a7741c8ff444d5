//! The queues that placement rules look at: the live tree, or those of a configuration that is being checked.

use rustc_hash::FxHashMap;

use super::{QueueFacts, QueueLookup};
use crate::Name;
use crate::config::{CapacityQueueSpec, FairQueueSpec, short_name};
use crate::tree::QueueTree;

/// The queues of a configuration, before any app has made one.
#[derive(Debug, Default)]
pub struct DeclaredQueues<'a> {
    by_path: FxHashMap<&'a str, QueueFacts<'a>>,
    by_name: FxHashMap<&'a str, Vec<Name>>,
}

impl<'a> DeclaredQueues<'a> {
    pub fn capacity(root: &'a CapacityQueueSpec) -> Self {
        root.walk().fold(Self::default(), |all, spec| all.with(&spec.path, spec.is_parent, Some(spec)))
    }

    pub fn fair(root: &'a FairQueueSpec) -> Self {
        root.walk().fold(Self::default(), |all, spec| all.with(&spec.path, spec.is_parent, None))
    }

    fn with(mut self, path: &'a Name, is_parent: bool, spec: Option<&'a CapacityQueueSpec>) -> Self {
        self.by_path.insert(path, QueueFacts { is_leaf: !is_parent, is_dynamic: false, spec });
        self.by_name.entry(short_name(path)).or_default().push(path.clone());
        self
    }
}

impl QueueLookup for DeclaredQueues<'_> {
    fn queue(&self, path: &str) -> Option<QueueFacts<'_>> {
        self.by_path.get(path).copied()
    }

    fn paths_named(&self, name: &str) -> Vec<Name> {
        self.by_name.get(name).cloned().unwrap_or_default()
    }
}

impl QueueLookup for QueueTree {
    fn queue(&self, path: &str) -> Option<QueueFacts<'_>> {
        let queue = &self[self.find(path)?];
        Some(QueueFacts { is_leaf: queue.is_leaf, is_dynamic: queue.is_dynamic, spec: queue.spec.capacity() })
    }

    fn paths_named(&self, name: &str) -> Vec<Name> {
        self.paths_with_name(name).to_vec()
    }
}
