//! Reads a saved reply of `/ws/v1/cluster/apps`. It has each application's totals, and no containers.

use heddle_api::text::{counted, memory};
use heddle_policy::{Millis, Name};
use serde::Deserialize;

use super::records::JsonRecords;
use super::{
    Batch, Job, NodeSpec, RequestShape, SizeCounter, Task, USUAL_POLL, Workload, WorkloadError, amount,
};

const GIB: i64 = 1024;
/// Hadoop's default maximum allocation.
const LARGEST_MB: i64 = 8 * GIB;
const NODE_MB: i64 = 64 * GIB;
const NODE_VCORES: i64 = 32;
const NODES_PER_RACK: usize = 40;

#[derive(Deserialize)]
struct Reply {
    apps: Option<Apps>,
}

#[derive(Deserialize)]
struct Apps {
    #[serde(default)]
    app: Vec<App>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct App {
    id: String,
    user: Name,
    name: Option<Name>,
    queue: Name,
    priority: Option<i32>,
    started_time: i64,
    #[serde(default)]
    launch_time: i64,
    #[serde(default)]
    finished_time: i64,
    #[serde(default)]
    elapsed_time: i64,
    memory_seconds: i64,
    vcore_seconds: i64,
    #[serde(default)]
    unmanaged_application: bool,
}

impl App {
    /// When it began to run, and for how long.
    fn run(&self) -> (i64, i64) {
        let ended = if self.finished_time > 0 {
            self.finished_time
        } else {
            self.started_time.saturating_add(self.elapsed_time)
        };
        let began = self.launch_time.max(self.started_time);
        (began, ended.saturating_sub(began).max(0))
    }

    /// What it held on average, given resource-seconds.
    fn mean(&self, seconds: i64) -> f64 {
        seconds.max(0) as f64 * 1000.0 / self.run().1.max(1000) as f64
    }

    /// One wave of equal containers, which together take the application's memory-seconds.
    fn job(&self, size_counter: &mut SizeCounter) -> Result<Job, WorkloadError> {
        let (lasted, am_gib) = (self.run().1 as Millis, f64::from(u8::from(!self.unmanaged_application)));
        let (gib, vcores) =
            (self.mean(self.memory_seconds) / GIB as f64 - am_gib, self.mean(self.vcore_seconds) - am_gib);
        let count = if gib < 0.05 {
            0.0
        } else {
            vcores.round().min(gib.ceil()).max((gib / (LARGEST_MB / GIB) as f64).ceil())
        };
        size_counter.take(1, count as usize)?;
        let each = (gib / count.max(1.0)).ceil().max(1.0);
        let lasts = (lasted as f64 * gib / (each * count.max(1.0))).clamp(0.0, lasted as f64) as Millis;
        let size = amount(each as i64 * GIB, (vcores / count.max(1.0)).round().clamp(1.0, 4.0) as i64);
        let tasks = vec![Task { shape: 0, lasts }; count as usize];
        Ok(Job {
            id: self.id.clone(),
            name: self.name.clone().unwrap_or_default(),
            user: self.user.clone(),
            groups: vec![self.user.clone()],
            queue: self.queue.clone(),
            priority: self.priority.filter(|&priority| priority > 0),
            am: (!self.unmanaged_application).then(|| amount(GIB, 1)),
            submitted: self.started_time.try_into().map_err(|_| WorkloadError::NegativeStartTime)?,
            poll: USUAL_POLL,
            shapes: vec![RequestShape { priority: 1, size, label: None, relax: true }],
            finish_delay: if tasks.is_empty() { lasted } else { lasted - lasts },
            batches: vec![Batch { tasks, ..Batch::default() }],
            ..Job::default()
        })
    }
}

/// The most that the applications held at once, if each held its average throughout.
fn peak(apps: &[App], seconds: fn(&App) -> i64) -> f64 {
    let steps = apps.iter().flat_map(|app| {
        let ((began, lasted), held) = (app.run(), app.mean(seconds(app)));
        [(began, held), (began.saturating_add(lasted.max(1)), -held)]
    });
    let mut steps: Vec<_> = steps.collect();
    steps.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
    steps.into_iter().fold((0.0, 0.0), |(held, most), (_, step)| (held + step, f64::max(most, held + step))).1
}

/// Several replies may follow each other. The last report of an application counts.
pub fn read(records: JsonRecords<'_>) -> Result<Workload, WorkloadError> {
    let (mut found, mut size_counter) = (std::collections::BTreeMap::new(), SizeCounter::default());
    for record in records {
        let record = record?;
        for (number, app) in record.parse::<Reply>()?.apps.into_iter().flat_map(|apps| apps.app).enumerate() {
            let job =
                app.job(&mut size_counter).map_err(|why| record.locate(why.in_list("apps.app", number)))?;
            found.insert(app.id.clone(), (app, job));
        }
    }
    let (apps, jobs): (Vec<_>, Vec<_>) = found.into_values().unzip();
    let by_memory = peak(&apps, |app| app.memory_seconds) / NODE_MB as f64;
    let needed = by_memory.max(peak(&apps, |app| app.vcore_seconds) / NODE_VCORES as f64).ceil();
    let node = |at| {
        NodeSpec::new(
            &format!("node{at}"),
            &format!("/rack{}", at / NODES_PER_RACK),
            amount(NODE_MB, NODE_VCORES),
        )
    };
    let nodes: Vec<_> = (0..(needed as usize).clamp(1, super::MAX_NODES)).map(node).collect();

    let mut estimates = vec![
        "Containers: each application runs one wave of equal containers, with the memory-seconds and about the \
         vcore-seconds that it reported. Its real sizes, stages and data locality are unknown."
            .to_owned(),
        "ApplicationMasters: each takes 1 GiB and one vcore, and calls once a second.".to_owned(),
        "Users: each is in the group of their own name. Labels are ignored.".to_owned(),
        format!(
            "Cluster: {} of {} and {NODE_VCORES} vcores would hold the peak. Give the real one with --nodes, \
             --node-mb and --node-vcores.",
            counted(nodes.len(), "node"),
            memory(NODE_MB),
        ),
    ];
    let mut note = |count: usize, what: &str| {
        estimates.extend((count > 0).then(|| format!("{} {what}", counted(count, "application"))))
    };
    note(
        apps.iter().filter(|app| app.launch_time <= 0).count(),
        "had no launchTime, so any time spent waiting counts as running.",
    );
    note(
        apps.iter().filter(|app| app.finished_time <= 0).count(),
        "had not finished, so only the work done until then is replayed.",
    );
    Ok(Workload { source: "a reply of /ws/v1/cluster/apps", estimates, nodes, jobs, ..Workload::default() })
}
