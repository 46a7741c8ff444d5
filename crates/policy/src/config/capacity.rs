//! The Capacity scheduler's settings that hold for the whole cluster.

use std::collections::{BTreeMap, BTreeSet};

use super::{AutoCreateKind, CapacityQueueSpec, DEFAULT_QUEUE_PATH, MappingRule, NO_LABEL};
use crate::{Calculator, Millis, Name};

#[derive(Clone, Debug, PartialEq)]
pub struct CapacityConfig {
    pub calculator: Calculator,
    /// False allows any mixture of percentages, weights and amounts.
    pub legacy_queue_mode: bool,
    /// `maximum-applications`: the most apps that the cluster holds.
    pub max_apps: u32,
    /// `global-queue-max-application`, when above zero.
    pub global_queue_max_apps: Option<u32>,
    /// Missed offers before a rack-local grant. −1 removes the wait.
    pub node_locality_delay: i32,
    /// Further missed offers before an off-switch grant. −1 derives the wait from the ask.
    pub rack_locality_additional_delay: i32,
    pub rack_locality_full_reset: bool,
    pub multiple_assignments: bool,
    /// Containers per heartbeat. `None` is unlimited.
    pub max_assignments: Option<u32>,
    /// At least 1.
    pub max_offswitch_assignments: u32,
    pub reservations_continue_looking: bool,
    /// Legacy, app-name and JSON rules in one list, in the order they are tried.
    pub mapping_rules: Vec<MappingRule>,
    pub mappings_override: bool,
    pub default_user_max_parallel_apps: Option<u32>,
    pub user_max_parallel_apps: BTreeMap<Name, u32>,
    /// How long a queue made by `auto-queue-creation-v2` may stay empty.
    pub auto_queue_expiry: Millis,
    /// Queues that the file sets to STOPPED and does not list, which allows a refresh to remove them.
    pub stopped_undeclared: BTreeSet<Name>,
    pub preemption: CapacityPreemption,
    pub root: CapacityQueueSpec,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CapacityPreemption {
    /// The scheduling monitor is on and runs the proportional policy.
    pub enabled: bool,
    pub observe_only: bool,
    pub monitoring_interval: Millis,
    pub max_wait_before_kill: Millis,
    pub total_preemption_per_round: f32,
    pub max_ignored_over_capacity: f64,
    pub natural_termination_factor: f64,
    pub select_based_on_reserved_containers: bool,
    /// `preemption-to-balance-queue-after-satisfied.enabled`.
    pub balance_after_satisfied: bool,
    pub balance_max_wait_before_kill: Millis,
    pub lazy: bool,
    /// `conservative-drf`.
    pub conservative_drf: bool,
    pub intra_queue: IntraQueuePreemption,
}

#[derive(Clone, Debug, PartialEq)]
pub struct IntraQueuePreemption {
    pub enabled: bool,
    pub minimum_threshold: f32,
    pub max_allowable_limit: f32,
    pub order: IntraQueueOrder,
    pub conservative_drf: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum IntraQueueOrder {
    #[default]
    UserLimitFirst,
    PriorityFirst,
}

impl Default for CapacityConfig {
    fn default() -> Self {
        Self {
            calculator: Calculator::Memory,
            legacy_queue_mode: true,
            max_apps: 10_000,
            global_queue_max_apps: None,
            node_locality_delay: 40,
            rack_locality_additional_delay: -1,
            rack_locality_full_reset: true,
            multiple_assignments: true,
            max_assignments: Some(100),
            max_offswitch_assignments: 1,
            reservations_continue_looking: true,
            mapping_rules: Vec::new(),
            mappings_override: false,
            default_user_max_parallel_apps: None,
            user_max_parallel_apps: BTreeMap::new(),
            auto_queue_expiry: 300_000,
            stopped_undeclared: BTreeSet::new(),
            preemption: CapacityPreemption::default(),
            root: CapacityQueueSpec::root()
                .with_children([CapacityQueueSpec::new(DEFAULT_QUEUE_PATH, 100.0)]),
        }
    }
}

impl Default for CapacityPreemption {
    fn default() -> Self {
        Self {
            enabled: false,
            observe_only: false,
            monitoring_interval: 3000,
            max_wait_before_kill: 15_000,
            total_preemption_per_round: 0.1,
            max_ignored_over_capacity: 0.1,
            natural_termination_factor: 0.2,
            select_based_on_reserved_containers: false,
            balance_after_satisfied: false,
            balance_max_wait_before_kill: 300_000,
            lazy: false,
            conservative_drf: false,
            intra_queue: IntraQueuePreemption {
                enabled: false,
                minimum_threshold: 0.5,
                max_allowable_limit: 0.2,
                order: IntraQueueOrder::default(),
                conservative_drf: true,
            },
        }
    }
}

/// Why a queue cannot be made on demand.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CreateError {
    #[error("Could not auto-create queue {parent}.{name}: automatic creation is not enabled on {parent}")]
    NotEnabled { parent: Name, name: Name },
    #[error("Could not auto-create parent queue {parent}.{name}: only leaves can be made under {parent}")]
    OnlyLeaves { parent: Name, name: Name },
    #[error("Cannot auto create queue {parent}.{name}. Max Child Queue limit exceeded: {limit}")]
    TooMany { parent: Name, name: Name, limit: u32 },
    #[error(
        "Cannot auto create leaf queue {parent}.{name}. Child queues have reached {parent}'s guaranteed capacity"
    )]
    GuaranteeUsedUp { parent: Name, name: Name },
    #[error("Could not auto-create queue {parent}.{name}: not all the queues under {parent} use weights")]
    NotWeights { parent: Name, name: Name },
    #[error("Could not create queue {parent}.{name}: policy {policy} is not allowed there")]
    PolicyNotAllowed { parent: Name, name: Name, policy: &'static str },
}

impl CapacityConfig {
    /// The most apps that one user may run at once.
    pub(crate) fn max_parallel_apps_of(&self, user: &str) -> Option<u32> {
        self.user_max_parallel_apps.get(user).copied().or(self.default_user_max_parallel_apps)
    }

    /// In the legacy mode, a queue with a weight cannot join siblings that have percentages or amounts.
    pub fn can_add_beside_declared(&self, parent: &CapacityQueueSpec) -> bool {
        let has_weight = |child: &CapacityQueueSpec| child.on_label(NO_LABEL).capacity.weight().is_some();
        let siblings = &parent.children;
        !self.legacy_queue_mode
            || parent.has_legacy_auto_create()
            || siblings.is_empty()
            || siblings.iter().any(has_weight)
    }

    /// The settings of a queue made on demand under `parent`, which may itself have been made so.
    /// Before making a new one, ask [`CapacityQueueSpec::room_for_child`].
    pub fn dynamic_child(
        &self,
        parent: &CapacityQueueSpec,
        name: &str,
        is_parent: bool,
    ) -> Result<CapacityQueueSpec, CreateError> {
        let names = || (parent.path.clone(), Name::from(name));
        let Some(auto) = &parent.auto_create else {
            let (parent, name) = names();
            return Err(CreateError::NotEnabled { parent, name });
        };
        if !self.can_add_beside_declared(parent) {
            let (parent, name) = names();
            return Err(CreateError::NotWeights { parent, name });
        }
        let named = auto.named.iter().find(|spec| &*spec.name == name && spec.is_parent == is_parent);
        let general = match (is_parent, auto.kind) {
            (false, _) => Some(&auto.leaf),
            (true, AutoCreateKind::Flexible) => auto.parent.as_ref(),
            (true, AutoCreateKind::Legacy) => None,
        };
        let Some(template) = named.or(general) else {
            let (parent, name) = names();
            return Err(CreateError::OnlyLeaves { parent, name });
        };
        let path = format!("{}.{name}", parent.path).into();
        Ok(CapacityQueueSpec { name: name.into(), path, ..template.clone() })
    }
}
