//! One application, as its leaf queue knows it.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Blacklist;
use super::asks::{Asks, DemandKey, Serial};
use crate::container::{Container, Generation, NodeInfo, Reservation};
use crate::order::Rank;
use crate::reason::Blocked;
use crate::request::Admission;
use crate::sizing::SizedAsk;
use crate::usage::{PerPartition, Usage};
use crate::view::{Stage, Uncounted};
use crate::{AppId, AttemptId, Millis, Name, Partition, Resources};

/// What a grant touches comes first and stays together. With thousands of apps taking turns, fetching
/// them from memory is most of the work.
#[derive(Clone, Debug)]
#[repr(C)]
pub struct App {
    pub(crate) id: AppId,
    pub(crate) stage: Stage,
    /// Whether it makes its user one of those who share the queue now.
    pub(super) is_asking: bool,
    /// True once the AM has its container, and for an unmanaged AM.
    pub(crate) am_is_placed: bool,
    /// It waits for a gang, and stands in no line.
    pub(crate) is_gathering: bool,
    pub(crate) priority: i32,
    pub(super) user_slot: usize,
    pub(crate) blacklist: Blacklist,
    pub(crate) reservations: BTreeMap<Generation, (DemandKey, Reservation)>,
    pub(crate) asks: Asks,
    /// Each with its node's partition.
    pub(crate) containers: FxHashMap<Serial, (Arc<Container>, Partition)>,
    pub(crate) attempt: Option<Attempt>,
    pub(crate) waiting_since: Option<Millis>,
    pub(crate) usage: PerPartition<Usage>,
    pub(super) seats: PerPartition<Option<Rank>>,
    pub(super) pending_seat: Option<Rank>,
    pub(crate) fair: FairStanding,
    pub(crate) am: Master,
    pub(crate) user: Name,
    /// The label of asks that name none.
    pub(crate) label: Option<Name>,
    /// The partitions that its headroom is summed over.
    pub(crate) asked_on: SmallVec<[Partition; 2]>,
    /// The AM limit that kept it back when apps were last activated.
    pub(crate) held_by: Option<Box<Blocked>>,
    pub(crate) uncounted: Option<Arc<Uncounted>>,
    /// The members of its gang, or zero.
    pub(super) gang_size: u32,
}

#[derive(Clone, Debug)]
pub struct Master {
    /// Empty for an unmanaged AM.
    pub asks: Vec<SizedAsk>,
    /// What it counts for against the AM limits, and where.
    pub size: Resources,
    pub partition: Partition,
    /// Whether it counts against the limits now.
    pub is_counted: bool,
    /// Hosts on which earlier attempts failed.
    pub avoid: Blacklist,
}

#[derive(Clone, Copy, Debug)]
pub struct Attempt {
    pub id: AttemptId,
    pub started: Millis,
    /// Counts all attempts in the cluster, so it orders those that started in the same millisecond.
    pub arrival: u64,
    pub containers_made: u64,
}

/// As of Fair's last update.
#[derive(Clone, Copy, Debug, Default)]
pub struct FairStanding {
    pub demand: Resources,
    pub weight: f32,
    pub share: Resources,
    pub below_min_share: bool,
}

impl App {
    /// An unmanaged AM counts against Capacity's limits as `smallest`.
    pub fn new(admission: &Admission, priority: i32, am_asks: Vec<SizedAsk>, smallest: Resources) -> Self {
        let anywhere = am_asks.iter().find(|sized| sized.place.is_none());
        let (size, partition) =
            anywhere.map_or((smallest, Partition::DEFAULT), |sized| (*sized.want.size, sized.partition));
        let uncounted = anywhere.and_then(|sized| sized.uncounted.clone());
        let avoid = Blacklist::default();
        Self {
            id: admission.app,
            user: admission.owner.user.clone(),
            priority,
            label: admission.label.clone(),
            am: Master { asks: am_asks, size, partition, is_counted: false, avoid },
            attempt: None,
            stage: Stage::Idle,
            asks: Asks::default(),
            blacklist: Blacklist::default(),
            containers: FxHashMap::default(),
            reservations: BTreeMap::new(),
            usage: PerPartition::default(),
            asked_on: SmallVec::new(),
            fair: FairStanding::default(),
            held_by: None,
            waiting_since: None,
            uncounted,
            is_asking: false,
            am_is_placed: false,
            is_gathering: false,
            gang_size: 0,
            user_slot: 0,
            seats: PerPartition::default(),
            pending_seat: None,
        }
    }

    /// Whether offers may reach it.
    #[inline]
    pub(crate) fn takes_offers(&self) -> bool {
        self.stage == Stage::Active && !self.is_gathering
    }

    pub(crate) fn started(&self) -> Millis {
        self.attempt.map_or(0, |attempt| attempt.started)
    }

    pub(crate) fn runs(&self, attempt: AttemptId) -> bool {
        self.attempt.is_some_and(|current| current.id == attempt)
    }

    /// Over all partitions.
    #[inline]
    pub(crate) fn allocated(&self) -> Resources {
        self.usage.total(|usage| usage.allocated.amount)
    }

    #[inline]
    pub(crate) fn reserved(&self) -> Resources {
        self.usage.total(|usage| usage.reserved.amount)
    }

    pub(crate) fn pending(&self) -> Resources {
        self.usage.total(|usage| usage.pending.amount)
    }

    /// The list in force: the AM's own until it is placed.
    #[inline]
    pub(crate) fn avoided(&self) -> &Blacklist {
        if self.am_is_placed { &self.blacklist } else { &self.am.avoid }
    }

    #[inline]
    pub(crate) fn avoids(&self, node: &NodeInfo) -> bool {
        self.avoided().bars(node)
    }

    /// Oldest first.
    pub(crate) fn containers_by_age(&self) -> Vec<(Arc<Container>, Partition)> {
        let mut containers: Vec<_> = self.containers.iter().collect();
        containers.sort_unstable_by_key(|(serial, _)| **serial);
        containers.into_iter().map(|(_, held)| held.clone()).collect()
    }

    /// Whether `heddle.scheduler.max-reserved-nodes-per-app` lets it reserve one more.
    pub(crate) fn is_below_reservation_cap(&self, cap: Option<u32>) -> bool {
        cap.is_none_or(|cap| self.reservations.len() < cap as usize)
    }
}
