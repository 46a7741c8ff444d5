//! An AM's allocate call: asks, releases, blacklist changes and resizes.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::app::SchedulerApp;
use crate::asks::{PendingAsk, SchedulerKey};
use crate::container::Container;
use crate::leaf::LeafQueue;
use crate::request::{
    ANY, Blacklist, GangMembers, GangUpdate, MAX_MEMBERS, Refusal, RefusalKind, Resize, ResizeFault,
    SchedulerRequest,
};
use crate::sizing::{SizedAsk, Sizing};
use crate::{AttemptId, Partition, Resources, dispatch, fair};

/// The most keys and locations that one app may have on record.
const MAX_ASK_ENTRIES: usize = 500_000;
const MAX_BLACKLIST: usize = 100_000;
/// The most that one app may have pending in any resource, which keeps the queues' sums exact.
const MAX_PENDING: Resources = Resources([1 << 50; crate::resources::MAX_KINDS]);

/// What an app's queue and user still allow it, before the cluster's free space is considered.
#[derive(Clone, Debug)]
pub struct AllocateOutcome {
    pub by_partition: SmallVec<[(Partition, Resources); 1]>,
    pub blacklist: Blacklist,
    pub resize_faults: Vec<(Resize, ResizeFault)>,
    /// Set if the call asked for a gang.
    pub gang_members: Option<GangMembers>,
    /// The app's asks and blacklisted places on record, if the call had any of either.
    pub entries: Option<usize>,
}

impl LeafQueue {
    pub fn allocate(
        &mut self,
        attempt: AttemptId,
        scheduler_request: SchedulerRequest,
    ) -> Result<AllocateOutcome, Refusal> {
        let slot = self.slots.get(&attempt.app).copied().filter(|&slot| self.apps[slot].runs(attempt));
        let slot = slot.ok_or_else(|| Refusal::unknown_attempt(attempt))?;
        let asks = self.check(&self.apps[slot], &scheduler_request)?;
        let gang = scheduler_request
            .gang
            .map(|update| check_gang(&self.apps[slot], update, &scheduler_request))
            .transpose()?;

        let changes_entries = !(asks.is_empty()
            && scheduler_request.blacklist_additions.is_empty()
            && scheduler_request.blacklist_removals.is_empty());
        let resize = |resize: Resize| self.start_resize(slot, &resize).err().map(|fault| (resize, fault));
        let resize_faults = scheduler_request.resizes.into_iter().filter_map(resize).collect();
        for id in scheduler_request.releases.into_iter().filter(|id| id.app() == attempt.app) {
            self.free(id);
        }
        if !asks.is_empty() {
            self.record_asks(slot, asks);
        }
        let gang_members = gang.and_then(|(update, members)| self.apply_gang_update(slot, update, members));
        self.apps[slot]
            .blacklist
            .update(scheduler_request.blacklist_additions, &scheduler_request.blacklist_removals);
        self.users.limit_was_used();
        let app = &self.apps[slot];
        let (by_partition, blacklist) = (dispatch::queue_headroom(self, app), app.avoided().clone());
        let entries = changes_entries.then(|| app.asks.entries() + app.blacklist.size());
        Ok(AllocateOutcome { by_partition, blacklist, resize_faults, gang_members, entries })
    }

    fn sizing(&self) -> Sizing<'_> {
        let context = &self.context;
        Sizing {
            cluster: &context.cluster,
            queue: &context.path,
            spec: &context.spec,
            now: self.call_context.now,
        }
    }

    /// Everything that can refuse the call, before anything changes.
    fn check(
        &self,
        app: &SchedulerApp,
        scheduler_request: &SchedulerRequest,
    ) -> Result<Vec<SizedAsk>, Refusal> {
        let asks = self.sizing().asks(&scheduler_request.asks, app.label.as_ref())?;
        let growth =
            asks.iter().filter(|ask| ask.place.is_none()).map(|SizedAsk { key, pending_ask, .. }| {
                let earlier =
                    app.asks.unmet.get(&(*key).into()).map_or(PendingAsk::default(), |demand| demand.any);
                pending_ask
                    .size
                    .times(pending_ask.count.into())
                    .beyond(earlier.size.times(earlier.count.into()))
            });
        let adds_entries = asks.iter().any(|ask| ask.pending_ask.count > 0 || ask.place.is_some());
        let fault = if scheduler_request.blacklist_additions.iter().any(|place| &**place == ANY) {
            return Err(RefusalKind::InvalidBlacklist.because("Cannot add * to the blacklist!"));
        } else if app.blacklist.size() + scheduler_request.blacklist_additions.len() > MAX_BLACKLIST {
            format!("An application may blacklist at most {MAX_BLACKLIST} hosts and racks.")
        } else if adds_entries && app.asks.entries() + asks.len() > MAX_ASK_ENTRIES {
            format!("An application may have at most {MAX_ASK_ENTRIES} asks on record.")
        } else if !(app.pending() + growth.sum()).fits_in(&MAX_PENDING) {
            "Invalid resource request! Count times size overflows: the limit is 2^50 in each resource."
                .to_owned()
        } else {
            return Ok(asks);
        };
        Err(RefusalKind::InvalidAsk.because(fault))
    }

    /// Hosts and racks go first, because a count of zero for `*` forgets the whole key.
    pub(super) fn record_asks(&mut self, slot: usize, asks: Vec<SizedAsk>) {
        let mut anywhere = BTreeMap::new();
        for SizedAsk { key, place, pending_ask, partition, uncounted } in asks {
            let app = &mut self.apps[slot];
            app.uncounted = uncounted.or(app.uncounted.take());
            if let Some(place) = place {
                app.asks.set_place(key.into(), place, pending_ask);
            } else {
                let PendingAsk { size, count, relax } = pending_ask;
                anywhere.insert(key, (PendingAsk { size: *size, count, relax }, partition));
            }
        }
        for (key, (pending_ask, partition)) in anywhere {
            if !self.apps[slot].asked_on.contains(&partition) {
                self.apps[slot].asked_on.push(partition);
            }
            self.change_demand(slot, key.into(), |demand| {
                (demand.any, demand.partition) = (pending_ask, partition);
                if pending_ask.count == 0 {
                    demand.places = Default::default();
                }
            });
        }
        if self.context.cluster.config.place_on_ask || self.context.cluster.places_on_ask {
            fair::limits::refresh_demand(
                &mut self.apps[slot],
                &self.context.cluster.config,
                self.call_context.now,
            );
        }
        self.reorder(slot);
    }

    fn apply_gang_update(&mut self, slot: usize, update: GangUpdate, members: u32) -> Option<GangMembers> {
        let gathers = matches!(update, GangUpdate::Gather(_));
        while gathers && let Some((&node, _)) = self.apps[slot].reservations.first_key_value() {
            self.unreserve(slot, node);
        }
        self.apps[slot].gang_size = members;
        self.set_gathering(slot, gathers);
        let after = self.apps[slot].attempt?.containers_made;
        gathers.then_some(GangMembers { members, after })
    }

    /// Shrinks a container at once. Growth is asked for on the container's node, like any other space.
    fn start_resize(&mut self, slot: usize, resize: &Resize) -> Result<(), ResizeFault> {
        let (app, serial) = (&self.apps[slot], resize.container.into());
        let held = app.containers.get(&serial).filter(|_| resize.container.app() == app.id);
        let (container, partition) = held.cloned().ok_or(ResizeFault::UnknownContainer)?;
        let key = SchedulerKey { grows: Some(serial), ask: container.key };
        if resize.version != container.version {
            return Err(ResizeFault::WrongVersion { current: container.version });
        } else if app.asks.unmet.contains_key(&key) {
            return Err(ResizeFault::Outstanding);
        }
        let size = self.sizing().size(resize.size).ok().filter(|size| !size.is_none());
        match size {
            Some(size) if size.fits_in(&container.size) => self.resize(slot, serial, size),
            Some(size) if container.size.fits_in(&size) => {
                self.ask_for_growth(slot, &container, partition, size)
            }
            _ => return Err(ResizeFault::OutOfRange),
        }
        Ok(())
    }

    fn ask_for_growth(&mut self, slot: usize, container: &Container, partition: Partition, to: Resources) {
        let (node, size) = (&container.node, to - container.size);
        let pending_ask = |relax| PendingAsk { size: size.into(), count: 1, relax };
        self.change_demand(
            slot,
            SchedulerKey { grows: Some(container.id.into()), ask: container.key },
            |demand| {
                demand.places.extend([
                    (node.id.host.clone(), pending_ask(true)),
                    (node.rack.clone(), pending_ask(false)),
                ]);
                (demand.any, demand.partition) = (PendingAsk { size, count: 1, relax: false }, partition);
                demand.only_on = Some(node.generation);
            },
        );
        self.reorder(slot);
    }

    /// Undoes growth that the container's node has refused, and asks for it again.
    pub fn hand_back_growth(&mut self, grown: Arc<Container>, earlier: Arc<Container>) {
        let Some(&slot) = self.slots.get(&grown.id.app()) else { return };
        let current = self.apps[slot].containers.get(&grown.id.into());
        let Some(&(_, partition)) = current.filter(|(held, _)| Arc::ptr_eq(held, &grown)) else { return };
        self.replace_container(slot, earlier.clone());
        if self.apps[slot].attempt.is_some() {
            self.ask_for_growth(slot, &earlier, partition, grown.size);
        }
    }
}

/// The update, and how many members it is for.
fn check_gang(
    app: &SchedulerApp,
    update: GangUpdate,
    scheduler_request: &SchedulerRequest,
) -> Result<(GangUpdate, u32), Refusal> {
    let members = match update {
        GangUpdate::Keep(members) => return Ok((update, members)),
        GangUpdate::Gather(members) => {
            members.map_or_else(|| wanted_after(app, scheduler_request), u64::from)
        }
    };
    let why = || format!("A gang has from 1 to {MAX_MEMBERS} containers, and this one has {members}.");
    let members = u32::try_from(members).ok().filter(|members| (1..=MAX_MEMBERS).contains(members));
    Ok((update, members.ok_or_else(|| RefusalKind::InvalidAsk.because(why()))?))
}

/// How many new containers an app will want once this request is recorded.
fn wanted_after(app: &SchedulerApp, scheduler_request: &SchedulerRequest) -> u64 {
    let earlier = app.asks.unmet.iter().filter(|(key, _)| key.grows.is_none());
    let earlier = earlier.map(|(key, demand)| (key.ask, demand.any.count));
    let new =
        scheduler_request.asks.iter().filter(|ask| &*ask.location == ANY).map(|ask| (ask.key, ask.count));
    earlier.chain(new).collect::<FxHashMap<_, _>>().into_values().map(u64::from).sum()
}
