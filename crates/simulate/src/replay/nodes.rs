//! The replay as the nodes. Their heartbeats are spread evenly over one interval.

use std::collections::BTreeMap;
use std::ops::Range;

use heddle_actors::cluster::{
    CallResult, Cluster, Exit, Heartbeat, LaunchBy, NodeRegistration, NodeReport, exit,
};
use heddle_actors::event_stream::SchedulerEvent;
use heddle_policy::container::{Container, Generation};
use heddle_policy::{ContainerId, Millis, Name, NodeId, Resources};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::workload::NodeSpec;

struct ReplayNode {
    free: Resources,
    /// Its place in each interval.
    offset: Millis,
    /// Its next heartbeat is no sooner, unless a container ends.
    skip_until: Millis,
    /// The intervals that it skips after its next heartbeat that places nothing.
    backoff: u64,
    last_heartbeat: Option<Millis>,
    is_reserved: bool,
    response_id: i32,
    finished: Vec<Exit>,
    id: NodeId,
}

pub struct SimulatedNodes {
    /// In order of offset.
    nodes: Vec<ReplayNode>,
    positions: FxHashMap<Generation, usize>,
    interval: Millis,
    smallest_mb: i64,
    /// The labels that nodes carry, under a scheduler that tells them apart.
    labels: FxHashSet<Name>,
}

impl ReplayNode {
    fn wake(&mut self) {
        (self.skip_until, self.backoff) = (self.last_heartbeat.map_or(0, |last| last + 1), 1);
    }
}

impl SimulatedNodes {
    pub async fn register(
        cluster: &Cluster,
        specs: &[NodeSpec],
        declared: &BTreeMap<Name, bool>,
    ) -> CallResult<Self> {
        let config = cluster.config();
        let has_labels = config.labels_enabled && config.as_capacity().is_some();
        let carried = specs.iter().map(|spec| spec.label.clone());
        let labels: FxHashSet<_> = carried.filter(|label| has_labels && !label.is_empty()).collect();
        if !labels.is_empty() {
            let exclusive = |label: &Name| (label.clone(), declared.get(label).copied().unwrap_or(true));
            cluster
                .declare_labels(&Vec::from_iter(labels.iter().map(exclusive).collect::<BTreeMap<_, _>>()))
                .await?;
        }
        let (interval, mut nodes) = (config.heartbeat_interval, Vec::new());
        for (at, NodeSpec { id, rack, size, label, takes_work_on_ask }) in (0..).zip(specs.iter().cloned()) {
            let free = size.resources(&config.types)?;
            let report = NodeReport { label: labels.get(&label).cloned(), ..NodeReport::default() };
            let plain = NodeRegistration::new(id.clone(), free);
            cluster
                .register_node(NodeRegistration {
                    rack,
                    launch_by: LaunchBy::Call,
                    takes_work_on_ask,
                    report,
                    ..plain
                })
                .await?;
            let (offset, finished) = (at * interval / specs.len() as u64, Vec::new());
            nodes.push(ReplayNode {
                free,
                offset,
                skip_until: 0,
                backoff: 1,
                last_heartbeat: None,
                is_reserved: false,
                response_id: 0,
                finished,
                id,
            });
        }
        Ok(Self {
            nodes,
            positions: FxHashMap::default(),
            interval,
            smallest_mb: config.min_allocation.mb().max(1),
            labels,
        })
    }

    pub fn has_label(&self, label: &str) -> bool {
        label.is_empty() || self.labels.contains(label)
    }

    fn node(&mut self, generation: Generation) -> &mut ReplayNode {
        &mut self.nodes[self.positions[&generation]]
    }

    pub fn note(&mut self, event: &SchedulerEvent) {
        let mut change = |container: &Container, by: Resources| {
            let node = self.node(container.node.generation);
            node.free += by;
            node.wake();
        };
        match event {
            SchedulerEvent::Granted(container) => change(container, Resources::NONE - container.size),
            SchedulerEvent::Freed(container) => change(container, container.size),
            SchedulerEvent::ReservedOrClaimed(generation) => self.node(*generation).is_reserved = true,
            // They join in order.
            SchedulerEvent::Node { info, .. } => {
                let next = self.positions.len();
                self.positions.entry(info.generation).or_insert(next);
            }
            _ => {}
        }
    }

    /// Wakes the skipped nodes that have room for a new ask.
    pub fn wake_for_ask(&mut self, mb: i64) {
        let has_room = |node: &&mut ReplayNode| node.backoff > 1 && !node.is_reserved && node.free.mb() >= mb;
        self.nodes.iter_mut().filter(has_room).for_each(ReplayNode::wake);
    }

    /// The container's node, and its heartbeat that is nearest to `at` and after `now`.
    pub fn heartbeat_near(&self, container: &Container, at: Millis, now: Millis) -> (usize, Millis) {
        let node = self.positions[&container.node.generation];
        let (earliest, offset) = (at.saturating_sub(self.interval / 2).max(now + 1), self.nodes[node].offset);
        (node, earliest.saturating_sub(offset).next_multiple_of(self.interval) + offset)
    }

    /// The first heartbeat within `span` that might place something. A full node can only be reserved, so it
    /// always backs off for the longest time.
    pub fn next_heartbeat(
        &self,
        cluster: &Cluster,
        span: Range<Millis>,
        max_backoff: u64,
    ) -> Option<(Millis, usize)> {
        let Range { start: from, end: until } = span;
        let is_up = |node: &ReplayNode, at: Millis| match node.last_heartbeat {
            Some(last) if node.free.mb() < self.smallest_mb => at >= last + max_backoff * self.interval,
            _ => at >= node.skip_until,
        };
        let mut lap = from - from % self.interval;
        let mut first = self.nodes.partition_point(|node| lap + node.offset < from);
        while lap < until {
            for (position, node) in self.nodes.iter().enumerate().skip(first) {
                let at = lap + node.offset;
                if at >= until {
                    return None;
                } else if is_up(node, at) && (node.is_reserved || cluster.wants_offer(&node.free)) {
                    return Some((at, position));
                }
            }
            (lap, first) = (lap + self.interval, 0);
        }
        None
    }

    pub fn finish(&mut self, node: usize, container: ContainerId) {
        self.nodes[node].finished.push(Exit { container, status: exit::SUCCESS, diagnostics: None });
    }

    /// A grant or an end wakes the node. Until then it backs off for longer and longer.
    pub async fn heartbeat(&mut self, cluster: &Cluster, node: usize, max_backoff: u64) -> CallResult<()> {
        let (node, now) = (&mut self.nodes[node], cluster.now());
        if node.finished.is_empty() && node.last_heartbeat == Some(now) {
            return Ok(());
        }
        (node.last_heartbeat, node.is_reserved) = (Some(now), false);
        (node.skip_until, node.backoff) =
            (now + node.backoff * self.interval, max_backoff.min(node.backoff * 2));
        let report = NodeReport { finished: std::mem::take(&mut node.finished), ..NodeReport::default() };
        let heartbeat = Heartbeat { response_id: node.response_id, report, withhold_offer: false };
        node.response_id = cluster.heartbeat(&node.id, heartbeat).await?.response_id;
        Ok(())
    }
}
