//! Taking up where an earlier run stopped.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use heddle_policy::ContainerId;
use heddle_policy::container::NodeInfo;

use super::shared::Shared;
use super::{Cluster, DEFAULT_RACK, Node, SavedApp, SavedNode};
use crate::allocator::Command;
use crate::app::AppEntry;
use crate::journal::Change;
use crate::node::NodeEntry;

/// The time after a start in which nothing is placed or preempted, since the books lack running containers.
#[derive(Default)]
pub struct Pause {
    is_over: AtomicBool,
    awaited_nodes: AtomicUsize,
}

/// A node that an earlier run knew, and what live applications had there.
struct Awaited {
    saved: SavedNode,
    is_stored: bool,
    masters: Vec<ContainerId>,
    tasks: Vec<ContainerId>,
}

impl Awaited {
    fn new(saved: SavedNode, is_stored: bool) -> Self {
        Self { saved, is_stored, masters: Vec::new(), tasks: Vec::new() }
    }

    /// Only a container names it.
    fn unlisted(node: &NodeInfo) -> Self {
        let rack = if node.rack.is_empty() { DEFAULT_RACK.into() } else { node.rack.clone() };
        Self::new(
            SavedNode { id: node.id.clone(), rack, http_port: node.http_port, draining_ends: None },
            false,
        )
    }
}

impl Shared {
    pub fn node_is_accounted_for(&self) {
        if self.pause.awaited_nodes.fetch_sub(1, Ordering::SeqCst) == 1 {
            self.resume();
        }
    }

    fn resume(&self) {
        if !self.pause.is_over.swap(true, Ordering::SeqCst) {
            let missing_nodes = self.pause.awaited_nodes.load(Ordering::SeqCst);
            let millis = self.clock.now().saturating_sub(self.started);
            tracing::debug!(millis, missing_nodes, "scheduling begins");
            self.allocator.mailbox.send(Command::Recovering(false));
            self.preemption.connect(&self.allocator);
        }
    }
}

impl Cluster {
    pub(super) fn recover(&self, mut apps: Vec<SavedApp>, nodes: Vec<SavedNode>) {
        let shared = &self.0;
        let mut awaited: BTreeMap<_, _> =
            nodes.into_iter().map(|node| (node.id.clone(), Awaited::new(node, true))).collect();
        let masters = apps.iter().filter_map(SavedApp::master).map(|master| (master.id, &master.node, true));
        let tasks = apps.iter().flat_map(SavedApp::running_tasks).map(|(id, node)| (id, node, false));
        for (id, node, is_master) in masters.chain(tasks) {
            let there = awaited.entry(node.id.clone()).or_insert_with(|| Awaited::unlisted(node));
            if is_master { there.masters.push(id) } else { there.tasks.push(id) }
        }
        // Without a live application there is no container to wait for.
        let must_wait = apps.iter().any(SavedApp::is_live) && !awaited.is_empty();
        shared.allocator.mailbox.send(Command::Recovering(must_wait));
        shared.pause.awaited_nodes.store(awaited.len(), Ordering::SeqCst);
        for (id, Awaited { saved, is_stored, masters, mut tasks }) in awaited {
            tasks.sort_unstable();
            let stored = is_stored.then(|| saved.clone());
            let node = NodeEntry::start(shared, Node::awaited(saved, masters, tasks, self.now()), stored);
            shared.shard(&id).nodes.insert(id, node);
        }

        apps.sort_by_key(|app| (app.record.attempt().started, app.record.id));
        let (live, mut ended): (Vec<_>, Vec<_>) = (1..).zip(apps).partition(|(_, app)| app.is_live());
        ended.sort_by_key(|(_, app)| app.record.finished);
        for (_, app) in ended.drain(..ended.len().saturating_sub(shared.settings.max_completed_apps)) {
            shared.save(Change::ForgetApp(app.record.id));
        }
        // Those that run come first, so that limits on running applications hold back the others.
        let (running, waiting): (Vec<_>, Vec<_>) =
            live.into_iter().partition(|(_, app)| app.master().is_some());
        for (arrival, app) in ended.into_iter().chain(running).chain(waiting) {
            AppEntry::recover(shared, app, arrival);
        }

        if !must_wait {
            shared.resume();
        } else if !self.clock().is_manual() {
            let (cluster, wait) = (self.clone(), Duration::from_millis(self.config().scheduling_wait));
            actix::spawn(async move {
                tokio::time::sleep(wait).await;
                cluster.0.resume();
            });
        }
    }

    pub(super) fn resume_if_due(&self) {
        if self.is_recovering() && self.now() - self.0.started >= self.config().scheduling_wait {
            self.0.resume();
        }
    }

    /// Whether scheduling waits for nodes after a restart.
    pub fn is_recovering(&self) -> bool {
        !self.0.pause.is_over.load(Ordering::SeqCst)
    }

    /// The nodes of an earlier run that have neither registered nor expired.
    pub fn awaited_nodes(&self) -> usize {
        self.0.pause.awaited_nodes.load(Ordering::SeqCst)
    }

    /// How many runs came before this one. It is part of every container id.
    pub fn epoch(&self) -> u32 {
        self.0.epoch
    }
}
