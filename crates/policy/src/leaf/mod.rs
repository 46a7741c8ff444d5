//! A leaf queue: its apps in order, their asks and containers, and what each user holds.
//!
//! The three schedulers share this state and differ in the rules that they apply to it.

mod accounting;
mod audit;
pub(crate) mod users;

use std::sync::Arc;

pub(crate) use accounting::Choice;
pub use audit::LeafAudit;
use rustc_hash::FxHashMap;
use slab::Slab;

use self::users::Users;
use crate::app::SchedulerApp;
use crate::container::NodeInfo;
use crate::context::QueueContext;
use crate::offer::QueueEffect;
use crate::rank::{Rank, RankedList};
use crate::usage::{PerPartition, Usage};
use crate::view::{AppCounts, Stage};
use crate::{AppId, Millis, Partition, Resources, ordering};

/// What changes too often to be among the [`QueueContext`]. It comes with every call.
#[derive(Clone, Copy, Debug, Default)]
pub struct CallContext {
    pub now: Millis,
    /// Capacity: the limit that the parent last handed down.
    pub limit: Resources,
}

/// An app in a leaf's order. Its user comes along, so that a blocked user's apps are passed over unread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct OrderedApp {
    pub app: usize,
    pub user: usize,
}

#[derive(Clone, Debug)]
pub struct LeafQueue {
    pub(crate) context: QueueContext,
    pub(crate) call_context: CallContext,
    pub(crate) apps: Slab<SchedulerApp>,
    pub(crate) users: Users,
    pub(crate) usage: PerPartition<Usage>,
    pub(crate) am_used: PerPartition<Resources>,
    pub(crate) counts: AppCounts,
    pub(crate) fair_share: Resources,
    /// The active apps that ask for something on each partition.
    pub(crate) orders: PerPartition<RankedList<OrderedApp>>,
    /// The apps that wait for Capacity to activate them.
    pub(crate) pending: RankedList<usize>,
    pub(crate) slots: FxHashMap<AppId, usize>,
    effects: Vec<QueueEffect>,
}

impl LeafQueue {
    pub fn new(context: QueueContext, fair_share: Resources) -> Self {
        Self {
            context,
            call_context: CallContext::default(),
            apps: Slab::new(),
            users: Users::default(),
            usage: PerPartition::default(),
            am_used: PerPartition::default(),
            counts: AppCounts::default(),
            fair_share,
            orders: PerPartition::default(),
            pending: RankedList::default(),
            slots: FxHashMap::default(),
            effects: Vec::new(),
        }
    }

    /// Runs one call, and returns what it changed along with its result.
    #[inline]
    pub fn at<R>(
        &mut self,
        call_context: CallContext,
        call: impl FnOnce(&mut Self) -> R,
    ) -> (R, Vec<QueueEffect>) {
        self.call_context = call_context;
        let result = call(self);
        (result, std::mem::take(&mut self.effects))
    }

    /// Reads what a grant to the first app in order will change, so that the processor fetches it all at
    /// once and not piece by piece. Among thousands of apps, none of it is in the nearer caches.
    #[inline]
    pub(crate) fn fetch_ahead(&self, partition: Partition) {
        let Some(first) = self.orders.get(partition).and_then(|order| order.get(0)) else { return };
        let app = &self.apps[first.app];
        let ends = |usage: &Usage| {
            [usage.allocated, usage.pending].map(|counted| counted.amount.mb() ^ counted.containers)
        };
        let pending_ask =
            app.asks.unmet.values().next().map(|demand| (demand.any.size.mb(), demand.any.count));
        std::hint::black_box((
            (ends(&self.usage[partition]), ends(&app.usage[partition])),
            (pending_ask, app.containers.len(), app.waiting_since, app.fair.demand.mb(), app.fair.weight),
            app.ranks.get(partition).map(Option::is_some),
        ));
    }

    /// Gives up an app's reservation of a node.
    pub fn cancel_reservation(&mut self, app: AppId, node: Arc<NodeInfo>) {
        if let Some(&slot) = self.slots.get(&app) {
            self.unreserve(slot, node.generation);
        }
    }

    #[inline]
    pub(crate) fn rank(&self, app: &SchedulerApp) -> Rank {
        ordering::rank_app(app, &self.context.spec, &self.context.cluster)
    }

    /// The active ones among some apps, in the order of service, whether or not they ask for anything.
    pub(crate) fn order_of(&self, slots: impl IntoIterator<Item = usize>) -> RankedList<OrderedApp> {
        let active = slots.into_iter().filter(|&slot| self.apps[slot].takes_offers());
        active.map(|slot| (self.rank(&self.apps[slot]), self.member(slot))).collect()
    }

    pub(crate) fn user_of(&self, app: &SchedulerApp) -> &users::User {
        &self.users[app.user_slot]
    }

    fn member(&self, slot: usize) -> OrderedApp {
        OrderedApp { app: slot, user: self.apps[slot].user_slot }
    }

    /// An app's rank, if it may be given containers now.
    #[inline]
    fn rank_if_waiting(&self, app: &SchedulerApp) -> Option<Rank> {
        // Under Fair a new ask goes unseen until demand is next refreshed.
        let is_seen = !self.context.spec.features().has_fair_shares || app.fair.demand != app.allocated();
        (app.takes_offers() && is_seen && !app.asks.unmet.is_empty()).then(|| self.rank(app))
    }

    /// Moves an app to its place in each order, after any change to it.
    #[inline]
    pub(crate) fn reorder(&mut self, slot: usize) {
        let (rank, member) = (self.rank_if_waiting(&self.apps[slot]), self.member(slot));
        let app = &mut self.apps[slot];
        for (partition, usage) in app.usage.iter() {
            let rank = rank.filter(|_| usage.is_asking());
            self.orders.entry(partition).reorder(member, app.ranks.entry(partition), rank);
        }
        let rank = (app.stage == Stage::Pending).then(|| ordering::capacity::by_priority(app));
        self.pending.reorder(slot, &mut app.pending_rank, rank);
    }

    pub(crate) fn sort_afresh(&mut self) {
        let mut members = PerPartition::<Vec<_>>::default();
        for &slot in self.slots.values() {
            let (rank, member) = (self.rank_if_waiting(&self.apps[slot]), self.member(slot));
            let app = &mut self.apps[slot];
            for (partition, usage) in app.usage.iter() {
                let rank = rank.filter(|_| usage.is_asking());
                *app.ranks.entry(partition) = rank;
                members.entry(partition).extend(rank.map(|rank| (rank, member)));
            }
        }
        self.orders = members.map(|members| members.iter().copied().collect());
    }
}
