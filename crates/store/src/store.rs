//! The handle through which the server writes. No call on it waits for a disk, except `open`.

use std::fmt::Display;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use heddle_actors::cluster::{CallResult, ErrorKind};
use heddle_actors::journal::{Change, Journal, StoreError, SyncCallback};
use heddle_policy::config::ResourceTypes;

use crate::hadoop::{self, ReadSettings};
use crate::writer::{Command, Writer};
use crate::zookeeper::ZooKeeperStore;
use crate::{Backend, Contents, Entry, Lease, PendingWrites, check_size};

pub struct Store {
    writer: Arc<Writer>,
    types: ResourceTypes,
    max_record: usize,
    /// `None` for a server that has no standby.
    lease: Option<Lease>,
    /// How many stored applications and lists of nodes could not be read at start-up.
    pub unreadable: usize,
}

fn unreadable(backend: &dyn Backend, why: impl Display) -> io::Error {
    io::Error::other(format!("the store {} cannot be read: {why}", backend.place()))
}

fn read(backend: &mut dyn Backend, types: &ResourceTypes) -> io::Result<Contents> {
    let records = backend.load().map_err(|why| unreadable(backend, why))?;
    Contents::read(records, types, backend.max_record()).map_err(|why| unreadable(backend, why))
}

impl Store {
    /// Reads everything, and starts the writer. It blocks.
    pub fn open(mut backend: Box<dyn Backend>, types: &ResourceTypes) -> io::Result<(Arc<Self>, Contents)> {
        let contents = read(&mut *backend, types)?;
        let pending = PendingWrites::new(types, backend.max_record(), &contents);
        Self::start(backend, pending, contents, types, None)
    }

    /// The same, for a store that is shared with Hadoop. Commit before storing the new epoch.
    pub fn open_shared(
        mut backend: ZooKeeperStore,
        settings: &ReadSettings,
        lease: Lease,
    ) -> io::Result<(Arc<Self>, Contents)> {
        let (mut contents, max_record) = (read(&mut backend, &settings.types)?, backend.max_record());
        let (writer, changes) =
            hadoop::merge(&mut contents, backend.take_hadoop_records(), settings, max_record)
                .map_err(|why| unreadable(&backend, why))?;
        let mut pending = PendingWrites::new(&settings.types, max_record, &contents);
        pending.share_with(writer);
        changes.into_iter().for_each(|entry| pending.add(entry));
        // Any of them may have left the cluster since.
        for node in contents.nodes.extract_if(.., |_| contents.follows_hadoop) {
            pending.add(Entry::Cluster(Change::ForgetNode(node.id)));
        }
        Self::start(Box::new(backend), pending, contents, &settings.types, Some(lease))
    }

    fn start(
        backend: Box<dyn Backend>,
        pending: PendingWrites,
        contents: Contents,
        types: &ResourceTypes,
        lease: Option<Lease>,
    ) -> io::Result<(Arc<Self>, Contents)> {
        let (place, max_record) = (backend.place(), backend.max_record());
        for (key, why) in &contents.unreadable {
            tracing::error!("the record {key} {place} is passed over: {why}");
        }
        let (writer, types, unreadable) =
            (Writer::start(backend, pending)?, types.clone(), contents.unreadable.len());
        Ok((Arc::new(Self { writer, types, max_record, lease, unreadable }), contents))
    }

    pub fn put(&self, entry: Entry) {
        self.writer.send(Command::Write(entry));
    }

    /// Returns once every earlier entry is on disk, or it is clear that it will not be soon.
    pub async fn flush(&self) -> Result<(), StoreError> {
        let (reply, answer) = tokio::sync::oneshot::channel();
        self.sync(Box::new(move |outcome| drop(reply.send(outcome))));
        answer.await.map_err(StoreError::new)?
    }

    pub fn is_short_of_space(&self) -> bool {
        self.writer.is_short_of_space.load(Ordering::Relaxed)
    }

    /// How many commits have succeeded, and how many have failed.
    pub fn commits(&self) -> (u64, u64) {
        (self.writer.commits.load(Ordering::Relaxed), self.writer.failures.load(Ordering::Relaxed))
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.writer.close();
    }
}

impl Journal for Store {
    fn write(&self, change: Change) {
        self.put(Entry::Cluster(change));
    }

    fn sync(&self, done: SyncCallback) {
        self.writer.send(Command::Sync(done));
    }

    fn sync_soon(&self, done: SyncCallback) {
        self.writer.send(Command::SyncSoon(done));
    }

    fn once_saved(&self, then: Box<dyn FnOnce() + Send>) {
        self.writer.send(Command::OnceSaved(then));
    }

    fn check(&self, change: &Change) -> CallResult<()> {
        if self.is_short_of_space() {
            let why = "the store's disk is full. What space is left is kept for running applications.";
            return Err(ErrorKind::unsaved(why));
        }
        check_size(change, &self.types, self.max_record)
    }

    fn fault(&self) -> Option<StoreError> {
        self.writer.fault()
    }

    fn is_leading(&self) -> bool {
        self.lease.as_ref().is_none_or(Lease::holds)
    }
}
