//! Clients, who submit and kill, and hold the scheduler to what it has acknowledged.

use heddle_actors::cluster::*;
use heddle_policy::AppId;
use heddle_testing::scene::{ann, gib};
use rand::Rng;
use rand::rngs::SmallRng;

use super::masters::Master;
use super::network::{Reply, Request};
use super::world::World;

/// How a job asks for its tasks all together.
#[derive(Clone, Copy, PartialEq)]
pub enum Gang {
    ByTag,
    InItsCalls,
}

#[derive(Default)]
pub struct Job {
    /// `None` until it is first submitted.
    pub id: Option<AppId>,
    pub task_gib: i64,
    pub tasks_left: u32,
    pub gang: Option<Gang>,
    queue: &'static str,
    is_unmanaged: bool,
    keeps_containers: bool,
    /// The step at which it is submitted.
    due: u32,
    pub is_acknowledged: bool,
    /// Its owner wants it killed.
    pub is_doomed: bool,
    /// Its unmanaged AM has died.
    pub may_fail: bool,
    /// Its kill or its AM's `finishApplicationMaster` has been acknowledged.
    pub has_ended: bool,
    is_seen_ended: bool,
}

impl Job {
    pub fn new(random: &mut SmallRng) -> Self {
        let gang = [Some(Gang::ByTag), Some(Gang::InItsCalls), None, None][random.random_range(0..4)];
        Self {
            task_gib: random.random_range(1..=2),
            // A gang must fit in the cluster all at once.
            tasks_left: random.random_range(1..=if gang.is_some() { 8 } else { 12 }),
            gang,
            queue: ["a", "b"][random.random_range(0..2)],
            is_unmanaged: random.random_bool(0.3),
            keeps_containers: random.random_bool(0.3),
            due: random.random_range(0..25),
            ..Self::default()
        }
    }

    pub fn needs_containers(&self) -> bool {
        !self.is_doomed && self.tasks_left > 0
    }
}

impl World {
    pub fn job(&self, app: AppId) -> &Job {
        self.jobs.iter().find(|job| job.id == Some(app)).unwrap()
    }

    pub fn job_mut(&mut self, app: AppId) -> &mut Job {
        self.jobs.iter_mut().find(|job| job.id == Some(app)).unwrap()
    }

    pub fn next_client_request(&mut self, number: usize) -> Option<Request> {
        if self.jobs[number].id.is_none() && self.jobs[number].due <= self.second {
            let id = self.cluster.new_app_id();
            assert!(self.jobs.iter().all(|job| job.id != Some(id)), "{id} is handed out twice");
            self.jobs[number].id = Some(id);
        }
        let job = &self.jobs[number];
        let id = job.id?;
        if job.is_acknowledged {
            return (job.is_doomed && !job.has_ended).then_some(Request::Kill(id));
        }
        Some(Request::Submit(Box::new(Submission {
            // Longer than any story, and shorter than a step of the wall clock.
            lifetime: Some(1000),
            keep_containers: job.keeps_containers && !job.is_unmanaged,
            tags: Vec::from_iter((job.gang == Some(Gang::ByTag)).then(|| "heddle.gang".into())),
            ..Submission::new(id, ann(), job.queue, (!job.is_unmanaged).then(|| gib(1)))
        })))
    }

    pub fn client_hears(&mut self, number: usize, request: Request, reply: Reply) {
        let job = &mut self.jobs[number];
        match (request, reply) {
            (Request::Submit(app), Reply::Done) => {
                job.is_acknowledged = true;
                self.masters.extend(job.is_unmanaged.then(|| Master::new(app.id.attempt(1), None)));
            }
            (Request::Kill(id), Reply::Done) => {
                let state = self.disk.app(id).unwrap().record.state;
                assert!(state.is_final(), "the kill of {id} was acknowledged, and is not on disk");
                job.has_ended = true;
            }
            (_, Reply::Refused(ErrorKind::Unsaved | ErrorKind::QueueClosed)) => {}
            (request, reply) => panic!("{request:?} was answered with {reply:?}"),
        }
    }

    pub fn assert_nothing_acknowledged_is_lost(&self) {
        for job in self.jobs.iter().filter(|job| job.is_acknowledged) {
            let id = job.id.unwrap();
            let app = self.cluster.app(id).unwrap_or_else(|| panic!("{id} was acknowledged, and is lost"));
            assert!(app.state.is_final() || !job.has_ended, "{id} had ended, and is {}", app.state);
        }
    }

    /// A kill and an AM's last call are in force only once they are stored, so a refusal leaves neither.
    pub fn assert_no_end_is_unstored(&mut self) {
        for job in self.jobs.iter_mut().filter(|job| !job.is_seen_ended) {
            let Some(app) = job.id.and_then(|id| self.cluster.app(id)) else { continue };
            if matches!(app.state, AppState::Killed | AppState::Finished) {
                job.is_seen_ended = true;
                let stored = self.disk.app(app.id).unwrap().record.state;
                assert_eq!(app.state, stored, "{} is not as the store has it. {}", app.id, app.outcome);
            }
        }
    }

    pub fn is_done(&self, job: &Job) -> bool {
        let app = job.id.and_then(|id| self.cluster.app(id));
        app.is_some_and(|app| job.is_acknowledged && app.attempt().state.is_final())
    }

    pub fn assert_each_job_ended_as_it_should(&self) {
        for job in &self.jobs {
            let app = self.cluster.app(job.id.unwrap()).unwrap();
            let is_right = match app.state {
                AppState::Finished => job.tasks_left == 0,
                AppState::Killed => job.is_doomed,
                _ => job.may_fail,
            };
            assert!(is_right, "{} is {}: {}", app.id, app.state, app.outcome);
        }
    }
}
