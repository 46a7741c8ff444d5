//! The keys that want a container, and the way of an offer through them.

use std::ops::{ControlFlow, Deref};

use super::index::{KeyIndex, KeyTraits, Visit};
use super::ordered::OrderedKeys;
use super::unseen::UnseenOffers;
use super::{Demand, OfferHistory, SchedulerKey};
use crate::container::NodeInfo;
use crate::{Resources, visits};

/// Visiting this many is cheaper than keeping an index.
const MOST_UNINDEXED_KEYS: usize = 8;

#[derive(Clone, Debug, Default)]
pub(crate) struct Unmet {
    keys: OrderedKeys,
    indexed: Option<Box<Indexed>>,
}

#[derive(Clone, Debug, Default)]
struct Indexed {
    index: KeyIndex,
    unseen: UnseenOffers,
    /// New or changed since the index was last brought up to date.
    changed: Vec<SchedulerKey>,
}

/// How an offer counts towards the wait of unlabelled keys before they may borrow a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Counting {
    No,
    Missed,
    /// The node is lent, and a key that has missed fewer offers than there are `nodes` ends the app's turn.
    Lent {
        nodes: usize,
    },
}

impl Deref for Unmet {
    type Target = OrderedKeys;

    #[inline]
    fn deref(&self) -> &OrderedKeys {
        &self.keys
    }
}

impl Unmet {
    /// For a change to what a key asks for.
    #[inline]
    pub(super) fn edit(&mut self, key: SchedulerKey) -> Option<&mut Demand> {
        let demand = self.keys.get_mut(&key)?;
        if let Some(indexed) = &mut self.indexed
            && indexed.index.remove(key, demand)
        {
            indexed.unseen.unfollow(key, &mut demand.history);
            indexed.changed.push(key);
        }
        Some(demand)
    }

    /// For a change to the history of a key that has reserved a node.
    pub(crate) fn reserving(&mut self, key: &SchedulerKey) -> Option<&mut Demand> {
        self.keys.get_mut(key)
    }

    /// The key must not be present.
    pub(super) fn insert(&mut self, key: SchedulerKey, demand: Demand) {
        self.keys.insert(key, demand);
        if let Some(indexed) = &mut self.indexed {
            indexed.changed.push(key);
        }
    }

    /// It must follow [`Self::edit`].
    pub(super) fn remove(&mut self, key: SchedulerKey) -> Option<Demand> {
        let demand = self.keys.remove(&key)?;
        if self.keys.is_empty() {
            self.indexed = None;
        } else if let Some(indexed) = &mut self.indexed {
            indexed.unseen.forget(key, self.keys.last_before(key));
        }
        Some(demand)
    }

    /// Follows the changes since the last call, and starts an index once the keys are many.
    #[inline]
    pub(crate) fn update_index(&mut self) {
        if self.indexed.is_some() || self.keys.len() > MOST_UNINDEXED_KEYS {
            self.index_changed_keys();
        }
    }

    fn index_changed_keys(&mut self) {
        let all =
            || Indexed { changed: self.keys.iter().map(|(key, _)| *key).collect(), ..Indexed::default() };
        let Indexed { index, unseen, changed } = &mut **self.indexed.get_or_insert_with(|| Box::new(all()));
        for key in std::mem::take(changed) {
            if let Some(demand) = self.keys.get(&key).filter(|_| !index.contains(&key))
                && index.insert(key, demand).may_miss_unseen()
            {
                unseen.follow(key);
            }
        }
    }

    /// Each size that is asked for on any node, and whether its key names hosts or racks.
    pub(crate) fn sizes(&self) -> impl Iterator<Item = (&Resources, bool)> {
        let index = self.indexed.as_ref().filter(|it| it.changed.is_empty()).map(|it| &it.index);
        let of_groups = index.into_iter().flat_map(KeyIndex::traits).map(|it| (&it.size, it.has_places));
        let keys = self.keys.values().take(if index.is_some() { 0 } else { usize::MAX });
        of_groups.chain(keys.map(|it| (&it.any.size, !it.places.is_empty()))).inspect(|_| visits::count())
    }

    /// Takes an offer to the keys in order, until one ends the turn. `try_key` may change only a key's history.
    ///
    /// `visit` may leave out any key for which `try_key` would do no more than count the offer and go on.
    #[inline]
    pub(crate) fn offer<T>(
        &mut self,
        node: &NodeInfo,
        counting: Counting,
        visit: impl FnMut(&KeyTraits) -> Visit,
        mut try_key: impl FnMut(SchedulerKey, &mut Demand) -> ControlFlow<T>,
    ) -> Option<T> {
        if self.indexed.is_some() {
            return self.offer_by_index(node, counting, visit, &mut try_key);
        }
        let mut keys = self.keys.iter_mut().inspect(|_| visits::count());
        keys.find_map(|(&key, demand)| try_key(key, demand).break_value())
    }

    #[inline(never)]
    fn offer_by_index<T>(
        &mut self,
        node: &NodeInfo,
        counting: Counting,
        visit: impl FnMut(&KeyTraits) -> Visit,
        try_key: &mut dyn FnMut(SchedulerKey, &mut Demand) -> ControlFlow<T>,
    ) -> Option<T> {
        self.index_changed_keys();
        let Indexed { index, unseen, .. } = &mut **self.indexed.as_mut()?;
        let lent_among = if let Counting::Lent { nodes } = counting { Some(nodes) } else { None };
        let (mut stop, mut outcome, mut has_chosen) = (SchedulerKey::LAST, None, false);
        for key in index.keys(node, visit, lent_among.map(|nodes| unseen.first_unready(nodes))) {
            visits::count();
            let demand = self.keys.get_mut(&key)?;
            unseen.catch_up(key, &mut demand.history);
            let before = demand.history;
            if let ControlFlow::Break(end) = try_key(key, demand) {
                let OfferHistory { missed, missed_unlabelled, .. } = demand.history;
                has_chosen = !demand.any.relax
                    && (missed != before.missed || missed_unlabelled < before.missed_unlabelled);
                (stop, outcome) = (key, Some(end));
                break;
            } else if counting != Counting::No {
                unseen.note_seen(key);
            }
        }
        if let Some(last_passed) = self.keys.last_before(stop).filter(|_| counting != Counting::No) {
            unseen.note_offer(last_passed);
        }
        if let Some(nodes) = lent_among {
            unseen.note_ready_before(stop, nodes);
        }
        // A strict key's place in the index depends on its history, and its choice may yet come to nothing.
        if has_chosen {
            self.edit(stop);
        }
        outcome
    }

    /// Each key's history, with the offers that it has missed unseen.
    #[cfg(test)]
    pub(crate) fn histories(&self) -> Vec<(SchedulerKey, OfferHistory)> {
        let mut unseen = self.indexed.as_ref().map(|indexed| indexed.unseen.clone()).unwrap_or_default();
        let mut histories: Vec<_> = self.keys.iter().map(|(key, demand)| (*key, demand.history)).collect();
        histories.iter_mut().for_each(|(key, history)| unseen.catch_up(*key, history));
        histories
    }
}
