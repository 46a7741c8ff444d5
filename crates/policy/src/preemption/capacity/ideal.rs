//! What each queue should hold on one partition, and how much it must give up this round.

use rustc_hash::FxHashMap;

use crate::calculator::Scale;
use crate::config::{CapacityPreemption, QueueOrdering};
use crate::resources::{MAX_KINDS, MEMORY};
use crate::view::{QueueView, SchedulerView, Stage};
use crate::{Calculator, Partition, Resources};

/// The purposes for which ideals are worked out, in the order they run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SelectionPass {
    /// Reserved requests count as pending, and the whole excess may go at once.
    Reservations,
    Guarantees,
    /// A leaf's ideal may rise above its guarantee.
    Balance,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct TempQueue {
    pub used: Resources,
    pub guaranteed: Resources,
    /// Within each user's limit.
    pub pending: Resources,
    pub ideal: Resources,
    /// Above what it may keep, scaled to the round's budget.
    pub excess: Resources,
    /// What a leaf gives up this round.
    pub target: Resources,
    /// It wanted more than its starting ideal.
    pub underserved: bool,
    pending_unreserved: Resources,
    maximum: Resources,
    fraction: f32,
    priority: i32,
    is_leaf: bool,
    /// The parts of its use above the guarantee that may and may not be taken.
    takeable: Resources,
    protected: Resources,
}

/// By groupition, then by position in the view.
pub(crate) type TempQueues = Vec<Vec<TempQueue>>;

pub(crate) fn is_protected(queue: &QueueView) -> bool {
    queue.spec.capacity().is_none_or(|spec| spec.preemption_disabled)
}

pub(crate) fn temp_queues(
    view: &SchedulerView,
    settings: &CapacityPreemption,
    pass: SelectionPass,
    budget: Resources,
) -> TempQueues {
    let on_partition = |index: usize| {
        let mut queues = measure(view, Partition(index as u16));
        queues[0].ideal = queues[0].guaranteed;
        for (parent, queue) in view.queues.iter().enumerate().filter(|(_, queue)| !queue.children.is_empty())
        {
            let total = queues[parent].ideal;
            let mut children: Vec<TempQueue> = queue.children.iter().map(|&child| queues[child]).collect();
            Siblings { scale: view.config.calculator().on(&total), pass }.share(&mut children, budget);
            queue.children.iter().zip(children).for_each(|(&child, temp_queue)| queues[child] = temp_queue);
        }
        for (queue, temp_queue) in view.queues.iter().zip(&mut queues) {
            if queue.is_leaf && !is_protected(queue) {
                temp_queue.target = target(view, settings, pass, temp_queue);
            }
        }
        queues
    };
    (0..view.partitions.len()).map(on_partition).collect()
}

/// The most that a queue may hold and be left alone.
pub(crate) fn tolerated(settings: &CapacityPreemption, temp_queue: &TempQueue) -> Resources {
    temp_queue.guaranteed.scaled(1.0 + settings.max_ignored_over_capacity)
}

fn target(
    view: &SchedulerView,
    settings: &CapacityPreemption,
    pass: SelectionPass,
    leaf: &TempQueue,
) -> Resources {
    let scale = view.config.calculator().on(&view.total);
    if !scale.greater(&leaf.used, &tolerated(settings, leaf)) {
        return Resources::NONE;
    }
    let factor = if pass == SelectionPass::Reservations { 1.0 } else { settings.natural_termination_factor };
    match scale.calculator {
        Calculator::Memory => Resources::new((leaf.excess.mb() as f64 * factor + 0.5) as i64, 0),
        Calculator::Dominant => leaf.excess.map(|amount| ((amount as f64 * factor) as f32).ceil() as i64),
    }
}

/// Every queue's use and demand, summed from the leaves up.
fn measure(view: &SchedulerView, partition: Partition) -> Vec<TempQueue> {
    let whole = &view.partitions[partition.index()];
    let scale = view.config.calculator().on(&whole.total);
    let mut queues = vec![TempQueue::default(); view.queues.len()];
    for (position, queue) in view.queues.iter().enumerate().rev() {
        let entitlement = &queue.partitions[partition.index()].entitlement;
        let lent = !whole.exclusive && entitlement.maximum.is_none();
        let by_priority = queue.parent.and_then(|parent| view.queues[parent].spec.capacity());
        let by_priority =
            by_priority.is_some_and(|spec| spec.queue_ordering == QueueOrdering::PriorityUtilization);
        let mut temp_queue = TempQueue {
            used: queue.usage[partition].held(),
            guaranteed: entitlement.guaranteed,
            maximum: if lent { whole.total } else { entitlement.maximum },
            fraction: entitlement.abs_capacity,
            priority: queue.spec.capacity().filter(|_| by_priority).map_or(0, |spec| spec.priority),
            is_leaf: queue.children.is_empty(),
            ..TempQueue::default()
        };
        let extra = scale.max(temp_queue.used - temp_queue.guaranteed, Resources::NONE);
        if temp_queue.is_leaf {
            temp_queue.pending = pending_within_limits(queue, partition, false);
            temp_queue.pending_unreserved = pending_within_limits(queue, partition, true);
            *if is_protected(queue) { &mut temp_queue.protected } else { &mut temp_queue.takeable } = extra;
        } else {
            let sum = |part: fn(&TempQueue) -> Resources| {
                queue.children.iter().map(|&child| part(&queues[child])).sum()
            };
            temp_queue.pending = sum(|child| child.pending);
            temp_queue.pending_unreserved = sum(|child| child.pending_unreserved);
            let below: Resources = sum(|child| child.takeable);
            temp_queue.takeable = scale.min(below, extra);
            temp_queue.protected = if scale.less(&below, &extra) { extra - below } else { Resources::NONE };
        }
        queues[position] = temp_queue;
    }
    queues
}

fn pending_within_limits(leaf: &QueueView, partition: Partition, less_reserved: bool) -> Resources {
    let mut wanted = FxHashMap::<&str, Resources>::default();
    for app in leaf.apps.iter().filter(|app| app.stage == Stage::Active && app.usage[partition].is_asking()) {
        let usage = &app.usage[partition];
        let reserved = if less_reserved { usage.reserved.amount } else { Resources::NONE };
        *wanted.entry(&app.user).or_default() += usage.pending.amount.beyond(reserved);
    }
    let within_limit = leaf.users.iter().filter_map(|user| {
        Some(wanted.get(&*user.name)?.min_each(user.limit[partition].beyond(user.usage[partition].held())))
    });
    within_limit.sum()
}

/// Shares a parent's ideal, which is the scale's total, among its children.
struct Siblings<'a> {
    scale: Scale<'a>,
    pass: SelectionPass,
}

impl Siblings<'_> {
    fn is_some(&self, amount: &Resources) -> bool {
        self.scale.greater(amount, &Resources::NONE)
    }

    fn share(&self, queues: &mut [TempQueue], budget: Resources) {
        let scale = &self.scale;
        let (guaranteed, others): (Vec<_>, Vec<_>) =
            (0..queues.len()).partition(|&at| self.is_some(&queues[at].guaranteed));
        let mut pool = *scale.cluster;
        self.fill(queues, guaranteed, &mut pool);
        if self.is_some(&pool) {
            self.fill(queues, others, &mut pool);
        }

        let over = queues.iter().filter(|queue| scale.greater(&queue.used, &queue.ideal));
        let needed: Resources = over.map(|queue| queue.used - queue.ideal).sum();
        let affordable = if scale.greater(&needed, &budget) { scale.divide(&budget, &needed) } else { 1.0 };
        for queue in queues {
            let keeps = scale.max(scale.min(queue.used + queue.pending, queue.guaranteed), queue.ideal);
            if scale.greater(&queue.used, &keeps) {
                queue.excess = (queue.used - keeps).scaled(affordable.into());
            }
        }
    }

    /// Starts each member at what it uses of its guarantee, then pours the pool into the neediest.
    fn fill(&self, queues: &mut [TempQueue], mut members: Vec<usize>, pool: &mut Resources) {
        members.retain(|&at| {
            let queue = &mut queues[at];
            let borrows = self.scale.greater(&queue.used, &queue.guaranteed);
            queue.ideal =
                if borrows { queue.guaranteed.min_each(queue.used) + queue.protected } else { queue.used };
            *pool -= queue.ideal;
            queue.underserved = self.scale.less(&queue.ideal, &(queue.used + queue.pending));
            queue.underserved
        });
        while !members.is_empty() && self.is_some(pool) {
            let needs: Vec<_> = members.iter().map(|&at| self.need(&queues[at])).collect();
            let neediest = needs.iter().copied().min();
            let (parts, at_start) = (Parts::among(members.iter().map(|&at| &queues[at])), *pool);
            let mut needs = needs.into_iter();
            members.retain(|&at| {
                if needs.next() != neediest {
                    return true;
                }
                let offered = parts.of(&queues[at], at_start, self.scale.calculator).min_each(*pool);
                let accepted = self.accept(&queues[at], offered);
                queues[at].ideal += accepted;
                *pool = pool.beyond(accepted);
                self.is_some(&accepted)
            });
        }
    }

    /// Lowest first: queues short of their guarantee, then by priority, then by how full they are.
    fn need(&self, queue: &TempQueue) -> (bool, i64, u32) {
        let is_guaranteed = self.is_some(&queue.guaranteed);
        let fullness =
            if is_guaranteed { self.scale.divide(&queue.ideal, &queue.guaranteed) } else { f32::MAX };
        // The bits of a float that is not negative are in its order.
        (fullness >= 1.0, -i64::from(queue.priority), fullness.max(0.0).to_bits())
    }

    fn accept(&self, queue: &TempQueue, offered: Resources) -> Resources {
        let scale = &self.scale;
        let pending =
            if self.pass == SelectionPass::Reservations { queue.pending } else { queue.pending_unreserved };
        let wanted = queue.used + pending - queue.ideal;
        let mut accepted = queue.maximum.beyond(queue.ideal).min_each(scale.min(offered, wanted));
        if queue.is_leaf && self.pass != SelectionPass::Balance {
            let ceiling = scale.max(queue.used, queue.guaranteed) - queue.ideal;
            accepted = scale.min(accepted, scale.max(ceiling, Resources::NONE));
        }
        accepted.max_each(Resources::NONE).min_each(offered)
    }
}

/// The totals against which each queue's part of an offer is measured.
struct Parts {
    count: usize,
    guaranteed: Resources,
    fraction: f32,
    /// Resources of which rounding has left some queue no guarantee.
    by_fraction: [bool; MAX_KINDS],
}

impl Parts {
    fn among<'a>(queues: impl Iterator<Item = &'a TempQueue> + Clone) -> Self {
        let guaranteed: Resources = queues.clone().map(|queue| queue.guaranteed).sum();
        let rounded_away = |kind: usize| {
            guaranteed[kind] != 0
                && queues.clone().any(|queue| queue.guaranteed[kind] == 0 && queue.fraction != 0.0)
        };
        Self {
            count: queues.clone().count(),
            guaranteed,
            fraction: queues.clone().map(|queue| queue.fraction).sum(),
            by_fraction: std::array::from_fn(rounded_away),
        }
    }

    fn of(&self, queue: &TempQueue, pool: Resources, calculator: Calculator) -> Resources {
        let exact = |kind: usize| {
            let part = if self.by_fraction[kind] {
                queue.fraction / self.fraction
            } else if self.guaranteed[kind] == 0 || self.fraction == 0.0 {
                1.0 / self.count as f32
            } else {
                queue.guaranteed[kind] as f32 / self.guaranteed[kind] as f32
            };
            pool[kind] as f64 * f64::from(part)
        };
        match calculator {
            Calculator::Memory => Resources::new((exact(MEMORY) + 0.5) as i64, 0),
            Calculator::Dominant => Resources(std::array::from_fn(|kind| exact(kind).ceil() as i64)),
        }
    }
}
