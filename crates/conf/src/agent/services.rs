//! The settings of what the agent serves beside containers: logs and the shuffle.

use std::time::Duration;

use heddle_policy::acl::Acl;

use super::aux_services::{JavaServiceSettings, SERVICES};
use crate::acls;
use crate::key_stores::Certificate;
use crate::reader::ConfReader;
use crate::report::problem;
use crate::security::{Daemon, daemon_user};
use crate::server::ServerSettings;

#[derive(Clone, Debug)]
pub struct LogAccess {
    /// `None` while ACLs are off, and everybody may read.
    pub admins: Option<Acl>,
    /// Who a caller is that gives no name.
    pub static_user: String,
    /// Whether a list holds only the applications and containers that its reader may view.
    pub filters_lists: bool,
}

impl LogAccess {
    pub(super) fn read(reader: &ConfReader) -> Self {
        let admins = || acls::administrators(reader, daemon_user(reader, Daemon::Node));
        let static_user = reader.word("hadoop.http.staticuser.user");
        Self {
            filters_lists: reader.flag("yarn.webapp.filter-entity-list-by-user", false),
            admins: reader.flag("yarn.acl.enable", false).then(admins),
            static_user: static_user
                .unwrap_or_else(|| ServerSettings::default().static_http_user.to_string()),
        }
    }
}

#[derive(Clone, Debug)]
pub struct ShuffleSettings {
    pub port: u16,
    /// How many replies may be under way at once.
    pub max_replies: Option<usize>,
    /// Whether a connection is kept for a reducer that did not ask for that.
    pub keep_alive: bool,
    pub keep_alive_for: Duration,
    /// `None` unless it speaks TLS.
    pub certificate: Option<Certificate>,
}

impl ShuffleSettings {
    pub const SERVICE: &str = "mapreduce_shuffle";

    /// `None` if the auxiliary services are listed without it, or Java's own runs in its place.
    pub(super) fn read(reader: &ConfReader, in_java: Option<&JavaServiceSettings>) -> Option<Self> {
        let key = |setting| format!("mapreduce.shuffle.{setting}");
        let services = reader.list(SERVICES);
        let is_in_java = in_java.is_some_and(|it| it.services.iter().any(|(name, _)| name == Self::SERVICE));
        if is_in_java || !services.is_empty() && !services.iter().any(|name| name == Self::SERVICE) {
            return None;
        }
        let certificate = reader.flag(&key("ssl.enabled"), false).then(|| Certificate::read(reader));
        if certificate == Some(None) {
            reader.error(&key("ssl.enabled"), problem("TLS needs a certificate.", Certificate::advice()));
        }
        let seconds = reader.at_least::<u32>(&key("connection-keep-alive.timeout"), 0).unwrap_or(5);
        Some(Self {
            certificate: certificate.flatten(),
            port: reader.at_least(&key("port"), 0).unwrap_or(13_562),
            max_replies: reader
                .int(&key("max.connections"))
                .filter(|&most| most > 0)
                .map(|most| most as usize),
            keep_alive: reader.flag(&key("connection-keep-alive.enable"), false),
            keep_alive_for: Duration::from_secs(seconds.max(1).into()),
        })
    }
}
