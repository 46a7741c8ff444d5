//! What a leaf tells of itself, for snapshots and for preemption.

use crate::app::SchedulerApp;
use crate::dispatch::UserLimits;
use crate::explain::{ExplainContext, Explainer};
use crate::leaf::LeafQueue;
use crate::leaf::users::User;
use crate::reason::Wait;
use crate::request::{ANY, Ask};
use crate::usage::{PerPartition, Usage};
use crate::view::{AppCounts, AppView, DemandView, FairFigures, FullAppView, Stage, UserView};
use crate::{AppId, Resources, dispatch, ordering};

#[derive(Clone, Debug, Default)]
pub struct LeafView {
    pub counts: AppCounts,
    pub am_used: PerPartition<Resources>,
    pub am_limit: PerPartition<Resources>,
    pub user_am_limit: PerPartition<Resources>,
    pub users: Vec<UserView>,
    pub apps: Vec<AppView>,
}

impl LeafQueue {
    /// `free` is what the unlabelled nodes have free. A leaf with no apps has nothing to explain.
    pub fn view(&self, explain_context: Option<ExplainContext>, free: Resources) -> LeafView {
        let mut view = LeafView { counts: self.counts, am_used: self.am_used.clone(), ..LeafView::default() };
        (view.am_limit, view.user_am_limit) = dispatch::am_limits(self, free);
        let Some(explain_context) = explain_context else { return view };
        let mut usage = self.usage_by_user();
        view.users = self
            .users
            .iter()
            .map(|user| self.user_view(user, usage.remove(&user.name).unwrap_or_default()))
            .collect();
        view.users.sort_unstable_by(|left, right| left.name.cmp(&right.name));

        let mut apps: Vec<&SchedulerApp> = self.apps.iter().map(|(_, app)| app).collect();
        apps.sort_by_cached_key(|app| match app.stage {
            Stage::Active => (app.stage, 0, self.rank(app)),
            Stage::Pending => (app.stage, 0, ordering::capacity::by_priority(app)),
            Stage::NonRunnable | Stage::Idle => (app.stage, app.started(), ordering::by_submission(app)),
        });
        let mut explainer = Explainer::new(self, &explain_context);
        view.apps = apps.into_iter().map(|app| app_view(app, explainer.next(app))).collect();
        view
    }

    fn user_view(&self, user: &User, usage: PerPartition<Usage>) -> UserView {
        let UserLimits { am_limit, limit, limit_among_all } = dispatch::user_limits(self, user);
        UserView {
            name: user.name.clone(),
            weight: user.weight,
            is_asking: user.is_asking(),
            app_counts: user.counts,
            usage,
            am_used: user.am_used.clone(),
            am_limit,
            limit,
            limit_among_all,
        }
    }

    pub fn full_view(&self) -> Vec<(AppId, FullAppView)> {
        self.apps.iter().map(|(_, app)| (app.id, full_app_view(app))).collect()
    }
}

fn app_view(app: &SchedulerApp, waits: Vec<Wait>) -> AppView {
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

/// A request to grow a container is no ground for preemption.
fn full_app_view(app: &SchedulerApp) -> FullAppView {
    let for_new = app.asks.unmet.iter().filter(|(key, _)| key.grows.is_none());
    let demands = for_new.map(|(key, demand)| {
        let ask =
            |location, size, count, relax| Ask { key: key.ask, location, size, count, relax, label: None };
        let places = demand.places.iter().map(|(place, it)| ask(place.clone(), *it.size, it.count, it.relax));
        let mut places: Vec<Ask> = places.collect();
        places.sort_unstable_by(|left, right| left.location.cmp(&right.location));
        DemandView {
            key: key.ask,
            partition: demand.partition,
            anywhere: ask(ANY.into(), demand.any.size, demand.any.count, demand.any.relax),
            places,
        }
    });
    FullAppView {
        containers: app.containers_by_age(),
        demands: demands.collect(),
        blacklist: app.avoided().clone(),
    }
}
