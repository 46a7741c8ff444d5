//! Orders of service, kept as usage changes.
//!
//! Every ordering policy turns a member into a [`Rank`], and ranks compare field by field. That makes
//! each policy a total order by construction.

use std::collections::VecDeque;

/// Lower is served first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    pub class: u8,
    pub figures: [u64; 4],
    pub start: u64,
    pub tie: u64,
}

/// A figure that sorts as `value` does. Negative values and NaN count as zero.
#[inline]
pub(crate) fn ascending(value: f64) -> u64 {
    if value > 0.0 { value.to_bits() } else { 0 }
}

/// A figure that puts larger values first.
#[inline]
pub(crate) fn descending(value: i64) -> u64 {
    i64::MAX.wrapping_sub(value) as u64
}

/// The members that want something, in the order of service.
#[derive(Clone, Debug)]
pub(crate) struct RankedList<M> {
    entries: VecDeque<(Rank, M)>,
}

impl<M> RankedList<M> {
    pub(crate) const fn new() -> Self {
        Self { entries: VecDeque::new() }
    }
}

impl<M> Default for RankedList<M> {
    fn default() -> Self {
        Self::new()
    }
}

impl<M: Copy + Ord> RankedList<M> {
    #[inline]
    pub(crate) fn get(&self, position: usize) -> Option<M> {
        self.entries.get(position).map(|(_, member)| *member)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = M> {
        self.entries.iter().map(|(_, member)| *member)
    }

    /// Moves a member from its `current_rank` to `rank`, where `None` is outside the list.
    ///
    /// The member just served usually goes from the front to the back, which takes no search.
    #[inline]
    pub(crate) fn reorder(&mut self, member: M, current_rank: &mut Option<Rank>, rank: Option<Rank>) {
        if *current_rank == rank {
            return;
        }
        if let Some(old) = current_rank.map(|rank| (rank, member)) {
            if self.entries.front() == Some(&old) {
                self.entries.pop_front();
            } else if let Ok(position) = self.entries.binary_search(&old) {
                self.entries.remove(position);
            }
        }
        if let Some(new) = rank.map(|rank| (rank, member)) {
            if self.entries.back().is_none_or(|last| *last < new) {
                self.entries.push_back(new);
            } else {
                self.entries.insert(self.entries.partition_point(|entry| *entry < new), new);
            }
        }
        *current_rank = rank;
    }
}

impl<M: Ord> FromIterator<(Rank, M)> for RankedList<M> {
    fn from_iter<I: IntoIterator<Item = (Rank, M)>>(members: I) -> Self {
        let mut entries: Vec<_> = members.into_iter().collect();
        entries.sort_unstable();
        Self { entries: entries.into() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_keep_or_reverse_the_order_of_their_values() {
        assert!([0.0, 1e-9, 0.5, 3.0, f64::INFINITY].map(ascending).is_sorted_by(|a, b| a < b));
        assert!([i64::MAX, 1, 0, -1, i64::MIN].map(descending).is_sorted_by(|a, b| a < b));
    }

    #[test]
    fn a_member_moves_as_its_rank_changes_and_leaves_when_it_has_none() {
        let rank = |tie| Some(Rank { tie, ..Rank::default() });
        let (mut order, mut ranks) = (RankedList::default(), [None; 3]);
        for (member, tie) in [(0, 5), (1, 1), (2, 3), (1, 4)] {
            order.reorder(member, &mut ranks[member], rank(tie));
        }
        assert_eq!(order.iter().collect::<Vec<_>>(), [2, 1, 0]);
        order.reorder(1, &mut ranks[1], None);
        assert_eq!(order.iter().collect::<Vec<_>>(), [2, 0]);
    }
}
