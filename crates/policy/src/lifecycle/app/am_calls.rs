//! The calls of an ApplicationMaster: register, allocate and finish.

use std::collections::BTreeSet;
use std::mem;
use std::sync::Arc;

use super::gang::GangState;
use super::{
    AllocateReply, AllocateRequest, AmFinish, AmRegistered, AmRegistration, AppContext, AppState,
    AttemptState, PreemptionWarning, RmApp,
};
use crate::container::Container;
use crate::lifecycle::exit::Exit;
use crate::lifecycle::liveness::LastContact;
use crate::lifecycle::node::Resized;
use crate::lifecycle::sequence::Sequence;
use crate::lifecycle::{CallError, ErrorKind, check_length, tail};
use crate::request::{GangMembers, SchedulerRequest};
use crate::{AttemptId, ContainerId, Millis, Name};

const MAX_ADDRESS: usize = 8192;

/// Grants and ends that the AM has not heard of.
#[derive(Debug, Default)]
pub(super) struct News {
    pub granted: Vec<Arc<Container>>,
    completed: Vec<Exit>,
}

/// The exchange with one attempt's AM.
#[derive(Debug, Default)]
pub(super) struct AmSession {
    pub last_contact: LastContact,
    pub completed: Vec<Exit>,
    pub resized: Vec<Resized>,
    pub gang: GangState,
    registration: Option<(AmRegistration, AmRegistered)>,
    sequence: Sequence<Arc<AllocateReply>>,
    /// From a reply that could not be stored. Its events are already with the store.
    pub withheld: News,
    warned: Vec<ContainerId>,
    warning_is_strict: bool,
    blacklist: BTreeSet<Name>,
}

impl AmSession {
    pub(crate) fn note_contact(&mut self, context: &impl AppContext) {
        self.last_contact = LastContact { at: context.now(), paused: context.paused() };
    }
}

/// The first half of an allocate call.
#[derive(Debug)]
pub enum Allocation {
    Answered(Arc<AllocateReply>),
    /// The scheduler has to take this request. If it does, [`RmApp::finish_allocate`] makes the reply.
    Forward(SchedulerRequest),
}

pub(super) fn checked_url(url: Option<Name>) -> Result<Option<Name>, CallError> {
    url.iter().try_for_each(|url| check_length("The tracking URL", url, MAX_ADDRESS))?;
    Ok(url.filter(|url| !url.trim().is_empty()))
}

impl RmApp {
    pub fn register(
        &mut self,
        attempt: AttemptId,
        am: AmRegistration,
        context: &mut impl AppContext,
    ) -> Result<AmRegistered, CallError> {
        let state = self.live_state(attempt)?;
        check_length("The AM's host", &am.host, MAX_ADDRESS)?;
        let tracking_url = checked_url(am.tracking_url.clone())?;
        let may_start_over = self.record.details.unmanaged && self.record.details.keep_containers;
        match &self.session.registration {
            Some((first, reply)) if am.repeatable && am == *first => return Ok(reply.clone()),
            Some(_) if !may_start_over => {
                let why = format!("Application Master is already registered : {}", attempt.app);
                return Err(ErrorKind::AlreadyRegistered.because(why));
            }
            None if state == AttemptState::Scheduled => {
                let why = format!("Application attempt {attempt} has no container for its AM yet.");
                return Err(ErrorKind::WrongState.because(why));
            }
            _ => {}
        }

        let (now, view) = (context.wall(), context.view());
        let queue = self.record.queue.clone();
        // An AM that registers again after a restart of the server knows its own containers.
        let is_new = |id: ContainerId| may_start_over || id.attempt != attempt;
        let reply = AmRegistered {
            max_allocation: view.queue(&queue).map_or(view.max_allocation, |queue| queue.max_allocation),
            queue,
            kept: self
                .live
                .select(|held| held.is_fetched() && !held.container.is_am && is_new(held.container.id)),
        };
        // An AM that has called `finishApplicationMaster` may register again after a restart, and changes nothing.
        if state != AttemptState::Finishing {
            self.record.state = AppState::Running;
            self.record.launched.get_or_insert(now);
            let record = self.change_attempt();
            (record.state, record.tracking_url) = (AttemptState::Running, tracking_url);
            record.registered.get_or_insert(now);
            (record.host, record.rpc_port) = (Some(am.host.clone()), am.rpc_port);
        }
        self.session.registration = Some((am, reply.clone()));
        self.session.sequence = Sequence::default();
        // They are among the kept containers.
        self.session.withheld.granted.clear();
        self.session.note_contact(context);
        // What happened to nodes before it came is not reported to it.
        context.updated_nodes();
        Ok(reply)
    }

    /// The caller takes one call at a time, from here to [`Self::finish_allocate`].
    /// Of the scheduler's part, `request` keeps only the blacklist and the gang.
    pub fn begin_allocate(
        &mut self,
        attempt: AttemptId,
        request: &mut AllocateRequest,
        context: &mut impl AppContext,
    ) -> Result<Allocation, CallError> {
        let (state, pause) =
            (self.registered_state(attempt)?, context.now().saturating_sub(self.session.last_contact.at));
        if state == AttemptState::Running {
            self.session.note_contact(context);
        }
        if let Some(reply) = self.session.sequence.repeated(request.response_id)? {
            return Ok(Allocation::Answered(reply));
        }
        if state == AttemptState::Finishing {
            let empty = |response_id| Arc::new(AllocateReply { response_id, ..AllocateReply::default() });
            return Ok(Allocation::Answered(self.session.sequence.answer(empty)));
        }
        request.tracking_url = checked_url(request.tracking_url.take())?;
        let keeps = self.record.details.keep_containers;
        let is_own = |id: &ContainerId| if keeps { id.app() == attempt.app } else { id.attempt == attempt };
        if let Some(foreign) = request.scheduler_request.releases.iter().find(|id| !is_own(id)) {
            let why = format!(
                "Cannot release container : {foreign} not belonging to this application attempt : {attempt}"
            );
            return Err(ErrorKind::InvalidRelease.because(why));
        }
        self.note_early_releases(&request.scheduler_request.releases);
        let mut scheduler_request = mem::take(&mut request.scheduler_request);
        let has_news = !scheduler_request.asks.is_empty() || self.live.unfetched().next().is_some();
        if let Some(activity) = self.activity.as_mut().filter(|_| has_news) {
            activity.note_call(&scheduler_request.asks, pause, context.now());
            self.figures_changed = true;
        }
        scheduler_request.gang = self.gang_update(request, &scheduler_request);
        request.scheduler_request.gang = scheduler_request.gang;
        request.scheduler_request.blacklist_additions.clone_from(&scheduler_request.blacklist_additions);
        request.scheduler_request.blacklist_removals.clone_from(&scheduler_request.blacklist_removals);
        Ok(Allocation::Forward(scheduler_request))
    }

    pub fn finish_allocate(
        &mut self,
        attempt: AttemptId,
        request: AllocateRequest,
        from_scheduler: AllocateReply,
        gang_members: Option<GangMembers>,
        context: &mut impl AppContext,
    ) -> Result<Arc<AllocateReply>, CallError> {
        let state = self.registered_state(attempt)?;
        self.follow_gang(&request, gang_members, context);
        if state == AttemptState::Running {
            self.note_progress(request.progress, request.tracking_url);
        }
        let News { granted, completed } = self.take_news(context.now());
        let session = &mut self.session;
        session.blacklist.extend(request.scheduler_request.blacklist_additions);
        for place in &request.scheduler_request.blacklist_removals {
            session.blacklist.remove(place);
        }
        let warned = session.warned.iter().filter_map(|&id| Some(self.live.get(id)?.container.clone()));
        let reply = AllocateReply {
            granted,
            completed,
            resized: mem::take(&mut session.resized),
            updated_nodes: context.updated_nodes(),
            preemption: PreemptionWarning { containers: warned.collect(), strict: session.warning_is_strict },
            priority: self.record.priority,
            ..from_scheduler
        };
        Ok(session.sequence.answer(|response_id| Arc::new(AllocateReply { response_id, ..reply })))
    }

    fn take_news(&mut self, now: Millis) -> News {
        let (mut granted, mut completed) = (self.fetch(now), mem::take(&mut self.session.completed));
        let earlier = mem::take(&mut self.session.withheld);
        if earlier.completed.is_empty() {
            self.events.confirm();
        }
        self.events.fetched(granted.iter().map(|task| (task.id, &task.node)));
        self.events.ended(completed.iter().map(|exit| (exit.container, exit.status)));
        self.checkpoint_if_due();
        granted.splice(..0, earlier.granted);
        completed.splice(..0, earlier.completed);
        News { granted, completed }
    }

    /// The last reply, without the grants and ends that the store has failed to take. The next reply has them.
    pub fn withhold_news(&mut self, attempt: AttemptId) -> Result<Arc<AllocateReply>, CallError> {
        self.registered_state(attempt)?;
        let last = self.session.sequence.last_mut().ok_or_else(|| CallError::unknown_attempt(attempt))?;
        let AllocateReply { granted, completed, .. } = Arc::make_mut(last);
        self.session.withheld = News { granted: mem::take(granted), completed: mem::take(completed) };
        Ok(last.clone())
    }

    pub(super) fn finish(&mut self, finish: AmFinish, context: &mut impl AppContext) {
        let diagnostics: Name = tail(&finish.diagnostics, context.settings().diagnostics_limit).into();
        let record = self.change_attempt();
        (record.state, record.diagnostics) = (AttemptState::Finishing, diagnostics.clone());
        // The page that it had while it ran ends with it.
        record.tracking_url = checked_url(finish.tracking_url).ok().flatten();
        self.session.note_contact(context);
        self.record.progress = 1.0;
        self.conclude(AppState::Finished, finish.status, diagnostics, context);
        if self.record.details.unmanaged {
            self.leave(AttemptState::Finished, context);
        }
    }

    /// An AM that waits for an answer is not silent.
    pub fn keeps_waiting(&mut self, attempt: AttemptId, context: &impl AppContext) {
        if self.live_state(attempt) == Ok(AttemptState::Running) {
            self.session.note_contact(context);
        }
    }

    /// Replaces the list of containers that preemption has marked.
    pub fn warn(&mut self, containers: Vec<ContainerId>, strict: bool) {
        (self.session.warned, self.session.warning_is_strict) = (containers, strict);
    }

    pub fn blacklist(&self) -> Vec<Name> {
        self.session.blacklist.iter().cloned().collect()
    }

    fn note_progress(&mut self, progress: f32, tracking_url: Option<Name>) {
        let progress = if progress.is_nan() { 0.0 } else { progress.clamp(0.0, 1.0) };
        self.figures_changed |= mem::replace(&mut self.record.progress, progress) != progress;
        if tracking_url.is_some() && tracking_url.as_ref() != self.record.tracking_url() {
            self.change_attempt().tracking_url = tracking_url;
        }
    }

    pub(super) fn registered_state(&self, attempt: AttemptId) -> Result<AttemptState, CallError> {
        let state = self.live_state(attempt)?;
        self.session.registration.as_ref().map(|_| state).ok_or_else(|| {
            let why = format!(
                "AM is not registered for known application attempt: {attempt}. It must register first."
            );
            ErrorKind::NotRegistered.because(why)
        })
    }
}
