//! What a node actor hears from everyone but the allocator.

use std::sync::Arc;

use heddle_policy::container::Container;
use heddle_policy::lifecycle::hosts::{DecommissionType, HostLists};
use heddle_policy::lifecycle::node::{
    AmLaunch, Heartbeat, HeartbeatReply, NodeRegistered, NodeRegistration, Signal,
};
use heddle_policy::{ContainerId, Millis, Resources};

use super::Reply;

pub(crate) enum NodeCall {
    Register(Box<NodeRegistration>, Reply<NodeRegistered>),
    Heartbeat(Heartbeat, Reply<HeartbeatReply>),
    Unregister(Reply<()>),
    Launch(AmLaunch),
    ExpireUnlessLaunched(ContainerId),
    Signal(ContainerId, Signal, Reply<()>),
    Resize(Resources, Reply<()>),
    /// Stores how it would drain under these lists. `None` takes that back.
    SaveDraining(Option<(Arc<HostLists>, Option<Millis>)>, Reply<()>),
    HungUp,
    ReviewLists(DecommissionType, Reply<()>),
    ReviewLabel(Reply<()>),
    Containers(Reply<Vec<Arc<Container>>>),
    Free(Reply<Resources>),
    Tick,
}
