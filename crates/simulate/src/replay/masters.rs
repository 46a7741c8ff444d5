//! The replay as the ApplicationMasters.

use std::cmp::Reverse;
use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use heddle_actors::cluster::{
    AllocateRequest, AmFinish, AmRegistration, CallResult, ErrorKind, FinalStatus, NEVER,
};
use heddle_policy::acl::Identity;
use heddle_policy::container::Container;
use heddle_policy::request::{ANY, Ask, AskKey, GangAsk};
use heddle_policy::{AppId, AttemptId, ContainerId, Millis};
use rustc_hash::FxHashMap;

use super::{Event, Replay};
use crate::workload::{Job, LocalityAsk, Trigger};

#[derive(Clone, Copy)]
struct Task {
    lasts: Millis,
    asked: Millis,
    /// Its AM has had a container for it before, and lost that.
    was_received: bool,
}

pub struct ReplayAm<'a> {
    pub job: &'a Job,
    attempt: AttemptId,
    /// Set while it waits for its own container.
    unplaced_since: Option<Millis>,
    own_container: Option<Arc<Container>>,
    /// `None` until it has registered.
    response_id: Option<i32>,
    last_call: Millis,
    next_call: Millis,
    next_batch: usize,
    /// When the next batch, or else the finish, is due, once its trigger is met.
    triggered_for: Option<Millis>,
    /// By shape, oldest first.
    waiting: Vec<VecDeque<Task>>,
    /// The shapes whose count the scheduler must be told.
    unsent: BTreeSet<usize>,
    /// A gang of which it has had no member yet.
    gang: Option<u32>,
    running: FxHashMap<ContainerId, Task>,
    has_grants: bool,
    /// The shapes that ever named a host or a rack.
    near_data: BTreeSet<usize>,
    received: usize,
    ended: usize,
    asked: usize,
}

impl<'a> ReplayAm<'a> {
    pub fn new(job: &'a Job, attempt: AttemptId, now: Millis) -> Self {
        Self {
            job,
            attempt,
            unplaced_since: job.am.is_some().then_some(now),
            own_container: None,
            response_id: None,
            last_call: now,
            next_call: NEVER,
            next_batch: 0,
            triggered_for: None,
            waiting: vec![VecDeque::new(); job.shapes.len()],
            unsent: BTreeSet::new(),
            gang: None,
            running: FxHashMap::default(),
            has_grants: false,
            near_data: BTreeSet::new(),
            received: 0,
            ended: 0,
            asked: 0,
        }
    }

    /// When the next batch, or else the finish, is due.
    fn trigger(&mut self, now: Millis) -> Millis {
        let finish = Trigger { received: 0, ended: self.asked, delay: self.job.finish_delay };
        let trigger = self.job.batches.get(self.next_batch).map_or(finish, |batch| batch.trigger);
        if self.received >= trigger.received && self.ended >= trigger.ended {
            self.triggered_for.get_or_insert(now + trigger.delay);
        }
        self.triggered_for.unwrap_or(NEVER)
    }

    /// It calls at its own interval, but only when there is something to collect or to say.
    fn due(&mut self, now: Millis) -> Millis {
        if self.unplaced_since.is_some() {
            return NEVER;
        } else if self.response_id.is_none() {
            return now;
        }
        let poll = self.last_call + (now - self.last_call).max(1).next_multiple_of(self.job.poll);
        self.trigger(now).min(if self.has_grants || !self.unsent.is_empty() { poll } else { NEVER })
    }

    /// Takes up the batches that are due, and returns the hosts and racks that they name.
    fn release(&mut self, now: Millis) -> Vec<&'a LocalityAsk> {
        let (job, mut places) = (self.job, Vec::new());
        while let Some(batch) = job.batches.get(self.next_batch)
            && self.trigger(now) <= now
        {
            for task in &batch.tasks {
                self.waiting[task.shape].push_back(Task {
                    lasts: task.lasts,
                    asked: now,
                    was_received: false,
                });
                self.unsent.insert(task.shape);
            }
            places.extend(&batch.places);
            self.near_data.extend(batch.places.iter().map(|place| place.shape));
            self.gang = batch.gang.map(|members| members.min(batch.tasks.len() as u32)).or(self.gang);
            (self.next_batch, self.triggered_for) = (self.next_batch + 1, None);
            self.asked += batch.tasks.len();
        }
        places
    }
}

impl<'a> Replay<'a> {
    /// Schedules the AM's next call, if that has come forward.
    pub(super) fn schedule_call(&mut self, app: AppId) {
        let Some(master) = self.masters.get_mut(&app) else { return };
        let due = master.due(self.cluster.now());
        if due < master.next_call {
            master.next_call = due;
            self.events.push(Reverse((due, Event::Call(app))));
        }
    }

    /// A container's request id is its shape.
    pub(super) fn granted(&mut self, container: &Arc<Container>, now: Millis) {
        self.stats.used += container.size;
        let Some(master) = self.masters.get_mut(&container.id.app()) else { return };
        if let Some(since) = master.unplaced_since.take_if(|_| container.is_am) {
            (master.attempt, master.own_container) = (container.id.attempt, Some(container.clone()));
            self.stats.received(master.job, now - since, None);
            self.wanted -= 1;
        } else {
            master.has_grants = true;
            if let Some(task) = master.waiting[container.key.request_id as usize].pop_front() {
                master.running.insert(container.id, task);
                self.wanted -= 1;
            }
        }
        self.schedule_call(container.id.app());
    }

    pub(super) fn end(&mut self, node: usize, container: ContainerId) {
        self.nodes.finish(node, container);
        if let Some(master) = self.masters.get_mut(&container.app())
            && master.running.remove(&container).is_some()
        {
            master.ended += 1;
            self.progress.inc(1);
            self.schedule_call(container.app());
        }
    }

    /// What the replay did not end itself was preempted, or went with its AM, and must run again.
    pub(super) fn freed(&mut self, container: &Container, now: Millis) {
        self.stats.freed(container, now);
        let app = container.id.app();
        let is_live = || self.cluster.app(app).is_some_and(|record| !record.state.is_final());
        let Some(master) = self.masters.get_mut(&app) else { return };
        let task = master.running.remove(&container.id);
        if !(task.is_some() || container.is_am) || !is_live() {
            return;
        }
        self.stats.lost(master.job, container, now);
        self.wanted += 1;
        if let Some(task) = task {
            let shape = container.key.request_id as usize;
            master.waiting[shape].push_front(Task { asked: now, ..task });
            master.unsent.insert(shape);
        } else {
            (master.unplaced_since, master.own_container, master.response_id) = (Some(now), None, None);
            master.unsent =
                (0..master.waiting.len()).filter(|&shape| !master.waiting[shape].is_empty()).collect();
        }
        self.note_ask(container.size.mb());
        self.schedule_call(app);
    }

    fn remove_am(&mut self, app: AppId) -> Option<ReplayAm<'a>> {
        let master = self.masters.remove(&app)?;
        self.wanted -= master.waiting.iter().map(VecDeque::len).sum::<usize>()
            + usize::from(master.unplaced_since.is_some());
        self.progress.inc((master.job.tasks() - master.ended) as u64 + 1);
        Some(master)
    }

    /// An application that the replay has not ended itself was killed by the scheduler.
    pub(super) fn gone(&mut self, app: AppId) {
        if let Some(master) = self.remove_am(app) {
            let why = self.cluster.app(app).map(|record| record.outcome.to_string());
            self.stats.note_with("killed by the scheduler".to_owned(), why, master.job);
        }
    }

    /// Has a container's node report its end at the heartbeat nearest to `at`.
    fn end_near(&mut self, container: &Container, at: Millis) {
        let (node, at) = self.nodes.heartbeat_near(container, at, self.cluster.now());
        self.events.push(Reverse((at, Event::End(node, container.id))));
    }

    /// A job whose ask is refused is killed.
    pub(super) async fn call(&mut self, app: AppId) -> CallResult<()> {
        let now = self.cluster.now();
        let Some(master) = self.masters.get_mut(&app).filter(|master| master.next_call == now) else {
            return Ok(());
        };
        let job = master.job;
        master.next_call = NEVER;
        match self.step(app, now).await {
            Err(error) if error.kind == ErrorKind::Stopping => return Err(error),
            Err(error) => {
                self.stats.note_refusal("killed when an ask was refused", &error, job);
                self.remove_am(app);
                self.cluster
                    .kill(app, &Identity { user: job.user.clone(), groups: Vec::new() }, None)
                    .await?;
            }
            Ok(()) => self.schedule_call(app),
        }
        self.drain_events().await
    }

    async fn step(&mut self, app: AppId, now: Millis) -> CallResult<()> {
        let Some(master) = self.masters.get_mut(&app).filter(|it| it.unplaced_since.is_none()) else {
            return Ok(());
        };
        if master.response_id.is_none() {
            self.cluster.register_am(master.attempt, AmRegistration::default()).await?;
            (master.response_id, master.last_call) = (Some(0), now);
        }
        if std::mem::take(&mut master.has_grants) {
            self.allocate(app, AllocateRequest::default()).await?;
        }
        let Some(master) = self.masters.get_mut(&app).filter(|it| it.response_id.is_some()) else {
            return Ok(());
        };
        let asked_before = master.asked;
        let places = master.release(now);
        self.wanted += master.asked - asked_before;
        if !master.unsent.is_empty() {
            let request = self.request(app, &places)?;
            self.note_ask(request.scheduler_request.asks.iter().map(|ask| ask.size.mb()).min().unwrap_or(0));
            self.allocate(app, request).await
        } else if master.next_batch == master.job.batches.len() && master.trigger(now) <= now {
            self.finish_app(app, now).await
        } else {
            Ok(())
        }
    }

    fn request(&mut self, app: AppId, places: &[&LocalityAsk]) -> CallResult<AllocateRequest> {
        let mut request = AllocateRequest::default();
        let Some(master) = self.masters.get_mut(&app) else { return Ok(request) };
        let (job, config) = (master.job, self.cluster.config());
        request.gang = master.gang.map(|members| GangAsk { members: Some(members), timeout_seconds: None });
        let anywhere = std::mem::take(&mut master.unsent).into_iter();
        let anywhere: Vec<_> = anywhere
            .map(|it| (it, ANY.into(), master.waiting[it].len() as u32, job.shapes[it].relax))
            .collect();
        let elsewhere = places.iter().map(|it| (it.shape, it.location.clone(), it.count, it.relax));
        for (position, location, count, relax) in elsewhere.chain(anywhere) {
            let shape = &job.shapes[position];
            let key = AskKey { priority: shape.priority, request_id: position as i64 };
            let label = self.label(shape.label.as_ref(), job);
            request.scheduler_request.asks.push(Ask {
                key,
                location,
                size: shape.size.resources(&config.types)?,
                count,
                relax,
                label,
            });
        }
        Ok(request)
    }

    /// One allocate call. What it brings runs until its time is up.
    async fn allocate(&mut self, app: AppId, request: AllocateRequest) -> CallResult<()> {
        let Some(master) = self.masters.get_mut(&app) else { return Ok(()) };
        let response_id = master.response_id.unwrap_or(0);
        let reply = self.cluster.allocate(master.attempt, AllocateRequest { response_id, ..request }).await?;
        let now = self.cluster.now();
        (master.response_id, master.last_call) = (Some(reply.response_id), now);
        self.drain_events().await?;
        for container in &reply.granted {
            let lasts = self.receive(container, now).unwrap_or(0);
            self.end_near(container, container.granted_at + lasts);
        }
        Ok(())
    }

    /// How long the container runs, unless it is one too many.
    fn receive(&mut self, container: &Container, now: Millis) -> Option<Millis> {
        let master = self.masters.get_mut(&container.id.app())?;
        let task = master.running.get_mut(&container.id)?;
        let is_near_data = master.near_data.contains(&(container.key.request_id as usize));
        self.stats.received(master.job, now - task.asked, is_near_data.then_some(container.locality));
        master.received += usize::from(!std::mem::replace(&mut task.was_received, true));
        master.gang = None;
        Some(task.lasts)
    }

    /// The AM unregisters, and its container ends at its node's next heartbeat.
    async fn finish_app(&mut self, app: AppId, now: Millis) -> CallResult<()> {
        let Some(master) = self.remove_am(app) else { return Ok(()) };
        self.stats.finished(master.job, now);
        self.last_change = now;
        if let Some(container) = &master.own_container {
            self.end_near(container, now);
        }
        let finish =
            AmFinish { status: FinalStatus::Succeeded, diagnostics: String::new(), tracking_url: None };
        self.cluster.finish_am(master.attempt, finish).await
    }
}
