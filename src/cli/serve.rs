//! `heddle serve`

use std::error::Error;
use std::path::PathBuf;
use std::process::{self, ExitCode};
use std::{io, thread};

use heddle_conf::{Source, parse_override};
use tracing_subscriber::EnvFilter;

use super::Outcome;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    daemon: Daemon,
    /// Also run a node agent, which makes a cluster of this one machine
    #[arg(long)]
    agent: bool,
    /// For `heddle-loadtest --serve`: take only the scheduler's settings from the files, and end with standard input
    #[arg(long, hide = true, conflicts_with = "agent")]
    for_load_test: bool,
}

/// What the scheduler and the agent both take.
#[derive(clap::Args)]
pub struct Daemon {
    /// The Hadoop configuration folder [default: $YARN_CONF_DIR, $HADOOP_CONF_DIR, built-in defaults]
    #[arg(long, value_name = "DIR")]
    conf: Option<PathBuf>,
    /// The folder for Heddle's own state
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// A setting that beats the files
    #[arg(short = 'D', value_name = "KEY=VALUE", value_parser = parse_override)]
    overrides: Vec<(String, String)>,
    /// What to log, such as `debug` or `info,heddle_actors=warn`
    #[arg(long, value_name = "FILTER", env = "HEDDLE_LOG", default_value = "info,actix_server=warn")]
    log: String,
}

#[derive(Debug, thiserror::Error)]
#[error("--log {0}: {1}")]
struct BadLogFilter(String, tracing_subscriber::filter::ParseError);

impl Daemon {
    /// Starts the log, and returns where the settings and the state are.
    pub fn begin(self) -> Result<(Source, Option<PathBuf>), Box<dyn Error>> {
        super::log::start(EnvFilter::try_new(&self.log).map_err(|cause| BadLogFilter(self.log, cause))?)?;
        Ok((Source::locate(self.conf, self.overrides), self.data))
    }
}

pub fn run(arguments: Arguments) -> Outcome {
    let (mut source, data) = arguments.daemon.begin()?;
    if arguments.for_load_test {
        source.is_for_load_test = true;
        // A tester that is killed cannot stop its server.
        thread::spawn(|| {
            let _ = io::copy(&mut io::stdin(), &mut io::sink());
            process::exit(1);
        });
    }
    actix::System::new().block_on(crate::serve::run(source, data, arguments.agent))?;
    Ok(ExitCode::SUCCESS)
}
