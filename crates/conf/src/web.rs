//! The settings that guard a web port, the server's or an agent's.

use std::net::IpAddr;
use std::path::PathBuf;

use crate::key_stores::{Authorities, CERTIFICATE_FILE, Certificate};
use crate::reader::ConfReader;
use crate::report::{Problem, problem, quoted};
use crate::values;

pub const TOKENS_FILE: &str = "heddle.http.tokens-file";
pub const TRUST_USER_NAME: &str = "heddle.http.trust-user-name";
pub const NODE_ACCOUNTS: &str = "heddle.nodes.accounts";
pub const ALLOWED_HOSTS: &str = "heddle.http.allowed-hosts";
pub const PROXY_PORT: &str = "heddle.http.proxy.port";
const PROXY_DOMAIN: &str = "heddle.http.proxy.domain";
pub const MAX_CONNECTIONS: &str = "heddle.http.max-connections";
const POLICY: &str = "yarn.http.policy";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HttpPolicy {
    HttpOnly,
    HttpsOnly,
    HttpAndHttps,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WebSettings {
    pub tokens_file: Option<PathBuf>,
    /// `None` unless the operator has chosen.
    trust_user_name: Option<bool>,
    /// The accounts of this machine that may be nodes, besides root and the server's own.
    pub node_accounts: Vec<String>,
    /// More names that a request's `Host` header may carry.
    pub allowed_hosts: Vec<String>,
    /// Where browsers are shown applications' own pages, if the operator has chosen a port.
    pub proxy_port: Option<u16>,
    /// Every name under it leads to the server, so each application's page can have its own. In lower case.
    pub proxy_domain: Option<String>,
    /// The name of a request that gives none, if the operator has chosen one other than Hadoop's default.
    pub static_user: Option<String>,
    pub policy: HttpPolicy,
    /// There is one whenever the policy has HTTPS.
    pub certificate: Option<Certificate>,
    /// For calling a web port.
    pub authorities: Authorities,
    pub max_connections: usize,
}

impl Default for WebSettings {
    fn default() -> Self {
        Self {
            tokens_file: None,
            trust_user_name: None,
            node_accounts: Vec::new(),
            allowed_hosts: Vec::new(),
            static_user: None,
            proxy_port: None,
            proxy_domain: None,
            policy: HttpPolicy::HttpOnly,
            certificate: None,
            authorities: Authorities::System,
            max_connections: 100_000,
        }
    }
}

pub fn scheme(tls: bool) -> &'static str {
    if tls { "https" } else { "http" }
}

/// No name is looked up: what it stands for can change.
pub fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|address| address.is_loopback())
}

impl WebSettings {
    pub(super) fn read(reader: &ConfReader) -> Self {
        let (policy, certificate) = tls(reader);
        // A typo must not pass for a choice, so there is no falling back on the default.
        let strict_flag = |text: &str| {
            values::flag(text.trim()).ok_or_else(|| {
                problem(format!("{} is neither true nor false.", quoted(text)), "Write true or false.")
            })
        };
        Self {
            tokens_file: reader.path(TOKENS_FILE),
            trust_user_name: reader.parsed(TRUST_USER_NAME, strict_flag),
            node_accounts: reader.list(NODE_ACCOUNTS),
            allowed_hosts: reader.list(ALLOWED_HOSTS),
            static_user: reader
                .list("hadoop.http.staticuser.user")
                .into_iter()
                .next()
                .filter(|user| user != "dr.who"),
            proxy_port: reader.parsed(PROXY_PORT, port),
            proxy_domain: reader.word(PROXY_DOMAIN).and_then(|_| reader.parsed(PROXY_DOMAIN, domain)),
            policy,
            certificate,
            authorities: Authorities::read(reader),
            max_connections: reader.at_least(MAX_CONNECTIONS, 1).unwrap_or(Self::default().max_connections),
        }
    }

    /// As in Hadoop, only then do nodes speak TLS.
    pub fn is_https_only(&self) -> bool {
        self.policy == HttpPolicy::HttpsOnly
    }

    /// Whether callers need no token: only this machine can call, and the operator has asked for no more.
    pub fn is_open(&self, on_loopback: bool) -> bool {
        on_loopback && self.tokens_file.is_none() && self.trust_user_name != Some(false)
    }

    /// Whether a caller without a token is whoever it says it is, over HTTP and RPC alike.
    pub fn trusts_names(&self) -> bool {
        self.trust_user_name == Some(true)
    }
}

fn port(text: &str) -> Result<u16, Problem> {
    text.trim().parse().map_err(|_| problem(format!("{} is not a port.", quoted(text)), "Write 0 to 65535."))
}

fn domain(text: &str) -> Result<String, Problem> {
    let is_label =
        |label: &str| !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    let name = Some(text.trim().to_ascii_lowercase()).filter(|name| name.split('.').all(is_label));
    name.ok_or_else(|| {
        problem(format!("{} is not a domain.", quoted(text)), "Write a name such as apps.example.com.")
    })
}

pub(super) fn policy(reader: &ConfReader) -> HttpPolicy {
    let policies = [
        ("HTTP_ONLY", HttpPolicy::HttpOnly),
        ("HTTPS_ONLY", HttpPolicy::HttpsOnly),
        ("HTTP_AND_HTTPS", HttpPolicy::HttpAndHttps),
    ];
    let named = |text: &str| values::word(&text.trim().to_ascii_uppercase(), "a policy", &policies);
    reader.word(POLICY).and_then(|_| reader.parsed(POLICY, named)).unwrap_or(HttpPolicy::HttpOnly)
}

fn tls(reader: &ConfReader) -> (HttpPolicy, Option<Certificate>) {
    match (policy(reader), Certificate::read(reader)) {
        (HttpPolicy::HttpOnly, Some(Certificate::Pem { .. })) => {
            let fix = format!("Set {POLICY} to HTTPS_ONLY or HTTP_AND_HTTPS.");
            reader.warn(CERTIFICATE_FILE, problem("The certificate is not used: only HTTP is served.", fix));
        }
        (HttpPolicy::HttpOnly, _) => {}
        (HttpPolicy::HttpAndHttps, None) => {
            reader.warn(
                POLICY,
                problem("Only HTTP is served, for want of a certificate.", Certificate::advice()),
            );
        }
        (HttpPolicy::HttpsOnly, None) => {
            reader.error(POLICY, problem("HTTPS needs a certificate.", Certificate::advice()))
        }
        (policy, certificate) => return (policy, certificate),
    }
    (HttpPolicy::HttpOnly, None)
}
