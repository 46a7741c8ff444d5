//! What a server knows of identities whether it leads or stands by.

use std::io;
use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;

use heddle_conf::Loaded;
use heddle_conf::security::{SecuritySettings, ServiceAcl, ServiceAcls};
use heddle_kerberos::Initiator;
use heddle_policy::acl::Identity;
use heddle_security::accounts::Accounts;
use heddle_security::daemon_login::DaemonLogin;
use heddle_security::groups::Groups;
use heddle_security::service_acls;
use heddle_security::spnego::Spnego;
use heddle_security::tokens::{Holder, Tokens};
use heddle_security::watched::Watched;
use heddle_wire::server::{Offer, WithoutToken};

use crate::audit::{AuditLog, Entry};
use crate::error::{Error, Unauthenticated};
use crate::exposure;
use crate::privacy::Privacy;

/// One for the whole process. Its settings are read at start-up, and its files whenever they change.
pub struct Security {
    pub settings: SecuritySettings,
    /// `None` under simple authentication.
    pub(crate) login: Option<DaemonLogin>,
    /// `None` if the web port takes no tickets.
    pub spnego: Option<Arc<Spnego>>,
    pub(crate) accounts: Arc<Accounts>,
    pub(crate) privacy: Privacy,
    pub groups: Groups,
    /// Whether the web port knows its callers by their accounts, so that they need no token.
    pub(crate) is_open: bool,
    /// `hadoop.http.staticuser.user`, if the operator has chosen one. It is the name of a request that gives none.
    pub(crate) static_user: Option<String>,
    pub audit: AuditLog,
    pub(crate) tokens: Option<Arc<Watched<Tokens>>>,
}

/// Picks a protocol's entry in `hadoop-policy.xml`.
pub type Protocol = fn(&ServiceAcls) -> &ServiceAcl;

/// A user's groups come from the static mapping, and otherwise from the system or LDAP.
pub(crate) async fn identify(groups: &Groups, user: &str, loaded: &Loaded) -> Identity {
    let groups = match loaded.server.static_groups.get(user) {
        Some(groups) => groups.clone(),
        None => groups.of(user).await,
    };
    Identity { user: user.into(), groups }
}

impl Security {
    /// It warns of each port that is left exposed.
    pub fn open(loaded: &Loaded, data_dir: Option<&Path>) -> io::Result<Arc<Self>> {
        let (server, web, settings) = (&loaded.server, &loaded.server.web, loaded.server.security.clone());
        let watch = |file: &Path| {
            let file = file.to_owned();
            Watched::start(vec![file.clone()], move || Tokens::read(&file))
        };
        let keys = settings.kerberos.as_ref().map(|kerberos| &kerberos.own);
        let open =
            |keys| DaemonLogin::open(keys, &settings.auth_to_local, &[&server.client_address.host], data_dir);
        let login = keys.map(open).transpose()?;
        login.iter().try_for_each(DaemonLogin::log_in)?;
        let accounts = Arc::new(Accounts::new(web.trusts_names(), &web.node_accounts)?);
        let security = Self {
            spnego: Spnego::open(&settings, login.as_ref(), &[&server.web_address.host], data_dir)?,
            login,
            privacy: Privacy::new(accounts.clone(), &loaded.properties, data_dir),
            accounts,
            groups: Groups::new(&settings.groups),
            settings,
            static_user: web.static_user.clone(),
            is_open: server.web_is_open(),
            tokens: web.tokens_file.as_deref().map(watch).transpose()?,
            audit: AuditLog::open(server.audit_file.as_deref(), data_dir)?,
        };
        exposure::warnings(loaded).iter().for_each(|warning| tracing::warn!("{warning}"));
        Ok(Arc::new(security))
    }

    /// For `serve --agent`, before any port answers.
    pub fn expect_own_agent(&self) {
        self.privacy.expect_own_agent();
    }

    pub fn uses_kerberos(&self) -> bool {
        self.login.is_some()
    }

    /// Where the server's own tickets come from.
    pub fn initiator(&self) -> Option<&Initiator> {
        self.login.as_ref().map(|login| &login.initiator)
    }

    /// The user that the server itself is.
    pub fn own_user(&self) -> Option<&str> {
        self.login.as_ref().map_or(heddle_conf::login::name(), |login| Some(&login.user))
    }

    /// How a caller on an RPC port may log in.
    pub fn offer(&self, takes_tokens: bool) -> Offer {
        let without_token =
            self.login.as_ref().map_or(WithoutToken::Name, |it| WithoutToken::Ticket(it.server.clone()));
        Offer { takes_tokens, without_token, protections: self.settings.protections }
    }

    /// Without Kerberos a name that no rule maps is cut short: `ann/host@REALM` and `ann@example.com` are `ann`.
    pub(crate) fn short_name(&self, name: &str) -> Result<String, Unauthenticated> {
        let cut = || name.split_once('@').map_or(name, |(local, _)| local.split('/').next().unwrap_or(local));
        match self.settings.auth_to_local.short_name(name) {
            _ if !name.contains('@') => Ok(name.to_owned()),
            Err(_) if !self.uses_kerberos() => Ok(cut().to_owned()),
            mapped => Ok(mapped?),
        }
    }

    pub(crate) async fn identify(&self, user: &str, loaded: &Loaded) -> Identity {
        identify(&self.groups, user, loaded).await
    }

    pub(crate) async fn check_protocol(
        &self,
        loaded: &Loaded,
        protocol: Protocol,
        user: &str,
        from: IpAddr,
    ) -> Result<(), Error> {
        let Some(acl) = loaded.server.security.service_acls.as_ref().map(protocol) else { return Ok(()) };
        let groups = async { self.identify(user, loaded).await.groups };
        // Boxed, so that the future of every call stays small.
        Ok(Box::pin(service_acls::check(acl, user, groups, from)).await?)
    }

    /// A ticket, token, cookie or wrapped frame was not taken.
    pub fn note_refused_login(&self, action: String, from: Option<IpAddr>, why: &str) {
        let from = from.map(|address| address.to_canonical());
        self.audit.record(Entry { action, from, ..Entry::default() }.decided(Some(why.to_owned())));
    }

    pub(crate) fn missing_login(&self) -> Unauthenticated {
        if self.spnego.is_some() { Unauthenticated::NeedsTicket } else { Unauthenticated::NeedsName }
    }

    pub fn has_tokens(&self) -> bool {
        self.tokens.is_some()
    }

    pub(crate) fn holder_of(&self, token: &str) -> Option<Holder> {
        self.tokens.as_ref()?.load().holder_of(token).cloned()
    }
}
