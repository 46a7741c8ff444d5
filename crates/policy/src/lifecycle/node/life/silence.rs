//! A node that stops heartbeating: soon it gets no more work, and in the end it is lost.

use std::mem;

use super::Node;
use crate::Millis;
use crate::lifecycle::NEVER;
use crate::lifecycle::node::{Booking, NodeEffect, NodeState, NodeWorld};
use crate::lifecycle::silence::Heard;

/// However often nodes heartbeat, a pause of this length for each missed heartbeat is usual on a busy machine.
const SHORTEST_INTERVAL: Millis = 1000;

impl Node {
    #[inline]
    pub(super) fn hear(&mut self, world: &mut impl NodeWorld) {
        (self.record.last_heartbeat, self.lapsed) = (world.now(), world.lapsed());
        if mem::take(&mut self.record.is_silent) {
            self.book(Booking::Silent(false), world);
        }
    }

    /// Only an agent is known to keep its connection for as long as it runs.
    pub fn hung_up(&mut self, world: &mut impl NodeWorld) {
        if self.takes_work_on_ask {
            self.fall_silent(world);
        }
    }

    /// What runs there is left alone. AMs that it has yet to be told of are placed elsewhere.
    fn fall_silent(&mut self, world: &mut impl NodeWorld) {
        if self.generation.is_some() && !mem::replace(&mut self.record.is_silent, true) {
            self.book(Booking::Silent(true), world);
            for master in mem::take(&mut self.orders.launch) {
                world.emit(NodeEffect::Expire(master.container.id));
            }
        }
    }

    pub(super) fn review_silence(&mut self, world: &mut impl NodeWorld) {
        if world.now() >= self.lost_at(world) {
            self.enter(NodeState::Lost, world);
        } else if world.now() >= self.silent_at(world) {
            self.fall_silent(world);
        }
    }

    pub(super) fn silence_deadline(&self, world: &impl NodeWorld) -> Millis {
        self.silent_at(world).min(self.lost_at(world))
    }

    fn silent_at(&self, world: &impl NodeWorld) -> Millis {
        let takes_work = self.generation.is_some() && !self.record.is_silent;
        let Some(missed) = world.settings().missed_heartbeats.filter(|_| takes_work) else { return NEVER };
        self.after(missed.saturating_mul(world.heartbeat_interval().max(SHORTEST_INTERVAL)), world)
    }

    fn lost_at(&self, world: &impl NodeWorld) -> Millis {
        let is_expected = self.record.state.is_active() || self.absence.is_some();
        if is_expected { self.after(world.settings().node_expiry, world) } else { NEVER }
    }

    fn after(&self, silence: Millis, world: &impl NodeWorld) -> Millis {
        Heard { at: self.record.last_heartbeat, lapsed: self.lapsed }.expires(silence, world.lapsed())
    }
}
