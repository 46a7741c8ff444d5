//! The player as the story's clients and ApplicationMasters.

use std::sync::Arc;

use heddle_actors::cluster::{
    AllocateReply, AllocateRequest, AmFinish, AmRegistration, AppRecord, AppState, CallError, CallResult,
    ErrorKind, FinalStatus, Submission, exit,
};
use heddle_policy::acl::Identity;
use heddle_policy::container::Container;
use heddle_policy::request::{Ask, AskKey, Resize, SchedulerRequest};
use heddle_policy::{AppId, AttemptId, Name, Resources};

use super::cluster::StoryCluster;
use super::{Request, Submit};

pub struct StoryApp {
    pub name: Name,
    pub id: AppId,
    pub owner: Identity,
    /// What its AM last heard.
    pub reply: Arc<AllocateReply>,
}

impl StoryCluster {
    /// Its position in [`Self::apps`].
    pub fn app(&self, name: &str) -> CallResult<usize> {
        let unknown =
            || ErrorKind::UnknownApp.because(format!("No application called {name} has been accepted."));
        self.app_positions.get(name).copied().ok_or_else(unknown)
    }

    pub fn record(&self, app: usize) -> CallResult<Arc<AppRecord>> {
        let id = self.apps[app].id;
        self.cluster.app(id).ok_or_else(|| CallError::unknown_app(id))
    }

    pub async fn submit(&mut self, step: &Submit) -> CallResult<()> {
        if self.app(&step.app).is_ok() {
            return Err(
                ErrorKind::Invalid.because(format!("The story already has an application {}.", step.app))
            );
        }
        let am_size = match (step.unmanaged, step.am_mb) {
            (true, _) => None,
            (false, Some(mb)) => Some(self.amount(mb, step.am_vcores.unwrap_or(1), &step.am_resources)?),
            (false, None) => {
                return Err(ErrorKind::Invalid.because("A submission needs am_mb, or unmanaged."));
            }
        };
        let groups = step.groups.clone().unwrap_or_else(|| vec![step.user.clone()]);
        let (id, owner) = (self.cluster.new_app_id(), Identity { user: step.user.clone(), groups });
        let mut submission = Submission {
            name: step.app.clone(),
            priority: step.priority,
            tags: step.tags.clone(),
            label: step.label.clone(),
            lifetime: step.lifetime.and_then(|seconds| seconds.try_into().ok()),
            max_attempts: step.max_attempts,
            keep_containers: step.keep_containers,
            ..Submission::new(id, owner.clone(), &step.queue, am_size)
        };
        submission.am_asks.iter_mut().for_each(|ask| ask.label = step.am_label.clone());
        let record = self.cluster.submit(submission).await?;
        self.app_positions.insert(step.app.clone(), self.apps.len());
        self.apps.push(StoryApp { name: step.app.clone(), id, owner, reply: Arc::default() });
        if step.unmanaged {
            self.register(record.attempt().id).await?;
        }
        Ok(())
    }

    pub async fn launch_master(&mut self, container: &Container) -> CallResult<()> {
        self.start_container(container);
        self.cluster.am_launched(container.id.attempt);
        match self.register(container.id.attempt).await {
            // It ended before it could start.
            Err(error) if error.kind == ErrorKind::UnknownAttempt => Ok(()),
            outcome => outcome,
        }
    }

    async fn register(&mut self, attempt: AttemptId) -> CallResult<()> {
        self.cluster.register_am(attempt, AmRegistration::default()).await?;
        if let Ok(app) = self.apps.binary_search_by_key(&attempt.app, |app| app.id) {
            self.apps[app].reply = Arc::default();
        }
        Ok(())
    }

    /// One allocate call. The AM launches what it is granted.
    async fn allocate(
        &mut self,
        app: usize,
        scheduler_request: SchedulerRequest,
    ) -> CallResult<Arc<AllocateReply>> {
        let request = AllocateRequest {
            response_id: self.apps[app].reply.response_id,
            scheduler_request,
            ..Default::default()
        };
        let reply = self.cluster.allocate(self.record(app)?.attempt().id, request).await?;
        reply.granted.iter().for_each(|container| self.start_container(container));
        self.apps[app].reply = reply.clone();
        Ok(reply)
    }

    pub async fn collect_all(&mut self) -> CallResult<()> {
        for app in 0..self.apps.len() {
            if self.record(app).is_ok_and(|record| record.state == AppState::Running) {
                self.allocate(app, SchedulerRequest::default()).await?;
            }
        }
        self.settle().await
    }

    pub async fn ask(
        &mut self,
        app: usize,
        requests: &[Request],
        add: &[Name],
        remove: &[Name],
    ) -> CallResult<()> {
        let ask = |request: &Request| {
            Ok(Ask {
                key: AskKey { priority: request.priority, request_id: request.id },
                location: request.location.clone(),
                size: self.amount(request.mb, request.vcores, &request.resources)?,
                count: request.count,
                relax: request.relax,
                label: request.label.clone(),
            })
        };
        let asks = requests.iter().map(ask).collect::<CallResult<_>>()?;
        let scheduler_request = SchedulerRequest {
            asks,
            blacklist_additions: add.into(),
            blacklist_removals: remove.into(),
            ..SchedulerRequest::default()
        };
        self.allocate(app, scheduler_request).await.map(drop)
    }

    /// Newest first. The AM collects before it looks, since only a container that it has launched can end.
    async fn newest_tasks(&mut self, app: usize, count: usize) -> CallResult<Vec<Arc<Container>>> {
        self.allocate(app, SchedulerRequest::default()).await?;
        let containers = self.cluster.containers(self.apps[app].id).await?;
        let tasks: Vec<_> =
            containers.into_iter().rev().filter(|container| !container.is_am).take(count).collect();
        if tasks.len() < count {
            let why = format!(
                "{} has {} containers besides its AM, not {count}.",
                self.apps[app].name,
                tasks.len()
            );
            return Err(ErrorKind::UnknownContainer.because(why));
        }
        Ok(tasks)
    }

    pub async fn complete(&mut self, app: usize, count: usize) -> CallResult<()> {
        for task in self.newest_tasks(app, count).await? {
            self.exit_container(&task, exit::SUCCESS).await?;
        }
        Ok(())
    }

    pub async fn release(&mut self, app: usize, count: usize) -> CallResult<()> {
        let releases = self.newest_tasks(app, count).await?.iter().map(|task| task.id).collect();
        self.allocate(app, SchedulerRequest { releases, ..SchedulerRequest::default() }).await.map(drop)
    }

    pub async fn resize_container(&mut self, app: usize, size: Resources) -> CallResult<()> {
        let newest = self.newest_tasks(app, 1).await?;
        let resizes =
            newest.iter().map(|task| Resize { container: task.id, version: task.version, size }).collect();
        match self
            .allocate(app, SchedulerRequest { resizes, ..SchedulerRequest::default() })
            .await?
            .resize_faults
            .first()
        {
            Some((_, fault)) => {
                Err(ErrorKind::InvalidAsk.because(format!("The resize was refused: {fault:?}.")))
            }
            None => Ok(()),
        }
    }

    pub async fn fail_master(&mut self, app: usize, status: i32) -> CallResult<()> {
        let record = self.record(app)?;
        let master = record.attempt().am_container.as_ref().filter(|_| record.state == AppState::Running);
        let none =
            || ErrorKind::WrongState.because(format!("{} has no running AM container.", record.details.name));
        self.exit_container(master.ok_or_else(none)?, status).await
    }

    pub async fn finish(&mut self, app: usize) -> CallResult<()> {
        let record = self.record(app)?;
        let finish =
            AmFinish { status: FinalStatus::Succeeded, diagnostics: String::new(), tracking_url: None };
        self.cluster.finish_am(record.attempt().id, finish).await?;
        match &record.attempt().am_container {
            Some(master) => self.exit_container(master, exit::SUCCESS).await,
            None => Ok(()),
        }
    }
}
