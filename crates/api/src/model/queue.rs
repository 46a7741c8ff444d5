//! A queue, with its limits and users.

use heddle_policy::reason::Reason;

use super::{Amount, Usage};

records! {
    /// A parent's figures include its descendants'. Amounts cover all partitions.
    pub struct Queue {
        pub path: String,
        pub name: String,
        /// Zero for root.
        pub depth: usize,
        pub leaf: bool,
        /// Made on demand, or no longer in the file.
        pub dynamic: bool,
        /// `RUNNING`, `DRAINING` or `STOPPED`.
        pub state: String,
        /// The order in which it serves its children or its applications.
        pub policy: String,
        /// Full paths.
        pub children: Vec<String>,
        pub usage: Usage,
        /// Under Fair, the minimum share.
        pub guaranteed: Amount,
        pub maximum: Amount,
        /// Fair only: the share among the queues that are busy now.
        pub fair_share: Option<Amount>,
        /// Fair only: the share when every queue is busy.
        pub steady_share: Option<Amount>,
        /// Applications that may be given containers.
        pub active_apps: u32,
        /// Applications that a limit on AMs or on running applications holds back.
        pub pending_apps: u32,
        pub waiting: Waiting,
        /// How long it has been asking while below its guarantee.
        pub starved_millis: u64,
        pub capacity: Capacity,
        pub limits: Limits,
        /// `*` stands for all.
        pub accessible_labels: Vec<String>,
        pub default_label: Option<String>,
        pub preemptable: bool,
        pub preemptable_within: bool,
        /// Empty unless the cluster has labels.
        pub partitions: Vec<QueuePartition>,
        pub users: Vec<User>,
    }

    /// Percentages of the unlabelled partition, as `yarn queue -status` gives them.
    pub struct Capacity {
        /// Of the parent. Under Fair, the fair share's part of the cluster.
        pub guaranteed: f32,
        /// Of the guarantee or fair share.
        pub used: f32,
        pub maximum: f32,
        /// Of the cluster.
        pub absolute_guaranteed: f32,
        pub absolute_used: f32,
        pub absolute_maximum: f32,
        pub weight: Option<f32>,
    }

    /// Null stands for no limit, or one that this scheduler lacks.
    pub struct Limits {
        pub largest_container: Amount,
        pub max_running_apps: Option<u32>,
        pub max_apps: Option<u32>,
        pub max_apps_per_user: Option<u32>,
        pub am_used: Option<Amount>,
        pub am_limit: Option<Amount>,
        pub min_user_limit_percent: Option<f32>,
        pub user_limit_factor: Option<f32>,
    }

    pub struct QueuePartition {
        /// Empty for the nodes that have none.
        pub label: String,
        pub usage: Usage,
        pub guaranteed: Amount,
        pub maximum: Amount,
    }

    pub struct User {
        pub name: String,
        pub weight: f32,
        pub usage: Usage,
        /// Capacity only.
        pub limit: Option<Amount>,
        pub active_apps: u32,
        pub pending_apps: u32,
    }

    pub struct Waiting {
        pub apps: u32,
        /// Those with a request that can never be met.
        pub unrunnable: u32,
        pub oldest_millis: u64,
        /// Each application counts once, under its first request's reason. The commonest limit comes first.
        pub reasons: Vec<ReasonCount>,
    }

    pub struct ReasonCount {
        pub reason: String,
        pub headline: String,
        pub apps: u32,
    }
}

/// Whether a reason's code says only that the request awaits its turn, as in any busy cluster.
pub fn is_routine(reason: &str) -> bool {
    reason == Reason::NextHeartbeat.code()
}

impl Queue {
    /// What the queue is entitled to when every queue is busy.
    pub fn share(&self) -> &Amount {
        self.steady_share.as_ref().unwrap_or(&self.guaranteed)
    }
}
