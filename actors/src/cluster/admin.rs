//! What administrators do.  The caller has checked that they are.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use heddle_policy::config::{RefreshFault, SchedulerConfig};
use heddle_policy::lifecycle::hosts::{DecommissionType, HostLists};
use heddle_policy::lifecycle::labels::{Labels, check_unused};
use heddle_policy::lifecycle::{ErrorKind, NEVER};
use heddle_policy::{Name, NodeId, Resources};

use super::{Cluster, check_size};
use crate::journal::{Change, ConfEdits};
use crate::messages::{CallResult, Command, Event, NodeCall, Reply, call};

impl Cluster {
    /// A refused refresh changes nothing. The inner error lists the reasons.
    pub async fn refresh_queues(
        &self,
        config: Arc<SchedulerConfig>,
    ) -> CallResult<Result<(), Vec<RefreshFault>>> {
        let interval = config.heartbeat_interval;
        let outcome =
            call(|reply| self.shared.allocator.mailbox.send(Command::Refresh(config, reply))).await?;
        match &outcome {
            Ok(()) => {
                self.shared.heartbeat_interval.store(interval, Ordering::Relaxed);
                self.shared.announce(Event::Refresh { at: self.wall(), refusal: None });
            }
            Err(faults) => self.refuse_refresh(faults),
        }
        let outcome = self.shown(outcome).await;
        // The limit on waiting may have changed.
        self.tick_apps(NEVER);
        outcome
    }

    /// A refresh that comes of `scheduler-conf`, whose edits go from `old` to `new`.
    pub async fn change_queues(
        &self,
        config: Arc<SchedulerConfig>,
        old: ConfEdits,
        new: ConfEdits,
    ) -> CallResult<Result<(), Vec<RefreshFault>>> {
        self.in_turn(async move |cluster| {
            let faults = cluster.fresh_view().await?.check_refresh(&config);
            if !faults.is_empty() {
                cluster.refuse_refresh(&faults);
                return Ok(Err(faults));
            }
            cluster.store_in_place_of(Change::SchedulerConf(old.clone()), Change::SchedulerConf(new)).await?;
            let outcome = cluster.refresh_queues(config).await?;
            // An application may have entered a queue that was to go.
            if outcome.is_err() {
                cluster.shared.save(Change::SchedulerConf(old));
                cluster.stored_if_possible().await;
            }
            Ok(outcome)
        })
        .await
    }

    fn refuse_refresh(&self, faults: &[RefreshFault]) {
        self.refresh_refused(faults.iter().map(|fault| fault.to_string()).collect::<Vec<_>>().join("\n"));
    }

    /// Tells listeners of a refresh whose files could not be read.
    pub fn refresh_refused(&self, why: String) {
        self.shared.announce(Event::Refresh { at: self.wall(), refusal: Some(why) });
    }

    /// Replaces the include and exclude lists. Decommissioning nodes that they admit return to service.
    pub async fn refresh_nodes(&self, lists: HostLists, departure: DecommissionType) -> CallResult<()> {
        let lists = Arc::new(lists);
        self.in_turn(async move |cluster| {
            // The lists themselves are files. Only the time that nodes have to drain is stored.
            if let DecommissionType::Graceful(timeout) = departure {
                cluster.require_store()?;
                let draining = Some((lists.clone(), timeout));
                cluster.call_all_nodes(|reply| NodeCall::SaveDraining(draining.clone(), reply)).await?;
                if let Err(why) = cluster.stored().await {
                    cluster.call_all_nodes(|reply| NodeCall::SaveDraining(None, reply)).await?;
                    return Err(why);
                }
            }
            cluster.shared.hosts.replace(lists);
            cluster.call_all_nodes(|reply| NodeCall::ReviewLists(departure, reply)).await
        })
        .await
    }

    pub fn host_lists(&self) -> Arc<HostLists> {
        self.shared.hosts.lists()
    }

    /// Containers that no longer fit keep running. The size holds until the node registers again.
    pub async fn resize_node(&self, node: &NodeId, total: Resources) -> CallResult<()> {
        check_size(total, &self.config().types)?;
        self.call_node(node, |reply| NodeCall::Resize(total, reply)).await?;
        self.shown(()).await
    }

    pub fn labels(&self) -> Arc<Labels> {
        self.shared.labels.get()
    }

    /// Each with whether it is exclusive.
    pub async fn declare_labels(&self, labels: &[(Name, bool)]) -> CallResult<()> {
        let labels = labels.to_vec();
        self.change_labels(move |table| table.declaring(&labels)).await
    }

    /// A label that a queue names cannot be removed.
    pub async fn remove_labels(&self, labels: &[Name]) -> CallResult<()> {
        check_unused(labels, &*self.fresh_view().await?)?;
        let labels = labels.to_vec();
        self.change_labels(move |table| table.removing(&labels)).await
    }

    /// Port 0 stands for every node of the host, and the empty label for none.
    pub async fn assign_labels(&self, labels: &[(NodeId, Name)]) -> CallResult<()> {
        if self.shared.settings.nodes_label_themselves {
            let why = "Nodes label themselves here: yarn.node-labels.configuration-type is distributed.";
            return Err(ErrorKind::Unsupported.because(why));
        }
        let labels = labels.to_vec();
        self.change_labels(move |table| table.assigning(&labels)).await
    }

    async fn change_labels(
        &self,
        change: impl FnOnce(Labels) -> CallResult<Labels> + Send + 'static,
    ) -> CallResult<()> {
        if !self.config().labels_enabled {
            let why = "Node-label-based scheduling is disabled. Please check yarn.node-labels.enabled";
            return Err(ErrorKind::Unsupported.because(why));
        }
        self.in_turn(async move |cluster| {
            let old = cluster.labels();
            let new = Arc::new(change(Labels::clone(&old))?);
            cluster.store_in_place_of(Change::Labels(old), Change::Labels(new.clone())).await?;
            cluster.shared.labels.replace(new);
            cluster.call_all_nodes(NodeCall::ReviewLabel).await
        })
        .await
    }

    async fn call_all_nodes(&self, message: impl Fn(Reply<()>) -> NodeCall) -> CallResult<()> {
        // Also those whose first registration is under way, which may have read the old settings.
        let entries = self.shared.directory.shards().iter().flat_map(|shard| &shard.nodes);
        let mut nodes: Vec<_> = entries.map(|node| (node.key().clone(), node.mailbox.clone())).collect();
        nodes.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        let answers: Vec<_> = nodes.iter().map(|(_, node)| call(|reply| node.send(message(reply)))).collect();
        for answer in answers {
            answer.await??;
        }
        self.shown(()).await
    }
}
