//! Reads the trace format of Hadoop's scheduler load simulator (SLS).

use std::collections::{BTreeMap, BTreeSet};

use heddle_api::text::counted;
use heddle_policy::{Millis, Name};
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::records::JsonRecords;
use super::{
    Batch, Job, LocalityAsk, MAX_NODES, NodeSpec, RequestShape, SizeCounter, Task, Trigger, USUAL_POLL,
    Workload, WorkloadError, amount,
};

/// SLS's defaults.
const CONTAINER_MB: u64 = 1024;
const NODE_MB: i64 = 10_240;
const NODE_VCORES: i64 = 10;
pub const MAP_PRIORITY: i32 = 20;
/// They change nothing in what a job asks for.
const IDLE_FIELDS: [&str; 2] = ["am.type", "job.end.ms"];
const FIELDS_NAMED: usize = 20;

/// SLS takes a number in quotes too.
#[derive(Clone, Copy)]
struct WholeNumber(u64);

impl<'de> Deserialize<'de> for WholeNumber {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok());
        let is_whole = |number: &f64| (0.0..2_f64.powi(53)).contains(number) && number.fract() == 0.0;
        let number = number.filter(is_whole).map(|number| Self(number as u64));
        number
            .ok_or_else(|| serde::de::Error::custom(format!("{value:.100} is not a whole number from 0 up")))
    }
}

fn or(number: Option<WholeNumber>, default: u64) -> u64 {
    number.map_or(default, |WholeNumber(number)| number)
}

/// A job, or the size of the cluster.
#[derive(Deserialize)]
struct Entry {
    #[serde(rename = "num.nodes")]
    nodes: Option<WholeNumber>,
    #[serde(rename = "num.racks")]
    racks: Option<WholeNumber>,
    #[serde(rename = "job.id")]
    id: Option<Value>,
    #[serde(rename = "job.start.ms")]
    start: Option<WholeNumber>,
    #[serde(rename = "job.queue.name")]
    queue: Option<Name>,
    #[serde(rename = "job.user")]
    user: Option<Name>,
    #[serde(rename = "job.count")]
    count: Option<WholeNumber>,
    #[serde(rename = "job.label.expression")]
    label: Option<Name>,
    #[serde(rename = "am.memory-mb", alias = "am.memory")]
    am_mb: Option<WholeNumber>,
    #[serde(rename = "am.vcores")]
    am_vcores: Option<WholeNumber>,
    #[serde(rename = "job.tasks")]
    tasks: Option<Vec<Containers>>,
    #[serde(flatten)]
    others: BTreeMap<String, IgnoredAny>,
}

#[derive(Deserialize)]
struct Containers {
    count: Option<WholeNumber>,
    #[serde(rename = "container.host")]
    host: Option<String>,
    #[serde(rename = "container.duration.ms", alias = "duration.ms")]
    duration: Option<WholeNumber>,
    #[serde(rename = "container.start.ms")]
    start: Option<WholeNumber>,
    #[serde(rename = "container.end.ms")]
    end: Option<WholeNumber>,
    #[serde(rename = "container.priority")]
    priority: Option<WholeNumber>,
    #[serde(rename = "container.type")]
    kind: Option<String>,
    #[serde(rename = "container.memory-mb", alias = "container.memory")]
    mb: Option<WholeNumber>,
    #[serde(rename = "container.vcores")]
    vcores: Option<WholeNumber>,
    #[serde(rename = "container.request.delay")]
    delay: Option<WholeNumber>,
    #[serde(flatten)]
    others: BTreeMap<String, IgnoredAny>,
}

/// Some equal containers of a MapReduce job.
pub struct TaskGroup {
    pub is_reduce: bool,
    pub delay: Millis,
    pub priority: i32,
    pub size: (i64, i64),
    pub count: usize,
    pub lasts: Millis,
    /// As `/rack/host`.
    pub host: Option<String>,
}

/// What SLS and Rumen traces share: MapReduce jobs, on the nodes that they name.
#[derive(Default)]
pub struct Builder {
    jobs: Vec<Job>,
    /// By host, its rack.
    hosts: BTreeMap<Name, Name>,
    size_counter: SizeCounter,
}

impl Builder {
    /// As in SLS, reduces are asked for when the last map has ended.
    pub fn add(
        &mut self,
        mut job: Job,
        mut steps: Vec<TaskGroup>,
        copies: usize,
    ) -> Result<(), WorkloadError> {
        let tasks = steps.iter().fold(1_usize, |sum, step| sum.saturating_add(step.count));
        self.size_counter.take(copies, tasks.saturating_mul(copies))?;
        steps.sort_by_key(|step| (step.is_reduce, step.delay));
        let maps = steps.iter().filter(|step| !step.is_reduce).map(|step| step.count).sum();
        let (mut shapes, mut previous) = (BTreeMap::new(), (false, 0));
        for together in steps.chunk_by(|a, b| (a.is_reduce, a.delay) == (b.is_reduce, b.delay)) {
            let TaskGroup { is_reduce, delay, .. } = together[0];
            let since = if is_reduce == previous.0 { previous.1 } else { 0 };
            let trigger =
                Trigger { received: 0, ended: if is_reduce { maps } else { 0 }, delay: delay - since };
            let (mut batch, mut places) = (Batch { trigger, ..Batch::default() }, BTreeMap::<_, u32>::new());
            for &TaskGroup { priority, size, count, lasts, ref host, .. } in together {
                let shape = *shapes.entry((priority, size)).or_insert_with(|| {
                    job.shapes.push(RequestShape {
                        priority,
                        size: amount(size.0, size.1),
                        label: None,
                        relax: true,
                    });
                    job.shapes.len() - 1
                });
                batch.tasks.extend(std::iter::repeat_n(Task { shape, lasts }, count));
                for place in host.as_deref().map(|host| self.place(host)).transpose()?.into_iter().flatten() {
                    *places.entry((shape, place)).or_default() += count as u32;
                }
            }
            let place = |((shape, location), count)| LocalityAsk { shape, location, count, relax: true };
            job.batches.push(Batch { places: places.into_iter().map(place).collect(), ..batch });
            previous = (is_reduce, delay);
        }
        (job.poll, job.groups, job.name) = (USUAL_POLL, vec![job.user.clone()], job.id.as_str().into());
        self.jobs.extend(std::iter::repeat_n(job, copies));
        Ok(())
    }

    /// The host and its rack.
    fn place(&mut self, path: &str) -> Result<[Name; 2], WorkloadError> {
        let (rack, host) = path.trim().rsplit_once('/').unwrap_or(("", path.trim()));
        let rack = if rack.starts_with('/') { rack } else { heddle_actors::cluster::DEFAULT_RACK };
        heddle_actors::cluster::check_host(host).map_err(WorkloadError::BadHost)?;
        Ok([host.into(), self.hosts.entry(host.into()).or_insert_with(|| rack.into()).clone()])
    }

    /// `size` is the nodes and racks, where the file gives them.
    pub fn finish(mut self, source: &'static str, size: Option<(u64, u64)>) -> Workload {
        if let Some((nodes, racks)) = size {
            self.hosts = (0..nodes)
                .map(|at| (format!("node{at}").into(), format!("/rack{}", at % racks).into()))
                .collect();
        }
        let spec = |(host, rack): (&Name, &Name)| NodeSpec::new(host, rack, amount(NODE_MB, NODE_VCORES));
        let mut nodes: Vec<_> = self.hosts.iter().map(spec).collect();
        nodes.sort_by(|a, b| (a.id.host.len(), &a.id).cmp(&(b.id.host.len(), &b.id)));
        let named = if nodes.is_empty() {
            "names no node, so there is one".into()
        } else {
            format!("has {}", counted(nodes.len(), "node"))
        };
        nodes.extend(nodes.is_empty().then(|| spec((&"node0".into(), &"/rack0".into()))));
        let estimates = vec![format!(
            "Cluster: the trace {named}, taken to have SLS's 10 GiB and 10 vcores. `heddle simulate` can change that with --nodes, \
             --node-mb and --node-vcores."
        )];
        Workload { source, estimates, nodes, jobs: self.jobs, ..Workload::default() }
    }
}

impl Containers {
    fn step(self) -> Result<TaskGroup, WorkloadError> {
        let between = self.start.zip(self.end).map(|(start, end)| end.0.saturating_sub(start.0));
        let lasts = self.duration.map(|it| it.0).or(between).filter(|&lasts| lasts > 0);
        Ok(TaskGroup {
            is_reduce: self.kind.is_some_and(|kind| kind.trim().eq_ignore_ascii_case("reduce")),
            delay: or(self.delay, 0),
            priority: or(self.priority, MAP_PRIORITY as u64)
                .try_into()
                .map_err(|_| WorkloadError::SlsPriority)?,
            size: (or(self.mb, CONTAINER_MB) as i64, or(self.vcores, 1) as i64),
            count: or(self.count, 1).max(1) as usize,
            lasts: lasts.ok_or(WorkloadError::SlsNoDuration)?,
            host: self.host,
        })
    }
}

pub fn read(records: JsonRecords<'_>) -> Result<Workload, WorkloadError> {
    let (mut builder, mut size, mut ignored) = (Builder::default(), None, BTreeSet::new());
    for (number, record) in (1..).zip(records) {
        let record = record?;
        let entry: Entry = record.parse()?;
        let of_tasks = entry.tasks.iter().flatten().flat_map(|task| task.others.keys());
        ignored.extend(
            entry.others.keys().chain(of_tasks).filter(|it| !IDLE_FIELDS.contains(&it.as_str())).cloned(),
        );
        if let Some(WholeNumber(nodes)) = entry.nodes {
            if !(1..=MAX_NODES as u64).contains(&nodes) {
                return Err(record.locate(WorkloadError::SlsNodeCount));
            }
            size = Some((nodes, or(entry.racks, 1).max(1)));
        }
        let (start, tasks) = match (entry.start, entry.tasks) {
            (Some(WholeNumber(start)), Some(tasks)) => (start, tasks),
            (None, None) if entry.nodes.is_some() => continue,
            _ => return Err(record.locate(WorkloadError::SlsIncompleteJob)),
        };
        let step = |(at, task): (usize, Containers)| task.step().map_err(|why| why.in_list("job.tasks", at));
        let steps: Result<_, _> = tasks.into_iter().enumerate().map(step).collect();
        let id = entry.id.map(|id| id.as_str().map_or_else(|| id.to_string(), str::to_owned));
        let job = Job {
            id: id.unwrap_or_else(|| format!("the job of record {number}")),
            user: entry.user.unwrap_or_else(|| "default".into()),
            queue: entry.queue.unwrap_or_else(|| "default".into()),
            label: entry.label.filter(|label| !label.is_empty()),
            am: Some(amount(or(entry.am_mb, CONTAINER_MB) as i64, or(entry.am_vcores, 1) as i64)),
            submitted: start,
            ..Job::default()
        };
        let copies = or(entry.count, 1).max(1) as usize;
        steps.and_then(|steps| builder.add(job, steps, copies)).map_err(|why| record.locate(why))?;
    }
    let mut workload = builder.finish("an SLS trace", size);
    let named: Vec<_> = ignored.iter().take(FIELDS_NAMED).map(|field| format!("{field:.100}")).collect();
    workload.estimates.extend(
        (!named.is_empty()).then(|| format!("Ignored, as Heddle does not read them: {}.", named.join(", "))),
    );
    Ok(workload)
}
