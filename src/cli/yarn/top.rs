//! `heddle top`

use std::time::Duration;

use console::{Term, truncate_str};
use heddle_api::model::{App, AppPage, Overview};
use heddle_api::text::{counted, grouped, memory, moment, plain, span};
use serde::Serialize;

use super::Done;
use super::client::{Client, Failure, Target, print};
use super::text::{Table, bar, clipped, paragraph};

/// The summary and the table's head.
const HEAD_LINES: usize = 8;

#[derive(clap::Args)]
pub struct Arguments {
    /// Only these queues, joined by commas
    #[arg(long, value_delimiter = ',')]
    queues: Vec<String>,
    /// Only these users, joined by commas
    #[arg(long, value_delimiter = ',')]
    users: Vec<String>,
    /// Only these types of application, joined by commas
    #[arg(long, value_delimiter = ',')]
    types: Vec<String>,
    /// What comes first
    #[arg(long, default_value = "memory", value_parser = ["memory", "wait", "newest", "oldest"])]
    sort: String,
    /// Seconds between updates
    #[arg(long, value_name = "SECONDS", default_value_t = 3, value_parser = clap::value_parser!(u64).range(1..))]
    delay: u64,
    /// The height to draw to [default: the terminal's]
    #[arg(long)]
    rows: Option<usize>,
    /// The width to draw to [default: the terminal's]
    #[arg(long, value_parser = clap::value_parser!(u16).range(10..))]
    cols: Option<u16>,
    /// Print once and exit, as it does with --json or into a pipe
    #[arg(long)]
    once: bool,
    #[command(flatten)]
    target: Target,
}

#[derive(Serialize)]
struct Screen {
    cluster: Overview,
    apps: Vec<App>,
}

pub fn run(arguments: Arguments) -> Done {
    let Arguments { queues, users, types, sort, delay, rows, cols, once, target } = arguments;
    let (client, terminal) = (target.connect()?, Term::stdout());
    let named = [("queue", &queues), ("user", &users), ("applicationTypes", &types)];
    let named =
        named.into_iter().flat_map(|(name, values)| values.iter().map(move |value| (name, value.trim())));
    let filter: Vec<_> = named.chain([("states", "ACCEPTED,RUNNING"), ("sort", &sort)]).collect();
    if once || client.json || !terminal.is_term() {
        return client
            .show(&look(&client, &filter, rows.unwrap_or(1000))?, |screen| fitted(&draw(screen), cols));
    }
    let mut has_answered = false;
    loop {
        let (height, width) = terminal.size();
        let text = match look(&client, &filter, rows.unwrap_or(height.into())) {
            Ok(screen) => draw(&screen),
            // A restart is worth waiting out.
            Err(Failure::NoServer(why)) if has_answered => paragraph(&why, ""),
            Err(failure) => return Err(failure),
        };
        has_answered = true;
        const HOME_AND_CLEAR: &str = "\x1b[H\x1b[J";
        print(&format!("{HOME_AND_CLEAR}{}", fitted(&text, cols.or(Some(width)))))?;
        std::thread::sleep(Duration::from_secs(delay));
    }
}

fn look(client: &Client, filter: &[(&str, &str)], rows: usize) -> Result<Screen, Failure> {
    let limit = rows.saturating_sub(HEAD_LINES).max(1).to_string();
    let page: AppPage = client.api.get(&["apps"], &[filter, &[("limit", &limit)]].concat())?;
    Ok(Screen { cluster: client.api.get(&["cluster"], &[])?, apps: page.apps })
}

fn fitted(text: &str, width: Option<u16>) -> String {
    text.lines()
        .map(|line| format!("{}\n", truncate_str(line, width.map_or(usize::MAX, usize::from), "")))
        .collect()
}

fn draw(Screen { cluster, apps }: &Screen) -> String {
    let (used, total, counts) = (&cluster.usage.used, &cluster.total, &cluster.apps);
    let nodes =
        cluster.nodes.iter().map(|(state, &count)| format!("{} {}", grouped(count), state.to_lowercase()));
    let nodes =
        if cluster.nodes.is_empty() { "none".to_owned() } else { nodes.collect::<Vec<_>>().join(", ") };
    let reasons =
        cluster.waiting.reasons.iter().map(|count| format!(", {} {}", grouped(count.apps), count.reason));
    let tallies = [
        ("running", counts.running),
        ("accepted", counts.accepted),
        ("finished", counts.finished),
        ("failed", counts.failed),
        ("killed", counts.killed),
    ];
    let summary = [
        plain(&format!(
            "Heddle {}, {} scheduler, up {}, {}",
            cluster.version,
            cluster.scheduler,
            span(cluster.now.saturating_sub(cluster.started_at)),
            moment(cluster.now)
        )),
        format!(
            "Memory   {} {} of {}, {} pending",
            bar(used.size.mb, total.mb, total.mb),
            memory(used.size.mb),
            memory(total.mb),
            memory(cluster.usage.pending.size.mb)
        ),
        format!(
            "Vcores   {} {} of {}, in {}",
            bar(used.size.vcores, total.vcores, total.vcores),
            grouped(used.size.vcores),
            grouped(total.vcores),
            counted(used.containers, "container")
        ),
        plain(&format!(
            "Apps     {}; nodes: {nodes}",
            tallies.map(|(state, count)| format!("{} {state}", grouped(count))).join(", ")
        )),
        plain(&format!("Waiting  {}{}", counted(cluster.waiting.apps, "app"), reasons.collect::<String>())),
    ];
    let mut table = Table::new(&[
        "APPLICATIONID",
        "USER",
        "QUEUE",
        "STATE",
        ">#CONT",
        ">VCORES",
        ">MEM",
        ">%PROGR",
        ">TIME",
        "WAITING",
        "NAME",
    ]);
    for app in apps {
        let waiting = app.waiting.as_ref().map(|wait| format!("{} {}", wait.reason, span(wait.millis)));
        table.row([
            plain(&app.id),
            clipped(&app.user, 12),
            clipped(app.queue.trim_start_matches("root."), 24),
            plain(&app.state),
            grouped(app.usage.used.containers),
            grouped(app.usage.used.size.vcores),
            memory(app.usage.used.size.mb),
            format!("{:.0}", app.progress * 100.0),
            span(app.elapsed_millis),
            plain(&waiting.unwrap_or_default()),
            clipped(&app.name, 60),
        ]);
    }
    format!("{}\n\n{}", summary.join("\n"), table.lines())
}
