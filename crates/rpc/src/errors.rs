//! Which Java exception stands for which refusal. The class decides what a client does next.

use heddle_actors::cluster::{CallError, ErrorKind};
use heddle_service::{Error, Security, TokenError};
use heddle_wire::server::{Answer, Call};
use heddle_wire::{RemoteError, exceptions};
use std::net::IpAddr;

pub type RpcResult<T> = Result<T, RemoteError>;

pub fn exception(error: CallError) -> RemoteError {
    let class = match error.kind {
        ErrorKind::InvalidAsk => exceptions::INVALID_RESOURCE_REQUEST,
        ErrorKind::InvalidBlacklist => exceptions::INVALID_BLACKLIST,
ErrorKind::InvalidLabel => exceptions::INVALID_LABEL_REQUEST,
        ErrorKind::InvalidRelease => exceptions::INVALID_RELEASE,
        ErrorKind::UnknownApp => exceptions::APPLICATION_NOT_FOUND,
        ErrorKind::UnknownAttempt => exceptions::ATTEMPT_NOT_FOUND,
        ErrorKind::UnknownContainer => exceptions::CONTAINER_NOT_FOUND,
        ErrorKind::NotRegistered => exceptions::MASTER_NOT_REGISTERED,
        ErrorKind::AlreadyRegistered | ErrorKind::OutOfSequence => exceptions::INVALID_MASTER_REQUEST,
        ErrorKind::Stopping => exceptions::RETRIABLE,
        ErrorKind::Standby => exceptions::STANDBY,
        // Hadoop wraps the denial, and scripts look for its name in the message.
        ErrorKind::Denied => {
            return RemoteError::yarn(format!("{}: {}", exceptions::ACCESS_CONTROL, error.message));
        }
        ErrorKind::Invalid
        | ErrorKind::NoQueue
        | ErrorKind::QueueClosed
        | ErrorKind::Unsupported
        | ErrorKind::UnknownNode
        | ErrorKind::NodeBarred
        // Not retriable: a client would try for a quarter of an hour, and say nothing.
        | ErrorKind::Unsaved
        | ErrorKind::WrongState => exceptions::YARN,
    };
    RemoteError::new(class, error.message)
}

pub trait OrThrow<T> {
    fn or_throw(self) -> RpcResult<T>;
}

impl<T> OrThrow<T> for Result<T, CallError> {
    fn or_throw(self) -> RpcResult<T> {
        self.map_err(exception)
    }
}

impl<T> OrThrow<T> for Result<T, Error> {
    fn or_throw(self) -> RpcResult<T> {
        self.map_err(refused)
    }
}

pub fn refused(error: impl Into<Error>) -> RemoteError {
    match error.into() {
        Error::Cluster(error) => exception(error),
        Error::Impersonation(why) => RemoteError::new(exceptions::AUTHORIZATION, why.to_string()),
        Error::Protocol(why) => why.into(),
        Error::Unauthenticated(why) => RemoteError::new(exceptions::AUTHORIZATION, why.to_string()),
        Error::Delegation(why @ (TokenError::Unknown | TokenError::Expired(_))) => {
            RemoteError::new(exceptions::INVALID_TOKEN, why.to_string())
        }
        Error::Delegation(why @ (TokenError::NotRenewer(_) | TokenError::NotOwner(_))) => {
            exception(ErrorKind::Denied.because(why.to_string()))
        }
        // No client tries a call again after this class of exception.
        other => RemoteError::yarn(other.to_string()),
    }
}

pub fn note_refusal(security: &Security, port: &str, error: &RemoteError, from: IpAddr) {
    security.note_refused_login(format!("connect to the {port} port"), Some(from), &error.message);
}

pub fn not_served(feature: &str) -> RemoteError {
    RemoteError::new(exceptions::FEATURE_NOT_ENABLED, format!("Heddle does not serve {feature}."))
}

/// Refuses a method of Hadoop's as a feature that is off, which clients allow for, and any other as unknown.
pub fn unserved_method(call: Call<'_>) -> Answer {
    let feature = match call.method() {
        "getNewReservation" | "submitReservation" | "updateReservation" | "deleteReservation"
        | "listReservations" => "advance reservations",
        "getResourceProfiles" | "getResourceProfile" => "resource profiles",
        "mapAttributesToNodes" => "node attributes",
        "refreshNodesResources" => "dynamic-resources.xml; use rmadmin -updateNodeResource",

        _ => return call.unknown_method(),
    };
    call.fail(not_served(feature))
}
