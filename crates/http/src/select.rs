//! Which applications a listing shows. Every listing takes Hadoop's parameters.

use std::cmp::Reverse;
use std::ops::RangeInclusive;
use std::sync::Arc;

use heddle_actors::cluster::{AppRecord, AppState, FinalStatus};
use heddle_api::model::AppPage;
use heddle_policy::view::SchedulerView;
use heddle_policy::{AppId, Millis};
use heddle_service::listing::AppFilter;
use heddle_service::{Service, Viewer};

use crate::call::Call;
use crate::describe;
use crate::fault::Fault;
use crate::query::Query;

/// Each value is held against every application.
const MAX_VALUES: usize = 200;

#[derive(Default)]
pub struct Selection {
    pub filter: AppFilter,
    final_statuses: Vec<FinalStatus>,
    /// In lower case: part of an id, name, user, queue or tag.
    search: Option<String>,
    pub only_waiting: bool,
    viewer: Option<Viewer>,
}

fn period(query: &Query, name: &str) -> Result<RangeInclusive<Millis>, Fault> {
    let begin = query.number(&format!("{name}Begin"))?.unwrap_or(0);
    let end = query.number(&format!("{name}End"))?.unwrap_or(Millis::MAX);
    if begin > end {
        return Err(Fault::bad_request(format!("{name}End must be greater than {name}Begin")));
    }
    Ok(begin..=end)
}

/// A queue that is gone is still known by its ended applications. Fair's queues come and go, so
/// only Capacity refuses a name that it has never heard.
fn queue_path(call: &Call, name: &str) -> Result<String, Fault> {
    let view = call.cluster().view();
    if let Some(queue) = view.queue_called(name) {
        return Ok(queue.path.to_string());
    }
    let path = if name.starts_with("root.") { name.to_owned() } else { format!("root.{name}") };
    if view.config.as_capacity().is_some() && !call.cluster().app_counts_by_queue().contains_key(&*path) {
        return Err(Fault::bad_request(format!("Unknown queue: {name}")));
    }
    Ok(path)
}

/// The caller, if lists are to hide from them the applications that they may not view.
pub async fn restricted_viewer(call: &Call) -> Result<Option<Viewer>, Fault> {
    if call.service.loaded().server.filter_apps_by_user { call.viewer().await.map(Some) } else { Ok(None) }
}

impl Selection {
    pub async fn read(call: &Call) -> Result<Self, Fault> {
        let query = &call.query;
        let filter = AppFilter {
            states: [query.choices("state", AppState::ALL)?, query.choices("states", AppState::ALL)?]
                .concat(),
            users: query.all("user").map(String::from).collect(),
            name: query.one("name").map(String::from),
            queues: query.all("queue").map(|name| queue_path(call, name.trim())).collect::<Result<_, _>>()?,
            kinds: query.list("applicationTypes").map(String::from).collect(),
            tags: query.list("applicationTags").map(String::from).collect(),
            started: Some(period(query, "startedTime")?),
            finished: Some(period(query, "finishedTime")?),
        };
        if [&filter.users, &filter.queues, &filter.kinds, &filter.tags]
            .iter()
            .any(|values| values.len() > MAX_VALUES)
        {
            return Err(Fault::bad_request(format!("A filter takes at most {MAX_VALUES} values")));
        }
        Ok(Self {
            filter,
            final_statuses: query.choices("finalStatus", FinalStatus::ALL)?,
            search: query.one("search").map(|text| text.trim().to_lowercase()),
            only_waiting: query.flag("waiting")?,
            viewer: restricted_viewer(call).await?,
        })
    }

    /// Every application that has not ended, whatever the query says.
    pub async fn live(call: &Call) -> Result<Self, Fault> {
        let filter =
            AppFilter { states: vec![AppState::Accepted, AppState::Running], ..AppFilter::default() };
        Ok(Self { filter, viewer: restricted_viewer(call).await?, ..Self::default() })
    }

    fn admits(&self, app: &AppRecord, view: &SchedulerView) -> bool {
        let mentions = |part: &String| {
            let mut texts = [&app.details.name, app.user(), &app.queue].into_iter().chain(&app.details.tags);
            texts.any(|text| text.to_lowercase().contains(part)) || app.id.to_string().contains(part)
        };
        self.filter.matches(app)
            && (self.final_statuses.is_empty() || self.final_statuses.contains(&app.final_status))
            && (!self.only_waiting || view.app(app.id).is_some_and(|(_, live)| !live.waits.is_empty()))
            && self.search.as_ref().is_none_or(mentions)
            && self.viewer.as_ref().is_none_or(|who| who.may_view(app, view))
    }

    /// In order of id.
    pub async fn select(self, call: &Call) -> Result<Vec<Arc<AppRecord>>, Fault> {
        let chosen = call.service.render(move |service| {
            let (view, mut apps) = (service.cluster.view(), service.cluster.apps());
            apps.retain(|app| self.admits(app, &view));
            apps
        });
        Ok(chosen.await?)
    }

    pub async fn page(self, call: &Call, paging: Paging) -> Result<AppPage, Fault> {
        let (reader, apps) = (call.viewer().await?, self.select(call).await?);
        Ok(call.service.render(move |service| paging.cut(service, apps, &reader)).await?)
    }
}

pub fn limit(query: &Query) -> Result<Option<usize>, Fault> {
    match query.number("limit")? {
        Some(0) => Err(Fault::bad_request("limit value must be greater than 0")),
        limit => Ok(limit),
    }
}

/// One page of a listing.
#[derive(Clone, Copy)]
pub struct Paging {
    /// One of [`Self::ORDERS`].
    pub sort: &'static str,
    pub after: Option<AppId>,
    pub offset: usize,
    pub limit: usize,
}

impl Paging {
    const ORDERS: [&str; 4] = ["oldest", "newest", "memory", "wait"];
    const MAX_LIMIT: usize = 1000;

    pub fn first(sort: &'static str, limit: usize) -> Self {
        Self { sort, after: None, offset: 0, limit }
    }

    /// The query's own values, in place of these.
    pub fn or_as_asked(self, query: &Query) -> Result<Self, Fault> {
        let asked = Self {
            sort: query.choices("sort", &Self::ORDERS)?.pop().unwrap_or(self.sort),
            after: query.one("after").map(str::parse).transpose()?,
            offset: query.number("offset")?.unwrap_or(0),
            limit: limit(query)?.unwrap_or(self.limit).min(Self::MAX_LIMIT),
        };
        if asked.after.is_some() && !asked.is_by_id() {
            return Err(Fault::bad_request("after needs sort=oldest or sort=newest"));
        }
        Ok(asked)
    }

    fn is_by_id(&self) -> bool {
        ["oldest", "newest"].contains(&self.sort)
    }

    /// `apps` come in order of id.
    fn arrange(&self, apps: &mut Vec<Arc<AppRecord>>, view: &SchedulerView) {
        let live = |app: &AppRecord| view.app(app.id).map(|(_, live)| live);
        match self.sort {
            "oldest" => apps.retain(|app| self.after.is_none_or(|after| app.id > after)),
            "newest" => {
                apps.retain(|app| self.after.is_none_or(|after| app.id < after));
                apps.reverse();
            }
            "memory" => apps.sort_by_cached_key(|app| {
                Reverse(live(app).map(|live| live.usage.sum().allocated.amount.mb()))
            }),
            _ => apps.sort_by_cached_key(|app| {
                live(app).and_then(|live| live.waiting_since).unwrap_or(Millis::MAX)
            }),
        }
    }

    pub fn cut(&self, service: &Service, mut apps: Vec<Arc<AppRecord>>, reader: &Viewer) -> AppPage {
        let (view, total) = (service.cluster.view(), apps.len());
        self.arrange(&mut apps, &view);
        let rest = apps.get(self.offset..).unwrap_or_default();
        let page: Vec<_> =
            rest.iter().take(self.limit).map(|app| describe::app(service, &view, app, reader)).collect();
        let next =
            page.last().filter(|_| self.is_by_id() && rest.len() > self.limit).map(|last| last.id.clone());
        AppPage { apps: page, total, next }
    }
}
