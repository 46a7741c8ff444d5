//! A daemon's own principal, as its keytab has it on this host.

use std::io;
use std::path::Path;
use std::sync::Arc;

use heddle_conf::security::DaemonKeys;
use heddle_kerberos::{AuthToLocal, Initiator, Principal, hosts, keytab};
use heddle_wire::sasl::gssapi::KerberosServer;

pub struct DaemonLogin {
    pub server: Arc<KerberosServer>,
    pub initiator: Initiator,
    /// Its short name.
    pub user: String,
}

fn fault(keys: &DaemonKeys, cause: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("{cause} ({})", keys.key))
}

/// `reached_at` are the daemon's addresses, whose names come before the machine's. It may wait for the resolver.
pub fn find_principal(keys: &DaemonKeys, reached_at: &[&str]) -> io::Result<Principal> {
    keytab::find(&keys.keytab, &keys.principal, &hosts::own_names(reached_at))
        .map_err(|cause| fault(keys, cause))
}

impl DaemonLogin {
    /// It does not ask the KDC.
    pub fn open(
        keys: &DaemonKeys,
        rules: &AuthToLocal,
        reached_at: &[&str],
        state_dir: Option<&Path>,
    ) -> io::Result<Self> {
        let principal = find_principal(keys, reached_at)?;
        let server = KerberosServer::new(principal.clone(), &keys.keytab, state_dir)
            .map_err(|cause| fault(keys, cause))?;
        Ok(Self {
            user: rules.short_name(&principal.to_string()).map_err(io::Error::other)?,
            initiator: Initiator::Keytab { principal, keytab: keys.keytab.clone() },
            server: Arc::new(server),
        })
    }

    /// Logs in on a thread of its own, and logs the outcome. Tickets can be checked without the KDC, so nothing waits.
    pub fn log_in(&self) -> io::Result<()> {
        let (initiator, principal) = (self.initiator.clone(), self.server.principal.clone());
        let attempt = move || match initiator.principal() {
            Ok(_) => tracing::info!(%principal, "logged in"),
            Err(why) => {
                tracing::error!(%principal, "cannot log in, and will try again when a ticket is needed: {why}")
            }
        };
        std::thread::Builder::new().name("login".into()).spawn(attempt).map(drop)
    }
}
