//! `/cluster`: how full it is, which queues are fullest, and who waits.

use heddle_api::model::{Overview, Queue};
use heddle_api::text::{counted, grouped, memory, span};
use maud::{Markup, html};

use super::charts;
use super::frame::{Place, Tab};
use super::parts::{amount_cell, app_table, head, meter, more, queue_gauge, queue_link};
use crate::call::{Call, Reply};
use crate::describe;
use crate::figures::percent;
use crate::select::{Paging, Selection};

const SHOWN: usize = 8;

pub async fn show(call: &Call) -> Reply {
    let mut selection = Selection::read(call).await?;
    selection.only_waiting = true;
    let waiting = selection.page(call, Paging::first("wait", SHOWN)).await?;
    let past = charts::recall(call, "root").await?;
    call.page(Tab::Overview, "Overview".into(), move |service, place| {
        let (cluster, view) = (describe::overview(service), service.cluster.view());
        let mut busy = describe::queue_tree(&view, view.root(), cluster.now, |_| true);
        busy.retain(|queue| queue.leaf && queue.usage.used.containers > 0);
        busy.sort_by(|a, b| b.fullness.binding_percent().total_cmp(&a.fullness.binding_percent()));
        let left_out = busy.drain(SHOWN.min(busy.len())..).count();
        // Queues that are about as full would otherwise change places with each update.
        busy.sort_by(|a, b| a.path.cmp(&b.path));
        html! {
            h1.unseen { "Overview" }
            (tiles(place, &cluster))
            @if let Some(past) = &past { (charts::past_of_queue(place, "Over time", past)) }
            div.pair {
                section.card {
                    h2 { "Fullest queues" a href=(place.to("/cluster/scheduler", &[])) { "All queues" } }
                    (fullest(place, &busy))
                    (more(left_out, "emptier queue"))
                }
                section.card { h2 { "Why applications wait" } (reasons(&cluster)) }
            }
            @if waiting.total > 0 {
                section.card {
                    h2 {
                        "Waiting longest"
                        a href=(place.to("/cluster/apps", &[("waiting", "true"), ("sort", "wait")])) { "All " (grouped(waiting.total)) }
                    }
                    (app_table(place, &waiting.apps))
                }
            }
        }
    })
    .await
}

pub fn tiles(place: &Place, cluster: &Overview) -> Markup {
    let (used, total, waiting) = (&cluster.usage.used, &cluster.total, &cluster.waiting);
    let others = cluster.nodes.iter().filter(|(state, _)| *state != "RUNNING");
    let others: Vec<_> =
        others.map(|(state, &count)| format!("{} {}", grouped(count), state.to_lowercase())).collect();
    let share = |name: &str, part: i64, whole: i64, words: fn(i64) -> String| {
        html! {
            div.tile {
                span { (name) } strong { (format!("{:.0}%", percent(part, whole))) }
                small { (words(part)) " of " (words(whole)) }
                (meter(part, whole))
            }
        }
    };
    html! {
        @if let Some(why) = &cluster.refresh_refusal {
            p.notice.bad { strong { "The last refresh was refused, so the earlier queues still run." } "\n" (why) }
        }
        @if cluster.running_nodes() == 0 { p.notice.warn { "No node is running, so nothing can be placed." } }
        div.tiles {
            (share("Memory", used.size.mb, total.mb, memory))
            (share("Virtual cores", used.size.vcores, total.vcores, grouped))
            @for (name, &whole) in &total.other { (share(name, used.size.other.get(name).copied().unwrap_or(0), whole, grouped)) }
            a.tile href=(place.to("/cluster/apps", &[("states", "RUNNING")])) {
                span { "Running applications" } strong { (grouped(cluster.apps.running)) }
                small { (counted(used.containers, "container")) ", " (grouped(cluster.grants_per_second)) " new a second" }
            }
            a.tile href=(place.to("/cluster/apps", &[("waiting", "true"), ("sort", "wait")])) {
                span { "Waiting applications" } strong { (grouped(waiting.apps)) }
                small {
                    @if waiting.apps == 0 { "nobody waits" } @else { "longest " (span(waiting.oldest_millis)) }
                    @if waiting.unrunnable > 0 { ", " em.bad { (grouped(waiting.unrunnable)) " can never run" } }
                }
            }
            a.tile href=(place.to("/cluster/nodes", &[])) {
                span { "Running nodes" } strong { (grouped(cluster.running_nodes())) }
                small { @if others.is_empty() { "none out of service" } @else { em.bad { (others.join(", ")) } } }
            }
        }
    }
}

fn fullest(place: &Place, busy: &[Queue]) -> Markup {
    html! {
        @if busy.is_empty() { p.empty { "No queue holds anything." } } @else {
            div.scroll { table {
                (head(&["Queue", "Use, up to its maximum", ">Used", ">Maximum"]))
                tbody { @for queue in busy {
                    tr {
                        td.wrap { (queue_link(place, &queue.path)) }
                        (queue_gauge(queue))
                        @for amount in [queue.fullness.used, queue.fullness.maximum] { (amount_cell(&queue.fullness, amount)) }
                    }
                } }
            } }
        }
    }
}

fn reasons(cluster: &Overview) -> Markup {
    html! {
        @if cluster.waiting.apps == 0 { p.empty { "Every application has what it asked for." } } @else {
            table {
                (head(&["Reason", ">Applications"]))
                tbody { @for count in &cluster.waiting.reasons {
                    tr { td.why { (count.headline) small { code { (count.reason) } } } td.number { (grouped(count.apps)) } }
                } }
            }
        }
    }
}
