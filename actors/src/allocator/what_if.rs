//! What the allocator hands out for what-if questions: a stream of its events, and a copy of itself.

use std::sync::Arc;

use actix::Actor;
use heddle_policy::container::Generation;

use super::state::AllocatorState;
use crate::event_stream::{EventStream, SchedulerEvent};
use crate::messages::SchedulerCopy;
use crate::queue::{self, QueueActor};

impl AllocatorState {
    pub(crate) async fn open_event_stream(&mut self) -> Arc<EventStream> {
        let (event_stream, full_view) = (EventStream::new(), self.full_view().await);
        event_stream.put(self.now, SchedulerEvent::Initial(Arc::new(full_view)));
        self.event_streams.add(&event_stream);
        event_stream
    }

    pub(crate) fn stream_node(&mut self, generation: Generation) {
        if let Some(node) = self.scheduler.nodes.get(generation) {
            let label = self.scheduler.label_of(node.partition);
            let event =
                || SchedulerEvent::Node { info: node.info.clone(), size: node.size, label: label.clone() };
            self.event_streams.note(self.now, event);
        }
    }

    pub(crate) async fn copy_scheduler(&mut self) -> SchedulerCopy {
        self.recompute().await;
        let mut leaves = Vec::new();
        for leaf in self.running_leaves() {
            leaves.push((leaf, self.call(leaf, queue::Duplicate {}).await));
        }
        SchedulerCopy { scheduler: self.scheduler.clone(), gangs: self.gangs.clone(), leaves, at: self.now }
    }

    pub(crate) fn resume(&mut self, SchedulerCopy { scheduler, gangs, leaves, .. }: SchedulerCopy) {
        (self.scheduler, self.gangs) = (scheduler, gangs);
        self.queues = leaves.into_iter().map(|(id, leaf)| (id, QueueActor(leaf).start())).collect();
    }
}
