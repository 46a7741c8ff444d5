//! Names and numbers that identify things, in Hadoop's spellings.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

/// Milliseconds since the Unix epoch, or since the start of a simulation.
pub type Millis = u64;

/// Text that many records share: a user, a queue path, a host, a rack, a label.
pub type Name = Arc<str>;

/// A queue's slot in the tree. It is stable across refreshes, and reused after a removal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct QueueId(pub u32);

impl QueueId {
    pub const ROOT: Self = Self(0);

    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A node partition's slot in the label table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Partition(pub u16);

impl Partition {
    /// The nodes that carry no label.
    pub const DEFAULT: Self = Self(0);

    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Without padding a container's id takes 24 bytes and not 32, in every table that holds one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(Rust, packed(4))]
pub struct AppId {
    pub cluster_timestamp: u64,
    pub number: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AttemptId {
    pub app: AppId,
    pub number: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ContainerId {
    pub attempt: AttemptId,
    /// The epoch in the top 24 bits, and the attempt's sequence in the low 40.
    pub number: u64,
}

/// Several nodes may share a host. Locality looks at the host alone.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId {
    pub host: Name,
    pub port: u16,
}

const SEQUENCE_BITS: u32 = 40;

impl AppId {
    pub fn attempt(self, number: u32) -> AttemptId {
        AttemptId { app: self, number }
    }
}

impl AttemptId {
    pub fn container(self, epoch: u32, sequence: u64) -> ContainerId {
        ContainerId { attempt: self, number: u64::from(epoch) << SEQUENCE_BITS | sequence }
    }
}

impl ContainerId {
    pub fn app(&self) -> AppId {
        self.attempt.app
    }

    pub fn epoch(&self) -> u32 {
        (self.number >> SEQUENCE_BITS) as u32
    }

    pub fn sequence(&self) -> u64 {
        self.number & ((1 << SEQUENCE_BITS) - 1)
    }
}

impl fmt::Display for AppId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { cluster_timestamp, number } = *self;
        write!(f, "application_{cluster_timestamp}_{number:04}")
    }
}

impl fmt::Display for AttemptId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let AppId { cluster_timestamp, number } = self.app;
        write!(f, "appattempt_{cluster_timestamp}_{number:04}_{:06}", self.number)
    }
}

impl fmt::Display for ContainerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("container_")?;
        if self.epoch() > 0 {
            write!(f, "e{:02}_", self.epoch())?;
        }
        let AppId { cluster_timestamp, number } = self.app();
        let (attempt, sequence) = (self.attempt.number, self.sequence());
        write!(f, "{cluster_timestamp}_{number:04}_{attempt:02}_{sequence:06}")
    }
}

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("Invalid {kind}: {text:?} does not look like {example}")]
pub struct BadId {
    pub kind: &'static str,
    pub text: String,
    pub example: &'static str,
}

fn parsed<T>(id: Option<T>, text: &str, kind: &'static str, example: &'static str) -> Result<T, BadId> {
    id.ok_or_else(|| BadId { kind, text: text.chars().take(100).collect(), example })
}

/// Exactly `N` numbers joined by underscores.
fn numbers<const N: usize>(text: &str) -> Option<[u64; N]> {
    let mut parts = text.split('_');
    let mut found = [0; N];
    for slot in &mut found {
        *slot = parts.next()?.parse().ok()?;
    }
    parts.next().is_none().then_some(found)
}

fn app_id(cluster_timestamp: u64, number: u64) -> Option<AppId> {
    Some(AppId { cluster_timestamp, number: number.try_into().ok()? })
}

fn attempt_id(cluster_timestamp: u64, app: u64, attempt: u64) -> Option<AttemptId> {
    Some(app_id(cluster_timestamp, app)?.attempt(attempt.try_into().ok()?))
}

fn container_id(text: &str) -> Option<ContainerId> {
    let (epoch, rest) = match text.strip_prefix('e') {
        Some(rest) => {
            let (epoch, rest) = rest.split_once('_')?;
            (epoch.parse::<u32>().ok()?, rest)
        }
        None => (0, text),
    };
    let [timestamp, app, attempt, sequence] = numbers(rest)?;
    let in_range = epoch >> (u64::BITS - SEQUENCE_BITS) == 0 && sequence >> SEQUENCE_BITS == 0;
    in_range.then_some(attempt_id(timestamp, app, attempt)?.container(epoch, sequence))
}

impl FromStr for AppId {
    type Err = BadId;

    fn from_str(text: &str) -> Result<Self, BadId> {
        let parts = text.strip_prefix("application_").and_then(numbers);
        let id = parts.and_then(|[timestamp, number]| app_id(timestamp, number));
        parsed(id, text, "ApplicationId", "application_1700000000000_0001")
    }
}

impl FromStr for AttemptId {
    type Err = BadId;

    fn from_str(text: &str) -> Result<Self, BadId> {
        let parts = text.strip_prefix("appattempt_").and_then(numbers);
        let id = parts.and_then(|[timestamp, app, attempt]| attempt_id(timestamp, app, attempt));
        parsed(id, text, "AppAttemptId", "appattempt_1700000000000_0001_000001")
    }
}

impl FromStr for ContainerId {
    type Err = BadId;

    fn from_str(text: &str) -> Result<Self, BadId> {
        let id = text.strip_prefix("container_").and_then(container_id);
        parsed(id, text, "ContainerId", "container_1700000000000_0001_01_000001")
    }
}

impl FromStr for NodeId {
    type Err = BadId;

    fn from_str(text: &str) -> Result<Self, BadId> {
        let parts = text.rsplit_once(':').filter(|(host, _)| !host.is_empty());
        let id = parts.and_then(|(host, port)| Some(NodeId { host: host.into(), port: port.parse().ok()? }));
        parsed(id, text, "NodeId", "host:8041")
    }
}

/// Ids travel through JSON as the text that people read.
macro_rules! serde_as_text {
    ($($id:ty),*) => {$(
        impl serde::Serialize for $id {
            fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                to.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $id {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                String::deserialize(from)?.parse().map_err(serde::de::Error::custom)
            }
        }
    )*};
}

serde_as_text!(AppId, AttemptId, ContainerId, NodeId);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_read_back_as_they_are_written() {
        let attempt = AppId { cluster_timestamp: 17, number: 3 }.attempt(2);
        assert_eq!(attempt.app.to_string(), "application_17_0003");
        assert_eq!("appattempt_17_0003_000002".parse(), Ok(attempt));
        for (epoch, text) in [(0, "container_17_0003_02_000009"), (4, "container_e04_17_0003_02_000009")] {
            assert_eq!(attempt.container(epoch, 9).to_string(), text);
            assert_eq!(text.parse(), Ok(attempt.container(epoch, 9)));
        }
    }

    #[test]
    fn an_id_with_a_missing_extra_or_oversized_part_is_refused() {
        for text in ["application_17", "application_17_1_1", "application_17_99999999999", "job_17_1"] {
            assert!(text.parse::<AppId>().is_err(), "{text}");
        }
        assert!("container_e99999999_17_1_1_1".parse::<ContainerId>().is_err());
        assert!(":8041".parse::<NodeId>().is_err());
    }
}
