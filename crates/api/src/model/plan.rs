//! What a refresh would do.

use std::collections::BTreeMap;

use super::Amount;

records! {
    #[serde(deny_unknown_fields)]
    pub struct PlanRequest {
        /// The text of each new file, by file name. The server's own files stand for the rest.
        #[serde(default)]
        pub files: BTreeMap<String, String>,
        /// Fair's allocation file, whatever it is called.
        pub allocations: Option<String>,
        /// A unified diff of one of the server's files, as `heddle tune` prints it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub diff: Option<String>,
        /// How far to look ahead. The default is 300, and the most 3600.
        pub ahead_seconds: Option<u32>,
    }

    #[derive(Default)]
    pub struct Plan {
        /// Why the refresh would be refused. If there are any, the rest is empty.
        pub errors: Vec<String>,
        pub warnings: Vec<String>,
        /// How far it looked ahead, which on a large cluster may be less than was asked.
        pub ahead_seconds: u32,
        pub queues: Vec<QueueChange>,
        pub limits: Vec<LimitChange>,
        /// The leaves that would come to hold something else.
        pub holdings: Vec<HoldingChange>,
        /// Applications that have no container, and would get one only with the change.
        pub would_start: Vec<AppChange>,
        /// Those that would get one only without it.
        pub would_not_start: Vec<AppChange>,
        /// How many containers would be preempted with the change, and without it.
        pub preempted: usize,
        pub preempted_anyway: usize,
        /// The last 10,000 of the former.
        pub at_risk: Vec<Risk>,
    }

    pub struct QueueChange {
        pub queue: String,
        /// RUNNING, DRAINING or STOPPED. It is null for a queue that does not exist.
        pub before: Option<String>,
        pub after: Option<String>,
        pub apps: u32,
    }

    pub struct LimitChange {
        pub queue: String,
        pub label: Option<String>,
        pub user: Option<String>,
        pub limit: String,
        /// It is null where there is no such limit.
        pub before: Option<Limit>,
        pub after: Option<Limit>,
    }

    #[serde(untagged)]
    pub enum Limit {
        Amount(Amount),
        Number(f64),
    }

    pub struct HoldingChange {
        pub queue: String,
        pub now: Amount,
        pub without: Amount,
        pub with: Amount,
    }

    pub struct AppChange {
        pub app: String,
        pub user: String,
        pub queue: String,
        /// Why it waits now.
        pub reason: Option<String>,
        pub containers: i64,
    }

    pub struct Risk {
        pub container: String,
        pub app: String,
        pub queue: String,
        pub node: String,
        pub size: Amount,
        pub rule: String,
        pub after_seconds: u64,
        /// Whether it would be preempted without the change too.
        pub anyway: bool,
    }
}
