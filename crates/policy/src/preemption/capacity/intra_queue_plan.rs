//! How one leaf's resources should be spread among its apps, by priority and user limit.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::ideal::TempQueue;
use super::is_all_positive;
use crate::calculator::Scale;
use crate::config::{AppOrdering, IntraQueueOrder, IntraQueuePreemption};
use crate::view::{AppView, QueueView, SchedulerView, Stage};
use crate::{AppId, Partition, Resources};

/// Amounts leave out AMs, which are never taken within a queue.
pub(crate) struct TempApp<'a> {
    pub app: &'a AppView,
    /// A position in [`IntraQueuePlan::users`].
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
pub(crate) struct TempUser {
    /// These two include the user's AMs.
    pub used: Resources,
    pub limit: Resources,
    ams: Resources,
    taken: Resources,
    assigned: Resources,
    /// It has been asked for all that it holds above its limit.
    drained: bool,
}

pub(crate) struct IntraQueuePlan<'a> {
    /// Most deserving first.
    pub apps: Vec<TempApp<'a>>,
    pub users: Vec<TempUser>,
    scale: Scale<'a>,
    user_limit_first: bool,
}

impl<'a> IntraQueuePlan<'a> {
    /// `taken` gives what this round has already chosen from an app on this partition.
    pub(crate) fn new(
        view: &'a SchedulerView,
        settings: &IntraQueuePreemption,
        (leaf, partition, temp_queue): (&'a QueueView, Partition, &TempQueue),
        budget: Resources,
        taken: impl Fn(AppId) -> Resources,
    ) -> Self {
        let scale = view.config.calculator().on(&view.total);
        let user_limit_first = settings.order == IntraQueueOrder::UserLimitFirst;
        let mut plan = Self { apps: Vec::new(), users: Vec::new(), scale, user_limit_first };
        plan.add_apps(leaf, partition, taken);

        let leaving = scale.max(temp_queue.target, Resources::NONE);
        let ams: Resources = plan.users.iter().map(|user| user.ams).sum();
        plan.share_out(temp_queue.used - leaving - ams, partition, |left| {
            !settings.conservative_drf || is_all_positive(view, left)
        });
        let most = temp_queue.guaranteed.scaled(settings.max_allowable_limit.into());
        let most = if scale.greater(&most, &leaving) { most - leaving } else { Resources::NONE };
        let kept = if user_limit_first { view.config.min_allocation } else { Resources::NONE };
        plan.find_spare(scale.min(most, budget), kept);
        plan.pair_up();
        plan
    }

    pub(crate) fn is_some(&self, amount: &Resources) -> bool {
        self.scale.greater(amount, &Resources::NONE)
    }

    fn add_apps(&mut self, leaf: &'a QueueView, partition: Partition, taken: impl Fn(AppId) -> Resources) {
        let user_positions: FxHashMap<&str, usize> =
            leaf.users.iter().enumerate().map(|(at, user)| (&*user.name, at)).collect();
        self.users.extend(leaf.users.iter().map(|user| TempUser {
            used: user.usage[partition].held(),
            limit: user.limit_among_all[partition],
            ..TempUser::default()
        }));
        let mut first_apps = FxHashMap::<usize, AppId>::default();
        for app in leaf.apps.iter().filter(|app| matches!(app.stage, Stage::Active | Stage::Pending)) {
            let Some(&user) = user_positions.get(&*app.user) else { continue };
            let am = if app.am_partition == partition { app.am_size } else { Resources::NONE };
            if app.stage == Stage::Active {
                self.users[user].ams += am;
            }
            let taken = taken(app.id);
            self.users[user].taken += taken;
            first_apps.entry(user).and_modify(|first| *first = app.id.min(*first)).or_insert(app.id);
            let tasks =
                app.usage[partition].allocated.amount - if app.am_placed { am } else { Resources::NONE };
            let none = Resources::NONE;
            self.apps.push(TempApp {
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
            let tasks = |temp_app: &TempApp| self.users[temp_app.user].used - self.users[temp_app.user].ams;
            self.apps.sort_by(|left, right| {
                self.scale
                    .compare(&tasks(left), &tasks(right))
                    .then(first_apps[&left.user].cmp(&first_apps[&right.user]))
            });
        } else {
            self.apps.sort_by_key(|temp_app| (Reverse(temp_app.app.priority), temp_app.app.id));
        }
    }

    /// Gives each app in turn what it holds and asks for, within its user's limit.
    fn share_out(
        &mut self,
        mut left: Resources,
        partition: Partition,
        can_assign: impl Fn(&Resources) -> bool,
    ) {
        let scale = self.scale;
        for temp_app in &mut self.apps {
            let user = &mut self.users[temp_app.user];
            let limit = user.limit - user.ams;
            if !scale.greater(&left, &Resources::NONE)
                || !can_assign(&left)
                || !scale.less(&user.assigned, &limit)
            {
                continue;
            }
            let holds = temp_app.tasks - temp_app.taken;
            let wants = holds + temp_app.app.usage[partition].pending.amount;
            temp_app.ideal = scale.min(left, scale.min(wants, limit - user.assigned));
            user.assigned += temp_app.ideal;
            if scale.greater(&temp_app.ideal, &holds) {
                temp_app.owed = temp_app.ideal - holds;
            }
            left = left.beyond(temp_app.ideal);
        }
    }

    fn find_spare(&mut self, mut allowed: Resources, kept: Resources) {
        for temp_app in self.apps.iter_mut().rev() {
            if self.scale.greater(&allowed, &Resources::NONE) {
                let above = (temp_app.tasks - temp_app.ideal).beyond(temp_app.taken).beyond(kept);
                temp_app.spare = self.scale.min(above, allowed);
                allowed = allowed.beyond(temp_app.spare);
            }
        }
    }

    /// Meets each app's debt from the least deserving apps that it may take from.
    fn pair_up(&mut self) {
        let givers: Vec<usize> =
            (0..self.apps.len()).rev().filter(|&at| self.is_some(&self.apps[at].spare)).collect();
        for taker in 0..self.apps.len() {
            let mut owed = self.apps[taker].owed;
            for &giver in &givers {
                if !self.is_some(&owed) {
                    break;
                }
                let available = self.available(giver, taker);
                if self.is_some(&available) {
                    let given = self.scale.min(owed, available);
                    owed -= given;
                    self.apps[giver].target += given;
                }
            }
        }
    }

    fn available(&mut self, giver: usize, taker: usize) -> Resources {
        let (giver, taker) = (&self.apps[giver], &self.apps[taker]);
        if !self.scale.greater(&giver.spare, &giver.target) {
            return Resources::NONE;
        }
        let spare = giver.spare - giver.target;
        if giver.user == taker.user {
            return if giver.app.priority < taker.app.priority { spare } else { Resources::NONE };
        }
        let user = &mut self.users[giver.user];
        if !self.scale.greater(&(user.used - user.ams), &(user.limit - user.ams)) {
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
