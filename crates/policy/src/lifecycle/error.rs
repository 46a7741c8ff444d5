//! Why a call was turned down. A call that is turned down changes nothing.

use crate::request::{Refusal, RefusalKind};
use crate::{AppId, AttemptId, ContainerId, NodeId};

/// Edges map the kind to a status, an exception or a node action.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct CallError {
    pub kind: ErrorKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// A field that can never be right.
    Invalid,
    /// A size, count, location or blacklist entry that can never be served.
    InvalidAsk,
    /// `*` in a blacklist, for which Hadoop has an exception of its own.
    InvalidBlacklist,
    InvalidLabel,
    /// A release of another attempt's container.
    InvalidRelease,
    /// The queue is unknown, ambiguous or not a leaf, or a placement rule rejected the app.
    NoQueue,
    /// The queue is stopped, or a limit on applications is reached.
    QueueClosed,
    Denied,
    /// This scheduler has no such feature.
    Unsupported,
    UnknownApp,
    /// The attempt never was, or has ended.
    UnknownAttempt,
    UnknownContainer,
    /// A node that hears this registers again.
    UnknownNode,
    /// A node that hears this shuts down.
    NodeBarred,
    /// The AM has to register first.
    NotRegistered,
    AlreadyRegistered,
    /// A response id that is neither the last nor the one before. A node registers again.
    OutOfSequence,
    /// The application's state does not allow the call.
    WrongState,
    /// The server is shutting down.
    Stopping,
    /// The store is failing, so the change cannot be acknowledged.
    Unsaved,
    /// Another server leads, or may.
    Standby,
}

impl ErrorKind {
    /// The spelling of each code is part of the API.
    pub fn code(self) -> &'static str {
        match self {
            Self::Invalid => "INVALID",
            Self::InvalidAsk | Self::InvalidBlacklist => "INVALID_ASK",
            Self::InvalidLabel => "INVALID_LABEL",
            Self::InvalidRelease => "INVALID_RELEASE",
            Self::NoQueue => "NO_QUEUE",
            Self::QueueClosed => "QUEUE_CLOSED",
            Self::Denied => "DENIED",
            Self::Unsupported => "UNSUPPORTED",
            Self::UnknownApp => "UNKNOWN_APP",
            Self::UnknownAttempt => "UNKNOWN_ATTEMPT",
            Self::UnknownContainer => "UNKNOWN_CONTAINER",
            Self::UnknownNode => "UNKNOWN_NODE",
            Self::NodeBarred => "NODE_BARRED",
            Self::NotRegistered => "NOT_REGISTERED",
            Self::AlreadyRegistered => "ALREADY_REGISTERED",
            Self::OutOfSequence => "OUT_OF_SEQUENCE",
            Self::WrongState => "WRONG_STATE",
            Self::Stopping => "STOPPING",
            Self::Unsaved => "UNSAVED",
            Self::Standby => "STANDBY",
        }
    }

    /// Whether the same call may succeed later, or at another server.
    pub fn is_passing(self) -> bool {
        matches!(self, Self::Stopping | Self::Unsaved | Self::Standby)
    }

    /// `why` is the store's fault.
    pub fn unsaved(why: impl std::fmt::Display) -> CallError {
        Self::Unsaved.because(format!("Nothing was changed: {why}"))
    }

    pub fn because(self, message: impl Into<String>) -> CallError {
        CallError { kind: self, message: message.into() }
    }
}

impl CallError {
    pub fn unknown_app(app: AppId) -> Self {
        ErrorKind::UnknownApp.because(format!("Application with id '{app}' doesn't exist in RM."))
    }

    pub fn unknown_attempt(attempt: AttemptId) -> Self {
        ErrorKind::UnknownAttempt
            .because(format!("Application attempt {attempt} doesn't exist or has ended."))
    }

    pub fn unknown_container(container: ContainerId) -> Self {
        ErrorKind::UnknownContainer.because(format!("Container with id '{container}' doesn't exist in RM."))
    }

    pub fn unknown_node(node: &NodeId) -> Self {
        ErrorKind::UnknownNode.because(format!("Node {node} is not registered."))
    }

    pub fn barred_node(node: &NodeId) -> Self {
        ErrorKind::NodeBarred
            .because(format!("Node {node} is excluded from the cluster, and must shut down."))
    }
}

impl From<Refusal> for CallError {
    fn from(refusal: Refusal) -> Self {
        let kind = match refusal.kind {
            RefusalKind::InvalidAsk => ErrorKind::InvalidAsk,
            RefusalKind::InvalidBlacklist => ErrorKind::InvalidBlacklist,
            RefusalKind::InvalidLabel => ErrorKind::InvalidLabel,
            RefusalKind::NoQueue => ErrorKind::NoQueue,
            RefusalKind::Denied => ErrorKind::Denied,
            RefusalKind::QueueClosed => ErrorKind::QueueClosed,
            RefusalKind::UnknownApp => ErrorKind::UnknownApp,
            RefusalKind::Unsupported => ErrorKind::Unsupported,
        };
        kind.because(refusal.message)
    }
}
