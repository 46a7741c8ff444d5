//! One node, from registration until it leaves: what runs on it, and its heartbeats.

mod liveness;
mod recovery;
mod state;

use std::mem;
use std::sync::Arc;

use self::recovery::AwaitedState;
use super::containers::{NodeContainers, RunningApps};
use super::unconfirmed::Unconfirmed;
use super::{
    AmLaunch, Heartbeat, HeartbeatReply, LaunchBy, LaunchOrder, NodeChange, NodeContext, NodeEffect,
    NodeOrders, NodeRecord, NodeRegistered, NodeRegistration, NodeReport, NodeState, Resized, Signal,
};
use crate::container::{Container, Generation};
use crate::lifecycle::app::RmContainerEvent;
use crate::lifecycle::exit::{self, Exit};
use crate::lifecycle::sequence::Sequence;
use crate::lifecycle::{CallError, clip};
use crate::{Calculator, ContainerId, Millis, NodeId, Resources};

const NOT_LISTED: &str = "The node no longer lists the container as running.";

#[derive(Debug)]
pub struct RmNode {
    record: NodeRecord,
    launch_by: LaunchBy,
    takes_work_on_ask: bool,
    /// Set while the scheduler counts the node.
    generation: Option<Generation>,
    containers: NodeContainers,
    running_apps: RunningApps,
    unconfirmed: Unconfirmed,
    /// How long the server had been paused, at the last heartbeat.
    paused: Millis,
    /// Set while it is awaited after a restart of the server.
    awaited: Option<Box<AwaitedState>>,
    has_registered: bool,
    sequence: Sequence<HeartbeatReply>,
    /// For the next reply.
    orders: NodeOrders,
    offer: OfferState,
    reserved: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum OfferState {
    None,
    InFlight,
    /// Room was freed behind the offer in flight, so another follows its answer.
    Overtaken,
}

/// What the node itself says.
impl RmNode {
    /// A node that has yet to [register](Self::register).
    pub fn new(id: NodeId) -> Self {
        Self {
            record: NodeRecord::new(id),
            launch_by: LaunchBy::Heartbeat,
            takes_work_on_ask: false,
            generation: None,
            containers: NodeContainers::default(),
            running_apps: RunningApps::default(),
            unconfirmed: Unconfirmed::default(),
            paused: 0,
            awaited: None,
            has_registered: false,
            sequence: Sequence::default(),
            orders: NodeOrders::NONE,
            offer: OfferState::None,
            reserved: false,
        }
    }

    pub fn record(&self) -> &NodeRecord {
        &self.record
    }

    /// The figure that counts. It is negative on a node that has been resized below what it runs.
    #[inline]
    pub fn free(&self) -> Resources {
        self.record.total - self.containers.used()
    }

    pub fn containers(&self) -> Vec<Arc<Container>> {
        self.containers.all()
    }

    pub fn register(
        &mut self,
        node: NodeRegistration,
        context: &mut impl NodeContext,
    ) -> Result<NodeRegistered, CallError> {
        let is_admitted = context.host_lists().admits(&node.id.host, node.address.as_deref());
        let is_leaving =
            self.record.state == NodeState::Decommissioning || !is_admitted && self.resume_draining(context);
        if !is_leaving && !is_admitted {
            if self.awaited.is_some() {
                self.enter(NodeState::Decommissioned, context);
            }
            return Err(CallError::barred_node(&node.id));
        }
        // A NodeManager that has given way to an agent is another node.
        if node.takes_work_on_ask != self.takes_work_on_ask {
            self.leave_scheduler(context);
        }
        // Containers carry the rack, and are worth more than a new one.
        if node.rack != self.record.rack && self.containers.count() == 0 {
            self.leave_scheduler(context);
            self.record.rack = node.rack;
        }
        if mem::replace(&mut self.record.http_port, node.http_port) != node.http_port {
            self.tell_scheduler(NodeChange::HttpPort(node.http_port), context);
        }
        self.takes_work_on_ask = node.takes_work_on_ask;
        // With no heartbeat since the last, this may be the same registration, sent again.
        let has_restarted = self.sequence.has_begun();
        self.record.version = node.version;
        (self.record.address, self.launch_by, self.sequence) =
            (node.address, node.launch_by, Sequence::default());
        self.orders.total = None;
        self.set_total(node.total, context);
        self.review_label(context);
        let label_refusal = self.take_own_label(node.report.label.as_ref(), context);
        for app in node.apps {
            self.running_apps.note(app, context, &mut self.orders.clean_up);
        }

        let state = if is_leaving { NodeState::Decommissioning } else { by_health(&node.report) };
        if !mem::replace(&mut self.has_registered, true) {
            self.recover_containers(node.recovered, &node.report, state, context);
        }
        let mut finished = self.take_report(node.report, context);
        if has_restarted {
            finished.extend(self.lose_forgotten_ams(context));
        }
        self.orders.drop_repeats();
        self.report(finished, false, context);
        self.enter(state, context);
        Ok(NodeRegistered { heartbeat_interval: context.heartbeat_interval(), label_refusal })
    }

    pub fn heartbeat(
        &mut self,
        beat: Heartbeat,
        context: &mut impl NodeContext,
    ) -> Result<HeartbeatReply, CallError> {
        self.require_active()?;
        if let Some(reply) = self.sequence.repeated(beat.response_id)? {
            self.note_contact(context);
            return Ok(reply);
        }
        let state = by_health(&beat.report);
        self.orders.label_refusal = self.take_own_label(beat.report.label.as_ref(), context);
        let finished = self.take_report(beat.report, context);
        if self.record.state != NodeState::Decommissioning && self.record.state != state {
            self.enter(state, context);
        }
        self.report(finished, !beat.withhold_offer, context);
        self.finish_draining(context);
        self.require_active()?;

        let (orders, heartbeat_interval) = (self.take_orders(context), context.heartbeat_interval());
        Ok(self.sequence.answer(|response_id| HeartbeatReply { response_id, heartbeat_interval, orders }))
    }

    pub fn unregister(&mut self, context: &mut impl NodeContext) {
        match self.record.state {
            NodeState::Decommissioning => self.enter(NodeState::Decommissioned, context),
            state if state.is_active() => self.enter(NodeState::Shutdown, context),
            _ => {}
        }
    }

    fn require_active(&self) -> Result<(), CallError> {
        match self.record.state {
            state if state.is_active() => Ok(()),
            NodeState::Decommissioned => Err(CallError::barred_node(&self.record.id)),
            _ => Err(CallError::unknown_node(&self.record.id)),
        }
    }

    /// Returns the containers that the report shows to be gone.
    fn take_report(&mut self, report: NodeReport, context: &mut impl NodeContext) -> Vec<ContainerId> {
        let limit = context.settings().diagnostics_limit;
        self.note_contact(context);
        self.record.health_checked = report
            .health_checked
            .unwrap_or_else(|| context.now().saturating_add_signed(context.wall_offset()));
        self.record.utilisation = report.utilisation.map(|figures| *figures);
        let health = report.health_report.filter(|text| !text.is_empty()).map(|text| clip(text, limit));
        if health != self.record.health_report {
            self.record.health_report = health;
            self.announce(context);
        }

        self.running_apps.review(context, &mut self.orders.clean_up);
        let mut exits = report.finished;
        for exit in &mut exits {
            exit.diagnostics = exit.diagnostics.take().map(|text| clip(text, limit));
            self.running_apps.note(exit.container.app(), context, &mut self.orders.clean_up);
        }
        let remembered = exits.iter().filter(|_| self.launch_by == LaunchBy::Call);
        let remembered = remembered.map(|exit| exit.container).collect();
        let mut gone = self.end(exits, context);
        self.unconfirmed.review(remembered, context, &mut self.orders.forget);

        let diff = self.containers.reconcile(&report.running);
        for app in diff.launched.into_iter().chain(diff.unknown.iter().map(ContainerId::app)) {
            self.running_apps.note(app, context, &mut self.orders.clean_up);
        }
        // Whatever runs and is not on record has been released, preempted or killed.
        self.orders.stop = diff.unknown;
        if !diff.missing.is_empty() {
            gone.extend(self.end(Exit::all(diff.missing, exit::ABORTED, NOT_LISTED.into()), context));
        }
        gone
    }

    /// Nobody will start an AM a second time, so one that a reconnecting node does not list is lost.
    fn lose_forgotten_ams(&mut self, context: &mut impl NodeContext) -> Vec<ContainerId> {
        let is_due = |id| self.orders.launch.iter().any(|launch| launch.container.id == id);
        let ams = self.containers.all().into_iter().filter(|container| container.is_am).map(|am| am.id);
        let forgotten: Vec<_> = ams.filter(|&id| self.containers.is_unlaunched(id) && !is_due(id)).collect();
        self.end(Exit::all(forgotten, exit::ABORTED, NOT_LISTED.into()), context)
    }

    /// Tells the scheduler what has finished and offers it the node, unless neither could change anything.
    fn report(&mut self, finished: Vec<ContainerId>, may_offer: bool, context: &mut impl NodeContext) {
        let Some(generation) = self.generation else { return };
        let has_freed = !finished.is_empty();
        let is_open = self.record.state == NodeState::Running;
        // What has finished may lift a limit, which the offer filter cannot know yet.
        let is_worth_it =
            may_offer && (self.reserved || is_open && (has_freed || context.wants(&self.record.free())));
        let offer = is_worth_it && self.offer == OfferState::None;
        if offer {
            self.offer = OfferState::InFlight;
        } else if is_worth_it && has_freed {
            self.offer = OfferState::Overtaken;
        }
        if offer || has_freed {
            context.emit(NodeEffect::TellScheduler(generation, NodeChange::Report { finished, offer }));
        }
    }

    fn take_orders(&mut self, context: &mut impl NodeContext) -> Option<Arc<NodeOrders>> {
        if self.orders == NodeOrders::NONE {
            return None;
        }
        let mut orders = mem::take(&mut self.orders);
        let is_live = |id| self.containers.get(id).is_some();
        orders.launch.retain(|launch| is_live(launch.container.id));
        orders.resize.retain(|resized| is_live(resized.container.id));
        orders.drop_repeats();
        for launch in &orders.launch {
            context.emit(NodeEffect::Launched(launch.container.id.attempt));
        }
        Some(Arc::new(orders))
    }
}

fn by_health(report: &NodeReport) -> NodeState {
    if report.unhealthy { NodeState::Unhealthy } else { NodeState::Running }
}

/// What the scheduler and applications say.
impl RmNode {
    pub fn offer_answered(
        &mut self,
        granted: Vec<Arc<Container>>,
        reserved: bool,
        calculator: Calculator,
        context: &mut impl NodeContext,
    ) {
        self.commit(granted, reserved, calculator, context);
        if mem::replace(&mut self.offer, OfferState::None) == OfferState::Overtaken {
            self.report(Vec::new(), true, context);
        }
    }

    /// Makes grants final. The allocator works on a copy of the node's figures, so a grant is handed back if
    /// it no longer fits, as after a resize, or was made for an earlier registration.
    pub fn commit(
        &mut self,
        mut granted: Vec<Arc<Container>>,
        reserved: bool,
        calculator: Calculator,
        context: &mut impl NodeContext,
    ) {
        self.reserved = reserved;
        let mut free = self.free();
        let is_refused = |grant: &mut Arc<Container>| {
            let fits =
                Some(grant.node.generation) == self.generation && calculator.fits_once(&grant.size, &free);
            if fits {
                free -= grant.size;
            }
            !fits
        };
        let refused: Vec<_> = granted.extract_if(.., is_refused).collect();
        if !refused.is_empty() {
            context.emit(NodeEffect::HandBack(refused));
        }
        if !granted.is_empty() {
            self.containers.admit(&granted);
            self.update_record();
            context.emit(NodeEffect::ContainerEvents(
                granted.into_iter().map(RmContainerEvent::Granted).collect(),
            ));
        }
    }

    /// The scheduler has freed these. The node is told to stop them when it next lists them.
    pub fn evict(&mut self, exits: Vec<Exit>, context: &mut impl NodeContext) {
        if self.launch_by == LaunchBy::Call {
            let containers = exits.iter().filter_map(|exit| self.containers.get(exit.container));
            for am in containers.filter(|container| container.is_am) {
                context.emit(NodeEffect::Order(LaunchOrder::Stop(am.clone())));
            }
        }
        self.end(exits, context);
    }

    /// Growth is a grant like any other, and is handed back if it no longer fits.
    pub fn resize_container(
        &mut self,
        container: Arc<Container>,
        calculator: Calculator,
        context: &mut impl NodeContext,
    ) {
        let earlier =
            self.containers.get(container.id).filter(|earlier| earlier.version != container.version);
        let Some(earlier) = earlier.cloned() else { return };
        let grew = !container.size.fits_in(&earlier.size);
        if grew && !calculator.fits_once(&(container.size - earlier.size), &self.free()) {
            return context.emit(NodeEffect::HandBackGrowth { grown: container, earlier });
        }
        self.containers.replace(&container);
        let resized = Resized { grew, container };
        self.update_record();
        self.orders.resize.retain(|older| older.container.id != earlier.id);
        self.orders.resize.push(resized.clone());
        context.emit(NodeEffect::ContainerEvents(vec![RmContainerEvent::Resized(resized)]));
    }

    pub fn launch(&mut self, am: AmLaunch, context: &mut impl NodeContext) {
        match self.launch_by {
            _ if self.containers.get(am.container.id).is_none() => {}
            _ if self.record.is_silent => context.emit(NodeEffect::Expire(am.container.id)),
            LaunchBy::Heartbeat => self.orders.launch.push(am),
            LaunchBy::Call => context.emit(NodeEffect::Order(LaunchOrder::Start(am))),
        }
    }

    pub fn expire_unless_launched(&self, container: ContainerId, context: &mut impl NodeContext) {
        if self.containers.is_unlaunched(container) {
            context.emit(NodeEffect::Expire(container));
        }
    }

    pub fn signal(&mut self, container: ContainerId, signal: Signal) -> Result<(), CallError> {
        self.containers.get(container).ok_or_else(|| CallError::unknown_container(container))?;
        if !self.orders.signal.contains(&(container, signal)) {
            self.orders.signal.push((container, signal));
        }
        Ok(())
    }

    /// Removes those that are here, tells their applications, and returns their ids.
    fn end(&mut self, exits: Vec<Exit>, context: &mut impl NodeContext) -> Vec<ContainerId> {
        let (mut ids, mut events) = (Vec::with_capacity(exits.len()), Vec::with_capacity(exits.len()));
        for exit in exits {
            if let Some(container) = self.containers.remove(exit.container) {
                ids.push(exit.container);
                events.push(RmContainerEvent::Ended(container, exit));
            }
        }
        if !events.is_empty() {
            self.update_record();
            context.emit(NodeEffect::ContainerEvents(events));
        }
        ids
    }

    fn update_record(&mut self) {
        (self.record.used, self.record.containers) = (self.containers.used(), self.containers.count());
    }
}
