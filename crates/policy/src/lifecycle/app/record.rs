//! What readers see of an application. What it holds and wants now is in the scheduler's snapshot.

use std::borrow::Cow;
use std::sync::Arc;

use super::submission::details_bytes;
use crate::acl::{Acl, Identity};
use crate::container::Container;
use crate::lifecycle::{CallError, ErrorKind, named_states};
use crate::request::Admitted;
use crate::spec::Right;
use crate::view::SchedulerView;
use crate::{AppId, AttemptId, Millis, Name, Resources};

named_states!(
    /// Hadoop's states. An application here is first seen as `Accepted`.
    AppState {
        New = "NEW",
        NewSaving = "NEW_SAVING",
        Submitted = "SUBMITTED",
        Accepted = "ACCEPTED",
        Running = "RUNNING",
        Finished = "FINISHED",
        Failed = "FAILED",
        Killed = "KILLED",
    }
);

named_states!(FinalStatus {
    Undefined = "UNDEFINED",
    Succeeded = "SUCCEEDED",
    Failed = "FAILED",
    Killed = "KILLED",
    Ended = "ENDED",
});

named_states!(AttemptState {
    /// Waiting for the AM's container.
    Scheduled = "SCHEDULED",
    Allocated = "ALLOCATED",
    Launched = "LAUNCHED",
    /// The AM has registered.
    Running = "RUNNING",
    /// The AM has unregistered, and its container still runs.
    Finishing = "FINISHING",
    Finished = "FINISHED",
    Failed = "FAILED",
    Killed = "KILLED",
});

impl AppState {
    pub fn is_final(self) -> bool {
        matches!(self, Self::Finished | Self::Failed | Self::Killed)
    }
}

impl AttemptState {
    pub fn is_final(self) -> bool {
        matches!(self, Self::Finished | Self::Failed | Self::Killed)
    }
}

/// What was submitted, and never changes. Times here and in the records are on the wall clock.
#[derive(Clone, Debug, PartialEq)]
pub struct AppDetails {
    pub owner: Identity,
    /// Only then may a node read local files with the owner's rights.
    pub is_owner_proved: bool,
    /// Such an application must never run as the server's account.
    pub is_from_other_account: bool,
    pub name: Name,
    pub kind: Name,
    /// Sorted, in lower case.
    pub tags: Vec<Name>,
    pub unmanaged: bool,
    pub max_attempts: u32,
    pub failure_validity: Option<Millis>,
    pub keep_containers: bool,
    pub label: Option<Name>,
    pub am_label: Option<Name>,
    pub log_aggregation: Option<Arc<[u8]>>,
    pub view_acl: Acl,
    pub modify_acl: Acl,
    pub submitted: Millis,
}

impl AppDetails {
    /// The application type of `heddle run`, whose AM is the command itself.
    pub const COMMAND: &str = "COMMAND";

    pub fn is_command(&self) -> bool {
        self.unmanaged && &*self.kind == Self::COMMAND
    }
}

#[derive(Clone, Debug)]
pub struct AppRecord {
    pub id: AppId,
    pub details: Arc<AppDetails>,
    /// The full path. An application that has ended keeps its last queue.
    pub queue: Name,
    pub priority: i32,
    pub state: AppState,
    pub final_status: FinalStatus,
    /// When its first AM was launched.
    pub launched: Option<Millis>,
    pub finished: Option<Millis>,
    /// When its lifetime runs out.
    pub expires: Option<Millis>,
    /// After normalisation; `None` for an unmanaged AM.
    pub am_size: Option<Resources>,
    pub progress: f32,
    /// Why it ended, or why its last attempt did. Readers want [`Self::diagnostics`].
    pub outcome: Name,
    /// Oldest first, and never empty.
    pub attempts: Vec<Arc<AttemptRecord>>,
    pub meter: Meter,
    pub preempted: Preempted,
}

#[derive(Clone, Debug, PartialEq)]
pub struct AttemptRecord {
    pub id: AttemptId,
    pub state: AttemptState,
    pub started: Millis,
    pub finished: Option<Millis>,
    pub am_container: Option<Arc<Container>>,
    pub registered: Option<Millis>,
    /// As the AM registered them.
    pub host: Option<Name>,
    pub rpc_port: i32,
    pub tracking_url: Option<Name>,
    /// The AM container's.
    pub exit_status: Option<i32>,
    pub diagnostics: Name,
    /// The hosts that this attempt's AM was kept away from.
    pub avoided: Vec<Name>,
    /// The members of the gang that its AM has been given.
    pub gang_size: Option<u32>,
    /// The client-to-AM key, if a Java ResourceManager made it. Heddle's own are derived.
    pub client_key: Option<Arc<[u8]>>,
}

impl AttemptRecord {
    pub fn new(id: AttemptId, started: Millis, avoided: Vec<Name>) -> Self {
        Self {
            id,
            state: AttemptState::Scheduled,
            started,
            finished: None,
            am_container: None,
            registered: None,
            host: None,
            rpc_port: -1,
            tracking_url: None,
            exit_status: None,
            diagnostics: Name::default(),
            avoided,
            gang_size: None,
            client_key: None,
        }
    }
}

/// Size multiplied by time, over all attempts.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Meter {
    /// Resource-milliseconds up to `at`.
    settled: Resources,
    held: Resources,
    at: Millis,
}

impl Meter {
    /// One that stands at so many resource-milliseconds at `at`, and holds nothing.
    pub fn stopped(settled: Resources, at: Millis) -> Self {
        Self { settled, held: Resources::NONE, at }
    }

    pub fn millis(&self, now: Millis) -> Resources {
        self.settled + self.held.times(now as i64 - self.at as i64)
    }

    /// What is held changes by `change` at `when`, which may be earlier than the last change.
    pub fn change(&mut self, change: Resources, when: Millis) {
        if when != self.at {
            self.settled = self.millis(when);
            self.at = when;
        }
        self.held += change;
    }

    pub fn seconds(&self, now: Millis) -> Resources {
        self.millis(now.max(self.at)).map(|millis| millis / 1000)
    }
}

/// Over all attempts.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Preempted {
    pub am_containers: u32,
    pub other_containers: u32,
    pub amount: Resources,
    /// The running time that was lost.
    pub resource_seconds: Resources,
}

impl Preempted {
    pub(super) fn count(&mut self, container: &Container, now: Millis) {
        *if container.is_am { &mut self.am_containers } else { &mut self.other_containers } += 1;
        self.amount += container.size;
        let ran_for = now.saturating_sub(container.granted_at);
        self.resource_seconds += container.size.times(ran_for as i64).map(|millis| millis / 1000);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    View,
    Modify,
}

impl AppRecord {
    /// Roughly what it takes in memory.
    pub fn bytes(&self) -> usize {
        let of_attempt = |it: &Arc<AttemptRecord>| {
            size_of::<AttemptRecord>() + it.diagnostics.len() + it.tracking_url.as_deref().map_or(0, str::len)
        };
        details_bytes(&self.details)
            + self.outcome.len()
            + self.attempts.iter().map(of_attempt).sum::<usize>()
    }

    /// The caller adds the first attempt.
    pub fn new(id: AppId, details: Arc<AppDetails>, admitted: Admitted) -> Self {
        Self {
            id,
            queue: admitted.queue,
            priority: admitted.priority,
            state: AppState::Accepted,
            final_status: FinalStatus::Undefined,
            launched: None,
            finished: None,
            expires: admitted.lifetime.map(|lifetime| details.submitted.saturating_add(lifetime)),
            am_size: admitted.am_size,
            progress: 0.0,
            outcome: Name::default(),
            attempts: Vec::new(),
            meter: Meter::default(),
            preempted: Preempted::default(),
            details,
        }
    }

    pub fn user(&self) -> &Name {
        &self.details.owner.user
    }

    /// The latest attempt.
    pub fn attempt(&self) -> &AttemptRecord {
        &self.attempts[self.attempts.len() - 1]
    }

    pub fn find_attempt(&self, id: AttemptId) -> Option<&AttemptRecord> {
        self.attempts.iter().map(|attempt| &**attempt).find(|attempt| attempt.id == id)
    }

    pub fn tracking_url(&self) -> Option<&Name> {
        self.attempt().tracking_url.as_ref()
    }

    pub fn elapsed(&self, wall: Millis) -> Millis {
        self.finished.unwrap_or(wall).saturating_sub(self.details.submitted)
    }

    /// `now` is on the steady clock.
    pub fn resource_seconds(&self, now: Millis) -> Resources {
        self.meter.seconds(now)
    }

    /// Why it waits, if it does; otherwise how it, or its last attempt, ended.
    pub fn diagnostics(&self, view: &SchedulerView) -> Cow<'_, str> {
        let live = if self.state.is_final() { None } else { view.app(self.id) };
        match live.and_then(|(_, app)| app.waits.first()) {
            Some(wait) => wait.sentence(&view.config.types).into(),
            None => Cow::Borrowed(&self.outcome),
        }
    }

    pub fn require(&self, who: &Identity, access: Access, view: &SchedulerView) -> Result<(), CallError> {
        if self.allows(who, access, view) {
            return Ok(());
        }
        let operation = if access == Access::View { "VIEW_APP" } else { "MODIFY_APP" };
        Err(ErrorKind::Denied
            .because(format!("User {} cannot perform operation {operation} on {}", who.user, self.id)))
    }

    /// The owner, administrators of the cluster or of the queue, and those the submission names.
    pub fn allows(&self, who: &Identity, access: Access, view: &SchedulerView) -> bool {
        let acl = match access {
            Access::View => &self.details.view_acl,
            Access::Modify => &self.details.modify_acl,
        };
        !view.config.acls_enabled
            || who.user == *self.user()
            || view.config.admin_acl.allows(who)
            || acl.allows(who)
            || view.queue(&self.queue).is_some_and(|queue| view.grants(queue, who, Right::Administer))
    }
}
