//! A leaf queue: its apps in order, their asks and containers, and what each user holds.
//!
//! The three schedulers share this state and differ in the rules that they apply to it.

mod app;
pub(crate) mod asks;
mod attempts;
mod blacklist;
mod claims;
mod gangs;
mod ledger;
mod report;
mod unmet;
pub(crate) mod users;
mod wishes;

use std::sync::Arc;

pub use app::App;
pub use attempts::Start;
pub use blacklist::Blacklist;
pub use claims::Redemption;
pub(crate) use ledger::Choice;
pub use report::{LeafAudit, LeafView};
use rustc_hash::FxHashMap;
use slab::Slab;
use users::Users;
pub use wishes::Allowance;

use crate::container::NodeInfo;
use crate::offer::{Answer, Effect, Offer};
use crate::order::{Line, Rank};
use crate::spec::QueueSpec;
use crate::terms::Terms;
use crate::usage::{PerPartition, Usage};
use crate::view::{AppCounts, Stage};
use crate::{AppId, Millis, Partition, Resources, capacity, fair, fifo};

/// What changes too often to be among the [`Terms`]. It comes with every call.
#[derive(Clone, Copy, Debug, Default)]
pub struct Moment {
    pub now: Millis,
    /// Capacity: the limit that the parent last handed down.
    pub limit: Resources,
}

/// An app in a line. Its user comes along, so that a blocked user's apps are passed over unread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Member {
    pub app: usize,
    pub user: usize,
}

#[derive(Clone, Debug)]
pub struct Leaf {
    pub(crate) terms: Terms,
    pub(crate) moment: Moment,
    pub(crate) apps: Slab<App>,
    pub(crate) users: Users,
    pub(crate) usage: PerPartition<Usage>,
    pub(crate) am_used: PerPartition<Resources>,
    pub(crate) counts: AppCounts,
    pub(crate) fair_share: Resources,
    /// The active apps that ask for something on each partition.
    pub(crate) lines: PerPartition<Line<Member>>,
    /// The apps that wait for Capacity to activate them.
    pub(crate) pending: Line<usize>,
    pub(crate) slots: FxHashMap<AppId, usize>,
    effects: Vec<Effect>,
}

impl Leaf {
    pub fn new(terms: Terms, fair_share: Resources) -> Self {
        Self {
            terms,
            moment: Moment::default(),
            apps: Slab::new(),
            users: Users::default(),
            usage: PerPartition::default(),
            am_used: PerPartition::default(),
            counts: AppCounts::default(),
            fair_share,
            lines: PerPartition::default(),
            pending: Line::default(),
            slots: FxHashMap::default(),
            effects: Vec::new(),
        }
    }

    /// Runs one call, and returns what it changed along with its result.
    #[inline]
    pub fn at<R>(&mut self, moment: Moment, call: impl FnOnce(&mut Self) -> R) -> (R, Vec<Effect>) {
        self.moment = moment;
        let result = call(self);
        (result, std::mem::take(&mut self.effects))
    }

    pub fn set_terms(&mut self, terms: Terms) {
        self.terms = terms;
        let Terms { cluster, spec, .. } = &self.terms;
        self.users.rebuild(|user| spec.user_weight(user), |partition| cluster.scale_on(partition));
        self.sort_afresh();
        self.activate();
        if self.counts.active > 0 {
            self.users.limit_was_used();
        }
    }

    /// Offers a node to the apps in their order, or to `only` one of them.
    pub fn offer(&mut self, offer: Box<Offer>, only: Option<AppId>) -> Answer {
        if !self.terms.cluster.shortcuts {
            self.sort_afresh();
        }
        self.fetch_ahead(offer.node.partition);
        let only = only.map(|app| self.line_of(self.slots.get(&app).copied()));
        match self.terms.spec {
            QueueSpec::Fifo(_) => fifo::serve(self, &offer),
            QueueSpec::Capacity(_) => capacity::serve::offer(self, &offer, only),
            QueueSpec::Fair(_) => fair::serve::offer(self, &offer, only),
        }
    }

    /// Reads what a grant to the first app in line will change, so that the processor fetches it all at
    /// once and not piece by piece. Among thousands of apps, none of it is in the nearer caches.
    #[inline]
    fn fetch_ahead(&self, partition: Partition) {
        let Some(first) = self.lines.get(partition).and_then(|line| line.get(0)) else { return };
        let app = &self.apps[first.app];
        let ends = |usage: &Usage| {
            [usage.allocated, usage.pending].map(|tally| tally.amount.mb() ^ tally.containers)
        };
        let want = app.asks.unmet.values().next().map(|demand| (demand.any.size.mb(), demand.any.count));
        std::hint::black_box((
            (ends(&self.usage[partition]), ends(&app.usage[partition])),
            (want, app.containers.len(), app.waiting_since, app.fair.demand.mb(), app.fair.weight),
            app.seats.get(partition).map(Option::is_some),
        ));
    }

    /// Offers a node to the app that has reserved it. It is declined only if others may have the node.
    pub fn offer_reserved(&mut self, offer: Offer, app: AppId) -> Answer {
        match self.slots.get(&app) {
            Some(&slot) if self.terms.spec.fair().is_some() => fair::serve::reserved(self, &offer, slot),
            Some(&slot) => capacity::serve::reserved(self, &offer, slot),
            None => Answer::Closed,
        }
    }

    /// Gives up an app's reservation of a node.
    pub fn cancel_reservation(&mut self, app: AppId, node: Arc<NodeInfo>) {
        if let Some(&slot) = self.slots.get(&app) {
            self.unreserve(slot, node.generation);
        }
    }

    #[inline]
    pub(crate) fn rank(&self, app: &App) -> Rank {
        match &self.terms.spec {
            QueueSpec::Fifo(_) => fifo::rank(app),
            QueueSpec::Capacity(spec) => capacity::rank::of_app(app, spec, &self.terms.cluster),
            QueueSpec::Fair(spec) => fair::rank::of_app(app, spec.policy, &self.terms.cluster),
        }
    }

    /// The active ones among some apps, in the order of service, whether or not they ask for anything.
    pub(crate) fn line_of(&self, slots: impl IntoIterator<Item = usize>) -> Line<Member> {
        let active = slots.into_iter().filter(|&slot| self.apps[slot].takes_offers());
        active.map(|slot| (self.rank(&self.apps[slot]), self.member(slot))).collect()
    }

    pub(crate) fn user_of(&self, app: &App) -> &users::User {
        &self.users[app.user_slot]
    }

    fn member(&self, slot: usize) -> Member {
        Member { app: slot, user: self.apps[slot].user_slot }
    }

    /// An app's rank, if it may be given containers now.
    #[inline]
    fn rank_in_line(&self, app: &App) -> Option<Rank> {
        let is_seen = self.terms.spec.fair().is_none() || fair::limits::has_known_demand(app);
        (app.takes_offers() && is_seen && !app.asks.unmet.is_empty()).then(|| self.rank(app))
    }

    /// Moves an app to its place in each line, after any change to it.
    #[inline]
    fn reseat(&mut self, slot: usize) {
        let (rank, member) = (self.rank_in_line(&self.apps[slot]), self.member(slot));
        let app = &mut self.apps[slot];
        for (partition, usage) in app.usage.iter() {
            let rank = rank.filter(|_| usage.is_asking());
            self.lines.entry(partition).reseat(member, app.seats.entry(partition), rank);
        }
        let rank = (app.stage == Stage::Pending).then(|| capacity::rank::by_priority(app));
        self.pending.reseat(slot, &mut app.pending_seat, rank);
    }

    pub(crate) fn sort_afresh(&mut self) {
        let mut members = PerPartition::<Vec<_>>::default();
        for &slot in self.slots.values() {
            let (rank, member) = (self.rank_in_line(&self.apps[slot]), self.member(slot));
            let app = &mut self.apps[slot];
            for (partition, usage) in app.usage.iter() {
                let rank = rank.filter(|_| usage.is_asking());
                *app.seats.entry(partition) = rank;
                members.entry(partition).extend(rank.map(|rank| (rank, member)));
            }
        }
        self.lines = members.map(|members| members.iter().copied().collect());
    }
}
