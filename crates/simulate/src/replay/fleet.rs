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

use crate::workload::Machine;

struct Node {
    free: Resources,
    /// Its place in each interval.
    offset: Millis,
    /// Its next heartbeat is no sooner, unless a container ends.
    rests_until: Millis,
    /// The intervals that it rests for after its next fruitless heartbeat.
    rest: u64,
    last_beat: Option<Millis>,
    is_spoken_for: bool,
    response_id: i32,
    finished: Vec<Exit>,
    id: NodeId,
}

pub struct Fleet {
    /// In order of offset.
    nodes: Vec<Node>,
    positions: FxHashMap<Generation, usize>,
    interval: Millis,
    smallest_mb: i64,
    /// The labels that nodes carry, under a scheduler that tells them apart.
    labels: FxHashSet<Name>,
}

impl Node {
    fn wake(&mut self) {
        (self.rests_until, self.rest) = (self.last_beat.map_or(0, |last| last + 1), 1);
    }
}

impl Fleet {
    pub async fn register(
        cluster: &Cluster,
        machines: &[Machine],
        declared: &BTreeMap<Name, bool>,
    ) -> CallResult<Self> {
        let config = cluster.config();
        let has_labels = config.labels_enabled && config.as_capacity().is_some();
        let carried = machines.iter().map(|machine| machine.label.clone());
        let labels: FxHashSet<_> = carried.filter(|label| has_labels && !label.is_empty()).collect();
        if !labels.is_empty() {
            let exclusive = |label: &Name| (label.clone(), declared.get(label).copied().unwrap_or(true));
            cluster
                .declare_labels(&Vec::from_iter(labels.iter().map(exclusive).collect::<BTreeMap<_, _>>()))
                .await?;
        }
        let (interval, mut nodes) = (config.heartbeat_interval, Vec::new());
        for (at, Machine { id, rack, size, label, takes_work_on_ask }) in (0..).zip(machines.iter().cloned())
        {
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
            let (offset, finished) = (at * interval / machines.len() as u64, Vec::new());
            nodes.push(Node {
                free,
                offset,
                rests_until: 0,
                rest: 1,
                last_beat: None,
                is_spoken_for: false,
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

    pub fn knows(&self, label: &str) -> bool {
        label.is_empty() || self.labels.contains(label)
    }

    fn node(&mut self, generation: Generation) -> &mut Node {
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
            SchedulerEvent::ReservedOrClaimed(generation) => self.node(*generation).is_spoken_for = true,
            // They join in order.
            SchedulerEvent::Node { info, .. } => {
                let next = self.positions.len();
                self.positions.entry(info.generation).or_insert(next);
            }
            _ => {}
        }
    }

    /// Wakes the resting nodes that have room for a new ask.
    pub fn hear_ask(&mut self, mb: i64) {
        let has_room = |node: &&mut Node| node.rest > 1 && !node.is_spoken_for && node.free.mb() >= mb;
        self.nodes.iter_mut().filter(has_room).for_each(Node::wake);
    }

    /// The container's node, and its heartbeat that is nearest to `at` and after `now`.
    pub fn beat_near(&self, container: &Container, at: Millis, now: Millis) -> (usize, Millis) {
        let node = self.positions[&container.node.generation];
        let (earliest, offset) = (at.saturating_sub(self.interval / 2).max(now + 1), self.nodes[node].offset);
        (node, earliest.saturating_sub(offset).next_multiple_of(self.interval) + offset)
    }

    /// The first heartbeat within `span` that might place something. A full node can only be reserved, so it
    /// always rests for the longest time.
    pub fn next_beat(
        &self,
        cluster: &Cluster,
        span: Range<Millis>,
        longest_rest: u64,
    ) -> Option<(Millis, usize)> {
        let Range { start: from, end: until } = span;
        let is_up = |node: &Node, at: Millis| match node.last_beat {
            Some(last) if node.free.mb() < self.smallest_mb => at >= last + longest_rest * self.interval,
            _ => at >= node.rests_until,
        };
        let mut lap = from - from % self.interval;
        let mut first = self.nodes.partition_point(|node| lap + node.offset < from);
        while lap < until {
            for (position, node) in self.nodes.iter().enumerate().skip(first) {
                let at = lap + node.offset;
                if at >= until {
                    return None;
                } else if is_up(node, at) && (node.is_spoken_for || cluster.wants_offer(&node.free)) {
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

    /// A grant or an end wakes the node. Until then it rests for longer and longer.
    pub async fn beat(&mut self, cluster: &Cluster, node: usize, longest_rest: u64) -> CallResult<()> {
        let (node, now) = (&mut self.nodes[node], cluster.now());
        if node.finished.is_empty() && node.last_beat == Some(now) {
            return Ok(());
        }
        (node.last_beat, node.is_spoken_for) = (Some(now), false);
        (node.rests_until, node.rest) = (now + node.rest * self.interval, longest_rest.min(node.rest * 2));
        let report = NodeReport { finished: std::mem::take(&mut node.finished), ..NodeReport::default() };
        let beat = Heartbeat { response_id: node.response_id, report, withhold_offer: false };
        node.response_id = cluster.heartbeat(&node.id, beat).await?.response_id;
        Ok(())
    }
}
