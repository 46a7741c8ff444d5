//! An AM's allocate call: asks, releases, blacklist changes and resizes.

use std::collections::BTreeMap;

use smallvec::{SmallVec, smallvec};

use super::asks::{DemandKey, Want};
use super::gangs::check_gang;
use super::{App, Blacklist, Leaf};
use crate::gang::Muster;
use crate::request::{ANY, Refusal, RefusalKind, Resize, ResizeFault, Wishes};
use crate::sizing::{SizedAsk, Sizing};
use crate::spec::QueueSpec;
use crate::{AttemptId, Partition, Resources, capacity, fair};

/// The most keys and locations that one app may have on record.
const MAX_ASK_ENTRIES: usize = 500_000;
const MAX_BLACKLIST: usize = 100_000;
/// The most that one app may have pending in any resource, which keeps the queues' sums exact.
const MAX_PENDING: Resources = Resources([1 << 50; crate::resources::MAX_KINDS]);

/// What an app's queue and user still allow it, before the cluster's free space is considered.
#[derive(Clone, Debug)]
pub struct Allowance {
    pub by_partition: SmallVec<[(Partition, Resources); 1]>,
    pub blacklist: Blacklist,
    pub resize_faults: Vec<(Resize, ResizeFault)>,
    /// Set if the call asked for a gang.
    pub muster: Option<Muster>,
    /// The app's asks and blacklisted places on record, if the call had any of either.
    pub entries: Option<usize>,
}

impl Leaf {
    pub fn wish(&mut self, attempt: AttemptId, wishes: Wishes) -> Result<Allowance, Refusal> {
        let slot = self.slots.get(&attempt.app).copied().filter(|&slot| self.apps[slot].runs(attempt));
        let slot = slot.ok_or_else(|| Refusal::unknown_attempt(attempt))?;
        let asks = self.check(&self.apps[slot], &wishes)?;
        let gang = wishes.gang.map(|wish| check_gang(&self.apps[slot], wish, &wishes)).transpose()?;

        let changes_entries = !(asks.is_empty()
            && wishes.blacklist_additions.is_empty()
            && wishes.blacklist_removals.is_empty());
        let resize = |resize: Resize| self.start_resize(slot, &resize).err().map(|fault| (resize, fault));
        let resize_faults = wishes.resizes.into_iter().filter_map(resize).collect();
        for id in wishes.releases.into_iter().filter(|id| id.app() == attempt.app) {
            self.free(id);
        }
        if !asks.is_empty() {
            self.record_asks(slot, asks);
        }
        let muster = gang.and_then(|(wish, members)| self.take_gang_wish(slot, wish, members));
        self.apps[slot].blacklist.update(wishes.blacklist_additions, &wishes.blacklist_removals);
        self.users.limit_was_used();
        let app = &self.apps[slot];
        let (by_partition, blacklist) = (self.allowance(app), app.avoided().clone());
        let entries = changes_entries.then(|| app.asks.entries() + app.blacklist.size());
        Ok(Allowance { by_partition, blacklist, resize_faults, muster, entries })
    }

    fn sizing(&self) -> Sizing<'_> {
        let terms = &self.terms;
        Sizing { cluster: &terms.cluster, queue: &terms.path, spec: &terms.spec, now: self.moment.now }
    }

    /// Everything that can refuse the call, before anything changes.
    fn check(&self, app: &App, wishes: &Wishes) -> Result<Vec<SizedAsk>, Refusal> {
        let asks = self.sizing().asks(&wishes.asks, app.label.as_ref())?;
        let growth = asks.iter().filter(|ask| ask.place.is_none()).map(|SizedAsk { key, want, .. }| {
            let earlier = app.asks.unmet.get(&(*key).into()).map_or(Want::default(), |demand| demand.any);
            want.size.times(want.count.into()).beyond(earlier.size.times(earlier.count.into()))
        });
        let adds_entries = asks.iter().any(|ask| ask.want.count > 0 || ask.place.is_some());
        let fault = if wishes.blacklist_additions.iter().any(|place| &**place == ANY) {
            "Cannot add * to the blacklist!".to_owned()
        } else if app.blacklist.size() + wishes.blacklist_additions.len() > MAX_BLACKLIST {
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
        for SizedAsk { key, place, want, partition, uncounted } in asks {
            let app = &mut self.apps[slot];
            app.uncounted = uncounted.or(app.uncounted.take());
            if let Some(place) = place {
                app.asks.set_place(key.into(), place, want);
            } else {
                let Want { size, count, relax } = want;
                anywhere.insert(key, (Want { size: *size, count, relax }, partition));
            }
        }
        for (key, (want, partition)) in anywhere {
            if !self.apps[slot].asked_on.contains(&partition) {
                self.apps[slot].asked_on.push(partition);
            }
            self.change_demand(slot, key.into(), |demand| {
                (demand.any, demand.partition) = (want, partition);
                if want.count == 0 {
                    demand.places = Default::default();
                }
            });
        }
        if self.terms.cluster.config.place_on_ask || self.terms.cluster.places_on_ask {
            fair::limits::refresh_demand(&mut self.apps[slot], &self.terms.cluster.config, self.moment.now);
        }
        self.reseat(slot);
    }

    /// Shrinks a container at once. Growth is asked for on the container's node, like any other space.
    fn start_resize(&mut self, slot: usize, resize: &Resize) -> Result<(), ResizeFault> {
        let (app, serial) = (&self.apps[slot], resize.container.into());
        let held = app.containers.get(&serial).filter(|_| resize.container.app() == app.id);
        let (container, partition) = held.cloned().ok_or(ResizeFault::UnknownContainer)?;
        let key = DemandKey { grows: Some(serial), ask: container.key };
        if resize.version != container.version {
            return Err(ResizeFault::WrongVersion { current: container.version });
        } else if app.asks.unmet.contains_key(&key) {
            return Err(ResizeFault::Outstanding);
        }
        let size = self.sizing().size(resize.size).ok().filter(|size| !size.is_none());
        match size {
            Some(size) if size.fits_in(&container.size) => self.resize(slot, serial, size),
            Some(size) if container.size.fits_in(&size) => {
                let (node, size) = (&container.node, size - container.size);
                let want = |relax| Want { size: size.into(), count: 1, relax };
                self.change_demand(slot, key, |demand| {
                    demand
                        .places
                        .extend([(node.id.host.clone(), want(true)), (node.rack.clone(), want(false))]);
                    (demand.any, demand.partition) = (Want { size, count: 1, relax: false }, partition);
                    demand.only_on = Some(node.generation);
                });
                self.reseat(slot);
            }
            _ => return Err(ResizeFault::OutOfRange),
        }
        Ok(())
    }

    fn allowance(&self, app: &App) -> SmallVec<[(Partition, Resources); 1]> {
        match &self.terms.spec {
            QueueSpec::Fifo(_) => smallvec![(Partition::DEFAULT, Resources::UNLIMITED)],
            QueueSpec::Fair(spec) => smallvec![(Partition::DEFAULT, fair::limits::allowance(self, spec))],
            QueueSpec::Capacity(spec) => {
                let partitions =
                    if app.asked_on.is_empty() { &[Partition::DEFAULT] } else { &app.asked_on[..] };
                let user = &self.users[app.user_slot];
                partitions
                    .iter()
                    .map(|&on| (on, capacity::user_limit::allowance(self, spec, user, on)))
                    .collect()
            }
        }
    }
}
