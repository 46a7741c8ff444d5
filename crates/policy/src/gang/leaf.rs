//! A leaf's side of gangs: it says what one needs, and starts it.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::{GangDemand, GangStatus, MemberGroup, MemberPlacement, PartitionDemand, UserDemand};
use crate::app::SchedulerApp;
use crate::asks::Demand;
use crate::constraints::{CandidateNode, check_node};
use crate::container::Locality;
use crate::leaf::{Choice, LeafQueue};
use crate::view::Stage;
use crate::{AppId, Partition, Resources, dispatch};

/// Beyond this many groups, keys that merely prefer some hosts lose the preference.
const GROUPS_WITH_PREFERENCES: usize = 128;

impl SchedulerApp {
    /// The first `gang_size` containers that it asks for, or `None` if it asks for fewer.
    fn member_groups(&self) -> Option<Vec<MemberGroup>> {
        let (mut groups, mut left) = (Vec::<MemberGroup>::new(), self.gang_size);
        let mut anywhere = FxHashMap::default();
        for (&key, demand) in self.asks.unmet.iter().filter(|(key, _)| key.grows.is_none()) {
            let count = demand.any.count.min(left);
            if count == 0 {
                break;
            }
            left -= count;
            let is_bound = !demand.any.relax || demand.places.values().any(|pending_ask| !pending_ask.relax);
            let stands_alone =
                is_bound || (!demand.places.is_empty() && groups.len() < GROUPS_WITH_PREFERENCES);
            let at = match stands_alone {
                true => groups.len(),
                false => *anywhere.entry((demand.any.size, demand.partition)).or_insert(groups.len()),
            };
            if at == groups.len() {
                let places = if stands_alone { demand.places.clone() } else { Default::default() };
                let mut demand =
                    Demand { any: demand.any, partition: demand.partition, places, ..Demand::default() };
                demand.any.count = 0;
                groups.push(MemberGroup { demand, keys: Vec::new() });
            }
            groups[at].demand.any.count += count;
            groups[at].keys.push((key, count));
        }
        groups.sort_by_key(|group| (group.demand.any.relax, Reverse(group.demand.any.size.0)));
        (left == 0).then_some(groups)
    }
}

impl LeafQueue {
    pub fn gang_status(&mut self, app: AppId) -> GangStatus {
        let app = self.slots.get(&app).map(|&slot| &self.apps[slot]);
        let Some(app) = app.filter(|app| app.is_gathering) else { return GangStatus::Gone };
        if app.stage != Stage::Active || !app.am_is_placed {
            return GangStatus::NotStarted;
        }
        let Some(groups) = app.member_groups() else { return GangStatus::Incomplete };
        let mut partitions: Vec<_> = groups.iter().map(|group| group.demand.partition).collect();
        partitions.sort_unstable();
        partitions.dedup();
        let portions =
            partitions.into_iter().map(|partition| self.demand_on(app, &groups, partition)).collect();
        GangStatus::Ready(GangDemand { groups, portions, blacklist: app.blacklist.clone() })
    }

    fn demand_on(&self, app: &SchedulerApp, groups: &[MemberGroup], partition: Partition) -> PartitionDemand {
        let pending_asks =
            groups.iter().filter(|it| it.demand.partition == partition).map(|group| group.demand.any);
        let total: Resources =
            pending_asks.clone().map(|pending_ask| pending_ask.size.times(pending_ask.count.into())).sum();
        let smallest =
            pending_asks.map(|pending_ask| pending_ask.size).min_by_key(|size| size.0).unwrap_or_default();
        let (user, all_but_last) = (self.user_of(app), total - smallest);
        let user = dispatch::user_limit_after(self, user, partition, all_but_last).map(|shared| {
            let (limit, used) = (shared.of(user, &self.context.cluster), user.usage[partition].held());
            UserDemand { limit, is_ceiling: shared.is_ceiling, used, all_but_last }
        });
        PartitionDemand { partition, total, user }
    }

    /// The placements are those that a review has just found for [`Self::gang_status`].
    pub fn start_gang(&mut self, app: AppId, placements: Vec<MemberPlacement>) {
        let Some(&slot) = self.slots.get(&app) else { return };
        for MemberPlacement { key, node } in placements {
            let Some(demand) = self.apps[slot].asks.unmet.get(&key) else { continue };
            let levels =
                check_node(demand, self.apps[slot].avoided(), CandidateNode::new(&node.info, node.partition));
            let locality = levels
                .ok()
                .and_then(|levels| levels.nearest(Locality::Any))
                .map_or(Locality::Any, |(it, _)| it);
            self.grant(&Choice { slot, key, locality, size: demand.any.size }, &node);
        }
        self.set_gathering(slot, false);
    }
}
