//! Taking up where an earlier run stopped.

use std::collections::BTreeMap;
use std::time::Duration;

use heddle_policy::ContainerId;
use heddle_policy::container::NodeInfo;
use heddle_policy::lifecycle::app::SavedApp;
use heddle_policy::lifecycle::node::{DEFAULT_RACK, RmNode, SavedNode};

use super::Cluster;
use crate::journal::Change;
use crate::messages::Command;
use crate::{app, node};

/// A node that an earlier run knew, and what live applications had there.
struct Awaited {
    saved: SavedNode,
    is_stored: bool,
    ams: Vec<ContainerId>,
    tasks: Vec<ContainerId>,
}

impl Awaited {
    fn new(saved: SavedNode, is_stored: bool) -> Self {
        Self { saved, is_stored, ams: Vec::new(), tasks: Vec::new() }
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

impl Cluster {
    pub(super) fn recover(&self, mut apps: Vec<SavedApp>, nodes: Vec<SavedNode>, knows_every_node: bool) {
        let shared = &self.shared;
        let mut awaited: BTreeMap<_, _> =
            nodes.into_iter().map(|node| (node.id.clone(), Awaited::new(node, true))).collect();
        let ams = apps.iter().filter_map(SavedApp::am_container).map(|am| (am.id, &am.node, true));
        let tasks = apps.iter().flat_map(SavedApp::running_tasks).map(|(id, node)| (id, node, false));
        for (id, node, is_am) in ams.chain(tasks) {
            let there = awaited.entry(node.id.clone()).or_insert_with(|| Awaited::unlisted(node));
            if is_am { there.ams.push(id) } else { there.tasks.push(id) }
        }
        // Without a live application there is no container to wait for.
        let must_wait = apps.iter().any(SavedApp::is_live) && !(knows_every_node && awaited.is_empty());
        shared.allocator.mailbox.send(Command::Recovering(must_wait));
        shared.recovery.await_nodes(awaited.len(), knows_every_node);
        for (id, Awaited { saved, is_stored, ams, mut tasks }) in awaited {
            tasks.sort_unstable();
            let stored = is_stored.then(|| saved.clone());
            let node = node::start(shared, RmNode::awaited(saved, ams, tasks, self.now()), stored);
            shared.directory.shard(&id).nodes.insert(id, node);
        }

        apps.sort_by_key(|app| (app.record.attempt().started, app.record.id));
        let (live, mut ended): (Vec<_>, Vec<_>) = (1..).zip(apps).partition(|(_, app)| app.is_live());
        ended.sort_by_key(|(_, app)| app.record.finished);
        for (_, app) in ended.drain(..ended.len().saturating_sub(shared.settings.max_completed_apps)) {
            shared.save(Change::ForgetApp(app.record.id));
        }
        // Those that run come first, so that limits on running applications hold back the others.
        let (running, waiting): (Vec<_>, Vec<_>) =
            live.into_iter().partition(|(_, app)| app.am_container().is_some());
        for (arrival, app) in ended.into_iter().chain(running).chain(waiting) {
            app::recover(shared, app, arrival);
        }

        if !must_wait {
            shared.resume();
        } else if !self.clock().is_manual() {
            let (cluster, wait) = (self.clone(), Duration::from_millis(self.config().scheduling_wait));
            actix::spawn(async move {
                tokio::time::sleep(wait).await;
                cluster.shared.resume();
            });
        }
    }

    pub(super) fn resume_if_due(&self) {
        if self.is_recovering() && self.now() - self.shared.recovery.started >= self.config().scheduling_wait
        {
            self.shared.resume();
        }
    }

    /// Whether scheduling waits for nodes after a restart.
    pub fn is_recovering(&self) -> bool {
        !self.shared.recovery.is_over()
    }

    /// The nodes of an earlier run that have neither registered nor expired.
    pub fn awaited_nodes(&self) -> usize {
        self.shared.recovery.awaited_nodes()
    }

    /// How many runs came before this one. It is part of every container id.
    pub fn epoch(&self) -> u32 {
        self.shared.epoch
    }
}
