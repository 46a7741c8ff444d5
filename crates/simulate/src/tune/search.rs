//! Climbs from the current settings towards the goals, or halves its way to the fewest nodes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use heddle_api::text::counted;
use heddle_conf::{FileOverlay, Loaded, Source};
use heddle_policy::Resources;
use indicatif::ProgressBar;

use super::goal::is_within;
use super::moves::{Edits, edited, moves, reductions};
use super::{Question, SchedulerFile};
use crate::replay::{Outcome, ReplayError, ReplaySetup, replay};
use crate::workload::{MAX_NODES, Workload};

/// It aims this far inside each goal, so that other days' work meets it too.
const MARGIN: f64 = 0.8;
/// Replays are less exact than this, in the logarithm of a time.
const NOISE: f64 = 0.03;
/// What doubling everyone's completion time counts for, against doubling the figure in a goal.
const HARM_WEIGHT: f64 = 0.25;

#[derive(Clone, Copy)]
pub struct Score {
    failed: usize,
    /// Zero once every goal is met, with its margin.
    miss: f64,
    harm: f64,
}

impl Score {
    fn beats(&self, other: &Self, by: f64) -> bool {
        let cost = |it: &Self| it.miss + HARM_WEIGHT * it.harm;
        // Failing slow jobs would improve every figure.
        self.failed < other.failed || self.failed == other.failed && cost(self) + by < cost(other)
    }
}

pub struct Search<'a> {
    question: &'a Question,
    workload: &'a Workload,
    progress: &'a ProgressBar,
    began: Instant,
    /// Of the last round of replays.
    round: Duration,
    pub replays: usize,
    pub ran_out_of_time: bool,
}

impl Question {
    /// `None` if the result is not valid.
    pub(super) fn load(&self, file: &SchedulerFile, edits: &Edits) -> Option<Loaded> {
        let texts = [(file.name.clone(), edited(&file.text, file.is_fair, edits))].into();
        let overlay = FileOverlay { texts, in_use: self.loaded.files.clone(), ..FileOverlay::default() };
        heddle_conf::load(&Source { overlay: Some(Arc::new(overlay)), ..self.source.clone() }).ok()
    }

    pub(super) fn setup(&self, loaded: Loaded, nodes: Option<usize>) -> ReplaySetup {
        let nodes = self.workload.cluster(nodes, None, None);
        ReplaySetup { name: "tune".into(), loaded, nodes, renamed: BTreeMap::new(), keeps_timings: true }
    }
}

impl<'a> Search<'a> {
    pub fn new(question: &'a Question, workload: &'a Workload, progress: &'a ProgressBar) -> Self {
        Self {
            question,
            workload,
            progress,
            began: Instant::now(),
            round: Duration::ZERO,
            replays: 0,
            ran_out_of_time: false,
        }
    }

    fn score(&self, outcome: &Outcome) -> Score {
        let miss = self.question.goals.iter().map(|goal| {
            let jobs = self
                .workload
                .jobs
                .iter()
                .zip(&outcome.timings)
                .filter(|(job, _)| is_within(&job.queue, &goal.queue));
            goal.figure(jobs.map(|(_, timing)| timing))
                .map_or(0.0, |figure| (figure / (goal.limit as f64 * MARGIN)).ln().max(0.0))
        });
        Score {
            failed: outcome.all.failed_apps,
            miss: miss.sum(),
            harm: outcome.all.mean_completion_millis.unwrap_or(1.0).max(1.0).ln(),
        }
    }

    /// It keeps time for this round, and for the longer one that judges the answer.
    fn has_time(&mut self) -> bool {
        self.ran_out_of_time |= self.began.elapsed() + self.round * 3 > self.question.budget;
        !self.ran_out_of_time
    }

    fn run(&mut self, setups: &[ReplaySetup]) -> Result<Vec<Score>, ReplayError> {
        let began = Instant::now();
        let outcomes = replay(self.workload, setups, &ProgressBar::hidden())?;
        (self.round, self.replays) = (began.elapsed(), self.replays + setups.len());
        self.progress.set_position(self.began.elapsed().as_millis() as u64);
        self.progress.set_message(counted(self.replays, "replay"));
        Ok(outcomes.iter().map(|outcome| self.score(outcome)).collect())
    }

    /// The best of the candidates that there is time for.
    fn best(
        &mut self,
        file: &SchedulerFile,
        candidates: Vec<Edits>,
    ) -> Result<Option<(Edits, Loaded, Score)>, ReplayError> {
        let mut best: Option<(Edits, Loaded, Score)> = None;
        for some in candidates.chunks(thread::available_parallelism().map_or(1, usize::from)) {
            if !self.has_time() {
                break;
            }
            let valid = some.iter().filter_map(|edits| {
                Some((edits, self.question.setup(self.question.load(file, edits)?, None)))
            });
            let (edits, setups): (Vec<_>, Vec<_>) = valid.unzip();
            for ((edits, score), setup) in edits.into_iter().zip(self.run(&setups)?).zip(setups) {
                if best.as_ref().is_none_or(|(.., best)| score.beats(best, 0.0)) {
                    best = Some((edits.clone(), setup.loaded, score));
                }
            }
        }
        Ok(best)
    }

    pub fn settings(&mut self, file: &SchedulerFile) -> Result<Edits, ReplayError> {
        let question = self.question;
        let (mut edits, mut loaded) = (Edits::new(), question.loaded.clone());
        let mut score = self.run(&[question.setup(loaded.clone(), None)])?[0];
        let favoured = Vec::from_iter(question.goals.iter().map(|goal| &*goal.queue));
        let cluster = self
            .workload
            .nodes
            .iter()
            .fold(Resources::NONE, |sum, node| sum + Resources::new(node.size.mb, node.size.vcores));
        let mut tried = BTreeSet::from([Edits::new()]);
        while score.miss > 0.0 {
            let steps = moves(&loaded, &favoured, cluster)
                .into_iter()
                .map(|step| edits.clone().into_iter().chain(step).collect::<Edits>());
            let candidates = steps.filter(|it| tried.insert(it.clone())).collect();
            let Some(better) = self.best(file, candidates)?.filter(|(.., it)| {
                it.beats(&score, NOISE) && (it.miss < score.miss || it.failed < score.failed)
            }) else {
                break;
            };
            (edits, loaded, score) = better;
        }
        // What has made no difference is left as it was.
        while let Some((fewer, ..)) =
            self.best(file, reductions(&edits))?.filter(|(.., it)| !score.beats(it, NOISE))
        {
            edits = fewer;
        }
        Ok(edits)
    }

    /// `None` if no number up to eight times today's meets the goals. More nodes are taken never to do harm.
    pub fn fewest_nodes(&mut self) -> Result<Option<usize>, ReplayError> {
        let (question, now) = (self.question, self.workload.nodes.len());
        let today = self.run(&[question.setup(question.loaded.clone(), None)])?[0];
        let (mut too_few, mut enough) = if today.miss == 0.0 { (0, Some(now)) } else { (now, None) };
        while let nodes = enough.map_or(too_few * 2, |enough| usize::midpoint(too_few, enough))
            && nodes > too_few
            && nodes <= (now * 8).min(MAX_NODES)
            && self.has_time()
        {
            let score = self.run(&[question.setup(question.loaded.clone(), Some(nodes))])?[0];
            if score.miss == 0.0 && score.failed <= today.failed {
                enough = Some(nodes)
            } else {
                too_few = nodes
            }
        }
        Ok(enough)
    }
}
