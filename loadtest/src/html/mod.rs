//! A report as one page that needs no other file.

mod chart;

use std::fs::{self, OpenOptions};
use std::path::Path;
use std::time::SystemTime;
use std::{env, fmt};

use chart::{Line, chart};
use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::Error;
use crate::limit::{Limit, Step, StepFigures};
use crate::report::Report;
use crate::stats::{Percentiles, Sample};

/// Finds out before a long test that its report could not be written. An earlier report stays until then.
pub fn require_writable(path: &Path) -> Result<(), Error> {
    let is_new = !path.exists();
    let opened = OpenOptions::new().append(true).create(true).open(path);
    let outcome = opened.and_then(|_| if is_new { fs::remove_file(path) } else { Ok(()) });
    outcome.map_err(|cause| Error::Write { path: path.into(), cause })
}

pub fn write_report(path: &Path, report: &Report) -> Result<(), Error> {
    write(path, run(report))
}

pub fn write_limit(path: &Path, limit: &Limit) -> Result<(), Error> {
    let line = |name, figure: fn(StepFigures) -> Option<f64>| {
        let point = |step: &Step| Some((f64::from(step.nodes), figure(step.figures?)?));
        Line { name, points: limit.steps.iter().filter_map(point).collect() }
    };
    let allowed = limit.steps.iter().map(|step| (f64::from(step.nodes), limit.latency_ms)).collect();
    let latencies = [
        line("heartbeat", |it| it.heartbeat_p99_ms),
        line("allocate", |it| it.allocate_p99_ms),
        Line { name: "allowed", points: allowed },
    ];
    let rates = [
        line("heartbeats", |it| Some(it.heartbeats_per_second)),
        line("allocations", |it| Some(it.allocations_per_second)),
    ];
    let body = html! {
        @for sentence in limit.answer() { p { (sentence) } }
        .charts { (chart("Rate a second", "nodes", &rates)) (chart("99th percentile, ms", "nodes", &latencies)) }
        (table(Step::TITLES, limit.steps.iter().map(Step::cells)))
        @if let Some(report) = &limit.report { h2 { "The largest step that held" } (run(report)) }
    };
    write(path, body)
}

fn write(path: &Path, body: Markup) -> Result<(), Error> {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "Heddle load test" }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                h1 { "Load test" }
                p { code { (command()) } br; "Version " (env!("CARGO_PKG_VERSION")) ", " (humantime::format_rfc3339_seconds(SystemTime::now())) }
                (body)
            }
        }
    };
    fs::write(path, page.into_string()).map_err(|cause| Error::Write { path: path.into(), cause })
}

fn command() -> String {
    let flags = env::args_os().skip(1).map(|flag| format!(" {}", flag.display()));
    flags.fold("heddle-loadtest".into(), |command, flag| command + &flag)
}

fn table<const N: usize>(titles: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> Markup {
    html! {
        table {
            tr { @for title in titles { th { (title) } } }
            @for row in rows { tr { @for cell in row { td { (cell) } } } }
        }
    }
}

fn milliseconds(times: Option<Percentiles>) -> [String; 4] {
    let shown = |it: Percentiles| [it.p50, it.p90, it.p99, it.max].map(|ms| format!("{ms:.1}"));
    times.map_or(["-"; 4].map(String::from), shown)
}

fn run(report: &Report) -> Markup {
    let Report { nodes, apps, seconds, heartbeats_per_second, allocations_per_second, .. } = report;
    let latencies = [
        ("Heartbeat", report.heartbeat_latency_ms),
        ("Allocate", report.allocate_latency_ms),
        ("Ask to grant", report.wait_ms),
    ];
    let latencies = latencies.map(|(name, times)| {
        let [p50, p90, p99, max] = milliseconds(times);
        [name.into(), p50, p90, p99, max]
    });
    let queues = report.queues.iter().map(|it| {
        let [p50, _, p99, _] = milliseconds(it.wait_ms);
        let [apps, allocations, preempted] =
            [it.apps.into(), it.allocations, it.preempted].map(|count| count.to_string());
        [it.queue.clone(), apps, allocations, preempted, p50, p99, it.longest_unmet_ms.to_string()]
    });
    html! {
        p {
            (format!("{nodes} nodes and {apps} applications for {seconds:.0} s: "))
            strong { (format!("{heartbeats_per_second:.0} heartbeats and {allocations_per_second:.0} allocations a second")) }
            @if report.passed { ". Every check passed." } @else { "." }
            @if let Some(server) = &report.server {
                (format!(" The server took {:.1} CPU-seconds and {:.0} MiB.", server.cost.cpu_seconds, server.resident_mib))
            }
        }
        @if !report.passed { p.warning { strong { "A check failed, so these figures may be wrong." } " See Checks below." } }
        @if let Some(warning) = report.tester.warning() { p.warning { (warning) } }
        .charts { (timeline(&report.timeline)) }
        (table(["Latency, ms", "p50", "p90", "p99", "max"], latencies))
        h2 { "Checks" }
        pre { (fmt::from_fn(|f| report.write_checks(f))) }
        h2 { "Queues" }
        (table(["Queue", "Applications", "Allocations", "Preempted", "Wait p50 ms", "Wait p99 ms", "Longest unmet ms"], queues))
    }
}

fn timeline(samples: &[Sample]) -> Markup {
    let line = |name, figure: &dyn Fn(&Sample) -> Option<f64>| Line {
        name,
        points: samples.iter().filter_map(|sample| Some((sample.seconds, figure(sample)?))).collect(),
    };
    let latency = |of: fn(&Sample) -> Option<Percentiles>| {
        [line("median", &|it| Some(of(it)?.p50)), line("99th percentile", &|it| Some(of(it)?.p99))]
    };
    let rates = [
        line("heartbeats", &|it| Some(it.heartbeats_per_second)),
        line("allocations", &|it| Some(it.allocations_per_second)),
    ];
    html! {
        (chart("Rate a second", "seconds", &rates))
        (chart("Percent of the cluster in use", "seconds", &[line("in use", &|it| Some(it.percent_full))]))
        (chart("Heartbeat latency, ms", "seconds", &latency(|it| it.heartbeat_latency_ms)))
        (chart("Allocate latency, ms", "seconds", &latency(|it| it.allocate_latency_ms)))
    }
}
