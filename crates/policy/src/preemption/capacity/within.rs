//! Victims within one leaf, for its apps of higher priority and its users below their limit.

use rustc_hash::{FxHashMap, FxHashSet};

use super::ideal::{TempQueue, TempQueues};
use super::intra_queue_plan::IntraQueuePlan;
use super::{Selection, budget, is_guarded};
use crate::config::{CapacityPreemption, IntraQueueOrder};
use crate::preemption::guard::VictimPolicy;
use crate::preemption::matcher::VictimMatcher;
use crate::preemption::projection::{Projection, VictimCandidate};
use crate::preemption::record::{Obstacle, Rule};
use crate::view::{QueueView, SchedulerView};
use crate::{AppId, Millis, Partition, Resources};

/// Why no app of this leaf may take from another.
pub(crate) fn closed(
    settings: &CapacityPreemption,
    leaf: &QueueView,
    partition: Partition,
) -> Option<Obstacle> {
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
    temp_queues: &'s TempQueues,
) -> impl Iterator<Item = (&'a QueueView, Partition, &'s TempQueue)> {
    let partitions = (0..).map(Partition).zip(temp_queues);
    let all = partitions.flat_map(|(partition, queues)| {
        view.queues.iter().zip(queues).map(move |(leaf, temp_queue)| (leaf, partition, temp_queue))
    });
    all.filter(move |&(leaf, partition, temp_queue)| {
        let wants_more =
            temp_queue.underserved || (is_guarded(view, settings) && leaf.usage[partition].is_asking());
        leaf.apps.len() > 1 && wants_more && closed(settings, leaf, partition).is_none()
    })
}

pub(crate) fn has_targets(
    view: &SchedulerView,
    settings: &CapacityPreemption,
    temp_queues: &TempQueues,
    budget: Resources,
) -> bool {
    open_leaves(view, settings, temp_queues).any(|place| {
        let plan = IntraQueuePlan::new(view, &settings.intra_queue, place, budget, |_| Resources::NONE);
        plan.apps.iter().any(|temp_app| plan.is_some(&temp_app.target))
    })
}

pub(crate) fn choose(selection: &mut Selection, temp_queues: &TempQueues) {
    let (view, settings) = (selection.view, selection.settings);
    let mut by_app = FxHashMap::<(AppId, Partition), Resources>::default();
    let mut by_leaf = FxHashMap::<(&str, Partition), Vec<Resources>>::default();
    for taken in &selection.taken {
        *by_app.entry((taken.app, taken.partition)).or_default() += taken.size;
        by_leaf.entry((&view.queues[taken.leaf].path, taken.partition)).or_default().push(taken.size);
    }
    let budget = selection.budget;
    for place @ (leaf, partition, _) in open_leaves(view, settings, temp_queues) {
        let taken = |app| by_app.get(&(app, partition)).copied().unwrap_or_default();
        let mut plan = IntraQueuePlan::new(view, &settings.intra_queue, place, budget, taken);
        let taken_here = by_leaf.get(&(&*leaf.path, partition)).map_or(&[][..], Vec::as_slice);
        for temp_app in plan.apps.iter_mut().filter(|temp_app| temp_app.target.any_positive()) {
            taken_here.iter().for_each(|&size| selection.deduct(&mut temp_app.target, size));
        }
        take(selection, &plan, partition);
    }
}

fn take(selection: &mut Selection, plan: &IntraQueuePlan, partition: Partition) {
    let givers = || plan.apps.iter().rev().filter(|temp_app| plan.is_some(&temp_app.target));
    let mut target: Resources = givers().map(|temp_app| temp_app.target).sum();
    if !plan.is_some(&target) {
        return;
    }
    let projection = &selection.round.projection;
    let tasks_of = |app| {
        let mut tasks = projection.of_app(app);
        tasks.retain(|task| !task.container.is_am && task.partition == partition);
        tasks
    };
    let tasks: Vec<Vec<VictimCandidate>> = givers().map(|temp_app| tasks_of(temp_app.app.id)).collect();
    let requests = plan.apps.iter().flat_map(|temp_app| projection.requests_of(temp_app.app.id));
    let requests: Vec<usize> =
        requests.filter(|&request| projection.requests[request].partition == partition).collect();
    let policy = IntraQueuePolicy {
        plan,
        places: plan.apps.iter().enumerate().map(|(at, temp_app)| (temp_app.app.id, at)).collect(),
        lost_before: plan.apps.iter().map(|temp_app| projection.lost_by(temp_app.app.id)).collect(),
        settings: selection.settings,
        preempted_apps: selection.preempted_apps,
    };
    let mut matcher = VictimMatcher::new(selection.round, policy, requests, &tasks.concat());

    for tasks in tasks {
        for chosen in tasks {
            let projection = &selection.round.projection;
            if projection.is_taken(chosen) {
                continue;
            }
            if !plan.is_some(&target) {
                return;
            }
            if !matcher.policy.leaves_user_above_limit(projection, chosen) {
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
struct IntraQueuePolicy<'r> {
    plan: &'r IntraQueuePlan<'r>,
    /// Positions in the plan.
    places: FxHashMap<AppId, usize>,
    /// What each app had lost to other queues when the plan was made.
    lost_before: Vec<Resources>,
    settings: &'r CapacityPreemption,
    preempted_apps: &'r FxHashSet<AppId>,
}

impl IntraQueuePolicy<'_> {
    /// Always true under `priority_first`.
    fn leaves_user_above_limit(&self, projection: &Projection, victim: VictimCandidate) -> bool {
        if self.settings.intra_queue.order == IntraQueueOrder::PriorityFirst {
            return true;
        }
        let user_at = self.plan.apps[self.places[&victim.app.id]].user;
        let apps =
            self.plan.apps.iter().zip(&self.lost_before).filter(|(temp_app, _)| temp_app.user == user_at);
        let lost: Resources =
            apps.map(|(temp_app, &before)| projection.lost_by(temp_app.app.id) - before).sum();
        let user = &self.plan.users[user_at];
        let scale = projection.view.config.calculator().on(&projection.view.total);
        scale.greater(&(user.used - lost - victim.container.size), &user.limit)
    }
}

impl VictimPolicy for IntraQueuePolicy<'_> {
    /// An app that has lost a container may not overshoot its ideal: it would lose the container again.
    fn is_owed(&self, projection: &Projection, request: usize) -> bool {
        let request = &projection.requests[request];
        let scale = projection.view.config.calculator().on(&projection.view.total);
        let (gained, owed) =
            (projection.gained_by(request.app.id), &self.plan.apps[self.places[&request.app.id]].owed);
        scale.less(&gained, owed)
            && !(self.preempted_apps.contains(&request.app.id)
                && scale.greater(&(gained + request.size), owed))
    }

    fn may_take(&self, projection: &Projection, victim: VictimCandidate, request: usize) -> bool {
        let taker = projection.requests[request].app;
        victim.app.id != taker.id
            && (victim.app.user != taker.user || victim.app.priority < taker.priority)
            && projection
                .view
                .config
                .calculator()
                .fits(&victim.container.size, &budget(projection.view, self.settings))
            && self.leaves_user_above_limit(projection, victim)
    }

    fn rule(&self, projection: &Projection, victim: VictimCandidate, request: Option<usize>) -> Rule {
        let outranked =
            request.is_some_and(|request| victim.app.priority < projection.requests[request].app.priority);
        if outranked { Rule::AppPriority } else { Rule::UserLimit }
    }

    fn wait(&self) -> Millis {
        self.settings.max_wait_before_kill
    }
}
