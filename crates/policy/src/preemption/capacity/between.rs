//! Victims in queues that borrow, for queues below their ideal.

use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};

use super::ideal::{Pass, Standing, Standings, tolerated};
use super::{Selection, Taken, budget};
use crate::config::{AppOrdering, CapacityPreemption};
use crate::container::Reservation;
use crate::preemption::guard::Terms;
use crate::preemption::ledger::{Candidate, Ledger, lineage};
use crate::preemption::matcher::Matcher;
use crate::preemption::record::{Obstacle, Rule};
use crate::view::Stage;
use crate::{AppId, Millis, Partition, Resources};

pub struct Ideals<'r> {
    pub standings: &'r Standings,
    pub settings: &'r CapacityPreemption,
    pub losers: &'r FxHashSet<AppId>,
    pub pass: Pass,
}

impl Ideals<'_> {
    fn of(&self, queue: usize, partition: Partition) -> &Standing {
        &self.standings[partition.index()][queue]
    }

    fn is_short(&self, ledger: &Ledger, queue: usize, partition: Partition) -> bool {
        let scale = ledger.view.config.calculator().on(&ledger.view.partitions[partition.index()].total);
        scale.less(&ledger.allocated(queue, partition), &self.of(queue, partition).ideal)
    }

    /// Whether the request would make its own queue a target, after its app has been one. Allowing that
    /// would let two queues take one container back and forth.
    fn would_bounce(&self, ledger: &Ledger, want: usize) -> bool {
        let want = &ledger.wants[want];
        let scale = ledger.view.config.calculator().on(&ledger.view.total);
        let standing = self.of(want.leaf, want.partition);
        let safe = scale.max(standing.ideal, tolerated(self.settings, standing));
        self.losers.contains(&want.app.id)
            && scale.greater(&(ledger.allocated(want.leaf, want.partition) + want.size), &safe)
    }
}

impl Terms for Ideals<'_> {
    fn is_owed(&self, ledger: &Ledger, want: usize) -> bool {
        let request = &ledger.wants[want];
        self.is_short(ledger, request.leaf, request.partition) && !self.would_bounce(ledger, want)
    }

    /// Below their common ancestor, every queue on the victim's side must be borrowing and every queue
    /// on the request's side must be short.
    fn may_take(&self, ledger: &Ledger, victim: Candidate, want: usize) -> bool {
        let (view, want, partition) = (ledger.view, &ledger.wants[want], victim.partition);
        let calculator = view.config.calculator();
        let scale = calculator.on(&view.partitions[partition.index()].total);
        let only_above = |leaf, other| {
            lineage(view, leaf).take_while(move |&queue| lineage(view, other).all(|shared| shared != queue))
        };
        let own = self.of(want.leaf, partition);
        let grown = ledger.allocated(want.leaf, partition) + want.size;
        // Only a request that its queue is wholly entitled to may take another queue below its ideal.
        let is_entitled =
            self.pass != Pass::Balance && !scale.greater(&grown, &scale.max(own.ideal, own.guaranteed));
        let borrows = |queue| {
            let standing = self.of(queue, partition);
            let keeps =
                if is_entitled { scale.min(standing.ideal, standing.guaranteed) } else { standing.ideal };
            scale.greater(&ledger.held(queue, partition), &keeps)
        };
        partition == want.partition
            && victim.leaf != want.leaf
            && calculator.fits(&victim.container.size, &budget(view, self.settings))
            && only_above(victim.leaf, want.leaf).all(borrows)
            && only_above(want.leaf, victim.leaf).all(|queue| self.is_short(ledger, queue, partition))
    }

    fn rule(&self, _: &Ledger, _: Candidate, _: Option<usize>) -> Rule {
        match self.pass {
            Pass::Reservations => Rule::Reservation,
            Pass::Guarantees => Rule::Guarantee,
            Pass::Balance => Rule::Balance,
        }
    }

    fn wait(&self) -> Millis {
        match self.settings.balance_max_wait_before_kill {
            wait @ 1.. if self.pass == Pass::Balance => wait,
            _ => self.settings.max_wait_before_kill,
        }
    }

    /// The order in which the scheduler would serve them.
    fn rank(&self, ledger: &Ledger, want: usize) -> (f32, i64) {
        let want = &ledger.wants[want];
        let scale = ledger.view.config.calculator().on(&ledger.view.partitions[want.partition.index()].total);
        let guaranteed = &self.of(want.leaf, want.partition).guaranteed;
        let spec = ledger.view.queues[want.leaf].spec.capacity();
        let evenly =
            spec.is_some_and(|spec| matches!(spec.app_ordering, AppOrdering::Fair | AppOrdering::Drf));
        let held = want.app.usage.sum().held() + ledger.gained_by(want.app.id);
        (
            scale.divide(&ledger.allocated(want.leaf, want.partition), guaranteed),
            if evenly { held.mb() } else { 0 },
        )
    }
}

/// One borrowing leaf's containers, in the order that it loses them.
struct Donor<'a> {
    leaf: usize,
    /// Those on a non-exclusive partition that their ask did not name.
    guests: Vec<Candidate<'a>>,
    /// By app, last served first.
    apps: Vec<(AppId, Vec<Candidate<'a>>)>,
}

impl<'a> Donor<'a> {
    fn new(ledger: &Ledger<'a>, leaf: usize) -> Self {
        let active = ledger.view.queues[leaf].apps.iter().rev().filter(|app| app.stage == Stage::Active);
        let apps: Vec<_> = active.map(|app| (app.id, ledger.of_app(app.id))).collect();
        let all = apps.iter().flat_map(|(_, containers)| containers).copied();
        let is_guest = |found: &Candidate| {
            found.container.origin.partition == Partition::DEFAULT && found.partition != Partition::DEFAULT
        };
        let mut guests: Vec<_> = all.filter(is_guest).collect();
        guests.sort_by_key(|guest| Reverse(guest.container.id));
        Self { leaf, guests, apps }
    }

    fn in_order(&self) -> impl Iterator<Item = Candidate<'a>> {
        self.guests.iter().chain(self.apps.iter().flat_map(|(_, containers)| containers)).copied()
    }
}

struct Sweep<'s, 'r, 'a> {
    selection: &'s mut Selection<'r, 'a>,
    matcher: Matcher<'a, Ideals<'s>>,
    /// What is left of each queue's target, by partition.
    targets: Vec<Vec<Resources>>,
    reservations: FxHashMap<AppId, Vec<&'a Reservation>>,
}

pub fn choose(selection: &mut Selection, standings: &Standings, pass: Pass) {
    let (view, calculator) = (selection.view, selection.view.config.calculator());
    let gives = |leaf: usize, queues: &Vec<Standing>| calculator.any_positive(&queues[leaf].target);
    let leaves = (0..view.queues.len()).filter(|&leaf| standings.iter().any(|queues| gives(leaf, queues)));
    let donors: Vec<Donor> = leaves.map(|leaf| Donor::new(&selection.round.ledger, leaf)).collect();
    if donors.is_empty() {
        return;
    }
    let pool = donors.iter().flat_map(Donor::in_order);
    let pool: Vec<_> = pool.filter(|found| gives(found.leaf, &standings[found.partition.index()])).collect();

    let terms = Ideals { standings, settings: selection.settings, losers: selection.losers, pass };
    let round = &mut *selection.round;
    for (want, request) in round.ledger.wants.iter().enumerate() {
        if terms.is_short(&round.ledger, request.leaf, request.partition)
            && terms.would_bounce(&round.ledger, want)
        {
            round.obstacles.insert(request.app.id, Obstacle::RequestExceedsDebt);
        }
    }
    let matcher = Matcher::new(round, terms, 0..round.ledger.wants.len(), &pool);
    let mut reservations = FxHashMap::<AppId, Vec<_>>::default();
    for reservation in &view.reservations {
        if !selection.unreserve.iter().any(|dropped| dropped.id == reservation.id) {
            reservations.entry(reservation.id.app()).or_default().push(reservation);
        }
    }
    let targets = standings.iter().map(|queues| queues.iter().map(|queue| queue.target).collect()).collect();
    let mut sweep = Sweep { selection, matcher, targets, reservations };
    donors.iter().for_each(|donor| sweep.take_from(donor));
}

impl<'a> Sweep<'_, '_, 'a> {
    fn is_done(&self, leaf: usize) -> bool {
        let calculator = self.selection.view.config.calculator();
        (self.selection.round.guarded && !self.matcher.is_anyone_waiting())
            || !self.targets.iter().any(|targets| calculator.any_positive(&targets[leaf]))
    }

    fn take_from(&mut self, donor: &Donor<'a>) {
        for &guest in &donor.guests {
            self.try_take(guest);
        }
        let mut masters = Vec::new();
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
                } else if !self.selection.round.ledger.is_taken(victim) {
                    masters.push(victim);
                }
            }
        }
        self.take_masters(donor.leaf, &masters);
    }

    /// AMs go only while they hold more than the queue's AM share of its guarantee.
    fn take_masters(&mut self, leaf: usize, masters: &[Candidate<'a>]) {
        let view = self.selection.view;
        let queue = &view.queues[leaf];
        let percent = queue.spec.capacity().map_or(0.0, |spec| spec.max_am_percent);
        let allowed =
            queue.partitions[Partition::DEFAULT.index()].entitlement.guaranteed.scaled(percent.into());
        let mut held: Resources = masters.iter().map(|master| master.container.size).sum();
        for &master in masters {
            if view.config.calculator().on(&view.total).greater(&held, &allowed) && self.try_take(master) {
                held -= master.container.size;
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
    fn try_take(&mut self, chosen: Candidate<'a>) -> bool {
        if self.selection.round.ledger.is_taken(chosen)
            || !self.serves(chosen.leaf, chosen.partition, &chosen.container.size)
        {
            return false;
        }
        for victim in self.matcher.offer(self.selection.round, chosen) {
            self.targets[victim.partition.index()][victim.leaf] -= victim.container.size;
            self.selection.note(victim);
        }
        self.selection.round.ledger.is_taken(chosen)
    }
}
