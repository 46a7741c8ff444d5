//! Authentication: who a call comes from, given what its connection and its request have shown.

use std::net::IpAddr;

use heddle_actors::cluster::{CallResult, ErrorKind};
use heddle_conf::Loaded;
use heddle_policy::acl::Identity;
use heddle_policy::{AttemptId, Name};
use heddle_security::accounts::{Account, Sender, Trust};
use heddle_security::cookie::WebUser;
use heddle_security::passes::AttemptClaim;
use heddle_security::proxy_users;
use heddle_security::sessions::Scope;
use heddle_security::tokens::Holder;
use heddle_wire::peer::Peer;
use heddle_wire::server::Caller as RpcCaller;

use crate::audit::Entry;
use crate::error::{Error, Unauthenticated};
use crate::issued_tokens::TokenError;
use crate::node_login::NodeLogin;
use crate::security::{Protocol, Security};
use crate::service::Service;

const MAX_USER_BYTES: usize = 255;

/// What a ticket or a token has shown.
pub(crate) enum Credential {
    None,
    Listed(Holder),
    Attempt(AttemptId),
    /// The token of an application that is no longer known. It is good for nothing.
    Spent,
    /// With the principal in full.
    Ticket(Name),
    /// With whoever had it issued for its owner.
    DelegationToken {
        real_user: Option<Name>,
    },
}

pub struct Caller {
    pub(crate) peer: Peer,
    from: Option<IpAddr>,
    account: Account,
    pub(crate) credential: Credential,
    pub(crate) sender: Sender,
    /// The user that the sender, such as Livy or Hive, asks to act for.
    proxied: Option<Name>,
    pub(crate) is_http_write: bool,
}

/// What an HTTP request says of its sender.
pub struct HttpClaim<'a> {
    pub token: Option<&'a str>,
    /// The cookie of a browser that has signed in.
    pub session: Option<&'a str>,
    /// `user.name`.
    pub user: Option<&'a str>,
    /// Whom a ticket, or the cookie that stands for one, has shown.
    pub ticket: Option<WebUser>,
    pub delegation_token: Option<&'a str>,
    pub is_write: bool,
    /// Whether the route is closed to a caller who is nobody in particular.
    pub needs_login: bool,
}

impl HttpClaim<'_> {
    /// A standby shows little but its own state, so it only asks that a login be there.
    pub fn check_on_standby(&self, security: &Security) -> Result<(), Error> {
        let has_token = self.token.is_some_and(|token| security.holder_of(token).is_some());
        let has_name = security.spnego.is_none()
            && (security.is_open || self.user.is_some() && security.accounts.trusts_names);
        let is_known = !self.needs_login || self.ticket.is_some() || has_token || has_name;
        Ok(is_known.then_some(()).ok_or_else(|| security.missing_login())?)
    }
}

impl Caller {
    /// One who has shown nothing but a socket. A gateway's account says nothing of those whom it has `forwarded`.
    pub async fn new(security: &Security, peer: Peer, from: Option<IpAddr>, is_forwarded: bool) -> Self {
        let account = match security.accounts.of(peer).await {
            Account::Privileged(_) if is_forwarded => Account::Remote,
            account => account,
        };
        let (credential, sender) = (Credential::None, Sender::default());
        Self { peer, from, account, credential, sender, proxied: None, is_http_write: false }
    }

    /// One on an RPC port, whose connection has shown `login`. A standby has no `service`, and takes no token.
    pub async fn over_rpc(
        (security, service): (&Security, Option<&Service>),
        peer: Peer,
        from: IpAddr,
        login: &RpcCaller,
    ) -> Result<Self, Error> {
        let mut caller = Self::new(security, peer, Some(from), false).await;
        match login {
            RpcCaller::User { .. } if security.uses_kerberos() => Err(Unauthenticated::NeedsTicket.into()),
            RpcCaller::User { name, real_user } => {
                let user = security.short_name(name)?;
                let named =
                    real_user.as_deref().map_or(Ok(user.clone()), |name| security.short_name(name))?;
                caller.sender = caller.account.acts_as(Some(&named), security.accounts.trusts_names);
                let acting = caller.sender.user.get_or_insert_with(|| named.into());
                let is_itself = caller.sender.trust == Trust::OtherAccount && **acting == *user;
                Ok(caller.acting_for(real_user.as_ref().filter(|_| !is_itself).map(|_| &*user)))
            }
            RpcCaller::Kerberos { principal, acting_for } => {
                caller.take_ticket(&security.short_name(principal)?, principal);
                let user = acting_for.as_deref().map(|name| security.short_name(name)).transpose()?;
                Ok(caller.acting_for(user.as_deref()))
            }
            RpcCaller::Token(identifier) => {
                caller.take_token(service.ok_or(TokenError::Unknown)?.holder_of_token(identifier)?);
                Ok(caller)
            }
        }
    }

    fn take_ticket(&mut self, user: &str, principal: &str) {
        self.sender = Sender { user: Some(user.into()), is_proved: true, trust: Trust::Trusted };
        self.credential = Credential::Ticket(principal.into());
    }

    fn take_token(&mut self, (sender, real_user): (Sender, Option<Name>)) {
        (self.sender, self.credential) = (sender, Credential::DelegationToken { real_user });
    }

    /// One on the resource tracker's port, where only a ticket or the account counts.
    pub async fn of_node(security: &Security, peer: Peer, login: &NodeLogin) -> Self {
        let mut caller = Self::new(security, peer, Some(login.from), false).await;
        caller.sender.user =
            security.uses_kerberos().then_some(&login.user).or(caller.account.name()).cloned();
        caller.sender.is_proved = caller.sender.user.is_some();
        caller
    }

    pub fn acting_for(self, user: Option<&str>) -> Self {
        Self { proxied: user.map(Name::from), ..self }
    }

    /// Refuses a wrong token, and a request that needs a login and has none.
    pub fn authenticate(&mut self, service: &Service, claim: &HttpClaim<'_>) -> Result<(), Error> {
        let (security, trusts_names) = (&service.security, service.security.accounts.trusts_names);
        self.is_http_write = claim.is_write;
        let has_bearer =
            claim.token.is_some_and(|token| security.has_tokens() || AttemptClaim::read(token).is_some());
        match (claim.delegation_token.filter(|_| security.spnego.is_some()), &claim.ticket) {
            (Some(text), _) => self.take_token(service.holder_of_token_text(text)?),
            (None, Some(WebUser { user, principal })) if !has_bearer => self.take_ticket(user, principal),
            _ => {
                self.credential = credential(service, self.peer, claim)?;
                let named = claim.user.or(security.static_user.as_deref().filter(|_| !claim.needs_login));
                self.sender = match &self.credential {
                    Credential::Listed(Holder::User(name)) => {
                        Sender { user: Some(name.clone()), is_proved: true, trust: Trust::Trusted }
                    }
                    _ if security.is_open || trusts_names => self.account.acts_as(named, trusts_names),
                    _ => self.account.anonymous(),
                };
            }
        }
        if claim.needs_login && self.is_nobody() {
            return Err(security.missing_login().into());
        }
        Ok(())
    }

    pub(crate) fn is_nobody(&self) -> bool {
        matches!(self.credential, Credential::None | Credential::Spent) && self.sender.user.is_none()
    }

    /// Whether a ticket or a token could give this caller more rights than it has.
    pub fn could_log_in(&self, security: &Security) -> bool {
        matches!(self.credential, Credential::None)
            && self.is_nobody()
            && (security.has_tokens() || security.spnego.is_some())
    }

    /// The name that Hadoop puts into a token: the principal, unless it acts for somebody.
    pub(crate) fn full_name(&self) -> Option<Name> {
        self.proxied.clone().or_else(|| self.senders_full_name())
    }

    pub(crate) fn real_user(&self) -> Option<Name> {
        self.senders_full_name().filter(|_| self.proxied.is_some())
    }

    fn senders_full_name(&self) -> Option<Name> {
        if let Credential::Ticket(principal) = &self.credential {
            Some(principal.clone())
        } else {
            self.sender.user.clone()
        }
    }

    /// `hadoop-policy.xml` is asked at each call, so that a refresh holds at once.
    pub async fn check_protocol(
        &self,
        security: &Security,
        loaded: &Loaded,
        protocol: Protocol,
    ) -> Result<(), Error> {
        security.check_protocol(loaded, protocol, self.user().unwrap_or_default(), self.address()?).await
    }

    fn address(&self) -> CallResult<IpAddr> {
        self.from.ok_or_else(|| ErrorKind::Denied.because("The caller's address is not known."))
    }

    /// The user that the request is made as, if it is anybody in particular.
    pub fn user(&self) -> Option<&str> {
        self.proxied.as_deref().or(self.sender.user.as_deref())
    }

    /// An entry for the audit log that says who called, and nothing else yet.
    pub fn audit_entry(&self) -> Entry {
        let (sender, proved) = match &self.credential {
            Credential::Listed(holder) => (Some(holder.to_string()), true),
            Credential::Attempt(attempt) => (Some(attempt.to_string()), true),
            Credential::None
            | Credential::Spent
            | Credential::Ticket(_)
            | Credential::DelegationToken { .. } => {
                (self.sender.user.as_deref().map(String::from), self.sender.is_proved)
            }
        };
        let (user, real_user) = match (&self.proxied, &self.credential) {
            (Some(other), _) => (Some(other.to_string()), sender),
            (None, Credential::DelegationToken { real_user }) => {
                (sender, real_user.as_deref().map(String::from))
            }
            (None, _) => (sender, None),
        };
        let account = self.account.name().map(ToString::to_string);
        Entry { user, real_user, proved, account, from: self.from, ..Entry::default() }
    }

    /// The user whose rights count. It is asked at each call, so that a refresh of groups or of proxy users holds
    /// at once. A reader who is nobody in particular is the static user.
    pub(crate) async fn identity(&self, security: &Security, loaded: &Loaded) -> Result<Identity, Error> {
        let sender = self.sender.user.as_deref().unwrap_or(&loaded.server.static_http_user);
        let who = identify(self.proxied.as_deref().unwrap_or(sender), security, loaded).await?;
        if self.proxied.is_some() {
            if matches!(self.credential, Credential::DelegationToken { .. }) {
                return Err(ErrorKind::Denied
                    .because("The holder of a delegation token cannot act for another user.")
                    .into());
            }
            if self.is_nobody() && security.spnego.is_some() {
                return Err(Unauthenticated::NeedsTicket.into());
            }
            proxy_users::check(|key| loaded.properties.get(key), sender, &who, self.address()?).await?;
        }
        Ok(who)
    }
}

pub(crate) async fn identify(user: &str, security: &Security, loaded: &Loaded) -> CallResult<Identity> {
    if user.len() > MAX_USER_BYTES || user.contains(char::is_control) {
        let why = format!("A user's name has at most {MAX_USER_BYTES} bytes, and no control characters");
        return Err(ErrorKind::Invalid.because(why));
    }
    Ok(security.identify(user, loaded).await)
}

fn credential(service: &Service, peer: Peer, claim: &HttpClaim<'_>) -> Result<Credential, Unauthenticated> {
    let security = &service.security;
    if let Some(token) = claim.token.and_then(AttemptClaim::read) {
        let Some(app) = service.cluster.app(token.attempt.app) else {
            return security.spnego.is_none().then_some(Credential::Spent).ok_or(Unauthenticated::WrongToken);
        };
        let holds = token.holds(service.master_keys().attempt.current(), &app);
        return holds.then_some(Credential::Attempt(token.attempt)).ok_or(Unauthenticated::WrongToken);
    }
    let signed_in = |pass, scope| service.session_holder(peer, pass, scope).map(Holder::User);
    if let Some(pass) = claim.session.filter(|_| claim.token.is_none() && !claim.is_write)
        && let Some(holder) = signed_in(pass, Scope::Read)
    {
        return Ok(Credential::Listed(holder));
    }
    match claim.token {
        // Without a file of tokens, the header is meant for a gateway in front.
        Some(token) if security.has_tokens() => {
            let holder = security.holder_of(token).or_else(|| signed_in(token, Scope::Write));
            holder.map(Credential::Listed).ok_or(Unauthenticated::WrongToken)
        }
        _ if security.is_open || security.accounts.trusts_names || !claim.is_write => Ok(Credential::None),
        _ if security.spnego.is_some() => Err(Unauthenticated::NeedsTicket),
        _ if security.has_tokens() => Err(Unauthenticated::WriteNeedsToken),
        _ => Err(Unauthenticated::ServerHasNoTokens),
    }
}
