//! What preemption did, and what it declined to do, for operators to read.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use crate::container::Container;
use crate::{AppId, Millis, Name};

/// The most kills that the record lists. Totals count them all.
pub const KILLS_KEPT: usize = 10_000;

/// Why a container is taken. The spelling of each code is part of the API.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Rule {
    MinShare,
    FairShare,
    Guarantee,
    Balance,
    Reservation,
    AppPriority,
    UserLimit,
}

impl Rule {
    pub const ALL: [Self; 7] = [
        Self::MinShare,
        Self::FairShare,
        Self::Guarantee,
        Self::Balance,
        Self::Reservation,
        Self::AppPriority,
        Self::UserLimit,
    ];

    pub fn code(self) -> &'static str {
        self.wording().0
    }

    /// Completes "Preempted because".
    pub fn cause(self) -> &'static str {
        self.wording().1
    }

    fn wording(self) -> (&'static str, &'static str) {
        match self {
            Self::MinShare => ("MIN_SHARE", "another queue stayed below its minimum share"),
            Self::FairShare => ("FAIR_SHARE", "another application stayed below its fair share"),
            Self::Guarantee => ("GUARANTEE", "another queue is below its guarantee"),
            Self::Balance => ("BALANCE", "another queue has less than its part of the spare capacity"),
            Self::Reservation => ("RESERVATION", "a queue below its guarantee has reserved the node"),
            Self::AppPriority => ("APP_PRIORITY", "an application of higher priority waits in the queue"),
            Self::UserLimit => ("USER_LIMIT", "the user is over their limit while another user waits"),
        }
    }
}

/// Why nothing, or not enough, is taken for an application that starves.
/// The spelling of each code is part of the API.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Obstacle {
    ObserveOnly,
    ClusterNotBusy,
    RequestExceedsDebt,
    NoVictims,
    WithinTolerance,
    RoundLimit,
    IntraQueueOff,
    QueueNotBusy,
    UserLimitFirst,
    SpaceUnusable,
    AtLimit,
}

impl Obstacle {
    pub fn code(self) -> &'static str {
        self.wording().0
    }

    pub fn sentence(self) -> &'static str {
        self.wording().1
    }

    fn wording(self) -> (&'static str, &'static str) {
        match self {
            Self::ObserveOnly => ("OBSERVE_ONLY", "Victims were chosen, but observe_only is on."),
            Self::ClusterNotBusy => {
                ("CLUSTER_NOT_BUSY", "The cluster is not above preemption.cluster-utilization-threshold.")
            }
            Self::RequestExceedsDebt => {
                ("REQUEST_EXCEEDS_DEBT", "Each request is larger than what the application is owed.")
            }
            Self::NoVictims => (
                "NO_VICTIMS",
                "The containers in the way are within their own share or limit, or are protected.",
            ),
            Self::WithinTolerance => {
                ("WITHIN_TOLERANCE", "The borrowing queues are within max_ignored_over_capacity.")
            }
            Self::RoundLimit => {
                ("ROUND_LIMIT", "What one round may take went to others, or is less than one victim.")
            }
            Self::IntraQueueOff => ("INTRA_QUEUE_OFF", "Preemption within this queue is turned off."),
            Self::QueueNotBusy => {
                ("QUEUE_NOT_BUSY", "The queue is below intra-queue-preemption.minimum-threshold.")
            }
            Self::UserLimitFirst => (
                "USER_LIMIT_FIRST",
                "Only users above their limit give way, unless \
                 intra-queue-preemption.preemption-order-policy is priority_first.",
            ),
            Self::SpaceUnusable => {
                ("SPACE_UNUSABLE", "No node that the request may run on can be cleared enough to fit it.")
            }
            Self::AtLimit => {
                ("AT_LIMIT", "A queue, user or AM limit would keep the request from using the freed space.")
            }
        }
    }
}

/// An application and the full path of its queue.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Beneficiary {
    pub app: AppId,
    pub queue: Name,
}

/// A container that preemption has chosen.
#[derive(Clone, Debug, PartialEq)]
pub struct Victim {
    pub container: Arc<Container>,
    /// The full path of the container's queue.
    pub queue: Name,
    pub rule: Rule,
    /// `None` only without the guard, when no waiting request can use the space.
    pub beneficiary: Option<Beneficiary>,
}

impl Victim {
    /// What its AM is told. It begins with Hadoop's words, which runbooks search for.
    pub fn diagnostics(&self) -> String {
        let for_whom = self
            .beneficiary
            .as_ref()
            .map(|beneficiary| format!(" for {} in {}", beneficiary.app, beneficiary.queue));
        format!(
            "Container preempted by scheduler{}, because {}.",
            for_whom.unwrap_or_default(),
            self.rule.cause()
        )
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Warning {
    pub victim: Victim,
    pub since: Millis,
    /// The earliest time of the kill.
    pub due: Millis,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Kill {
    pub victim: Victim,
    pub at: Millis,
}

impl Kill {
    /// The running time that was lost.
    pub fn lost(&self) -> Millis {
        self.at.saturating_sub(self.victim.container.granted_at)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeclinedPreemption {
    pub queue: Name,
    pub obstacle: Obstacle,
    pub since: Millis,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Losses {
    pub containers: u64,
    pub millis: Millis,
}

#[derive(Clone, Debug, Default)]
pub struct Record {
    /// The latest [`KILLS_KEPT`], oldest first.
    pub kills: VecDeque<Kill>,
    /// Since start-up.
    pub totals: BTreeMap<Rule, Losses>,
    /// The containers under warning now, by id. Under `observe_only`, those that would be.
    pub warnings: Vec<Warning>,
    /// The applications that starve now and that preemption is not helping.
    pub declined: BTreeMap<AppId, DeclinedPreemption>,
}

impl Record {
    pub fn add(&mut self, kill: Kill) {
        let losses = self.totals.entry(kill.victim.rule).or_default();
        losses.containers += 1;
        losses.millis += kill.lost();
        if self.kills.len() == KILLS_KEPT {
            self.kills.pop_front();
        }
        self.kills.push_back(kill);
    }
}
