//! The life of one container: fetch, prepare, launch, wait, clear up.

mod diagnostics;
mod environment;
mod launch;
mod runtime;
mod workspace;

use std::cell::{Cell, Ref, RefCell};
use std::rc::Rc;
use std::time::Duration;

pub use diagnostics::is_lost;
use heddle_policy::ContainerId;
use heddle_policy::lifecycle::exit;
use heddle_wire::messages::{self as pb, SignalContainerCommand};
pub use launch::Launch;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::sync::Notify;
use tokio::task::spawn_blocking;
use tokio::time::sleep;
pub use workspace::Link;

use crate::journal::{ContainerRecord, End};
use crate::keeper::Outcome;
use crate::node::Node;
use crate::processes::{ProcessId, Table};
use crate::{folders, health, keeper, mark, monitor, space};

const POLL: Duration = Duration::from_millis(100);
const SWEEPS: usize = 50;

pub struct Container {
    pub id: ContainerId,
    record: RefCell<ContainerRecord>,
    pub stopping: Notify,
    /// Set while it is paused for filling a disk.
    pub is_paused: Cell<bool>,
}

impl Container {
    pub fn new(id: ContainerId, record: ContainerRecord) -> Self {
        Self { id, record: RefCell::new(record), stopping: Notify::new(), is_paused: Cell::new(false) }
    }

    pub fn record(&self) -> Ref<'_, ContainerRecord> {
        self.record.borrow()
    }

    pub fn change(&self, change: impl FnOnce(&mut ContainerRecord)) {
        change(&mut self.record.borrow_mut());
    }

    pub fn is_live(&self) -> bool {
        self.record().end.is_none()
    }

    pub fn memory_bytes(&self) -> u64 {
        (self.record().grant.resource.memory.max(0) as u64).saturating_mul(1 << 20)
    }

    /// A container counts as running from the moment that it is accepted.
    pub fn status(&self) -> pb::ContainerStatus {
        let record = self.record();
        let state =
            if record.end.is_some() { pb::ContainerState::Complete } else { pb::ContainerState::Running };
        let End { status, diagnostics } = record.end.clone().unwrap_or(End::new(exit::NONE, ""));
        pb::ContainerStatus {
            container_id: record.grant.container_id,
            state: state.into(),
            diagnostics: Some(diagnostics),
            exit_status: status,
        }
    }

    /// Signals the process group of the container's command.
    pub fn signal(&self, command: SignalContainerCommand) {
        let Some(keeper) = self.record().keeper.filter(|keeper| keeper.is_alive()) else { return };
        let signal = match command {
            SignalContainerCommand::OutputThreadDump => Signal::QUIT,
            SignalContainerCommand::GracefulShutdown => Signal::TERM,
            SignalContainerCommand::ForcefulShutdown => Signal::KILL,
        };
        spawn_blocking(move || {
            let tree = Table::read().take_descendants(keeper.pid);
            let shell = tree.iter().min_by_key(|process| (process.starttime, process.pid));
            shell.and_then(|shell| Pid::from_raw(shell.pid)).map(|group| kill_process_group(group, signal))
        });
    }

    async fn remove_work_dir(&self, node: &Node) {
        let user = self.record().grant.app_submitter.clone();
        let app_dirs = node.host.layout.app_dirs(&user, self.id.app());
        folders::remove(app_dirs.map(|dir| dir.join(self.id.to_string()))).await;
    }
}

pub async fn run(node: Rc<Node>, container: Rc<Container>, launch: Launch) {
    let started = launch.start(&node, &container).await;
    drop(launch);
    let failure = match started {
        Ok(mut keeper) => {
            drop(keeper.wait().await);
            None
        }
        Err(failure) => Some(failure),
    };
    finish(&node, &container, failure).await;
}

/// Follows a container that an earlier agent accepted, and launches it if that agent did not.
pub async fn resume(node: Rc<Node>, container: Rc<Container>) {
    let keeper = container.record().keeper;
    if container.record().stop.is_some() {
        keeper.inspect(|keeper| keeper.signal(Signal::TERM));
    }
    while keeper.is_some_and(|keeper| keeper.is_alive()) {
        sleep(POLL).await;
    }
    let outcome = keeper::outcome(&node.journal.result_file(container.id));
    let Some(launch) = Launch::unfinished(&node, &container).filter(|_| outcome.is_none()) else {
        return finish(&node, &container, keeper.is_none().then(launch::interrupted)).await;
    };
    container.change(|record| record.keeper = None);
    container.remove_work_dir(&node).await;
    // The ResourceManager may have given the container up meanwhile.
    let mut has_orders = node.has_orders.subscribe();
    if container.record().stop.is_none() {
        tokio::select! {
            _ = has_orders.wait_for(|has_orders| *has_orders) => {}
            () = container.stopping.notified() => {}
        }
    }
    run(node, container, launch).await;
}

/// Reports a container that was accepted before the machine restarted.
pub async fn end_after_reboot(node: Rc<Node>, container: Rc<Container>) {
    finish(&node, &container, None).await;
}

/// Kills what `find` finds until nothing is left, within reason.
async fn sweep(find: impl AsyncFn() -> Vec<ProcessId>) {
    for _ in 0..SWEEPS {
        let found = find().await;
        if found.is_empty() {
            return;
        }
        found.into_iter().for_each(|process| process.signal(Signal::KILL));
        sleep(POLL).await;
    }
}

async fn finish(node: &Node, container: &Container, failure: Option<End>) {
    let ContainerRecord { cgroup, keeper, mark, .. } = container.record().clone();
    let id = container.id;
    let outcome = keeper::outcome(&node.journal.result_file(id));
    // A keeper that has left no outcome was killed, and whatever it kept is loose.
    if let Some(keeper) = keeper.filter(|_| outcome.is_none()) {
        sweep(async || spawn_blocking(move || mark::survivors(id, keeper, mark)).await.unwrap_or_default())
            .await;
    }
    let mut over_memory = None;
    if let Some(cgroup) = cgroup {
        let members = async || cgroup.members().into_iter().filter_map(ProcessId::of).collect();
        sweep(members).await;
        over_memory =
            cgroup.was_over_its_limit().then(|| monitor::killed_by_cgroup(id, container.memory_bytes()));
        if let Err(error) = cgroup.remove() {
            tracing::warn!(container = %id, %error, "could not remove the cgroup");
        }
    }
    // The file holds the job's credentials.
    let never_ran = std::fs::remove_file(node.journal.launch_file(id)).is_ok();
    let known = container.record().stop.clone().or(over_memory).or(failure);
    let mut end = known.unwrap_or_else(|| match outcome {
        Some(Outcome::Exited(0)) => End::new(exit::SUCCESS, ""),
        Some(Outcome::Exited(code)) => End::new(code, diagnostics::of_failure(&node.host, id, code)),
        Some(Outcome::NotStarted(cause)) => launch::not_launched(cause),
        Some(Outcome::Stopped(why)) => End::new(exit::ABORTED, format!("The container was stopped: {why}.")),
        None if never_ran => launch::interrupted(),
        None => diagnostics::lost(),
    });
    let delay = node.host.settings.debug_delay;
    if end.status != exit::SUCCESS {
        let note = space::cut_logs(node, container).await;
        if note.is_some() || container.is_paused.get() {
            end.diagnostics += &note.unwrap_or_default();
            // The room comes back first, or the node would call itself too full as it falls idle.
            if delay.is_zero() {
                container.remove_work_dir(node).await;
            }
            health::check_disks(node).await;
        }
    }
    node.complete(container, end);

    sleep(delay).await;
    container.remove_work_dir(node).await;
}
