//! The nodes as the allocator knows them: their room, less what it has granted.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::claim::Claim;
use crate::container::{Container, Generation, NodeInfo, Reservation};
use crate::offer::{Assignment, NodeOffer};
use crate::{Name, Partition, Resources};

#[derive(Clone, Debug)]
pub struct SchedulerNode {
    pub info: Arc<NodeInfo>,
    pub partition: Partition,
    pub size: Resources,
    pub used: Resources,
    pub is_draining: bool,
    /// It may be dead. It still counts, and nothing is placed there until it heartbeats.
    pub is_silent: bool,
    /// Its last offer went to a request that then failed the last check, so nobody after it was tried.
    pub is_stalled: bool,
    pub containers: Vec<Arc<Container>>,
    pub reservation: Option<Box<Reservation>>,
    /// Oldest first.
    pub claims: Vec<Claim>,
}

impl SchedulerNode {
    /// A draining node counts only for what it already runs.
    #[inline]
    pub fn total(&self) -> Resources {
        if self.is_draining { self.used } else { self.size }
    }

    #[inline]
    pub fn free(&self) -> Resources {
        self.total() - self.used
    }

    #[inline]
    pub(crate) fn takes_work(&self) -> bool {
        !self.is_draining && !self.is_silent
    }

    /// What is left for anyone, once the space that preemption holds is set aside.
    #[inline]
    pub(crate) fn unheld(&self) -> Resources {
        let holds = self.claims.iter().filter(|claim| claim.held_for.is_some());
        holds.fold(self.free(), |free, claim| free - claim.size.min_each(free.max_each(Resources::NONE)))
    }

    /// Whether its next offer matters even if it is full.
    #[inline]
    pub fn is_reserved_or_claimed(&self) -> bool {
        self.reservation.is_some() || !self.claims.is_empty()
    }
}

#[derive(Clone, Debug, Default)]
pub struct NodeTracker {
    all: FxHashMap<Generation, SchedulerNode>,
    /// In order of registration.
    order: Vec<Generation>,
    /// By host, and by rack, in the same order.
    at: FxHashMap<Name, Vec<Generation>>,
    taking_work_on_ask: usize,
}

/// Generations rise with each registration, though two shards may announce theirs out of turn.
fn insert(order: &mut Vec<Generation>, node: Generation) {
    order.insert(order.partition_point(|&other| other < node), node);
}

fn remove(order: &mut Vec<Generation>, node: Generation) {
    if let Ok(position) = order.binary_search(&node) {
        order.remove(position);
    }
}

impl NodeTracker {
    #[inline]
    pub fn get(&self, generation: Generation) -> Option<&SchedulerNode> {
        self.all.get(&generation)
    }

    #[inline]
    pub fn get_mut(&mut self, generation: Generation) -> Option<&mut SchedulerNode> {
        self.all.get_mut(&generation)
    }

    pub fn in_order(&self) -> &[Generation] {
        &self.order
    }

    pub fn any_takes_work_on_ask(&self) -> bool {
        self.taking_work_on_ask > 0
    }

    /// In no particular order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &SchedulerNode> {
        self.all.values()
    }

    /// The nodes of a host or a rack.
    pub fn at(&self, place: &str) -> impl Iterator<Item = &SchedulerNode> {
        self.at.get(place).into_iter().flatten().map(|generation| &self.all[generation])
    }

    pub(crate) fn add(&mut self, info: Arc<NodeInfo>, size: Resources, partition: Partition) {
        let generation = info.generation;
        for place in [&info.id.host, &info.rack] {
            insert(self.at.entry(place.clone()).or_default(), generation);
        }
        insert(&mut self.order, generation);
        self.taking_work_on_ask += usize::from(info.takes_work_on_ask);
        let (used, containers, claims) = (Resources::NONE, Vec::new(), Vec::new());
        let node = SchedulerNode {
            info,
            partition,
            size,
            used,
            is_draining: false,
            is_silent: false,
            is_stalled: false,
            containers,
            reservation: None,
            claims,
        };
        self.all.insert(generation, node);
    }

    pub(crate) fn remove(&mut self, generation: Generation) {
        let Some(node) = self.all.remove(&generation) else { return };
        remove(&mut self.order, generation);
        self.taking_work_on_ask -= usize::from(node.info.takes_work_on_ask);
        for place in [&node.info.id.host, &node.info.rack] {
            if let Some(nodes) = self.at.get_mut(place) {
                remove(nodes, generation);
                if nodes.is_empty() {
                    self.at.remove(place);
                }
            }
        }
    }

    /// Says whether the node has stalled, or stopped stalling.
    #[inline]
    pub fn note_end_of_offer(&mut self, generation: Generation, last: Option<Assignment>) -> bool {
        self.get_mut(generation).is_some_and(|node| {
            let stalls = matches!(last, Some(Assignment::Closed)) && node.reservation.is_none();
            std::mem::replace(&mut node.is_stalled, stalls) != stalls
        })
    }

    /// A draining node is not offered.
    #[inline]
    pub fn offer(&self, generation: Generation) -> Option<NodeOffer> {
        let node = self.get(generation).filter(|node| !node.is_draining)?;
        Some(NodeOffer {
            info: node.info.clone(),
            partition: node.partition,
            total: node.size,
            free: node.unheld(),
            nodes_in_rack: self.at.get(&node.info.rack).map_or(0, Vec::len),
            claimants: node.claims.iter().map(|claim| claim.attempt.app).collect(),
        })
    }
}
