//! Finds a node for each member of a gang.

use std::sync::Arc;

use super::GangDemand;
use crate::asks::Demand;
use crate::constraints::{CandidateNode, check_node};
use crate::container::{Locality, NodeInfo};
use crate::rank::ascending;
use crate::{Calculator, Millis, Partition, Resources};

/// A node, as one review sees it.
#[derive(Debug)]
pub(super) struct GangNode {
    pub info: Arc<NodeInfo>,
    pub partition: Partition,
    pub size: Resources,
    /// Free, less what is reserved, claimed, or held for older gangs.
    pub open: Resources,
    /// What AMs hold here. Waiting does not free it.
    pub ams: Resources,
    /// What short work holds here, and when the last of that must end.
    pub short_lived: Resources,
    pub short_lived_until: Millis,
    pub held: Resources,
}

#[derive(Debug)]
pub(super) struct GangPlan<'a> {
    gang_demand: &'a GangDemand,
    gang_nodes: &'a [GangNode],
    calculator: Calculator,
    /// By node.
    room: Vec<Resources>,
    /// By group, the members that have no node.
    unmet: Vec<Demand>,
    /// Each is a group and a node.
    pub placements: Vec<(usize, usize)>,
}

impl<'a> GangPlan<'a> {
    /// Places all the members that fit in each node's `room`.
    pub(crate) fn new(
        gang_demand: &'a GangDemand,
        gang_nodes: &'a [GangNode],
        calculator: Calculator,
        room: Vec<Resources>,
    ) -> Self {
        let unmet = gang_demand.groups.iter().map(|group| group.demand.clone()).collect();
        let mut plan = Self { gang_demand, gang_nodes, calculator, room, unmet, placements: Vec::new() };
        plan.fill();
        plan
    }

    pub(crate) fn is_complete(&self) -> bool {
        self.unmet.iter().all(|demand| demand.any.count == 0)
    }

    /// By group.
    pub(crate) fn missing(&self) -> Vec<Demand> {
        self.unmet.clone()
    }

    pub(crate) fn size_of(&self, group: usize) -> Resources {
        self.unmet[group].any.size
    }

    /// Places more members in the space that short work will leave.
    pub(crate) fn count_short_work_as_gone(&mut self) {
        self.room
            .iter_mut()
            .zip(self.gang_nodes)
            .for_each(|(room, gang_node)| *room += gang_node.short_lived);
        self.fill();
    }

    fn locality(
        gang_demand: &GangDemand,
        demand: &Demand,
        gang_node: &GangNode,
        widest: Locality,
    ) -> Option<Locality> {
        let levels = check_node(
            demand,
            &gang_demand.blacklist,
            CandidateNode::new(&gang_node.info, gang_node.partition),
        )
        .ok()?;
        levels.nearest(widest).map(|(locality, _)| locality)
    }

    /// The hosts that a group names are tried first, then its racks. No member waits for them.
    fn fill(&mut self) {
        for (group, demand) in self.unmet.iter_mut().enumerate() {
            let levels = [Locality::Node, Locality::Rack, Locality::Any];
            for widest in levels.into_iter().skip(if demand.places.is_empty() { 2 } else { 0 }) {
                for (at, (gang_node, room)) in self.gang_nodes.iter().zip(&mut self.room).enumerate() {
                    if demand.any.count == 0 {
                        break;
                    }
                    while demand.any.count > 0
                        && self.calculator.fits_once(&demand.any.size, room)
                        && let Some(locality) = Self::locality(self.gang_demand, demand, gang_node, widest)
                    {
                        *room -= demand.any.size;
                        demand.take_one(locality, &gang_node.info);
                        self.placements.push((group, at));
                    }
                }
            }
        }
    }

    /// Adds slots that other work has yet to leave: `spread` for each member in `missing`, since nobody knows
    /// which will be free first. They go round the nodes, beginning with those that lack least.
    pub(crate) fn await_busy_slots(&mut self, missing: &[Demand], spread: u64) {
        let mut potential: Vec<_> = self.gang_nodes.iter().map(|it| it.size - it.ams - it.held).collect();
        self.placements.iter().for_each(|&(group, at)| potential[at] -= self.unmet[group].any.size);
        for (group, demand) in missing.iter().enumerate().filter(|(_, demand)| demand.any.count > 0) {
            let (size, mut wanted) = (demand.any.size, spread.saturating_mul(demand.any.count.into()));
            let suits = |&at: &usize| {
                Self::locality(self.gang_demand, demand, &self.gang_nodes[at], Locality::Any).is_some()
            };
            let mut round: Vec<usize> = (0..self.gang_nodes.len()).filter(suits).collect();
            round.sort_by_cached_key(|&at| {
                ascending(self.calculator.ratio(&size.beyond(self.room[at]), &size).into())
            });
            while wanted > 0 && !round.is_empty() {
                round.retain(|&at| {
                    let takes = wanted > 0 && self.calculator.fits_once(&size, &potential[at]);
                    if takes {
                        (potential[at], wanted) = (potential[at] - size, wanted - 1);
                        self.placements.push((group, at));
                    }
                    takes
                });
            }
        }
    }
}
