//! One pass over the waiting gangs, oldest first.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::holds::{Holds, Waiting};
use super::limits::{Limit, Master, Scope};
use super::seating::{Seating, Site};
use super::{Bound, Candidate, Need, Seat, Stand};
use crate::books::{Books, Node};
use crate::container::Container;
use crate::reason::{Blocked, Figure, Reason};
use crate::usage::PerPartition;
use crate::{AppId, Millis, QueueId, Resources};

/// How many gangs hold nodes at once. The others still start whenever they fit in what is left.
const MAX_HOLDERS: usize = 8;
/// Each part costs a pass over the nodes.
const MAX_PARTS: usize = 512;
/// A gang awaits twice as many seats each time that it has waited this long.
const WIDENS_AFTER: Millis = 15_000;

#[derive(Debug)]
pub struct Review {
    now: Millis,
    sites: Vec<Site>,
    /// No less than what the sites have open.
    open: PerPartition<Resources>,
    masters: FxHashMap<AppId, Master>,
    holds: Holds,
    /// The gangs that go on waiting.
    waiting: Vec<Waiting>,
    holders: usize,
    /// The limits for which an older gang waits.
    contested: FxHashSet<Scope>,
    /// The gangs that AMs keep from fitting: in a limit, or else on the nodes.
    crowded: Vec<(AppId, Need, Option<Scope>)>,
}

/// What preemption has cleared for a gang that waits is open to every gang, or two could each hold a part.
fn open_on(node: &Node, books: &Books) -> Resources {
    if node.is_silent {
        return Resources::NONE;
    }
    let claims = node.claims.iter().filter(|it| it.held_for.is_some() && !books.gangs.waits(it.attempt.app));
    node.free() - claims.map(|claim| claim.size).chain(node.reservation.iter().map(|it| it.size)).sum()
}

impl Review {
    pub fn begin(books: &Books, now: Millis) -> Self {
        let horizon = now.saturating_add(books.config().gangs.backfill);
        let short: FxHashMap<_, _> = books.roster.ending_by(horizon).collect();
        let (mut sites, mut positions, mut open) =
            (Vec::new(), FxHashMap::default(), PerPartition::default());
        let nodes = books.nodes.in_order().iter().filter_map(|&generation| books.nodes.get(generation));
        for node in nodes.filter(|node| !node.is_draining) {
            let mut site = Site {
                info: node.info.clone(),
                partition: node.partition,
                size: node.size,
                open: open_on(node, books),
                masters: Resources::NONE,
                passing: Resources::NONE,
                passes_by: now,
                held: Resources::NONE,
            };
            for container in node.containers.iter().take_while(|_| !short.is_empty()) {
                if let Some(&ends) = short.get(&container.id.app()) {
                    (site.passing, site.passes_by) =
                        (site.passing + container.size, site.passes_by.max(ends));
                }
            }
            open[node.partition] += site.open.max_each(Resources::NONE);
            positions.insert(node.info.generation, sites.len());
            sites.push(site);
        }
        let mut masters = FxHashMap::default();
        // The AM of short work goes when its time is up, so it is in nobody's way.
        for (&app, entry) in
            books.roster.iter().filter(|(app, _)| books.gangs.waits(**app) || !short.contains_key(app))
        {
            let Some(container) = entry.master.clone() else { continue };
            let Some(&site) = positions.get(&container.node.generation) else { continue };
            sites[site].masters += container.size;
            let (leaf, user, partition) = (entry.leaf, entry.user.clone(), sites[site].partition);
            masters.insert(app, Master { container, leaf, user, partition, site });
        }
        let (waiting, contested, crowded) = Default::default();
        let holds = Holds::until(horizon);
        Self { now, sites, open, masters, holds, waiting, holders: 0, contested, crowded }
    }

    /// Returns the seats of a gang that must now be started.
    pub fn consider(&mut self, books: &Books, app: AppId, candidate: Candidate) -> Option<Vec<Seat>> {
        let before = books.gangs.get(app)?;
        let mut gang = Waiting::new(app, before.since);
        match candidate {
            Candidate::Gone => return None,
            Candidate::NotStarted => {}
            Candidate::Incomplete => gang.stand = Some(Reason::GangIncomplete.into()),
            Candidate::Ready(need) => match self.try_gang(books, before, &mut gang, need) {
                Ok(seats) => return Some(seats),
                Err(stand) => gang.stand = Some(stand),
            },
        }
        self.waiting.push(gang);
        None
    }

    fn try_gang(
        &mut self,
        books: &Books,
        before: &Waiting,
        gang: &mut Waiting,
        need: Need,
    ) -> Result<Vec<Seat>, Stand> {
        let entry = books.roster.get(gang.app).filter(|_| need.parts.len() <= MAX_PARTS);
        let entry = entry.ok_or(Reason::GangTooLarge)?;
        let limits = Limit::all(books, &need, entry.leaf, &entry.user);
        self.check_size(books, gang.app, &need, &limits)?;
        if let Some((stand, crowded)) = self.wait_for_limits(books, gang, &limits) {
            self.crowded.extend(crowded.map(|scope| (gang.app, need, Some(scope))));
            return Err(stand);
        }
        let calculator = books.config().calculator();
        let may_fit =
            need.shares.iter().all(|share| calculator.fits_once(&share.total, &self.open[share.partition]));
        if may_fit && let Some(seats) = self.take_seats(books, &need) {
            return Ok(seats);
        }
        if self.holders == MAX_HOLDERS {
            return Err(Reason::BehindGang.into());
        }
        if !self.fits_beside(books, &need, |app| app == gang.app) {
            return Err(too_large(Reason::GangTooLarge.into()));
        }
        self.holders += 1;
        if !self.fits_beside(books, &need, |_| true) {
            self.holds.bar_masters(need.shares.iter().map(|share| (QueueId::ROOT, share.partition)));
            self.crowded.push((gang.app, need, None));
            return Err(Reason::GangCrowded.into());
        }
        // Once the user's other apps have had to make way, they stay out of it until the gang starts.
        gang.bars_user = before.bars_user;
        limits.iter().for_each(|limit| self.holds.hold_within(limit, gang.bars_user));
        self.holds.leaves.insert(entry.leaf);
        Err(self.gather(books, before, gang, &need))
    }

    /// Whether it would be within every limit if its own AM were all that counted against them.
    fn check_size(&self, books: &Books, app: AppId, need: &Need, limits: &[Limit]) -> Result<(), Stand> {
        // The nodes come first, since no setting would make up for them.
        for share in &need.shares {
            let partition = books.tree.cluster().on(share.partition).total;
            if !books.config().calculator().fits(&share.total, &partition) {
                let blocked = Blocked::amounts(Reason::GangTooLarge, partition, Resources::NONE);
                return Err(too_large(Stand { blocked, bound: Bound::Nodes }));
            }
        }
        for limit in limits {
            let own = self.masters.get(&app).filter(|master| limit.scope.counts(books, master));
            let alone = limit.check(books, own.map_or(Resources::NONE, |master| master.container.size));
            // Unless the ceiling sets it, a user's limit rises when others stop asking.
            alone.map_err(|it| {
                if it.bound == (Bound::User { is_ceiling: false }) { it } else { too_large(it) }
            })?;
        }
        Ok(())
    }

    /// A gang that waits for a limit holds its headroom, and no node. The answer also names a limit that
    /// AMs alone fill too far: holding that would keep their apps from ever finishing.
    fn wait_for_limits(
        &mut self,
        books: &Books,
        gang: &mut Waiting,
        limits: &[Limit],
    ) -> Option<(Stand, Option<Scope>)> {
        let outcome = |limit: &Limit| {
            let behind = self.holds.is_barred(&limit.scope).then(|| Reason::BehindGang.into());
            limit.check(books, limit.used(books) + self.holds.headroom(&limit.scope)).err().or(behind)
        };
        let failed: Vec<_> = limits.iter().filter_map(|limit| Some((limit, outcome(limit)?))).collect();
        let (_, stand) = failed.first()?;
        let is_behind = |scope| self.contested.contains(scope) || !self.holds.headroom(scope).is_none();
        if failed.iter().any(|(limit, _)| is_behind(&limit.scope)) {
            return Some((Reason::BehindGang.into(), None));
        }
        self.contested.extend(failed.iter().map(|(limit, _)| limit.scope.clone()));
        if let Some((limit, stand)) = failed.iter().find(|(it, _)| !self.is_within(books, it, |_| true)) {
            self.holds.bar_masters([limit.scope.place()]);
            let blocked = Blocked { reason: Reason::GangCrowded, ..stand.blocked };
            return Some((Stand { blocked, ..stand.clone() }, Some(limit.scope.clone())));
        }
        gang.bars_user = failed.iter().any(|(limit, _)| matches!(limit.scope, Scope::User(..)));
        failed.iter().for_each(|(limit, _)| self.holds.hold_within(limit, true));
        self.holds.leaves.extend(books.leaf_of(gang.app));
        Some((stand.clone(), None))
    }

    /// Whether the gang is within a limit when only the AMs of the apps that `stay` count against it.
    fn is_within(&self, books: &Books, limit: &Limit, stay: impl Fn(AppId) -> bool) -> bool {
        let staying = self.masters.iter().filter(|(app, it)| stay(**app) && limit.scope.counts(books, it));
        limit.check(books, staying.map(|(_, master)| master.container.size).sum()).is_ok()
    }

    /// Whether the gang fits on nodes that run only the AMs of the apps that `stay`.
    fn fits_beside(&self, books: &Books, need: &Need, stay: impl Fn(AppId) -> bool) -> bool {
        let mut room: Vec<_> = self.sites.iter().map(|site| site.size).collect();
        for (_, master) in self.masters.iter().filter(|(app, _)| stay(**app)) {
            room[master.site] -= master.container.size;
        }
        Seating::new(need, &self.sites, books.config().calculator(), room).is_complete()
    }

    fn seat_now<'a>(&'a self, books: &Books, need: &'a Need) -> Seating<'a> {
        let open = self.sites.iter().map(|site| site.open).collect();
        Seating::new(need, &self.sites, books.config().calculator(), open)
    }

    fn take_seats(&mut self, books: &Books, need: &Need) -> Option<Vec<Seat>> {
        let taken = Some(self.seat_now(books, need)).filter(Seating::is_complete)?.seats;
        let keys = need.parts.iter().flat_map(|part| &part.keys);
        let keys = keys.flat_map(|&(key, count)| std::iter::repeat_n(key, count as usize));
        let seat = |((part, at), key): ((usize, usize), _)| {
            self.sites[at].open -= need.parts[part].demand.any.size;
            Some(Seat { key, node: books.nodes.offer(self.sites[at].info.generation)? })
        };
        taken.into_iter().zip(keys).map(seat).collect()
    }

    /// Holds the seats that are free, and more than enough of those that are not.
    fn gather(&mut self, books: &Books, before: &Waiting, gang: &mut Waiting, need: &Need) -> Stand {
        let mut seating = self.seat_now(books, need);
        let (missing, ready) = (seating.missing(), seating.seats.len());
        let gathered = seating.seats.iter().map(|&(part, _)| seating.size_of(part)).sum();
        seating.count_passing_work_as_gone();
        // With only short work left in the way, more of it is let in only if it ends no later.
        if seating.is_complete() {
            let ends = seating.seats[ready..].iter().map(|&(_, at)| self.sites[at].passes_by).max();
            gang.sure_by = before.sure_by.into_iter().chain(ends).min();
        }
        let doublings = self.now.saturating_sub(gang.since) / WIDENS_AFTER;
        seating.await_seats(&missing, 2 << doublings.min(32));
        let seats: Vec<_> = seating.seats.iter().map(|&(part, at)| (at, seating.size_of(part))).collect();
        for (at, size) in seats {
            let site = &mut self.sites[at];
            (site.open, site.held) = (site.open - size, site.held + size);
        }
        let total = need.shares.iter().map(|share| share.total).sum();
        Stand { blocked: Blocked::amounts(Reason::GangGathering, total, gathered), bound: Bound::Nodes }
    }

    /// The AM to preempt, if the AMs of gangs that cannot start are what keeps an older one from starting.
    fn untangle(&self, books: &Books) -> Option<Arc<Container>> {
        let stuck: FxHashSet<_> =
            self.waiting.iter().filter(|it| !it.is_gathering()).map(|it| it.app).collect();
        self.crowded.iter().find_map(|(app, need, scope)| {
            let stay = |app| stuck.contains(&app);
            let share = |partition| need.shares.iter().find(|share| share.partition == partition);
            let fits = match scope {
                Some(scope) => self.is_within(
                    books,
                    &Limit { scope: scope.clone(), share: share(scope.place().1)? },
                    stay,
                ),
                None => self.fits_beside(books, need, stay),
            };
            let is_in_the_way = |master: &&Master| {
                scope.as_ref().map_or(share(master.partition).is_some(), |scope| scope.counts(books, master))
            };
            let younger = self.waiting.iter().rev().take_while(|gang| !fits && gang.app != *app);
            let mut masters =
                younger.filter(|gang| stay(gang.app)).filter_map(|it| self.masters.get(&it.app));
            masters.find(is_in_the_way).map(|master| master.container.clone())
        })
    }

    /// Puts the holds in force. Returns an AM that must give way, after which another review is due.
    pub fn end(mut self, books: &mut Books) -> Option<Arc<Container>> {
        let in_the_way = self.untangle(books);
        let held = self.sites.iter().filter(|site| !site.held.is_none());
        self.holds.nodes = held.map(|site| (site.info.generation, site.held)).collect();
        let horizon =
            self.waiting.iter().filter_map(|gang| gang.sure_by).fold(self.holds.horizon, Millis::min);
        self.holds.guests = Arc::new(books.roster.ending_by(horizon).map(|(app, _)| app).collect());
        books.replace_gangs(self.waiting, self.holds);
        in_the_way
    }
}

fn too_large(stand: Stand) -> Stand {
    Stand { blocked: Blocked { reason: Reason::GangTooLarge, used: Figure::None, ..stand.blocked }, ..stand }
}
