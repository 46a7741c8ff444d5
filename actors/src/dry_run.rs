//! A copy of a running scheduler, on which a change can be tried.
//!
//! The real allocator, queue and preemption actors run on a manual clock. No container ends by itself, and no
//! AM asks for more.

use std::sync::Arc;

use heddle_policy::Millis;
use heddle_policy::config::{RefreshFault, SchedulerConfig};
use heddle_policy::container::Generation;
use heddle_policy::preemption::record::Kill;
use heddle_policy::view::SchedulerView;

use crate::allocator::{self, AllocatorHandle, AllocatorSetup};
use crate::clock::Clock;
use crate::event_stream::{EventStream, SchedulerEvent};
use crate::mail::Backlogs;
use crate::messages::{CallResult, Command, NodeCommand, SchedulerCopy, call};
use crate::preemption::{self, PreemptionHandle};

const SECOND: Millis = 1000;
/// After this many seconds in which nothing was placed or freed, nodes are offered only that often.
const QUIET_SECONDS: u32 = 5;

pub struct DryRun {
    allocator: AllocatorHandle,
    preemption: PreemptionHandle,
    clock: Clock,
    backlogs: Backlogs,
    nodes: Vec<Generation>,
    event_stream: Arc<EventStream>,
    quiet_seconds: u32,
    preempted: usize,
}

impl DryRun {
    /// Call it inside an actix `System`.
    pub async fn start(mut copy_scheduler: SchedulerCopy) -> CallResult<Self> {
        // The preemption actor that made them is not copied, and its successor will make them again.
        copy_scheduler.scheduler.withdraw_all_claims();
        let (clock, backlogs) = (Clock::manual(copy_scheduler.at), Backlogs::default());
        let preemption = preemption::start(clock.clone(), &backlogs);
        let allocator = allocator::start(AllocatorSetup {
            config: copy_scheduler.scheduler.tree.cluster().config.clone(),
            clock: clock.clone(),
            backlogs: backlogs.clone(),
            epoch: 0,
            preemption: preemption.mailbox.clone(),
            shortcuts: true,
        });
        let nodes = copy_scheduler.scheduler.nodes.in_order().to_vec();
        allocator.mailbox.send(Command::Resume(Box::new(copy_scheduler)));
        let event_stream = call(|reply| allocator.mailbox.send(Command::EventStream(reply))).await?;
        preemption.connect(&allocator);
        Ok(Self {
            allocator,
            preemption,
            clock,
            backlogs,
            nodes,
            event_stream,
            quiet_seconds: 0,
            preempted: 0,
        })
    }

    pub async fn refresh(&self, config: Arc<SchedulerConfig>) -> CallResult<Result<(), Vec<RefreshFault>>> {
        call(|reply| self.allocator.mailbox.send(Command::Refresh(config, reply))).await
    }

    pub async fn view(&self) -> CallResult<Arc<SchedulerView>> {
        call(|reply| self.allocator.mailbox.send(Command::Publish(reply))).await
    }

    /// Moves the clock by a second, and lets shares, gangs and preemption follow.
    pub async fn tick(&self) {
        self.clock.advance(SECOND);
        self.allocator.mailbox.send(Command::ReviewGangs);
        self.preemption.tick();
        self.backlogs.drained().await;
    }

    /// Has every node send a heartbeat.
    pub async fn offer_nodes(&mut self) {
        self.note_changes();
        if self.quiet_seconds < QUIET_SECONDS || self.quiet_seconds.is_multiple_of(QUIET_SECONDS) {
            for &node in &self.nodes {
                let report = NodeCommand::Report { finished: Vec::new(), offer: true };
                self.allocator.mailbox.send(Command::Node(node, report));
            }
            self.backlogs.drained().await;
        }
        self.quiet_seconds += 1;
    }

    fn note_changes(&mut self) {
        for (_, event) in self.event_stream.take().unwrap_or_default() {
            match event {
                SchedulerEvent::Granted(_) | SchedulerEvent::Freed(_) => self.quiet_seconds = 0,
                SchedulerEvent::Preempted(_) => self.preempted += 1,
                _ => {}
            }
        }
    }

    /// How many containers were preempted, and the latest of them.
    pub fn kills(&mut self) -> (usize, Vec<Kill>) {
        self.note_changes();
        (self.preempted, self.preemption.record.read().kills.iter().cloned().collect())
    }
}
