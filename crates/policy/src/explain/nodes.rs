//! Waits that no limit causes: the nodes are full, reserved, blacklisted or too far from the data.

use super::{Case, Ceiling, Explainer, Obstacle};
use crate::capacity::locality::{Levels, reserved_level};
use crate::config::{SchedulerKind, keys};
use crate::container::{Locality, NodeInfo};
use crate::fair::locality::Delay;
use crate::leaf::App;
use crate::reason::{Blocked, Reason};
use crate::{Partition, Resources, fair};

impl Explainer<'_> {
    pub(super) fn no_room(&self, case: Case<'_>) -> Obstacle {
        let (survey, total) = (&self.outlook.survey, self.cluster.on(case.partition).total);
        let reason = if survey.ready_for(case.app.id).any(|node| self.takes_held_node(case.app, node)) {
            return Reason::NextHeartbeat.into();
        } else if survey.has_stalled_room(case.partition, case.size) {
            return Reason::BehindBlockedRequest.into();
        } else if self.usable(case).any(|on| survey.is_held_for_gangs(on, case.size)) {
            return Reason::HeldForGang.into();
        } else if self.usable(case).any(|on| survey.is_reserved_against(on, case.size)) {
            let reserved = Obstacle::from(Reason::NodesReserved);
            return reserved.set_by(keys::MAX_RESERVED_NODES_PER_APP);
        } else if self.cluster.config.calculator().fits_once(case.size, &self.outlook.free[case.partition]) {
            Reason::NoNodeHasRoom
        } else {
            Reason::ClusterFull
        };
        Blocked::amounts(reason, total, total - self.outlook.free[case.partition]).into()
    }

    /// The nearest that any node with room comes to taking the key.
    pub(super) fn on_open_nodes(&self, case: Case<'_>, partition: Partition) -> Option<Obstacle> {
        let mut best = None;
        for (node, free) in self.outlook.survey.open_nodes(partition, case.size) {
            let (reason, size) = self.on_node(case, partition, node, free);
            if best.is_none_or(|(best, _)| reason > best) {
                best = Some((reason, size));
            }
            if reason == Reason::NextHeartbeat {
                break;
            }
        }
        let (reason, size) = best?;
        Some(match (reason, &self.cluster.config.kind) {
            (Reason::NoNodeHasRoom, _) => {
                let case = Case { size: &size, ..case };
                let limit = self.leaf.terms.spec.fair().and_then(|spec| self.fair_limit(case, spec));
                limit.unwrap_or_else(|| self.no_room(case)).for_size(size)
            }
            (Reason::LocalityDelay, SchedulerKind::Capacity(_)) => {
                Obstacle::from(Reason::LocalityDelay).set_by(format!("{}node-locality-delay", keys::CAPACITY))
            }
            (Reason::LocalityDelay, _) => {
                let setting = if self.cluster.config.place_on_ask {
                    "locality-delay-node-ms"
                } else {
                    "locality.threshold.node"
                };
                Obstacle::from(Reason::LocalityDelay).set_by(format!("{}{setting}", keys::FAIR))
            }
            (reason, _) => reason.into(),
        })
    }

    /// Under Capacity a reservation stays, unfilled, on a node that its app has since ruled out.
    fn takes_held_node(&self, app: &App, node: &NodeInfo) -> bool {
        let (Some(config), Some((key, held))) =
            (self.cluster.config.as_capacity(), app.reservations.get(&node.generation))
        else {
            return true;
        };
        let level = |demand| reserved_level(demand, node, held.size, u32::MAX, config, self.cluster.nodes);
        !app.avoids(node) && app.asks.unmet.get(key).and_then(level).is_some()
    }

    /// What would come of offering this node next, and for what size of container.
    fn on_node(
        &self,
        case: Case<'_>,
        partition: Partition,
        node: &NodeInfo,
        free: &Resources,
    ) -> (Reason, Resources) {
        let (Case { app, demand, reach, .. }, calculator) = (case, self.cluster.config.calculator());
        // A key's hosts and racks may ask for another size than the one that has been checked so far.
        let fits = |size: &Resources| {
            let has_room = |ceiling: &Ceiling| calculator.fits(size, &(ceiling.maximum - ceiling.used));
            let is_lent = partition != case.partition;
            size == case.size
                || calculator.fits_once(size, free) && (is_lent || reach.ceilings.iter().all(has_room))
        };
        let (takes_now, takes_later) = match &self.cluster.config.kind {
            _ if app.avoids(node) => return (Reason::Blacklisted, *case.size),
            _ if demand.is_bound_elsewhere(node) => (false, false),
            SchedulerKind::Fifo(_) => (true, true),
            SchedulerKind::Capacity(config) => {
                let missed = demand.history.missed.saturating_add(1);
                let levels = Levels::of(demand, node, missed, false, config, self.cluster.nodes);
                (levels.open().any(|(_, size)| fits(size)), !levels.is_strict)
            }
            SchedulerKind::Fair(_) if !fair::locality::permits(demand, node) => (false, false),
            SchedulerKind::Fair(config) => {
                let delay = Delay::of(config, self.cluster);
                let widest = delay.map_or(Locality::Any, |delay| {
                    delay.count_offer(&mut demand.history.clone(), self.leaf.moment.now)
                });
                // Fair tries the nearest level alone.
                match fair::locality::nearest(demand, node, Locality::Any) {
                    Some((_, size)) if !fits(&size) => return (Reason::NoNodeHasRoom, size),
                    later => (fair::locality::nearest(demand, node, widest).is_some(), later.is_some()),
                }
            }
        };
        let reason = match (takes_now, takes_later) {
            (true, _) => Reason::NextHeartbeat,
            (_, true) => Reason::LocalityDelay,
            _ => Reason::StrictLocality,
        };
        (reason, *case.size)
    }
}
