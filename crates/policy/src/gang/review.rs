//! One pass over the waiting gangs, oldest first.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::holds::{GangHolds, WaitingGang};
use super::limits::{GangLimit, LimitScope, RunningAm};
use super::plan::{GangNode, GangPlan};
use super::{BlockedBy, GangDemand, GangStatus, GangWait, Gangs, MemberPlacement};
use crate::container::Container;
use crate::node::SchedulerNode;
use crate::reason::{Blocked, Figure, Reason};
use crate::scheduler::SchedulerState;
use crate::usage::PerPartition;
use crate::{AppId, Millis, QueueId, Resources};

/// How many gangs hold nodes at once. The others still start whenever they fit in what is left.
const MAX_HOLDERS: usize = 8;
/// Each group costs a pass over the nodes.
const MAX_GROUPS: usize = 512;
/// A gang awaits twice as many occupied slots each time that it has waited this long.
const WIDENS_AFTER: Millis = 15_000;

#[derive(Debug)]
pub struct GangReview {
    now: Millis,
    gang_nodes: Vec<GangNode>,
    /// No less than what the nodes have open.
    open: PerPartition<Resources>,
    ams: FxHashMap<AppId, RunningAm>,
    holds: GangHolds,
    /// The gangs that go on waiting.
    waiting: Vec<WaitingGang>,
    holders: usize,
    /// The limits for which an older gang waits.
    contested: FxHashSet<LimitScope>,
    /// The gangs that AMs keep from fitting: in a limit, or else on the nodes.
    crowded: Vec<(AppId, GangDemand, Option<LimitScope>)>,
}

/// What preemption has cleared for a gang that waits is open to every gang, or two could each hold a part.
fn open_on(node: &SchedulerNode, gangs: &Gangs) -> Resources {
    if node.is_silent {
        return Resources::NONE;
    }
    let claims = node.claims.iter().filter(|it| it.held_for.is_some() && !gangs.waits(it.attempt.app));
    node.free() - claims.map(|claim| claim.size).chain(node.reservation.iter().map(|it| it.size)).sum()
}

impl GangReview {
    pub fn begin(state: &SchedulerState, gangs: &Gangs, now: Millis) -> Self {
        let horizon = now.saturating_add(state.config().gangs.backfill);
        let short: FxHashMap<_, _> = state.app_table.ending_by(horizon).collect();
        let (mut gang_nodes, mut positions, mut open) =
            (Vec::new(), FxHashMap::default(), PerPartition::default());
        let nodes = state.nodes.in_order().iter().filter_map(|&generation| state.nodes.get(generation));
        for node in nodes.filter(|node| !node.is_draining) {
            let mut gang_node = GangNode {
                info: node.info.clone(),
                partition: node.partition,
                size: node.size,
                open: open_on(node, gangs),
                ams: Resources::NONE,
                short_lived: Resources::NONE,
                short_lived_until: now,
                held: Resources::NONE,
            };
            for container in node.containers.iter().take_while(|_| !short.is_empty()) {
                if let Some(&ends) = short.get(&container.id.app()) {
                    (gang_node.short_lived, gang_node.short_lived_until) =
                        (gang_node.short_lived + container.size, gang_node.short_lived_until.max(ends));
                }
            }
            open[node.partition] += gang_node.open.max_each(Resources::NONE);
            positions.insert(node.info.generation, gang_nodes.len());
            gang_nodes.push(gang_node);
        }
        let mut ams = FxHashMap::default();
        // The AM of short work goes when its time is up, so it is in nobody's way.
        for (&app, entry) in
            state.app_table.iter().filter(|(app, _)| gangs.waits(**app) || !short.contains_key(app))
        {
            let Some(container) = entry.am.clone() else { continue };
            let Some(&gang_node) = positions.get(&container.node.generation) else { continue };
            gang_nodes[gang_node].ams += container.size;
            let (leaf, user, partition) = (entry.leaf, entry.user.clone(), gang_nodes[gang_node].partition);
            ams.insert(app, RunningAm { container, leaf, user, partition, gang_node });
        }
        let (waiting, contested, crowded) = Default::default();
        let holds = GangHolds::until(horizon);
        Self { now, gang_nodes, open, ams, holds, waiting, holders: 0, contested, crowded }
    }

    /// Returns the placements of a gang that must now be started.
    pub fn consider(
        &mut self,
        state: &SchedulerState,
        gangs: &Gangs,
        app: AppId,
        status: GangStatus,
    ) -> Option<Vec<MemberPlacement>> {
        let before = gangs.get(app)?;
        let mut gang = WaitingGang::new(app, before.since);
        match status {
            GangStatus::Gone => return None,
            GangStatus::NotStarted => {}
            GangStatus::Incomplete => gang.wait = Some(Reason::GangIncomplete.into()),
            GangStatus::Ready(gang_demand) => match self.try_gang(state, before, &mut gang, gang_demand) {
                Ok(placements) => return Some(placements),
                Err(wait) => gang.wait = Some(wait),
            },
        }
        self.waiting.push(gang);
        None
    }

    fn try_gang(
        &mut self,
        state: &SchedulerState,
        before: &WaitingGang,
        gang: &mut WaitingGang,
        gang_demand: GangDemand,
    ) -> Result<Vec<MemberPlacement>, GangWait> {
        let entry = state.app_table.get(gang.app).filter(|_| gang_demand.groups.len() <= MAX_GROUPS);
        let entry = entry.ok_or(Reason::GangTooLarge)?;
        let limits = GangLimit::all(state, &gang_demand, entry.leaf, &entry.user);
        self.check_size(state, gang.app, &gang_demand, &limits)?;
        if let Some((wait, crowded)) = self.wait_for_limits(state, gang, &limits) {
            self.crowded.extend(crowded.map(|scope| (gang.app, gang_demand, Some(scope))));
            return Err(wait);
        }
        let calculator = state.config().calculator();
        let may_fit = gang_demand
            .portions
            .iter()
            .all(|portion| calculator.fits_once(&portion.total, &self.open[portion.partition]));
        if may_fit && let Some(placements) = self.place_all(state, &gang_demand) {
            return Ok(placements);
        }
        if self.holders == MAX_HOLDERS {
            return Err(Reason::BehindGang.into());
        }
        if !self.fits_beside(state, &gang_demand, |app| app == gang.app) {
            return Err(too_large(Reason::GangTooLarge.into()));
        }
        self.holders += 1;
        if !self.fits_beside(state, &gang_demand, |_| true) {
            self.holds.exclude_new_ams(
                gang_demand.portions.iter().map(|portion| (QueueId::ROOT, portion.partition)),
            );
            self.crowded.push((gang.app, gang_demand, None));
            return Err(Reason::GangCrowded.into());
        }
        // Once the user's other apps have had to make way, they stay out of it until the gang starts.
        gang.excludes_user = before.excludes_user;
        limits.iter().for_each(|limit| self.holds.hold_within(limit, gang.excludes_user));
        self.holds.leaves.insert(entry.leaf);
        Err(self.gather(state, before, gang, &gang_demand))
    }

    /// Whether it would be within every limit if its own AM were all that counted against them.
    fn check_size(
        &self,
        state: &SchedulerState,
        app: AppId,
        gang_demand: &GangDemand,
        limits: &[GangLimit],
    ) -> Result<(), GangWait> {
        // The nodes come first, since no setting would make up for them.
        for portion in &gang_demand.portions {
            let partition = state.tree.cluster().on(portion.partition).total;
            if !state.config().calculator().fits(&portion.total, &partition) {
                let blocked = Blocked::amounts(Reason::GangTooLarge, partition, Resources::NONE);
                return Err(too_large(GangWait { blocked, blocked_by: BlockedBy::Nodes }));
            }
        }
        for limit in limits {
            let own = self.ams.get(&app).filter(|am| limit.scope.counts(state, am));
            let alone = limit.check(state, own.map_or(Resources::NONE, |am| am.container.size));
            // Unless the ceiling sets it, a user's limit rises when others stop asking.
            alone.map_err(|it| {
                if it.blocked_by == (BlockedBy::User { is_ceiling: false }) { it } else { too_large(it) }
            })?;
        }
        Ok(())
    }

    /// A gang that waits for a limit holds its headroom, and no node. The answer also names a limit that
    /// AMs alone fill too far: holding that would keep their apps from ever finishing.
    fn wait_for_limits(
        &mut self,
        state: &SchedulerState,
        gang: &mut WaitingGang,
        limits: &[GangLimit],
    ) -> Option<(GangWait, Option<LimitScope>)> {
        let outcome = |limit: &GangLimit| {
            let behind = self.holds.is_excluded(&limit.scope).then(|| Reason::BehindGang.into());
            limit.check(state, limit.used(state) + self.holds.headroom(&limit.scope)).err().or(behind)
        };
        let failed: Vec<_> = limits.iter().filter_map(|limit| Some((limit, outcome(limit)?))).collect();
        let (_, wait) = failed.first()?;
        let is_behind = |scope| self.contested.contains(scope) || !self.holds.headroom(scope).is_none();
        if failed.iter().any(|(limit, _)| is_behind(&limit.scope)) {
            return Some((Reason::BehindGang.into(), None));
        }
        self.contested.extend(failed.iter().map(|(limit, _)| limit.scope.clone()));
        if let Some((limit, wait)) = failed.iter().find(|(it, _)| !self.is_within(state, it, |_| true)) {
            self.holds.exclude_new_ams([limit.scope.place()]);
            let blocked = Blocked { reason: Reason::GangCrowded, ..wait.blocked };
            return Some((GangWait { blocked, ..wait.clone() }, Some(limit.scope.clone())));
        }
        gang.excludes_user = failed.iter().any(|(limit, _)| matches!(limit.scope, LimitScope::User(..)));
        failed.iter().for_each(|(limit, _)| self.holds.hold_within(limit, true));
        self.holds.leaves.extend(state.leaf_of(gang.app));
        Some((wait.clone(), None))
    }

    /// Whether the gang is within a limit when only the AMs of the apps that `run` count against it.
    fn is_within(&self, state: &SchedulerState, limit: &GangLimit, run: impl Fn(AppId) -> bool) -> bool {
        let staying = self.ams.iter().filter(|(app, it)| run(**app) && limit.scope.counts(state, it));
        limit.check(state, staying.map(|(_, am)| am.container.size).sum()).is_ok()
    }

    /// Whether the gang fits on nodes that run only the AMs of the apps that `run`.
    fn fits_beside(
        &self,
        state: &SchedulerState,
        gang_demand: &GangDemand,
        run: impl Fn(AppId) -> bool,
    ) -> bool {
        let mut room: Vec<_> = self.gang_nodes.iter().map(|gang_node| gang_node.size).collect();
        for (_, am) in self.ams.iter().filter(|(app, _)| run(**app)) {
            room[am.gang_node] -= am.container.size;
        }
        GangPlan::new(gang_demand, &self.gang_nodes, state.config().calculator(), room).is_complete()
    }

    fn plan_now<'a>(&'a self, state: &SchedulerState, gang_demand: &'a GangDemand) -> GangPlan<'a> {
        let open = self.gang_nodes.iter().map(|gang_node| gang_node.open).collect();
        GangPlan::new(gang_demand, &self.gang_nodes, state.config().calculator(), open)
    }

    fn place_all(
        &mut self,
        state: &SchedulerState,
        gang_demand: &GangDemand,
    ) -> Option<Vec<MemberPlacement>> {
        let taken = Some(self.plan_now(state, gang_demand)).filter(GangPlan::is_complete)?.placements;
        let keys = gang_demand.groups.iter().flat_map(|group| &group.keys);
        let keys = keys.flat_map(|&(key, count)| std::iter::repeat_n(key, count as usize));
        let place = |((group, at), key): ((usize, usize), _)| {
            self.gang_nodes[at].open -= gang_demand.groups[group].demand.any.size;
            Some(MemberPlacement { key, node: state.nodes.offer(self.gang_nodes[at].info.generation)? })
        };
        taken.into_iter().zip(keys).map(place).collect()
    }

    /// Holds the slots that are free, and more than enough of those that are not.
    fn gather(
        &mut self,
        state: &SchedulerState,
        before: &WaitingGang,
        gang: &mut WaitingGang,
        gang_demand: &GangDemand,
    ) -> GangWait {
        let mut plan = self.plan_now(state, gang_demand);
        let (missing, ready) = (plan.missing(), plan.placements.len());
        let gathered = plan.placements.iter().map(|&(group, _)| plan.size_of(group)).sum();
        plan.count_short_work_as_gone();
        // With only short work left in the way, more of it is let in only if it ends no later.
        if plan.is_complete() {
            let ends =
                plan.placements[ready..].iter().map(|&(_, at)| self.gang_nodes[at].short_lived_until).max();
            gang.sure_by = before.sure_by.into_iter().chain(ends).min();
        }
        let doublings = self.now.saturating_sub(gang.since) / WIDENS_AFTER;
        plan.await_busy_slots(&missing, 2 << doublings.min(32));
        let placements: Vec<_> =
            plan.placements.iter().map(|&(group, at)| (at, plan.size_of(group))).collect();
        for (at, size) in placements {
            let gang_node = &mut self.gang_nodes[at];
            (gang_node.open, gang_node.held) = (gang_node.open - size, gang_node.held + size);
        }
        let total = gang_demand.portions.iter().map(|portion| portion.total).sum();
        GangWait {
            blocked: Blocked::amounts(Reason::GangGathering, total, gathered),
            blocked_by: BlockedBy::Nodes,
        }
    }

    /// The AM to preempt, if the AMs of gangs that cannot start are what keeps an older one from starting.
    fn am_to_preempt(&self, state: &SchedulerState) -> Option<Arc<Container>> {
        let stuck: FxHashSet<_> =
            self.waiting.iter().filter(|it| !it.is_gathering()).map(|it| it.app).collect();
        self.crowded.iter().find_map(|(app, gang_demand, scope)| {
            let run = |app| stuck.contains(&app);
            let portion =
                |partition| gang_demand.portions.iter().find(|portion| portion.partition == partition);
            let fits = match scope {
                Some(scope) => self.is_within(
                    state,
                    &GangLimit { scope: scope.clone(), portion: portion(scope.place().1)? },
                    run,
                ),
                None => self.fits_beside(state, gang_demand, run),
            };
            let is_in_the_way = |am: &&RunningAm| {
                scope.as_ref().map_or(portion(am.partition).is_some(), |scope| scope.counts(state, am))
            };
            let younger = self.waiting.iter().rev().take_while(|gang| !fits && gang.app != *app);
            let mut ams = younger.filter(|gang| run(gang.app)).filter_map(|it| self.ams.get(&it.app));
            ams.find(is_in_the_way).map(|am| am.container.clone())
        })
    }

    /// Puts the holds in force. Returns an AM that must give way, after which another review is due.
    pub fn end(mut self, state: &SchedulerState, gangs: &mut Gangs) -> Option<Arc<Container>> {
        let in_the_way = self.am_to_preempt(state);
        let held = self.gang_nodes.iter().filter(|gang_node| !gang_node.held.is_none());
        self.holds.nodes = held.map(|gang_node| (gang_node.info.generation, gang_node.held)).collect();
        let horizon =
            self.waiting.iter().filter_map(|gang| gang.sure_by).fold(self.holds.horizon, Millis::min);
        self.holds.backfill_apps = Arc::new(state.app_table.ending_by(horizon).map(|(app, _)| app).collect());
        gangs.replace(self.waiting, self.holds);
        in_the_way
    }
}

fn too_large(wait: GangWait) -> GangWait {
    GangWait { blocked: Blocked { reason: Reason::GangTooLarge, used: Figure::None, ..wait.blocked }, ..wait }
}
