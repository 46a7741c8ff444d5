//! The command line. Each subcommand has a file.

mod agent;
mod check;
mod import;
mod log;
mod serve;
mod simulate;
mod tune;
mod values;
mod workload;
mod yarn;

use std::env;
use std::error::Error;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use heddle_agent::keeper;

use crate::serve::watchdog;

/// An error is printed, and gives exit status 1.
type Outcome = Result<ExitCode, Box<dyn Error>>;

/// A cluster resource scheduler that replaces Hadoop YARN.
#[derive(Parser)]
#[command(name = "heddle", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the scheduler
    #[command(alias = "resourcemanager")]
    Serve(serve::Arguments),
    /// Run containers on this machine
    #[command(alias = "nodemanager")]
    Agent(serve::Daemon),
    #[command(name = keeper::SUBCOMMAND, hide = true)]
    KeepContainer {
        /// Only for `ps` to show
        container: String,
    },
    #[command(name = watchdog::SUBCOMMAND, hide = true)]
    WatchLeader(serve::Daemon),
    /// Replay a workload under other configurations, or play a story, on a virtual clock
    Simulate(simulate::Arguments),
    /// Search by replay for the settings, or the fewest nodes, that meet your goals
    Tune(tune::Arguments),
    /// Validate a configuration folder or file, and print its queues
    Check(check::Arguments),
    /// Make a store for `heddle serve` from that of a stopped ResourceManager
    Import(import::Arguments),
    #[command(flatten)]
    Yarn(Box<yarn::Command>),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Print the version
    Version,
}

/// They are for the name that the program was called by, which may be `yarn`.
fn completions(shell: clap_complete::Shell) -> Vec<u8> {
    let called = env::args_os().next().map(PathBuf::from).unwrap_or_default();
    let name = called.file_name().and_then(|name| name.to_str()).unwrap_or("heddle");
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), name, &mut script);
    script
}

/// A reader that has seen enough, such as `head`, is no error.
fn print(output: &[u8]) -> Outcome {
    let mut out = io::stdout().lock();
    match out.write_all(output).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(ExitCode::SUCCESS),
    }
}

pub fn run() -> ExitCode {
    let command = Cli::parse_from(yarn::respell(&Cli::command(), env::args_os())).command;
    if !matches!(command, Command::Agent(_) | Command::WatchLeader(_)) {
        crate::huge_pages::allow();
    }
    let outcome = match command {
        Command::Serve(arguments) => serve::run(arguments),
        Command::Agent(arguments) => agent::run(arguments),
        Command::KeepContainer { .. } => keeper::run().map(|()| ExitCode::SUCCESS).map_err(Into::into),
        Command::WatchLeader(daemon) => {
            daemon.begin().and_then(|(source, _)| watchdog::run(&source)).map(|()| ExitCode::SUCCESS)
        }
        Command::Import(arguments) => import::run(arguments),
        Command::Simulate(arguments) => simulate::run(arguments),
        Command::Tune(arguments) => tune::run(arguments),
        Command::Check(arguments) => check::run(&arguments),
        Command::Yarn(command) => Ok(yarn::run(*command)),
        Command::Completions { shell } => print(&completions(shell)),
        Command::Version => print(Cli::command().render_version().as_bytes()),
    };
    outcome.unwrap_or_else(|error| {
        let _ = writeln!(io::stderr(), "heddle: {error}");
        ExitCode::FAILURE
    })
}
