//! What the actors need of a store. No call waits for a disk.

use std::sync::Arc;

use heddle_policy::lifecycle::CallError;
use heddle_policy::lifecycle::app::{ContainerEvent, SavedApp};
use heddle_policy::lifecycle::labels::Labels;
use heddle_policy::lifecycle::node::SavedNode;
use heddle_policy::{AppId, NodeId};

/// Changes on top of `capacity-scheduler.xml`. `None` removes a key.
pub type ConfEdits = Vec<(String, Option<String>)>;

pub enum Change {
    App(Box<SavedApp>),
    Containers(AppId, Vec<ContainerEvent>),
    ForgetApp(AppId),
    Node(SavedNode),
    ForgetNode(NodeId),
    Labels(Arc<Labels>),
    SchedulerConf(ConfEdits),
}

/// Why changes are not on disk. Its text goes into the refusals that callers get.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}")]
pub struct StoreError {
    cause: String,
}

impl StoreError {
    pub fn new(cause: impl ToString) -> Self {
        Self { cause: cause.to_string() }
    }
}

/// Is told that the changes are on disk, or why they are not.
pub type SyncCallback = Box<dyn FnOnce(Result<(), StoreError>) + Send>;

pub trait Journal: Send + Sync {
    /// A change that cannot be written now is kept until it can, or until a later one replaces it.
    fn write(&self, change: Change);

    /// Answers, in bounded time, for every earlier change.
    fn sync(&self, done: SyncCallback);

    /// As [`Self::sync`], but it may wait some milliseconds for others to share the commit.
    fn sync_soon(&self, done: SyncCallback);

    /// Calls `then` once every earlier change is on disk, however long that takes.
    fn once_saved(&self, then: Box<dyn FnOnce() + Send>);

    /// Refuses a new application, or new settings, for which the store has no room.
    fn check(&self, change: &Change) -> Result<(), CallError>;

    /// Why nothing can be written at present.
    fn fault(&self) -> Option<StoreError>;
    /// False once another server may have taken over.
    fn is_leading(&self) -> bool;
}

/// What an earlier run left, and where this one writes.
pub struct Recovery {
    pub journal: Arc<dyn Journal>,
    /// Both are above those of every earlier run, and on disk already.
    pub epoch: u32,
    pub timestamp: u64,
    pub apps: Vec<SavedApp>,
    pub nodes: Vec<SavedNode>,
    /// False after Hadoop has led, since it stores no nodes.
    pub knows_every_node: bool,
    pub labels: Labels,
}
