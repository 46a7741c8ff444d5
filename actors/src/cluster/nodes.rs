//! Calls from nodes, and what is known of them.

use std::sync::Arc;
use std::time::Instant;

use heddle_policy::NodeId;
use heddle_policy::container::Container;
use tokio::sync::mpsc;

use super::{
    CallError, CallResult, Cluster, Heartbeat, HeartbeatReply, LaunchOrder, Node, NodeRecord, NodeRegistered,
    NodeRegistration, NodeState, Reply, call,
};
use crate::node::{NodeCall, NodeEntry};

impl Cluster {
    /// Adds a node, or reconnects one: it keeps the containers that it lists as running.
    /// [`super::ErrorKind::NodeBarred`] tells the node to shut down.
    pub async fn register_node(&self, registration: NodeRegistration) -> CallResult<NodeRegistered> {
        registration.check(&self.config())?;
        let id = registration.id.clone();
        let nodes = &self.0.shard(&id).nodes;
        if !nodes.contains_key(&id) && !self.0.hosts.load().admits(&id.host, registration.address.as_deref())
        {
            return Err(CallError::barred_node(&id));
        }
        call(|reply| {
            let start = || NodeEntry::start(&self.0, Node::new(registration.id.clone()), None);
            let node = nodes.entry(id).or_insert_with(start);
            node.register(registration, reply);
        })
        .await?
    }

    /// [`super::ErrorKind::NodeBarred`] tells the node to shut down, and any other error to register again.
    pub async fn heartbeat(&self, node: &NodeId, heartbeat: Heartbeat) -> CallResult<HeartbeatReply> {
        let started = Instant::now();
        let reply = self.call_node(node, |reply| NodeCall::Heartbeat(heartbeat, reply)).await;
        self.0.heartbeat_seconds.record(started.elapsed());
        self.require_leading().and(reply)
    }

    /// The node is shutting down, and its containers go with it.
    pub async fn unregister_node(&self, node: &NodeId) -> CallResult<()> {
        self.call_node(node, NodeCall::Unregister).await
    }

    /// The connection on which the node heartbeats has closed. An agent gets no work until its next heartbeat.
    pub fn node_hung_up(&self, node: &NodeId) {
        self.0.tell_node(node, NodeCall::HungUp);
    }

    /// The AMs to start and stop on nodes of [`super::LaunchBy::Call`]. Only the first caller gets them,
    /// and answers each start with [`Self::am_launched`] or [`Self::am_launch_failed`].
    pub fn take_launch_orders(&self) -> Option<mpsc::UnboundedReceiver<LaunchOrder>> {
        self.0.launch_reader.lock().take()
    }

    /// The position in [`Self::shards`] of the thread that this node's actor is on.
    pub fn shard_of_node(&self, node: &NodeId) -> usize {
        self.0.shard_index(node)
    }

    pub fn node(&self, id: &NodeId) -> Option<NodeRecord> {
        self.0.shard(id).nodes.get(id)?.board.record().map(|node| self.on_wall_clock(node))
    }

    /// Every node in order of id, inactive ones too.
    pub fn nodes(&self) -> Vec<NodeRecord> {
        let mut records = self.each_node(|node| node.board.record().map(|node| self.on_wall_clock(node)));
        records.sort_unstable_by(|a, b| a.id.cmp(&b.id));
        records
    }

    /// Every state, with the number of nodes in it.
    pub fn node_counts(&self) -> Vec<(NodeState, usize)> {
        let states = self.each_node(|node| node.board.state());
        let count = |&wanted| (wanted, states.iter().filter(|&&state| state == wanted).count());
        NodeState::ALL.iter().map(count).collect()
    }

    /// The containers on a node, in order of id.
    pub async fn node_containers(&self, node: &NodeId) -> CallResult<Vec<Arc<Container>>> {
        self.call_node(node, NodeCall::Containers).await
    }

    fn on_wall_clock(&self, node: NodeRecord) -> NodeRecord {
        node.on_wall_clock(self.clock().wall_offset())
    }

    fn each_node<T>(&self, pick: impl Fn(&NodeEntry) -> Option<T>) -> Vec<T> {
        let entries = self.0.shards.iter().flat_map(|shard| &shard.nodes);
        entries.filter_map(|node| pick(&node)).collect()
    }

    pub(super) async fn call_node<T>(
        &self,
        id: &NodeId,
        message: impl FnOnce(Reply<T>) -> NodeCall,
    ) -> CallResult<T> {
        let answer =
            self.0.shard(id).nodes.get(id).map(|node| call(move |reply| node.mailbox.send(message(reply))));
        answer.ok_or_else(|| CallError::unknown_node(id))?.await?
    }
}
