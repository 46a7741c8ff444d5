//! The few steps by which a leaf's usage changes. Each keeps app, user and queue in step, and leaves an
//! [`QueueEffect`] for the allocator.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use super::LeafQueue;
use crate::asks::{ContainerSerial, Demand, PendingAsk, PendingChange, SchedulerKey};
use crate::container::{Container, Generation, Locality, Origin, Reservation};
use crate::offer::{Assignment, NodeOffer, QueueEffect};
use crate::usage::{ResourceCount, UsageKind};
use crate::view::Stage;
use crate::{ContainerId, Partition, Resources};

/// What a scheduler picked for a node.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Choice {
    pub slot: usize,
    pub key: SchedulerKey,
    pub locality: Locality,
    pub size: Resources,
}

impl LeafQueue {
    #[inline]
    pub(crate) fn count(
        &mut self,
        slot: usize,
        column: UsageKind,
        partition: Partition,
        change: ResourceCount,
    ) {
        let app = &mut self.apps[slot];
        *app.usage[partition].column(column) += change;
        *self.usage[partition].column(column) += change;
        if self.context.spec.features().limits_users {
            self.users.count(app.user_slot, column, partition, change);
        }
        self.effects.push(QueueEffect::Count { column, partition, change });
    }

    /// Ends a change to what an app holds on a partition.
    #[inline]
    pub(crate) fn finish_change(&mut self, slot: usize, partition: Partition) {
        if self.context.spec.features().limits_users {
            self.users.reweigh(
                self.apps[slot].user_slot,
                partition,
                self.context.cluster.scale_on(partition),
            );
        }
        self.reorder(slot);
    }

    /// The caller reorders the app.
    #[inline]
    pub(crate) fn change_demand(&mut self, slot: usize, key: SchedulerKey, edit: impl FnOnce(&mut Demand)) {
        let PendingChange { before: (was_on, was), after: (is_on, mut is) } =
            self.apps[slot].asks.change(key, edit);
        let (was_unmet, is_unmet) = (was.containers > 0, is.containers > 0);
        if was_on == is_on {
            is += was.negated();
        } else {
            self.count(slot, UsageKind::Pending, was_on, was.negated());
        }
        if is != ResourceCount::default() {
            self.count(slot, UsageKind::Pending, is_on, is);
        }
        if was_unmet != is_unmet {
            self.follow_asking(slot, is_unmet);
        }
    }

    /// As in Hadoop, a user starts to count only when a key `opens` while they have an active app.
    /// A gang that waits does not count, or two users' gangs could each keep the other below its size.
    pub(crate) fn follow_asking(&mut self, slot: usize, opens: bool) {
        let app = &mut self.apps[slot];
        let has_asks = !app.asks.unmet.is_empty();
        let asking = has_asks
            && !app.is_gathering
            && (app.is_asking || (opens && self.users[app.user_slot].counts.active > 0));
        if std::mem::replace(&mut app.is_asking, asking) != asking {
            self.users.set_asking(app.user_slot, asking);
        }
        let waits = has_asks || matches!(app.stage, Stage::Pending | Stage::NonRunnable);
        app.waiting_since = waits.then(|| app.waiting_since.unwrap_or(self.call_context.now));
    }

    fn next_id(&mut self, slot: usize) -> ContainerId {
        let attempt = self.apps[slot].attempt.as_mut().expect("only an attempt has asks");
        attempt.containers_made += 1;
        attempt.id.container(self.context.cluster.epoch, attempt.containers_made)
    }

    /// Makes the container, in place of the app's reservation of that node if it has one for this key.
    pub(crate) fn grant(&mut self, choice: &Choice, node: &NodeOffer) -> Assignment {
        let Choice { slot, key, locality, size } = *choice;
        self.effects.reserve(4);
        let reserved = self.apps[slot].reservations.get(&node.info.generation);
        let reserved = reserved.filter(|(reserved_for, _)| *reserved_for == key).map(|(_, held)| held.id);
        if reserved.is_some() {
            self.drop_reservation(slot, node.info.generation);
        }
        let mut origin = Origin { partition: node.partition, relax_rack: true, relax_any: true };
        self.change_demand(slot, key, |demand| {
            let relax_rack = demand.near(&node.info).1.is_none_or(|rack| rack.relax);
            origin = Origin { partition: demand.partition, relax_rack, relax_any: demand.any.relax };
            demand.take_one(locality, &node.info);
        });
        if let Some(serial) = key.grows {
            let grown = self.apps[slot].containers[&serial].0.size + size;
            self.resize(slot, serial, grown);
            return Assignment::Granted { locality, size };
        }
        let id = reserved.unwrap_or_else(|| self.next_id(slot));
        let (app, now) = (&mut self.apps[slot], self.call_context.now);
        let is_am = !std::mem::replace(&mut app.am_is_placed, true);
        let container = Arc::new(Container {
            id,
            node: node.info.clone(),
            size,
            key: key.ask,
            locality,
            is_am,
            granted_at: now,
            version: 0,
            origin,
        });
        app.containers.insert(id.into(), (container.clone(), node.partition));
        app.waiting_since = app.waiting_since.map(|_| now);
        if is_am {
            self.follow_am(slot);
        }
        self.effects.push(QueueEffect::Granted(container));
        self.count(slot, UsageKind::Allocated, node.partition, ResourceCount::one(size));
        self.finish_change(slot, node.partition);
        Assignment::Granted { locality, size }
    }

    /// Counts a container that outlasted a restart, on its node's partition. False if it is counted already.
    pub fn adopt(&mut self, container: Arc<Container>, partition: Partition) -> bool {
        let Some(&slot) = self.slots.get(&container.id.app()) else { return false };
        let Entry::Vacant(place) = self.apps[slot].containers.entry(container.id.into()) else {
            return false;
        };
        place.insert((container.clone(), partition));
        let counted = ResourceCount::one(container.size);
        self.effects.push(QueueEffect::Adopted(container));
        self.count(slot, UsageKind::Allocated, partition, counted);
        self.finish_change(slot, partition);
        true
    }

    pub(crate) fn reserve(&mut self, choice: &Choice, node: &NodeOffer) -> Assignment {
        let Choice { slot, key, size, .. } = *choice;
        let (id, partition, since) = (self.next_id(slot), node.partition, self.call_context.now);
        let reservation = Reservation { id, node: node.info.clone(), partition, size, key: key.ask, since };
        self.effects.push(QueueEffect::Reserved(Box::new(reservation.clone())));
        let app = &mut self.apps[slot];
        app.reservations.insert(node.info.generation, (key, reservation));
        app.asks.change(key, |demand| {
            demand.history.reserved_nodes += 1;
            demand.history.re_reservations = 0;
        });
        self.count(slot, UsageKind::Reserved, partition, ResourceCount::one(size));
        self.finish_change(slot, partition);
        Assignment::Closed
    }

    pub(crate) fn unreserve(&mut self, slot: usize, node: Generation) {
        if let Some(partition) = self.drop_reservation(slot, node) {
            self.finish_change(slot, partition);
        }
    }

    fn drop_reservation(&mut self, slot: usize, node: Generation) -> Option<Partition> {
        let app = &mut self.apps[slot];
        let (key, Reservation { partition, size, .. }) = app.reservations.remove(&node)?;
        app.asks.change(key, |demand| {
            demand.history.reserved_nodes -= 1;
            demand.history.re_reservations = 0;
        });
        self.effects.push(QueueEffect::Unreserved(node));
        self.count(slot, UsageKind::Reserved, partition, ResourceCount::one(size).negated());
        Some(partition)
    }

    /// A container that is already gone is left alone, so each is freed once.
    pub fn free(&mut self, id: ContainerId) {
        let Some(&slot) = self.slots.get(&id.app()) else { return };
        let app = &mut self.apps[slot];
        let Some((container, partition)) = app.containers.remove(&id.into()) else { return };
        let growth = SchedulerKey { grows: Some(id.into()), ask: container.key };
        if app.asks.unmet.contains_key(&growth) {
            self.change_demand(slot, growth, |demand| {
                demand.any.count = 0;
                demand.places.clear();
            });
        }
        self.count(slot, UsageKind::Allocated, partition, ResourceCount::one(container.size).negated());
        self.effects.push(QueueEffect::Freed(container));
        self.finish_change(slot, partition);
    }

    /// Frees a container that its AM never received, and puts back the ask behind it.
    pub fn hand_back(&mut self, container: Arc<Container>) {
        self.free(container.id);
        let slot = self.slots.get(&container.id.app()).copied();
        let Some(slot) = slot.filter(|&slot| self.apps[slot].runs(container.id.attempt)) else { return };
        let Container { size, origin, locality, .. } = *container;
        self.change_demand(slot, container.key.into(), |demand| {
            for place in Demand::places_of(locality, &container.node) {
                let relax = *place != container.node.rack || origin.relax_rack;
                let count =
                    demand.places.get(place).map_or(0, |pending_ask| pending_ask.count).saturating_add(1);
                demand.places.insert(place.clone(), PendingAsk { size: size.into(), count, relax });
            }
            demand.any =
                PendingAsk { size, count: demand.any.count.saturating_add(1), relax: origin.relax_any };
            demand.partition = origin.partition;
        });
        if container.is_am {
            self.apps[slot].am_is_placed = false;
            self.follow_am(slot);
        }
        self.reorder(slot);
    }

    pub(crate) fn resize(&mut self, slot: usize, serial: ContainerSerial, size: Resources) {
        let Some((held, _)) = self.apps[slot].containers.get(&serial) else { return };
        let new = Container { size, version: held.version.wrapping_add(1), ..Container::clone(held) };
        self.replace_container(slot, Arc::new(new));
    }

    pub(crate) fn replace_container(&mut self, slot: usize, new: Arc<Container>) {
        let Some((held, partition)) = self.apps[slot].containers.get_mut(&new.id.into()) else { return };
        let (old, partition) = (std::mem::replace(held, new.clone()), *partition);
        self.count(
            slot,
            UsageKind::Allocated,
            partition,
            ResourceCount { amount: new.size - old.size, containers: 0 },
        );
        self.effects.push(QueueEffect::Resized { old, new });
        self.finish_change(slot, partition);
    }

    /// Counts a container on the partition that its node has joined.
    pub fn repartition(&mut self, id: ContainerId, to: Partition) {
        let Some(&slot) = self.slots.get(&id.app()) else { return };
        let Some((container, partition)) = self.apps[slot].containers.get_mut(&id.into()) else { return };
        let (counted, from) = (ResourceCount::one(container.size), std::mem::replace(partition, to));
        let growth = SchedulerKey { grows: Some(id.into()), ask: container.key };
        if self.apps[slot].asks.unmet.contains_key(&growth) {
            self.change_demand(slot, growth, |demand| demand.partition = to);
        }
        for (partition, change) in [(from, counted.negated()), (to, counted)] {
            self.count(slot, UsageKind::Allocated, partition, change);
            self.finish_change(slot, partition);
        }
    }

    pub(crate) fn restage(&mut self, slot: usize, to: Stage) {
        let app = &mut self.apps[slot];
        let from = std::mem::replace(&mut app.stage, to);
        if to == Stage::Active {
            self.active.insert(slot);
        } else {
            self.active.remove(&slot);
        }
        self.counts.restage(from, to);
        self.users.restage(app.user_slot, from, to);
        self.follow_am(slot);
        self.follow_asking(slot, false);
        self.reorder(slot);
    }

    pub(crate) fn set_gathering(&mut self, slot: usize, gathers: bool) {
        self.apps[slot].is_gathering = gathers;
        self.follow_asking(slot, true);
        self.reorder(slot);
    }

    /// Capacity counts an AM from its app's activation, and the others from when it has its container.
    pub(crate) fn follow_am(&mut self, slot: usize) {
        let app = &mut self.apps[slot];
        let has_container = app.am_is_placed && !app.am.asks.is_empty();
        let counts =
            app.stage == Stage::Active && (has_container || self.context.spec.features().activates_apps);
        if std::mem::replace(&mut app.am.is_counted, counts) != counts {
            let change = app.am.size.times(if counts { 1 } else { -1 });
            self.am_used[app.am.partition] += change;
            self.users[app.user_slot].am_used[app.am.partition] += change;
        }
    }
}
