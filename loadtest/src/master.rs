//! A simulated ApplicationMaster: it keeps asking, and starts whatever it is given.

use std::sync::Arc;
use std::time::Duration;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use tokio::time::Instant;

use crate::Error;
use crate::asks::Asks;
use crate::cluster::{Containers, Phase, SimulatedCluster, SimulatedContainer};
use crate::options::Workload;
use crate::protocol::{ABORTED, Allocation, AmClient, Grant, PREEMPTED, Protocol, Size};
use crate::stats::PendingRequests;
use crate::timing::{CallSchedule, with_timeout};

/// Grants may still be on their way after the first call that asks for nothing.
const CALLS_TO_DRAIN: u32 = 3;

#[derive(Clone, Copy)]
pub enum Role {
    /// Always wants more.
    Worker,
    /// Holds this many containers, which never end, and asks again for any that it loses.
    Hog(u32),
    /// Wants no more, and finishes when its containers have ended.
    Ending,
}

pub struct SimulatedAm<P: Protocol> {
    cluster: Arc<SimulatedCluster>,
    client: P::AmClient,
    queue: usize,
    role: Role,
    size: Size,
    random: SmallRng,
    asks: Asks,
    requests: PendingRequests,
    held: u32,
    /// For how many calls it has asked for nothing.
    quiet_calls: u32,
}

impl<P: Protocol> SimulatedAm<P> {
    /// `number` is different for each application of a run.
    pub fn new(
        cluster: Arc<SimulatedCluster>,
        client: P::AmClient,
        number: u64,
        queue: usize,
        role: Role,
    ) -> Self {
        let options = &cluster.options;
        let mut random = SmallRng::seed_from_u64(options.seed.wrapping_add(number));
        let sizes = options.container_sizes();
        let nodes_to_name = if options.workload == Workload::Ordinary { options.nodes as usize } else { 0 };
        Self {
            size: sizes[random.random_range(0..sizes.len())],
            asks: Asks::new(nodes_to_name, P::rack_of),
            requests: PendingRequests::default(),
            held: 0,
            quiet_calls: 1,
            cluster,
            client,
            queue,
            role,
            random,
        }
    }

    /// Returns true when its time is up, and false when the test is over.
    pub async fn work(&mut self, schedule: &mut CallSchedule) -> Result<bool, Error> {
        let options = &self.cluster.options;
        let is_timed = options.workload == Workload::Ordinary;
        let mut left = is_timed.then_some(options.app_lifetime).map(|mean| self.lifetime(mean));
        while left != Some(Duration::ZERO) {
            let began = Instant::now();
            if !self.call(schedule).await? {
                return Ok(false);
            }
            if matches!(self.cluster.phase(), Phase::WarmUp | Phase::Measure) {
                left = left.map(|left| left.saturating_sub(began.elapsed()));
            }
        }
        Ok(true)
    }

    /// Finishes when its containers have ended, or when the test is over.
    pub async fn end(mut self, mut schedule: CallSchedule) {
        self.role = Role::Ending;
        while self.held > 0 || self.quiet_calls < CALLS_TO_DRAIN {
            let outcome = self.call(&mut schedule).await;
            if self.cluster.record_failure(outcome) != Some(true) {
                break;
            }
        }
        self.finish().await;
    }

    pub async fn finish(self) {
        self.cluster.record_failure(with_timeout("finishing an application", self.client.finish()).await);
    }

    /// What starts with the cluster is taken to be part of the way through its time, so that ends come evenly.
    fn lifetime(&mut self, mean: Duration) -> Duration {
        let is_starting =
            self.cluster.options.workload == Workload::Ordinary && self.cluster.phase() <= Phase::Fill;
        let part_left = if is_starting { self.random.random() } else { 1.0 };
        mean.mul_f64(self.random.random_range(0.5..1.5) * part_left)
    }

    /// Makes the next call. False if the test is over.
    async fn call(&mut self, schedule: &mut CallSchedule) -> Result<bool, Error> {
        let Some(due) = schedule.next().await else { return Ok(false) };
        let count = self.wanted();
        let asks = self.asks.set(count, &mut self.random);
        let answer = with_timeout("an allocate call", self.client.allocate(self.size, asks)).await;
        let Some(allocation) = answer.map_err(with_advice)? else {
            self.asks.send_all_again();
            schedule.restart();
            return Ok(true);
        };
        self.measure(due, &allocation);
        self.requests.set(count, due);
        self.quiet_calls = if count > 0 { 0 } else { self.quiet_calls.saturating_add(1) };
        self.accept(allocation);
        Ok(true)
    }

    fn wanted(&self) -> u32 {
        match (self.role, self.cluster.phase()) {
            (_, Phase::Settle) | (Role::Worker, Phase::Setup) | (Role::Ending, _) => 0,
            (Role::Worker, _) if self.cluster.options.workload == Workload::Idle => 0,
            (Role::Worker, _) => self.cluster.options.pending,
            // A count takes no account of grants on their way, so every other call only collects them.
            (Role::Hog(_), Phase::Setup) if self.quiet_calls == 0 => 0,
            (Role::Hog(target), _) => target.saturating_sub(self.held),
        }
    }

    fn measure(&mut self, due: Instant, allocation: &Allocation) {
        let (now, granted) = (Instant::now(), allocation.granted.len() as u32);
        if !self.cluster.is_measuring() {
            return self.requests.meet(granted, |_, _| {});
        }
        let stats = &mut *self.cluster.stats.lock();
        stats.latest.allocates.record(now - due, 1);
        stats.latest.received += u64::from(granted);
        let queue = &mut stats.queues[self.queue];
        queue.received += u64::from(granted);
        queue.preempted += allocation.completed.iter().filter(|exit| exit.status == PREEMPTED).count() as u64;
        self.requests.meet(granted, |asked, count| {
            queue.waits.record(now - asked, count);
            stats.latest.waits.record(now - asked, count);
        });
        queue.longest_unmet =
            queue.longest_unmet.max(self.requests.oldest().map(|asked| now - asked).unwrap_or_default());
    }

    fn accept(&mut self, allocation: Allocation) {
        let cluster = self.cluster.clone();
        let containers = &mut *cluster.containers.lock();
        allocation.granted.into_iter().for_each(|grant| self.start(grant, containers));
        cluster.apply_churn(containers);
        let checker = &mut containers.checker;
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

    fn start(&mut self, Grant { container, host, size }: Grant, containers: &mut Containers) {
        let Containers { by_node, checker, churn } = containers;
        let Some(node) = self.cluster.node_at(&host) else {
            return checker.fault(format!("{container} is on {host}, which is not a node of this test"));
        };
        if checker.receive(container, node, self.queue, size) {
            let options = &self.cluster.options;
            let is_timed = !matches!(self.role, Role::Hog(_))
                && matches!(options.workload, Workload::Steady | Workload::Starved | Workload::Ordinary);
            let ends = is_timed
                .then_some(options.container_lifetime)
                .map(|mean| Instant::now() + self.lifetime(mean));
            by_node[node].push(SimulatedContainer { container, size, ends });
            churn.iter_mut().for_each(|churn| churn.note_start(node));
            self.asks.meet(node);
            self.held += 1;
        }
    }
}

/// Both servers begin the refusal of a container's size with these words.
fn with_advice(error: Error) -> Error {
    match error.to_string() {
        why if why.contains("Invalid resource request") => Error::Usage(format!(
            "{why}\nChoose a size that the server allows, with --container-mb and --container-vcores."
        )),
        _ => error,
    }
}
