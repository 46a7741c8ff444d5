//! One queue of the live tree.

use crate::config::{Entitlement, QueueState};
use crate::offer::MinUseful;
use crate::rank::{Rank, RankedList};
use crate::spec::QueueSpec;
use crate::usage::{PerPartition, Usage};
use crate::view::{Counters, FairFigures};
use crate::{Millis, Name, Partition, QueueId, Resources};

/// Which nodes a descent places on, and whether they are only lent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SchedulingMode {
    pub partition: Partition,
    pub borrowing: bool,
}

impl SchedulingMode {
    pub const fn own(partition: Partition) -> Self {
        Self { partition, borrowing: false }
    }

    /// The partition of the asks that it serves.
    #[inline]
    pub fn wanted(self) -> Partition {
        if self.borrowing { Partition::DEFAULT } else { self.partition }
    }
}

#[derive(Clone, Debug, Default)]
pub struct ModeState {
    /// The children that want something here.
    pub(super) order: RankedList<QueueId>,
    /// Its own rank in its parent's order.
    pub(super) current_rank: Option<Rank>,
    /// With the queue's count of `changes` when it was learnt.
    pub(super) min_useful: Option<(u64, MinUseful)>,
    /// What its siblings were saving for large requests when it was last tried.
    pub(crate) withheld: Resources,
}

#[derive(Clone, Debug)]
pub struct Queue {
    pub path: Name,
    pub spec: QueueSpec,
    pub parent: Option<QueueId>,
    pub children: Vec<QueueId>,
    pub is_leaf: bool,
    /// Made on demand, or no longer in the file.
    pub is_dynamic: bool,
    pub(super) is_stopped: bool,
    /// Removed from the configuration, and kept until its apps are gone.
    pub(super) is_removed: bool,
    /// It rises along its siblings, with gaps for new ones, and breaks ties.
    pub(super) position: u64,
    /// How often it may have come to want more.
    pub(super) changes: u64,
    /// Descendants included, here and in the counts below.
    pub usage: PerPartition<Usage>,
    pub apps: u32,
    pub runnable: u32,
    pub counters: Counters,
    pub entitlements: PerPartition<Entitlement>,
    pub fair: FairFigures,
    /// A Capacity leaf's limit as of the last offer or change of the cluster.
    pub limit: Resources,
    /// When it was made, or last took or lost an app.
    pub(crate) last_busy: Millis,
    /// Since when it has been below its guarantee, and up to when that time is counted.
    pub(crate) below_guarantee: Option<(Millis, Millis)>,
    /// Each partition's own mode, then its borrowing one.
    pub(super) modes: PerPartition<[ModeState; 2]>,
}

impl Queue {
    pub(super) fn new(
        path: Name,
        spec: QueueSpec,
        parent: Option<QueueId>,
        is_leaf: bool,
        now: Millis,
    ) -> Self {
        Self {
            path,
            spec,
            parent,
            children: Vec::new(),
            is_leaf,
            is_dynamic: false,
            is_stopped: false,
            is_removed: false,
            position: 0,
            changes: 0,
            usage: PerPartition::default(),
            apps: 0,
            runnable: 0,
            counters: Counters::default(),
            entitlements: PerPartition::default(),
            fair: FairFigures::default(),
            limit: Resources::NONE,
            last_busy: now,
            below_guarantee: None,
            modes: PerPartition::default(),
        }
    }

    pub fn state(&self) -> QueueState {
        match (self.is_stopped || self.is_removed, self.apps) {
            (false, _) => QueueState::Running,
            (true, 0) => QueueState::Stopped,
            (true, _) => QueueState::Draining,
        }
    }

    #[inline]
    pub fn is_asking(&self) -> bool {
        self.usage.iter().any(|(_, usage)| usage.is_asking())
    }

    #[inline]
    pub fn used(&self, partition: Partition) -> Resources {
        self.spec.used(&self.usage[partition])
    }

    #[inline]
    pub(crate) fn mode(&self, mode: SchedulingMode) -> &ModeState {
        static UNUSED: ModeState = ModeState {
            order: RankedList::new(),
            current_rank: None,
            min_useful: None,
            withheld: Resources::NONE,
        };
        self.modes.get(mode.partition).map_or(&UNUSED, |modes| &modes[usize::from(mode.borrowing)])
    }

    #[inline]
    pub(crate) fn mode_mut(&mut self, mode: SchedulingMode) -> &mut ModeState {
        &mut self.modes.entry(mode.partition)[usize::from(mode.borrowing)]
    }

    #[inline]
    pub(crate) fn order(&self, mode: SchedulingMode) -> &RankedList<QueueId> {
        &self.mode(mode).order
    }
}
