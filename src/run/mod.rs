//! `heddle run`: copies of a command, each in a container.
//!
//! The ApplicationMaster is this process, unmanaged. It takes no container, and starts in no time.

mod app;
mod copies;
mod launch;
mod line;
mod master;
mod nodes;
mod output;
mod script;
mod start;
mod waiting;

use std::ffi::OsString;
use std::io::{self, Write};
use std::sync::Arc;

use console::style;
use heddle_api::model::Explanation;
use heddle_api::text::plain;
use heddle_policy::AppId;

/// Heddle failed, not the command. `env` and `timeout` use the same status.
const NOT_RUN: u8 = 125;
/// A shell adds the number of the signal that ended a command to this.
const SIGNALLED: u8 = 128;

pub struct Job {
    pub name: String,
    pub queue: String,
    pub copies: u32,
    pub mb: i32,
    pub vcores: i32,
    pub tags: Vec<String>,
    /// Seconds.
    pub lifetime: Option<u32>,
    /// Each as `NAME=VALUE`.
    pub variables: Vec<String>,
    pub command: Vec<OsString>,
    pub prefix: bool,
    pub quiet: bool,
}

pub struct Scheduler {
    /// The leader's first, then the standbys'.
    pub client_addresses: Vec<String>,
    pub master_addresses: Vec<String>,
    /// It blocks.
    pub explain: Arc<dyn Fn(AppId) -> Option<Explanation> + Send + Sync>,
}

/// Returns the exit status.
pub fn run(job: Job, scheduler: Scheduler) -> u8 {
    let runtime = match tokio::runtime::Builder::new_current_thread().enable_all().build() {
        Ok(runtime) => runtime,
        Err(cause) => return give_up(&cause.to_string()),
    };
    let status = runtime.block_on(app::run(Arc::new(job), scheduler));
    // A thread may be stuck writing to a pipe that nobody reads.
    runtime.shutdown_background();
    status.unwrap_or_else(|why| give_up(&why))
}

pub fn give_up(why: &str) -> u8 {
    say(why);
    NOT_RUN
}

fn say(message: &str) {
    let lines: Vec<_> = message.trim_end().lines().map(|line| plain(&line.replace('\t', "    "))).collect();
    // With the reader of errors gone there is nobody to tell.
    let _ = writeln!(io::stderr(), "{} {}", style("heddle:").for_stderr().dim(), lines.join("\n  "));
}

impl Job {
    fn note(&self, message: &str) {
        if !self.quiet {
            say(message);
        }
    }

    fn called(&self, copy: u32) -> String {
        if self.copies == 1 { "the command".to_owned() } else { format!("copy {copy}") }
    }
}
