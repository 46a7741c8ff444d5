//! Victims within one leaf, for its apps of higher priority and its users below their limit.

use rustc_hash::{FxHashMap, FxHashSet};

use super::deal::Deal;
use super::ideal::{Standing, Standings};
use super::{Selection, budget, is_guarded};
use crate::config::{CapacityPreemption, IntraQueueOrder};
use crate::preemption::guard::Terms;
use crate::preemption::ledger::{Candidate, Ledger};
use crate::preemption::matcher::Matcher;
use crate::preemption::record::{Obstacle, Rule};
use crate::view::{QueueView, SchedulerView};
use crate::{AppId, Millis, Partition, Resources};

/// Why no app of this leaf may take from another.
pub fn closed(settings: &CapacityPreemption, leaf: &QueueView, partition: Partition) -> Option<Obstacle> {
    if !settings.intra_queue.enabled
        || leaf.spec.capacity().is_none_or(|spec| spec.intra_queue_preemption_disabled)
    {
        return Some(Obstacle::IntraQueueOff);
    }
    let used = leaf.partitions[partition.index()].used_capacity;
    (used < settings.intra_queue.minimum_threshold).then_some(Obstacle::QueueNotBusy)
}

/// The leaves to look into. Hadoop passes over one whose users are all at their limit, since it counts
/// no demand there; with the guard such a leaf is served too.
fn open_leaves<'a, 's>(
    view: &'a SchedulerView,
    settings: &CapacityPreemption,
    standings: &'s Standings,
) -> impl Iterator<Item = (&'a QueueView, Partition, &'s Standing)> {
    let partitions = (0..).map(Partition).zip(standings);
    let all = partitions.flat_map(|(partition, queues)| {
        view.queues.iter().zip(queues).map(move |(leaf, standing)| (leaf, partition, standing))
    });
    all.filter(move |&(leaf, partition, standing)| {
        let wants_more =
            standing.underserved || (is_guarded(view, settings) && leaf.usage[partition].is_asking());
        leaf.apps.len() > 1 && wants_more && closed(settings, leaf, partition).is_none()
    })
}

pub fn has_targets(
    view: &SchedulerView,
    settings: &CapacityPreemption,
    standings: &Standings,
    budget: Resources,
) -> bool {
    open_leaves(view, settings, standings).any(|place| {
        let deal = Deal::new(view, &settings.intra_queue, place, budget, |_| Resources::NONE);
        deal.hands.iter().any(|hand| deal.is_some(&hand.target))
    })
}

pub fn choose(selection: &mut Selection, standings: &Standings) {
    let (view, settings) = (selection.view, selection.settings);
    let mut by_app = FxHashMap::<(AppId, Partition), Resources>::default();
    let mut by_leaf = FxHashMap::<(&str, Partition), Vec<Resources>>::default();
    for taken in &selection.taken {
        *by_app.entry((taken.app, taken.partition)).or_default() += taken.size;
        by_leaf.entry((&view.queues[taken.leaf].path, taken.partition)).or_default().push(taken.size);
    }
    let budget = selection.budget;
    for place @ (leaf, partition, _) in open_leaves(view, settings, standings) {
        let taken = |app| by_app.get(&(app, partition)).copied().unwrap_or_default();
        let mut deal = Deal::new(view, &settings.intra_queue, place, budget, taken);
        let taken_here = by_leaf.get(&(&*leaf.path, partition)).map_or(&[][..], Vec::as_slice);
        for hand in deal.hands.iter_mut().filter(|hand| hand.target.any_positive()) {
            taken_here.iter().for_each(|&size| selection.deduct(&mut hand.target, size));
        }
        take(selection, &deal, partition);
    }
}

fn take(selection: &mut Selection, deal: &Deal, partition: Partition) {
    let givers = || deal.hands.iter().rev().filter(|hand| deal.is_some(&hand.target));
    let mut target: Resources = givers().map(|hand| hand.target).sum();
    if !deal.is_some(&target) {
        return;
    }
    let ledger = &selection.round.ledger;
    let tasks_of = |app| {
        let mut tasks = ledger.of_app(app);
        tasks.retain(|task| !task.container.is_am && task.partition == partition);
        tasks
    };
    let tasks: Vec<Vec<Candidate>> = givers().map(|hand| tasks_of(hand.app.id)).collect();
    let wants = deal.hands.iter().flat_map(|hand| ledger.wants_of(hand.app.id));
    let wants: Vec<usize> = wants.filter(|&want| ledger.wants[want].partition == partition).collect();
    let terms = Pecking {
        deal,
        places: deal.hands.iter().enumerate().map(|(at, hand)| (hand.app.id, at)).collect(),
        lost_before: deal.hands.iter().map(|hand| ledger.lost_by(hand.app.id)).collect(),
        settings: selection.settings,
        losers: selection.losers,
    };
    let mut matcher = Matcher::new(selection.round, terms, wants, &tasks.concat());

    for tasks in tasks {
        for chosen in tasks {
            let ledger = &selection.round.ledger;
            if ledger.is_taken(chosen) {
                continue;
            }
            if !deal.is_some(&target) {
                return;
            }
            if !matcher.terms.leaves_user_above_limit(ledger, chosen) {
                break;
            }
            if selection.serves(
                &target,
                &chosen.container.size,
                selection.settings.intra_queue.conservative_drf,
            ) {
                for victim in matcher.offer(selection.round, chosen) {
                    target -= victim.container.size;
                    selection.note(victim);
                }
            }
        }
    }
}

/// Who may take from whom in one leaf.
struct Pecking<'r> {
    deal: &'r Deal<'r>,
    /// Positions in the deal.
    places: FxHashMap<AppId, usize>,
    /// What each app had lost to other queues when the deal was made.
    lost_before: Vec<Resources>,
    settings: &'r CapacityPreemption,
    losers: &'r FxHashSet<AppId>,
}

impl Pecking<'_> {
    /// Always true under `priority_first`.
    fn leaves_user_above_limit(&self, ledger: &Ledger, victim: Candidate) -> bool {
        if self.settings.intra_queue.order == IntraQueueOrder::PriorityFirst {
            return true;
        }
        let seat = self.deal.hands[self.places[&victim.app.id]].user;
        let hands = self.deal.hands.iter().zip(&self.lost_before).filter(|(hand, _)| hand.user == seat);
        let lost: Resources = hands.map(|(hand, &before)| ledger.lost_by(hand.app.id) - before).sum();
        let user = &self.deal.users[seat];
        let scale = ledger.view.config.calculator().on(&ledger.view.total);
        scale.greater(&(user.used - lost - victim.container.size), &user.limit)
    }
}

impl Terms for Pecking<'_> {
    /// An app that has lost a container may not overshoot its ideal: it would lose the container again.
    fn is_owed(&self, ledger: &Ledger, want: usize) -> bool {
        let want = &ledger.wants[want];
        let scale = ledger.view.config.calculator().on(&ledger.view.total);
        let (gained, owed) =
            (ledger.gained_by(want.app.id), &self.deal.hands[self.places[&want.app.id]].owed);
        scale.less(&gained, owed)
            && !(self.losers.contains(&want.app.id) && scale.greater(&(gained + want.size), owed))
    }

    fn may_take(&self, ledger: &Ledger, victim: Candidate, want: usize) -> bool {
        let taker = ledger.wants[want].app;
        victim.app.id != taker.id
            && (victim.app.user != taker.user || victim.app.priority < taker.priority)
            && ledger
                .view
                .config
                .calculator()
                .fits(&victim.container.size, &budget(ledger.view, self.settings))
            && self.leaves_user_above_limit(ledger, victim)
    }

    fn rule(&self, ledger: &Ledger, victim: Candidate, want: Option<usize>) -> Rule {
        let outranked = want.is_some_and(|want| victim.app.priority < ledger.wants[want].app.priority);
        if outranked { Rule::AppPriority } else { Rule::UserLimit }
    }

    fn wait(&self) -> Millis {
        self.settings.max_wait_before_kill
    }
}
