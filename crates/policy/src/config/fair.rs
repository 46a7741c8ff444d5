//! The Fair scheduler's site settings and its allocation file.

use std::array;
use std::collections::BTreeMap;

use super::{CreateError, DEFAULT_QUEUE_PATH, FairRule, ROOT, short_name};
use crate::acl::Acl;
use crate::resources::MAX_KINDS;
use crate::{Millis, Name, Resources};

#[derive(Clone, Debug, PartialEq)]
pub struct FairConfig {
    pub update_interval: Millis,
    pub size_based_weight: bool,
    pub assign_multiple: bool,
    pub dynamic_max_assign: bool,
    /// Containers per heartbeat without `dynamic_max_assign`. `None` is unlimited.
    pub max_assign: Option<u32>,
    /// The fraction of nodes that one app may reserve.
    pub reservable_nodes: f32,
    /// The smallest request that may reserve a node, as a multiple of the increment.
    pub reservation_threshold_multiple: f32,
    /// A fraction of the node count. Negative means no delay.
    pub locality_threshold_node: f32,
    pub locality_threshold_rack: f32,
    /// The delays of continuous scheduling. `None` means no delay.
    pub locality_delay_node: Option<Millis>,
    pub locality_delay_rack: Option<Millis>,
    pub preemption: FairPreemption,
    /// The classic rules' boost to a new app's weight, and how long it lasts.
    pub new_app_boost_factor: f32,
    pub new_app_boost_duration: Millis,
    pub default_user_max_apps: Option<u32>,
    pub user_max_apps: BTreeMap<Name, u32>,
    pub queue_defaults: FairQueueDefaults,
    pub placement_rules: Vec<FairRule>,
    /// `am.preemption.<queue path>`, kept for the queues that are made on demand.
    pub am_preemption: BTreeMap<Name, bool>,
    pub default_am_preemption: bool,
    pub root: FairQueueSpec,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FairPreemption {
    pub enabled: bool,
    pub utilization_threshold: f32,
    pub wait_before_kill: Millis,
    pub wait_before_next_starvation_check: Millis,
    /// The period of the classic rules' check.
    pub classic_interval: Millis,
}

/// The allocation file's defaults, which a queue made on demand takes.
#[derive(Clone, Debug, PartialEq)]
pub struct FairQueueDefaults {
    pub max_resources: FairAmount,
    pub max_running_apps: Option<u32>,
    pub max_am_share: f32,
    pub policy: FairPolicy,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FairQueueSpec {
    pub name: Name,
    pub path: Name,
    pub children: Vec<Self>,
    pub is_parent: bool,
    pub weight: f32,
    /// A percentage gives no minimum, so this is always an amount.
    pub min_resources: Resources,
    /// As written. The limit in force is [`Self::max_share`].
    pub max_resources: FairAmount,
    pub max_child_resources: Option<FairAmount>,
    /// `None` is the cluster's maximum.
    pub max_allocation: Option<Resources>,
    pub max_running_apps: Option<u32>,
    /// A fraction. −1 turns the limit off.
    pub max_am_share: f32,
    pub policy: FairPolicy,
    /// `None` is never.
    pub min_share_timeout: Option<Millis>,
    pub fair_share_timeout: Option<Millis>,
    pub fair_share_threshold: f32,
    /// False if this queue or an ancestor has `allowPreemptionFrom` off.
    pub preemptable: bool,
    pub am_preemptable: bool,
    /// This queue's own list. Access granted by an ancestor also counts.
    pub submit_acl: Acl,
    pub admin_acl: Acl,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FairAmount {
    Fixed(Resources),
    /// A fraction of the cluster for each resource, where 1 is all of it.
    OfCluster([f64; MAX_KINDS]),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FairPolicy {
    #[default]
    Fair,
    Drf,
    Fifo,
}

impl FairAmount {
    pub const UNLIMITED: Self = Self::Fixed(Resources::UNLIMITED);

    pub fn resolve(&self, cluster: Resources) -> Resources {
        match self {
            Self::Fixed(amount) => *amount,
            Self::OfCluster(part) => {
                Resources(array::from_fn(|kind| (cluster[kind] as f64 * part[kind]) as i64))
            }
        }
    }
}

impl FairPolicy {
    pub const ALL: [Self; 3] = [Self::Fair, Self::Drf, Self::Fifo];

    pub fn name(self) -> &'static str {
        match self {
            Self::Fair => "fair",
            Self::Drf => "drf",
            Self::Fifo => "fifo",
        }
    }

    /// `fifo` is for leaves, and `fair` shares out memory alone, which would leave `drf` no vcores.
    pub fn allows_child(self, child: Self) -> bool {
        match self {
            Self::Fair => child != Self::Drf,
            Self::Drf => true,
            Self::Fifo => false,
        }
    }
}

impl Default for FairConfig {
    fn default() -> Self {
        Self {
            update_interval: 500,
            size_based_weight: false,
            assign_multiple: false,
            dynamic_max_assign: true,
            max_assign: None,
            reservable_nodes: 0.05,
            reservation_threshold_multiple: 2.0,
            locality_threshold_node: -1.0,
            locality_threshold_rack: -1.0,
            locality_delay_node: None,
            locality_delay_rack: None,
            preemption: FairPreemption::default(),
            new_app_boost_factor: 3.0,
            new_app_boost_duration: 300_000,
            default_user_max_apps: None,
            user_max_apps: BTreeMap::new(),
            queue_defaults: FairQueueDefaults::default(),
            placement_rules: FairRule::defaults(true, true),
            am_preemption: BTreeMap::new(),
            default_am_preemption: true,
            root: FairQueueSpec::root().with_children([FairQueueSpec::new(DEFAULT_QUEUE_PATH)]),
        }
    }
}

impl Default for FairPreemption {
    fn default() -> Self {
        Self {
            enabled: false,
            utilization_threshold: 0.8,
            wait_before_kill: 15_000,
            wait_before_next_starvation_check: 10_000,
            classic_interval: 5000,
        }
    }
}

impl Default for FairQueueDefaults {
    fn default() -> Self {
        Self {
            max_resources: FairAmount::UNLIMITED,
            max_running_apps: None,
            max_am_share: 0.5,
            policy: FairPolicy::Fair,
        }
    }
}

impl FairConfig {
    pub fn max_apps_of(&self, user: &str) -> Option<u32> {
        self.user_max_apps.get(user).copied().or(self.default_user_max_apps)
    }

    /// What a child of `parent` has before any setting of its own: the file's defaults and what it inherits.
    pub fn plain_child(&self, parent: &FairQueueSpec, name: &str, is_parent: bool) -> FairQueueSpec {
        let path = format!("{}.{name}", parent.path);
        FairQueueSpec {
            is_parent,
            max_resources: self.queue_defaults.max_resources,
            max_allocation: parent.max_allocation,
            max_running_apps: self.queue_defaults.max_running_apps,
            max_am_share: self.queue_defaults.max_am_share,
            policy: self.queue_defaults.policy,
            min_share_timeout: parent.min_share_timeout,
            fair_share_timeout: parent.fair_share_timeout,
            fair_share_threshold: parent.fair_share_threshold,
            preemptable: parent.preemptable,
            am_preemptable: self
                .am_preemption
                .get(path.as_str())
                .copied()
                .unwrap_or(self.default_am_preemption),
            ..FairQueueSpec::new(&path)
        }
    }

    /// The settings of a queue made on demand under `parent`, which may itself have been made so.
    pub fn dynamic_child(
        &self,
        parent: &FairQueueSpec,
        name: &str,
        is_parent: bool,
    ) -> Result<FairQueueSpec, CreateError> {
        let child = self.plain_child(parent, name, is_parent);
        if !parent.policy.allows_child(child.policy) {
            let policy = child.policy.name();
            return Err(CreateError::PolicyNotAllowed {
                parent: parent.path.clone(),
                name: child.name,
                policy,
            });
        }
        Ok(FairQueueSpec {
            max_resources: parent.max_child_resources.unwrap_or(child.max_resources),
            ..child
        })
    }
}

impl FairQueueSpec {
    /// A leaf at a full path, with Hadoop's defaults.
    pub fn new(path: &str) -> Self {
        let defaults = FairQueueDefaults::default();
        Self {
            name: short_name(path).into(),
            path: path.into(),
            children: Vec::new(),
            is_parent: false,
            weight: 1.0,
            min_resources: Resources::NONE,
            max_resources: defaults.max_resources,
            max_child_resources: None,
            max_allocation: None,
            max_running_apps: defaults.max_running_apps,
            max_am_share: defaults.max_am_share,
            policy: defaults.policy,
            min_share_timeout: None,
            fair_share_timeout: None,
            fair_share_threshold: 0.5,
            preemptable: true,
            am_preemptable: true,
            submit_acl: Acl::nobody(),
            admin_acl: Acl::nobody(),
        }
    }

    pub fn root() -> Self {
        Self { is_parent: true, submit_acl: Acl::everybody(), admin_acl: Acl::everybody(), ..Self::new(ROOT) }
    }

    pub fn with_children(self, children: impl IntoIterator<Item = Self>) -> Self {
        Self { children: children.into_iter().collect(), is_parent: true, ..self }
    }

    /// The maximum in force on a cluster of this size: never below the minimum.
    pub fn max_share(&self, cluster: Resources) -> Resources {
        self.max_resources.resolve(cluster).max_each(self.min_resources)
    }

    /// This queue and all below it, parents first.
    pub fn walk(&self) -> impl Iterator<Item = &Self> {
        super::walk(self, |queue| &queue.children)
    }

    pub fn find(&self, path: &str) -> Option<&Self> {
        super::find(self, path, |queue| (&queue.name, &queue.children))
    }
}
