//! Calls from clients and ApplicationMasters, and what is known of applications.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use dashmap::Entry;
use heddle_policy::acl::Identity;
use heddle_policy::config::ROOT;
use heddle_policy::container::Container;
use heddle_policy::lifecycle::app::{
    Access, AllocateReply, AllocateRequest, AmFinish, AmRegistered, AmRegistration, AppChange, AppRecord,
    ContainerHistory, Submission,
};
use heddle_policy::lifecycle::node::Signal;
use heddle_policy::lifecycle::{CallError, ErrorKind};
use heddle_policy::{AppId, AttemptId, ContainerId, Millis, Name};
use rustc_hash::FxHashMap;

use super::{Cluster, exit};
use crate::app;
use crate::context::AppStateCounts;
use crate::messages::{AppCall, CallResult, ChangeRequest, NodeCall, Reply, call};

/// In queues and live applications together.
const LARGEST_AWAITED_SNAPSHOT: usize = 1000;

/// What clients do. Each call is checked against the application's ACLs.
impl Cluster {
    pub fn new_app_id(&self) -> AppId {
        loop {
            let number = self.own.last_app_number.fetch_add(1, Ordering::Relaxed).wrapping_add(1);
            let id = AppId { cluster_timestamp: self.own.timestamp, number };
            // A client may have made up an id.
            if !self.shared.directory.shard(&id).apps.contains_key(&id) {
                return id;
            }
        }
    }

    /// A refused submission leaves no trace. Its owner may submit a known id again, which does nothing.
    pub async fn submit(&self, submission: Submission) -> CallResult<Arc<AppRecord>> {
        let (id, user) = (submission.id, submission.owner.user.clone());
        self.require_store()?;
        let checked = submission.check(&self.shared.settings, self.wall())?;
        let mut started = Ok(());
        let answer = call(|reply| match self.shared.directory.shard(&id).apps.entry(id) {
            Entry::Occupied(app) => app.get().mailbox.send(AppCall::AwaitAdmission(reply)),
            Entry::Vacant(slot) => {
                started = app::start(&self.shared, checked, reply).map(|app| drop(slot.insert(app)))
            }
        });
        let record = answer.await;
        let record = started.and(record)??;
        if *record.user() != user {
            return Err(ErrorKind::WrongState.because(format!("Application {id} belongs to another user.")));
        }
        self.shown_if_small(record).await
    }

    /// Killing an application that has ended does nothing. `note` goes into its diagnostics.
    pub async fn kill(&self, app: AppId, by: &Identity, note: Option<&str>) -> CallResult<Arc<AppRecord>> {
        let mut why = format!("Application {app} was killed by user {}", by.user);
        if let Some(note) = note.map(str::trim).filter(|note| !note.is_empty()) {
            why = format!("{why} with diagnostic message: {note}");
        }
        self.modify(app, by, AppChange::Kill(why)).await
    }

    pub async fn fail_attempt(&self, attempt: AttemptId, by: &Identity) -> CallResult<Arc<AppRecord>> {
        self.modify(attempt.app, by, AppChange::FailAttempt(attempt)).await
    }

    pub async fn move_app(&self, app: AppId, by: &Identity, queue: &str) -> CallResult<Arc<AppRecord>> {
        self.modify(app, by, AppChange::Move(queue.into())).await
    }

    /// The record has the priority after clamping.
    pub async fn set_priority(&self, app: AppId, by: &Identity, priority: i32) -> CallResult<Arc<AppRecord>> {
        self.modify(app, by, AppChange::Priority(priority)).await
    }

    /// Moves the end of the application's lifetime. The record has it after the queue's maximum.
    pub async fn set_expiry(&self, app: AppId, by: &Identity, expires: Millis) -> CallResult<Arc<AppRecord>> {
        self.modify(app, by, AppChange::Expiry(expires)).await
    }

    /// The node hears of it at its next heartbeat.
    pub async fn signal(&self, container: ContainerId, by: &Identity, signal: Signal) -> CallResult<()> {
        self.app_for(container.app(), by, Access::Modify)?;
        let node = self.container(container).await?.node.id.clone();
        self.call_node(&node, |reply| NodeCall::Signal(container, signal, reply)).await
    }

    async fn modify(&self, app: AppId, by: &Identity, change: AppChange) -> CallResult<Arc<AppRecord>> {
        self.app_for(app, by, Access::Modify)?;
        let by = Some(by.clone());
        let record = self
            .call_app(app, |reply| AppCall::Change(Box::new(ChangeRequest { change, by, reply })))
            .await?;
        // The change itself is stored. This is for what follows from it, such as its containers' ends.
        self.stored_if_possible().await;
        self.shown_if_small(record).await
    }

    /// Passes `outcome` on once the snapshot shows the write that led to it.
    pub(super) async fn shown<T>(&self, outcome: T) -> CallResult<T> {
        if self.own.writes_await_snapshot.load(Ordering::Relaxed) {
            self.fresh_view().await?;
        }
        Ok(outcome)
    }

    /// The same for a write to one application, unless a snapshot for each such write would cost too much.
    async fn shown_if_small<T>(&self, outcome: T) -> CallResult<T> {
        let view = self.view();
        let is_small = view.queues.len() + view.app_positions.len() <= LARGEST_AWAITED_SNAPSHOT;
        drop(view);
        if is_small { self.shown(outcome).await } else { Ok(outcome) }
    }

    /// For a replay, whose clients never read their own writes.
    pub fn skip_snapshots_after_writes(&self) {
        self.own.writes_await_snapshot.store(false, Ordering::Relaxed);
    }

    async fn call_app<T>(&self, id: AppId, message: impl FnOnce(Reply<T>) -> AppCall) -> CallResult<T> {
        let answer = self
            .shared
            .directory
            .shard(&id)
            .apps
            .get(&id)
            .map(|app| call(move |reply| app.mailbox.send(message(reply))));
        answer.ok_or_else(|| CallError::unknown_app(id))?.await?
    }
}

/// What ApplicationMasters, and whoever launches them, do.
impl Cluster {
    pub fn am_launched(&self, attempt: AttemptId) {
        self.shared.directory.tell_app(attempt.app, AppCall::Launched(attempt));
    }

    pub fn am_launch_failed(&self, attempt: AttemptId, why: String) {
        self.shared.directory.tell_app(attempt.app, AppCall::LaunchFailed(attempt, why, exit::NONE));
    }

    /// The node went away during the launch, which costs the application no attempt.
    pub fn am_launch_aborted(&self, attempt: AttemptId, why: String) {
        self.shared.directory.tell_app(attempt.app, AppCall::LaunchFailed(attempt, why, exit::ABORTED));
    }

    pub async fn register_am(&self, attempt: AttemptId, am: AmRegistration) -> CallResult<AmRegistered> {
        self.call_attempt(attempt, |reply| AppCall::Register(attempt, am, reply)).await
    }

    /// Places nothing: it records requests, and returns what has happened since the last call.
    pub async fn allocate(
        &self,
        attempt: AttemptId,
        request: AllocateRequest,
    ) -> CallResult<Arc<AllocateReply>> {
        let started = Instant::now();
        let reply =
            self.call_attempt(attempt, |reply| AppCall::Allocate(attempt, Box::new(request), reply)).await;
        self.own.allocate_seconds.record(started.elapsed());
        self.require_leading().and(reply)
    }

    /// The application is finished at once, and its containers go when the AM's has exited.
    pub async fn finish_am(&self, attempt: AttemptId, finish: AmFinish) -> CallResult<()> {
        let change = AppChange::Finish(attempt, finish);
        self.call_attempt(attempt, |reply| {
            AppCall::Change(Box::new(ChangeRequest { change, by: None, reply }))
        })
        .await?;
        self.shown_if_small(()).await
    }

    async fn call_attempt<T>(
        &self,
        id: AttemptId,
        message: impl FnOnce(Reply<T>) -> AppCall,
    ) -> CallResult<T> {
        self.call_app(id.app, message).await.map_err(|error| match error.kind {
            ErrorKind::UnknownApp => CallError::unknown_attempt(id),
            _ => error,
        })
    }
}

/// Reads. Progress and resource-seconds may be a second behind.
impl Cluster {
    pub fn app(&self, id: AppId) -> Option<Arc<AppRecord>> {
        self.shared.directory.shard(&id).apps.get(&id)?.status.record.load_full()
    }

    /// The record, if `who` has this access to it.
    pub fn app_for(&self, id: AppId, who: &Identity, access: Access) -> CallResult<Arc<AppRecord>> {
        let record = self.app(id).ok_or_else(|| CallError::unknown_app(id))?;
        record.require(who, access, &self.view()).map(|()| record)
    }

    /// Every application in order of id, ended ones too.
    pub fn apps(&self) -> Vec<Arc<AppRecord>> {
        let entries = self.shared.directory.shards().iter().flat_map(|shard| &shard.apps);
        let mut records: Vec<_> = entries.filter_map(|app| app.status.record.load_full()).collect();
        records.sort_unstable_by_key(|record| record.id);
        records
    }

    /// An application's live containers, oldest first.
    pub async fn containers(&self, app: AppId) -> CallResult<Vec<Arc<Container>>> {
        self.call_app(app, AppCall::Containers).await
    }

    pub async fn container(&self, id: ContainerId) -> CallResult<Arc<Container>> {
        self.call_app(id.app(), |reply| AppCall::Container(id, reply)).await
    }

    /// Where an application's containers run and ran: all of them, or only one.
    pub async fn history(&self, app: AppId, only: Option<ContainerId>) -> CallResult<ContainerHistory> {
        self.call_app(app, |reply| AppCall::ContainerHistory(only, reply)).await
    }

    /// The hosts and racks that the current AM has blacklisted.
    pub async fn blacklist(&self, app: AppId) -> CallResult<Vec<Name>> {
        self.call_app(app, AppCall::Blacklist).await
    }

    pub fn app_counts(&self) -> AppStateCounts {
        self.shared.app_counts.of(ROOT)
    }

    /// By full path, descendants included. A queue that has had no application is left out.
    pub fn app_counts_by_queue(&self) -> FxHashMap<Name, AppStateCounts> {
        self.shared.app_counts.all()
    }

    /// The position in [`Self::shards`] of the thread that this application's actor is on.
    pub fn shard_of_app(&self, app: AppId) -> usize {
        self.shared.directory.shard_index(&app)
    }
}
