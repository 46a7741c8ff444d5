use std::fmt::Display;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use heddle_loadtest::{Error, Options, compare, html};
use serde::Serialize;

#[global_allocator]
static MEMORY: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true)]
struct CommandLine {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    options: Options,
}

#[derive(Subcommand)]
enum Command {
    Compare(Box<compare::Options>),
    /// The bare TCP echo that `compare` starts
    #[command(hide = true)]
    Echo {
        port: u16,
    },
}

fn main() -> ExitCode {
    let CommandLine { command, options } = CommandLine::parse();
    let outcome = match command {
        None => run(&options),
        Some(Command::Compare(options)) => {
            compare::run(&options).inspect(|it| show(it, options.json)).map(|it| it.passed)
        }
        Some(Command::Echo { port }) => compare::serve_echo(port).map(|()| true),
    };
    match outcome {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("heddle-loadtest: {error}");
            ExitCode::from(2)
        }
    }
}

/// Returns whether every check passed.
fn run(options: &Options) -> Result<bool, Error> {
    if let Some(folder) = &options.write_config {
        heddle_loadtest::write_config(options, folder)?;
        println!("Start the server with: heddle serve --conf {}", folder.display());
        return Ok(true);
    }
    let page = options.html.as_deref();
    page.map(html::require_writable).transpose()?;
    if let Some(latency) = options.find_limit {
        let limit = heddle_loadtest::find_limit(options, latency)?;
        show(&limit, options.json);
        return page.map(|page| html::write_limit(page, &limit)).transpose().map(|_| limit.passed);
    }
    let report = heddle_loadtest::run(options)?;
    show(&report, options.json);
    page.map(|page| html::write_report(page, &report)).transpose().map(|_| report.passed)
}

fn show(report: &(impl Serialize + Display), as_json: bool) {
    if as_json {
        println!("{:#}", serde_json::json!(report));
    } else {
        print!("{report}");
    }
}
