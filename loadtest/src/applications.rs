//! Which queue each application goes to, and how one follows another.

use std::rc::Rc;
use std::sync::Arc;

use tokio::sync::{oneshot, watch};
use tokio::task::spawn_local;

use crate::cluster::SimulatedCluster;
use crate::http::Rest;
use crate::master::{Role, SimulatedAm};
use crate::options::Workload;
use crate::protocol::{AmClient, Protocol};
use crate::timing::{CallSchedule, with_timeout};
use crate::{Error, Options};

/// One thread's ways to reach the server.
pub struct Connections<P> {
    pub protocol: P,
    pub rest: Rest,
}

/// One user, who always has an application in one queue.
pub struct User<P> {
    pub cluster: Arc<SimulatedCluster>,
    pub connections: Rc<Connections<P>>,
    pub number: usize,
    pub queue: String,
    pub role: Role,
}

impl<P: Protocol> User<P> {
    /// Says when its first application has started, and keeps `stop` until its last has finished.
    pub async fn run(self, started: oneshot::Sender<()>, stop: watch::Receiver<bool>) {
        let (cluster, options) = (&self.cluster, &self.cluster.options);
        let Some(mut master) = cluster.record_failure(self.submit(0).await) else { return };
        let mut schedule =
            CallSchedule::new(options.allocate_interval, (self.number, options.apps), stop.clone());
        let _ = started.send(());
        for earlier in 1.. {
            if cluster.record_failure(master.work(&mut schedule).await) != Some(true) {
                return master.finish().await;
            }
            let (ending, stop) = (master.end(schedule.clone()), stop.clone());
            spawn_local(async move {
                ending.await;
                drop(stop);
            });
            let Some(next) = cluster.record_failure(self.submit(earlier).await) else { return };
            master = next;
            schedule.restart();
        }
    }

    async fn submit(&self, earlier: u64) -> Result<SimulatedAm<P>, Error> {
        let (Connections { protocol, rest }, cluster) = (&*self.connections, &self.cluster);
        let start = async {
            let client = protocol.start_app(&format!("user{}", self.number), &self.queue).await?;
            rest.find_leader(if earlier > 0 { cluster.options.patience } else { Default::default() }).await;
            // Placement rules may have put it elsewhere.
            Ok((rest.queue_of(client.app()).await?, client))
        };
        let (path, client) = Box::pin(with_timeout("starting an application", start)).await?;
        if !client.counts_vcores() {
            cluster.containers.lock().checker.ignore_vcores();
        }
        let (queue, stats) = (cluster.queue_index(&path), &mut *cluster.stats.lock());
        stats.queues[queue].apps += u32::from(earlier == 0);
        stats.queues[queue].first_user = stats.queues[queue].first_user.min(self.number);
        stats.apps_started += u64::from(cluster.is_measuring());
        let number = earlier * u64::from(cluster.options.apps) + self.number as u64;
        Ok(SimulatedAm::new(cluster.clone(), client, number, queue, self.role))
    }
}

pub fn choose_queues(options: &Options, mut open: Vec<String>) -> Result<Vec<String>, Error> {
    if let Some(unknown) = options.queue.iter().find(|path| !open.contains(path)) {
        let example = open.first().map(|path| format!(", such as {path}")).unwrap_or_default();
        return Err(Error::Usage(format!(
            "--queue {unknown}: give the full path of a running leaf queue{example}"
        )));
    }
    if !options.queue.is_empty() {
        open.clone_from(&options.queue);
    }
    let wanted = options.queues.as_ref().map_or(open.len().max(1), |tree| tree.leaves());
    if wanted > open.len() {
        return Err(Error::Usage(format!(
            "the server has {} running leaf queues and the test needs {wanted}: see --queues and --write-config",
            open.len()
        )));
    }
    open.truncate(wanted);
    if options.workload == Workload::Starved && wanted.min(options.apps as usize) < 2 {
        return Err(Error::Usage("--workload starved needs two queues, with an application in each".into()));
    }
    Ok(open)
}

/// The number of applications that hog, and the containers that each holds.
pub fn hogs(options: &Options, leaves: usize) -> (u32, u32) {
    if options.workload != Workload::Starved {
        return (0, 0);
    }
    let per_node = options.containers_per_node();
    let containers = u64::from(per_node) * u64::from(options.nodes) * u64::from(options.hog_percent) / 100;
    let apps = options.apps.div_ceil(leaves as u32);
    (apps, u32::try_from(containers / u64::from(apps)).unwrap_or(u32::MAX))
}
