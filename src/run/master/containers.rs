//! Follows each container from its allocation to its end.

use std::io::ErrorKind;
use std::time::Instant;

use heddle_agent::is_lost;
use heddle_convert::Wired;
use heddle_policy::ContainerId;
use heddle_policy::lifecycle::exit;
use heddle_wire::messages as pb;
use tokio::sync::watch;

use super::{AppMaster, CopyAttempt, name_of};
use crate::run::copies::CopyResult;
use crate::run::error::{RunError, Stop};
use crate::run::launch::{Launch, Outcome, State};
use crate::run::output::OutputError;
use crate::run::start::NotStarted;

impl AppMaster {
    pub(super) fn launch(&mut self, container: pb::Container) {
        let (id, node) = (ContainerId::from_wire(container.id), name_of(&container.node_id));
        if self.nodes.is_backing_off(&node, Instant::now()) {
            self.nodes.hold(node, id);
            return self.ask();
        }
        // An ask that crosses a grant brings one too many.
        let Some(copy) = self.copies.place(id) else { return self.request.release.push(container.id) };
        let ((state, watched), mb) = (watch::channel(State::Live), container.resource.memory);
        self.attempts
            .insert(id, CopyAttempt { copy, node, mb, state, has_started: false, end: None, result: None });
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

    /// Only the first report of a container's end counts.
    pub(super) fn end(&mut self, container: ContainerId, status: i32, diagnostics: String) {
        let Some(ended) = self.attempts.get_mut(&container).filter(|it| it.end.is_none()) else { return };
        let status = if is_lost(status, &diagnostics) { exit::ABORTED } else { status };
        let is_taken_away = matches!(status, exit::ABORTED | exit::PREEMPTED | exit::KILLED_BY_RM);
        ended.state.send_replace(if is_taken_away { State::Lost } else { State::Ended });
        ended.end = Some((status, diagnostics));
        if ended.has_started {
            self.record_result(container);
        }
    }

    /// Ends a container of whose end the scheduler may never tell.
    pub(super) fn give_up(&mut self, container: ContainerId, why: &str) {
        if self.attempts.get(&container).is_some_and(|it| it.end.is_none()) {
            self.request.release.push(container.to_wire());
            self.end(container, exit::ABORTED, why.to_owned());
        }
    }

    fn record_result(&mut self, container: ContainerId) {
        let Some(ended) = self.attempts.get_mut(&container) else { return };
        ended.result = ended.end.as_ref().and_then(|(status, _)| self.copies.end(container, *status));
        if ended.result == Some(CopyResult::RunAgain) {
            self.ask();
        }
    }

    /// A node that is unavailable costs the copy none of its tries, and one that refuses it does.
    fn not_started(&mut self, container: ContainerId, why: NotStarted) -> Result<(), Stop> {
        let now = Instant::now();
        if self.attempts.values().any(|it| it.has_started) {
            self.nodes.note_success(now);
        }
        let Some(failed) = self.attempts.get_mut(&container) else { return Ok(()) };
        let node = failed.node.clone();
        match why {
            _ if failed.end.is_some() => {}
            NotStarted::Refused(why) => {
                failed.end = Some((exit::ABORTED, format!("It could not be started: {why}")));
                self.nodes.refuse(&node, now);
                self.nodes.hold(node, container);
                self.record_result(container);
                self.report_end(container, None);
                return Ok(());
            }
            NotStarted::Unavailable(why) => {
                if self.nodes.fail(&node, now) {
                    self.job.note(&format!(
                        "{node} starts nothing just now, so another container is asked for: {why}"
                    ));
                }
                if self.nodes.has_failed_too_long(&node, now) {
                    return Err(RunError::NodeUnavailable { node, why }.into());
                }
                self.nodes.hold(node, container);
            }
        }
        self.attempts.remove(&container);
        self.copies.put_back(container);
        self.ask();
        Ok(())
    }

    pub(super) fn on_launch_outcome(&mut self, container: ContainerId, outcome: Outcome) -> Result<(), Stop> {
        match outcome {
            Outcome::Started(running) => {
                if let Some(started) = self.attempts.get_mut(&container) {
                    started.has_started = true;
                    self.nodes.forget(&started.node);
                    self.nodes.note_success(Instant::now());
                }
                self.record_result(container);
                self.launches.spawn(async move { (container, running.follow().await) });
            }
            Outcome::NotStarted(why) => self.not_started(container, why)?,
            Outcome::UnknownToNode => {
                self.give_up(container, "Its node has come back without it.");
                self.report_end(container, None);
            }
            Outcome::Ended(None) => self.report_end(container, None),
            Outcome::Ended(Some(OutputError::Node(fault))) => self.report_end(container, Some(fault)),
            Outcome::Ended(Some(OutputError::Unwritable(cause))) => {
                return Err(match cause.kind() {
                    ErrorKind::BrokenPipe => Stop::OutputClosed,
                    _ => RunError::Output(cause).into(),
                });
            }
        }
        Ok(())
    }
}
