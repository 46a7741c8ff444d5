//! What grows, and the configuration that lets it.

use heddle_policy::config::{
    CapacityQueueSpec, DEFAULT_QUEUE_PATH, FairQueueSpec, SchedulerConfig, SchedulerKind,
};
use heddle_policy::request::{Ask, AskKey};
use heddle_policy::{Name, Resources};

use crate::common::{CONTAINER, node};

/// The user whose backlog it is.
pub(crate) const HOG: &str = "bob";
/// Twice a node. It may be asked for because one node, which never heartbeats, is as large.
pub(crate) const LARGE: Resources = Resources::new(131_072, 1);
/// A node has room for one, and for some small containers beside it.
pub(crate) const AM: Resources = Resources::new(41_984, 1);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dimension {
    /// One user's apps wait for an AM: for the AM limit, or under FIFO for room.
    WaitingApps,
    /// The same, held back by the user's limit on running apps.
    HeldApps,
    /// Each waiting app has a user of its own.
    Users,
    /// Each waiting app has a priority of its own.
    Priorities,
    /// One app's asks, which no node can meet.
    Asks(Unmeetable),
    /// Each app has one ask for an absent host.
    AskingApps,
    /// Each queue of the configuration holds an app.
    Queues,
    /// Each app makes its queue.
    DynamicQueues,
    Labels,
    /// One app's blacklisted hosts.
    Blacklist,
    FinishedApps,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Unmeetable {
    AbsentHost,
    AbsentRack,
    TooLarge,
    /// No node has the label.
    EmptyLabel,
    /// The app has blacklisted every rack.
    Blacklisted,
}

pub(crate) const DIMENSIONS: [(&str, Dimension); 15] = [
    ("waiting-apps", Dimension::WaitingApps),
    ("held-apps", Dimension::HeldApps),
    ("users", Dimension::Users),
    ("priorities", Dimension::Priorities),
    ("absent-host", Dimension::Asks(Unmeetable::AbsentHost)),
    ("absent-rack", Dimension::Asks(Unmeetable::AbsentRack)),
    ("too-large", Dimension::Asks(Unmeetable::TooLarge)),
    ("empty-label", Dimension::Asks(Unmeetable::EmptyLabel)),
    ("blacklisted", Dimension::Asks(Unmeetable::Blacklisted)),
    ("asking-apps", Dimension::AskingApps),
    ("queues", Dimension::Queues),
    ("dynamic-queues", Dimension::DynamicQueues),
    ("labels", Dimension::Labels),
    ("blacklist", Dimension::Blacklist),
    ("finished-apps", Dimension::FinishedApps),
];

pub(crate) fn queue_path(number: usize) -> String {
    format!("root.q{number}")
}

pub(crate) fn label(number: usize) -> Name {
    format!("label{number}").into()
}

impl Dimension {
    /// FIFO has one queue and no limits, and it ignores `relaxLocality`.
    pub(crate) fn exists_under(self, scheduler: &str) -> bool {
        use Unmeetable::{AbsentHost, AbsentRack, EmptyLabel};
        match self {
            Self::Priorities | Self::Labels | Self::Asks(EmptyLabel) => scheduler == "capacity",
            Self::DynamicQueues => scheduler == "fair",
            Self::HeldApps | Self::Queues | Self::AskingApps => scheduler != "fifo",
            Self::Asks(AbsentHost | AbsentRack) => scheduler != "fifo",
            _ => true,
        }
    }

    pub(crate) fn smallest(self) -> usize {
        match self {
            Self::Labels => 25,
            Self::Queues | Self::DynamicQueues | Self::AskingApps => 1250,
            // An app may have 500,000 asks, and a key takes up to three.
            Self::Asks(_) => 20_000,
            _ => 10_000,
        }
    }

    pub(crate) fn configuration(self, scheduler: &str, size: usize) -> SchedulerConfig {
        let others = if self == Self::Queues { size } else { 0 };
        let held = (self == Self::HeldApps).then(|| (HOG.into(), 5));
        let mut config = match scheduler {
            "capacity" => {
                let own = CapacityQueueSpec::new(DEFAULT_QUEUE_PATH, if others > 0 { 50.0 } else { 100.0 });
                let other = |number| CapacityQueueSpec::new(&queue_path(number), 50.0 / others as f32);
                let open = |queue| CapacityQueueSpec {
                    user_limit_factor: -1.0,
                    max_apps: Some(u32::MAX),
                    max_am_percent: if self == Self::AskingApps { 100.0 } else { 0.1 },
                    ..queue
                };
                SchedulerConfig::capacity((0..others).map(other).chain([own]).map(open))
            }
            "fair" => {
                let own = FairQueueSpec { max_am_share: 0.1, ..FairQueueSpec::new(DEFAULT_QUEUE_PATH) };
                let other = |number| FairQueueSpec::new(&queue_path(number));
                SchedulerConfig::fair((0..others).map(other).chain([own]))
            }
            _ => SchedulerConfig::fifo(),
        };
        config.max_allocation = LARGE.with(1, 32);
        config.max_app_priority = i32::MAX;
        config.labels_enabled = matches!(self, Self::Labels | Self::Asks(Unmeetable::EmptyLabel));
        match &mut config.kind {
            SchedulerKind::Capacity(capacity) => {
                (capacity.max_apps, capacity.max_offswitch_assignments) = (u32::MAX, 100);
                capacity.user_max_parallel_apps.extend(held);
            }
            SchedulerKind::Fair(fair) => {
                (fair.assign_multiple, fair.dynamic_max_assign) = (true, false);
                fair.user_max_apps.extend(held);
            }
            SchedulerKind::Fifo(_) => {}
        }
        config
    }
}

impl Unmeetable {
    /// The asks for one container under a request id of its own.
    pub(crate) fn asks(self, number: usize) -> Vec<Ask> {
        let key = AskKey { priority: 1, request_id: number as i64 };
        let any = Ask { key, ..Ask::anywhere(1, CONTAINER, 1) };
        let strict = Ask { relax: false, ..any.clone() };
        let gone = Ask { location: format!("/gone{number}").into(), ..any.clone() };
        match self {
            // Hadoop's client puts a host that it does not know in a rack that exists.
            Self::AbsentHost => vec![gone, Ask { location: node(0).rack, ..strict.clone() }, strict],
            Self::AbsentRack => vec![gone, strict],
            Self::TooLarge => vec![Ask { size: LARGE, ..any }],
            // The last key keeps the app in the order of the unlabelled nodes.
            Self::EmptyLabel if number == 0 => vec![Ask { key: AskKey { priority: 2, ..key }, ..strict }],
            Self::EmptyLabel => vec![Ask { label: Some(label(0)), ..any }],
            Self::Blacklisted => vec![any],
        }
    }
}
