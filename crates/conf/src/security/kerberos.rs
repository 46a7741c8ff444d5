//! The daemons' principals and keytabs, and the rules that shorten a principal.

use std::path::PathBuf;

use heddle_kerberos::{AuthToLocal, ExpectedServer, Principal, default_realm, hosts};

use super::Daemon;
use crate::reader::ConfReader;
use crate::report::{Problem, problem, quoted};
use crate::values;

const AUTHENTICATION: &str = "hadoop.security.authentication";
const RULES: &str = "hadoop.security.auth_to_local";
const MECHANISM: &str = "hadoop.security.auth_to_local.mechanism";
const SERVER_PRINCIPAL: &str = "yarn.resourcemanager.principal";
const DEFAULT_KEYTAB: &str = "/etc/krb5.keytab";

/// A principal, perhaps with `_HOST`, and where its keys are.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DaemonKeys {
    pub principal: Principal,
    pub keytab: PathBuf,
    /// The setting that names the keytab.
    pub key: String,
}

#[derive(Clone, Debug)]
pub struct KerberosSettings {
    /// This daemon's.
    pub own: DaemonKeys,
    pub server: ExpectedServer,
    /// The only principal that may be a node.
    pub node: Principal,
}

pub(crate) fn is_on(reader: &ConfReader) -> bool {
    let methods = [("simple", false), ("kerberos", true)];
    let method = |text: &str| {
        values::word(&text.trim().to_ascii_lowercase(), "an authentication that Heddle has", &methods)
    };
    reader.word(AUTHENTICATION).and_then(|_| reader.parsed(AUTHENTICATION, method)).unwrap_or(false)
}

/// Hadoop's clients take no server whose principal lacks a host.
fn service_principal(text: &str) -> Result<Principal, Problem> {
    let principal = text.trim().parse().ok().filter(|it: &Principal| it.host.is_some());
    let principal = principal.ok_or_else(|| {
        problem(
            format!("{} is not a service's principal.", quoted(text)),
            "Write it as in yarn/_HOST@EXAMPLE.COM.",
        )
    })?;
    Ok(Principal { realm: principal.realm.or_else(|| default_realm().ok()), ..principal })
}

pub(crate) fn principal(reader: &ConfReader, key: &str) -> Option<Principal> {
    reader.word(key).and_then(|_| reader.parsed(key, service_principal))
}

pub(super) fn expected_server(reader: &ConfReader) -> ExpectedServer {
    let (principal, pattern) =
        (principal(reader, SERVER_PRINCIPAL), reader.word(&format!("{SERVER_PRINCIPAL}.pattern")));
    if reader.word(SERVER_PRINCIPAL).is_none() && pattern.is_none() {
        return ExpectedServer::at_its_address();
    }
    ExpectedServer { key: SERVER_PRINCIPAL, principal, pattern, must_be_at_address: false }
}

impl KerberosSettings {
    pub(super) fn read(reader: &ConfReader, daemon: Daemon) -> Option<Self> {
        if !is_on(reader) {
            return None;
        }
        let (server, node_key, keytab_key) =
            (expected_server(reader), Daemon::Node.key("principal"), daemon.key("keytab"));
        if reader.word(SERVER_PRINCIPAL).is_none() {
            reader.error(
                SERVER_PRINCIPAL,
                problem("Kerberos needs the server's principal.", "Name it, as in rm/_HOST@EXAMPLE.COM."),
            );
        } else if reader.word(&node_key).is_none() {
            let message = format!("It is not set, so only {SERVER_PRINCIPAL} may be a node.");
            reader.warn(&node_key, problem(message, "Name the nodes' principal."));
        }
        let servers = server.principal.clone().unwrap_or_else(|| Principal::of_service("yarn"));
        let node = principal(reader, &node_key).unwrap_or_else(|| servers.clone());
        let keytab = reader.path(&keytab_key).unwrap_or_else(|| DEFAULT_KEYTAB.into());
        let principal = if daemon == Daemon::Server { servers } else { node.clone() };
        Some(Self { own: DaemonKeys { principal, keytab, key: keytab_key }, server, node })
    }
}

/// Where no ticket is taken, a name that no rule maps loses its host and realm, so bad rules need not stop a daemon.
pub(super) fn auth_to_local(reader: &ConfReader, takes_tickets: bool) -> AuthToLocal {
    let text = reader.word(RULES).unwrap_or_else(|| "DEFAULT".to_owned());
    let mut rules = AuthToLocal::parse(&text).unwrap_or_else(|why| {
        let problem = problem(why.to_string(), "Write DEFAULT, or RULE:[n:format](pattern)s/from/to/.");
        if takes_tickets {
            reader.error(RULES, problem)
        } else {
            reader.warn(RULES, problem)
        }
        AuthToLocal::default()
    });
    let mechanisms = [("hadoop", false), ("mit", true)];
    let is_lenient = |text: &str| values::word(&text.trim().to_ascii_lowercase(), "a mechanism", &mechanisms);
    if takes_tickets {
        rules.is_lenient =
            reader.word(MECHANISM).and_then(|_| reader.parsed(MECHANISM, is_lenient)).unwrap_or(false);
        rules.default_realm = default_realm().ok();
    }
    rules
}

/// The user that a daemon is. It notes no fault: [`KerberosSettings::read`] does.
pub(crate) fn daemon_user(reader: &ConfReader, daemon: Daemon) -> Option<String> {
    let get = |key: &str| reader.properties.get(key).filter(|value| !value.trim().is_empty());
    if !get(AUTHENTICATION).is_some_and(|method| method.trim().eq_ignore_ascii_case("kerberos")) {
        return crate::login::name().map(Into::into);
    }
    let principal =
        service_principal(&get(&daemon.key("principal")).or_else(|| get(SERVER_PRINCIPAL))?).ok()?;
    let mut rules = AuthToLocal::parse(get(RULES).as_deref().unwrap_or("DEFAULT")).ok()?;
    rules.default_realm = default_realm().ok();
    rules.short_name(&principal.on(&hosts::machine_name()?).to_string()).ok()
}
