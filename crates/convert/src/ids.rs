//! Ids and states.

use heddle_policy::config::QueueState;
use heddle_policy::lifecycle::app::{AppState, AttemptState, FinalStatus};
use heddle_policy::lifecycle::node::{NodeState, Signal};
use heddle_policy::lifecycle::{CallError, ErrorKind};
use heddle_policy::{AppId, AttemptId, ContainerId, NodeId};
use heddle_wire::messages as pb;

/// A value with a counterpart on the wire.
pub trait Wired: Sized {
    type Wire;

    fn to_wire(&self) -> Self::Wire;
    fn from_wire(wire: Self::Wire) -> Self;
}

// The casts keep every bit, so an id that was never issued comes back as it was sent, and names nothing.
impl Wired for AppId {
    type Wire = pb::ApplicationId;

    fn to_wire(&self) -> Self::Wire {
        pb::ApplicationId { id: self.number as i32, cluster_timestamp: self.cluster_timestamp as i64 }
    }

    fn from_wire(id: Self::Wire) -> Self {
        Self { cluster_timestamp: id.cluster_timestamp as u64, number: id.id as u32 }
    }
}

impl Wired for AttemptId {
    type Wire = pb::ApplicationAttemptId;

    fn to_wire(&self) -> Self::Wire {
        pb::ApplicationAttemptId { application_id: self.app.to_wire(), attempt_id: self.number as i32 }
    }

    fn from_wire(id: Self::Wire) -> Self {
        AppId::from_wire(id.application_id).attempt(id.attempt_id as u32)
    }
}

impl Wired for ContainerId {
    type Wire = pb::ContainerId;

    fn to_wire(&self) -> Self::Wire {
        pb::ContainerId { app_attempt_id: self.attempt.to_wire(), id: self.number as i64 }
    }

    fn from_wire(id: Self::Wire) -> Self {
        Self { attempt: AttemptId::from_wire(id.app_attempt_id), number: id.id as u64 }
    }
}

/// Pairs the variants of two enums, by name unless another is given.
macro_rules! wired_enum {
    ($ours:ident = $theirs:ident { $($our:ident $(: $their:ident)?),* $(,)? }) => {
        impl Wired for $ours {
            type Wire = pb::$theirs;

            fn to_wire(&self) -> Self::Wire {
                match self {
                    $(Self::$our => wired_enum!(@their $theirs $our $($their)?)),*
                }
            }

            fn from_wire(wire: Self::Wire) -> Self {
                match wire {
                    $(wired_enum!(@their $theirs $our $($their)?) => Self::$our),*
                }
            }
        }
    };
    (@their $theirs:ident $our:ident) => { pb::$theirs::$our };
    (@their $theirs:ident $our:ident $their:ident) => { pb::$theirs::$their };
}

wired_enum!(
    AppState =
        YarnApplicationState { New, NewSaving, Submitted, Accepted, Running, Finished, Failed, Killed }
);
wired_enum!(FinalStatus = FinalApplicationStatus { Undefined, Succeeded, Failed, Killed, Ended });
wired_enum!(
    NodeState =
        NodeState { New, Running, Unhealthy, Decommissioning, Decommissioned, Lost, Rebooted, Shutdown }
);
wired_enum!(QueueState = QueueState { Running, Draining, Stopped });
wired_enum!(
    Signal = SignalContainerCommand { ThreadDump: OutputThreadDump, GracefulShutdown, ForcefulShutdown }
);

pub fn attempt_state(state: AttemptState) -> pb::YarnApplicationAttemptState {
    use pb::YarnApplicationAttemptState as Wire;
    match state {
        AttemptState::Scheduled => Wire::Scheduled,
        AttemptState::Allocated => Wire::Allocated,
        AttemptState::Launched => Wire::Launched,
        AttemptState::Running => Wire::Running,
        AttemptState::Finishing => Wire::Finishing,
        AttemptState::Finished => Wire::Finished,
        AttemptState::Failed => Wire::Failed,
        AttemptState::Killed => Wire::Killed,
    }
}

pub fn put_node(id: &NodeId) -> pb::NodeId {
    pb::NodeId { host: id.host.to_string(), port: id.port.into() }
}

pub fn read_node(id: &pb::NodeId) -> Result<NodeId, CallError> {
    Ok(NodeId { host: id.host.as_str().into(), port: read_port(id.port)? })
}

pub fn read_port(port: i32) -> Result<u16, CallError> {
    port.try_into().map_err(|_| ErrorKind::Invalid.because(format!("{port} is not a port number.")))
}
