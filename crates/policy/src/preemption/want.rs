//! A waiting request, and the nodes that it may run on.

use rustc_hash::FxHashSet;

use crate::container::{Locality, NodeInfo};
use crate::fair::locality::nearest;
use crate::leaf::asks::Demand;
use crate::reason::Reason;
use crate::request::AskKey;
use crate::view::{AppCensus, AppView, DemandCensus};
use crate::{AttemptId, Partition, Resources};

/// One unmet key of an active app, less what this round has promised it.
pub struct Want<'a> {
    pub app: &'a AppView,
    pub attempt: AttemptId,
    /// The position of its queue in the view.
    pub leaf: usize,
    pub key: AskKey,
    pub size: Resources,
    pub partition: Partition,
    demand: Demand,
    blacklist: FxHashSet<&'a str>,
}

impl<'a> Want<'a> {
    pub fn new(app: &'a AppView, leaf: usize, census: &'a AppCensus, demand: &DemandCensus) -> Option<Self> {
        let places = demand.places.iter().map(|ask| (ask.location.clone(), ask.into())).collect();
        Some(Self {
            app,
            attempt: app.attempt?,
            leaf,
            key: demand.key,
            size: demand.anywhere.size,
            partition: demand.partition,
            demand: Demand { any: (&demand.anywhere).into(), places, ..Demand::default() },
            blacklist: census.blacklist.iter().map(|name| &**name).collect(),
        })
    }

    /// The containers that it still waits for.
    pub fn left(&self) -> u32 {
        self.demand.any.count
    }

    /// How near its data the request would be on this node. `None` if it may not run there.
    pub fn locality_on(&self, node: &NodeInfo) -> Option<Locality> {
        let is_avoided = self.blacklist.contains(&*node.id.host) || self.blacklist.contains(&*node.rack);
        let (locality, size) = nearest(&self.demand, node, Locality::Any)?;
        (!is_avoided && size == self.size && self.left() > 0).then_some(locality)
    }

    pub fn count_one_on(&mut self, node: &NodeInfo) {
        if let Some(locality) = self.locality_on(node) {
            self.demand.take_one(locality, node);
        }
    }

    /// Whether the scheduler refuses it for a reason that no victim can lift.
    pub fn is_barred(&self) -> bool {
        let mut reasons = self.app.waits.iter().filter(|wait| wait.key == Some(self.key));
        reasons.any(|wait| {
            matches!(
                wait.blocked.reason,
                Reason::QueueAmLimit
                    | Reason::UserAmLimit
                    | Reason::LargerThanQueue
                    | Reason::NoLabelCapacity
                    | Reason::GangIncomplete
                    | Reason::GangTooLarge
                    | Reason::BehindGang
            )
        })
    }
}
