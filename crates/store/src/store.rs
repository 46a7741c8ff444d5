//! The handle through which the server writes. No call on it waits for a disk, except `open`.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use crossbeam_channel::Sender;
use heddle_actors::cluster::{CallResult, ErrorKind};
use heddle_actors::journal::{Change, Journal, StoreError, SyncCallback};
use heddle_policy::config::ResourceTypes;

use crate::writer::{Command, Status};
use crate::{Backend, Contents, Entry, Lease, PendingWrites, check_size, writer};

pub struct Store {
    commands: Sender<Command>,
    status: Arc<Status>,
    types: ResourceTypes,
    max_record: usize,
    /// `None` for a server that has no standby.
    lease: Option<Lease>,
    /// How many stored applications and lists of nodes could not be read at start-up.
    pub unreadable: usize,
}

impl Store {
    /// Reads everything, and starts the writer. It blocks.
    pub fn open(
        mut backend: Box<dyn Backend>,
        types: &ResourceTypes,
        lease: Option<Lease>,
    ) -> io::Result<(Arc<Self>, Contents)> {
        let (place, max_record) = (backend.place(), backend.max_record());
        let contents = backend
            .load()
            .and_then(|records| Contents::read(records, types, max_record).map_err(io::Error::other));
        let contents =
            contents.map_err(|why| io::Error::other(format!("the store {place} cannot be read: {why}")))?;
        for (key, why) in &contents.unreadable {
            tracing::error!("the record {key} in {place} is passed over: {why}");
        }
        let (commands, status) = writer::start(backend, PendingWrites::new(types, max_record, &contents))?;
        let (types, unreadable) = (types.clone(), contents.unreadable.len());
        Ok((Arc::new(Self { commands, status, types, max_record, lease, unreadable }), contents))
    }

    pub fn put(&self, entry: Entry) {
        self.send(Command::Write(entry));
    }

    /// Returns once every earlier entry is on disk, or it is clear that it will not be soon.
    pub async fn flush(&self) -> Result<(), StoreError> {
        let (reply, answer) = tokio::sync::oneshot::channel();
        self.sync(Box::new(move |outcome| drop(reply.send(outcome))));
        answer.await.map_err(StoreError::new)?
    }

    pub fn is_short_of_space(&self) -> bool {
        self.status.is_short_of_space.load(Ordering::Relaxed)
    }

    /// How many commits have succeeded, and how many have failed.
    pub fn commits(&self) -> (u64, u64) {
        (self.status.commits.load(Ordering::Relaxed), self.status.failures.load(Ordering::Relaxed))
    }

    fn send(&self, command: Command) {
        // The writer lives as long as this sender.
        let _ = self.commands.send(command);
    }
}

impl Journal for Store {
    fn write(&self, change: Change) {
        self.put(Entry::Cluster(change));
    }

    fn sync(&self, done: SyncCallback) {
        self.send(Command::Sync(done));
    }

    fn sync_soon(&self, done: SyncCallback) {
        self.send(Command::SyncSoon(done));
    }

    fn once_saved(&self, then: Box<dyn FnOnce() + Send>) {
        self.send(Command::OnceSaved(then));
    }

    fn check(&self, change: &Change) -> CallResult<()> {
        if self.is_short_of_space() {
            let why = "the store's disk is full. What space is left is kept for running applications.";
            return Err(ErrorKind::unsaved(why));
        }
        check_size(change, &self.types, self.max_record)
    }

    fn fault(&self) -> Option<StoreError> {
        self.status.fault.lock().clone()
    }

    fn is_leading(&self) -> bool {
        self.lease.as_ref().is_none_or(Lease::holds)
    }
}
