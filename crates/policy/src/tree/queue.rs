//! One queue of the live tree.

use crate::config::{Entitlement, QueueState};
use crate::offer::Floor;
use crate::order::{Line, Rank};
use crate::spec::QueueSpec;
use crate::usage::{PerPartition, Usage};
use crate::view::{Counters, FairFigures};
use crate::{Millis, Name, Partition, QueueId, Resources};

/// Which nodes a descent places on, and whether they are only lent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lane {
    pub partition: Partition,
    pub borrowing: bool,
}

impl Lane {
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
pub struct LaneState {
    /// The children that want something here.
    pub(super) line: Line<QueueId>,
    /// Its own rank in its parent's line.
    pub(super) seat: Option<Rank>,
    pub(crate) floor: Option<Floor>,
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
    /// Among its siblings. It breaks ties.
    pub(super) position: u32,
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
    /// Each partition's own lane, then its borrowing one.
    pub(super) lanes: PerPartition<[LaneState; 2]>,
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
            usage: PerPartition::default(),
            apps: 0,
            runnable: 0,
            counters: Counters::default(),
            entitlements: PerPartition::default(),
            fair: FairFigures::default(),
            limit: Resources::NONE,
            last_busy: now,
            below_guarantee: None,
            lanes: PerPartition::default(),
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
    pub(crate) fn lane(&self, lane: Lane) -> &LaneState {
        static UNUSED: LaneState =
            LaneState { line: Line::new(), seat: None, floor: None, withheld: Resources::NONE };
        self.lanes.get(lane.partition).map_or(&UNUSED, |lanes| &lanes[usize::from(lane.borrowing)])
    }

    #[inline]
    pub(crate) fn lane_mut(&mut self, lane: Lane) -> &mut LaneState {
        &mut self.lanes.entry(lane.partition)[usize::from(lane.borrowing)]
    }

    #[inline]
    pub(crate) fn line(&self, lane: Lane) -> &Line<QueueId> {
        &self.lane(lane).line
    }
}
