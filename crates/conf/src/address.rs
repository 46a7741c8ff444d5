//! The addresses of the server's ports, under Hadoop's keys.

use std::fmt;

use crate::reader::ConfReader;
use crate::report::{Problem, problem, quoted};
use crate::rm_keys::{HA_ID, RM, is_ha_enabled};
use crate::web;
use crate::web::{HttpPolicy, is_loopback};

pub(super) const LOOPBACK: &str = "127.0.0.1";

/// Where a service is reached, and where it listens.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub host: String,
    /// Zero asks the system for a free port.
    pub port: u16,
    /// `yarn.resourcemanager.bind-host` if that is set, otherwise `host`.
    pub bind_host: String,
    pub tls: bool,
}

impl Address {
    /// One that listens where it is reached, without TLS.
    pub fn plain(host: &str, port: u16) -> Self {
        Self { host: host.to_owned(), port, bind_host: host.to_owned(), tls: false }
    }

    pub(super) fn loopback(Port(_, port, _): Port) -> Self {
        Self::plain(LOOPBACK, port)
    }

    pub fn is_on_loopback(&self) -> bool {
        is_loopback(&self.bind_host)
    }

    /// Of a web port, with no slash at its end.
    pub fn url(&self) -> String {
        format!("{}://{self}", web::scheme(self.tls))
    }

    /// What to pass to `bind`.
    pub fn listen_on(&self) -> (&str, u16) {
        (&self.bind_host, self.port)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port, .. } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

/// The setting of one of the server's addresses, its default port, and whether it speaks TLS.
#[derive(Clone, Copy)]
pub(super) struct Port(&'static str, u16, bool);

impl Port {
    pub const CLIENT: Self = Self("address", 8032, false);
    pub const SCHEDULER: Self = Self("scheduler.address", 8030, false);
    pub const TRACKER: Self = Self("resource-tracker.address", 8031, false);
    pub const ADMIN: Self = Self("admin.address", 8033, false);
    pub const HTTP: Self = Self("webapp.address", 8088, false);
    pub const HTTPS: Self = Self("webapp.https.address", 8090, true);

    /// The web port that links and clients use.
    pub fn web(reader: &ConfReader) -> Self {
        if web::policy(reader) == HttpPolicy::HttpsOnly { Self::HTTPS } else { Self::HTTP }
    }
}

/// A file written for several ResourceManagers gives each its own keys, which end in its id.
fn key_of(reader: &ConfReader, setting: &str, id: Option<&str>) -> String {
    let shared = format!("{RM}{setting}");
    reader.mark_used(&shared);
    reader
        .properties
        .starting_with(&format!("{shared}."))
        .for_each(|(anothers, _)| reader.mark_used(anothers));
    id.map(|id| format!("{shared}.{id}")).filter(|own| reader.is_set(own)).unwrap_or(shared)
}

pub(super) fn address(reader: &ConfReader, port: Port) -> Address {
    address_of(reader, port, reader.word(HA_ID).filter(|_| is_ha_enabled(reader)).as_deref())
}

pub(super) fn address_of(
    reader: &ConfReader,
    Port(setting, default_port, tls): Port,
    id: Option<&str>,
) -> Address {
    let (key, hostname_key) = (key_of(reader, setting, id), key_of(reader, "hostname", id));
    let written = reader.parsed(&key, |text| host_and_port(text.trim(), default_port));
    let hostname = reader.word(&hostname_key).unwrap_or_else(|| LOOPBACK.to_owned());
    // A server's own host name beats an address that all of them share.
    let is_own = |key: &str| id.is_some_and(|id| key.ends_with(&format!(".{id}")));
    let written = written.filter(|_| is_own(&key) || !is_own(&hostname_key));
    let (host, port) = written.unwrap_or((hostname, default_port));
    let bind_host = reader.word(&key_of(reader, "bind-host", id)).unwrap_or_else(|| host.clone());
    Address { host, port, bind_host, tls }
}

pub(super) fn host_and_port(text: &str, default_port: u16) -> Result<(String, u16), Problem> {
    let bare = text.split_once("://").map_or(text, |(_, rest)| rest).trim_end_matches('/');
    let (host, port) = match bare.rsplit_once(':').filter(|_| !bare.ends_with(']')) {
        Some((host, port)) => (host, port.parse().ok()),
        None => (bare, Some(default_port)),
    };
    let in_brackets = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
    let is_name = !host.is_empty() && host.chars().all(|c| c.is_alphanumeric() || "._-".contains(c));
    let host = in_brackets.or(is_name.then_some(host)).map(str::to_owned);
    host.zip(port).ok_or_else(|| {
        problem(
            format!("{} is not an address.", quoted(text)),
            format!("Write host:port, as in rm1:{default_port}."),
        )
    })
}
