//! Turns changes into writes of Hadoop's znodes. A znode that would not change is not written.

use std::collections::{BTreeMap, BTreeSet};

use heddle_actors::cluster::SavedApp;
use heddle_actors::journal::Change;
use heddle_policy::AppId;
use heddle_policy::config::ResourceTypes;
use heddle_wire::delegation::{IDENTIFIER_FIELD, write_key};
use heddle_wire::keys::Key;
use heddle_wire::raw_fields;
use heddle_wire::{Message, messages as pb};
use rustc_hash::FxHashMap;
use sha1::{Digest, Sha1};

use super::layout::CURRENT_VERSION;
use super::{Layout, app_writer};
use crate::app::Pairing;
use crate::{Batch, DelegationKeys, Entry, KEY_PURPOSES, SavedKeys, SavedToken};

pub(crate) struct Writer {
    layout: Layout,
    types: ResourceTypes,
    max_record: usize,
    /// A digest of each znode, as it will be once every batch so far is committed.
    digests: BTreeMap<String, u64>,
    pub(super) app_paths: FxHashMap<AppId, String>,
    pub(super) token_paths: FxHashMap<i32, String>,
    pub(super) key_ids: BTreeSet<i32>,
    /// The records of the live applications that were read from the store.
    pub(super) stored_apps: FxHashMap<AppId, Vec<u8>>,
    queue_changes: u64,
    /// It derives client-to-AM keys.
    attempt_key: Key,
}

fn digest(bytes: &[u8]) -> u64 {
    Sha1::digest(bytes)[..8].iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

/// The znodes below one. No other sorts between them, since `0` follows the slash.
pub(super) fn below<'a, T>(
    znodes: &'a BTreeMap<String, T>,
    path: &str,
) -> impl Iterator<Item = (&'a String, &'a T)> + use<'a, T> {
    znodes.range(format!("{path}/")..format!("{path}0"))
}

impl Writer {
    pub(super) fn new(
        layout: Layout,
        znodes: &BTreeMap<String, Vec<u8>>,
        types: &ResourceTypes,
        max_record: usize,
    ) -> Self {
        let count =
            layout.queues().and_then(|[_, count]| str::from_utf8(znodes.get(&count)?).ok()?.parse().ok());
        Self {
            layout,
            types: types.clone(),
            max_record,
            digests: znodes.iter().map(|(path, bytes)| (path.clone(), digest(bytes))).collect(),
            app_paths: FxHashMap::default(),
            token_paths: FxHashMap::default(),
            key_ids: BTreeSet::new(),
            stored_apps: FxHashMap::default(),
            queue_changes: count.unwrap_or(0),
            attempt_key: Key::random(0),
        }
    }

    /// For an application, it returns what ties Heddle's own record to these.
    pub fn add(&mut self, entry: &Entry, batch: &mut Batch) -> Option<Pairing> {
        match entry {
            Entry::Cluster(Change::App(saved)) => return Some(self.put_app(saved, batch)),
            Entry::Cluster(Change::ForgetApp(id)) => {
                self.stored_apps.remove(id);
                self.app_paths.remove(id).into_iter().for_each(|path| self.remove(&path, batch));
            }
            Entry::Run(run) => {
                let next = pb::Epoch { epoch: i64::from(run.epoch) + 1 };
                self.put(self.layout.epoch(), next.encode_to_vec(), batch);
            }
            Entry::Keys(keys) => self.put_keys(keys, batch),
            Entry::DelegationKeys(keys) => self.put_delegation_keys(keys, batch),
            Entry::DelegationToken(number, Some(token)) => self.put_token(*number, token, batch),
            Entry::DelegationToken(number, None) => {
                self.token_paths.remove(number).into_iter().for_each(|path| self.remove(&path, batch));
            }
            Entry::HadoopQueues(settings) => self.put_queues(settings, batch),
            Entry::Cluster(_) | Entry::Imported(_) => {}
        }
        None
    }

    /// Of an application's znode and its attempts'.
    pub(super) fn digest_of(&self, path: &str) -> u64 {
        let attempts = below(&self.digests, path).map(|(_, digest)| digest);
        self.digests.get(path).into_iter().chain(attempts).fold(0, |sum, &digest| sum.wrapping_add(digest))
    }

    fn put_app(&mut self, saved: &SavedApp, batch: &mut Batch) -> Pairing {
        let id = saved.record.id;
        let path = self.app_paths.entry(id).or_insert_with(|| self.layout.app(&id.to_string())).clone();
        let bytes = app_writer::app(saved, self.stored_apps.get(&id).map(Vec::as_slice), &self.types);
        if let Some(stored) = self.stored_apps.get_mut(&id).filter(|_| saved.record.state.is_final()) {
            stored.clone_from(&bytes);
        }
        // Hadoop takes a submission up to the very limit. Such a record stays as it is until its application ends.
        if bytes.len() <= self.max_record {
            self.put(path.clone(), bytes, batch);
        }
        let attempts = saved.record.attempts.iter().filter_map(|attempt| {
            let bytes = app_writer::attempt(saved, attempt, &self.attempt_key, &self.types)?;
            Some((format!("{path}/{}", attempt.id), bytes))
        });
        let attempts: BTreeMap<_, _> = attempts.collect();
        let stored: Vec<_> = below(&self.digests, &path).map(|(path, _)| path.clone()).collect();
        stored.iter().filter(|path| !attempts.contains_key(*path)).for_each(|path| self.remove(path, batch));
        attempts.into_iter().for_each(|(path, bytes)| self.put(path, bytes, batch));
        Pairing { digest: self.digest_of(&path), has_context: !saved.launch.context.is_empty() }
    }

    pub(super) fn learn_keys(&mut self, keys: &SavedKeys) {
        let [.., attempt] = KEY_PURPOSES;
        if let Some(key) = master_keys(keys, attempt).next() {
            self.attempt_key = Key::new(key);
        }
    }

    fn put_keys(&mut self, keys: &SavedKeys, batch: &mut Batch) {
        self.learn_keys(keys);
        let [_, _, master, _] = KEY_PURPOSES;
        let mut ring = master_keys(keys, master);
        if let Some(current_master_key) = ring.next() {
            let state = pb::AmRmTokenSecretManagerState { current_master_key, next_master_key: ring.next() };
            self.put(self.layout.am_keys(), state.encode_to_vec(), batch);
        }
        if !self.digests.contains_key(&self.layout.version()) {
            self.put(self.layout.version(), CURRENT_VERSION.encode_to_vec(), batch);
        }
    }

    fn put_delegation_keys(
        &mut self,
        DelegationKeys { last_sequence_number, keys }: &DelegationKeys,
        batch: &mut Batch,
    ) {
        let before = std::mem::replace(&mut self.key_ids, keys.iter().map(|key| key.id).collect());
        for id in &before - &self.key_ids {
            self.remove(&self.layout.key(id), batch);
        }
        for key in keys {
            let master = pb::MasterKey { key_id: key.id, bytes: key.bytes.clone() };
            self.put(self.layout.key(key.id), write_key(&master, key.expires), batch);
        }
        self.put(self.layout.sequence_number(), last_sequence_number.to_be_bytes().into(), batch);
    }

    fn put_token(&mut self, number: i32, token: &SavedToken, batch: &mut Batch) {
        let data =
            pb::RmDelegationTokenIdentifierData { renew_date: token.expires as i64, ..Default::default() };
        let path = self.token_paths.entry(number).or_insert_with(|| self.layout.token(number)).clone();
        self.put(
            path,
            raw_fields::replace(&data.encode_to_vec(), IDENTIFIER_FIELD, &token.identifier),
            batch,
        );
    }

    fn put_queues(&mut self, settings: &[u8], batch: &mut Batch) {
        let Some([path, count]) = self.layout.queues() else { return };
        if settings.len() > self.max_record {
            tracing::error!(
                "Capacity's settings do not fit in {path}, so Hadoop would take over with older ones"
            );
        } else if self.digests.get(&path) != Some(&digest(settings)) {
            self.queue_changes += 1;
            self.put(path, settings.to_vec(), batch);
            self.put(count, self.queue_changes.to_string().into_bytes(), batch);
        }
    }

    /// Missing parents are made too.
    fn put(&mut self, path: String, bytes: Vec<u8>, batch: &mut Batch) {
        let digest = digest(&bytes);
        if self.digests.insert(path.clone(), digest) == Some(digest) {
            return;
        }
        let parent = parent(&path);
        if parent.starts_with(&format!("{}/", self.layout.root)) && !self.digests.contains_key(parent) {
            self.put(parent.to_owned(), Vec::new(), batch);
        }
        batch.insert(path, Some(bytes));
    }

    /// With all that is below it.
    fn remove(&mut self, path: &str, batch: &mut Batch) {
        let paths: Vec<_> =
            below(&self.digests, path).map(|(path, _)| path.clone()).chain([path.to_owned()]).collect();
        for path in paths {
            self.digests.remove(&path);
            batch.insert(path, None);
        }
        let parent = parent(path);
        if self.layout.is_start_of_names(parent) && below(&self.digests, parent).next().is_none() {
            self.remove(parent, batch);
        }
    }
}

fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(parent, _)| parent)
}

fn master_keys(keys: &SavedKeys, purpose: &str) -> impl Iterator<Item = pb::MasterKey> {
    let ring = keys.get(purpose).into_iter().flat_map(|ring| ring.keys.clone());
    ring.map(|(key_id, bytes)| pb::MasterKey { key_id, bytes })
}
