//! The cluster as a whole, and what happens in it.

use std::collections::BTreeMap;

use super::{Amount, Usage, Waiting};

records! {
    pub struct Overview {
        pub version: String,
        /// `fifo`, `capacity` or `fair`.
        pub scheduler: String,
        pub started_at: u64,
        pub now: u64,
        /// What the usable nodes hold.
        pub total: Amount,
        pub usage: Usage,
        pub grants_per_second: u64,
        /// By state. States without a node are left out.
        pub nodes: BTreeMap<String, usize>,
        pub apps: AppCounts,
        pub waiting: Waiting,
        pub labels: Vec<Label>,
        /// Why the last refresh was refused, if it was.
        pub refresh_refusal: Option<String>,
        pub rpc_ports: RpcPorts,
        /// The servers that may take over from this one.
        pub standbys: Vec<Standby>,
        /// Whether the nodes' web ports speak TLS.
        pub nodes_use_tls: bool,
        /// Whether the RPC ports take only tickets and tokens.
        #[serde(default)]
        pub uses_kerberos: bool,
    }

    /// Each address as `host:port`.
    pub struct Standby {
        pub id: String,
        pub client: String,
        pub scheduler: String,
    }

    /// Where the server speaks Hadoop RPC.
    pub struct RpcPorts {
        pub client: u16,
        pub scheduler: u16,
    }

    /// `accepted` and `running` count applications now. The others are totals since start-up.
    pub struct AppCounts {
        pub submitted: u64,
        pub accepted: u64,
        pub running: u64,
        pub finished: u64,
        pub failed: u64,
        pub killed: u64,
    }

    pub struct Label {
        pub name: String,
        pub exclusive: bool,
        pub nodes: usize,
        pub total: Amount,
    }

    pub struct Audit {
        pub balanced: bool,
        /// One line for each figure that disagrees.
        pub discrepancies: Vec<String>,
    }

    /// A setting that was changed through `scheduler-conf`, and differs from the files.
    pub struct ConfChange {
        pub key: String,
        /// The value in force. Null if the key was removed.
        pub value: Option<String>,
        /// Null if the files do not set the key.
        pub in_files: Option<String>,
    }

    #[serde(tag = "event")]
    pub enum Event {
        /// An application changed its state, queue or attempt.
        App { app: String, state: String, queue: String, user: String, attempt: String },
        /// A node changed its state.
        Node { node: String, state: String },
        /// The queues were refreshed, unless there is a refusal.
        Refresh { at: u64, refusal: Option<String> },
        /// A container was killed.
        Preemption { at: u64, container: String, app: String, queue: String },
        /// The reader fell behind, and this many events are lost to it.
        Missed { count: u64 },
    }
}

impl Overview {
    pub fn running_nodes(&self) -> usize {
        self.nodes.get("RUNNING").copied().unwrap_or(0)
    }
}
