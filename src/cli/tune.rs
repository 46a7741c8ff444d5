//! `heddle tune`

use std::path::PathBuf;
use std::time::Duration;

use heddle_conf::{Source, parse_override};
use heddle_simulate::{Goal, Question};
use indicatif::{ProgressBar, ProgressStyle};

use super::values::read_seconds;
use super::workload::{self, Past};
use super::{Outcome, print};

#[derive(clap::Args)]
pub struct Arguments {
    /// A workload's file, as for `heddle simulate`
    #[arg(value_name = "WORKLOAD")]
    path: Option<PathBuf>,
    /// Such as "production waits under 1m for 95% of its containers", "adhoc waits under 20s on average" or
    /// "etl finishes under 1h for 90% of its applications". Repeat it for several
    #[arg(long, required = true)]
    goal: Vec<Goal>,
    /// The folder with the current files [default: $YARN_CONF_DIR, $HADOOP_CONF_DIR]
    #[arg(long, value_name = "DIR")]
    conf: Option<PathBuf>,
    /// A setting that beats the files
    #[arg(short = 'D', value_name = "KEY=VALUE", value_parser = parse_override)]
    overrides: Vec<(String, String)>,
    /// Keep the settings, and search for the fewest nodes
    #[arg(long)]
    fewest_nodes: bool,
    /// For how long to search
    #[arg(long, value_name = "TIME", default_value = "2m", value_parser = read_seconds)]
    budget: u32,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    past: Past,
}

pub fn run(
    Arguments { path, goal: goals, conf, overrides, fewest_nodes, budget, json, past }: Arguments,
) -> Outcome {
    if let Some(file) = conf.as_ref().filter(|path| path.is_file()) {
        return Err(format!("--conf: give the folder that holds {}.", file.display()).into());
    }
    let source = Source::locate(conf, overrides);
    let loaded = heddle_conf::load(&source)?;
    let (_, workload) = workload::read(path.as_deref(), &past, source.dir.clone())?;
    let progress = ProgressBar::new(u64::from(budget) * 1000);
    progress.set_style(ProgressStyle::with_template("Searching {wide_bar} {elapsed} {msg}")?);
    progress.enable_steady_tick(Duration::from_millis(500));
    let question = Question {
        workload,
        source,
        loaded,
        goals,
        fewest_nodes,
        budget: Duration::from_secs(budget.into()),
    };
    let answer = heddle_simulate::tune(&question, &progress);
    progress.finish_and_clear();
    let answer = answer.map_err(|why| heddle_api::text::plain(&why.to_string()))?;
    print(if json { serde_json::to_string_pretty(&answer)? + "\n" } else { answer.to_string() }.as_bytes())
}
