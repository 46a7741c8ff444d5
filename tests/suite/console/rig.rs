//! A server with three queues, and the ways in which operators reach it.

use std::collections::BTreeMap;
use std::process::Output;

use serde_json::{Value, json};
use ureq::http::{HeaderMap, Request};

pub use crate::life::client::eventually;
use crate::life::client::{Client, Exchange, site, size};
use crate::support::{Server, heddle};

pub const CONNECTIONS: usize = 250;

pub const QUEUES: [(&str, &str); 7] = [
    ("root.queues", "default,ad-hoc,数据"),
    ("root.default.capacity", "50"),
    ("root.default.user-limit-factor", "2"),
    ("root.ad-hoc.capacity", "25"),
    ("root.ad-hoc.maximum-capacity", "50"),
    ("root.数据.capacity", "25"),
    ("maximum-am-resource-percent", "0.25"),
];

/// Later settings replace earlier ones.
pub fn capacity_xml(settings: &[(&str, &str)]) -> String {
    let settings: BTreeMap<_, _> =
        settings.iter().map(|&(key, value)| (format!("yarn.scheduler.capacity.{key}"), value)).collect();
    site(&settings.iter().map(|(key, value)| (&**key, *value)).collect::<Vec<_>>())
}

pub struct Rig {
    pub api: Client,
    agent: ureq::Agent,
}

pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Reply {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_else(|_| panic!("not JSON: {}", self.text))
    }
}

impl Rig {
    pub fn start() -> Self {
        Self::with(&[], &[])
    }

    /// `queues` go on top of [`QUEUES`].
    pub fn with(settings: &[(&str, &str)], queues: &[(&str, &str)]) -> Self {
        Self::on_files(&[
            ("yarn-site.xml", &site(settings)),
            ("capacity-scheduler.xml", &capacity_xml(&[&QUEUES, queues].concat())),
        ])
    }

    pub fn on_files(files: &[(&str, &str)]) -> Self {
        Self::on(Server::with_files(files))
    }

    pub fn on(server: Server) -> Self {
        let agent = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).max_redirects(0);
        let agent =
            agent.max_idle_connections(CONNECTIONS).max_idle_connections_per_host(CONNECTIONS).build().into();
        Self { api: Client::of(server), agent }
    }

    pub fn address(&self) -> String {
        self.api.server.address("http").to_string()
    }

    pub fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &str) -> Reply {
        self.send_to(&self.address(), method, path, headers, body)
    }

    pub fn send_to(
        &self,
        address: &str,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &str,
    ) -> Reply {
        let request = Request::builder().method(method).uri(format!("http://{address}{path}"));
        let request = headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
        let (head, mut body) = self.agent.run(request.body(body).unwrap()).unwrap().into_parts();
        let text = body.with_config().limit(u64::MAX).read_to_string().unwrap();
        Reply { status: head.status.as_u16(), headers: head.headers, text }
    }

    pub fn text(&self, path: &str) -> String {
        let reply = self.send("GET", path, &[], "");
        assert_eq!(reply.status, 200, "{path}: {}", reply.text);
        reply.text
    }

    pub fn rest(&self, path: &str) -> Value {
        serde_json::from_str(&self.text(&format!("/ws/v1/cluster/{path}"))).unwrap()
    }

    pub fn change(&self, method: &str, path: &str, body: Value) -> Reply {
        self.send(method, &format!("/ws/v1/cluster/{path}"), &[], &body.to_string())
    }

    /// Each series of `/metrics`, by its name and labels as they are written.
    pub fn metrics(&self) -> BTreeMap<String, f64> {
        let text = self.text("/metrics");
        let lines = || text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
        let series = lines()
            .map(|line| line.rsplit_once(' ').unwrap())
            .map(|(name, value)| (name.to_owned(), value.parse().unwrap()));
        let series: BTreeMap<_, _> = series.collect();
        assert_eq!(series.len(), lines().count(), "a series is repeated");
        series
    }

    /// Registers a node of 8 GiB, and waits until the scheduler has it.
    pub fn node(&self, id: &str) -> Exchange<'_> {
        let total = || self.api.get("cluster")["total"]["mb"].as_i64();
        let (before, node) = (total(), self.api.node(id));
        eventually("the node to count", || (total() > before).then_some(node.path.clone()));
        node
    }

    /// Submits an application whose AM needs a container, and returns its id.
    pub fn submit(&self, user: &str, queue: &str, mb: i64) -> String {
        let submission = json!({"queue": queue, "name": format!("{user}'s job"), "am": {"size": size(mb)}});
        self.api.post(&format!("submissions?user.name={user}"), submission)["app"]
            .as_str()
            .unwrap()
            .to_owned()
    }

    /// Submits an application with an unmanaged AM, and registers that.
    pub fn run(&self, submission: Value) -> (String, Exchange<'_>) {
        let accepted = self.api.post("submissions?user.name=ann", submission);
        (accepted["app"].as_str().unwrap().to_owned(), self.api.master(&accepted["attempt"]))
    }

    /// Asks for containers of 1 GiB, and heartbeats until the AM has them and readers see them.
    pub fn grant(&self, node: &mut Exchange<'_>, master: &mut Exchange<'_>, count: usize) -> Vec<Value> {
        master.call(json!({"asks": [{"size": size(1024), "count": count}]}));
        let mut granted = Vec::new();
        eventually("containers", || {
            node.call(json!({}));
            granted.extend(master.call(json!({}))["granted"].as_array().cloned().unwrap_or_default());
            (granted.len() == count).then_some(())
        });
        self.text("/readyz");
        granted
    }

    /// Runs Heddle's command line against this server, as the user `ann`.
    pub fn command(&self, words: &[&str]) -> Output {
        heddle()
            .args(words)
            .env("HEDDLE_URL", self.address())
            .env("HADOOP_USER_NAME", "ann")
            .output()
            .unwrap()
    }

    /// What a command that must succeed prints.
    pub fn output(&self, line: &str) -> String {
        let done = self.command(&line.split(' ').collect::<Vec<_>>());
        assert!(done.status.success(), "{line}: {}", String::from_utf8_lossy(&done.stderr));
        String::from_utf8(done.stdout).unwrap()
    }
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
