//! The gangs that wait, what is held for them between reviews, and what that leaves of an offer.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::limits::{Limit, Scope};
use super::{GangWish, Stand};
use crate::books::Books;
use crate::config::SchedulerKind;
use crate::container::Generation;
use crate::offer::{Bars, NodeOffer, Offer};
use crate::reason::Reason;
use crate::tree::Lane;
use crate::{AppId, Millis, Partition, QueueId, Resources};

/// A review is paid for in credit, at one for each node and [`GANG_COST`] for each gang. Every command earns
/// some, which bounds the share of the allocator's time that reviews take.
const GANG_COST: usize = 8;
const CREDIT_PER_COMMAND: usize = 4;
const CREDIT_FOR_NEWS: usize = 8192;
/// A review that costs no more than this follows every command.
const CHEAP: usize = 128;

#[derive(Clone, Debug)]
pub(super) struct Waiting {
    pub app: AppId,
    pub since: Millis,
    pub stand: Option<Stand>,
    pub bars_user: bool,
    /// When the short work that alone is in its way must have ended.
    pub sure_by: Option<Millis>,
}

impl Waiting {
    pub fn new(app: AppId, since: Millis) -> Self {
        Self { app, since, stand: None, bars_user: false, sure_by: None }
    }

    pub fn is_gathering(&self) -> bool {
        self.stand.as_ref().is_some_and(|stand| stand.blocked.reason == Reason::GangGathering)
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Holds {
    pub nodes: FxHashMap<Generation, Resources>,
    /// Headroom under each limit. An entry for a user bars the user's other apps.
    limits: FxHashMap<Scope, Resources>,
    /// The queues below which no new AM starts.
    crowded: FxHashSet<(QueueId, Partition)>,
    /// The leaves whose gangs hold something.
    pub leaves: FxHashSet<QueueId>,
    pub horizon: Millis,
    /// The apps that end soon enough to use what is held.
    pub guests: Arc<FxHashSet<AppId>>,
}

impl Holds {
    pub fn until(horizon: Millis) -> Self {
        Self { horizon, ..Self::default() }
    }

    pub fn headroom(&self, scope: &Scope) -> Resources {
        self.limits.get(scope).copied().unwrap_or_default()
    }

    pub fn is_barred(&self, scope: &Scope) -> bool {
        matches!(scope, Scope::User(..)) && self.limits.contains_key(scope)
    }

    pub fn hold_within(&mut self, limit: &Limit, bars_user: bool) {
        if bars_user || matches!(limit.scope, Scope::Queue(..)) {
            *self.limits.entry(limit.scope.clone()).or_default() += limit.share.total;
        }
    }

    pub fn bar_masters(&mut self, places: impl IntoIterator<Item = (QueueId, Partition)>) {
        self.crowded.extend(places);
    }

    fn bind_queues(&self) -> bool {
        !self.limits.is_empty() || !self.crowded.is_empty()
    }
}

/// Whom a node is being offered to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pass {
    /// Nothing is held for any gang.
    Free,
    /// Everyone, without what is held.
    Unheld,
    /// What is held too, to those who may use it.
    Guests,
}

#[derive(Clone, Debug, Default)]
pub struct Gangs {
    /// Oldest first.
    order: Vec<AppId>,
    waiting: FxHashMap<AppId, Waiting>,
    /// The apps whose gang has started.
    running: FxHashSet<AppId>,
    holds: Holds,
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

    pub(super) fn get(&self, app: AppId) -> Option<&Waiting> {
        self.waiting.get(&app)
    }

    pub(crate) fn stand(&self, app: AppId) -> Option<&Stand> {
        self.get(app)?.stand.as_ref()
    }

    pub(crate) fn held_on(&self, node: Generation) -> Option<Resources> {
        self.holds.nodes.get(&node).copied()
    }

    /// Notes a wish that the app's leaf has taken.
    pub fn note(&mut self, app: AppId, wish: GangWish, now: Millis) {
        match wish {
            GangWish::Gather(_) => {
                self.order.retain(|&other| other != app);
                self.order.push(app);
                self.waiting.insert(app, Waiting::new(app, now));
            }
            GangWish::Keep(0) => drop(self.running.remove(&app)),
            GangWish::Keep(_) => drop(self.running.insert(app)),
        }
        self.hasten();
    }

    pub fn note_start(&mut self, app: AppId) {
        self.running.insert(app);
    }

    /// Notes that an app's attempt has ended.
    pub fn forget(&mut self, app: AppId) {
        self.running.remove(&app);
        if self.waits(app) {
            self.hasten();
        }
    }

    /// Brings the next review forward, for a change that may decide it.
    pub fn hasten(&mut self) {
        self.credit = self.credit.saturating_add(CREDIT_FOR_NEWS);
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
}

impl Books {
    pub(super) fn replace_gangs(&mut self, waiting: Vec<Waiting>, holds: Holds) {
        let gangs = &mut self.gangs;
        gangs.order = waiting.iter().map(|gang| gang.app).collect();
        gangs.waiting = waiting.into_iter().map(|gang| (gang.app, gang)).collect();
        (gangs.holds, gangs.credit) = (holds, 0);
    }

    /// The node as one pass sees it, if that pass has anyone to serve. A held node takes no new reservation.
    pub fn offer_in(&self, pass: Pass, generation: Generation) -> Option<NodeOffer> {
        let (mut node, gangs) = (self.nodes.offer(generation)?, &self.gangs);
        let has_guests = !gangs.holds.guests.is_empty() || !gangs.running.is_empty() || self.preempts();
        match (pass, gangs.held_on(generation)) {
            (Pass::Guests, _) if !has_guests => return None,
            (Pass::Guests, _) => {}
            (_, Some(held)) => node.free -= held.min_each(node.free.max_each(Resources::NONE)),
            (_, None) => return Some(node),
        }
        Some(NodeOffer { total: node.free, ..node })
    }

    fn preempts(&self) -> bool {
        match &self.config().kind {
            SchedulerKind::Fifo(_) => false,
            SchedulerKind::Capacity(capacity) => capacity.preemption.enabled,
            SchedulerKind::Fair(fair) => fair.preemption.enabled,
        }
    }

    /// Preemption would take the gang's containers for such a leaf, so their space is not kept from it.
    fn outranks_gangs(&self, leaf: QueueId, partition: Partition) -> bool {
        let queue = &self.tree[leaf];
        let owed = queue.entitlements[partition].guaranteed.max_each(queue.fair.fair_share);
        self.preempts()
            && !self.gangs.holds.leaves.contains(&leaf)
            && self.tree.cluster().scale_on(partition).compare_largest(&queue.used(partition), &owed).is_lt()
    }

    /// Takes what is held for gangs out of an offer to a leaf.
    pub fn less_held_for_gangs(&self, pass: Pass, leaf: QueueId, offer: &mut Offer) {
        let partition = offer.node.partition;
        if pass == Pass::Guests {
            if !self.outranks_gangs(leaf, partition) {
                offer.bars.get_or_insert_default().only = Some(self.gangs.holds.guests.clone());
            }
        } else if let Some((room, bars)) = self.left_by_gangs(leaf, partition) {
            self.lower_room(leaf, offer, room);
            let all = offer.bars.get_or_insert_default();
            all.users.extend(bars.users);
            all.masters = bars.masters;
        }
    }

    /// The headroom that gangs leave a leaf, and whom they bar in it.
    pub(crate) fn left_by_gangs(&self, leaf: QueueId, partition: Partition) -> Option<(Resources, Bars)> {
        let holds = Some(&self.gangs.holds).filter(|holds| holds.bind_queues())?;
        let (mut room, mut bars) = (Resources::UNLIMITED, Bars::default());
        for queue in self.tree.lineage(leaf) {
            bars.masters |= holds.crowded.contains(&(queue, partition));
            if let Some(&held) = holds.limits.get(&Scope::Queue(queue, partition)) {
                room = room.min_each(self.tree.room(queue, Lane::own(partition)) - held);
            }
        }
        bars.users.extend(holds.limits.keys().filter_map(|scope| match scope {
            Scope::User(.., user) if scope.place() == (leaf, partition) => Some(user.clone()),
            _ => None,
        }));
        Some((room, bars))
    }
}
