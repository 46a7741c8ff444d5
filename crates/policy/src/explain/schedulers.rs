//! Where an explanation depends on which scheduler runs.

use super::{Explainer, QueueMaximum, WaitCause, WaitingAsk};
use crate::app::SchedulerApp;
use crate::asks::Demand;
use crate::capacity::locality::{after_delay, reserved_level};
use crate::config::{SchedulerConfig, SchedulerKind, keys};
use crate::constraints::{CandidateNode, NodeRefusal, check_node};
use crate::container::{Locality, NodeInfo};
use crate::fair::locality::Delay;
use crate::reason::{Blocked, Figure, Reason};
use crate::spec::QueueSpec;
use crate::tree::Queue;
use crate::{Name, Partition, Resources};

impl Explainer<'_> {
    /// The limit of the queue, the user or the AM that keeps the key from being served.
    pub(super) fn limit_in_the_way(&mut self, ask: WaitingAsk<'_>) -> Option<WaitCause> {
        match &self.leaf.context.spec {
            QueueSpec::Fifo(_) => None,
            QueueSpec::Capacity(spec) => self.capacity_limit(ask, spec),
            QueueSpec::Fair(spec) => self.fair_limit(ask, spec),
        }
    }

    /// The same, for the size that the key asks of a host or a rack. Only Fair insists on that size.
    pub(super) fn limit_on_other_size(&self, ask: WaitingAsk<'_>) -> Option<WaitCause> {
        self.fair_limit(ask, self.leaf.context.spec.fair()?)
    }

    pub(super) fn maximum_of(&self, queue: &Name, partition: Partition, blocked: Blocked) -> WaitCause {
        let cause = WaitCause::from(blocked).in_queue(queue);
        match self.leaf.context.spec {
            QueueSpec::Capacity(_) => cause.set_by(self.key(queue, partition, "maximum-capacity")),
            _ => cause.set_by("maxResources"),
        }
    }

    pub(super) fn locality_delay_setting(&self) -> String {
        match self.cluster.config.kind {
            SchedulerKind::Capacity(_) => format!("{}node-locality-delay", keys::CAPACITY),
            _ if self.cluster.config.place_on_ask => format!("{}locality-delay-node-ms", keys::FAIR),
            _ => format!("{}locality.threshold.node", keys::FAIR),
        }
    }

    /// Whether a key that waits for this reason keeps the app's later keys from being tried.
    pub(super) fn ends_turn(&self, reason: Reason) -> bool {
        match reason {
            Reason::NoNodeHasRoom | Reason::ClusterFull | Reason::NodesReserved | Reason::Blacklisted => true,
            Reason::HeldForGang | Reason::BehindBlockedRequest => true,
            Reason::NoNodeLargeEnough | Reason::LocalityDelay => self.leaf.context.spec.fair().is_none(),
            _ => false,
        }
    }

    /// Under Capacity a reservation stays, unfilled, on a node that its app has since ruled out.
    pub(super) fn takes_held_node(&self, app: &SchedulerApp, node: &NodeInfo) -> bool {
        let (Some(config), Some((key, held))) =
            (self.cluster.config.as_capacity(), app.reservations.get(&node.generation))
        else {
            return true;
        };
        let level = |demand: &Demand| {
            let levels =
                check_node(demand, app.avoided(), CandidateNode::new(node, demand.partition)).ok()?;
            reserved_level(levels, demand, held.size, u32::MAX, config, self.cluster.nodes)
        };
        app.asks.unmet.get(key).and_then(level).is_some()
    }

    /// What would come of offering this node next, and for what size of container.
    pub(super) fn on_node(
        &self,
        ask: WaitingAsk<'_>,
        partition: Partition,
        node: &NodeInfo,
        free: &Resources,
    ) -> (Reason, Resources) {
        let (WaitingAsk { app, demand, limits, .. }, config) = (ask, &self.cluster.config);
        let candidate = match config.kind {
            SchedulerKind::Fifo(_) => CandidateNode::new(node, ask.partition).ignoring_relax_locality(),
            _ => CandidateNode::new(node, ask.partition),
        };
        let levels = match check_node(demand, app.avoided(), candidate) {
            Ok(levels) => levels,
            Err(NodeRefusal::Blacklisted | NodeRefusal::OtherNode { is_blacklisted: true }) => {
                return (Reason::Blacklisted, *ask.size);
            }
            Err(_) => return (Reason::StrictLocality, *ask.size),
        };
        // A key's hosts and racks may ask for another size than the one that has been checked so far.
        let fits = |size: &Resources| {
            let (calculator, is_lent) = (config.calculator(), partition != ask.partition);
            let has_room = |ceiling: &QueueMaximum| calculator.fits(size, &(ceiling.maximum - ceiling.used));
            size == ask.size
                || calculator.fits_once(size, free) && (is_lent || limits.ceilings.iter().all(has_room))
        };
        let (takes_now, takes_later) = match &config.kind {
            SchedulerKind::Fifo(_) => (true, true),
            SchedulerKind::Capacity(config) => {
                let missed = demand.history.missed.saturating_add(1);
                let open_now = after_delay(levels, demand, missed, false, config, self.cluster.nodes);
                (open_now.open().any(|(_, size)| fits(size)), !levels.is_strict)
            }
            SchedulerKind::Fair(config) => {
                let widest = Delay::of(config, self.cluster).map_or(Locality::Any, |delay| {
                    delay.count_offer(&mut demand.history.clone(), self.leaf.call_context.now)
                });
                // Fair tries the nearest level alone.
                match levels.nearest(Locality::Any) {
                    Some((_, size)) if !fits(&size) => return (Reason::NoNodeHasRoom, size),
                    later => (levels.nearest(widest).is_some(), later.is_some()),
                }
            }
        };
        let reason = match (takes_now, takes_later) {
            (true, _) => Reason::NextHeartbeat,
            (_, true) => Reason::LocalityDelay,
            _ => Reason::StrictLocality,
        };
        (reason, *ask.size)
    }
}

impl WaitCause {
    pub(super) fn running_apps(
        blocked: Blocked,
        queue: &Queue,
        user: &str,
        config: &SchedulerConfig,
    ) -> Self {
        let setting = match (&config.kind, blocked.reason == Reason::UserRunningApps) {
            (SchedulerKind::Capacity(capacity), true)
                if capacity.user_max_parallel_apps.contains_key(user) =>
            {
                format!("{}user.{user}.max-parallel-apps", keys::CAPACITY)
            }
            (SchedulerKind::Capacity(_), true) => format!("{}user.max-parallel-apps", keys::CAPACITY),
            (SchedulerKind::Capacity(_), false) => keys::of_queue(&queue.path, "max-parallel-apps"),
            (SchedulerKind::Fair(fair), true) if !fair.user_max_apps.contains_key(user) => {
                "userMaxAppsDefault".into()
            }
            _ => "maxRunningApps".into(),
        };
        Self::from(blocked)
            .in_queue(&queue.path)
            .set_by(setting)
            .permanent_if(blocked.limit == Figure::Apps(0))
    }
}
