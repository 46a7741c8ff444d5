//! What `heddle tune` found, in words and as JSON.

use std::fmt;

use heddle_api::table::Table;
use heddle_api::text::{counted, plain};
use serde::Serialize;

use crate::comparison::time;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Answer {
    /// Whether it proposes a change. If not, the figures for after are those for before.
    pub is_better: bool,
    pub verdict: String,
    pub goals: Vec<GoalFigures>,
    /// Each queue of the workload, over all its jobs.
    pub queues: Vec<QueueFigures>,
    pub nodes: BeforeAfter<usize>,
    /// A unified diff of the scheduler's file. It is empty if no setting changes.
    pub diff: String,
    pub replays: usize,
    pub searched_apps: usize,
    pub held_out_apps: usize,
    pub estimates: Vec<String>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct BeforeAfter<T> {
    pub before: T,
    pub after: T,
}

pub type Times = BeforeAfter<Option<f64>>;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GoalFigures {
    pub goal: String,
    pub limit_millis: u64,
    /// Over all its jobs, and over those that the search did not see.
    pub millis: Times,
    pub held_out_millis: Times,
    pub is_met: bool,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct QueueFigures {
    pub queue: String,
    pub mean_wait_millis: Times,
    pub p95_wait_millis: Times,
    pub mean_completion_millis: Times,
    pub loses: bool,
}

impl Times {
    /// By a tenth and a second at least, since less is within a replay's error.
    pub fn is_worse(&self) -> bool {
        self.before.zip(self.after).is_some_and(|(before, after)| after > (before * 1.1).max(before + 1000.0))
    }

    fn cell(&self, is_changed: bool) -> String {
        let [before, after] = [self.before, self.after].map(|it| it.map_or("-".to_owned(), time));
        if is_changed { format!("{before} to {after}") } else { before }
    }
}

/// The diff comes last, and `patch` and `heddle plan` pass over what precedes it.
impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cell = |times: &Times| times.cell(self.is_better);
        let mut goals = Table::new(&["GOAL", ">ALL JOBS", ">HELD-OUT JOBS", "MET"]);
        for it in &self.goals {
            goals.row([
                plain(&it.goal),
                cell(&it.millis),
                cell(&it.held_out_millis),
                if it.is_met { "yes" } else { "no" }.into(),
            ]);
        }
        writeln!(f, "{}\n\n{}", self.verdict, goals.lines())?;
        if self.is_better {
            let mut queues = Table::new(&["QUEUE", ">MEAN WAIT", ">95% WAIT", ">MEAN COMPLETION", ""]);
            for it in &self.queues {
                let [mean, p95, completion] =
                    [&it.mean_wait_millis, &it.p95_wait_millis, &it.mean_completion_millis].map(cell);
                queues.row([
                    plain(&it.queue),
                    mean,
                    p95,
                    completion,
                    if it.loses { "loses" } else { "" }.into(),
                ]);
            }
            writeln!(
                f,
                "{}{}",
                queues.lines(),
                if self.queues.iter().any(|it| it.loses) { "" } else { "No queue loses.\n" }
            )?;
        }
        let (searched, replays) =
            (counted(self.searched_apps, "application"), counted(self.replays, "replay"));
        writeln!(
            f,
            "It searched on {searched} in {replays}, and held out {}. Nothing was changed.",
            self.held_out_apps
        )?;
        self.estimates.iter().try_for_each(|estimate| writeln!(f, "Estimated: {}", plain(estimate)))?;
        if self.diff.is_empty() { Ok(()) } else { write!(f, "\n{}", self.diff) }
    }
}
