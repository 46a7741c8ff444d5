//! Turns changes into the next batch of records.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use heddle_actors::cluster::SavedNode;
use heddle_actors::journal::Change;
use heddle_policy::config::ResourceTypes;
use heddle_policy::{AppId, NodeId};
use rustc_hash::{FxHashMap, FxHashSet};
use sha1::{Digest, Sha1};

use crate::codec::encode;
use crate::containers::Pages;
use crate::records::{
    Contents, Entry, KEYS, LABELS, NODES, RUN, SCHEDULER_CONF, StoredNode, StoredRun, encode_labels,
};
use crate::{Batch, app, delegation, hadoop};

/// The records that are waiting to be written. A later version of one replaces the earlier.
pub struct PendingWrites {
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
    hadoop: Option<hadoop::Writer>,
}

impl PendingWrites {
    pub fn new(types: &ResourceTypes, max_record: usize, stored: &Contents) -> Self {
        let (batch, nodes, changed_nodes, changed_pages, has_failed) = Default::default();
        let pages = stored.pages.clone();
        let surplus_pages =
            pages.iter().filter(|(_, pages)| pages.has_surplus()).map(|(&id, _)| id).collect();
        let types = types.clone();
        let mut pending = Self {
            types,
            max_record,
            batch,
            nodes,
            changed_nodes,
            pages,
            changed_pages,
            surplus_pages,
            has_failed,
            hadoop: None,
        };
        stored.nodes.iter().for_each(|node| pending.add(Entry::Cluster(Change::Node(node.clone()))));
        pending.changed_nodes.clear();

        // A torn commit may have forgotten an application and left its pages.
        let unreadable = stored.unreadable.iter().filter_map(|(key, _)| key.parse().ok());
        let known: FxHashSet<AppId> = stored.apps.iter().map(|app| app.record.id).chain(unreadable).collect();
        // Nor do pages still hold once Hadoop has run their application.
        let is_stale = |id: &AppId| !known.contains(id) || stored.has_stale_pages(*id);
        for (id, pages) in pending.pages.extract_if(|id, _| is_stale(id)) {
            pages.remove(id, &mut pending.batch);
        }
        pending
    }

    /// From now on, every change is written in Hadoop's format too.
    pub(crate) fn share_with(&mut self, hadoop: hadoop::Writer) {
        self.hadoop = Some(hadoop);
    }

    pub fn add(&mut self, entry: Entry) {
        let beside = self.hadoop.as_mut().and_then(|hadoop| hadoop.add(&entry, &mut self.batch));
        let (key, value) = match entry {
            Entry::Run(run) => (RUN.to_owned(), Some(encode(&run))),
            Entry::Imported(run) => (RUN.to_owned(), Some(encode(&StoredRun { run, is_imported: true }))),
            Entry::HadoopQueues(_) => return,
            Entry::Keys(keys) => (KEYS.to_owned(), Some(encode(&keys))),
            Entry::DelegationKeys(keys) => (delegation::KEYS.to_owned(), Some(encode(&keys))),
            Entry::DelegationToken(number, token) => {
                (format!("{}{number}", delegation::TOKEN), token.as_ref().map(encode))
            }
            Entry::Cluster(Change::SchedulerConf(edits)) => (SCHEDULER_CONF.to_owned(), Some(encode(&edits))),
            Entry::Cluster(Change::Labels(labels)) => (LABELS.to_owned(), Some(encode_labels(&labels))),
            Entry::Cluster(Change::App(saved)) => {
                (saved.record.id.to_string(), Some(app::write(*saved, beside, &self.types, self.max_record)))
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
