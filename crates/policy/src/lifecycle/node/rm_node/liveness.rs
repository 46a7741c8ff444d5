//! A node that stops heartbeating: soon it gets no more work, and in the end it is lost.

use std::mem;

use crate::Millis;
use crate::lifecycle::NEVER;
use crate::lifecycle::liveness::LastContact;
use crate::lifecycle::node::{NodeChange, NodeContext, NodeEffect, NodeState, RmNode};

/// However often nodes heartbeat, a pause of this length for each missed heartbeat is usual on a busy machine.
const SHORTEST_INTERVAL: Millis = 1000;

impl RmNode {
    #[inline]
    pub(super) fn note_contact(&mut self, context: &mut impl NodeContext) {
        (self.record.last_heartbeat, self.paused) = (context.now(), context.paused());
        if mem::take(&mut self.record.is_silent) {
            self.tell_scheduler(NodeChange::Silent(false), context);
        }
    }

    /// Only an agent is known to keep its connection for as long as it runs.
    pub fn hung_up(&mut self, context: &mut impl NodeContext) {
        if self.takes_work_on_ask {
            self.fall_silent(context);
        }
    }

    /// What runs there is left alone. AMs that it has yet to be told of are placed elsewhere.
    fn fall_silent(&mut self, context: &mut impl NodeContext) {
        if self.generation.is_some() && !mem::replace(&mut self.record.is_silent, true) {
            self.tell_scheduler(NodeChange::Silent(true), context);
            for am in mem::take(&mut self.orders.launch) {
                context.emit(NodeEffect::Expire(am.container.id));
            }
        }
    }

    pub(super) fn review_silence(&mut self, context: &mut impl NodeContext) {
        if context.now() >= self.lost_at(context) {
            self.enter(NodeState::Lost, context);
        } else if context.now() >= self.silent_at(context) {
            self.fall_silent(context);
        }
    }

    pub(super) fn silence_deadline(&self, context: &impl NodeContext) -> Millis {
        self.silent_at(context).min(self.lost_at(context))
    }

    fn silent_at(&self, context: &impl NodeContext) -> Millis {
        let takes_work = self.generation.is_some() && !self.record.is_silent;
        let Some(missed) = context.settings().missed_heartbeats.filter(|_| takes_work) else { return NEVER };
        self.after(missed.saturating_mul(context.heartbeat_interval().max(SHORTEST_INTERVAL)), context)
    }

    fn lost_at(&self, context: &impl NodeContext) -> Millis {
        let is_expected = self.record.state.is_active() || self.awaited.is_some();
        if is_expected { self.after(context.settings().node_expiry, context) } else { NEVER }
    }

    fn after(&self, silence: Millis, context: &impl NodeContext) -> Millis {
        LastContact { at: self.record.last_heartbeat, paused: self.paused }.expires(silence, context.paused())
    }
}
