//! `/cluster/usage` and `/cluster/waste`: who held what, and who held more than they used.

use heddle_api::model::{UsageRow, WasteReport, WasteRow};
use heddle_service::{Freshness, Grouping};
use maud::{Markup, html};

use super::charts::{gaps, over_time};
use super::frame::{Place, Tab};
use super::parts::{choices, head, pager, shortened};
use crate::call::{Call, Reply};

const ROWS_SHOWN: usize = 50;
const USUAL_GROUPINGS: [Grouping; 2] = [Grouping::User, Grouping::Queue];

fn periods(place: &Place) -> Markup {
    choices(
        place,
        &["since", "until"],
        &[("Hour", "since", "1h"), ("Day", "since", "1d"), ("Week", "since", "7d"), ("Month", "since", "")],
    )
}

/// What was held, with what was used inside it, against the largest row.
fn gauge(held: f64, used: f64, most: f64) -> Markup {
    let width = |part: f64| format!("{:.2}%", (part * 100.0 / most.max(1.0)).clamp(0.0, 100.0));
    html! {
        td.share { svg.bar aria-hidden="true" { rect.promised width=(width(held)) height="100%" {} rect.within width=(width(used)) height="100%" {} } }
    }
}

pub async fn usage(call: &Call) -> Reply {
    let (user, period, offset) =
        (call.user().await?, call.period("30d")?, call.query.number("offset")?.unwrap_or(0));
    let by = Some(call.query.choices("by", &Grouping::ALL)?)
        .filter(|by| !by.is_empty())
        .unwrap_or(USUAL_GROUPINGS.into());
    let named = Vec::from_iter(by.iter().map(Grouping::to_string)).join(",");
    let report = call.service.usage(&user, period.clone(), by, Freshness::Written).await?;
    let series =
        call.service.queue_series(&call.viewer().await?, "root".into(), period, Freshness::Written).await;
    call.page(Tab::Usage, "Usage".into(), move |_, place| {
        let groupings = report.groupings();
        let names = Vec::from_iter(groupings.iter().map(|(name, _)| name[..1].to_uppercase() + &name[1..]));
        let titles = Vec::from_iter(names.iter().map(String::as_str).chain(["Allocated and used"]).chain(UsageRow::TITLES));
        let most = report.rows.iter().map(|row| row.allocated_mb_seconds).max().unwrap_or(0) as f64;
        let given = |name| (name, place.query.one(name).unwrap_or(""));
        html! {
            section.card {
                div.tools { h1 { "Usage" small { (report.coverage.sentence()) } } (periods(place)) }
                div.padded { (gaps(&report.coverage)) @if let Ok(series) = &series { (over_time(series)) } }
            }
            section.card #rows {
                div.tools {
                    (choices(place, &["by"], &[("User and queue", "by", ""), ("User", "by", "user"), ("Queue", "by", "queue"), ("Day", "by", "day"), ("Tag", "by", "tag"), ("Name", "by", "name")]))
                    a.button href=(place.to("/heddle/v1/usage", &[("format", "csv"), ("by", &named), given("since"), given("until")])) { "CSV" }
                }
                @if report.rows.is_empty() { p.empty { "Nothing ran or waited in this period." } } @else {
                    div.scroll { table {
                        (head(&titles))
                        tbody { @for row in report.rows.iter().skip(offset).take(ROWS_SHOWN) { tr {
                            @for (_, of) in &groupings { td.wrap { (shortened(&of(row).unwrap_or_default())) } }
                            (gauge(row.allocated_mb_seconds as f64, row.used_mb_seconds.unwrap_or(0) as f64, most))
                            @for cell in row.cells() { td.number { (cell) } }
                        } } }
                    } }
                    (pager(place, offset, ROWS_SHOWN, report.rows.len()))
                }
            }
        }
    })
    .await
}

pub async fn waste(call: &Call) -> Reply {
    let (user, offset) = (call.user().await?, call.query.number("offset")?.unwrap_or(0));
    let min_runs = call.query.number::<u32>("minRuns")?.unwrap_or(WasteReport::USUAL_MIN_RUNS);
    let report = call.service.waste(&user, call.period("30d")?, min_runs.into(), Freshness::Written).await?;
    call.page(Tab::Waste, "Waste".into(), move |_, place| {
        let shown = Vec::from_iter(report.rows.iter().skip(offset).take(ROWS_SHOWN).cloned());
        html! {
            section.card {
                div.tools {
                    h1 { "Waste" small { (report.coverage.sentence()) } }
                    (choices(place, &["minRuns"], &[("Recurring jobs", "minRuns", ""), ("All jobs", "minRuns", "1")]))
                    (periods(place))
                }
                @if !report.coverage.gaps.is_empty() { div.padded { (gaps(&report.coverage)) } }
                @if report.rows.is_empty() { p.empty { "No such job has been measured. Only Heddle's agents measure containers." } } @else {
                    (sizes(&shown, true))
                    (pager(place, offset, ROWS_SHOWN, report.rows.len()))
                }
            }
        }
    })
    .await
}

/// Asked against used, for each kind of container.
pub fn sizes(rows: &[WasteRow], with_jobs: bool) -> Markup {
    let titles = Vec::from_iter(
        with_jobs.then_some("Job").into_iter().chain(WasteRow::TITLES).chain(["Peak of asked", "To change"]),
    );
    html! {
        div.scroll { table {
            (head(&titles))
            tbody { @for row in rows { tr {
                @if with_jobs { td.wrap { (shortened(&row.name)) small { (row.user) ", " (heddle_api::text::counted(row.runs, "run")) } } }
                @for (at, cell) in row.cells().iter().enumerate() { td.number[at > 0] { (cell) } }
                (gauge(row.mb as f64, row.peak_mb as f64, row.mb as f64))
                td {
                    @if let Some(warning) = row.warning() { div { span.badge.bad { (warning) } } }
                    @for setting in &row.settings { div { code { (setting) } } }
                }
            } } }
        } }
    }
}
