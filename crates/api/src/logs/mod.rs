//! Until they are aggregated, containers' logs are on their nodes, which serve them by the NodeManager's REST API.
//! This is what the agent, the server and the command line share of it.

mod node;

use std::io::{self, BufRead};

use heddle_policy::ContainerId;
pub use node::{LOG_PASS_HEADER, LogReader, NodeFault, NodeLogs, node_scheme, reach_nodes};
use serde_json::{Value, json};

use crate::text::{moment, plain};

const LENGTH: &str = "LogLength:";
const CONTENTS: &str = "LogContents:\n";

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
pub struct LogFile {
    pub name: String,
    pub bytes: u64,
    /// When it was last written, in the node's words.
    pub modified: String,
    #[serde(default)]
    pub is_aggregated: bool,
}

impl LogFile {
    pub fn new(name: String, bytes: u64, modified: heddle_policy::Millis) -> Self {
        Self { name, bytes, modified: moment(modified), is_aggregated: false }
    }

    /// What stands before its contents, in a node's reply and in the output of `yarn logs`.
    pub fn heading(&self, container: &str, node: &str) -> String {
        let title = plain(&format!("Container: {container} on {node}"));
        format!(
            "{title}\nLogAggregationType: {}\n{}\nLogType:{}\nLogLastModifiedTime:{}\n{LENGTH}{}\n{CONTENTS}",
            if self.is_aggregated { "AGGREGATED" } else { "LOCAL" },
            "=".repeat(title.chars().count()),
            plain(&self.name),
            plain(&self.modified),
            self.bytes
        )
    }

    pub fn ending(&self) -> String {
        let end = format!("End of LogType:{}", plain(&self.name));
        format!("\n{end}\n{}\n\n", "*".repeat(end.chars().count() + 50))
    }
}

/// Reads a [heading](LogFile::heading), and returns the length of the whole file.
fn read_heading(reply: impl BufRead) -> io::Result<u64> {
    const MAX_HEADING: u64 = 16 << 10;
    let mut length = None;
    for line in reply.take(MAX_HEADING).lines() {
        match (line?, length) {
            (line, Some(length)) if line == CONTENTS.trim_end() => return Ok(length),
            (line, _) => length = line.strip_prefix(LENGTH).and_then(|length| length.parse().ok()),
        }
    }
    Err(io::Error::other("the reply is not a container's log"))
}

/// Where the part begins and ends that Hadoop's `size` picks: so many first bytes, or last if it is negative.
pub fn part(length: u64, size: Option<i64>) -> std::ops::Range<u64> {
    match size {
        None => 0..length,
        Some(last @ ..0) => length.saturating_sub(last.unsigned_abs())..length,
        Some(first) => 0..length.min(first.unsigned_abs()),
    }
}

/// A node's list of one container's files.
pub fn listing(container: ContainerId, node: &str, files: &[LogFile]) -> Value {
    let entry = |file: &LogFile| json!({ "fileName": file.name, "fileSize": file.bytes.to_string(), "lastModifiedTime": file.modified });
    json!({ "containerLogsInfo": {
        "containerLogInfo": files.iter().map(entry).collect::<Vec<_>>(),
        "logAggregationType": "LOCAL",
        "containerId": container.to_string(),
        "nodeId": node,
    } })
}

/// A NodeManager leaves out the brackets around a list of one.
fn items(list: &Value) -> &[Value] {
    match list {
        Value::Array(items) => items,
        Value::Null => &[],
        item => std::slice::from_ref(item),
    }
}

/// The files of a [`listing`] that are on the node's own disks, by name.
fn read_listing(listing: &Value) -> Vec<LogFile> {
    let places = items(listing.get("containerLogsInfo").unwrap_or(listing)).iter();
    let local = places.filter(|place| place["logAggregationType"] == "LOCAL");
    let files = local.flat_map(|place| items(&place["containerLogInfo"])).filter_map(|file| {
        Some(LogFile {
            name: file["fileName"].as_str()?.to_owned(),
            bytes: file["fileSize"].as_str()?.parse().ok()?,
            modified: file["lastModifiedTime"].as_str()?.to_owned(),
            is_aggregated: false,
        })
    });
    let mut files: Vec<_> = files.collect();
    files.sort_by(|a, b| a.name.cmp(&b.name));
    files
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_files_name_cannot_forge_its_length() {
        let file = LogFile::new("x\nLogLength:1\nLogContents:".into(), 7, 0);
        let reply = file.heading("container", "node") + "content";
        let mut rest = reply.as_bytes();
        assert_eq!(read_heading(&mut rest).unwrap(), 7);
        assert_eq!(rest, b"content");
    }

    #[test]
    fn a_size_picks_the_first_bytes_or_the_last() {
        let sizes = [None, Some(0), Some(3), Some(-3), Some(i64::MAX), Some(i64::MIN)];
        assert_eq!(sizes.map(|size| part(10, size)), [0..10, 0..0, 0..3, 7..10, 0..10, 0..10]);
    }
}
