//! Taking containers back: who starves, whose containers go, and when.
//!
//! Each round starts from a snapshot. Only if that shows work to do is a full view taken, from which
//! [`Preemptor::plan`] chooses victims by the scheduler's own rules, passes them by the guard, and
//! turns old warnings into kills.

mod capacity;
mod eviction;
mod fair;
mod guard;
mod matcher;
pub mod plan;
mod projection;
pub mod record;
mod waiting;

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use self::eviction::Evictions;
use self::fair::Starvation;
use self::guard::PreemptionRound;
use self::plan::Plan;
use self::projection::Projection;
use self::record::{DeclinedPreemption, Kill, Obstacle, Warning};
use crate::config::SchedulerKind;
use crate::view::{FullView, SchedulerView, Shares};
use crate::{AppId, Millis};

/// The longest that Fair's warnings and claims stand without a second look.
const REVIEW_INTERVAL: Millis = 3000;

/// All that preemption remembers between rounds.
pub struct Preemptor {
    evictions: Evictions,
    starvation: Starvation,
    last_full_view: Millis,
    /// Live apps that have lost a container.
    preempted_apps: FxHashSet<AppId>,
    pub warnings: Vec<Warning>,
    pub declined: BTreeMap<AppId, DeclinedPreemption>,
}

impl Preemptor {
    pub fn new(now: Millis) -> Self {
        Self {
            evictions: Evictions::default(),
            starvation: Starvation::new(now),
            last_full_view: now,
            preempted_apps: FxHashSet::default(),
            warnings: Vec::new(),
            declined: BTreeMap::new(),
        }
    }

    /// Whether a warning has run out. Fair kills before it updates its shares.
    pub fn is_kill_due(&self, now: Millis) -> bool {
        self.evictions.is_any_due(now)
    }

    /// Whether a round is needed even though preemption has been turned off.
    pub fn has_unfinished_work(&self) -> bool {
        self.evictions.is_open() || !self.warnings.is_empty() || !self.declined.is_empty()
    }

    /// Looks for starvation, and says whether the round needs a full view. `shares` are the ones just computed.
    pub fn needs_full_view(&mut self, view: &SchedulerView, shares: &Shares) -> bool {
        self.preempted_apps.retain(|app| view.app_positions.contains_key(app));
        match &view.config.kind {
            SchedulerKind::Fifo(_) => false,
            SchedulerKind::Fair(config) => {
                self.starvation.update(view, shares, &config.preemption);
                self.decline(view, self.starvation.obstacles());
                let review = self.evictions.is_open() && view.at >= self.last_full_view + REVIEW_INTERVAL;
                review || self.starvation.has_changed(&self.evictions.in_progress)
            }
            SchedulerKind::Capacity(config) => {
                let settings = &config.preemption;
                let needs_full_view = self.evictions.is_open() || capacity::has_targets(view, settings);
                if !needs_full_view {
                    self.warnings.clear();
                    self.decline(view, capacity::obstacles(view, settings, None));
                }
                needs_full_view
            }
        }
    }

    /// Marks the apps that are owed some of their queue's minimum share.
    pub fn mark(&self, shares: &mut Shares) {
        for share in shares.queues.iter_mut().flat_map(|queue| &mut queue.apps) {
            share.below_min_share = self.starvation.is_below_min_share(share.app);
        }
    }

    pub fn plan(&mut self, full_view: &FullView) -> Plan {
        let (view, now) = (&*full_view.view, full_view.view.at);
        self.last_full_view = now;
        let in_progress = &self.evictions.in_progress;
        let plan = match &view.config.kind {
            SchedulerKind::Fifo(_) => Plan::default(),
            SchedulerKind::Fair(config) => {
                let mut round =
                    PreemptionRound::new(Projection::new(full_view), view.config.preemption_guard);
                fair::choose(&mut round, &config.preemption, in_progress, &mut self.starvation);
                self.decline(view, self.starvation.obstacles());
                self.evictions.advance(round.evictions, now, &fair::KILL_LIMITS)
            }
            SchedulerKind::Capacity(config) => {
                let settings = &config.preemption;
                let mut round =
                    PreemptionRound::new(Projection::new(full_view), capacity::is_guarded(view, settings));
                let unreserve = capacity::choose(&mut round, settings, in_progress, &self.preempted_apps);
                self.decline(view, capacity::obstacles(view, settings, Some(&round)));
                let kill_limits = capacity::kill_limits(view, settings);
                if settings.observe_only {
                    self.warnings = self.evictions.warnings(&round.evictions, now);
                    return self.evictions.advance(Vec::new(), now, &kill_limits);
                }
                Plan { unreserve, ..self.evictions.advance(round.evictions, now, &kill_limits) }
            }
        };
        self.warnings = self.evictions.warnings(&self.evictions.in_progress, now);
        plan
    }

    pub fn note_kill(&mut self, kill: &Kill) {
        self.preempted_apps.insert(kill.victim.container.id.app());
    }

    fn decline(&mut self, view: &SchedulerView, obstacles: FxHashMap<AppId, Obstacle>) {
        let entry = |(app, obstacle)| {
            let earlier = self.declined.get(&app).filter(|earlier| earlier.obstacle == obstacle);
            let since = earlier.map_or(view.at, |earlier| earlier.since);
            Some((app, DeclinedPreemption { queue: view.app(app)?.0.path.clone(), obstacle, since }))
        };
        self.declined = obstacles.into_iter().filter_map(entry).collect();
    }
}
