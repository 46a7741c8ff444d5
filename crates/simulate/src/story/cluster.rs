//! The cluster of a story, and the playing of each step.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use heddle_actors::cluster::{
    CallError, CallResult, Cluster, ClusterSetup, DecommissionType, ErrorKind, LaunchOrder,
};
use heddle_api::model::Amount;
use heddle_conf::{Report, Source};
use heddle_policy::config::SchedulerConfig;
use heddle_policy::{Millis, Name, NodeId, Resources};
use tokio::sync::mpsc::UnboundedReceiver;

use super::Step;
use super::apps::StoryApp;
use super::nodes::StoryNode;
use super::steps::Declared;
use crate::node_names::node_id;

const SECOND: Millis = 1000;
/// The most seconds in one tick, and rounds in one heartbeat step.
const MAX_REPEATS: u32 = 1_000_000;

pub struct StoryCluster {
    pub cluster: Cluster,
    /// Where `refresh` finds its folders.
    pub folder: PathBuf,
    pub nodes: HashMap<NodeId, StoryNode>,
    /// The nodes that still heartbeat, in the order added.
    pub round: Vec<NodeId>,
    /// In order of submission, and so of id.
    pub apps: Vec<StoryApp>,
    pub app_positions: HashMap<Name, usize>,
    launches: Option<UnboundedReceiver<LaunchOrder>>,
}

fn refusal(report: Report) -> CallError {
    ErrorKind::Invalid.because(report.to_string())
}

fn repeats(count: u32) -> CallResult<std::ops::Range<u32>> {
    let too_many = || ErrorKind::Invalid.because(format!("One step repeats at most {MAX_REPEATS} times."));
    (count <= MAX_REPEATS).then_some(0..count).ok_or_else(too_many)
}

impl StoryCluster {
    pub async fn start(setup: ClusterSetup) -> CallResult<Self> {
        let cluster = Cluster::start(setup).await?;
        cluster.settle().await;
        Ok(Self {
            launches: cluster.take_launch_orders(),
            cluster,
            folder: PathBuf::new(),
            nodes: HashMap::new(),
            round: Vec::new(),
            apps: Vec::new(),
            app_positions: HashMap::new(),
        })
    }

    pub async fn play(&mut self, step: &Step) -> CallResult<()> {
        let cluster = self.cluster.clone();
        match step {
            Step::AddNode { node, rack, mb, vcores, resources, label } => {
                self.add_node(node_id(node), rack, self.amount(*mb, *vcores, resources)?, label.as_ref())
                    .await
            }
            Step::RemoveNode { node } => self.remove_node(&self.node(node)?).await,
            Step::ResizeNode { node, mb, vcores, resources } => {
                cluster.resize_node(&node_id(node), self.amount(*mb, *vcores, resources)?).await
            }
            Step::NodeHealth { node, healthy } => self.set_health(&self.node(node)?, *healthy).await,
            Step::Decommission { node, graceful, seconds } => {
                let timeout = seconds.map(|seconds| Millis::from(seconds) * SECOND);
                let is_graceful = *graceful || timeout.is_some();
                let decommission =
                    if is_graceful { DecommissionType::Graceful(timeout) } else { DecommissionType::Now };
                self.exclude(&self.node(node)?, decommission).await
            }
            Step::Recommission { node } => self.recommission(&node_id(node)).await,
            Step::AddLabel { label, exclusive } => {
                cluster.declare_labels(&[(label.clone(), *exclusive)]).await
            }
            Step::RemoveLabel { label } => cluster.remove_labels(std::slice::from_ref(label)).await,
            Step::LabelNode { node, label } => cluster.assign_labels(&[(node_id(node), label.clone())]).await,
            Step::Heartbeat { rounds, nodes } => self.heartbeats(*rounds, nodes.as_deref()).await,
            Step::Submit(submit) => self.submit(submit).await,
            Step::Ask { app, requests, blacklist_add, blacklist_remove } => {
                self.ask(self.app(app)?, requests, blacklist_add, blacklist_remove).await
            }
            Step::Complete { app, count } => self.complete(self.app(app)?, *count).await,
            Step::Release { app, count } => self.release(self.app(app)?, *count).await,
            Step::ResizeContainer { app, mb, vcores, resources } => {
                self.resize_container(self.app(app)?, self.amount(*mb, *vcores, resources)?).await
            }
            Step::FailAm { app, exit_status } => {
                self.fail_master(self.app(app)?, exit_status.unwrap_or(1)).await
            }
            Step::Finish { app } => self.finish(self.app(app)?).await,
            Step::Kill { app } => {
                let app = &self.apps[self.app(app)?];
                cluster.kill(app.id, &app.owner, None).await.map(drop)
            }
            Step::Move { app, queue } => {
                let app = &self.apps[self.app(app)?];
                cluster.move_app(app.id, &app.owner, queue).await.map(drop)
            }
            Step::SetPriority { app, priority } => {
                let app = &self.apps[self.app(app)?];
                cluster.set_priority(app.id, &app.owner, *priority).await.map(drop)
            }
            Step::Tick { seconds } => self.tick(*seconds).await,
            Step::Refresh { conf } => {
                let loaded = heddle_conf::load(&Source::folder(self.folder.join(conf))).map_err(refusal)?;
                self.refresh(loaded.scheduler).await
            }
            Step::Observe {} => Ok(()),
        }
    }

    pub async fn refresh(&self, config: Arc<SchedulerConfig>) -> CallResult<()> {
        let faults = self.cluster.refresh_queues(config).await?;
        faults.map_err(|faults| refusal(Report::from(faults)))
    }

    /// Waits for the actors, and launches and registers each AM that has been given its container.
    pub async fn settle(&mut self) -> CallResult<()> {
        self.cluster.settle().await;
        while let Some(order) = self.launches.as_mut().and_then(|orders| orders.try_recv().ok()) {
            if let LaunchOrder::Start(master) = order {
                self.launch_master(&master.container).await?;
                self.cluster.settle().await;
            }
        }
        Ok(())
    }

    pub fn amount(&self, mb: i64, vcores: i64, declared: &Declared) -> CallResult<Resources> {
        Amount { mb, vcores, other: declared.clone() }.resources(&self.cluster.config().types)
    }

    async fn tick(&mut self, seconds: u32) -> CallResult<()> {
        for _ in repeats(seconds)? {
            self.cluster.advance(SECOND).await;
            self.settle().await?;
        }
        Ok(())
    }

    async fn heartbeats(&mut self, rounds: u32, listed: Option<&[Name]>) -> CallResult<()> {
        let nodes = match listed {
            Some(names) => names.iter().map(|name| self.node(name)).collect::<CallResult<_>>()?,
            None => self.round.clone(),
        };
        for _ in repeats(rounds)? {
            for node in &nodes {
                self.heartbeat(node).await?;
            }
            self.collect_all().await?;
        }
        Ok(())
    }
}
