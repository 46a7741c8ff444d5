//! One Capacity queue's settings. Nothing here needs a look at the parent.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{CreateError, NO_LABEL, ROOT, short_name};
use crate::acl::{Acl, PriorityAcls};
use crate::resources::MAX_KINDS;
use crate::{Millis, Name, Resources};

#[derive(Clone, Debug, PartialEq)]
pub struct CapacityQueueSpec {
    pub name: Name,
    pub path: Name,
    /// In the order of the `queues` list.
    pub children: Vec<Self>,
    /// A parent that makes its children on demand may have none yet.
    pub is_parent: bool,
    /// By label; [`NO_LABEL`] is the default partition. Read it through [`Self::on_label`].
    pub capacities: BTreeMap<Name, LabelCapacity>,
    /// Whether the capacity is an amount, such as `[memory=10240,vcores=12]`.
    pub absolute: bool,
    /// `None` keeps an existing queue's state, and gives a new queue its parent's.
    pub state: Option<QueueState>,
    /// This queue's own list. Access granted by an ancestor also counts.
    pub submit_acl: Acl,
    pub admin_acl: Acl,
    pub min_user_limit_percent: f32,
    /// −1 turns the ceiling off.
    pub user_limit_factor: f32,
    /// Shared with the parent, unless the queue has weights of its own.
    pub user_weights: Arc<BTreeMap<Name, f32>>,
    /// The queue's own `maximum-applications`. The limit in force is `app_limits`.
    pub max_apps: Option<u32>,
    /// A fraction. A label may have its own: read it through [`Self::am_percent_on`].
    pub max_am_percent: f32,
    pub max_parallel_apps: Option<u32>,
    /// `None` is the cluster's maximum.
    pub max_allocation: Option<Resources>,
    pub queue_ordering: QueueOrdering,
    pub app_ordering: AppOrdering,
    pub size_based_weight: bool,
    /// Rank among siblings under `priority-utilization`.
    pub priority: i32,
    pub labels: LabelAccess,
    pub default_label: Option<Name>,
    pub default_app_priority: i32,
    pub priority_acls: PriorityAcls,
    pub lifetimes: Lifetimes,
    pub preemption_disabled: bool,
    pub intra_queue_preemption_disabled: bool,
    pub auto_create: Option<Arc<AutoCreate>>,
    /// Whether this queue, if `auto-queue-creation-v2` made it, is removed after standing empty.
    pub auto_remove: bool,
    /// A `reservable` queue. Apps submitted to it go to its one `-default` child.
    pub reservable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LabelCapacity {
    pub capacity: Amount,
    pub maximum: Amount,
    pub max_am_percent: Option<f32>,
}

/// A capacity as the operator wrote it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Amount {
    /// 0 to 100.
    Percent(f32),
    Weight(f32),
    Absolute(Resources),
    /// A mode for each resource. Only outside the legacy queue mode.
    Vector([Share; MAX_KINDS]),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Share {
    Percent(f32),
    Weight(f32),
    Absolute(i64),
}

/// `Draining` is never configured: it is a stopped queue that still has apps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum QueueState {
    #[default]
    Running,
    Draining,
    Stopped,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum QueueOrdering {
    #[default]
    Utilization,
    PriorityUtilization,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum AppOrdering {
    #[default]
    Fifo,
    FifoWithPartitions,
    FifoForPendingApps,
    Fair,
    Drf,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum LabelAccess {
    #[default]
    Any,
    Only(BTreeSet<Name>),
}

/// How a parent makes children on demand. The templates are whole specs, less their names.
#[derive(Clone, Debug, PartialEq)]
pub struct AutoCreate {
    pub kind: AutoCreateKind,
    pub max_queues: u32,
    /// How many levels may be made below the nearest declared queue.
    pub max_depth: u32,
    /// Legacy only: refuse a new leaf once the leaves' guarantees add up to the parent's.
    pub fail_on_exceeding_capacity: bool,
    pub leaf: CapacityQueueSpec,
    pub parent: Option<CapacityQueueSpec>,
    /// Children that have settings of their own, though they are made on demand.
    pub named: Vec<CapacityQueueSpec>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AutoCreateKind {
    /// `auto-create-child-queue`.
    Legacy,
    /// `auto-queue-creation-v2`.
    Flexible,
}

impl Default for LabelCapacity {
    fn default() -> Self {
        Self { capacity: Amount::Percent(0.0), maximum: Amount::Percent(100.0), max_am_percent: None }
    }
}

impl Amount {
    /// A percentage as a fraction.
    pub fn fraction(&self) -> Option<f32> {
        if let Self::Percent(percent) = self { Some(percent / 100.0) } else { None }
    }

    pub fn weight(&self) -> Option<f32> {
        if let Self::Weight(weight) = self { Some(*weight) } else { None }
    }

    pub fn absolute(&self) -> Option<Resources> {
        if let Self::Absolute(amount) = self { Some(*amount) } else { None }
    }

    /// What this says of one resource.
    pub fn share(&self, kind: usize) -> Share {
        match *self {
            Self::Percent(percent) => Share::Percent(percent),
            Self::Weight(weight) => Share::Weight(weight),
            Self::Absolute(amount) => Share::Absolute(amount[kind]),
            Self::Vector(shares) => shares[kind],
        }
    }
}

impl QueueState {
    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "RUNNING",
            Self::Draining => "DRAINING",
            Self::Stopped => "STOPPED",
        }
    }
}

impl QueueOrdering {
    pub const ALL: [Self; 2] = [Self::Utilization, Self::PriorityUtilization];

    pub fn name(self) -> &'static str {
        match self {
            Self::Utilization => "utilization",
            Self::PriorityUtilization => "priority-utilization",
        }
    }
}

impl AppOrdering {
    pub const ALL: [Self; 5] =
        [Self::Fifo, Self::FifoWithPartitions, Self::FifoForPendingApps, Self::Fair, Self::Drf];

    pub fn name(self) -> &'static str {
        match self {
            Self::Fifo => "fifo",
            Self::FifoWithPartitions => "fifo-with-partitions",
            Self::FifoForPendingApps => "fifo-for-pending-apps",
            Self::Fair => "fair",
            Self::Drf => "drf",
        }
    }
}

impl LabelAccess {
    /// Every queue may use the nodes that have no label.
    pub fn allows(&self, label: &str) -> bool {
        match self {
            Self::Any => true,
            Self::Only(labels) => label == NO_LABEL || labels.contains(label),
        }
    }
}

impl CapacityQueueSpec {
    /// A leaf at a full path, with this percentage of its parent and Hadoop's defaults.
    pub fn new(path: &str, percent: f32) -> Self {
        let capacity = LabelCapacity { capacity: Amount::Percent(percent), ..LabelCapacity::default() };
        Self {
            name: short_name(path).into(),
            path: path.into(),
            children: Vec::new(),
            is_parent: false,
            capacities: BTreeMap::from([(NO_LABEL.into(), capacity)]),
            absolute: false,
            state: None,
            submit_acl: Acl::nobody(),
            admin_acl: Acl::nobody(),
            min_user_limit_percent: 100.0,
            user_limit_factor: 1.0,
            user_weights: Arc::default(),
            max_apps: None,
            max_am_percent: 0.1,
            max_parallel_apps: None,
            max_allocation: None,
            queue_ordering: QueueOrdering::default(),
            app_ordering: AppOrdering::default(),
            size_based_weight: false,
            priority: 0,
            labels: LabelAccess::Any,
            default_label: None,
            default_app_priority: 0,
            priority_acls: PriorityAcls::default(),
            lifetimes: Lifetimes::default(),
            preemption_disabled: false,
            intra_queue_preemption_disabled: false,
            auto_create: None,
            auto_remove: true,
            reservable: false,
        }
    }

    pub fn root() -> Self {
        let everybody = Acl::everybody();
        Self {
            is_parent: true,
            submit_acl: everybody.clone(),
            admin_acl: everybody,
            ..Self::new(ROOT, 100.0)
        }
    }

    pub fn with_children(self, children: impl IntoIterator<Item = Self>) -> Self {
        Self { children: children.into_iter().collect(), is_parent: true, ..self }
    }

    pub fn with_capacity(mut self, label: &str, capacity: Amount) -> Self {
        self.absolute |= matches!(capacity, Amount::Absolute(_));
        self.capacities.entry(label.into()).or_default().capacity = capacity;
        self
    }

    pub fn on_label(&self, label: &str) -> LabelCapacity {
        self.capacities.get(label).copied().unwrap_or_default()
    }

    pub fn am_percent_on(&self, label: &str) -> f32 {
        self.on_label(label).max_am_percent.unwrap_or(self.max_am_percent)
    }

    pub fn user_weight(&self, user: &str) -> f32 {
        self.user_weights.get(user).copied().unwrap_or(1.0)
    }

    pub(crate) fn has_legacy_auto_create(&self) -> bool {
        self.auto_create.as_ref().is_some_and(|auto| auto.kind == AutoCreateKind::Legacy)
    }

    /// Whether a parent that has `children` now may make another called `name`.
    pub(crate) fn room_for_child(&self, name: &str, children: usize) -> Result<(), CreateError> {
        let Some(auto) = &self.auto_create else { return Ok(()) };
        let (parent, name) = (self.path.clone(), name.into());
        if children >= auto.max_queues as usize {
            return Err(CreateError::TooMany { parent, name, limit: auto.max_queues });
        }
        let each = match (auto.leaf.on_label(NO_LABEL).capacity, self.on_label(NO_LABEL).capacity) {
            (Amount::Absolute(leaf), Amount::Absolute(own)) => leaf.mb() as f32 / own.mb() as f32,
            (leaf, _) => leaf.fraction().unwrap_or(0.0),
        };
        if auto.fail_on_exceeding_capacity && each * (children + 1) as f32 > 1.0 + f32::EPSILON {
            return Err(CreateError::GuaranteeUsedUp { parent, name });
        }
        Ok(())
    }

    /// This queue and all below it, parents first.
    pub fn walk(&self) -> impl Iterator<Item = &Self> {
        super::walk(self, |queue| &queue.children)
    }

    pub fn find(&self, path: &str) -> Option<&Self> {
        super::find(self, path, |queue| (&queue.name, &queue.children))
    }
}

/// How long a queue's apps may live. `None` is for ever.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Lifetimes {
    pub maximum: Option<Millis>,
    pub default: Option<Millis>,
}

impl Lifetimes {
    /// The lifetime of an app that asked for `requested`, where `None` and zero ask for the default.
    pub fn clamp(&self, requested: Option<Millis>) -> Option<Millis> {
        match requested {
            None | Some(0) => self.default,
            Some(asked) => Some(self.maximum.map_or(asked, |maximum| asked.min(maximum))),
        }
    }
}
