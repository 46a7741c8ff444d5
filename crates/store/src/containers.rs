//! Each application's container events, in numbered pages. Only the last page is ever written again.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use heddle_actors::cluster::{ContainerEvent, SavedTasks};
use heddle_policy::container::{Generation, NodeInfo};
use heddle_policy::{AppId, NodeId};
use rustc_hash::FxHashMap;

use crate::Batch;
use crate::codec::{RecordError, decode};

pub const PREFIX: &str = "containers-";
/// A page is closed once it has this many bytes.
const PAGE_BYTES: usize = 8000;

/// How many ends came before it, the oldest page that still counts, and its events.
type Page<'a> = (u64, u32, Vec<Option<Event<'a>>>);
/// A container's attempt, epoch and sequence, then the node it was fetched for or else its exit status.
/// `null` stands for the AM's confirmation.
type Event<'a> = (u32, u32, u64, &'a str, i32);

fn key(app: AppId, page: u32) -> String {
    format!("{PREFIX}{app}-{page:08}")
}

pub fn read_key(key: &str) -> Option<(AppId, u32)> {
    let (app, page) = key.strip_prefix(PREFIX)?.rsplit_once('-')?;
    Some((app.parse().ok()?, page.parse().ok().filter(|&page| page < u32::MAX / 2)?))
}

/// What the writer knows of one application's pages.
#[derive(Clone, Debug, Default)]
pub struct Pages {
    /// Those that are closed and still stored, each with the count of ends before it.
    closed: VecDeque<(u32, u64)>,
    open: u32,
    /// The open page's events, joined by commas.
    events: Vec<u8>,
    ends_before: u64,
    ends: u64,
    /// The oldest page that will be needed once the last checkpoint is confirmed.
    checkpoint: u32,
    /// The oldest page that is needed. A commit may be torn, so the figure moves on one step a commit: first
    /// the checkpoint is stored, then a page that states the figure, and only then do older pages go.
    wanted: u32,
    committed: u32,
    stated: u32,
}

impl Pages {
    pub fn add(&mut self, app: AppId, event: ContainerEvent, batch: &mut Batch) {
        if self.events.len() >= PAGE_BYTES {
            self.write(app, batch);
            self.closed.push_back((self.open, self.ends_before));
            (self.open, self.ends_before) = (self.open + 1, self.ends);
            self.events.clear();
        }
        let comma = (!self.events.is_empty()).then_some(b',');
        let events = &mut self.events;
        let encoded = match event {
            ContainerEvent::Checkpoint { ended_kept } => {
                let forgotten = self.ends.saturating_sub(ended_kept as u64);
                let pages = self.closed.iter().copied().chain([(self.open, self.ends_before)]);
                let needed = pages.take_while(|&(_, ends_before)| ends_before <= forgotten).last();
                self.checkpoint = needed.map_or(self.checkpoint, |(page, _)| page);
                return;
            }
            ContainerEvent::Fetched(id, node) => {
                events.extend(comma);
                serde_json::to_writer(events, &(id.attempt.number, id.epoch(), id.sequence(), &node.id, 0))
            }
            ContainerEvent::Ended(id, status) => {
                self.ends += 1;
                events.extend(comma);
                serde_json::to_writer(events, &(id.attempt.number, id.epoch(), id.sequence(), "", status))
            }
            ContainerEvent::Confirmed => {
                self.wanted = self.checkpoint;
                events.extend(comma);
                serde_json::to_writer(events, &())
            }
        };
        encoded.expect("numbers and names can be written to memory");
    }

    /// Puts the open page in `batch`.
    pub fn write(&self, app: AppId, batch: &mut Batch) {
        let head = format!("[{},{},[", self.ends_before, self.stated);
        batch.insert(key(app, self.open), Some([head.as_bytes(), &self.events, b"]]"].concat()));
    }

    pub fn has_surplus(&self) -> bool {
        self.closed.front().is_some_and(|&(page, _)| page < self.wanted)
    }

    /// Takes one step towards dropping old pages. Everything in earlier batches has been committed.
    pub fn trim(&mut self, app: AppId, batch: &mut Batch) {
        while let Some((page, _)) = self.closed.pop_front_if(|(page, _)| *page < self.stated) {
            batch.insert(key(app, page), None);
        }
        (self.stated, self.committed) = (self.committed, self.wanted);
        self.write(app, batch);
    }

    pub fn remove(self, app: AppId, batch: &mut Batch) {
        let pages = self.closed.into_iter().map(|(page, _)| page).chain([self.open]);
        batch.extend(pages.map(|page| (key(app, page), None)));
    }
}

/// Reads pages. Containers on one node share what is known of it.
#[derive(Default)]
pub struct Reader {
    nodes: FxHashMap<String, Arc<NodeInfo>>,
    /// Each key with the reason.
    pub unreadable: Vec<(String, RecordError)>,
}

impl Reader {
    pub fn read(&mut self, app: AppId, stored: &BTreeMap<u32, Vec<u8>>) -> (SavedTasks, Pages) {
        let (mut tasks, mut pages) = (SavedTasks::default(), Pages::default());
        let mut readable = Vec::new();
        for (&number, bytes) in stored {
            pages.open = number + 1;
            match decode::<Page<'_>>(bytes) {
                Ok(page) => readable.push((number, page)),
                Err(why) => self.unreadable.push((key(app, number), why)),
            }
        }
        let first = readable.iter().map(|&(number, (_, first, _))| first.min(number)).max().unwrap_or(0);
        (pages.checkpoint, pages.wanted, pages.committed, pages.stated) = (first, first, first, first);
        tasks.is_trimmed = first > 0;
        for (number, (ends_before, _, events)) in readable {
            pages.closed.push_back((number, ends_before));
            if number == first {
                tasks.forgotten = ends_before;
            }
            pages.ends = ends_before;
            for event in events.into_iter().filter(|_| number >= first) {
                let Some(event) = self.event(app, event) else { continue };
                pages.ends = pages.ends.saturating_add(matches!(event, ContainerEvent::Ended(..)).into());
                tasks.add(event);
            }
        }
        pages.ends_before = pages.ends;
        (tasks, pages)
    }

    fn event(&mut self, app: AppId, event: Option<Event<'_>>) -> Option<ContainerEvent> {
        let Some((attempt, epoch, sequence, node, status)) = event else {
            return Some(ContainerEvent::Confirmed);
        };
        let id = app.attempt(attempt).container(epoch, sequence);
        if node.is_empty() {
            return Some(ContainerEvent::Ended(id, status));
        }
        if !self.nodes.contains_key(node) {
            let info = NodeInfo {
                id: node.parse::<NodeId>().ok()?,
                generation: Generation::NONE,
                rack: Default::default(),
                http_port: 0,
                takes_work_on_ask: false,
            };
            self.nodes.insert(node.to_owned(), Arc::new(info));
        }
        Some(ContainerEvent::Fetched(id, self.nodes[node].clone()))
    }
}
