//! Figures that flow through the whole tree: entitlements down it, and Fair's demand up it.

use std::sync::Arc;

use super::QueueTree;
use crate::config::{AppLimits, Entitlement, NO_LABEL, app_limits, entitlements};
use crate::context::ClusterContext;
use crate::spec::QueueSpec;
use crate::view::Shares;
use crate::{Partition, QueueId, Resources};

impl QueueTree {
    /// Derives every queue's figures afresh, after a change of nodes, labels or queues.
    pub(crate) fn entitle(&mut self, cluster: ClusterContext) {
        self.cluster = Arc::new(cluster);
        let queues = self.below(QueueId::ROOT);
        for partition in self.cluster.all_partitions() {
            for &id in &queues {
                if let Some(own) = self.own_entitlement(id, partition) {
                    self[id].entitlements[partition] = own;
                }
                for (position, derived) in self.entitle_children(id, partition).into_iter().enumerate() {
                    let child = self[id].children[position];
                    self[child].entitlements[partition] = derived;
                }
            }
        }
        for &id in &queues {
            let gap = u64::MAX / (self[id].children.len() as u64 + 1);
            for nth in 0..self[id].children.len() {
                let child = self[id].children[nth];
                self[child].position = (nth as u64 + 1) * gap;
            }
        }
        self.sort_afresh();
    }

    /// Derives a new queue's figures, and says whether that spares [`Self::entitle`]. A Fair queue's do not
    /// depend on its siblings.
    pub(crate) fn entitle_alone(&mut self, id: QueueId) -> bool {
        let Some(parent) = self[id].parent.filter(|_| self[id].spec.fair().is_some()) else { return false };
        let siblings = &self[parent].children;
        let nth = siblings.partition_point(|&sibling| self[sibling].path < self[id].path);
        let before = nth.checked_sub(1).map_or(0, |nth| self[siblings[nth]].position);
        let after = siblings.get(nth + 1).map_or(u64::MAX, |&next| self[next].position);
        // Numbered names come in rising order, so most of the gap is left for later ones.
        let step = (after - before) / 16;
        self[id].position = before + step;
        self[id].entitlements[Partition::DEFAULT] =
            self.own_entitlement(id, Partition::DEFAULT).unwrap_or_default();
        step > 0
    }

    /// Only a Capacity queue below root depends on its family.
    fn own_entitlement(&self, id: QueueId, partition: Partition) -> Option<Entitlement> {
        let (label, total) = (&self.cluster.on(partition).label, self.cluster.on(partition).total);
        let between = |guaranteed, maximum| Entitlement { guaranteed, maximum, ..Entitlement::default() };
        match &self[id].spec {
            QueueSpec::Fifo(_) => Some(Entitlement {
                capacity: 1.0,
                max_capacity: 1.0,
                abs_capacity: 1.0,
                abs_max_capacity: 1.0,
                // FIFO does not count vcores, so the cluster's total is no bound on them.
                ..between(total, Resources::UNLIMITED)
            }),
            QueueSpec::Fair(spec) => Some(between(spec.min_resources, spec.max_share(total))),
            QueueSpec::Capacity(spec) => {
                (id == QueueId::ROOT).then(|| Entitlement::root(spec, label, total, &self.cluster.config))
            }
        }
    }

    /// A queue that has no setting for a label gets nothing of it, not even by elasticity.
    fn entitle_children(&self, parent: QueueId, partition: Partition) -> Vec<Entitlement> {
        let (parent, on) = (&self[parent], self.cluster.on(partition));
        let Some(spec) = parent.spec.capacity().filter(|_| !parent.children.is_empty()) else {
            return Vec::new();
        };
        let specs: Vec<_> = parent.children.iter().filter_map(|&child| self[child].spec.capacity()).collect();
        let own = &parent.entitlements[partition];
        let mut derived = entitlements(spec, own, &specs, &on.label, on.total, &self.cluster.config);
        for (entitlement, spec) in derived.iter_mut().zip(specs) {
            if &*on.label != NO_LABEL && !spec.capacities.contains_key(&on.label) {
                *entitlement = Entitlement::default();
            }
        }
        derived
    }

    /// Capacity leaves only.
    pub fn app_limits(&self, leaf: QueueId) -> Option<AppLimits> {
        let queue = &self[leaf];
        let largest = queue.entitlements.iter().map(|(_, on)| on.abs_capacity).fold(0.0, f32::max);
        Some(app_limits(queue.spec.capacity().filter(|_| queue.is_leaf)?, largest, &self.cluster.config))
    }

    /// Fair's update: each queue's demand is that of its apps or children, capped by its maximum.
    pub fn set_demands(&mut self, of_leaves: &[(QueueId, Resources)]) {
        for (_, queue) in &mut self.queues {
            queue.fair.demand = Resources::NONE;
        }
        for &(leaf, demand) in of_leaves {
            self[leaf].fair.demand = demand;
        }
        for id in self.below(QueueId::ROOT).into_iter().rev() {
            let queue = &mut self[id];
            queue.fair.demand = queue.fair.demand.min_each(queue.entitlements[Partition::DEFAULT].maximum);
            if let (Some(parent), demand) = (queue.parent, queue.fair.demand) {
                self[parent].fair.demand += demand;
            }
        }
        self.sort_afresh();
    }

    /// A queue that has gone since the shares were computed is passed over.
    pub fn set_shares(&mut self, shares: &Shares) {
        for share in &shares.queues {
            if let Some(id) = self.find(&share.path) {
                self[id].fair.fair_share = share.fair_share;
            }
        }
    }
}
