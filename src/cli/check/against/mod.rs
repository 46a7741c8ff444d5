//! `heddle check --against`: whether Heddle could take over from a running ResourceManager. It writes nothing.

mod apps;
mod queues;

use std::error::Error;

use heddle_api::client::ClientError;
use heddle_api::text::{counted, plain};
use heddle_conf::{LabelFolder, Loaded, Source, StateStore};
use heddle_policy::Resources;
use heddle_security::groups::Groups;
use heddle_service::takeover::{Takeover, label_folder, read_settings};
use heddle_store::{Contents, zookeeper};
use serde::Serialize;
use serde_json::Value;
use url::Url;

use super::figures::of_queues;
use crate::cli::import::caller;
use crate::cli::yarn::client::Server;

const LIVE_STATES: &str = "ACCEPTED,RUNNING";

#[derive(Default, Serialize)]
pub struct Verdict {
    /// Whether a takeover would lose nothing.
    pub safe: bool,
    /// Why it would not.
    refusals: Vec<String>,
    warnings: Vec<String>,
    applications: Vec<apps::App>,
    queues: usize,
    differences: Vec<queues::Difference>,
}

/// What the ResourceManager says of itself.
struct Live {
    info: Value,
    scheduler: Value,
    apps: Vec<Value>,
    nodes: Vec<Value>,
    labels: Value,
}

fn list(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        one => std::slice::from_ref(one),
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

impl Live {
    fn read(mut url: Url, source: &Source) -> Result<Self, Box<dyn Error>> {
        // People copy the address of one of its pages.
        if url.path().starts_with("/cluster") || url.path().starts_with("/ui2") {
            url.set_path("");
        }
        let api = Server::at(Some(url.clone()), source).connect()?.api;
        let get = |path: &str, query| {
            api.get_of_hadoop(&[path], query).map_err(|why| match why {
                ClientError::NotHeddle(_, cause) => {
                    format!("{url} does not answer as a ResourceManager's web port does ({cause}).")
                }
                why => format!("{path} cannot be read from the ResourceManager: {why}"),
            })
        };
        let apps = get("apps", &[("states", LIVE_STATES), ("deSelects", "resourceRequests")])?;
        Ok(Self {
            apps: list(&apps["apps"]["app"]).to_vec(),
            nodes: list(&get("nodes", &[("states", "RUNNING")])?["nodes"]["node"]).to_vec(),
            scheduler: get("scheduler", &[])?["scheduler"]["schedulerInfo"].take(),
            labels: get("get-node-labels", &[])?["nodeLabelInfo"].take(),
            // After the others, so that a standby has led to the leader.
            info: get("info", &[])?["clusterInfo"].take(),
        })
    }

    /// Of the nodes that have no label.
    fn total(&self) -> Resources {
        let size = |node: &Value| {
            let [mb, vcores] =
                ["memory", "vCores"].map(|name| node["totalResource"][name].as_i64().unwrap_or(0));
            Resources::new(mb, vcores)
        };
        self.nodes.iter().filter(|node| list(&node["nodeLabels"]).is_empty()).map(size).sum()
    }
}

pub fn check(url: Url, mut source: Source, mut loaded: Loaded) -> Result<Verdict, Box<dyn Error>> {
    // Applications are stored before they are listed, so the store is read second.
    let (live, mut verdict) = (Live::read(url, &source)?, Verdict::default());
    let (runtime, groups) = (actix::System::new(), Groups::new(&loaded.server.security.groups));
    verdict.check_settings(&live, &loaded);
    let takeover = Takeover { source: &source, loaded: &loaded, groups: &groups, user: caller(&loaded) };
    let contents = read_store(&takeover, &runtime).and_then(|mut contents| {
        runtime.block_on(takeover.take_settings(&mut contents))?;
        Ok(contents)
    });
    let mut contents = contents.map_err(|why| verdict.refusals.push(format!("{why}"))).ok();
    if let Some(contents) = contents.as_mut() {
        source.capacity_edits = contents.scheduler_conf.clone();
        match heddle_conf::load(&source) {
            Ok(with_changes) => loaded = with_changes,
            Err(report) => verdict
                .refusals
                .push(format!("The queue changes that Hadoop has stored are refused: {report}")),
        }
        let takeover = Takeover { source: &source, loaded: &loaded, groups: &groups, user: caller(&loaded) };
        runtime.block_on(takeover.complete_apps(contents));
        apps::check(&live, contents, &loaded, &mut verdict);
        let labels = list(&live.labels).iter().map(|label| text(&label["name"]));
        let lost = labels.filter(|label| !contents.labels.declared.contains_key(*label));
        verdict.refusals.extend(lost.map(|label| {
            format!("The label {label} is not in the label store that Heddle reads. Set yarn.node-labels.fs-store.root-dir to a shared folder.")
        }));
    }
    queues::check(&live, &loaded.scheduler, &of_queues(&loaded.scheduler, live.total()), &mut verdict);
    verdict.safe = verdict.refusals.is_empty();
    Ok(verdict)
}

fn read_store(takeover: &Takeover<'_>, runtime: &actix::SystemRunner) -> Result<Contents, Box<dyn Error>> {
    let server = &takeover.loaded.server;
    Ok(match (&server.hadoop_stores.state, &server.ha) {
        (StateStore::ZooKeeper, Some(ha)) => {
            runtime.block_on(zookeeper::inspect(ha.clone(), &read_settings(takeover.loaded)))?
        }
        (StateStore::Files, None) => takeover.read_file_store(&server.hadoop_stores.state_folder)?,
        (StateStore::ZooKeeper, None) => Err(
            "Heddle shares ZKRMStateStore only with failover. Set the yarn.resourcemanager.ha keys first.",
        )?,
        (StateStore::None, _) => {
            Err("Hadoop keeps no running applications. Set yarn.resourcemanager.recovery.enabled and \
             work-preserving-recovery.enabled to true, and restart it.")?
        }
        (StateStore::Files | StateStore::Other(_), _) => {
            Err("Heddle reads ZKRMStateStore with failover, and FileSystemRMStateStore without it. \
             yarn.resourcemanager.store.class is neither, so no application would carry over.")?
        }
    })
}

impl Verdict {
    fn check_settings(&mut self, live: &Live, loaded: &Loaded) {
        let (stores, in_use) = (&loaded.server.hadoop_stores, text(&live.info["rmStateStoreName"]));
        let expected =
            if stores.state == StateStore::ZooKeeper { ".ZKRMStateStore" } else { ".FileSystemRMStateStore" };
        if matches!(stores.state, StateStore::ZooKeeper | StateStore::Files) && !in_use.ends_with(expected) {
            self.refusals.push(format!("The server uses {in_use}, and not the store that these files name."));
        }
        let version = text(&live.info["hadoopVersion"]);
        let numbers: Vec<u32> = version.split('.').take(2).filter_map(|part| part.parse().ok()).collect();
        if numbers[..] < [3, 3][..] && loaded.scheduler.as_capacity().is_some() {
            self.warnings.push(format!(
                "Hadoop {version} knows no full queue paths. Taking over again, it would kill applications that Heddle has accepted or moved."
            ));
        }
        if stores.labels == Some(LabelFolder::Default) && label_folder(loaded).is_none() {
            self.warnings.push(
                "Labels have no shared store, so changes to them would not reach the other server.".into(),
            );
        }
    }

    pub fn lines(&self) -> String {
        let mut text = String::from("\n");
        if !self.differences.is_empty() {
            text += &format!("Limits that differ:\n{}\n", queues::table(&self.differences));
        }
        for (word, findings) in [("warning", &self.warnings), ("error", &self.refusals)] {
            text.extend(findings.iter().map(|finding| format!("{word}: {}\n", plain(finding))));
        }
        let carried = self.applications.iter().filter(|app| app.carries_over).count();
        text + &format!(
            "Taking over: {} {carried} of {} would carry over. Of {}, {} would differ.\n",
            if self.safe { "safe." } else { "refused." },
            counted(self.applications.len(), "running application"),
            counted(self.queues, "queue"),
            counted(self.differences.len(), "limit"),
        )
    }
}
