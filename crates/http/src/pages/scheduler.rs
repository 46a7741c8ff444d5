//! `/cluster/scheduler`: the queue tree. Only open branches are drawn, so a large tree stays quick.

use std::collections::BTreeSet;
use std::sync::Arc;

use heddle_actors::cluster::AppRecord;
use heddle_api::model::{Amount, Queue, is_routine};
use heddle_api::text::{DEFAULT_PARTITION, counted, grouped, memory, on_label, span};
use heddle_policy::view::{QueueView, SchedulerView};
use heddle_service::{Service, Viewer};
use maud::{Markup, html};

use super::charts;
use super::frame::{Place, Tab};
use super::overview::tiles;
use super::parts::{amount_cell, app_table, count_cell, facts, head, more, queue_gauge, state};
use crate::call::{Call, Reply};
use crate::describe;
use crate::select::{Paging, Selection};

/// As many levels start open as fit in this many rows.
const ROWS_AT_FIRST: usize = 200;
const APPS_SHOWN: usize = 10;
const USERS_SHOWN: usize = 20;

/// Which queues are open.
struct Tree<'a> {
    view: &'a SchedulerView,
    open_levels: usize,
    /// The queues that `queue` or `search` ask for, and their ancestors.
    found: BTreeSet<&'a str>,
    /// The queues that the reader has opened or closed.
    flipped: BTreeSet<&'a str>,
    chosen: Option<&'a str>,
    is_search: bool,
}

impl<'a> Tree<'a> {
    fn new(view: &'a SchedulerView, place: &'a Place) -> Self {
        let depths: Vec<_> = view.queues.iter().map(|queue| view.lineage(queue).count() - 1).collect();
        let rows_with = |levels: usize| depths.iter().filter(|&&depth| depth <= levels).count();
        let deepest = depths.iter().copied().max().unwrap_or(0);
        let open_levels =
            (1..=deepest).take_while(|&levels| rows_with(levels) <= ROWS_AT_FIRST).last().unwrap_or(1);
        let search = place.query.one("search").map(|text| text.trim().to_lowercase());
        let chosen = place.query.one("queue").and_then(|name| view.queue_called(name));
        let matching = view
            .queues
            .iter()
            .filter(|queue| search.as_ref().is_some_and(|part| queue.path.to_lowercase().contains(part)));
        let wanted = matching.chain(chosen.filter(|_| search.is_none()));
        Self {
            view,
            open_levels,
            found: wanted.flat_map(|queue| view.lineage(queue)).map(|queue| &*queue.path).collect(),
            flipped: place.query.all("flip").collect(),
            chosen: chosen.map(|queue| &*queue.path),
            is_search: search.is_some(),
        }
    }

    fn is_open(&self, queue: &QueueView) -> bool {
        let at_first = match queue.is_leaf {
            true => self.chosen == Some(&queue.path),
            false => {
                self.found.contains(&*queue.path) || self.view.lineage(queue).count() <= self.open_levels
            }
        };
        at_first != self.flipped.contains(&*queue.path)
    }

    fn flipping(&self, place: &Place, path: &str) -> String {
        let only = BTreeSet::from([path]);
        place.changed(
            &["flip"],
            &self.flipped.symmetric_difference(&only).map(|&path| ("flip", path)).collect::<Vec<_>>(),
        )
    }
}

pub async fn show(call: &Call) -> Reply {
    let reader = call.viewer().await?;
    let apps = Selection::live(call).await?.select(call).await?;
    let chosen =
        call.query.one("queue").and_then(|name| Some(call.cluster().view().queue_called(name)?.path.clone()));
    let past = match chosen {
        Some(path) => charts::recall(call, &path).await?.map(|series| (path, series)),
        None => None,
    };
    call.page(Tab::Queues, "Queues".into(), move |service, place| {
        let (cluster, view) = (describe::overview(service), service.cluster.view());
        let tree = Tree::new(&view, place);
        let mut rows = describe::queue_tree(&view, view.root(), cluster.now, |queue| tree.is_open(queue));
        let share = rows.first().map_or("", Queue::share_name);
        rows.retain(|queue| !tree.is_search || tree.found.contains(&*queue.path));
        html! {
            (tiles(place, &cluster))
            @if let Some((path, past)) = &past { (charts::past_of_queue(place, path, past)) }
            section.card {
                div.tools {
                    h1 { "Queues" small { (cluster.scheduler) " scheduler, " (counted(view.queues.len(), "queue")) } }
                    ul.legend aria-label="Key to the bars" {
                        li.within { "used" } li.borrowed { "borrowed" } li.full { "at its maximum" }
                        li.reserved { "reserved" } li.promised { (share.to_lowercase()) }
                    }
                    (place.search("Find a queue"))
                }
                div.scroll { table.tree {
                    (head(&["Queue", "Use, up to its maximum", ">Used", &format!(">{share}"), ">Maximum", ">Pending", ">Apps", "Waiting"]))
                    tbody { @for queue in &rows {
                        @let is_open = view.queue(&queue.path).is_some_and(|queue| tree.is_open(queue));
                        (row(queue, is_open, &tree.flipping(place, &queue.path), tree.chosen == Some(&queue.path)))
                        @if is_open && queue.leaf {
                            tr.inside { td colspan="8" { (inside(service, place, queue, &apps, &reader)) } }
                        }
                    } }
                } }
                @if rows.is_empty() { p.empty { "No queue has such a name." } }
            }
        }
    })
    .await
}

fn row(queue: &Queue, is_open: bool, flipping: &str, is_chosen: bool) -> Markup {
    let (waiting, fullness) = (&queue.waiting, &queue.fullness);
    html! {
        tr.chosen[is_chosen].parent[!queue.leaf] {
            th scope="row" {
                @for _ in 0..queue.depth { span.indent {} }
                a.flip id={ "queue:" (queue.path) } data-inline href=(flipping) title=(queue.path) aria-expanded=(is_open) { (queue.name) }
                @if queue.state != "RUNNING" { " " (state(&queue.state)) }
            }
            (queue_gauge(queue))
            (amount_cell(fullness, fullness.used))
            td.number { (fullness.share_text()) }
            @for amount in [fullness.maximum, fullness.pending] { (amount_cell(fullness, amount)) }
            (count_cell((queue.active_apps + queue.pending_apps).into()))
            td.waits {
                @if let Some(commonest) = waiting.reasons.first() {
                    @let tone = if waiting.unrunnable > 0 { "bad" } else if is_routine(&commonest.reason) { "plain" } else { "warn" };
                    span.badge.(tone) { (grouped(waiting.apps)) }
                    @if queue.leaf || !is_open { " " code title=(commonest.headline) { (commonest.reason) } }
                }
            }
        }
    }
}

/// A leaf's limits, users and applications.
fn inside(
    service: &Service,
    place: &Place,
    queue: &Queue,
    live: &[Arc<AppRecord>],
    reader: &Viewer,
) -> Markup {
    let own = live.iter().filter(|app| *app.queue == *queue.path).cloned().collect();
    let mut apps = Paging::first("wait", APPS_SHOWN).cut(service, own, reader);
    let mut users: Vec<_> = queue.users.iter().collect();
    users.sort_by_key(|user| (std::cmp::Reverse(user.usage.used.size.mb), &user.name));
    users.truncate(USERS_SHOWN);
    // The figures choose the rows, and not their order, which would then change with each update.
    users.sort_by_key(|user| &user.name);
    apps.apps.sort_by(|a, b| (a.submitted_at, &a.id).cmp(&(b.submitted_at, &b.id)));
    html! {
        (limits(queue))
        @if !queue.partitions.is_empty() {
            table.small {
                (head(&["Partition", "Used", "Guaranteed", "Maximum", "Pending"]))
                tbody { @for part in &queue.partitions {
                    tr {
                        td { (if part.label.is_empty() { DEFAULT_PARTITION } else { &part.label }) }
                        td { (part.usage.used.size) } td { (part.guaranteed) } td { (part.maximum) } td { (part.usage.pending.size) }
                    }
                } }
            }
        }
        @if !users.is_empty() {
            table.small {
                (head(&["User", "Used", "Limit", "Pending", ">Active apps", ">Held back"]))
                tbody { @for user in &users {
                    tr {
                        td.wrap { a href=(place.to("/cluster/apps", &[("queue", &queue.path), ("user", &user.name)])) { (user.name) } }
                        td { (user.usage.used.size) }
                        td { @if let Some(limit) = &user.limit { (limit) (on_label(&user.partition)) } @else { "none" } }
                        td { (user.usage.pending.size) }
                        (count_cell(user.active_apps.into()))
                        (count_cell(user.pending_apps.into()))
                    }
                } }
            }
            (more(queue.users.len() - users.len(), "smaller user"))
        }
        @if apps.total > 0 { (app_table(place, &apps.apps)) (more(apps.total - apps.apps.len(), "other application")) }
        p.more { a href=(place.to("/cluster/apps", &[("queue", &queue.path)])) { "All applications in " (queue.path) }
            @if service.keeps_history() { " · " a href={ (place.to("/cluster/scheduler", &[("queue", &queue.path)])) "#past" } { "Its use over time" } }
        }
    }
}

fn limits(queue: &Queue) -> Markup {
    let limits = &queue.limits;
    let masters = limits.am_used.as_ref().zip(limits.am_limit.as_ref());
    // A sum over partitions limits nothing, and their own table follows.
    let whole = |amount: &Amount| queue.partitions.is_empty().then(|| amount.to_string());
    facts([
        ("Used", whole(&queue.usage.used.size)),
        (if queue.steady_share.is_some() { "Minimum share" } else { "Guaranteed" }, whole(&queue.guaranteed)),
        ("Steady share", queue.steady_share.as_ref().map(Amount::to_string)),
        ("Fair share now", queue.fair_share.as_ref().map(Amount::to_string)),
        ("Maximum", whole(&queue.maximum)),
        ("Weight", queue.capacity.weight.map(|weight| weight.to_string())),
        ("Order", Some(queue.policy.clone())),
        ("Largest container", Some(limits.largest_container.to_string())),
        (
            "ApplicationMasters",
            masters.map(|(used, limit)| {
                format!("{} of {}{}", memory(used.mb), memory(limit.mb), on_label(&limits.am_partition))
            }),
        ),
        ("Most running applications", limits.max_running_apps.map(grouped)),
        ("Most applications", limits.max_apps.map(grouped)),
        ("Least user share", limits.min_user_limit_percent.map(|percent| format!("{percent}%"))),
        ("User limit factor", limits.user_limit_factor.map(|factor| factor.to_string())),
        ("Preemption", Some(if queue.preemptable { "may take from it" } else { "off" }.to_owned())),
        ("Starved for", (queue.starved_millis > 0).then(|| span(queue.starved_millis))),
    ])
}
