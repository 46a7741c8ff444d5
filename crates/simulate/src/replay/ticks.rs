//! How finely a replay follows time. A small one misses nothing, and a large one has a budget.

use heddle_policy::Millis;
use heddle_policy::config::{SchedulerConfig, SchedulerKind};

/// About the most periodic updates, and heartbeats that place nothing, in one replay.
const TICKS: u64 = 7_500;
const HEARTBEATS: u64 = 2_000_000;

/// What a tick must do, least first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum TickWork {
    /// Fair sees a new ask only once its demand is refreshed.
    Demand,
    /// All the periodic work.
    Update,
    /// The same, at one of the evenly spaced moments that are sampled.
    Sample,
}

pub struct TickSchedule {
    /// The scheduler's own period.
    base_period: Millis,
    /// Capacity's preemption takes a part of what is owed in each round, so none is left out once it has begun.
    preempts_in_rounds: bool,
    pub is_preempting: bool,
    is_fair: bool,
    /// It cannot wait for the next sample.
    due: Option<TickWork>,
    last_tick: Option<Millis>,
    span: Millis,
    heartbeats_a_second: u64,
}

impl TickSchedule {
    pub fn new(config: &SchedulerConfig, span: Millis, nodes: usize) -> Self {
        let (base_period, preempts_in_rounds) = match &config.kind {
            SchedulerKind::Fair(fair) => (fair.update_interval, false),
            SchedulerKind::Capacity(it) if it.preemption.enabled => (it.preemption.monitoring_interval, true),
            _ => (1000, false),
        };
        Self {
            base_period: base_period.max(1),
            preempts_in_rounds,
            is_preempting: false,
            is_fair: config.as_fair().is_some(),
            due: None,
            last_tick: None,
            span,
            heartbeats_a_second: nodes as u64 * 1000 / config.heartbeat_interval,
        }
    }

    fn period(&self, now: Millis) -> Millis {
        self.base_period * (self.span.max(now) / self.base_period / TICKS + 1)
    }

    /// Has Fair do this at its next update.
    pub fn request(&mut self, work: TickWork) {
        self.due = self.due.max(self.is_fair.then_some(work));
    }

    pub fn next_tick(&self, now: Millis) -> Millis {
        let is_urgent = self.due.is_some() || (self.preempts_in_rounds && self.is_preempting);
        let step = if is_urgent { self.base_period } else { self.period(now) };
        now.max(self.last_tick.map_or(0, |last| last + 1)).next_multiple_of(step)
    }

    pub fn tick(&mut self, now: Millis) -> TickWork {
        self.last_tick = Some(now);
        let due = self.due.take().unwrap_or(TickWork::Update);
        if now.is_multiple_of(self.period(now)) { TickWork::Sample } else { due }
    }

    /// The most heartbeat intervals for which a node whose offers place nothing is passed over.
    pub fn max_backoff(&self, now: Millis) -> u64 {
        self.span.max(now) / 1000 * self.heartbeats_a_second / HEARTBEATS + 1
    }

    pub fn note(&self, end: Millis) -> Option<String> {
        let (rest, period) = (self.max_backoff(end), self.period(end));
        let offers = format!(
            "a node on which nothing could be placed was offered as seldom as every {rest} heartbeats"
        );
        let updates =
            format!("periodic work was done every {} s or when an ask needed it", period as f64 / 1000.0);
        let savings = [(rest > 1).then_some(offers), (period > self.base_period).then_some(updates)];
        let savings: Vec<_> = savings.into_iter().flatten().collect();
        (!savings.is_empty()).then(|| format!("To save time, {}.", savings.join(", and ")))
    }
}
