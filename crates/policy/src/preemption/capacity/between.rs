//! Victims in queues that borrow, for queues below their ideal.

use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};

use super::ideal::{SelectionPass, TempQueue, TempQueues, tolerated};
use super::{Selection, Taken, budget};
use crate::config::{AppOrdering, CapacityPreemption};
use crate::container::Reservation;
use crate::preemption::guard::VictimPolicy;
use crate::preemption::matcher::VictimMatcher;
use crate::preemption::projection::{Projection, VictimCandidate, lineage};
use crate::preemption::record::{Obstacle, Rule};
use crate::view::Stage;
use crate::{AppId, Millis, Partition, Resources};

pub(crate) struct InterQueuePolicy<'r> {
    pub temp_queues: &'r TempQueues,
    pub settings: &'r CapacityPreemption,
    pub preempted_apps: &'r FxHashSet<AppId>,
    pub pass: SelectionPass,
}

impl InterQueuePolicy<'_> {
    fn of(&self, queue: usize, partition: Partition) -> &TempQueue {
        &self.temp_queues[partition.index()][queue]
    }

    fn is_short(&self, projection: &Projection, queue: usize, partition: Partition) -> bool {
        let scale =
            projection.view.config.calculator().on(&projection.view.partitions[partition.index()].total);
        scale.less(&projection.allocated(queue, partition), &self.of(queue, partition).ideal)
    }

    /// Whether the request would make its own queue a target, after its app has been one. Allowing that
    /// would let two queues take one container back and forth.
    fn would_bounce(&self, projection: &Projection, request: usize) -> bool {
        let request = &projection.requests[request];
        let scale = projection.view.config.calculator().on(&projection.view.total);
        let temp_queue = self.of(request.leaf, request.partition);
        let safe = scale.max(temp_queue.ideal, tolerated(self.settings, temp_queue));
        self.preempted_apps.contains(&request.app.id)
            && scale.greater(&(projection.allocated(request.leaf, request.partition) + request.size), &safe)
    }
}

impl VictimPolicy for InterQueuePolicy<'_> {
    fn is_owed(&self, projection: &Projection, request: usize) -> bool {
        let waiting = &projection.requests[request];
        self.is_short(projection, waiting.leaf, waiting.partition) && !self.would_bounce(projection, request)
    }

    /// Below their common ancestor, every queue on the victim's side must be borrowing and every queue
    /// on the request's side must be short.
    fn may_take(&self, projection: &Projection, victim: VictimCandidate, request: usize) -> bool {
        let (view, request, partition) = (projection.view, &projection.requests[request], victim.partition);
        let calculator = view.config.calculator();
        let scale = calculator.on(&view.partitions[partition.index()].total);
        let only_above = |leaf, other| {
            lineage(view, leaf).take_while(move |&queue| lineage(view, other).all(|shared| shared != queue))
        };
        let own = self.of(request.leaf, partition);
        let grown = projection.allocated(request.leaf, partition) + request.size;
        // Only a request that its queue is wholly entitled to may take another queue below its ideal.
        let is_entitled = self.pass != SelectionPass::Balance
            && !scale.greater(&grown, &scale.max(own.ideal, own.guaranteed));
        let borrows = |queue| {
            let temp_queue = self.of(queue, partition);
            let keeps = if is_entitled {
                scale.min(temp_queue.ideal, temp_queue.guaranteed)
            } else {
                temp_queue.ideal
            };
            scale.greater(&projection.held(queue, partition), &keeps)
        };
        partition == request.partition
            && victim.leaf != request.leaf
            && calculator.fits(&victim.container.size, &budget(view, self.settings))
            && only_above(victim.leaf, request.leaf).all(borrows)
            && only_above(request.leaf, victim.leaf).all(|queue| self.is_short(projection, queue, partition))
    }

    fn rule(&self, _: &Projection, _: VictimCandidate, _: Option<usize>) -> Rule {
        match self.pass {
            SelectionPass::Reservations => Rule::Reservation,
            SelectionPass::Guarantees => Rule::Guarantee,
            SelectionPass::Balance => Rule::Balance,
        }
    }

    fn wait(&self) -> Millis {
        match self.settings.balance_max_wait_before_kill {
            wait @ 1.. if self.pass == SelectionPass::Balance => wait,
            _ => self.settings.max_wait_before_kill,
        }
    }

    /// The order in which the scheduler would serve them.
    fn rank(&self, projection: &Projection, request: usize) -> (f32, i64) {
        let request = &projection.requests[request];
        let scale = projection
            .view
            .config
            .calculator()
            .on(&projection.view.partitions[request.partition.index()].total);
        let guaranteed = &self.of(request.leaf, request.partition).guaranteed;
        let spec = projection.view.queues[request.leaf].spec.capacity();
        let evenly =
            spec.is_some_and(|spec| matches!(spec.app_ordering, AppOrdering::Fair | AppOrdering::Drf));
        let held = request.app.usage.sum().held() + projection.gained_by(request.app.id);
        (
            scale.divide(&projection.allocated(request.leaf, request.partition), guaranteed),
            if evenly { held.mb() } else { 0 },
        )
    }
}

/// One borrowing leaf's containers, in the order that it loses them.
struct Donor<'a> {
    leaf: usize,
    /// Those on a non-exclusive partition that their ask did not name.
    borrowers: Vec<VictimCandidate<'a>>,
    /// By app, last served first.
    apps: Vec<(AppId, Vec<VictimCandidate<'a>>)>,
}

impl<'a> Donor<'a> {
    fn new(projection: &Projection<'a>, leaf: usize) -> Self {
        let active = projection.view.queues[leaf].apps.iter().rev().filter(|app| app.stage == Stage::Active);
        let apps: Vec<_> = active.map(|app| (app.id, projection.of_app(app.id))).collect();
        let all = apps.iter().flat_map(|(_, containers)| containers).copied();
        let is_borrower = |found: &VictimCandidate| {
            found.container.origin.partition == Partition::DEFAULT && found.partition != Partition::DEFAULT
        };
        let mut borrowers: Vec<_> = all.filter(is_borrower).collect();
        borrowers.sort_by_key(|borrower| Reverse(borrower.container.id));
        Self { leaf, borrowers, apps }
    }

    fn in_order(&self) -> impl Iterator<Item = VictimCandidate<'a>> {
        self.borrowers.iter().chain(self.apps.iter().flat_map(|(_, containers)| containers)).copied()
    }
}

struct VictimSearch<'s, 'r, 'a> {
    selection: &'s mut Selection<'r, 'a>,
    matcher: VictimMatcher<'a, InterQueuePolicy<'s>>,
    /// What is left of each queue's target, by partition.
    targets: Vec<Vec<Resources>>,
    reservations: FxHashMap<AppId, Vec<&'a Reservation>>,
}

pub(crate) fn choose(selection: &mut Selection, temp_queues: &TempQueues, pass: SelectionPass) {
    let (view, calculator) = (selection.view, selection.view.config.calculator());
    let gives = |leaf: usize, queues: &Vec<TempQueue>| calculator.any_positive(&queues[leaf].target);
    let leaves = (0..view.queues.len()).filter(|&leaf| temp_queues.iter().any(|queues| gives(leaf, queues)));
    let donors: Vec<Donor> = leaves.map(|leaf| Donor::new(&selection.round.projection, leaf)).collect();
    if donors.is_empty() {
        return;
    }
    let pool = donors.iter().flat_map(Donor::in_order);
    let pool: Vec<_> =
        pool.filter(|found| gives(found.leaf, &temp_queues[found.partition.index()])).collect();

    let policy = InterQueuePolicy {
        temp_queues,
        settings: selection.settings,
        preempted_apps: selection.preempted_apps,
        pass,
    };
    let round = &mut *selection.round;
    for (request, waiting) in round.projection.requests.iter().enumerate() {
        if policy.is_short(&round.projection, waiting.leaf, waiting.partition)
            && policy.would_bounce(&round.projection, request)
        {
            round.obstacles.insert(waiting.app.id, Obstacle::RequestExceedsDebt);
        }
    }
    let matcher = VictimMatcher::new(round, policy, 0..round.projection.requests.len(), &pool);
    let mut reservations = FxHashMap::<AppId, Vec<_>>::default();
    for reservation in &view.reservations {
        if !selection.unreserve.iter().any(|dropped| dropped.id == reservation.id) {
            reservations.entry(reservation.id.app()).or_default().push(reservation);
        }
    }
    let targets =
        temp_queues.iter().map(|queues| queues.iter().map(|queue| queue.target).collect()).collect();
    let mut search = VictimSearch { selection, matcher, targets, reservations };
    donors.iter().for_each(|donor| search.take_from(donor));
}

impl<'a> VictimSearch<'_, '_, 'a> {
    fn is_done(&self, leaf: usize) -> bool {
        let calculator = self.selection.view.config.calculator();
        (self.selection.round.guarded && !self.matcher.is_anyone_waiting())
            || !self.targets.iter().any(|targets| calculator.any_positive(&targets[leaf]))
    }

    fn take_from(&mut self, donor: &Donor<'a>) {
        for &borrower in &donor.borrowers {
            self.try_take(borrower);
        }
        let mut ams = Vec::new();
        for (app, containers) in &donor.apps {
            for reservation in self.reservations.remove(app).unwrap_or_default() {
                if !self.is_done(donor.leaf) {
                    self.drop_reservation(donor.leaf, reservation);
                }
            }
            for &victim in containers {
                if self.is_done(donor.leaf) {
                    return;
                } else if !victim.container.is_am {
                    self.try_take(victim);
                } else if !self.selection.round.projection.is_taken(victim) {
                    ams.push(victim);
                }
            }
        }
        self.take_ams(donor.leaf, &ams);
    }

    /// AMs go only while they hold more than the queue's AM share of its guarantee.
    fn take_ams(&mut self, leaf: usize, ams: &[VictimCandidate<'a>]) {
        let view = self.selection.view;
        let queue = &view.queues[leaf];
        let percent = queue.spec.capacity().map_or(0.0, |spec| spec.max_am_percent);
        let allowed =
            queue.partitions[Partition::DEFAULT.index()].entitlement.guaranteed.scaled(percent.into());
        let mut held: Resources = ams.iter().map(|am| am.container.size).sum();
        for &am in ams {
            if view.config.calculator().on(&view.total).greater(&held, &allowed) && self.try_take(am) {
                held -= am.container.size;
            }
        }
    }

    fn serves(&self, leaf: usize, partition: Partition, size: &Resources) -> bool {
        let target = &self.targets[partition.index()][leaf];
        self.selection.serves(target, size, self.selection.settings.conservative_drf)
    }

    fn drop_reservation(&mut self, leaf: usize, reservation: &Reservation) {
        let Reservation { partition, size, .. } = *reservation;
        if self.serves(leaf, partition, &size) {
            self.targets[partition.index()][leaf] -= size;
            self.selection.budget -= size;
            self.selection.taken.push(Taken { app: reservation.id.app(), leaf, partition, size });
        }
        self.selection.unreserve.push(reservation.clone());
    }

    /// Returns whether the container was taken.
    fn try_take(&mut self, chosen: VictimCandidate<'a>) -> bool {
        if self.selection.round.projection.is_taken(chosen)
            || !self.serves(chosen.leaf, chosen.partition, &chosen.container.size)
        {
            return false;
        }
        for victim in self.matcher.offer(self.selection.round, chosen) {
            self.targets[victim.partition.index()][victim.leaf] -= victim.container.size;
            self.selection.note(victim);
        }
        self.selection.round.projection.is_taken(chosen)
    }
}
