//! Who has been below a minimum or fair share for too long, and by how much.

use rustc_hash::FxHashMap;

use super::{is_below, usage};
use crate::config::{FairPreemption, FairQueueSpec, Rules};
use crate::preemption::eviction::Eviction;
use crate::preemption::record::Obstacle;
use crate::view::{AppView, QueueShares, QueueView, SchedulerView, Shares};
use crate::{AppId, AttemptId, Millis, Name, Resources};

/// What an app is owed.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Debt {
    pub fair_share: Resources,
    pub min_share: Resources,
}

impl Debt {
    pub(crate) fn total(&self) -> Resources {
        self.fair_share + self.min_share
    }

    /// The most that an app could be owed now, whatever the timeouts say.
    pub(crate) fn at_most(view: &SchedulerView, leaf: &QueueView, app: &AppView) -> Self {
        let Some(spec) = leaf.spec.fair() else { return Self::default() };
        let pending = app.usage.sum().pending.amount;
        let queue = leaf.usage.sum();
        let below_minimum = spec.min_resources.beyond(queue.allocated.amount).min_each(queue.pending.amount);
        let fair_share = fair_shortfall(view, spec, app.fair.fair_share, usage(app), usage(app) + pending);
        Self {
            fair_share: fair_share.unwrap_or_default(),
            min_share: if below_minimum.is_none() { Resources::NONE } else { pending },
        }
    }
}

/// `None` unless the app is below the threshold. The classic rules then make up its whole share.
fn fair_shortfall(
    view: &SchedulerView,
    spec: &FairQueueSpec,
    share: Resources,
    used: Resources,
    demand: Resources,
) -> Option<Resources> {
    let threshold = share.scaled(spec.fair_share_threshold.into()).min_each(demand);
    let target = if view.config.rules == Rules::Classic { share.min_each(demand) } else { threshold };
    is_below(view, spec, &used, &threshold).then(|| target.beyond(used))
}

/// An unset timeout means never, but under the classic rules at once.
fn has_run_out(view: &SchedulerView, timeout: Option<Millis>, since: Millis) -> bool {
    timeout.map_or(view.config.rules == Rules::Classic, |timeout| view.at.saturating_sub(since) >= timeout)
}

fn is_busy(view: &SchedulerView, settings: &FairPreemption) -> bool {
    let used = view.root().used();
    let memory = used.mb() as f32 / view.total.mb() as f32;
    memory.max(used.vcores() as f32 / view.total.vcores() as f32) > settings.utilization_threshold
}

struct AppClock {
    attempt: Option<AttemptId>,
    last_at_fair_share: Millis,
    next_check: Millis,
    /// As of its last check.
    debt: Debt,
    /// As of the last update.
    below_share: bool,
    obstacle: Option<Obstacle>,
}

impl AppClock {
    fn new(app: &AppView) -> Self {
        Self {
            attempt: app.attempt,
            last_at_fair_share: app.started,
            next_check: 0,
            debt: Debt::default(),
            below_share: false,
            obstacle: None,
        }
    }
}

/// As in Hadoop, a clock is reset only by a check that finds its owner satisfied.
pub(crate) struct Starvation {
    last_update: Millis,
    last_classic_check: Millis,
    last_at_min_share: FxHashMap<Name, Millis>,
    apps: FxHashMap<AppId, AppClock>,
    /// Found by the last update, and not yet given victims.
    starved: Vec<AppId>,
}

impl Starvation {
    pub(crate) fn new(now: Millis) -> Self {
        Self {
            last_update: now,
            last_classic_check: now,
            last_at_min_share: FxHashMap::default(),
            apps: FxHashMap::default(),
            starved: Vec::new(),
        }
    }

    pub(crate) fn update(&mut self, view: &SchedulerView, shares: &Shares, settings: &FairPreemption) {
        if !settings.enabled {
            *self = Self::new(view.at);
            return;
        }
        self.apps.retain(|&id, clock| view.app(id).is_some_and(|(_, app)| app.attempt == clock.attempt));
        self.last_at_min_share.retain(|path, _| view.queue(path).is_some());
        let busy = is_busy(view, settings);
        let is_due = view.config.rules != Rules::Classic
            || view.at >= self.last_classic_check.saturating_add(settings.classic_interval);
        if is_due {
            self.last_classic_check = view.at;
        }
        for (leaf, shares) in view.queues.iter().zip(&shares.queues).filter(|(queue, _)| queue.is_leaf) {
            let Some(spec) = leaf.spec.fair() else { continue };
            self.last_at_min_share.entry(leaf.path.clone()).or_insert(self.last_update);
            let asking = self.asking_apps(view, (leaf, spec), shares, busy);
            if busy && is_due {
                let found = self.check_fair_shares(view, spec, &asking);
                self.check_min_share(view, (leaf, spec), &asking, found);
            }
        }
        self.last_update = view.at;
    }

    /// The leaf's apps that have unmet demand and are due for a check, in the order of service.
    fn asking_apps<'a>(
        &mut self,
        view: &'a SchedulerView,
        (leaf, spec): (&QueueView, &FairQueueSpec),
        shares: &QueueShares,
        busy: bool,
    ) -> Vec<(&'a AppView, Resources)> {
        let mut asking = Vec::new();
        for share in &shares.apps {
            let Some((_, app)) = view.app(share.app) else { continue };
            let clock = self.apps.entry(app.id).or_insert_with(|| AppClock::new(app));
            clock.below_share = is_below(view, spec, &usage(app), &share.fair_share);
            let waited = |timeout| app.waiting_since.is_some_and(|since| has_run_out(view, timeout, since));
            let below_threshold =
                fair_shortfall(view, spec, share.fair_share, usage(app), app.fair.demand).is_some();
            let below_minimum = !min_shortfall(leaf, spec).is_none();
            let is_asking = app.fair.demand != usage(app);
            if !is_asking || !(below_threshold || below_minimum) {
                clock.obstacle = None;
            } else if !busy {
                let starves = (below_threshold && waited(spec.fair_share_timeout))
                    || (below_minimum && waited(spec.min_share_timeout));
                clock.obstacle = starves.then_some(Obstacle::ClusterNotBusy);
            } else if clock.obstacle == Some(Obstacle::ClusterNotBusy) {
                clock.obstacle = None;
            }
            if is_asking && view.at >= clock.next_check {
                asking.push((app, share.fair_share));
            }
        }
        asking
    }

    /// Returns the sum of the debts. Hadoop 3 stops at the first app that does not starve.
    fn check_fair_shares(
        &mut self,
        view: &SchedulerView,
        spec: &FairQueueSpec,
        asking: &[(&AppView, Resources)],
    ) -> Resources {
        let mut found = Resources::NONE;
        for &(app, share) in asking {
            let Some(clock) = self.apps.get_mut(&app.id) else { continue };
            let shortfall = fair_shortfall(view, spec, share, usage(app), app.fair.demand);
            if shortfall.is_none() {
                clock.last_at_fair_share = view.at;
            }
            let overdue = has_run_out(view, spec.fair_share_timeout, clock.last_at_fair_share);
            clock.debt.fair_share = shortfall.filter(|_| overdue).unwrap_or_default();
            if !clock.debt.fair_share.is_none() {
                found += clock.debt.fair_share;
                self.starved.push(app.id);
            } else if view.config.rules != Rules::Classic {
                break;
            }
        }
        found
    }

    fn check_min_share(
        &mut self,
        view: &SchedulerView,
        (leaf, spec): (&QueueView, &FairQueueSpec),
        asking: &[(&AppView, Resources)],
        already_owed: Resources,
    ) {
        let shortfall = min_shortfall(leaf, spec);
        let Some(since) = self.last_at_min_share.get_mut(&leaf.path) else { return };
        if shortfall.is_none() {
            *since = view.at;
        }
        let overdue = has_run_out(view, spec.min_share_timeout, *since);
        let mut left = if overdue { shortfall.beyond(already_owed) } else { Resources::NONE };
        for (app, _) in asking {
            let Some(clock) = self.apps.get_mut(&app.id) else { continue };
            clock.debt.min_share = Resources::NONE;
            if left.is_none() {
                continue;
            }
            let wanted = (app.fair.demand - usage(app)).beyond(clock.debt.fair_share);
            let wants_more = super::calculator(spec).on(&view.total).greater(&wanted, &left);
            clock.debt.min_share = match view.config.rules {
                _ if !wants_more => wanted,
                Rules::Classic => left,
                // Hadoop credits the part of the demand that the shortfall does not cover.
                Rules::Hadoop3 => wanted.beyond(left),
            };
            left = if wants_more { Resources::NONE } else { left.beyond(wanted) };
            self.starved.push(app.id);
        }
    }

    /// The apps to find victims for, smallest debt first. None is checked again before `next_check`.
    pub(crate) fn take_starved(&mut self, next_check: Millis) -> Vec<(AppId, Debt)> {
        let mut starved = Vec::new();
        let mut seen = rustc_hash::FxHashSet::default();
        for app in self.starved.drain(..).filter(|&app| seen.insert(app)) {
            if let Some(clock) = self.apps.get_mut(&app) {
                clock.next_check = next_check;
                starved.push((app, clock.debt));
            }
        }
        // Among equals Hadoop serves the one found last.
        starved.reverse();
        starved.sort_by_key(|(_, debt)| debt.total().mb());
        starved
    }

    /// Whether someone has begun to starve, or has stopped while holding an unguarded claim.
    pub(crate) fn has_changed(&self, in_progress: &[Eviction]) -> bool {
        let mut holds = in_progress.iter().filter_map(|eviction| eviction.hold);
        !self.starved.is_empty() || holds.any(|hold| hold.key.is_none() && !self.keeps_claims(hold.attempt))
    }

    /// Hadoop's test for going first on the nodes that were cleared for it.
    pub(crate) fn keeps_claims(&self, attempt: AttemptId) -> bool {
        self.apps.get(&attempt.app).is_some_and(|clock| {
            let starves = clock.below_share || !clock.debt.min_share.is_none();
            clock.attempt == Some(attempt) && starves && !clock.debt.total().is_none()
        })
    }

    pub(crate) fn is_below_min_share(&self, app: AppId) -> bool {
        self.apps.get(&app).is_some_and(|clock| !clock.debt.min_share.is_none())
    }

    pub(crate) fn set_obstacle(&mut self, app: AppId, obstacle: Option<Obstacle>) {
        if let Some(clock) = self.apps.get_mut(&app) {
            clock.obstacle = obstacle;
        }
    }

    pub(crate) fn obstacles(&self) -> FxHashMap<AppId, Obstacle> {
        self.apps.iter().filter_map(|(&app, clock)| Some((app, clock.obstacle?))).collect()
    }
}

fn min_shortfall(leaf: &QueueView, spec: &FairQueueSpec) -> Resources {
    spec.min_resources.min_each(leaf.fair.demand).beyond(leaf.used())
}
