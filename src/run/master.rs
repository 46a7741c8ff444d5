//! The built-in ApplicationMaster: it asks for containers, and sees each copy to its end.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use heddle_agent::is_lost;
use heddle_api::logs::NodeFault;
use heddle_api::text::{grouped, memory};
use heddle_convert::Wired;
use heddle_policy::lifecycle::exit;
use heddle_policy::request::ANY;
use heddle_policy::{AppId, ContainerId};
use heddle_wire::client::Login;
use heddle_wire::exceptions;
use heddle_wire::messages::{self as pb, FinalApplicationStatus, NodeState};
use heddle_wire::protocols::master::{Allocate, FinishApplicationMaster, RegisterApplicationMaster};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::app::Stop;
use super::copies::{Copies, Verdict};
use super::launch::{Launch, Outcome, State};
use super::line::Line;
use super::nodes::Nodes;
use super::output::Trouble;
use super::script::Script;
use super::start::NotStarted;
use super::{Job, NOT_RUN, say};

const SHORTEST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

pub fn registration() -> pb::RegisterApplicationMasterRequest {
    pb::RegisterApplicationMasterRequest { rpc_port: -1, ..Default::default() }
}

pub struct Master {
    job: Arc<Job>,
    script: Arc<Script>,
    user: &'static str,
    line: Line,
    copies: Copies,
    nodes: Nodes,
    waiting: watch::Sender<usize>,
    /// The next heartbeat.
    request: pb::AllocateRequest,
    node_tokens: HashMap<pb::NodeId, pb::Token>,
    launches: JoinSet<(ContainerId, Outcome)>,
    tries: HashMap<ContainerId, Try>,
    has_lost_output: bool,
}

/// One copy's time in one container. Its end is told after its last output.
struct Try {
    copy: u32,
    node: String,
    /// The container's memory, which the scheduler may have rounded up.
    mb: i64,
    state: watch::Sender<State>,
    has_started: bool,
    /// The container's exit status and diagnostics.
    end: Option<(i32, String)>,
    /// It is given once the container has both started and ended.
    verdict: Option<Verdict>,
}

fn name_of(node: &pb::NodeId) -> String {
    format!("{}:{}", node.host, node.port)
}

impl Master {
    pub fn new(
        job: Arc<Job>,
        script: Arc<Script>,
        user: &'static str,
        line: Line,
        waiting: watch::Sender<usize>,
    ) -> Self {
        let (request, node_tokens, launches, tries) = Default::default();
        let copies = Copies::new(job.copies);
        Self {
            job,
            script,
            user,
            line,
            copies,
            nodes: Nodes::default(),
            waiting,
            request,
            node_tokens,
            launches,
            tries,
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
            let had_news = self.heartbeat().await?;
            pause = if had_news { SHORTEST_PAUSE } else { LONGEST_PAUSE.min(pause * 5 / 4) };
            let mut done = tokio::select! {
                Some(done) = self.launches.join_next() => Some(done),
                () = sleep(pause) => None,
            };
            while let Some(Ok((container, outcome))) = done {
                self.conclude(container, outcome)?;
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

    async fn heartbeat(&mut self) -> Result<bool, String> {
        self.waiting.send_replace(self.copies.waiting());
        let held = self.nodes.release(self.copies.waiting() > 0, Instant::now());
        self.request.release.extend(held.iter().map(Wired::to_wire));
        let request =
            pb::AllocateRequest { progress: self.copies.progress(), ..mem::take(&mut self.request) };
        let Some(reply) =
            self.line.call_unless::<Allocate>(&request, exceptions::MASTER_NOT_REGISTERED).await?
        else {
            self.request.release = request.release;
            return self.register_again().await.map(|()| true);
        };
        self.request.response_id = reply.response_id;
        if let Some(token) = reply.am_rm_token {
            self.line.0.login = Login::Token(token);
        }
        self.node_tokens.extend(reply.nm_tokens.into_iter().map(|given| (given.node_id, given.token)));
        let has_news =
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
        Ok(has_news)
    }

    /// The containers on a node, if it has left. A scheduler that has restarted may not know of them.
    fn lost_with(&mut self, node: &pb::NodeReport) -> Vec<ContainerId> {
        if !matches!(node.node_state(), NodeState::Lost | NodeState::Decommissioned) {
            return Vec::new();
        }
        let name = name_of(&node.node_id);
        self.nodes.forget(&name);
        self.tries.iter().filter(|(_, it)| it.node == name).map(|(container, _)| *container).collect()
    }

    /// The scheduler has restarted, and knows nothing of what was asked for.
    async fn register_again(&mut self) -> Result<(), String> {
        for live in self.tries.values().filter(|it| it.end.is_none()) {
            live.state.send_replace(State::InDoubt);
        }
        // A registration whose reply was lost is refused the second time, and has been made.
        self.line
            .call_unless::<RegisterApplicationMaster>(&registration(), exceptions::INVALID_MASTER_REQUEST)
            .await?;
        self.ask();
        Ok(())
    }

    fn launch(&mut self, container: pb::Container) {
        let (id, node) = (ContainerId::from_wire(container.id), name_of(&container.node_id));
        if self.nodes.rests(&node, Instant::now()) {
            self.nodes.hold(node, id);
            return self.ask();
        }
        // An ask that crosses a grant brings one too many.
        let Some(copy) = self.copies.place(id) else { return self.request.release.push(container.id) };
        let ((state, watched), mb) = (watch::channel(State::Live), container.resource.memory);
        self.tries.insert(id, Try { copy, node, mb, state, has_started: false, end: None, verdict: None });
        let launch = Launch {
            job: self.job.clone(),
            script: self.script.clone(),
            user: self.user.to_owned(),
            copy,
            node_token: self.node_tokens.get(&container.node_id).cloned(),
            container,
            state: watched,
        };
        self.launches.spawn(async move { (id, launch.start().await) });
    }

    /// Only the first word of a container's end counts.
    fn end(&mut self, container: ContainerId, status: i32, diagnostics: String) {
        let Some(ended) = self.tries.get_mut(&container).filter(|it| it.end.is_none()) else { return };
        let status = if is_lost(status, &diagnostics) { exit::ABORTED } else { status };
        let is_taken_away = matches!(status, exit::ABORTED | exit::PREEMPTED | exit::KILLED_BY_RM);
        ended.state.send_replace(if is_taken_away { State::Lost } else { State::Ended });
        ended.end = Some((status, diagnostics));
        if ended.has_started {
            self.judge(container);
        }
    }

    /// Ends a container of whose end the scheduler may never tell.
    fn give_up(&mut self, container: ContainerId, why: &str) {
        if self.tries.get(&container).is_some_and(|it| it.end.is_none()) {
            self.request.release.push(container.to_wire());
            self.end(container, exit::ABORTED, why.to_owned());
        }
    }

    fn judge(&mut self, container: ContainerId) {
        let Some(ended) = self.tries.get_mut(&container) else { return };
        ended.verdict = ended.end.as_ref().and_then(|(status, _)| self.copies.end(container, *status));
        if ended.verdict == Some(Verdict::RunAgain) {
            self.ask();
        }
    }

    /// A node that is unavailable costs the copy none of its tries, and one that refuses it does.
    fn not_started(&mut self, container: ContainerId, why: NotStarted) -> Result<(), Stop> {
        let now = Instant::now();
        if self.tries.values().any(|it| it.has_started) {
            self.nodes.note_work(now);
        }
        let Some(failed) = self.tries.get_mut(&container) else { return Ok(()) };
        let node = failed.node.clone();
        match why {
            _ if failed.end.is_some() => {}
            NotStarted::Refused(why) => {
                failed.end = Some((exit::ABORTED, format!("It could not be started: {why}")));
                self.nodes.refuse(&node, now);
                self.nodes.hold(node, container);
                self.judge(container);
                self.tell_end(container, None);
                return Ok(());
            }
            NotStarted::Unavailable(why) => {
                if self.nodes.fail(&node, now) {
                    self.job.note(&format!(
                        "{node} starts nothing just now, so another container is asked for: {why}"
                    ));
                }
                if self.nodes.is_hopeless(&node, now) {
                    return Err(Stop::Fault(format!("nothing can be started on {node}: {why}")));
                }
                self.nodes.hold(node, container);
            }
        }
        self.tries.remove(&container);
        self.copies.put_back(container);
        self.ask();
        Ok(())
    }

    fn conclude(&mut self, container: ContainerId, outcome: Outcome) -> Result<(), Stop> {
        match outcome {
            Outcome::Started(running) => {
                if let Some(started) = self.tries.get_mut(&container) {
                    started.has_started = true;
                    self.nodes.forget(&started.node);
                    self.nodes.note_work(Instant::now());
                }
                self.judge(container);
                self.launches.spawn(async move { (container, running.follow().await) });
            }
            Outcome::NotStarted(why) => self.not_started(container, why)?,
            Outcome::Disowned => {
                self.give_up(container, "Its node has come back without it.");
                self.tell_end(container, None);
            }
            Outcome::Ended(None) => self.tell_end(container, None),
            Outcome::Ended(Some(Trouble::Node(fault))) => self.tell_end(container, Some(fault)),
            Outcome::Ended(Some(Trouble::Unwritable(cause))) => {
                return Err(match cause.kind() {
                    ErrorKind::BrokenPipe => Stop::ReaderLeft,
                    _ => Stop::Fault(format!("the output cannot be written: {cause}")),
                });
            }
        }
        Ok(())
    }

    /// `lost` is why the last of its output did not come.
    fn tell_end(&mut self, container: ContainerId, lost: Option<NodeFault>) {
        let Some(Try { copy, node, mb, end: Some((status, why)), verdict: Some(verdict), .. }) =
            self.tries.remove(&container)
        else {
            return;
        };
        // A container that could not be launched has no output.
        let lost = lost.filter(|fault| status >= 0 || !matches!(fault, NodeFault::Absent));
        let who = self.job.called(copy);
        if let Some(cause) = lost.filter(|_| verdict != Verdict::RunAgain) {
            self.has_lost_output = true;
            say(&format!("the output of {who} may be incomplete, as {node} did not send it: {cause}"));
        }
        match (verdict, status) {
            (Verdict::Succeeded, _) => {}
            (Verdict::RunAgain, exit::PREEMPTED) => {
                self.job.note(&format!("{who} was preempted on {node}, and will run again"))
            }
            (Verdict::RunAgain, _) => {
                self.job.note(&format!("{who} was lost on {node}, and will run again. {why}"))
            }
            (Verdict::Failed, _) => say(&format!("{who} {}", self.failure(status, &node, mb, &why))),
        }
    }

    /// The diagnostics of a command that ended by itself only repeat its `stderr`.
    fn failure(&self, status: i32, node: &str, mb: i64, diagnostics: &str) -> String {
        const NOT_FOUND: i32 = 127;
        let program = std::path::Path::new(&self.job.command[0]);
        match status {
            NOT_FOUND if program.is_relative() && program.exists() => format!(
                "exited with {status} on {node}. It runs in an empty folder, so give {} by its full path.",
                program.display()
            ),
            1.. => format!("exited with {status} on {node}"),
            exit::OVER_PHYSICAL_MEMORY | exit::OVER_VIRTUAL_MEMORY => {
                let (had, first) = (memory(mb), diagnostics.lines().next().unwrap_or(""));
                format!("ran out of memory on {node}. Ask for more than {had} with --mb.\n{first}")
            }
            _ => format!("failed on {node} with status {status}. {diagnostics}"),
        }
    }

    async fn finish(&mut self, app: AppId, status: u8) -> Result<(), String> {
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
                .line
                .call_unless::<FinishApplicationMaster>(&request, exceptions::MASTER_NOT_REGISTERED)
                .await?
            {
                Some(reply) if reply.is_unregistered => return Ok(()),
                Some(_) => sleep(LONGEST_PAUSE).await,
                None => self.register_again().await?,
            }
        }
    }
}
