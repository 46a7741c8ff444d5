//! From an accepted container to a keeper that runs it.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use heddle_conf::{DockerSettings, GPU};
use heddle_files::Location;
use heddle_policy::lifecycle::exit;
use heddle_wire::messages as pb;
use tokio::process::Child;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use super::container_dirs::{ContainerDirs, ResourceLink};
use super::{POLL, environment, image, keeper_start, runtime};
use crate::cache::Requester;
use crate::container::Container;
use crate::container_exit::ContainerExit;
use crate::context::AppOwner;
use crate::node_manager::NodeManager;
use crate::security::file_tokens;
use crate::{health_checker, layout};

const SYSTEM_CREDENTIALS_WAIT: Duration = Duration::from_secs(3);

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
        let variables = environment::own(&node.context, &self.context);
        let docker = runtime::choose(&variables, &node.context.settings).map_err(not_launched)?;
        if container.is_am() {
            self.check_staging(&variables).map_err(not_launched)?;
        }
        let mut disks = node.health.borrow().usable();
        loop {
            let failure = match self.prepare(node, container, &disks, docker).await {
                Ok(()) => break,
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
        }
        keeper_start::start(node, container).await.map_err(|cause| match cause.kind() {
            ErrorKind::BrokenPipe => interrupted(),
            _ => not_launched(cause),
        })
    }

    /// Fetches the resources, and makes the working folder.
    async fn prepare(
        &self,
        node: &NodeManager,
        container: &Container,
        [local_dirs, log_dirs]: &[Vec<PathBuf>; 2],
        docker: Option<&DockerSettings>,
    ) -> Result<(), ContainerExit> {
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

        let requester = self.requester(node, container).await;
        let fetch = async |link: &ResourceLink| {
            let target = node.cache.get(&link.resource, &requester, &root).await;
            Ok((link.name.clone(), target.map_err(|why| ContainerExit::new(exit::NONE, why.to_string()))?))
        };
        let gather = async {
            let links = try_join_all(self.links.iter().map(&fetch)).await?;
            if let Some(services) =
                node.java_services.as_ref().filter(|_| !self.context.service_data.is_empty())
            {
                services.settled().await.map_err(not_launched)?;
            }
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
            readers: node.java_services.as_ref().and_then(|services| services.group()),
        };
        let script = environment::script(node, container, self, &dirs, docker.is_some());
        let text = script.text().map_err(not_launched)?;
        let image = match docker {
            Some(docker) => {
                Some(image::prepare(node, container, docker, &dirs, &script).await.map_err(not_launched)?)
            }
            None => None,
        };
        let tokens = self.context.tokens.clone();
        let built = spawn_blocking(move || dirs.build(&text, tokens)).await;
        built.map_err(not_launched)?.map_err(|cause| match cause.kind() {
            ErrorKind::StorageFull => ContainerExit { status: exit::DISKS_FAILED, ..not_launched(cause) },
            _ => not_launched(cause),
        })?;
        container.change(|record| (record.work_dir, record.image) = (Some(work_dir), image));
        stopped()
    }

    /// Tokens that the ResourceManager has fetched come with a heartbeat, which a launch may be ahead of.
    async fn requester(&self, node: &NodeManager, container: &Container) -> Requester {
        let uses_kerberos = node.context.security.uses_kerberos();
        let tokens = if uses_kerberos { file_tokens(&self.context) } else { Vec::new() };
        let is_on_hdfs = |link: &ResourceLink| matches!(&*link.resource.location.scheme, "hdfs" | "viewfs");
        let deadline = Instant::now() + SYSTEM_CREDENTIALS_WAIT;
        loop {
            let requester = Requester::new(&node.context, &self.owner, &container.record().token, &tokens);
            if !(uses_kerberos && requester.tokens.is_empty() && self.links.iter().any(is_on_hdfs))
                || Instant::now() >= deadline
            {
                return requester;
            }
            node.heartbeat_now.notify_one();
            sleep(SYSTEM_CREDENTIALS_WAIT / 10).await;
        }
    }

    /// Spark's AM would start, and then say only that a file does not exist.
    fn check_staging(&self, variables: &BTreeMap<String, String>) -> io::Result<()> {
        let folder = variables.get("SPARK_YARN_STAGING_DIR").map(|text| Location::parse(text));
        let Some(Location { path, .. }) = folder.filter(|folder| folder.scheme == "file") else {
            return Ok(());
        };
        match self.owner.account.run_as(|| fs::metadata(path.join("."))) {
            Err(refusal) if refusal.kind() == ErrorKind::PermissionDenied => Err(io::Error::other(format!(
                "Spark has staged its files in {}, which the container's account (user id {}) may not enter. Run both \
                 Heddle and spark-submit as one ordinary user, or put spark.yarn.stagingDir on HDFS, or add \
                 --conf spark.yarn.unmanagedAM.enabled=true in client mode",
                path.display(),
                self.owner.account.uid,
            ))),
            _ => Ok(()),
        }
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
        let free: Vec<_> =
            all.iter().map(|gpu| gpu.index).filter(|gpu| !taken.contains(gpu)).take(wanted).collect();
        if free.len() == wanted {
            container.change(|record| record.gpus = free);
            return Ok(());
        }
        sleep(POLL).await;
    }
}
