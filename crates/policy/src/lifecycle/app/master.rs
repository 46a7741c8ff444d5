//! The calls of an ApplicationMaster: register, allocate and finish.

use std::collections::BTreeSet;
use std::mem;
use std::sync::Arc;

use super::gang::Gang;
use super::{
    AllocateReply, AllocateRequest, AmFinish, AmRegistered, AmRegistration, App, AppState, AppWorld,
    AttemptState, PreemptionWarning,
};
use crate::gang::Muster;
use crate::lifecycle::exit::Exit;
use crate::lifecycle::node::Resized;
use crate::lifecycle::sequence::Sequence;
use crate::lifecycle::silence::Heard;
use crate::lifecycle::{CallError, ErrorKind, check_length, tail};
use crate::request::Wishes;
use crate::{AttemptId, ContainerId, Name};

const MAX_ADDRESS: usize = 8192;

/// The exchange with one attempt's AM.
#[derive(Debug, Default)]
pub(super) struct Master {
    pub heard: Heard,
    pub completed: Vec<Exit>,
    pub resized: Vec<Resized>,
    pub gang: Gang,
    registration: Option<(AmRegistration, AmRegistered)>,
    sequence: Sequence<Arc<AllocateReply>>,
    warned: Vec<ContainerId>,
    warning_is_strict: bool,
    blacklist: BTreeSet<Name>,
}

impl Master {
    pub fn hear(&mut self, world: &impl AppWorld) {
        self.heard = Heard { at: world.now(), lapsed: world.lapsed() };
    }
}

/// The first half of an allocate call.
#[derive(Debug)]
pub enum Allocation {
    Answered(Arc<AllocateReply>),
    /// The scheduler has to take these wishes. If it does, [`App::finish_allocate`] makes the reply.
    Forward(Wishes),
}

pub(super) fn checked_url(url: Option<Name>) -> Result<Option<Name>, CallError> {
    url.iter().try_for_each(|url| check_length("The tracking URL", url, MAX_ADDRESS))?;
    Ok(url.filter(|url| !url.trim().is_empty()))
}

impl App {
    pub fn register(
        &mut self,
        attempt: AttemptId,
        am: AmRegistration,
        world: &mut impl AppWorld,
    ) -> Result<AmRegistered, CallError> {
        let state = self.live_state(attempt)?;
        check_length("The AM's host", &am.host, MAX_ADDRESS)?;
        let tracking_url = checked_url(am.tracking_url.clone())?;
        let may_start_over = self.record.details.unmanaged && self.record.details.keep_containers;
        match &self.master.registration {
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

        let (now, view) = (world.wall(), world.view());
        let queue = self.record.queue.clone();
        // An AM that registers again after a restart of the server knows its own containers.
        let is_news = |id: ContainerId| may_start_over || id.attempt != attempt;
        let reply = AmRegistered {
            max_allocation: view.queue(&queue).map_or(view.max_allocation, |queue| queue.max_allocation),
            queue,
            kept: self
                .holdings
                .select(|held| held.is_fetched() && !held.container.is_am && is_news(held.container.id)),
        };
        // An AM that has said its last word may register again after a restart, and changes nothing.
        if state != AttemptState::Finishing {
            self.record.state = AppState::Running;
            self.record.launched.get_or_insert(now);
            let record = self.change_attempt();
            (record.state, record.tracking_url) = (AttemptState::Running, tracking_url);
            record.registered.get_or_insert(now);
            (record.host, record.rpc_port) = (Some(am.host.clone()), am.rpc_port);
        }
        self.master.registration = Some((am, reply.clone()));
        self.master.sequence = Sequence::default();
        self.master.hear(world);
        // What happened to nodes before it came is no news to it.
        world.updated_nodes();
        Ok(reply)
    }

    /// The caller takes one call at a time, from here to [`Self::finish_allocate`].
    /// Of the wishes, `request` keeps only the blacklist and the gang.
    pub fn begin_allocate(
        &mut self,
        attempt: AttemptId,
        request: &mut AllocateRequest,
        world: &mut impl AppWorld,
    ) -> Result<Allocation, CallError> {
        let state = self.registered_state(attempt)?;
        if state == AttemptState::Running {
            self.master.hear(world);
        }
        if let Some(reply) = self.master.sequence.repeated(request.response_id)? {
            return Ok(Allocation::Answered(reply));
        }
        if state == AttemptState::Finishing {
            let empty = |response_id| Arc::new(AllocateReply { response_id, ..AllocateReply::default() });
            return Ok(Allocation::Answered(self.master.sequence.answer(empty)));
        }
        request.tracking_url = checked_url(request.tracking_url.take())?;
        let keeps = self.record.details.keep_containers;
        let is_own = |id: &ContainerId| if keeps { id.app() == attempt.app } else { id.attempt == attempt };
        if let Some(foreign) = request.wishes.releases.iter().find(|id| !is_own(id)) {
            let why = format!(
                "Cannot release container : {foreign} not belonging to this application attempt : {attempt}"
            );
            return Err(ErrorKind::InvalidRelease.because(why));
        }
        self.note_early_releases(&request.wishes.releases);
        let mut wishes = mem::take(&mut request.wishes);
        wishes.gang = self.gang_wish(request, &wishes);
        request.wishes.gang = wishes.gang;
        request.wishes.blacklist_additions.clone_from(&wishes.blacklist_additions);
        request.wishes.blacklist_removals.clone_from(&wishes.blacklist_removals);
        Ok(Allocation::Forward(wishes))
    }

    pub fn finish_allocate(
        &mut self,
        attempt: AttemptId,
        request: AllocateRequest,
        from_scheduler: AllocateReply,
        muster: Option<Muster>,
        world: &mut impl AppWorld,
    ) -> Result<Arc<AllocateReply>, CallError> {
        let state = self.registered_state(attempt)?;
        self.follow_gang(&request, muster, world);
        if state == AttemptState::Running {
            self.note_progress(request.progress, request.tracking_url);
        }
        let (granted, completed) = (self.fetch(world.now()), mem::take(&mut self.master.completed));
        self.events.confirm();
        self.events.fetched(granted.iter().map(|task| (task.id, &task.node)));
        self.events.ended(completed.iter().map(|exit| (exit.container, exit.status)));
        self.checkpoint_if_due();
        let master = &mut self.master;
        master.blacklist.extend(request.wishes.blacklist_additions);
        for place in &request.wishes.blacklist_removals {
            master.blacklist.remove(place);
        }
        let warned = master.warned.iter().filter_map(|&id| Some(self.holdings.get(id)?.container.clone()));
        let reply = AllocateReply {
            granted,
            completed,
            resized: mem::take(&mut master.resized),
            updated_nodes: world.updated_nodes(),
            preemption: PreemptionWarning { containers: warned.collect(), strict: master.warning_is_strict },
            priority: self.record.priority,
            ..from_scheduler
        };
        Ok(master.sequence.answer(|response_id| Arc::new(AllocateReply { response_id, ..reply })))
    }

    pub(super) fn finish(&mut self, finish: AmFinish, world: &mut impl AppWorld) {
        let diagnostics: Name = tail(&finish.diagnostics, world.settings().diagnostics_limit).into();
        let record = self.change_attempt();
        (record.state, record.diagnostics) = (AttemptState::Finishing, diagnostics.clone());
        record.tracking_url = checked_url(finish.tracking_url).ok().flatten().or(record.tracking_url.take());
        self.master.hear(world);
        self.record.progress = 1.0;
        self.conclude(AppState::Finished, finish.status, diagnostics, world);
        if self.record.details.unmanaged {
            self.leave(AttemptState::Finished, world);
        }
    }

    /// An AM that waits for an answer is not silent.
    pub fn keeps_waiting(&mut self, attempt: AttemptId, world: &impl AppWorld) {
        if self.live_state(attempt) == Ok(AttemptState::Running) {
            self.master.hear(world);
        }
    }

    /// Replaces the list of containers that preemption has marked.
    pub fn warn(&mut self, containers: Vec<ContainerId>, strict: bool) {
        (self.master.warned, self.master.warning_is_strict) = (containers, strict);
    }

    pub fn blacklist(&self) -> Vec<Name> {
        self.master.blacklist.iter().cloned().collect()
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
        self.master.registration.as_ref().map(|_| state).ok_or_else(|| {
            let why = format!(
                "AM is not registered for known application attempt: {attempt}. It must register first."
            );
            ErrorKind::NotRegistered.because(why)
        })
    }
}
