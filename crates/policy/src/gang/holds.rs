//! The gangs that wait, what is held for them between reviews, and what that leaves of an offer.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::GangWait;
use super::limits::{GangLimit, LimitScope};
use crate::container::Generation;
use crate::offer::{Exclusions, NodeOffer, Offer};
use crate::reason::Reason;
use crate::request::GangUpdate;
use crate::scheduler::SchedulerState;
use crate::tree::SchedulingMode;
use crate::{AppId, Millis, Partition, QueueId, Resources};

/// A review is paid for in credit, at one for each node and [`GANG_COST`] for each gang. Every command earns
/// some, which bounds the share of the allocator's time that reviews take.
const GANG_COST: usize = 8;
const CREDIT_PER_COMMAND: usize = 4;
const CREDIT_FOR_CHANGE: usize = 8192;
/// A review that costs no more than this follows every command.
const CHEAP: usize = 128;

#[derive(Clone, Debug)]
pub(super) struct WaitingGang {
    pub app: AppId,
    pub since: Millis,
    pub wait: Option<GangWait>,
    pub excludes_user: bool,
    /// When the short work that alone is in its way must have ended.
    pub sure_by: Option<Millis>,
}

impl WaitingGang {
    pub(crate) fn new(app: AppId, since: Millis) -> Self {
        Self { app, since, wait: None, excludes_user: false, sure_by: None }
    }

    pub(crate) fn is_gathering(&self) -> bool {
        self.wait.as_ref().is_some_and(|wait| wait.blocked.reason == Reason::GangGathering)
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct GangHolds {
    pub nodes: FxHashMap<Generation, Resources>,
    /// Headroom under each limit. An entry for a user excludes the user's other apps.
    limits: FxHashMap<LimitScope, Resources>,
    /// The queues below which no new AM starts.
    crowded: FxHashSet<(QueueId, Partition)>,
    /// The leaves whose gangs hold something.
    pub leaves: FxHashSet<QueueId>,
    pub horizon: Millis,
    /// The apps that end soon enough to use what is held.
    pub backfill_apps: Arc<FxHashSet<AppId>>,
}

impl GangHolds {
    pub(crate) fn until(horizon: Millis) -> Self {
        Self { horizon, ..Self::default() }
    }

    pub(crate) fn headroom(&self, scope: &LimitScope) -> Resources {
        self.limits.get(scope).copied().unwrap_or_default()
    }

    pub(crate) fn is_excluded(&self, scope: &LimitScope) -> bool {
        matches!(scope, LimitScope::User(..)) && self.limits.contains_key(scope)
    }

    pub(crate) fn hold_within(&mut self, limit: &GangLimit, excludes_user: bool) {
        if excludes_user || matches!(limit.scope, LimitScope::Queue(..)) {
            *self.limits.entry(limit.scope.clone()).or_default() += limit.portion.total;
        }
    }

    pub(crate) fn exclude_new_ams(&mut self, places: impl IntoIterator<Item = (QueueId, Partition)>) {
        self.crowded.extend(places);
    }

    fn bind_queues(&self) -> bool {
        !self.limits.is_empty() || !self.crowded.is_empty()
    }
}

/// Whom a node is being offered to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GangPass {
    /// Nothing is held for any gang.
    Free,
    /// Everyone, without what is held.
    Unheld,
    /// What is held too, to those who may use it.
    Backfill,
}

#[derive(Clone, Debug, Default)]
pub struct Gangs {
    /// Oldest first.
    order: Vec<AppId>,
    waiting: FxHashMap<AppId, WaitingGang>,
    /// The apps whose gang has started.
    running: FxHashSet<AppId>,
    holds: GangHolds,
    credit: usize,
}

impl Gangs {
    pub fn in_order(&self) -> Vec<AppId> {
        self.order.clone()
    }

    #[inline]
    pub fn any_wait(&self) -> bool {
        !self.order.is_empty()
    }

    pub fn waits(&self, app: AppId) -> bool {
        self.waiting.contains_key(&app)
    }

    pub(super) fn get(&self, app: AppId) -> Option<&WaitingGang> {
        self.waiting.get(&app)
    }

    pub(crate) fn wait(&self, app: AppId) -> Option<&GangWait> {
        self.get(app)?.wait.as_ref()
    }

    pub(crate) fn held_on(&self, node: Generation) -> Option<Resources> {
        self.holds.nodes.get(&node).copied()
    }

    /// Notes an update that the app's leaf has taken.
    pub fn note(&mut self, app: AppId, update: GangUpdate, now: Millis) {
        match update {
            GangUpdate::Gather(_) => {
                self.order.retain(|&other| other != app);
                self.order.push(app);
                self.waiting.insert(app, WaitingGang::new(app, now));
            }
            GangUpdate::Keep(0) => drop(self.running.remove(&app)),
            GangUpdate::Keep(_) => drop(self.running.insert(app)),
        }
        self.review_soon();
    }

    pub fn note_start(&mut self, app: AppId) {
        self.running.insert(app);
    }

    /// Notes that an app's attempt has ended.
    pub fn forget(&mut self, app: AppId) {
        self.running.remove(&app);
        if self.waits(app) {
            self.review_soon();
        }
    }

    /// Brings the next review forward, for a change that may decide it.
    pub fn review_soon(&mut self) {
        self.credit = self.credit.saturating_add(CREDIT_FOR_CHANGE);
    }

    /// Counts a command, and says whether a review must follow it.
    pub fn is_review_due(&mut self, nodes: usize) -> bool {
        self.credit = self.credit.saturating_add(CREDIT_PER_COMMAND);
        nodes + GANG_COST * self.order.len() <= self.credit.max(CHEAP)
    }

    /// Whether an offer of this node must go round what is held.
    #[inline]
    pub fn bear_on(&self, node: Generation) -> bool {
        self.any_wait() && (self.holds.bind_queues() || self.holds.nodes.contains_key(&node))
    }

    pub(super) fn replace(&mut self, waiting: Vec<WaitingGang>, holds: GangHolds) {
        self.order = waiting.iter().map(|gang| gang.app).collect();
        self.waiting = waiting.into_iter().map(|gang| (gang.app, gang)).collect();
        (self.holds, self.credit) = (holds, 0);
    }

    /// The node as one pass sees it, if that pass has anyone to serve. A held node takes no new reservation.
    pub fn offer_in(
        &self,
        state: &SchedulerState,
        pass: GangPass,
        generation: Generation,
    ) -> Option<NodeOffer> {
        let mut node = state.nodes.offer(generation)?;
        let can_backfill = !self.holds.backfill_apps.is_empty()
            || !self.running.is_empty()
            || state.config().is_preemption_enabled();
        match (pass, self.held_on(generation)) {
            (GangPass::Backfill, _) if !can_backfill => return None,
            (GangPass::Backfill, _) => {}
            (_, Some(held)) => node.free -= held.min_each(node.free.max_each(Resources::NONE)),
            (_, None) => return Some(node),
        }
        Some(NodeOffer { total: node.free, ..node })
    }

    /// Preemption would take the gang's containers for such a leaf, so their space is not kept from it.
    fn outranks_gangs(&self, state: &SchedulerState, leaf: QueueId, partition: Partition) -> bool {
        let queue = &state.tree[leaf];
        let owed = queue.entitlements[partition].guaranteed.max_each(queue.fair.fair_share);
        state.config().is_preemption_enabled()
            && !self.holds.leaves.contains(&leaf)
            && state.tree.cluster().scale_on(partition).compare_largest(&queue.used(partition), &owed).is_lt()
    }

    /// Takes what is held for gangs out of an offer to a leaf.
    pub fn less_held_for_gangs(
        &self,
        state: &SchedulerState,
        pass: GangPass,
        leaf: QueueId,
        offer: &mut Offer,
    ) {
        let partition = offer.node.partition;
        if pass == GangPass::Backfill {
            if !self.outranks_gangs(state, leaf, partition) {
                offer.exclusions.get_or_insert_default().only = Some(self.holds.backfill_apps.clone());
            }
        } else if let Some((room, exclusions)) = self.left_by_gangs(state, leaf, partition) {
            state.lower_room(leaf, offer, room);
            let all = offer.exclusions.get_or_insert_default();
            all.users.extend(exclusions.users);
            all.ams = exclusions.ams;
        }
    }

    /// The headroom that gangs leave a leaf, and whom they exclude in it.
    pub(crate) fn left_by_gangs(
        &self,
        state: &SchedulerState,
        leaf: QueueId,
        partition: Partition,
    ) -> Option<(Resources, Exclusions)> {
        let holds = Some(&self.holds).filter(|holds| holds.bind_queues())?;
        let (mut room, mut exclusions) = (Resources::UNLIMITED, Exclusions::default());
        for queue in state.tree.lineage(leaf) {
            exclusions.ams |= holds.crowded.contains(&(queue, partition));
            if let Some(&held) = holds.limits.get(&LimitScope::Queue(queue, partition)) {
                room = room.min_each(state.tree.room(queue, SchedulingMode::own(partition)) - held);
            }
        }
        exclusions.users.extend(holds.limits.keys().filter_map(|scope| match scope {
            LimitScope::User(.., user) if scope.place() == (leaf, partition) => Some(user.clone()),
            _ => None,
        }));
        Some((room, exclusions))
    }
}
