//! What an edge may read of the cluster without a proof of authorization.

use std::sync::Arc;

use actix::ArbiterHandle;
use heddle_actors::clock::Clock;
use heddle_actors::cluster::{
    AppRecord, AppStateCounts, CallResult, Cluster, Event, Labels, NodeRecord, NodeState,
};
use heddle_actors::mail::Backlogs;
use heddle_policy::config::SchedulerConfig;
use heddle_policy::preemption::record::Record;
use heddle_policy::view::SchedulerView;
use heddle_policy::{AppId, Millis, Name, NodeId};
use parking_lot::RwLockReadGuard;
use rustc_hash::FxHashMap;
use tokio::sync::broadcast;

#[derive(Clone)]
pub struct ClusterReader(pub(crate) Cluster);

/// Each is the method of [`Cluster`] that has the same name.
macro_rules! passed_on {
    ($(fn $name:ident($($argument:ident: $kind:ty),*) -> $result:ty;)*) => {$(
        #[inline]
        pub fn $name(&self, $($argument: $kind),*) -> $result {
            self.0.$name($($argument),*)
        }
    )*};
}

impl ClusterReader {
    /// What preemption has done. Hold it only while copying out.
    pub fn preemptions(&self) -> RwLockReadGuard<'_, Record> {
        self.0.preemptions().read()
    }

    passed_on! {
        fn timestamp() -> u64;
        fn epoch() -> u32;
        fn clock() -> &Clock;
        fn now() -> Millis;
        fn wall() -> Millis;
        fn launch_deadline() -> Millis;

        fn config() -> Arc<SchedulerConfig>;
        fn view() -> Arc<SchedulerView>;
        fn labels() -> Arc<Labels>;
        fn events() -> broadcast::Receiver<Event>;

        fn new_app_id() -> AppId;
        fn app(id: AppId) -> Option<Arc<AppRecord>>;
        fn apps() -> Vec<Arc<AppRecord>>;
        fn app_counts() -> AppStateCounts;
        fn app_counts_by_queue() -> FxHashMap<Name, AppStateCounts>;

        fn node(id: &NodeId) -> Option<NodeRecord>;
        fn nodes() -> Vec<NodeRecord>;
        fn node_counts() -> Vec<(NodeState, usize)>;

        fn require_leading() -> CallResult<()>;
        fn require_store() -> CallResult<()>;
        fn is_recovering() -> bool;
        fn awaited_nodes() -> usize;
        fn backlogs() -> &Backlogs;
        fn paused() -> Millis;

        fn shards() -> Vec<ArbiterHandle>;
        fn shard_of_app(app: AppId) -> usize;
        fn shard_of_node(node: &NodeId) -> usize;
        fn watch_this_thread() -> ();
    }
}
