//! Checks the tickets that come to a web port.

use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use heddle_conf::security::{DaemonKeys, HttpAuthentication, SecuritySettings, SpnegoSettings};
use heddle_kerberos::{Acceptor, AuthToLocal, Principal, Unmapped, keytab};
use heddle_wire::keys::Key;
use heddle_wire::sasl::gssapi::KerberosServer;

use crate::cookie::{CookieSigner, WebUser};
use crate::daemon_login::{DaemonLogin, find_principal};
use crate::secret_file::fault;

#[derive(Debug, thiserror::Error)]
pub enum BadTicket {
    #[error("The Kerberos login has failed: {0}.")]
    Kerberos(#[from] heddle_kerberos::Error),
    #[error("The Kerberos login has failed: {0}.")]
    Unmapped(#[from] Unmapped),
}

pub struct Spnego {
    own: Option<Acceptor>,
    /// Heddle's commands use it where the files name no principal for the web port.
    daemon: Option<Arc<KerberosServer>>,
    rules: AuthToLocal,
    pub cookies: CookieSigner,
    pub settings: HttpAuthentication,
}

fn acceptor(
    settings: &SpnegoSettings,
    reached_at: &[&str],
    state_dir: Option<&Path>,
) -> io::Result<Acceptor> {
    let (keytab, key) = (settings.keytab.clone(), settings.key.clone());
    let keys = DaemonKeys {
        principal: settings.principal.clone().unwrap_or_else(|| Principal::of_service("HTTP")),
        keytab,
        key,
    };
    let has_any =
        || keytab::read(&keys.keytab).is_ok_and(|all| all.iter().any(|it| it.name == keys.principal.name));
    let principal = (settings.principal.is_some() || !has_any())
        .then(|| find_principal(&keys, reached_at))
        .transpose()?;
    Acceptor::new(principal.as_ref(), &keys.keytab, state_dir).map_err(|cause| fault(&keys.keytab, cause))
}

/// As in Hadoop, the secret is the whole file, and a random one stands in for a file that cannot be read.
fn cookie_secret(file: Option<&Path>) -> Vec<u8> {
    let read = |file: &Path| {
        let secret = fs::read(file).and_then(|it| {
            if it.trim_ascii().is_empty() { Err(io::Error::other("it is empty")) } else { Ok(it) }
        });
        secret
            .map_err(|cause| tracing::warn!("cookies are good only in this process: {}", fault(file, cause)))
            .ok()
    };
    file.and_then(read).unwrap_or_else(|| Key::random(0).master().bytes.clone())
}

impl Spnego {
    /// `None` if the port takes no tickets.
    pub fn open(
        settings: &SecuritySettings,
        daemon: Option<&DaemonLogin>,
        reached_at: &[&str],
        state_dir: Option<&Path>,
    ) -> io::Result<Option<Arc<Self>>> {
        let own = settings.http.spnego.as_ref().map(|it| acceptor(it, reached_at, state_dir)).transpose()?;
        Ok(settings.takes_tickets().then(|| {
            Arc::new(Self {
                own,
                daemon: daemon.map(|login| login.server.clone()),
                rules: settings.auth_to_local.clone(),
                cookies: CookieSigner::new(&cookie_secret(settings.http.cookie_secret_file.as_deref())),
                settings: settings.http.clone(),
            })
        }))
    }

    /// Returns who has logged in, and the answer for them. It reads the keytab.
    pub fn accept(&self, token: &[u8]) -> Result<(WebUser, Vec<u8>), BadTicket> {
        let mut outcomes =
            self.own.iter().chain(self.daemon.iter().map(|it| &it.acceptor)).map(|it| it.accept(token));
        let first =
            outcomes.next().unwrap_or(Err(heddle_kerberos::Error::Refused("this port has no principal")));
        let accepted = first.or_else(|why| outcomes.find(Result::is_ok).unwrap_or(Err(why)))?;
        let user = self.rules.short_name(&accepted.principal)?;
        Ok((WebUser { user, principal: accepted.principal }, accepted.answer))
    }
}
