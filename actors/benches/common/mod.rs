//! The usual cluster, for every benchmark.

use std::sync::Arc;

use heddle_actors::cluster::{
    AllocateReply, AllocateRequest, AmRegistration, CallResult, Cluster, NodeRegistration, Submission,
};
use heddle_policy::acl::Identity;
use heddle_policy::config::{CapacityQueueSpec, FairQueueSpec, SchedulerConfig, SchedulerKind};
use heddle_policy::request::SchedulerRequest;
use heddle_policy::{AttemptId, NodeId, Resources};

#[global_allocator]
static MEMORY: mimalloc::MiMalloc = mimalloc::MiMalloc;

pub(crate) const NODES: usize = 5000;
pub(crate) const NODE: Resources = Resources::new(65_536, 32);
pub(crate) const CONTAINER: Resources = Resources::new(2048, 1);
const PARENTS: usize = 10;
const NODES_PER_RACK: usize = 40;

/// Its port is its number.
pub(crate) fn node(number: usize) -> NodeRegistration {
    let id = NodeId { host: format!("node{number}").into(), port: number as u16 };
    NodeRegistration {
        rack: format!("/rack{}", number / NODES_PER_RACK).into(),
        ..NodeRegistration::new(id, NODE)
    }
}

pub(crate) fn leaf_path(leaf: usize) -> String {
    format!("root.p{}.q{leaf}", leaf % PARENTS)
}

/// Both schedulers place as many containers on a heartbeat as fit.
pub(crate) fn configuration(scheduler: &str, leaves: usize) -> SchedulerConfig {
    let under = |parent: usize| (parent..leaves).step_by(PARENTS).map(leaf_path);
    let mut config = if scheduler == "capacity" {
        let percent = 100.0 / (leaves / PARENTS) as f32;
        SchedulerConfig::capacity((0..PARENTS).map(|parent| {
            let leaves = under(parent).map(|path| CapacityQueueSpec::new(&path, percent));
            CapacityQueueSpec::new(&format!("root.p{parent}"), 100.0 / PARENTS as f32).with_children(leaves)
        }))
    } else {
        SchedulerConfig::fair((0..PARENTS).map(|parent| {
            let leaves = under(parent).map(|path| FairQueueSpec::new(&path));
            FairQueueSpec::new(&format!("root.p{parent}")).with_children(leaves)
        }))
    };
    match &mut config.kind {
        SchedulerKind::Capacity(capacity) => capacity.max_offswitch_assignments = 100,
        SchedulerKind::Fair(fair) => (fair.assign_multiple, fair.dynamic_max_assign) = (true, false),
        SchedulerKind::Fifo(_) => {}
    }
    config
}

pub(crate) struct Master {
    attempt: AttemptId,
    response_id: i32,
}

impl Master {
    pub(crate) async fn start(cluster: &Cluster, user: usize, leaf: usize) -> CallResult<Self> {
        let owner = Identity::new(&format!("user{user}"), &[]);
        let app =
            cluster.submit(Submission::new(cluster.new_app_id(), owner, &leaf_path(leaf), None)).await?;
        let attempt = app.id.attempt(1);
        cluster.register_am(attempt, AmRegistration::default()).await?;
        Ok(Self::of(attempt))
    }

    /// An AM that has just registered.
    pub(crate) fn of(attempt: AttemptId) -> Self {
        Self { attempt, response_id: 0 }
    }

    pub(crate) async fn allocate(
        &mut self,
        cluster: &Cluster,
        scheduler_request: SchedulerRequest,
    ) -> CallResult<Arc<AllocateReply>> {
        let request = AllocateRequest {
            response_id: self.response_id,
            scheduler_request,
            ..AllocateRequest::default()
        };
        let reply = cluster.allocate(self.attempt, request).await?;
        self.response_id = reply.response_id;
        Ok(reply)
    }
}

/// Those of `names` that the command line picks, or all if it picks none of them.
pub(crate) fn chosen<'a>(names: &[&'a str]) -> Vec<&'a str> {
    let picked: Vec<_> =
        names.iter().copied().filter(|&name| std::env::args().any(|word| word == name)).collect();
    if picked.is_empty() { names.to_vec() } else { picked }
}

/// The median, the least and the most.
pub(crate) fn spread(figures: impl Iterator<Item = f64>) -> [f64; 3] {
    let mut figures: Vec<f64> = figures.collect();
    figures.sort_by(f64::total_cmp);
    [figures[figures.len() / 2], figures[0], figures[figures.len() - 1]]
}
