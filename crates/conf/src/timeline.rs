//! The timeline server, which applications are published to and have tokens of.

use crate::address::{LOOPBACK, host_and_port};
use crate::reader::ConfReader;
use crate::{hadoop_keys, values};

#[derive(Clone, Debug)]
pub struct TimelineServer {
    /// It takes version 1 entities, and calls about tokens.
    pub url: String,
    pub is_published_to: bool,
}

pub(super) fn read(reader: &ConfReader, is_https_only: bool) -> Option<TimelineServer> {
    let key = |setting| format!("yarn.timeline-service.{setting}");
    let (is_on, publishes) =
        (reader.flag(&key("enabled"), false), reader.flag("yarn.system-metrics-publisher.enabled", false));
    let (several, one) = (key("versions"), key("version"));
    let versions = reader.word(&several).or(reader.word(&one)).unwrap_or_else(|| "1.0".to_owned());
    let has = |major| values::list(&versions).any(|it| values::float(it).is_ok_and(|it| it.trunc() == major));
    if is_on && publishes && has(2.0) {
        hadoop_keys::warn(reader, "Timeline service version 2", reader.first_set(&[&several, &one]));
    }
    let hostname = reader.word(&key("hostname")).unwrap_or_else(|| LOOPBACK.to_owned());
    let (scheme, setting, port) = if is_https_only {
        ("https", "webapp.https.address", 8190)
    } else {
        ("http", "webapp.address", 8188)
    };
    let text = reader.word(&key(setting)).unwrap_or_else(|| hostname.clone());
    if !(is_on && has(1.0)) {
        return None;
    }
    let address = host_and_port(&text.replace("${yarn.timeline-service.hostname}", &hostname), port);
    let note = |problem| {
        if publishes { reader.error(&key(setting), problem) } else { reader.warn(&key(setting), problem) }
    };
    let (host, port) = address.map_err(note).ok()?;
    let address = crate::Address::plain(if host == "0.0.0.0" { LOOPBACK } else { &host }, port);
    Some(TimelineServer { url: format!("{scheme}://{address}/ws/v1/timeline/"), is_published_to: publishes })
}
