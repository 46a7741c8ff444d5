//! Plays a story through the real actors, on one thread and a virtual clock.
//!
//! The player stands in for the nodes, the clients and the ApplicationMasters.

mod apps;
mod cluster;
mod nodes;
mod observation;
mod steps;

use std::path::{Path, PathBuf};

use actix::{System, SystemRunner};
use cluster::StoryCluster;
use heddle_actors::cluster::{CallError, Cluster, ClusterSetup, ErrorKind, LifecycleSettings};
use heddle_conf::{Report, Source};
use heddle_policy::AppId;
use heddle_policy::config::SchedulerConfig;
pub use observation::{Observation, ObservedApp, ObservedNode, ObservedQueue};
use serde::Serialize;
pub use steps::{Request, Step, Story, Submit};

#[derive(Debug, thiserror::Error)]
pub enum StoryError {
    #[error("{}: {cause}", file.display())]
    Unreadable { file: PathBuf, cause: Box<dyn std::error::Error + Send + Sync> },
    #[error(transparent)]
    Configuration(#[from] Report),
    #[error(transparent)]
    Stopped(#[from] CallError),
    #[error("after step {step} the scheduler's totals do not add up:\n{}", faults.join("\n"))]
    AuditFailed { step: usize, faults: Vec<String> },
}

/// A step that ended in an error.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Refused {
    pub step: usize,
    pub why: String,
}

/// All that a story has shown so far.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Played {
    pub observations: Vec<Observation>,
    pub refusals: Vec<Refused>,
}

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// False has the scheduler sort and visit everything on every offer.
    pub shortcuts: bool,
    /// Audits the scheduler state after every step.
    pub audit: bool,
}

pub struct Player {
    story: StoryCluster,
    system: SystemRunner,
    audits: bool,
    steps: usize,
    played: Played,
}

impl Player {
    /// A cluster with no nodes. Nothing times out unless `setup` says so.
    pub fn new(setup: ClusterSetup, audit: bool) -> Result<Self, StoryError> {
        let system = System::new();
        let story = system.block_on(StoryCluster::start(setup))?;
        Ok(Self { story, system, audits: audit, steps: 0, played: Played::default() })
    }

    /// [`Self::new`] on these queues, with Hadoop's defaults and no timeouts.
    pub fn with_config(config: SchedulerConfig, options: Options) -> Result<Self, StoryError> {
        let settings = as_in_stories(LifecycleSettings::default());
        let setup =
            ClusterSetup { settings, shortcuts: options.shortcuts, ..ClusterSetup::simulated(config.into()) };
        Self::new(setup, options.audit)
    }

    /// [`Self::new`] on the `conf` of a story's folder.
    pub fn in_folder(folder: &Path, options: Options) -> Result<Self, StoryError> {
        let loaded = heddle_conf::load(&Source::folder(folder.join("conf")))?;
        let setup = ClusterSetup {
            settings: as_in_stories(loaded.server.lifecycle.clone()),
            hosts: loaded.server.nodes.hosts.clone(),
            shortcuts: options.shortcuts,
            ..ClusterSetup::simulated(loaded.scheduler)
        };
        let mut player = Self::new(setup, options.audit)?;
        player.story.folder = folder.to_owned();
        Ok(player)
    }

    /// Plays one step, and lets all that it sets off settle. Returns why it was refused, if it was.
    pub fn play(&mut self, step: &Step) -> Result<Option<CallError>, StoryError> {
        if matches!(step, Step::Observe {}) {
            let seen = self.observe()?;
            self.played.observations.push(seen);
        }
        let outcome = self.system.block_on(self.story.play(step));
        self.close_step(outcome)
    }

    /// A `refresh` step that needs no files.
    pub fn refresh(&mut self, config: SchedulerConfig) -> Result<Option<CallError>, StoryError> {
        let outcome = self.system.block_on(self.story.refresh(config.into()));
        self.close_step(outcome)
    }

    fn close_step(&mut self, outcome: Result<(), CallError>) -> Result<Option<CallError>, StoryError> {
        let step = self.steps;
        self.steps += 1;
        let refusal = outcome.err();
        match &refusal {
            Some(error) if error.kind == ErrorKind::Stopping => return Err(error.clone().into()),
            Some(error) => self.played.refusals.push(Refused { step, why: error.message.clone() }),
            None => {}
        }
        self.system.block_on(self.story.settle())?;
        let faults = if self.audits { self.run(Cluster::audit_at_rest)? } else { Vec::new() };
        if faults.is_empty() { Ok(refusal) } else { Err(StoryError::AuditFailed { step, faults }) }
    }

    pub fn observe(&self) -> Result<Observation, StoryError> {
        let refused = self.played.refusals.iter().map(|refusal| refusal.step).collect();
        Ok(self.system.block_on(self.story.observe(refused))?)
    }

    /// For reading. The player does not learn of calls that are made in its nodes' or AMs' names.
    pub fn cluster(&self) -> &Cluster {
        &self.story.cluster
    }

    /// Awaits a call on the cluster, such as `player.run(Cluster::fresh_view)`.
    pub fn run<T>(&self, call: impl AsyncFnOnce(&Cluster) -> T) -> T {
        self.system.block_on(call(&self.story.cluster))
    }

    pub fn app_id(&self, name: &str) -> Option<AppId> {
        self.story.app(name).ok().map(|app| self.story.apps[app].id)
    }
}

fn as_in_stories(settings: LifecycleSettings) -> LifecycleSettings {
    LifecycleSettings { max_completed_apps: usize::MAX, ..settings.without_expiry() }
}

/// Plays the story in `folder` to its end.
pub fn play(folder: &Path, options: Options) -> Result<Played, StoryError> {
    let story = Story::read(&folder.join("steps.json"))?;
    let mut player = Player::in_folder(folder, options)?;
    for step in &story.steps {
        player.play(step)?;
    }
    Ok(player.played)
}
