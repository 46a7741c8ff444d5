//! Claims on nodes: which there are, and what an offer to a claimant holds.

use super::SchedulerState;
use crate::claim::{Claim, ClaimId};
use crate::container::{Container, Generation};
use crate::offer::Offer;
use crate::tree::SchedulingMode;
use crate::{AttemptId, QueueId, Resources};

impl SchedulerState {
    pub fn claim(&self, id: ClaimId) -> Option<Claim> {
        self.nodes.get(id.node)?.claims.iter().copied().find(|claim| claim.id == id)
    }

    /// Returns true if the node must be told to keep offering itself.
    pub fn add_claim(&mut self, claim: Claim) -> bool {
        let Some(node) = self.nodes.get_mut(claim.id.node).filter(|node| node.takes_work()) else {
            return false;
        };
        node.claims.push(claim);
        let (partition, is_first) = (node.partition, node.claims.len() == 1);
        self.hold_headroom(&claim, partition);
        is_first
    }

    pub fn withdraw_claim(&mut self, id: ClaimId) {
        self.release_headroom(id);
        if let Some(node) = self.nodes.get_mut(id.node) {
            node.claims.retain(|claim| claim.id != id);
        }
    }

    pub fn withdraw_all_claims(&mut self) {
        let claims: Vec<_> = self.nodes.iter().flat_map(|node| &node.claims).map(|claim| claim.id).collect();
        claims.into_iter().for_each(|id| self.withdraw_claim(id));
    }

    /// Counts a container against an attempt's claims that hold nothing back, oldest first.
    pub fn draw_on_claims(&mut self, node: Generation, attempt: AttemptId, mut size: Resources) {
        let Some(node) = self.nodes.get_mut(node) else { return };
        node.claims.retain_mut(|claim| {
            if claim.attempt == attempt && claim.held_for.is_none() {
                (claim.size, size) = (claim.size.beyond(size), size.beyond(claim.size));
            }
            !claim.size.is_none()
        });
    }

    /// The node as a held claim sees it: all that is free, less what older claims hold.
    pub fn offer_to_claim(&self, leaf: QueueId, id: ClaimId) -> Option<Offer> {
        let (node, mut offered) = (self.nodes.get(id.node)?, self.nodes.offer(id.node)?);
        let older =
            node.claims.iter().take_while(|claim| claim.id != id).filter(|claim| claim.held_for.is_some());
        offered.free = node.free() - older.map(|claim| claim.size).sum();

        let bounds = self.bounds_of_claims(leaf, node.partition);
        let rooms = bounds.map(|queue| self.tree.room(queue, SchedulingMode::own(node.partition)));
        Some(Offer {
            room: rooms.fold(Resources::UNLIMITED, Resources::min_each),
            ..self.offer_for(leaf, offered)
        })
    }

    /// The victim's leaf, if it still runs in the queue from which it was chosen.
    pub fn leaf_of_victim(&self, victim: &Container, queue: &str) -> Option<QueueId> {
        let id = victim.id;
        let runs = self.nodes.get(victim.node.generation)?.containers.iter().any(|live| live.id == id);
        self.leaf_of(id.app()).filter(|&leaf| runs && self.tree.find(queue) == Some(leaf))
    }
}
