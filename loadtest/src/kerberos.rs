//! How the tester logs in to a server that has Kerberos on.

use std::path::PathBuf;
use std::sync::Arc;

use clap::{Args, ValueEnum};
use heddle_api::negotiate::Negotiator;
use heddle_kerberos::{ExpectedServer, Initiator, Principal};
use heddle_wire::client::{KerberosLogin, Login};
use heddle_wire::sasl::{Protection, Protections};

const HEADING: &str = "Kerberos";

#[derive(Clone, Debug, Args)]
#[command(about = None, long_about = None)]
pub struct KerberosOptions {
    /// Log in with your ticket, which must be the nodes' principal's. Applications are all its user's
    #[arg(long, help_heading = HEADING)]
    pub kerberos: bool,
    /// Act as a proxy user, so that each application has a user of its own
    #[arg(long, requires = "kerberos", help_heading = HEADING)]
    pub proxy_users: bool,
    #[command(flatten)]
    pub keys: Keys,
}

#[derive(Clone, Debug, Args)]
#[command(about = None, long_about = None)]
pub struct Keys {
    /// Use Kerberos as this principal, such as yarn/localhost@REALM: for the nodes, for a proxy user, and for any server that is started
    #[arg(long, requires = "keytab", help_heading = HEADING)]
    pub principal: Option<Principal>,
    /// The keytab that holds it
    #[arg(long, value_name = "FILE", requires = "principal", help_heading = HEADING)]
    pub keytab: Option<PathBuf>,
    /// The least that is asked of hadoop.rpc.protection
    #[arg(long, value_enum, default_value_t = Level::Authentication, help_heading = HEADING)]
    pub rpc_protection: Level,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Level {
    Authentication,
    Integrity,
    Privacy,
}

impl Keys {
    pub(crate) fn protection(&self) -> Protection {
        Protection::ALL[self.rpc_protection as usize]
    }

    /// What a server needs in order to use them. Empty without a principal.
    pub(crate) fn server_settings(&self) -> Vec<(String, String)> {
        let Some((principal, keytab)) = self.principal.as_ref().zip(self.keytab.as_ref()) else {
            return Vec::new();
        };
        let keytab = std::path::absolute(keytab).unwrap_or_default().display().to_string();
        let of_daemon = |daemon| {
            [
                (format!("yarn.{daemon}.principal"), principal.to_string()),
                (format!("yarn.{daemon}.keytab"), keytab.clone()),
            ]
        };
        let of_proxy = |key| (format!("hadoop.proxyuser.{}.{key}", principal.name), "*".to_owned());
        let common = [
            ("hadoop.security.authentication", "kerberos"),
            ("hadoop.rpc.protection", self.protection().name()),
        ];
        let daemons = ["resourcemanager", "nodemanager"].into_iter().flat_map(of_daemon);
        common
            .map(|(key, value)| (key.into(), value.into()))
            .into_iter()
            .chain(daemons)
            .chain(["users", "hosts"].map(of_proxy))
            .collect()
    }
}

impl KerberosOptions {
    fn initiator(&self) -> Option<Initiator> {
        let from_keytab = self.keys.principal.clone().zip(self.keys.keytab.clone());
        from_keytab
            .map(|(principal, keytab)| Initiator::Keytab { principal, keytab })
            .or(self.kerberos.then_some(Initiator::TicketCache))
    }

    pub(crate) fn is_on(&self) -> bool {
        self.initiator().is_some()
    }

    pub(crate) fn protections(&self) -> Protections {
        self.keys.protection().into()
    }

    /// For a node if there is no `user`. `None` without Kerberos.
    pub(crate) fn login(&self, user: Option<&str>) -> Option<Login> {
        let login = KerberosLogin {
            initiator: self.initiator()?,
            server: ExpectedServer::at_its_address(),
            protections: self.protections(),
        };
        let acting_for = user.filter(|_| self.proxy_users || self.keys.principal.is_some()).map(String::from);
        Some(Login::Kerberos { login: Arc::new(login), acting_for })
    }

    pub(crate) fn negotiator(&self) -> Option<Arc<Negotiator>> {
        self.initiator().map(|initiator| Arc::new(Negotiator::new(initiator, None)))
    }
}
