//! A waiting request, and the nodes that it may run on.

use crate::asks::Demand;
use crate::constraints::{CandidateNode, check_node};
use crate::container::Locality;
use crate::reason::Reason;
use crate::request::{AskKey, Blacklist};
use crate::view::{AppView, DemandView, FullAppView, FullNodeView};
use crate::{AttemptId, Partition, Resources};

/// One unmet key of an active app, less what this round has promised it.
pub(crate) struct WaitingRequest<'a> {
    pub app: &'a AppView,
    pub attempt: AttemptId,
    /// The position of its queue in the view.
    pub leaf: usize,
    pub key: AskKey,
    pub size: Resources,
    pub partition: Partition,
    demand: Demand,
    blacklist: &'a Blacklist,
}

impl<'a> WaitingRequest<'a> {
    pub(crate) fn new(
        app: &'a AppView,
        leaf: usize,
        full_view: &'a FullAppView,
        demand: &DemandView,
    ) -> Option<Self> {
        let places = demand.places.iter().map(|ask| (ask.location.clone(), ask.into())).collect();
        Some(Self {
            app,
            attempt: app.attempt?,
            leaf,
            key: demand.key,
            size: demand.anywhere.size,
            partition: demand.partition,
            demand: Demand {
                any: (&demand.anywhere).into(),
                places,
                partition: demand.partition,
                ..Demand::default()
            },
            blacklist: &full_view.blacklist,
        })
    }

    /// The containers that it still waits for.
    pub(crate) fn left(&self) -> u32 {
        self.demand.any.count
    }

    /// How near its data the request would be on this node. `None` if it may not run there.
    pub(crate) fn locality_on(&self, node: &FullNodeView) -> Option<Locality> {
        let candidate = CandidateNode::new(&node.info, node.partition);
        let (locality, size) =
            check_node(&self.demand, self.blacklist, candidate).ok()?.nearest(Locality::Any)?;
        (size == self.size && self.left() > 0).then_some(locality)
    }

    pub(crate) fn count_one_on(&mut self, node: &FullNodeView) {
        if let Some(locality) = self.locality_on(node) {
            self.demand.take_one(locality, &node.info);
        }
    }

    /// Whether the scheduler refuses it for a reason that no victim can lift.
    pub(crate) fn is_blocked(&self) -> bool {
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
