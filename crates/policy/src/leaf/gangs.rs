//! A leaf's side of gangs: it keeps one out of line while it waits, says what it needs, and starts it.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::asks::Demand;
use super::{App, Choice, Leaf};
use crate::capacity::user_limit::UserLimit;
use crate::container::Locality;
use crate::fair::locality::nearest;
use crate::gang::{Candidate, GangWish, MAX_MEMBERS, Muster, Need, Part, Seat, Share, UserShare};
use crate::request::{ANY, Refusal, RefusalKind, Wishes};
use crate::view::Stage;
use crate::{AppId, Partition, Resources};

/// Beyond this many parts, keys that merely prefer some hosts lose the preference.
const PARTS_WITH_PREFERENCES: usize = 128;

impl App {
    /// How many new containers it will want once these wishes are recorded.
    fn wanted_after(&self, wishes: &Wishes) -> u64 {
        let earlier = self.asks.unmet.iter().filter(|(key, _)| key.grows.is_none());
        let earlier = earlier.map(|(key, demand)| (key.ask, demand.any.count));
        let new = wishes.asks.iter().filter(|ask| &*ask.location == ANY).map(|ask| (ask.key, ask.count));
        earlier.chain(new).collect::<FxHashMap<_, _>>().into_values().map(u64::from).sum()
    }

    /// Its gang has started, and it has lost a member. The others are of no use until that is replaced.
    pub(crate) fn is_short_of_its_gang(&self) -> bool {
        self.containers.len() < self.gang_size as usize + usize::from(!self.am.asks.is_empty())
            && self.gang_size > 0
    }

    /// The first `gang_size` containers that it asks for, or `None` if it asks for fewer.
    fn gang_parts(&self) -> Option<Vec<Part>> {
        let (mut parts, mut left) = (Vec::<Part>::new(), self.gang_size);
        let mut anywhere = FxHashMap::default();
        for (&key, demand) in self.asks.unmet.iter().filter(|(key, _)| key.grows.is_none()) {
            let count = demand.any.count.min(left);
            if count == 0 {
                break;
            }
            left -= count;
            let is_bound = !demand.any.relax || demand.places.values().any(|want| !want.relax);
            let stands_alone =
                is_bound || (!demand.places.is_empty() && parts.len() < PARTS_WITH_PREFERENCES);
            let at = match stands_alone {
                true => parts.len(),
                false => *anywhere.entry((demand.any.size, demand.partition)).or_insert(parts.len()),
            };
            if at == parts.len() {
                let places = if stands_alone { demand.places.clone() } else { Default::default() };
                let mut demand =
                    Demand { any: demand.any, partition: demand.partition, places, ..Demand::default() };
                demand.any.count = 0;
                parts.push(Part { demand, keys: Vec::new() });
            }
            parts[at].demand.any.count += count;
            parts[at].keys.push((key, count));
        }
        parts.sort_by_key(|part| (part.demand.any.relax, Reverse(part.demand.any.size.0)));
        (left == 0).then_some(parts)
    }
}

/// The wish, and how many members it is for.
pub(super) fn check_gang(app: &App, wish: GangWish, wishes: &Wishes) -> Result<(GangWish, u32), Refusal> {
    let members = match wish {
        GangWish::Keep(members) => return Ok((wish, members)),
        GangWish::Gather(members) => members.map_or_else(|| app.wanted_after(wishes), u64::from),
    };
    let why = || format!("A gang has from 1 to {MAX_MEMBERS} containers, and this one has {members}.");
    let members = u32::try_from(members).ok().filter(|members| (1..=MAX_MEMBERS).contains(members));
    Ok((wish, members.ok_or_else(|| RefusalKind::InvalidAsk.because(why()))?))
}

impl Leaf {
    pub(super) fn take_gang_wish(&mut self, slot: usize, wish: GangWish, members: u32) -> Option<Muster> {
        let gathers = matches!(wish, GangWish::Gather(_));
        while gathers && let Some((&node, _)) = self.apps[slot].reservations.first_key_value() {
            self.unreserve(slot, node);
        }
        self.apps[slot].gang_size = members;
        self.set_gathering(slot, gathers);
        let after = self.apps[slot].attempt?.containers_made;
        gathers.then_some(Muster { members, after })
    }

    fn set_gathering(&mut self, slot: usize, gathers: bool) {
        self.apps[slot].is_gathering = gathers;
        self.follow_asking(slot, true);
        self.reseat(slot);
    }

    pub fn gang_candidate(&mut self, app: AppId) -> Candidate {
        let app = self.slots.get(&app).map(|&slot| &self.apps[slot]);
        let Some(app) = app.filter(|app| app.is_gathering) else { return Candidate::Gone };
        if app.stage != Stage::Active || !app.am_is_placed {
            return Candidate::NotStarted;
        }
        let Some(parts) = app.gang_parts() else { return Candidate::Incomplete };
        let mut partitions: Vec<_> = parts.iter().map(|part| part.demand.partition).collect();
        partitions.sort_unstable();
        partitions.dedup();
        let shares =
            partitions.into_iter().map(|partition| self.gang_share(app, &parts, partition)).collect();
        Candidate::Ready(Need { parts, shares, blacklist: app.blacklist.clone() })
    }

    fn gang_share(&self, app: &App, parts: &[Part], partition: Partition) -> Share {
        let wants = parts.iter().filter(|it| it.demand.partition == partition).map(|part| part.demand.any);
        let total: Resources = wants.clone().map(|want| want.size.times(want.count.into())).sum();
        let smallest = wants.map(|want| want.size).min_by_key(|size| size.0).unwrap_or_default();
        let user = self.terms.spec.capacity().map(|spec| {
            let (user, all_but_last) = (self.user_of(app), total - smallest);
            let shared = UserLimit::after_granting(self, spec, partition, user, all_but_last);
            let (limit, used) = (shared.of(user, &self.terms.cluster), user.usage[partition].held());
            UserShare { limit, is_ceiling: shared.is_ceiling, used, all_but_last }
        });
        Share { partition, total, user }
    }

    /// The seats are those that a review has just found for [`Self::gang_candidate`].
    pub fn start_gang(&mut self, app: AppId, seats: Vec<Seat>) {
        let Some(&slot) = self.slots.get(&app) else { return };
        for Seat { key, node } in seats {
            let Some(demand) = self.apps[slot].asks.unmet.get(&key) else { continue };
            let locality = nearest(demand, &node.info, Locality::Any).map_or(Locality::Any, |(it, _)| it);
            self.grant(&Choice { slot, key, locality, size: demand.any.size }, &node);
        }
        self.set_gathering(slot, false);
    }
}
