//! Under Fair and FIFO, the active apps that wait for their AM's container.
//!
//! No limit bounds their number, and they often come first in the order. So they are grouped by what they ask
//! for, and an offer passes over a whole group at once.

use super::OrderedApp;
use crate::app::AmRequest;
use crate::rank::{Rank, RankedList};

#[derive(Clone, Debug, Default)]
pub(crate) struct AwaitingAm {
    groups: Vec<(AmRequest, RankedList<OrderedApp>)>,
}

impl AwaitingAm {
    pub(crate) fn groups(&self) -> impl Iterator<Item = &(AmRequest, RankedList<OrderedApp>)> {
        self.groups.iter()
    }

    /// Moves an app from one place to another, where `None` is in no group.
    pub(super) fn reorder(
        &mut self,
        member: OrderedApp,
        from: Option<(AmRequest, Rank)>,
        to: Option<(AmRequest, Rank)>,
    ) {
        if let Some((request, rank)) = from {
            let at = self.position(request);
            self.groups[at].1.reorder(member, &mut Some(rank), None);
            if self.groups[at].1.is_empty() {
                self.groups.swap_remove(at);
            }
        }
        if let Some((request, rank)) = to {
            let at = self.position(request);
            self.groups[at].1.reorder(member, &mut None, Some(rank));
        }
    }

    fn position(&mut self, request: AmRequest) -> usize {
        self.groups.iter().position(|(known, _)| *known == request).unwrap_or_else(|| {
            self.groups.push((request, RankedList::new()));
            self.groups.len() - 1
        })
    }
}
