//! The built-in ApplicationMaster: it asks for containers, and sees each copy to its end.

mod containers;
mod diagnostics;

use std::collections::HashMap;
use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use heddle_api::text::grouped;
use heddle_convert::Wired;
use heddle_policy::request::ANY;
use heddle_policy::{AppId, ContainerId};
use heddle_wire::client::{Login, RmProxy};
use heddle_wire::exceptions;
use heddle_wire::messages::{self as pb, FinalApplicationStatus, NodeState};
use heddle_wire::protocols::master::{Allocate, FinishApplicationMaster, RegisterApplicationMaster};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::run::Job;
use crate::run::copies::{Copies, CopyResult};
use crate::run::error::{NOT_RUN, RunError, Stop};
use crate::run::job::say;
use crate::run::launch::{Outcome, State};
use crate::run::node_backoff::NodeBackoff;
use crate::run::script::Script;

const SHORTEST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

pub fn registration() -> pb::RegisterApplicationMasterRequest {
    pb::RegisterApplicationMasterRequest { rpc_port: -1, ..Default::default() }
}

pub struct AppMaster {
    job: Arc<Job>,
    script: Arc<Script>,
    user: &'static str,
    proxy: RmProxy,
    copies: Copies,
    nodes: NodeBackoff,
    waiting: watch::Sender<usize>,
    /// The next heartbeat.
    request: pb::AllocateRequest,
    node_tokens: HashMap<pb::NodeId, pb::Token>,
    launches: JoinSet<(ContainerId, Outcome)>,
    attempts: HashMap<ContainerId, CopyAttempt>,
    has_lost_output: bool,
}

/// One copy's time in one container. Its end is told after its last output.
struct CopyAttempt {
    copy: u32,
    node: String,
    /// The container's memory, which the scheduler may have rounded up.
    mb: i64,
    state: watch::Sender<State>,
    has_started: bool,
    /// The container's exit status and diagnostics.
    end: Option<(i32, String)>,
    /// It is given once the container has both started and ended.
    result: Option<CopyResult>,
}

fn name_of(node: &pb::NodeId) -> String {
    format!("{}:{}", node.host, node.port)
}

impl AppMaster {
    pub fn new(
        job: Arc<Job>,
        script: Arc<Script>,
        user: &'static str,
        proxy: RmProxy,
        waiting: watch::Sender<usize>,
    ) -> Self {
        let (request, node_tokens, launches, attempts) = Default::default();
        let copies = Copies::new(job.copies);
        Self {
            job,
            script,
            user,
            proxy,
            copies,
            nodes: NodeBackoff::default(),
            waiting,
            request,
            node_tokens,
            launches,
            attempts,
            has_lost_output: false,
        }
    }

    pub async fn run(mut self, app: AppId) -> Result<u8, Stop> {
        self.ask();
        let mut pause = SHORTEST_PAUSE;
        let status = loop {
            if let Some(status) = self.copies.result().filter(|_| self.launches.is_empty()) {
                break status;
            }
            let had_changes = self.heartbeat().await?;
            pause = if had_changes { SHORTEST_PAUSE } else { LONGEST_PAUSE.min(pause * 5 / 4) };
            let mut done = tokio::select! {
                Some(done) = self.launches.join_next() => Some(done),
                () = sleep(pause) => None,
            };
            while let Some(Ok((container, outcome))) = done {
                self.on_launch_outcome(container, outcome)?;
                done = self.launches.try_join_next();
            }
        };
        self.finish(app, status).await?;
        Ok(if status == 0 && self.has_lost_output { NOT_RUN } else { status })
    }

    /// The scheduler lowers its count at each grant, so it is told only when the count goes up or is overrun.
    fn ask(&mut self) {
        self.request.ask = vec![pb::ResourceRequest {
            resource_name: ANY.into(),
            capability: pb::Resource::new(self.job.mb.into(), self.job.vcores),
            num_containers: self.copies.waiting() as i32,
            ..Default::default()
        }];
    }

    async fn heartbeat(&mut self) -> Result<bool, RunError> {
        self.waiting.send_replace(self.copies.waiting());
        let held = self.nodes.release(self.copies.waiting() > 0, Instant::now());
        self.request.release.extend(held.iter().map(Wired::to_wire));
        let request =
            pb::AllocateRequest { progress: self.copies.progress(), ..mem::take(&mut self.request) };
        let Some(reply) =
            self.proxy.call_unless::<Allocate>(&request, Some(exceptions::MASTER_NOT_REGISTERED)).await?
        else {
            self.request.release = request.release;
            return self.register_again().await.map(|()| true);
        };
        self.request.response_id = reply.response_id;
        if let Some(token) = reply.am_rm_token {
            self.proxy.login = Login::Token(token, self.job.protections);
        }
        self.node_tokens.extend(reply.nm_tokens.into_iter().map(|given| (given.node_id, given.token)));
        let has_changes =
            !reply.allocated_containers.is_empty() || !reply.completed_container_statuses.is_empty();
        self.nodes.count = reply.num_cluster_nodes.max(0) as usize;
        let on_lost_nodes: Vec<_> =
            reply.updated_nodes.iter().flat_map(|node| self.lost_with(node)).collect();
        reply.allocated_containers.into_iter().for_each(|container| self.launch(container));
        for ended in reply.completed_container_statuses {
            let container = ContainerId::from_wire(ended.container_id);
            self.end(container, ended.exit_status, ended.diagnostics.unwrap_or_default());
        }
        on_lost_nodes
            .into_iter()
            .for_each(|container| self.give_up(container, "Its node has left the cluster."));
        if !self.request.release.is_empty() {
            self.ask();
        }
        Ok(has_changes)
    }

    /// The containers on a node, if it has left. A scheduler that has restarted may not know of them.
    fn lost_with(&mut self, node: &pb::NodeReport) -> Vec<ContainerId> {
        if !matches!(node.node_state(), NodeState::Lost | NodeState::Decommissioned) {
            return Vec::new();
        }
        let name = name_of(&node.node_id);
        self.nodes.forget(&name);
        self.attempts.iter().filter(|(_, it)| it.node == name).map(|(container, _)| *container).collect()
    }

    /// The scheduler has restarted, and knows nothing of what was asked for.
    async fn register_again(&mut self) -> Result<(), RunError> {
        for live in self.attempts.values().filter(|it| it.end.is_none()) {
            live.state.send_replace(State::InDoubt);
        }
        // A registration whose reply was lost is refused the second time, and has been made.
        self.proxy
            .call_unless::<RegisterApplicationMaster>(
                &registration(),
                Some(exceptions::INVALID_MASTER_REQUEST),
            )
            .await?;
        self.ask();
        Ok(())
    }

    async fn finish(&mut self, app: AppId, status: u8) -> Result<(), RunError> {
        let mut request = pb::FinishApplicationMasterRequest::default();
        request.set_final_application_status(FinalApplicationStatus::Succeeded);
        if status != 0 {
            request.set_final_application_status(FinalApplicationStatus::Failed);
            request.diagnostics = match self.job.copies {
                1 => format!("The command failed with status {status}."),
                copies => format!("{} of {} copies failed.", grouped(self.copies.failed()), grouped(copies)),
            };
            if self.job.copies > 1 {
                say(&format!("{} See `heddle logs {app}`.", request.diagnostics));
            }
        }
        loop {
            match self
                .proxy
                .call_unless::<FinishApplicationMaster>(&request, Some(exceptions::MASTER_NOT_REGISTERED))
                .await?
            {
                Some(reply) if reply.is_unregistered => return Ok(()),
                Some(_) => sleep(LONGEST_PAUSE).await,
                None => self.register_again().await?,
            }
        }
    }
}
