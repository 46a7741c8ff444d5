//! How one leaf's resources should be spread among its apps, by priority and user limit.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::ideal::Standing;
use super::is_all_positive;
use crate::calculator::Scale;
use crate::config::{AppOrdering, IntraQueueOrder, IntraQueuePreemption};
use crate::view::{AppView, QueueView, SchedulerView, Stage};
use crate::{AppId, Partition, Resources};

/// Amounts leave out AMs, which are never taken within a queue.
pub struct Hand<'a> {
    pub app: &'a AppView,
    /// A position in [`Deal::users`].
    pub user: usize,
    /// Its ideal less what it holds.
    pub owed: Resources,
    /// What it gives up this round.
    pub target: Resources,
    tasks: Resources,
    /// Already taken for other queues.
    taken: Resources,
    ideal: Resources,
    /// Above its ideal, as far as the round allows.
    spare: Resources,
}

#[derive(Default)]
pub struct UserHand {
    /// These two include the user's AMs.
    pub used: Resources,
    pub limit: Resources,
    masters: Resources,
    taken: Resources,
    dealt: Resources,
    /// It has been asked for all that it holds above its limit.
    drained: bool,
}

pub struct Deal<'a> {
    /// Most deserving first.
    pub hands: Vec<Hand<'a>>,
    pub users: Vec<UserHand>,
    scale: Scale<'a>,
    user_limit_first: bool,
}

impl<'a> Deal<'a> {
    /// `taken` gives what this round has already chosen from an app on this partition.
    pub fn new(
        view: &'a SchedulerView,
        settings: &IntraQueuePreemption,
        (leaf, partition, standing): (&'a QueueView, Partition, &Standing),
        budget: Resources,
        taken: impl Fn(AppId) -> Resources,
    ) -> Self {
        let scale = view.config.calculator().on(&view.total);
        let user_limit_first = settings.order == IntraQueueOrder::UserLimitFirst;
        let mut deal = Self { hands: Vec::new(), users: Vec::new(), scale, user_limit_first };
        deal.seat(leaf, partition, taken);

        let leaving = scale.max(standing.target, Resources::NONE);
        let masters: Resources = deal.users.iter().map(|user| user.masters).sum();
        deal.share_out(standing.used - leaving - masters, partition, |left| {
            !settings.conservative_drf || is_all_positive(view, left)
        });
        let most = standing.guaranteed.scaled(settings.max_allowable_limit.into());
        let most = if scale.greater(&most, &leaving) { most - leaving } else { Resources::NONE };
        let kept = if user_limit_first { view.config.min_allocation } else { Resources::NONE };
        deal.find_spare(scale.min(most, budget), kept);
        deal.pair_up();
        deal
    }

    pub fn is_some(&self, amount: &Resources) -> bool {
        self.scale.greater(amount, &Resources::NONE)
    }

    fn seat(&mut self, leaf: &'a QueueView, partition: Partition, taken: impl Fn(AppId) -> Resources) {
        let seats: FxHashMap<&str, usize> =
            leaf.users.iter().enumerate().map(|(at, user)| (&*user.name, at)).collect();
        self.users.extend(leaf.users.iter().map(|user| UserHand {
            used: user.usage[partition].held(),
            limit: user.limit_among_all[partition],
            ..UserHand::default()
        }));
        let mut first_apps = FxHashMap::<usize, AppId>::default();
        for app in leaf.apps.iter().filter(|app| matches!(app.stage, Stage::Active | Stage::Pending)) {
            let Some(&user) = seats.get(&*app.user) else { continue };
            let master = if app.am_partition == partition { app.am_size } else { Resources::NONE };
            if app.stage == Stage::Active {
                self.users[user].masters += master;
            }
            let taken = taken(app.id);
            self.users[user].taken += taken;
            first_apps.entry(user).and_modify(|first| *first = app.id.min(*first)).or_insert(app.id);
            let tasks =
                app.usage[partition].allocated.amount - if app.am_placed { master } else { Resources::NONE };
            let none = Resources::NONE;
            self.hands.push(Hand {
                app,
                user,
                tasks,
                taken,
                owed: none,
                target: none,
                ideal: none,
                spare: none,
            });
        }

        let ordering = leaf.spec.capacity().map(|spec| spec.app_ordering);
        if self.user_limit_first && matches!(ordering, Some(AppOrdering::Fair | AppOrdering::Drf)) {
            let tasks = |hand: &Hand| self.users[hand.user].used - self.users[hand.user].masters;
            self.hands.sort_by(|left, right| {
                self.scale
                    .compare(&tasks(left), &tasks(right))
                    .then(first_apps[&left.user].cmp(&first_apps[&right.user]))
            });
        } else {
            self.hands.sort_by_key(|hand| (Reverse(hand.app.priority), hand.app.id));
        }
    }

    /// Gives each app in turn what it holds and asks for, within its user's limit.
    fn share_out(
        &mut self,
        mut left: Resources,
        partition: Partition,
        can_deal: impl Fn(&Resources) -> bool,
    ) {
        let scale = self.scale;
        for hand in &mut self.hands {
            let user = &mut self.users[hand.user];
            let limit = user.limit - user.masters;
            if !scale.greater(&left, &Resources::NONE) || !can_deal(&left) || !scale.less(&user.dealt, &limit)
            {
                continue;
            }
            let holds = hand.tasks - hand.taken;
            let wants = holds + hand.app.usage[partition].pending.amount;
            hand.ideal = scale.min(left, scale.min(wants, limit - user.dealt));
            user.dealt += hand.ideal;
            if scale.greater(&hand.ideal, &holds) {
                hand.owed = hand.ideal - holds;
            }
            left = left.beyond(hand.ideal);
        }
    }

    fn find_spare(&mut self, mut allowed: Resources, kept: Resources) {
        for hand in self.hands.iter_mut().rev() {
            if self.scale.greater(&allowed, &Resources::NONE) {
                let above = (hand.tasks - hand.ideal).beyond(hand.taken).beyond(kept);
                hand.spare = self.scale.min(above, allowed);
                allowed = allowed.beyond(hand.spare);
            }
        }
    }

    /// Meets each app's debt from the least deserving apps that it may take from.
    fn pair_up(&mut self) {
        let givers: Vec<usize> =
            (0..self.hands.len()).rev().filter(|&at| self.is_some(&self.hands[at].spare)).collect();
        for taker in 0..self.hands.len() {
            let mut owed = self.hands[taker].owed;
            for &giver in &givers {
                if !self.is_some(&owed) {
                    break;
                }
                let available = self.available(giver, taker);
                if self.is_some(&available) {
                    let given = self.scale.min(owed, available);
                    owed -= given;
                    self.hands[giver].target += given;
                }
            }
        }
    }

    fn available(&mut self, giver: usize, taker: usize) -> Resources {
        let (giver, taker) = (&self.hands[giver], &self.hands[taker]);
        if !self.scale.greater(&giver.spare, &giver.target) {
            return Resources::NONE;
        }
        let spare = giver.spare - giver.target;
        if giver.user == taker.user {
            return if giver.app.priority < taker.app.priority { spare } else { Resources::NONE };
        }
        let user = &mut self.users[giver.user];
        if !self.scale.greater(&(user.used - user.masters), &(user.limit - user.masters)) {
            return if self.user_limit_first { Resources::NONE } else { spare };
        }
        let above_limit = if user.drained { Resources::NONE } else { user.used - user.taken - user.limit };
        if giver.app.priority == taker.app.priority && self.scale.less(&above_limit, &spare) {
            user.drained = true;
            return above_limit;
        }
        spare
    }
}
