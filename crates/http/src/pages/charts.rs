//! Use over time, and the choice of its period.

use heddle_actors::cluster::CallResult;
use heddle_api::model::{Coverage, Point, Series};
use heddle_api::text::{memory, moment, span};
use heddle_service::Freshness;
use maud::{Markup, html};

use super::frame::Place;
use super::parts::choices;
use crate::call::Call;
use crate::fault::Fault;

const GAPS_SHOWN: usize = 3;

struct Chart {
    title: &'static str,
    /// What was held, and what of that was used.
    of: fn(&Point) -> (f64, Option<f64>),
    shown: fn(f64) -> String,
    tone: &'static str,
}

fn count(figure: f64) -> String {
    if figure < 10.0 {
        format!("{}", (figure * 10.0).round() / 10.0)
    } else {
        heddle_api::text::grouped(figure as i64)
    }
}

const CHARTS: [Chart; 3] = [
    Chart {
        title: "Memory",
        of: |it| (it.allocated_mb, it.used_mb),
        shown: |mb| memory(mb.round() as i64),
        tone: "promised",
    },
    Chart {
        title: "Virtual cores",
        of: |it| (it.allocated_vcores, it.used_vcores),
        shown: count,
        tone: "promised",
    },
    Chart {
        title: "Waiting containers",
        of: |it| (it.waiting_containers, None),
        shown: count,
        tone: "borrowed",
    },
];

impl Chart {
    fn draw(&self, series: &Series) -> Markup {
        let Series { coverage: Coverage { since, until, gaps }, step_millis: step, points } = series;
        let most =
            points.iter().map(self.of).map(|(held, used)| held.max(used.unwrap_or(0.0))).fold(0.0, f64::max);
        let end = (*until).max(since + 1);
        let across = |millis: u64| millis as f64 * 100.0 / (end - since) as f64;
        let bar = |tone: &str, at: u64, figure: f64| {
            let height = if most > 0.0 { figure * 100.0 / most } else { 0.0 };
            let [from, to] = [at, at + step].map(|it| across(it.clamp(*since, end) - since));
            let [x, width, y, height] =
                [from, (to - from - 0.15).max(0.5), 100.0 - height, height].map(|it| format!("{it:.2}%"));
            html! { rect.(tone) x=(x) y=(y) width=(width) height=(height) {} }
        };
        let length = if end - since > 86_400_000 { 10 } else { 16 };
        html! {
            figure.chart {
                figcaption { (self.title) small { "highest mean " ((self.shown)(most)) } }
                svg role="img" aria-label={ (self.title) " over time, with a highest mean of " ((self.shown)(most)) } {
                    @for gap in gaps {
                        @let start = gap.since.max(*since);
                        rect.gap x={ (across(start - since)) "%" } width={ (across(gap.until.saturating_sub(start)).max(0.3)) "%" } height="100%" { title { (gap.sentence()) } }
                    }
                    @for point in points {
                        @let (held, used) = (self.of)(point);
                        g {
                            title { (moment(point.at)) ": " ((self.shown)(held)) @if let Some(used) = used { ", of which " ((self.shown)(used)) " used" } }
                            (bar(self.tone, point.at, held))
                            @if let Some(used) = used { (bar("within", point.at, used)) }
                        }
                    }
                }
                div.axis { small { (format!("{:.length$}", moment(*since))) } small { (format!("{:.length$}", moment(*until))) " UTC" } }
            }
        }
    }
}

pub fn gaps(coverage: &Coverage) -> Markup {
    html! { @for gap in coverage.gaps.iter().take(GAPS_SHOWN) { p.notice.warn { (gap.sentence()) } } }
}

pub fn over_time(series: &Series) -> Markup {
    let is_measured = series.points.iter().any(|point| point.used_mb.is_some());
    html! {
        div.charts { @for chart in &CHARTS { (chart.draw(series)) } }
        ul.legend.of-charts aria-label="Key to the charts" {
            li.promised { "allocated" }
            @if is_measured { li.within { "used" } } @else { li.room { "use is unknown: no agent has measured it" } }
            @if !series.coverage.gaps.is_empty() { li.gap { "a gap in the history" } }
            li.plain { "each bar is the mean of " (span(series.step_millis).split(' ').next().unwrap_or_default()) }
        }
    }
}

/// A queue's past in the period that the address names. `None` if the server keeps no history.
pub async fn recall(call: &Call, path: &str) -> Result<Option<CallResult<Series>>, Fault> {
    if !call.service.keeps_history() {
        return Ok(None);
    }
    Ok(Some(
        call.service
            .queue_series(&call.viewer().await?, path.to_owned(), call.period("1h")?, Freshness::Written)
            .await,
    ))
}

pub fn past_of_queue(place: &Place, title: &str, series: &CallResult<Series>) -> Markup {
    html! {
        section.card #past {
            div.tools {
                h1 { (title) }
                (choices(place, &["since", "until"], &[("Hour", "since", ""), ("Day", "since", "1d"), ("Month", "since", "30d")]))
            }
            div.padded { @match series { Ok(series) => (over_time(series)), Err(why) => p.notice.bad { (why.message) } } }
        }
    }
}
