//! Sets the outcomes of replays side by side: as JSON, as tables, and as a page.

mod best;
mod charts;
mod page;
mod text;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use heddle_api::text::{counted, grouped, span};
use heddle_policy::Name;
use serde::Serialize;

pub use self::best::Best;
use crate::replay::{Figures, Outcome};

/// Tables and charts show this many queues, and as many users. The JSON has them all.
const SHOWN: usize = 25;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Comparison {
    pub file: String,
    pub source: &'static str,
    pub apps: usize,
    /// Without the AMs'.
    pub containers: usize,
    pub estimates: Vec<String>,
    pub runs: Vec<Outcome>,
    /// `None` for a single run.
    pub best: Option<Best>,
}

/// A figure, and how it is written.
struct Measure<T> {
    title: &'static str,
    of: fn(&T) -> Option<f64>,
    shown: fn(f64) -> String,
}

impl<T> Measure<T> {
    const fn new(title: &'static str, of: fn(&T) -> Option<f64>, shown: fn(f64) -> String) -> Self {
        Self { title, of, shown }
    }

    fn cell(&self, subject: &T) -> String {
        (self.of)(subject).map_or("-".to_owned(), self.shown)
    }
}

impl Measure<Figures> {
    /// A mean leaves out what never finished, and so looks better for it.
    fn cell_with_failures(&self, figures: &Figures) -> String {
        match figures.failed_apps {
            failed @ 1.. if self.title.starts_with("Mean") => {
                format!("{} ({} failed)", self.cell(figures), grouped(failed))
            }
            _ => self.cell(figures),
        }
    }
}

pub(crate) fn time(millis: f64) -> String {
    if millis > 0.0 && millis < 9950.0 {
        format!("{:.1}s", millis / 1000.0)
    } else {
        span(millis as u64 + 500)
    }
}

fn percent(part: f64) -> String {
    format!("{:.0}%", part * 100.0)
}

fn count(count: f64) -> String {
    grouped(count.round() as i64)
}

fn gib_hours(mb_seconds: f64) -> String {
    if mb_seconds == 0.0 { "0".to_owned() } else { format!("{:.2} GiB-h", mb_seconds / 1024.0 / 3600.0) }
}

const WAIT: Measure<Figures> = Measure::new("Mean wait", |it| it.mean_wait_millis, time);
const COMPLETION: Measure<Figures> = Measure::new("Mean completion", |it| it.mean_completion_millis, time);
const BELOW: Measure<Figures> = Measure::new("Below guarantee", |it| it.below_guarantee_millis, time);

static OF_A_GROUP: [Measure<Figures>; 11] = [
    Measure::new("Apps", |it| Some(it.apps as f64), count),
    Measure::new("Finished", |it| Some(it.finished_apps as f64), count),
    WAIT,
    Measure::new("95% wait", |it| it.p95_wait_millis, time),
    COMPLETION,
    Measure::new("95% completion", |it| it.p95_completion_millis, time),
    BELOW,
    Measure::new("On its host", |it| it.node_local, percent),
    Measure::new("In its rack", |it| it.rack_local, percent),
    Measure::new("Preempted", |it| Some(it.preempted_containers as f64), count),
    Measure::new("Work lost", |it| Some(it.lost_mb_seconds), gib_hours),
];

static OF_A_RUN: [Measure<Outcome>; 4] = [
    Measure::new("Nodes", |it| Some(it.nodes as f64), count),
    Measure::new("Time taken", |it| Some(it.millis as f64), time),
    Measure::new("Memory used", |it| Some(it.memory_utilisation), percent),
    Measure::new("Vcores used", |it| Some(it.vcore_utilisation), percent),
];

/// The queues or the users, each with its figures in every run.
struct Breakdown<'a> {
    noun: &'static str,
    groups: Vec<(&'a Name, Vec<&'a Figures>)>,
    left_out: usize,
}

impl Breakdown<'_> {
    /// Those that have a figure for some group.
    fn measures(&self) -> Vec<&'static Measure<Figures>> {
        let figures = || self.groups.iter().flat_map(|(_, runs)| runs);
        OF_A_GROUP.iter().filter(|measure| figures().any(|it| (measure.of)(it).is_some())).collect()
    }

    fn footnote(&self) -> Option<String> {
        (self.left_out > 0).then(|| {
            format!("The JSON has {} more, with fewer containers.", counted(self.left_out, self.noun))
        })
    }
}

impl Comparison {
    fn summary(&self) -> String {
        let (apps, containers) = (counted(self.apps, "application"), counted(self.containers, "container"));
        format!("{} is {}, with {apps} and {containers}.", self.file, self.source)
    }

    /// Each row is a title, and a cell for each run.
    fn overview(&self) -> Vec<(&'static str, Vec<String>)> {
        let row = |cell: &dyn Fn(&Outcome) -> String| self.runs.iter().map(cell).collect();
        let mut rows = vec![("Scheduler", row(&|run| run.scheduler.to_owned()))];
        rows.extend(OF_A_RUN.iter().map(|it| (it.title, row(&|run| it.cell(run)))));
        let known = OF_A_GROUP.iter().filter(|it| self.runs.iter().any(|run| (it.of)(&run.all).is_some()));
        rows.extend(known.map(|it| (it.title, row(&|run| it.cell_with_failures(&run.all)))));
        rows
    }

    fn breakdown(&self, noun: &'static str, part: fn(&Outcome) -> &BTreeMap<Name, Figures>) -> Breakdown<'_> {
        let names = self.runs.iter().take(1).flat_map(|run| part(run).keys());
        let mut groups: Vec<(_, Vec<_>)> = names
            .map(|name| (name, self.runs.iter().filter_map(|run| part(run).get(name)).collect()))
            .collect();
        groups.sort_by_key(|(_, runs)| Reverse(runs.iter().map(|it| it.containers).max()));
        let left_out = groups.drain(SHOWN.min(groups.len())..).count();
        groups.sort_by_key(|(name, _)| *name);
        Breakdown { noun, groups, left_out }
    }

    fn breakdowns(&self) -> [Breakdown<'_>; 2] {
        [self.breakdown("queue", |run| &run.queues), self.breakdown("user", |run| &run.users)]
    }

    fn notes(&self) -> impl Iterator<Item = (&str, &str)> {
        self.runs.iter().flat_map(|run| run.notes.iter().map(|note| (&*run.name, &**note)))
    }
}
