//! Waits that no limit causes: the nodes are full, reserved, blacklisted or too far from the data.

use super::{Case, Explainer, Obstacle};
use crate::capacity::locality::{Levels, reserved_level};
use crate::config::{SchedulerKind, keys};
use crate::container::{Locality, NodeInfo};
use crate::fair::locality::Delay;
use crate::leaf::App;
use crate::reason::{Blocked, Reason};
use crate::{Partition, fair};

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
        for node in self.outlook.survey.open_nodes(partition, case.size) {
            best = best.max(Some(self.on_node(case, node)));
            if best == Some(Reason::NextHeartbeat) {
                break;
            }
        }
        Some(match (best?, &self.cluster.config.kind) {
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

    /// What would come of offering this node next.
    fn on_node(&self, Case { app, demand, .. }: Case<'_>, node: &NodeInfo) -> Reason {
        let (takes_now, takes_later) = match &self.cluster.config.kind {
            _ if app.avoids(node) => return Reason::Blacklisted,
            _ if demand.is_bound_elsewhere(node) => (false, false),
            SchedulerKind::Fifo(_) => (true, true),
            SchedulerKind::Capacity(config) => {
                let missed = demand.history.missed.saturating_add(1);
                let levels = Levels::of(demand, node, missed, false, config, self.cluster.nodes);
                (levels.open().next().is_some(), !levels.is_strict)
            }
            SchedulerKind::Fair(config) => {
                let delay = Delay::of(config, self.cluster);
                let widest = delay.map_or(Locality::Any, |delay| {
                    delay.count_offer(&mut demand.history.clone(), self.leaf.moment.now)
                });
                let takes = |widest| {
                    fair::locality::permits(demand, node)
                        && fair::locality::nearest(demand, node, widest).is_some()
                };
                (takes(widest), takes(Locality::Any))
            }
        };
        match (takes_now, takes_later) {
            (true, _) => Reason::NextHeartbeat,
            (_, true) => Reason::LocalityDelay,
            _ => Reason::StrictLocality,
        }
    }
}
