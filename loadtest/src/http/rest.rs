//! Reads the server's state from Hadoop's REST routes and from `/metrics`.

use std::cell::Cell;
use std::collections::HashMap;
use std::time::Duration;

use hyper::Method;
use hyper::body::Bytes;
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};

use super::Client;
use crate::checker::QueueCounts;
use crate::{Error, Options};

const PROBE_TIMEOUT: Duration = Duration::from_secs(2);
const PROBE_PAUSE: Duration = Duration::from_millis(100);
const DEFAULT_QUEUE: &str = "root.default";

pub struct Rest {
    servers: Vec<Client>,
    leader: Cell<usize>,
}

/// A leaf queue.
pub struct ReportedQueue {
    pub path: String,
    pub takes_apps: bool,
    pub containers: Option<i64>,
    pub mb: Option<i64>,
}

#[derive(Default)]
pub struct Counters {
    pub running_nodes: Option<i64>,
    pub queues: HashMap<String, QueueCounts>,
}

impl Rest {
    pub fn new(options: &Options) -> Result<Self, Error> {
        let servers = options
            .servers_at(None)?
            .into_iter()
            .map(|address| Client::new(address, options.login.negotiator()))
            .collect();
        Ok(Self { servers, leader: Cell::new(0) })
    }

    fn leader(&self) -> &Client {
        &self.servers[self.leader.get()]
    }

    /// Asks each server in turn until one says that it is active.
    pub async fn find_leader(&self, patience: Duration) {
        let deadline = Instant::now() + patience;
        for turn in (0..self.servers.len()).cycle().take_while(|_| Instant::now() < deadline) {
            let info = timeout(PROBE_TIMEOUT, self.servers[turn].get::<Value>("/ws/v1/cluster/info")).await;
            if matches!(info, Ok(Ok(info)) if info["clusterInfo"]["haState"] == "ACTIVE") {
                return self.leader.set(turn);
            }
            sleep(PROBE_PAUSE).await;
        }
    }

    /// The sum of some of `/ws/v1/cluster/metrics`.
    async fn cluster_total(&self, names: &[&str]) -> Result<i64, Error> {
        let reply: Value = self.leader().get("/ws/v1/cluster/metrics").await?;
        Ok(names.iter().filter_map(|name| reply["clusterMetrics"][name].as_i64()).sum())
    }

    /// The memory of the nodes that the scheduler has taken in.
    pub async fn total_mb(&self) -> Result<i64, Error> {
        self.cluster_total(&["totalMB"]).await
    }

    /// Events that the server has queued and not handled. Hadoop answers a heartbeat first, and queues it.
    pub async fn backlog(&self) -> Result<i64, Error> {
        self.cluster_total(&["rmEventQueueSize", "schedulerEventQueueSize"]).await
    }

    /// Real applications would be given simulated nodes, and real nodes would spoil the checks.
    pub async fn require_idle(&self) -> Result<(), Error> {
        let nodes = self.cluster_total(&["activeNodes"]).await?;
        match (nodes, self.cluster_total(&["appsRunning", "appsPending"]).await?) {
            (0, 0) => Ok(()),
            (nodes, apps) => Err(Error::Usage(format!(
                "the server already has {nodes} nodes and {apps} applications: start one for the test alone"
            ))),
        }
    }

    /// In order of their paths, with `root.default` last: Fair has it whether or not it was asked for.
    pub async fn queues(&self) -> Result<Vec<ReportedQueue>, Error> {
        let reply: Value = self.leader().get("/ws/v1/cluster/scheduler").await?;
        let mut leaves = leaves(&reply["scheduler"]["schedulerInfo"]);
        leaves.sort_by_cached_key(|leaf| (leaf.path == DEFAULT_QUEUE, leaf.path.clone()));
        Ok(leaves)
    }

    /// The full path of an application's queue.
    pub async fn queue_of(&self, app: &str) -> Result<String, Error> {
        let reply: Value = self.leader().get(&format!("/ws/v1/cluster/apps/{app}")).await?;
        match reply["app"]["queue"].as_str() {
            Some("default") => Ok(DEFAULT_QUEUE.into()),
            Some(path) => Ok(path.into()),
            None => Err(Error::call(format!("reading {app}"), "the reply names no queue")),
        }
    }

    /// Reads the server's metrics as Prometheus does. Hadoop has them at `/prom`, if it is told to.
    pub async fn scrape(&self, is_heddle: bool) -> Result<(), Error> {
        let path = if is_heddle { "/metrics" } else { "/prom" };
        let prometheus = self.leader().with_headers(&[("accept", "text/plain"), ("accept-encoding", "gzip")]);
        prometheus.call(&Method::GET, path, Bytes::new()).await.map(drop)
    }

    /// `None` if the server has none of Heddle's metrics.
    pub async fn counters(&self) -> Result<Option<Counters>, Error> {
        let reply = self.leader().send_logged_in(&Method::GET, "/metrics", Bytes::new()).await;
        let (_, body) = reply.map_err(|cause| self.leader().fault(&Method::GET, "/metrics", cause))?;
        let text = String::from_utf8_lossy(&body);
        Ok(text.lines().any(|line| line.starts_with("heddle_")).then(|| read_counters(&text)))
    }
}

fn leaves(scheduler: &Value) -> Vec<ReportedQueue> {
    if scheduler["type"] == "fifoScheduler" {
        let (containers, mb) = (scheduler["numContainers"].as_i64(), scheduler["usedNodeCapacity"].as_i64());
        return vec![ReportedQueue { path: DEFAULT_QUEUE.into(), takes_apps: true, containers, mb }];
    }
    let mut found = Vec::new();
    let mut ahead = vec![scheduler.get("rootQueue").unwrap_or(scheduler)];
    while let Some(queue) = ahead.pop() {
        let either = |capacity: &str, fair: &str| queue.get(capacity).unwrap_or(&queue[fair]);
        ahead.extend(either("queues", "childQueues")["queue"].as_array().into_iter().flatten());
        let is_leaf = queue["type"].as_str().is_some_and(|kind| kind.ends_with("LeafQueueInfo"));
        if let Some(path) = either("queuePath", "queueName").as_str().filter(|_| is_leaf) {
            found.push(ReportedQueue {
                path: path.into(),
                takes_apps: queue["state"].as_str().is_none_or(|state| state == "RUNNING"),
                containers: queue["allocatedContainers"].as_i64(),
                mb: allocated_mb(queue),
            });
        }
    }
    found
}

/// Capacity counts reservations as used, and Fair does not.
fn allocated_mb(queue: &Value) -> Option<i64> {
    let Some(used) = queue["resourcesUsed"]["memory"].as_i64() else {
        return queue["usedResources"]["memory"].as_i64();
    };
    Some(
        used - queue["resources"]["resourceUsagesByPartition"][0]["reserved"]["memory"].as_i64().unwrap_or(0),
    )
}

fn read_counters(text: &str) -> Counters {
    let mut counters = Counters::default();
    for (series, value) in text.lines().filter_map(|line| line.rsplit_once(' ')) {
        let (Some((name, labels)), Ok(value)) = (series.split_once('{'), value.parse::<f64>()) else {
            continue;
        };
        let (value, state) = (value as i64, label(labels, "state"));
        if name == "heddle_nodes" && state.as_deref() == Some("RUNNING") {
            counters.running_nodes = Some(value);
        }
        let Some(queue) = label(labels, "queue") else { continue };
        let queue = counters.queues.entry(queue).or_default();
        match name {
            "heddle_queue_containers" if state.as_deref() == Some("allocated") => queue.containers += value,
            "heddle_queue_used_memory_bytes" => queue.mb += value >> 20,
            "heddle_queue_containers_allocated_total" => queue.received += value,
            "heddle_queue_containers_preempted_total" => queue.preempted += value,
            _ => {}
        }
    }
    counters
}

/// A label's value is escaped as a JSON string is.
fn label(labels: &str, name: &str) -> Option<String> {
    let mut rest = labels;
    loop {
        let (key, after) = rest.split_once('=')?;
        let mut values = serde_json::Deserializer::from_str(after).into_iter::<String>();
        let value = values.next()?.ok()?;
        if key.trim_start_matches(',') == name {
            return Some(value);
        }
        rest = &after[values.byte_offset()..];
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn series_are_summed_by_queue_whatever_the_queue_is_called() {
        let counters = read_counters(
            r#"# TYPE heddle_nodes gauge
heddle_nodes{state="RUNNING"} 7
heddle_queue_containers_allocated_total{queue="root.a \"b\",state=",locality="any"} 5
heddle_queue_containers_allocated_total{queue="root.a \"b\",state=",locality="node"} 1e1
heddle_queue_containers{queue="root.a \"b\",state=",state="pending"} 9
"#,
        );
        assert_eq!(counters.running_nodes, Some(7));
        assert_eq!(
            counters.queues[r#"root.a "b",state="#],
            QueueCounts { received: 15, ..Default::default() }
        );
    }
}
