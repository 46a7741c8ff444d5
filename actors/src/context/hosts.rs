//! The owner of the include and exclude lists.

use std::sync::Arc;

use arc_swap::ArcSwap;
use heddle_policy::lifecycle::hosts::HostLists;
use heddle_policy::lifecycle::node::NodeRegistration;

pub(crate) struct HostListManager(ArcSwap<HostLists>);

impl HostListManager {
    pub(crate) fn new(lists: HostLists) -> Self {
        Self(ArcSwap::from_pointee(lists))
    }

    pub(crate) fn lists(&self) -> Arc<HostLists> {
        self.0.load_full()
    }

    pub(crate) fn admits(&self, node: &NodeRegistration) -> bool {
        self.0.load().admits(&node.id.host, node.address.as_deref())
    }

    /// The nodes that are registered must then be told to look again.
    pub(crate) fn replace(&self, lists: Arc<HostLists>) {
        self.0.store(lists);
    }
}
