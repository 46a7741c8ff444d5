//! Why a test could not be run.

use std::path::PathBuf;

use heddle_wire::client::{CallError, SubmitError};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Usage(String),
    #[error("{call}: {cause}")]
    Call { call: String, cause: String },
    #[error("cannot write {}: {cause}", path.display())]
    Write { path: PathBuf, cause: std::io::Error },
    #[error(transparent)]
    Rpc(#[from] CallError),
    #[error(transparent)]
    Submit(#[from] SubmitError),
    #[error("interrupted")]
    Interrupted,
}

impl Error {
    pub(crate) fn call(call: impl Into<String>, cause: impl ToString) -> Self {
        Self::Call { call: call.into(), cause: cause.to_string() }
    }
}
