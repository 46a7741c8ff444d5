//! Where each node and app actor is.

use std::hash::{BuildHasher, Hash};
use std::thread::Thread;

use actix::ArbiterHandle;
use dashmap::DashMap;
use heddle_policy::lifecycle::app::RmContainerEvent;
use heddle_policy::{AppId, Millis, NodeId};
use parking_lot::Mutex;
use rustc_hash::FxBuildHasher;

use super::event_buffer::Wake;
use super::{AppHandle, NodeHandle};
use crate::messages::{AppCall, NodeCall};

/// One thread, and the actors on it. An actor ends when its entry is removed.
pub(crate) struct Shard {
    pub arbiter: ArbiterHandle,
    pub thread: Thread,
    pub nodes: DashMap<NodeId, NodeHandle, FxBuildHasher>,
    pub apps: DashMap<AppId, AppHandle, FxBuildHasher>,
}

pub(crate) struct Directory {
    shards: Vec<Shard>,
    /// Applications that have not been woken for the events in their buffers.
    apps_with_unread: Mutex<Vec<AppId>>,
}

impl Directory {
    pub(crate) fn new(threads: impl Iterator<Item = (ArbiterHandle, Thread)>) -> Self {
        let shard = |(arbiter, thread)| Shard {
            arbiter,
            thread,
            nodes: DashMap::default(),
            apps: DashMap::default(),
        };
        Self { shards: threads.map(shard).collect(), apps_with_unread: Mutex::default() }
    }

    pub(crate) fn shards(&self) -> &[Shard] {
        &self.shards
    }

    pub(crate) fn shard_index(&self, id: &impl Hash) -> usize {
        // The maps inside a shard use the lowest and highest bits of the same hash.
        (FxBuildHasher.hash_one(id) >> 24) as usize % self.shards.len()
    }

    pub(crate) fn shard(&self, id: &impl Hash) -> &Shard {
        &self.shards[self.shard_index(id)]
    }

    /// The call is dropped if the node is unknown.
    pub(crate) fn tell_node(&self, id: &NodeId, call: NodeCall) {
        if let Some(node) = self.shard(id).nodes.get(id) {
            node.mailbox.send(call);
        }
    }

    /// The call is dropped if the app is unknown.
    pub(crate) fn tell_app(&self, id: AppId, call: AppCall) {
        if let Some(app) = self.shard(&id).apps.get(&id) {
            app.mailbox.send(call);
        }
    }

    /// The event is dropped if the app is unknown.
    pub(crate) fn post_event(&self, at: Millis, event: RmContainerEvent) {
        let id = event.app();
        let Some(app) = self.shard(&id).apps.get(&id) else { return };
        match app.status.event_buffer.put(at, event) {
            Wake::Now => app.mailbox.send(AppCall::ReadEvents),
            Wake::Soon => self.apps_with_unread.lock().push(id),
            Wake::AlreadyDue => {}
        }
    }

    /// Wakes the applications that have events waiting, and says whether there were any.
    pub(crate) fn deliver_events(&self) -> bool {
        let mut due = std::mem::take(&mut *self.apps_with_unread.lock());
        due.sort_unstable();
        due.dedup();
        due.iter().for_each(|&app| self.tell_app(app, AppCall::ReadEvents));
        !due.is_empty()
    }
}
