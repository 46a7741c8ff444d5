//! Why an app is waiting. The rules that decide are asked again, off the heartbeat's path.
//!
//! What can never be overcome is named first. Then come the limits on starting an app, the limits of
//! queues and users, and last the nodes.

mod gangs;
mod lent;
mod limits;
mod nodes;
mod obstacle;
mod survey;

use std::sync::Arc;

pub use obstacle::Obstacle;
use rustc_hash::FxHashMap;
pub use survey::Survey;

use crate::config::keys;
use crate::gang::Stand;
use crate::leaf::asks::Demand;
use crate::leaf::{App, Leaf};
use crate::offer::Bars;
use crate::reason::{Reason, Wait};
use crate::spec::QueueSpec;
use crate::terms::ClusterTerms;
use crate::usage::PerPartition;
use crate::view::{MAX_WAITS, Stage};
use crate::{AppId, Name, Partition, Resources};

/// What a leaf cannot know by itself.
#[derive(Clone, Debug)]
pub struct Outlook {
    pub(crate) survey: Arc<Survey>,
    /// For each partition on which the leaf has asks.
    pub(crate) reach: PerPartition<Reach>,
    pub(crate) free: PerPartition<Resources>,
    /// The apps that a limit on running apps holds back.
    pub(crate) held: FxHashMap<AppId, Obstacle>,
    pub(crate) gangs: FxHashMap<AppId, Stand>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Reach {
    /// The leaf, then its ancestors.
    pub ceilings: Vec<Ceiling>,
    /// Capacity's limit for the leaf, before and after its siblings withhold headroom.
    pub handed_down: [Resources; 2],
    /// The headroom that gangs leave, and whom they bar.
    pub left_by_gangs: Option<Box<(Resources, Bars)>>,
}

#[derive(Clone, Debug)]
pub(crate) struct Ceiling {
    pub path: Name,
    pub maximum: Resources,
    pub used: Resources,
    pub has_access: bool,
}

/// Explains a leaf's apps one after another, in their order of service.
pub(crate) struct Explainer<'a> {
    leaf: &'a Leaf,
    cluster: &'a ClusterTerms,
    outlook: &'a Outlook,
    /// By stage, how many waiting apps have been explained.
    ahead: [u32; 4],
    /// Whether an earlier request has stopped the whole leaf on a partition.
    is_stopped: PerPartition<bool>,
    /// The same, for the nodes that a partition lends.
    is_stopped_on_lent: PerPartition<bool>,
}

/// Where an earlier key of an app ends its turn, so that its later keys are not tried.
#[derive(Default)]
struct TurnIsOver {
    own: PerPartition<bool>,
    lent: PerPartition<bool>,
}

/// One unmet key.
#[derive(Clone, Copy)]
struct Case<'a> {
    app: &'a App,
    demand: &'a Demand,
    size: &'a Resources,
    partition: Partition,
    reach: &'a Reach,
}

impl<'a> Explainer<'a> {
    pub fn new(leaf: &'a Leaf, outlook: &'a Outlook) -> Self {
        Self {
            leaf,
            cluster: &leaf.terms.cluster,
            outlook,
            ahead: [0; 4],
            is_stopped: PerPartition::default(),
            is_stopped_on_lent: PerPartition::default(),
        }
    }

    pub fn next(&mut self, app: &'a App) -> Vec<Wait> {
        if app.waiting_since.is_none() {
            return Vec::new();
        }
        self.ahead[app.stage as usize] += 1;
        let mut waits: Vec<Wait> = Vec::with_capacity(app.asks.unmet.len().clamp(1, MAX_WAITS));
        let mut turn_is_over = TurnIsOver::default();
        for (key, demand) in app.asks.unmet.iter().take(MAX_WAITS) {
            let Some(reach) = self.outlook.reach.get(demand.partition) else { continue };
            let case = Case { app, demand, size: &demand.any.size, partition: demand.partition, reach };
            let obstacle = self.obstacle(case, &mut turn_is_over);
            let (request, containers) = (obstacle.size.unwrap_or(demand.any.size), demand.any.count);
            waits.push(Wait {
                key: Some(key.ask),
                request,
                containers,
                ..self.wait(app, demand.partition, obstacle)
            });
        }
        if waits.is_empty() {
            let obstacle = self.not_started(app).unwrap_or(Reason::NoNodes.into());
            waits.push(self.wait(app, app.am.partition, obstacle));
        }
        waits
    }

    fn wait(&self, app: &App, partition: Partition, obstacle: Obstacle) -> Wait {
        let recovering = || Obstacle::from(Reason::Recovering).set_by(keys::SCHEDULING_WAIT);
        let obstacle = if self.cluster.is_recovering { recovering() } else { obstacle };
        let Obstacle { blocked, queue, setting, is_permanent, .. } = obstacle;
        let is_users =
            matches!(blocked.reason, Reason::UserRunningApps | Reason::UserAmLimit | Reason::UserLimit);
        Wait {
            blocked,
            queue: queue.unwrap_or_else(|| self.leaf.terms.path.clone()),
            user: is_users.then(|| app.user.clone()),
            key: None,
            label: self.cluster.on(partition).label.clone(),
            request: app.am.size,
            containers: 0,
            setting,
            place_in_line: self.ahead[app.stage as usize],
            can_ever_run: !is_permanent,
        }
    }

    fn obstacle(&mut self, case: Case<'_>, turn_is_over: &mut TurnIsOver) -> Obstacle {
        let fixed = self.impossible(case).or_else(|| self.not_started(case.app));
        if let Some(fixed) = fixed.clone().filter(|_| case.app.stage != Stage::Active) {
            return fixed;
        }
        if case.app.is_gathering {
            return fixed.unwrap_or_else(|| self.gang_obstacle(case));
        }
        // Even a request that can never be met may stop the leaf, which looking at its limits finds out.
        let mut own = self.on_own_partition(case);
        let is_behind_own = turn_is_over.own.entry(case.partition);
        if own.is_passing() && *is_behind_own {
            own = Reason::BehindBlockedRequest.into();
        }
        *is_behind_own |= self.ends_turn(fixed.as_ref().unwrap_or(&own).blocked.reason);
        // Reasons are in the order in which they are given, with limits before nodes.
        let says_more = |lent: &Obstacle| lent.is_passing() || lent.blocked.reason < own.blocked.reason;
        let lent = self.on_lent_partitions(case, &mut turn_is_over.lent);
        let obstacle = fixed.or(lent.filter(|lent| !own.is_passing() && says_more(lent))).unwrap_or(own);
        if obstacle.is_passing() && self.yields_to_gang(case) {
            return Reason::HeldForGang.into();
        }
        obstacle
    }

    fn on_own_partition(&mut self, case: Case<'_>) -> Obstacle {
        let limit = match &self.leaf.terms.spec {
            QueueSpec::Capacity(spec) => self.capacity_limit(case, spec),
            QueueSpec::Fair(spec) => self.fair_limit(case, spec),
            QueueSpec::Fifo(_) => None,
        };
        limit
            .unwrap_or_else(|| self.on_open_nodes(case, case.partition).unwrap_or_else(|| self.no_room(case)))
    }

    /// Whether a key that waits for this reason keeps the app's later keys from being tried.
    fn ends_turn(&self, reason: Reason) -> bool {
        match reason {
            Reason::NoNodeHasRoom | Reason::ClusterFull | Reason::NodesReserved | Reason::Blacklisted => true,
            Reason::HeldForGang | Reason::BehindBlockedRequest => true,
            Reason::NoNodeLargeEnough | Reason::LocalityDelay => self.leaf.terms.spec.fair().is_none(),
            _ => false,
        }
    }

    /// The partitions whose nodes could run a key.
    fn usable(&self, case: Case<'_>) -> impl Iterator<Item = Partition> {
        let borrows =
            case.partition == Partition::DEFAULT && case.app.am_is_placed && case.demand.only_on.is_none();
        std::iter::once(case.partition).chain(self.cluster.lenders().filter(move |_| borrows))
    }
}
