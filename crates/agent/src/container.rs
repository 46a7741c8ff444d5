//! One container that this node has accepted.

use std::cell::{Cell, Ref, RefCell};
use std::collections::BTreeMap;
use std::time::Instant;

use heddle_policy::ContainerId;
use heddle_policy::lifecycle::exit;
use heddle_wire::container_use::ContainerUse;
use heddle_wire::messages::{self as pb, SignalContainerCommand};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::sync::Notify;
use tokio::task::spawn_blocking;
use tracing::Span;

use crate::container_exit::ContainerExit;
use crate::processes::{ProcessRoot, ProcessTable};
use crate::state_store::NmContainerRecord;
use crate::use_meter::UseMeter;

/// Lets one container be followed through the log.
pub fn container_span(id: ContainerId) -> Span {
    tracing::debug_span!(parent: None, "app", id = %id.app(), container = %id)
}

pub struct Container {
    pub id: ContainerId,
    record: RefCell<NmContainerRecord>,
    pub stopping: Notify,
    pub meter: RefCell<UseMeter>,
    /// Set while it is paused for filling a disk.
    pub is_paused: Cell<bool>,
    /// The resources that it has asked for since it started, by their links' names.
    pub localizations: RefCell<BTreeMap<String, pb::LocalizationStatus>>,
}

impl Container {
    pub fn new(id: ContainerId, record: NmContainerRecord) -> Self {
        Self {
            id,
            record: RefCell::new(record),
            stopping: Notify::new(),
            meter: RefCell::default(),
            is_paused: Cell::new(false),
            localizations: RefCell::default(),
        }
    }

    pub fn record(&self) -> Ref<'_, NmContainerRecord> {
        self.record.borrow()
    }

    pub fn change(&self, change: impl FnOnce(&mut NmContainerRecord)) {
        change(&mut self.record.borrow_mut());
    }

    pub fn is_live(&self) -> bool {
        self.record().end.is_none()
    }

    pub fn memory_bytes(&self) -> u64 {
        (self.record().token.resource.memory.max(0) as u64).saturating_mul(1 << 20)
    }

    /// A container counts as running from the moment that it is accepted.
    pub fn status(&self) -> pb::ContainerStatus {
        let record = self.record();
        let state =
            if record.end.is_some() { pb::ContainerState::Complete } else { pb::ContainerState::Running };
        let ContainerExit { status, diagnostics } =
            record.end.clone().unwrap_or(ContainerExit::new(exit::NONE, ""));
        pb::ContainerStatus {
            container_id: record.token.container_id,
            state: state.into(),
            diagnostics: Some(diagnostics),
            exit_status: status,
            capability: Some(record.token.resource.clone()),
        }
    }

    /// What it has used since the last call.
    pub fn take_use(&self) -> Option<ContainerUse> {
        let record = self.record();
        let report = ContainerUse {
            container: record.token.container_id,
            is_am: self.is_am(),
            priority: record.token.priority.priority,
            mb: record.token.resource.memory.try_into().unwrap_or(0),
            vcores: record.token.resource.virtual_cores.try_into().unwrap_or(0),
            ran_out_of_memory: record
                .end
                .as_ref()
                .is_some_and(|end| end.status == exit::OVER_PHYSICAL_MEMORY),
            ..ContainerUse::default()
        };
        self.meter.borrow_mut().take(report, record.end.is_some(), Instant::now())
    }

    pub fn is_am(&self) -> bool {
        self.record().token.container_type() == pb::ContainerType::ApplicationMaster
    }

    pub fn process_root(&self) -> Option<ProcessRoot> {
        let record = self.record();
        match record.image {
            Some(_) => record.image_process.map(ProcessRoot::First),
            None => record.keeper.map(ProcessRoot::Keeper),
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
        if let Some(image) = self.record().image.clone() {
            return drop(actix::spawn(async move { image.signal(signal).await }));
        }
        spawn_blocking(move || {
            let tree = ProcessTable::read().take_descendants(keeper.pid);
            let shell = tree.iter().min_by_key(|process| (process.starttime, process.pid));
            shell.and_then(|shell| Pid::from_raw(shell.pid)).map(|group| kill_process_group(group, signal))
        });
    }
}
