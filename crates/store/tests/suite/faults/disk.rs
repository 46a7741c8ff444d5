//! A store that commits only when told to. It holds the real records, and a failure tears a commit.

use heddle_actors::journal::StoreError;
use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use heddle_actors::cluster::{CallResult, SavedApp};
use heddle_actors::journal::{Change, Journal, Recovery, SyncCallback};
use heddle_policy::AppId;
use heddle_policy::config::ResourceTypes;
use heddle_store::{Contents, Entry, PendingWrites, RmEpoch, check_size};
use parking_lot::Mutex;

const MAX_RECORD: usize = 1 << 20;

pub type Records = BTreeMap<String, Vec<u8>>;

pub struct Disk(Mutex<State>);

struct State {
    records: Records,
    draft: PendingWrites,
    callbacks: Vec<SyncCallback>,
    patient: Vec<Box<dyn FnOnce() + Send>>,
    has_failed: bool,
    commits_at_once: bool,
    is_deposed: bool,
}

fn read(records: &Records) -> Contents {
    Contents::read(records.clone().into_iter().collect(), &ResourceTypes::default(), MAX_RECORD).unwrap()
}

impl Disk {
    pub fn open(records: Records, now: u64) -> (Arc<Self>, Recovery) {
        let types = ResourceTypes::default();
        let contents = read(&records);
        let (run, mut draft) =
            (RmEpoch::after(contents.run, now), PendingWrites::new(&types, MAX_RECORD, &contents));
        let Contents { apps, nodes, labels, unreadable, .. } = contents;
        assert_eq!(unreadable, []);
        draft.add(Entry::Run(run));
        let (callbacks, patient, has_failed, commits_at_once, is_deposed) = Default::default();
        let state = State { records, draft, callbacks, patient, has_failed, commits_at_once, is_deposed };
        let disk = Arc::new(Self(state.into()));
        disk.commit();
        (
            disk.clone(),
            Recovery {
                journal: disk,
                epoch: run.epoch,
                timestamp: run.timestamp,
                apps,
                nodes,
                knows_every_node: true,
                labels,
            },
        )
    }

    /// What a crash at this moment would leave.
    pub fn contents(&self) -> Contents {
        read(&self.0.lock().records)
    }

    pub fn app(&self, id: AppId) -> Option<SavedApp> {
        self.contents().apps.into_iter().find(|app| app.record.id == id)
    }

    pub fn bytes(&self) -> usize {
        self.0.lock().records.values().map(Vec::len).sum()
    }

    /// From now on nobody waits.
    pub fn commit_at_once(&self) {
        self.0.lock().commits_at_once = true;
    }

    /// From now on everybody who waits is refused, until the next commit.
    pub fn break_down(&self) {
        self.fail(|| false);
    }

    pub fn depose(&self) {
        self.0.lock().is_deposed = true;
    }

    fn hurry(&self) {
        let (commits_at_once, has_failed) =
            Some(self.0.lock()).map(|it| (it.commits_at_once, it.has_failed)).unwrap();
        match (commits_at_once, has_failed) {
            (true, false) => self.commit(),
            (true, true) => self.break_down(),
            (false, _) => {}
        }
    }

    pub fn commit(&self) {
        let mut state = self.0.lock();
        state.write(|| true);
        state.has_failed = false;
        let (callbacks, patient) = (mem::take(&mut state.callbacks), mem::take(&mut state.patient));
        drop(state);
        callbacks.into_iter().for_each(|done| done(Ok(())));
        patient.into_iter().for_each(|then| then());
    }

    /// The records for which `lands` says so are written all the same.
    pub fn fail(&self, lands: impl FnMut() -> bool) {
        let mut state = self.0.lock();
        let batch = state.write(lands);
        state.draft.put_back(batch);
        state.has_failed = true;
        let callbacks = mem::take(&mut state.callbacks);
        drop(state);
        callbacks.into_iter().for_each(|done| done(Err(StoreError::new("the disk is full"))));
    }

    /// What the next run finds.
    pub fn crash(&self, lands: impl FnMut() -> bool) -> Records {
        let mut state = self.0.lock();
        state.write(lands);
        (state.callbacks, state.patient) = Default::default();
        state.records.clone()
    }
}

impl State {
    fn write(&mut self, mut lands: impl FnMut() -> bool) -> heddle_store::Batch {
        let batch = self.draft.take();
        for (key, value) in batch.iter().filter(|_| lands()) {
            match value {
                Some(value) => self.records.insert(key.clone(), value.clone()),
                None => self.records.remove(key),
            };
        }
        batch
    }
}

impl Journal for Disk {
    fn write(&self, change: Change) {
        self.0.lock().draft.add(Entry::Cluster(change));
    }

    fn sync(&self, done: SyncCallback) {
        self.0.lock().callbacks.push(done);
        self.hurry();
    }

    fn sync_soon(&self, done: SyncCallback) {
        self.sync(done);
    }

    fn once_saved(&self, then: Box<dyn FnOnce() + Send>) {
        self.0.lock().patient.push(then);
        self.hurry();
    }

    fn check(&self, change: &Change) -> CallResult<()> {
        check_size(change, &ResourceTypes::default(), MAX_RECORD)
    }

    fn fault(&self) -> Option<StoreError> {
        self.0.lock().has_failed.then(|| StoreError::new("the disk is full"))
    }

    fn is_leading(&self) -> bool {
        !self.0.lock().is_deposed
    }
}
