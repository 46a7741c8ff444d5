//! Finds a node for each member of a gang.

use std::sync::Arc;

use super::Need;
use crate::container::{Locality, NodeInfo};
use crate::fair::locality::nearest;
use crate::leaf::asks::Demand;
use crate::order::ascending;
use crate::{Calculator, Millis, Partition, Resources};

/// A node, as one review sees it.
#[derive(Debug)]
pub(super) struct Site {
    pub info: Arc<NodeInfo>,
    pub partition: Partition,
    pub size: Resources,
    /// Free, less what is reserved, claimed, or held for older gangs.
    pub open: Resources,
    /// What AMs hold here. Waiting does not free it.
    pub masters: Resources,
    /// What short work holds here, and when the last of that must end.
    pub passing: Resources,
    pub passes_by: Millis,
    pub held: Resources,
}

#[derive(Debug)]
pub(super) struct Seating<'a> {
    need: &'a Need,
    sites: &'a [Site],
    calculator: Calculator,
    /// By site.
    room: Vec<Resources>,
    /// By part, the members that have no seat.
    unmet: Vec<Demand>,
    /// Each is a part and a site.
    pub seats: Vec<(usize, usize)>,
}

impl<'a> Seating<'a> {
    /// Seats all the members that fit in each site's `room`.
    pub fn new(need: &'a Need, sites: &'a [Site], calculator: Calculator, room: Vec<Resources>) -> Self {
        let unmet = need.parts.iter().map(|part| part.demand.clone()).collect();
        let mut seating = Self { need, sites, calculator, room, unmet, seats: Vec::new() };
        seating.fill();
        seating
    }

    pub fn is_complete(&self) -> bool {
        self.unmet.iter().all(|demand| demand.any.count == 0)
    }

    /// By part.
    pub fn missing(&self) -> Vec<Demand> {
        self.unmet.clone()
    }

    pub fn size_of(&self, part: usize) -> Resources {
        self.unmet[part].any.size
    }

    /// Seats more members in the space that short work will leave.
    pub fn count_passing_work_as_gone(&mut self) {
        self.room.iter_mut().zip(self.sites).for_each(|(room, site)| *room += site.passing);
        self.fill();
    }

    fn locality(need: &Need, demand: &Demand, site: &Site, widest: Locality) -> Option<Locality> {
        let suits = site.partition == demand.partition && !need.blacklist.bars(&site.info);
        suits.then(|| nearest(demand, &site.info, widest)).flatten().map(|(locality, _)| locality)
    }

    /// The hosts that a part names are tried first, then its racks. No member waits for them.
    fn fill(&mut self) {
        for (part, demand) in self.unmet.iter_mut().enumerate() {
            let levels = [Locality::Node, Locality::Rack, Locality::Any];
            for widest in levels.into_iter().skip(if demand.places.is_empty() { 2 } else { 0 }) {
                for (at, (site, room)) in self.sites.iter().zip(&mut self.room).enumerate() {
                    if demand.any.count == 0 {
                        break;
                    }
                    while demand.any.count > 0
                        && self.calculator.fits_once(&demand.any.size, room)
                        && let Some(locality) = Self::locality(self.need, demand, site, widest)
                    {
                        *room -= demand.any.size;
                        demand.take_one(locality, &site.info);
                        self.seats.push((part, at));
                    }
                }
            }
        }
    }

    /// Adds seats that other work has yet to leave: `spread` for each member in `missing`, since nobody knows
    /// which will be free first. They go round the sites, beginning with those that lack least.
    pub fn await_seats(&mut self, missing: &[Demand], spread: u64) {
        let mut potential: Vec<_> = self.sites.iter().map(|it| it.size - it.masters - it.held).collect();
        self.seats.iter().for_each(|&(part, at)| potential[at] -= self.unmet[part].any.size);
        for (part, demand) in missing.iter().enumerate().filter(|(_, demand)| demand.any.count > 0) {
            let (size, mut wanted) = (demand.any.size, spread.saturating_mul(demand.any.count.into()));
            let suits =
                |&at: &usize| Self::locality(self.need, demand, &self.sites[at], Locality::Any).is_some();
            let mut round: Vec<usize> = (0..self.sites.len()).filter(suits).collect();
            round.sort_by_cached_key(|&at| {
                ascending(self.calculator.ratio(&size.beyond(self.room[at]), &size).into())
            });
            while wanted > 0 && !round.is_empty() {
                round.retain(|&at| {
                    let takes = wanted > 0 && self.calculator.fits_once(&size, &potential[at]);
                    if takes {
                        (potential[at], wanted) = (potential[at] - size, wanted - 1);
                        self.seats.push((part, at));
                    }
                    takes
                });
            }
        }
    }
}
