//! Tells the audit log of an HTTP write.

use actix_web::http::StatusCode;
use heddle_service::audit::Entry;

use crate::call::{Call, Reply};

/// It records when dropped, which covers a caller who hangs up before the reply.
pub struct PendingAudit<'a> {
    call: &'a Call,
    /// A heartbeat or an allocate call, which is recorded only if its sender is turned away.
    is_routine: bool,
    status: Option<StatusCode>,
    denial: Option<String>,
}

impl<'a> PendingAudit<'a> {
    pub fn new(call: &'a Call, is_routine: bool) -> Self {
        Self { call, is_routine, status: None, denial: None }
    }

    /// Only a denial's message is kept. Any other may quote the body, and so a secret.
    pub fn close(mut self, reply: &Reply) {
        self.status = Some(reply.as_ref().map_or_else(|fault| fault.status, |response| response.status()));
        let is_denial = matches!(self.status, Some(StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN));
        self.denial = reply.as_ref().err().filter(|_| is_denial).map(|fault| fault.message.clone());
    }
}

impl Drop for PendingAudit<'_> {
    fn drop(&mut self) {
        let call = self.call;
        if !call.is_write() || self.is_routine && self.denial.is_none() {
            return;
        }
        let action = format!("{} {}", call.request.method(), call.request.path());
        let entry = Entry { action, subject: call.subject.take(), ..call.caller.audit_entry() };
        let refusal = |status: StatusCode| self.denial.take().unwrap_or_else(|| status.to_string());
        call.service.security.audit.record(match self.status {
            Some(status) => entry.decided((!status.is_success()).then_some(status).map(refusal)),
            None => entry,
        });
    }
}
