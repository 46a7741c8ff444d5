//! What clients and ApplicationMasters say about an application, and what they are told.

use std::sync::Arc;

use super::FinalStatus;
use crate::acl::{Acl, Identity};
use crate::container::Container;
use crate::lifecycle::exit::Exit;
use crate::lifecycle::node::{NodeRecord, Resized};
use crate::request::{Ask, GangAsk, Resize, ResizeFault, SchedulerRequest};
use crate::{AppId, ContainerId, Millis, Name, Resources};

#[derive(Clone, Debug)]
pub struct Submission {
    pub id: AppId,
    pub owner: Identity,
    /// The user that a `userid=` tag names, if the owner may be placed by one.
    pub tagged_user: Option<Identity>,
    /// Whether the owner's name was proved, and not taken on trust.
    pub is_owner_proved: bool,
    /// Whether a local account other than root and the server's own submitted it.
    pub is_from_other_account: bool,
    /// Empty means `N/A`.
    pub name: Name,
    /// Empty means `YARN`. It is cut to 20 characters.
    pub kind: Name,
    /// They are put in lower case.
    pub tags: Vec<Name>,
    /// As the user wrote it. Empty means `default`.
    pub queue: Name,
    pub priority: Option<i32>,
    pub unmanaged: bool,
    /// `None` and zero take the cluster's figure.
    pub max_attempts: Option<u32>,
    /// Failures older than this do not count.
    pub failure_validity: Option<Millis>,
    /// Whether running containers outlive a failed attempt.
    pub keep_containers: bool,
    /// Seconds.
    pub lifetime: Option<u64>,
    /// The label of asks that name none.
    pub label: Option<Name>,
    /// Where the AM may run, one of them for any node. Their counts and keys are ignored.
    pub am_asks: Vec<Ask>,
    pub launch: Launch,
    /// How nodes gather its logs. The scheduler never looks inside.
    pub log_aggregation: Option<Arc<[u8]>>,
    /// Who besides the owner and administrators may see, and change, the application.
    pub view_acl: Acl,
    pub modify_acl: Acl,
}

impl Submission {
    /// An application with every default. Without an AM size it is unmanaged.
    pub fn new(id: AppId, owner: Identity, queue: &str, am_size: Option<Resources>) -> Self {
        Self {
            id,
            owner,
            is_owner_proved: false,
            is_from_other_account: false,
            name: "".into(),
            kind: "".into(),
            tags: Vec::new(),
            queue: queue.into(),
            priority: None,
            unmanaged: am_size.is_none(),
            max_attempts: None,
            failure_validity: None,
            keep_containers: false,
            lifetime: None,
            label: None,
            am_asks: am_size.map(|size| Ask::anywhere(0, size, 1)).into_iter().collect(),
            launch: Launch::default(),
            tagged_user: None,
            log_aggregation: None,
            view_acl: Acl::nobody(),
            modify_acl: Acl::nobody(),
        }
    }
}

/// How to start the AM.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Launch {
    /// For nodes that speak Hadoop RPC. The scheduler never looks inside.
    pub context: Vec<u8>,
    /// For nodes on the JSON API.
    pub command: String,
    pub environment: Vec<(String, String)>,
    /// Whether the tokens in `context` are to outlive the application.
    pub keeps_tokens: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AmRegistration {
    pub host: Name,
    /// -1 for none.
    pub rpc_port: i32,
    pub tracking_url: Option<Name>,
    /// Whether the same registration again gets the same reply. Hadoop's protocol has it refused.
    pub repeatable: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct AmRegistered {
    pub queue: Name,
    pub max_allocation: Resources,
    /// Kept from earlier attempts.
    pub kept: Vec<Arc<Container>>,
}

#[derive(Clone, Debug, Default)]
pub struct AllocateRequest {
    /// The id of the last reply; 0 after registering.
    pub response_id: i32,
    /// It is held between 0 and 1.
    pub progress: f32,
    pub scheduler_request: SchedulerRequest,
    pub gang: Option<GangAsk>,
    pub tracking_url: Option<Name>,
}

/// Each grant, completion, resize and node update is delivered once.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AllocateReply {
    pub response_id: i32,
    pub granted: Vec<Arc<Container>>,
    pub completed: Vec<Exit>,
    pub resized: Vec<Resized>,
    pub resize_faults: Vec<(Resize, ResizeFault)>,
    /// Nodes that became unusable, began decommissioning or came back: their state says which.
    pub updated_nodes: Vec<Arc<NodeRecord>>,
    pub preemption: PreemptionWarning,
    pub headroom: Resources,
    pub nodes: usize,
    pub priority: i32,
}

/// The containers that preemption will kill. It is repeated while it holds.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PreemptionWarning {
    pub containers: Vec<Arc<Container>>,
    /// False if freeing as much elsewhere saves them.
    pub strict: bool,
}

impl PreemptionWarning {
    pub fn ids(&self) -> impl Iterator<Item = ContainerId> {
        self.containers.iter().map(|container| container.id)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AmFinish {
    pub status: FinalStatus,
    pub diagnostics: String,
    pub tracking_url: Option<Name>,
}
