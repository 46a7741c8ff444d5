//! A node.

use super::Amount;

records! {
    pub struct Node {
        pub id: String,
        pub http_address: String,
        pub rack: String,
        /// Empty for none.
        pub label: String,
        /// `RUNNING`, `UNHEALTHY`, `DECOMMISSIONING`, `DECOMMISSIONED`, `LOST` or `SHUTDOWN`.
        pub state: String,
        pub state_since: u64,
        pub version: String,
        pub total: Amount,
        pub used: Amount,
        pub containers: usize,
        pub health_report: Option<String>,
        pub health_checked_at: u64,
        pub last_heartbeat_at: u64,
        /// What the whole machine really uses, if the node reports it.
        pub machine_load: Option<Load>,
        pub container_load: Option<Load>,
    }

    pub struct Load {
        pub physical_mb: i64,
        pub virtual_mb: i64,
        pub vcores: f32,
    }
}
