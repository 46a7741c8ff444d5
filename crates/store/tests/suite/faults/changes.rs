//! An operator, who makes one change at a time. It is in force only once it is stored, and never if refused.

use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::Arc;

use heddle_actors::cluster::*;
use heddle_policy::{AppId, AttemptId, Millis, Name};
use heddle_testing::scene::ann;
use rand::Rng;

use super::world::{SPARE_NODE, World};

#[derive(Clone, Debug)]
enum Change {
    Move(AppId, Name),
    Priority(AppId, i32),
    Expiry(AppId, Millis),
    FailAttempt(AttemptId),
    Label(Name),
    /// The story's other queues, and an edit that stands for them.
    Queues(usize, String),
    Drain(Name),
}

pub struct Pending {
    change: Change,
    outcome: Rc<OnceCell<Result<(), ErrorKind>>>,
}

impl Change {
    fn app(&self) -> Option<AppId> {
        match *self {
            Self::Move(app, _) | Self::Priority(app, _) | Self::Expiry(app, _) => Some(app),
            Self::FailAttempt(attempt) => Some(attempt.app),
            _ => None,
        }
    }

    fn shows_in(&self, app: &AppRecord) -> bool {
        match self {
            Self::Move(_, queue) => app.queue == *queue,
            Self::Priority(_, priority) => app.priority == *priority,
            Self::Expiry(_, at) => app.expires == Some(*at),
            Self::FailAttempt(id) => {
                app.find_attempt(*id).is_some_and(|it| it.diagnostics.contains("by user."))
            }
            _ => false,
        }
    }
}

impl World {
    pub fn begin_change(&mut self) {
        let job = &self.jobs[self.random.random_range(0..self.jobs.len())];
        let Some(app) = job.id.and_then(|id| self.cluster.app(id)) else { return };
        let change = match self.random.random_range(0..if self.is_wild { 7 } else { 5 }) {
            0 => Change::Move(app.id, if &*app.queue == "root.a" { "root.b" } else { "root.a" }.into()),
            1 => Change::Priority(app.id, app.priority + 1),
            2 => Change::Expiry(app.id, self.wall() + 2_000_000),
            3 => Change::Label(format!("l{}", self.second).into()),
            4 => Change::Queues(
                Arc::ptr_eq(&self.cluster.config(), &self.configs[0]).into(),
                self.second.to_string(),
            ),
            5 => Change::FailAttempt(app.attempt().id),
            _ => Change::Drain(format!("n{SPARE_NODE}").into()),
        };
        if self.is_in_force(&change) {
            return;
        }
        if matches!(change, Change::FailAttempt(_)) {
            self.job_mut(app.id).may_fail |= app.details.unmanaged;
        }
        let (cluster, configs, old_edits) =
            (self.cluster.clone(), self.configs, self.disk.contents().scheduler_conf);
        let outcome = Rc::new(OnceCell::new());
        self.pending = Some(Pending { change: change.clone(), outcome: outcome.clone() });
        actix::spawn(async move {
            let reply = match change {
                Change::Move(app, queue) => cluster.move_app(app, &ann(), &queue).await.map(drop),
                Change::Priority(app, priority) => {
                    cluster.set_priority(app, &ann(), priority).await.map(drop)
                }
                Change::Expiry(app, at) => cluster.set_expiry(app, &ann(), at).await.map(drop),
                Change::FailAttempt(attempt) => cluster.fail_attempt(attempt, &ann()).await.map(drop),
                Change::Label(label) => cluster.declare_labels(&[(label, true)]).await,
                Change::Queues(config, edit) => {
                    let changed =
                        cluster.change_queues(configs[config].clone(), old_edits, vec![(edit, None)]);
                    changed.await.map(Result::unwrap)
                }
                Change::Drain(host) => {
                    let lists = HostLists { exclude: [(host, None)].into(), ..HostLists::default() };
                    cluster.refresh_nodes(lists, DecommissionType::Graceful(Some(20_000))).await
                }
            };
            outcome.set(reply.map_err(|error| error.kind)).unwrap();
        });
    }

    fn is_in_force(&self, change: &Change) -> bool {
        match change {
            Change::Label(label) => self.cluster.labels().declared.contains_key(label),
            Change::Queues(config, _) => Arc::ptr_eq(&self.cluster.config(), &self.configs[*config]),
            Change::Drain(host) => self.cluster.host_lists().exclude.contains_key(host),
            _ => change.shows_in(&self.cluster.app(change.app().unwrap()).unwrap()),
        }
    }

    fn is_stored(&self, change: &Change) -> bool {
        let stored = self.disk.contents();
        match change {
            Change::Label(label) => stored.labels.declared.contains_key(label),
            Change::Queues(_, edit) => stored.scheduler_conf == [(edit.clone(), None)],
            Change::Drain(host) => {
                stored.nodes.iter().any(|it| it.id.host == *host && it.draining_ends.is_some())
            }
            _ => stored
                .apps
                .iter()
                .any(|app| Some(app.record.id) == change.app() && change.shows_in(&app.record)),
        }
    }

    /// Whether what the change was meant for has ended by itself.
    fn is_overtaken(&self, change: &Change) -> bool {
        let app = change.app().and_then(|id| self.cluster.app(id));
        match (change, app) {
            (Change::FailAttempt(id), Some(app)) => app.state.is_final() || app.attempt().id != *id,
            (_, Some(app)) => app.state.is_final(),
            _ => false,
        }
    }

    pub fn follow_change(&mut self) {
        let Some(Pending { change, outcome }) = &self.pending else { return };
        let (is_in_force, outcome) = (self.is_in_force(change), outcome.get().copied());
        // Nothing is stored of a node that has nothing to drain.
        if is_in_force && !matches!(change, Change::Drain(_)) {
            assert!(self.is_stored(change), "{change:?} is in force, and not stored");
        }
        match outcome {
            Some(Ok(())) => {
                assert!(
                    is_in_force || self.is_overtaken(change),
                    "{change:?} is acknowledged, and not in force"
                );
                self.note(format!("changed: {change:?}"));
                self.pending = None;
            }
            Some(Err(_)) => assert!(!is_in_force, "{change:?} is refused, and in force"),
            None => {}
        }
    }

    /// Call it around a commit that succeeds. A restart must not bring back a change that was refused before it.
    pub fn with_refused_change_undone(&mut self, commit: impl FnOnce(&Self)) {
        let refused = self.pending.take_if(|pending| pending.outcome.get().is_some_and(Result::is_err));
        commit(self);
        let Some(Pending { change, outcome }) = refused else { return };
        assert!(!self.is_in_force(&change), "{change:?} is refused, and in force");
        assert!(!self.is_stored(&change), "{change:?} is refused, and stored");
        self.note(format!("refused as {}: {change:?}", outcome.get().unwrap().unwrap_err().code()));
    }
}
