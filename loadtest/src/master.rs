//! A simulated ApplicationMaster: it keeps asking, and starts whatever it is given.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use tokio::time::Instant;

use crate::cluster::{Phase, SimulatedCluster, SimulatedContainer};
use crate::options::Workload;
use crate::protocol::{ABORTED, Allocation, AmClient, Grant, PREEMPTED};
use crate::stats::PendingRequests;
use crate::timing::{CallSchedule, with_timeout};
use crate::{Error, Options};

#[derive(Clone, Copy)]
pub enum Role {
    /// Always wants more.
    Worker,
    /// Holds this many containers, which never end, and asks again for any that it loses.
    Hog(u32),
}

pub struct SimulatedAm<'w> {
    cluster: &'w SimulatedCluster,
    queue: usize,
    role: Role,
    random: SmallRng,
    requests: PendingRequests,
    held: u32,
    /// Whether the last call asked for anything.
    asked: bool,
}

impl<'w> SimulatedAm<'w> {
    pub fn new(cluster: &'w SimulatedCluster, number: usize, queue: usize, role: Role) -> Self {
        let random = SmallRng::seed_from_u64(cluster.options.seed.wrapping_add(number as u64));
        Self { cluster, queue, role, random, requests: PendingRequests::default(), held: 0, asked: false }
    }

    pub async fn run(mut self, mut client: impl AmClient, schedule: CallSchedule) {
        self.cluster.record_failure(self.ask(&mut client, schedule).await);
        self.cluster.record_failure(with_timeout("finishing an application", client.finish()).await);
    }

    async fn ask(&mut self, client: &mut impl AmClient, mut schedule: CallSchedule) -> Result<(), Error> {
        while let Some(due) = schedule.next().await {
            let count = self.wanted();
            let size = self.cluster.options.container_size();
            let Some(allocation) = with_timeout("an allocate call", client.allocate(size, count)).await?
            else {
                schedule.restart();
                continue;
            };
            self.measure(due, &allocation);
            self.requests.set(count, due);
            self.asked = count > 0;
            self.accept(allocation);
        }
        Ok(())
    }

    fn wanted(&self) -> u32 {
        match (self.role, self.cluster.phase.get()) {
            (_, Phase::Settle) | (Role::Worker, Phase::Setup) => 0,
            (Role::Worker, _) if self.cluster.options.workload == Workload::Idle => 0,
            (Role::Worker, _) => self.cluster.options.pending,
            // A count takes no account of grants on their way, so every other call only collects them.
            (Role::Hog(_), Phase::Setup) if self.asked => 0,
            (Role::Hog(target), _) => target.saturating_sub(self.held),
        }
    }

    fn measure(&mut self, due: Instant, allocation: &Allocation) {
        let (now, granted) = (Instant::now(), allocation.granted.len() as u32);
        if !self.cluster.is_measuring() {
            return self.requests.meet(granted, |_, _| {});
        }
        let stats = &mut *self.cluster.stats.borrow_mut();
        stats.allocates.record(now - due, 1);
        let queue = &mut stats.queues[self.queue];
        queue.received += u64::from(granted);
        queue.preempted += allocation.completed.iter().filter(|exit| exit.status == PREEMPTED).count() as u64;
        self.requests.meet(granted, |asked, count| {
            queue.waits.record(now - asked, count);
            stats.waits.record(now - asked, count);
        });
        queue.longest_unmet =
            queue.longest_unmet.max(self.requests.oldest().map(|asked| now - asked).unwrap_or_default());
    }

    fn accept(&mut self, allocation: Allocation) {
        allocation.granted.into_iter().for_each(|grant| self.start(grant));
        self.cluster.apply_churn();
        let mut checker = self.cluster.checker.borrow_mut();
        for exit in allocation.completed {
            // The reply that granted it was lost with an earlier server.
            if exit.status == ABORTED && checker.was_lost_with_its_reply(exit.container) {
                continue;
            }
            self.held = self.held.saturating_sub(1);
            match exit.status {
                0 => {}
                PREEMPTED => checker.preempt(exit.container, self.queue),
                status => {
                    checker.fault(format!("{} ended with status {status}, for no reason", exit.container))
                }
            }
            checker.note_end_reported(exit.container);
        }
    }

    fn start(&mut self, Grant { container, host, size }: Grant) {
        let mut checker = self.cluster.checker.borrow_mut();
        let Some(node) = self.cluster.node_at(&host) else {
            return checker.fault(format!("{container} is on {host}, which is not a node of this test"));
        };
        if checker.receive(container, node, self.queue, size) {
            let Options { workload, container_lifetime, .. } = self.cluster.options;
            let is_timed =
                matches!((self.role, workload), (Role::Worker, Workload::Steady | Workload::Starved));
            let ends = is_timed
                .then(|| Instant::now() + container_lifetime.mul_f64(self.random.random_range(0.5..1.5)));
            self.cluster.tasks.borrow_mut()[node].push(SimulatedContainer { container, ends });
            self.cluster.churn.iter().for_each(|churn| churn.borrow_mut().note_start(node));
            self.held += 1;
        }
    }
}
