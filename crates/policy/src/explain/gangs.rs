//! Waits of gangs, and of the apps from which something is held for them.

use super::{Case, Explainer, Obstacle};
use crate::gang::{Bound, Stand};
use crate::reason::Reason;

impl Explainer<'_> {
    /// The last review's finding.
    pub(super) fn gang_obstacle(&self, case: Case<'_>) -> Obstacle {
        let Some(Stand { blocked, bound }) = self.outlook.gangs.get(&case.app.id) else {
            return Reason::NextHeartbeat.into();
        };
        let obstacle = match bound {
            Bound::Nodes => Obstacle::from(*blocked),
            Bound::Queue(path, partition) => self.maximum_of(path, *partition, *blocked),
            Bound::User { is_ceiling } => self.user_limit_of(*is_ceiling, *blocked),
        };
        obstacle.permanent_if(blocked.reason == Reason::GangTooLarge)
    }

    /// Whether a gang holds the headroom that a key needs, or bars its app.
    pub(super) fn yields_to_gang(&self, case: Case<'_>) -> bool {
        let calculator = self.cluster.config.calculator();
        let left = case.reach.left_by_gangs.as_deref();
        left.is_some_and(|(room, bars)| bars.stop(case.app) || !calculator.fits(case.size, room))
    }
}
