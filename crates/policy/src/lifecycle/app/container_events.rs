//! What is stored of an application's tasks: which its AM was given, and which it has heard the end of.
//!
//! After a restart this says what a node that stays away, or returns empty, has lost, and where logs are.

use std::mem;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::RmApp;
use crate::ContainerId;
use crate::container::NodeInfo;

/// Older events are dropped only after this many containers have been forgotten, or as many as run.
const FORGOTTEN_PER_CHECKPOINT: u64 = 1024;

#[derive(Clone, Debug, PartialEq)]
pub enum ContainerEvent {
    Fetched(ContainerId, Arc<NodeInfo>),
    /// With its exit status. It is in a reply to the AM, or its attempt is over.
    Ended(ContainerId, i32),
    /// The AM has called again, so it has heard of every earlier end.
    Confirmed,
    /// Every running task is listed again next. Once that is confirmed, earlier events matter only for the
    /// logs of so many ended containers.
    Checkpoint {
        ended_kept: usize,
    },
}

/// The events that have yet to go to the store.
#[derive(Debug)]
pub(super) struct ContainerEvents {
    /// `None` if nothing is stored.
    unsaved: Option<Vec<ContainerEvent>>,
    needs_confirming: bool,
    forgotten_at_checkpoint: u64,
}

impl ContainerEvents {
    pub(crate) fn new(has_store: bool) -> Self {
        Self { unsaved: has_store.then(Vec::new), needs_confirming: false, forgotten_at_checkpoint: 0 }
    }

    pub(crate) fn fetched<'a>(&mut self, tasks: impl IntoIterator<Item = (ContainerId, &'a Arc<NodeInfo>)>) {
        if let Some(unsaved) = &mut self.unsaved {
            unsaved.extend(tasks.into_iter().map(|(id, node)| ContainerEvent::Fetched(id, node.clone())));
        }
    }

    pub(crate) fn ended(&mut self, tasks: impl IntoIterator<Item = (ContainerId, i32)>) {
        if let Some(unsaved) = &mut self.unsaved {
            let before = unsaved.len();
            unsaved.extend(tasks.into_iter().map(|(id, status)| ContainerEvent::Ended(id, status)));
            self.needs_confirming |= unsaved.len() > before;
        }
    }

    pub(crate) fn confirm(&mut self) {
        if let Some(unsaved) = self.unsaved.as_mut().filter(|_| mem::take(&mut self.needs_confirming)) {
            unsaved.push(ContainerEvent::Confirmed);
        }
    }
}

impl RmApp {
    pub fn take_container_events(&mut self) -> Vec<ContainerEvent> {
        self.events.unsaved.as_mut().map(mem::take).unwrap_or_default()
    }

    /// Call it only while no end waits to be told to the AM.
    pub(super) fn checkpoint_if_due(&mut self) {
        let forgotten = self.history.forgotten - self.events.forgotten_at_checkpoint;
        let is_due = forgotten >= FORGOTTEN_PER_CHECKPOINT.max(self.live.count() as u64);
        let Some(unsaved) = self.events.unsaved.as_mut().filter(|_| is_due) else { return };
        unsaved.push(ContainerEvent::Checkpoint { ended_kept: self.history.count() });
        (self.events.forgotten_at_checkpoint, self.events.needs_confirming) = (self.history.forgotten, true);
        let tasks = self.live.select(|held| held.is_fetched() && !held.container.is_am);
        let awaited = self.recovered.iter().flat_map(|recovered| &recovered.awaited);
        self.events.fetched(tasks.iter().map(|task| (task.id, &task.node)));
        self.events.fetched(awaited.map(|(&id, node)| (id, node)));
    }
}

/// A task that has ended, with its node and exit status.
pub(crate) type EndedTask = (ContainerId, Arc<NodeInfo>, i32);

/// What the stored events of one application add up to.
#[derive(Clone, Debug, Default)]
pub struct SavedTasks {
    /// Their AM believes that they run.
    pub running: FxHashMap<ContainerId, Arc<NodeInfo>>,
    /// Oldest first.
    pub ended: Vec<EndedTask>,
    /// How many of `ended` the AM is known to have heard of.
    pub confirmed: usize,
    /// The ended tasks that are no longer on record.
    pub forgotten: u64,
    /// Whether the oldest events have been dropped.
    pub is_trimmed: bool,
}

impl SavedTasks {
    pub fn add(&mut self, event: ContainerEvent) {
        match event {
            ContainerEvent::Fetched(id, node) => drop(self.running.insert(id, node)),
            ContainerEvent::Ended(id, status) => match self.running.remove(&id) {
                Some(node) => self.ended.push((id, node, status)),
                // Either its start has been dropped, or its end was told again after a restart.
                None => self.forgotten += u64::from(self.is_trimmed),
            },
            ContainerEvent::Confirmed => self.confirmed = self.ended.len(),
            ContainerEvent::Checkpoint { .. } => {}
        }
    }
}
