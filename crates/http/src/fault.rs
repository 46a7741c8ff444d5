//! A request that was turned down. Each family of routes words it in its own way.

use std::fmt::Display;

use actix_web::http::StatusCode;
use heddle_actors::cluster::{CallError, ErrorKind};
use heddle_policy::ids::BadId;
use heddle_service::{Error, TokenError};

#[derive(Debug, PartialEq, Eq)]
pub struct Fault {
    pub status: StatusCode,
    pub message: String,
    /// Set if it was the cluster that refused.
    pub kind: Option<ErrorKind>,
}

impl Fault {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into(), kind: None }
    }

    pub fn bad_request(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    /// A part of the request cannot be read.
    pub fn malformed(cause: impl Display) -> Self {
        Self::bad_request(cause.to_string())
    }

    pub fn forbidden(message: impl Into<String>) -> Self {
        Self::new(StatusCode::FORBIDDEN, message)
    }

    pub fn busy(message: impl Into<String>) -> Self {
        Self::new(StatusCode::TOO_MANY_REQUESTS, message)
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }

    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, message)
    }
}

impl From<CallError> for Fault {
    fn from(error: CallError) -> Self {
        use ErrorKind::*;
        let fault = match error.kind {
            UnknownApp | UnknownAttempt | UnknownContainer | UnknownNode => Self::not_found(error.message),
            Denied => Self::forbidden(error.message),
            kind if kind.is_passing() => Self::unavailable(error.message),
            _ => Self::bad_request(error.message),
        };
        Self { kind: Some(error.kind), ..fault }
    }
}

impl From<BadId> for Fault {
    fn from(error: BadId) -> Self {
        Self::malformed(error)
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::Cluster(error) => return error.into(),
            Error::Unauthenticated(_) => StatusCode::UNAUTHORIZED,
            Error::Delegation(TokenError::TooMany) => StatusCode::TOO_MANY_REQUESTS,
            Error::Account(_) | Error::Impersonation(_) | Error::Protocol(_) | Error::Delegation(_) => {
                StatusCode::FORBIDDEN
            }
            Error::Configuration(_) => StatusCode::BAD_REQUEST,
            Error::NotFound(_) => StatusCode::NOT_FOUND,
            Error::Busy(_) => StatusCode::TOO_MANY_REQUESTS,
            Error::Node(_) => StatusCode::BAD_GATEWAY,
        };
        Self::new(status, error.to_string())
    }
}
