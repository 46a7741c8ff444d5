//! The format of Heddle's own traces: one JSON object a line. `docs/what-if.md` describes each record.

use heddle_api::model::Amount;
use heddle_policy::{AppId, ContainerId, Millis, Name};
use serde::{Deserialize, Serialize};

pub const VERSION: u32 = 1;

#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Record {
    HeddleTrace {
        version: u32,
        at: Millis,
        scheduler: String,
    },
    /// In place of the first record, where each application's records stand together.
    HeddleHistory {
        version: u32,
    },
    /// What the history did not know.
    Estimate {
        sentence: String,
    },
    Label {
        at: Millis,
        label: Name,
        exclusive: bool,
    },
    /// It has joined, or changed.
    Node {
        at: Millis,
        node: Name,
        rack: Name,
        size: Amount,
        #[serde(default, skip_serializing_if = "str::is_empty")]
        label: Name,
        /// It takes work as that is asked for, and not only at its heartbeats.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        on_ask: bool,
    },
    NodeGone {
        at: Millis,
        node: Name,
    },
    App(Box<App>),
    /// An allocate call that asked for something, or collected something.
    Call {
        at: Millis,
        app: AppId,
        /// Since the call before, which may have had no record.
        #[serde(skip_serializing_if = "Option::is_none")]
        pause: Option<Millis>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        asks: Vec<Ask>,
        #[serde(skip_serializing_if = "Option::is_none")]
        gang: Option<u32>,
    },
    Grant {
        at: Millis,
        container: ContainerId,
        size: Amount,
        priority: i32,
        #[serde(default, skip_serializing_if = "is_zero")]
        request_id: i64,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        am: bool,
    },
    Preempt {
        at: Millis,
        container: ContainerId,
    },
    End {
        at: Millis,
        container: ContainerId,
    },
    AppGone {
        at: Millis,
        app: AppId,
    },
    /// Everything up to this time has been sent.
    Time {
        at: Millis,
    },
    /// The last record. Without it the trace is truncated.
    Stop {
        at: Millis,
        #[serde(skip_serializing_if = "Option::is_none")]
        why: Option<String>,
    },
}

#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct App {
    pub at: Millis,
    pub app: AppId,
    pub user: Name,
    #[serde(default)]
    pub groups: Vec<Name>,
    #[serde(default)]
    pub name: Name,
    /// Where it was placed.
    pub queue: Name,
    /// The queue that it named.
    pub asked_for: Option<Name>,
    pub priority: Option<i32>,
    pub lifetime_seconds: Option<u64>,
    pub label: Option<Name>,
    /// `None` for an unmanaged AM.
    pub am: Option<Amount>,
    pub am_label: Option<Name>,
    /// It came from `heddle run`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub command: bool,
}

#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Ask {
    pub priority: i32,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub request_id: i64,
    pub location: Name,
    pub size: Amount,
    pub count: u32,
    pub relax: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<Name>,
}

fn is_zero(number: &i64) -> bool {
    *number == 0
}

/// A record that closes a batch.
pub struct BatchEnd {
    pub at: Millis,
    pub is_last: bool,
    pub why: Option<String>,
}

impl Record {
    pub fn write(&self, out: &mut Vec<u8>) {
        serde_json::to_writer(&mut *out, self).expect("every key is text, and memory takes every write");
        out.push(b'\n');
    }

    pub fn batch_end(line: &str) -> Option<BatchEnd> {
        match serde_json::from_str(line).ok()? {
            Self::Time { at } => Some(BatchEnd { at, is_last: false, why: None }),
            Self::Stop { at, why } => Some(BatchEnd { at, is_last: true, why }),
            _ => None,
        }
    }
}
