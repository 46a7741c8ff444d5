//! Who an HTTP request comes from, and whom it may speak for.

use std::net::IpAddr;
use std::sync::Arc;

use actix_web::http::header;
use actix_web::web;
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use heddle_actors::cluster::{AppRecord, CallError, Submission};
use heddle_policy::placement::Identity;
use heddle_policy::{AttemptId, NodeId};

use super::call::Call;
use super::fault::Fault;
use super::guard::Guard;
use super::proxy::{Origin, Origins};
use crate::config::web::{TOKENS_FILE, TRUST_USER_NAME};
use crate::security::accounts::{Refusal, Sender, Standing};
use crate::security::passes::AttemptClaim;
use crate::security::proxy_users;
use crate::security::tokens::Holder;
use crate::security::viewer::Viewer;

const MAX_USER_BYTES: usize = 255;

/// What a request's token has shown.
#[derive(Default)]
pub enum Credential {
    #[default]
    None,
    Listed(Holder),
    Attempt(AttemptId),
    /// The token of an application that is no longer known. It is good for nothing.
    Spent,
}

impl From<Refusal> for Fault {
    fn from(refusal: Refusal) -> Self {
        Self::forbidden(refusal.to_string())
    }
}

impl Call {
    pub fn is_write(&self) -> bool {
        !self.request.method().is_safe()
    }

    pub fn address(&self) -> Option<IpAddr> {
        self.request.peer_addr().map(|peer| peer.ip().to_canonical())
    }

    pub(super) fn origins(&self) -> &Origins {
        &self.request.app_data::<web::Data<Guard>>().expect("the server was started with it").origins
    }

    /// A browser keeps a Basic password and sends it unasked, so that is good only for reading.
    fn token(&self) -> Option<String> {
        let value = self.request.headers().get(header::AUTHORIZATION)?;
        let (scheme, rest) = value.to_str().ok()?.trim().split_once(' ')?;
        if scheme.eq_ignore_ascii_case("bearer") {
            return Some(rest.trim().to_owned());
        }
        let pair = Some(rest.trim()).filter(|_| scheme.eq_ignore_ascii_case("basic") && !self.is_write())?;
        let pair = String::from_utf8(BASE64.decode(pair).ok()?).ok()?;
        Some(pair.split_once(':')?.1.trim().to_owned())
    }

    /// Refuses a wrong token, and a write that needs one and has none.
    pub(super) fn authenticate(&self) -> Result<Credential, Fault> {
        let (security, token) = (&self.service.security, self.token());
        let wrong = || Fault::unauthenticated("The token is not one that this server knows.");
        if let Some(claim) = token.as_deref().and_then(AttemptClaim::read) {
            let Some(app) = self.cluster().app(claim.attempt.app) else { return Ok(Credential::Spent) };
            let holds = claim.holds(self.service.issuer.rings().attempt.current(), &app);
            return holds.then_some(Credential::Attempt(claim.attempt)).ok_or_else(wrong);
        }
        match token {
            // Without a file of tokens, the header is meant for a gateway in front.
            Some(token) if security.has_tokens() => {
                security.holder_of(&token).map(Credential::Listed).ok_or_else(wrong)
            }
            _ if security.is_open || security.accounts.trusts_names || !self.is_write() => {
                Ok(Credential::None)
            }
            _ if security.has_tokens() => {
                Err(Fault::unauthenticated("A write needs a token, as Authorization: Bearer TOKEN."))
            }
            _ => Err(Fault::unauthenticated(format!(
                "A write needs a token, and the server has none. Its operator can set {TOKENS_FILE} or {TRUST_USER_NAME}."
            ))),
        }
    }

    /// The user whose token it is, or else the one that the calling account acts as.
    pub(super) fn find_sender(&self) -> Sender {
        let security = &self.service.security;
        let trusts_names = security.accounts.trusts_names;
        match &self.credential {
            Credential::Listed(Holder::User(name)) => {
                Sender { user: Some((**name).into()), is_proved: true, standing: Standing::Trusted }
            }
            _ if security.is_open || trusts_names => self
                .account
                .acts_as(self.query.one("user.name").or(security.static_user.as_deref()), trusts_names),
            _ => self.account.anonymous(),
        }
    }

    /// The user that the caller asks to act for.
    pub(super) fn do_as(&self) -> Option<&str> {
        let pair =
            self.query.0.iter().find(|(key, user)| key.eq_ignore_ascii_case("doAs") && !user.is_empty());
        pair.map(|(_, user)| &**user)
    }

    /// The user whose rights count, for anything but a list or an outline.
    pub async fn caller(&self) -> Result<Identity, Fault> {
        let is_users = matches!(self.credential, Credential::None | Credential::Listed(Holder::User(_)));
        if self.is_write() && !is_users {
            return Err(Fault::forbidden("This call takes a user's token."));
        }
        self.service.security.privacy.check(self.sender.standing)?;
        self.user().await
    }

    /// The reader of a list or an outline, which no account is refused.
    pub async fn viewer(&self) -> Result<Viewer, Fault> {
        let is_kept_out = self.service.security.privacy.check(self.sender.standing).is_err();
        Ok(Viewer { who: self.user().await?, is_kept_out })
    }

    pub async fn submit(&self, submission: Submission) -> Result<Arc<AppRecord>, Fault> {
        Ok(self.service.security.privacy.submit(self.cluster(), submission, &self.sender).await?)
    }

    /// A reader who is nobody in particular is the static user.
    async fn user(&self) -> Result<Identity, Fault> {
        let (loaded, named) = (self.service.loaded(), self.sender.user.as_deref());
        let user = named.unwrap_or(&loaded.server.static_http_user);
        let Some(other) = self.do_as() else { return self.identify(user).await };
        let who = self.identify(other).await?;
        let from = self.address().ok_or_else(|| Fault::forbidden("The caller's address is not known."))?;
        proxy_users::check(&loaded.properties, user, &who, from).await.map_err(Fault::forbidden)?;
        Ok(who)
    }

    pub async fn identify(&self, user: &str) -> Result<Identity, Fault> {
        if user.len() > MAX_USER_BYTES || user.contains(char::is_control) {
            return Err(Fault::bad_request(format!(
                "A user's name has at most {MAX_USER_BYTES} bytes, and no control characters"
            )));
        }
        Ok(self.service.identify(user).await)
    }

    pub async fn admin(&self) -> Result<(), Fault> {
        Ok(self.cluster().require_admin(&self.caller().await?)?)
    }

    /// Whether a token could give this reader more rights than it has.
    pub(super) fn could_log_in(&self) -> bool {
        matches!(self.credential, Credential::None)
            && self.service.security.has_tokens()
            && self.sender.user.is_none()
            && self.origins().of(&self.request) == Origin::Console
    }

    /// The node that `{node}` names, for a caller that is this node.
    pub fn own_node(&self) -> Result<NodeId, Fault> {
        let node = self.id("node")?;
        match &self.credential {
            Credential::Listed(holder) if holder.covers(&node) => Ok(node),
            Credential::None if self.service.security.is_open => {
                Ok(self.service.security.accounts.check_node(self.peer).map(|()| node)?)
            }
            Credential::None => {
                Err(Fault::unauthenticated(format!("A node needs a token from {TOKENS_FILE}.")))
            }
            _ => Err(Fault::forbidden(format!("The token is not for the node {node}."))),
        }
    }

    /// The attempt that `{attempt}` names, for a caller that is its ApplicationMaster.
    pub fn own_attempt(&self) -> Result<AttemptId, Fault> {
        let attempt: AttemptId = self.id("attempt")?;
        match self.credential {
            Credential::Attempt(own) if own == attempt => Ok(attempt),
            Credential::None if self.service.security.is_open && self.is_trusted_with(attempt) => Ok(attempt),
            _ if self.cluster().app(attempt.app).is_none() => Err(CallError::unknown_attempt(attempt).into()),
            Credential::None => {
                Err(Fault::unauthenticated("An ApplicationMaster needs its attempt's token."))
            }
            _ => Err(Fault::forbidden(format!("The token is not that of {attempt}."))),
        }
    }

    /// Without a token, another account may be the AM only of its own applications.
    fn is_trusted_with(&self, attempt: AttemptId) -> bool {
        let Sender { user, standing, .. } = &self.sender;
        let is_owner =
            || self.cluster().app(attempt.app).is_some_and(|app| Some(app.user()) == user.as_ref());
        *standing == Standing::Trusted || self.service.security.privacy.check(*standing).is_ok() && is_owner()
    }

    /// As [`Self::own_attempt`]. The owner of an unmanaged application, who runs its AM, is let in too.
    pub async fn attempt_to_register(&self) -> Result<AttemptId, Fault> {
        let attempt: AttemptId = self.id("attempt")?;
        let unmanaged = self.cluster().app(attempt.app).filter(|app| app.details.unmanaged);
        match (self.own_attempt(), unmanaged) {
            (Err(_), Some(app)) if self.sender.user.is_some() && self.caller().await?.user == *app.user() => {
                Ok(attempt)
            }
            (outcome, _) => outcome,
        }
    }

    pub fn attempt_token(&self, attempt: AttemptId) -> Option<String> {
        Some(self.service.issuer.rings().attempt_token(attempt, &*self.cluster().app(attempt.app)?))
    }
}
