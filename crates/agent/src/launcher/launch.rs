//! From an accepted container to a keeper that runs it.

use std::io::{self, ErrorKind};
use std::path::PathBuf;

use futures_util::future::try_join_all;
use heddle_policy::lifecycle::exit;
use heddle_wire::messages as pb;
use tokio::io::AsyncWriteExt;
use tokio::process::Child;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use super::container_dirs::{ContainerDirs, ResourceLink};
use super::{POLL, environment, runtime};
use crate::cache::Requester;
use crate::container::Container;
use crate::container_exit::ContainerExit;
use crate::context::AppOwner;
use crate::keeper::KeeperConfig;
use crate::node_manager::NodeManager;
use crate::process_tag::ProcessTag;
use crate::{health_checker, keeper, layout};

const GPU: &str = "yarn.io/gpu";

/// What a container was started with.
pub struct Launch {
    pub owner: AppOwner,
    pub links: Vec<ResourceLink>,
    pub context: pb::ContainerLaunchContext,
}

pub fn not_launched(cause: impl std::fmt::Display) -> ContainerExit {
    ContainerExit::new(exit::NONE, format!("The container could not be launched: {cause}"))
}

pub fn interrupted() -> ContainerExit {
    ContainerExit::new(exit::ABORTED, "The agent or the keeper stopped before the container was launched.")
}

impl Launch {
    /// The launch of a container that was accepted and has run nothing.
    pub fn unfinished(node: &NodeManager, container: &Container) -> Option<Self> {
        let context = node.state_store.load_launch(container.id)?;
        let links = context
            .local_resources
            .iter()
            .map(|entry| ResourceLink::read(entry).ok())
            .collect::<Option<_>>()?;
        Some(Self { owner: node.context.apps.get(&container.id.app())?.clone(), links, context })
    }

    pub async fn start(&self, node: &NodeManager, container: &Container) -> Result<Child, ContainerExit> {
        self.check_runtime(node).map_err(not_launched)?;
        let mut disks = node.health.borrow().usable();
        let work_dir = loop {
            let failure = match self.prepare(node, container, &disks).await {
                Ok(work_dir) => break work_dir,
                Err(failure) if container.record().stop.is_some() => return Err(failure),
                Err(failure) => failure,
            };
            // A disk may have failed since the last check, and the others may do.
            health_checker::check_disks(node).await;
            let before = std::mem::replace(&mut disks, node.health.borrow().usable());
            if before.iter().flatten().all(|disk| disks.iter().flatten().any(|other| other == disk)) {
                return Err(failure);
            }
            node.remove_work_dir(container).await;
        };
        self.start_keeper(node, container, work_dir).await.map_err(|cause| match cause.kind() {
            ErrorKind::BrokenPipe => interrupted(),
            _ => not_launched(cause),
        })
    }

    fn check_runtime(&self, node: &NodeManager) -> Result<(), runtime::NoRuntime> {
        let settings = &node.context.settings;
        let own = self.context.environment.iter().map(|variable| (&*variable.key, &*variable.value));
        let of_admin = settings.admin_env.iter().map(|(name, value)| (&**name, &**value));
        let (default, ban) = (settings.default_runtime.as_deref(), settings.host_runtime_ban.as_deref());
        runtime::check(&own.chain(of_admin).collect(), default, ban)
    }

    /// Fetches the resources, and returns the working folder.
    async fn prepare(
        &self,
        node: &NodeManager,
        container: &Container,
        [local_dirs, log_dirs]: &[Vec<PathBuf>; 2],
    ) -> Result<PathBuf, ContainerExit> {
        let (id, owner) = (container.id, &self.owner);
        tracing::debug!(resources = self.links.len(), "localizing");
        let stopped = || container.record().stop.clone().map_or(Ok(()), Err);
        let index = id.number as usize + id.app().number as usize;
        let pick = |disks: &[PathBuf]| disks.get(index % disks.len().max(1)).cloned();
        let Some((root, log_root)) = pick(local_dirs).zip(pick(log_dirs)) else {
            let report = node.health.borrow().status(&node.context).health_report;
            return Err(ContainerExit::new(
                exit::DISKS_FAILED,
                format!("The node has no usable disk: {report}"),
            ));
        };

        let requester = Requester::new(owner, &container.record().token);
        let fetch = async |link: &ResourceLink| {
            let target = node.cache.get(&link.resource, &requester, &root).await;
            Ok((link.name.clone(), target.map_err(|why| ContainerExit::new(exit::NONE, why.to_string()))?))
        };
        let gather = async {
            let links = try_join_all(self.links.iter().map(&fetch)).await?;
            take_gpus(node, container).await.map(|()| links)
        };
        stopped()?;
        let links = tokio::select! {
            links = gather => links?,
            () = container.stopping.notified() => Vec::new(),
        };
        stopped()?;
        if !links.is_empty() {
            node.trim_cache();
        }

        let work_dir = layout::app_dir(&root, &owner.user, id.app()).join(id.to_string());
        let dirs = ContainerDirs {
            account: owner.account.clone(),
            app_dirs: local_dirs.iter().map(|root| layout::app_dir(root, &owner.user, id.app())).collect(),
            user_dirs: local_dirs.iter().map(|root| layout::user_dir(root, &owner.user)).collect(),
            work_dir: work_dir.clone(),
            log_dir: log_root.join(id.app().to_string()).join(id.to_string()),
            links,
        };
        let script = environment::script(node, container, self, &dirs).text().map_err(not_launched)?;
        let tokens = self.context.tokens.clone();
        let built = spawn_blocking(move || dirs.build(&script, tokens)).await;
        built.map_err(not_launched)?.map_err(|cause| match cause.kind() {
            ErrorKind::StorageFull => ContainerExit { status: exit::DISKS_FAILED, ..not_launched(cause) },
            _ => not_launched(cause),
        })?;
        stopped().map(|()| work_dir)
    }

    /// The keeper is in the state store before it has its config, so nothing runs that a restart would not find.
    async fn start_keeper(
        &self,
        node: &NodeManager,
        container: &Container,
        work_dir: PathBuf,
    ) -> io::Result<Child> {
        let (name, tag) = (container.id.to_string(), ProcessTag::new());
        let (mut child, keeper) = keeper::spawn(&name)?;
        tracing::debug!(keeper = keeper.pid, work_dir = %work_dir.display(), "launching");
        let cgroup = node.cgroups.as_ref().map(|cgroups| cgroups.of(&name));
        container.change(|it| (it.keeper, it.tag, it.cgroup) = (Some(keeper), tag, cgroup.clone()));
        node.save(container);
        if let Some((cgroups, cgroup)) = node.cgroups.as_ref().zip(cgroup.as_ref()) {
            cgroups.create(cgroup, node.limits(container))?;
        }
        let config = KeeperConfig {
            account: self.owner.account.clone(),
            work_dir,
            cgroup,
            kill_delay: node.context.settings.kill_delay,
            tag,
            agent_pid: std::process::id(),
            unwatched_timeout: node.context.settings.unwatched_timeout,
            record_file: node.state_store.record_file(&name),
            launch_file: node.state_store.launch_file(&name),
            result_file: node.state_store.result_file(&name),
        };
        if let Some(mut input) = child.stdin.take() {
            input.write_all(&serde_json::to_vec(&config)?).await?;
        }
        Ok(child)
    }
}

/// The scheduler gives a GPU away as soon as it takes it back, so its last holder may still be stopping.
async fn take_gpus(node: &NodeManager, container: &Container) -> Result<(), ContainerExit> {
    let all = &node.context.settings.gpus;
    let wanted = container
        .record()
        .token
        .resource
        .resource_value_map
        .iter()
        .find(|it| it.key == GPU)
        .map(|it| it.value);
    let Some(wanted) = wanted.filter(|count| *count > 0).map(|count| count as usize) else { return Ok(()) };
    if wanted > all.len() {
        return Err(not_launched(format!("it needs {wanted} GPUs, and the node has {}", all.len())));
    }
    container.change(|record| record.gpus.clear());
    loop {
        let taken: Vec<_> = node.live().iter().flat_map(|other| other.record().gpus.clone()).collect();
        let free: Vec<_> = all.iter().copied().filter(|gpu| !taken.contains(gpu)).take(wanted).collect();
        if free.len() == wanted {
            container.change(|record| record.gpus = free);
            return Ok(());
        }
        sleep(POLL).await;
    }
}
