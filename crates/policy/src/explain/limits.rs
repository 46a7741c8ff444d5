//! Waits that a limit of the queue, the user or the AM causes, and requests that can never be met.

use super::{Explainer, QueueMaximum, WaitCause, WaitingAsk};
use crate::app::SchedulerApp;
use crate::capacity::user_limit::{self, UserLimit, UserSet};
use crate::capacity::{activation, queue_limit};
use crate::config::{CapacityQueueSpec, FairQueueSpec, keys};
use crate::rank::ascending;
use crate::reason::{Blocked, Figure, Reason};
use crate::view::Stage;
use crate::{Partition, Resources, fair};

const AM_PERCENT: &str = "maximum-am-resource-percent";

impl Explainer<'_> {
    pub(super) fn key(&self, queue: &str, partition: Partition, setting: &str) -> String {
        match &*self.cluster.on(partition).label {
            "" => keys::of_queue(queue, setting),
            label => keys::of_queue(queue, &format!("accessible-node-labels.{label}.{setting}")),
        }
    }

    pub(super) fn user_limit_of(&self, is_ceiling: bool, blocked: Blocked) -> WaitCause {
        let setting = if is_ceiling { "user-limit-factor" } else { "minimum-user-limit-percent" };
        WaitCause::from(blocked).set_by(keys::of_queue(&self.leaf.context.path, setting))
    }

    pub(super) fn impossible(&self, ask: WaitingAsk<'_>) -> Option<WaitCause> {
        let (WaitingAsk { size, partition, limits, .. }, summary) = (ask, &self.explain_context.summary);
        let Some(largest) =
            self.usable(ask).filter_map(|on| summary.largest_node(on)).max_by_key(Resources::mb)
        else {
            return Some(Reason::NoNodes.into());
        };
        let against = |reason, limit| Blocked { reason, limit: Figure::Amount(limit), used: Figure::None };
        let may_borrow = self.usable(ask).skip(1).any(|on| summary.has_node_for(on, size));
        let calculator = self.cluster.config.calculator();
        let lacks_label =
            |ceiling: &&QueueMaximum| !ceiling.has_access || !calculator.any_positive(&ceiling.maximum);
        let cause = if may_borrow {
            return None;
        } else if let Some(ceiling) =
            limits.ceilings.iter().rfind(lacks_label).filter(|_| partition != Partition::DEFAULT)
        {
            let setting = match ceiling.has_access {
                true => self.key(&ceiling.path, partition, "capacity"),
                false => keys::of_queue(&ceiling.path, "accessible-node-labels"),
            };
            WaitCause::from(against(Reason::NoLabelCapacity, ceiling.maximum))
                .in_queue(&ceiling.path)
                .set_by(setting)
        } else if !summary.has_node_for(partition, size) {
            WaitCause::from(against(Reason::NoNodeLargeEnough, largest))
        } else {
            // A child's maximum is a part of its parent's, so of two that are equal it is the parent's that binds.
            let too_small =
                limits.ceilings.iter().rev().filter(|ceiling| !calculator.fits(size, &ceiling.maximum));
            let ceiling = too_small.min_by_key(|ceiling| ceiling.maximum.mb())?;
            self.maximum_of(&ceiling.path, partition, against(Reason::LargerThanQueue, ceiling.maximum))
        };
        Some(cause.permanent_if(true))
    }

    pub(super) fn not_started(&self, app: &SchedulerApp) -> Option<WaitCause> {
        match app.stage {
            Stage::NonRunnable => self.explain_context.held.get(&app.id).cloned(),
            Stage::Pending => Some(self.am_limit(app).unwrap_or(Reason::NoNodes.into())),
            Stage::Active | Stage::Idle => None,
        }
    }

    /// The share for AMs is the setting to change, unless it is already the whole or a share of nothing.
    fn am_limit(&self, app: &SchedulerApp) -> Option<WaitCause> {
        let (blocked, spec, path) = (
            activation::held_by(self.leaf, app)?,
            self.leaf.context.spec.capacity()?,
            &self.leaf.context.path,
        );
        let (partition, calculator) = (app.am.partition, self.cluster.config.calculator());
        let label = &self.cluster.on(partition).label;
        let is_nothing = |limit: Resources| !calculator.fits(&app.am.size.map(i64::signum), &limit);
        let setting = match blocked.limit {
            Figure::Amount(limit) if is_nothing(limit) && spec.am_percent_on(label) > 0.0 => {
                self.key(path, partition, "capacity")
            }
            _ if blocked.reason == Reason::UserAmLimit && spec.am_percent_on(label) >= 1.0 => {
                keys::of_queue(path, "user-limit-factor")
            }
            _ if spec.on_label(label).max_am_percent.is_some() => self.key(path, partition, AM_PERCENT),
            _ => keys::of_queue(path, AM_PERCENT),
        };
        Some(WaitCause::from(blocked).set_by(setting))
    }

    /// The queue with the least room left, unless it is the partition itself that is full.
    fn fullest(&self, ask: WaitingAsk<'_>) -> Option<WaitCause> {
        let (calculator, total) = (self.cluster.config.calculator(), &self.cluster.on(ask.partition).total);
        let need = |ceiling: &&QueueMaximum| {
            let room = ceiling.maximum.beyond(ceiling.used);
            (ascending(calculator.ratio(ask.size, &room).into()), -ceiling.maximum.mb())
        };
        let ceiling = ask.limits.ceilings.iter().max_by_key(need)?;
        let blocked = Blocked::amounts(Reason::QueueMaximum, ceiling.maximum, ceiling.used);
        (!calculator.fits(total, &ceiling.maximum))
            .then(|| self.maximum_of(&ceiling.path, ask.partition, blocked))
    }

    pub(super) fn capacity_limit(
        &mut self,
        ask: WaitingAsk<'_>,
        spec: &CapacityQueueSpec,
    ) -> Option<WaitCause> {
        let (WaitingAsk { app, size, partition, limits, .. }, leaf, cluster) = (ask, self.leaf, self.cluster);
        // A container takes the place of one reservation at most, and only one of its own key.
        let replaced = size.times(ask.demand.history.reserved_nodes.min(1).into());
        let (used, releasable) = (leaf.usage[partition].held(), queue_limit::releasable(cluster, replaced));
        let maximum = leaf.context.entitlements[partition].maximum;
        let [limit, limit_after_siblings] =
            limits.handed_down.map(|down| queue_limit::in_force(cluster, maximum, down, None));
        let at_maximum = |this: &Self| this.fullest(ask).unwrap_or_else(|| this.no_room(ask));
        if !self.is_reached(ask, &limit, releasable) {
            return Some(at_maximum(self));
        }
        let (shared, user) = (UserLimit::new(leaf, spec, partition, UserSet::Asking), leaf.user_of(app));
        if let Err(blocked) =
            user_limit::excess(cluster, shared.of(user, cluster), user.usage[partition].held(), || releasable)
        {
            return Some(self.user_limit_of(shared.is_ceiling, blocked));
        }
        let exceeds =
            |limit, releasable| queue_limit::check_headroom(cluster, size, limit, used, releasable).is_err();
        let is_reached = self.is_reached(ask, &limit_after_siblings, releasable);
        let is_stopped = self.is_stopped.entry(partition);
        let is_behind = *is_stopped || exceeds(limit_after_siblings, releasable) || !is_reached;
        let all_reserved = queue_limit::releasable(cluster, app.usage[partition].reserved.amount);
        *is_stopped |= exceeds(limit_after_siblings, all_reserved);
        let has_room = |ceiling: &QueueMaximum| {
            queue_limit::check_headroom(cluster, size, ceiling.maximum, ceiling.used, releasable).is_ok()
        };
        if exceeds(limit, releasable) || !limits.ceilings.iter().all(has_room) {
            return Some(at_maximum(self));
        }
        is_behind.then(|| Reason::BehindBlockedRequest.into())
    }

    /// Whether an offer gets as far as this app. At its limit a leaf stops at the first with nothing to give up.
    fn is_reached(&self, ask: WaitingAsk<'_>, limit: &Resources, releasable: Resources) -> bool {
        let (leaf, cluster) = (self.leaf, self.cluster);
        let used = leaf.usage[ask.partition].held();
        let may_enter = |releasable| queue_limit::may_enter(cluster, limit, used, releasable);
        let stops_it = |other: &SchedulerApp| {
            other.takes_offers()
                && !may_enter(queue_limit::releasable(cluster, other.reserved()))
                && leaf.rank(other) < leaf.rank(ask.app)
        };
        may_enter(Resources::NONE)
            || may_enter(releasable) && !leaf.active.iter().any(|&other| stops_it(&leaf.apps[other]))
    }

    pub(super) fn fair_limit(&self, ask: WaitingAsk<'_>, spec: &FairQueueSpec) -> Option<WaitCause> {
        let WaitingAsk { app, size, limits, .. } = ask;
        if let Err(blocked) =
            fair::limits::check_am_share(self.leaf, spec, app, self.explain_context.free[ask.partition])
        {
            let most = limits
                .ceilings
                .iter()
                .fold(self.cluster.total, |most, ceiling| most.min_each(ceiling.maximum));
            let most = most.max_each(spec.min_resources).max_each(self.leaf.fair_share);
            let could_fit = size.fits_in(&fair::limits::am_limit(
                spec,
                most,
                fair::limits::available(self.leaf, self.cluster.total),
            ));
            return Some(WaitCause::from(blocked).set_by("maxAMShare").permanent_if(!could_fit));
        }
        let ceiling =
            limits.ceilings.iter().find(|ceiling| !size.fits_in(&(ceiling.maximum - ceiling.used)))?;
        let blocked = Blocked::amounts(Reason::QueueMaximum, ceiling.maximum, ceiling.used);
        Some(self.maximum_of(&ceiling.path, ask.partition, blocked))
    }
}
