//! Makes one state of Hadoop's records and Heddle's own, whichever kind of server led last.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use heddle_actors::cluster::{AppState, Launch, NEVER, SavedApp};
use heddle_actors::journal::Change;
use heddle_convert::read_launch;
use heddle_policy::AppId;
use heddle_wire::delegation::{IDENTIFIER_FIELD, read_key};
use heddle_wire::raw_fields;
use heddle_wire::{Message, messages as pb};
use rustc_hash::FxHashMap;

use super::app_reader::{StoredByHadoop, end};
use super::layout::Record;
use super::writer::below;
use super::{HadoopRecords, LastLeader, Layout, ReadSettings, Writer};
use crate::{
    Contents, DelegationKey, Entry, KEY_PURPOSES, RecordError, RmEpoch, SavedRing, SavedToken,
    UnreadableRecord,
};

const ABANDONED: &str = "It was left in a store that the cluster had stopped using.";
/// A container's id has room for no more.
const MAX_EPOCH: i64 = (1 << 24) - 1;

struct Merge<'a> {
    contents: &'a mut Contents,
    layout: Layout,
    znodes: &'a BTreeMap<String, Vec<u8>>,
    last_leader: LastLeader,
    settings: &'a ReadSettings,
    writer: Writer,
    changes: Vec<Entry>,
}

/// `contents` starts as Heddle's own records. The changes that it returns must be stored before the next epoch is,
/// since that erases the sign of who led last.
pub(crate) fn merge(
    contents: &mut Contents,
    HadoopRecords { layout, znodes, last_leader }: HadoopRecords,
    settings: &ReadSettings,
    max_record: usize,
) -> Result<(Writer, Vec<Entry>), UnreadableRecord> {
    let writer = Writer::new(layout.clone(), &znodes, &settings.types, max_record);
    contents.follows_hadoop = last_leader == LastLeader::Hadoop;
    contents.hadoop_queues =
        layout.queues().and_then(|[path, _]| znodes.get(&path).filter(|it| !it.is_empty()).cloned());
    let mut merge =
        Merge { contents, layout, znodes: &znodes, last_leader, settings, writer, changes: Vec::new() };
    merge.apps();
    merge.epoch()?;
    merge.keys()?;
    merge.delegation_tokens();
    Ok((merge.writer, merge.changes))
}

impl Merge<'_> {
    /// A znode that Hadoop has only laid out is empty.
    fn decode<M: Message + Default>(&self, path: String) -> Result<Option<M>, UnreadableRecord> {
        let decoded = self.znodes.get(&path).filter(|it| !it.is_empty()).map(|bytes| M::decode(&**bytes));
        decoded.transpose().map_err(|_| UnreadableRecord { key: path, cause: RecordError::NotHadoops })
    }

    fn apps(&mut self) {
        let own = mem::take(&mut self.contents.apps).into_iter();
        let mut own: FxHashMap<_, _> = own.map(|app| (app.record.id, app)).collect();
        for (path, bytes) in self.znodes {
            let Some(Record::App(name)) = self.layout.record_at(path) else { continue };
            let id = name.parse().map_err(RecordError::from);
            let app = id.and_then(|id| self.app(id, (path, bytes), own.remove(&id)));
            match app {
                Ok(app) => self.contents.apps.push(app),
                Err(why) => self.contents.unreadable.push((name, why)),
            }
        }
        for (id, mut app) in own {
            if self.contents.pairings.contains_key(&id) {
                // Hadoop has forgotten it, or its submission was never acknowledged.
                self.changes.push(Entry::Cluster(Change::ForgetApp(id)));
                continue;
            }
            self.store_again(&mut app, self.last_leader == LastLeader::Hadoop);
            self.contents.apps.push(app);
        }
    }

    /// The applications of a server that a site moved away from must not start again years later.
    fn store_again(&mut self, app: &mut SavedApp, is_abandoned: bool) {
        if is_abandoned && app.is_live() {
            end(app, AppState::Killed, self.settings.now);
            app.record.outcome = ABANDONED.into();
        }
        self.changes.push(Entry::Cluster(Change::App(Box::new(SavedApp {
            tasks: Default::default(),
            ..app.clone()
        }))));
    }

    fn app(
        &mut self,
        id: AppId,
        (path, bytes): (&str, &[u8]),
        own: Option<SavedApp>,
    ) -> Result<SavedApp, RecordError> {
        let pairing =
            self.contents.pairings.get(&id).filter(|it| it.digest == self.writer.digest_of(path)).copied();
        let app = match (own, pairing) {
            (Some(own), Some(_)) if own.record.state.is_final() => own,
            (own, _) => {
                let attempts = below(self.znodes, path)
                    .filter(|(path, _)| self.layout.record_at(path) == Some(Record::Attempt));
                let stored =
                    StoredByHadoop::decode(id, bytes, &Vec::from_iter(attempts.map(|(_, bytes)| &**bytes)))?;
                match (own, pairing.filter(|_| !self.contents.follows_hadoop)) {
                    (Some(own), Some(pairing)) => {
                        let launch = read_launch(&stored.app.application_submission_context);
                        let context = if pairing.has_context { launch.context } else { Vec::new() };
                        SavedApp { launch: Arc::new(Launch { context, ..launch }), ..own }
                    }
                    (own, _) => self.restore(stored, own)?,
                }
            }
        };
        self.writer.app_paths.insert(id, path.to_owned());
        if !app.record.state.is_final() {
            self.writer.stored_apps.insert(id, bytes.to_vec());
        }
        Ok(app)
    }

    fn restore(&mut self, stored: StoredByHadoop, own: Option<SavedApp>) -> Result<SavedApp, RecordError> {
        let mut app = stored.restore(own.as_ref(), self.settings)?;
        self.contents.apps_of_hadoop.insert(app.record.id);
        match own {
            // A commit was torn, so the containers are still as Heddle knew them.
            Some(own) if !self.contents.follows_hadoop => app.tasks = own.tasks,
            // Otherwise the next leader would take the older record for the truth, if Hadoop changed nothing.
            Some(_) => self.store_again(&mut app, false),
            None if self.last_leader == LastLeader::HeddleAlone
                && self.contents.run.is_some()
                && app.is_live() =>
            {
                self.store_again(&mut app, true);
            }
            None => {}
        }
        Ok(app)
    }

    fn epoch(&mut self) -> Result<(), UnreadableRecord> {
        let next = self.decode::<pb::Epoch>(self.layout.epoch())?.map_or(0, |it| it.epoch);
        if !(0..=MAX_EPOCH).contains(&next) {
            return Err(UnreadableRecord { key: self.layout.epoch(), cause: RecordError::Inconsistent });
        }
        // A client chooses an id, so a time to come says nothing of when a server started.
        let timestamps = self.contents.apps.iter().map(|app| app.record.id.cluster_timestamp);
        let newest = timestamps.filter(|&it| it <= self.settings.now).max().unwrap_or(0);
        let of_hadoop = u32::try_from(next - 1).ok().map(|epoch| RmEpoch { epoch, timestamp: newest });
        self.contents.run = self.contents.run.into_iter().chain(of_hadoop).reduce(|own, theirs| RmEpoch {
            epoch: own.epoch.max(theirs.epoch),
            timestamp: own.timestamp.max(theirs.timestamp),
        });
        Ok(())
    }

    fn keys(&mut self) -> Result<(), UnreadableRecord> {
        let [container, node, master, _] = KEY_PURPOSES;
        let theirs = self.decode::<pb::AmRmTokenSecretManagerState>(self.layout.am_keys())?;
        let keys = &mut self.contents.keys;
        if self.contents.follows_hadoop {
            // The nodes have had Hadoop's since, which it does not store.
            keys.retain(|purpose, _| purpose != container && purpose != node);
        }
        if let Some(state) =
            theirs.filter(|_| self.last_leader != LastLeader::HeddleAlone || !keys.contains_key(master))
        {
            let ring = [state.current_master_key].into_iter().chain(state.next_master_key);
            let ring: Vec<_> = ring.map(|key| (key.key_id, key.bytes)).collect();
            if keys.get(master).is_none_or(|own| own.keys != ring) {
                keys.insert(
                    master.to_owned(),
                    SavedRing { keys: ring, rolled_at: self.settings.now, due: NEVER },
                );
            }
        }
        self.writer.learn_keys(keys);
        Ok(())
    }

    fn delegation_tokens(&mut self) {
        let own = mem::take(&mut self.contents.delegation);
        let numbered = own.tokens.into_iter().filter_map(|token| Some((token.number()?, token)));
        let mut own_tokens: FxHashMap<_, _> = numbered.collect();
        let last = self.znodes.get(&self.layout.sequence_number()).and_then(|it| it.first_chunk().copied());
        let all = &mut self.contents.delegation;
        all.keys.last_sequence_number = last.map_or(0, i32::from_be_bytes).max(own.keys.last_sequence_number);
        for (path, bytes) in self.znodes.iter().filter(|(_, bytes)| !bytes.is_empty()) {
            let is_read = match self.layout.record_at(path) {
                Some(Record::Key) => {
                    read_key(bytes).is_ok_and(|(pb::MasterKey { key_id: id, bytes }, expires)| {
                        // One of Hadoop's counts as old, so the next token gets a new key.
                        let known = own.keys.keys.iter().find(|key| key.id == id && key.bytes == bytes);
                        let made_at = known.map_or(0, |key| key.made_at);
                        all.keys.keys.push(DelegationKey { id, bytes, made_at, expires });
                        self.writer.key_ids.insert(id);
                        true
                    })
                }
                Some(Record::Token) => {
                    pb::RmDelegationTokenIdentifierData::decode(&**bytes).is_ok_and(|data| {
                        let number = data.token_identifier.sequence_number;
                        let identifier =
                            raw_fields::contents(bytes, IDENTIFIER_FIELD).unwrap_or_default().to_vec();
                        let known = own_tokens.remove(&number).filter(|token| token.identifier == identifier);
                        let (proved, other_account) = known
                            .map_or((self.settings.uses_kerberos, false), |token| {
                                (token.proved, token.other_account)
                            });
                        all.tokens.push(SavedToken {
                            identifier,
                            expires: data.renew_date.max(0) as u64,
                            proved,
                            other_account,
                        });
                        self.writer.token_paths.insert(number, path.clone());
                        true
                    })
                }
                _ => true,
            };
            self.contents.unreadable.extend((!is_read).then(|| (path.clone(), RecordError::NotHadoops)));
        }
        all.keys.keys.sort_by_key(|key| key.id);
        self.changes.extend(own_tokens.into_keys().map(|number| Entry::DelegationToken(number, None)));
    }
}
