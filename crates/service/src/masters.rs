//! What ApplicationMasters do.

use std::net::IpAddr;
use std::sync::Arc;

use heddle_actors::cluster::{
    AllocateReply, AllocateRequest, AmFinish, AmRegistered, AmRegistration, AppDetails, CallError,
    CallResult, ErrorKind,
};
use heddle_convert::Wired;
use heddle_policy::AttemptId;
use heddle_security::accounts::{Sender, Trust};
use heddle_security::master_keys::client_to_am_key;
use heddle_wire::messages::AmRmTokenIdentifier;
use heddle_wire::tokens::Identifier;
use heddle_wire::{RemoteError, exceptions};

use crate::audit::Entry;
use crate::authorization::{Authorization, User};
use crate::caller::{Caller, Credential};
use crate::error::{Error, Unauthenticated};
use crate::service::Service;

/// A caller that may speak as this attempt's ApplicationMaster.
#[derive(Clone, Copy)]
pub struct AuthorizedAm(AttemptId);

/// What the AMRM token of a live attempt has shown.
#[derive(Clone)]
pub struct AmToken {
    pub am: AuthorizedAm,
    pub app: Arc<AppDetails>,
    pub key_id: i32,
}

impl AuthorizedAm {
    pub fn attempt(self) -> AttemptId {
        self.0
    }

    /// An entry for the audit log that says who called, and nothing else yet.
    pub fn audit_entry(self) -> Entry {
        Entry { user: Some(self.0.to_string()), proved: true, ..Entry::default() }
    }
}

impl Service {
    /// What the holder of this AMRM token must show, through SASL, that it knows.
    pub fn am_token_password(&self, identifier: &[u8]) -> Result<Vec<u8>, RemoteError> {
        Ok(AmRmTokenIdentifier::read(identifier, &self.master_keys().master)?.1.sign(identifier))
    }

    /// For a connection that has shown it.
    pub fn authorize_am_by_token(&self, identifier: &[u8]) -> Result<AmToken, RemoteError> {
        let (token, _) = AmRmTokenIdentifier::read(identifier, &self.master_keys().master)?;
        let attempt = AttemptId::from_wire(token.app_attempt_id);
        let app = self.cluster.app(attempt.app);
        let app =
            app.filter(|app| app.find_attempt(attempt).is_some_and(|attempt| !attempt.state.is_final()));
        let ended = || {
            RemoteError::new(exceptions::INVALID_TOKEN, format!("{attempt} has ended, and its token with it"))
        };
        Ok(AmToken {
            am: AuthorizedAm(attempt),
            app: app.ok_or_else(ended)?.details.clone(),
            key_id: token.key_id,
        })
    }

    /// As in Hadoop, the attempt's id stands for the user in `hadoop-policy.xml`.
    pub async fn admit_am(&self, am: AuthorizedAm, from: IpAddr) -> Result<(), Error> {
        self.security.check_protocol(&self.loaded(), |acls| &acls.master, &am.0.to_string(), from).await
    }

    /// The key with which the AM checks its clients' tokens. Only Kerberos has them.
    pub fn client_to_am_key(&self, am: AuthorizedAm) -> Option<Vec<u8>> {
        let app = self.cluster.app(am.0.app).filter(|_| self.security.uses_kerberos())?;
        Some(client_to_am_key(self.master_keys().attempt.current(), app.find_attempt(am.0)?, &app.details))
    }

    pub fn authorize_am(&self, caller: &Caller, attempt: AttemptId) -> Result<AuthorizedAm, Error> {
        match caller.credential {
            Credential::Attempt(own) if own == attempt => Ok(AuthorizedAm(attempt)),
            Credential::None if self.security.is_open && self.is_trusted_with(&caller.sender, attempt) => {
                Ok(AuthorizedAm(attempt))
            }
            _ if self.cluster.app(attempt.app).is_none() => Err(CallError::unknown_attempt(attempt).into()),
            Credential::None => Err(Unauthenticated::AmNeedsToken.into()),
            _ => Err(ErrorKind::Denied.because(format!("The token is not that of {attempt}.")).into()),
        }
    }

    /// As [`Self::authorize_am`]. The owner of an unmanaged application, who runs its AM, is let in too.
    pub async fn authorize_am_to_register(
        &self,
        caller: &Caller,
        attempt: AttemptId,
    ) -> Result<AuthorizedAm, Error> {
        let unmanaged = self.cluster.app(attempt.app).filter(|app| app.details.unmanaged);
        match (self.authorize_am(caller, attempt), unmanaged) {
            (Err(_), Some(app))
                if caller.sender.user.is_some()
                    && User::grant(self, caller).await?.who().user == *app.user() =>
            {
                Ok(AuthorizedAm(attempt))
            }
            (outcome, _) => outcome,
        }
    }

    /// Without a token, another account may be the AM only of its own applications.
    fn is_trusted_with(&self, Sender { user, trust, .. }: &Sender, attempt: AttemptId) -> bool {
        let is_owner = || self.cluster.app(attempt.app).is_some_and(|app| Some(app.user()) == user.as_ref());
        *trust == Trust::Trusted || self.security.privacy.check(*trust).is_ok() && is_owner()
    }

    pub async fn register_am(
        &self,
        am: AuthorizedAm,
        registration: AmRegistration,
    ) -> CallResult<AmRegistered> {
        self.actors().register_am(am.0, registration).await
    }

    /// Places nothing: it records the request, and returns what has happened since the last call.
    #[inline]
    pub fn allocate(
        &self,
        am: AuthorizedAm,
        request: AllocateRequest,
    ) -> impl Future<Output = CallResult<Arc<AllocateReply>>> {
        self.actors().allocate(am.0, request)
    }

    pub async fn finish_am(&self, am: AuthorizedAm, finish: AmFinish) -> CallResult<()> {
        self.actors().finish_am(am.0, finish).await
    }
}
