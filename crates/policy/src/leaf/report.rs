//! What a leaf tells of itself: for snapshots, for preemption and for the audit.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::users::User;
use super::{App, Leaf};
use crate::books::Findings;
use crate::capacity::activation::{am_limit, user_am_limit};
use crate::capacity::user_limit::{Among, UserLimit};
use crate::container::{Container, Reservation};
use crate::explain::{Explainer, Outlook};
use crate::reason::Wait;
use crate::request::{ANY, Ask};
use crate::spec::QueueSpec;
use crate::usage::{PerPartition, Tally, Usage};
use crate::view::{AppCensus, AppCounts, AppView, DemandCensus, FairFigures, Stage, UserView};
use crate::{AppId, Name, Partition, Resources, capacity, fair};

#[derive(Clone, Debug, Default)]
pub struct LeafView {
    pub counts: AppCounts,
    pub am_used: PerPartition<Resources>,
    pub am_limit: PerPartition<Resources>,
    pub user_am_limit: PerPartition<Resources>,
    pub users: Vec<UserView>,
    pub apps: Vec<AppView>,
}

#[derive(Clone, Debug, Default)]
pub struct LeafAudit {
    /// Where the leaf disagrees with itself.
    pub findings: Vec<String>,
    pub usage: PerPartition<Usage>,
    pub apps: Vec<(AppId, Stage)>,
    pub containers: Vec<(Arc<Container>, Partition)>,
    pub reservations: Vec<Reservation>,
}

impl Leaf {
    pub fn usage_of(&self, app: AppId) -> PerPartition<Usage> {
        self.slots.get(&app).map(|&slot| self.apps[slot].usage.clone()).unwrap_or_default()
    }

    /// `free` is what the unlabelled nodes have free. A leaf with no apps needs no outlook.
    pub fn view(&self, outlook: Option<Outlook>, free: Resources) -> LeafView {
        let mut view = LeafView { counts: self.counts, am_used: self.am_used.clone(), ..LeafView::default() };
        match &self.terms.spec {
            QueueSpec::Capacity(spec) => {
                view.am_limit = self.on_each_partition(|partition| am_limit(self, spec, partition));
                view.user_am_limit =
                    self.on_each_partition(|partition| user_am_limit(self, spec, partition, 1.0));
            }
            QueueSpec::Fair(spec) => {
                let available = fair::limits::available(self, free);
                view.am_limit[Partition::DEFAULT] = fair::limits::am_limit(spec, self.fair_share, available);
            }
            QueueSpec::Fifo(_) => {}
        }
        let Some(outlook) = outlook else { return view };
        let mut usage = self.usage_by_user();
        view.users = self
            .users
            .iter()
            .map(|user| self.user_view(user, usage.remove(&user.name).unwrap_or_default()))
            .collect();
        view.users.sort_unstable_by(|left, right| left.name.cmp(&right.name));

        let mut apps: Vec<&App> = self.apps.iter().map(|(_, app)| app).collect();
        apps.sort_by_cached_key(|app| match app.stage {
            Stage::Active => (app.stage, 0, self.rank(app)),
            Stage::Pending => (app.stage, 0, capacity::rank::by_priority(app)),
            Stage::NonRunnable | Stage::Idle => (app.stage, app.started(), crate::fifo::rank(app)),
        });
        let mut explainer = Explainer::new(self, &outlook);
        view.apps = apps.into_iter().map(|app| app_view(app, explainer.next(app))).collect();
        view
    }

    fn on_each_partition(&self, figure: impl Fn(Partition) -> Resources) -> PerPartition<Resources> {
        let mut figures = PerPartition::default();
        self.terms.cluster.all_partitions().for_each(|partition| figures[partition] = figure(partition));
        figures
    }

    fn usage_by_user(&self) -> FxHashMap<&Name, PerPartition<Usage>> {
        let mut by_user = FxHashMap::<_, PerPartition<Usage>>::default();
        for (_, app) in &self.apps {
            by_user.entry(&app.user).or_default().add_all(&app.usage);
        }
        by_user
    }

    fn user_view(&self, user: &User, usage: PerPartition<Usage>) -> UserView {
        let (spec, cluster) = (self.terms.spec.capacity(), &self.terms.cluster);
        let limit = |among| {
            let on =
                |spec| self.on_each_partition(|on| UserLimit::new(self, spec, on, among).of(user, cluster));
            spec.map(on).unwrap_or_default()
        };
        let am_limit =
            |spec| self.on_each_partition(|partition| user_am_limit(self, spec, partition, user.weight));
        UserView {
            name: user.name.clone(),
            weight: user.weight,
            is_asking: user.is_asking(),
            app_counts: user.counts,
            usage,
            am_used: user.am_used.clone(),
            am_limit: spec.map(am_limit).unwrap_or_default(),
            limit: limit(Among::Asking),
            limit_among_all: limit(Among::All),
        }
    }

    pub fn census(&self) -> Vec<(AppId, AppCensus)> {
        self.apps.iter().map(|(_, app)| (app.id, app_census(app))).collect()
    }

    pub fn audit(&self) -> LeafAudit {
        let (mut audit, mut findings) = (LeafAudit::default(), Findings::default());
        let (mut by_user, mut counts) = (self.usage_by_user(), AppCounts::default());
        let mut am_used = Resources::NONE;
        for (_, app) in &self.apps {
            let usage = count_usage(app);
            findings.expect_usage(&|| app.id.to_string(), &app.usage, &usage);
            counts.restage(Stage::Idle, app.stage);
            am_used += app.am.size.times(app.am.is_counted.into());
            audit.usage.add_all(&usage);
            audit.apps.push((app.id, app.stage));
            audit.containers.extend(app.containers.values().cloned());
            audit.reservations.extend(app.reservations.values().map(|(_, held)| held.clone()));
        }
        let mut asking_used = Resources::NONE;
        for user in self.users.iter().filter(|_| self.terms.spec.capacity().is_some()) {
            let counted = by_user.remove(&user.name).unwrap_or_default();
            findings.expect_usage(&|| format!("user {}", user.name), &user.usage, &counted);
            asking_used += counted.total(Usage::held).times(user.is_asking().into());
        }
        findings.expect_usage(&|| "the leaf".to_owned(), &self.usage, &audit.usage);
        findings.expect(|| "what asking users hold".to_owned(), self.users.asking_used.sum(), asking_used);
        findings.expect(|| "what AMs hold".to_owned(), self.am_used.sum(), am_used);
        findings.expect(|| "apps by stage".to_owned(), self.counts, counts);
        LeafAudit { findings: findings.0, ..audit }
    }
}

fn count_usage(app: &App) -> PerPartition<Usage> {
    let mut usage = PerPartition::<Usage>::default();
    for (container, partition) in app.containers.values() {
        usage[*partition].allocated += Tally::one(container.size);
    }
    for (_, held) in app.reservations.values() {
        usage[held.partition].reserved += Tally::one(held.size);
    }
    for demand in app.asks.unmet.values() {
        usage[demand.partition].pending += Tally::of(demand.any.size, demand.any.count.into());
    }
    usage
}

fn app_view(app: &App, waits: Vec<Wait>) -> AppView {
    AppView {
        id: app.id,
        attempt: app.attempt.map(|attempt| attempt.id),
        user: app.user.clone(),
        priority: app.priority,
        started: app.started(),
        stage: app.stage,
        usage: app.usage.clone(),
        am_size: app.am.size,
        am_partition: app.am.partition,
        am_placed: app.am_is_placed,
        fair: FairFigures { demand: app.fair.demand, fair_share: app.fair.share, ..FairFigures::default() },
        waiting_since: app.waiting_since,
        waits,
        uncounted: app.uncounted.as_deref().copied(),
    }
}

/// A wish to grow a container is no ground for preemption.
fn app_census(app: &App) -> AppCensus {
    let for_new = app.asks.unmet.iter().filter(|(key, _)| key.grows.is_none());
    let demands = for_new.map(|(key, demand)| {
        let ask =
            |location, size, count, relax| Ask { key: key.ask, location, size, count, relax, label: None };
        let places = demand.places.iter().map(|(place, it)| ask(place.clone(), *it.size, it.count, it.relax));
        let mut places: Vec<Ask> = places.collect();
        places.sort_unstable_by(|left, right| left.location.cmp(&right.location));
        DemandCensus {
            key: key.ask,
            partition: demand.partition,
            anywhere: ask(ANY.into(), demand.any.size, demand.any.count, demand.any.relax),
            places,
        }
    });
    AppCensus {
        containers: app.containers_by_age(),
        demands: demands.collect(),
        blacklist: app.avoided().places().cloned().collect(),
    }
}
