//! A simulated node: it lists what it runs in every heartbeat, and reports what has ended.

use tokio::time::Instant;

use crate::Error;
use crate::cluster::{Phase, SimulatedCluster};
use crate::protocol::{ContainerId, Exit, NodeClient, STOPPED};
use crate::timing::{CallSchedule, with_timeout};

pub async fn run(
    cluster: &SimulatedCluster,
    node: usize,
    mut client: impl NodeClient,
    schedule: CallSchedule,
) {
    cluster.record_failure(heartbeat_loop(cluster, node, &mut client, schedule).await);
    cluster.record_failure(with_timeout("unregistering a node", client.unregister()).await);
}

async fn heartbeat_loop(
    cluster: &SimulatedCluster,
    node: usize,
    client: &mut impl NodeClient,
    mut schedule: CallSchedule,
) -> Result<(), Error> {
    let (mut running, mut finished, mut to_stop) = (Vec::new(), Vec::new(), Vec::new());
    while let Some(due) = schedule.next_or(cluster.heartbeat_now[node].notified()).await {
        collect_statuses(cluster, node, &to_stop, &mut running, &mut finished);
        let Some(cleanup) = with_timeout("a heartbeat", client.heartbeat(&running, &finished)).await? else {
            cluster.has_resynchronised.set(true);
            collect_statuses(cluster, node, &[], &mut running, &mut finished);
            with_timeout("registering again", client.register_again(&running, &finished)).await?;
            schedule.restart();
            continue;
        };
        to_stop = cleanup;
        if cluster.is_measuring() {
            cluster.stats.borrow_mut().heartbeats.record(due.elapsed(), 1);
        }
    }
    Ok(())
}

fn collect_statuses(
    cluster: &SimulatedCluster,
    node: usize,
    to_stop: &[ContainerId],
    running: &mut Vec<ContainerId>,
    finished: &mut Vec<Exit>,
) {
    running.clear();
    finished.clear();
    let (now, is_settling) = (Instant::now(), cluster.phase.get() == Phase::Settle);
    let finishing = cluster.finishing.get() as usize;
    cluster.tasks.borrow_mut()[node].retain(|task| {
        let container = task.container;
        let status = if to_stop.contains(&container) {
            if let (Some(churn), None) = (&cluster.churn, task.ends) {
                churn.borrow_mut().note_stop(node);
            }
            STOPPED
        } else if !is_settling && (finished.len() < finishing || task.ends.is_some_and(|ends| ends <= now)) {
            0
        } else {
            running.push(container);
            return true;
        };
        cluster.checker.borrow_mut().finish(container);
        finished.push(Exit { container, status });
        false
    });
}
