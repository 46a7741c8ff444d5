//! Why a request is not placed. Rules return [`Blocked`]; a [`Wait`] adds whom it concerns.

use crate::config::ResourceTypes;
use crate::request::AskKey;
use crate::{Name, Resources};

/// The spelling of each code is part of the API.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Reason {
    Recovering,
    NoNodes,
    NoNodeLargeEnough,
    NoLabelCapacity,
    UserRunningApps,
    QueueRunningApps,
    QueueAmLimit,
    UserAmLimit,
    LargerThanQueue,
    QueueMaximum,
    UserLimit,
    GangIncomplete,
    GangTooLarge,
    GangCrowded,
    BehindGang,
    GangGathering,
    HeldForGang,
    BehindBlockedRequest,
    ClusterFull,
    NoNodeHasRoom,
    NodesReserved,
    Blacklisted,
    StrictLocality,
    LocalityDelay,
    NextHeartbeat,
}

impl Reason {
    pub const ALL: [Self; 25] = [
        Self::Recovering,
        Self::NoNodes,
        Self::NoNodeLargeEnough,
        Self::NoLabelCapacity,
        Self::UserRunningApps,
        Self::QueueRunningApps,
        Self::QueueAmLimit,
        Self::UserAmLimit,
        Self::LargerThanQueue,
        Self::QueueMaximum,
        Self::UserLimit,
        Self::GangIncomplete,
        Self::GangTooLarge,
        Self::GangCrowded,
        Self::BehindGang,
        Self::GangGathering,
        Self::HeldForGang,
        Self::BehindBlockedRequest,
        Self::ClusterFull,
        Self::NoNodeHasRoom,
        Self::NodesReserved,
        Self::Blacklisted,
        Self::StrictLocality,
        Self::LocalityDelay,
        Self::NextHeartbeat,
    ];

    pub fn code(self) -> &'static str {
        self.wording().0
    }

    /// The two AM limits keep Hadoop's words, which runbooks search for.
    pub fn headline(self) -> &'static str {
        self.wording().1
    }

    fn wording(self) -> (&'static str, &'static str) {
        match self {
            Self::Recovering => {
                ("RECOVERING", "The scheduler has restarted, and is waiting for its nodes to report.")
            }
            Self::NoNodes => ("NO_NODES", "No node that could run the request is in service."),
            Self::NoNodeLargeEnough => ("NO_NODE_LARGE_ENOUGH", "The request is larger than every node."),
            Self::NoLabelCapacity => {
                ("NO_LABEL_CAPACITY", "The queue has no capacity on the requested label.")
            }
            Self::UserRunningApps => {
                ("USER_RUNNING_APPS", "The user is at the limit of running applications.")
            }
            Self::QueueRunningApps => {
                ("QUEUE_RUNNING_APPS", "The queue is at its limit of running applications.")
            }
            Self::QueueAmLimit => ("QUEUE_AM_LIMIT", "Queue's AM resource limit exceeded."),
            Self::UserAmLimit => ("USER_AM_LIMIT", "User's AM resource limit exceeded."),
            Self::LargerThanQueue => ("LARGER_THAN_QUEUE", "The request is larger than the queue's maximum."),
            Self::QueueMaximum => ("QUEUE_MAXIMUM", "The queue is at its maximum."),
            Self::UserLimit => ("USER_LIMIT", "The user is at their limit in the queue."),
            Self::GangIncomplete => {
                ("GANG_INCOMPLETE", "The application has asked for fewer containers than its gang has.")
            }
            Self::GangTooLarge => ("GANG_TOO_LARGE", "The gang would not fit even if nothing else ran."),
            Self::GangCrowded => ("GANG_CROWDED", "Other ApplicationMasters hold space that the gang needs."),
            Self::BehindGang => ("BEHIND_GANG", "An older gang goes first."),
            Self::GangGathering => ("GANG_GATHERING", "Space is being gathered for the whole gang."),
            Self::HeldForGang => ("HELD_FOR_GANG", "The space that the request needs is held for a gang."),
            Self::BehindBlockedRequest => (
                "BEHIND_BLOCKED_REQUEST",
                "A request ahead in the queue cannot be placed, and holds up this one.",
            ),
            Self::ClusterFull => {
                ("CLUSTER_FULL", "The cluster is full, or the nodes with the requested label are.")
            }
            Self::NoNodeHasRoom => {
                ("NO_NODE_HAS_ROOM", "The cluster has room, but no single node has enough.")
            }
            Self::NodesReserved => ("NODES_RESERVED", "Every node with room is held for another request."),
            Self::Blacklisted => ("BLACKLISTED", "The application has blacklisted every node with room."),
            Self::StrictLocality => {
                ("STRICT_LOCALITY", "The request is bound to hosts or racks that have no room for it.")
            }
            Self::LocalityDelay => ("LOCALITY_DELAY", "The request is waiting for a node near its data."),
            Self::NextHeartbeat => {
                ("NEXT_HEARTBEAT", "No limit applies; the request is waiting for its turn at a heartbeat.")
            }
        }
    }
}

/// A limit, or the use that is held against it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Figure {
    #[default]
    None,
    Amount(Resources),
    Apps(u64),
}

/// A rule's refusal, with the numbers that it compared.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Blocked {
    pub reason: Reason,
    pub limit: Figure,
    pub used: Figure,
}

impl Blocked {
    #[inline]
    pub fn amounts(reason: Reason, limit: Resources, used: Resources) -> Self {
        Self { reason, limit: Figure::Amount(limit), used: Figure::Amount(used) }
    }

    pub fn apps(reason: Reason, limit: u64, used: u64) -> Self {
        Self { reason, limit: Figure::Apps(limit), used: Figure::Apps(used) }
    }
}

impl From<Reason> for Blocked {
    fn from(reason: Reason) -> Self {
        Self { reason, limit: Figure::None, used: Figure::None }
    }
}

/// The answer to "why is it waiting?", for an application or one of its unmet asks.
#[derive(Clone, Debug, PartialEq)]
pub struct Wait {
    pub blocked: Blocked,
    /// The queue whose limit binds: the application's own or an ancestor.
    pub queue: Name,
    /// Set when the limit is the user's.
    pub user: Option<Name>,
    /// `None` while an unmanaged AM that has asked for nothing waits for admission.
    pub key: Option<AskKey>,
    pub label: Name,
    /// The size of one container, after normalisation.
    pub request: Resources,
    pub containers: u32,
    /// The configuration key, or the element of the allocation file, that sets the limit.
    pub setting: Option<Name>,
    /// 1 is next, among the queue's applications that wait at the same stage.
    pub place_in_line: u32,
    /// False when no amount of waiting helps, with this configuration and these nodes.
    pub can_ever_run: bool,
    /// A sentence on the unhealthy nodes, where more nodes would help.
    pub unhealthy: Option<Name>,
    pub is_for_gang: bool,
    /// The limit is on memory alone, whatever else its figures hold.
    pub is_memory_only: bool,
}

impl Wait {
    pub fn headline(&self) -> &'static str {
        match self.blocked.reason {
            Reason::ClusterFull if self.label.is_empty() => "The cluster is full.",
            Reason::ClusterFull => "The nodes with the requested label are full.",
            reason => reason.headline(),
        }
    }

    /// The same words serve `heddle explain`, the web page and an application's diagnostics.
    pub fn sentence(&self, types: &ResourceTypes) -> String {
        let figure = |name: &str, figure: Figure| match figure {
            Figure::None => None,
            Figure::Amount(amount) if self.is_memory_only => Some(format!("{name} <memory:{}>", amount.mb())),
            Figure::Amount(amount) => Some(format!("{name} {}", types.show(amount))),
            Figure::Apps(count) => Some(format!("{name} {count}")),
        };
        let is_gathering = self.blocked.reason == Reason::GangGathering;
        let facts = [
            Some(format!("Queue {}", self.queue)),
            self.user.as_ref().map(|user| format!("user {user}")),
            (!self.label.is_empty()).then(|| format!("label {}", self.label)),
            figure(if is_gathering { "needed" } else { "limit" }, self.blocked.limit),
            figure(if is_gathering { "gathered" } else { "in use" }, self.blocked.used),
            (self.containers > 0)
                .then(|| format!("request {} x {}", self.containers, types.show(self.request))),
            Some(format!("place in line {}", self.place_in_line)),
        ];
        let facts = facts.into_iter().flatten().collect::<Vec<_>>().join("; ");
        let mut sentence = format!("{} [{}] {facts}.", self.headline(), self.blocked.reason.code());
        if let Some(unhealthy) = &self.unhealthy {
            sentence.push_str(&format!(" {unhealthy}"));
        } else if !self.can_ever_run {
            sentence.push_str(" It can never run under this configuration.");
        }
        if let Some(setting) = &self.setting {
            sentence.push_str(&format!(" Setting: {setting}."));
        }
        sentence
    }
}
