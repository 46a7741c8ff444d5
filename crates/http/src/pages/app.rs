//! `/cluster/app/ID`: one application, led by why it waits.

use heddle_actors::cluster::CallResult;
use heddle_api::links::proxy_base;
use heddle_api::model::{App, AppHistory, Container, Explanation, Preemptions};
use heddle_api::text::{counted, grouped, moment, span};
use heddle_policy::AttemptId;
use heddle_policy::view::MAX_WAITS;
use heddle_service::Freshness;
use maud::{Markup, html};

use super::frame::{Place, Tab};
use super::parts::{app_link, app_state, facts, head, pager, queue_link, shortened, state};
use super::{charts, failure, usage};
use crate::call::{Call, Reply};
use crate::links::{app_logs, redirect};
use crate::{describe, proxy};

const CONTAINERS_SHOWN: usize = 50;
const KILLS_SHOWN: usize = 20;

pub async fn show(call: &Call) -> Reply {
    let (record, reader) = (call.viewable_app().await?, call.viewer().await?);
    let (containers, offset) =
        (call.service.containers(&record).await?, call.query.number("offset")?.unwrap_or(0));
    let failure = call.service.failure(&record).await?;
    let past = if call.service.keeps_history() {
        Some(call.service.app_history(&record, Freshness::Written).await)
    } else {
        None
    };
    let earlier = call.service.earlier_preemptions(Some(record.id), KILLS_SHOWN).await;
    call.page(Tab::Apps, record.id.to_string(), move |service, place| {
        let (view, now) = (service.cluster.view(), service.cluster.wall());
        let (app, is_live) = (describe::app(service, &view, &record, &reader), !record.state.is_final());
        let shown = containers.iter().skip(offset).take(CONTAINERS_SHOWN);
        let shown: Vec<_> = shown.map(|container| describe::container(service, &view, &record, container)).collect();
        html! {
            section.card {
                div.tools {
                    h1.name { (app.name) small { (app.id) } }
                    span { (app_state(&app)) " in " (queue_link(place, &app.queue)) }
                    @if proxy::page_of_app(&record).is_some() { a.button href=(place.to(&format!("{}/", proxy_base(record.id)), &[])) { "Its own page" } }
                    a.button href=(place.to(&app_logs(record.id), &[])) { "Logs" }
                    @if is_live && service.loaded().server.ui_actions {
                        button #kill.danger type="button" data-app=(app.id) data-url=(place.to(&format!("/ws/v1/cluster/apps/{}/state", app.id), &[])) { "Kill" }
                    }
                }
                div.padded { (details(&app)) }
            }
            @if let Some(failure) = &failure { (failure::card(place, &app, failure)) }
            @if is_live { (explanation(&describe::explanation(&service.cluster, &record))) }
            @if (app.waiting.is_none() || service.has_token_faults(record.id)) && !app.diagnostics.is_empty() {
                section.card { h2 { "Diagnostics" } pre.padded { (app.diagnostics) } }
            }
            @if let Some(past) = &past { (history(past)) }
            section.card #attempts { h2 { "Attempts" } (attempts(place, &app)) }
            @if !containers.is_empty() {
                section.card {
                    h2 { "Containers" }
                    (container_table(place, &app, &shown, now))
                    (pager(place, offset, CONTAINERS_SHOWN, containers.len()))
                }
            }
            (preemptions(place, &app, &describe::preemptions(&service.cluster, Some(record.id), KILLS_SHOWN, earlier)))
        }
    })
    .await
}

/// Hadoop's page of an attempt. The application's page lists them all.
pub async fn of_attempt(call: &Call) -> Reply {
    let attempt: AttemptId = call.id("attempt")?;
    redirect(&format!("{}#attempts", app_link(&call.place(), &attempt.app.to_string())))
}

fn details(app: &App) -> Markup {
    let holding = |held: &heddle_api::model::Holding| {
        (held.containers > 0).then(|| format!("{} in {}", held.size, counted(held.containers, "container")))
    };
    let given = |text: String| Some(text).filter(|text| !text.is_empty());
    facts([
        ("User", Some(app.user.clone())),
        ("Type", Some(app.kind.clone())),
        ("Priority", Some(app.priority.to_string())),
        ("Tags", given(app.tags.join(", "))),
        ("Label", app.label.clone().and_then(given)),
        ("Progress", Some(format!("{:.0}%", app.progress * 100.0))),
        ("Submitted", Some(moment(app.submitted_at))),
        ("Ended", app.finished_at.map(moment)),
        ("Elapsed", Some(span(app.elapsed_millis))),
        ("Lifetime ends", app.expires_at.map(moment)),
        ("Holds", holding(&app.usage.used)),
        ("Asks for", holding(&app.usage.pending)),
        ("GiB-seconds", Some(grouped(app.resource_seconds.mb / 1024))),
        ("Vcore-seconds", Some(grouped(app.resource_seconds.vcores))),
        ("Preempted", (app.preempted_containers > 0).then(|| counted(app.preempted_containers, "container"))),
    ])
}

fn explanation(why: &Explanation) -> Markup {
    html! {
        section.card #why {
            h2 { @if why.waiting { "Waiting for " (span(why.waiting_millis)) } @else { "Not waiting" } }
            div.padded {
                @if !why.waiting { p { (why.summary) } }
                @for wait in &why.waits {
                    div.notice.(if wait.can_ever_run { "warn" } else { "bad" }) {
                        strong { (wait.headline) } " " code { (wait.reason) }
                        (facts(wait.facts().filter(|(name, _)| *name != "Setting").map(|(name, value)| (name, Some(value)))))
                        @if let Some(setting) = &wait.setting { p { "Set by " code { (setting) } } }
                    }
                }
                @if why.waits.len() == MAX_WAITS { p.faint { "These are the first " (MAX_WAITS) " requests. More may wait." } }
                @for (title, note) in why.notes() { p { strong { (title) ". " } (note) } }
            }
        }
    }
}

fn history(past: &CallResult<AppHistory>) -> Markup {
    html! {
        section.card #past {
            h2 { "Asked and used" }
            @match past {
                Err(why) => div.padded { p.notice.bad { (why.message) } },
                Ok(past) => {
                    div.padded {
                        (charts::over_time(&past.series))
                        @for wait in past.waits.iter().filter(|wait| wait.millis >= 1000) { p { "Waited " (span(wait.millis)) ": " (wait.headline) " " code { (wait.reason) } } }
                    }
                    @if !past.containers.is_empty() { (usage::sizes(&past.containers, false)) }
                }
            }
        }
    }
}

fn log_link(place: &Place, app: &App, container: &Container) -> Markup {
    html! { a href=(place.to(&app_logs(&app.id), &[("containers", &container.id)])) { "logs" } }
}

fn attempts(place: &Place, app: &App) -> Markup {
    html! {
        div.scroll { table {
            (head(&["Attempt", "State", "Started", "ApplicationMaster", "Diagnostics"]))
            tbody { @for attempt in app.attempts.iter().rev() {
                tr {
                    td { code { (attempt.id) } }
                    td { (state(&attempt.state)) }
                    td { (moment(attempt.started_at)) }
                    td { @if let Some(container) = &attempt.am_container { (container.node) " " (log_link(place, app, container)) } }
                    td.why { (shortened(&attempt.diagnostics)) }
                }
            } }
        } }
    }
}

fn container_table(place: &Place, app: &App, containers: &[Container], now: u64) -> Markup {
    html! {
        div.scroll { table {
            (head(&["Container", "Node", "Size", ">Priority", "Locality", ">Age", "Logs"]))
            tbody { @for container in containers {
                tr {
                    td { code { (container.id) } @if container.is_am { " " span.badge.plain { "AM" } } }
                    td.wrap { (container.node) }
                    td { (container.size) }
                    td.number { (container.priority) }
                    td { (container.locality) }
                    td.number { (span(now.saturating_sub(container.granted_at))) }
                    td { (log_link(place, app, container)) }
                }
            } }
        } }
    }
}

fn preemptions(place: &Place, app: &App, record: &Preemptions) -> Markup {
    let party = |id: &str| html! { @if id == app.id { "this application" } @else { a href=(app_link(place, id)) { (id) } } };
    html! {
        @if !record.kills.is_empty() {
            section.card {
                h2 { @if record.kills.len() < KILLS_SHOWN { "Preemptions" } @else { "The last " (KILLS_SHOWN) " preemptions" } }
                div.scroll { table {
                    (head(&["When", "Taken from", "For", "Size", ">Work lost", "Because"]))
                    tbody { @for kill in &record.kills {
                        tr {
                            td { (moment(kill.at)) }
                            td { (party(&kill.app)) }
                            td { @if let Some(id) = &kill.for_app { (party(id)) } }
                            td { (kill.size) }
                            td.number { (span(kill.lost_millis)) }
                            td.why { (kill.cause) }
                        }
                    } }
                } }
            }
        }
    }
}
