//! A failure that travels as a Java exception.

use std::borrow::Cow;

use crate::exceptions;
use crate::messages::RpcErrorCode;

/// An exception on its way from a server to a client.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{class}: {message}")]
pub struct RemoteError {
    pub class: Cow<'static, str>,
    pub message: String,
    pub code: RpcErrorCode,
}

impl RemoteError {
    pub fn new(class: &'static str, message: impl Into<String>) -> Self {
        Self { class: class.into(), message: message.into(), code: RpcErrorCode::Application }
    }

    /// A plain `YarnException`, which no client retries.
    pub fn yarn(message: impl Into<String>) -> Self {
        Self::new(exceptions::YARN, message)
    }

    pub fn with_code(self, code: RpcErrorCode) -> Self {
        Self { code, ..self }
    }

    /// Whether the connection ends with this error.
    pub fn is_fatal(&self) -> bool {
        self.code as i32 >= RpcErrorCode::FatalUnknown as i32
    }
}
