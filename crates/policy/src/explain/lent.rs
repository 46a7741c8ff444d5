//! What a key can hope for from partitions that lend their idle nodes.
//!
//! A lent node goes to the leaf's apps and keys in their usual order, so one ahead can block it there too.

use super::{Explainer, WaitCause, WaitingAsk};
use crate::Partition;
use crate::capacity::queue_limit;
use crate::capacity::user_limit::{self, UserLimit, UserSet};
use crate::reason::Reason;
use crate::usage::PerPartition;

impl Explainer<'_> {
    /// The wait for a lent node that suits the key. `turn_is_over` says where the app's earlier keys end its turn.
    pub(super) fn on_lent_partitions(
        &mut self,
        ask: WaitingAsk<'_>,
        turn_is_over: &mut PerPartition<bool>,
    ) -> Option<WaitCause> {
        if ask.partition != Partition::DEFAULT || !ask.app.am_is_placed {
            return None;
        }
        let lenders = self.cluster.lenders();
        let waits = lenders.filter_map(|lender| self.on_lender(ask, lender, turn_is_over.entry(lender)));
        waits.max_by_key(|wait| wait.blocked.reason)
    }

    fn on_lender(
        &mut self,
        ask: WaitingAsk<'_>,
        lender: Partition,
        turn_is_over: &mut bool,
    ) -> Option<WaitCause> {
        let (WaitingAsk { app, demand, size, .. }, leaf, cluster) = (ask, self.leaf, self.cluster);
        let user = leaf.user_of(app);
        let user_limit = UserLimit::new(leaf, leaf.context.spec.capacity()?, lender, UserSet::Borrowing);
        let (user_limit, user_used) = (user_limit.of(user, cluster), user.usage[lender].held());
        user_limit::excess(cluster, user_limit, user_used, || {
            queue_limit::releasable(cluster, app.reserved())
        })
        .ok()?;

        let (limit, used) = (queue_limit::on_lent(cluster, lender), leaf.usage[lender].held());
        let releasable = queue_limit::releasable(cluster, app.usage[lender].reserved.amount);
        if queue_limit::check_headroom(cluster, size, limit, used, releasable).is_err() {
            *self.is_stopped_on_lent.entry(lender) = true;
            return None;
        }
        if demand.only_on.is_some() {
            return None;
        }
        let has_room = cluster.config.calculator().fits(size, &self.explain_context.free[lender])
            && user_limit::check(cluster, user_limit, user_used).is_ok();
        let wait = has_room.then(|| self.on_open_nodes(ask, lender)).flatten();
        let is_behind = *turn_is_over || *self.is_stopped_on_lent.entry(lender);
        *turn_is_over |= wait.as_ref().is_none_or(|wait| self.ends_turn(wait.blocked.reason));
        let wait = wait.filter(WaitCause::is_passing)?;
        Some(if is_behind { Reason::BehindBlockedRequest.into() } else { wait })
    }
}
