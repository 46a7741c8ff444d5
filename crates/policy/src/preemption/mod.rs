//! Taking containers back: who starves, whose containers go, and when.
//!
//! Each round starts from a snapshot. Only if that shows work to do is a census taken, from which
//! [`Preemptor::plan`] chooses victims by the scheduler's own rules, passes them by the guard, and
//! turns old warnings into kills.

mod capacity;
mod eviction;
mod fair;
mod guard;
mod ledger;
mod matcher;
pub mod plan;
pub mod record;
mod want;

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use self::eviction::Docket;
use self::fair::Starvation;
use self::guard::Round;
use self::ledger::Ledger;
use self::plan::Plan;
use self::record::{Declined, Kill, Obstacle, Warning};
use crate::config::SchedulerKind;
use crate::view::{Census, SchedulerView, Shares};
use crate::{AppId, Millis};

/// The longest that Fair's warnings and claims stand without a second look.
const REVIEW_INTERVAL: Millis = 3000;

/// All that preemption remembers between rounds.
pub struct Preemptor {
    docket: Docket,
    starvation: Starvation,
    last_census: Millis,
    /// Live apps that have lost a container.
    losers: FxHashSet<AppId>,
    pub warnings: Vec<Warning>,
    pub declined: BTreeMap<AppId, Declined>,
}

impl Preemptor {
    pub fn new(now: Millis) -> Self {
        Self {
            docket: Docket::default(),
            starvation: Starvation::new(now),
            last_census: now,
            losers: FxHashSet::default(),
            warnings: Vec::new(),
            declined: BTreeMap::new(),
        }
    }

    /// Whether a warning has run out. Fair kills before it updates its shares.
    pub fn is_kill_due(&self, now: Millis) -> bool {
        self.docket.is_any_due(now)
    }

    /// Whether a round is needed even though preemption has been turned off.
    pub fn has_loose_ends(&self) -> bool {
        self.docket.is_open() || !self.warnings.is_empty() || !self.declined.is_empty()
    }

    /// Looks for starvation, and says whether the round needs a census. `shares` are the ones just computed.
    pub fn survey(&mut self, view: &SchedulerView, shares: &Shares) -> bool {
        self.losers.retain(|app| view.app_positions.contains_key(app));
        match &view.config.kind {
            SchedulerKind::Fifo(_) => false,
            SchedulerKind::Fair(config) => {
                self.starvation.update(view, shares, &config.preemption);
                self.decline(view, self.starvation.obstacles());
                let review = self.docket.is_open() && view.at >= self.last_census + REVIEW_INTERVAL;
                review || self.starvation.has_news(&self.docket.standing)
            }
            SchedulerKind::Capacity(config) => {
                let settings = &config.preemption;
                let needs_census = self.docket.is_open() || capacity::has_targets(view, settings);
                if !needs_census {
                    self.warnings.clear();
                    self.decline(view, capacity::obstacles(view, settings, None));
                }
                needs_census
            }
        }
    }

    /// Marks the apps that are owed some of their queue's minimum share.
    pub fn mark(&self, shares: &mut Shares) {
        for share in shares.queues.iter_mut().flat_map(|queue| &mut queue.apps) {
            share.below_min_share = self.starvation.is_below_min_share(share.app);
        }
    }

    pub fn plan(&mut self, census: &Census) -> Plan {
        let (view, now) = (&*census.view, census.view.at);
        self.last_census = now;
        let standing = &self.docket.standing;
        let plan = match &view.config.kind {
            SchedulerKind::Fifo(_) => Plan::default(),
            SchedulerKind::Fair(config) => {
                let mut round = Round::new(Ledger::new(census), view.config.preemption_guard);
                fair::choose(&mut round, &config.preemption, standing, &mut self.starvation);
                self.decline(view, self.starvation.obstacles());
                self.docket.advance(round.evictions, now, &fair::PACE)
            }
            SchedulerKind::Capacity(config) => {
                let settings = &config.preemption;
                let mut round = Round::new(Ledger::new(census), capacity::is_guarded(view, settings));
                let unreserve = capacity::choose(&mut round, settings, standing, &self.losers);
                self.decline(view, capacity::obstacles(view, settings, Some(&round)));
                let pace = capacity::pace(view, settings);
                if settings.observe_only {
                    self.warnings = self.docket.warnings(&round.evictions, now);
                    return self.docket.advance(Vec::new(), now, &pace);
                }
                Plan { unreserve, ..self.docket.advance(round.evictions, now, &pace) }
            }
        };
        self.warnings = self.docket.warnings(&self.docket.standing, now);
        plan
    }

    pub fn note_kill(&mut self, kill: &Kill) {
        self.losers.insert(kill.victim.container.id.app());
    }

    fn decline(&mut self, view: &SchedulerView, obstacles: FxHashMap<AppId, Obstacle>) {
        let entry = |(app, obstacle)| {
            let earlier = self.declined.get(&app).filter(|earlier| earlier.obstacle == obstacle);
            let since = earlier.map_or(view.at, |earlier| earlier.since);
            Some((app, Declined { queue: view.app(app)?.0.path.clone(), obstacle, since }))
        };
        self.declined = obstacles.into_iter().filter_map(entry).collect();
    }
}
