//! What a leaf queue does for each of the allocator's calls, by the rules of its scheduler.

mod allocate;
mod attempts;
mod claims;

pub use allocate::AllocateOutcome;
pub use attempts::AttemptStart;
pub use claims::ClaimOutcome;

use crate::capacity::activation::activate;
use crate::context::QueueContext;
use crate::leaf::LeafQueue;
use crate::offer::{Assignment, Offer};
use crate::{AppId, dispatch};

impl LeafQueue {
    pub fn set_context(&mut self, context: QueueContext) {
        self.context = context;
        let QueueContext { cluster, spec, .. } = &self.context;
        self.users.rebuild(|user| spec.user_weight(user), |partition| cluster.scale_on(partition));
        self.reorder_all();
        activate(self);
        if self.counts.active > 0 {
            self.users.limit_was_used();
        }
    }

    /// Offers a node to the apps in their order, or to `only` one of them.
    pub fn offer(&mut self, offer: Box<Offer>, only: Option<AppId>) -> Assignment {
        if !self.context.cluster.shortcuts {
            self.sort_afresh();
        }
        self.fetch_ahead(offer.node.partition);
        let only = only.map(|app| self.order_of(self.slots.get(&app).copied()));
        dispatch::offer(self, &offer, only)
    }

    /// Offers a node to the app that has reserved it. It is declined only if others may have the node.
    pub fn offer_reserved(&mut self, offer: Offer, app: AppId) -> Assignment {
        match self.slots.get(&app) {
            Some(&slot) => dispatch::offer_reserved(self, &offer, slot),
            None => Assignment::Closed,
        }
    }
}
