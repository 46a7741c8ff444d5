//! The records, each one JSON value under a key. A field that is added must have a default.

use std::collections::BTreeMap;

use heddle_actors::cluster::{CallResult, ErrorKind, Labels, SavedApp, SavedNode};
use heddle_actors::journal::{Change, ConfEdits};
use heddle_policy::config::ResourceTypes;
use heddle_policy::{AppId, Millis, Name, NodeId};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use crate::app::Pairing;
use crate::codec::{RecordError, decode, encode};
use crate::containers::Pages;
use crate::delegation::{self, DelegationKeys, SavedToken, SavedTokens};
use crate::{app, containers};

pub(crate) const RUN: &str = "run";
pub(crate) const KEYS: &str = "keys";
pub(crate) const LABELS: &str = "labels";
pub(crate) const SCHEDULER_CONF: &str = "scheduler-conf";
/// Nodes share 256 records, so that a new leader reads few.
pub(crate) const NODES: &str = "nodes-";

pub enum Entry {
    Cluster(Change),
    Run(RmEpoch),
    Keys(SavedKeys),
    DelegationKeys(DelegationKeys),
    /// By its sequence number. `None` removes it.
    DelegationToken(i32, Option<SavedToken>),
    /// Capacity's settings, as Hadoop's configuration store holds them.
    HadoopQueues(Vec<u8>),
    /// Says that what is stored came from Hadoop, and so has no list of nodes.
    Imported(RmEpoch),
}

/// Tells one run of a ResourceManager from every earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RmEpoch {
    pub epoch: u32,
    pub timestamp: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct StoredRun {
    #[serde(flatten)]
    pub run: RmEpoch,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_imported: bool,
}

impl RmEpoch {
    /// Both figures rise even if the clock has gone back, so no id is ever made twice.
    pub fn after(last: Option<Self>, now: Millis) -> Self {
        last.map_or(Self { epoch: 0, timestamp: now }, |last| Self {
            epoch: last.epoch.saturating_add(1),
            timestamp: now.max(last.timestamp.saturating_add(1)),
        })
    }
}

/// The keys of containers' tokens, nodes' tokens, AMs' tokens, and the JSON API's.
pub const KEY_PURPOSES: [&str; 4] = ["container", "node", "master", "attempt"];

/// By purpose, the key in force and any that follows it.
pub type SavedKeys = BTreeMap<String, SavedRing>;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SavedRing {
    pub keys: Vec<(i32, Vec<u8>)>,
    pub rolled_at: Millis,
    /// `NEVER` if it is not known.
    pub due: Millis,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct StoredNode {
    pub rack: Name,
    pub http_port: u16,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub draining_ends: Option<Millis>,
}

#[derive(Serialize, Deserialize)]
struct StoredLabels {
    declared: BTreeMap<Name, bool>,
    assigned: BTreeMap<NodeId, Name>,
}

pub(crate) fn encode_labels(labels: &Labels) -> Vec<u8> {
    let Labels { declared, assigned } = labels.clone();
    encode(&StoredLabels { declared, assigned })
}

/// Refuses a change whose record would be too large. Such a record would fail every commit.
pub fn check_size(change: &Change, types: &ResourceTypes, max_record: usize) -> CallResult<()> {
    let (what, bytes, most) = match change {
        Change::App(saved) => {
            ("The submission", app::size(saved, types), max_record.saturating_sub(app::ROOM_TO_GROW))
        }
        Change::Labels(labels) => ("The labels of all nodes", encode_labels(labels).len(), max_record),
        Change::SchedulerConf(edits) => {
            ("The changes made through scheduler-conf", encode(edits).len(), max_record)
        }
        _ => return Ok(()),
    };
    if bytes > most {
        let why = format!("{what} would take {bytes} bytes in the store, and may take {most}.");
        return Err(ErrorKind::Invalid.because(why));
    }
    Ok(())
}

/// A record without which the server cannot start.
#[derive(Debug, thiserror::Error)]
#[error("its record {key}: {cause}")]
pub struct UnreadableRecord {
    pub(crate) key: String,
    pub(crate) cause: RecordError,
}

/// All that a store holds.
#[derive(Default)]
pub struct Contents {
    pub run: Option<RmEpoch>,
    pub keys: SavedKeys,
    pub delegation: SavedTokens,
    pub labels: Labels,
    pub scheduler_conf: ConfEdits,
    pub apps: Vec<SavedApp>,
    pub nodes: Vec<SavedNode>,
    /// Each key with the reason. These records stay as they are.
    pub unreadable: Vec<(String, RecordError)>,
    /// Whether a Java ResourceManager was the last to lead.
    pub follows_hadoop: bool,
    /// Those that are as Hadoop stored them: without their owners' groups, and perhaps with a queue's short name.
    pub apps_of_hadoop: FxHashSet<AppId>,
    /// What Hadoop's configuration store holds, if it is used.
    pub hadoop_queues: Option<Vec<u8>>,
    pub(crate) pairings: FxHashMap<AppId, Pairing>,
    pub(crate) pages: FxHashMap<AppId, Pages>,
}

impl Contents {
    /// It fails only if a record that concerns the whole cluster is unreadable.
    pub fn read(
        records: Vec<(String, Vec<u8>)>,
        types: &ResourceTypes,
        max_record: usize,
    ) -> Result<Self, UnreadableRecord> {
        let (mut contents, mut pages) = (Self::default(), BTreeMap::<_, BTreeMap<_, _>>::new());
        for (key, bytes) in records {
            let whole = |cause| UnreadableRecord { key: key.clone(), cause };
            match &*key {
                RUN => {
                    let StoredRun { run, is_imported } = decode(&bytes).map_err(whole)?;
                    (contents.run, contents.follows_hadoop) = (Some(run), is_imported);
                }
                KEYS => contents.keys = decode(&bytes).map_err(whole)?,
                SCHEDULER_CONF => contents.scheduler_conf = decode(&bytes).map_err(whole)?,
                LABELS => {
                    let StoredLabels { declared, assigned } = decode(&bytes).map_err(whole)?;
                    contents.labels = Labels { declared, assigned };
                }
                _ if bytes.len() > max_record => {
                    contents.unreadable.push((key, RecordError::TooLarge { max_bytes: max_record }))
                }
                _ if let Some((app, page)) = containers::read_key(&key) => {
                    pages.entry(app).or_default().insert(page, bytes);
                }
                _ => {
                    let outcome = contents.read_one_of_many(&key, &bytes, types);
                    contents.unreadable.extend(outcome.err().map(|why| (key, why)));
                }
            }
        }
        contents.read_containers(pages);
        Ok(contents)
    }

    pub(crate) fn has_stale_pages(&self, app: AppId) -> bool {
        self.follows_hadoop && self.apps_of_hadoop.contains(&app)
    }

    fn read_containers(&mut self, stored: BTreeMap<AppId, BTreeMap<u32, Vec<u8>>>) {
        let mut reader = containers::Reader::default();
        let mut apps: FxHashMap<_, _> = self.apps.iter_mut().map(|app| (app.record.id, app)).collect();
        for (id, stored) in stored {
            let (tasks, pages) = reader.read(id, &stored);
            apps.entry(id).and_modify(|app| app.tasks = tasks);
            self.pages.insert(id, pages);
        }
        self.unreadable.extend(reader.unreadable);
    }

    fn read_one_of_many(
        &mut self,
        key: &str,
        bytes: &[u8],
        types: &ResourceTypes,
    ) -> Result<(), RecordError> {
        if key.starts_with(NODES) {
            let nodes = decode::<BTreeMap<NodeId, StoredNode>>(bytes)?.into_iter();
            self.nodes.extend(nodes.map(|(id, StoredNode { rack, http_port, draining_ends })| SavedNode {
                id,
                rack,
                http_port,
                draining_ends,
            }));
        } else if key == delegation::KEYS {
            self.delegation.keys = decode(bytes)?;
        } else if key.starts_with(delegation::TOKEN) {
            self.delegation.tokens.push(decode(bytes)?);
        } else {
            let id = key.parse::<AppId>()?;
            let (app, pairing) = app::read(id, bytes, types)?;
            self.apps.push(app);
            self.pairings.extend(pairing.map(|it| (id, it)));
        }
        Ok(())
    }
}
