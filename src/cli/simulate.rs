//! `heddle simulate`

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use heddle_api::text::counted;
use heddle_conf::{Loaded, Source, parse_override};
use heddle_simulate::{Best, Comparison, MAX_NODES, Options, ReplaySetup, Workload};
use indicatif::{ProgressBar, ProgressStyle};

use super::workload::{self, Past};
use super::{Outcome, print};

const WORKLOADS: &str = "For a workload";
const MAX_RUNS: usize = 64;

#[derive(clap::Args)]
pub struct Arguments {
    /// A workload's file: a trace from `heddle trace`, a saved reply of /ws/v1/cluster/apps, or an SLS or Rumen
    /// trace. Or a story's folder, with steps.json and conf/
    path: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Check the scheduler's accounts after every step, and fail if they disagree
    #[arg(long, help_heading = "For a story", conflicts_with_all = ["Replays", "since"])]
    audit: bool,
    #[command(flatten)]
    replays: Replays,
    #[command(flatten)]
    past: Past,
}

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = WORKLOADS)]
struct Replays {
    /// A configuration folder or file. Repeat it to compare [default: $YARN_CONF_DIR, $HADOOP_CONF_DIR, built-in defaults]
    #[arg(long, value_name = "[NAME=]PATH")]
    conf: Vec<String>,
    /// A setting that beats the files, in every configuration
    #[arg(short = 'D', value_name = "KEY=VALUE", value_parser = parse_override)]
    overrides: Vec<(String, String)>,
    /// The number of nodes. Give several, as in 80,100,120, to compare [default: the workload's]
    #[arg(long, value_name = "N", value_delimiter = ',', value_parser = clap::value_parser!(u32).range(1..=MAX_NODES as i64))]
    nodes: Vec<u32>,
    /// Each node's memory, in MiB [default: the workload's]
    #[arg(long, value_name = "M", value_parser = clap::value_parser!(i32).range(1..))]
    node_mb: Option<i32>,
    /// Each node's virtual cores [default: the workload's]
    #[arg(long, value_name = "V", value_parser = clap::value_parser!(i32).range(1..))]
    node_vcores: Option<i32>,
    /// Submit one of the workload's queues under another name
    #[arg(long, value_name = "OLD=NEW", value_parser = parse_override)]
    map_queue: Vec<(String, String)>,
    /// Also write the comparison as one page, with charts
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

pub fn run(Arguments { path, json, audit, replays, past }: Arguments) -> Outcome {
    let Some(path) = path.clone().filter(|path| path.is_dir()) else {
        return compare(path.as_deref(), &past, &replays, json);
    };
    if replays != Replays::default() {
        return Err(format!(
            "{} is a folder, and so a story, which brings its own nodes and conf/.",
            path.display()
        )
        .into());
    }
    let played = heddle_simulate::play(&path, Options { shortcuts: true, audit })?;
    if json {
        return print((serde_json::to_string_pretty(&played)? + "\n").as_bytes());
    }
    let seen = (1..)
        .zip(&played.observations)
        .map(|(at, it)| format!("Observation {at}, at {} s\n\n{it}", it.second));
    let refused = played.refusals.iter();
    let refused = refused
        .map(|it| format!("Step {} was refused: {}\n", it.step, it.why.replace(char::is_control, " ")));
    print(seen.chain(refused).collect::<String>().as_bytes())
}

impl Replays {
    /// Each is named for its folder or file, unless it is given a name or two would have the same.
    fn configurations(&self) -> Result<Vec<(String, Loaded)>, heddle_conf::Report> {
        if self.conf.is_empty() {
            let loaded = heddle_conf::load(&Source::locate(None, self.overrides.clone()))?;
            return Ok(vec![(loaded.scheduler.kind.name().to_owned(), loaded)]);
        }
        let last_part =
            |path: &str| Path::new(path).file_name().map(|name| name.to_string_lossy().into_owned());
        let load = |given: &String| {
            let (name, path) = match given.split_once('=').filter(|_| !Path::new(given).exists()) {
                Some((name, path)) => (Some(name.to_owned()), path),
                None if self.conf.iter().filter(|it| last_part(it) == last_part(given)).count() > 1 => {
                    (None, &**given)
                }
                None => (last_part(given), &**given),
            };
            Ok((
                name.unwrap_or_else(|| given.clone()),
                heddle_conf::load_path(Path::new(path), None, &self.overrides)?,
            ))
        };
        self.conf.iter().map(load).collect()
    }

    /// Every configuration on every size of cluster.
    fn settings(&self, configurations: &[(String, Loaded)], workload: &Workload) -> Vec<ReplaySetup> {
        let sizes: Vec<_> = self.nodes.iter().map(|&nodes| Some(nodes as usize)).collect();
        let sizes = if sizes.is_empty() { vec![None] } else { sizes };
        let setting = |(name, loaded): &(String, Loaded), size| {
            let nodes = workload.cluster(size, self.node_mb.map(i64::from), self.node_vcores.map(i64::from));
            let name = match (configurations.len(), sizes.len()) {
                (_, 1) => name.clone(),
                (1, _) => counted(nodes.len(), "node"),
                _ => format!("{name}, {}", counted(nodes.len(), "node")),
            };
            let renamed =
                self.map_queue.iter().map(|(old, new)| (old.as_str().into(), new.trim().into())).collect();
            ReplaySetup { name, loaded: loaded.clone(), nodes, renamed, keeps_timings: false }
        };
        configurations.iter().flat_map(|it| sizes.iter().map(|&size| setting(it, size))).collect()
    }
}

fn holds_other_than_a_page(path: &Path) -> bool {
    const START: &[u8] = b"<!DOCTYPE html";
    let mut start = Vec::new();
    let read = path.is_file().then(|| File::open(path)?.take(START.len() as u64).read_to_end(&mut start));
    read.is_some_and(|read| read.is_err() || !start.is_empty() && !start.eq_ignore_ascii_case(START))
}

fn compare(file: Option<&Path>, past: &Past, replays: &Replays, json: bool) -> Outcome {
    if replays.conf.len().max(1) * replays.nodes.len().max(1) > MAX_RUNS {
        return Err(format!("one comparison has at most {MAX_RUNS} runs.").into());
    }
    if let Some(page) = replays.html.as_ref().filter(|page| holds_other_than_a_page(page)) {
        return Err(format!(
            "--html: {} exists and is not a web page, so it is not replaced.",
            page.display()
        )
        .into());
    }
    let configurations = replays.configurations()?;
    let (file, mut workload) = workload::read(file, past, replays.conf.first().map(PathBuf::from))?;
    let is_named = |queue: &str| {
        workload.jobs.iter().any(|it| *it.queue == *queue || it.asked_for.as_deref() == Some(queue))
    };
    if let Some((queue, _)) = replays.map_queue.iter().find(|(old, _)| !is_named(old)) {
        return Err(format!("--map-queue: the workload has no queue {queue}.").into());
    }
    if !replays.nodes.is_empty() && replays.node_mb.is_some() && replays.node_vcores.is_some() {
        workload.estimates.retain(|estimate| !estimate.starts_with("Cluster:"));
    }
    let (apps, containers) = (workload.jobs.len(), workload.tasks());
    let settings = replays.settings(&configurations, &workload);
    let progress = ProgressBar::new(((apps + containers) * settings.len()) as u64);
    progress.set_style(ProgressStyle::with_template("Replaying {wide_bar} {percent:>3}% {elapsed}")?);
    let runs = heddle_simulate::replay(&workload, &settings, &progress);
    progress.finish_and_clear();
    let runs = runs?;
    let Workload { source, estimates, .. } = workload;
    let comparison = Comparison { file, source, apps, containers, estimates, best: Best::of(&runs), runs };
    let text = if json { serde_json::to_string_pretty(&comparison)? + "\n" } else { comparison.to_string() };
    let printed = print(text.as_bytes())?;
    if let Some(page) = &replays.html {
        std::fs::write(page, comparison.page()).map_err(|cause| format!("{}: {cause}", page.display()))?;
    }
    Ok(printed)
}
