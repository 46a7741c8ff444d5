//! Simulated seconds of load: every node heartbeats and every AM calls, once in each.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use heddle_actors::cluster::{
    CallResult, Cluster, ClusterSetup, Exit, Heartbeat, NodeRegistration, NodeReport, exit,
};
use heddle_policy::config::SchedulerConfig;
use heddle_policy::request::{Ask, SchedulerRequest};
use heddle_policy::{ContainerId, Name};

use crate::common::{Master, NODES, node};
use crate::shape::{LABEL, LARGE, Shape};

const WARM_UP_SECONDS: u32 = 6;
const MEASURED_SECONDS: u32 = 10;
const FINISHED_IN_A_HEARTBEAT: usize = 8;
const HOSTS_OF_A_TASK: usize = 3;

pub(crate) struct Outcome {
    pub time: Duration,
    pub seconds: u32,
    pub granted: usize,
}

struct Node {
    registration: NodeRegistration,
    response_id: i32,
    /// Oldest first.
    ending: Vec<ContainerId>,
    endless: Vec<ContainerId>,
}

struct App {
    master: Master,
    leaf: usize,
    /// The nodes that its waiting tasks name, oldest first.
    named: VecDeque<usize>,
    just_received: usize,
}

pub(crate) struct Load {
    cluster: Cluster,
    config: Arc<SchedulerConfig>,
    shape: Shape,
    nodes: Vec<Node>,
    apps: Vec<App>,
    hosts_named: usize,
    granted: usize,
    preempted: usize,
}

impl Load {
    pub(crate) async fn measure(scheduler: &str, shape: Shape) -> CallResult<Outcome> {
        let config = Arc::new(shape.configuration(scheduler));
        let cluster = Cluster::start(ClusterSetup::simulated(config.clone())).await?;
        let idle =
            |number| Node { registration: node(number), response_id: 0, ending: vec![], endless: vec![] };
        let nodes = (0..NODES).map(idle).collect();
        let mut load = Self {
            cluster,
            config,
            shape,
            nodes,
            apps: Vec::new(),
            hosts_named: 0,
            granted: 0,
            preempted: 0,
        };
        let outcome =
            if shape == Shape::Registration { load.register_all().await } else { load.churn().await };
        assert_eq!(load.cluster.audit().await?, Vec::<String>::new());
        assert_eq!(load.preempted > 0, shape == Shape::Preemption);
        outcome
    }

    async fn register_all(&mut self) -> CallResult<Outcome> {
        self.cluster.register_node(node(NODES)).await?;
        self.add_apps(|_| true).await?;
        self.second(0).await?;
        let began = Instant::now();
        self.add_nodes().await?;
        self.cluster.advance(1000).await;
        assert_eq!(self.cluster.fresh_view().await?.nodes, NODES + 1);
        Ok(Outcome { time: began.elapsed(), seconds: 1, granted: 0 })
    }

    async fn churn(&mut self) -> CallResult<Outcome> {
        self.add_nodes().await?;
        let comes_late = |leaf| leaf != 0;
        let is_wave = self.shape == Shape::Preemption;
        self.add_apps(|leaf| !(is_wave && comes_late(leaf))).await?;
        for _ in 0..WARM_UP_SECONDS {
            self.second(NODES).await?;
        }
        self.add_apps(|leaf| is_wave && comes_late(leaf)).await?;
        let (began, granted_before) = (Instant::now(), self.granted);
        for _ in 0..MEASURED_SECONDS {
            self.second(NODES).await?;
        }
        Ok(Outcome {
            time: began.elapsed(),
            seconds: MEASURED_SECONDS,
            granted: self.granted - granted_before,
        })
    }

    async fn add_nodes(&self) -> CallResult<()> {
        let cluster = &self.cluster;
        try_join_all(self.nodes.iter().map(|node| cluster.register_node(node.registration.clone()))).await?;
        if self.shape == Shape::LargeAsks {
            cluster.register_node(NodeRegistration { total: LARGE.with(1, 32), ..node(NODES) }).await?;
        } else if self.shape == Shape::Partitions {
            cluster.declare_labels(&[(LABEL.into(), true)]).await?;
            let half = self.nodes.iter().step_by(2).map(|node| (node.registration.id.clone(), LABEL.into()));
            cluster.assign_labels(&half.collect::<Vec<_>>()).await?;
        }
        Ok(())
    }

    async fn add_apps(&mut self, is_due: impl Fn(usize) -> bool) -> CallResult<()> {
        let due: Vec<_> =
            self.shape.leaves_of_apps().into_iter().enumerate().filter(|it| is_due(it.1)).collect();
        let masters =
            try_join_all(due.iter().map(|&(user, leaf)| Master::start(&self.cluster, user, leaf))).await?;
        let app = |(master, &(_, leaf))| App { master, leaf, named: VecDeque::new(), just_received: 0 };
        self.apps.extend(masters.into_iter().zip(&due).map(app));
        Ok(())
    }

    /// The AMs call between the first `nodes` nodes, as they would in a real second.
    async fn second(&mut self, nodes: usize) -> CallResult<()> {
        let apps = self.apps.len();
        for app in 0..apps {
            self.allocate(app).await?;
            for node in app * nodes / apps..(app + 1) * nodes / apps {
                self.heartbeat(node).await?;
            }
        }
        if self.shape == Shape::Refresh {
            assert_eq!(self.cluster.refresh_queues(self.config.clone()).await?, Ok(()));
        }
        self.cluster.advance(1000).await;
        self.cluster.fresh_view().await.map(drop)
    }

    async fn heartbeat(&mut self, number: usize) -> CallResult<()> {
        let node = &mut self.nodes[number];
        let finishing = node.ending.len().min(FINISHED_IN_A_HEARTBEAT);
        let finished = node.ending.drain(..finishing).map(Exit::success).collect();
        let report = NodeReport {
            running: [&node.ending[..], &node.endless].concat(),
            finished,
            ..Default::default()
        };
        let beat = Heartbeat { response_id: node.response_id, report, withhold_offer: false };
        let reply = self.cluster.heartbeat(&node.registration.id, beat).await?;
        node.response_id = reply.response_id;
        for stopped in &reply.orders().stop {
            [&mut node.ending, &mut node.endless].into_iter().for_each(|ids| ids.retain(|id| id != stopped));
        }
        Ok(())
    }

    async fn allocate(&mut self, number: usize) -> CallResult<()> {
        let (size, count) = self.shape.wants(self.apps[number].leaf);
        let anywhere = Ask::anywhere(1, size, count);
        let mut asks =
            if self.shape == Shape::Hosts { self.name_hosts(number, &anywhere) } else { Vec::new() };
        asks.push(anywhere);
        let app = &mut self.apps[number];
        let reply = app
            .master
            .allocate(&self.cluster, SchedulerRequest { asks, ..SchedulerRequest::default() })
            .await?;
        // The leaves at a limit must stay there, and the leaf that is preempted must not give way by itself.
        let is_endless = match self.shape {
            Shape::QueueLimits | Shape::UserLimits => app.leaf != 0,
            Shape::Preemption => app.leaf == 0,
            _ => false,
        };
        for container in &reply.granted {
            let node = &mut self.nodes[usize::from(container.node.id.port)];
            if is_endless { &mut node.endless } else { &mut node.ending }.push(container.id);
        }
        app.just_received = reply.granted.len();
        self.granted += reply.granted.len();
        self.preempted += reply.completed.iter().filter(|end| end.status == exit::PREEMPTED).count();
        Ok(())
    }

    /// Withdraws the hosts of the tasks that have started, and names others for new ones.
    fn name_hosts(&mut self, number: usize, anywhere: &Ask) -> Vec<Ask> {
        let App { named, just_received, .. } = &mut self.apps[number];
        let at = |place: &Name, count| Ask { location: place.clone(), count, ..anywhere.clone() };
        let started = named.drain(..named.len().min(*just_received * HOSTS_OF_A_TASK));
        let mut asks: Vec<_> = started.map(|node| at(&self.nodes[node].registration.id.host, 0)).collect();
        let mut racks = Vec::new();
        while named.len() < anywhere.count as usize * HOSTS_OF_A_TASK {
            // A prime stride scatters them over the racks.
            self.hosts_named += 1;
            let node = self.hosts_named * 1237 % NODES;
            named.push_back(node);
            asks.push(at(&self.nodes[node].registration.id.host, 1));
            racks.push(&self.nodes[node].registration.rack);
        }
        racks.sort_unstable();
        racks.dedup();
        asks.extend(racks.into_iter().map(|rack| at(rack, anywhere.count)));
        asks
    }
}
