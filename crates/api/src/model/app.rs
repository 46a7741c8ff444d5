//! An application, its attempts and its containers.

use super::{Amount, Usage};

records! {
    /// A caller who may not view the application gets no diagnostics, links or attempts.
    pub struct App {
        pub id: String,
        pub name: String,
        #[serde(rename = "type")]
        pub kind: String,
        pub user: String,
        /// The full path.
        pub queue: String,
        pub tags: Vec<String>,
        pub priority: i32,
        /// `ACCEPTED`, `RUNNING`, `FINISHED`, `FAILED` or `KILLED`.
        pub state: String,
        /// `UNDEFINED` until it has ended.
        pub final_status: String,
        /// From 0 to 1.
        pub progress: f32,
        pub submitted_at: u64,
        pub launched_at: Option<u64>,
        pub finished_at: Option<u64>,
        pub expires_at: Option<u64>,
        /// What is left of its lifetime.
        pub remaining_millis: Option<u64>,
        pub elapsed_millis: u64,
        pub usage: Usage,
        /// Null unless it waits for something.
        pub waiting: Option<AppWait>,
        pub diagnostics: String,
        pub tracking_url: Option<String>,
        /// As the AM registered it.
        pub original_tracking_url: Option<String>,
        pub unmanaged: bool,
        pub label: Option<String>,
        pub am_label: Option<String>,
        pub resource_seconds: Amount,
        pub preempted_containers: u32,
        pub preempted_resource_seconds: Amount,
        /// Oldest first.
        pub attempts: Vec<Attempt>,
    }

    /// The first of an application's waits. Its explanation has them all.
    pub struct AppWait {
        pub reason: String,
        pub headline: String,
        pub millis: u64,
        /// False if any of its requests can never be met.
        pub can_ever_run: bool,
    }

    pub struct Attempt {
        pub id: String,
        pub state: String,
        pub started_at: u64,
        pub finished_at: Option<u64>,
        pub am_container: Option<Container>,
        pub host: Option<String>,
        /// -1 for none.
        pub rpc_port: i32,
        pub tracking_url: String,
        pub exit_status: Option<i32>,
        pub diagnostics: String,
    }

    pub struct Container {
        pub id: String,
        pub node: String,
        pub node_http_address: String,
        pub size: Amount,
        pub priority: i32,
        /// `node`, `rack` or `any`.
        pub locality: String,
        pub is_am: bool,
        pub granted_at: u64,
        pub log_url: String,
    }

    pub struct AppPage {
        pub apps: Vec<App>,
        /// How many match the filter, on all pages.
        pub total: usize,
        /// The `after` of the next page, if there is one and the order is by id.
        pub next: Option<String>,
    }
}
