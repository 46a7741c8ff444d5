//! The agent's books: its applications and containers. They live on one thread, and no borrow spans an await.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::io::ErrorKind;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use heddle_policy::lifecycle::exit;
use heddle_policy::{AppId, ContainerId};
use heddle_wire::keys::NodeKeys;
use heddle_wire::messages as pb;
use rustix::process::Signal;
use tokio::sync::{Notify, watch};
use tokio::time::sleep;

use crate::cache::Cache;
use crate::cgroups::{Cgroups, Limits};
use crate::clock::{TokenClock, now};
use crate::container::Container;
use crate::health::Health;
use crate::host::Host;
use crate::journal::{AppRecord, ContainerRecord, End, Journal};
use crate::monitor::{Usage, killed_by_cgroup};
use crate::services::AuxService;
use crate::{container, folders, machine, processes, usercache};

/// How long a container that the ResourceManager has finished with is still known here, at least.
const MEMORY: Duration = Duration::from_secs(600);
const END_POLL: Duration = Duration::from_millis(20);

/// What the ResourceManager gave at registration.
pub struct Trust {
    pub rm_identifier: i64,
    pub container_keys: NodeKeys,
}

pub struct Node {
    pub host: Arc<Host>,
    pub journal: Journal,
    pub cache: Cache,
    pub cgroups: Option<Cgroups>,
    pub services: Vec<Rc<dyn AuxService>>,

    pub size: RefCell<pb::Resource>,
    pub trust: RefCell<Option<Trust>>,
    pub is_registered: watch::Sender<bool>,
    /// Whether a heartbeat has been answered, and so whether it is known which containers are to stop.
    pub has_orders: watch::Sender<bool>,
    pub token_clock: RefCell<TokenClock>,
    pub health: RefCell<Health>,
    pub usage: Cell<Usage>,
    /// Brings the next heartbeat forward.
    pub news: Notify,

    /// Until their logs are deleted.
    pub apps: RefCell<HashMap<AppId, AppRecord>>,
    /// Until the ResourceManager has taken note of their end.
    pub containers: RefCell<BTreeMap<ContainerId, Rc<Container>>>,
    /// After that, until their tokens could no longer start them again.
    pub past: RefCell<HashMap<ContainerId, Instant>>,
}

impl Node {
    /// Takes over what an earlier agent left running.
    pub fn recover(self: &Rc<Self>) {
        for (id, mut record) in self.journal.all::<ContainerId, ContainerRecord>() {
            let has_rebooted = record.boot.as_deref().zip(processes::boot_id()).is_some_and(|(a, b)| a != b);
            if has_rebooted {
                // The keeper's process id is another program's now.
                record.keeper = None;
            }
            let container = self.insert(Container::new(id, record));
            if container.is_live() && has_rebooted {
                actix::spawn(container::end_after_reboot(self.clone(), container));
            } else if container.is_live() {
                actix::spawn(container::resume(self.clone(), container));
            }
        }
        for (app, record) in self.journal.all::<AppId, AppRecord>() {
            for service in self.services.iter().filter(|_| record.ended_at.is_none()) {
                let data = record.service_data.get(service.name());
                if let Some(Err(why)) = data.map(|data| service.start_app(app, &record.tenant, data)) {
                    tracing::warn!(%app, why, "{} does not take the application back", service.name());
                }
            }
            if let Some(ended_at) = record.ended_at {
                let ago = Duration::from_millis(now().saturating_sub(ended_at));
                actix::spawn(self.clone().clear_away(app, ago));
            }
            self.host.apps.insert(app, record.tenant.clone());
            self.apps.borrow_mut().insert(app, record);
        }
        self.trim_cache();
        let is_known = |app| self.apps.borrow().contains_key(&app);
        let (node, unknown) = (self.clone(), usercache::unknown_apps(&self.host.layout, is_known));
        actix::spawn(async move {
            folders::remove(unknown).await;
            node.remove_unused_user_dirs();
        });
    }

    pub fn insert(&self, container: Container) -> Rc<Container> {
        let container = Rc::new(container);
        if container.is_live() {
            self.host.live.insert(container.id);
        }
        self.containers.borrow_mut().insert(container.id, container.clone());
        container
    }

    pub fn container(&self, id: ContainerId) -> Option<Rc<Container>> {
        self.containers.borrow().get(&id).cloned()
    }

    pub fn live(&self) -> Vec<Rc<Container>> {
        self.containers.borrow().values().filter(|container| container.is_live()).cloned().collect()
    }

    pub fn is_running(&self, app: AppId) -> bool {
        self.apps.borrow().get(&app).is_some_and(|app| app.ended_at.is_none())
    }

    pub fn running_apps(&self) -> Vec<AppId> {
        self.apps.borrow().keys().copied().filter(|app| self.is_running(*app)).collect()
    }

    pub fn save(&self, container: &Container) {
        self.journal.save(container.id, &*container.record());
    }

    pub fn service_metadata(&self) -> impl Iterator<Item = (&'static str, Vec<u8>)> {
        self.services.iter().map(|service| (service.name(), service.metadata()))
    }

    pub fn limits(&self, container: &Container) -> Limits {
        let settings = &self.host.settings.cgroups;
        let vcores = container.record().grant.resource.virtual_cores.max(1);
        let share = (f64::from(vcores) / f64::from(self.size.borrow().virtual_cores.max(1))).min(1.0);
        Limits {
            memory_bytes: settings.limits_memory.then(|| container.memory_bytes()),
            vcores: vcores as u64,
            max_cores: settings.strict_cpu.then(|| share * machine::cores_for_containers(settings)),
        }
    }

    /// Begins to stop a container. The first reason is the one that is reported.
    pub fn stop(&self, container: &Container, why: End) {
        if container.is_live() && container.record().stop.is_none() {
            container.change(|record| record.stop = Some(why));
            self.save(container);
            container.record().keeper.inspect(|keeper| keeper.signal(Signal::TERM));
            container.stopping.notify_one();
        }
    }

    pub fn resize(&self, container: &Container, granted: pb::Container) {
        container.change(|record| {
            (record.grant.resource, record.grant.version) = (granted.resource, granted.version)
        });
        self.save(container);
        let cgroup = container.record().cgroup.clone().filter(|_| container.is_live());
        match cgroup.map_or(Ok(()), |cgroup| cgroup.limit(self.limits(container))) {
            // Version 1 refuses a limit below what is in use, where version 2 kills.
            Err(error) if error.kind() == ErrorKind::ResourceBusy => {
                self.stop(container, killed_by_cgroup(container.id, container.memory_bytes()));
            }
            Err(error) => tracing::warn!(container = %container.id, %error, "could not resize the cgroup"),
            Ok(()) => {}
        }
    }

    /// Nothing of the container runs any more.
    pub fn complete(&self, container: &Container, end: End) {
        let why = end.diagnostics.lines().next().unwrap_or_default();
        tracing::info!(container = %container.id, status = end.status, why, "container ended");
        container.change(|record| record.end = Some(end));
        self.save(container);
        self.host.live.remove(&container.id);
        self.news.notify_one();
        self.trim_cache();
    }

    pub fn forget(&self, id: ContainerId) {
        let Some(container) = self.container(id).filter(|container| !container.is_live()) else { return };
        self.containers.borrow_mut().remove(&id);
        self.journal.forget(id);
        let (now, mut past) = (Instant::now(), self.past.borrow_mut());
        // Sweeping only when the map would grow keeps the cost of each entry constant.
        if past.len() == past.capacity() {
            past.retain(|_, until| *until >= now);
        }
        let expiry = container.record().grant.expiry_time_stamp;
        let life = expiry.saturating_sub(self.token_clock.borrow_mut().time_for(expiry));
        past.insert(id, now + MEMORY.max(Duration::from_millis(life.clamp(0, u32::MAX.into()) as u64)));
    }

    pub fn trim_cache(&self) {
        let in_use =
            self.live().into_iter().flat_map(|container| container.record().resources.clone()).collect();
        if self.cache.trim(&in_use, |app| self.is_running(app)) {
            self.remove_unused_user_dirs();
        }
    }

    fn remove_unused_user_dirs(&self) {
        let apps = self.apps.borrow();
        let is_busy = |app: &AppRecord, user: &str| app.ended_at.is_none() && app.tenant.user == user;
        let containers = self.live();
        usercache::remove_empty(&self.host.layout, |user| {
            apps.values().any(|app| is_busy(app, user))
                || containers.iter().any(|container| container.record().grant.app_submitter == user)
        });
    }

    pub fn end_app(self: &Rc<Self>, app: AppId) {
        let mut apps = self.apps.borrow_mut();
        let Some(record) = apps.get_mut(&app).filter(|record| record.ended_at.is_none()) else { return };
        record.ended_at = Some(now());
        record.service_data.clear();
        self.journal.save(app, record);
        actix::spawn(self.clone().clear_away(app, Duration::ZERO));
    }

    /// Stops the containers that `chosen` picks, and waits for their end.
    pub async fn stop_all(&self, chosen: impl Fn(ContainerId) -> bool, why: End) {
        let containers: Vec<_> = self.live().into_iter().filter(|container| chosen(container.id)).collect();
        containers.iter().for_each(|container| self.stop(container, why.clone()));
        while containers.iter().any(|container| container.is_live()) {
            sleep(END_POLL).await;
        }
    }

    pub async fn remove_files(&self, app: AppId) {
        let Some(user) = self.apps.borrow().get(&app).map(|record| record.tenant.user.clone()) else {
            return;
        };
        // After a restart this is asked of every application whose logs are kept.
        if self.host.layout.app_dirs(&user, app).any(|dir| dir.exists()) {
            folders::remove(self.host.layout.app_dirs(&user, app)).await;
            self.remove_unused_user_dirs();
        }
    }

    /// Removes what an ended application has left: its files at once, and its logs in due course.
    async fn clear_away(self: Rc<Self>, app: AppId, ended_ago: Duration) {
        let (settings, layout, began) = (&self.host.settings, &self.host.layout, Instant::now());
        let after = |wait: Duration| sleep(wait.saturating_sub(ended_ago + began.elapsed()));
        let why = End::new(exit::KILLED_AFTER_APP, "Container killed on application-finish event.");
        self.stop_all(|id| id.app() == app, why).await;
        self.services.iter().for_each(|service| service.stop_app(app));
        self.trim_cache();
        after(settings.debug_delay).await;
        self.remove_files(app).await;
        after(settings.log_retention).await;
        if !settings.expects_log_aggregation {
            folders::remove(layout.app_log_dirs(app)).await;
        } else if layout.app_log_dirs(app).any(|dir| dir.try_exists().unwrap_or(true)) {
            // Nothing has uploaded the logs, so they stay, with the record that says who may read them.
            return;
        }
        self.host.apps.remove(&app);
        self.apps.borrow_mut().remove(&app);
        self.journal.forget(app);
    }
}
