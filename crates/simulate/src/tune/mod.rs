//! Searches for settings that meet goals. It searches on the earlier jobs of each queue, and judges on the later ones.

mod answer;
mod goal;
mod moves;
mod search;

use std::collections::BTreeMap;
use std::time::Duration;

pub use answer::Answer;
use answer::{BeforeAfter, GoalFigures, QueueFigures};
pub use goal::Goal;
use goal::is_within;
use heddle_api::text::counted;
use heddle_conf::{FileOverlay, Loaded, Source};
use heddle_policy::config::SchedulerKind;
use indicatif::ProgressBar;
use search::Search;

use crate::replay::{Figures, Outcome, ReplayError, replay};
use crate::workload::{Job, Workload};

/// A change must take this much off a figure of the held-out jobs.
const LEAST_GAIN: f64 = 0.1;

pub struct Question {
    pub workload: Workload,
    pub source: Source,
    pub loaded: Loaded,
    pub goals: Vec<Goal>,
    pub fewest_nodes: bool,
    pub budget: Duration,
}

#[derive(Debug, thiserror::Error)]
pub enum TuneError {
    #[error(
        "the goal {goal:?} names no queue with at least two applications, one to search on and one to judge by. The workload's queues are {queues}."
    )]
    TooFewJobs { goal: String, queues: String },
    #[error(
        "there is no capacity-scheduler.xml or allocation file to tune. Give their folder with --conf, or use --fewest-nodes."
    )]
    NoFile,
    #[error(
        "one replay takes so much of --budget that nothing could be tried. Give more time, or a shorter workload."
    )]
    NoTime,
    #[error(transparent)]
    Replay(#[from] ReplayError),
}

struct SchedulerFile {
    name: String,
    text: String,
    is_fair: bool,
}

impl SchedulerFile {
    fn of(loaded: &Loaded) -> Option<Self> {
        let (path, is_fair) = match loaded.scheduler.kind {
            SchedulerKind::Fifo(_) => return None,
            SchedulerKind::Capacity(_) => {
                (loaded.files.iter().find(|path| path.ends_with("capacity-scheduler.xml"))?, false)
            }
            SchedulerKind::Fair(_) => (loaded.allocation_file.as_ref()?, true),
        };
        let text = FileOverlay::copies_of(&[path.clone()].into()).into_values().next()?;
        Some(Self { name: path.file_name()?.to_string_lossy().into(), text, is_fair })
    }

    fn diff(&self, edits: &moves::Edits) -> String {
        let (new, mut options) = (moves::edited(&self.text, self.is_fair, edits), diffy::DiffOptions::new());
        options.set_original_filename(self.name.clone()).set_modified_filename(self.name.clone());
        if new == self.text { String::new() } else { options.create_patch(&self.text, &new).to_string() }
    }
}

/// By job: the last third of each queue's.
fn held_out(jobs: &[Job]) -> Vec<bool> {
    let mut counts = BTreeMap::<_, (usize, usize)>::new();
    jobs.iter().for_each(|job| counts.entry(&job.queue).or_default().0 += 1);
    let is_held_out = |job| {
        let (all, seen) = counts.entry(job).or_default();
        *seen += 1;
        *seen > (*all * 2 / 3).max(1)
    };
    jobs.iter().map(|job| &job.queue).map(is_held_out).collect()
}

pub fn tune(question: &Question, progress: &ProgressBar) -> Result<Answer, TuneError> {
    let Question { workload, goals, .. } = question;
    let held_out = held_out(&workload.jobs);
    let jobs = || workload.jobs.iter().zip(&held_out);
    if let Some(goal) =
        goals.iter().find(|goal| !jobs().any(|(job, &is_held)| is_held && is_within(&job.queue, &goal.queue)))
    {
        let queues = std::collections::BTreeSet::from_iter(workload.jobs.iter().map(|job| &*job.queue));
        return Err(TuneError::TooFewJobs {
            goal: goal.text.clone(),
            queues: Vec::from_iter(queues.into_iter().take(20)).join(", "),
        });
    }
    let searched = jobs()
        .filter(|(_, is_held)| !**is_held)
        .enumerate()
        .map(|(number, (job, _))| Job { number, ..job.clone() });
    let searched = Workload {
        jobs: searched.collect(),
        nodes: workload.nodes.clone(),
        labels: workload.labels.clone(),
        ..Workload::default()
    };

    let (mut search, today) = (Search::new(question, &searched, progress), workload.nodes.len());
    let (mut loaded, mut nodes, mut diff) = (question.loaded.clone(), today, String::new());
    if question.fewest_nodes {
        nodes = search.fewest_nodes()?.unwrap_or(today);
    } else {
        let file = SchedulerFile::of(&loaded).ok_or(TuneError::NoFile)?;
        let edits = search.settings(&file)?;
        (loaded, diff) = (question.load(&file, &edits).unwrap_or(loaded), file.diff(&edits));
    }

    // The held-out jobs run among all the others, so that they meet the backlog that they really met.
    let has_proposal = nodes != today || !diff.is_empty();
    let setups = [question.setup(question.loaded.clone(), None), question.setup(loaded, Some(nodes))];
    let outcomes = replay(workload, &setups[..1 + usize::from(has_proposal)], &ProgressBar::hidden())?;
    let (before, after) = (&outcomes[0], &outcomes[outcomes.len() - 1]);
    let proposed = goal_figures(question, &held_out, before, after);
    let gains = |it: &GoalFigures| {
        it.held_out_millis
            .before
            .zip(it.held_out_millis.after)
            .is_some_and(|(before, after)| after < before * (1.0 - LEAST_GAIN))
    };
    let holds = match question.fewest_nodes {
        true => proposed.iter().all(|it| it.is_met),
        false => {
            proposed.iter().any(gains)
                && proposed.iter().all(|it| it.is_met || !it.held_out_millis.is_worse())
        }
    };
    let is_better = has_proposal
        && after.all.failed_apps <= before.all.failed_apps
        && (holds || after.all.failed_apps < before.all.failed_apps);
    let after = if is_better { after } else { before };
    let goals = goal_figures(question, &held_out, before, after);
    let mut verdict = match (is_better, goals.iter().all(|it| it.is_met)) {
        (true, _) if question.fewest_nodes => {
            format!("The goals need {}. There are {today}.", counted(nodes, "node"))
        }
        (true, true) => "This change meets the goals.".to_owned(),
        (true, false) => "This change comes closer to the goals, but does not meet them all.".to_owned(),
        (false, _) if has_proposal => {
            "Nothing is better: what the search found did not hold for the held-out jobs.".to_owned()
        }
        (false, true) => "The goals are met already, and it found nothing better.".to_owned(),
        (false, false) if search.ran_out_of_time && search.replays == 1 => return Err(TuneError::NoTime),
        (false, false) if question.fewest_nodes => {
            "Nothing is better: no number of nodes that it tried meets the goals.".to_owned()
        }
        (false, false) => "Nothing is better: no change that it tried comes closer to the goals.".to_owned(),
    };
    verdict
        .extend(search.ran_out_of_time.then_some(" The time ran out, so a larger --budget may find more."));
    Ok(Answer {
        is_better,
        verdict,
        goals,
        queues: queue_figures(before, after),
        nodes: BeforeAfter { before: today, after: after.nodes },
        diff: if is_better { diff } else { String::new() },
        replays: search.replays,
        searched_apps: searched.jobs.len(),
        held_out_apps: workload.jobs.len() - searched.jobs.len(),
        estimates: workload.estimates.iter().chain(&after.notes).cloned().collect(),
    })
}

fn goal_figures(
    question: &Question,
    held_out: &[bool],
    before: &Outcome,
    after: &Outcome,
) -> Vec<GoalFigures> {
    let figures = |goal: &Goal| {
        let figure = |outcome: &Outcome, only_held_out: bool| {
            let jobs =
                question.workload.jobs.iter().filter(|job| {
                    is_within(&job.queue, &goal.queue) && (held_out[job.number] || !only_held_out)
                });
            goal.figure(jobs.map(|job| &outcome.timings[job.number]))
        };
        let [millis, held_out_millis] = [false, true]
            .map(|only| BeforeAfter { before: figure(before, only), after: figure(after, only) });
        let is_met = [millis, held_out_millis]
            .iter()
            .all(|it| it.after.is_some_and(|figure| figure <= goal.limit as f64));
        GoalFigures { goal: goal.text.clone(), limit_millis: goal.limit, millis, held_out_millis, is_met }
    };
    question.goals.iter().map(figures).collect()
}

fn queue_figures(before: &Outcome, after: &Outcome) -> Vec<QueueFigures> {
    let figures = |((queue, before), after): ((&heddle_policy::Name, &Figures), &Figures)| {
        let pair = |of: fn(&Figures) -> Option<f64>| BeforeAfter { before: of(before), after: of(after) };
        let times = [
            pair(|it| it.mean_wait_millis),
            pair(|it| it.p95_wait_millis),
            pair(|it| it.mean_completion_millis),
        ];
        let loses = times.iter().any(BeforeAfter::is_worse) || after.failed_apps > before.failed_apps;
        let [mean_wait_millis, p95_wait_millis, mean_completion_millis] = times;
        QueueFigures {
            queue: queue.to_string(),
            mean_wait_millis,
            p95_wait_millis,
            mean_completion_millis,
            loses,
        }
    };
    before.queues.iter().zip(after.queues.values()).map(figures).collect()
}
