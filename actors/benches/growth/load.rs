//! Builds one user's backlog, and times what others do beside it.

use std::sync::Arc;
use std::time::Instant;

use heddle_actors::cluster::{
    AmRegistration, CallResult, Cluster, ClusterSetup, Exit, Heartbeat, NodeRegistration, NodeReport,
    Submission,
};
use heddle_policy::acl::Identity;
use heddle_policy::config::DEFAULT_QUEUE_PATH;
use heddle_policy::request::{Ask, SchedulerRequest};
use heddle_policy::{AppId, ContainerId, Resources};

use crate::common::{CONTAINER, Master, node, spread};
use crate::dimension::{AM, Dimension, HOG, LARGE, Unmeetable, label, queue_path};

const NODES: usize = 100;
/// Each timing is the median of this many.
const ROUNDS: usize = 7;
const SUBMISSIONS_IN_A_ROUND: usize = 100;
const GRANTS_IN_A_ROUND: u32 = 400;
const ITEMS_IN_A_CALL: usize = 100;

pub(crate) struct Load {
    cluster: Cluster,
    dimension: Dimension,
    /// Each with its next response id, and the containers that end before its next heartbeat.
    nodes: Vec<(i32, Vec<ContainerId>)>,
    /// The app that holds the asks or the blacklist.
    hog: Option<Master>,
    apps_added: usize,
}

fn micros_each(began: Instant, items: usize) -> f64 {
    began.elapsed().as_secs_f64() * 1e6 / items as f64
}

fn median(figures: Vec<f64>) -> f64 {
    spread(figures.into_iter())[0]
}

impl Load {
    /// The columns of one row.
    pub(crate) async fn measure(scheduler: &str, dimension: Dimension, size: usize) -> CallResult<[f64; 4]> {
        let mut setup = ClusterSetup::simulated(Arc::new(dimension.configuration(scheduler, size)));
        setup.settings.max_completed_apps = size.max(10_000);
        let cluster = Cluster::start(setup).await?;
        for number in 0..NODES {
            cluster.register_node(node(number)).await?;
        }
        cluster.register_node(NodeRegistration { total: LARGE.with(1, 32), ..node(NODES) }).await?;
        let nodes = vec![(0, Vec::new()); NODES];
        let mut load = Self { cluster, dimension, nodes, hog: None, apps_added: 0 };
        // A user who came later would wait behind the backlog, for the AM limit.
        let early = match dimension {
            Dimension::Users | Dimension::Priorities => Some(load.start("ann").await?),
            _ => None,
        };

        let began = Instant::now();
        load.add(size).await?;
        let add = micros_each(began, size);
        let mut other = match early {
            Some(master) => master,
            None => load.start("ann").await?,
        };
        let (grant, second) = load.churn(&mut other).await?;
        let submit = load.submit_and_kill().await?;
        assert_eq!(load.cluster.audit().await?, Vec::<String>::new());
        Ok([add, submit, grant, second * 1000.0 / size as f64])
    }

    async fn add(&mut self, size: usize) -> CallResult<()> {
        let calls = (0..size).step_by(ITEMS_IN_A_CALL).map(|first| first..size.min(first + ITEMS_IN_A_CALL));
        match self.dimension {
            Dimension::Asks(why) => {
                let mut hog = self.start(HOG).await?;
                let mut first = SchedulerRequest::default();
                match why {
                    Unmeetable::EmptyLabel => self.cluster.declare_labels(&[(label(0), true)]).await?,
                    Unmeetable::Blacklisted => {
                        first.blacklist_additions = (0..NODES).map(|number| node(number).rack).collect()
                    }
                    _ => {}
                }
                hog.allocate(&self.cluster, first).await?;
                for numbers in calls {
                    let asks = numbers.flat_map(|number| why.asks(number)).collect();
                    hog.allocate(&self.cluster, SchedulerRequest { asks, ..Default::default() }).await?;
                }
                self.hog = Some(hog);
            }
            Dimension::Blacklist => {
                let mut hog = self.start(HOG).await?;
                for numbers in calls {
                    let blacklist_additions = numbers.map(|number| format!("gone{number}").into()).collect();
                    let request = SchedulerRequest { blacklist_additions, ..Default::default() };
                    hog.allocate(&self.cluster, request).await?;
                }
                self.hog = Some(hog);
            }
            Dimension::Labels => {
                let labels: Vec<_> = (0..size).map(|number| (label(number), number % 2 == 0)).collect();
                self.cluster.declare_labels(&labels).await?;
            }
            Dimension::AskingApps => {
                for number in 0..size {
                    let asks = Unmeetable::AbsentHost.asks(number);
                    let request = SchedulerRequest { asks, ..Default::default() };
                    self.start(HOG).await?.allocate(&self.cluster, request).await?;
                }
            }
            _ => {
                for number in 0..size {
                    let (app, owner) = self.add_app(number).await?;
                    if self.dimension == Dimension::FinishedApps {
                        self.cluster.kill(app, &owner, None).await?;
                    }
                }
            }
        }
        Ok(())
    }

    /// An app of the kind that the backlog is made of.
    async fn add_app(&mut self, number: usize) -> CallResult<(AppId, Identity)> {
        self.apps_added += 1;
        let user =
            if self.dimension == Dimension::Users { format!("user{}", self.apps_added) } else { HOG.into() };
        let (queue, am) = match self.dimension {
            Dimension::Queues | Dimension::DynamicQueues => (queue_path(number), None),
            _ => (DEFAULT_QUEUE_PATH.into(), Some(AM)),
        };
        // A prime stride scatters them over the order.
        let priority =
            (self.dimension == Dimension::Priorities).then_some(self.apps_added * 7919 % 1_000_003);
        let owner = Identity::new(&user, &[]);
        Ok((self.submit(&owner, &queue, am, priority.map(|it| it as i32)).await?, owner))
    }

    async fn submit(
        &self,
        owner: &Identity,
        queue: &str,
        am: Option<Resources>,
        priority: Option<i32>,
    ) -> CallResult<AppId> {
        let submission = Submission::new(self.cluster.new_app_id(), owner.clone(), queue, am);
        Ok(self.cluster.submit(Submission { priority, ..submission }).await?.id)
    }

    async fn start(&self, user: &str) -> CallResult<Master> {
        let app = self.submit(&Identity::new(user, &[]), DEFAULT_QUEUE_PATH, None, None).await?;
        self.cluster.register_am(app.attempt(1), AmRegistration::default()).await?;
        Ok(Master::of(app.attempt(1)))
    }

    async fn submit_and_kill(&mut self) -> CallResult<f64> {
        let mut costs = Vec::new();
        for _ in 0..ROUNDS {
            let began = Instant::now();
            for number in 0..SUBMISSIONS_IN_A_ROUND {
                let (app, owner) = self.add_app(number).await?;
                self.cluster.kill(app, &owner, None).await?;
            }
            self.cluster.settle().await;
            costs.push(micros_each(began, SUBMISSIONS_IN_A_ROUND));
        }
        Ok(median(costs))
    }

    /// The cost of a grant with its share of the heartbeats and calls, and that of a second's periodic work.
    async fn churn(&mut self, master: &mut Master) -> CallResult<(f64, f64)> {
        let (mut grants, mut seconds) = (Vec::new(), Vec::new());
        for _ in 0..ROUNDS {
            let asks = vec![Ask::anywhere(1, CONTAINER, GRANTS_IN_A_ROUND)];
            master.allocate(&self.cluster, SchedulerRequest { asks, ..Default::default() }).await?;
            let began = Instant::now();
            self.cluster.advance(1000).await;
            self.cluster.fresh_view().await?;
            seconds.push(micros_each(began, 1));

            let began = Instant::now();
            if let Some(hog) = &mut self.hog {
                hog.allocate(&self.cluster, SchedulerRequest::default()).await?;
            }
            for number in 0..NODES {
                self.heartbeat(number).await?;
            }
            self.cluster.settle().await;
            let reply = master.allocate(&self.cluster, SchedulerRequest::default()).await?;
            grants.push(micros_each(began, reply.granted.len()));
            assert_eq!(reply.granted.len(), GRANTS_IN_A_ROUND as usize);
            for container in &reply.granted {
                self.nodes[usize::from(container.node.id.port)].1.push(container.id);
            }
        }
        Ok((median(grants), median(seconds)))
    }

    async fn heartbeat(&mut self, number: usize) -> CallResult<()> {
        let (response_id, ending) = &mut self.nodes[number];
        let report =
            NodeReport { finished: ending.drain(..).map(Exit::success).collect(), ..Default::default() };
        let beat = Heartbeat { response_id: *response_id, report, withhold_offer: false };
        *response_id = self.cluster.heartbeat(&node(number).id, beat).await?.response_id;
        Ok(())
    }
}
