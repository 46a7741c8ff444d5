//! The records, each one JSON value under a key. A field that is added must have a default.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use heddle_actors::cluster::{CallResult, ErrorKind, Labels, SavedApp, SavedNode};
use heddle_actors::journal::{Change, ConfEdits};
use heddle_policy::config::ResourceTypes;
use heddle_policy::{AppId, Millis, Name, NodeId};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};
use sha1::{Digest, Sha1};

use crate::containers::Pages;
use crate::{Batch, app, containers};

const RUN: &str = "run";
const KEYS: &str = "keys";
const LABELS: &str = "labels";
const SCHEDULER_CONF: &str = "scheduler-conf";
/// Nodes share 256 records, so that a new leader reads few.
const NODES: &str = "nodes-";

pub enum Entry {
    Cluster(Change),
    Run(Run),
    Keys(SavedKeys),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Run {
    pub epoch: u32,
    pub timestamp: u64,
}

impl Run {
    /// Both figures rise even if the clock has gone back, so no id is ever made twice.
    pub fn after(last: Option<Self>, now: Millis) -> Self {
        last.map_or(Self { epoch: 0, timestamp: now }, |last| Self {
            epoch: last.epoch.saturating_add(1),
            timestamp: now.max(last.timestamp.saturating_add(1)),
        })
    }
}

/// By purpose, the key in force and any that follows it.
pub type SavedKeys = BTreeMap<String, SavedRing>;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SavedRing {
    pub keys: Vec<(i32, Vec<u8>)>,
    pub rolled_at: Millis,
    pub due: Millis,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct StoredNode {
    rack: Name,
    http_port: u16,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    draining_ends: Option<Millis>,
}

#[derive(Serialize, Deserialize)]
struct StoredLabels {
    declared: BTreeMap<Name, bool>,
    assigned: BTreeMap<NodeId, Name>,
}

pub(super) fn encode(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("every key of a record is text")
}

/// The error gives a position, and quotes nothing: a record may hold secrets.
pub(super) fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, String> {
    serde_json::from_slice(bytes).map_err(|cause| format!("it is damaged at byte {}", cause.column()))
}

fn encode_labels(labels: &Labels) -> Vec<u8> {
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

/// All that a store holds.
#[derive(Default)]
pub struct Contents {
    pub run: Option<Run>,
    pub keys: SavedKeys,
    pub labels: Labels,
    pub scheduler_conf: ConfEdits,
    pub apps: Vec<SavedApp>,
    pub nodes: Vec<SavedNode>,
    /// Each key with the reason. These records stay as they are.
    pub unreadable: Vec<(String, String)>,
    pages: FxHashMap<AppId, Pages>,
}

impl Contents {
    /// It fails only if a record that concerns the whole cluster is unreadable.
    pub fn read(
        records: Vec<(String, Vec<u8>)>,
        types: &ResourceTypes,
        max_record: usize,
    ) -> Result<Self, String> {
        let (mut contents, mut pages) = (Self::default(), BTreeMap::<_, BTreeMap<_, _>>::new());
        for (key, bytes) in records {
            let whole = |why| format!("its record {key}: {why}");
            match &*key {
                RUN => contents.run = Some(decode(&bytes).map_err(whole)?),
                KEYS => contents.keys = decode(&bytes).map_err(whole)?,
                SCHEDULER_CONF => contents.scheduler_conf = decode(&bytes).map_err(whole)?,
                LABELS => {
                    let StoredLabels { declared, assigned } = decode(&bytes).map_err(whole)?;
                    contents.labels = Labels { declared, assigned };
                }
                _ if bytes.len() > max_record => {
                    contents.unreadable.push((key, format!("it is over {max_record} bytes")))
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

    fn read_one_of_many(&mut self, key: &str, bytes: &[u8], types: &ResourceTypes) -> Result<(), String> {
        if key.starts_with(NODES) {
            let nodes = decode::<BTreeMap<NodeId, StoredNode>>(bytes)?.into_iter();
            self.nodes.extend(nodes.map(|(id, StoredNode { rack, http_port, draining_ends })| SavedNode {
                id,
                rack,
                http_port,
                draining_ends,
            }));
        } else {
            self.apps.push(app::read(key.parse::<AppId>().map_err(|bad| bad.to_string())?, bytes, types)?);
        }
        Ok(())
    }
}

/// The records that are waiting to be written. A later version of one replaces the earlier.
pub struct Draft {
    types: ResourceTypes,
    max_record: usize,
    batch: Batch,
    nodes: BTreeMap<u8, BTreeMap<NodeId, StoredNode>>,
    changed_nodes: BTreeSet<u8>,
    pages: FxHashMap<AppId, Pages>,
    changed_pages: FxHashSet<AppId>,
    surplus_pages: FxHashSet<AppId>,
    /// The last batch came back.
    has_failed: bool,
}

impl Draft {
    pub fn new(types: &ResourceTypes, max_record: usize, stored: &Contents) -> Self {
        let (batch, nodes, changed_nodes, changed_pages, has_failed) = Default::default();
        let pages = stored.pages.clone();
        let surplus_pages =
            pages.iter().filter(|(_, pages)| pages.has_surplus()).map(|(&id, _)| id).collect();
        let types = types.clone();
        let mut draft = Self {
            types,
            max_record,
            batch,
            nodes,
            changed_nodes,
            pages,
            changed_pages,
            surplus_pages,
            has_failed,
        };
        stored.nodes.iter().for_each(|node| draft.add(Entry::Cluster(Change::Node(node.clone()))));
        draft.changed_nodes.clear();

        // A torn commit may have forgotten an application and left its pages.
        let unreadable = stored.unreadable.iter().filter_map(|(key, _)| key.parse().ok());
        let known: FxHashSet<AppId> = stored.apps.iter().map(|app| app.record.id).chain(unreadable).collect();
        for (id, pages) in draft.pages.extract_if(|id, _| !known.contains(id)) {
            pages.remove(id, &mut draft.batch);
        }
        draft
    }

    pub fn add(&mut self, entry: Entry) {
        let (key, value) = match entry {
            Entry::Run(run) => (RUN.to_owned(), Some(encode(&run))),
            Entry::Keys(keys) => (KEYS.to_owned(), Some(encode(&keys))),
            Entry::Cluster(Change::SchedulerConf(edits)) => (SCHEDULER_CONF.to_owned(), Some(encode(&edits))),
            Entry::Cluster(Change::Labels(labels)) => (LABELS.to_owned(), Some(encode_labels(&labels))),
            Entry::Cluster(Change::App(saved)) => {
                (saved.record.id.to_string(), Some(app::write(*saved, &self.types, self.max_record)))
            }
            Entry::Cluster(Change::Containers(id, events)) => {
                let pages = self.pages.entry(id).or_default();
                events.into_iter().for_each(|event| pages.add(id, event, &mut self.batch));
                self.surplus_pages.extend(pages.has_surplus().then_some(id));
                return self.changed_pages.extend([id]);
            }
            Entry::Cluster(Change::ForgetApp(id)) => {
                self.pages.remove(&id).into_iter().for_each(|pages| pages.remove(id, &mut self.batch));
                (id.to_string(), None)
            }
            Entry::Cluster(Change::Node(SavedNode { id, rack, http_port, draining_ends })) => {
                return self.set_node(id, Some(StoredNode { rack, http_port, draining_ends }));
            }
            Entry::Cluster(Change::ForgetNode(id)) => return self.set_node(id, None),
        };
        self.batch.insert(key, value);
    }

    fn set_node(&mut self, id: NodeId, node: Option<StoredNode>) {
        let number = Sha1::digest(id.to_string())[0];
        let nodes = self.nodes.entry(number).or_default();
        let before = match node.clone() {
            Some(node) => nodes.insert(id, node),
            None => nodes.remove(&id),
        };
        self.changed_nodes.extend((before != node).then_some(number));
    }

    pub fn take(&mut self) -> Batch {
        for number in mem::take(&mut self.changed_nodes) {
            let nodes = self.nodes.get(&number).filter(|nodes| !nodes.is_empty());
            self.batch.insert(format!("{NODES}{number:02x}"), nodes.map(encode));
        }
        for app in self.changed_pages.drain() {
            self.pages.get(&app).inspect(|pages| pages.write(app, &mut self.batch));
        }
        if !mem::take(&mut self.has_failed) {
            self.surplus_pages.retain(|&app| {
                let Some(pages) = self.pages.get_mut(&app) else { return false };
                pages.trim(app, &mut self.batch);
                pages.has_surplus()
            });
        }
        mem::take(&mut self.batch)
    }

    /// For a batch whose commit failed. What has been added since takes precedence.
    pub fn put_back(&mut self, mut failed: Batch) {
        failed.append(&mut self.batch);
        (self.batch, self.has_failed) = (failed, true);
    }
}
