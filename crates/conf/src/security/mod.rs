//! How callers prove who they are, and who may use each protocol.

mod delegation;
mod groups;
mod http;
mod kerberos;
mod service_acls;
mod unserved;

pub use delegation::DelegationSettings;
pub use groups::{GroupProvider, GroupSettings, LdapSettings, LetterCase};
use heddle_kerberos::AuthToLocal;
use heddle_wire::sasl::{Protection, Protections};
pub use http::{HttpAuthentication, SpnegoSettings};
pub use kerberos::{DaemonKeys, KerberosSettings};
pub(crate) use kerberos::{daemon_user, is_on as uses_kerberos, principal as service_principal_at};
pub use service_acls::{ServiceAcl, ServiceAcls};
pub(crate) use unserved::refuse_missing_protections;

use crate::reader::ConfReader;
use crate::report::problem;
use crate::values;
use crate::web::TRUST_USER_NAME;

const PROTECTION: &str = "hadoop.rpc.protection";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Daemon {
    Server,
    Node,
}

impl Daemon {
    fn key(self, setting: &str) -> String {
        format!("yarn.{}.{setting}", if self == Self::Server { "resourcemanager" } else { "nodemanager" })
    }
}

#[derive(Clone, Debug, Default)]
pub struct SecuritySettings {
    /// `None` under simple authentication.
    pub kerberos: Option<KerberosSettings>,
    pub protections: Protections,
    pub auth_to_local: AuthToLocal,
    /// `None` unless `hadoop.security.authorization` is on.
    pub service_acls: Option<ServiceAcls>,
    pub http: HttpAuthentication,
    pub groups: GroupSettings,
}

impl SecuritySettings {
    /// Whether the web port does. No name or account counts there then.
    pub fn takes_tickets(&self) -> bool {
        self.kerberos.is_some() || self.http.spnego.is_some()
    }

    pub(crate) fn read(reader: &ConfReader, daemon: Daemon) -> Self {
        let (kerberos, protections) = (KerberosSettings::read(reader, daemon), protections(reader));
        let http = HttpAuthentication::read(reader, daemon, kerberos.is_some());
        let takes_tickets = kerberos.is_some() || http.spnego.is_some();
        if takes_tickets && reader.flag(TRUST_USER_NAME, false) {
            let message = "Kerberos is on, and this would let anyone do without it.";
            reader.error(TRUST_USER_NAME, problem(message, "Remove the key."));
        }
        if kerberos.is_none() && protections != Protections::default() {
            let message = "Without Kerberos only connections with a token are protected, and tokens are handed out in clear.";
            reader.warn(PROTECTION, problem(message, "Set hadoop.security.authentication to kerberos."));
        }
        Self {
            auth_to_local: kerberos::auth_to_local(reader, takes_tickets),
            service_acls: ServiceAcls::read(reader),
            groups: GroupSettings::read(reader),
            kerberos,
            protections,
            http,
        }
    }
}

pub(crate) fn protections(reader: &ConfReader) -> Protections {
    let levels = Protection::ALL.map(|level| (level.name(), level));
    let level = |name: &str| values::word(&name.to_ascii_lowercase(), "a level of protection", &levels);
    let listed = reader.word(PROTECTION).and_then(|_| {
        reader.parsed(PROTECTION, |text| values::list(text).map(level).collect::<Result<Vec<_>, _>>())
    });
    listed.filter(|levels| !levels.is_empty()).map(Protections::from_iter).unwrap_or_default()
}

/// What a command needs in order to use its user's ticket. A client's files seldom name keytabs.
#[derive(Clone, Debug, Default)]
pub struct ClientSecurity {
    /// `None` under simple authentication.
    pub server: Option<heddle_kerberos::ExpectedServer>,
    pub protections: Protections,
    /// What the web port's tickets are for, where that is not `HTTP/HOST`.
    pub web_principal: Option<heddle_kerberos::Principal>,
}

impl ClientSecurity {
    pub(crate) fn read(reader: &ConfReader) -> Self {
        let server = kerberos::is_on(reader).then(|| kerberos::expected_server(reader));
        let has_own = http::has_own_principal(reader, Daemon::Server);
        let web_principal = server.as_ref().and_then(|server| server.principal.clone()).filter(|_| !has_own);
        Self { server, protections: protections(reader), web_principal }
    }
}
