//! The commands that talk to a running server, in the spellings of Hadoop's `yarn`.

mod application;
mod attempt;
pub mod client;
mod explain;
mod failover;
mod logs;
mod node;
mod plan;
mod queue;
mod rmadmin;
mod run;
mod scheduler;
mod spelling;
mod text;
mod top;
mod trace;
mod usage;

use std::process::ExitCode;

use client::Failure;
pub use spelling::respell;

/// Hadoop's `yarn` script exits with 255 for everything. These let a script tell the cases apart.
const REFUSED: u8 = 1;
const NO_SERVER: u8 = 3;
const INCOMPLETE: u8 = 4;

type Done = Result<(), Failure>;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run copies of a command on the cluster, and print their output
    Run(run::Arguments),
    /// Print an application's logs, while it runs or after
    Logs(Box<logs::Arguments>),
    /// Say why an application waits, and what to change
    Explain(explain::Arguments),
    /// Say what a refresh to a new configuration would do, and change nothing
    Plan(plan::Arguments),
    /// Record the cluster's workload, for `heddle simulate`
    Trace(trace::Arguments),
    /// Say who held, used and waited for how much, and what it cost
    Usage(usage::Usage),
    /// Rank recurring jobs by what they hold and do not use, and suggest sizes
    Waste(usage::Waste),
    /// Draw the queue tree, with usage bars
    Scheduler(scheduler::Arguments),
    /// Watch the cluster and its applications
    Top(top::Arguments),
    /// List, show, kill, move and reprioritise applications
    #[command(visible_alias = "app")]
    Application(application::Arguments),
    /// List, show and fail an application's attempts
    Applicationattempt(attempt::Attempts),
    /// List, show and signal containers
    Container(attempt::Containers),
    /// List and show nodes
    Node(node::Nodes),
    /// List and show queues
    Queue(queue::Arguments),
    /// List the cluster's labels
    Cluster(node::Cluster),
    /// Refresh queues and nodes, manage labels, and see or choose which server leads
    Rmadmin(rmadmin::Arguments),
}

pub fn run(command: Command) -> ExitCode {
    let done = match command {
        Command::Run(arguments) => return run::run(arguments),
        Command::Logs(arguments) => logs::run(*arguments),
        Command::Explain(arguments) => explain::run(arguments),
        Command::Plan(arguments) => plan::run(arguments),
        Command::Trace(arguments) => trace::run(arguments),
        Command::Usage(arguments) => usage::usage(arguments),
        Command::Waste(arguments) => usage::waste(arguments),
        Command::Scheduler(arguments) => scheduler::run(arguments),
        Command::Top(arguments) => top::run(arguments),
        Command::Application(arguments) => application::run(arguments),
        Command::Applicationattempt(arguments) => attempt::attempts(arguments),
        Command::Container(arguments) => attempt::containers(arguments),
        Command::Node(arguments) => node::nodes(arguments),
        Command::Queue(arguments) => queue::run(arguments),
        Command::Cluster(arguments) => node::cluster(arguments),
        Command::Rmadmin(arguments) => rmadmin::run(arguments),
    };
    let (status, message) = match done {
        Ok(()) | Err(Failure::ReaderLeft) => return ExitCode::SUCCESS,
        Err(Failure::Refused(message)) => (REFUSED, message),
        Err(Failure::NoServer(message)) => (NO_SERVER, message),
        Err(Failure::Incomplete(message)) => (INCOMPLETE, message),
    };
    eprintln!("heddle: {}", text::paragraph(&message, ""));
    ExitCode::from(status)
}
