//! A refusal.

use heddle_policy::lifecycle::ErrorKind;
use ureq::http::StatusCode;

#[derive(serde::Serialize)]
pub struct ErrorBody<'a> {
    /// It tells a program what to do next.
    pub code: &'static str,
    pub message: &'a str,
}

impl<'a> ErrorBody<'a> {
    /// `kind` is set if it was the scheduler that refused.
    pub fn new(status: u16, kind: Option<ErrorKind>, message: &'a str) -> Self {
        let code = match (StatusCode::from_u16(status), kind) {
            (Ok(StatusCode::UNAUTHORIZED), _) => "UNAUTHENTICATED",
            (_, Some(kind)) => kind.code(),
            (Ok(StatusCode::PAYLOAD_TOO_LARGE), _) => "TOO_LARGE",
            (Ok(StatusCode::TOO_MANY_REQUESTS), _) => "BUSY",
            (Ok(StatusCode::NOT_FOUND), _) => "NOT_FOUND",
            (Ok(StatusCode::FORBIDDEN), _) => ErrorKind::Denied.code(),
            (Ok(StatusCode::SERVICE_UNAVAILABLE), _) => ErrorKind::Stopping.code(),
            _ => ErrorKind::Invalid.code(),
        };
        Self { code, message }
    }
}
