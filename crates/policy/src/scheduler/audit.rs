//! Checks that the totals of nodes, apps and queues agree.

use rustc_hash::FxHashMap;

use super::SchedulerState;
use crate::audit::Findings;
use crate::leaf::LeafAudit;
use crate::usage::PerPartition;
use crate::view::Stage;
use crate::{QueueId, Resources};

impl SchedulerState {
    /// `leaves` has the audit of every leaf that holds apps.
    pub fn audit(&self, leaves: Vec<(QueueId, LeafAudit)>) -> Vec<String> {
        let mut findings = Findings::default();
        self.audit_nodes(&leaves, &mut findings);
        self.audit_app_table(&leaves, &mut findings);
        let leaves: FxHashMap<_, _> = leaves.into_iter().collect();
        for id in self.tree.below(QueueId::ROOT) {
            let queue = &self.tree[id];
            let (mut usage, mut apps, mut runnable) = (PerPartition::default(), 0, 0);
            if let Some(leaf) = leaves.get(&id) {
                findings.0.extend(leaf.findings.iter().map(|finding| format!("{}: {finding}", queue.path)));
                usage = leaf.usage.clone();
                apps = leaf.apps.len() as u32;
                runnable = leaf.apps.iter().filter(|(_, stage)| *stage <= Stage::Pending).count() as u32;
            }
            for child in queue.children.iter().map(|&child| &self.tree[child]) {
                usage.add_all(&child.usage);
                (apps, runnable) = (apps + child.apps, runnable + child.runnable);
            }
            findings.expect_usage(&|| queue.path.to_string(), &queue.usage, &usage);
            findings.expect(
                || format!("apps and runnable apps of {}", queue.path),
                (queue.apps, queue.runnable),
                (apps, runnable),
            );
        }
        findings.0
    }

    fn audit_app_table(&self, leaves: &[(QueueId, LeafAudit)], findings: &mut Findings) {
        let found: FxHashMap<_, _> = leaves
            .iter()
            .flat_map(|(leaf, audit)| audit.apps.iter().map(move |(app, _)| (app, *leaf)))
            .collect();
        for (app, entry) in self.app_table.iter() {
            findings.expect(|| format!("the queue of {app}"), Some(&entry.leaf), found.get(app));
        }
    }

    fn audit_nodes(&self, leaves: &[(QueueId, LeafAudit)], findings: &mut Findings) {
        let mut containers: FxHashMap<_, _> = leaves
            .iter()
            .flat_map(|(_, audit)| &audit.containers)
            .map(|(held, on)| (held.id, (held, *on)))
            .collect();
        let mut reservations: FxHashMap<_, _> = leaves
            .iter()
            .flat_map(|(_, audit)| &audit.reservations)
            .map(|held| (held.node.generation, held))
            .collect();
        for node in self.nodes.iter() {
            let name = &node.info.id;
            let used: Resources = node.containers.iter().map(|container| container.size).sum();
            findings.expect(|| format!("what node {name} runs"), node.used, used);
            for container in &node.containers {
                let in_leaf = containers.remove(&container.id);
                findings.expect(
                    || format!("{} on {name}", container.id),
                    Some((container, node.partition)),
                    in_leaf,
                );
            }
            let in_leaf = reservations.remove(&node.info.generation);
            findings.expect(|| format!("the reservation of {name}"), node.reservation.as_deref(), in_leaf);
        }
        findings.0.extend(containers.keys().map(|id| format!("{id} is held by its app and is on no node")));
        findings
            .0
            .extend(reservations.values().map(|held| format!("{} reserves a node that is gone", held.id)));
    }
}
