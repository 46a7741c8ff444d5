//! The agent's own principal, and the tokens with which it acts for applications.

use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::sync::Arc;

use heddle_conf::AgentSettings;
use heddle_convert::Wired;
use heddle_files::User;
use heddle_kerberos::Initiator;
use heddle_policy::AppId;
use heddle_security::daemon_login::DaemonLogin;
use heddle_security::groups::Groups;
use heddle_security::spnego::Spnego;
use heddle_wire::delegation::{HDFS, KMS};
use heddle_wire::messages::{ContainerLaunchContext, Credentials, SystemCredentialsForApps, Token};
use parking_lot::Mutex;
use rustix::process::geteuid;

use crate::clock::now;

pub struct Security {
    /// `None` under simple authentication.
    pub initiator: Option<Initiator>,
    /// `None` if the web port takes no tickets.
    pub spnego: Option<Arc<Spnego>>,
    pub groups: Groups,
    system_credentials: Mutex<SystemCredentials>,
}

/// The tokens that the ResourceManager has fetched for applications.
#[derive(Default)]
struct SystemCredentials {
    sequence_number: Option<i64>,
    by_app: HashMap<AppId, Vec<Token>>,
}

/// Those of a container's tokens that open files.
pub fn file_tokens(context: &ContainerLaunchContext) -> Vec<Token> {
    let credentials = context.credentials().unwrap_or_default();
    credentials.all_tokens().filter(|token| matches!(&*token.kind, HDFS | KMS)).cloned().collect()
}

pub fn is_past_last_day(token: &Token) -> bool {
    token.delegation().is_some_and(|read| read.is_ok_and(|it| it.max_date < now() as i64))
}

impl Security {
    pub fn open(settings: &AgentSettings, host: &str, state_dir: &Path) -> io::Result<Self> {
        let security = &settings.security;
        let keys = security.kerberos.as_ref().map(|kerberos| &kerberos.own);
        let login = keys
            .map(|keys| DaemonLogin::open(keys, &security.auth_to_local, &[host], Some(state_dir)))
            .transpose()?;
        if login.is_some() && !geteuid().is_root() {
            return Err(io::Error::other(
                "under Kerberos the agent must run as root. Its containers would otherwise share its account, and could \
                 read its keytab and each other's tokens.",
            ));
        }
        login.iter().try_for_each(DaemonLogin::log_in)?;
        Ok(Self {
            spnego: Spnego::open(security, login.as_ref(), &[host], Some(state_dir))?,
            initiator: login.map(|login| login.initiator),
            groups: Groups::new(&security.groups),
            system_credentials: Mutex::default(),
        })
    }

    pub fn uses_kerberos(&self) -> bool {
        self.initiator.is_some()
    }

    pub fn token_sequence_number(&self) -> Option<i64> {
        self.system_credentials.lock().sequence_number
    }

    /// A new leader sends only what it has fetched itself, so the others stay while their application `is_here`.
    pub fn take_system_credentials(
        &self,
        number: Option<i64>,
        sent: &[SystemCredentialsForApps],
        is_here: impl Fn(AppId) -> bool,
    ) {
        let own = &mut *self.system_credentials.lock();
        if std::mem::replace(&mut own.sequence_number, number) != number || !sent.is_empty() {
            own.by_app.retain(|&app, _| is_here(app));
            let read = |entry: &SystemCredentialsForApps| {
                let credentials = Credentials::read(&entry.credentials_for_app).ok()?;
                Some((AppId::from_wire(entry.app_id), credentials.all_tokens().cloned().collect()))
            };
            own.by_app.extend(sent.iter().filter_map(read));
        }
    }

    /// The ResourceManager's tokens come before the application's `own`, which they replace.
    pub fn tokens_of(&self, app: AppId, own: &[Token]) -> Arc<[Token]> {
        let system = self.system_credentials.lock();
        system
            .by_app
            .get(&app)
            .into_iter()
            .flatten()
            .filter(|token| !is_past_last_day(token))
            .chain(own)
            .cloned()
            .collect()
    }

    pub fn daemon(&self) -> User {
        User::daemon(self.initiator.as_ref())
    }
}
