//! Waits of gangs, and of the apps from which something is held for them.

use super::{Explainer, WaitCause, WaitingAsk};
use crate::gang::{BlockedBy, GangWait};
use crate::reason::Reason;

impl Explainer<'_> {
    /// The last review's finding.
    pub(super) fn gang_cause(&self, ask: WaitingAsk<'_>) -> WaitCause {
        let Some(GangWait { blocked, blocked_by }) = self.explain_context.gangs.get(&ask.app.id) else {
            return Reason::NextHeartbeat.into();
        };
        let cause = match blocked_by {
            BlockedBy::Nodes => WaitCause::from(*blocked),
            BlockedBy::Queue(path, partition) => self.maximum_of(path, *partition, *blocked),
            BlockedBy::User { is_ceiling } => self.user_limit_of(*is_ceiling, *blocked),
        };
        cause.permanent_if(blocked.reason == Reason::GangTooLarge)
    }

    /// Whether a gang holds the headroom that a key needs, or excludes its app.
    pub(super) fn yields_to_gang(&self, ask: WaitingAsk<'_>) -> bool {
        let calculator = self.cluster.config.calculator();
        let left = ask.limits.left_by_gangs.as_deref();
        left.is_some_and(|(room, exclusions)| exclusions.stop(ask.app) || !calculator.fits(ask.size, room))
    }
}
