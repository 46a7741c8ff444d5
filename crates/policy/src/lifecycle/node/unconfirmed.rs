//! Finished containers that a node must remember, since their AMs may not have heard of them.
//!
//! The node lists them when it registers, so no completion is lost with a server that crashes.

use super::NodeContext;
use crate::ContainerId;

/// One reply may be under way without the completion, the next has it, and the call after that confirms it.
const REPLIES_TO_CONFIRM: u64 = 3;

/// In order of id, each with the count of replies at which its AM has heard.
#[derive(Debug, Default)]
pub(crate) struct Unconfirmed(Vec<(ContainerId, u64)>);

impl Unconfirmed {
    /// Takes in containers whose applications have been told, and moves to `forget` those that are safe.
    pub(crate) fn review(
        &mut self,
        finished: Vec<ContainerId>,
        context: &impl NodeContext,
        forget: &mut Vec<ContainerId>,
    ) {
        if !finished.is_empty() {
            let due =
                |id: ContainerId| context.replies_to(id.app()).map_or(0, |made| made + REPLIES_TO_CONFIRM);
            self.0.reserve_exact(finished.len());
            self.0.extend(finished.into_iter().map(|id| (id, due(id))));
            // A node repeats a container until it may forget it, and the first count stands.
            self.0.sort_unstable();
            self.0.dedup_by_key(|(id, _)| *id);
        }
        let is_safe =
            |(id, due): &mut (ContainerId, u64)| context.replies_to(id.app()).is_none_or(|made| made >= *due);
        forget.extend(self.0.extract_if(.., is_safe).map(|(id, _)| id));
        self.0.shrink_to(2 * self.0.len());
    }
}
