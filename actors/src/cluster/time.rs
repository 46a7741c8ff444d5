//! Deadlines. Each actor posts its next one, and one sweep a second wakes those that are due.

use std::sync::atomic::Ordering;
use std::time::Duration;

use heddle_policy::Millis;
use heddle_policy::lifecycle::NEVER;

use super::Cluster;
use crate::messages::{AppCall, Command, NodeCall, PreemptionCommand};

const TICK: Duration = Duration::from_secs(1);
/// A tick that is no later than this is on time.
const TICK_AT_MOST: Millis = 1250;
/// How often old nodes, and queues that were made on demand and stand empty are looked for.
pub(crate) const SWEEP_INTERVAL: Millis = 10_000;

impl Cluster {
    /// Moves a manual clock, does whatever falls due, and returns once that has settled.
    /// Moving the clock itself is a freeze of the whole server.
    pub async fn advance(&self, by: Millis) {
        self.shared.clock.advance(by);
        self.tick(by);
        self.settle().await;
        self.shared.preemption.tick();
        self.settle().await;
    }

    /// The cheap part of Fair's update: new asks begin to count, and the shares stay as they are.
    pub fn refresh_demand(&self) {
        self.shared.allocator.mailbox.send(Command::Preemption(PreemptionCommand::Demand));
    }

    /// Call it on each thread that takes the calls of nodes or AMs.
    pub fn watch_this_thread(&self) {
        if !self.clock().is_manual() {
            self.shared.pause_monitor.watch_this_thread(self.clock().clone());
        }
    }

    /// For how long, in all, the server has been too busy to listen.
    pub fn paused(&self) -> Millis {
        self.shared.pause_monitor.paused()
    }

    pub(super) async fn tick_for_ever(self) {
        loop {
            tokio::time::sleep(TICK).await;
            self.tick(TICK_AT_MOST);
        }
    }

    /// A tick queues behind an actor's other mail, so a heartbeat that has arrived always counts.
    fn tick(&self, expected: Millis) {
        let now = self.now();
        self.shared.pause_monitor.review(now, expected);
        self.resume_if_due();
        self.shared.directory.deliver_events();
        let nodes = self.shared.directory.shards().iter().flat_map(|shard| &shard.nodes);
        let mut due: Vec<_> =
            nodes.filter(|node| node.status.deadline() <= now).map(|node| node.key().clone()).collect();
        // The map's own order depends on the machine, and a run must replay on any.
        due.sort_unstable();
        due.iter().for_each(|node| self.shared.directory.tell_node(node, NodeCall::Tick));
        // Lifetimes are stored by the wall clock, so every application hears of a step.
        self.tick_apps(if self.wall_clock_has_stepped() { NEVER } else { now });
        self.shared.allocator.mailbox.send(Command::ReviewGangs);
        self.trim_histories();
        if now >= self.own.next_sweep.load(Ordering::Relaxed) {
            self.own.next_sweep.store(now + SWEEP_INTERVAL, Ordering::Relaxed);
            self.shared.allocator.mailbox.send(Command::SweepQueues);
            self.shared.app_counts.prune(&self.view());
            self.forget_old_nodes();
        }
    }

    fn wall_clock_has_stepped(&self) -> bool {
        self.wall();
        let offset = self.clock().wall_offset();
        self.own.wall_offset_at_tick.swap(offset, Ordering::Relaxed) != offset
    }

    pub(super) fn tick_apps(&self, due_by: Millis) {
        let apps = self.shared.directory.shards().iter().flat_map(|shard| &shard.apps);
        let mut due: Vec<_> =
            apps.filter(|app| app.status.deadline() <= due_by).map(|app| *app.key()).collect();
        // New attempts rank in the order in which they start.
        due.sort_unstable();
        due.into_iter().for_each(|app| self.shared.directory.tell_app(app, AppCall::Tick));
    }
}
