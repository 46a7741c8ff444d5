//! A simulated ApplicationMaster: it keeps asking, and starts whatever it is given.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use tokio::time::Instant;

use crate::options::Workload;
use crate::protocol::{ABORTED, Allocation, Grant, MasterLink, PREEMPTED};
use crate::tally::Requests;
use crate::world::{Phase, Task, Timetable, World, patiently};
use crate::{Error, Options};

#[derive(Clone, Copy)]
pub enum Role {
    /// Always wants more.
    Worker,
    /// Holds this many containers, which never end, and asks again for any that it loses.
    Hog(u32),
}

pub struct Master<'w> {
    world: &'w World,
    queue: usize,
    role: Role,
    random: SmallRng,
    requests: Requests,
    held: u32,
    /// Whether the last call asked for anything.
    asked: bool,
}

impl<'w> Master<'w> {
    pub fn new(world: &'w World, number: usize, queue: usize, role: Role) -> Self {
        let random = SmallRng::seed_from_u64(world.options.seed.wrapping_add(number as u64));
        Self { world, queue, role, random, requests: Requests::default(), held: 0, asked: false }
    }

    pub async fn run(mut self, mut link: impl MasterLink, timetable: Timetable) {
        self.world.note(self.ask(&mut link, timetable).await);
        self.world.note(patiently("finishing an application", link.finish()).await);
    }

    async fn ask(&mut self, link: &mut impl MasterLink, mut timetable: Timetable) -> Result<(), Error> {
        while let Some(due) = timetable.next().await {
            let count = self.wanted();
            let size = self.world.options.container_size();
            let Some(allocation) = patiently("an allocate call", link.allocate(size, count)).await? else {
                timetable.start_afresh();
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
        match (self.role, self.world.phase.get()) {
            (_, Phase::Freeze) | (Role::Worker, Phase::Setup) => 0,
            (Role::Worker, _) if self.world.options.workload == Workload::Idle => 0,
            (Role::Worker, _) => self.world.options.pending,
            // A count takes no account of grants on their way, so every other call only collects them.
            (Role::Hog(_), Phase::Setup) if self.asked => 0,
            (Role::Hog(target), _) => target.saturating_sub(self.held),
        }
    }

    fn measure(&mut self, due: Instant, allocation: &Allocation) {
        let (now, granted) = (Instant::now(), allocation.granted.len() as u32);
        if !self.world.is_measuring() {
            return self.requests.meet(granted, |_, _| {});
        }
        let tally = &mut *self.world.tally.borrow_mut();
        tally.allocates.record(now - due, 1);
        let queue = &mut tally.queues[self.queue];
        queue.received += u64::from(granted);
        queue.preempted += allocation.completed.iter().filter(|exit| exit.status == PREEMPTED).count() as u64;
        self.requests.meet(granted, |asked, count| {
            queue.waits.record(now - asked, count);
            tally.waits.record(now - asked, count);
        });
        queue.longest_unmet =
            queue.longest_unmet.max(self.requests.oldest().map(|asked| now - asked).unwrap_or_default());
    }

    fn accept(&mut self, allocation: Allocation) {
        allocation.granted.into_iter().for_each(|grant| self.start(grant));
        self.world.turn_over();
        let mut books = self.world.books.borrow_mut();
        for exit in allocation.completed {
            // The reply that granted it was lost with an earlier server.
            if exit.status == ABORTED && books.was_lost_with_its_reply(exit.container) {
                continue;
            }
            self.held = self.held.saturating_sub(1);
            match exit.status {
                0 => {}
                PREEMPTED => books.preempt(exit.container, self.queue),
                status => {
                    books.fault(format!("{} ended with status {status}, for no reason", exit.container))
                }
            }
            books.hear_end(exit.container);
        }
    }

    fn start(&mut self, Grant { container, host, size }: Grant) {
        let mut books = self.world.books.borrow_mut();
        let Some(node) = self.world.node_at(&host) else {
            return books.fault(format!("{container} is on {host}, which is not a node of this test"));
        };
        if books.receive(container, node, self.queue, size) {
            let Options { workload, container_lifetime, .. } = self.world.options;
            let is_timed =
                matches!((self.role, workload), (Role::Worker, Workload::Steady | Workload::Starved));
            let ends = is_timed
                .then(|| Instant::now() + container_lifetime.mul_f64(self.random.random_range(0.5..1.5)));
            self.world.tasks.borrow_mut()[node].push(Task { container, ends });
            self.world.turnover.iter().for_each(|turnover| turnover.borrow_mut().note_start(node));
            self.held += 1;
        }
    }
}
