//! What a replay measures.

use std::collections::{BTreeMap, BTreeSet};

use heddle_actors::cluster::CallError;
use heddle_api::model::Amount;
use heddle_api::text::counted;
use heddle_policy::config::SchedulerKind;
use heddle_policy::container::{Container, Locality};
use heddle_policy::resources::{MEMORY, VCORES};
use heddle_policy::view::SchedulerView;
use heddle_policy::{Millis, Name, Resources};
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::ReplaySetup;
use crate::workload::Job;

/// The points of a timeline.
const POINTS: u64 = 240;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    pub name: String,
    pub scheduler: &'static str,
    pub nodes: usize,
    pub total: Amount,
    /// From the first submission until the last thing that happened.
    pub millis: Millis,
    /// The parts of the cluster that containers held, over that time.
    pub memory_utilisation: f64,
    pub vcore_utilisation: f64,
    pub all: Figures,
    /// By the workload's own names, wherever the jobs ran.
    pub queues: BTreeMap<Name, Figures>,
    pub users: BTreeMap<Name, Figures>,
    pub timeline: Vec<Sample>,
    pub notes: Vec<String>,
    /// By job, if they were asked for.
    #[serde(skip)]
    pub timings: Vec<Timing>,
}

#[derive(Clone, Debug, Default)]
pub struct Timing {
    /// One for each container.
    pub waits: Vec<Millis>,
    pub completion: Option<Millis>,
}

/// A figure with nothing to measure is `None`.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Figures {
    pub apps: usize,
    pub finished_apps: usize,
    /// Refused, killed, or never able to run. No mean counts them.
    pub failed_apps: usize,
    pub containers: usize,
    /// From asking for a container until its AM has it.
    pub mean_wait_millis: Option<f64>,
    pub p95_wait_millis: Option<f64>,
    /// From an application's submission until it finishes.
    pub mean_completion_millis: Option<f64>,
    pub p95_completion_millis: Option<f64>,
    /// Queues only.
    pub below_guarantee_millis: Option<f64>,
    /// The parts of the containers that named hosts which ran on one, and which ran at least in its rack.
    pub node_local: Option<f64>,
    pub rack_local: Option<f64>,
    pub preempted_containers: usize,
    pub lost_mb_seconds: f64,
}

/// Averages since the sample before.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Sample {
    pub millis: Millis,
    pub memory_utilisation: f64,
    pub waiting_containers: f64,
}

/// Of one user in one queue.
#[derive(Default)]
struct GroupStats {
    apps: usize,
    waits: Vec<Millis>,
    completions: Vec<Millis>,
    by_locality: [usize; 3],
    preempted: usize,
    lost_mb_seconds: f64,
    ran_in: BTreeSet<Name>,
}

struct Note {
    /// By number.
    jobs: BTreeSet<usize>,
    first: String,
    detail: Option<String>,
}

#[derive(Default)]
pub struct Stats {
    pub used: Resources,
    /// Memory and vcores, by milliseconds.
    spent: [f64; 2],
    by_group: FxHashMap<(Name, Name), GroupStats>,
    /// Each is a time, the memory in use, and the containers that wait.
    samples: Vec<(Millis, i64, usize)>,
    notes: BTreeMap<String, Note>,
    timings: Vec<Timing>,
}

fn mean_and_p95(times: impl Iterator<Item = Millis>) -> (Option<f64>, Option<f64>) {
    let mut times: Vec<_> = times.collect();
    let Some(rank) = (times.len() * 95).div_ceil(100).checked_sub(1) else { return (None, None) };
    let mean = times.iter().map(|&time| time as f64).sum::<f64>() / times.len() as f64;
    (Some(mean), Some(*times.select_nth_unstable(rank).1 as f64))
}

impl Figures {
    fn of(by_group: &[&GroupStats]) -> Self {
        let sum = |count: &dyn Fn(&GroupStats) -> usize| by_group.iter().map(|it| count(it)).sum::<usize>();
        let (mean_wait_millis, p95_wait_millis) =
            mean_and_p95(by_group.iter().flat_map(|it| &it.waits).copied());
        let completions = mean_and_p95(by_group.iter().flat_map(|it| &it.completions).copied());
        let [node, rack, any] = [0, 1, 2].map(|level| sum(&|it| it.by_locality[level]));
        let part = |count: usize| (node + rack + any > 0).then(|| count as f64 / (node + rack + any) as f64);
        Self {
            apps: sum(&|it| it.apps),
            finished_apps: sum(&|it| it.completions.len()),
            failed_apps: sum(&|it| it.apps - it.completions.len()),
            containers: sum(&|it| it.waits.len()),
            mean_wait_millis,
            p95_wait_millis,
            mean_completion_millis: completions.0,
            p95_completion_millis: completions.1,
            below_guarantee_millis: None,
            node_local: part(node),
            rack_local: part(node + rack),
            preempted_containers: sum(&|it| it.preempted),
            lost_mb_seconds: by_group.iter().fold(0.0, |sum, it| sum + it.lost_mb_seconds),
        }
    }
}

impl Stats {
    /// It keeps the own times of the first `timed` jobs.
    pub fn new(timed: usize) -> Self {
        Self { timings: vec![Timing::default(); timed], ..Self::default() }
    }

    fn group(&mut self, job: &Job) -> &mut GroupStats {
        self.by_group.entry((job.queue.clone(), job.user.clone())).or_default()
    }

    pub fn submitted(&mut self, job: &Job) {
        self.group(job).apps += 1;
    }

    pub fn placed(&mut self, job: &Job, queue: &Name) {
        self.group(job).ran_in.insert(queue.clone());
    }

    pub fn received(&mut self, job: &Job, waited: Millis, locality: Option<Locality>) {
        self.timings.get_mut(job.number).into_iter().for_each(|timing| timing.waits.push(waited));
        let group = self.group(job);
        group.waits.push(waited);
        locality.into_iter().for_each(|level| group.by_locality[level as usize] += 1);
    }

    pub fn freed(&mut self, container: &Container, now: Millis) {
        self.used -= container.size;
        for kind in [MEMORY, VCORES] {
            self.spent[kind] += container.size[kind] as f64 * (now - container.granted_at) as f64;
        }
    }

    pub fn lost(&mut self, job: &Job, container: &Container, now: Millis) {
        let group = self.group(job);
        group.preempted += 1;
        group.lost_mb_seconds += container.size.mb() as f64 * (now - container.granted_at) as f64 / 1000.0;
    }

    pub fn finished(&mut self, job: &Job, now: Millis) {
        self.timings
            .get_mut(job.number)
            .into_iter()
            .for_each(|timing| timing.completion = Some(now - job.submitted));
        self.group(job).completions.push(now - job.submitted);
    }

    /// Says whether anything waits now, or did at the sample before.
    pub fn sample(&mut self, now: Millis, waiting: usize) -> bool {
        let waited = self.samples.last().is_some_and(|&(_, _, waiting)| waiting > 0);
        self.samples.push((now, self.used.mb(), waiting));
        waited || waiting > 0
    }

    /// `what` completes "One application was".
    pub fn note(&mut self, what: String, job: &Job) {
        self.note_with(what, None, job);
    }

    pub fn note_refusal(&mut self, what: &str, error: &CallError, job: &Job) {
        self.note_with(what.to_owned(), Some(error.message.clone()), job);
    }

    pub fn note_with(&mut self, what: String, detail: Option<String>, job: &Job) {
        let first = || Note { jobs: Default::default(), first: job.id.clone(), detail };
        self.notes.entry(what).or_insert_with(first).jobs.insert(job.number);
    }

    /// No sample is taken while no application is live, and such a time counts as empty.
    fn timeline(&self, millis: Millis, total_mb: i64) -> Vec<Sample> {
        let spacing = self.samples.windows(2).map(|pair| pair[1].0 - pair[0].0).min().unwrap_or(1);
        let width = millis.div_ceil(POINTS).max(4 * spacing);
        let mut rest = &self.samples[..];
        let point = |number: u64| {
            let within;
            (within, rest) = rest.split_at(rest.partition_point(|sample| sample.0 < number * width));
            let mean = |figure: fn(&(Millis, i64, usize)) -> f64| {
                within.iter().fold(0.0, |sum, it| sum + figure(it)) / within.len().max(1) as f64
            };
            let (memory_utilisation, waiting_containers) =
                (mean(|it| it.1 as f64) / total_mb as f64, mean(|it| it.2 as f64));
            Sample { millis: millis.min(number * width), memory_utilisation, waiting_containers }
        };
        (1..=millis.div_ceil(width)).map(point).collect()
    }

    fn figures_by(&self, name: fn(&(Name, Name)) -> &Name) -> BTreeMap<Name, Vec<&GroupStats>> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        self.by_group
            .iter()
            .for_each(|(key, group)| groups.entry(name(key).clone()).or_default().push(group));
        groups
    }

    pub fn outcome(&self, setup: &ReplaySetup, view: &SchedulerView, millis: Millis) -> Outcome {
        let queue = |(name, by_group): (Name, Vec<&GroupStats>)| {
            let leaves = by_group.iter().flat_map(|it| &it.ran_in).filter_map(|path| view.queue(path));
            let below = leaves.map(|leaf| leaf.counters.millis_below_guarantee).max();
            let below_guarantee_millis = below
                .filter(|_| !matches!(view.config.kind, SchedulerKind::Fifo(_)))
                .map(|it| it.min(millis) as f64);
            (name, Figures { below_guarantee_millis, ..Figures::of(&by_group) })
        };
        let utilisation = |kind: usize| self.spent[kind] / (view.total[kind] as f64 * millis as f64).max(1.0);
        let note = |(what, Note { jobs, first, detail }): (&String, &Note)| {
            let (count, detail) =
                (jobs.len(), detail.as_ref().map(|it| format!(" {it}")).unwrap_or_default());
            let (verb, which) = if count == 1 { ("was", "") } else { ("were", "the first is ") };
            format!("{} {verb} {what} ({which}{first}).{detail}", counted(count, "application"))
        };
        Outcome {
            name: setup.name.clone(),
            scheduler: view.config.kind.name(),
            nodes: view.nodes,
            total: Amount::of(view.total, &view.config.types),
            millis,
            memory_utilisation: utilisation(MEMORY),
            vcore_utilisation: utilisation(VCORES),
            all: Figures::of(&self.by_group.values().collect::<Vec<_>>()),
            queues: self.figures_by(|key| &key.0).into_iter().map(queue).collect(),
            users: self
                .figures_by(|key| &key.1)
                .into_iter()
                .map(|(name, it)| (name, Figures::of(&it)))
                .collect(),
            timeline: self.timeline(millis, view.total.mb().max(1)),
            notes: self.notes.iter().map(note).collect(),
            timings: self.timings.clone(),
        }
    }
}
