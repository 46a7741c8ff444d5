//! What the agent shows to its web routes and auxiliary services, on any thread.

use dashmap::{DashMap, DashSet};
use heddle_conf::AgentSettings;
use heddle_policy::{AppId, ContainerId, NodeId};
use heddle_wire::keys::NodeKeys;
use parking_lot::Mutex;

use crate::account::UnixAccount;
use crate::hadoop_env::Environment;
use crate::layout::Layout;
use crate::security::Security;

pub struct NmContext {
    pub settings: AgentSettings,
    pub security: Security,
    pub node_id: NodeId,
    pub http_port: u16,
    pub started_at: u64,
    /// Where every port of the agent listens.
    pub bind_host: String,
    pub layout: Layout,
    /// What containers inherit from.
    pub environment: Environment,
    /// The applications that have run here, until their logs are deleted. It outlives a restart.
    pub apps: DashMap<AppId, AppOwner>,
    /// The containers that have been accepted and have not ended.
    pub live: DashSet<ContainerId>,
    /// The keys of node tokens, which also open an application's logs. `None` until it has registered.
    pub node_keys: Mutex<Option<NodeKeys>>,
}

/// The owner of an application's folders.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct AppOwner {
    pub user: String,
    /// Open files in the application's local and log folders only through [`UnixAccount::run_as`].
    pub account: UnixAccount,
    /// Who else may view the application, as its submitter wrote it.
    pub view_acl: Option<String>,
}
