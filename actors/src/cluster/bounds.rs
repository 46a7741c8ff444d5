//! Keeps what is remembered of the past within bounds, however long the server runs.

use super::{Cluster, longest_history};
use crate::messages::AppCall;

impl Cluster {
    pub(super) fn trim_histories(&self) {
        let entries = self.shared.directory.shards().iter().flat_map(|shard| &shard.apps);
        let live = entries.filter(|app| !app.status.is_over()).map(|app| (*app.key(), app.status.runs()));
        let histories: Vec<_> = live.collect();
        if let Some(kept) =
            longest_history(histories.iter().map(|&(_, runs)| runs), self.shared.settings.max_live_history)
        {
            let too_long = histories.into_iter().filter(|&(_, runs)| runs > kept);
            too_long.for_each(|(app, _)| self.shared.directory.tell_app(app, AppCall::TrimHistory(kept)));
        }
    }

    /// Those that left first are forgotten first.
    pub(super) fn forget_old_nodes(&self) {
        let entries = self.shared.directory.shards().iter().flat_map(|shard| &shard.nodes);
        let mut gone: Vec<_> =
            entries.filter_map(|node| Some((node.status.gone_since()?, node.key().clone()))).collect();
        gone.sort_unstable();
        for (_, id) in &gone[..gone.len().saturating_sub(self.shared.settings.max_inactive_nodes)] {
            self.shared.directory.shard(id).nodes.remove_if(id, |_, node| node.status.gone_since().is_some());
        }
    }
}
