//! What to run and where, and the notes that the user sees meanwhile.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use console::style;
use heddle_api::model::Explanation;
use heddle_api::text::plain;
use heddle_policy::AppId;
use heddle_wire::client::Login;
use heddle_wire::sasl::Protections;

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
    pub files: Vec<PathBuf>,
    pub command: Vec<OsString>,
    pub prefix: bool,
    pub quiet: bool,
    pub protections: Protections,
    /// In the form of a token file.
    pub tokens: Option<Vec<u8>>,
}

pub struct Scheduler {
    /// `None` for an account that has neither a ticket nor a name.
    pub login: Option<Login>,
    /// The leader's first, then the standbys'.
    pub client_addresses: Vec<String>,
    pub master_addresses: Vec<String>,
    /// It blocks.
    pub explain: Arc<dyn Fn(AppId) -> Option<Explanation> + Send + Sync>,
}

impl Job {
    pub(super) fn note(&self, message: &str) {
        if !self.quiet {
            say(message);
        }
    }

    pub(super) fn name_of_copy(&self, copy: u32) -> String {
        if self.copies == 1 { "the command".to_owned() } else { format!("copy {copy}") }
    }
}

pub fn say(message: &str) {
    let lines: Vec<_> = message.trim_end().lines().map(|line| plain(&line.replace('\t', "    "))).collect();
    // With the reader of errors gone there is nobody to tell.
    let _ = writeln!(io::stderr(), "{} {}", style("heddle:").for_stderr().dim(), lines.join("\n  "));
}
