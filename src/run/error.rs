//! The ways in which a run fails, and their exit statuses.

use std::io;

use heddle_wire::client::{self, CallError, SubmitError};

/// Heddle failed, not the command. `env` and `timeout` use the same status.
pub const NOT_RUN: u8 = 125;

/// A shell adds the number of the signal that ended a command to this.
pub const SIGNALLED: u8 = 128;

#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error("cannot send {}: {cause}", path.display())]
    File { path: std::path::PathBuf, cause: std::io::Error },
    #[error("the command is too long: once quoted it may take {max_bytes} bytes.")]
    CommandTooLong { max_bytes: usize },
    #[error("this account has no name: set HADOOP_USER_NAME.")]
    NoUserName,
    #[error("cannot listen for signals: {0}")]
    Signals(io::Error),
    #[error("{}", describe(.0))]
    Call(#[from] CallError),
    /// The scheduler refused or ended the application.
    #[error("{diagnostics}")]
    Ended { diagnostics: String },
    #[error("nothing can be started on {node}: {why}")]
    NodeUnavailable { node: String, why: String },
    #[error("the output cannot be written: {0}")]
    Output(io::Error),
}

/// A refusal is worded for the user already, so it is shown without its Java class.
fn describe(CallError { method, address, cause }: &CallError) -> String {
    match cause {
        client::Error::Remote(refusal) => refusal.message.clone(),
        failure @ client::Error::Kerberos(_) => failure.to_string(),
        cause => format!("{address} does not answer {method}: {cause}"),
    }
}

impl From<SubmitError> for RunError {
    fn from(error: SubmitError) -> Self {
        match error {
            SubmitError::Call(error) => Self::Call(error),
            SubmitError::NoToken { diagnostics, .. } => Self::Ended { diagnostics },
        }
    }
}

/// Why a run ends before its copies have.
pub enum Stop {
    Signal(u8),
    OutputClosed,
    Failed(RunError),
}

impl From<RunError> for Stop {
    fn from(error: RunError) -> Self {
        Self::Failed(error)
    }
}
