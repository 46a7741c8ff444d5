//! Capacity counts the offers that a key misses, before it may borrow a partition. This counts them for the
//! strict keys that an offer passes unseen, and adds them to a key's history when that is next read.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::{OfferHistory, SchedulerKey};

#[derive(Clone, Debug, Default)]
pub(super) struct UnseenOffers {
    /// The offers that got as far as each key, and passed it and all before it.
    passed_up_to: BTreeMap<SchedulerKey, u64>,
    /// For each key that is followed, how many of those that passed it are accounted for.
    counted: FxHashMap<SchedulerKey, u64>,
    /// The followed keys before this one may borrow, on a cluster of up to so many nodes.
    may_borrow_before: Option<(SchedulerKey, usize)>,
}

impl UnseenOffers {
    fn passed(&self, key: SchedulerKey) -> u64 {
        self.passed_up_to.range(key..).map(|(_, offers)| offers).sum()
    }

    pub(super) fn follow(&mut self, key: SchedulerKey) {
        self.counted.insert(key, self.passed(key));
        if let Some((before, _)) = &mut self.may_borrow_before {
            *before = key.min(*before);
        }
    }

    pub(super) fn unfollow(&mut self, key: SchedulerKey, history: &mut OfferHistory) {
        self.catch_up(key, history);
        self.counted.remove(&key);
    }

    pub(super) fn catch_up(&mut self, key: SchedulerKey, history: &mut OfferHistory) {
        let Some(&counted) = self.counted.get(&key) else { return };
        let passed = self.passed(key);
        let unseen = u32::try_from(passed - counted).unwrap_or(u32::MAX);
        history.missed_unlabelled = history.missed_unlabelled.saturating_add(unseen);
        self.counted.insert(key, passed);
    }

    /// The key has counted the present offer itself.
    pub(super) fn note_seen(&mut self, key: SchedulerKey) {
        self.counted.entry(key).and_modify(|counted| *counted += 1);
    }

    pub(super) fn note_offer(&mut self, last_passed: SchedulerKey) {
        *self.passed_up_to.entry(last_passed).or_default() += 1;
    }

    /// A key has gone, and its offers stay with the one before it.
    pub(super) fn forget(&mut self, key: SchedulerKey, previous: Option<SchedulerKey>) {
        if let (Some(offers), Some(previous)) = (self.passed_up_to.remove(&key), previous) {
            *self.passed_up_to.entry(previous).or_default() += offers;
        }
    }

    /// The first key that may have missed too few offers to borrow, and so would end the app's turn.
    pub(super) fn first_unready(&self, nodes: usize) -> SchedulerKey {
        let known = self.may_borrow_before.filter(|&(_, most_nodes)| nodes <= most_nodes);
        known.map_or(SchedulerKey::FIRST, |(key, _)| key)
    }

    /// An offer of a lent node has passed every key before this one.
    pub(super) fn note_ready_before(&mut self, key: SchedulerKey, nodes: usize) {
        self.may_borrow_before = Some((key.max(self.first_unready(nodes)), nodes));
    }
}
