//! Who must log in to a web port, and how.

use std::path::PathBuf;

use heddle_kerberos::Principal;
use heddle_policy::Millis;

use super::unserved::{HTTP_AUTHENTICATION, refuse};
use super::{Daemon, kerberos};
use crate::reader::ConfReader;
use crate::report::problem;

/// They say only whether the server is up, and whether it leads.
const PROBES: [&str; 3] = ["/healthz", "/readyz", "/isActive"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SpnegoSettings {
    /// `None` stands for every `HTTP` principal in the keytab.
    pub principal: Option<Principal>,
    pub keytab: PathBuf,
    /// The setting that names the keytab.
    pub key: String,
}

#[derive(Clone, Debug, Default)]
pub struct HttpAuthentication {
    /// Whether a caller who is nobody in particular is refused.
    pub requires_login: bool,
    /// The paths that are open all the same.
    pub open_paths: Vec<String>,
    /// The web port's own principal. Under Kerberos it takes tickets for the daemon's too.
    pub spnego: Option<SpnegoSettings>,
    pub cookie_secret_file: Option<PathBuf>,
    pub cookie_domain: Option<String>,
    pub cookie_validity: Millis,
}

fn key(setting: &str) -> String {
    format!("hadoop.http.authentication.{setting}")
}

fn is_kerberos(reader: &ConfReader) -> bool {
    reader.word(&key("type")).is_some_and(|kind| kind.eq_ignore_ascii_case("kerberos"))
}

pub(super) fn has_own_principal(reader: &ConfReader, daemon: Daemon) -> bool {
    is_kerberos(reader) || reader.word(&daemon.key("webapp.spnego-principal")).is_some()
}

fn spnego(reader: &ConfReader, daemon: Daemon) -> Option<SpnegoSettings> {
    let common = [key("kerberos.principal"), key("kerberos.keytab")];
    let own = [daemon.key("webapp.spnego-principal"), daemon.key("webapp.spnego-keytab-file")];
    let [has_common, has_own] =
        [&common, &own].map(|keys| keys.each_ref().map(|key| reader.word(key))[1].is_some());
    let named = Some(common[0].clone()).filter(|key| is_kerberos(reader) && reader.word(key).is_some());
    let [principal, keytab] = if is_kerberos(reader) && (has_common || !has_own) { common } else { own };
    let principal = named.unwrap_or(principal);
    let principal = reader
        .word(&principal)
        .filter(|name| name != "*")
        .and_then(|_| kerberos::principal(reader, &principal));
    let Some(path) = reader.path(&keytab) else {
        reader.error(
            &keytab,
            problem("SPNEGO needs a keytab.", "Name the one that holds this host's HTTP principal."),
        );
        return None;
    };
    Some(SpnegoSettings { principal, keytab: path, key: keytab })
}

impl HttpAuthentication {
    pub(super) fn read(reader: &ConfReader, daemon: Daemon, uses_kerberos: bool) -> Self {
        let other = reader
            .word(&key("type"))
            .filter(|kind| !kind.eq_ignore_ascii_case("simple") && !is_kerberos(reader));
        if let Some(kind) = other {
            refuse(
                reader,
                HTTP_AUTHENTICATION,
                &key("type"),
                &kind,
                "neither simple nor Kerberos authentication",
                "simple",
            );
        }
        let is_domain =
            |text: &String| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-".contains(&byte));
        let cookie_domain = reader.word(&key("cookie.domain"));
        if !cookie_domain.iter().all(is_domain) {
            reader.error(
                &key("cookie.domain"),
                problem("It is not a domain.", "Write a name such as example.com."),
            );
        }
        let has_spnego = is_kerberos(reader) || uses_kerberos && has_own_principal(reader, daemon);
        let listed = reader.list(&key("kerberos.endpoint.whitelist"));
        Self {
            requires_login: !reader.flag(&key("simple.anonymous.allowed"), true) || is_kerberos(reader),
            open_paths: PROBES.map(String::from).into_iter().chain(listed).collect(),
            spnego: has_spnego.then(|| spnego(reader, daemon)).flatten(),
            cookie_secret_file: reader.path(&key("signature.secret.file")),
            cookie_domain,
            cookie_validity: reader.seconds(&key("token.validity"), 1).unwrap_or(36_000_000),
        }
    }

    pub fn needs_login(&self, path: &str) -> bool {
        self.requires_login
            && !self.open_paths.iter().any(|open| open.trim_end_matches('/') == path.trim_end_matches('/'))
    }
}
