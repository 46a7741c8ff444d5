//! What a node needs to know of the rest of the cluster, and what it tells it.

use std::sync::Arc;

use super::{LaunchOrder, NodeRecord};
use crate::container::{Container, Generation, NodeInfo};
use crate::lifecycle::LifecycleSettings;
use crate::lifecycle::app::RmContainerEvent;
use crate::lifecycle::hosts::HostLists;
use crate::lifecycle::labels::Labels;
use crate::{AppId, AttemptId, ContainerId, Millis, Name, Resources};

pub trait NodeContext {
    /// On the steady clock, which deadlines go by.
    fn now(&self) -> Millis;
    /// How far the wall clock is ahead of the steady one.
    fn wall_offset(&self) -> i64;
    fn settings(&self) -> &LifecycleSettings;
    /// For how long, in all, the server has been too busy to listen.
    fn paused(&self) -> Millis;
    /// Containers of a lower epoch were granted by an earlier run of the server.
    fn epoch(&self) -> u32;
    fn heartbeat_interval(&self) -> Millis;
    fn host_lists(&self) -> Arc<HostLists>;
    fn labels(&self) -> Arc<Labels>;
    fn new_generation(&mut self) -> Generation;
    /// Whether offering a node with this much room could change anything.
    fn wants(&self, free: &Resources) -> bool;
    /// True also for an application that is unknown.
    fn is_over(&self, app: AppId) -> bool;
    /// The applications that have come to be over since the last call, or `None` if too many to list.
    fn newly_over(&mut self) -> Option<Vec<AppId>>;
    /// How many allocate calls an application's AMs have been answered. `None` if it is over, or would
    /// not outlast a restart.
    fn replies_to(&self, app: AppId) -> Option<u64>;
    fn emit(&mut self, effect: NodeEffect<'_>);
}

#[derive(Debug)]
pub enum NodeEffect<'a> {
    TellScheduler(Generation, NodeChange),
    /// Grants that no longer fit, or were made for an earlier registration of the node.
    HandBack(Vec<Arc<Container>>),
    /// A container's growth no longer fits, so its earlier version stands.
    HandBackGrowth {
        grown: Arc<Container>,
        earlier: Arc<Container>,
    },
    /// A container that was fetched and never launched.
    Expire(ContainerId),
    /// For the applications of these containers.
    ContainerEvents(Vec<RmContainerEvent>),
    /// The node has been told to start this attempt's AM.
    Launched(AttemptId),
    Order(LaunchOrder),
    /// A node that was awaited after a restart is back, or has been given up.
    AccountedFor,
    /// The record changed in more than its running figures. `was` is absent for a new node.
    Changed {
        was: Option<super::NodeState>,
        record: &'a NodeRecord,
    },
}

/// A change to the scheduler's state.
#[derive(Debug, PartialEq)]
pub enum NodeChange {
    Add {
        info: Arc<NodeInfo>,
        total: Resources,
        label: Name,
    },
    /// Containers that run already, each with whether its ask carried a label.
    Adopt(Vec<(Arc<Container>, bool)>),
    Report {
        finished: Vec<ContainerId>,
        offer: bool,
    },
    Remove,
    Resize(Resources),
    Relabel(Name),
    HttpPort(u16),
    Drain(bool),
    Silent(bool),
}
