//! Waits that no limit causes: the nodes are full, reserved, blacklisted or too far from the data.

use super::{Explainer, WaitCause, WaitingAsk};
use crate::Partition;
use crate::config::keys;
use crate::reason::{Blocked, Reason};

impl Explainer<'_> {
    pub(super) fn no_room(&self, ask: WaitingAsk<'_>) -> WaitCause {
        let (summary, total) = (&self.explain_context.summary, self.cluster.on(ask.partition).total);
        let reason = if summary.ready_for(ask.app.id).any(|node| self.takes_held_node(ask.app, node)) {
            return Reason::NextHeartbeat.into();
        } else if summary.has_stalled_room(ask.partition, ask.size) {
            return Reason::BehindBlockedRequest.into();
        } else if self.usable(ask).any(|on| summary.is_held_for_gangs(on, ask.size)) {
            return Reason::HeldForGang.into();
        } else if self.usable(ask).any(|on| summary.is_reserved_against(on, ask.size)) {
            let reserved = WaitCause::from(Reason::NodesReserved);
            return reserved.set_by(keys::MAX_RESERVED_NODES_PER_APP);
        } else if self
            .cluster
            .config
            .calculator()
            .fits_once(ask.size, &self.explain_context.free[ask.partition])
        {
            Reason::NoNodeHasRoom
        } else {
            Reason::ClusterFull
        };
        Blocked::amounts(reason, total, total - self.explain_context.free[ask.partition]).into()
    }

    /// The nearest that any node with room comes to taking the key.
    pub(super) fn on_open_nodes(&self, ask: WaitingAsk<'_>, partition: Partition) -> Option<WaitCause> {
        let mut best = None;
        for (node, free) in self.explain_context.summary.open_nodes(partition, ask.size) {
            let (reason, size) = self.on_node(ask, partition, node, free);
            if best.is_none_or(|(best, _)| reason > best) {
                best = Some((reason, size));
            }
            if reason == Reason::NextHeartbeat {
                break;
            }
        }
        let (reason, size) = best?;
        Some(match reason {
            Reason::NoNodeHasRoom => {
                let ask = WaitingAsk { size: &size, ..ask };
                self.limit_on_other_size(ask).unwrap_or_else(|| self.no_room(ask)).for_size(size)
            }
            Reason::LocalityDelay => WaitCause::from(reason).set_by(self.locality_delay_setting()),
            _ => reason.into(),
        })
    }
}
