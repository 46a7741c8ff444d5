//! The cluster as it will be once this round's victims are gone and its claims are served.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::waiting::WaitingRequest;
use crate::capacity::user_limit::{UserLimit, UserSet, UserTotals};
use crate::claim::{LiftedLimits, binds_claims};
use crate::container::{Container, Generation, Locality};
use crate::request::AskKey;
use crate::view::{AppView, FullView, SchedulerView, Stage, UserView};
use crate::{AppId, Calculator, ContainerId, Partition, Resources};

/// A live container. `leaf` and `node` are positions in the full view.
#[derive(Clone, Copy)]
pub(crate) struct VictimCandidate<'a> {
    pub container: &'a Arc<Container>,
    pub app: &'a AppView,
    pub leaf: usize,
    pub node: usize,
    pub partition: Partition,
}

/// A limit that keeps a request from being placed, however much room a node has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Limit {
    /// The maximum of the queue at this position.
    Queue(usize),
    User,
}

pub(crate) struct Projection<'a> {
    pub full_view: &'a FullView,
    pub view: &'a SchedulerView,
    pub requests: Vec<WaitingRequest<'a>>,
    calculator: Calculator,
    requests_by_app: FxHashMap<AppId, Range<usize>>,
    nodes: FxHashMap<Generation, usize>,
    room: Vec<Resources>,
    taken: FxHashSet<ContainerId>,
    lost: FxHashMap<AppId, Resources>,
    gained: FxHashMap<AppId, Resources>,
    queue_shifts: Vec<Vec<Resources>>,
    user_shifts: FxHashMap<(usize, Partition, &'a str), Resources>,
}

/// The positions of a queue and its ancestors.
pub(crate) fn lineage(view: &SchedulerView, queue: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(queue), |&queue| view.queues[queue].parent)
}

impl<'a> Projection<'a> {
    pub(crate) fn new(full_view: &'a FullView) -> Self {
        let view = &*full_view.view;
        let (mut requests, mut requests_by_app) = (Vec::new(), FxHashMap::default());
        for (leaf, queue) in view.queues.iter().enumerate() {
            for app in queue.apps.iter().filter(|app| app.stage == Stage::Active) {
                let Some(counted) = full_view.apps.get(&app.id) else { continue };
                let first = requests.len();
                requests.extend(
                    counted
                        .demands
                        .iter()
                        .filter_map(|demand| WaitingRequest::new(app, leaf, counted, demand)),
                );
                requests_by_app.insert(app.id, first..requests.len());
            }
        }
        Self {
            full_view,
            view,
            requests,
            calculator: view.config.calculator(),
            requests_by_app,
            nodes: full_view.nodes.iter().enumerate().map(|(at, node)| (node.info.generation, at)).collect(),
            room: full_view.nodes.iter().map(|node| node.free).collect(),
            taken: FxHashSet::default(),
            lost: FxHashMap::default(),
            gained: FxHashMap::default(),
            queue_shifts: vec![vec![Resources::NONE; view.queues.len()]; view.partitions.len()],
            user_shifts: FxHashMap::default(),
        }
    }

    pub(crate) fn node(&self, generation: Generation) -> Option<usize> {
        self.nodes.get(&generation).copied()
    }

    pub(crate) fn requests_of(&self, app: AppId) -> Range<usize> {
        self.requests_by_app.get(&app).cloned().unwrap_or_default()
    }

    pub(crate) fn request(&self, app: AppId, key: AskKey) -> Option<usize> {
        self.requests_of(app).find(|&request| self.requests[request].key == key)
    }

    fn candidate(&self, container: &'a Arc<Container>) -> Option<VictimCandidate<'a>> {
        let &(leaf, position) = self.view.app_positions.get(&container.id.app())?;
        let node = self.node(container.node.generation)?;
        let partition = self.full_view.nodes[node].partition;
        Some(VictimCandidate {
            container,
            app: &self.view.queues[leaf].apps[position],
            leaf,
            node,
            partition,
        })
    }

    /// The current version of a container, if it still runs.
    pub(crate) fn live(&self, container: &Container) -> Option<VictimCandidate<'a>> {
        let on_node = &self.full_view.nodes[self.node(container.node.generation)?].containers;
        self.candidate(on_node.iter().find(|live| live.id == container.id)?)
    }

    pub(crate) fn on_node(&self, node: usize) -> Vec<VictimCandidate<'a>> {
        self.full_view.nodes[node]
            .containers
            .iter()
            .filter_map(|container| self.candidate(container))
            .collect()
    }

    /// An app's containers in the order that it loses them: largest priority number, then newest.
    pub(crate) fn of_app(&self, app: AppId) -> Vec<VictimCandidate<'a>> {
        let containers = self.full_view.apps.get(&app).into_iter().flat_map(|app| &app.containers);
        let mut found: Vec<_> = containers.filter_map(|(container, _)| self.candidate(container)).collect();
        found.sort_by_key(|found| Reverse((found.container.key, found.container.id)));
        found
    }

    pub(crate) fn is_taken(&self, candidate: VictimCandidate) -> bool {
        self.taken.contains(&candidate.container.id)
    }

    pub(crate) fn lost_by(&self, app: AppId) -> Resources {
        self.lost.get(&app).copied().unwrap_or_default()
    }

    pub(crate) fn gained_by(&self, app: AppId) -> Resources {
        self.gained.get(&app).copied().unwrap_or_default()
    }

    /// What a queue's containers will add up to.
    pub(crate) fn allocated(&self, queue: usize, partition: Partition) -> Resources {
        self.view.queues[queue].usage[partition].allocated.amount
            + self.queue_shifts[partition.index()][queue]
    }

    /// The same, with the queue's reservations.
    pub(crate) fn held(&self, queue: usize, partition: Partition) -> Resources {
        self.allocated(queue, partition) + self.view.queues[queue].usage[partition].reserved.amount
    }

    fn shift(&mut self, app: &'a AppView, leaf: usize, partition: Partition, by: Resources) {
        for queue in lineage(self.view, leaf) {
            self.queue_shifts[partition.index()][queue] += by;
        }
        *self.user_shifts.entry((leaf, partition, &app.user)).or_default() += by;
    }

    fn user_shift(&self, leaf: usize, partition: Partition, user: &str) -> Resources {
        self.user_shifts.get(&(leaf, partition, user)).copied().unwrap_or_default()
    }

    fn vacate(&mut self, victim: VictimCandidate<'a>, amount: Resources) {
        self.room[victim.node] += amount;
        *self.lost.entry(victim.app.id).or_default() += amount;
        self.shift(victim.app, victim.leaf, victim.partition, Resources::NONE - amount);
    }

    pub(crate) fn take(&mut self, victim: VictimCandidate<'a>) {
        self.taken.insert(victim.container.id);
        self.vacate(victim, victim.container.size);
    }

    pub(crate) fn spare(&mut self, victim: VictimCandidate<'a>) {
        self.taken.remove(&victim.container.id);
        self.vacate(victim, Resources::NONE - victim.container.size);
    }

    /// Counts an amount as the request's, wherever it may land.
    pub(crate) fn credit(&mut self, request: usize, amount: Resources) {
        let WaitingRequest { app, leaf, partition, .. } = self.requests[request];
        *self.gained.entry(app.id).or_default() += amount;
        self.shift(app, leaf, partition, amount);
    }

    /// Counts one container of the request as placed on the node.
    pub(crate) fn promise(&mut self, request: usize, node: usize) {
        let size = self.requests[request].size;
        self.credit(request, size);
        self.room[node] -= size;
        self.requests[request].count_one_on(&self.full_view.nodes[node]);
    }

    /// `None` if the request could not run on this node even if it were empty.
    pub(crate) fn locality(&self, request: usize, node: usize) -> Option<Locality> {
        let (request, node) = (&self.requests[request], &self.full_view.nodes[node]);
        let suits = node.takes_work && self.calculator.fits(&request.size, &node.total);
        suits.then(|| request.locality_on(node)).flatten()
    }

    pub(crate) fn has_room(&self, node: usize, size: &Resources) -> bool {
        self.calculator.fits_once(size, &self.room[node])
    }

    /// Whether the victim holds some of a resource that the node is short of.
    pub(crate) fn is_in_the_way(&self, victim: VictimCandidate, node: usize, size: &Resources) -> bool {
        let short = size.beyond(self.room[node]).min_each(*size);
        victim.node == node && self.calculator.any_positive(&short.min_each(victim.container.size))
    }

    /// The innermost limit in the way of one more container.
    pub(crate) fn limit(&self, request: usize) -> Option<Limit> {
        self.limits(request).find(|&limit| self.binds(limit, request, Resources::NONE))
    }

    fn limits(&self, request: usize) -> impl Iterator<Item = Limit> {
        let user = self.view.config.features().limits_users.then_some(Limit::User);
        user.into_iter().chain(lineage(self.view, self.requests[request].leaf).map(Limit::Queue))
    }

    /// Whether a limit would refuse the container with `more` in use. An app may trade its reservations for it.
    fn binds(&self, limit: Limit, request: usize, more: Resources) -> bool {
        let WaitingRequest { app, partition, size, .. } = self.requests[request];
        let own = app.usage[partition].reserved.amount;
        let Limit::Queue(queue) = limit else { return self.is_over_user_limit(request, more - own) };
        let counts_reservations = self.view.config.features().counts_reservations;
        let used = if counts_reservations {
            self.held(queue, partition) - own
        } else {
            self.allocated(queue, partition)
        };
        let maximum = &self.view.queues[queue].partitions[partition.index()].entitlement.maximum;
        let total = &self.view.partitions[partition.index()].total;
        binds_claims(self.calculator, maximum, total) && !self.calculator.fits(&(used + more + size), maximum)
    }

    /// A user's limit moves with what the leaf's users hold, so it is worked out afresh.
    fn is_over_user_limit(&self, request: usize, more: Resources) -> bool {
        let WaitingRequest { app, leaf, partition, .. } = self.requests[request];
        let (queue, config) = (&self.view.queues[leaf], &self.view.config);
        let found = queue.users.iter().find(|user| user.name == app.user);
        let Some((spec, user)) = queue.spec.capacity().zip(found) else { return false };
        let held =
            |user: &UserView| user.usage[partition].held() + self.user_shift(leaf, partition, &user.name);
        let asking = || queue.users.iter().filter(|user| user.is_asking);
        let scale = self.calculator.on(&self.view.partitions[partition.index()].total);
        let totals = UserTotals {
            ratio: queue.users.iter().map(|user| self.calculator.ratio(&held(user), scale.cluster)).sum(),
            asking_used: asking().map(held).sum::<Resources>() + more,
            weight: asking().map(|user| user.weight).sum(),
        };
        let entitlement = &queue.partitions[partition.index()].entitlement;
        let limit =
            UserLimit::within(totals, UserSet::Asking, spec, entitlement, scale, config.min_allocation);
        self.calculator
            .on(&self.view.total)
            .greater(&(held(user) + more), &limit.for_weight(user.weight, config))
    }

    /// The limits that the request is within only thanks to these victims, or to the round's earlier ones.
    pub(crate) fn lifted(&self, request: usize, victims: &[VictimCandidate]) -> LiftedLimits {
        let WaitingRequest { app, leaf, partition, .. } = self.requests[request];
        let mut lifted = LiftedLimits::default();
        for limit in self.limits(request) {
            let counted = victims.iter().filter(|&&victim| self.counts_against(victim, limit, request));
            let freed: Resources = counted.map(|victim| victim.container.size).sum();
            let (shift, is_lifted) = match limit {
                Limit::User => (self.user_shift(leaf, partition, &app.user), &mut lifted.user_limit),
                Limit::Queue(queue) => (self.queue_shifts[partition.index()][queue], &mut lifted.maximum),
            };
            *is_lifted |= self.binds(limit, request, freed.max_each(Resources::NONE - shift));
        }
        lifted
    }

    pub(crate) fn counts_against(&self, victim: VictimCandidate, limit: Limit, request: usize) -> bool {
        let request = &self.requests[request];
        victim.partition == request.partition
            && match limit {
                Limit::Queue(queue) => lineage(self.view, victim.leaf).any(|above| above == queue),
                Limit::User => victim.leaf == request.leaf && victim.app.user == request.app.user,
            }
    }
}
