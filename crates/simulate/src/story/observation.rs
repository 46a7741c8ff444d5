//! What an `observe` step sees, and how it is printed.

use std::collections::BTreeMap;
use std::fmt;

use heddle_actors::cluster::{AppState, CallResult, NodeState};
use heddle_api::model::Amount;
use heddle_api::table::Table;
use heddle_api::text::plain;
use heddle_policy::config::SchedulerKind;
use heddle_policy::view::{QueueView, SchedulerView};
use heddle_policy::{Millis, Name, Resources};
use serde::Serialize;

use super::cluster::StoryCluster;
use super::steps::Declared;
use crate::node_names::node_name;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Observation {
    pub second: Millis,
    pub apps: BTreeMap<Name, ObservedApp>,
    pub queues: BTreeMap<Name, ObservedQueue>,
    pub nodes: BTreeMap<String, ObservedNode>,
    pub refused: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ObservedApp {
    pub state: AppState,
    pub queue: Name,
    pub priority: i32,
    pub attempt: u32,
    pub containers: usize,
    pub mb: i64,
    pub vcores: i64,
    pub resources: Declared,
    pub by_node: BTreeMap<Name, usize>,
    pub reserved_mb: i64,
    pub pending: i64,
    pub preempted: u32,
    /// These two are as of its AM's last allocate call.
    pub warned: usize,
    pub headroom_mb: i64,
    pub reason: Option<&'static str>,
    pub diagnostics: String,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ObservedQueue {
    pub used_mb: i64,
    pub used_vcores: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fair_share_mb: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub steady_share_mb: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ObservedNode {
    pub state: NodeState,
    pub label: Name,
    pub mb: i64,
    pub used_mb: i64,
}

impl StoryCluster {
    pub async fn observe(&self, refused: Vec<usize>) -> CallResult<Observation> {
        let view = self.cluster.fresh_view().await?;
        let mut apps = BTreeMap::new();
        for (position, app) in self.apps.iter().enumerate() {
            apps.insert(app.name.clone(), self.observe_app(position, &view).await?);
        }
        let has_root = !matches!(view.config.kind, SchedulerKind::Fifo(_));
        let queues = view.queues.iter().filter(|queue| has_root || queue.parent.is_some());
        let nodes = self.cluster.nodes().into_iter().map(|node| {
            let seen = ObservedNode {
                state: node.state,
                label: node.label,
                mb: node.total.mb(),
                used_mb: node.used.mb(),
            };
            (node_name(&node.id), seen)
        });
        Ok(Observation {
            second: self.cluster.now() / 1000,
            apps,
            queues: queues.map(|queue| (queue.path.clone(), observe_queue(queue))).collect(),
            nodes: nodes.collect(),
            refused,
        })
    }

    async fn observe_app(&self, position: usize, view: &SchedulerView) -> CallResult<ObservedApp> {
        let (record, reply) = (self.record(position)?, &self.apps[position].reply);
        let containers = self.cluster.containers(record.id).await?;
        let mut by_node = BTreeMap::new();
        for container in &containers {
            *by_node.entry(container.node.id.host.clone()).or_default() += 1;
        }
        let held = Amount::of(containers.iter().map(|container| container.size).sum(), &view.config.types);
        let live = view.app(record.id).map(|(_, app)| app);
        let usage = live.map(|app| app.usage.sum()).unwrap_or_default();
        let is_running = record.state == AppState::Running;
        Ok(ObservedApp {
            state: record.state,
            queue: record.queue.clone(),
            priority: record.priority,
            attempt: record.attempt().id.number,
            containers: containers.len(),
            mb: held.mb,
            vcores: held.vcores,
            resources: held.other,
            by_node,
            reserved_mb: usage.reserved.amount.mb(),
            pending: usage.pending.containers,
            preempted: record.preempted.am_containers + record.preempted.other_containers,
            warned: if is_running { reply.preemption.containers.len() } else { 0 },
            headroom_mb: if is_running { reply.headroom.mb() } else { 0 },
            reason: live.and_then(|app| app.waits.first()).map(|wait| wait.blocked.reason.code()),
            diagnostics: record.diagnostics(view).into_owned(),
        })
    }
}

fn observe_queue(queue: &QueueView) -> ObservedQueue {
    let share = |share: Resources| queue.spec.fair().map(|_| share.mb());
    ObservedQueue {
        used_mb: queue.used().mb(),
        used_vcores: queue.used().vcores(),
        fair_share_mb: share(queue.fair.fair_share),
        steady_share_mb: share(queue.fair.steady_share),
    }
}

/// The first `names` columns are set to the left, and figures to the right.
fn table(f: &mut fmt::Formatter<'_>, heads: &[&str], names: usize, rows: Vec<Vec<String>>) -> fmt::Result {
    let title = |(column, head): (usize, &&str)| format!("{}{head}", if column < names { "" } else { ">" });
    let mut table = Table::new(&heads.iter().enumerate().map(title).collect::<Vec<_>>());
    rows.iter().for_each(|row| table.row(row.iter().map(|cell| plain(cell)).collect::<Vec<_>>()));
    table.lines().lines().try_for_each(|line| writeln!(f, "  {line}"))?;
    writeln!(f)
}

impl fmt::Display for Observation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let apps = self.apps.iter().map(|(name, app)| {
            let words = [name, app.state.name(), &app.queue, app.reason.unwrap_or("-")].map(str::to_owned);
            let figures = [
                app.containers as i64,
                app.mb,
                app.vcores,
                app.pending,
                app.reserved_mb,
                app.preempted.into(),
            ];
            words.into_iter().chain(figures.map(|figure| figure.to_string())).collect()
        });
        let heads = [
            "APP",
            "STATE",
            "QUEUE",
            "WAITS FOR",
            "CONTAINERS",
            "MB",
            "VCORES",
            "PENDING",
            "RESERVED MB",
            "PREEMPTED",
        ];
        table(f, &heads, 4, apps.collect())?;

        let queues = self.queues.iter().map(|(path, queue)| {
            let figures = [queue.used_mb, queue.used_vcores]
                .into_iter()
                .chain(queue.fair_share_mb)
                .chain(queue.steady_share_mb);
            std::iter::once(path.to_string()).chain(figures.map(|figure| figure.to_string())).collect()
        });
        let heads = ["QUEUE", "USED MB", "USED VCORES", "FAIR SHARE MB", "STEADY SHARE MB"];
        let is_fair = self.queues.values().all(|queue| queue.fair_share_mb.is_some());
        table(f, if is_fair { &heads } else { &heads[..3] }, 1, queues.collect())
    }
}
