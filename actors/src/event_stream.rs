//! Lets a reader follow every ask, grant and end, in the allocator's own order.

use std::sync::{Arc, Weak};

use heddle_policy::container::{Container, Generation, NodeInfo};
use heddle_policy::request::{Admission, Ask};
use heddle_policy::view::FullView;
use heddle_policy::{AppId, ContainerId, Millis, Name, Resources};
use parking_lot::Mutex;

/// A reader that leaves this many events unread is cut off, and never holds up the scheduler.
pub const MAX_UNREAD: usize = 1_000_000;

#[derive(Clone, Debug)]
pub enum SchedulerEvent {
    /// All that there was when the reader came.
    Initial(Arc<FullView>),
    /// The cluster's labels, and whether each is exclusive.
    Labels(Vec<(Name, bool)>),
    /// A node has joined, or changed its size or label.
    Node {
        info: Arc<NodeInfo>,
        size: Resources,
        label: Name,
    },
    NodeGone(Arc<NodeInfo>),
    /// Its next offer matters even if it is full.
    ReservedOrClaimed(Generation),
    App {
        admission: Arc<Admission>,
        queue: Name,
    },
    /// An allocate call, which also collects what has been granted.
    Call {
        app: AppId,
        asks: Vec<Ask>,
        gang: Option<u32>,
    },
    Granted(Arc<Container>),
    /// It is freed next.
    Preempted(ContainerId),
    Freed(Arc<Container>),
    AppGone(AppId),
}

/// The reader's end. Dropping it ends the stream.
#[derive(Debug)]
pub struct EventStream(Mutex<Option<Vec<(Millis, SchedulerEvent)>>>);

impl EventStream {
    pub(crate) fn new() -> Arc<Self> {
        Arc::new(Self(Mutex::new(Some(Vec::new()))))
    }

    /// What has happened since the last call. `None` once the reader has been cut off.
    pub fn take(&self) -> Option<Vec<(Millis, SchedulerEvent)>> {
        self.0.lock().as_mut().map(std::mem::take)
    }

    pub(crate) fn put(&self, at: Millis, event: SchedulerEvent) {
        let mut unread = self.0.lock();
        unread.take_if(|events| events.len() == MAX_UNREAD);
        if let Some(events) = &mut *unread {
            events.push((at, event));
        }
    }
}

/// The allocator's end.
#[derive(Default)]
pub(crate) struct EventStreams(Vec<Weak<EventStream>>);

impl EventStreams {
    pub(crate) fn add(&mut self, event_stream: &Arc<EventStream>) {
        self.0.push(Arc::downgrade(event_stream));
    }

    #[inline]
    pub(crate) fn are_open(&self) -> bool {
        !self.0.is_empty()
    }

    #[inline]
    pub(crate) fn note(&mut self, at: Millis, event: impl Fn() -> SchedulerEvent) {
        if self.are_open() {
            self.pass_on(at, &event);
        }
    }

    #[cold]
    fn pass_on(&mut self, at: Millis, event: &dyn Fn() -> SchedulerEvent) {
        self.0.retain(|event_stream| {
            event_stream.upgrade().inspect(|event_stream| event_stream.put(at, event())).is_some()
        });
    }
}
